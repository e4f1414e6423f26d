//! What the ledger remembers about stored rows, and what happens when that no longer holds.

use crate::support::{Bed, Shop, csv, on_every_database, products};

on_every_database! {
    a_new_address_new_guards_or_an_unused_field_reload_nothing,
    a_spec_that_shapes_rows_anew_reloads_them,
    keys_and_fields_are_compared_whole,
    a_published_feed_cannot_change_its_key_or_table,
    kept_rows_count_toward_the_guard_once,
    a_row_that_the_feed_never_delivered_is_left_alone;
    with_search:
    tables_that_lost_rows_are_reloaded,
}

fn a_new_address_new_guards_or_an_unused_field_reload_nothing(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&["a,Cup,1,x", "b,Mug,2,"]);
    shop.respec(|spec| format!("# A comment.\n{spec}guards: {{ max_deleted: 3 }}"));
    let moved = shop.web.put("moved.csv", "Price;seen_at;tags;sku;title\n2;noon;;b;Mug\n1;noon;x;a;\"Cup\"\n");
    let run = shop.run().env("FEED", moved).succeeds();
    assert_eq!((run.totals(), run.count("task/loaded")), ("2 unchanged".into(), 0));
}

fn a_spec_that_shapes_rows_anew_reloads_them(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&["a,Cup,1,x+y", "b,MUG,2,"]);
    shop.respec(|spec| spec.replace("title: {}", "title: { clean: [upper] }"));
    assert_eq!(shop.run().succeeds().totals(), "1 updated, 1 unchanged");
    shop.assert_holds(&["a,CUP,1,x+y", "b,MUG,2,"]);
    shop.respec(|spec| spec.replace("title: {}", "title: { clean: [upper] }").replace('|', "+"));
    shop.run().succeeds();
    shop.assert_holds(&["a,CUP,1,x|y", "b,MUG,2,"]);
}

fn keys_and_fields_are_compared_whole(bed: &Bed) {
    let shop = Shop::new(bed);
    let keys = ["0600000", "600000", "NA", "null", "ab", "AB"].map(String::from).into_iter();
    let keys: Vec<_> = keys.chain(["a", "b"].map(|last| "k".repeat(500) + last)).collect();
    let with = |fields: &str| keys.iter().map(|key| format!("{key},{fields},")).collect::<Vec<_>>();
    assert_eq!(shop.load(&with("Cup 1,23")), "8 inserted");
    // The same bytes, with the border between two fields moved.
    assert_eq!(shop.load(&with("Cup 12,3")[1..7]), "6 updated, 2 deleted");
    shop.assert_holds(&with("Cup 12,3")[1..7]);
}

fn a_published_feed_cannot_change_its_key_or_table(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&products(0..3, 1));
    let tables = bed.db.tables();
    for (old, new) in [("key: [sku]", "key: [sku, title]"), ("table: products", "table: goods")] {
        shop.respec(|spec| spec.replace(old, new));
        shop.deliver(&products(0..3, 2)).fails(78, "was published to table products with key sku");
        assert_eq!(bed.db.tables(), tables);
        shop.assert_holds(&products(0..3, 1));
    }
}

fn kept_rows_count_toward_the_guard_once(bed: &Bed) {
    let shop = Shop::with(bed, "on_missing: keep\nguards: { max_deleted: 5 }");
    shop.load(&products(0..30, 1));
    shop.deliver(&products(6..30, 1)).fails(65, "6 of 30 stored rows are missing");
    assert_eq!(shop.load(&products(5..30, 1)), "25 unchanged");
    assert_eq!(shop.load(&products(10..30, 1)), "20 unchanged");
    shop.assert_holds(&products(0..30, 1));
    // They are still the feed's own, so a stricter spec removes them.
    shop.respec(|spec| spec);
    assert_eq!(shop.load(&products(2..30, 1)), "28 unchanged, 2 deleted");
    shop.assert_holds(&products(2..30, 1));
}

fn a_row_that_the_feed_never_delivered_is_left_alone(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&["a,Cup,1,x", "b,Mug,2,"]);
    bed.db.execute(
        "INSERT INTO products (sku, title, price) VALUES ('c', 'Ours', 3), ('d', 'Ours', 4), ('e', 'Ours', 5)",
    );
    shop.load(&["a,Cup,1,x", "b,Mug,2,", "c,draft,1,", "d,Pan,n/a,"]);
    assert_eq!(shop.serve(csv(&["a,Cup,1,x"])).args(&["--full"]).succeeds().totals(), "1 unchanged, 1 deleted");
    assert_eq!(shop.stored(), ["a,Cup,1,x", "c,Ours,3,", "d,Ours,4,", "e,Ours,5,"]);
}

fn tables_that_lost_rows_are_reloaded(bed: &Bed) {
    let (shop, records) = (Shop::new(bed), products(0..40, 1));
    shop.load(&records);
    for (damage, totals) in [
        ("DELETE FROM products WHERE sku IN ('p0001', 'p0002')", "2 inserted, 38 unchanged"),
        ("DELETE FROM product_tags", "30 updated, 10 unchanged"),
        ("DROP TABLE product_tags", "30 updated, 10 unchanged"),
        ("DROP TABLE products", "40 inserted"),
        ("DROP TABLE product_tags; DROP TABLE products", "40 inserted"),
    ] {
        bed.db.execute(damage);
        assert_eq!(shop.run().succeeds().totals(), totals, "after {damage}");
        shop.assert_holds(&records);
    }
    // A lost row whose record vanishes too must leave the index, and the ledger's count.
    bed.db.execute("DELETE FROM products WHERE sku = 'p0000'");
    shop.load(&records[1..]);
    shop.assert_holds(&records[1..]);
    assert_eq!(shop.run().succeeds().count("task/loaded"), 0);
}

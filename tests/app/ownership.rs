//! Which rows are a feed's, and what the manifest remembers of them.

use super::*;
use crate::support::together;

on_every_database! {
    a_rejected_key_keeps_its_entry_or_has_none,
    kept_rows_count_toward_the_guard_once,
    full_mends_rows_and_still_knows_its_keys,
    feeds_share_a_table_only_within_scopes,
    two_feeds_can_make_one_table_at_once,
    staging_that_lost_rows_is_not_published,
}

fn stocks(bed: &Bed) -> String {
    bed.db.rows("SELECT sku, stock FROM products ORDER BY sku").join(" ")
}

fn a_rejected_key_keeps_its_entry_or_has_none(bed: &Bed) {
    products(bed, "stock integer CHECK (stock >= 0)");
    bed.db.execute("INSERT INTO products VALUES (91, 'X', 9), (92, 'Y', 9)");
    app_spec(bed, "stock: { type: integer }", "");
    load(bed, "sku,stock\nA,1\nB,1\nC,1\nD,1\nE,1");
    assert_eq!(load(bed, "sku,stock\nA,1\nB,no\nC,-1\nD,no\nE,-1\nX,no\nY,-1"), "1 unchanged, 6 rejected");
    // B and C are still known as stored, and D and E as the feed's. X and Y never were.
    assert_eq!(load(bed, "sku,stock\nA,1\nB,1\nC,1"), "3 unchanged, 2 deleted");
    assert_eq!(stocks(bed), "A|1 B|1 C|1 X|9 Y|9");
}

fn kept_rows_count_toward_the_guard_once(bed: &Bed) {
    spec(bed, "columns: { sku: , stock: }\non_missing: keep\nguards: { max_deleted: 2 }");
    load(bed, "sku,stock\nA,1\nB,1\nC,1\nD,1\nE,1\nF,1\nG,1");
    bed.write("feed.csv", "sku,stock\nA,1\nB,1\nC,1\nD,1\n");
    bed.run().fails(65, "max_deleted");
    assert_eq!(load(bed, "sku,stock\nA,1\nB,1\nC,1\nD,1\nE,1"), "5 unchanged");
    assert_eq!(load(bed, "sku,stock\nA,1\nB,1\nC,1"), "3 unchanged");
    assert_eq!(load(bed, "sku,stock\nA,1\nF,1\nG,2"), "1 updated, 2 unchanged");
    assert_eq!(stocks(bed), "A|1 B|1 C|1 D|1 E|1 F|1 G|2");

    edit(bed, "on_missing: keep", "on_missing: { set: { stock: gone } }");
    bed.run().args(&["--allow-deletes"]).succeeds();
    assert_eq!(load(bed, "sku,stock\nA,1\nB,1"), "1 updated, 1 unchanged, 2 deleted");
    assert_eq!(stocks(bed), "A|1 B|1 C|gone D|gone E|gone F|gone G|gone");
}

fn full_mends_rows_and_still_knows_its_keys(bed: &Bed) {
    spec(bed, "columns: { sku: , stock: }");
    load(bed, "sku,stock\nA,1\nB,1\nC,1");
    bed.db.execute(
        "UPDATE products SET stock = '5' WHERE sku = 'A'; INSERT INTO products (sku, stock) VALUES ('X', '9')",
    );
    bed.write("feed.csv", "sku,stock\nA,1\nB,1\n");
    assert_eq!(bed.run().args(&["--full"]).succeeds().totals(), "1 updated, 1 unchanged, 1 deleted");
    assert_eq!(stocks(bed), "A|1 B|1 X|9");
}

/// Writes `NAME.yaml`, which loads `NAME.csv` as the rows of a vendor.
fn vendor_feed(bed: &Bed, name: &str, vendor: &str, rows: &str) -> crate::support::Runner {
    let tags = "tags: { each: { columns: tag }, columns: { tag: { from: . } } }";
    let rest = format!("key: [vendor, sku]\ncolumns: {{ vendor: {vendor}, sku: }}\nchildren: {{ {tags} }}");
    bed.write(&format!("{name}.yaml"), format!("name: {name}\nsource: {{ url: {name}.csv }}\ntable: products\n{rest}"));
    bed.write(&format!("{name}.csv"), format!("sku,tag\n{rows}\n"));
    bed.command(&["run", &format!("{name}.yaml")])
}

fn tagged(bed: &Bed) -> String {
    bed.db.rows("SELECT vendor, sku, tag FROM products LEFT JOIN tags USING (vendor, sku) ORDER BY 1, 2").join(" ")
}

fn feeds_share_a_table_only_within_scopes(bed: &Bed) {
    let acme = vendor_feed(bed, "acme", "{ value: acme }", "A,x\nB,x");
    acme.succeeds();
    for vendor in ["{ value: acme }", "{ from: tag }"] {
        vendor_feed(bed, "bolt", vendor, "A,y").fails(78, "nothing tells its rows from this feed's");
    }
    vendor_feed(bed, "bolt", "{ value: bolt }", "A,y\nB,y\nC,y\nD,y").succeeds();
    assert_eq!(vendor_feed(bed, "bolt", "{ value: bolt }", "B,z\nC,y\nD,y").succeeds().count("deleted"), 1);
    // The table has rows enough, but not within the scope.
    bed.db.execute("DELETE FROM products WHERE vendor = 'acme' AND sku = 'B'");
    assert_eq!(acme.succeeds().totals(), "1 inserted, 1 unchanged");
    assert_eq!(tagged(bed), "acme|A|x acme|B|x bolt|B|z bolt|C|y bolt|D|y");
    vendor_feed(bed, "bolt", "{ value: other }", "A,y").fails(78, "was published to");
}

fn two_feeds_can_make_one_table_at_once(bed: &Bed) {
    let [acme, bolt] = ["acme", "bolt"].map(|name| vendor_feed(bed, name, &format!("{{ value: {name} }}"), "A,x"));
    together(&[acme.clone(), bolt.clone()]);
    assert_eq!(tagged(bed), "acme|A|x bolt|A|x");

    // One has staged for a table that does not exist when the other makes it.
    bed.db.execute("DROP TABLE products; DROP TABLE tags");
    let acme = acme.env("RUN_ID", "overtaken");
    acme.crashes_at("review.after_commit");
    bolt.succeeds();
    acme.succeeds();
    assert_eq!(tagged(bed), "acme|A|x bolt|A|x");
}

fn staging_that_lost_rows_is_not_published(bed: &Bed) {
    spec(bed, "columns: { sku: , stock: }");
    load(bed, "sku,stock\nA,1\nB,1");
    bed.write("feed.csv", "sku,stock\nA,2\nC,2\n");
    let run = bed.run().env("RUN_ID", "second");
    run.crashes_at("review.after_commit");
    let staging = bed.db.tables().into_iter().find(|name| name.contains("_stage_")).unwrap();
    bed.db.execute(&format!("DELETE FROM {}", staging.replace("feedmill_feedmill", "feedmill.feedmill")));
    assert_eq!(run.succeeds().fails(0, "staging has lost rows").totals(), "1 inserted, 1 updated, 1 deleted");
    assert_eq!(stocks(bed), "A|2 C|2");
    if bed.db.engine == Engine::Postgres {
        assert_eq!(bed.db.rows("SELECT relname FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r'"), ["spool"]);
    }
}

/// MySQL commits at each `CREATE TABLE`, which must not take a part of the publish along.
fn a_crash_in_the_first_publish_leaves_no_row(engine: Engine) {
    let bed = Bed::new(engine);
    let run = vendor_feed(&bed, "acme", "{ value: acme }", "A,x\nB,x").env("RUN_ID", "first");
    run.crashes_at("publish.before_commit");
    let made = bed.db.tables().into_iter().filter(|name| !name.starts_with("feedmill"));
    assert_eq!(Vec::from_iter(made.map(|table| bed.db.count(&table))), engine.pick(vec![], vec![0, 0], vec![]));
    assert_eq!(run.succeeds().totals(), "2 inserted");
    assert_eq!(tagged(&bed), "acme|A|x acme|B|x");
}

on_servers!(a_crash_in_the_first_publish_leaves_no_row);

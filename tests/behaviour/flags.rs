//! The flags of `run`.

use crate::support::{Bed, Shop, csv, on_every_database, products};

on_every_database! {
    allow_deletes_lifts_the_guard_up_to_its_number,
    source_replays_another_file;
    with_search:
    shards_run_one_by_one_add_up_to_the_feed,
    full_ignores_fingerprints_but_not_keys,
}

fn shards_run_one_by_one_add_up_to_the_feed(bed: &Bed) {
    let (shop, mut before) = (Shop::new(bed), Vec::new());
    for (records, sums) in [(products(0..80, 1), [80, 80, 0, 0]), (products(10..90, 2), [80, 10, 70, 10])] {
        let mut totals = [0; 4];
        for shard in 0..4 {
            let run = shop.deliver(&records).args(&["--shard", &format!("{shard}/4")]).succeeds();
            assert!(run.count("read") > 0, "{run}");
            totals
                .iter_mut()
                .zip(["read", "inserted", "updated", "deleted"])
                .for_each(|(sum, name)| *sum += run.count(name));
            // The rows of all other shards are as they were.
            let now = shop.stored();
            let (new, old) = now.iter().partition::<Vec<_>, _>(|row| records.contains(row));
            assert_eq!((new.len(), old.len()), (totals[0], before.len() - totals[2] - totals[3]));
            assert!(old.iter().all(|row| before.contains(*row)));
            shop.assert_holds(&now);
        }
        assert_eq!(totals, sums);
        shop.assert_holds(&records);
        before = records;
    }
    assert_eq!(shop.run().succeeds().count("task/loaded"), 0);
}

fn full_ignores_fingerprints_but_not_keys(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&["a,Cup,1,x", "b,Mug,2,y", "c,Pot,3,", "d,Pan,4,"]);
    bed.db.execute("UPDATE products SET price = 9 WHERE sku = 'a'; UPDATE product_tags SET tag = 'z' WHERE sku = 'b'");
    assert_eq!(shop.run().succeeds().totals(), "4 unchanged");
    let next = ["a,Cup,1,x", "b,Mug,2,y", "c,Pot,3,"];
    assert_eq!(shop.deliver(&next).args(&["--full"]).succeeds().totals(), "2 updated, 1 unchanged, 1 deleted");
    shop.assert_holds(&next);
    assert_eq!(shop.run().succeeds().count("task/loaded"), 0);
}

fn allow_deletes_lifts_the_guard_up_to_its_number(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&products(0..100, 1));
    let halved = shop.deliver(&products(0..50, 1));
    halved.clone().args(&["--allow-deletes=49"]).fails(65, "--allow-deletes=50");
    assert_eq!(halved.args(&["--allow-deletes=50"]).succeeds().totals(), "50 unchanged, 50 deleted");
    assert_eq!(shop.deliver(&products(0..1, 1)).args(&["--allow-deletes"]).succeeds().count("deleted"), 49);
    shop.deliver(&products(0..0, 1)).args(&["--allow-deletes"]).fails(65, "no record");
    shop.assert_holds(&products(0..1, 1));
}

fn source_replays_another_file(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&products(0..3, 2));
    bed.write("yesterday.csv", csv(&products(0..3, 1)));
    assert_eq!(shop.run().args(&["--source", "yesterday.csv"]).succeeds().totals(), "3 updated");
    shop.assert_holds(&products(0..3, 1));
    assert_eq!(shop.web.downloads(), 1);
}

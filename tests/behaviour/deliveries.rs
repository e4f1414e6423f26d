//! One delivery after another: what is written, and how every record is counted.

use crate::support::{Bed, Engine, Shop, on_every_database, products, together};

on_every_database! {
    every_record_is_accounted_for,
    a_rejected_record_leaves_its_row_and_is_reported_until_it_is_mended,
    the_last_record_of_a_key_decides_a_first_load,
    the_last_record_of_a_key_decides_even_if_it_is_unchanged_filtered_or_rejected,
    a_quoted_line_that_looks_like_a_record_stays_text;
    with_search:
    a_later_delivery_inserts_updates_and_deletes,
    an_unchanged_record_causes_no_write,
    a_filtered_record_counts_as_vanished_and_can_return,
}

fn a_later_delivery_inserts_updates_and_deletes(bed: &Bed) {
    let shop = Shop::new(bed);
    assert_eq!(shop.load(&products(0..100, 1)), "100 inserted");
    shop.assert_holds(&products(0..100, 1));
    let next = [products(5..60, 1), products(60..120, 2)].concat();
    assert_eq!(shop.load(&next), "20 inserted, 40 updated, 55 unchanged, 5 deleted");
    shop.assert_holds(&next);
    assert_eq!(shop.load(&products(0..100, 1)), "5 inserted, 40 updated, 55 unchanged, 20 deleted");
    shop.assert_holds(&products(0..100, 1));
    bed.assert_tidy();
}

/// Notes each write to the two tables in the table `writes`.
fn log_writes(bed: &Bed) {
    bed.db.execute("CREATE TABLE writes (what text)");
    for table in ["products", "product_tags"] {
        for (verb, row) in [("insert", "NEW"), ("update", "NEW"), ("delete", "OLD")] {
            let (name, note) = (
                format!("{verb}_{table}"),
                format!("INSERT INTO writes VALUES (concat('{verb} {table} ', {row}.sku))"),
            );
            let trigger = format!("CREATE TRIGGER {name} AFTER {verb} ON {table} FOR EACH ROW");
            bed.db.execute(&match bed.db.engine {
                Engine::Postgres => format!(
                    "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {note}; RETURN NULL; END $$; \
                     {trigger} EXECUTE FUNCTION {name}()"
                ),
                _ => format!("{trigger} BEGIN {note}; END"),
            });
        }
    }
}

fn an_unchanged_record_causes_no_write(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&["a,Cup,1,x|y", "b,Mug,2,x|y", "c,Pot,3,x|y", "d,Pan,4,x|y"]);
    log_writes(bed);
    // The order is new, and `d` is only spelled in another way.
    let run = shop.deliver(&["d, Pan ,04,x||y", "c,Pot,3,x|z", "b,Mug,5,x|y", "a,Cup,1,x|y"]).succeeds();
    assert_eq!((run.totals(), run.count("task/synced")), ("2 updated, 2 unchanged".into(), 2));
    let run = shop.run().succeeds();
    assert_eq!((run.totals(), run.count("task/loaded"), run.count("task/synced")), ("4 unchanged".into(), 0, 0));
    let mut writes = bed.db.rows("SELECT what FROM writes");
    writes.sort();
    assert_eq!(writes, ["update product_tags c", "update products b"]);
    shop.assert_holds(&["a,Cup,1,x|y", "b,Mug,5,x|y", "c,Pot,3,x|z", "d,Pan,4,x|y"]);
}

fn every_record_is_accounted_for(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&["a,Cup,1,", "b,Mug,2,", "gone,Lid,3,"]);
    let next = ["a,Cup,1,", "b,Mug,9,", "c,Old,1,", "c,Pot,4,", "d,draft,5,", "e,Pan,n/a,", "f,Jar, large,7,", "g,Tin"];
    let totals = "1 inserted, 1 updated, 1 unchanged, 1 duplicate, 1 filtered, 3 rejected, 1 deleted";
    assert_eq!(shop.load(&next), totals);
    shop.assert_holds(&["a,Cup,1,", "b,Mug,9,", "c,Pot,4,"]);
    let rejects = shop.rejects();
    assert!(rejects[0].starts_with("7|e|price|n/a|expected a number"), "{rejects:?}");
    let broken = ["8|f||f,Jar, large,7,|expected 4 fields, found 5", "9|g||g,Tin|expected 4 fields, found 2"];
    assert_eq!(rejects[1..], broken);
    assert!(bed.db.rows("SELECT file FROM feedmill.rejects").iter().all(|file| file.ends_with("feed.csv")));

    assert_eq!(shop.load(&next), "3 unchanged, 1 duplicate, 1 filtered, 3 rejected");
    assert_eq!(shop.rejects(), rejects);
}

fn a_rejected_record_leaves_its_row_and_is_reported_until_it_is_mended(bed: &Bed) {
    let shop = Shop::new(bed);
    let good = ["a,Cup,1,x", "b,Mug,2,x|y", "c,Pot,3,z"];
    shop.load(&good);
    for _ in 0..2 {
        assert_eq!(shop.load(&["a,Cup,1,x", "b,New,n/a,", "c,Pot", "d,Pan,n/a,"]), "1 unchanged, 3 rejected");
        shop.assert_holds(&good);
    }
    // The ledger still knows `b` as it is stored, and `c` as this feed's. It never knew `d`.
    let run = shop.deliver(&good[..2]).succeeds();
    assert_eq!((run.totals(), run.count("task/loaded")), ("2 unchanged, 1 deleted".into(), 0));
    shop.assert_holds(&good[..2]);
}

fn a_filtered_record_counts_as_vanished_and_can_return(bed: &Bed) {
    let shop = Shop::new(bed);
    assert_eq!(shop.load(&["a,Cup,1,x", "b,Mug,2,y", "c,draft,n/a,"]), "2 inserted, 1 filtered");
    assert_eq!(shop.load(&["a,Cup,1,x", "b,draft,2,y", "c,Pot,3,"]), "1 inserted, 1 unchanged, 1 filtered, 1 deleted");
    shop.assert_holds(&["a,Cup,1,x", "c,Pot,3,"]);
    shop.respec(|spec| spec.replace("draft", "Cup"));
    assert_eq!(shop.run().succeeds().totals(), "1 inserted, 1 unchanged, 1 filtered, 1 deleted");
    shop.assert_holds(&["b,draft,2,y", "c,Pot,3,"]);
}

/// Enough records come between the two parts to put them in different chunks.
fn far_apart(early: &[&str], last: &[&str]) -> Vec<String> {
    let owned = |lines: &[&str]| lines.iter().map(ToString::to_string).collect();
    [owned(early), products(0..70, 1), owned(last)].concat()
}

fn the_last_record_of_a_key_decides_a_first_load(bed: &Bed) {
    let early = ["a,Cup,1,x|y|z", "b,Mug,n/a,", "c,Pot,1,x", "d,Pan,1,x", "a,Cup,3,w|w"];
    let records = far_apart(&early, &["a,Cup,2,v", "b,Mug,2,", "c,draft,2,", "d,Pan,n/a,"]);
    for (bed, tasks) in [(bed, 1), (&bed.twin(), 4)] {
        let shop = Shop::new(bed);
        for task in together(&shop.deliver(&records).tasks("first", tasks)) {
            assert_eq!(task.totals(), "72 inserted, 5 duplicate, 1 filtered, 1 rejected");
        }
        shop.assert_holds(&far_apart(&[], &["a,Cup,2,v", "b,Mug,2,"]));
        assert!(matches!(&shop.rejects()[..], [reject] if reject.starts_with("80|d|price")), "{:?}", shop.rejects());
    }
}

fn the_last_record_of_a_key_decides_even_if_it_is_unchanged_filtered_or_rejected(bed: &Bed) {
    let shop = Shop::new(bed);
    let stored = ["a,Cup,1,x", "b,Mug,1,x", "c,Pot,1,x", "d,Pan,1,x", "e,Lid,1,x", "f,Jar,1,x"];
    shop.load(&far_apart(&[], &stored));
    let early = ["a,Cup,2,y|z", "b,Mug,2,y|z", "c,Pot,2,y|z", "d,Pan,n/a,", "e,draft,1,", "f,Jar,1,x"];
    let last = ["a,Cup,1,x", "b,draft,1,", "c,Pot,n/a,", "d,Pan,1,x", "e,Lid,1,x", "f,Jar,2,"];
    assert_eq!(
        shop.load(&far_apart(&early, &last)),
        "1 updated, 73 unchanged, 6 duplicate, 1 filtered, 1 rejected, 1 deleted"
    );
    shop.assert_holds(&far_apart(&[], &["a,Cup,1,x", "c,Pot,1,x", "d,Pan,1,x", "e,Lid,1,x", "f,Jar,2,"]));
    assert!(matches!(&shop.rejects()[..], [reject] if reject.contains("|c|price")), "{:?}", shop.rejects());

    // The ledger took no fingerprint from a record that lost.
    assert_eq!(shop.load(&far_apart(&[], &early[..3])), "1 inserted, 2 updated, 70 unchanged, 3 deleted");
    shop.assert_holds(&far_apart(&[], &early[..3]));
}

fn a_quoted_line_that_looks_like_a_record_stays_text(bed: &Bed) {
    let shop = Shop::new(bed);
    let records: Vec<_> = (0..5000).map(|number| format!("p{number},\"Cup\nq{number},Mug,2,\nend\",1,")).collect();
    together(&shop.deliver(&records).env("CHUNK_RECORDS", 300).tasks("quoted", 3));
    shop.assert_holds(&records.iter().map(|record| record.replace('"', "")).collect::<Vec<_>>());
}

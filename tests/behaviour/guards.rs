//! A bad delivery changes nothing.

use std::io::Write;

use flate2::write::GzEncoder;

use crate::support::{Bed, Shop, csv, on_every_database, products};

on_every_database! {
    a_refused_first_delivery_makes_no_table,
    rejects_above_the_guard_refuse_the_delivery_and_are_all_listed,
    a_missing_line_end_refuses_only_a_delivery_that_loses_keys,
    a_missing_file_refuses_only_a_delivery_that_loses_keys,
    a_stray_quote_counts_once_for_each_line_that_it_swallows,
    a_key_that_a_broken_record_may_hide_stays_until_another_delivery_lacks_it;
    with_search:
    a_bad_delivery_is_refused_with_its_cause_and_changes_nothing,
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// The records, with another value in one field of those that `is_chosen` picks by their place.
fn spoil(records: &[String], field: usize, value: &str, is_chosen: impl Fn(usize) -> bool) -> Vec<String> {
    let spoiled = |(place, record): (usize, &String)| {
        let fields = record.split(',').enumerate();
        fields.map(|(at, old)| if at == field && is_chosen(place) { value } else { old }).collect::<Vec<_>>().join(",")
    };
    records.iter().enumerate().map(spoiled).collect()
}

fn a_bad_delivery_is_refused_with_its_cause_and_changes_nothing(bed: &Bed) {
    let (shop, good, next) = (Shop::new(bed), products(0..1000, 1), products(0..1000, 2));
    let serve = |file: &[u8]| shop.serve(file).env("CHUNK_RECORDS", 250);
    serve(csv(&good).as_bytes()).succeeds();
    let (whole, packed) = (csv(&next), gzip(&csv(&next)));
    let bad: [(Vec<u8>, &str); 12] = [
        (Vec::new(), "empty"),
        (csv(&next[..0]).into(), "no record"),
        ("<!DOCTYPE html>\n<html>Service unavailable</html>\n".into(), "<!DOCTYPE html>"),
        (csv(&next[..990]).trim_end().into(), "no line end"),
        (packed[..packed.len() / 2].into(), "cut off"),
        (packed[..packed.len() - 1].into(), "cut off"),
        (csv(&next[..500]).into(), "500 of 1000 stored rows are missing"),
        (csv(&spoil(&next, 2, "n/a", |place| place % 5 > 0)).into(), "800 of 1000 records are rejected"),
        (csv(&spoil(&next, 2, "n/a", |_| true)).into(), "none of the delivery's 1000 records is valid"),
        (whole.replacen("price", "prices", 1).into(), "prices"),
        (csv(&spoil(&next, 1, "", |place| place < 201)).into(), "title would become NULL in 201 rows"),
        (csv(&spoil(&next, 1, "\"Cup", |place| place == 995)).into(), "a quote is still open"),
    ];
    for (file, cause) in bad {
        let refused = serve(&file).fails(65, cause);
        assert!(refused.summary().is_object());
        shop.assert_holds(&good);
        bed.assert_tidy();
    }
    assert_eq!(serve(csv(&good).as_bytes()).succeeds().count("task/loaded"), 0);
}

fn a_refused_first_delivery_makes_no_table(bed: &Bed) {
    Shop::new(bed).deliver(&spoil(&products(0..50, 1), 2, "n/a", |place| place > 20)).fails(65, "max_rejected");
    assert!(bed.db.tables().iter().all(|name| name.starts_with("feedmill_") && !name.contains("_stage_")));
}

fn rejects_above_the_guard_refuse_the_delivery_and_are_all_listed(bed: &Bed) {
    let (shop, is_bad) = (Shop::new(bed), |place: usize| place.is_multiple_of(35) || place == 999);
    let mut records = spoil(&products(0..1000, 1), 2, "n/a", is_bad);
    let run = shop.deliver(&records).env("CHUNK_RECORDS", 250);
    run.fails(65, "30 of 1000 records are rejected").fails(65, "line 2, price");
    shop.respec(|spec| spec + "guards: { max_rejected: 3% }");
    assert_eq!(run.succeeds().totals(), "970 inserted, 30 rejected");
    let listed: Vec<_> = shop.rejects().iter().map(|reject| reject.rsplit_once('|').unwrap().0.to_owned()).collect();
    let bad = (0..1000).filter(|place| is_bad(*place)).map(|place| format!("{}|p{place:04}|price|n/a", place + 2));
    assert_eq!(listed, bad.collect::<Vec<_>>());
    records.retain(|record| !record.contains("n/a"));
    shop.assert_holds(&records);
}

/// The same records as JSON Lines.
fn json_lines(records: &[String]) -> String {
    let object = |record: &String| {
        let members = ["sku", "title", "price", "tags"].into_iter().zip(record.split(','));
        serde_json::Value::from_iter(members).to_string() + "\n"
    };
    records.iter().map(object).collect()
}

type Writer = fn(&[String]) -> String;

/// The formats whose records end with their line, each with a record too broken to show its key.
const LINE_FORMATS: [(&str, Writer, &str); 2] = [("csv", csv, "p00\n"), ("jsonl", json_lines, "{\"sk\n")];

fn a_missing_line_end_refuses_only_a_delivery_that_loses_keys(bed: &Bed) {
    let shop = Shop::new(bed);
    for (format, file, _) in LINE_FORMATS {
        shop.respec(|spec| spec.replace("csv", format));
        let unended = |count, version| shop.serve(file(&products(0..count, version)).trim_end());
        shop.serve(file(&products(0..20, 1))).succeeds();
        unended(19, 2).fails(65, "has no line end, unlike last time");
        shop.assert_holds(&products(0..20, 1));
        assert_eq!(unended(20, 2).succeeds().totals(), "20 updated");
        // Now this vendor is known to write no last line end.
        assert_eq!(unended(19, 2).succeeds().totals(), "19 unchanged, 1 deleted");
    }
}

fn a_missing_file_refuses_only_a_delivery_that_loses_keys(bed: &Bed) {
    let (shop, records) = (Shop::new(bed), products(0..20, 1));
    let run = shop.run().env("FEED", "part-*.csv");
    bed.write("part-1.csv", csv(&records[..18]));
    let second = bed.write("part-2.csv", csv(&records[18..]));
    run.succeeds();
    std::fs::remove_file(second).unwrap();
    run.fails(65, "part-2.csv is missing");
    shop.assert_holds(&records);
    bed.write("part-1.csv", csv(&records));
    assert_eq!(run.succeeds().totals(), "20 unchanged");
}

fn a_stray_quote_counts_once_for_each_line_that_it_swallows(bed: &Bed) {
    let (shop, records) = (Shop::new(bed), products(0..100, 1));
    shop.load(&records);
    let swallowing = |lines: usize| spoil(&records, 1, "\"Cup", |place| place == 20 || place == 19 + lines);
    shop.deliver(&swallowing(11)).fails(65, "11 of 100 records are rejected");
    assert_eq!(shop.load(&swallowing(10)), "90 unchanged, 1 rejected");
    shop.assert_holds(&records);
}

fn a_key_that_a_broken_record_may_hide_stays_until_another_delivery_lacks_it(bed: &Bed) {
    let shop = Shop::new(bed);
    for (format, file, broken) in LINE_FORMATS {
        shop.respec(|spec| spec.replace("csv", format));
        let with_broken = |records: &[String]| shop.serve(file(records) + broken).succeeds().totals();
        shop.serve(file(&products(0..6, 1))).succeeds();
        for _ in 0..2 {
            assert_eq!(with_broken(&products(2..6, 1)), "4 unchanged, 1 rejected");
            shop.assert_holds(&products(0..6, 1));
        }
        // The first key is lacking again, the second is back, and the last is newly in doubt.
        assert_eq!(with_broken(&products(1..5, 1)), "4 unchanged, 1 rejected, 1 deleted");
        shop.assert_holds(&products(1..6, 1));
    }
}

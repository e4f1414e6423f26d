//! `feedmill rejects`.

use serde_json::json;

use super::deliver;
use crate::support::{Bed, Engine, on_every_database};

fn causes_come_first_and_then_their_places(bed: &Bed) {
    deliver(bed, 100, "x,Bad,n/a\nshort\ny,Bad,要相談\n7,Again,7\n");
    bed.run().env("RUN_ID", "monday").succeeds();
    let rejects = |flags: &[&str]| bed.command(&["rejects", "shop"]).args(flags);

    let overview = rejects(&[]).succeeds().stdout;
    let lines: Vec<_> = overview.lines().collect();
    assert_eq!(lines[0], "shop: 3 of 104 records rejected (run monday)");
    assert!(lines[2].starts_with("2 × price: ") && lines[3].starts_with("1 × "), "{overview}");
    assert_eq!(lines[7].split_whitespace().collect::<Vec<_>>(), ["feed.csv", "104", "y", "price", "要相談"]);
    let duplicates = rejects(&["--duplicates", "--json"]).succeeds().summary();
    assert_eq!(json!([duplicates[0]["key"], duplicates[0]["line"], duplicates[1]]), json!(["7", 8, null]));

    deliver(bed, 100, "");
    bed.run().succeeds();
    assert_eq!(rejects(&["--json"]).succeeds().summary(), json!([]));
    assert_eq!(rejects(&["--json", "--run", "mon"]).succeeds().summary()[2]["value"], "要相談");
    rejects(&["--run", "sunday"]).fails(78, "feedmill status shop");
}

fn an_export_has_every_reject_of_a_refused_delivery(bed: &Bed) {
    deliver(bed, 1, &(1..=10_050).map(|id| format!("x{id},Bad,n/a\n")).collect::<String>());
    bed.run().fails(65, "max_rejected");
    let all = bed.command(&["rejects", "shop", "--json"]).succeeds().summary();
    assert!(all.as_array().unwrap().iter().map(|reject| reject["line"].as_u64().unwrap()).eq(3..10_053));
}

on_every_database! { causes_come_first_and_then_their_places, an_export_has_every_reject_of_a_refused_delivery }

#[test]
fn formulas_and_escape_codes_stay_text() {
    let bed = Bed::new(Engine::Sqlite);
    deliver(&bed, 10, "@key,Bad,\"=SUM(1,2)\"\n\x1b[31m,Bad,\x1b]0;title\x07\u{9b}2J\n");
    bed.run().succeeds();

    let export = bed.command(&["rejects", "shop", "--csv"]).succeeds().stdout;
    let first = csv::Reader::from_reader(export.as_bytes()).into_records().next().unwrap().unwrap();
    assert_eq!([&first[3], &first[5]], ["'@key", "'=SUM(1,2)"]);
    let json = bed.command(&["rejects", "shop", "--json"]).succeeds();
    assert_eq!(json.summary()[1]["value"], "\x1b]0;title\x07\u{9b}2J");

    deliver(&bed, 10, "x,Bad,\x1b[2J\n");
    bed.run().succeeds();
    let shown = [&["rejects", "shop"][..], &["status"]].map(|command| bed.command(command).succeeds().stdout);
    assert!(shown.iter().all(|text| text.contains(r"\u{1b}[2J")), "{shown:?}");
    for text in shown.iter().chain([&export, &json.stdout]) {
        assert!(!text.contains(['\x1b', '\x07', '\u{9b}']), "{text:?}");
    }
}

#[test]
fn rejects_that_were_tidied_away_are_not_passed_off_as_none() {
    let bed = Bed::new(Engine::Sqlite);
    deliver(&bed, 10, "x,Bad,n/a\n");
    for number in 0..12 {
        bed.run().env("RUN_ID", number).succeeds();
    }
    bed.command(&["rejects", "shop", "--run", "0"]).fails(78, "are gone");
}

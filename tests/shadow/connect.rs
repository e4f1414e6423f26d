//! `check --connect`.

use super::command;
use crate::support::{Bed, Engine, Proxy, Runner, Shop, csv, on_every_database, products};

on_every_database! {
    every_failing_part_is_shown;
    with_search: it_tells_what_a_run_will_make_and_makes_nothing
}

fn check(shop: &Shop) -> Runner {
    command(shop, "check", &["--connect"])
}

#[track_caller]
fn assert_says(report: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| report.contains(phrase)), "expected {phrases:?} in\n{report}");
}

fn it_tells_what_a_run_will_make_and_makes_nothing(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.web.put("feed.csv", csv(&["a,Mug,5,", "b,Cup,dear,"]));
    let report = check(&shop).succeeds().stdout;
    assert_says(&report, &["1 of the first 2 records", "line 3, price", "CREATE TABLE", "a run will build one"]);
    assert!(bed.db.tables().is_empty());

    shop.load(&products(0..30, 0));
    assert_says(&check(&shop).succeeds().stdout, &["30 records are valid", "30 rows", "they fit the spec"]);
}

fn every_failing_part_is_shown(bed: &Bed) {
    let shop = Shop::with(bed, "create: false\n");
    shop.web.put("feed.csv", "sku,title,price_eur,tags\na,Mug,5,\n");
    let report = check(&shop).fails(65, "price_eur").stdout;
    assert_says(&report, &["source    FAILED", "database  ok", "tables    FAILED", "products does not exist"]);

    shop.web.put("feed.csv", csv(&["a,Mug,dear,"]));
    check(&shop).fails(65, "none of the first 1 records is valid");
    shop.web.put("feed.csv", csv(&["a,Mug,5,"]));
    check(&shop).fails(78, "products does not exist");
}

#[test]
#[ignore]
fn postgres_and_opensearch_that_are_down_are_both_named() {
    let bed = Bed::with_search(Engine::Postgres);
    let (shop, servers) = (Shop::new(&bed), [&bed.db.url, &bed.search.as_ref().unwrap().url].map(|url| Proxy::to(url)));
    shop.web.put("feed.csv", csv(&products(0..3, 0)));
    servers.iter().for_each(|server| server.set_down(true));
    let check = check(&shop).env("ELASTICSEARCH_URL", &servers[1].url).env("RETRY_SECONDS", 0.1);
    let report = check.clone().env("DATABASE_URL", &servers[0].url).fails(75, "database: PostgreSQL").stdout;
    assert_says(&report, &["source    ok", "database  FAILED", "index     FAILED"]);
    check.args(&["--no-search"]).succeeds();
}

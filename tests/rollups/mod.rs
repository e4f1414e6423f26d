//! Rollups, through the binary.

mod oracle;

use crate::support::{Bed, Database, Engine, Runner, Shop, on_every_database, products, together};

on_every_database! {
    the_example_gives_what_its_page_says,
    only_rows_that_differ_are_written,
    the_next_run_finishes_what_a_dead_one_left,
    a_task_that_lost_its_rollup_cannot_write_it,
    a_damaged_rollup_is_mended,
    a_changed_definition_replaces_the_rows,
    marked_rows_do_not_count_and_kept_ones_do,
    feeds_that_share_a_rollup_keep_to_their_own_rows,
    an_apps_table_is_checked_first_and_filled_in_its_types,
    a_value_that_does_not_fit_is_named,
    a_lookup_is_grouped_by_its_id,
    a_ranking_shows_its_key_in_every_grouping,
    a_long_text_is_a_group_like_any_other,
}

const SPEC: &str = "name: shop
source: { url: feed.csv }
table: items
key: [sku]
columns:
  sku: {}
  brand: {}
  price: { type: integer }
";
const BEST: &str = "rollups:\n  best: { by: [brand], top: 2, order: [price] }\n";

/// Delivers records such as `a,Acme,1 b,Bolt,2`.
fn deliver(bed: &Bed, spec: &str, records: &str) -> Runner {
    bed.write("feed.yaml", spec);
    bed.write("feed.csv", format!("sku,brand,price\n{}\n", records.replace(' ', "\n")));
    bed.run()
}

fn with(more: &str) -> String {
    format!("{SPEC}{more}")
}

#[track_caller]
fn rows(bed: &Bed, query: &str) -> String {
    plain_rows(&bed.db, query).join(" ")
}

/// The rows in order, without the spellings in which the databases differ.
#[track_caller]
fn plain_rows(database: &Database, query: &str) -> Vec<String> {
    let respell = |cell: &str| match (cell.strip_suffix("+00").unwrap_or(cell), cell.parse::<f64>()) {
        ("t", _) => "1".into(),
        ("f", _) => "0".into(),
        (cell, _) if !cell.contains('.') => cell.into(),
        // SQLite prints a double with 17 digits, where fewer name the same one.
        (cell, Ok(number)) if database.engine == Engine::Sqlite && cell.len() < 23 => number.to_string(),
        (cell, _) => cell.trim_end_matches('0').trim_end_matches('.').into(),
    };
    let respell = |row: &String| row.split('|').map(respell).collect::<Vec<String>>().join("|");
    let mut rows: Vec<String> = database.rows(query).iter().map(respell).collect();
    rows.sort();
    rows
}

#[track_caller]
fn best(bed: &Bed) -> String {
    rows(bed, r#"SELECT brand, "rank", sku, price FROM best"#)
}

fn the_example_gives_what_its_page_says(bed: &Bed) {
    bed.command(&["run", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/rollups/feed.yaml")]).succeeds();
    let page = include_str!("../../docs/rollups.md");
    let query = page.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(rows(bed, query), "ES-2100|NULL GR-2001|68");
    assert_eq!(rows(bed, r#"SELECT "rank", sku FROM cheapest WHERE grouping_id = 3"#), "1|TW-6001 2|BK-5001");
    assert_eq!(
        rows(bed, "SELECT listed_at_day, offers, brands, total, mean FROM daily"),
        "2026-01-15|2|1|93.5|46.75 2026-01-16|4|2|94.4|31.4666666666667"
    );
}

fn only_rows_that_differ_are_written(bed: &Bed) {
    let spec = with(BEST);
    deliver(bed, &spec, "a,A,1 b,A,2 c,A,3 d,B,4 e,,5 f,C,6").succeeds();
    // A row that is written anew loses this.
    bed.db.execute("ALTER TABLE best ADD COLUMN untouched integer; UPDATE best SET untouched = 1");
    let untouched = || rows(bed, "SELECT sku FROM best WHERE untouched = 1");

    let outcome = deliver(bed, &spec, "a,A,1 b,A,9 c,A,3 d,B,4 e,,7 g,D,8").succeeds();
    assert_eq!(best(bed), "A|1|a|1 A|2|c|3 B|1|d|4 D|1|g|8 NULL|1|e|7");
    assert_eq!(untouched(), "a d");
    assert!(!outcome.stderr.contains("mended"), "{outcome}");

    assert!(!deliver(bed, &spec, "g,D,8 a,A,1 b,A,9 c,A,3 d,B,4 e,,7").succeeds().stderr.contains("updated rollup"));
    bed.db.execute("UPDATE best SET price = 0 WHERE sku = 'd'");
    bed.run().args(&["--full"]).succeeds();
    assert_eq!(best(bed), "A|1|a|1 A|2|c|3 B|1|d|4 D|1|g|8 NULL|1|e|7");
    assert_eq!(untouched(), "a");
}

fn the_next_run_finishes_what_a_dead_one_left(bed: &Bed) {
    deliver(bed, &with(BEST), "a,A,1").succeeds();
    for (price, point) in [(2, "publish.after_commit"), (3, "rollup.before_commit")] {
        deliver(bed, &with(BEST), &format!("a,A,{price}")).crashes_at(point);
        assert_eq!(best(bed), format!("A|1|a|{}", price - 1));
        assert_eq!(bed.run().env("LEASE_SECONDS", 1).succeeds().totals(), "1 unchanged");
        assert_eq!(best(bed), format!("A|1|a|{price}"));
    }
}

fn a_task_that_lost_its_rollup_cannot_write_it(bed: &Bed) {
    let shop = Shop::with(bed, Shop::ROLLUPS);
    shop.load(&products(0..20, 0));
    let run = shop.deliver(&products(0..20, 1)).env("LEASE_SECONDS", 1);
    let mut frozen = bed.freeze_at(&run, "rollup.after_commit");
    shop.deliver(&products(5..25, 2)).env("LEASE_SECONDS", 1).succeeds();
    frozen.signal("CONT");
    frozen.wait().fails(69, "");
    shop.assert_holds(&products(5..25, 2));
    shop.assert_rolled_up();
}

fn a_damaged_rollup_is_mended(bed: &Bed) {
    let spec = with(BEST);
    deliver(bed, &spec, "a,A,1 b,A,2 c,B,3").succeeds();
    for damage in [
        "DROP TABLE best",
        "DELETE FROM best",
        "DELETE FROM best WHERE sku = 'a'",
        "DELETE FROM best WHERE sku = 'b'",
        r#"INSERT INTO best (brand, "rank", sku) VALUES ('A', 1, 'x'), ('Z', 1, 'y')"#,
        "ALTER TABLE best DROP COLUMN price",
    ] {
        bed.db.execute(damage);
        bed.run().succeeds();
        assert_eq!(best(bed), "A|1|a|1 A|2|b|2 B|1|c|3", "{damage}");
    }
    for (price, damage) in [
        (4, "UPDATE best SET brand = 'Z' WHERE sku = 'c'"),
        (5, "DELETE FROM feedmill.blocks WHERE list = 'rollup best'"),
        (6, "UPDATE feedmill.blocks SET data = 'nonsense' WHERE list = 'rollup best'"),
    ] {
        bed.db.execute(damage);
        deliver(bed, &spec, &format!("a,A,1 b,A,2 c,B,{price}")).succeeds();
        assert_eq!(best(bed), format!("A|1|a|1 A|2|b|2 B|1|c|{price}"), "{damage}");
    }
}

fn a_changed_definition_replaces_the_rows(bed: &Bed) {
    let run = |rollup: &str| deliver(bed, &with(&format!("rollups: {{ totals: {rollup} }}")), "a,A,1 b,A,2 c,B,3");
    run("{ by: [brand], measures: { n: count } }").succeeds();
    run("{ by: [brand], measures: { n: max(price) } }").succeeds();
    assert_eq!(rows(bed, "SELECT brand, n FROM totals"), "A|2 B|3");
    run("{ measures: { total: sum(price) } }").succeeds();
    assert_eq!(rows(bed, "SELECT brand, n, total FROM totals"), "NULL|NULL|6");
    run("{ measures: { total: min(brand) } }").fails(78, "drop the rollup's table");

    deliver(bed, SPEC, "a,A,1 b,A,2 c,B,4").succeeds();
    assert_eq!(rows(bed, "SELECT total FROM totals"), "6");
    assert_eq!(bed.db.count("feedmill.blocks WHERE list = 'rollup totals'"), 0);
}

fn marked_rows_do_not_count_and_kept_ones_do(bed: &Bed) {
    let spec = |policy: &str| with(&format!("on_missing: {policy}\n{BEST}"));
    // A mark in one of the feed's own columns looks just like a delivered value.
    let marking = spec("{ set: { price: 0 } }");
    deliver(bed, &marking, "a,A,1 b,A,2 c,B,0").succeeds();
    deliver(bed, &marking, "b,A,2 c,B,0").succeeds();
    assert_eq!(best(bed), "A|1|b|2 B|1|c|0");
    deliver(bed, &marking, "a,A,1 c,B,0").succeeds();
    assert_eq!(best(bed), "A|1|a|1 B|1|c|0");
    deliver(bed, &spec("keep"), "a,A,3").succeeds();
    assert_eq!(best(bed), "A|1|a|3 B|1|c|0");
}

fn feeds_that_share_a_rollup_keep_to_their_own_rows(bed: &Bed) {
    let feed = |name: &str, records: &str| {
        let rollups = "  totals: { by: [vendor, brand], combinations: true, measures: { n: count } }\n";
        let spec = with(&format!("  vendor: {{ value: {name} }}\n{BEST}{rollups}"));
        let spec =
            spec.replace("shop", name).replace("[sku]", "[vendor, sku]").replace("feed.csv", &format!("{name}.csv"));
        bed.write(&format!("{name}.csv"), format!("sku,brand,price\n{records}\n"));
        bed.write(&format!("{name}.yaml"), spec);
        bed.command(&["run", &format!("{name}.yaml")])
    };
    together(&[feed("east", "a,A,1\nb,A,2"), feed("west", "a,A,5")]);
    feed("east", "b,B,2").succeeds();
    assert_eq!(rows(bed, r#"SELECT vendor, brand, "rank", sku FROM best"#), "east|B|1|b west|A|1|a");
    assert_eq!(
        rows(bed, "SELECT vendor, grouping_id, brand, n FROM totals WHERE grouping_id <> 1"),
        "east|0|B|1 east|2|B|1 east|3|NULL|1 west|0|A|1 west|2|A|1 west|3|NULL|1"
    );
}

fn an_apps_table_is_checked_first_and_filled_in_its_types(bed: &Bed) {
    bed.db.execute("CREATE TABLE items (sku varchar(20) PRIMARY KEY, brand varchar(20), price integer)");
    let spec = with("create: false\nrollups: { totals: { by: [brand], measures: { n: count, mean: avg(price) } } }");
    deliver(bed, &spec, "a,A,1").fails(78, "CREATE TABLE");
    assert_eq!(bed.db.count("items"), 0);

    bed.db.execute("CREATE TABLE totals (brand varchar(20), n integer NOT NULL, mean decimal(6,2))");
    let outcome = deliver(bed, &spec, r"a,A,1 b,A,1 c,A,3 d,a,4 e,it's\,5").succeeds();
    assert!(outcome.stderr.contains("lacks an index"), "{outcome}");
    assert_eq!(rows(bed, "SELECT * FROM totals"), r"A|3|1.67 a|1|4 it's\|1|5");
    // To MySQL's default collation, deleting the one brand deletes the other too.
    deliver(bed, &spec, r"a,A,1 b,A,1 c,A,3 d,a,6 e,it's\,7").succeeds();
    assert_eq!(rows(bed, "SELECT * FROM totals"), r"A|3|1.67 a|1|6 it's\|1|7");
}

fn a_value_that_does_not_fit_is_named(bed: &Bed) {
    bed.db.execute("CREATE TABLE totals (total decimal(3,0))");
    let spec = with("rollups: { totals: { measures: { total: sum(price) } } }");
    deliver(bed, &spec, "a,A,600").succeeds();
    deliver(bed, &spec, "a,A,600 b,A,400").fails(78, "rollup totals: the value \"1000\" for total is out of range");
    assert_eq!(rows(bed, "SELECT total FROM totals"), "600");
}

fn a_lookup_is_grouped_by_its_id(bed: &Bed) {
    let spec = with(BEST).replace("brand: {}", "brand: { lookup: { table: brands, by: name, missing: create } }");
    deliver(bed, &spec, "a,A,1 b,B,2 c,B,1").succeeds();
    assert_eq!(rows(bed, r#"SELECT name, "rank", sku FROM best JOIN brands ON id = brand"#), "A|1|a B|1|c B|2|b");
}

fn a_ranking_shows_its_key_in_every_grouping(bed: &Bed) {
    let spec = with("rollups: { best: { by: [brand], combinations: true, top: 1, order: [price desc] } }");
    let spec = spec.replace("[sku]", "[brand, sku]");
    deliver(bed, &spec, "a,A,2 a,B,1").succeeds();
    assert!(!deliver(bed, &spec, "a,A,2 a,B,3").succeeds().stderr.contains("mended"));
    assert_eq!(rows(bed, "SELECT grouping_id, brand, sku, price FROM best"), "0|A|a|2 0|B|a|3 1|B|a|3");
}

fn a_long_text_is_a_group_like_any_other(bed: &Bed) {
    let mut rng = fastrand::Rng::with_seed(1);
    let long: String = (0..9000).map(|_| rng.alphanumeric()).collect();
    deliver(bed, &with(BEST), "a,A,1").succeeds();
    for price in [2, 3] {
        let outcome = deliver(bed, &with(BEST), &format!("a,A,1 b,{long}x,{price} c,{long}y,9")).succeeds();
        assert_eq!(outcome.stderr.contains("has no index"), bed.db.engine == Engine::Postgres, "{outcome}");
        assert_eq!(best(bed).replace(&long, "~").matches(&format!("~x|1|b|{price} ~y|1|c|9")).count(), 1);
        assert_eq!(bed.db.count("best"), 3);
    }
}

#[test]
fn a_grouping_of_many_batches_grows_and_shrinks() {
    let bed = Bed::new(Engine::Sqlite);
    let spec =
        with("guards: { max_deleted: 100% }\nrollups: { singles: { by: [sku], measures: { most: max(price) } } }");
    for (records, price) in [(40_000, 1), (42_000, 2), (5_000, 2), (5_001, 2)] {
        let records: Vec<_> =
            (0..records).map(|sku| format!("{sku},,{}", if sku % 100 == 0 { price } else { 0 })).collect();
        assert!(!deliver(&bed, &spec, &records.join(" ")).succeeds().stderr.contains("mended"));
        assert_eq!(bed.db.count("singles"), records.len());
        assert_eq!(bed.db.count("singles JOIN items USING (sku) WHERE most = price"), records.len());
    }
}

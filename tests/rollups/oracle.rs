//! Random deliveries on every database, against PostgreSQL's own `CUBE` and window functions.

use fastrand::Rng;
use jiff::Timestamp;

use super::plain_rows;
use crate::support::{Bed, Database, Engine, assert_same, together};

/// Each needs PostgreSQL for the answers, so even SQLite's is ignored.
macro_rules! against_postgres {
    ($($name:ident: $engine:ident),*) => {$(
        #[test]
        #[ignore]
        fn $name() {
            [1, 4].into_iter().for_each(|tasks| deliveries(&Bed::new(Engine::$engine), tasks));
        }
    )*};
}

against_postgres! {
    postgres_equals_itself: Postgres,
    sqlite_equals_postgres: Sqlite,
    mysql_equals_postgres: MySql,
    mariadb_equals_postgres: MariaDb
}

const SPEC: &str = "name: random
source: { url: feed.csv }
table: items
key: [shelf, sku]
guards: { max_deleted: 100%, max_nulled: 100% }
columns:
  shelf: { type: integer }
  sku: {}
  brand: {}
  size: { type: decimal }
  sold: { type: boolean }
  price: { type: decimal }
  stock: { type: integer }
  weight: { type: float }
  seen: { type: timestamp }
  due: { type: date }
rollups:
  cheapest: { by: [brand, size, sold], combinations: true, top: 3, order: [price] }
  latest: { by: [month(due), weight], top: 2, order: [brand desc, seen desc, stock] }
  totals:
    by: [brand, sold, day(seen)]
    combinations: true
    timezone: America/New_York
    measures:
      n: count
      priced: count(price)
      sizes: count(distinct size)
      total: sum(price)
      stocks: sum(stock)
      weights: sum(weight)
      mean: avg(price)
      mean_stock: avg(stock)
      mean_weight: avg(weight)
      least: min(price)
      last_sku: max(sku)
      first_seen: min(seen)
  hourly: { by: [hour(seen)], timezone: America/St_Johns, measures: { n: count, due: max(due) } }
";

const TABLE: &str = r#"CREATE TABLE items (shelf bigint, sku text COLLATE "C", brand text COLLATE "C", size numeric,
    sold boolean, price numeric, stock bigint, weight float8, seen timestamptz, due date)"#;

/// For each rollup, a query of its table and PostgreSQL's own way to the same rows.
fn queries() -> [(&'static str, String); 4] {
    let mean = |x: &str| {
        let mean = format!("sum({x})::numeric(100, 60) / count({x})");
        format!("round({mean}, least(30, greatest(15 - length(trunc(abs({mean}))::text), min_scale(sum({x})))))")
    };
    [
        (
            r#"SELECT brand, size, sold, grouping_id, "rank", shelf, sku, price FROM cheapest"#,
            "SELECT * FROM (SELECT brand, size, sold, id, row_number() OVER (
                 PARTITION BY id, brand, size, sold ORDER BY price, shelf, sku) AS rank, shelf, sku, price
             FROM (SELECT brand, size, sold, GROUPING(brand, size, sold) AS id, shelf, sku, price FROM items
                   GROUP BY CUBE (brand, size, sold), shelf, sku, price) AS grouped) AS ranked WHERE rank <= 3"
                .into(),
        ),
        (
            r#"SELECT due_month, weight, "rank", shelf, sku, brand, seen, stock FROM latest"#,
            "SELECT * FROM (SELECT date_trunc('month', due)::date, weight, row_number() OVER (
                 PARTITION BY date_trunc('month', due), weight
                 ORDER BY brand DESC NULLS LAST, seen DESC NULLS LAST, stock, shelf, sku) AS rank,
                 shelf, sku, brand, seen, stock FROM items) AS ranked WHERE rank <= 2"
                .into(),
        ),
        (
            r#"SELECT brand, sold, seen_day, grouping_id, n, priced, sizes, total, stocks, weights, mean, mean_stock,
                      mean_weight, "least", last_sku, first_seen FROM totals"#,
            format!(
                "SELECT brand, sold, day, GROUPING(brand, sold, day), count(*), count(price), count(DISTINCT size),
                     sum(price), sum(stock), sum(weight), {}, {}, avg(weight), min(price), max(sku), min(seen)
                 FROM (SELECT *, (seen AT TIME ZONE 'America/New_York')::date AS day FROM items) AS days
                 GROUP BY CUBE (brand, sold, day)",
                mean("price"),
                mean("stock"),
            ),
        ),
        (
            "SELECT seen_hour, n, due FROM hourly",
            "SELECT date_trunc('hour', seen, 'America/St_Johns'), count(*), max(due) FROM items GROUP BY 1".into(),
        ),
    ]
}

fn deliveries(bed: &Bed, tasks: usize) {
    let (oracle, mut rng) = (Database::new(Engine::Postgres), Rng::with_seed(tasks as u64));
    oracle.execute(TABLE);
    bed.write("feed.yaml", SPEC);
    let mut records: Vec<Option<Vec<String>>> = vec![None; 300];
    for (day, (changed, missing)) in
        [(1.0, 0.1), (0.03, 0.3), (0.5, 0.3), (1.0, 0.97), (0.9, 0.0), (0.1, 0.3)].into_iter().enumerate()
    {
        for (number, slot) in records.iter_mut().enumerate() {
            if rng.f64() < changed {
                *slot = (number == 0 || rng.f64() >= missing).then(|| record(&mut rng, number, day));
            }
        }
        let spelled = |spell: fn(&String) -> String| -> Vec<String> {
            records.iter().flatten().map(|cells| cells.iter().map(spell).collect::<Vec<_>>().join(",")).collect()
        };
        let lines = spelled(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).join("\n");
        bed.write("feed.csv", format!("shelf,sku,brand,size,sold,price,stock,weight,seen,due\n{lines}\n"));
        let values = spelled(|cell| if cell.is_empty() { "NULL".into() } else { format!("$${cell}$$") });
        oracle.execute(&format!("TRUNCATE items; INSERT INTO items VALUES ({})", values.join("),(")));

        // The last day compares with the tables themselves, instead of the ledger's hashes.
        let run = bed.run().env("CHUNK_RECORDS", 50).args(if day == 5 { &["--full"] } else { &[] as &[&str] });
        for outcome in together(&run.tasks(&day.to_string(), tasks)) {
            assert_eq!(outcome.count("rejected"), 0);
            assert!(!outcome.stderr.contains("mended"), "{outcome}");
        }
        for (stored, computed) in queries() {
            let computed = plain_rows(&oracle, &format!("SET TIME ZONE 'UTC'; {computed}"));
            assert_same(&format!("day {day}: {stored}"), &plain_rows(&bed.db, stored), &computed);
        }
    }
}

/// Few values, so that there are ties, and a NULL in one cell of six. The times span a change of the clocks.
fn record(rng: &mut Rng, number: usize, day: usize) -> Vec<String> {
    let mut pick = |values: &[&str]| values[rng.usize(..values.len())].to_owned();
    // From the third day on, sums no longer fit 64 bits.
    let large = if day < 2 { "1000000.001" } else { "12345678901234567890.123456789" };
    let mut cells = vec![
        pick(&["acme", "Acme", "Zed", "élan", "it's \\ \"so\"?", "prefixed 1", "prefixed 2"]),
        pick(&["1", "1.0", "1.5", "10", "-2.25"]),
        pick(&["true", "false"]),
        pick(&["0", "0.1", "0.10", "9.99", "10", "-3.5", "-20", "0.07", large]),
        pick(&["0", "1", "7", "-4", "9223372036854775807"]),
        // Their sums are exact, in any order.
        pick(&["0", "0.25", "-1.5", "1024"]),
        Timestamp::from_second(1_793_480_400 + 1200 * rng.i64(0..45)).unwrap().to_string(),
        format!("2026-0{}-{}", rng.u8(1..4), rng.u8(10..29)),
    ];
    cells.iter_mut().filter(|_| rng.u8(..6) == 0).for_each(String::clear);
    let key = [(number as i64 % 12 - 2).to_string(), format!("{}{}", ["k", "K"][number / 12 % 2], number / 24)];
    key.into_iter().chain(cells).collect()
}

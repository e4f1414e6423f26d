//! The example's Rails app, on every database.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::*;
use crate::support::{Session, server_url, together, unique_name};

on_every_database! {
    deliveries_leave_all_that_is_the_apps_intact,
    two_feeds_and_the_app_write_at_once,
    ;
    with_search: documents_take_the_apps_id_and_columns_and_feeds_share_the_alias,
}

const SPEC: &str = include_str!("../../examples/rails/feed.yaml");
const FEED: &str = include_str!("../../examples/rails/acme.jsonl");
const SCHEMA: &str = include_str!("../../examples/rails/schema.sql");
const LONG_AGO: &str = "2001-01-01 00:00:00";

/// The schema, and the specs `acme.yaml` and `bolt.yaml`.
fn install(bed: &Bed, with_search: bool) {
    migrate(bed, SCHEMA);
    let spec = if with_search { SPEC } else { SPEC.split("search:").next().unwrap() };
    for vendor in ["acme", "bolt"] {
        bed.write(
            &format!("{vendor}.yaml"),
            spec.replace("acme", vendor).replace("index: products", "index: ${INDEX}"),
        );
    }
}

#[track_caller]
fn deliver(bed: &Bed, vendor: &str, feed: &str) -> String {
    bed.write(&format!("{vendor}.jsonl"), feed);
    bed.command(&["run", &format!("{vendor}.yaml")]).succeeds().totals()
}

/// The same products, with variants of its own.
fn bolts_feed() -> String {
    FEED.replace("\"code\":\"", "\"code\":\"B-")
}

fn without(feed: &str, sku: &str) -> String {
    feed.split_inclusive('\n').filter(|line| !line.contains(sku)).collect()
}

fn offers(bed: &Bed) -> Vec<String> {
    bed.db.rows("SELECT code, title, brand, price FROM offers WHERE vendor = 'acme' ORDER BY code")
}

/// The products and variants that were written since the last call.
fn written(bed: &Bed) -> Vec<String> {
    let tables = [("products", "vendor, sku"), ("variants", "code")].map(|(table, key)| {
        let rows = bed.db.rows(&format!("SELECT {key} FROM {table} WHERE updated_at > '2002-01-01' ORDER BY {key}"));
        bed.db.execute(&format!("UPDATE {table} SET updated_at = '{LONG_AGO}'"));
        rows
    });
    tables.concat()
}

#[test]
fn the_example_does_what_the_guide_shows() {
    let bed = Bed::new(Engine::Sqlite);
    bed.db.execute(SCHEMA);
    let spec = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/rails/feed.yaml");
    assert_eq!(bed.command(&["run", spec]).succeeds().totals(), "3 inserted");
    let shown = bed.db.rows("SELECT * FROM offers ORDER BY code").join("\n");
    assert!(include_str!("../../docs/app-tables.md").contains(&format!("\n{shown}\n```")), "{shown}");
}

fn deliveries_leave_all_that_is_the_apps_intact(bed: &Bed) {
    install(bed, false);
    bed.db.execute(&format!(
        "INSERT INTO products (id, vendor, sku, title, created_at, updated_at)
         VALUES (901, 'acme', 'MUG', 'Old title', '{LONG_AGO}', '{LONG_AGO}'),
                (902, 'acme', 'GIFT', 'Entered in the app', '{LONG_AGO}', '{LONG_AGO}')"
    ));
    assert_eq!(deliver(bed, "acme", FEED), "2 inserted, 1 updated");
    assert_eq!(deliver(bed, "bolt", &bolts_feed()), "3 inserted");
    assert_eq!(
        bed.db.rows("SELECT id, title FROM products WHERE created_at < '2002-01-01' ORDER BY id"),
        ["901|Enamel mug", "902|Entered in the app"]
    );
    assert_eq!(bed.db.rows("SELECT name FROM brands ORDER BY name"), ["Kiln", "Ridge"]);
    bed.db.execute(
        "UPDATE products SET views = id; UPDATE variants SET reserved = id;
         INSERT INTO orders (product_id, variant_id) SELECT product_id, id FROM variants",
    );
    written(bed);
    let apps = || {
        let queries = [
            "SELECT id, vendor, sku, views, created_at FROM products",
            "SELECT id, product_id, code, reserved, created_at FROM variants",
            "SELECT * FROM orders",
            "SELECT * FROM products WHERE vendor = 'bolt' OR sku = 'GIFT'",
            "SELECT * FROM brands WHERE name <> 'Summit'",
            "SELECT taggings.* FROM taggings JOIN tags ON tags.id = tag_id WHERE name = 'kitchen'",
        ];
        queries.map(|query| bed.db.rows(&format!("{query} ORDER BY 1")))
    };
    let (before, first_offers) = (apps(), offers(bed));
    assert_eq!(first_offers[1], "MUG-S|Enamel mug|Kiln|8.25");

    let second = without(FEED, "POT")
        .replace(r#"{"code":"MUG-S","price":8.25},"#, "")
        .replace(r#""kitchen","camping""#, r#""gift","kitchen""#)
        .replace("Ridge", "Summit");
    assert_eq!(deliver(bed, "acme", &second), "2 updated, 1 deleted");
    assert_eq!(offers(bed), ["MUG-L|Enamel mug|Kiln|10.75", "TARP-3|Rain tarp|Summit|59.99"]);
    let tags = "SELECT name FROM tags JOIN taggings ON tag_id = tags.id WHERE product_id = 901 ORDER BY name";
    assert_eq!(bed.db.rows(tags), ["gift", "kitchen"]);
    assert_eq!(written(bed), ["acme|POT", "acme|TARP", "MUG-L", "MUG-S"]);
    assert_eq!(apps(), before);

    assert_eq!(deliver(bed, "acme", FEED), "3 updated");
    assert_eq!(offers(bed), first_offers);
    assert_eq!(written(bed), ["acme|POT", "acme|TARP", "MUG-L", "MUG-S"]);
    assert_eq!(apps(), before);

    assert_eq!(bed.command(&["run", "acme.yaml", "--full"]).succeeds().totals(), "3 unchanged");
    assert_eq!(written(bed), [""; 0]);
}

fn documents_take_the_apps_id_and_columns_and_feeds_share_the_alias(bed: &Bed) {
    install(bed, true);
    deliver(bed, "acme", FEED);
    deliver(bed, "bolt", &bolts_feed());
    let live = || bed.db.rows("SELECT id FROM products WHERE NOT discontinued ORDER BY id");
    assert_eq!(Vec::from_iter(bed.documents().into_keys()), live());

    bed.db.execute("UPDATE products SET views = 7");
    deliver(bed, "acme", &without(FEED, "POT").replace(r#"{"code":"MUG-S","price":8.25},"#, ""));
    let documents = bed.documents();
    let mug = &documents[&bed.db.rows("SELECT id FROM products WHERE vendor = 'acme' AND sku = 'MUG'")[0]];
    assert_eq!((&mug["views"], &mug["variants"]), (&json!(7), &json!([{"code": "MUG-L", "price": 10.75}])));
    assert_eq!((Vec::from_iter(documents.into_keys()), live().len()), (live(), 5));

    deliver(bed, "acme", FEED);
    bed.command(&["run", "bolt.yaml", "--reindex"]).succeeds();
    assert_eq!((Vec::from_iter(bed.documents().into_keys()), live().len()), (live(), 6));
}

fn two_feeds_and_the_app_write_at_once(bed: &Bed) {
    install(bed, false);
    bed.db.execute(bed.db.engine.pick("SELECT 1", "SELECT 1", "PRAGMA journal_mode = WAL"));
    let run_both = |day: usize| {
        let tasks = ["acme", "bolt"].map(|vendor| {
            let line = |n: usize| {
                let variants = [json!({"code": format!("{vendor}-{n}"), "price": day})];
                let (brand, tags) = (format!("brand {day} {}", n % 20), [format!("tag {day} {}", n % 7)]);
                format!("{}\n", json!({"sku": n, "title": day, "brand": brand, "tags": tags, "variants": variants}))
            };
            bed.write(&format!("{vendor}.jsonl"), (day * 10..day * 10 + 300).map(line).collect::<String>());
            bed.command(&["run", &format!("{vendor}.yaml")]).tasks(&format!("day-{day}"), 2)
        });
        together(&tasks.concat()).iter().map(Outcome::totals).collect::<Vec<_>>()
    };
    assert_eq!(run_both(0), ["300 inserted"; 4]);

    let (ids, is_over) = (bed.db.rows("SELECT id FROM products"), AtomicBool::new(false));
    let updates = std::thread::scope(|scope| {
        let app = scope.spawn(|| {
            let mut session = bed.db.session();
            let updates = ids.iter().cycle().step_by(37).take_while(|_| !is_over.load(Ordering::Relaxed));
            let update = |id| {
                session.execute(&format!("UPDATE products SET views = views + 1 WHERE id = {id}"));
                session.execute(&format!("UPDATE variants SET reserved = reserved + 1 WHERE product_id = {id}"));
                std::thread::sleep(std::time::Duration::from_millis(2));
            };
            updates.map(update).count()
        });
        let days = scope.spawn(|| [run_both(1), run_both(2)].concat()).join();
        is_over.store(true, Ordering::Relaxed);
        assert_eq!(days.unwrap(), ["10 inserted, 290 updated, 10 deleted"; 8]);
        app.join().unwrap() as i64
    });
    assert!(updates > 0);
    assert_eq!(bed.db.number("SELECT SUM(views) FROM products"), updates);
    assert_eq!(bed.db.number("SELECT SUM(reserved) FROM variants"), updates);
    assert_eq!([bed.db.count("offers WHERE title = '2' AND price = 2"), bed.db.count("brands")], [600, 60]);
}

/// A read that had to wait would wait for ever, since the publish stands still.
fn reads_pass_an_open_publish(engine: Engine) {
    let bed = Bed::new(engine);
    install(&bed, false);
    deliver(&bed, "acme", FEED);
    let before = offers(&bed);
    bed.write("acme.jsonl", without(FEED, "POT").replace("8.25", "9.25").replace("Kiln", "Forge"));
    let mut publish = bed.command(&["run", "acme.yaml"]).env("LEASE_SECONDS", 600).frozen_at("publish.before_commit");
    bed.db.execute(engine.pick("SET lock_timeout = 1", "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1", ""));
    assert_eq!(offers(&bed), before);
    assert_eq!(bed.db.count("taggings JOIN tags ON tags.id = tag_id"), 4);
    bed.db.execute("UPDATE products SET views = 1 WHERE vendor = 'acme' AND sku = 'TARP'");
    publish.signal("CONT");
    assert_eq!(publish.wait().succeeds().totals(), "1 updated, 1 unchanged, 1 deleted");
    assert_eq!(offers(&bed)[1], "MUG-S|Enamel mug|Forge|9.25");
}

/// Runs the guide's own statements, for a user and a database of the test's names.
fn the_documented_grants_suffice(engine: Engine) {
    let (bed, user) = (Bed::new(engine), unique_name());
    install(&bed, false);
    let heading = engine.pick("```sql\n-- PostgreSQL\n", "```sql\n-- MySQL and MariaDB\n", "");
    let grants = include_str!("../../docs/app-tables.md").split(heading).nth(1).unwrap().split("```").next().unwrap();
    bed.db.execute(&grants.replace("importer", &user).replace("shop.", &format!("{}.", bed.db.name)));
    let mut url = url::Url::parse(&bed.db.url).unwrap();
    url.set_username(&user).and(url.set_password(Some("secret"))).unwrap();
    let run = bed.command(&["run", "acme.yaml"]).env("DATABASE_URL", url);
    let clash = without(FEED, "POT").replace("TARP-3", "MUG-S").replace("camping", "gift");
    for (feed, totals) in [(FEED, "3 inserted"), (&clash, "1 updated, 1 rejected, 1 deleted")] {
        bed.write("acme.jsonl", feed);
        assert_eq!(run.succeeds().totals(), totals);
    }
    assert!(!bed.db.tables().iter().any(|table| table.contains("_stage_")));
    // The user may not read `orders`, on PostgreSQL, and must still see its foreign key.
    bed.write("acme.yaml", SPEC.split("search:").next().unwrap().replace("\non_missing", "\n#"));
    run.fails(78, "a foreign key of orders points at products");

    drop(bed);
    let server = server_url(&format!("{engine:?}").to_uppercase());
    Session::open(engine, &server).unwrap().execute(&format!("DROP USER {user}"));
}

on_servers!(reads_pass_an_open_publish, the_documented_grants_suffice);

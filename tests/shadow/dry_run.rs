//! `run --dry-run`.

use fastrand::Rng;
use serde_json::json;

use super::{command, everything};
use crate::support::{Bed, Engine, Runner, Shop, assert_same, csv, on_every_database, products, unique_name};

on_every_database! {
    it_predicts_the_next_run_exactly_and_writes_nothing,
    it_shows_columns_and_examples_of_each_keys_last_record,
    it_names_every_guard_that_would_stop_the_run,
    it_shows_schema_changes_and_new_lookup_values,
    it_needs_only_the_right_to_read,
}

const COUNTS: [&str; 9] =
    ["read", "inserted", "updated", "unchanged", "deleted", "kept", "duplicate", "filtered", "rejected"];

fn dry_run(shop: &Shop) -> Runner {
    shop.run().args(&["--dry-run"])
}

/// About `share` percent of 60 keys, among them repeated, changed, emptied, filtered, invalid and broken records.
fn random_delivery(random: &mut Rng, share: u8) -> Vec<String> {
    let mut keys: Vec<usize> = (0..60).filter(|_| random.u8(..100) < share).collect();
    keys.extend((0..random.usize(..25)).map(|_| random.usize(..60)));
    random.shuffle(&mut keys);
    let record = |key: usize| match random.u8(..60) {
        0..2 => format!("p{key:04},draft,1,"),
        2..4 => format!("p{key:04},Product {key},dear,"),
        4 => format!("p{key:04},too,many,fields,here"),
        5 => ",no key,1,".into(),
        6..9 => format!("p{key:04},Product {key},,"),
        9..20 => products(key..key + 1, random.usize(1..4)).remove(0),
        _ => products(key..key + 1, 0).remove(0),
    };
    keys.into_iter().map(record).collect()
}

fn it_predicts_the_next_run_exactly_and_writes_nothing(bed: &Bed) {
    let mut seen = std::collections::BTreeSet::new();
    for (seed, on_missing) in (1..).zip(["delete", "keep", "{ set: { gone: true } }"]) {
        let (bed, mut random) = (bed.twin(), Rng::with_seed(seed));
        let shop = Shop::with(&bed, &format!("on_missing: {on_missing}\n"));
        for (round, share) in [95, 95, 85, 20, 95, 60, 95].into_iter().enumerate() {
            if round == 0 || random.u8(..6) > 0 {
                shop.web.put("feed.csv", csv(&random_delivery(&mut random, share)));
            }
            let meddling =
                ["DELETE FROM products WHERE price % 7 = 3", "UPDATE products SET price = 1 WHERE price < 9"];
            if let Some(statement) =
                meddling.get(random.usize(..6)).filter(|_| bed.db.tables().contains(&"products".into()))
            {
                bed.db.execute(statement);
            }
            let flags: &[&str] =
                [&[][..], &[], &[], &["--full"], &["--shard", "1/2"], &["--allow-deletes"]][random.usize(..6)];

            let before = everything(&bed);
            let predicted = dry_run(&shop).args(flags).spawn().wait();
            assert_same("the database", &everything(&bed), &before);
            let real = shop.run().args(flags).spawn().wait();
            let [expected, found] = [&predicted, &real].map(|run| (run.code, COUNTS.map(|name| run.count(name))));
            assert_eq!(expected, found, "seed {seed}, round {round}\n{predicted}\n{real}");
            seen.extend(COUNTS.into_iter().filter(|name| real.count(name) > 0).map(String::from));
            seen.insert(format!("exit {}", real.code.unwrap()));
        }
    }
    assert_eq!(seen.len(), COUNTS.len() + 2, "every count, and exits 0 and 65, must come up: {seen:?}");
}

fn it_shows_columns_and_examples_of_each_keys_last_record(bed: &Bed) {
    let (shop, filler) = (Shop::new(bed), products(0..40, 0).join("\n"));
    shop.load(&["a,Mug,5,red|big", "b,Cup,6,", "c,Jug,7,old", "d,Pot,8,", &filler]);
    let delivery =
        ["d,Wrong,1,x", "e,Pan,dear,", "a,Mug,,blue", "b,Cup,9,", "f,Lid,n/a,", &filler, "d,Pot,8,", "e,Pan,3,new"];
    shop.web.put("feed.csv", csv(&delivery));

    let outcome = dry_run(&shop).succeeds();
    assert_eq!(outcome.totals(), "1 inserted, 2 updated, 41 unchanged, 2 duplicate, 1 rejected, 1 deleted");
    let summary = outcome.summary();
    assert_eq!(summary["columns"], json!({ "price": 2, "product_tags": 1, "product_tags.tag": 1 }));
    let value = |column, before: Option<&str>, after: Option<&str>| json!({ "column": column, "before": before, "after": after });
    let examples = json!([
        { "change": "insert", "key": "e", "values": [value("title", None, Some("Pan")), value("price", None, Some("3"))] },
        { "change": "update", "key": "a", "values": [
            value("price", Some("5"), None),
            value("product_tags.tag", Some("red"), Some("blue")),
            value("product_tags", Some("big"), None),
        ] },
        { "change": "update", "key": "b", "values": [value("price", Some("6"), Some("9"))] },
        { "change": "delete", "key": "c", "values": [value("title", Some("Jug"), None), value("price", Some("7"), None)] },
    ]);
    assert_eq!(summary["examples"], examples);
    assert_eq!(summary["reject_examples"].as_array().unwrap().iter().map(|it| &it["key"]).collect::<Vec<_>>(), ["f"]);
    assert!(summary["note"].as_str().unwrap().contains("constraints"));
    assert_eq!((&summary["dry_run"], &summary["published"]), (&json!(true), &json!(false)));
}

fn it_names_every_guard_that_would_stop_the_run(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&products(0..60, 0));
    let record = |key: usize| format!("p{key:04},Product {key},{},", if key < 15 { "dear" } else { "" });
    shop.web.put("feed.csv", csv(&(0..30).map(record).collect::<Vec<_>>()));
    let guards = |flags: &[&str]| -> Vec<String> {
        let summary = dry_run(&shop).args(flags).fails(65, "line 2, price").summary();
        summary["guards"].as_array().unwrap().iter().map(|it| it["guard"].as_str().unwrap().into()).collect()
    };
    assert_eq!(guards(&[]), ["max_rejected", "max_deleted", "max_nulled"]);
    assert_eq!(guards(&["--allow-deletes"]), ["max_rejected", "max_nulled"]);
}

fn it_shows_schema_changes_and_new_lookup_values(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&["a,Mug,5,", "b,Cup,6,"]);
    let kind = "columns:\n  kind_id: { from: title, lookup: { table: kinds, by: name, missing: create } }\n";
    shop.respec(|spec| spec.replacen("columns:\n", kind, 1));
    let summary = dry_run(&shop).succeeds().summary();
    let statements = summary["schema_changes"].to_string();
    assert!(
        ["CREATE TABLE", "kinds", "ADD COLUMN", "kind_id"].iter().all(|words| statements.contains(words)),
        "{statements}"
    );
    assert_eq!(summary["columns"], json!({ "kind_id": 2 }));
    assert_eq!(summary["examples"][0]["values"][0]["after"], "Mug");
    assert_eq!(shop.run().succeeds().totals(), "2 updated");
}

fn it_needs_only_the_right_to_read(bed: &Bed) {
    let (shop, user) = (Shop::new(bed), unique_name());
    shop.load(&products(0..30, 0));
    let (grant, revoke) = bed.db.engine.pick(
        (
            format!("CREATE ROLE {user} LOGIN PASSWORD 'reader'; GRANT pg_read_all_data TO {user}"),
            format!("DROP ROLE {user}"),
        ),
        (
            format!("CREATE USER {user} IDENTIFIED BY 'reader'; GRANT SELECT ON {}.* TO {user}", bed.db.name),
            format!("DROP USER {user}"),
        ),
        ("SELECT 1".into(), "SELECT 1".into()),
    );
    bed.db.execute(&grant);
    let mut url = url::Url::parse(&bed.db.url).unwrap();
    match bed.db.engine {
        Engine::Sqlite => url.set_query(Some("mode=ro")),
        _ => url.set_username(&user).and(url.set_password(Some("reader"))).unwrap(),
    }
    let as_reader = |runner: Runner| runner.env("DATABASE_URL", &url);
    as_reader(command(&shop, "verify", &[])).succeeds();
    as_reader(command(&shop, "check", &["--connect"])).succeeds();
    shop.web.put("feed.csv", csv(&products(2..33, 1)));
    assert_eq!(as_reader(dry_run(&shop)).succeeds().totals(), "3 inserted, 28 updated, 2 deleted");
    as_reader(shop.run()).fails(78, "");
    bed.db.execute(&revoke);
}

#[test]
fn it_makes_no_file_fetches_none_and_tells_nobody() {
    let bed = Bed::new(Engine::Sqlite);
    let shop = Shop::new(&bed);
    shop.respec(|spec| {
        let title = "title: { mirror: { to: images, allow_hosts: [127.0.0.1] } }";
        spec.replace("format: csv", "format: csv, archive: archive").replace("title: {}", title)
    });
    shop.web.put("feed.csv", csv(&[format!("a,{},5,", shop.web.url("a.png"))]));
    let run = dry_run(&shop).env("DATABASE_URL", "").env("SPOOL_URL", "spool");
    let run = run.env("NOTIFY_URL", shop.web.url("hook")).env("PUSHGATEWAY_URL", shop.web.url("metrics"));
    let outcome = run.succeeds();
    assert_eq!(outcome.totals(), "1 inserted");
    assert!(outcome.summary()["examples"][0]["values"][0]["after"].as_str().unwrap().ends_with(".png"));
    run.clone().task("monday", 1, 4).succeeds();
    assert_eq!(shop.web.downloads(), 1);

    shop.web.put("feed.csv", "sku\n");
    run.fails(65, "title");
    assert_eq!((shop.web.downloads(), everything(&bed)), (2, vec![r#""feed.yaml""#.into()]));
}

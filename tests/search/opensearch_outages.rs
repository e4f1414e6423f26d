//! A search server that is down, killed or out of disk, and a task that is killed while it syncs.

use reqwest::Method;
use serde_json::{Value, json};

use super::{deliver, indexes, numbered, only_index, titles};
use crate::support::{Bed, Database, Engine, PrivateServer, Proxy, Search, wait_until};

#[test]
#[ignore]
fn what_an_outage_leaves_queued_the_next_run_syncs() {
    let bed = Bed::with_search(Engine::Sqlite);
    let proxy = Proxy::to(&bed.search.as_ref().unwrap().url);
    let run = |lines: &[&str]| deliver(&bed, lines).env("ELASTICSEARCH_URL", &proxy.url).env("RETRY_SECONDS", 0.2);
    run(&["a,Cup,", "b,Mug,", "c,Pot,old"]).succeeds();
    let index = only_index(&bed);

    proxy.set_down(true);
    run(&["a,Cup,", "c,Pot,new"]).fails(75, "search server");
    assert_eq!((bed.db.count("products"), bed.documents().len()), (2, 3));
    proxy.set_down(false);
    let third = run(&["a,Cup,", "c,Pot,new"]).succeeds();
    assert_eq!((third.totals().as_str(), third.count("task/synced")), ("2 unchanged", 2));
    assert_eq!((titles(&bed).as_str(), only_index(&bed)), ("a=Cup c=Pot", index));
    assert_eq!(bed.documents()["c"]["tags"], json!([{ "tag": "new" }]));
}

#[test]
#[ignore]
fn a_kill_late_in_the_sync_resends_only_what_was_in_flight() {
    let bed = Bed::with_search(Engine::Sqlite);
    // As many units as a million records have.
    let run = deliver(&bed, &numbered(2450, "Cup")).env("CHUNK_RECORDS", 10).env("RUN_ID", "first");
    run.crashes_at("index_bulk.after_write:220");
    run.succeeds();
    let stats = bed.search.as_ref().unwrap().request(Method::GET, "ALIAS/_stats/indexing", Value::Null);
    let resent = stats["_all"]["primaries"]["indexing"]["index_total"].as_u64().unwrap() - 2450;
    assert!((10..2450 / 20).contains(&resent), "{resent} were sent again");
    assert_eq!(bed.documents().len(), 2450);
}

/// One test, since a server takes long to start.
#[test]
#[ignore]
fn retries_end_exact_after_a_private_server_is_killed_or_its_disk_is_full() {
    let server = PrivateServer::start(&["opensearch"]);
    let bed = Bed::on(Database::new(Engine::Sqlite), Some(Search::new(&server.url)));
    let search = bed.search.as_ref().unwrap();
    let run = |title: &str| deliver(&bed, &numbered(400, title)).env("CHUNK_RECORDS", 10).env("RUN_ID", title);
    let holds_only = |title: &str| {
        let documents = bed.documents();
        documents.len() == 400 && documents.values().all(|document| document["title"] == title)
    };
    run("first").succeeds();
    let first = only_index(&bed);

    // During a sync, and a retry of the run goes on.
    let mut task = run("second").env("RETRY_SECONDS", 0.5).frozen_at("index_bulk.after_write:20");
    server.crash();
    task.signal("CONT");
    task.wait().fails(75, "search server");
    server.revive();
    run("second").succeeds();
    assert!(holds_only("second") && only_index(&bed) == first);

    // During a rebuild, and the task itself waits for the server.
    let mut task = run("third").args(&["--reindex"]).env("RETRY_SECONDS", 300).frozen_at("index_bulk.after_write:20");
    assert!(holds_only("second") && indexes(&bed).len() == 2);
    server.crash();
    task.signal("CONT");
    server.revive();
    task.wait().succeeds();
    assert!(holds_only("third") && only_index(&bed) != first);

    let demand = |free: &str, is_blocked: bool| {
        let marks = json!({ "low": free, "high": free, "flood_stage": free });
        let disk = json!({ "threshold_enabled": true, "reroute_interval": "1s", "watermark": marks });
        let settings = json!({ "cluster.routing.allocation.disk": disk, "cluster.info.update.interval": "10s" });
        search.request(Method::PUT, "_cluster/settings", json!({ "persistent": settings }));
        wait_until("the server has looked at its disk", || {
            search.request(Method::GET, "ALIAS/_settings", Value::Null).to_string().contains("read_only") == is_blocked
        });
    };
    demand("1pb", true);
    run("fourth").env("RETRY_SECONDS", 0.5).fails(75, "its disk is full");
    run("fifth").args(&["--reindex"]).env("RETRY_SECONDS", 0.5).fails(75, "its disk is full");
    demand("1kb", false);
    run("fifth").args(&["--reindex"]).succeeds();
    assert!(holds_only("fifth") && indexes(&bed).len() == 1);
}

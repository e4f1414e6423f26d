//! `feedmill status`.

use reqwest::Method;
use serde_json::{Value, json};

use super::{SPEC, deliver, records, spec_for};
use crate::support::{Bed, Engine, Proxy, Web, on_every_database, wait_until};

fn runs(bed: &Bed) -> Value {
    bed.command(&["status", "--json"]).succeeds().summary()["feeds"][0]["runs"].take()
}

#[track_caller]
fn says(bed: &Bed, words: &[&str]) {
    let status = bed.command(&["status"]).succeeds().stdout;
    assert!(words.iter().all(|words| status.contains(words)), "expected {words:?} in\n{status}");
}

fn it_explains_the_last_run_and_keeps_the_history(bed: &Bed) {
    says(bed, &["No feed has had a run"]);
    assert!(bed.db.tables().is_empty());

    deliver(bed, 100, "x,Bad,n/a\n");
    bed.run().env("RUN_ID", "good").succeeds();
    says(bed, &["done", "line 102, price \"n/a\"", "feedmill rejects shop"]);
    deliver(bed, 50, "");
    bed.run().env("RUN_ID", "halved").fails(65, "");
    says(bed, &["failed 65", "50 of 100 stored rows", "--allow-deletes=50"]);
    bed.write("feed.csv", records(100, "").replace("price", "prices"));
    bed.run().args(&["--full"]).env("RUN_ID", "renamed").fails(65, "");
    says(bed, &["run renamed (--full) failed", "prices"]);

    let row = |run: &Value| json!([run["id"], run["state"], run["exit_code"], run["read"], run["published"]]);
    assert_eq!(
        runs(bed).as_array().unwrap().iter().map(row).collect::<Value>(),
        json!([
            ["renamed", "failed", 65, 0, false],
            ["halved", "failed", 65, 50, false],
            ["good", "done", 0, 101, true]
        ])
    );
    assert!(bed.command(&["status", "feed.yaml"]).succeeds().stdout.contains("halved"));
    bed.command(&["status", "shpo"]).fails(78, "Did you mean shop?");
}

fn it_shows_a_live_run_and_the_line_behind_it(bed: &Bed) {
    let web = Web::new();
    // Enough bytes to get past the reader's buffers before the pause.
    spec_for(bed, &web.put("feed.csv", records(3000, "").replace("Item", &"x".repeat(1000))));
    let (first, pause) = web.pause_download(|| bed.run().task("first", 0, 2).env("CHUNK_RECORDS", 200).spawn());
    wait_until("records are loaded and there is an ETA", || {
        let run = &runs(bed)[0];
        run["shards"][0]["loaded"].as_u64() > Some(0) && run["phases"][0]["eta_seconds"].is_number()
    });
    let second = bed.run().env("RUN_ID", "second").spawn();
    second.wait_for_log("waiting for the end of run first");

    let runs = runs(bed);
    assert_eq!(
        json!([runs[0]["state"], runs[0]["place"], runs[1]["phases"][0]["name"]]),
        json!(["waiting", 1, "read"])
    );
    says(bed, &["1 of 2 tasks", "ETA", "number 1 in line", "behind run first: read"]);
    drop(pause);
    first.wait().succeeds();
    second.wait().succeeds();
}

on_every_database! { it_explains_the_last_run_and_keeps_the_history, it_shows_a_live_run_and_the_line_behind_it }

#[test]
fn a_killed_run_is_not_shown_as_running_for_ever() {
    let bed = Bed::new(Engine::Sqlite);
    deliver(&bed, 10, "");
    bed.run().crashes_at("publish.before_commit");
    let status = bed.command(&["status"]).env("LEASE_SECONDS", 0.1);
    wait_until("the run is silent", || status.succeeds().stdout.contains("No task has shown a sign of life"));
}

#[test]
fn being_stopped_does_not_hide_the_failure_before_it() {
    let (bed, web) = (Bed::new(Engine::Sqlite), Web::new());
    let network = Proxy::to(&web.put("feed.csv", records(10, "")));
    spec_for(&bed, &network.url);
    network.set_down(true);
    let run = bed.run().env("RUN_ID", "night");
    let cause = run.clone().env("RETRY_SECONDS", 0.1).fails(75, "gave up").summary();
    network.set_down(false);
    let (mut retry, _pause) = web.pause_download(|| run.spawn());
    retry.signal("TERM");
    retry.wait().fails(143, "");
    assert!(cause["error"].as_str().unwrap().starts_with(runs(&bed)[0]["error"].as_str().unwrap()));
    says(&bed, &["failed 75"]);
}

#[test]
fn only_a_recent_success_of_the_whole_feed_is_fresh() {
    let bed = Bed::new(Engine::Sqlite);
    let check = |age| bed.command(&["status", "--max-age", age]);
    check("26h").fails(1, "");
    deliver(&bed, 10, "");
    bed.run().args(&["--shard", "0/2"]).succeeds();
    check("26h").fails(1, "");
    bed.run().succeeds();
    check("26h").succeeds();
    bed.db.execute("UPDATE feedmill.runs SET outcome_at = outcome_at - 27 * 3600 * 1000");
    assert!(check("26h").fails(1, "").stdout.contains("27h 00m ago, stale"));
    check("2d").succeeds();
    check("26").fails(2, "such as 90m");
}

#[test]
#[ignore]
fn it_explains_a_mapping_conflict_and_a_full_disk_on_opensearch() {
    let bed = Bed::with_search(Engine::Sqlite);
    let run = bed.run().env("SOURCE", "feed.csv").env("RETRY_SECONDS", 1);
    let search = |more| bed.write("feed.yaml", format!("{SPEC}search:\n  index: ${{INDEX}}\n  {more}\n"));
    bed.write("feed.csv", records(20, "x,Named,1\n"));
    search("mappings: { properties: { id: { type: integer } } }");
    run.succeeds();
    says(&bed, &["first not indexed: key \"x\"", "search.mappings"]);
    search("mappings: { properties: { name: { type: integer } } }");
    run.fails(78, "search.mappings");
    says(&bed, &["failed 78", "search.mappings"]);

    search("");
    run.succeeds();
    // The block that the server puts up at its flood-stage watermark.
    let block = json!({ "index.blocks.read_only_allow_delete": true });
    bed.search.as_ref().unwrap().request(Method::PUT, "ALIAS/_settings", block);
    bed.write("feed.csv", records(30, ""));
    run.fails(75, "disk is full");
    says(&bed, &["failed 75", "disk is full", "Free or add disk space"]);
}

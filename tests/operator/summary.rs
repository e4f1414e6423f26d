//! How `run` ends: its summary, its log, its termination log, and signals.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{deliver, records, spec_for};
use crate::support::{Bed, Engine, Web, on_every_database};

#[test]
fn every_log_line_says_where_it_comes_from() {
    let bed = Bed::new(Engine::Sqlite);
    deliver(&bed, 100, "");
    let done = bed.run().task("first", 0, 1).succeeds();
    deliver(&bed, 50, "");
    let failed = bed.run().task("second", 0, 1).fails(65, "max_deleted");

    for (outcome, run, last_severity) in [(done, "first", "INFO"), (failed, "second", "ERROR")] {
        let lines: Vec<Value> = outcome.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for line in &lines {
            assert_eq!([&line["feed"], &line["run"], &line["task"]], [&json!("shop"), &json!(run), &json!(0)]);
            assert!(line["message"].is_string() && line["phase"].is_string(), "{line}");
        }
        assert_eq!(lines.last().unwrap()["severity"], last_severity);
    }
}

#[test]
fn a_run_that_cannot_start_still_has_a_summary() {
    let bed = Bed::new(Engine::Sqlite);
    bed.write("feed.yaml", "name: shop\ntabel: items\n");
    for runner in [bed.run(), bed.run().env("TASK_COUNT", "many")] {
        let outcome = runner.fails(78, "");
        assert_eq!([outcome.count("exit_code"), outcome.count("read"), outcome.count("task/loaded")], [78, 0, 0]);
        assert!(outcome.summary()["error"].is_string() && outcome.summary()["seconds"].is_object());
    }
}

#[test]
fn a_panic_is_a_bug_with_a_summary() {
    let bed = Bed::new(Engine::Sqlite);
    deliver(&bed, 10, "");
    // A fault point panics when it cannot write its trace.
    let outcome = bed.run().env("FEEDMILL_FAULT_TRACE", "no/such/folder").fails(70, "please report it");
    assert_eq!(outcome.count("exit_code"), 70);
}

#[test]
fn the_termination_log_has_the_outcome_and_the_cure() {
    let bed = Bed::new(Engine::Sqlite);
    let path = bed.folder().join("termination-log");
    let (run, log) = (bed.run().env("TERMINATION_LOG", path.display()), || std::fs::read_to_string(&path).unwrap());
    deliver(&bed, 100, "");
    run.succeeds();
    assert!(log().starts_with("shop: done in") && log().ends_with("100 read, 100 inserted\n"), "{}", log());
    deliver(&bed, 50, "");
    assert_eq!(run.fails(65, "").summary()["published"], false);
    assert!(log().starts_with("shop: failed with exit 65") && log().contains("--allow-deletes=50"), "{}", log());
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let bed = Bed::new(Engine::Sqlite);
    deliver(&bed, 10, "x,Bad,n/a\n");
    for arguments in
        [&["run", "feed.yaml"][..], &["rejects", "shop", "--csv"], &["status", "--watch"], &["completions", "zsh"]]
    {
        let closed = std::io::pipe().unwrap().1;
        let mut command = Command::new(env!("CARGO_BIN_EXE_feedmill"));
        command.args(arguments).current_dir(bed.folder()).env_clear().stdout(closed).stderr(Stdio::null());
        assert_eq!(command.status().unwrap().code(), Some(0), "{arguments:?}");
    }
}

#[test]
fn a_task_that_hangs_still_obeys_sigterm() {
    let bed = Bed::new(Engine::Sqlite);
    let spec = bed.folder().join("feed.yaml");
    assert!(Command::new("mkfifo").arg(&spec).status().unwrap().success());
    let mut task = bed.run().spawn();
    // This returns once the task has opened the spec, which then never comes.
    let _writer = std::fs::File::options().write(true).open(&spec).unwrap();
    task.signal("TERM");
    assert_eq!(task.wait().fails(143, "told to stop").count("exit_code"), 143);
}

fn a_signal_hands_the_claims_back(bed: &Bed) {
    let web = Web::new();
    spec_for(bed, &web.put("feed.csv", records(1000, "")));
    for signal in ["TERM", "INT"] {
        let (mut task, _pause) = web.pause_download(|| bed.run().task("night", 0, 2).spawn());
        task.signal(signal);
        assert_eq!(task.wait().fails(143, "told to stop").count("exit_code"), 143);
        assert_eq!(bed.db.count("feedmill.tasks"), 0);
    }
    assert_eq!(bed.run().task("night", 1, 2).env("LEASE_SECONDS", 3600).succeeds().totals(), "1000 inserted");
}

on_every_database! { a_signal_hands_the_claims_back }

//! A search server that pushes back, loses replies or asks who is there.

use std::time::Duration;

use serde_json::{Value, json};

use super::gateway::{Gateway, Request};
use super::{deliver, index_rejects, numbered, only_index, titles};
use crate::support::{Bed, Engine, private_tls};

#[test]
#[ignore]
fn only_the_items_that_may_pass_later_are_sent_again() {
    let bed = Bed::with_search(Engine::Sqlite);
    let gateway = Gateway::new(None, |request, earlier| {
        if !request.is_bulk() || earlier > 0 {
            return request.forward();
        }
        let first = request.body.split_inclusive('\n').take(2).collect();
        Request { body: first, ..request.clone() }.forward();
        let item = |status, kind| json!({ "index": { "status": status, "error": { "type": kind, "reason": "no" } } });
        let (busy, bad) = (item(429, "rejected_execution_exception"), item(400, "mapper_parsing_exception"));
        Some((200, json!({ "errors": true, "items": [{ "index": { "status": 201 } }, busy, bad, busy] }).to_string()))
    });
    let outcome =
        deliver(&bed, &["a,Cup,", "b,Mug,", "c,Pot,", "d,Pan,"]).env("ELASTICSEARCH_URL", &gateway.url).succeeds();
    assert_eq!(gateway.bulks(), ["a b c d", "b d"]);
    assert_eq!((titles(&bed).as_str(), outcome.count("task/synced")), ("a=Cup b=Mug d=Pan", 3));
    assert!(matches!(&index_rejects(&bed)[..], [only] if only.starts_with('c')));
}

#[test]
#[ignore]
fn requests_that_are_too_large_are_split() {
    let bed = Bed::with_search(Engine::Sqlite);
    let gateway = Gateway::new(None, |request, _| match request.body.len() {
        ..=100_000 => request.forward(),
        _ => Some((413, "<h1>Too large</h1>".into())),
    });
    let mut lines = numbered(400, &"word ".repeat(200));
    lines.insert(200, format!("huge,{},", "word ".repeat(30_000)));
    deliver(&bed, &lines).env("ELASTICSEARCH_URL", &gateway.url).succeeds();
    assert_eq!(bed.documents().len(), 400);
    assert!(matches!(&index_rejects(&bed)[..], [only] if only.starts_with("huge") && only.contains("413")));
    assert!(gateway.bulks().len() < 30, "it remembers what is too large");
}

#[test]
#[ignore]
fn every_request_survives_the_loss_of_its_reply() {
    let bed = Bed::with_search(Engine::Sqlite);
    let seen = std::sync::Mutex::new(std::collections::HashSet::new());
    let gateway = Gateway::new(None, move |request, _| {
        let is_first = seen.lock().unwrap().insert(request.path.clone());
        request.forward().filter(|_| !is_first)
    });
    let run = |lines: &[&str]| deliver(&bed, lines).env("ELASTICSEARCH_URL", &gateway.url);
    run(&["a,Cup,", "b,Mug,"]).succeeds();
    run(&["a,Cup 2,", "c,Pot,"]).succeeds();
    assert_eq!(titles(&bed), "a=Cup 2 c=Pot");
    let old = only_index(&bed);
    run(&["a,Cup 3,"]).args(&["--reindex"]).succeeds();
    assert_eq!(titles(&bed), "a=Cup 3");
    assert_ne!(only_index(&bed), old);
}

#[test]
#[ignore]
fn silence_and_overload_are_waited_out() {
    let bed = Bed::with_search(Engine::Sqlite);
    let gateway = Gateway::new(None, |request, earlier| match earlier {
        0 if request.is_bulk() => {
            std::thread::sleep(Duration::from_secs(60));
            None
        }
        1..=3 if request.is_bulk() => Some(([429, 502, 200][earlier - 1], "<html>".into())),
        _ => request.forward(),
    });
    let run = deliver(&bed, &["a,Cup,", "b,Mug,"]).env("ELASTICSEARCH_URL", &gateway.url);
    assert!(run.env("TIMEOUT_SECONDS", 3).succeeds().stderr.contains("no answer within 3 s"));
    assert_eq!(titles(&bed), "a=Cup b=Mug");
}

#[test]
#[ignore]
fn a_service_that_keeps_its_settings_to_itself_still_gets_its_index() {
    let bed = Bed::with_search(Engine::Sqlite);
    let gateway = Gateway::new(None, |request, _| match request.body.contains("number_of_replicas") {
        true => Some((400, json!({ "error": { "type": "illegal_argument_exception" } }).to_string())),
        false => request.forward(),
    });
    deliver(&bed, &numbered(10_000, "Cup")).env("ELASTICSEARCH_URL", &gateway.url).succeeds();
    let counted = bed.search.as_ref().unwrap().request(reqwest::Method::GET, "ALIAS/_count", Value::Null);
    assert_eq!(counted["count"], 10_000);
}

#[test]
#[ignore]
fn only_a_certificate_of_the_named_authority_for_the_right_host_is_trusted() {
    let bed = Bed::with_search(Engine::Sqlite);
    let [(authority, right), (stranger, wrong)] = ["127.0.0.1", "other.example"].map(private_tls);
    let [right, wrong] = [right, wrong].map(|tls| Gateway::new(Some(tls.into()), |request, _| request.forward()));
    let run = |gateway: &Gateway, pem: &str| {
        let file = bed.write("ca.pem", pem);
        deliver(&bed, &["a,Cup,"]).env("ELASTICSEARCH_URL", &gateway.url).env("ELASTICSEARCH_CA", file.display())
    };
    run(&right, "").env("ELASTICSEARCH_CA", "").fails(78, "ELASTICSEARCH_CA");
    run(&right, &stranger).fails(78, "invalid peer certificate");
    run(&wrong, &stranger).fails(78, "invalid peer certificate");
    run(&right, "no PEM").fails(78, "cannot read ELASTICSEARCH_CA");
    assert!(right.requests().is_empty() && wrong.requests().is_empty());
    run(&right, &authority).succeeds();
    assert_eq!(titles(&bed), "a=Cup");
}

#[test]
#[ignore]
fn credentials_are_sent_as_documented_and_never_shown() {
    let bed = Bed::with_search(Engine::Sqlite);
    // The first is `me:hush@/1`, the second `id:hush`.
    let (basic, api_key) = ("Basic bWU6aHVzaEAvMQ==", "ApiKey aWQ6aHVzaA==");
    let gateway = Gateway::new(None, move |request, _| match [basic, api_key].contains(&&*request.authorization) {
        true => request.forward(),
        false => Some((401, json!({ "error": { "reason": request.authorization } }).to_string())),
    });
    let mut shown = String::new();
    for (user, key, code, words) in [
        ("me:hush%40%2F1@", "", 0, ""),
        ("", "aWQ6aHVzaA==\n", 0, ""),
        ("", "id:hush", 0, ""),
        ("me:hush@", "", 78, "the credentials are missing or wrong"),
        ("", "hush", 78, "the credentials are missing or wrong"),
        ("", "hush\nhush", 78, "ELASTICSEARCH_API_KEY"),
        ("me:1/hush@", "", 78, "percent-encoded"),
    ] {
        let url = gateway.url.replace("//", &format!("//{user}"));
        let run = deliver(&bed, &["a,Cup,"]).env("ELASTICSEARCH_URL", url).env("ELASTICSEARCH_API_KEY", key);
        shown += &run.fails(code, words).to_string();
    }
    shown += &bed.db.rows("SELECT * FROM feedmill.runs JOIN feedmill.feeds ON name = feed").concat();
    assert!(["hush", "bWU6", "aWQ6"].iter().all(|secret| !shown.contains(secret)), "{shown}");
    assert_eq!(titles(&bed), "a=Cup");
}

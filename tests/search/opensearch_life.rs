//! An index on a real server: versions, stamps, mappings and names.

use reqwest::Method;
use serde_json::{Value, json};

use super::gateway::Gateway;
use super::{define, deliver, index_rejects, indexes, numbered, only_index, titles};
use crate::support::{Bed, Engine, Search};

fn bed() -> Bed {
    Bed::with_search(Engine::Sqlite)
}

fn server(bed: &Bed) -> &Search {
    bed.search.as_ref().unwrap()
}

fn get(bed: &Bed, path: &str) -> Value {
    server(bed).request(Method::GET, path, Value::Null)
}

#[test]
#[ignore]
fn a_large_index_is_built_lean_and_serves_with_the_specs_settings() {
    let bed = bed();
    define(&bed, "settings: { number_of_replicas: 2 }, mappings: { _meta: { team: shop } }", "");
    let run = deliver(&bed, &numbered(10_000, "Cup")).env("RUN_ID", "first");
    run.crashes_at("index_alias.before_write");
    let index = only_index(&bed);
    let settings = || {
        let all = &get(&bed, &index)[&index]["settings"]["index"];
        json!([all["refresh_interval"], all["number_of_replicas"], all["gc_deletes"]])
    };
    assert_eq!(settings(), json!(["-1", "0", "8d"]));
    assert!(server(&bed).try_request(Method::GET, "ALIAS", Value::Null).is_err(), "no alias until it is whole");
    run.succeeds();
    assert_eq!(settings(), json!([null, "2", "8d"]));

    deliver(&bed, &numbered(10_001, "Cup")).succeeds();
    assert_eq!(get(&bed, "ALIAS/_count")["count"], 10_001);
    assert_eq!(["k0", "k10000"].map(|id| get(&bed, &format!("ALIAS/_doc/{id}"))["_version"].clone()), [1, 2]);
    assert_eq!(get(&bed, &index)[&index]["mappings"]["_meta"]["team"], "shop");
}

#[test]
#[ignore]
fn every_type_is_indexed_by_its_derived_mapping() {
    let bed = bed();
    let types = ["text", "integer", "decimal", "float", "boolean", "date", "timestamp", "json"];
    let columns = types.map(|kind| format!("{kind}: {{ type: {kind} }}")).join(", ");
    let rest = "name: all\nsource: { url: feed.csv }\ntable: things\nkey: [integer]\nsearch: { index: '${INDEX}' }";
    bed.write("feed.yaml", format!("{rest}\ncolumns: {{ {columns} }}"));
    let first =
        format!("{},1,0.10,1e300,yes,0001-01-01,2026-07-01T10:00:00.123456Z,\"{{\"\"a\"\":1}}\"", "x".repeat(40_000));
    bed.write("feed.csv", format!("{}\n{first}\n,2,,,,,,\"[1,\"\"a\"\"]\"\n,3,,,,,,7\n", types.join(",")));
    assert_eq!(bed.run().succeeds().count("task/synced"), 3);
    assert_eq!(get(&bed, "ALIAS/_count?q=decimal:0.1+AND+timestamp:2026-07-01+AND+boolean:true")["count"], 1);
    assert_eq!(bed.documents()["2"]["json"], json!([1, "a"]));
}

#[test]
#[ignore]
fn a_restored_database_forces_a_rebuild() {
    for flags in [&[][..], &["--reindex"]] {
        let bed = bed();
        deliver(&bed, &["a,Cup,", "b,Mug,"]).succeeds();
        let backup = bed.folder().join("backup.db");
        bed.db.execute(&format!("VACUUM INTO '{}'", backup.display()));
        deliver(&bed, &["a,Cup,", "b,Mug 2,"]).args(flags).succeeds();

        // The same publish number again, and as many documents: only the stamp or the name can tell.
        deliver(&bed, &["a,Cup 2,", "b,Mug,"]).env("DATABASE_URL", format!("sqlite://{}", backup.display())).succeeds();
        assert_eq!((titles(&bed).as_str(), indexes(&bed).len()), ("a=Cup 2 b=Mug", 1));
    }
}

#[test]
#[ignore]
fn a_document_that_was_edited_past_its_version_forces_a_rebuild() {
    let bed = bed();
    deliver(&bed, &["a,Cup,"]).succeeds();
    (0..3).for_each(|_| drop(server(&bed).request(Method::PUT, "ALIAS/_doc/a", json!({ "title": "edited" }))));
    deliver(&bed, &["a,Cup 2,"]).succeeds();
    assert_eq!((titles(&bed).as_str(), indexes(&bed).len()), ("a=Cup 2", 1));
}

#[test]
#[ignore]
fn a_late_write_changes_nothing_and_makes_no_index() {
    let (written, removed) = (["a,late,", "b,late,", "c,late,"], ["a,Cup,"]);
    for (late, flags) in [(&written[..], &[][..]), (&written, &["--reindex"]), (&removed, &["--reindex"])] {
        let bed = bed();
        deliver(&bed, &["a,Cup,", "b,Mug,"]).succeeds();
        // The request is held on its way, where no fence can stop it.
        let gateway = Gateway::new(None, |request, _| if request.is_bulk() { None } else { request.forward() });
        deliver(&bed, late).env("ELASTICSEARCH_URL", &gateway.url).env("RETRY_SECONDS", 0.1).fails(75, "");
        deliver(&bed, &["b,Mug 3,"]).args(flags).succeeds();
        gateway.requests().iter().filter(|request| request.is_bulk()).for_each(|request| drop(request.forward()));
        assert_eq!((titles(&bed).as_str(), indexes(&bed).len()), ("b=Mug 3", 1));
    }
}

#[test]
#[ignore]
fn an_index_that_is_deleted_during_the_sync_is_rebuilt() {
    let bed = bed();
    deliver(&bed, &["a,Cup,", "b,Mug,"]).succeeds();
    let mut task = deliver(&bed, &["a,Cup 2,"]).frozen_at("index_bulk.before_write");
    server(&bed).request(Method::DELETE, &only_index(&bed), Value::Null);
    task.signal("CONT");
    task.wait().succeeds();
    assert_eq!((titles(&bed).as_str(), indexes(&bed).len()), ("a=Cup 2", 1));
}

#[test]
#[ignore]
fn rebuilds_that_crash_leave_no_index_behind() {
    let bed = bed();
    deliver(&bed, &["a,Cup,"]).succeeds();
    let run = bed.run().env("LEASE_SECONDS", 1);
    for point in
        ["index_record.after_commit", "index_create.after_write", "sync.after_commit", "index_delete.before_write"]
    {
        run.clone().args(&["--reindex"]).crashes_at(point);
        assert!(titles(&bed) == "a=Cup" && indexes(&bed).len() <= 2, "{point}");
    }
    run.succeeds();
    assert_eq!((titles(&bed).as_str(), indexes(&bed).len()), ("a=Cup", 1));
}

#[test]
#[ignore]
fn indexes_of_others_are_left_alone() {
    let bed = bed();
    server(&bed).request(Method::PUT, "ALIAS", json!({}));
    deliver(&bed, &["a,Cup,"]).fails(78, "search.index must name an alias");
    server(&bed).request(Method::DELETE, "ALIAS", Value::Null);

    server(&bed).request(Method::PUT, "ALIAS-0123456789abcdef", json!({ "aliases": { &server(&bed).alias: {} } }));
    server(&bed).request(Method::PUT, "ALIAS-0123456789abcdef/_doc/z", json!({ "title": "theirs" }));
    bed.run().succeeds();
    bed.run().args(&["--reindex"]).succeeds();
    assert_eq!((titles(&bed).as_str(), indexes(&bed).len()), ("a=Cup z=theirs", 2));
}

#[test]
#[ignore]
fn a_few_mapping_conflicts_are_reported_and_many_fail_the_run() {
    let bed = bed();
    define(&bed, "mappings: { properties: { title: { type: long } } }", "");
    let mut lines = numbered(20, "1");
    deliver(&bed, &lines).succeeds();
    let index = only_index(&bed);
    lines[3] = "k3,three,".into();
    deliver(&bed, &lines).succeeds();
    assert!(matches!(&index_rejects(&bed)[..], [only] if only.starts_with("k3") && only.contains("of type long")));
    assert_eq!((bed.documents().len(), only_index(&bed)), (19, index));

    for _ in 0..2 {
        deliver(&bed, &numbered(20, "many")).fails(78, "title \"many\": it does not fit its mapping, of type long");
        assert_eq!((index_rejects(&bed).len(), bed.documents().len()), (20, 19), "the live index is not emptied");
    }
    define(&bed, "mappings: { properties: { title: { type: lung } } }", "");
    bed.run().fails(78, "Check search.mappings");
    define(&bed, "", "");
    bed.run().succeeds();
    assert_eq!((index_rejects(&bed).len(), bed.documents().len(), indexes(&bed).len()), (0, 20, 1));
}

#[test]
#[ignore]
fn a_feed_can_move_from_fts5_to_a_server() {
    let bed = bed();
    deliver(&bed, &["a,Cup,"]).env("ELASTICSEARCH_URL", "").succeeds();
    bed.run().succeeds();
    assert_eq!((titles(&bed).as_str(), bed.db.count("feedmill_indexes")), ("a=Cup", 0));
    // A run that forgets the URL uses up the queue, so the server's index is rebuilt.
    deliver(&bed, &["a,Cup 2,"]).env("ELASTICSEARCH_URL", "").succeeds();
    bed.run().succeeds();
    assert_eq!((titles(&bed).as_str(), indexes(&bed).len()), ("a=Cup 2", 1));
}

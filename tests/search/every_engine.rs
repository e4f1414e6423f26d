//! What holds alike for FTS5 and for a search server, over every database.

use reqwest::Method;
use serde_json::{Value, json};

use super::{define, deliver, index_rejects, indexes, numbered, only_index, titles};
use crate::support::{Bed, Engine, on_every_database, together};

on_every_database! {
    ; with_search:
    only_changes_are_synced, queued_keys_outlive_their_runs, marked_rows_leave_the_index_and_return,
    ids_and_columns_of_the_app_reach_documents, an_id_can_pass_to_another_row, ids_that_clash_fail_the_run,
    a_long_key_is_an_index_reject, a_lost_index_or_document_causes_a_rebuild, a_new_definition_causes_a_rebuild,
    a_stopped_rebuild_is_finished_by_the_next_run, feeds_share_an_alias_and_are_rebuilt_alone,
    shards_add_up_to_the_whole_index, tasks_share_the_sync, words_are_found_and_stay_text,
    a_task_that_wakes_after_a_later_run_makes_no_index,
}

fn only_changes_are_synced(bed: &Bed) {
    assert_eq!(deliver(bed, &["a,Cup,red|big", "b,Mug,", "c,Pot,old"]).succeeds().count("task/synced"), 3);
    assert_eq!(
        bed.documents()["a"],
        json!({ "sku": "a", "title": "Cup", "tags": [{ "tag": "red" }, { "tag": "big" }] })
    );
    let index = only_index(bed);
    assert_eq!(bed.run().succeeds().count("task/synced"), 0);

    assert_eq!(deliver(bed, &["a,Cup,red|big", "c,Pot,new", "d,Pan,"]).succeeds().count("task/synced"), 3);
    assert_eq!(titles(bed), "a=Cup c=Pot d=Pan");
    assert_eq!(bed.documents()["c"]["tags"], json!([{ "tag": "new" }]));
    assert_eq!(only_index(bed), index);
    assert_eq!(bed.db.count("feedmill.blocks WHERE list = 'queue'"), 0);
}

fn queued_keys_outlive_their_runs(bed: &Bed) {
    deliver(bed, &["a,Cup,", "b,Mug,", "c,Pot,"]).succeeds();
    let index = only_index(bed);
    deliver(bed, &["a,Cup 2,", "c,Pot,", "d,Pan,"]).args(&["--no-search"]).succeeds();
    deliver(bed, &["a,Cup 3,", "b,Mug 3,", "c,Pot,"]).args(&["--no-search"]).succeeds();
    assert_eq!(titles(bed), "a=Cup b=Mug c=Pot");
    assert_eq!(bed.run().succeeds().count("task/synced"), 3, "each key is synced once");
    assert_eq!((titles(bed).as_str(), only_index(bed)), ("a=Cup 3 b=Mug 3 c=Pot", index));
}

fn marked_rows_leave_the_index_and_return(bed: &Bed) {
    define(bed, "", "on_missing: { set: { gone: true } }");
    deliver(bed, &["a,Cup,", "b,Mug,"]).succeeds();
    deliver(bed, &["a,Cup,"]).succeeds();
    assert_eq!((titles(bed).as_str(), bed.db.count("products")), ("a=Cup", 2));
    bed.run().args(&["--reindex"]).succeeds();
    assert_eq!(titles(bed), "a=Cup");
    deliver(bed, &["a,Cup,", "b,Mug,"]).succeeds();
    assert_eq!(titles(bed), "a=Cup b=Mug");
}

fn ids_and_columns_of_the_app_reach_documents(bed: &Bed) {
    bed.db.execute(
        "CREATE TABLE products (id integer DEFAULT 9, sku varchar(9) PRIMARY KEY, title text, rating integer DEFAULT 3)",
    );
    bed.db.execute("INSERT INTO products VALUES (7, 'a', 'Cup', 5), (8, 'b', 'Mug', 4)");
    define(bed, "id: id, include: [rating]", "");
    deliver(bed, &["a,Cup,", "b,Mug,", "c,Pot,"]).succeeds();
    assert_eq!(titles(bed), "7=Cup 8=Mug 9=Pot");
    assert_eq!(bed.documents()["7"], json!({ "sku": "a", "title": "Cup", "rating": 5, "tags": [] }));
    let index = only_index(bed);
    deliver(bed, &["a,Cup,", "c,Pot,"]).succeeds();
    assert_eq!((titles(bed).as_str(), only_index(bed)), ("7=Cup 9=Pot", index));
}

fn an_id_can_pass_to_another_row(bed: &Bed) {
    define(bed, "id: title", "");
    deliver(bed, &["a,x,", "b,y,", "c,z,"]).succeeds();
    let index = only_index(bed);
    let owners = || bed.documents().iter().map(|(id, it)| format!("{id}={}", it["sku"])).collect::<String>();
    for chunk in [1, 100] {
        deliver(bed, &["a,y,", "b,x,", "c,z,"]).env("CHUNK_RECORDS", chunk).succeeds();
        assert_eq!(owners(), r#"x="b"y="a"z="c""#);
        deliver(bed, &["a,v,", "b,y,", "c,w,"]).args(&["--no-search"]).succeeds();
        deliver(bed, &["a,x,", "b,y,", "c,z,"]).env("CHUNK_RECORDS", chunk).succeeds();
        assert_eq!(owners(), r#"x="a"y="b"z="c""#);
    }
    deliver(bed, &["a,x,", "b,y,", "c,u,"]).args(&["--no-search"]).succeeds();
    deliver(bed, &["a,x,", "b,y,", "c,t,"]).succeeds();
    assert_eq!((owners().as_str(), only_index(bed)), (r#"t="c"x="a"y="b""#, index));
}

fn ids_that_clash_fail_the_run(bed: &Bed) {
    define(bed, "id: title", "");
    deliver(bed, &["a,x,", "b,y,"]).succeeds();
    let failed = deliver(bed, &["a,x,", "b,y,", "c,y,"]).fails(78, "no two rows have the same search.id");
    assert_eq!(failed.stderr.matches("building an index").count(), 1, "one rebuild per run\n{failed}");
    deliver(bed, &["a,x,", "b,y,", "c,z,"]).succeeds();
    assert_eq!((titles(bed).as_str(), indexes(bed).len()), ("x=x y=y z=z", 1));
}

fn a_long_key_is_an_index_reject(bed: &Bed) {
    let long = "x".repeat(600);
    let first = deliver(bed, &["a,Cup,", &format!("{long},Mug,"), "b,Pot,"]).succeeds();
    assert_eq!((bed.db.count("products"), first.count("task/synced")), (3, 2));
    let index = only_index(bed);
    bed.run().succeeds();
    assert_eq!(titles(bed), "a=Cup b=Pot");
    assert!(matches!(&index_rejects(bed)[..], [only] if only.starts_with(&long) && only.contains("512 bytes")));
    deliver(bed, &["a,Cup,", "b,Pot,"]).succeeds();
    assert_eq!((index_rejects(bed).len(), only_index(bed)), (0, index));
}

fn a_lost_index_or_document_causes_a_rebuild(bed: &Bed) {
    deliver(bed, &["a,Cup,", "b,Mug,"]).succeeds();
    for (path, statement) in [("", "DROP TABLE"), ("/_doc/a", "DELETE FROM")] {
        let index = only_index(bed);
        match &bed.search {
            Some(search) => drop(search.request(Method::DELETE, &format!("{index}{path}"), Value::Null)),
            None => bed.db.execute(&format!("{statement} {index}")),
        }
        assert_eq!(bed.run().succeeds().totals(), "2 unchanged");
        assert_eq!(titles(bed), "a=Cup b=Mug");
        assert_ne!(only_index(bed), index);
    }
}

fn a_new_definition_causes_a_rebuild(bed: &Bed) {
    deliver(bed, &["a,Cup,"]).succeeds();
    let first = only_index(bed);
    define(bed, "mappings: { properties: { title: { type: keyword } } }", "");
    bed.run().succeeds();
    let second = only_index(bed);
    assert_ne!(second, first);
    bed.run().args(&["--reindex"]).succeeds();
    assert_ne!(only_index(bed), second);
    assert_eq!(titles(bed), "a=Cup");
}

fn a_stopped_rebuild_is_finished_by_the_next_run(bed: &Bed) {
    deliver(bed, &numbered(40, "old")).succeeds();
    let (old, before) = (only_index(bed), titles(bed));
    let run = deliver(bed, &numbered(40, "new")).env("CHUNK_RECORDS", 2).env("LEASE_SECONDS", 2);
    run.clone().args(&["--reindex"]).crashes_at("sync.after_commit:10");
    assert_eq!((titles(bed), indexes(bed).len()), (before.clone(), 2));
    assert!(run.succeeds().count("task/synced") <= 20, "what was synced stays synced");
    assert_eq!(titles(bed), before.replace("old", "new"));
    assert_ne!(only_index(bed), old);
}

fn a_task_that_wakes_after_a_later_run_makes_no_index(bed: &Bed) {
    let run = |lines: &[&str]| deliver(bed, lines).env("LEASE_SECONDS", 2);
    let mut frozen = bed.freeze_at(&run(&["a,Cup,"]), "index_create.before_write");
    run(&["b,Mug,"]).succeeds();
    frozen.signal("CONT");
    frozen.wait().fails(69, "took over");
    assert_eq!((titles(bed).as_str(), indexes(bed).len()), ("b=Mug", 1));
}

fn feeds_share_an_alias_and_are_rebuilt_alone(bed: &Bed) {
    let feed = |name: &str| {
        let columns = format!("columns: {{ vendor: {{ value: {name} }}, sku: {{}}, title: {{}} }}");
        let rest = "source: { url: feed.csv }\ntable: products\nkey: [vendor, sku]\nsearch: { index: '${INDEX}' }";
        bed.write(name, format!("name: {name}\n{columns}\n{rest}"));
        bed.command(&["run", name])
    };
    bed.write("feed.csv", "sku,title\n1,Cup\n2,Mug\n");
    together(&[feed("acme"), feed("bolt")]);
    let before = indexes(bed);
    feed("acme").args(&["--reindex"]).succeeds();
    assert_eq!(titles(bed), "acme:1=Cup acme:2=Mug bolt:1=Cup bolt:2=Mug");
    let after = indexes(bed);
    assert_eq!((after.len(), after.iter().filter(|name| before.contains(name)).count()), (2, 1));
    assert_eq!(bed.command(&["search", "acme", "mug"]).succeeds().stdout.lines().count(), 2);
}

fn shards_add_up_to_the_whole_index(bed: &Bed) {
    let run = deliver(bed, &numbered(40, "Cup"));
    for shard in 0..4 {
        let outcome = run.clone().args(&["--shard", &format!("{shard}/4")]).succeeds();
        assert_eq!(outcome.count("task/synced"), outcome.count("inserted"));
        assert_eq!(bed.documents().len(), bed.db.count("products"));
    }
    assert_eq!(bed.documents().len(), 40);
}

fn tasks_share_the_sync(bed: &Bed) {
    let outcomes = together(&deliver(bed, &numbered(300, "Cup")).env("CHUNK_RECORDS", 10).tasks("first", 4));
    assert_eq!(outcomes.iter().map(|outcome| outcome.count("task/synced")).sum::<usize>(), 300);
    assert_eq!(bed.documents().len(), 300);
}

fn words_are_found_and_stay_text(bed: &Bed) {
    let lines = ["a,Blue mug,sale", "b,Red mug OR NOT,", "c,東京都の急須,", "d,京都の東山,", "e-1,\"5\"\" pot\","];
    let (run, search) = (deliver(bed, &lines), |words: &str| bed.command(&["search", "feed.yaml", "--", words]));
    search("mug").fails(78, "`feedmill run feed.yaml` builds it");
    run.succeeds();
    for (words, expected) in [
        ("MUG", "a b"),
        ("sale blue", "a"),
        ("sale & blue", "a"),
        ("東京", "c"),
        ("京都", "c d"),
        ("須", "c"),
        ("e-1", "e-1"),
        ("mug OR", "b"),
        ("blue OR red", ""),
        ("mug -blue", "a"),
        ("5\"", "e-1"),
        ("title:mug", ""),
        ("*", ""),
        ("(\"';", ""),
    ] {
        let sku = |line: &str| line.parse::<Value>().unwrap()["sku"].as_str().unwrap().to_owned();
        let mut found: Vec<_> = search(words).succeeds().stdout.lines().map(sku).collect();
        found.sort();
        assert_eq!(found.join(" "), expected, "{words}");
    }
}

#[test]
#[ignore]
fn postgres_needs_a_search_server_or_the_flag() {
    let bed = Bed::new(Engine::Postgres);
    deliver(&bed, &["a,Cup,"]).fails(78, "ELASTICSEARCH_URL is not set");
    assert!(bed.db.tables().is_empty());
    bed.run().args(&["--no-search"]).succeeds();
    assert_eq!(bed.db.count("feedmill.blocks WHERE list = 'queue'"), 0, "nothing is queued for no index");
}

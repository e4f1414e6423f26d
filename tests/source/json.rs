use serde_json::json;

use super::*;

#[test]
fn paths_reach_nested_values_and_numbers_keep_every_digit() {
    let text = r#"{"meta": {"items": [1, 2.5e3, "]"]}, "data": {"items": [
        {"id": 12345678901234567890123, "price": {"amount": 0.10000000000000000001}, "a.b": "\u00e9\n!", "pics": ["x", "y"],
         "extra": {"n": "\u0000z"}, "offers": [{"to": {"land": "NO"}}, null, {}]},
        {"id": "b", "price": null, "offers": {"to": {"land": "SE"}}}]}, "end": -1}"#;
    let rest = "columns: { id: {}, price: { from: price.amount }, ab: { from: a.b }, pic: { from: pics.1 }, extra: { type: json } }
children: { c: { each: { from: offers }, columns: { land: { from: to.land } } } }";
    let expected = json!([
        {"id": "12345678901234567890123", "price": "0.10000000000000000001", "ab": "é\n!", "pic": "y", "extra": {"n": "z"},
         "c": [{"land": "NO"}, {"land": null}]},
        {"id": "b", "price": null, "ab": null, "pic": null, "extra": null, "c": [{"land": "SE"}]}]);
    assert_eq!(json!(load_with("f.json", text, "records: data.items", rest).unwrap().documents), expected);
}

#[test]
fn a_document_cut_anywhere_is_refused() {
    let text = r#"{"item": [{"id": 1, "name": "Cup", "price": -5.5}, {"id": 2, "name": "é", "price": null}], "n": 2}"#;
    assert_eq!(load("f.json", text).unwrap().column("id"), ["1", "2"]);
    (0..text.len()).for_each(|length| assert_refused(load("f.json", &text.as_bytes()[..length]), &[]));
}

#[test]
fn a_wrong_layout_names_the_option() {
    let load = |text| load_with("f.json", text, "", ITEMS);
    assert_refused(load(r#"{"data": {"products": [{"id": 1}]}}"#), &["source.records", "data.products"]);
    assert_refused(load("{\"id\": 1}\n{\"id\": 2}\n"), &["line 2", "jsonl"]);
    assert_refused(load("[{\"id\": 1},\n{\"id\":\n 2,}]"), &["line 3", "invalid JSON"]);
    assert_refused(load("[]"), &["no records"]);
    assert_refused(
        load_with("f.json", b"[{\"id\": 1},\n{\"id\": \"\xe9\"}]", "", ITEMS),
        &["line 2", "source.encoding"],
    );
}

#[test]
fn a_broken_line_is_one_reject() {
    let good = r#"{"id": 1, "name": "Cup", "price": 5}"#;
    let broken: [&[u8]; 5] = [br#"{"id": 2, "name": Mug}"#, br#"{"id": 3"#, b"7", b"{\"name\": \"\xe9\"}", b"{}{}"];
    let text = [&broken.join(&b"\r\n"[..]), &b"\r\n\r\n"[..], good.as_bytes()].concat();
    let loaded = load("f.jsonl", text).unwrap();
    assert_eq!(loaded.column("id"), ["1"]);
    let rejects: Vec<_> = loaded.rejects.iter().map(|reject| (reject.line, reject.key.as_deref())).collect();
    assert_eq!(rejects, [(1, Some("2")), (2, None), (3, None), (4, None), (5, None)]);
    assert_refused(load("f.jsonl", format!("{good}\n{}", &good[..20])), &["line 2", "ends inside a record"]);
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let record = |depth| format!(r#"{{"id": 1, "name": "[[", "price": 5, "x": {}}}"#, nested(depth));
    assert_eq!(load("f.jsonl", record(99)).unwrap().documents.len(), 1);
    assert_refused(load("f.jsonl", record(100)), &["100 levels"]);
    assert_refused(load("f.json", format!(r#"{{"item": [{}]}}"#, record(100_000))), &["100 levels"]);
    assert_refused(load("f.json", nested(100_000)), &["100 levels"]);
    assert_refused(load("f.xml", "<a>".repeat(100_000)), &["100 levels"]);
    assert_refused(load("f.xml", format!("<item>{}", "<a>".repeat(100_000))), &["100 levels"]);
}

#[test]
fn a_path_that_no_record_has_is_refused() {
    assert_refused(
        load("f.jsonl", r#"{"id": 1, "name": "Cup", "prices": 5}"#),
        &["\"price\"", "Did you mean \"prices\"?"],
    );
    let rest = "columns: { id: {} }\nchildren: { c: { each: { from: sizes }, columns: { eu: {} } } }";
    assert_refused(load_with("f.jsonl", r#"{"id": 1, "size": []}"#, "", rest), &["Did you mean \"size\"?"]);
    assert_refused(load_with("f.jsonl", r#"{"id": 1, "sizes": [{"eur": 4}]}"#, "", rest), &["Did you mean \"eur\"?"]);
    assert!(load_with("f.jsonl", r#"{"id": 1, "sizes": []}"#, "", rest).is_ok());
}

#[test]
fn an_optional_path_may_not_vanish_unless_another_stands_in() {
    let folder = tempfile::tempdir().unwrap();
    let rest = "columns: { id: {}, name: { from: [name, title] }, on_sale: { expr: 'has(sale.price)' } }";
    let spec = spec(folder.path(), "url: f.jsonl", rest);
    let load = |text: &str, previous| {
        std::fs::write(folder.path().join("f.jsonl"), text).unwrap();
        with_reading(&spec, |reading| collect(&spec, &Reading { previous, ..reading }))
    };
    let first = load(r#"{"id": 1, "name": "Cup", "sale": {"price": 4}}"#, None).unwrap().unwrap().facts;
    assert!(load(r#"{"id": 1, "name": "Cup"}"#, None).is_ok());
    assert!(load(r#"{"id": 1, "title": "Cup", "sale": {"price": 4}}"#, Some(&first)).is_ok());
    assert_refused(load(r#"{"id": 1, "name": "Cup"}"#, Some(&first)), &["unlike last time", "sale.price"]);
}

/// The sink is slow, so both threads parse their share.
#[test]
fn many_lines_keep_their_order_and_their_places() {
    let (count, name) = (12_000, "x".repeat(600));
    let line = |id: u64| match id {
        _ if id.is_multiple_of(500) => format!("{{\"id\": \"{id}\", \"name\": broken}}\n"),
        7_777 => format!("{{\"id\": \"{id}\", \"name\": \"{name}\", \"price\": \"only here\"}}\n"),
        _ => format!("{{\"id\": \"{id}\", \"name\": \"{name}\"}}\n"),
    };
    let loaded = load("f.jsonl", (1..=count).map(line).collect::<String>()).unwrap();
    let (broken, sound): (Vec<u64>, Vec<u64>) = (1..=count).partition(|id| id.is_multiple_of(500));
    assert_eq!(loaded.column("id"), sound.iter().map(u64::to_string).collect::<Vec<_>>());
    assert_eq!(loaded.rejects.iter().map(|reject| reject.line).collect::<Vec<_>>(), broken);
    assert_eq!(loaded.column("price").concat(), "only here");
}

/// So short that one read holds several blocks of them.
#[test]
fn short_lines_are_counted_apart_from_blank_ones_with_any_line_end() {
    for end in ["\n", "\r\n", "\r"] {
        let line =
            |id: u64| format!("{{\"id\":{}}}{end} {end}", if id == 29_999 { "?".into() } else { id.to_string() });
        let loaded = load("f.jsonl", (1..=30_000).map(line).collect::<String>() + r#"{"id":0,"name":"","price":""}"#);
        let loaded = loaded.unwrap();
        assert_eq!(loaded.documents.len(), 30_000);
        assert_eq!(loaded.rejects.iter().map(|reject| reject.line).collect::<Vec<_>>(), [59_997]);
    }
}

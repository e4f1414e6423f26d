use serde_json::json;

use super::*;

#[test]
fn a_line_inside_quotes_is_no_row() {
    let name = |id| format!("Mug \"{id}\"\n{id},looks like,a row");
    let rows = (1..=5000).map(|id| format!("{id},\"{}\",5\n", name(id).replace('"', "\"\"")));
    let loaded = load("f.csv", format!("id,name,price\n{}", rows.collect::<String>())).unwrap();
    assert_eq!(loaded.column("name"), (1..=5000).map(name).collect::<Vec<_>>());
}

#[test]
fn a_row_with_the_wrong_number_of_fields_is_rejected_under_its_key() {
    for end in ["\n", "\r\n", "\r"] {
        let loaded = load("f.csv", ["id,name,price", "1,Cup,5", "", "2,Mug, large,7", "3,Pot"].join(end)).unwrap();
        assert_eq!(loaded.column("id"), ["1"]);
        let rejects: Vec<_> = loaded.rejects.iter().map(|r| (r.line, r.key.as_deref(), &*r.problem.reason)).collect();
        assert_eq!(
            rejects,
            [(4, Some("2"), "expected 3 fields, found 4"), (5, Some("3"), "expected 3 fields, found 2")]
        );
    }
}

#[test]
fn a_key_that_may_have_been_shifted_is_doubtful() {
    let loaded = load("f.csv", "name,id,price\nCup,1,5\nMug, large,2,7\n").unwrap();
    assert_eq!(loaded.rejects[0].key, None);
}

#[test]
fn a_quote_that_never_closes_refuses_the_delivery() {
    for end in ["", "\n"] {
        assert_refused(load("f.csv", format!("id,name,price\n1,Cup,5\n2,\"Mug,6\n3,Pot,7{end}")), &["line 3", "quote"]);
        assert_refused(load("f.csv", format!("id,name,price\n1,Cup,\"5{end}")), &["line 2", "quote"]);
    }
}

#[test]
fn a_quote_that_a_later_one_closes_weighs_as_the_lines_it_swallowed() {
    let loaded = load("f.csv", "id,name,price\n1,\"Cup,5\n2,Mug,6\n3,\"Pot\",7\n4,Pan,8\n").unwrap();
    assert_eq!(loaded.column("id"), ["4"]);
    assert_eq!((loaded.rejects[0].line, loaded.rejects[0].weight), (2, 3));
}

#[test]
fn quotes_are_never_dropped_silently() {
    let text = "id\tname\tprice\n1\t\"Big\" mug\t5\n2\t27\" screen\t6\n";
    let loaded = load("f.tsv", text).unwrap();
    assert_eq!(loaded.column("name"), ["27\" screen"]);
    assert!(loaded.rejects[0].problem.reason.contains("source.quoting"));
    let loaded = load_with("f.tsv", text, "quoting: false", ITEMS).unwrap();
    assert_eq!(loaded.column("name"), ["\"Big\" mug", "27\" screen"]);
}

#[test]
fn an_oversized_record_is_refused_at_its_line() {
    let huge = "x".repeat(17 << 20);
    assert_refused(load("f.csv", format!("id,name,price\n1,Cup,5\n2,\"{huge}")), &["line 3", "16 MiB"]);
    assert_refused(load("f.jsonl", format!("{{}}\n{{\"id\":\"{huge}\"}}\n")), &["line 2", "16 MiB"]);
    assert_refused(load("f.json", format!("{{\"item\":[{{}},\n{{\"id\":\"{huge}\"}}]}}")), &["line 2", "16 MiB"]);
    assert_refused(load("f.xml", format!("<a>\n<item><id>{huge}</id></item></a>")), &["line 2", "16 MiB"]);
}

#[test]
fn what_is_no_feed_is_refused() {
    for name in ["f.csv", "f.jsonl", "f.json", "f.xml"] {
        assert_refused(load(name, ""), &["is empty"]);
        assert_refused(load(name, "<!DOCTYPE html><title>Sign in</title>"), &["web page", "Sign in"]);
    }
    assert_refused(load("f.csv", "id,name,price\n"), &["no records"]);
    assert_refused(load("f.csv", "Quota exceeded"), &["it starts \"Quota exceeded\""]);
}

#[test]
fn a_missing_column_is_named_with_the_nearest() {
    let text = "Stock list\nid;name;unit_price\n1;Cup;5\n";
    assert_refused(load("f.csv", text), &["no column \"price\"", "Did you mean \"unit_price\"?"]);
    let either = "columns: { id: {}, price: { from: [price, unit_price] } }";
    assert_eq!(load_with("f.csv", text, "", either).unwrap().column("price"), ["5"]);
    assert_refused(load("f.csv", "id,name,price,price\n1,Cup,5,6\n"), &["columns 3 and 4"]);
}

#[test]
fn titles_blank_rows_and_repeated_headers_are_no_records() {
    let text = "sep=;\n\"Stock, 27 May;;\n;;\n Price ;NAME;Id\n5;Cup;1\n;;\n \n Price ;NAME;Id\n6;Mug;2\n";
    let loaded = load("f.csv", text).unwrap();
    assert_eq!((loaded.column("name"), loaded.rejects.len()), (vec!["Cup", "Mug"], 0));
}

#[test]
fn neither_wide_letters_in_the_header_nor_a_space_after_each_separator_matter() {
    let rest = format!("{ITEMS}\nfilter: name != 'Mug'");
    assert_eq!(load_with("f.csv", "ＩＤ, name, price\n1, Cup, 5\n2, Mug, 6\n", "", &rest).unwrap().column("id"), ["1"]);
}

#[test]
fn stated_fields_stand_in_for_a_header() {
    let loaded = load_with("f.txt", "1|Cup, small|5\n2|Mug|6\n", "fields: [id, name, price]", ITEMS).unwrap();
    assert_eq!(loaded.column("name"), ["Cup, small", "Mug"]);
}

#[test]
fn a_byte_order_mark_wins() {
    let text = "\"id\",name,price\n1,上,5\n";
    for bytes in [format!("\u{feff}{text}").into(), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
        assert_eq!(load_with("f.csv", bytes, "encoding: shift_jis", ITEMS).unwrap().column("name"), ["上"]);
    }
    assert_refused(load("f.csv", &utf16(text, u16::to_le_bytes)[2..]), &["source.encoding", "utf-16le"]);
}

#[test]
fn bytes_outside_the_encoding_are_reported_and_never_replaced() {
    let text = [items(20_000, "Cup").as_bytes(), b"x,Caf\xe9,5\n"].concat();
    for options in ["", "encoding: shift_jis"] {
        let loaded = load_with("f.csv", &text, options, ITEMS).unwrap();
        assert_eq!((loaded.documents.len(), loaded.rejects[0].line), (20_000, 20_002));
        assert!(loaded.rejects[0].problem.reason.contains("encoding"));
    }
    assert_eq!(load_with("f.csv", &text, "encoding: latin1", ITEMS).unwrap().column("name")[20_000], "Café");
}

#[test]
fn values_stay_text_and_lose_only_nul() {
    let loaded = load("f.csv", "id,name,price\n0600000,NA,None\n600000,null,a\0b\n").unwrap();
    let expected =
        json!([{"id": "0600000", "name": "NA", "price": "None"}, {"id": "600000", "name": "null", "price": "ab"}]);
    assert_eq!(json!(loaded.documents), expected);
}

#[test]
fn a_float_must_be_finite() {
    let text = "id,price\n1,1.5\n2,infinity\n3,NaN\n4,1e999\n";
    let loaded = load_with("f.csv", text, "", "columns: { id: {}, price: { type: float } }").unwrap();
    assert_eq!((json!(loaded.documents), loaded.rejects.len()), (json!([{"id": "1", "price": 1.5}]), 3));
}

#[test]
fn a_field_may_hold_a_json_list() {
    let rest = "columns: { id: {} }\nchildren: { c: { each: { from: sizes }, columns: { eu: {} } } }";
    let loaded = load_with("f.csv", "id,sizes\n1,\"[{\"\"eu\"\":40}]\"\n2,\n3,40|41\n", "", rest).unwrap();
    assert_eq!(json!(loaded.documents), json!([{"id": "1", "c": [{"eu": "40"}]}, {"id": "2", "c": []}]));
    assert!(loaded.rejects[0].problem.reason.contains("split"));
}

const GROUPS: &str = "columns: { id: {}, name: {} }\nchildren: { c: { each: { rows: true }, columns: { price: {} } } }";

#[test]
fn a_group_is_one_record_across_batches() {
    let rows = (0..30_000).map(|row| format!("{},{},{row}\n", row / 3, ["", "Cup", "Mug"][row % 3]));
    let loaded =
        load_with("f.csv", format!("id,name,price\n{}", rows.collect::<String>()), "group_by: id", GROUPS).unwrap();
    assert_eq!(loaded.documents.len(), 10_000);
    for (id, document) in loaded.documents.iter().enumerate() {
        let prices: Vec<_> = (0..3).map(|row| json!({"price": (id * 3 + row).to_string()})).collect();
        assert_eq!(*document, json!({"id": id.to_string(), "name": "Cup", "c": prices}));
    }
}

#[test]
fn a_group_that_may_lack_a_row_is_rejected() {
    let ids = |text| load_with("f.csv", text, "group_by: id", GROUPS).unwrap().column("id").join(" ");
    assert_eq!(ids("id,name,price\n1,Cup,5\n2,Mug,6\n2,Mug, large,7\n3,Pot,8\n"), "1 3");
    assert_eq!(ids("name,id,price\nCup,1,5\nMug,2,6\nMug, large,2,7\nMug,2,8\nPot,3,9\n"), "1 3");
    assert_eq!(ids("id,name,price\n1,\"Cup,5\n2,\"Mug\",6\n2,Mug,7\n3,Pot,8\n"), "3");
}

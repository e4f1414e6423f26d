use serde_json::json;

use super::*;

fn with_name(doctype: &str, name: &str) -> Result<Loaded> {
    load("f.xml", format!("{doctype}<feed><item><id>1</id><name>{name}</name><price/></item></feed>"))
}

#[test]
fn text_arrives_intact() {
    for (written, meant) in [
        ("<![CDATA[a </item><item> &amp; b]]>", "a </item><item> &amp; b"),
        ("a &amp; b &lt;&#233;&#xE9;&gt;", "a & b <éé>"),
        ("caf&eacute;&nbsp;noir", "café\u{a0}noir"),
        ("salt & pepper; ?a=1&b=2", "salt & pepper; ?a=1&b=2"),
        ("a\u{b}b&#11;c&#0;", "a\u{b}b\u{b}c"),
        ("a <b>bold</b><!-- no --> mug", "a bold mug"),
        ("a\r\nb\rc&#13;d", "a\nb\nc\rd"),
    ] {
        assert_eq!(with_name("", written).unwrap().column("name"), [meant]);
    }
}

#[test]
fn paths_reach_prefixes_attributes_and_repeats() {
    let text = r#"<j:feed xmlns:j="urn:j"><j:id>no</j:id><j:job ref="a&amp;b"><j:id>1</j:id><id>other</id>
        <image href="x"/><image href="y">Y</image><j:job><j:id>inner</j:id></j:job></j:job><j:job><j:id>2</j:id></j:job></j:feed>"#;
    let rest = r#"columns: { id: { from: "j:id" }, ref: { from: "@ref" }, image: { from: image.@href } }
children: { c: { each: { from: image }, columns: { url: { from: "@href" }, alt: { from: . } } } }"#;
    let expected = json!([
        {"id": "1", "ref": "a&b", "image": "x", "c": [{"url": "x", "alt": null}, {"url": "y", "alt": "Y"}]},
        {"id": "2", "ref": null, "image": null, "c": []}]);
    for records in ["records: job", "records: \"j:job\"", "records: feed.job"] {
        assert_eq!(json!(load_with("f.xml", text, records, rest).unwrap().documents), expected);
    }
    assert_refused(load_with("f.xml", text, "records: jobs", rest), &["Did you mean \"j:job\"?"]);
    assert_fails(load_with("f.xml", text, "", rest), Kind::Setup, &["source.records", "j:job"]);
}

#[test]
fn entities_are_neither_loaded_nor_nested() {
    let private = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&private, "private").unwrap();
    let external =
        with_name(&format!("<!DOCTYPE feed [<!ENTITY e SYSTEM \"file://{}\">]>", private.path().display()), "&e;");
    let Loaded { documents, rejects, .. } = external.unwrap();
    assert_eq!((documents.len(), &*rejects[0].problem.value), (0, "&e;"));

    let plain = format!("<!DOCTYPE feed [<!ENTITY e \"{}\">]>", "x".repeat(1000));
    assert_eq!(with_name(&plain, "&e;").unwrap().column("name")[0].len(), 1000);
    assert_refused(with_name(&plain, &"&e;".repeat(20_000)), &["16 MiB"]);
    assert_refused(with_name("<!DOCTYPE feed [<!ENTITY a \"ha\"><!ENTITY b \"&a;&a;\">]>", "&b;"), &["entity \"b\""]);
}

#[test]
fn the_declaration_gives_the_encoding() {
    let body = b"<feed>\n<item><id>1</id>\n<name>Caf\xe9</name><price/></item></feed>";
    let declared = [b"<?xml version='1.0' encoding='ISO-8859-1'?>", &body[..]].concat();
    assert_eq!(load("f.xml", declared).unwrap().column("name"), ["Café"]);
    assert_refused(load("f.xml", body), &["line 3", "source.encoding"]);
}

#[test]
fn a_document_cut_anywhere_is_refused() {
    let item = "<item><id>1</id><name><![CDATA[é]]>&amp;</name><price a='b'/></item>";
    let text = format!("<?xml version='1.0'?><feed>{item}{item}</feed>");
    assert_eq!(load("f.xml", &text).unwrap().documents.len(), 2);
    (0..text.len()).for_each(|length| assert_refused(load("f.xml", &text.as_bytes()[..length]), &[]));
    assert_refused(load("f.xml", "<feed>\n<item><id>1</item></feed>"), &["line 2", "invalid"]);
}

use std::path::Path;

use super::*;
use crate::model::{Batch, Flaw};

/// A feed whose key is `id`, and whose spec goes on with `rest`.
struct Feed {
    spec: Spec,
    normalizer: Normalizer,
}

impl Feed {
    fn new(rest: &str) -> Self {
        Self::whole(&format!("key: id\ncolumns:\n  id: {{}}\n{rest}"))
    }

    fn whole(yaml: &str) -> Self {
        let yaml = format!("name: a\nsource: {{ url: a.csv, group_by: id }}\ntable: a\n{yaml}");
        let spec = Spec::parse(&yaml, Path::new(""), None).unwrap();
        Self { normalizer: Normalizer::new(&spec), spec }
    }

    /// A record whose key is 1, with these cells after it.
    fn batch(cells: &[&str]) -> Batch {
        pack(None, |batch| ["1"].iter().chain(cells).for_each(|cell| batch.cell(CellKind::Text, cell.as_bytes())))
    }

    /// The document without its key and outer braces.
    fn document(&self, batch: &Batch) -> Result<String, Problem> {
        let mut out = Vec::new();
        document::write_document(&mut out, &self.spec, &self.normalizer.entity(&only(batch))?, &[]);
        serde_json::from_slice::<serde_json::Value>(&out).unwrap();
        Ok(String::from_utf8(out[r#"{"id":"1","#.len()..out.len() - 1].to_vec()).unwrap())
    }

    fn of(&self, cells: &[&str]) -> String {
        self.document(&Self::batch(cells)).unwrap()
    }

    fn problem(&self, cells: &[&str]) -> Problem {
        self.document(&Self::batch(cells)).unwrap_err()
    }

    fn keeps(&self, cells: &[&str]) -> Result<bool, Problem> {
        self.normalizer.keeps(&only(&Self::batch(cells)))
    }
}

fn pack(flaw: Option<Flaw<'_>>, fill: impl FnOnce(&mut Batch)) -> Batch {
    let mut batch = Batch::default();
    batch.push(1, 2, flaw, fill);
    batch
}

fn packed(flaw: Option<Flaw<'_>>, cells: &[(CellKind, &[u8])]) -> Batch {
    pack(flaw, |batch| cells.iter().for_each(|&(kind, bytes)| batch.cell(kind, bytes)))
}

/// A record whose key is 1, with one list of these elements.
fn with_list<const N: usize>(elements: &[[&str; N]]) -> Batch {
    pack(None, |batch| {
        batch.cell(CellKind::Text, b"1");
        batch.count(elements.len());
        elements.iter().flatten().for_each(|cell| batch.cell(CellKind::Text, cell.as_bytes()));
    })
}

fn only(batch: &Batch) -> Record<'_> {
    batch.records().next().unwrap()
}

#[test]
fn steps_apply_in_their_order() {
    let feed = Feed::new(
        "  n: { from: [a, b], null_if: ['-', NULL], extract: 'is (.*)', clean: [lower], map: { many: 99, none: null },\n\
         \x20      default: 0, type: integer }",
    );
    for (cells, value) in [
        (["is 1", "is 2"], 1),
        ([" \u{3000}", " is  2 "], 2),
        (["is MANY", ""], 99),
        (["is none", ""], 0),
        ([" - ", "is 2"], 0),
        (["NULL", ""], 0),
        (["no match", ""], 0),
        (["", ""], 0),
    ] {
        assert_eq!(feed.of(&cells), format!("\"n\":{value}"), "{cells:?}");
    }
}

#[test]
fn text_stays_text_but_for_nul_and_outer_space() {
    let feed = Feed::new("  a: {}\n  b: { from: a, trim: false }");
    for text in ["NA", "None", "null", "0600000", r"a\new", r"\N", "a\tb", "\"\u{1b}\""] {
        assert_eq!(feed.of(&[text]), format!("\"a\":{0},\"b\":{0}", serde_json::json!(text)));
    }
    assert_eq!(feed.of(&["\0 a\0b\u{a0}"]), "\"a\":\"ab\",\"b\":\" ab\u{a0}\"");
    assert_eq!(feed.of(&["\0"]), r#""a":null,"b":null"#);
}

#[test]
fn documents_hold_every_type_exactly() {
    let feed = Feed::new(
        "  a: { type: decimal }\n  b: { type: float }\n  c: { type: boolean }\n  d: { type: date }\n\
         \x20 e: { type: timestamp, timezone: Asia/Tokyo }\n  f: { type: json }\n  g: { value: acme }",
    );
    assert_eq!(
        feed.of(&["12,345,678,901,234,567.80", "1e-7", "YES", "2026/7/1", "2026/7/1 9:00", r#"{"a": "\u0000"}"#]),
        r#""a":12345678901234567.80,"b":1e-7,"c":true,"d":"2026-07-01","e":"2026-07-01T00:00:00Z","f":{"a":""},"g":"acme""#
    );
}

#[test]
fn a_problem_has_the_field_the_feeds_value_and_the_cause() {
    let feed = Feed::new("  price: { type: decimal, extract: '[\\d.,]+', required: true }");
    let problem = feed.problem(&["12,50 EUR"]);
    assert_eq!((problem.field.as_str(), problem.value.as_str()), ("price", "12,50 EUR"));
    assert!(problem.reason.contains("decimal_mark"));
    assert_eq!(feed.problem(&["n/a"]), Problem::new("price", "n/a", "a value is required"));
}

#[test]
fn bytes_of_another_encoding_name_the_option() {
    let batch = packed(None, &[(CellKind::Text, b"1"), (CellKind::Text, b"Caf\xe9")]);
    let problem = Feed::new("  name: {}").document(&batch).unwrap_err();
    assert_eq!(problem.value, r"Caf\xe9");
    assert!(problem.reason.contains("`source.encoding`"));
}

#[test]
fn the_decimal_mark_spares_json_numbers_and_the_specs_own() {
    let feed = Feed::new("  a: { type: decimal, decimal_mark: ',', default: 1.250 }");
    assert_eq!(feed.of(&["1.250"]), r#""a":1250"#);
    assert_eq!(feed.of(&[""]), r#""a":1.250"#);
    let batch = packed(None, &[(CellKind::Text, b"1"), (CellKind::Json, b"1.250")]);
    assert_eq!(feed.document(&batch).unwrap(), r#""a":1.250"#);
}

#[test]
fn a_json_string_stays_one_unless_it_holds_an_encoded_array_or_object() {
    let feed = Feed::new("  a: { type: json }");
    for (text, json) in [("red", r#""red""#), ("12", r#""12""#), ("[x]", r#""[x]""#), ("[1, 2]", "[1,2]"), ("", "null")]
    {
        let batch = packed(None, &[(CellKind::Text, b"1"), (CellKind::JsonString, text.as_bytes())]);
        assert_eq!(feed.document(&batch).unwrap(), format!("\"a\":{json}"));
    }
}

#[test]
fn keys_are_normalized_like_their_columns() {
    let key = |yaml: &str, id: &str| {
        let batch = packed(None, &[(CellKind::Text, id.as_bytes()), (CellKind::Text, b"n/a")]);
        Feed::whole(yaml).normalizer.key(&only(&batch)).map(|key| key.to_string())
    };
    let text = "key: id\ncolumns: { id: {}, price: { type: decimal } }";
    assert_eq!(key(text, " 0600000 ").unwrap(), "0600000");
    assert_eq!(key(text, " ").unwrap_err().reason, "a value is required");
    assert!(key(text, &"x".repeat(Key::MAX_BYTES)).is_ok());
    assert!(key(text, &"x".repeat(Key::MAX_BYTES + 1)).unwrap_err().reason.contains("longer"));
    assert_eq!(key("key: [v, id]\ncolumns: { id: { type: decimal }, v: { value: a } }", "01.50").unwrap(), "a:1.5");
    let derived = "key: c\ncolumns: { a: { type: integer }, bad: { type: date }, b: { expr: string(row.a + 1) }, \
                   c: { expr: row.b + 'x' } }";
    assert_eq!(key(derived, "41").unwrap(), "42x");
}

#[test]
fn a_flawed_record_shows_its_key_passes_the_filter_and_is_rejected() {
    let Feed { normalizer, .. } = Feed::new("  name: {}\nfilter: name != 'draft'");
    let flaw = Some(Flaw { reason: "too many fields", excerpt: "2,draft,x", lines: 1 });
    let problem = Problem::new("", "2,draft,x", "too many fields");
    let batch = packed(flaw, &[(CellKind::Text, b"2"), (CellKind::Doubtful, b"draft")]);
    assert_eq!(normalizer.key(&only(&batch)).unwrap().encoded(), "2");
    assert!(!normalizer.key_is_doubtful(&only(&batch)));
    assert_eq!(normalizer.keeps(&only(&batch)), Ok(true));
    assert_eq!(normalizer.entity(&only(&batch)), Err(problem.clone()));
    let batch = packed(flaw, &[(CellKind::Doubtful, b"")]);
    assert!(normalizer.key_is_doubtful(&only(&batch)));
    assert_eq!(normalizer.key(&only(&batch)), Err(problem));
}

#[test]
fn children_come_from_parts_and_columns_without_the_blanks() {
    let feed = Feed::new(
        "children:\n  tags: { each: { from: tags, split: '::' }, columns: { n: { from: ., type: integer } } }\n\
         \x20 images: { each: { columns: [a, b, c] }, columns: { url: { expr: '\"/\" + field(\".\")' } } }",
    );
    assert_eq!(
        feed.of(&["::1 :: ::2", "x", " ", "z"]),
        r#""tags":[{"n":1},{"n":2}],"images":[{"url":"/x"},{"url":"/z"}]"#
    );
    assert_eq!(feed.of(&[]), r#""tags":[],"images":[]"#);
    let problem = feed.problem(&["1:::2"]);
    assert_eq!((problem.field.as_str(), problem.value.as_str()), ("tags.n", ":2"));
    let batch = packed(None, &[(CellKind::Text, b"1"), (CellKind::Json, b"[1,2]")]);
    assert!(feed.document(&batch).unwrap_err().reason.contains("remove `split`"));
}

#[test]
fn children_come_from_lists_without_the_blanks() {
    let feed = Feed::new("children: { tags: { each: { from: tags }, columns: { tag: { from: . } } } }");
    assert_eq!(feed.document(&with_list(&[["a"], [""], ["b"]])).unwrap(), r#""tags":[{"tag":"a"},{"tag":"b"}]"#);
    let feed = Feed::new("children: { sizes: { each: { from: sizes }, columns: { size: { required: true } } } }");
    assert_eq!(feed.document(&with_list(&[[""]])).unwrap_err().field, "sizes.size");
}

#[test]
fn in_a_keyed_child_the_last_duplicate_wins() {
    let feed = Feed::new("children: { v: { each: { rows: true, require: p }, key: s, columns: { p: {}, s: {} } } }");
    let batch = with_list(&[["1", "a"], ["2", "b"], ["", "c"], ["3", "a"]]);
    assert_eq!(feed.document(&batch).unwrap(), r#""v":[{"p":"2","s":"b"},{"p":"3","s":"a"}]"#);
}

#[test]
fn expressions_read_raw_fields_and_typed_columns() {
    let columns =
        "  price: { type: decimal }\n  n: { type: integer }\n  at: { type: timestamp }\n  j: { type: json }\n";
    let cells = ["19.99", "3", "2026-07-01T09:30:00Z", r#"{"sizes":["S","M"],"kg":2}"#, " a|b"];
    for (kind, expr, value) in [
        ("text", r#"field("g:x") + "/" + price"#, r#""a|b/19.99""#),
        ("text", r#"x.split("|").map(part, part.trim().upperAscii()).join("-")"#, r#""A-B""#),
        ("text", r#"has(x.y) && !has(y.z) && has(row.n) ? null : "no""#, "null"),
        ("text", r#"cel.bind(twice, row["n"] * 2, string(twice))"#, r#""6""#),
        ("decimal", "row.price * row.n", "59.97"),
        ("decimal", "row.price * 1.1", "21.989"),
        ("decimal", "double(price) * int(n)", "59.97"),
        ("integer", "math.round(row.price * 100)", "1999"),
        ("integer", "math.greatest(row.n, int(n) + 1)", "4"),
        ("boolean", r#"x.matches("^ a") && !matches(x, "c$") && row.price > 19"#, "true"),
        ("boolean", r#""M" in row.j.sizes && row.j.kg == 2 && row.j.kg != 3"#, "true"),
        ("boolean", r#"row.at > "2026-07-01" && row.at.getFullYear() == 2026"#, "true"),
        ("timestamp", r#"row.at + duration("90m")"#, r#""2026-07-01T11:00:00Z""#),
        ("json", r#"{"b": row.j.sizes, "a": row.n}"#, r#"{"a":3,"b":["S","M"]}"#),
    ] {
        let document = Feed::new(&format!("{columns}  v: {{ type: {kind}, expr: '{expr}' }}")).of(&cells);
        assert!(document.ends_with(&format!("\"v\":{value}")), "{expr}: {document}");
    }
}

#[test]
fn an_expression_that_fails_rejects_the_record_with_its_inputs() {
    let feed = Feed::new("  n: { type: integer }\n  v: { expr: 10 / row.n + int(m) }");
    assert_eq!(feed.problem(&["0", "1"]), Problem::new("v", "0, 1", "the expression failed: division by zero"));
    assert_eq!(feed.problem(&["1", "x"]).reason, "the expression failed: int() cannot take this value");
    assert!(feed.problem(&["", "1"]).reason.contains("has(row.name)"));
    let feed = Feed::new("  j: { type: json }\n  v: { expr: row.j.kg == '2' }");
    assert!(feed.problem(&[r#"{"kg":2}"#]).reason.contains("(int, string)"));
}

#[test]
fn the_filter_makes_only_the_columns_that_it_reads() {
    let feed = Feed::new("  day: { type: date }\n  n: { type: integer }\nfilter: row.n > 0 && status != 'draft'");
    assert_eq!(feed.keeps(&["never", "1", "live"]), Ok(true));
    assert_eq!(feed.keeps(&["never", "1", "draft"]), Ok(false));
    assert_eq!(feed.keeps(&["never", "0", "live"]), Ok(false));
    assert_eq!(feed.keeps(&["never", "x", "live"]).unwrap_err().field, "n");
}

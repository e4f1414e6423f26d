//! Feeds each reader mutated files. It must load them or refuse them, and never panic or hang.
//!
//! A plain test run tries a few hundred. `FUZZ_SECONDS=600 cargo test --test main source::fuzz::xml`
//! goes on for that long from a new seed, which a failure prints and `FUZZ_SEED` repeats.

use std::time::Instant;

use fastrand::Rng;

use super::*;

const SPEC: &str = "columns: { id: {}, name: { from: [name, name.@lang, name.en] } }
children: { tags: { each: { from: tags }, columns: { tag: { from: . } } } }";
const TOKENS: &str = "\" \"\" , ; \t \n \r \r\n \0 { } [ ] : \\ \\u \\ud800 null -1e 0 é \u{feff} < > </ /> & &#x &amp; &e; = ' \
    <![CDATA[ ]]> <!-- --> <? <!DOCTYPE <item> </item> <tags> id name tags item";

const CSV: &str = "Title\nid,name,tags\n1,\"Cup, \"\"small\"\"\nand é\",\"[\"\"a\"\",1]\"\r\n1,Mug,[]\n\n2,Pot,\n";
const JSONL: &str =
    "{\"id\":1,\"name\":{\"en\":\"a\\né\"},\"tags\":[\"a\",[1],null]}\r\n{\"id\":-2.5e3,\"name\":null}\n";
const JSON: &str =
    r#"{"n": [1.5, {"a": true}], "item": [{"id": 1, "name": "a\né", "tags": ["a", {}]}, {"id": -2e3}], "z": null}"#;
const XML: &str = "<?xml version='1.0' encoding='utf-8'?><!DOCTYPE f [<!ENTITY e \"x\">]>\n<f><item><id>1</id>\
    <name lang='a&amp;'>é&e;<![CDATA[<b>]]></name><tags>a</tags><tags/></item><!-- c --><item><id>2</id></item></f>";

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..=bytes.len());
    let range = at..bytes.len().min(at + random.usize(..20));
    let (range, inserted) = match random.u8(..12) {
        0 => (at..bytes.len(), Vec::new()),
        1..=2 => (range, Vec::new()),
        3 => (at..bytes.len().min(at + 1), vec![random.u8(..)]),
        4..=5 => (at..at, bytes[range].repeat(1 << random.u8(..9))),
        _ => (at..at, random.choice(TOKENS.split(' ').collect::<Vec<_>>()).unwrap().into()),
    };
    bytes.splice(range, inserted);
}

/// Calls `check` with mutations of the originals, each saved at the path that it is given.
fn fuzz(name: &str, originals: &[&[u8]], check: impl Fn(&Path, &[u8], &mut Rng)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let deadline = number("FUZZ_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let first = number("FUZZ_SEED").unwrap_or_else(|| deadline.map_or(0, |_| fastrand::u64(..1 << 60)));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let mut tried = 0;
    while deadline.map_or(tried < 300, |deadline| Instant::now() < deadline) {
        let mut random = Rng::with_seed(first + tried);
        let mut bytes = random.choice(originals).unwrap().to_vec();
        (0..random.u8(1..6)).for_each(|_| mutate(&mut bytes, &mut random));
        std::fs::write(&path, &bytes).unwrap();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&path, &bytes, &mut random)));
        assert!(outcome.is_ok(), "FUZZ_SEED={} fails on: {}", first + tried, bytes.escape_ascii());
        tried += 1;
    }
    println!("{name}: {tried} files");
}

fn read(path: &Path, options: &str) -> Option<Loaded> {
    let spec = spec(Path::new(""), &format!("url: '{}', records: item, {options}", path.display()), SPEC);
    load_spec(&spec).map_err(|error| assert_eq!(error.kind, Kind::Delivery, "{error}")).ok()
}

/// White space in front, which moves where buffers end, must change nothing.
fn read_at_any_offset(path: &Path, bytes: &[u8], random: &mut Rng) -> Option<Loaded> {
    let loaded = read(path, "");
    if bytes.first().is_some_and(|byte| b"{<".contains(byte)) && !bytes.starts_with(b"<?") && random.u8(..4) == 0 {
        std::fs::write(path, [&vec![b' '; 256 + (128 << 10) - random.usize(..bytes.len().min(500))], bytes].concat())
            .unwrap();
        let moved = read(path, "");
        // Only the very start of a file is looked at for signs that it is no text.
        if loaded.is_some() {
            assert_eq!(moved.map(|moved| moved.documents).as_ref(), loaded.as_ref().map(|loaded| &loaded.documents));
        }
    }
    loaded
}

#[test]
fn csv() {
    let options =
        ["", "quoting: false", "group_by: id", "fields: [id, name, name.@lang, name.en, tags]", "encoding: shift_jis"];
    fuzz("f.csv", &[CSV.as_bytes()], |path, _, random| drop(read(path, random.choice(options).unwrap())));
}

#[test]
fn jsonl() {
    fuzz("f.jsonl", &[JSONL.as_bytes()], |path, bytes, random| drop(read_at_any_offset(path, bytes, random)));
}

#[test]
fn json() {
    fuzz("f.json", &[JSON.as_bytes()], |path, bytes, random| {
        if read_at_any_offset(path, bytes, random).is_some() {
            let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            // A raw control character in a string is forgiven.
            let text: Vec<u8> = unmarked.iter().map(|&byte| byte.max(b' ')).collect();
            serde_json::from_slice::<serde::de::IgnoredAny>(&text).expect("only whole JSON loads");
        }
    });
}

#[test]
fn xml() {
    let undeclared = &XML[XML.find("<!DOCTYPE").unwrap()..];
    fuzz("f.xml", &[XML.as_bytes(), undeclared.as_bytes()], |path, bytes, random| {
        drop(read_at_any_offset(path, bytes, random))
    });
}

#[test]
fn packed() {
    let originals = [gzip(CSV), zstd(CSV), zip(&[("f.csv", CSV.as_bytes())]), utf16(CSV, u16::to_le_bytes)];
    fuzz("f.csv", &originals.each_ref().map(Vec::as_slice), |path, _, _| drop(read(path, "")));
}

#[test]
fn init() {
    fuzz("f", &[CSV, JSONL, JSON, XML].map(str::as_bytes), |path, _, _| {
        if let Err(error) = drafts::draft_of(path) {
            assert_eq!(error.kind, Kind::Delivery, "{error}");
        }
    });
}

//! The same records give the same rows in every format, compression and encoding.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

type Item = (String, Vec<String>);

const SPEC: &str = "columns: { id: {}, name: { trim: false } }
children: { tags: { each: { from: tags }, columns: { tag: { from: ., trim: false } } } }";

fn written(format: &str, items: &[Item], end: &str) -> String {
    let objects = items.iter().enumerate().map(|(id, (name, tags))| json!({"id": id, "name": name, "tags": tags}));
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('\r', "&#13;");
    match format {
        "jsonl" => objects.map(|object| format!("{object}{end}")).collect(),
        "json" => format!("{:#}", json!({"item": objects.collect::<Vec<_>>()})).replace('\n', end),
        "xml" => {
            let elements = items.iter().enumerate().map(|(id, (name, tags))| {
                let tags: String = tags.iter().map(|tag| format!("<tags>{}</tags>", escape(tag))).collect();
                format!("<item>{tags}<id>{id}</id>{end}<name>{}</name></item>{end}", escape(name))
            });
            format!("<feed>{}</feed>", elements.collect::<String>())
        }
        _ => {
            let separator = if format == "tsv" { "\t" } else { "," };
            let quote = |text: &str| match text.contains(['"', ',', '\t', '\r', '\n']) {
                true => format!("\"{}\"", text.replace('"', "\"\"")),
                false => text.to_owned(),
            };
            let rows = items
                .iter()
                .enumerate()
                .map(|(id, (name, tags))| [id.to_string(), quote(name), quote(&json!(tags).to_string())]);
            let header = ["id", "name", "tags"].map(String::from);
            [header].into_iter().chain(rows).map(|row| row.join(separator) + end).collect()
        }
    }
}

fn text() -> impl Strategy<Value = String> {
    "[a-c上表ソ,;|\"'<>&\\\\{}\\]\t\r\n ]{0,30}[a-z上]"
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_way_of_saving_gives_the_same_documents(
        items in prop::collection::vec((text(), prop::collection::vec(text(), 1..4)), 1..20),
        // Enough records that buffers end inside all kinds of token.
        count in prop_oneof![3 => 1..40_usize, 1 => Just(4000_usize)],
        ways in prop::array::uniform5((0..3_usize, 0..5_usize, 0..4_usize)),
    ) {
        let items: Vec<Item> = items.into_iter().cycle().take(count).collect();
        let document = |(id, (name, tags)): (usize, &Item)| {
            json!({"id": id.to_string(), "name": name, "tags": tags.iter().map(|tag| json!({"tag": tag})).collect::<Vec<_>>()})
        };
        let expected: Vec<Value> = items.iter().enumerate().map(document).collect();
        for (format, (end, encoding, packing)) in ["csv", "tsv", "jsonl", "json", "xml"].into_iter().zip(ways) {
            let (name, text) = (format!("f.{format}"), written(format, &items, ["\n", "\r\n", "\r"][end]));
            let (bytes, option) = match encoding {
                0 => (text.into_bytes(), ""),
                1 => (format!("\u{feff}{text}").into_bytes(), ""),
                2 => (utf16(&text, u16::to_le_bytes), ""),
                3 => (utf16(&text, u16::to_be_bytes), ""),
                _ => (encoding_rs::SHIFT_JIS.encode(&text).0.into_owned(), "encoding: shift_jis"),
            };
            let (name, bytes) = match packing {
                0 => (name, bytes),
                1 => (name + ".gz", gzip(bytes)),
                2 => (name + ".zst", zstd(bytes)),
                _ => ("f.zip".to_owned(), zip(&[(&name, &bytes)])),
            };
            let loaded = load_with(&name, bytes, &format!("records: item, {option}"), SPEC).unwrap();
            prop_assert!(loaded.documents == expected, "{format}: {:?}", loaded.rejects.first());
        }
    }
}

//! `init`: a draft loads its own sample.

use feedmill::spec::Location;
use serde_json::json;

use super::*;

/// The draft for a file, and the spec that it is.
pub fn draft_of(path: &Path) -> Result<(String, Spec)> {
    let mut start = spec(Path::new(""), "url: replaced, member: '*'", ITEMS);
    start.source.urls = vec![Location::Path(path.to_owned())];
    let draft = with_reading(&start, |reading| feedmill::draft::draft(&reading))?;
    let spec = Spec::parse(&draft, Path::new(""), None).unwrap_or_else(|error| panic!("{error}\n{draft}"));
    Ok((draft, spec))
}

fn drafted(name: &str, content: impl AsRef<[u8]>) -> (String, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    let (draft, spec) = draft_of(&folder.path().join(name)).unwrap();
    let loaded = load_spec(&spec).unwrap_or_else(|error| panic!("{error}\n{draft}"));
    assert_eq!(loaded.rejects, [], "{draft}");
    (draft, loaded.documents)
}

#[test]
fn the_draft_of_each_example_loads_it() {
    for (name, records) in examples::NAMES.into_iter().zip([12, 3, 3, 3, 3]) {
        let path = examples::example(name).1;
        let (draft, documents) = drafted(path.file_name().unwrap().to_str().unwrap(), std::fs::read(&path).unwrap());
        assert_eq!(documents.len(), records, "{draft}");
    }
}

#[test]
fn types_are_guessed_and_codes_stay_text() {
    let text = "Price list;;;;;;\n\nZip;SKU;Preis;Stück;Aktiv;Datum;Tags\n01067;7;1.299,00 EUR;3;yes;31.01.2026;a|b\n80331;8;5,50 EUR;n/a;no;01.02.2026;c\n";
    let (draft, documents) = drafted("feed.txt", encoding_rs::WINDOWS_1252.encode(text).0);
    let first = json!({"zip": "01067", "sku": "7", "preis": 1299.0, "stück": 3, "aktiv": true, "datum": "2026-01-31",
        "feed_tags": [{"value": "a"}, {"value": "b"}]});
    assert_eq!(documents[0], first, "{draft}");
    assert!(draft.contains("key: [sku]") && !draft.contains("SETTLE"), "{draft}");
}

#[test]
fn what_the_sample_cannot_decide_is_marked() {
    for (values, option) in [
        (["1.299", "2.500"], "decimal_mark"),
        (["03/04/2026", "05/06/2026"], "%m/%d/%Y"),
        (["2026-07-01 10:00"; 2], "zone"),
    ] {
        let (draft, _) = drafted("f.csv", format!("id,x\n1,{}\n2,{}\n", values[0], values[1]));
        let marked: Vec<_> = draft.lines().filter(|line| line.contains("SETTLE")).collect();
        assert!(marked.len() == 1 && marked[0].contains(option), "{draft}");
    }
}

#[test]
fn layouts_are_found() {
    let record = |id| json!({"id": id, "size": {"w": 2}, "offers": [{"id": 9, "tiers": [1, 2]}]});
    let row = json!({"id": 1, "size_w": 2, "f_offers": [{"id_2": 9, "tiers": [1, 2]}]});
    let nested = json!({"links": [{"rel": "next"}], "data": {"rows": [record(1), record(2)]}}).to_string();
    for text in [nested, format!("{}\n{}\n", record(1), record(2))] {
        assert_eq!(drafted("f", gzip(text)).1[0], row);
    }
    let lone = "<rss><channel><title>T</title><item><id>1</id><pic>a</pic><pic>b</pic></item></channel></rss>";
    assert_eq!(drafted("f", lone).1, [json!({"id": 1, "f_pic": [{"value": "a"}, {"value": "b"}]})]);
    let headless = zip(&[("read-me.txt", b"hi"), ("data[1].tsv", b"1\t\"Big\" mug\n2\tCup\n")]);
    assert_eq!(drafted("f.zip", headless).1[0], json!({"field_1": 1, "field_2": "\"Big\" mug"}));
}

#[test]
fn odd_names_stay_names() {
    let (_, documents) = drafted("f.csv", "id,${HOME},\"a: b\n# c\",null,\u{1b}[31m,%,Id \n1,a,b,c,d,e,f\n");
    assert_eq!(
        documents,
        [json!({"id": 1, "home": "a", "a_b_c": "b", "null": "c", "31m": "d", "value": "e", "id_2": "f"})]
    );
}

#[test]
fn a_key_that_looks_like_json_stays_text() {
    let (_, documents) = drafted("f.csv", "id,tags\n[1],[2]\n[3],[2]\n");
    assert_eq!(documents[0], json!({"id": "[1]", "tags": [2]}));
}

//! The feeds under `examples/`, as they are and as people save them.

use std::path::PathBuf;

use feedmill::spec::Location;
use serde_json::json;

use super::*;

pub const NAMES: [&str; 5] = ["products", "google-merchant", "job-board", "shopify", "marketplace"];

/// The example's spec and the path of its feed.
pub fn example(name: &str) -> (Spec, PathBuf) {
    let spec =
        Spec::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/{name}/feed.yaml")), None).unwrap();
    let [Location::Path(path)] = &spec.source.urls.clone()[..] else { panic!("an example is one local file") };
    (spec, path.clone())
}

fn documents(name: &str) -> Vec<Value> {
    let loaded = load_spec(&example(name).0).unwrap();
    assert_eq!(loaded.rejects, []);
    loaded.documents
}

fn load_saved(name: &str, bytes: impl AsRef<[u8]>) -> Result<Loaded> {
    let (folder, (mut spec, path)) = (tempfile::tempdir().unwrap(), example(name));
    let path = folder.path().join(path.file_name().unwrap());
    std::fs::write(&path, bytes).unwrap();
    spec.source.urls = vec![Location::Path(path)];
    load_spec(&spec)
}

fn text_of(name: &str) -> String {
    let (spec, path) = example(name);
    spec.source.encoding.unwrap_or(encoding_rs::UTF_8).decode(&std::fs::read(path).unwrap()).0.into_owned()
}

#[test]
fn the_cookbook_gives_what_it_says() {
    let offers = documents("google-merchant");
    assert_eq!(offers[0]["description"], "Weighs 1.4 kg & pitches in five minutes.");
    assert_eq!(offers[0]["offer_images"][0]["url"], "https://ridgeway.example/img/tent-side.jpg?w=800&h=600");
    let kayak = json!({"offer_id": "KAYAK-14", "title": "Touring kayak, 14 ft", "description": "Two dry hatches & a rudder.",
        "gtin": "00614141000029", "price": 1149.0, "currency": "USD", "sale_price": null, "in_stock": false,
        "offer_images": [], "offer_shipping": [{"country": "US", "price": 149.0}]});
    assert_eq!((offers.len(), &offers[1]), (3, &kayak));

    let jobs = documents("job-board");
    let engineer = json!({"board": "northjobs", "reference": "00731", "title": "Data engineer", "company": "Fjord & Field",
        "place": "Bergen, NO", "remote": true, "salary_from": 720_000, "salary_currency": "NOK", "posted_at": "2026-09-14T08:30:00Z",
        "description": "Run the pipelines behind our harvest forecasts. Small team",
        "job_skills": [{"skill": "SQL", "level": "expert"}, {"skill": "Rust", "level": null}]});
    assert_eq!((jobs.len(), &jobs[0]), (2, &engineer));

    let products = documents("shopify");
    let tote = json!({"handle": "canvas-tote", "title": "Canvas tote", "description": "Holds a week's shopping.",
        "vendor": "Tarn Knitwear", "published": true, "shop_variants": [{"sku": "CT-1", "size": null, "price": 24.5, "stock": 37}],
        "shop_images": [{"url": "https://cdn.example/tote.jpg"}, {"url": "https://cdn.example/tote-inside.jpg"}],
        "shop_tags": [{"tag": "bag"}]});
    assert_eq!((products.len(), &products[1]), (2, &tote));
    assert_eq!(products[0]["shop_variants"].as_array().unwrap().len(), 3);

    let listings = documents("marketplace");
    let bottle = json!({"item_code": "000101", "name": "【送料無料】ステンレスボトル 500ml", "price": 2480, "in_stock": true,
        "jan": "4900000000016", "on_sale_at": "2026-07-15T01:00:00Z",
        "listing_images": [{"url": "https://img.example/101-1.jpg"}, {"url": "https://img.example/101-2.jpg"}]});
    assert_eq!((listings.len(), &listings[0]), (3, &bottle));
}

#[test]
fn a_csv_example_reads_the_same_however_it_is_saved() {
    for name in ["products", "shopify", "marketplace"] {
        let text = text_of(name);
        let rows = ::csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).into_records();
        let mut rows: Vec<Vec<String>> =
            rows.map(|row| row.unwrap().iter().rev().map(String::from).collect()).collect();
        rows[0].iter_mut().for_each(|name| *name = format!(" {} ", name.to_uppercase()));
        let blank = vec![String::new(); rows[0].len()];
        rows.insert(2, blank.clone());
        rows.splice(..0, [vec!["Export of 1 May".to_owned()], blank]);
        for (delimiter, end) in [
            (b';', ::csv::Terminator::CRLF),
            (b'\t', ::csv::Terminator::Any(b'\r')),
            (b'|', ::csv::Terminator::Any(b'\n')),
        ] {
            let mut writer =
                ::csv::WriterBuilder::new().delimiter(delimiter).terminator(end).flexible(true).from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let saved = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            for bytes in [format!("\u{feff}{saved}").into_bytes(), utf16(&saved, u16::to_le_bytes)] {
                assert_eq!(load_saved(name, bytes).unwrap().documents, documents(name));
            }
        }
    }
}

#[test]
fn an_xml_example_reads_the_same_however_it_is_saved() {
    for name in ["google-merchant", "job-board"] {
        let text = text_of(name);
        let ends = ["\r\n", "\r", ""].map(|end| text.replace('\n', end).into_bytes());
        for bytes in ends.into_iter().chain([format!("\u{feff}{text}").into_bytes(), utf16(&text, u16::to_be_bytes)]) {
            assert_eq!(load_saved(name, bytes).unwrap().documents, documents(name));
        }
    }
}

#[test]
fn a_spelling_with_one_reading_loads_and_one_with_two_names_the_option() {
    let text = text_of("products");
    for (from, to) in
        [("2026-01-15", "2026/1/15"), ("2026-01-15", "15 Jan 2026"), ("\"1,299.00\"", "1299.00"), ("in stock", "YES")]
    {
        assert_eq!(load_saved("products", text.replace(from, to)).unwrap().documents, documents("products"));
    }
    let legacy = encoding_rs::WINDOWS_1252.encode(&text).0.into_owned();
    let changed = |from, to| text.replace(from, to).into_bytes();
    for (bytes, option) in [
        (changed("54.00", "\"54,00\""), "decimal_mark"),
        (changed("2026-01-15", "03/04/2026"), "format"),
        (legacy, "encoding"),
    ] {
        let rejects = load_saved("products", bytes).unwrap().rejects;
        assert!(rejects[0].problem.reason.contains(option), "{rejects:?}");
    }
}

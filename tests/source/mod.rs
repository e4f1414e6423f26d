//! Bytes to documents, through the real readers and normalizer and with no database.

mod buckets;
mod csv;
mod downloads;
mod drafts;
mod equivalence;
mod examples;
mod fuzz;
mod json;
mod packing;
mod runs;
mod server;
mod xml;

use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use feedmill::error::{Error, Kind, Result};
use feedmill::model::{Batch, Problem};
use feedmill::normalize::Normalizer;
use feedmill::normalize::document::write_document;
use feedmill::retry::Patience;
use feedmill::source::{self, Facts, Outcome, Progress, Reading};
use feedmill::spec::Spec;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// The columns of most tests.
const ITEMS: &str = "columns: { id: {}, name: {}, price: {} }";

/// What a delivery became.
#[derive(Debug, Default)]
struct Loaded {
    documents: Vec<Value>,
    rejects: Vec<Rejected>,
    facts: Facts,
}

#[derive(Debug, PartialEq)]
struct Rejected {
    line: u64,
    /// The key, if the record showed it beyond doubt.
    key: Option<String>,
    weight: u32,
    problem: Problem,
}

impl Loaded {
    /// One column of every document, with NULL as empty text.
    fn column(&self, name: &str) -> Vec<&str> {
        self.documents.iter().map(|document| document[name].as_str().unwrap_or_default()).collect()
    }

    fn add(&mut self, spec: &Spec, batch: &Batch, records: &mut u64) {
        let normalizer = Normalizer::new(spec);
        for record in batch.records() {
            *records += 1;
            assert_eq!(record.number, *records);
            match normalizer.keeps(&record).and_then(|keeps| keeps.then(|| normalizer.entity(&record)).transpose()) {
                Ok(None) => {}
                Ok(Some(entity)) => {
                    let mut document = Vec::new();
                    write_document(&mut document, spec, &entity, &[]);
                    self.documents.push(serde_json::from_slice(&document).unwrap_or_default());
                }
                Err(problem) => {
                    let key = normalizer.key(&record).ok().filter(|_| !normalizer.key_is_doubtful(&record));
                    let (key, weight) = (key.map(|key| key.to_string()), record.flaw.map_or(1, |flaw| flaw.lines));
                    self.rejects.push(Rejected { line: record.line, key, weight, problem });
                }
            }
        }
    }
}

/// A spec keyed by `id`. `source` is the content of that section.
fn spec(folder: &Path, source: &str, rest: &str) -> Spec {
    Spec::parse(&format!("name: t\ntable: t\nkey: [id]\nsource: {{ {source} }}\n{rest}"), folder, None).unwrap()
}

/// Calls `work` with a reading that gives up on a failing server at once.
fn with_reading<T>(spec: &Spec, work: impl FnOnce(Reading) -> T) -> T {
    work(Reading {
        source: &spec.source,
        fields: &spec.fields,
        runtime: RUNTIME.handle(),
        patience: Patience(Duration::ZERO),
        timeout: Duration::from_secs(30),
        progress: &Progress::default(),
        previous: None,
        skip_if_unchanged: false,
        archive_as: None,
        stop: &CancellationToken::new(),
    })
}

/// Reads to the end. `None` if the delivery is unchanged.
fn collect(spec: &Spec, reading: &Reading) -> Result<Option<Loaded>> {
    let (mut loaded, mut records) = (Loaded::default(), 0);
    let outcome = source::read(reading, |batch| {
        loaded.add(spec, &batch, &mut records);
        ControlFlow::Continue(())
    });
    Ok(match outcome? {
        Outcome::Read(facts) => Some(Loaded { facts, ..loaded }),
        Outcome::Unchanged => None,
        Outcome::Interrupted => panic!("nothing stopped it"),
    })
}

fn load_spec(spec: &Spec) -> Result<Loaded> {
    with_reading(spec, |reading| collect(spec, &reading)).map(Option::unwrap)
}

/// Saves `content` as `name` and loads it, with more `options` for the source.
fn load_with(name: &str, content: impl AsRef<[u8]>, options: &str, rest: &str) -> Result<Loaded> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    load_spec(&spec(folder.path(), &format!("url: {name}, {options}"), rest))
}

fn load(name: &str, content: impl AsRef<[u8]>) -> Result<Loaded> {
    load_with(name, content, "records: item", ITEMS)
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: Kind, words: &[&str]) -> Error {
    let Err(error) = result else { panic!("it loaded, but should fail with {words:?}") };
    assert_eq!(error.kind, kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "expected {words:?} in: {error}");
    error
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    assert_fails(result, Kind::Delivery, words);
}

/// A CSV feed of `ITEMS`.
fn items(count: usize, name: &str) -> String {
    (1..=count).fold("id,name,price\n".to_owned(), |text, id| text + &format!("{id},{name} {id},5\n"))
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in members {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(to_bytes).collect()
}

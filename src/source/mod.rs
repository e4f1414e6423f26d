//! Bytes to records.
//!
//! A delivery passes through `locate`, `fetch`, `unpack` and `decode`, then through the reader of
//! its format, which hands each record to `output`. Every step streams, so memory follows the
//! largest record and not the size of the feed.

mod archive;
mod csv;
mod decode;
mod facts;
mod fetch;
mod group;
mod header;
mod http;
mod json;
mod json_record;
mod jsonl;
mod locate;
mod output;
mod paths;
mod sample;
mod store;
mod unpack;
mod values;
mod window;
mod xml;
mod xml_entities;

use std::io;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::error::{Error, Kind, Result, with_causes};
use crate::model::Batch;
use crate::retry::Patience;
use crate::spec::{Fields, Format, Source};
pub use facts::Facts;
use fetch::{Body, Fetcher};
pub(crate) use header::{delimiters, parser as csv_parser};
pub(crate) use http::http_client;
use output::Output;
pub(crate) use paths::join as join_path;
pub use sample::Sample;
pub use store::{Store, Upload};
use window::Window;

/// The most text in one record, or in one group of rows.
const MAX_RECORD_BYTES: usize = 16 << 20;
/// The most levels of JSON or XML, one inside the other.
const MAX_DEPTH: usize = 100;

/// One pass over a delivery.
pub struct Reading<'a> {
    /// Where the feed is and how it is laid out.
    pub source: &'a Source,
    /// What to extract from each record.
    pub fields: &'a Fields,
    /// Runs the requests.
    pub runtime: &'a tokio::runtime::Handle,
    /// How long a server may keep failing.
    pub patience: Patience,
    /// How long a server may be silent.
    pub timeout: Duration,
    /// Is kept up to date while reading.
    pub progress: &'a Progress,
    /// The facts of the last published delivery.
    pub previous: Option<&'a Facts>,
    /// Whether to leave a delivery unread if all its files have the versions in `previous`.
    pub skip_if_unchanged: bool,
    /// The folder, within the source's archive, that keeps this delivery.
    pub archive_as: Option<&'a str>,
    /// Interrupts the reading.
    pub stop: &'a CancellationToken,
}

/// How far a reading is, in bytes as delivered.
#[derive(Debug, Default)]
pub struct Progress {
    /// The bytes taken so far.
    pub bytes_read: AtomicU64,
    /// The size of the delivery, or 0 while that is unknown.
    pub bytes_total: AtomicU64,
}

/// How a reading ended, if it did not fail.
#[derive(Debug)]
pub enum Outcome {
    /// The files are those of last time, and were not downloaded.
    Unchanged,
    /// Every record went to the sink.
    Read(Facts),
    /// The sink or the stop token ended it early.
    Interrupted,
}

/// Streams the delivery's records to `sink`. It blocks, so it needs a thread outside the runtime.
///
/// After a [`Kind::Service`] failure the records so far are void, and reading may start over.
pub fn read(reading: &Reading, mut sink: impl FnMut(Batch) -> ControlFlow<()>) -> Result<Outcome> {
    let mut records = 0;
    let mut sink = |batch: Batch| {
        records += batch.size();
        unpack::refuse_flood(&batch.file, records, reading.progress.bytes_read.load(Ordering::Relaxed))?;
        if sink(batch).is_break() { Err(interrupted()) } else { Ok(()) }
    };
    match read_delivery(reading, &mut sink) {
        Err(error) if error.kind == Kind::Stopped => Ok(Outcome::Interrupted),
        outcome => outcome,
    }
}

fn read_delivery(reading: &Reading, sink: &mut dyn FnMut(Batch) -> Result<()>) -> Result<Outcome> {
    reading.progress.bytes_read.store(0, Ordering::Relaxed);
    let files = reading.block_on(locate::files(reading))?;
    let mut fetcher = Fetcher::new(reading, &files);
    if let Some(previous) = reading.previous.filter(|_| reading.skip_if_unchanged)
        && fetcher.has_versions(&previous.versions)?
    {
        return Ok(Outcome::Unchanged);
    }
    let mut output = Output::new(reading.source, reading.fields, sink);
    let mut facts = Facts::default();
    for index in 0..files.len() {
        let mut body = fetcher.open(index)?;
        facts.versions.push(body.version.clone());
        let parsed = read_file(reading, &mut body, &mut output, &mut facts);
        if let Err(error) = body.close(parsed) {
            if error.kind == Kind::Delivery {
                fetcher.archive_from(index + 1);
            }
            return Err(error);
        }
    }
    facts.matched = output.finish(reading.previous)?;
    Ok(Outcome::Read(facts))
}

fn read_file(reading: &Reading, body: &mut Body, output: &mut Output, facts: &mut Facts) -> Result<()> {
    let source = reading.source;
    // The archive needs the rest of a file even when the parser gives up.
    let abandon = if body.is_archived() { CancellationToken::new() } else { body.abandon.clone() };
    unpack::texts(body, source.member.as_ref(), &mut |name, input, is_packed| {
        let format = source.format.or_else(|| format_of(name)).unwrap_or(Format::Csv);
        let (mut text, is_transcoded) =
            decode::to_utf8(input, source.encoding, format).map_err(|error| from_io(name, &error))?;
        output.start_file(name);
        let mut parse = |text: unpack::Input| parse(Window::new(name, text), format, source, output);
        let line_ended =
            if is_packed || is_transcoded { unpack::read_ahead(&mut text, &abandon, parse) } else { parse(&mut text) }?;
        facts.files.push(facts::File { name: name.to_owned(), line_ended });
        output.end_file()
    })
}

/// Reads one text to its end, and tells whether its last line was whole.
fn parse(mut window: Window, format: Format, source: &Source, output: &mut Output) -> Result<bool> {
    window.refuse_unless_data(format)?;
    match format {
        Format::Csv | Format::Tsv => csv::read(&mut window, format, source, output)?,
        Format::Jsonl => jsonl::read(&mut window, output)?,
        Format::Json => json::read(&mut window, source.records.as_deref(), output)?,
        Format::Xml => xml::read(&mut window, source.records.as_deref(), output)?,
    }
    // JSON and XML show by their own syntax that they are whole.
    Ok(matches!(format, Format::Json | Format::Xml) || window.line_ended())
}

/// The format that a file's name gives, under any extensions of compression.
fn format_of(name: &str) -> Option<Format> {
    let name = name.to_ascii_lowercase();
    match name.rsplit('.').find(|extension| !matches!(*extension, "gz" | "gzip" | "zst" | "zstd" | "zip"))? {
        "csv" => Some(Format::Csv),
        "tsv" | "tab" => Some(Format::Tsv),
        "jsonl" | "ndjson" => Some(Format::Jsonl),
        "json" => Some(Format::Json),
        "xml" | "rss" | "atom" => Some(Format::Xml),
        _ => None,
    }
}

impl Reading<'_> {
    fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(self.stop.run_until_cancelled(work)).unwrap_or_else(|| Err(interrupted()))
    }
}

fn interrupted() -> Error {
    Error::new(Kind::Stopped, "reading was interrupted")
}

/// Recovers our own failure from under the decompressors. Any other is theirs, about the bytes.
fn from_io(name: &str, error: &io::Error) -> Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        Some(error) => error.clone(),
        None => damaged(name, error),
    }
}

fn damaged(name: &str, cause: &dyn std::error::Error) -> Error {
    Error::delivery(format!("{name} is cut off or damaged: {}", with_causes(cause)))
        .advise("Ask the vendor for a whole file.")
}

//! `feedmill preview`: the documents that a run would make, without a database.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;

use tokio_util::sync::CancellationToken;

use super::output::Output;
use super::{Context, text};
use crate::error::{Error, Result};
use crate::model::{Batch, Key, Problem, Record, Reject, Shard};
use crate::normalize::Normalizer;
use crate::normalize::document::write_document;
use crate::source::{self, Progress};
use crate::spec::Spec;

const LIMIT_ON_A_TERMINAL: u64 = 10;

#[derive(clap::Args)]
#[command(after_help = "Records are printed in the feed's order, duplicates too; a run keeps the last.

Examples:
  feedmill preview feed.yaml
  feedmill preview feed.yaml --key SKU-1042
  feedmill preview feed.yaml --source old.csv.gz | jq .price")]
pub struct Args {
    /// The feed's YAML file
    spec: PathBuf,
    /// Show only the records with this key; join the parts of a composite key with ':'
    #[arg(long, value_name = "K", allow_hyphen_values = true)]
    key: Option<String>,
    /// Show only the keys of this shard
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Stop after N documents [default: 10 documents or rejects on a terminal, else none]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Read this instead of the spec's source.url
    #[arg(long, value_name = "URL")]
    source: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let spec = Spec::load(&args.spec, args.source.as_deref())?;
    let (progress, stop) = (Progress::default(), CancellationToken::new());
    let reading = source::Reading {
        source: &spec.source,
        fields: &spec.fields,
        runtime: context.runtime.handle(),
        patience: context.config.patience,
        timeout: context.config.timeout,
        progress: &progress,
        previous: None,
        skip_if_unchanged: false,
        archive_as: None,
        stop: &stop,
    };
    let mut preview = Preview::new(&spec, &args);
    let (sender, batches) = mpsc::sync_channel(2);
    std::thread::scope(|scope| {
        let send = move |batch| sender.send(batch).map_or(ControlFlow::Break(()), ControlFlow::Continue);
        let reader = scope.spawn(|| source::read(&reading, send));
        let is_whole = preview.show_all(batches);
        stop.cancel();
        let outcome = reader.join().map_err(|_| Error::bug("the reader panicked"))?;
        // What the reader met beyond the limit was not asked for, and depends on how far ahead it was.
        if is_whole? { outcome.map(|_| preview.sum_up()) } else { Ok(()) }
    })?;
    Ok(ExitCode::SUCCESS)
}

struct Preview<'a> {
    spec: &'a Spec,
    args: &'a Args,
    normalizer: Normalizer,
    /// Whether a person is watching who gave no limit.
    is_glance: bool,
    documents: u64,
    filtered: u64,
    rejected: u64,
}

impl<'a> Preview<'a> {
    fn new(spec: &'a Spec, args: &'a Args) -> Self {
        let is_glance = args.limit.is_none() && Output::is_terminal();
        Self { spec, args, normalizer: Normalizer::new(spec), is_glance, documents: 0, filtered: 0, rejected: 0 }
    }

    /// Tells whether it took every batch.
    fn show_all(&mut self, batches: mpsc::Receiver<Batch>) -> Result<bool> {
        let mut output = Output::default();
        let mut line = Vec::new();
        for batch in batches {
            for record in batch.records() {
                if self.is_glance && self.documents.max(self.rejected) == LIMIT_ON_A_TERMINAL {
                    tracing::info!("stopped early; --limit N or a pipe shows more");
                    return Ok(false);
                }
                if self.args.limit == Some(self.documents) || output.is_closed() {
                    return output.finish().map(|()| false);
                }
                line.clear();
                self.show(&batch.file, &record, &mut line);
                write_safely(&mut output, &line).map_err(Output::failure)?;
                if self.is_glance {
                    output.flush().map_err(Output::failure)?;
                }
            }
            output.flush().map_err(Output::failure)?;
        }
        Ok(true)
    }

    /// Puts the record's document in `line`, or logs its reject.
    fn show(&mut self, file: &str, record: &Record<'_>, line: &mut Vec<u8>) {
        let key = self.normalizer.key(record);
        if !self.is_chosen(key.as_ref().ok()) {
            return;
        }
        let entity = match (self.normalizer.kept_entity(record).transpose(), &key) {
            (None, _) => return self.filtered += 1,
            (_, Err(problem)) => Err(problem.clone()),
            (Some(entity), Ok(_)) => entity,
        };
        match entity {
            Ok(entity) => {
                write_document(line, self.spec, &entity, &[]);
                line.push(b'\n');
                self.documents += 1;
            }
            Err(problem) => {
                let key = key.ok().map(|key| key.to_string());
                log(&Reject { file: file.to_owned(), line: record.line, record: record.number, key, problem });
                self.rejected += 1;
            }
        }
    }

    /// A record without a key belongs to the first shard, so that the shards add up to the feed.
    fn is_chosen(&self, key: Option<&Key>) -> bool {
        let in_shard = |shard: Shard| key.map_or(shard.index == 0, |key| shard.holds(key.digest()));
        let is_wanted = |wanted: &String| key.is_some_and(|key| key.to_string() == *wanted);
        self.args.shard.is_none_or(in_shard) && self.args.key.as_ref().is_none_or(is_wanted)
    }

    fn sum_up(&self) {
        let Self { documents, filtered, rejected, .. } = *self;
        if self.args.key.is_some() && documents + filtered + rejected == 0 {
            tracing::warn!("no record has that key");
        } else if filtered + rejected > 0 {
            tracing::info!(
                documents,
                filtered,
                rejected,
                "{documents} shown, {filtered} filtered, {rejected} rejected"
            );
        }
    }
}

fn log(reject: &Reject) {
    let Reject { file, line, key, problem: Problem { field, value, reason }, .. } = reject;
    tracing::warn!(file, line, key, field, value, reason, "{reject}");
}

/// Even a pipe may end at a terminal. The codes that JSON lets through all start with one of these bytes.
fn write_safely(output: &mut Output, json: &[u8]) -> std::io::Result<()> {
    match memchr::memchr3(0x7F, 0xC2, 0xE2, json) {
        Some(_) => output.write_all(text::safe_json(&String::from_utf8_lossy(json)).as_bytes()),
        None => output.write_all(json),
    }
}

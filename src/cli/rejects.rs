//! `feedmill rejects`: the records that a run could not load, and why.

use std::io::Write;
use std::process::ExitCode;

use console::style;
use serde::Serialize;

use super::output::Output;
use super::table::Table;
use super::{Context, feeds, text};
use crate::db::{Database, Mode, Tx};
use crate::error::{Error, Result};
use crate::human::count;
use crate::ledger::{Bookmark, Cause, DETAILED_RUNS, Run, Stage};
use crate::model::Reject;

const MOST_CAUSES: usize = 10;
/// The examples are shared out among the causes, but each cause gets at least two.
const EXAMPLES: usize = 12;
const PAGE: u32 = 10_000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedmill rejects products                      causes, then examples
  feedmill rejects products --csv > rejects.csv  all of them, for the vendor
  feedmill rejects products --duplicates         keys that came more than once
  feedmill rejects products --run monday --json  those of an earlier run")]
pub struct Args {
    /// The feed's name, or its YAML file
    name: String,
    /// The run, or the start of its id [default: the last one that read the whole delivery]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// List the records that a later one with the same key replaced
    #[arg(long)]
    duplicates: bool,
    /// Print all of them as a JSON array
    #[arg(long)]
    json: bool,
    /// Print all of them as CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let database = context.read_only_database()?;
    let stages: &[Stage] = if args.duplicates { &[Stage::Duplicate] } else { &Stage::FAULTS };
    context.block_on(async {
        let mut tx = database.begin(Mode::Read).await?;
        let (feed, _) = feeds::named(&database, &mut tx, &args.name).await?;
        let run = choose(&mut tx, &feed, args.run.as_deref()).await?;
        let overview = if args.json || args.csv { None } else { Some(overview(&mut tx, &feed, &run, stages).await?) };
        tx.commit().await?;
        match overview {
            Some(overview) => Output::print(overview)?,
            None => export(&database, &run, stages, if args.csv { Format::Csv } else { Format::Json }).await?,
        }
        database.close().await;
        Ok(ExitCode::SUCCESS)
    })
}

async fn choose(tx: &mut Tx<'_>, feed: &str, id: Option<&str>) -> Result<Run> {
    let mut runs = Run::latest(tx, feed, DETAILED_RUNS).await?;
    let run = match id {
        None => runs.iter().find(|run| run.report.counts.read > 0).or(runs.first()).cloned(),
        // On a narrow terminal, `status` shows only the start of an id.
        Some(id) => {
            runs.retain(|run| run.id.starts_with(id.trim_end_matches('…')));
            Run::with_id(tx, feed, id).await?.or(runs.pop().filter(|_| runs.is_empty()))
        }
    };
    let message = match run {
        Some(run) if !run.is_tidied => return Ok(run),
        Some(run) => format!("the rejects of run {} are gone; those of the last {DETAILED_RUNS} runs are kept", run.id),
        None => format!("no single run of feed {feed} has the id {}", id.unwrap_or_default()),
    };
    Err(Error::setup(message).advise(format!("`feedmill status {feed}` lists its runs.")))
}

async fn overview(tx: &mut Tx<'_>, feed: &str, run: &Run, stages: &[Stage]) -> Result<String> {
    let (causes, counts) = (run.causes(tx, stages).await?, run.report.counts);
    let finding = match stages {
        _ if counts.read == 0 => "the delivery was not read to its end".into(),
        [Stage::Duplicate] => format!("{} of {} records replaced", count(counts.duplicate), count(counts.read)),
        _ => format!("{} of {} records rejected", count(counts.rejected), count(counts.read)),
    };
    let unindexed =
        Some(run.report.index_rejected).filter(|documents| *documents > 0 && stages.contains(&Stage::Index));
    let unindexed = unindexed.map(|documents| format!(", {} not indexed", count(documents))).unwrap_or_default();
    let mut parts =
        vec![style(text::fit(&format!("{feed}: {finding}{unindexed} (run {})", run.id))).bold().to_string()];
    if causes.is_empty() {
        return Ok(parts.remove(0));
    }

    let shown = &causes[..causes.len().min(MOST_CAUSES)];
    parts.push(list(shown));
    let (mut table, mut listed) = (Table::new(["FILE", ">LINE", "KEY", "FIELD", "VALUE"]), 0);
    for cause in shown {
        for Reject { file, line, key, problem, .. } in
            run.examples(tx, cause, (EXAMPLES / shown.len()).max(2) as u32).await?
        {
            let file = file.rsplit('/').next().unwrap_or_default().to_owned();
            let line = if line > 0 { line.to_string() } else { String::new() };
            table.row([file, line, key.unwrap_or_default(), problem.field, problem.value]);
            listed += 1;
        }
    }
    parts.push(table.to_string());
    let more = causes.iter().map(|cause| cause.count).sum::<u64>().saturating_sub(listed);
    if more > 0 {
        let others = if shown.len() < causes.len() { ", some with other causes" } else { "" };
        parts.push(format!("{} more{others}; --csv or --json lists all.", count(more)));
    }
    Ok(parts.join("\n\n"))
}

/// A cause ends with its remedy, so it is wrapped rather than cut.
fn list(causes: &[Cause]) -> String {
    let width = causes.iter().map(|cause| count(cause.count).len()).max().unwrap_or_default();
    let line = |cause: &Cause| text::labelled(&format!("{:>width$} × ", count(cause.count)), &cause.to_string());
    causes.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    Csv,
}

impl Format {
    /// What comes before, between and after the rejects. Without a byte order mark, Excel misreads UTF-8.
    fn frame(self) -> [&'static str; 3] {
        match self {
            Self::Json => ["[", ",", "\n]\n"],
            Self::Csv => ["\u{feff}stage,file,line,key,field,value,reason\n", "", ""],
        }
    }

    fn write(self, output: &mut Output, stage: Stage, reject: &Reject) -> std::io::Result<()> {
        #[derive(Serialize)]
        struct Staged<'a> {
            stage: &'a str,
            #[serde(flatten)]
            reject: &'a Reject,
        }
        let (stage, Reject { file, line, key, problem, .. }) = (stage.name(), reject);
        match self {
            Self::Json => write!(output, "\n{}", text::safe_json(&serde_json::to_string(&Staged { stage, reject })?)),
            Self::Csv => {
                let (line, key) =
                    (if *line > 0 { line.to_string() } else { String::new() }, key.as_deref().unwrap_or(""));
                let cells = [stage, file, &line, key, &problem.field, &problem.value, &problem.reason];
                let mut row = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
                row.write_record(cells.map(text::spreadsheet))?;
                output.write_all(&row.into_inner().map_err(csv::IntoInnerError::into_error)?)
            }
        }
    }
}

/// Each page has its own transaction, because a pager may hold up the output for longer than one lasts.
async fn export(database: &Database, run: &Run, stages: &[Stage], format: Format) -> Result<()> {
    let ([opening, separator, closing], mut output, mut before) = (format.frame(), Output::default(), "");
    output.write_all(opening.as_bytes()).map_err(Output::failure)?;
    for &stage in stages {
        let mut bookmark = Bookmark::default();
        while !output.is_closed() {
            let mut tx = database.begin(Mode::Read).await?;
            let page = run.rejects(&mut tx, stage, &mut bookmark, PAGE).await?;
            tx.commit().await?;
            for reject in &page {
                output.write_all(std::mem::replace(&mut before, separator).as_bytes()).map_err(Output::failure)?;
                format.write(&mut output, stage, reject).map_err(Output::failure)?;
            }
            if page.len() < PAGE as usize {
                break;
            }
        }
    }
    output.write_all(closing.as_bytes()).map_err(Output::failure)?;
    output.finish()
}

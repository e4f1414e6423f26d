//! `feedmill verify`: whether feed, tables and index agree.

use std::path::PathBuf;
use std::process::ExitCode;

use console::style;
use serde_json::{Map, Value, json};

use super::output::Output;
use super::table::Table;
use super::{Context, text};
use crate::error::Result;
use crate::human::count;
use crate::job::{Fault, Job, Options, Place, Verdict};
use crate::spec::Spec;

const PLACES: [&str; 2] = ["tables", "index"];
const FAULTS: [&str; 4] = ["missing", "differs", "vanished", "extra"];

#[derive(clap::Args)]
#[command(after_help = "It writes nothing, and exits 1 if it finds a difference.

Examples:
  feedmill verify feed.yaml
  feedmill verify feed.yaml --source 'archive/acme/monday/*'
  feedmill verify feed.yaml --json --limit 100000 | jq -r '.findings[].key'")]
pub struct Args {
    /// The feed's YAML file
    spec: PathBuf,
    /// Read this file or URL instead of the spec's
    #[arg(long, value_name = "URL")]
    source: Option<String>,
    /// Compare only the feed and the tables
    #[arg(long)]
    no_search: bool,
    /// Name up to N keys for each kind of difference; all are counted
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let spec = Spec::load(&args.spec, args.source.as_deref())?;
    let options = Options { no_search: args.no_search, ..Options::default() };
    let job = Job::new(&spec, &context.config, options, context.runtime.handle().clone(), true)?;
    let verdict = super::looking::with_progress(context, &job, || job.verify(args.limit))?;
    Output::print(if args.json { json(&spec, &verdict) } else { report(&spec, &verdict) })?;
    Ok(ExitCode::from(u8::from(verdict.differences() > 0)))
}

fn json(spec: &Spec, verdict: &Verdict) -> String {
    let Verdict { records, rows, documents, findings, problems, explained, .. } = verdict;
    let [tables, index] = verdict.counts.map(|counts| -> Map<_, _> {
        FAULTS.into_iter().zip(counts).map(|(fault, count)| (fault.into(), Value::from(count))).collect()
    });
    let object = json!({
        "feed": spec.name, "differences": verdict.differences(),
        "records": records, "rows": rows, "documents": documents, "tables": tables, "index": index,
        "explained": explained, "problems": problems, "findings": findings,
    });
    text::safe_json(&object.to_string()).into()
}

fn report(spec: &Spec, verdict: &Verdict) -> String {
    let documents = verdict.documents.map(|documents| format!(", {} documents", count(documents))).unwrap_or_default();
    let compared = format!("({} records, {} rows{documents})", count(verdict.records), count(verdict.rows));
    let mut parts = vec![match verdict.differences() {
        0 => style(text::fit(&format!("{}: no difference {compared}", spec.name))).bold().green().to_string(),
        1 => style(text::fit(&format!("{}: 1 difference {compared}", spec.name))).bold().red().to_string(),
        many => {
            style(text::fit(&format!("{}: {} differences {compared}", spec.name, count(many)))).bold().red().to_string()
        }
    }];
    let keys: u64 = verdict.counts.as_flattened().iter().sum();
    if keys > 0 {
        let mut totals = Table::new(["IN", ">MISSING", ">DIFFERS", ">VANISHED", ">EXTRA"]);
        for (place, counts) in PLACES.into_iter().zip(verdict.counts).take(1 + usize::from(verdict.documents.is_some()))
        {
            totals.row([place.to_owned()].into_iter().chain(counts.map(count)));
        }
        parts.push(totals.to_string());
        parts.extend((!verdict.findings.is_empty()).then(|| findings(verdict).to_string()));
    }
    let unnamed = keys - verdict.findings.len() as u64;
    let mut lines =
        Vec::from_iter((unnamed > 0).then(|| format!("And {} more; --limit N names them.", count(unnamed))));
    lines.extend(verdict.problems.iter().map(|problem| format!("Wrong: {problem}.")));
    lines.extend(explanation(verdict));
    lines.extend(cures(verdict).map(String::from));
    parts.extend((!lines.is_empty()).then(|| text::fit(&lines.join("\n"))));
    parts.join("\n\n")
}

fn findings(verdict: &Verdict) -> Table {
    let mut table = Table::new(["IN", "FAULT", "KEY", "COLUMN", "FOUND", "EXPECTED"]);
    for finding in &verdict.findings {
        let head = [PLACES[finding.place as usize], FAULTS[finding.fault as usize], &finding.key];
        if finding.values.is_empty() {
            table.row(head.into_iter().chain([finding.columns.join(", ").as_str()]));
        }
        for (index, value) in finding.values.iter().enumerate() {
            let [found, expected] = [&value.before, &value.after].map(|value| value.as_deref().unwrap_or("NULL"));
            table.row(if index == 0 { head } else { [""; 3] }.into_iter().chain([
                value.column.as_str(),
                found,
                expected,
            ]));
        }
    }
    table
}

fn explanation(Verdict { explained, .. }: &Verdict) -> Option<String> {
    let reasons = [
        (explained.rejected, "rejected records"),
        (explained.refused, "records or deletes refused by a constraint"),
        (explained.kept, "rows kept or marked without a record"),
        (explained.unmirrored, "files not mirrored"),
        (explained.index_rejected, "documents refused by the index"),
    ];
    let reasons = reasons.iter().filter(|(number, _)| *number > 0);
    let reasons: Vec<_> = reasons.map(|(number, what)| format!("{what}: {}", count(*number))).collect();
    (!reasons.is_empty()).then(|| format!("Not counted as differences: {}.", reasons.join("; ")))
}

fn cures(verdict: &Verdict) -> impl Iterator<Item = &'static str> {
    let [tables, index] = verdict.counts.map(|counts| counts.iter().sum::<u64>());
    let extra = verdict.counts[Place::Tables as usize][Fault::Extra as usize];
    let repair = match (tables > extra, index > 0) {
        (true, true) => Some("`feedmill run --full --reindex` repairs the tables and the index."),
        (true, false) => Some("`feedmill run --full` repairs the tables; if the feed is newer, any run does."),
        (false, true) => Some("`feedmill run --reindex` repairs the index."),
        (false, false) => (!verdict.problems.is_empty()).then_some("`feedmill run` repairs that."),
    };
    repair.into_iter().chain((extra > 0).then_some("No delivery made the extra rows, so no run deletes them."))
}

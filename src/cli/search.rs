//! `feedmill search`: a quick look at what the index finds.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::Value;

use super::Context;
use super::output::Output;
use super::table::Table;
use super::text::safe_json;
use crate::error::{Error, Result};
use crate::human::count;
use crate::job::{Job, Options};
use crate::search::{Engine, Hits};
use crate::spec::Spec;

/// A terminal has room for the id and so many columns.
const SHOWN_COLUMNS: usize = 3;

#[derive(clap::Args)]
#[command(after_help = "Finds the documents that hold every word; no character has a special meaning.
Prints a table on a terminal, else one JSON document per line, best first.

Examples:
  feedmill search feed.yaml blue mug
  feedmill search feed.yaml 東京 --limit 100 | jq .price")]
pub struct Args {
    /// The feed's YAML file
    spec: PathBuf,
    /// What to look for
    #[arg(required = true)]
    words: Vec<String>,
    /// The most documents to print
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(..=10_000))]
    limit: u32,
    /// Print JSON lines on a terminal too
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let spec = Spec::load(&args.spec, None)?;
    let alias = spec.search.as_ref().map(|search| &search.index).ok_or_else(|| {
        Error::setup(format!("{} has no `search`", args.spec.display()))
            .advise("Add `search: { index: NAME }`, and run the feed.")
    })?;
    let words: Vec<&str> = args.words.iter().flat_map(|words| words.split_whitespace()).collect();
    if words.is_empty() {
        return Err(Error::setup("there is no word to look for"));
    }
    let hits = context.block_on(async {
        let job = Job::new(&spec, &context.config, Options::default(), tokio::runtime::Handle::current(), true)?;
        Engine::open(&context.config, &job.database)?.query(&spec, alias, &words, args.limit).await
    })?;
    let hits = hits.ok_or_else(|| {
        Error::setup(format!("there is no index {alias} yet"))
            .advise(format!("`feedmill run {}` builds it.", args.spec.display()))
    })?;

    let mut output = Output::default();
    if Output::is_terminal() && !args.json {
        output.line(table(&spec, &hits))?;
    } else {
        for hit in &hits.best {
            let only_id = || serde_json::json!({ "_id": hit.id }).to_string();
            output.line(safe_json(&hit.document.as_ref().map_or_else(only_id, ToString::to_string)))?;
        }
    }
    output.finish().map(|()| ExitCode::SUCCESS)
}

fn table(spec: &Spec, hits: &Hits) -> String {
    let total = format!("{} of {} matches", hits.best.len(), count(hits.total));
    if hits.best.is_empty() {
        return total;
    }
    let columns = spec.table.columns.iter().enumerate();
    let telling = columns.filter(|(index, column)| column.constant.is_none() && !spec.table.key.contains(index));
    let names: Vec<&str> = telling.map(|(_, column)| column.name.as_str()).take(SHOWN_COLUMNS).collect();
    let mut table = Table::new(["_id"].into_iter().chain(names.iter().copied()));
    for hit in &hits.best {
        let document: Value = hit.document.as_ref().and_then(|raw| raw.get().parse().ok()).unwrap_or_default();
        let cell = |name: &&str| match &document[*name] {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        };
        table.row([hit.id.clone()].into_iter().chain(names.iter().map(cell)));
    }
    format!("{table}\n{total}")
}

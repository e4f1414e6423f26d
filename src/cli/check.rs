//! `feedmill check`: whether a spec is valid, and whether a run would find what it needs.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use console::style;

use super::output::Output;
use super::table::Table;
use super::{Context, text};
use crate::error::{Error, Result};
use crate::job::{Job, Options};
use crate::spec::Spec;

/// A run waits for a server to come back. Someone who checks wants to hear that it is down.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedmill check feed.yaml            offline, such as in CI
  feedmill check feed.yaml --connect  with the environment of a run")]
pub struct Args {
    /// The feed's YAML file
    spec: PathBuf,
    /// Also try the source, the database, the tables and the index; writes nothing
    #[arg(long)]
    connect: bool,
    /// Leave the index out
    #[arg(long, requires = "connect")]
    no_search: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let spec = Spec::load(&args.spec, None)?;
    Output::print(format_args!("The spec of {} is valid.\n\n{}", spec.name, targets(&spec)))?;
    if args.connect {
        connect(&spec, Options { no_search: args.no_search, ..Options::default() })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows every part, and ends with the first failure.
fn connect(spec: &Spec, options: Options) -> Result<()> {
    let mut context = Context::from_env()?;
    context.config.patience.0 = context.config.patience.0.min(PATIENCE);
    let job = Job::new(spec, &context.config, options, context.runtime.handle().clone(), true)?;
    let parts = job.probe();
    context.block_on(job.database.close());

    let (indent, columns) = (" ".repeat(18), text::terminal_width().unwrap_or(usize::MAX));
    let mut output = Output::default();
    output.line("")?;
    for (part, found) in &parts {
        let verdict = if found.is_ok() { style("ok").green() } else { style("FAILED").red() };
        let found = text::wrap(&found.as_ref().map_or_else(Error::to_string, String::clone), &indent, columns);
        output.line(format_args!("{part:<8}  {verdict:<6}  {}", found.trim_start()))?;
    }
    output.finish()?;
    parts.into_iter().try_for_each(|(part, found)| found.map(drop).map_err(|error| error.context(part)))
}

/// What a run would write to.
fn targets(spec: &Spec) -> Table {
    let mut targets = Table::new(["writes", "name", "keyed by"]);
    let key =
        |table: &crate::spec::Table| table.key.iter().map(|&at| table.columns[at].name.clone()).collect::<Vec<_>>();
    targets.row(["table".into(), spec.table.name.to_string(), key(&spec.table).join(", ")]);
    for child in &spec.children {
        let position = (child.position && child.table.key.is_empty()).then(|| "position".to_owned());
        let parent = child.parent.iter().map(|(own, _)| own.clone());
        let key: Vec<_> = parent.chain(key(&child.table)).chain(position).collect();
        targets.row(["child table".into(), child.table.name.to_string(), key.join(", ")]);
    }
    for rollup in &spec.rollups {
        let by: Vec<_> = rollup.by.iter().map(|dimension| dimension.name.as_str()).collect();
        targets.row(["rollup".into(), rollup.table.to_string(), by.join(", ")]);
    }
    if let Some(search) = &spec.search {
        let id = search.id.clone().unwrap_or_else(|| key(&spec.table).join(", "));
        targets.row(["index", &search.index, &id]);
    }
    targets
}

//! `feedmill status`: how every feed is doing.

mod facts;
mod view;

use std::process::ExitCode;
use std::time::Duration;

use super::output::Output;
use super::{Context, exit, feeds, text};
use crate::db::Mode;
use crate::error::{Kind, Result};
use facts::{Feed, Status};

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedmill status                   every feed, with live runs and failures
  feedmill status products          one feed, with the history of its runs
  feedmill status products --watch  follow a run
  feedmill status --max-age 26h     exit 1 if a daily feed has missed its run")]
pub struct Args {
    /// A feed's name, or its YAML file [default: every feed]
    name: Option<String>,
    /// Look again every second, until Ctrl-C
    #[arg(long)]
    watch: bool,
    /// Print JSON; with --watch, one line per look
    #[arg(long)]
    json: bool,
    /// Exit 1 if a feed's last success is older than this, such as 90m, 26h or 8d
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    max_age: Option<Duration>,
    /// How many runs of a feed to list
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    if args.watch {
        let stop = exit::on_signal()?;
        return context
            .block_on(stop.run_until_cancelled(watch(&args, context)))
            .transpose()
            .map(|_| ExitCode::SUCCESS);
    }
    let status = context.block_on(look(&args, context))?;
    Output::print(render(&args, &status))?;
    // With no feed at all, the check is probably looking at the wrong database.
    let is_stale = args.max_age.is_some() && (status.feeds.is_empty() || status.feeds.iter().any(|feed| feed.stale));
    Ok(if is_stale { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Connects anew each time, so that a watch outlasts a restart and finds a SQLite file made meanwhile.
async fn look(args: &Args, context: &Context) -> Result<Status> {
    let database = context.read_only_database()?;
    let mut tx = database.begin(Mode::Read).await?;
    let states = match &args.name {
        Some(name) => vec![feeds::named(&database, &mut tx, name).await?],
        None => feeds::all(&mut tx).await?,
    };
    let mut feeds = Vec::new();
    for (name, state) in states {
        feeds.push(Feed::look(&mut tx, name, &state, args, context.config.lease).await?);
    }
    tx.commit().await?;
    database.close().await;
    Ok(Status { database: database.place(), feeds })
}

fn render(args: &Args, status: &Status) -> String {
    match (args.json, serde_json::json!(status)) {
        (false, _) => view::render(status, args.name.is_some()),
        (true, json) if args.watch => text::safe_json(&json.to_string()).into(),
        (true, json) => text::safe_json(&format!("{json:#}")).into(),
    }
}

async fn watch(args: &Args, context: &Context) -> Result<()> {
    let mut output = Output::default();
    while !output.is_closed() {
        match look(args, context).await {
            Ok(status) if Output::is_terminal() && !args.json => output.redraw(&render(args, &status))?,
            Ok(status) => output.line(render(args, &status) + if args.json { "" } else { "\n" })?,
            Err(error) if error.kind == Kind::Service => tracing::warn!("{}", error.message),
            Err(error) => return Err(error),
        }
        std::io::Write::flush(&mut output).map_err(Output::failure)?;
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    Ok(())
}

fn parse_age(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    span.and_then(Duration::try_from).map_err(|_| "expected a number and a unit, such as 90m, 26h or 8d")
}

//! `feedmill run`: this task's part of a run.

mod announcing;
mod progress;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::summary::Summary;
use super::{Context, exit, forecast, log, looking};
use crate::error::Result;
use crate::job::{Job, Options};
use crate::model::Shard;
use crate::spec::Spec;

/// Saying goodbye to the database is a courtesy.
const TIME_TO_CLOSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  feedmill run feed.yaml                      load the feed
  feedmill run feed.yaml --dry-run            see what would change
  feedmill run feed.yaml --source old.csv.gz  replay a delivery
  feedmill run feed.yaml --shard 0/100        try one key in a hundred
  feedmill run feed.yaml --full --reindex     repair the tables and the index
  feedmill run feed.yaml --allow-deletes=500  accept that 500 keys are gone

  RUN_ID=monday TASK_COUNT=4 TASK_INDEX=0 feedmill run feed.yaml
      be the first of four tasks; start the others anywhere, in any order

Exit 0 means that the whole run is done. `feedmill --help` lists the other
exit codes and the environment.")]
pub struct Args {
    /// The feed's YAML file
    spec: PathBuf,
    /// Report what would change and which guards would stop it; writes nothing
    #[arg(long)]
    dry_run: bool,
    /// Read this file or URL instead of the spec's
    #[arg(long, value_name = "URL")]
    source: Option<String>,
    /// Run only this shard's keys, and leave all other rows alone
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Compare every record with its rows, and rewrite those that differ
    #[arg(long)]
    full: bool,
    /// Rebuild the index from the database
    #[arg(long)]
    reindex: bool,
    /// Lift the guards on vanished keys, up to N
    #[arg(long, value_name = "N", require_equals = true)]
    allow_deletes: Option<Option<u64>>,
    /// Load the tables only, and leave index changes queued
    #[arg(long, conflicts_with = "reindex")]
    no_search: bool,
}

impl Args {
    fn options(&self) -> Options {
        let Self { shard, full, reindex, no_search, .. } = *self;
        Options {
            shard,
            full,
            reindex,
            no_search,
            allow_deletes: self.allow_deletes.map(|most| most.unwrap_or(u64::MAX)),
        }
    }
}

/// It reads the environment itself, so that a wrong one also ends with a summary.
pub fn run(args: Args) -> Result<ExitCode> {
    let mut summary = Summary { forecast: args.dry_run.then(Default::default), ..Summary::default() };
    exit::owe(&summary);
    let (stop, context) = (exit::on_signal()?, Context::from_env()?);
    summary.totals.task.index = context.config.task_index;
    summary.termination_log.clone_from(&context.config.termination_log);
    exit::owe(&summary);

    if args.dry_run {
        return dry_run(&args, &context, &stop, &mut summary).map(|()| ExitCode::SUCCESS);
    }
    let mut is_announced = false;
    let outcome = work(&args, &context, &stop, &mut summary, &mut is_announced);
    if let (Err(error), false) = (&outcome, is_announced) {
        let announcing = announcing::without_ledger(&context.config, &args, &summary, error);
        context.block_on(stop.run_until_cancelled(announcing));
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

/// Tasks without a ledger cannot share the work, so the first does it all.
fn dry_run(args: &Args, context: &Context, stop: &CancellationToken, summary: &mut Summary) -> Result<()> {
    let (config, spec) = (&context.config, Spec::load(&args.spec, args.source.as_deref())?);
    summary.feed = Some(spec.name.clone());
    exit::owe(summary);
    if config.task_index > 0 {
        tracing::info!("task 0 does the whole dry run");
        return Ok(());
    }
    let mut job = Job::new(&spec, config, args.options(), context.runtime.handle().clone(), true)?;
    job.stop = stop.clone();
    let forecast = looking::with_progress(context, &job, || job.forecast())?;
    let (outcome, totals) = (forecast::outcome(&forecast), &mut summary.totals);
    (totals.report.counts, totals.report.is_source_unchanged) = (forecast.counts, forecast.is_source_unchanged);
    totals.seconds.insert("read", summary.started.elapsed().as_millis() as f64 / 1000.0);
    summary.forecast = Some(forecast);
    exit::owe(summary);
    outcome
}

fn work(
    args: &Args,
    context: &Context,
    stop: &CancellationToken,
    summary: &mut Summary,
    is_announced: &mut bool,
) -> Result<()> {
    let (config, spec) = (&context.config, Spec::load(&args.spec, args.source.as_deref())?);
    summary.feed = Some(spec.name.clone());
    exit::owe(summary);
    let id = config.run_id()?;
    summary.run = Some(id.clone());
    exit::owe(summary);
    log::identify(&spec.name, &id, config.task_index);

    let mut job = Job::new(&spec, config, args.options(), context.runtime.handle().clone(), false)?;
    job.stop = stop.clone();
    let ended = CancellationToken::new();
    let ending = std::thread::scope(|scope| {
        scope.spawn(|| context.block_on(ended.run_until_cancelled(progress::show(&job))));
        let _ends_the_display = ended.drop_guard_ref();
        job.run(&id)
    });
    summary.totals = ending.summary;
    exit::owe(summary);

    context.block_on(async {
        *is_announced = stop.run_until_cancelled(announcing::through_ledger(&job)).await.unwrap_or(true);
        tokio::time::timeout(TIME_TO_CLOSE, job.database.close()).await.ok();
    });
    ending.outcome
}

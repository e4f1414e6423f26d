//! Decides which task announces a run's outcome, so that it is heard once.

use std::time::Duration;

use super::Args;
use crate::announce::{self, Ending};
use crate::cli::summary::Summary;
use crate::config::Config;
use crate::db::{Mode, Tx};
use crate::error::{Error, Kind, Result};
use crate::faults;
use crate::job::Job;
use crate::ledger::{self, Ledger, Run, Stage};

/// The most that announcing may add to a run, with a backlog and a slow database.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const MOST_CAUSES: usize = 3;

/// Sends what the ledger says is owed. False if the ledger could not be asked.
pub async fn through_ledger(job: &Job<'_>) -> bool {
    let Some(ledger) = job.progress.ledger.get() else { return false };
    let announcing = async {
        let (pushed, notified) = tokio::join!(push(job, ledger), notify(job, ledger));
        pushed.and(notified)
    };
    let announced = tokio::time::timeout(TIME_LIMIT, announcing).await;
    let announced = announced.unwrap_or_else(|_| Err(Error::service("it takes too long")));
    announced.inspect_err(|error| tracing::warn!("the next run will announce this one: {}", error.message)).is_ok()
}

/// Announces a failure that the ledger does not know. Tasks cannot agree on who speaks, so the first does.
pub async fn without_ledger(config: &Config, args: &Args, summary: &Summary, error: &Error) {
    if config.task_index > 0 || error.kind == Kind::Stopped {
        return;
    }
    let ending = Ending {
        feed: summary.feed.clone().unwrap_or_else(|| args.spec.display().to_string()),
        run: summary.run.clone().or_else(|| config.run_id().ok()).unwrap_or_else(|| "without an id".into()),
        failure: Some(error.clone()),
        time: jiff::Timestamp::now(),
        duration: summary.started.elapsed(),
        counts: Vec::new(),
        is_published: false,
        causes: Vec::new(),
    };
    if let Some(url) = &config.notify_url {
        announce::notify(url, &ending).await;
    }
    // Metrics under any name but the feed's would never be put right by a later run.
    if let (Some(url), Some(_), None) = (&config.pushgateway_url, &summary.feed, args.shard) {
        announce::push(url, &ending).await;
    }
}

/// Every task pushes, which is harmless, since they all push the same.
async fn push(job: &Job<'_>, ledger: &Ledger) -> Result<()> {
    let Some(url) = &job.config.pushgateway_url else { return Ok(()) };
    let mut tx = job.database.begin(Mode::Read).await?;
    let run = ledger.latest_word(&mut tx).await?;
    tx.commit().await?;
    if let Some(run) = run {
        announce::push(url, &ending(ledger, &run)).await;
    }
    Ok(())
}

async fn notify(job: &Job<'_>, ledger: &Ledger) -> Result<()> {
    let Some(url) = &job.config.notify_url else { return Ok(()) };
    loop {
        let mut tx = job.database.begin(Mode::Write).await?;
        let Some(run) = ledger.next_to_announce(&mut tx).await? else { return tx.commit().await };
        let ending = Ending { causes: causes(&mut tx, &run).await?, ..ending(ledger, &run) };
        faults::point("announce", "before_send");
        if !announce::notify(url, &ending).await {
            ledger.announcing_failed(&mut tx).await?;
            return tx.commit().await;
        }
        ledger.announced(&mut tx, &run).await?;
        ledger::commit(tx, "announce").await?;
    }
}

async fn causes(tx: &mut Tx<'_>, run: &Run) -> Result<Vec<(String, u64)>> {
    let causes = run.causes(tx, &Stage::FAULTS).await?;
    Ok(causes.iter().take(MOST_CAUSES).map(|cause| (cause.to_string(), cause.count)).collect())
}

fn ending(ledger: &Ledger, run: &Run) -> Ending {
    Ending {
        feed: ledger.feed.clone(),
        run: format!("{} {}", run.id, run.flags).trim_end().into(),
        failure: run.failure.clone(),
        time: ledger::instant(run.outcome_at.unwrap_or_else(ledger::now)),
        duration: run.duration(),
        counts: run.report.named_counts(),
        is_published: run.report.is_published,
        causes: Vec::new(),
    }
}

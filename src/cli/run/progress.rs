//! Shows how far the whole run is: bars on a terminal, else a log line now and then.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::{log, phase, text};
use crate::db::Mode;
use crate::error::Result;
use crate::job::Job;
use crate::ledger::{Phase, Run, Work};

const BETWEEN_DRAWINGS: Duration = Duration::from_millis(300);
const BETWEEN_LOG_LINES: Duration = Duration::from_secs(10);

/// Goes on until it is dropped. A run that is over quickly shows nothing.
pub async fn show(job: &Job<'_>) {
    let (is_terminal, mut bars) = (log::is_terminal(), Vec::new());
    loop {
        tokio::time::sleep(if is_terminal { BETWEEN_DRAWINGS } else { BETWEEN_LOG_LINES }).await;
        // The workers meet the same failure, and report it.
        let Ok(lines) = lines(job).await else { continue };
        if is_terminal {
            bars.resize_with(lines.len(), new_bar);
            // Beside the spinner, leave room for the `^C` that a terminal echoes: a wrapped bar is never cleared.
            let room = usize::from(console::Term::stderr().size().1).saturating_sub(5);
            bars.iter().zip(lines).for_each(|(bar, (_, line))| bar.set_message(text::clip(&line, room).into_owned()));
        } else {
            for (Phase { name, done, rate, eta_seconds, .. }, line) in lines {
                let (rate, eta_seconds) = (rate.map(|rate| rate as u64), eta_seconds.map(|eta| eta.ceil() as u64));
                tracing::info!(phase = name, done, rate, eta_seconds, "{line}");
            }
        }
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner:.cyan} {msg}").expect("the template is valid");
    let bar = log::BARS.add(ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// The phases under way in this run or, while it waits, in the run at the head of the line.
async fn lines(job: &Job<'_>) -> Result<Vec<(Phase, String)>> {
    let Some(ledger) = job.progress.ledger.get() else { return Ok(Vec::new()) };
    let ahead = job.progress.waiting_for.lock().expect("a panic ends the process").clone();
    let mut tx = job.database.begin(Mode::Read).await?;
    let first = match ahead.first() {
        Some(id) => Run::with_id(&mut tx, &ledger.feed, id).await?,
        None => None,
    };
    let work = Work::of(&mut tx, first.as_ref().map_or(&ledger.run, |run| &run.key)).await?;
    tx.commit().await?;

    let line = |phase: Phase| match (&first, log::is_terminal()) {
        (None, true) => (phase.clone(), phase::bar(&phase)),
        (None, false) => (phase.clone(), phase::words(&phase)),
        (Some(_), _) => {
            let line = format!("number {} in line; ahead: {}", ahead.len(), phase::words(&phase));
            (Phase { name: "wait", ..phase }, line)
        }
    };
    Ok(work.phases.into_iter().take(if first.is_some() { 1 } else { usize::MAX }).map(line).collect())
}

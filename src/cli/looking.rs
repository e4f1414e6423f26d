//! What `verify` and `run --dry-run` show while they work. No ledger knows their progress.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use tokio_util::sync::CancellationToken;

use super::{Context, log};
use crate::human::count;
use crate::job::Job;

/// Does `look` with a job that only reads, and closes its database.
pub fn with_progress<T>(context: &Context, job: &Job<'_>, look: impl FnOnce() -> T) -> T {
    let ended = CancellationToken::new();
    let found = std::thread::scope(|scope| {
        scope.spawn(|| context.block_on(ended.run_until_cancelled(show(job))));
        let _ends_the_display = ended.drop_guard_ref();
        look()
    });
    context.block_on(job.database.close());
    found
}

async fn show(job: &Job<'_>) {
    let bar =
        log::is_terminal().then(|| log::BARS.add(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear)));
    loop {
        tokio::time::sleep(Duration::from_millis(if bar.is_some() { 200 } else { 10_000 })).await;
        let (records, documents) = (job.progress.records.load(Relaxed), job.progress.documents.load(Relaxed));
        let line = match documents {
            0 => format!("compared {} records", count(records)),
            _ => format!("compared {} records and {} documents", count(records), count(documents)),
        };
        match &bar {
            Some(bar) => {
                bar.set_message(line);
                bar.tick();
            }
            None => tracing::info!(records, documents, "{line}"),
        }
    }
}

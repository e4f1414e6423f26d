//! What only looks: `check --connect`, `run --dry-run` and `verify`.
//!
//! The last two are a run's own reader and comparison, with notes in memory in place of staging.
//! Each command blocks, so it needs a thread outside the runtime.

mod documents;
mod forecast;
mod notes;
mod probe;
mod verdict;
mod verify;

use std::sync::Mutex;

pub use forecast::Forecast;
pub use notes::{Difference, Example, Verb};
pub use verdict::{Explained, Fault, Finding, Place, Verdict};

use super::Job;
use super::chunk::Chunk;
use super::compare::Comparer;
use super::scan::{Scanned, scan};
use super::survey::Survey;
use super::task::held;
use crate::db::Mode;
use crate::error::{Error, Kind, Result};
use crate::ledger::{self, FeedState};
use crate::manifest::{Manifest, Tally};
use crate::normalize::Normalizer;
use notes::{Journal, Notes};

/// A whole delivery, compared with the tables.
struct Pass {
    scanned: Scanned,
    journal: Journal,
    tally: Tally,
}

impl Job<'_> {
    /// Repeats `look` while a service fails.
    fn patiently<T>(&self, look: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let looking = self.stop.run_until_cancelled(self.config.patience.retry(look));
        self.runtime.block_on(looking).unwrap_or_else(|| Err(Error::new(Kind::Stopped, "the task was told to stop")))
    }

    /// Reads the delivery, and has every worker `note` its chunks. `None` if it is the last one again.
    fn pass(
        &self,
        (survey, manifest): (&Survey, Manifest),
        note: impl AsyncFn(&mut Comparer<'_>, &Chunk) -> Result<Notes> + Sync,
    ) -> Result<Option<Pass>> {
        let ((chunks, dealt), all) = (async_channel::bounded::<Chunk>(1), Mutex::new(Vec::new()));
        let work = || {
            let (layout, attempt, normalizer) = (&survey.layout, &survey.attempt, &Normalizer::new(self.spec));
            let mut comparer = Comparer {
                job: self,
                layout,
                attempt,
                normalizer,
                failures: Default::default(),
                refused: Default::default(),
            };
            while let Ok(chunk) = dealt.recv_blocking() {
                let notes = self.patiently(async || note(&mut comparer, &chunk).await).inspect_err(|_| {
                    dealt.close();
                })?;
                held(&all).push(notes);
            }
            Ok(())
        };
        // The caller is inside the runtime, so the reader needs a thread of its own too.
        let scanned = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..self.workers).map(|_| scope.spawn(work)).collect();
            let reader = scope.spawn(|| {
                let deal = async |chunk| chunks.send(chunk).await.map_err(|_| super::stopped());
                let scanned = self.runtime.block_on(scan(self, (survey, manifest), None, deal));
                chunks.close();
                scanned
            });
            workers
                .into_iter()
                .try_for_each(|worker| -> Result<()> { worker.join().expect("a panic ends the process") })?;
            reader.join().expect("a panic ends the process")
        });
        let Some(scanned) = scanned? else { return Ok(None) };
        let (journal, mut tally) = (Journal::new(std::mem::take(&mut *held(&all))), Tally::new(scanned.counts));
        journal.replay(|entry, _| tally.add(entry))?;
        Ok(Some(Pass { scanned, journal, tally }))
    }

    /// No snapshot spans the chunks, so a publish among them would mix two deliveries.
    async fn ensure_undisturbed(&self, before: &FeedState) -> Result<()> {
        let mut tx = self.database.begin(Mode::Read).await?;
        let feeds = if ledger::exists(&mut tx).await? { FeedState::all(&mut tx).await? } else { Vec::new() };
        tx.commit().await?;
        match feeds.iter().any(|(name, now)| *name == self.spec.name && now.changed_at > before.publish) {
            true => Err(Error::new(Kind::Outage, "a run changed the tables while they were being compared")
                .advise("Try again when it has ended.")),
            false => Ok(()),
        }
    }
}

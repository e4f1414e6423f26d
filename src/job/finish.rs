//! The end of a run, good or bad, and the tidying that goes with it.

use super::rollup;
use super::survey::load_manifest;
use super::task::Task;
use crate::db::Mode;
use crate::error::{Error, Result};
use crate::ledger::{self, Claim, Done, FeedState, List};
use crate::manifest::{Block, Entry};
use crate::spec::TableName;
use crate::tables::Staging;

/// Each publish adds small blocks to the manifest; after so many, they are merged.
const PUBLISHES_BETWEEN_COMPACTIONS: u64 = 20;
const COMPACTED_BLOCK_ENTRIES: u64 = 4096;

pub async fn run(task: &Task<'_>, claim: &Claim) -> Result<()> {
    let leftovers = Leftovers::find(task).await?;
    let mut tx = task.fenced(claim).await?;
    let state = task.ledger.books(&mut tx).await?.feed;
    tx.commit().await?;
    leftovers.remove(task).await;

    let outdated = state.later_entries();
    if outdated > state.compacted_keys / 2
        || (outdated > 0 && state.publish >= state.compacted_at + PUBLISHES_BETWEEN_COMPACTIONS)
    {
        compact(task, claim, &state).await?;
    }

    let mut tx = task.fenced(claim).await?;
    rollup::forget_dropped(task, &mut tx).await?;
    task.ledger.end(&mut tx, None).await?;
    task.ledger.complete(tx, claim, Done::default()).await
}

/// Records a permanent failure, so that every task of the run ends with it. Gives the error with
/// which to go on: a task that has lost its claim has no say, and may only have met the result.
pub async fn fail(task: &Task<'_>, claim: &Claim, error: Error) -> Error {
    let recording = task.config.patience.retry(async || {
        let leftovers = Leftovers::find(task).await.unwrap_or_default();
        let mut tx = task.fenced(claim).await?;
        task.ledger.end(&mut tx, Some(&error)).await?;
        ledger::commit(tx, "fail").await?;
        leftovers.remove(task).await;
        Ok(())
    });
    // It outlasts the halt that the recorded failure causes, so that it can tidy.
    match tokio::time::timeout(task.database.stall_limit(), task.stop.run_until_cancelled(recording)).await {
        Ok(Some(Err(other))) if !other.kind.is_permanent() => other,
        _ => error,
    }
}

/// Rewrites the manifest with only each key's last entry.
async fn compact(task: &Task<'_>, claim: &Claim, state: &FeedState) -> Result<()> {
    let (feed, mut manifest) = (&task.spec.name, load_manifest(task, state).await?);
    let mut tx = task.fenced(claim).await?;
    let first = List::base(state.publish) + (1 << 31);
    let (mut old, mut block, mut keys) = (List::Manifest.blocks(feed), Block::default(), 0);
    while let Some((_, entries)) = old.next(&mut tx).await?.filter(|(number, _)| *number < first) {
        for (key, _, standing) in manifest.take_unseen(&entries) {
            block.push(&Entry { key, after: Some(standing), before: standing.presence, ..Entry::default() });
            keys += 1;
            if keys % COMPACTED_BLOCK_ENTRIES == 0 {
                List::Manifest.put(&mut tx, feed, first + keys - 1, &std::mem::take(&mut block)).await?;
            }
        }
    }
    List::Manifest.put(&mut tx, feed, first + keys, &block).await?;
    List::Manifest.delete(&mut tx, feed, 0..=first - 1).await?;
    let mut books = task.ledger.books(&mut tx).await?;
    (books.feed.manifest_entries, books.feed.compacted_keys, books.feed.compacted_at) = (keys, keys, state.publish);
    task.ledger.save(&mut tx, &books).await?;
    ledger::commit(tx, "compact").await
}

/// Staging tables and spooled files, which no fenced transaction can drop.
///
/// Find them, pass the fence, and only then remove them. A successor makes its own after taking
/// the claim, so if any of those were found, the fence stops the removal.
#[derive(Default)]
pub struct Leftovers {
    tables: Vec<TableName>,
    files: Vec<String>,
}

impl Leftovers {
    pub async fn find(task: &Task<'_>) -> Result<Self> {
        let mut tx = task.database.begin(Mode::Read).await?;
        let tables = Staging::all(&mut tx, &task.spec.name).await?;
        tx.commit().await?;
        Ok(Self { tables, files: task.spool().files().await? })
    }

    /// What cannot be removed now is left for the next run.
    pub async fn remove(self, task: &Task<'_>) {
        let removing = async {
            for table in &self.tables {
                let mut tx = task.database.begin(Mode::Scratch).await?;
                Staging::drop(&mut tx, table).await?;
                ledger::commit(tx, "tidy").await?;
            }
            task.spool().delete(&self.files).await
        };
        if let Err(error) = removing.await {
            tracing::warn!("the next run will tidy up: {}", error.message);
        }
    }
}

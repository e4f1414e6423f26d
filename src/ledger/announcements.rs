//! Which outcomes the outside world has yet to hear of.
//!
//! `runs.announced` is NULL for a run without a webhook, -1 until its first message, and then the
//! exit code that was last announced. So a failure that a retry mends is followed by the good news.

use super::history::IS_WHOLE;
use super::{Ledger, Run, lock};
use crate::db::Tx;
use crate::error::{Kind, Result};
use crate::params;

/// After a long outage of the webhook, only so many runs are still news.
const NEWS_RUNS: u32 = 20;

impl Ledger {
    /// The feed's oldest run that is owed a message, unless the webhook has just failed this run.
    ///
    /// Send it before `tx` ends. Until then the other tasks wait, and a crash leaves it owed.
    pub async fn next_to_announce(&self, tx: &mut Tx<'_>) -> Result<Option<Run>> {
        lock(tx, &format!("announce {}", self.feed)).await?;
        let query =
            "SELECT seq FROM feedmill.runs WHERE run = ? AND COALESCE(announce_failed, -1) <> COALESCE(exit_code, -2)";
        let Some(own) = tx.fetch_one(query, params![&self.run]).await? else { return Ok(None) };
        // Being superseded is no news about a run whose failure was announced.
        let condition = format!(
            "feed = ? AND seq > ? AND {} AND announced <> exit_code AND (announced < 0 OR exit_code <> {})",
            has_outcome(),
            Kind::Superseded.exit_code()
        );
        let oldest = own.number(0).saturating_sub(NEWS_RUNS.into());
        Ok(Run::select(tx, &condition, params![&self.feed, oldest], u32::MAX).await?.pop())
    }

    /// Records that the webhook took the message about `run`.
    pub async fn announced(&self, tx: &mut Tx<'_>, run: &Run) -> Result<()> {
        let code = u32::from(run.failure.as_ref().map_or(0, |error| error.kind.exit_code()));
        tx.execute("UPDATE feedmill.runs SET announced = ? WHERE run = ?", params![code, &run.key]).await.map(drop)
    }

    /// Spares this run's other tasks the wait for a webhook that is down. The next run tries again.
    pub async fn announcing_failed(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.execute("UPDATE feedmill.runs SET announce_failed = exit_code WHERE run = ?", params![&self.run])
            .await
            .map(drop)
    }

    /// This run, if its outcome is the latest word on the whole feed.
    pub async fn latest_word(&self, tx: &mut Tx<'_>) -> Result<Option<Run>> {
        let condition = format!("feed = ? AND {IS_WHOLE} AND {}", has_outcome());
        Ok(Run::select(tx, &condition, params![&self.feed], 1).await?.pop().filter(|run| run.key == self.run))
    }
}

/// The run has ended, or its last task has given up. Being told to stop is routine, and no outcome.
fn has_outcome() -> String {
    format!(
        "exit_code <> {} AND (ended_at IS NOT NULL OR NOT EXISTS (SELECT 1 FROM feedmill.tasks AS t WHERE t.run = r.run))",
        Kind::Stopped.exit_code()
    )
}

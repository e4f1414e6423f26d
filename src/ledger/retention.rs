//! What the ledger lets go of, and when.

use super::{Ledger, List, UnitKind, now};
use crate::db::Tx;
use crate::error::Result;
use crate::params;

/// So many of a feed's runs keep their units and rejects.
pub const DETAILED_RUNS: u32 = 10;
/// An outcome stays far longer than any pod could be late.
const OUTCOME_DAYS: i64 = 365;

impl Ledger {
    /// Clears the ground for reading the feed, behind the fence: drops what earlier tries and
    /// runs left unfinished, and what is past its retention. The run `spared` keeps its rejects.
    pub async fn clear_for_reading(&self, tx: &mut Tx<'_>, spared: &str) -> Result<()> {
        let delete = "DELETE FROM feedmill.units WHERE run = ? AND kind <> ?";
        tx.execute(delete, params![&self.run, UnitKind::Read.name()]).await?;
        tx.execute("DELETE FROM feedmill.rejects WHERE run = ?", params![&self.run]).await?;
        self.drop_work_in_progress(tx).await?;

        let query = "SELECT run FROM feedmill.runs WHERE feed = ? AND is_tidied = 0 AND run <> ? \
                     AND seq <= (SELECT seq FROM feedmill.runs WHERE run = ?) - ?";
        for old in tx.fetch(query, params![&self.feed, spared, &self.run, DETAILED_RUNS]).await? {
            for statement in [
                "DELETE FROM feedmill.units WHERE run = ?",
                "DELETE FROM feedmill.rejects WHERE run = ?",
                "UPDATE feedmill.runs SET is_tidied = 1 WHERE run = ?",
            ] {
                tx.execute(statement, params![old.text(0).as_ref()]).await?;
            }
        }
        let delete = "DELETE FROM feedmill.runs WHERE feed = ? AND is_tidied = 1 AND ended_at < ?";
        tx.execute(delete, params![&self.feed, now() - OUTCOME_DAYS * 86_400_000]).await?;
        // Tasks that died after their run had ended; short runs never watch them for a whole lease.
        let delete = "DELETE FROM feedmill.tasks WHERE feed = ? \
                      AND run NOT IN (SELECT run FROM feedmill.runs WHERE feed = ? AND ended_at IS NULL)";
        tx.execute(delete, params![&self.feed, &self.feed]).await.map(drop)
    }

    pub(super) async fn drop_work_in_progress(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.execute("DELETE FROM feedmill.spool WHERE feed = ?", params![&self.feed]).await?;
        tx.execute("DELETE FROM feedmill.files WHERE feed = ?", params![&self.feed]).await?;
        List::Staged.delete(tx, &self.feed, 0..=u64::MAX).await
    }
}

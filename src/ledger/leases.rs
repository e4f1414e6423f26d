//! Who is alive. A claim holds for as long as its holder has a row in `tasks`.

use serde::{Deserialize, Serialize};

use super::{Ledger, now, to_json};
use crate::db::Tx;
use crate::error::Result;
use crate::params;

/// How far a task has come with reading the feed; all zero if it is not the reader.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// The bytes read, as delivered.
    pub bytes_read: u64,
    /// The delivery's size; 0 if unknown.
    pub bytes_total: u64,
    /// The records read.
    pub records: u64,
}

/// A task of any run of the feed.
#[derive(Clone, Debug)]
pub struct Peer {
    /// The random name of its process.
    pub holder: String,
    /// Its run.
    pub run: String,
    /// Its index.
    pub task_index: u32,
    /// A number that changes for as long as it lives.
    pub beat: u64,
}

impl Ledger {
    /// Shows that this task lives, and joins again if it was taken for dead.
    pub async fn beat(&self, tx: &mut Tx<'_>, beat: u64, activity: &Activity) -> Result<()> {
        let activity = to_json(activity);
        let update = "UPDATE feedmill.tasks SET beat = ?, beat_at = ?, activity = ? WHERE holder = ?";
        if tx.execute(update, params![beat, now(), &activity, &self.holder]).await? == 0 {
            let insert = "INSERT INTO feedmill.tasks (holder, feed, run, task_index, beat, beat_at, activity) \
                          VALUES (?, ?, ?, ?, ?, ?, ?)";
            tx.execute(insert, params![&self.holder, &self.feed, &self.run, self.task_index, beat, now(), &activity])
                .await?;
        }
        Ok(())
    }

    /// The feed's tasks, this one included.
    pub async fn peers(&self, tx: &mut Tx<'_>) -> Result<Vec<Peer>> {
        let query = "SELECT holder, run, task_index, beat FROM feedmill.tasks WHERE feed = ? ORDER BY task_index";
        let rows = tx.fetch(query, params![&self.feed]).await?;
        let peer = |row: &crate::db::Fetched| Peer {
            holder: row.text(0).into(),
            run: row.text(1).into(),
            task_index: row.number(2) as u32,
            beat: row.number(3),
        };
        Ok(rows.iter().map(peer).collect())
    }

    /// Frees the claims and locks of a task that is leaving or is taken for dead.
    pub async fn evict(tx: &mut Tx<'_>, holder: &str) -> Result<()> {
        tx.end_sessions_of(holder).await?;
        tx.execute("DELETE FROM feedmill.tasks WHERE holder = ?", params![holder]).await.map(drop)
    }
}

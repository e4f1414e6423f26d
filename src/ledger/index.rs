//! What the ledger knows about a feed's search index: its name, and the documents that it refused.

use serde::{Deserialize, Serialize};

use super::{Ledger, Stage};
use crate::db::{Bulk, Tx};
use crate::error::Result;
use crate::model::{Key, Problem, Reject, Value};
use crate::params;

const COLUMNS: [&str; 7] = ["feed", "digest", "id", "record_key", "field", "value", "reason"];

/// A feed's physical indexes. Each name is here before the index is made, and none is used twice.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct IndexState {
    /// The index that the queue is for.
    pub name: Option<String>,
    /// A hash of its definition; `None` once the queue can no longer make it equal to the tables.
    pub shape: Option<u64>,
    /// Whether it was made, so that its absence means a loss.
    pub is_made: bool,
    /// The ids of the last publishes that may have stamped it.
    pub stamps: Vec<String>,
    /// The changes queued since it was last complete.
    pub queued: u64,
    /// The index that last got the alias.
    pub serving: Option<String>,
    /// Earlier indexes, oldest first, to be deleted wherever they turn up.
    pub retired: Vec<String>,
}

impl IndexState {
    /// The index and the retired ones.
    pub fn names(&self) -> Vec<&str> {
        self.name.iter().chain(&self.retired).map(String::as_str).collect()
    }
}

/// A row that has no document. It stands until its key is synced again, or the index is rebuilt.
#[derive(Clone, Debug)]
pub struct IndexReject {
    /// The row's key.
    pub key: Key,
    /// The id under which an outdated document may still be there.
    pub id: String,
    /// Why.
    pub problem: Problem,
}

impl IndexReject {
    /// How many the feed has.
    pub async fn count(tx: &mut Tx<'_>, feed: &str) -> Result<u64> {
        tx.number("SELECT COUNT(*) FROM feedmill.index_rejects WHERE feed = ?", params![feed]).await
    }

    /// Their ids.
    pub async fn ids(tx: &mut Tx<'_>, feed: &str) -> Result<Vec<String>> {
        let rows = tx.fetch("SELECT id FROM feedmill.index_rejects WHERE feed = ?", params![feed]).await?;
        Ok(rows.iter().map(|row| row.text(0).into()).collect())
    }

    /// An example of the most frequent cause.
    pub async fn typical(tx: &mut Tx<'_>, feed: &str) -> Result<Option<Reject>> {
        let query = "SELECT record_key, field, value, reason FROM feedmill.index_rejects WHERE feed = ? AND digest = \
                     (SELECT MIN(digest) FROM feedmill.index_rejects WHERE feed = ? \
                      GROUP BY field, reason ORDER BY COUNT(*) DESC LIMIT 1)";
        Ok(tx.fetch_one(query, params![feed, feed]).await?.map(|row| Reject {
            key: Some(row.text(0).into()),
            problem: Problem { field: row.text(1).into(), value: row.text(2).into(), reason: row.text(3).into() },
            ..Reject::default()
        }))
    }

    /// Forgets them all.
    pub async fn clear(tx: &mut Tx<'_>, feed: &str) -> Result<()> {
        tx.execute("DELETE FROM feedmill.index_rejects WHERE feed = ?", params![feed]).await.map(drop)
    }

    /// Records what became of the `synced` keys: these rejects, in place of any earlier ones.
    pub async fn replace(tx: &mut Tx<'_>, feed: &str, synced: &[&str], rejects: &[Self]) -> Result<()> {
        let digest = |key: &str| format!("{:032x}", Key::digest_of(key));
        if tx.number("SELECT 1 FROM feedmill.index_rejects WHERE feed = ? LIMIT 1", params![feed]).await? == 1 {
            for keys in synced.chunks(1000) {
                let digests = keys.iter().map(|key| digest(key)).collect::<Vec<_>>().join("','");
                let delete = format!("DELETE FROM feedmill.index_rejects WHERE feed = ? AND digest IN ('{digests}')");
                tx.execute(&delete, params![feed]).await?;
            }
        }
        let mut rows = Bulk::new(tx.dialect(), "feedmill.index_rejects", &COLUMNS);
        for Self { key, id, problem: Problem { field, value, reason } } in rejects {
            let (digest, key) = (digest(key.encoded()), key.to_string());
            rows.push(&[feed, &digest, id, &key, field, value, reason].map(Value::from));
        }
        tx.insert(rows).await
    }
}

impl Ledger {
    /// Lists the feed's index rejects among this run's rejects.
    pub async fn list_index_rejects(&self, tx: &mut Tx<'_>) -> Result<()> {
        let stage = Stage::Index.name();
        tx.execute("DELETE FROM feedmill.rejects WHERE run = ? AND stage = ?", params![&self.run, stage]).await?;
        let insert = "INSERT INTO feedmill.rejects (run, stage, record, place, file, line, record_key, field, value, reason) \
                      SELECT ?, ?, 0, ROW_NUMBER() OVER (ORDER BY record_key), '', 0, record_key, field, value, reason \
                      FROM feedmill.index_rejects WHERE feed = ?";
        tx.execute(insert, params![&self.run, stage, &self.feed]).await.map(drop)
    }
}

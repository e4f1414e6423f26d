//! What the ledger remembers of a rollup's rows: one sheet of bytes per grouping, in parts.

use super::Ledger;
use crate::db::Tx;
use crate::error::Result;
use crate::params;

/// The sheets of one of a feed's rollups.
pub struct Sheets<'a> {
    feed: &'a str,
    list: String,
}

impl Ledger {
    /// The sheets of the rollup in this table.
    pub fn sheets(&self, table: &str) -> Sheets<'_> {
        Sheets { feed: &self.feed, list: format!("rollup {table}") }
    }
}

impl Sheets<'_> {
    /// A grouping's whole sheet.
    pub async fn get(&self, tx: &mut Tx<'_>, grouping: u64) -> Result<Vec<u8>> {
        let query = "SELECT data FROM feedmill.blocks WHERE feed = ? AND list = ? AND number >= ? AND number < ? \
                     ORDER BY number";
        let parts =
            tx.fetch(query, params![self.feed, &self.list, number(grouping, 0), number(grouping + 1, 0)]).await?;
        Ok(parts.iter().filter_map(|part| part.bytes(0)).collect::<Vec<_>>().concat())
    }

    /// Stores one part, in place of any other.
    pub async fn put(&self, tx: &mut Tx<'_>, grouping: u64, part: u64, bytes: &[u8]) -> Result<()> {
        let upsert = tx.dialect().upsert("feedmill.blocks", &["feed", "list", "number"], &["data"]);
        tx.execute(&upsert, params![self.feed, &self.list, number(grouping, part), bytes]).await.map(drop)
    }

    /// Cuts a sheet to so many parts.
    pub async fn truncate(&self, tx: &mut Tx<'_>, grouping: u64, parts: u64) -> Result<()> {
        self.delete(tx, number(grouping, parts), number(grouping + 1, 0)).await
    }

    /// Deletes every sheet.
    pub async fn clear(&self, tx: &mut Tx<'_>) -> Result<()> {
        self.delete(tx, 0, i64::MAX as u64).await
    }

    async fn delete(&self, tx: &mut Tx<'_>, start: u64, end: u64) -> Result<()> {
        let delete = "DELETE FROM feedmill.blocks WHERE feed = ? AND list = ? AND number >= ? AND number < ?";
        tx.execute(delete, params![self.feed, &self.list, start, end]).await.map(drop)
    }
}

fn number(grouping: u64, part: u64) -> u64 {
    grouping << 32 | part
}

//! Chunks on their way from the reader to another task.

use bytes::Bytes;

use super::commit;
use crate::db::{Database, Mode, Tx};
use crate::error::Result;
use crate::source::Store;
use crate::{faults, params};

/// A chunk is cut into parts that fit any server's packets, and keep the connections' buffers small.
const PART_BYTES: usize = 512 << 10;

/// Where one feed's chunks wait. A crash may lose them; then the feed is read again.
pub struct Spool<'a> {
    /// The feed's name.
    pub feed: &'a str,
    /// The database, which holds the chunks unless there is a store.
    pub database: &'a Database,
    /// The bucket or folder that `SPOOL_URL` names.
    pub store: Option<&'a Store>,
}

impl Spool<'_> {
    /// Stores a chunk. Doing so twice is harmless.
    pub async fn put(&self, name: &str, chunk: Bytes) -> Result<()> {
        if let Some(store) = self.store {
            faults::point("spool", "before_put");
            store.put(&self.path(name), chunk).await?;
            faults::point("spool", "after_put");
            return Ok(());
        }
        let mut tx = self.database.begin(Mode::Scratch).await?;
        let upsert = tx.dialect().upsert("feedmill.spool", &["feed", "name", "part"], &["data"]);
        for (number, part) in (0_u32..).zip(chunk.chunks(PART_BYTES)) {
            tx.execute(&upsert, params![self.feed, name, number, part]).await?;
        }
        commit(tx, "spool").await
    }

    /// A chunk, unless it is lost.
    pub async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        if let Some(store) = self.store {
            return store.get(&self.path(name)).await;
        }
        let mut tx = self.database.begin(Mode::Read).await?;
        let query = "SELECT data FROM feedmill.spool WHERE feed = ? AND name = ? ORDER BY part";
        let parts = tx.fetch(query, params![self.feed, name]).await?;
        tx.commit().await?;
        let parts: Vec<&[u8]> = parts.iter().filter_map(|part| part.bytes(0)).collect();
        Ok((!parts.is_empty()).then(|| parts.concat().into()))
    }

    /// Frees a chunk's space in the database, in the transaction that loads it.
    pub async fn release(&self, tx: &mut Tx<'_>, name: &str) -> Result<()> {
        tx.execute("DELETE FROM feedmill.spool WHERE feed = ? AND name = ?", params![self.feed, name]).await.map(drop)
    }

    /// The files in the store, which no transaction can delete.
    pub async fn files(&self) -> Result<Vec<String>> {
        match self.store {
            Some(store) => store.list(&self.path("")).await,
            None => Ok(Vec::new()),
        }
    }

    /// Deletes what [`Spool::files`] gave.
    pub async fn delete(&self, files: &[String]) -> Result<()> {
        let Some(store) = self.store else { return Ok(()) };
        for files in files.chunks(16) {
            futures_util::future::try_join_all(files.iter().map(|file| store.delete(file))).await?;
        }
        Ok(())
    }

    fn path(&self, name: &str) -> String {
        format!("feedmill-spool-{}/{name}", self.feed)
    }
}

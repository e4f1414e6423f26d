//! A feed's stored lists of entries.

use std::collections::VecDeque;

use crate::db::{Database, Fetched, Mode, Tx};
use crate::error::Result;
use crate::manifest::Block;
use crate::params;

/// Blocks are fetched this many at a time, which bounds memory.
const PAGE: u32 = 32;

/// One of a feed's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    /// What the current run has loaded, by chunk.
    Staged,
    /// What the tables hold. A block's number starts with the publish that added it.
    Manifest,
    /// What the index is still owed, numbered like the manifest.
    Queue,
}

impl List {
    fn name(self) -> &'static str {
        match self {
            Self::Staged => "staged",
            Self::Manifest => "manifest",
            Self::Queue => "queue",
        }
    }

    /// Stores a block under a number, in place of any other.
    pub async fn put(self, tx: &mut Tx<'_>, feed: &str, number: u64, block: &Block) -> Result<()> {
        let upsert = tx.dialect().upsert("feedmill.blocks", &["feed", "list", "number"], &["data"]);
        tx.execute(&upsert, params![feed, self.name(), number, &block.compress()[..]]).await.map(drop)
    }

    /// The block with this number.
    pub async fn get(self, tx: &mut Tx<'_>, feed: &str, number: u64) -> Result<Option<Block>> {
        let query = "SELECT data FROM feedmill.blocks WHERE feed = ? AND list = ? AND number = ?";
        let row = tx.fetch_one(query, params![feed, self.name(), number]).await?;
        row.map(|row| Block::decompress(row.bytes(0).unwrap_or_default())).transpose()
    }

    /// Deletes the blocks with these numbers.
    pub async fn delete(self, tx: &mut Tx<'_>, feed: &str, numbers: std::ops::RangeInclusive<u64>) -> Result<()> {
        let delete = "DELETE FROM feedmill.blocks WHERE feed = ? AND list = ? AND number BETWEEN ? AND ?";
        let last = (*numbers.end()).min(i64::MAX as u64);
        tx.execute(delete, params![feed, self.name(), *numbers.start(), last]).await.map(drop)
    }

    /// The number below all blocks that this publish adds, and above those of earlier ones.
    pub fn base(publish: u64) -> u64 {
        publish << 32
    }

    /// The publish that added the block with this number.
    pub fn publish_of(number: u64) -> u64 {
        number >> 32
    }

    /// Appends a copy of the staged blocks, under the numbers of this publish.
    pub async fn append_staged(self, tx: &mut Tx<'_>, feed: &str, publish: u64) -> Result<()> {
        let insert = "INSERT INTO feedmill.blocks (feed, list, number, data) \
                      SELECT feed, ?, number + ?, data FROM feedmill.blocks WHERE feed = ? AND list = ?";
        tx.execute(insert, params![self.name(), Self::base(publish), feed, Self::Staged.name()]).await.map(drop)
    }

    /// A cursor before the first block.
    pub fn blocks(self, feed: &str) -> Blocks<'_> {
        Blocks { feed, list: self, last: 0, page: VecDeque::new() }
    }
}

/// A cursor over a list.
pub struct Blocks<'a> {
    feed: &'a str,
    list: List,
    last: u64,
    page: VecDeque<Fetched>,
}

impl Blocks<'_> {
    /// The next block and its number.
    pub async fn next(&mut self, tx: &mut Tx<'_>) -> Result<Option<(u64, Block)>> {
        if self.page.is_empty() {
            self.turn_page(tx).await?;
        }
        self.pop()
    }

    /// The same for a slow caller, who must not hold a connection between blocks.
    pub async fn next_apart(&mut self, database: &Database) -> Result<Option<(u64, Block)>> {
        if self.page.is_empty() {
            let mut tx = database.begin(Mode::Read).await?;
            self.turn_page(&mut tx).await?;
            tx.commit().await?;
        }
        self.pop()
    }

    async fn turn_page(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        let query = "SELECT number, data FROM feedmill.blocks WHERE feed = ? AND list = ? AND number > ? \
                     ORDER BY number LIMIT ?";
        self.page = tx.fetch(query, params![self.feed, self.list.name(), self.last, PAGE]).await?.into();
        Ok(())
    }

    fn pop(&mut self) -> Result<Option<(u64, Block)>> {
        let Some(row) = self.page.pop_front() else { return Ok(None) };
        self.last = row.number(0);
        Ok(Some((self.last, Block::decompress(row.bytes(1).unwrap_or_default())?)))
    }
}

//! The sync unit: one block of the queue goes from the tables to the index.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::Unit;
use super::queue::indexed_id;
use crate::db::Mode;
use crate::error::{Error, Kind, Result};
use crate::job::task::Task;
use crate::ledger::{self, Claim, Done, IndexReject, List};
use crate::manifest::Entry;
use crate::model::{Key, Problem};
use crate::search::{Changes, Rejected};
use crate::tables::Stored;

/// A block is read and sent in slices of about this size, which bounds memory.
const SLICE_BYTES: usize = 3 << 20;
/// A document's size, until some have been built.
pub(super) const GUESSED_BYTES: usize = 6 << 10;

/// A sync unit's payload.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub index: String,
    /// The publish that the tables hold.
    pub publish: u64,
    pub block: u64,
}

pub async fn run(task: &Task<'_>, claim: &Claim) -> Result<()> {
    let (unit, order): (_, Order) = (Unit::new(task, claim).await?, ledger::from_json(&claim.payload)?);
    let mut tx = task.database.begin(Mode::Read).await?;
    let block = List::Queue.get(&mut tx, unit.feed, order.block).await?.unwrap_or_default();
    tx.commit().await?;

    let entries: Vec<Entry<'_>> = block.entries().filter(Entry::needs_sync).collect();
    let (mut rest, mut rejects, mut is_sound) = (entries.as_slice(), Vec::new(), true);
    while is_sound && !rest.is_empty() {
        let slices = (rest.len() * unit.syncer.document_bytes.load(Relaxed)).div_ceil(SLICE_BYTES).max(1);
        let slice = rest.split_off(..rest.len().div_ceil(slices)).unwrap_or_default();
        is_sound = unit.send(&order, slice, &mut rejects).await?;
    }

    let mut tx = task.fenced(claim).await?;
    if is_sound {
        let keys: Vec<&str> = entries.iter().map(|entry| entry.key).collect();
        IndexReject::replace(&mut tx, unit.feed, &keys, &rejects).await?;
    } else {
        let mut books = task.ledger.books(&mut tx).await?;
        books.feed.index.shape = None;
        task.ledger.save(&mut tx, &books).await?;
    }
    List::Queue.delete(&mut tx, unit.feed, order.block..=order.block).await?;
    let size = Some(if is_sound { entries.len() - rejects.len() } else { 0 } as u64);
    task.ledger.complete(tx, claim, Done { size, ..Done::default() }).await
}

impl Unit<'_> {
    /// False if the index is beyond repair: gone, or holding versions that no publish wrote.
    async fn send(&self, order: &Order, entries: &[Entry<'_>], rejects: &mut Vec<IndexReject>) -> Result<bool> {
        let (written, removed): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.presence().is_indexed());
        let keys: Vec<Key> = written.iter().map(|entry| Key::from_encoded(entry.key)).collect();
        let Some(stored) = self.fetch(order, &keys).await? else { return Ok(false) };

        let capacity = keys.len() * self.syncer.document_bytes.load(Relaxed);
        let mut changes = Changes::new(List::publish_of(order.block), capacity + capacity / 8);
        let (mut id, mut places) = (String::new(), Vec::with_capacity(keys.len()));
        for ((entry, key), stored) in written.iter().zip(&keys).zip(stored) {
            self.documents.id(key, &stored, &mut id);
            if indexed_id(entry) != id {
                changes.remove(indexed_id(entry));
            }
            let place = changes.count();
            let put = match stored.row {
                Some(_) => changes.put(&id, |out| self.documents.write(out, stored)),
                None => Err(Problem::new("", "", "its row was deleted by something other than feedmill")),
            };
            match put {
                Ok(()) => places.push((place, key)),
                Err(problem) => rejects.push(IndexReject { key: key.clone(), id: id.clone(), problem }),
            }
        }
        if let Some(mean) = changes.bytes().checked_div(places.len()) {
            self.syncer.document_bytes.store(mean, Relaxed);
        }
        for entry in removed {
            match self.documents.is_by_key() {
                true => changes.remove(&Key::from_encoded(entry.key).to_string()),
                false => changes.remove(indexed_id(entry)),
            }
        }

        let outcome = self.write(&order.index, changes).await?;
        for Rejected { place, id, problem } in outcome.rejected {
            let key = places[places.partition_point(|(earlier, _)| *earlier < place)].1.clone();
            rejects.push(IndexReject { key, id, problem });
        }
        Ok(!outcome.is_gone && outcome.superseded == 0)
    }

    /// The keys' rows as the order's publish left them; `None` if another unit has given the index up.
    async fn fetch(&self, order: &Order, keys: &[Key]) -> Result<Option<Vec<Stored>>> {
        let mut tx = self.task.database.begin(Mode::Read).await?;
        let state = self.task.ledger.books(&mut tx).await?.feed;
        if state.publish != order.publish {
            return Err(Error::new(Kind::ClaimLost, "a later run has published"));
        }
        let stored = match state.index.shape {
            Some(_) => Some(self.documents.layout.fetch(&mut tx, &keys.iter().collect::<Vec<_>>()).await?),
            None => None,
        };
        tx.commit().await.map(|()| stored)
    }
}

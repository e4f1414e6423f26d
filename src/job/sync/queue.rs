//! What the index is owed. A block's number tells its publish, which is its documents' version.

use foldhash::HashMap;

use crate::db::Tx;
use crate::error::Result;
use crate::ledger::{FeedState, List};
use crate::manifest::{Block, Effect, Entry, Manifest, Presence, Standing};
use crate::model::Key;
use crate::spec::Spec;

/// However small the feed, a queue of this many changes is kept.
const LEAST_KEPT: u64 = 100_000;
/// A rebuild sorts its keys within windows of this size. Neighbouring keys share the pages of the
/// tables' indexes, and the rows of one window, which were loaded together, still fit a cache.
const WINDOW_BYTES: usize = 12 << 20;

/// A block's number, and how many documents it is about.
pub type Owed = (u64, u64);

/// Queues the `changes` of the publish being committed, unless a rebuild is due anyway.
pub async fn enqueue(tx: &mut Tx<'_>, spec: &Spec, state: &mut FeedState, changes: u64) -> Result<()> {
    let index = &mut state.index;
    if index.shape.is_none() || changes == 0 {
        return Ok(());
    }
    index.queued += changes;
    // Without an end, the queue of a feed that is never synced would grow for ever.
    if spec.search.is_none() || index.queued > (3 * state.documents).max(LEAST_KEPT) {
        index.shape = None;
        return List::Queue.delete(tx, &spec.name, 0..=u64::MAX).await;
    }
    List::Queue.append_staged(tx, &spec.name, state.publish).await
}

/// Replaces the queue with every key that belongs in the index, in blocks of `size`. The
/// `manifest` is needed only if a key may have several entries.
pub async fn refill(
    tx: &mut Tx<'_>,
    feed: &str,
    publish: u64,
    mut manifest: Option<Manifest>,
    size: u64,
) -> Result<Vec<Owed>> {
    List::Queue.delete(tx, feed, 0..=u64::MAX).await?;
    let (mut owed, mut window, mut stored) = (Vec::new(), Block::default(), List::Manifest.blocks(feed));
    loop {
        let next = stored.next(tx).await?;
        if let Some((_, entries)) = &next {
            let mut add = |key, standing: Standing| {
                if standing.presence.is_indexed() {
                    window.push(&Entry { key, ..Entry::default() });
                }
            };
            match &mut manifest {
                Some(manifest) => manifest.take_unseen(entries).for_each(|(key, _, standing)| add(key, standing)),
                None => entries.entries().for_each(|entry| add(entry.key, entry.after.unwrap_or_default())),
            }
        }
        if next.is_none() || window.bytes() >= WINDOW_BYTES {
            let full = std::mem::take(&mut window);
            let mut keys: Vec<&str> = full.entries().map(|entry| entry.key).collect();
            keys.sort_unstable();
            for keys in keys.chunks(size as usize) {
                let entry = |&key| Entry { key, effect: Effect::Inserted, before: Presence::Live, ..Entry::default() };
                let number = List::base(publish) + owed.len() as u64 + 1;
                List::Queue.put(tx, feed, number, &keys.iter().map(entry).collect()).await?;
                owed.push((number, keys.len() as u64));
            }
        }
        if next.is_none() {
            return Ok(owed);
        }
    }
}

/// Leaves each key only its last entry, so that blocks can be synced in any order.
///
/// An earlier entry may still owe the removal of an id that the last does not know of. It stays for
/// that, without its key.
pub async fn settle(tx: &mut Tx<'_>, feed: &str) -> Result<Vec<Owed>> {
    let digest = |entry: &Entry<'_>| Key::digest_of(entry.key).to_le_bytes();
    let id_hash = |entry: &Entry<'_>| xxhash_rust::xxh3::xxh3_64(indexed_id(entry).as_bytes()).to_le_bytes();
    let (mut blocks, mut oldest, mut last) = (List::Queue.blocks(feed), None, HashMap::default());
    while let Some((number, block)) = blocks.next(tx).await? {
        let publish = List::publish_of(number);
        if publish > *oldest.get_or_insert(publish) {
            last.extend(
                block.entries().filter(Entry::needs_sync).map(|it| (digest(&it), (publish as u32, id_hash(&it)))),
            );
        }
    }

    let (mut blocks, mut owed) = (List::Queue.blocks(feed), Vec::new());
    while let Some((number, block)) = blocks.next(tx).await? {
        let (mut kept, mut count, mut is_changed) = (Block::default(), 0, false);
        for mut entry in block.entries().filter(Entry::needs_sync) {
            let later = last.get(&digest(&entry)).filter(|(publish, _)| u64::from(*publish) > List::publish_of(number));
            if let Some((_, known_id)) = later.filter(|_| !entry.key.is_empty()) {
                is_changed = true;
                if indexed_id(&entry).is_empty() || id_hash(&entry) == *known_id {
                    continue;
                }
                let after = Some(Default::default());
                entry = Entry { old_id: entry.old_id, before: Presence::Live, after, ..Entry::default() };
            }
            kept.push(&entry);
            count += 1;
        }
        if count == 0 {
            List::Queue.delete(tx, feed, number..=number).await?;
            continue;
        }
        if is_changed {
            List::Queue.put(tx, feed, number, &kept).await?;
        }
        owed.push((number, count));
    }
    Ok(owed)
}

/// The `search.id` under which the entry's row was in the index, or nothing.
pub fn indexed_id<'e>(entry: &Entry<'e>) -> &'e str {
    if entry.before.is_indexed() { entry.old_id } else { "" }
}

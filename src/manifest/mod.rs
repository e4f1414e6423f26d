//! The keys and fingerprints of the stored rows, against which a delivery is compared.
//!
//! The ledger stores a manifest as a log of [`Block`]s, in which a key's last entry counts. In
//! memory a key is only its digest; who needs the keys themselves walks the blocks again.

mod entry;
mod guards;
mod tally;

use hashbrown::HashTable;

pub use entry::{Block, Effect, Entry, Presence, Standing};
pub use guards::{AllowDeletes, Baseline, Breach, breaches};
pub use tally::{Counts, Tally};

use crate::model::Key;

/// Slots come in pages, because a growing vector would need twice the memory while it moves.
const PAGE_SLOTS: usize = 1 << 15;

/// What stands for a record's content. It is never zero.
pub fn fingerprint(body: &[u8], seed: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(body, seed).max(1)
}

/// What has been seen of a key in this delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// Nothing.
    Unseen,
    /// Its last record so far is as the manifest knows it.
    Same,
    /// Its last record so far was sent to be loaded.
    Changed,
    /// No record, but it is dealt with.
    Settled,
}

/// One key. Packed, since memory per key is what every pod must reserve.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed)]
pub struct Slot {
    digest: u128,
    fingerprint: u64,
    /// The place of its last record so far in the delivery.
    pub number: u32,
    /// The line of that record.
    pub line: u32,
    /// From the lowest bit: two for the sighting, one for the filter, and the presence.
    flags: u8,
}

impl Slot {
    /// What the stored manifest says.
    pub fn standing(&self) -> Standing {
        let presence = Presence::ALL[usize::from(self.flags >> 3)];
        Standing { presence, is_filtered: self.flags & 4 != 0, fingerprint: self.fingerprint }
    }

    /// What has been seen of it.
    pub fn sighting(&self) -> Sighting {
        [Sighting::Unseen, Sighting::Same, Sighting::Changed, Sighting::Settled][usize::from(self.flags & 3)]
    }

    /// Sets that.
    pub fn note(&mut self, sighting: Sighting) {
        self.flags = self.flags & !3 | sighting as u8;
    }

    /// The key's digest.
    pub fn digest(&self) -> u128 {
        self.digest
    }
}

/// Every key of the stored manifest and of the delivery so far.
#[derive(Default)]
pub struct Manifest {
    pages: Vec<Vec<Slot>>,
    places: HashTable<u32>,
    /// The place after the last one found. Feeds mostly keep their order, so this spares two cache misses.
    guess: u32,
}

impl Manifest {
    /// An empty manifest with room for so many keys.
    pub fn with_capacity(keys: usize) -> Self {
        Self { places: HashTable::with_capacity(keys), ..Self::default() }
    }

    /// Lays the next stored block over the earlier ones.
    pub fn absorb(&mut self, block: &Block) {
        // In a loop of their own, the lookups' cache misses overlap.
        let known: Vec<_> =
            block.entries().filter_map(|entry| Some((Key::digest_of(entry.key), entry.after?))).collect();
        for (digest, Standing { presence, is_filtered, fingerprint }) in known {
            let slot = self.slot(digest);
            (slot.fingerprint, slot.flags) = (fingerprint, (presence as u8) << 3 | u8::from(is_filtered) << 2);
        }
    }

    /// The digest of the key that is expected next, if it is unseen and its record had this fingerprint.
    /// The same record has the same key, so that need not be worked out again.
    #[inline]
    pub fn expected_with(&self, fingerprint: u64) -> Option<u128> {
        let slot = slot_at(&self.pages, self.guess).filter(|slot| slot.sighting() == Sighting::Unseen)?;
        let known = slot.standing();
        // A suspect's fingerprint is not its record's.
        (known.fingerprint == fingerprint && known.presence != Presence::Suspect).then(|| slot.digest())
    }

    /// The key with this digest, which is added if it is new.
    #[inline]
    pub fn slot(&mut self, digest: u128) -> &mut Slot {
        let digest_at = |place: u32| slot_at(&self.pages, place).map(Slot::digest);
        let mut place = self.guess;
        if digest_at(place) != Some(digest) {
            let count = self.places.len() as u32;
            let rehash = |place: &u32| digest_at(*place).unwrap_or_default() as u64;
            let entry = self.places.entry(digest as u64, |place| digest_at(*place) == Some(digest), rehash);
            place = *entry.or_insert(count).get();
            if place == count {
                if self.pages.last().is_none_or(|page| page.len() == PAGE_SLOTS) {
                    self.pages.push(Vec::with_capacity(PAGE_SLOTS));
                }
                self.pages[place as usize / PAGE_SLOTS].push(Slot { digest, ..Slot::default() });
            }
        }
        self.guess = place + 1;
        &mut self.pages[place as usize / PAGE_SLOTS][place as usize % PAGE_SLOTS]
    }

    /// Every key.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.pages.iter().flatten()
    }

    /// On a second walk over the absorbed blocks, gives each unseen key once, with its standing.
    pub fn take_unseen<'b>(&mut self, block: &'b Block) -> impl Iterator<Item = (&'b str, u128, Standing)> {
        block.entries().filter(|entry| entry.after.is_some()).filter_map(|entry| {
            let slot = self.slot(Key::digest_of(entry.key));
            let is_wanted = slot.sighting() == Sighting::Unseen && !slot.standing().is_void();
            is_wanted.then(|| {
                slot.note(Sighting::Settled);
                (entry.key, slot.digest(), slot.standing())
            })
        })
    }
}

#[inline]
fn slot_at(pages: &[Vec<Slot>], place: u32) -> Option<&Slot> {
    pages.get(place as usize / PAGE_SLOTS)?.get(place as usize % PAGE_SLOTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(entries: &[(&'static str, Presence, u64)]) -> Block {
        let entry = |&(key, presence, fingerprint)| Entry {
            key,
            after: Some(Standing { presence, is_filtered: false, fingerprint }),
            ..Entry::default()
        };
        entries.iter().map(entry).collect()
    }

    #[test]
    fn the_last_entry_counts_and_each_unseen_key_comes_once() {
        let blocks = [
            block(&[("a", Presence::Live, 1), ("b", Presence::Live, 2), ("c", Presence::Live, 3)]),
            block(&[("c", Presence::Live, 4), ("b", Presence::Absent, 0)]),
        ];
        let mut manifest = Manifest::default();
        blocks.iter().for_each(|block| manifest.absorb(block));
        manifest.slot(Key::digest_of("a")).note(Sighting::Same);
        let mut unseen = Vec::new();
        for block in &blocks {
            unseen.extend(manifest.take_unseen(block).map(|(key, _, standing)| (key, standing.fingerprint)));
        }
        assert_eq!(unseen, [("c", 4)]);
    }

    #[test]
    fn only_the_next_unseen_key_is_known_by_its_own_fingerprint() {
        let mut manifest = Manifest::default();
        manifest.absorb(&block(&[("a", Presence::Live, 1), ("b", Presence::Live, 2), ("c", Presence::Suspect, 3)]));
        manifest.slot(Key::digest_of("a"));
        assert_eq!([2, 3].map(|it| manifest.expected_with(it)), [Some(Key::digest_of("b")), None]);
        manifest.slot(Key::digest_of("b")).note(Sighting::Same);
        assert_eq!(manifest.expected_with(3), None);
        manifest.slot(Key::digest_of("a"));
        assert_eq!(manifest.expected_with(2), None);
    }
}

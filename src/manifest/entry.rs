//! What a run did about one key, and the compressed blocks in which that is stored.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::spec::OnMissing;

/// Whether a key has a row, and why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Presence {
    /// It has none.
    #[default]
    Absent,
    /// The feed holds its record.
    Live,
    /// Its record vanished, and `on_missing: keep` left the row.
    Kept,
    /// Its record vanished, and `on_missing: set` marked the row.
    Hidden,
    /// Its record vanished from a delivery in which a broken record may have been it.
    Suspect,
}

impl Presence {
    pub(super) const ALL: [Self; 5] = [Self::Absent, Self::Live, Self::Kept, Self::Hidden, Self::Suspect];

    /// Whether the table holds a row.
    pub fn has_row(self) -> bool {
        self != Self::Absent
    }

    /// Whether the index holds a document.
    pub fn is_indexed(self) -> bool {
        matches!(self, Self::Live | Self::Kept | Self::Suspect)
    }

    /// What it becomes while the feed lacks the record.
    pub fn when_missing(self, policy: Option<&OnMissing>) -> Self {
        match (self, policy) {
            (Self::Absent, _) | (_, None | Some(OnMissing::Delete)) => Self::Absent,
            (Self::Hidden, _) | (_, Some(OnMissing::Set(_))) => Self::Hidden,
            (_, Some(OnMissing::Keep)) => Self::Kept,
        }
    }
}

/// What the manifest knows about a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// Whether it has a row.
    pub presence: Presence,
    /// Whether the filter dropped its record, which saves asking again while that is unchanged.
    pub is_filtered: bool,
    /// Its record's fingerprint; for a suspect, the delivery's. Zero matches no record, so the
    /// next run loads it again.
    pub fingerprint: u64,
}

impl Standing {
    /// Whether there is nothing to remember.
    pub fn is_void(self) -> bool {
        !self.presence.has_row() && !self.is_filtered
    }
}

/// How a record counts in the run's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// It is no record: the key vanished, or the entry only restates the manifest.
    #[default]
    None,
    /// It makes a new row.
    Inserted,
    /// It changes its row or its children.
    Updated,
    /// Its rows are stored already.
    Unchanged,
    /// The filter drops it.
    Filtered,
    /// It cannot be loaded.
    Rejected,
    /// It is no record, and someone else has deleted its row.
    Lost,
}

impl Effect {
    const ALL: [Self; 7] =
        [Self::None, Self::Inserted, Self::Updated, Self::Unchanged, Self::Filtered, Self::Rejected, Self::Lost];
}

/// What a run did about one key. One form serves staging, the manifest and the index's queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry<'a> {
    /// The key in its stored form; empty if the record was too broken to show one.
    pub key: &'a str,
    /// The record's place in the delivery. Vanished keys are numbered after the last record.
    pub number: u32,
    /// The line on which the record starts.
    pub line: u32,
    /// How many more records a broken one may have swallowed.
    pub swallowed: u32,
    /// How the record counts.
    pub effect: Effect,
    /// Whether the key had a row.
    pub before: Presence,
    /// The key's new standing; `None` leaves the old one.
    pub after: Option<Standing>,
    /// The columns in which a value becomes NULL, counted through the parent's and then each child's.
    pub nulled: Vec<u16>,
    /// What the stored row held in the `search.id` column, or empty.
    pub old_id: &'a str,
    /// Whether another record may take one of its children, even if its own rows stay.
    pub may_lose_children: bool,
}

impl Entry<'_> {
    /// Whether the key has a row afterwards.
    pub fn presence(&self) -> Presence {
        self.after.map_or(self.before, |after| after.presence)
    }

    /// Whether the key's document must be written or removed.
    pub fn needs_sync(&self) -> bool {
        matches!(self.effect, Effect::Inserted | Effect::Updated)
            || self.before.is_indexed() != self.presence().is_indexed()
            || (self.may_lose_children && self.before.is_indexed())
    }
}

/// Packed entries.
#[derive(Clone, Debug, Default)]
pub struct Block(Vec<u8>);

impl Block {
    /// Takes back what [`Block::compress`] gave.
    pub fn decompress(bytes: &[u8]) -> Result<Self> {
        let unpacked = lz4_flex::block::decompress_size_prepended(bytes);
        unpacked.map(Self).map_err(|error| Error::setup(format!("a block in the ledger is damaged: {error}")))
    }

    /// The stored form.
    pub fn compress(&self) -> Vec<u8> {
        lz4_flex::block::compress_prepend_size(&self.0)
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its size in memory.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// Appends an entry.
    pub fn push(&mut self, entry: &Entry<'_>) {
        let (out, after) = (&mut self.0, entry.after.unwrap_or_default());
        out.put_u64_le(after.fingerprint);
        [entry.number, entry.line, entry.swallowed].into_iter().for_each(|number| out.put_u32_le(number));
        let flags =
            u8::from(entry.after.is_some()) | u8::from(after.is_filtered) << 1 | u8::from(entry.may_lose_children) << 2;
        out.put_slice(&[entry.effect as u8, entry.before as u8, after.presence as u8, flags]);
        out.put_u16_le(entry.nulled.len() as u16);
        entry.nulled.iter().for_each(|column| out.put_u16_le(*column));
        for text in [entry.old_id, entry.key] {
            out.put_u32_le(text.len() as u32);
            out.put_slice(text.as_bytes());
        }
    }

    /// The entries, in order.
    #[inline]
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || read_entry(&mut rest))
    }
}

impl<'a> FromIterator<Entry<'a>> for Block {
    fn from_iter<I: IntoIterator<Item = Entry<'a>>>(entries: I) -> Self {
        let mut block = Self::default();
        entries.into_iter().for_each(|entry| block.push(&entry));
        block
    }
}

// Inlined, it leaves out the fields that its caller does not use.
#[inline(always)]
fn read_entry<'a>(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
    let mut head = rest.split_off(..26)?;
    let fingerprint = head.get_u64_le();
    let (number, line, swallowed) = (head.get_u32_le(), head.get_u32_le(), head.get_u32_le());
    let effect = *Effect::ALL.get(usize::from(head.get_u8()))?;
    let before = *Presence::ALL.get(usize::from(head.get_u8()))?;
    let presence = *Presence::ALL.get(usize::from(head.get_u8()))?;
    let flags = head.get_u8();
    let after = (flags & 1 != 0).then_some(Standing { presence, is_filtered: flags & 2 != 0, fingerprint });
    let nulled = rest.split_off(..2 * usize::from(head.get_u16_le()))?;
    let nulled = nulled.chunks_exact(2).map(|mut column| column.get_u16_le()).collect();
    let mut text = || {
        let length = rest.try_get_u32_le().ok()? as usize;
        if length == 0 { Some("") } else { std::str::from_utf8(rest.split_off(..length)?).ok() }
    };
    let (old_id, key) = (text()?, text()?);
    Some(Entry {
        key,
        number,
        line,
        swallowed,
        effect,
        before,
        after,
        nulled,
        old_id,
        may_lose_children: flags & 4 != 0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_survive_storage() {
        let after = Some(Standing { presence: Presence::Hidden, is_filtered: true, fingerprint: u64::MAX });
        let full = Entry {
            key: "acme\0é",
            number: 7,
            line: 9,
            swallowed: 2,
            effect: Effect::Filtered,
            before: Presence::Suspect,
            after,
            nulled: vec![3, 300],
            old_id: "41",
            may_lose_children: true,
        };
        let entries = [full, Entry::default()];
        let block = Block::decompress(&Block::from_iter(entries.clone()).compress()).unwrap();
        assert!(block.entries().eq(entries));
    }
}

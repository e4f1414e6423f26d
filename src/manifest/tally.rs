//! The totals of a run, added up from its entries.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Effect, Entry, Presence};

/// Where every record went: `read` is the sum of all the others but `deleted` and `kept`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Records in the delivery.
    pub read: u64,
    /// Records that made a new row.
    pub inserted: u64,
    /// Records that changed their row or their children.
    pub updated: u64,
    /// Records that were stored already.
    pub unchanged: u64,
    /// Rows that were deleted, or marked by `on_missing`, because their record vanished.
    pub deleted: u64,
    /// Rows that stay although their record vanished in this delivery.
    pub kept: u64,
    /// Records whose key came again later.
    pub duplicate: u64,
    /// Records that the filter dropped.
    pub filtered: u64,
    /// Records that could not be loaded.
    pub rejected: u64,
}

impl Counts {
    /// The counts of the same delivery when it comes again.
    pub fn again(self) -> Self {
        Self {
            unchanged: self.inserted + self.updated + self.unchanged,
            inserted: 0,
            updated: 0,
            deleted: 0,
            kept: 0,
            ..self
        }
    }
}

/// The counts, and what else the guards and the ledger need to know.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Where the records went.
    pub counts: Counts,
    /// Further records that broken ones may have swallowed.
    pub swallowed: u64,
    /// Per column, the records in which a stored value becomes NULL.
    pub nulled: BTreeMap<u16, u64>,
    /// By how many the feed's rows grow.
    pub row_growth: i64,
    /// By how many the feed's documents grow.
    pub document_growth: i64,
    /// Entries added up.
    pub entries: u64,
    /// Entries whose document must be written or removed.
    pub to_sync: u64,
}

impl Tally {
    /// Starts from what the reader settled by itself.
    pub fn new(counts: Counts) -> Self {
        Self { counts, ..Self::default() }
    }

    /// Adds the entry of a record that is its key's last, or of a vanished key.
    pub fn add(&mut self, entry: &Entry<'_>) {
        let counts = &mut self.counts;
        match entry.effect {
            Effect::None | Effect::Lost => {}
            Effect::Inserted => counts.inserted += 1,
            Effect::Updated => counts.updated += 1,
            Effect::Unchanged => counts.unchanged += 1,
            Effect::Filtered => counts.filtered += 1,
            Effect::Rejected => counts.rejected += 1,
        }
        let (before, after) = (entry.before, entry.presence());
        match after {
            _ if before == after || matches!(entry.effect, Effect::Rejected | Effect::Lost) => {}
            Presence::Absent | Presence::Hidden => counts.deleted += 1,
            Presence::Kept | Presence::Suspect => counts.kept += u64::from(before == Presence::Live),
            Presence::Live => {}
        }
        self.swallowed += u64::from(entry.swallowed);
        entry.nulled.iter().for_each(|column| *self.nulled.entry(*column).or_default() += 1);
        self.row_growth += i64::from(after.has_row()) - i64::from(before.has_row());
        self.document_growth += i64::from(after.is_indexed()) - i64::from(before.is_indexed());
        self.entries += 1;
        self.to_sync += u64::from(entry.needs_sync());
    }
}

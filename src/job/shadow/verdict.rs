//! What `verify` found.

use serde::Serialize;

use super::notes::Difference;

/// Where a difference is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// In the tables, compared with the feed.
    Tables,
    /// In the index, compared with the tables.
    Index,
}

/// How a row or a document is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// It should be there, and is not.
    Missing,
    /// It has other values.
    Differs,
    /// Its record has left the feed, and a run would delete or mark it.
    Vanished,
    /// No delivery made the row, or the document has no row.
    Extra,
}

/// A key whose rows or document are wrong.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Where.
    pub place: Place,
    /// How.
    pub fault: Fault,
    /// The row's key, or the document's id.
    pub key: String,
    /// The columns that differ, or the child table that has rows without a parent.
    pub columns: Vec<String>,
    /// Their values, unless too many records close by differ too.
    pub values: Vec<Difference>,
}

/// How feed, tables and index compare.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// The records in the feed.
    pub records: u64,
    /// The parent rows in the feed's scope.
    pub rows: u64,
    /// The documents in the feed's index, if that was compared.
    pub documents: Option<u64>,
    /// How many keys are wrong, by place and fault.
    pub counts: [[u64; 4]; 2],
    /// The first of each count.
    pub findings: Vec<Finding>,
    /// What is wrong with the tables or the index as a whole.
    pub problems: Vec<String>,
    /// What explains rows or documents that are not as the feed has them, and is no difference.
    pub explained: Explained,
    pub(super) limit: u64,
}

/// What runs have reported, or the spec asks for.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Explained {
    /// Records that cannot be loaded, and leave their rows as they were.
    pub rejected: u64,
    /// Records and deletes that a constraint refused in the last run.
    pub refused: u64,
    /// Rows without a record that `on_missing` keeps or has marked.
    pub kept: u64,
    /// Files that are not in their mirror's store.
    pub unmirrored: u64,
    /// Rows whose document the index refused.
    pub index_rejected: u64,
}

impl Verdict {
    /// How many things are wrong.
    pub fn differences(&self) -> u64 {
        self.counts.as_flattened().iter().sum::<u64>() + self.problems.len() as u64
    }

    /// Counts a difference. If it is among the first of its kind, gives it to be described.
    pub(super) fn add(&mut self, place: Place, fault: Fault, key: impl ToString) -> Option<&mut Finding> {
        let count = &mut self.counts[place as usize][fault as usize];
        *count += 1;
        if *count > self.limit {
            return None;
        }
        self.findings.push(Finding { place, fault, key: key.to_string(), columns: Vec::new(), values: Vec::new() });
        self.findings.last_mut()
    }
}

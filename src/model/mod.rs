//! The data that moves through the pipeline, free of any format or database.

mod key;
mod moment;
mod record;
mod value;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::human::shortened;
pub use key::{Key, Shard};
pub use moment::Moment;
pub use record::{Batch, Cell, CellKind, Cells, Flaw, Record};
pub use value::{Type, Value, trim_decimal};

/// The values of one table row, in the order of the spec's columns.
pub type Row<'a> = Vec<Value<'a>>;

/// Everything that one record becomes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entity<'a> {
    /// The parent row.
    pub row: Row<'a>,
    /// Per child table, its rows by position, with the child's own columns only.
    pub children: Vec<Vec<Row<'a>>>,
}

/// Why a record cannot be loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The column (`child.column` in a child), or empty if the whole record is at fault.
    pub field: String,
    /// The offending text, cut to [`Problem::MAX_VALUE_CHARS`].
    pub value: String,
    /// The cause and, where there is one, the remedy. It omits the value, so causes can be grouped.
    pub reason: String,
}

impl Problem {
    /// How much of an offending value is kept.
    pub const MAX_VALUE_CHARS: usize = 500;

    /// Describes a problem, keeping the start of a long value.
    pub fn new(field: impl Into<String>, value: &str, reason: impl Into<String>) -> Self {
        let value = shortened(value.chars().filter(|&c| c != '\0'), Self::MAX_VALUE_CHARS);
        Self { field: field.into(), value, reason: reason.into().replace('\0', "") }
    }
}

/// A problem and its place in the delivery.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reject {
    /// The file, without credentials or query. Empty if the problem arose outside the feed.
    pub file: String,
    /// The line on which the record starts, from 1.
    pub line: u64,
    /// The record's place in the whole delivery, from 1.
    pub record: u64,
    /// The record's key, where it could be read.
    pub key: Option<String>,
    /// What is wrong.
    #[serde(flatten)]
    pub problem: Problem,
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { field, value, reason } = &self.problem;
        match &self.key {
            Some(key) if self.file.is_empty() => write!(f, "key {key:?}")?,
            _ => write!(f, "{}, line {}", self.file, self.line)?,
        }
        if !field.is_empty() {
            write!(f, ", {field}")?;
        }
        if !value.is_empty() {
            write!(f, " {value:?}")?;
        }
        write!(f, ": {reason}")
    }
}

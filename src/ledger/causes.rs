//! Reads a run's rejects back: grouped by cause, or page by page.

use super::rejects::{read_reject, reject_columns};
use super::{Run, Stage};
use crate::db::Tx;
use crate::error::Result;
use crate::model::Reject;
use crate::params;

/// A reason for rejects in one field, and how often it applied.
#[derive(Clone, Debug)]
pub struct Cause {
    /// Where it arose.
    pub stage: Stage,
    /// The column, or empty if whole records are at fault.
    pub field: String,
    /// The reason.
    pub reason: String,
    /// How many rejects it has.
    pub count: u64,
}

/// The place of a reject within its stage. The default lies before the first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bookmark {
    record: u64,
    next_place: u64,
}

impl Run {
    /// The causes of the rejects in these stages, the commonest first.
    pub async fn causes(&self, tx: &mut Tx<'_>, stages: &[Stage]) -> Result<Vec<Cause>> {
        let query = "SELECT field, reason, COUNT(*) FROM feedmill.rejects WHERE run = ? AND stage = ? \
                     GROUP BY field, reason ORDER BY MIN(record), MIN(place)";
        let mut causes = Vec::new();
        for &stage in stages {
            let rows = tx.fetch(query, params![&self.key, stage.name()]).await?;
            causes.extend(rows.iter().map(|row| Cause {
                stage,
                field: row.text(0).into(),
                reason: row.text(1).into(),
                count: row.number(2),
            }));
        }
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        Ok(causes)
    }

    /// The first rejects with this cause.
    pub async fn examples(&self, tx: &mut Tx<'_>, cause: &Cause, count: u32) -> Result<Vec<Reject>> {
        let query = format!(
            "SELECT {} FROM feedmill.rejects WHERE run = ? AND stage = ? AND field = ? AND reason = ? \
             ORDER BY record, place LIMIT {count}",
            reject_columns()
        );
        let rows = tx.fetch(&query, params![&self.key, cause.stage.name(), &cause.field, &cause.reason]).await?;
        Ok(rows.iter().map(read_reject).collect())
    }

    /// The next rejects of a stage, in the feed's order. It moves the bookmark past them.
    pub async fn rejects(&self, tx: &mut Tx<'_>, stage: Stage, from: &mut Bookmark, count: u32) -> Result<Vec<Reject>> {
        let query = format!(
            "SELECT {}, place FROM feedmill.rejects WHERE run = ? AND stage = ? AND record >= ? \
             AND (record > ? OR place >= ?) ORDER BY record, place LIMIT {count}",
            reject_columns()
        );
        let rows =
            tx.fetch(&query, params![&self.key, stage.name(), from.record, from.record, from.next_place]).await?;
        if let Some(last) = rows.last() {
            *from = Bookmark { record: last.number(0), next_place: last.number(7) + 1 };
        }
        Ok(rows.iter().map(read_reject).collect())
    }
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if !matches!(self.stage, Stage::Record | Stage::Table | Stage::Duplicate) {
            write!(f, "{}: ", self.stage.effect())?;
        }
        write!(f, "{}{}{}", self.field, if self.field.is_empty() { "" } else { ": " }, self.reason)
    }
}

//! Runs as an onlooker sees them.

use std::time::Duration;

use super::{Report, from_json, now};
use crate::db::{Fetched, Param, Tx};
use crate::error::{Error, Kind, Result};
use crate::params;

/// Leaves out the runs of one shard, which say nothing about the whole feed.
pub(super) const IS_WHOLE: &str = "flags NOT LIKE '%--shard%'";

/// A run, past or present.
#[derive(Clone, Debug)]
pub struct Run {
    /// The ledger's own key for it.
    pub key: String,
    /// Its `RUN_ID`.
    pub id: String,
    /// Its flags, as they are typed.
    pub flags: String,
    /// How many tasks it has.
    pub task_count: u64,
    /// When its first task came.
    pub started_at: i64,
    /// When it ended, or when a task last gave up.
    pub outcome_at: Option<i64>,
    /// Whether it has ended for good. Until then, a retry may still mend a failure.
    pub is_over: bool,
    /// Why it failed, or why a task last gave up.
    pub failure: Option<Error>,
    /// What it achieved.
    pub report: Report,
    /// Whether it is so old that its rejects are gone.
    pub is_tidied: bool,
}

impl Run {
    /// The feed's last runs, newest first.
    pub async fn latest(tx: &mut Tx<'_>, feed: &str, count: u32) -> Result<Vec<Self>> {
        Self::select(tx, "feed = ?", params![feed], count).await
    }

    /// The feed's runs that have not ended, newest first.
    pub async fn open(tx: &mut Tx<'_>, feed: &str) -> Result<Vec<Self>> {
        Self::select(tx, "feed = ? AND ended_at IS NULL", params![feed], u32::MAX).await
    }

    /// The run with this `RUN_ID`.
    pub async fn with_id(tx: &mut Tx<'_>, feed: &str, id: &str) -> Result<Option<Self>> {
        Ok(Self::select(tx, "feed = ? AND id = ?", params![feed, id], 1).await?.pop())
    }

    /// The last run that loaded the whole feed.
    pub async fn last_success(tx: &mut Tx<'_>, feed: &str) -> Result<Option<Self>> {
        Ok(Self::select(tx, &format!("feed = ? AND exit_code = 0 AND {IS_WHOLE}"), params![feed], 1).await?.pop())
    }

    /// From its start to its outcome, or to now.
    pub fn duration(&self) -> Duration {
        between(self.started_at, self.outcome_at.unwrap_or_else(now))
    }

    /// The newest `count` rows of `runs AS r` that meet the condition, newest first.
    pub(super) async fn select(
        tx: &mut Tx<'_>,
        condition: &str,
        params: &[Param<'_>],
        count: u32,
    ) -> Result<Vec<Self>> {
        let query = format!(
            "SELECT run, id, flags, task_count, started_at, outcome_at, ended_at, exit_code, message, advice, \
             report, is_tidied FROM feedmill.runs AS r WHERE {condition} ORDER BY seq DESC LIMIT {count}"
        );
        tx.fetch(&query, params).await?.iter().map(Self::read).collect()
    }

    fn read(row: &Fetched) -> Result<Self> {
        Ok(Self {
            key: row.text(0).into(),
            id: row.text(1).into(),
            flags: row.text(2).into(),
            task_count: row.number(3),
            started_at: row.integer(4).unwrap_or_default(),
            outcome_at: row.integer(5),
            is_over: row.integer(6).is_some(),
            failure: recorded_failure(row, 7),
            report: from_json(row.text(10).as_bytes())?,
            is_tidied: row.number(11) == 1,
        })
    }
}

impl Report {
    /// Every count, under its name in the summary.
    pub fn named_counts(&self) -> Vec<(&'static str, u64)> {
        let counts = &self.counts;
        vec![
            ("read", counts.read),
            ("inserted", counts.inserted),
            ("updated", counts.updated),
            ("unchanged", counts.unchanged),
            ("deleted", counts.deleted),
            ("kept", counts.kept),
            ("duplicate", counts.duplicate),
            ("filtered", counts.filtered),
            ("rejected", counts.rejected),
            ("index_rejected", self.index_rejected),
            ("files_copied", self.files_copied),
            ("files_failed", self.files_failed),
        ]
    }
}

/// Reads `exit_code`, `message` and `advice`, from the column `first` on.
pub(super) fn recorded_failure(row: &Fetched, first: usize) -> Option<Error> {
    let code = row.number(first) as u8;
    let advice = row.bytes(first + 2).map(|_| row.text(first + 2).into());
    (code != 0).then(|| Error { advice, ..Error::new(Kind::from_exit_code(code), row.text(first + 1)) })
}

/// The time between two of the ledger's times. They come from several clocks, so it stops at zero.
pub fn between(earlier: i64, later: i64) -> Duration {
    Duration::from_millis((later - earlier).try_into().unwrap_or_default())
}

/// One of the ledger's times as an instant.
pub fn instant(time: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time).unwrap_or_default()
}

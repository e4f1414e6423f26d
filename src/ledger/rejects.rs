//! A run's rejects and duplicates.

use super::Ledger;
use crate::db::{Bulk, Fetched, Tx};
use crate::error::Result;
use crate::model::{Problem, Reject, Value};
use crate::params;

const COLUMNS: [&str; 10] =
    ["run", "stage", "place", "record", "file", "line", "record_key", "field", "value", "reason"];
const PAGE: u32 = 50_000;

/// Where a problem arose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The record could not be normalized or does not fit its columns.
    Record,
    /// A constraint refused the record.
    Table,
    /// A constraint kept a vanished row from being deleted. This is no record, so it is not counted.
    Delete,
    /// A file could not be mirrored, and its record loaded without it. It is not counted either.
    File,
    /// A later record has the same key.
    Duplicate,
    /// The search index refused the row's document.
    Index,
}

impl Stage {
    /// The stages in which something went wrong; a duplicate is only superfluous.
    pub const FAULTS: [Self; 5] = [Self::Record, Self::Table, Self::Delete, Self::File, Self::Index];

    /// What became of the record, for people.
    pub fn effect(self) -> &'static str {
        match self {
            Self::Record | Self::Table => "rejected",
            Self::Delete => "not deleted",
            Self::File => "not mirrored",
            Self::Index => "not indexed",
            Self::Duplicate => "replaced",
        }
    }

    /// Its name in the ledger.
    pub fn name(self) -> &'static str {
        match self {
            Self::Record => "record",
            Self::Table => "table",
            Self::Delete => "delete",
            Self::File => "file",
            Self::Duplicate => "duplicate",
            Self::Index => "index",
        }
    }
}

impl Ledger {
    /// Stores rejects. All those of one record and stage must come in one call.
    pub async fn add_rejects(&self, tx: &mut Tx<'_>, stage: Stage, rejects: &[Reject]) -> Result<()> {
        let mut rows = Bulk::new(tx.dialect(), "feedmill.rejects", &COLUMNS);
        for (place, Reject { file, line, record, key, problem }) in (0_i64..).zip(rejects) {
            rows.push(&[
                self.run.as_str().into(),
                stage.name().into(),
                place.into(),
                (*record as i64).into(),
                file.replace('\0', "").into(),
                (*line as i64).into(),
                key.as_deref().map_or(Value::Null, Value::from),
                problem.field.as_str().into(),
                problem.value.as_str().into(),
                problem.reason.as_str().into(),
            ]);
        }
        tx.insert(rows).await
    }

    /// Stores the rejects of a stage in place of those of an earlier try.
    pub async fn replace_rejects(&self, tx: &mut Tx<'_>, stage: Stage, rejects: &[Reject]) -> Result<()> {
        tx.execute("DELETE FROM feedmill.rejects WHERE run = ? AND stage = ?", params![&self.run, stage.name()])
            .await?;
        self.add_rejects(tx, stage, rejects).await
    }

    /// The first record that could not be loaded, as an example for a message.
    pub async fn first_reject(&self, tx: &mut Tx<'_>) -> Result<Option<Reject>> {
        let query = format!(
            "SELECT {} FROM feedmill.rejects WHERE run = ? AND stage IN (?, ?) ORDER BY record LIMIT 1",
            reject_columns()
        );
        let row = tx.fetch_one(&query, params![&self.run, Stage::Record.name(), Stage::Table.name()]).await?;
        Ok(row.as_ref().map(read_reject))
    }

    /// The places, in order, of the records whose key came again later.
    pub async fn duplicates(&self, tx: &mut Tx<'_>) -> Result<Vec<u32>> {
        let query = format!("{} AND record > ? ORDER BY record LIMIT ?", self.duplicates_query(tx));
        let mut numbers: Vec<u32> = Vec::new();
        loop {
            let page = tx.fetch(&query, params![numbers.last().copied().unwrap_or_default(), PAGE]).await?;
            numbers.extend(page.iter().map(|row| row.number(0) as u32));
            if page.len() < PAGE as usize {
                return Ok(numbers);
            }
        }
    }

    /// A query for the same places.
    pub fn duplicates_query(&self, tx: &Tx<'_>) -> String {
        let run = tx.dialect().literal(&self.run.as_str().into());
        format!("SELECT record FROM feedmill.rejects WHERE run = {run} AND stage = '{}'", Stage::Duplicate.name())
    }

    /// Withdraws the rejects of records that were not their key's last.
    pub async fn withdraw_rejects(&self, tx: &mut Tx<'_>, records: &[u32]) -> Result<()> {
        for records in records.chunks(1000) {
            let records = records.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
            let delete = format!("DELETE FROM feedmill.rejects WHERE run = ? AND stage = ? AND record IN ({records})");
            tx.execute(&delete, params![&self.run, Stage::Record.name()]).await?;
        }
        Ok(())
    }

    /// Takes over the rejects of the run that read the same delivery.
    pub async fn inherit_rejects(&self, tx: &mut Tx<'_>, run: &str) -> Result<()> {
        let (all, rest) = (COLUMNS.join(", "), COLUMNS[1..].join(", "));
        let insert = format!(
            "INSERT INTO feedmill.rejects ({all}) SELECT ?, {rest} FROM feedmill.rejects WHERE run = ? AND stage IN (?, ?)"
        );
        tx.execute(&insert, params![&self.run, run, Stage::Record.name(), Stage::Duplicate.name()]).await.map(drop)
    }
}

/// The keys whose record or delete a constraint refused in a run.
pub async fn refused_keys(tx: &mut Tx<'_>, run: &str) -> Result<Vec<String>> {
    let query = "SELECT record_key FROM feedmill.rejects WHERE run = ? AND stage IN (?, ?)";
    let rows = tx.fetch(query, params![run, Stage::Table.name(), Stage::Delete.name()]).await?;
    Ok(rows.iter().map(|row| row.text(0).into()).collect())
}

/// The columns that [`read_reject`] expects.
pub(super) fn reject_columns() -> String {
    COLUMNS[3..].join(", ")
}

pub(super) fn read_reject(row: &Fetched) -> Reject {
    Reject {
        record: row.number(0),
        file: row.text(1).into(),
        line: row.number(2),
        key: row.bytes(3).map(|_| row.text(3).into()),
        problem: Problem { field: row.text(4).into(), value: row.text(5).into(), reason: row.text(6).into() },
    }
}

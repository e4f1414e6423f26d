//! What the ledger remembers about a feed and about a run, as JSON in their rows.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{IndexState, Ledger};
use crate::db::Tx;
use crate::error::{Error, Result};
use crate::manifest::Counts;
use crate::params;
use crate::source::Facts;

/// What outlasts a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FeedState {
    /// How many times the feed was published.
    pub publish: u64,
    /// The random id of the last publish, which a restored database does not know.
    pub publish_id: String,
    /// The last publish that changed a row or found the tables changed.
    pub changed_at: u64,
    /// Mixed into fingerprints; a new one voids them all.
    pub salt: u64,
    /// The rows that the manifest knows.
    pub rows: u64,
    /// Those of them that belong in the index.
    pub documents: u64,
    /// The child tables that held rows.
    pub filled_children: Vec<String>,
    /// The entries in the manifest's blocks, outdated ones included.
    pub manifest_entries: u64,
    /// How many keys the manifest had when it was last compacted or first published.
    pub compacted_keys: u64,
    /// The publish after which that was.
    pub compacted_at: u64,
    /// Which rows are the feed's.
    pub identity: Option<Identity>,
    /// The last whole delivery that was published.
    pub last: Option<LastDelivery>,
    /// The search index.
    pub index: IndexState,
    /// The rollups, by their tables.
    pub rollups: BTreeMap<String, RollupState>,
}

/// What a rollup was last computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RollupState {
    /// A hash of what the spec said of it.
    pub definition: u64,
    /// The feed's salt at the time.
    pub salt: u64,
    /// The feed's `changed_at` at the time.
    pub changed_at: u64,
    /// The rows that the feed has in its table.
    pub rows: u64,
}

/// Which rows are a feed's. It cannot change once the feed is published.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The parent table.
    pub table: String,
    /// The key's columns, each with its type.
    pub key: Vec<String>,
    /// The constant key columns and their values.
    pub scope: Vec<(String, String)>,
    /// The other tables that the feed writes. Unlike the rest, these may change.
    pub dependents: Vec<String>,
}

impl Identity {
    /// All tables that the feed writes.
    pub fn tables(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.table).chain(&self.dependents)
    }
}

/// A published delivery.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LastDelivery {
    /// The run that holds its rejects.
    pub run: String,
    /// What its files looked like.
    pub facts: Facts,
    /// Where its records went.
    pub counts: Counts,
    /// A hash of the spec and the tables' columns, if reading the same files again would change nothing.
    pub settled_under: Option<u64>,
}

/// What a run has achieved so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Where the records went or, if a guard refused the delivery, would have gone.
    pub counts: Counts,
    /// Whether the tables hold the delivery.
    pub is_published: bool,
    /// Whether the source was unchanged, and so not downloaded.
    pub is_source_unchanged: bool,
    /// The files that were mirrored.
    pub files_copied: u64,
    /// The files that could not be.
    pub files_failed: u64,
    /// The rows that have no document, because the index refused it in this run or an earlier one.
    pub index_rejected: u64,
    /// Whether the run has begun to replace the index.
    pub is_rebuilt: bool,
}

/// A feed's state and the current run's report.
#[derive(Clone, Debug)]
pub struct Books {
    /// The feed's state.
    pub feed: FeedState,
    /// The run's report.
    pub run: Report,
}

impl FeedState {
    /// How many entries the manifest has gained since each key had just one.
    pub fn later_entries(&self) -> u64 {
        self.manifest_entries - self.compacted_keys
    }

    /// The state of every feed in the ledger, by name.
    pub async fn all(tx: &mut Tx<'_>) -> Result<Vec<(String, Self)>> {
        let rows = tx.fetch("SELECT name, state FROM feedmill.feeds ORDER BY name", &[]).await?;
        rows.iter().map(|row| Ok((row.text(0).into(), from_json(row.text(1).as_bytes())?))).collect()
    }
}

impl Ledger {
    /// Reads the books. To change them, read them behind the fence.
    pub async fn books(&self, tx: &mut Tx<'_>) -> Result<Books> {
        let query = "SELECT state, report FROM feedmill.runs JOIN feedmill.feeds ON name = feed WHERE run = ?";
        let row = tx.fetch_one(query, params![&self.run]).await?.ok_or_else(|| self.gone())?;
        Ok(Books { feed: from_json(row.text(0).as_bytes())?, run: from_json(row.text(1).as_bytes())? })
    }

    /// Writes the books, behind the fence.
    pub async fn save(&self, tx: &mut Tx<'_>, books: &Books) -> Result<()> {
        let (state, report) = (to_json(&books.feed), to_json(&books.run));
        tx.execute("UPDATE feedmill.feeds SET state = ? WHERE name = ?", params![&state, &self.feed]).await?;
        tx.execute("UPDATE feedmill.runs SET report = ? WHERE run = ?", params![&report, &self.run]).await.map(drop)
    }
}

/// The ledger's form of a value.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the ledger's types have only text as map keys")
}

/// Takes back what [`to_json`] gave.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Error::setup(format!("a row in the ledger is damaged: {error}")))
}

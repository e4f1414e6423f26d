//! A validated spec, in the form that the pipeline uses.

use std::path::PathBuf;

use serde::Serialize;

use super::{Each, Expression, Fields, Recipe, Source};
use crate::model::{Type, Value};

/// One feed.
#[derive(Clone)]
pub struct Spec {
    /// The feed's name in the ledger: letters, digits, `_`, `-` and `.`, at most 63 bytes.
    pub name: String,
    /// Where the feed is and how it is laid out.
    pub source: Source,
    /// What the reader extracts from each record.
    pub fields: Fields,
    /// The condition that a record must meet.
    pub filter: Option<Expression>,
    /// The parent table.
    pub table: Table,
    /// The child tables.
    pub children: Vec<Child>,
    /// Whether feedmill makes and extends the tables.
    pub create: bool,
    /// Whether to keep `created_at` and `updated_at`.
    pub timestamps: bool,
    /// The limits beyond which a delivery is refused.
    pub guards: Guards,
    /// The tables derived from the parent table.
    pub rollups: Vec<Rollup>,
    /// The search index, if there is one.
    pub search: Option<Search>,
    /// A hash of all that shapes rows, and of the normalization version. It seeds fingerprints,
    /// so it leaves out the URL, headers, guards, `on_missing`, rollups and `search`.
    pub shape: u64,
    /// A hash of all that the tasks of one run must agree on. It leaves out the source's
    /// headers, credentials and query, which may be renewed between retries.
    pub digest: u64,
}

/// A table's name, perhaps within a schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
pub struct TableName {
    /// The schema, if the spec names one.
    pub schema: Option<String>,
    /// The table.
    pub name: String,
}

impl std::fmt::Display for TableName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// What parent and child tables have in common.
#[derive(Clone, Debug)]
pub struct Table {
    /// Its name.
    pub name: TableName,
    /// The spec's columns, in the spec's order.
    pub columns: Vec<Column>,
    /// The key, as indexes into `columns`. Only a child's may be empty.
    pub key: Vec<usize>,
    /// What becomes of a row that the feed no longer holds; `None` if the spec does not say.
    pub on_missing: Option<OnMissing>,
}

/// One column.
#[derive(Clone, Debug)]
pub struct Column {
    /// Its name in the table.
    pub name: String,
    /// The type that normalization gives it. With `lookup`, that of the value looked up.
    pub kind: Type,
    /// Whether NULL rejects the record. True for key columns.
    pub required: bool,
    /// The normalized `value`, if the column is the same in every row.
    pub constant: Option<Value<'static>>,
    /// Set if the column stores the id of another table's row. Never on a parent's key column.
    pub lookup: Option<Lookup>,
    /// Set if the column stores the path of a copied file. Only on text columns outside keys.
    pub mirror: Option<Mirror>,
    /// How the value is made from the record.
    pub recipe: Recipe,
}

/// A child table.
#[derive(Clone, Debug)]
pub struct Child {
    /// Its name and its own columns.
    pub table: Table,
    /// Pairs of a column of this table and the parent's column that it holds. The latter are
    /// either the parent's key columns in key order, or one column that the spec lacks, as `id`.
    pub parent: Vec<(String, String)>,
    /// Whether the table has a `position` column.
    pub position: bool,
    /// What makes its rows.
    pub each: Each,
}

/// What becomes of a row that the feed no longer holds.
#[derive(Clone, Debug, PartialEq)]
pub enum OnMissing {
    /// It is deleted.
    Delete,
    /// It stays as it is.
    Keep,
    /// These columns are set. For a column of the spec, the value has that column's type.
    Set(Vec<(String, Value<'static>)>),
}

/// How a value becomes the id of another table's row.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// The other table.
    pub table: TableName,
    /// Its column that holds the value.
    pub by: String,
    /// What to do if no row holds it.
    pub missing: LookupMissing,
}

/// What to do about a value that the other table lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LookupMissing {
    /// Add a row for it.
    Create,
    /// Reject the record.
    Reject,
    /// Store NULL.
    Null,
}

/// Where the files at a column's URLs are copied.
#[derive(Clone, Debug)]
pub struct Mirror {
    /// A bucket URL, or the absolute path of a folder.
    pub to: String,
    /// The largest file, in bytes.
    pub max_size: u64,
    /// Hosts that may be at private addresses.
    pub allow_hosts: Vec<String>,
    /// The most requests that the whole Job has open to one host.
    pub per_host: u32,
}

/// The limits beyond which a delivery is refused.
#[derive(Clone, Copy, Debug)]
pub struct Guards {
    /// Stored rows that vanish.
    pub max_deleted: Limit,
    /// Records that are rejected.
    pub max_rejected: Limit,
    /// Stored values of one column that become NULL.
    pub max_nulled: Limit,
}

/// A share or a count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// So many in a hundred, but always at least ten records.
    Percent(f64),
    /// So many records.
    Count(u64),
}

impl Limit {
    /// How many out of `total` may pass.
    pub fn of(self, total: u64) -> u64 {
        match self {
            Self::Percent(percent) => ((total as f64 * percent / 100.0) as u64).max(10),
            Self::Count(count) => count,
        }
    }
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}

/// A table derived from the parent table. Columns are indexes into the parent's.
#[derive(Clone, Debug)]
pub struct Rollup {
    /// Its name.
    pub table: TableName,
    /// What it groups by.
    pub by: Vec<Dimension>,
    /// Whether every subset of `by` is a group too.
    pub combinations: bool,
    /// The zone in which time buckets begin and end.
    pub timezone: jiff::tz::TimeZone,
    /// What it holds per group.
    pub content: RollupContent,
}

/// One thing that a rollup groups by.
#[derive(Clone, Debug)]
pub struct Dimension {
    /// Its column's name in the rollup.
    pub name: String,
    /// The parent's column.
    pub column: usize,
    /// The span of time that makes one group.
    pub bucket: Option<Bucket>,
}

/// A span of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bucket {
    /// An hour.
    Hour,
    /// A calendar day.
    Day,
    /// A calendar month.
    Month,
}

/// What a rollup holds per group.
#[derive(Clone, Debug)]
pub enum RollupContent {
    /// The first rows.
    Top {
        /// How many.
        count: u32,
        /// The columns to order by, each with whether it descends.
        order: Vec<(usize, bool)>,
    },
    /// Named figures.
    Measures(Vec<(String, Measure)>),
}

/// One figure about a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The rows, or those with a value in the column.
    Count(Option<usize>),
    /// The different values.
    CountDistinct(usize),
    /// The sum.
    Sum(usize),
    /// The least value.
    Min(usize),
    /// The greatest value.
    Max(usize),
    /// The mean.
    Avg(usize),
}

/// The search index.
#[derive(Clone, Debug)]
pub struct Search {
    /// The alias that readers query.
    pub index: String,
    /// The column, the spec's or the app's, that gives a document its id instead of the key.
    pub id: Option<String>,
    /// Columns of the app to copy into documents.
    pub include: Vec<String>,
    /// Mappings laid over those derived from the types.
    pub mappings: serde_json::Map<String, serde_json::Value>,
    /// Index settings.
    pub settings: serde_json::Map<String, serde_json::Value>,
}

/// Where a file is.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// An absolute path or glob on this machine.
    Path(PathBuf),
    /// An `http`, `https`, `gs`, `s3` or `az` URL as written, which may hold secrets or a glob.
    Url(String),
}

//! The spec as it is written. The comments here are what editors show, through the JSON Schema.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::yaml::{Entries, ScalarOr, Setting, Text, Texts};
use super::{Format, LookupMissing};
use crate::model::Type;
use crate::text::{Clean, DecimalMark};

/// One feed: where it is, and the tables and the search index that it becomes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "feedmill feed spec")]
pub struct Feed {
    /// The feed's name in the ledger and in logs.
    pub name: Text,
    /// Where the feed is and how it is laid out.
    pub source: Source,
    /// The table that gets one row per record, perhaps as schema.table.
    pub table: Text,
    /// The columns that identify a record.
    pub key: Texts,
    /// A CEL condition. Records for which it is false count as vanished.
    pub filter: Option<Text>,
    /// The table's columns, by name.
    pub columns: Entries<Option<Column>>,
    /// Tables that get one row per repeated part of a record, by name.
    #[serde(default)]
    pub children: Entries<Child>,
    /// Whether feedmill makes and extends the tables. Default: true.
    pub create: Option<Setting<bool>>,
    /// Whether to keep created_at and updated_at. Default: false.
    pub timestamps: Option<Setting<bool>>,
    /// What becomes of a row that the feed no longer holds. Default: delete.
    #[schemars(with = "Option<OnMissing>")]
    pub on_missing: Option<ScalarOr<Set>>,
    /// The limits beyond which a delivery is refused.
    pub guards: Option<Guards>,
    /// Tables derived from this one, by name.
    #[serde(default)]
    pub rollups: Entries<Rollup>,
    /// The search index.
    pub search: Option<Search>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// A path, a glob, or an http, https, gs, s3 or az URL; or a list of them.
    #[serde(default, skip_serializing)]
    #[schemars(!skip_serializing)]
    pub url: Texts,
    /// HTTP request headers.
    #[serde(default, skip_serializing)]
    #[schemars(!skip_serializing)]
    pub headers: Entries<Text>,
    /// The syntax. Default: from the file's name, under .gz, .zst or .zip.
    pub format: Option<Setting<Format>>,
    /// A glob of the files to read in a zip. Default: its only file.
    pub member: Option<Text>,
    /// A WHATWG label, such as shift_jis or windows-1252. Default: UTF-8 or XML's declaration. A BOM wins.
    pub encoding: Option<Text>,
    /// The character between fields. Default: whichever of , ; tab | yields the spec's fields.
    pub delimiter: Option<Text>,
    /// False if quotes are plain text.
    pub quoting: Option<Setting<bool>>,
    /// The names of the fields, for a file with no header.
    pub fields: Option<Texts>,
    /// The XML element that is a record, or the path to the JSON array of them.
    pub records: Option<Text>,
    /// The field whose value makes adjacent rows one record.
    pub group_by: Option<Text>,
    /// A bucket or folder that keeps each delivery as received.
    #[serde(skip_serializing)]
    #[schemars(!skip_serializing)]
    pub archive: Option<Text>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// A header, or a path in JSON and XML; of a list, the first that has a value. Default: the column's name.
    pub from: Option<Texts>,
    /// The same value for every row.
    pub value: Option<Text>,
    /// A CEL expression that makes the value.
    pub expr: Option<Text>,
    /// False keeps white space at both ends.
    pub trim: Option<Setting<bool>>,
    /// Values that stand for none.
    #[serde(default)]
    pub null_if: Texts,
    /// A regular expression. Its first group, or else its match, becomes the value.
    pub extract: Option<Text>,
    /// Ways to tidy the text, applied in order.
    #[serde(default)]
    #[schemars(with = "OneOrMany<Clean>")]
    pub clean: Texts,
    /// Replacements for whole values. Other values pass.
    #[serde(default)]
    pub map: Entries<Option<Text>>,
    /// The value instead of NULL.
    pub default: Option<Text>,
    /// The type. Default: text.
    #[serde(rename = "type")]
    pub kind: Option<Setting<Type>>,
    /// What parts a number from its fraction. Default: a point.
    pub decimal_mark: Option<Setting<DecimalMark>>,
    /// A strptime pattern such as "%d/%m/%Y %H:%M", or epoch_millis.
    pub format: Option<Text>,
    /// The zone of times that state none, such as Europe/Berlin.
    pub timezone: Option<Text>,
    /// Whether NULL rejects the record. Key columns are always required.
    pub required: Option<Setting<bool>>,
    /// Stores the id of the row of another table that holds the value.
    pub lookup: Option<Lookup>,
    /// Copies the file at the column's URL and stores its path.
    pub mirror: Option<Mirror>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// The other table.
    pub table: Text,
    /// Its column that holds the value.
    pub by: Text,
    /// What to do if no row holds it. Default: reject.
    // A bare `null` is a choice here, so it must not read as an absent key.
    #[serde(default, deserialize_with = "present")]
    #[schemars(with = "Option<Setting<LookupMissing>>")]
    pub missing: Option<Setting<LookupMissing>>,
}

fn present<'de, T: Deserialize<'de>, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mirror {
    /// A gs, s3 or az bucket URL, or a folder.
    pub to: Text,
    /// The largest file, such as 500kB. Default: 20MB.
    pub max_size: Option<Text>,
    /// Hosts that may be at private addresses.
    #[serde(default)]
    pub allow_hosts: Texts,
    /// The most requests that the whole Job has open to one host. Default: 256.
    pub per_host: Option<Setting<NonZeroU32>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Child {
    /// What one row is made from.
    pub each: Each,
    /// The columns that point at the parent, each with the parent's column. Default: the parent's key.
    #[serde(default)]
    pub parent: Entries<Text>,
    /// The columns that identify a row within its parent, so that rows are merged in place.
    #[serde(default)]
    pub key: Texts,
    /// Whether the table has a position column, counted from 1. Default: true.
    pub position: Option<Setting<bool>>,
    /// The table's own columns, by name. Paths start at the element, which is `.`.
    pub columns: Entries<Option<Column>>,
    /// With a key: what becomes of a row that its record no longer holds. Default: delete.
    #[schemars(with = "Option<OnMissing>")]
    pub on_missing: Option<ScalarOr<Set>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Each {
    /// The field to split or, without split, a JSON array or repeated XML elements.
    pub from: Option<Texts>,
    /// Fields that make one row each.
    pub columns: Option<Texts>,
    /// True for the rows of a group, with source.group_by.
    pub rows: Option<Setting<bool>>,
    /// The text between the parts of a field.
    pub split: Option<Text>,
    /// Paths from the element. An element that lacks a value at one of them is skipped.
    #[serde(default)]
    pub require: Texts,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// The columns to set, with their values.
    pub set: Entries<Json>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Guards {
    /// Stored rows that may vanish: a share such as 20%, or a count. Default: 20%.
    pub max_deleted: Option<Text>,
    /// Records that may be rejected. Default: 1%.
    pub max_rejected: Option<Text>,
    /// Stored values of one column that may become NULL. Default: 20%.
    pub max_nulled: Option<Text>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollup {
    /// What to group by: columns, or hour(column), day(column) and month(column).
    #[serde(default)]
    pub by: Texts,
    /// Whether every subset of `by` is a group too. Default: false.
    pub combinations: Option<Setting<bool>>,
    /// The zone in which hours, days and months begin. Default: UTC.
    pub timezone: Option<Text>,
    /// How many rows to rank in each group.
    pub top: Option<Setting<NonZeroU32>>,
    /// With top: the columns to rank by, each perhaps followed by desc.
    #[serde(default)]
    pub order: Texts,
    /// Figures by name: count, count(column), count(distinct column), sum, min, max or avg(column).
    #[serde(default)]
    pub measures: Entries<Text>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// The alias that readers query.
    pub index: Text,
    /// The column that gives a document its id. Default: the key.
    pub id: Option<Text>,
    /// Columns of the app to copy into documents.
    #[serde(default)]
    pub include: Texts,
    /// Mappings, laid over those derived from the types.
    #[serde(default)]
    pub mappings: Entries<Json>,
    /// Index settings.
    #[serde(default)]
    pub settings: Entries<Json>,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only describes a shape to editors")]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
#[expect(dead_code, reason = "it only describes a shape to editors")]
enum OnMissing {
    /// The row is deleted.
    Delete,
    /// The row stays as it is.
    Keep,
    /// These columns are set, and the row leaves the index.
    Set(Entries<Json>),
}

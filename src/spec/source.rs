//! The part of a spec that the readers follow.

use super::Location;

/// Where a feed is and how it is laid out. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Source {
    /// The files, or globs of them, in order.
    pub urls: Vec<Location>,
    /// HTTP request headers.
    pub headers: Vec<(String, String)>,
    /// The format; `None` takes it from each file's name.
    pub format: Option<Format>,
    /// Which files of a zip to read.
    pub member: Option<glob::Pattern>,
    /// The encoding, unless a byte order mark says otherwise.
    pub encoding: Option<&'static encoding_rs::Encoding>,
    /// The separator of CSV fields; `None` takes the one that yields the spec's fields.
    pub delimiter: Option<u8>,
    /// Whether quotes in CSV are syntax; `None` means yes.
    pub quoting: Option<bool>,
    /// The names of the fields, for a file with no header.
    pub fields: Option<Vec<String>>,
    /// The XML element that is a record, or the path to the JSON array of them.
    pub records: Option<String>,
    /// The field whose value makes adjacent rows one record.
    pub group_by: Option<String>,
    /// A bucket or folder that keeps each delivery as received.
    pub archive: Option<Location>,
}

/// A feed's syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Separated values.
    Csv,
    /// Tab-separated values.
    Tsv,
    /// One JSON object on each line.
    Jsonl,
    /// A JSON array of objects.
    Json,
    /// XML.
    Xml,
}

/// What a reader extracts, which fixes the layout of a [`crate::model::Record`].
///
/// A path is as the spec wrote it: a header in CSV, and steps parted by `.` in JSON and XML.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    /// The paths from the record.
    pub paths: Vec<String>,
    /// Sets of indexes into `paths`. The feed must have at least one path of each set.
    pub needed: Vec<Vec<usize>>,
    /// The repeated parts of the record.
    pub lists: Vec<List>,
}

/// A repeated part of a record.
#[derive(Clone, Debug)]
pub struct List {
    /// The path of a JSON array or of repeated XML elements; `None` for the rows of a group.
    pub from: Option<String>,
    /// The paths from each element; `.` is the element itself.
    pub paths: Vec<String>,
    /// Sets of indexes into `paths`, as in [`Fields::needed`].
    pub needed: Vec<Vec<usize>>,
}

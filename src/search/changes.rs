//! Writes and removals of documents, encoded once in the bulk API's format.

use std::io::Write;
use std::ops::Range;

use crate::model::Problem;

/// One longer id would fail a whole bulk request.
const MAX_ID_BYTES: usize = 512;

/// Writes and removals that have one version.
#[derive(Debug)]
pub struct Changes {
    pub(super) version: u64,
    /// How the action lines of writes and of removals end.
    endings: [String; 2],
    pub(super) lines: Vec<u8>,
    pub(super) items: Vec<Item>,
}

/// Where one change is among the lines.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub lines: Range<usize>,
    /// The id, as a JSON string.
    pub id: Range<usize>,
    /// `None` for a removal.
    pub document: Option<Range<usize>>,
}

impl Changes {
    /// No changes yet, with room for `capacity` bytes.
    ///
    /// A write replaces a document of its own version, so repeating it succeeds. A removal needs
    /// an older one, so when an id passes from one row to another, the write wins in any order.
    pub fn new(version: u64, capacity: usize) -> Self {
        let ending = |rule| format!(",\"version\":{version},\"version_type\":\"{rule}\"}}}}\n");
        let endings = ["external_gte", "external"].map(ending);
        Self { version, endings, lines: Vec::with_capacity(capacity), items: Vec::new() }
    }

    /// How many changes there are, which is also the place of the next.
    pub fn count(&self) -> usize {
        self.items.len()
    }

    /// Their encoded size.
    pub fn bytes(&self) -> usize {
        self.lines.len()
    }

    /// Adds the document that `write` appends.
    pub fn put(&mut self, id: &str, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), Problem> {
        check_id(id)?;
        let mut item = self.action("index", id, 0);
        write(&mut self.lines);
        // An app's `json` column keeps the line breaks between its tokens.
        if let Some(at) = memchr::memchr(b'\n', &self.lines[item.lines.end..]) {
            self.lines[item.lines.end..]
                .iter_mut()
                .skip(at)
                .filter(|byte| **byte == b'\n')
                .for_each(|byte| *byte = b' ');
        }
        item.document = Some(item.lines.end..self.lines.len());
        self.lines.push(b'\n');
        item.lines.end = self.lines.len();
        self.items.push(item);
        Ok(())
    }

    /// Adds a removal, unless no document can have this id.
    pub fn remove(&mut self, id: &str) {
        if check_id(id).is_ok() {
            let item = self.action("delete", id, 1);
            self.items.push(item);
        }
    }

    fn action(&mut self, verb: &str, id: &str, ending: usize) -> Item {
        let start = self.lines.len();
        write!(self.lines, "{{\"{verb}\":{{\"_id\":").expect("a Vec takes any bytes");
        let id_start = self.lines.len();
        serde_json::to_writer(&mut self.lines, id).expect("a Vec takes any bytes");
        let id = id_start..self.lines.len();
        self.lines.extend_from_slice(self.endings[ending].as_bytes());
        Item { lines: start..self.lines.len(), id, document: None }
    }
}

fn check_id(id: &str) -> Result<(), Problem> {
    match id.len() {
        0 => Err(Problem::new("_id", "", "the document has no id; fill the column that search.id names")),
        1..=MAX_ID_BYTES => Ok(()),
        _ => Err(Problem::new("_id", id, "a document's id may have 512 bytes; name a shorter one with search.id")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_stays_text_and_a_long_one_never_travels() {
        let mut changes = Changes::new(7, 0);
        changes.put("a\"}}\n{", |out| out.extend_from_slice(b"{\n}")).unwrap();
        assert_eq!(changes.put(&"x".repeat(513), |_| unreachable!()).unwrap_err().field, "_id");
        changes.remove(&"x".repeat(513));
        changes.remove("b");
        let expected = [
            r#"{"index":{"_id":"a\"}}\n{","version":7,"version_type":"external_gte"}}"#,
            "{ }",
            r#"{"delete":{"_id":"b","version":7,"version_type":"external"}}"#,
            "",
        ];
        assert_eq!(str::from_utf8(&changes.lines).unwrap(), expected.join("\n"));
        assert_eq!(changes.count(), 2);
    }
}

//! Raw records, packed so that a batch is one allocation and travels as it is.
//!
//! A record's body holds one cell per path in [`crate::spec::Fields::paths`]. Then, for each of
//! its lists, come a count and that many elements, each with one cell per path of the list.
//! An absent field, like JSON's `null`, is an empty cell.

/// How a cell's bytes are to be read. They ought to be UTF-8, but nothing has checked that yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CellKind {
    /// Text, with the format's quoting and escapes undone.
    #[default]
    Text,
    /// A JSON number, boolean, array or object, as it was written.
    Json,
    /// Text of a flawed record that may belong to another field.
    Doubtful,
    /// The text of a JSON string, which a `json` column must not take for a number.
    JsonString,
}

/// One field of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cell<'a> {
    /// How to read the bytes.
    pub kind: CellKind,
    /// The content.
    pub bytes: &'a [u8],
}

/// Why a record is broken as a whole. Its cells are the reader's best guess, to find its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flaw<'a> {
    /// The cause, worded as [`super::Problem::reason`].
    pub reason: &'a str,
    /// The start of the record's text.
    pub excerpt: &'a str,
    /// How many records it may stand for: above 1, the lines that a stray quote swallowed.
    pub lines: u32,
}

/// One record of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Its place in the whole delivery, from 1.
    pub number: u64,
    /// The line of its file on which it starts, from 1.
    pub line: u64,
    /// Set if the record is broken.
    pub flaw: Option<Flaw<'a>>,
    /// The packed cells: equal for equal content, whatever the order of the file's columns.
    pub body: &'a [u8],
    packed: &'a [u8],
}

impl<'a> Record<'a> {
    /// A cursor at the first cell.
    pub fn cells(&self) -> Cells<'a> {
        Cells(self.body)
    }
}

/// A cursor over a record's body. Past the end it gives empty cells and lists.
#[derive(Clone, Debug)]
pub struct Cells<'a>(&'a [u8]);

impl<'a> Cells<'a> {
    /// Takes the next cell.
    #[inline]
    pub fn cell(&mut self) -> Cell<'a> {
        let head = self.count();
        let kind = match head & 3 {
            0 => CellKind::Text,
            1 => CellKind::Json,
            2 => CellKind::Doubtful,
            _ => CellKind::JsonString,
        };
        Cell { kind, bytes: self.0.split_off(..head >> 2).unwrap_or_default() }
    }

    /// Takes the number of elements of the list that follows.
    #[inline]
    pub fn count(&mut self) -> usize {
        u32::from_le_bytes(self.take()) as usize
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let Some((head, rest)) = self.0.split_first_chunk() else { return [0; N] };
        self.0 = rest;
        *head
    }

    fn text(&mut self) -> &'a str {
        std::str::from_utf8(self.cell().bytes).unwrap_or_default()
    }
}

/// Consecutive records of one file.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The file's name for messages, without credentials or query.
    pub file: String,
    bytes: Vec<u8>,
    size: u64,
}

impl Batch {
    /// An empty batch with room for `capacity` bytes.
    pub fn new(file: impl Into<String>, capacity: usize) -> Self {
        Self { file: file.into(), bytes: Vec::with_capacity(capacity), size: 0 }
    }

    /// Takes back what [`Batch::bytes`] gave.
    pub fn from_bytes(file: String, bytes: Vec<u8>) -> Self {
        let batch = Self { file, bytes, size: 0 };
        Self { size: batch.records().count() as u64, ..batch }
    }

    /// How many records it has.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The packed records.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Appends a record, whose body `fill` writes with [`Batch::cell`] and [`Batch::count`].
    #[inline]
    pub fn push(&mut self, number: u64, line: u64, flaw: Option<Flaw<'_>>, fill: impl FnOnce(&mut Self)) {
        let start = self.bytes.len();
        self.count(0);
        self.bytes.extend_from_slice(&number.to_le_bytes());
        self.bytes.extend_from_slice(&line.to_le_bytes());
        self.count(flaw.map_or(0, |flaw| flaw.lines.max(1) as usize));
        if let Some(flaw) = flaw {
            self.cell(CellKind::Text, flaw.reason.as_bytes());
            self.cell(CellKind::Text, flaw.excerpt.as_bytes());
        }
        fill(self);
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
        self.size += 1;
    }

    /// Appends a cell, of under 1 GiB, to the record being pushed.
    #[inline]
    pub fn cell(&mut self, kind: CellKind, bytes: &[u8]) {
        self.count(bytes.len() << 2 | kind as usize);
        self.bytes.extend_from_slice(bytes);
    }

    /// Starts a list of `elements` in the record being pushed.
    #[inline]
    pub fn count(&mut self, elements: usize) {
        self.bytes.extend_from_slice(&(elements as u32).to_le_bytes());
    }

    /// Appends a record of another batch.
    pub fn copy(&mut self, record: &Record<'_>) {
        self.bytes.extend_from_slice(record.packed);
        self.size += 1;
    }

    /// The records, in order.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut rest = self.bytes.as_slice();
        std::iter::from_fn(move || {
            let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
            let packed = rest.split_off(..length)?;
            let mut cursor = Cells(packed.get(4..)?);
            let number = u64::from_le_bytes(cursor.take());
            let line = u64::from_le_bytes(cursor.take());
            let lines = cursor.count() as u32;
            let flaw = (lines > 0).then(|| Flaw { reason: cursor.text(), excerpt: cursor.text(), lines });
            Some(Record { number, line, flaw, body: cursor.0, packed })
        })
    }
}

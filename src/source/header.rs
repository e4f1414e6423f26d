//! Finds a CSV file's header and separator: the first line and the one that yield the spec's fields.

use csv::ByteRecord;

use super::output::suggestion;
use super::window::{ENCODING_ADVICE, Window, excerpt, is_line_end};
use crate::error::{Error, Result};
use crate::spec::{Fields, Format, Source};
use crate::text::nfkc;

/// The header must be within so many bytes, and so many lines that are not blank.
const SEARCHED_BYTES: usize = 256 << 10;
const SEARCHED_LINES: usize = 100;

/// The separators that need not be stated, the likeliest first.
pub fn delimiters(format: Format) -> [u8; 4] {
    if format == Format::Tsv { *b"\t,;|" } else { *b",;\t|" }
}

/// A parser that leaves headers and field counts to its caller.
pub fn parser(delimiter: u8, quoting: bool) -> csv::ReaderBuilder {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).quoting(quoting).has_headers(false).flexible(true);
    builder
}

pub struct Header {
    pub delimiter: u8,
    pub row: ByteRecord,
    names: Vec<String>,
    folded: Vec<String>,
    /// The offset of the first byte after it.
    end: usize,
}

impl Header {
    /// Reads past the header, which has every field that the spec needs.
    pub fn read(window: &mut Window, format: Format, source: &Source, fields: &Fields) -> Result<Self> {
        window.fill(SEARCHED_BYTES)?;
        let text = window.data();
        let quoting = source.quoting.unwrap_or(true);
        let delimiters = source.delimiter.map_or(delimiters(format).to_vec(), |stated| vec![stated]);
        let lists = fields.lists.iter().filter_map(|list| Some(vec![list.from.as_deref()?]));
        let needed = fields.needed.iter().map(|set| set.iter().map(|&index| fields.paths[index].as_str()).collect());
        let needed: Vec<Vec<&str>> = needed.chain(lists).collect();

        let header = match &source.fields {
            Some(names) => Self::stated(names, text, &delimiters, quoting),
            None => Self::search(text, &delimiters, quoting, &needed),
        };
        if let Some(name) = header.missing(&needed).next() {
            return Err(header.lacks(name, &needed, window, source));
        }
        window.release(header.end);
        Ok(header)
    }

    fn new(delimiter: u8, row: ByteRecord, end: usize) -> Self {
        let tidy = |name| String::from_utf8_lossy(name).trim_matches(is_padding).to_owned();
        let names: Vec<String> = row.iter().map(tidy).collect();
        Self { delimiter, folded: names.iter().map(|name| folded(name)).collect(), names, row, end }
    }

    fn stated(names: &[String], text: &[u8], delimiters: &[u8], quoting: bool) -> Self {
        let fitting_rows = |&delimiter: &u8| {
            let rows = parser(delimiter, quoting).from_reader(text).into_byte_records().take(SEARCHED_LINES);
            rows.flatten().filter(|row| row.len() == names.len()).count()
        };
        let delimiter = delimiters.iter().copied().rev().max_by_key(fitting_rows).unwrap_or(b',');
        Self::new(delimiter, names.iter().collect(), 0)
    }

    /// The header, or else the line that comes closest.
    fn search(text: &[u8], delimiters: &[u8], quoting: bool, needed: &[Vec<&str>]) -> Self {
        let starts = [0].into_iter().chain(memchr::memchr2_iter(b'\n', b'\r', text).map(|end| end + 1));
        let starts = starts.filter(|&start| text.get(start).is_some_and(|&byte| !is_line_end(byte)));
        let mut best = (usize::MAX, 0, Self::new(delimiters[0], ByteRecord::new(), 0));
        // Each line is parsed afresh, so that a stray quote in a title does not swallow the header.
        for start in starts.take(SEARCHED_LINES) {
            for &delimiter in delimiters {
                let (mut parser, mut row) = (parser(delimiter, quoting).from_reader(&text[start..]), ByteRecord::new());
                if parser.read_byte_record(&mut row).is_ok() {
                    let header = Self::new(delimiter, row, start + parser.position().byte() as usize);
                    let missing = header.missing(needed).count();
                    let is_wider =
                        header.names.len() > best.2.names.len() && (start == best.1 || best.2.names.len() < 2);
                    if missing < best.0 || (missing == best.0 && is_wider) {
                        best = (missing, start, header);
                    }
                }
            }
            if best.0 == 0 {
                break;
            }
        }
        best.2
    }

    fn missing<'a>(&self, needed: &[Vec<&'a str>]) -> impl Iterator<Item = &'a str> {
        let is_met = |set: &&Vec<&str>| set.iter().any(|name| self.columns(name).next().is_some());
        needed.iter().filter(move |set| !is_met(set)).filter_map(|set| set.first().copied())
    }

    fn columns(&self, name: &str) -> impl Iterator<Item = usize> {
        let name = folded(name);
        (0..self.names.len()).filter(move |&column| self.folded[column] == name)
    }

    /// The column of this name. Letter case decides only between columns that differ in nothing else.
    pub fn column(&self, name: &str, file: &str) -> Result<Option<usize>> {
        let alike: Vec<usize> = self.columns(name).collect();
        let exact: Vec<usize> = alike.iter().copied().filter(|&column| self.names[column] == name).collect();
        match (&alike[..], &exact[..]) {
            ([], _) => Ok(None),
            ([column], _) | (_, [column]) => Ok(Some(*column)),
            ([first, second, ..], _) => Err(Error::delivery(format!(
                "{file}: columns {} and {} are both named {name:?}",
                first + 1,
                second + 1
            ))
            .advise("Ask the vendor to name them apart.")),
        }
    }

    /// Whether a space follows every separator, and so is part of it.
    pub fn is_spaced(&self) -> bool {
        self.row.len() > 1 && self.row.iter().skip(1).all(|name| name.starts_with(b" "))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    fn lacks(&self, name: &str, needed: &[Vec<&str>], window: &Window, source: &Source) -> Error {
        let is_used = |other: &str| needed.iter().flatten().any(|name| folded(name) == folded(other));
        let others: Vec<&str> = self.names().filter(|other| !is_used(other)).collect();
        if source.fields.is_some() {
            return Error::setup(format!("source.fields lacks {name:?}")).advise(suggestion(name, &others));
        }
        let missing: Vec<String> = self.missing(needed).map(|name| format!("{name:?}")).collect();
        let mut message = format!("{} has no column {}", window.name, missing.join(", "));
        let has_none = missing.len() == needed.len();
        if has_none {
            message += &format!("; it starts {:?}", excerpt(window.data().trim_ascii_start()));
        }
        let advice = if self.row.iter().any(|name| std::str::from_utf8(name).is_err()) {
            format!("Its header is not valid in its encoding (UTF-8 unless stated). {ENCODING_ADVICE}")
        } else if source.encoding.is_some() && !name.is_ascii() && has_none {
            "Check source.encoding: the header may be in another.".to_owned()
        } else if has_none {
            format!("{} Check source.format and source.delimiter too.", suggestion(name, &others))
        } else {
            suggestion(name, &others)
        };
        Error::delivery(message).advise(advice)
    }
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// A name without what saving a file may change: letter case, padding, and the form of its characters.
fn folded(name: &str) -> String {
    nfkc(name.trim_matches(is_padding)).to_lowercase()
}

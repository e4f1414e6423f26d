//! CSV and TSV. The csv crate splits the rows; it forgives any quoting, so that is checked here.

use csv::ByteRecord;

use super::header::{Header, parser};
use super::json_record::Extractor;
use super::output::Output;
use super::paths::Node;
use super::window::{Window, excerpt, is_line_end};
use super::{MAX_RECORD_BYTES, damaged, from_io};
use crate::error::Result;
use crate::model::{CellKind, Flaw};
use crate::spec::{Format, Source};

const QUOTE_ADVICE: &str = "if quotes are plain text in this feed, set source.quoting to false";

pub fn read(window: &mut Window, format: Format, source: &Source, output: &mut Output) -> Result<()> {
    let header = Header::read(window, format, source, &output.fields)?;
    let layout = Layout::new(&header, window.name, output)?;
    let (name, quoting, width) = (window.name, source.quoting.unwrap_or(true), header.row.len());
    let mut parser = parser(header.delimiter, quoting).buffer_capacity(32 << 10).from_reader(window);
    let (mut row, mut position) = (ByteRecord::new(), 0);
    loop {
        let has_row = parser.read_byte_record(&mut row).map_err(|error| match error.kind() {
            csv::ErrorKind::Io(error) => from_io(name, error),
            _ => damaged(name, &error),
        })?;
        let length = (parser.position().byte() - position) as usize;
        position += length as u64;
        let window = &mut **parser.get_mut();
        let blank = window.data()[..length].iter().take_while(|&&byte| is_line_end(byte)).count();
        window.release(blank);
        if !has_row {
            return Ok(());
        }
        let text = &window.data()[..length - blank];
        if text.len() > MAX_RECORD_BYTES {
            return Err(window.too_large());
        }
        // Quotes that are syntax are missing from the fields, so most rows need no search for them.
        let unquoted_length = row.as_slice().len() + row.len() - usize::from(!ends_line(text));
        let has_quotes = text.len() != unquoted_length || ends_line(row.as_slice());
        let stray = match if quoting && has_quotes { check_quotes(text, header.delimiter) } else { Quotes::Sound } {
            Quotes::Sound => None,
            Quotes::Stray(at) => Some(at),
            Quotes::Open(at) => {
                let cause = format!("a quote is still open at the end of the file: {:?}", excerpt(&text[at..]));
                return Err(window
                    .error_at(at, cause)
                    .advise(format!("The file is cut off or broken; {QUOTE_ADVICE}.")));
            }
        };
        let (line, mut lines) = (window.lines.current, window.lines);
        lines.pass(text);
        let is_blank = row.as_slice().trim_ascii_start().is_empty();
        // Files that were joined into one repeat their header.
        let is_header = width > 1 && row.as_slice() == header.row.as_slice() && row == header.row;
        if is_blank || is_header {
        } else if stray.is_none() && row.len() == width {
            layout.push(&row, line, output)?;
        } else {
            let reason = match stray {
                Some(_) => format!("a quote closes in the middle of a field; {QUOTE_ADVICE}"),
                None => format!("expected {width} fields, found {}", row.len()),
            };
            let spanned = lines.current - line + u64::from(!ends_line(text));
            // Rows whose line ends were lost hide their keys just as swallowed lines do.
            let joined = (row.len() - 1) / (width - 1).max(2);
            let flaw = Flaw { reason: &reason, excerpt: &excerpt(text), lines: spanned.max(joined as u64) as u32 };
            // Only the first field cannot have been shifted, and only a separator shows that it is whole.
            let sure = usize::from(row.len() > 1 && stray != Some(0));
            output.values.start_record();
            layout.push_cells(&row, line, Some(flaw), sure, output)?;
        }
        window.release_to(length - blank, lines);
    }
}

fn ends_line(text: &[u8]) -> bool {
    text.last().copied().is_some_and(is_line_end)
}

/// Where the spec's fields are in a row.
struct Layout {
    /// Per path, its column; `usize::MAX` if the file lacks it.
    columns: Vec<usize>,
    /// Per column that holds a JSON array: its index, the list's scope, and the paths from an element.
    lists: Vec<(usize, usize, Node)>,
    is_spaced: bool,
}

impl Layout {
    fn new(header: &Header, file: &str, output: &mut Output) -> Result<Self> {
        let mut layout = Self { columns: Vec::new(), lists: Vec::new(), is_spaced: header.is_spaced() };
        for (path, matched) in output.fields.paths.iter().zip(&mut output.values.scopes[0].matched) {
            let column = header.column(path, file)?;
            *matched |= column.is_some();
            layout.columns.push(column.unwrap_or(usize::MAX));
        }
        for (scope, list) in (1..).zip(&output.fields.lists) {
            if let Some(column) = list.from.as_ref().map(|from| header.column(from, file)).transpose()?.flatten() {
                output.values.scopes[scope].was_found = true;
                layout.lists.push((column, scope, Node::scope(scope, &list.paths)));
            }
        }
        let unused = header.names().filter(|name| !output.fields.paths.iter().any(|path| path == name));
        unused.for_each(|name| output.unused.note(&Node::default(), name));
        output.values.start_record();
        Ok(layout)
    }

    #[inline]
    fn push(&self, row: &ByteRecord, line: u64, output: &mut Output) -> Result<()> {
        if !self.lists.is_empty() {
            output.values.start_record();
        }
        for (column, scope, paths) in &self.lists {
            let cell = row[*column].trim_ascii();
            if !cell.is_empty() && !Extractor::new(output).embedded_list(cell, *scope, paths) {
                let reason = "expected a JSON array in UTF-8; for a list with a separator, set the child's split";
                let flaw = Flaw { reason, excerpt: &excerpt(cell), lines: 1 };
                return self.push_cells(row, line, Some(flaw), usize::MAX, output);
            }
        }
        self.push_cells(row, line, None, usize::MAX, output)
    }

    /// Adds the row, of which the first `sure` fields are where they belong.
    #[inline]
    fn push_cells(
        &self,
        row: &ByteRecord,
        line: u64,
        flaw: Option<Flaw>,
        sure: usize,
        output: &mut Output,
    ) -> Result<()> {
        output.push_with(line, flaw, |values, batch| {
            for &column in &self.columns {
                let is_doubtful = column >= sure && column != usize::MAX;
                let kind = if is_doubtful { CellKind::Doubtful } else { CellKind::Text };
                let field = row.get(column).unwrap_or_default();
                batch.cell(kind, if self.is_spaced { field.strip_prefix(b" ").unwrap_or(field) } else { field });
            }
            values.write(1, row.as_slice(), batch);
        })
    }
}

/// How a row is quoted, with the offset of the opening quote that is at fault.
enum Quotes {
    Sound,
    /// Text follows the closing quote.
    Stray(usize),
    Open(usize),
}

/// Follows the quotes of one row as the parser did: one that does not start a field is text.
fn check_quotes(text: &[u8], delimiter: u8) -> Quotes {
    let mut quotes = memchr::memchr_iter(b'"', text);
    let mut verdict = Quotes::Sound;
    while let Some(opening) = quotes.find(|&at| at == 0 || text[at - 1] == delimiter) {
        let after = loop {
            let Some(at) = quotes.next() else { return Quotes::Open(opening) };
            if text.get(at + 1) != Some(&b'"') {
                break &text[at + 1..];
            }
            quotes.next();
        };
        let next = after.iter().find(|&&byte| byte != b' ' || byte == delimiter);
        if next.is_some_and(|&byte| byte != delimiter && !is_line_end(byte)) && matches!(verdict, Quotes::Sound) {
            verdict = Quotes::Stray(opening);
        }
    }
    verdict
}

//! JSON Lines. A line that does not parse is one broken record.

use std::borrow::Cow;

use super::json_record::{Extractor, cause};
use super::output::Output;
use super::paths::Node;
use super::window::{Window, excerpt};
use crate::error::Result;
use crate::model::Flaw;

pub fn read(window: &mut Window, output: &mut Output) -> Result<()> {
    let root = Node::record(&output.fields);
    loop {
        let (length, has_line_end) = match memchr::memchr2(b'\n', b'\r', window.data()) {
            Some(end) => (end + 1, true),
            None if window.more()? => continue,
            None if window.data().is_empty() => return Ok(()),
            None => (window.data().len(), false),
        };
        let bytes = window.data()[..length].trim_ascii();
        if !bytes.is_empty() {
            read_line(window, bytes, has_line_end, &root, output)?;
        }
        let mut lines = window.lines;
        lines.pass(&window.data()[length.saturating_sub(2)..length]);
        window.release_to(length, lines);
    }
}

fn read_line(window: &Window, bytes: &[u8], has_line_end: bool, root: &Node, output: &mut Output) -> Result<()> {
    let text = simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let mut extractor = Extractor::new(output);
    let parsed = extractor.record(&text, root).map(|length| length == text.len());
    if extractor.is_too_deep {
        return Err(window.too_deep(0));
    }
    let (reason, is_doubtful) = match parsed {
        Err(error) if error.is_eof() && !has_line_end => {
            return Err(window.error("the file ends inside a record").advise("Ask the vendor for a whole file."));
        }
        _ if matches!(text, Cow::Owned(_)) => {
            ("the text is not valid in its encoding; set source.encoding".to_owned(), true)
        }
        Ok(true) => return output.push(window.lines.current, None),
        Ok(false) => ("invalid JSON: more follows the record on its line".to_owned(), true),
        // The members before the fault are sound, unless the last is a number that was cut short.
        Err(error) => (cause(&error), bytes.last().is_some_and(u8::is_ascii_digit) || starts_anew(&text)),
    };
    if is_doubtful {
        output.values.doubt();
    }
    output.push(window.lines.current, Some(Flaw { reason: &reason, excerpt: &excerpt(bytes), lines: 1 }))
}

/// Whether another record begins within this one, whose key would then go unseen.
fn starts_anew(line: &str) -> bool {
    line.split_once(':').is_some_and(|(opening, rest)| rest.contains(opening))
}

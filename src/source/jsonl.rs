//! JSON Lines. A line that does not parse is one broken record.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::mpsc::{SyncSender, sync_channel};

use super::json_record::{Extractor, cause};
use super::output::Output;
use super::paths::Node;
use super::window::{Window, error_on_line, excerpt, too_deep};
use crate::error::{Error, Result};
use crate::model::Flaw;
use crate::text::lossy;

/// The lines that are not blank, of as much text as the window held.
struct Block {
    text: String,
    lines: Vec<Line>,
}

struct Line {
    number: u64,
    /// Its place in the block's text.
    range: Range<usize>,
    is_utf8: bool,
    has_line_end: bool,
}

/// Reading, splitting and checking the text are a quarter of the work, so another thread does them.
pub fn read(window: &mut Window, output: &mut Output) -> Result<()> {
    let (file, root) = (window.name, Node::record(&output.fields));
    std::thread::scope(|scope| {
        let (sender, blocks) = sync_channel(4);
        let splitter = scope.spawn(move || split(window, &sender));
        for Block { text, lines } in blocks {
            lines.iter().try_for_each(|line| parse(file, line, &text[line.range.clone()], &root, output))?;
        }
        splitter.join().map_err(|_| Error::bug("the reader panicked"))?
    })
}

/// Ends early if nobody takes the blocks.
fn split(window: &mut Window, blocks: &SyncSender<Block>) -> Result<()> {
    let mut has_more = true;
    loop {
        let mut block = Block { text: String::with_capacity(window.data().len()), lines: Vec::new() };
        while !window.data().is_empty() {
            let (length, has_line_end) = match memchr::memchr2(b'\n', b'\r', window.data()) {
                Some(end) => (end + 1, true),
                None if has_more => break,
                None => (window.data().len(), false),
            };
            let (text, start) = (lossy(window.data()[..length].trim_ascii()), block.text.len());
            if !text.is_empty() {
                block.text.push_str(&text);
                let (number, is_utf8) = (window.lines.current, matches!(text, Cow::Borrowed(_)));
                block.lines.push(Line { number, range: start..block.text.len(), is_utf8, has_line_end });
            }
            let mut lines = window.lines;
            lines.pass(&window.data()[length.saturating_sub(2)..length]);
            window.release_to(length, lines);
        }
        if blocks.send(block).is_err() || !has_more {
            return Ok(());
        }
        has_more = window.more()?;
    }
}

fn parse(file: &str, line: &Line, text: &str, root: &Node, output: &mut Output) -> Result<()> {
    let mut extractor = Extractor::new(output);
    let parsed = extractor.record(text, root).map(|length| length == text.len());
    if extractor.is_too_deep {
        return Err(error_on_line(file, line.number, too_deep()));
    }
    let (reason, is_doubtful) = match parsed {
        Err(error) if error.is_eof() && !line.has_line_end => {
            let error = error_on_line(file, line.number, "the file ends inside a record");
            return Err(error.advise("Ask the vendor for a whole file."));
        }
        _ if !line.is_utf8 => ("the text is not valid in its encoding; set source.encoding".to_owned(), true),
        Ok(true) => return output.push(line.number, None),
        Ok(false) => ("invalid JSON: more follows the record on its line".to_owned(), true),
        // The members before the fault are sound, unless the last is a number that was cut short.
        Err(error) => (cause(&error), text.ends_with(|last: char| last.is_ascii_digit()) || starts_anew(text)),
    };
    if is_doubtful {
        output.values.doubt();
    }
    output.push(line.number, Some(Flaw { reason: &reason, excerpt: &excerpt(text.as_bytes()), lines: 1 }))
}

/// Whether another record begins within this one, whose key would then go unseen.
fn starts_anew(line: &str) -> bool {
    line.split_once(':').is_some_and(|(opening, rest)| rest.contains(opening))
}

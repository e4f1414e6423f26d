//! JSON Lines. A line that does not parse is one broken record.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::sync_channel;

use super::interrupted;
use super::json_record::{Extractor, cause};
use super::output::Output;
use super::paths::Node;
use super::window::{Window, error_on_line, excerpt, too_deep};
use crate::error::{Error, Result};
use crate::model::{Batch, Flaw};
use crate::text::lossy;

/// The most blocks that wait to be parsed.
const BACKLOG: usize = 4;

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

/// What the second thread hands over, in the file's order.
enum Piece {
    Split(Block),
    Parsed(Batch),
}

/// A second thread reads and splits the text, and parses blocks too while this one is behind.
pub fn read(window: &mut Window, output: &mut Output) -> Result<()> {
    let (file, fields, root) = (window.name, output.fields.clone(), &Node::record(&output.fields));
    let backlog = &AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let (sender, pieces) = sync_channel(4 * BACKLOG);
        let helping = scope.spawn(move || {
            let send = |piece| sender.send(piece).map_err(|_| interrupted());
            let mut sink = |batch| send(Piece::Parsed(batch));
            let (root, mut own) = (&Node::record(&fields), Output::ungrouped(fields, &mut sink));
            own.start_file(file);
            split(window, |block| {
                if backlog.load(Relaxed) < BACKLOG {
                    backlog.fetch_add(1, Relaxed);
                    return send(Piece::Split(block));
                }
                let parsed = block.parse(file, root, &mut own);
                own.flush().and(parsed)
            })?;
            Ok((own.values, own.unused))
        });
        for piece in pieces {
            match piece {
                Piece::Split(block) => {
                    block.parse(file, root, output)?;
                    backlog.fetch_sub(1, Relaxed);
                }
                Piece::Parsed(batch) => output.append(&batch)?,
            }
        }
        let helped: Result<_> = helping.join().map_err(|_| Error::bug("the reader panicked"))?;
        helped.map(|(values, unused)| output.learn(&values, unused))
    })
}

fn split(window: &mut Window, mut take: impl FnMut(Block) -> Result<()>) -> Result<()> {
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
        take(block)?;
        if !has_more {
            return Ok(());
        }
        has_more = window.more()?;
    }
}

impl Block {
    fn parse(&self, file: &str, root: &Node, output: &mut Output) -> Result<()> {
        self.lines.iter().try_for_each(|line| parse(file, line, &self.text[line.range.clone()], root, output))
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
        Ok(true) => return output.push(text, line.number, None),
        Ok(false) => ("invalid JSON: more follows the record on its line".to_owned(), true),
        // The members before the fault are sound, unless the last is a number that was cut short.
        Err(error) => (cause(&error), text.ends_with(|last: char| last.is_ascii_digit()) || starts_anew(text)),
    };
    if is_doubtful {
        output.values.doubt();
    }
    output.push(text, line.number, Some(Flaw { reason: &reason, excerpt: &excerpt(text.as_bytes()), lines: 1 }))
}

/// Whether another record begins within this one, whose key would then go unseen.
fn starts_anew(line: &str) -> bool {
    line.split_once(':').is_some_and(|(opening, rest)| rest.contains(opening))
}

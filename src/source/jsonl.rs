//! JSON Lines. A line that does not parse is one broken record.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::json_record::{Extractor, cause};
use super::output::{BATCH_BYTES, Output};
use super::paths::{Node, Unused};
use super::values::Values;
use super::window::{Window, error_on_line, excerpt, too_deep};
use crate::error::{Error, Result};
use crate::model::{Batch, Flaw};
use crate::spec::Fields;
use crate::text::lossy;

/// The most blocks that are read and not yet handed on.
const BACKLOG: usize = 4;
/// A block ends with the read that takes it beyond this, so that most make one batch.
const BLOCK_BYTES: usize = BATCH_BYTES * 7 / 8;
/// A short line can make a far larger record, so their number is limited too.
const BLOCK_LINES: usize = 4096;

/// Consecutive lines that are not blank, each of which becomes one record.
#[derive(Default)]
struct Block {
    text: Vec<u8>,
    lines: Vec<Line>,
    records_before: u64,
}

struct Line {
    number: u64,
    /// Its place in the block's text.
    range: Range<usize>,
    has_line_end: bool,
}

/// A block's records, and the failure that ended them early.
type Parsed = (Vec<Batch>, Result<()>);

/// The threads take turns to read a block, and each parses its own, so that no text crosses between cores.
pub fn read(window: &mut Window, output: &mut Output) -> Result<()> {
    let (file, (sender, turns)) = (window.name, sync_channel(BACKLOG));
    let splitter = &Mutex::new(Splitter { window, records: output.records(), has_ended: false });
    std::thread::scope(|scope| {
        let start = |sender| {
            let fields = output.fields.clone();
            scope.spawn(move || work(file, fields, splitter, sender))
        };
        let workers = [sender.clone(), sender].map(start);
        for turn in turns {
            let (batches, outcome) = turn.recv().map_err(|_| panicked())?;
            batches.into_iter().try_for_each(|batch| output.append(batch)).and(outcome)?;
        }
        for worker in workers {
            let (values, unused) = worker.join().map_err(|_| panicked())?;
            output.learn(&values, unused);
        }
        Ok(())
    })
}

fn panicked() -> Error {
    Error::bug("the reader panicked")
}

/// Parses blocks until none is left or wanted. Each gets its place in `turns` as it is read.
fn work(
    file: &str,
    fields: Fields,
    splitter: &Mutex<Splitter>,
    turns: SyncSender<Receiver<Parsed>>,
) -> (Values, Unused) {
    let (root, batches) = (Node::record(&fields), RefCell::new(Vec::new()));
    let mut keep = |batch| {
        batches.borrow_mut().push(batch);
        Ok(())
    };
    let mut own = Output::ungrouped(fields, &mut keep);
    own.start_file(file);
    let mut block = Block::default();
    while let Ok(mut splitter) = splitter.lock() {
        let (done, turn) = sync_channel(1);
        if splitter.has_ended || turns.send(turn).is_err() {
            break;
        }
        let split = splitter.fill(&mut block);
        splitter.has_ended |= split.is_err();
        drop(splitter);
        let outcome = block.parse(file, &root, &mut own).and(split);
        let outcome = own.flush().and(outcome);
        done.send((batches.take(), outcome)).unwrap_or_default();
    }
    (own.values, own.unused)
}

struct Splitter<'a, 'w> {
    window: &'a mut Window<'w>,
    /// The records so far, in earlier files too.
    records: u64,
    has_ended: bool,
}

impl Splitter<'_, '_> {
    /// Gives the block the next lines, in place of its own. They are sound even if reading then failed.
    fn fill(&mut self, block: &mut Block) -> Result<()> {
        let window = &mut *self.window;
        block.lines.clear();
        let read = window.fill(BLOCK_BYTES);
        while block.lines.len() < BLOCK_LINES && !self.has_ended {
            let length = match memchr::memchr2(b'\n', b'\r', window.data()) {
                Some(end) => end + 1,
                None if !block.lines.is_empty() || read.is_err() => break,
                None if window.more()? => continue,
                None => {
                    self.has_ended = true;
                    window.data().len()
                }
            };
            let (number, is_blank) = (window.lines.current, window.data()[..length].trim_ascii_start().is_empty());
            let range = window.release_line(length);
            if !is_blank {
                block.lines.push(Line { number, range, has_line_end: !self.has_ended });
            }
        }
        window.swap_buffer(&mut block.text);
        block.records_before = self.records;
        self.records += block.lines.len() as u64;
        read
    }
}

impl Block {
    fn parse(&self, file: &str, root: &Node, output: &mut Output) -> Result<()> {
        output.number_from(self.records_before);
        self.lines.iter().try_for_each(|line| parse(file, line, &self.text[line.range.clone()], root, output))
    }
}

fn parse(file: &str, line: &Line, bytes: &[u8], root: &Node, output: &mut Output) -> Result<()> {
    let decoded = lossy(bytes.trim_ascii());
    let (text, is_utf8) = (&*decoded, matches!(decoded, Cow::Borrowed(_)));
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
        _ if !is_utf8 => ("the text is not valid in its encoding; set source.encoding".to_owned(), true),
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

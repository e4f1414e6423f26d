//! A moving view of a text, which holds the current record whole and knows its line.

use std::fmt::Display;
use std::io::{self, Read};
use std::ops::Range;

use super::unpack::Input;
use super::{MAX_DEPTH, MAX_RECORD_BYTES, from_io};
use crate::error::{Error, Result};
use crate::spec::Format;

/// Small enough to stay in the processor's cache from reading to parsing.
const READ_BYTES: usize = 128 << 10;
const EXCERPT_BYTES: usize = 200;

pub const ENCODING_ADVICE: &str = "Set source.encoding to the file's encoding, such as windows-1252 or shift_jis.";

/// Counts lines that end in LF, CRLF or CR.
#[derive(Clone, Copy)]
pub struct Lines {
    /// The line of the next byte, from 1.
    pub current: u64,
    last_byte: u8,
}

impl Lines {
    #[inline]
    pub fn pass(&mut self, bytes: &[u8]) {
        self.pass_ends(bytes, memchr::memchr2_iter(b'\n', b'\r', bytes));
    }

    #[inline]
    fn pass_ends(&mut self, bytes: &[u8], ends: impl IntoIterator<Item = usize>) {
        for at in ends {
            let before = at.checked_sub(1).map_or(self.last_byte, |at| bytes[at]);
            self.current += u64::from(bytes[at] == b'\r' || before != b'\r');
        }
        self.last_byte = bytes.last().copied().unwrap_or(self.last_byte);
    }
}

pub struct Window<'a> {
    pub name: &'a str,
    /// The place of the first byte of [`Window::data`].
    pub lines: Lines,
    input: Input<'a>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// How much of the data a parser has taken through [`io::BufRead`].
    served: usize,
    has_ended: bool,
}

impl<'a> Window<'a> {
    pub fn new(name: &'a str, input: Input<'a>) -> Self {
        let lines = Lines { current: 1, last_byte: 0 };
        Self { name, lines, input, buffer: Vec::new(), start: 0, end: 0, served: 0, has_ended: false }
    }

    /// What was read and not yet released.
    #[inline]
    pub fn data(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// What a parser has taken and not yet released.
    pub fn served(&self) -> &[u8] {
        &self.data()[..self.served]
    }

    /// Moves past the first `count` bytes of the data.
    #[inline]
    pub fn release(&mut self, count: usize) {
        let mut lines = self.lines;
        lines.pass(&self.data()[..count]);
        self.release_to(count, lines);
    }

    /// The same for a caller that has counted the lines.
    #[inline]
    pub fn release_to(&mut self, count: usize, lines: Lines) {
        self.lines = lines;
        self.start += count;
        self.served = self.served.saturating_sub(count);
    }

    /// The same for bytes of which only the last may end a line. Gives their place in the buffer.
    #[inline]
    pub fn release_line(&mut self, count: usize) -> Range<usize> {
        let (mut lines, line) = (self.lines, &self.data()[..count]);
        lines.pass_ends(line, count.checked_sub(1).filter(|&last| is_line_end(line[last])));
        self.release_to(count, lines);
        self.start - count..self.start
    }

    /// Trades buffers, so that the caller keeps the lines that were just released without a copy.
    pub fn swap_buffer(&mut self, other: &mut Vec<u8>) {
        let held = self.data().len();
        other.resize(other.len().max(held), 0);
        other[..held].copy_from_slice(self.data());
        std::mem::swap(&mut self.buffer, other);
        (self.start, self.end) = (0, held);
    }

    /// Adds to the data, which is all one unfinished record. False at the end of the text.
    pub fn more(&mut self) -> Result<bool> {
        let held = self.end - self.start;
        if held > MAX_RECORD_BYTES {
            return Err(self.too_large());
        }
        // Doubling keeps the work linear for a parser that starts the record anew each time.
        self.fill((held * 2).min(MAX_RECORD_BYTES) + 1)?;
        Ok(self.data().len() > held)
    }

    /// Reads until the data has `wanted` bytes or the text ends.
    pub fn fill(&mut self, wanted: usize) -> Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() < wanted + READ_BYTES {
            // Fresh zeroed memory costs nothing until it is used, which for a small file is never.
            let mut larger = vec![0; wanted + READ_BYTES];
            larger[..self.end].copy_from_slice(self.data());
            self.buffer = larger;
        }
        while self.end < wanted && !self.has_ended {
            let room = &mut self.buffer[self.end..self.end + READ_BYTES];
            let count = self.input.read(room).map_err(|error| from_io(self.name, &error))?;
            self.end += count;
            self.has_ended = count == 0;
        }
        Ok(())
    }

    /// Whether the last byte released ended a line.
    pub fn line_ended(&self) -> bool {
        is_line_end(self.lines.last_byte)
    }

    /// Refuses an empty text, a web page, and UTF-16 that is read as something else.
    pub fn refuse_unless_data(&mut self, format: Format) -> Result<()> {
        self.fill(1024)?;
        let (name, start) = (self.name, self.data().trim_ascii_start());
        let opening = start[..start.len().min(16)].to_ascii_lowercase();
        if start.is_empty() && self.has_ended {
            Err(Error::delivery(format!("{name} is empty")).advise("Ask the vendor for a whole file."))
        } else if [&b"<!doctype html"[..], b"<html"].iter().any(|tag| opening.starts_with(tag)) {
            let format = format!("{format:?}").to_uppercase();
            Err(Error::delivery(format!("{name} is a web page, not {format}; it starts {:?}", excerpt(start)))
                .advise("Check source.url and its credentials."))
        } else if opening.iter().filter(|&&byte| byte == 0).count() >= 6 {
            Err(Error::delivery(format!("{name} is not text, or is UTF-16 with no byte order mark"))
                .advise("For the latter, set source.encoding to utf-16le or utf-16be."))
        } else {
            Ok(())
        }
    }

    /// A bad delivery, at the line `offset` bytes into the data.
    pub fn error_at(&self, offset: usize, cause: impl Display) -> Error {
        let mut lines = self.lines;
        lines.pass(&self.data()[..offset.min(self.data().len())]);
        error_on_line(self.name, lines.current, cause)
    }

    /// The same at the first byte that is not white space.
    pub fn error(&self, cause: impl Display) -> Error {
        self.error_at(self.data().len() - self.data().trim_ascii_start().len(), cause)
    }

    pub fn too_large(&self) -> Error {
        let start = excerpt(self.data().trim_ascii_start());
        self.error(format_args!("a record is larger than {} MiB; it starts {start:?}", MAX_RECORD_BYTES >> 20))
            .advise("Look there for a quote, bracket or tag that never closes.")
    }

    pub fn too_deep(&self, offset: usize) -> Error {
        self.error_at(offset, too_deep())
    }

    pub fn not_utf8(&self, offset: usize) -> Error {
        self.error_at(offset, "the text is not valid in its encoding (UTF-8 unless stated)").advise(ENCODING_ADVICE)
    }
}

/// For parsers that pull. What they take stays in the window until it is released.
impl io::BufRead for Window<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start + self.served == self.end {
            self.more().map_err(io::Error::other)?;
        }
        Ok(&self.buffer[self.start + self.served..self.end])
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.served += count;
    }
}

impl Read for Window<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = io::BufRead::fill_buf(self)?.read(buffer)?;
        self.served += count;
        Ok(count)
    }
}

/// A bad delivery, with its place.
pub fn error_on_line(file: &str, line: u64, cause: impl Display) -> Error {
    Error::delivery(format!("{file}, line {line}: {cause}"))
}

pub fn too_deep() -> String {
    format!("the data is nested more than {MAX_DEPTH} levels deep")
}

#[inline]
pub fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The start of some text, for a message.
pub fn excerpt(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(EXCERPT_BYTES)]);
    match bytes.len() > EXCERPT_BYTES {
        true => format!("{}…", text.trim_end_matches(char::REPLACEMENT_CHARACTER)),
        false => text.trim_end().to_owned(),
    }
}

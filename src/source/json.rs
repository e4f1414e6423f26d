//! One JSON document with an array of records somewhere in it.
//!
//! serde_json parses every value, but only from memory is it fast. So the brackets around the
//! records are followed here, and it is given one record at a time.

use std::collections::BTreeSet;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::MAX_DEPTH;
use super::json_record::{Extractor, cause};
use super::output::{Output, suggestion};
use super::paths::{Node, join, steps};
use super::window::{Window, excerpt};
use crate::error::{Error, Result};
use crate::model::Flaw;

pub fn read(window: &mut Window, records: Option<&str>, output: &mut Output) -> Result<()> {
    let wanted = steps(records.unwrap_or_default()).collect::<Vec<_>>().join(".");
    let root = Node::record(&output.fields);
    let mut walk = Walk { window, output, root, wanted: &wanted, is_found: false, arrays: BTreeSet::new() };
    let start = excerpt(walk.window.data().trim_ascii_start());
    walk.value("", 0)?;
    if walk.peek()?.is_some() {
        return Err(walk
            .window
            .error("more follows the end of the JSON document")
            .advise("If each line is a record, set source.format to jsonl."));
    }
    if walk.is_found {
        return Ok(());
    }
    let arrays: Vec<&str> = walk.arrays.iter().map(String::as_str).collect();
    let (place, advice) = match (wanted.is_empty(), arrays.first()) {
        (true, Some(first)) => ("its root".to_owned(), format!("Set source.records to their path, such as {first:?}.")),
        _ => (format!("{wanted:?}"), suggestion(&wanted, &arrays)),
    };
    let message = format!("{} has no array of records at {place}; it starts {start:?}", walk.window.name);
    Err(Error::delivery(message).advise(advice))
}

struct Walk<'a, 'w, 'o> {
    window: &'a mut Window<'w>,
    output: &'a mut Output<'o>,
    root: Node,
    wanted: &'a str,
    is_found: bool,
    /// The paths of some other arrays, to suggest.
    arrays: BTreeSet<String>,
}

impl Walk<'_, '_, '_> {
    /// Passes one value. The elements of an array on the way to the records share its path.
    fn value(&mut self, path: &str, depth: usize) -> Result<()> {
        if depth >= MAX_DEPTH {
            return Err(self.window.too_deep(0));
        }
        match self.peek()? {
            Some(b'[') if path == self.wanted => {
                self.is_found = true;
                self.sequence(b']', Self::records)
            }
            Some(b'[') => {
                if self.arrays.len() < 100 && !path.is_empty() {
                    self.arrays.insert(path.to_owned());
                }
                self.sequence(b']', |walk| walk.value(path, depth + 1))
            }
            Some(b'{') => self.sequence(b'}', |walk| {
                let name: String = walk.scalar()?;
                walk.expect(b":")?;
                walk.value(&join(path, &name[..name.floor_char_boundary(1024)]), depth + 1)
            }),
            _ => self.scalar::<IgnoredAny>().map(drop),
        }
    }

    /// Passes an opening bracket, the items after it and the `closing` one.
    fn sequence(&mut self, closing: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.window.release(1);
        if self.peek()? == Some(closing) {
            self.window.release(1);
            return Ok(());
        }
        loop {
            item(self)?;
            if self.expect(&[b',', closing])? == closing {
                return Ok(());
            }
        }
    }

    /// Reads one record, and those after it that are whole in the window.
    fn records(&mut self) -> Result<()> {
        if !matches!(self.peek()?, Some(b'{' | b'[')) {
            let line = self.window.lines.current;
            let value: serde_json::Value = self.scalar()?;
            self.output.values.start_record();
            let excerpt = excerpt(value.to_string().as_bytes());
            return self.output.push(
                "",
                line,
                Some(Flaw { reason: "expected a JSON object", excerpt: &excerpt, lines: 1 }),
            );
        }
        loop {
            let data = self.window.data();
            let (text, is_invalid) = valid_start(data);
            let (mut done, mut next, mut lines) = (0, 0, self.window.lines);
            while text[next..].starts_with(['{', '[']) {
                let mut extractor = Extractor::new(self.output);
                let length = match extractor.record(&text[next..], &self.root) {
                    _ if extractor.is_too_deep => return Err(self.window.too_deep(next)),
                    Ok(length) => length,
                    Err(error) if is_at_end(&error, &data[next..text.len()]) => break,
                    Err(error) => return Err(self.invalid(next, &error)),
                };
                lines.pass(&data[done..next]);
                self.output.push(text, lines.current, None)?;
                done = next + length;
                lines.pass(&data[next..done]);
                let Some(rest) = text[done..].trim_ascii_start().strip_prefix(',') else { break };
                next = text.len() - rest.trim_ascii_start().len();
            }
            if done > 0 {
                self.window.release_to(done, lines);
                return Ok(());
            } else if is_invalid {
                return Err(self.window.not_utf8(text.len()));
            } else if !self.window.more()? {
                return Err(self.cut_off());
            }
        }
    }

    fn scalar<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.peek()?;
        let mut has_more = true;
        loop {
            let data = self.window.data();
            let mut values = serde_json::Deserializer::from_slice(data).into_iter();
            match values.next() {
                // A number at the end of the window may go on.
                Some(Ok(value)) if values.byte_offset() < data.len() || !has_more => {
                    self.window.release(values.byte_offset());
                    return Ok(value);
                }
                Some(Err(error)) if !is_at_end(&error, data) => return Err(self.invalid(0, &error)),
                _ if has_more => has_more = self.window.more()?,
                _ => return Err(self.cut_off()),
            }
        }
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            self.window.release(self.window.data().len() - self.window.data().trim_ascii_start().len());
            if !self.window.data().is_empty() || !self.window.more()? {
                return Ok(self.window.data().first().copied());
            }
        }
    }

    fn expect(&mut self, allowed: &[u8]) -> Result<u8> {
        let byte = self.peek()?.ok_or_else(|| self.cut_off())?;
        if !allowed.contains(&byte) {
            let allowed: Vec<String> = allowed.iter().map(|&byte| format!("`{}`", byte as char)).collect();
            let found = excerpt(self.window.data());
            return Err(self.window.error(format!("invalid JSON: expected {} before {found:?}", allowed.join(" or "))));
        }
        self.window.release(1);
        Ok(byte)
    }

    fn invalid(&self, start: usize, error: &serde_json::Error) -> Error {
        let data = self.window.data();
        let at = start + offset(error, &data[start..]);
        let near = excerpt(&data[at.saturating_sub(40).max(start)..]);
        self.window.error_at(at, format!("{}, near {near:?}", cause(error)))
    }

    fn cut_off(&self) -> Error {
        self.window.error("the file ends before its JSON does").advise("Ask the vendor for a whole file.")
    }
}

/// As much of `bytes` as is UTF-8, and whether what follows can never be.
fn valid_start(bytes: &[u8]) -> (&str, bool) {
    match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => (text, false),
        Err(error) => (valid_start(&bytes[..error.valid_up_to()]).0, error.error_len().is_some()),
    }
}

/// How far into `text` the parser got.
fn offset(error: &serde_json::Error, text: &[u8]) -> usize {
    let line_end = error.line().checked_sub(2).and_then(|line| memchr::memchr_iter(b'\n', text).nth(line));
    text.len().min(line_end.map_or(0, |end| end + 1) + error.column())
}

/// Whether more text may mend the error. A number cut after its sign is not reported as an end.
fn is_at_end(error: &serde_json::Error, text: &[u8]) -> bool {
    error.is_eof() || offset(error, text) == text.len()
}

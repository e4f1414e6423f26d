//! Takes the spec's paths out of one JSON record. Values stay as written, so numbers keep every digit.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::MAX_DEPTH;
use super::output::Output;
use super::paths::{Node, Unused};
use super::values::{Target, Values};
use crate::model::CellKind;

type Parsed<T> = serde_json::Result<T>;

pub struct Extractor<'a> {
    values: &'a mut Values,
    unused: &'a mut Unused,
    /// Whether a value was nested beyond the limit.
    pub is_too_deep: bool,
}

impl<'a> Extractor<'a> {
    pub fn new(output: &'a mut Output) -> Self {
        Self { values: &mut output.values, unused: &mut output.unused, is_too_deep: false }
    }

    /// Reads the object or array with which `text` starts, and gives its length.
    pub fn record(&mut self, text: &str, root: &Node) -> Parsed<usize> {
        self.values.start_record();
        let length = self.walk(text, Parts::Members(root))?;
        self.take(root, &text[..length])?;
        Ok(length)
    }

    /// Reads a JSON array that is the text of a field. False if it is none.
    pub fn embedded_list(&mut self, text: &[u8], scope: usize, paths: &Node) -> bool {
        let array = serde_json::from_slice::<&RawValue>(text).map(RawValue::get);
        array.is_ok_and(|array| array.starts_with('[') && !is_too_deep(array) && self.list(array, scope, paths).is_ok())
    }

    /// Passes the object or array with which `text` starts, and gives its length.
    fn walk(&mut self, text: &str, parts: Parts) -> Parsed<usize> {
        let mut parser = serde_json::Deserializer::from_str(text);
        parser.deserialize_any(Walk { extractor: self, text, parts })?;
        Ok(parser.into_iter::<de::IgnoredAny>().byte_offset())
    }

    #[inline]
    fn visit(&mut self, node: Option<&Node>, value: &str) -> Parsed<()> {
        self.is_too_deep |= is_too_deep(value);
        let Some(node) = node else { return Ok(()) };
        self.take(node, value)?;
        if !node.children.is_empty() && value.starts_with(['{', '[']) {
            self.walk(value, Parts::Members(node))?;
        }
        Ok(())
    }

    /// Fills the cells and lists that take this value as a whole.
    #[inline]
    fn take(&mut self, node: &Node, value: &str) -> Parsed<()> {
        for &target in &node.targets {
            match value.as_bytes() {
                b"null" => self.values.set(target, CellKind::Text, b""),
                [b'"', ..] => Text(self.values, target).deserialize(&mut serde_json::Deserializer::from_str(value))?,
                json => self.values.lend(target, CellKind::Json, json),
            }
        }
        node.lists.iter().try_for_each(|(scope, paths)| self.list(value, *scope, paths))
    }

    /// A lone value counts as a list of one, as JSON that was converted from XML has it.
    fn list(&mut self, value: &str, scope: usize, paths: &Node) -> Parsed<()> {
        self.values.scopes[scope].was_found = true;
        self.values.scopes[scope].elements = 0;
        match value {
            "\"\"" => Ok(()),
            _ if value.starts_with('[') => self.walk(value, Parts::Elements(scope, paths)).map(drop),
            _ => self.element(scope, paths, value),
        }
    }

    fn element(&mut self, scope: usize, paths: &Node, value: &str) -> Parsed<()> {
        if value == "null" {
            return Ok(());
        }
        self.values.start_element(scope);
        self.visit(Some(paths), value)
    }
}

/// What the parts of an object or array are to the spec.
#[derive(Clone, Copy)]
enum Parts<'a> {
    /// Steps from this node: an object's by name, an array's by index.
    Members(&'a Node),
    /// The elements of a list, with its scope and the paths from each.
    Elements(usize, &'a Node),
}

struct Walk<'a, 'e> {
    extractor: &'a mut Extractor<'e>,
    text: &'a str,
    parts: Parts<'a>,
}

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl Walk<'_, '_> {
    /// Whether the member's value is a string. The parser cannot look ahead, but a name that it
    /// lends from the text shows where it is.
    #[inline]
    fn is_string(&self, name: &Name) -> bool {
        let Cow::Borrowed(name) = name.0 else { return false };
        let after = &self.text.as_bytes()[name.as_ptr().addr() - self.text.as_ptr().addr() + name.len() + 1..];
        after.iter().find(|byte| !matches!(byte, b':' | b' ')) == Some(&b'"')
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (Parts::Members(parent) | Parts::Elements(_, parent)) = self.parts;
        while let Some(name) = map.next_key::<Name>()? {
            let node = parent.child(&name.0, self.extractor.unused);
            match node.map(|node| (&node.targets[..], &node.lists[..])) {
                // Most of a feed is strings, and so they are scanned once instead of twice.
                Some((&[target], [])) if self.is_string(&name) => {
                    map.next_value_seed(Text(self.extractor.values, target))?
                }
                _ => self.extractor.visit(node, map.next_value::<&RawValue>()?.get()).map_err(de::Error::custom)?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        let (mut index, mut digits) = (0_usize, itoa::Buffer::new());
        while let Some(value) = seq.next_element::<&RawValue>()? {
            let visited = match self.parts {
                Parts::Elements(scope, paths) => self.extractor.element(scope, paths, value.get()),
                Parts::Members(parent) => {
                    let node = parent.child(digits.format(index), self.extractor.unused);
                    self.extractor.visit(node, value.get())
                }
            };
            visited.map_err(de::Error::custom)?;
            index += 1;
        }
        Ok(())
    }
}

/// Puts a string in a cell. It is taken as bytes, so half a surrogate pair spoils only that cell.
struct Text<'a>(&'a mut Values, Target);

impl<'de> DeserializeSeed<'de> for Text<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_bytes(self)
    }
}

impl<'de> Visitor<'de> for Text<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<(), E> {
        self.0.lend(self.1, CellKind::Text, bytes);
        Ok(())
    }

    #[inline]
    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<(), E> {
        self.0.set(self.1, CellKind::Text, bytes);
        Ok(())
    }
}

/// Whether a well-formed member takes its record beyond the limit.
#[inline]
fn is_too_deep(value: &str) -> bool {
    if value.len() < 2 * MAX_DEPTH
        || value.starts_with('"')
        || memchr::memchr2_iter(b'[', b'{', value.as_bytes()).nth(MAX_DEPTH - 1).is_none()
    {
        return false;
    }
    let (mut depth, mut is_in_string, mut is_escaped) = (1, false, false);
    value.bytes().any(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth -= 1,
            _ => {}
        }
        depth > MAX_DEPTH
    })
}

/// The parser's complaint without its position, which is counted from the record.
pub fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    format!("invalid JSON: {}", if error.is_data() { "expected an object" } else { text })
}

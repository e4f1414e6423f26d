//! How a column's value, and a child's elements, are made from a record.

use std::borrow::Cow;

use regex::Regex;

use super::Expression;
use crate::model::{CellKind, Value};
use crate::text::{Clean, Reading, Reason, change, trim};

/// How a column's value is made from the record.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// Where its text comes from.
    pub origin: Origin,
    pub(super) trim: bool,
    pub(super) null_if: Vec<String>,
    pub(super) extract: Option<Regex>,
    pub(super) clean: Vec<Clean>,
    pub(super) map: hashbrown::HashMap<String, Value<'static>>,
    pub(super) default: Value<'static>,
    pub(super) reading: Reading,
}

/// Where a column's text comes from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// The first of these cells that is not blank.
    Cells(Vec<usize>),
    /// An expression.
    Expression(Expression),
    /// Nowhere: the column has a [`super::Column::constant`].
    Constant,
}

/// What makes the rows of a child table.
#[derive(Clone, Debug)]
pub enum Each {
    /// The text of the record's own cells. An element has one cell, itself.
    Text {
        /// Per field, the cells of which the first that is not blank counts.
        fields: Vec<Vec<usize>>,
        /// What parts a field into several elements.
        split: Option<String>,
    },
    /// The next of [`super::Fields::lists`].
    List {
        /// The element's cells that must not be blank.
        require: Vec<usize>,
    },
}

impl Recipe {
    /// Takes text through every step from `trim` to `type`. A refusal holds the text as it then was.
    #[inline]
    pub fn apply<'a>(&'a self, text: Cow<'a, str>, kind: CellKind) -> Result<Value<'a>, (Reason, Cow<'a, str>)> {
        let mut text = self.trimmed(text);
        if self.null_if.iter().any(|placeholder| *placeholder == text) {
            return Ok(self.default.borrowed());
        }
        if let Some(pattern) = &self.extract {
            text = self.trimmed(change(text, |text| extract(pattern, text).unwrap_or_default().into()));
        }
        for step in &self.clean {
            text = change(text, |text| step.apply(text));
        }
        match self.map.get(&*text) {
            Some(mapped) if !mapped.is_null() => Ok(mapped.borrowed()),
            None if !text.is_empty() => self.reading.read_as(text, kind),
            _ => Ok(self.default.borrowed()),
        }
    }

    #[inline]
    fn trimmed<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        if self.trim { change(text, |text| trim(text).into()) } else { text }
    }
}

/// The first group that took part in the match or, in a pattern without groups, the match.
fn extract<'t>(pattern: &Regex, text: &'t str) -> Option<&'t str> {
    let found = match pattern.captures_len() {
        1 => pattern.find(text),
        _ => pattern.captures(text)?.iter().skip(1).flatten().next(),
    };
    found.map(|found| found.as_str())
}

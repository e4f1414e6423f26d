//! `group_by`: makes one record of adjacent rows that share a value.

use super::MAX_RECORD_BYTES;
use super::output::{Packer, too_many_elements};
use super::values::{Target, Values};
use crate::error::{Error, Result};
use crate::model::{Batch, CellKind, Cells, Flaw, Record};
use crate::spec::Fields;

type Sink<'a> = &'a mut dyn FnMut(Batch) -> Result<()>;

/// A [`Flaw`] that outlives its row.
#[derive(Clone)]
struct Broken {
    reason: String,
    excerpt: String,
    lines: u32,
    line: u64,
}

pub struct Grouper {
    fields: Fields,
    values: Values,
    packer: Packer,
    /// The line on which the open group starts; `None` if there is none.
    line: Option<u64>,
    value: Vec<u8>,
    bytes: usize,
    broken: Option<Broken>,
    /// The row before, if it is too broken to show which group it belongs to.
    stray: Option<Broken>,
}

impl Grouper {
    pub fn new(fields: &Fields) -> Self {
        let (values, packer) = (Values::new(fields), Packer::default());
        Self {
            fields: fields.clone(),
            values,
            packer,
            line: None,
            value: Vec::new(),
            bytes: 0,
            broken: None,
            stray: None,
        }
    }

    /// What to read of each row: the grouping value, the record's paths, then those of the lists of rows.
    pub fn row_fields(fields: &Fields, by: &str) -> Fields {
        let (of_rows, lists): (Vec<_>, Vec<_>) = fields.lists.iter().cloned().partition(|list| list.from.is_none());
        let mut row = Fields { paths: vec![by.to_owned()], needed: vec![vec![0]], lists };
        let of_rows = of_rows.iter().map(|list| (&list.paths, &list.needed));
        for (paths, needed) in [(&fields.paths, &fields.needed)].into_iter().chain(of_rows) {
            let shift = row.paths.len();
            row.needed.extend(needed.iter().map(|set| set.iter().map(|index| index + shift).collect()));
            row.paths.extend_from_slice(paths);
        }
        row
    }

    pub fn add(&mut self, rows: &Batch, sink: Sink) -> Result<()> {
        self.packer.batch.file.clone_from(&rows.file);
        rows.records().try_for_each(|row| self.add_row(&row, sink))
    }

    fn add_row(&mut self, row: &Record, sink: Sink) -> Result<()> {
        let mut cells = row.cells();
        let by = cells.cell();
        let value = by.bytes.trim_ascii();
        let broken = row.flaw.map(|Flaw { reason, excerpt, lines }| Broken {
            reason: reason.to_owned(),
            excerpt: excerpt.to_owned(),
            lines,
            line: row.line,
        });
        let continues = self.line.is_some() && !value.is_empty() && value == self.value;
        // A neighbour of such a row may lack one of its own, and must not be stored without it.
        let is_unplaced = !continues && (by.kind == CellKind::Doubtful || value.is_empty());
        let beside = broken.as_ref().map(|broken| Broken {
            reason: format!("the row next to this group may belong to it, and is broken: {}", broken.reason),
            lines: 1,
            ..broken.clone()
        });
        if !continues {
            self.broken = self.broken.take().or_else(|| beside.clone().filter(|_| is_unplaced));
            self.close(sink)?;
            self.values.start_record();
            value.clone_into(&mut self.value);
            (self.line, self.bytes) = (Some(row.line), 0);
            self.broken = self.stray.take().filter(|_| broken.is_none());
        }
        let has_swallowed_rows = broken.as_ref().is_some_and(|broken| broken.lines > 1);
        self.stray = beside.filter(|_| is_unplaced || has_swallowed_rows);
        match (&mut self.broken, broken) {
            (Some(first), Some(next)) => first.lines = first.lines.saturating_add(next.lines - 1),
            (first, next) => *first = first.take().or(next),
        }
        self.merge(cells);
        self.bytes += row.body.len();
        let (file, line) = (&self.packer.batch.file, self.line.unwrap_or(row.line));
        if self.bytes > MAX_RECORD_BYTES {
            let message = format!("{file}, line {line}: a group is larger than {} MiB", MAX_RECORD_BYTES >> 20);
            return Err(Error::delivery(message).advise("Check source.group_by."));
        }
        if self.values.has_overflowed { Err(too_many_elements(file, line)) } else { Ok(()) }
    }

    /// The first value of a field counts, as does the first list that has elements.
    fn merge(&mut self, mut cells: Cells) {
        let Self { fields, values, .. } = self;
        for index in 0..fields.paths.len() {
            let (cell, target) = (cells.cell(), Target { scope: 0, index });
            let slot = values.slot(target);
            let is_better = slot.bytes.trim_ascii().is_empty() || slot.kind == CellKind::Doubtful;
            if is_better && !cell.bytes.is_empty() {
                values.set(target, cell.kind, cell.bytes);
            }
        }
        for of_rows in [true, false] {
            for (scope, list) in (1..).zip(&fields.lists).filter(|(_, list)| list.from.is_none() == of_rows) {
                let is_taken = of_rows || values.scopes[scope].elements == 0;
                for _ in 0..if of_rows { 1 } else { cells.count() } {
                    if is_taken {
                        values.start_element(scope);
                    }
                    for index in 0..list.paths.len() {
                        let cell = cells.cell();
                        if is_taken {
                            values.set(Target { scope, index }, cell.kind, cell.bytes);
                        }
                    }
                }
            }
        }
    }

    fn close(&mut self, sink: Sink) -> Result<()> {
        let broken = self.broken.take();
        let Some(line) = self.line.take() else { return Ok(()) };
        let flaw = broken.as_ref().map(|Broken { reason, excerpt, lines, .. }| Flaw { reason, excerpt, lines: *lines });
        let line = broken.as_ref().map_or(line, |broken| broken.line);
        self.packer.push(line, flaw, |batch| self.values.write(0, b"", batch)).map_or(Ok(()), sink)
    }

    pub fn end_file(&mut self, sink: Sink) -> Result<()> {
        self.close(sink)?;
        self.stray = None;
        let rest = self.packer.take(0);
        if rest.bytes().is_empty() { Ok(()) } else { sink(rest) }
    }
}

//! Computes one grouping, and merges it with its old sheet into the rows to delete and insert.

use std::collections::BTreeMap;

use super::column::{Coded, each_group, hash};
use super::frame::Frame;
use super::plan::{Cell, Plan};
use super::sheet::{self, Cursor};
use crate::db::Bulk;
use crate::error::{Error, Result};
use crate::model::{Problem, Row, Value};

/// Changes are handed over once there are this many.
const BATCH_ROWS: u64 = 32_768;
/// A sheet is stored in parts of this size.
const PART_BYTES: usize = 512 << 10;

/// A piece of a grouping's result.
pub enum Piece {
    /// Writes to the rollup's table.
    Changes(Changes),
    /// A part of the new sheet, and its number.
    Sheet(u64, Vec<u8>),
}

/// A row that differs is deleted, and then inserted anew.
pub struct Changes {
    /// Statements, each with how many rows it deletes if the sheet was right.
    pub deletes: Vec<(String, u64)>,
    /// The rows to insert after them.
    pub inserts: Bulk,
}

/// What a grouping came to.
#[derive(Default)]
pub struct Compared {
    /// The rows in the old sheet.
    pub old_rows: u64,
    /// The rows in the new one.
    pub rows: u64,
    /// The parts of the new one.
    pub parts: u64,
}

/// Gives `emit` what makes the table, and the sheet `old`, hold this grouping of the frame. If
/// `old` `is_stored`, the parts that stay the same are left out.
pub fn compare(
    (plan, frame): (&Plan, &Frame),
    grouping: u64,
    (old, is_stored): (&[u8], bool),
    emit: impl FnMut(Piece) -> Result<()>,
) -> Result<Compared> {
    let active = plan.active(grouping);
    let by: Vec<&Coded> = active.iter().map(|&dimension| &frame.coded[dimension]).collect();
    let mut merge = Merge {
        plan,
        frame,
        grouping,
        active,
        emit,
        old: Cursor::new(old, &by),
        stored: if is_stored { old } else { &[] },
        sheet: Vec::new(),
        hashes: Vec::new(),
        figures: Vec::new(),
        row: Vec::new(),
        deletes: BTreeMap::new(),
        inserts: plan.bulk(),
        pending: 0,
        compared: Compared::default(),
    };
    sheet::put_values(&mut merge.sheet, &by);
    each_group(&by, frame.rows, |codes, rows| merge.group(codes, rows))?;
    while merge.old.hashes.is_some() {
        merge.drop_old_group()?;
    }
    merge.emit_changes()?;
    merge.emit_sheet(1)?;
    Ok(merge.compared)
}

struct Merge<'a, Emit> {
    plan: &'a Plan,
    frame: &'a Frame,
    grouping: u64,
    active: Vec<usize>,
    emit: Emit,
    old: Cursor<'a>,
    stored: &'a [u8],
    sheet: Vec<u8>,
    /// The hashes of the present group's rows.
    hashes: Vec<u64>,
    /// Its measures.
    figures: Row<'a>,
    row: Row<'a>,
    /// The rows to delete, by which of their dimensions are NULL: their other values and their rank.
    deletes: BTreeMap<Vec<bool>, Vec<Row<'static>>>,
    inserts: Bulk,
    pending: u64,
    compared: Compared,
}

impl<Emit: FnMut(Piece) -> Result<()>> Merge<'_, Emit> {
    #[inline]
    fn group(&mut self, codes: &[u32], rows: &mut [u32]) -> Result<()> {
        let (plan, frame) = (self.plan, self.frame);
        self.hashes.clear();
        let ranked = match &plan.top {
            Some(top) => frame.rank(top, rows),
            None => {
                let measure = |(_, cell): &(_, Cell)| match cell {
                    Cell::Measure(figure) => Some(frame.measure(*figure, rows)),
                    _ => None,
                };
                self.figures.clear();
                self.figures.extend(plan.cells.iter().filter_map(measure));
                self.hashes.push(self.figures.iter().fold(0, hash));
                &[]
            }
        };
        self.hashes.extend(ranked.iter().map(|&row| frame.hash(row)));
        sheet::put_group(&mut self.sheet, codes, &self.hashes);
        self.compared.rows += self.hashes.len() as u64;

        let old = loop {
            match self.old.compare(codes) {
                std::cmp::Ordering::Less => self.drop_old_group()?,
                order => break self.old.hashes.filter(|_| order.is_eq()),
            }
        };
        let old_hashes = old.unwrap_or_default();
        for place in 0..self.hashes.len().max(old_hashes.len()) {
            let (old, new) = (old_hashes.get(place).copied().map(u64::from_le_bytes), self.hashes.get(place).copied());
            if old != new {
                if old.is_some() {
                    self.delete(place);
                }
                if new.is_some() {
                    self.insert(codes, place, ranked.get(place).copied().unwrap_or_default())?;
                }
                self.count_change()?;
            }
        }
        if old.is_some() {
            self.compared.old_rows += old_hashes.len() as u64;
            self.old.advance();
        }
        self.emit_sheet(PART_BYTES)
    }

    fn drop_old_group(&mut self) -> Result<()> {
        for place in 0..self.old.hashes.unwrap_or_default().len() {
            self.compared.old_rows += 1;
            self.delete(place);
            self.count_change()?;
        }
        self.old.advance();
        Ok(())
    }

    fn delete(&mut self, place: usize) {
        let as_stored = |(mut value, &dimension): (Value<'_>, &usize)| {
            let field = &self.plan.dimensions[dimension].field;
            // It fitted when it was stored.
            field.column.fit(&mut value, field.kind).unwrap_or_default();
            value.into_owned()
        };
        let values = self.old.values().zip(&self.active).filter(|(value, _)| !value.is_null()).map(as_stored);
        let rank = self.plan.top.as_ref().map(|_| Value::Integer(place as i64 + 1));
        let nulls = self.old.values().map(|value| value.is_null()).collect();
        self.deletes.entry(nulls).or_default().push(values.chain(rank).collect());
    }

    #[inline]
    fn insert(&mut self, codes: &[u32], place: usize, ranked: u32) -> Result<()> {
        let (plan, frame, mut figures) = (self.plan, self.frame, self.figures.drain(..));
        self.row.clear();
        for (field, cell) in &plan.cells {
            let mut value = match *cell {
                Cell::Scope(ref value) => value.borrowed(),
                Cell::Dimension(dimension) => match self.active.iter().position(|&active| active == dimension) {
                    Some(at) => frame.coded[dimension].values.value(codes[at]),
                    None => Value::Null,
                },
                Cell::GroupingId => Value::Integer(self.grouping as i64),
                Cell::Rank => Value::Integer(place as i64 + 1),
                Cell::Shown(input) => frame.inputs[input].value(ranked),
                Cell::Measure(_) => figures.next().unwrap_or_default(),
            };
            let fits = match value {
                Value::Float(number) if !number.is_finite() => Err("is beyond the range of a float".into()),
                _ => field.column.fit(&mut value, field.kind),
            };
            if let Err(reason) = fits {
                let Problem { field, value, reason } = Problem::new(&field.column.name, &value.to_string(), reason);
                return Err(Error::setup(format!("the value {value:?} for {field} {reason}")));
            }
            self.row.push(value);
        }
        self.inserts.push(&self.row);
        Ok(())
    }

    #[inline]
    fn count_change(&mut self) -> Result<()> {
        self.pending += 1;
        if self.pending < BATCH_ROWS { Ok(()) } else { self.emit_changes() }
    }

    fn emit_changes(&mut self) -> Result<()> {
        let deletes = std::mem::take(&mut self.deletes);
        let deletes = deletes.iter().flat_map(|(nulls, rows)| self.plan.delete(self.grouping, nulls, rows)).collect();
        self.pending = 0;
        (self.emit)(Piece::Changes(Changes {
            deletes,
            inserts: std::mem::replace(&mut self.inserts, self.plan.bulk()),
        }))
    }

    /// Hands over parts of the sheet while it has at least so many bytes.
    #[inline]
    fn emit_sheet(&mut self, least: usize) -> Result<()> {
        if self.sheet.len() < least {
            return Ok(());
        }
        let sheet = std::mem::take(&mut self.sheet);
        for part in sheet.chunks(PART_BYTES) {
            if part.len() < least {
                self.sheet = part.into();
                break;
            }
            if self.stored.chunks(PART_BYTES).nth(self.compared.parts as usize) != Some(part) {
                (self.emit)(Piece::Sheet(self.compared.parts, part.into()))?;
            }
            self.compared.parts += 1;
        }
        Ok(())
    }
}

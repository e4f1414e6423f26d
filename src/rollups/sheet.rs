//! A sheet: what the table holds of one grouping, in about twelve bytes a row.
//!
//! It starts with each dimension's values in order. Then come the groups in order, each as its
//! values' places and one hash for each of its rows, by rank.

use std::cmp::Ordering;

use super::column::{Coded, Column, each_group, hash};
use super::plan::Plan;
use crate::db::Tx;
use crate::error::Result;
use crate::model::Value;

/// Starts a sheet.
pub fn put_values(sheet: &mut Vec<u8>, dimensions: &[&Coded]) {
    for Coded { values, .. } in dimensions {
        put_number(sheet, values.len());
        for value in (0..values.len()).map(|code| values.value(code)) {
            let text = value.to_string();
            put_number(sheet, text.len() as u32 + u32::from(!value.is_null()));
            sheet.extend_from_slice(text.as_bytes());
        }
    }
}

/// Adds the next group.
#[inline]
pub fn put_group(sheet: &mut Vec<u8>, codes: &[u32], hashes: &[u64]) {
    codes.iter().for_each(|&code| put_number(sheet, code));
    put_number(sheet, hashes.len() as u32);
    hashes.iter().for_each(|hash| sheet.extend_from_slice(&hash.to_le_bytes()));
}

#[inline]
fn put_number(sheet: &mut Vec<u8>, mut number: u32) {
    while number > 0x7f {
        sheet.push(number as u8 | 0x80);
        number >>= 7;
    }
    sheet.push(number as u8);
}

/// A place in a sheet. A damaged sheet ends early, which the count of its rows then shows.
#[derive(Default)]
pub struct Cursor<'s> {
    rest: &'s [u8],
    /// For each dimension its values, and each one's place among the present values: twice the
    /// number of those before it, and one more if it is among them.
    dimensions: Vec<(Column, Vec<u64>)>,
    codes: Vec<u32>,
    /// The hashes of the group that it stands at; `None` at the end.
    pub hashes: Option<&'s [[u8; 8]]>,
}

impl<'s> Cursor<'s> {
    /// Stands at the first group, to be compared with groups of the `present` dimensions.
    pub fn new(sheet: &'s [u8], present: &[&Coded]) -> Self {
        let mut cursor = Self { rest: sheet, codes: vec![0; present.len()], ..Self::default() };
        if present.iter().try_for_each(|dimension| cursor.take_values(&dimension.values)).is_some() {
            cursor.advance();
        }
        cursor
    }

    /// Orders its group and a present one. The end comes after all.
    #[inline]
    pub fn compare(&self, codes: &[u32]) -> Ordering {
        let own = self.codes.iter().zip(&self.dimensions).map(|(&code, (_, places))| places[code as usize]);
        self.hashes.map_or(Ordering::Greater, |_| own.cmp(codes.iter().map(|&code| u64::from(code) * 2 + 1)))
    }

    /// Its group's values.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        self.codes.iter().zip(&self.dimensions).map(|(&code, (values, _))| values.value(code))
    }

    #[inline]
    pub fn advance(&mut self) {
        self.hashes = self.take_group();
    }

    #[inline]
    fn take_group(&mut self) -> Option<&'s [[u8; 8]]> {
        for at in 0..self.codes.len() {
            self.codes[at] = self.take_number().filter(|&code| code < self.dimensions[at].0.len())?;
        }
        let rows = self.take_number()? as usize;
        Some(self.rest.split_off(..rows * 8)?.as_chunks().0)
    }

    fn take_values(&mut self, present: &Column) -> Option<()> {
        let (mut values, mut places, mut before) = (Column::new(present.kind, 0), Vec::new(), 0);
        for code in 0..self.take_number()? {
            values.push(&match (self.take_number()? as usize).checked_sub(1) {
                Some(bytes) => {
                    Value::from_canonical(present.kind, str::from_utf8(self.rest.split_off(..bytes)?).ok()?)?
                }
                None => Value::Null,
            });
            let order =
                |at| if at < present.len() { present.compare(at, &values, code, false) } else { Ordering::Greater };
            while order(before).is_lt() {
                before += 1;
            }
            places.push(u64::from(before) * 2 + u64::from(order(before).is_eq()));
        }
        self.dimensions.push((values, places));
        Some(())
    }

    #[inline]
    fn take_number(&mut self) -> Option<u32> {
        let mut number = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = *self.rest.split_off_first()?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

impl Plan {
    /// Makes a grouping's sheet from the table itself. It leaves out the groups that no rollup
    /// would hold, such as one with a rank missing.
    pub async fn read_sheet(&self, tx: &mut Tx<'_>, grouping: u64) -> Result<Vec<u8>> {
        let active = self.active(grouping);
        let mut dimensions: Vec<Coded> =
            active.iter().map(|&at| Coded::new(self.coded[at].bucketed_kind(), 0)).collect();
        let by = active.iter().map(|&at| &self.dimensions[at].field);
        let fields: Vec<_> = by.chain(self.content().map(|(field, _)| field)).collect();
        let selected = fields.iter().copied().chain(self.rank()).map(|field| field.select(self.dialect, "t"));
        let selected = selected.collect::<Vec<_>>().join(", ");
        let query = format!("SELECT {selected} FROM {} AS t WHERE {}", self.table.quoted(), self.in_grouping(grouping));
        let mut rows: Vec<(u64, u64)> = Vec::new();
        tx.each(&query, |row| {
            let mut values = fields.iter().enumerate().map(|(at, field)| row.value(at, field.kind));
            dimensions.iter_mut().zip(&mut values).for_each(|(dimension, value)| dimension.push(&value));
            let rank = if self.top.is_some() { row.number(fields.len()) } else { 1 };
            rows.push((rank, values.fold(0, |seed, value| hash(seed, &value))));
        })
        .await?;

        dimensions.iter_mut().for_each(Coded::sort);
        let (dimensions, mut sheet) = (dimensions.iter().collect::<Vec<_>>(), Vec::new());
        put_values(&mut sheet, &dimensions);
        each_group(&dimensions, rows.len() as u32, |codes, group| {
            group.sort_unstable_by_key(|&row| rows[row as usize].0);
            let (ranks, hashes): (Vec<u64>, Vec<u64>) = group.iter().map(|&row| rows[row as usize]).unzip();
            if ranks.into_iter().eq(1..=group.len() as u64) {
                put_group(&mut sheet, codes, &hashes);
            }
            Ok(())
        })
        .map(|()| sheet)
    }
}

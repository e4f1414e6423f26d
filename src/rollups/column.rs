//! Columns of values, packed so that a million rows take a few megabytes.

use std::cmp::Ordering;

use hashbrown::HashTable;
use jiff::civil::Date;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::exact;
use crate::model::{Moment, Type, Value, trim_decimal};

const SIGN: u64 = 1 << 63;

/// Values of one type. What is of another, such as a word that an app put into SQLite, is NULL.
pub struct Column {
    pub kind: Type,
    text: String,
    /// Where each value ends in `text`, or else a number that sorts as the value does.
    slots: Vec<u64>,
    nulls: Vec<bool>,
}

impl Column {
    pub fn new(kind: Type, capacity: usize) -> Self {
        Self { kind, text: String::new(), slots: Vec::with_capacity(capacity), nulls: Vec::with_capacity(capacity) }
    }

    pub fn len(&self) -> u32 {
        self.slots.len() as u32
    }

    #[inline]
    pub fn push(&mut self, value: &Value<'_>) {
        let is_null = value.kind() != Some(self.kind);
        if let (Some(text), false) = (text_of(value), is_null) {
            self.text.push_str(text);
        }
        self.slots.push(if self.holds_text() { self.text.len() as u64 } else { number_of(value) });
        self.nulls.push(is_null);
    }

    #[inline]
    pub fn is_null(&self, row: u32) -> bool {
        self.nulls[row as usize]
    }

    #[inline]
    pub fn value(&self, row: u32) -> Value<'_> {
        let slot = self.slots[row as usize];
        let number = (slot ^ SIGN) as i64;
        match self.kind {
            _ if self.is_null(row) => Value::Null,
            Type::Text => Value::Text(self.text(row).into()),
            Type::Decimal => Value::Decimal(self.text(row).into()),
            Type::Json => Value::Json(self.text(row).into()),
            Type::Integer => Value::Integer(number),
            Type::Boolean => Value::Boolean(slot == 1),
            Type::Float => Value::Float(f64::from_bits(if slot >= SIGN { slot ^ SIGN } else { !slot })),
            Type::Timestamp => Moment::from_microseconds(number).map_or(Value::Null, Value::Timestamp),
            Type::Date => {
                Date::new((number >> 16) as i16, (number >> 8) as i8, number as i8).map_or(Value::Null, Value::Date)
            }
        }
    }

    /// Orders two rows: NULL last in both directions, and text by its bytes.
    #[inline]
    pub fn compare(&self, row: u32, other: &Self, its: u32, descends: bool) -> Ordering {
        let (is_null, its_is_null) = (self.is_null(row), other.is_null(its));
        let order = match self.kind {
            _ if is_null || its_is_null => return is_null.cmp(&its_is_null),
            Type::Text | Type::Json => self.text(row).cmp(other.text(its)),
            Type::Decimal => exact::compare(self.text(row), other.text(its)),
            _ => self.slots[row as usize].cmp(&other.slots[its as usize]),
        };
        if descends { order.reverse() } else { order }
    }

    /// A number that never contradicts [`Column::compare`], though different values may share it.
    pub fn rough_place(&self, row: u32, descends: bool) -> u64 {
        let place = match self.kind {
            _ if self.is_null(row) => return u64::MAX,
            Type::Decimal => number_of(&Value::Float(self.text(row).parse().unwrap_or_default())),
            Type::Text | Type::Json => {
                self.text(row).bytes().chain([0; 8]).take(8).fold(0, |place, byte| place << 8 | u64::from(byte))
            }
            _ => self.slots[row as usize],
        };
        if descends { !place } else { place }
    }

    fn holds_text(&self) -> bool {
        matches!(self.kind, Type::Text | Type::Decimal | Type::Json)
    }

    #[inline]
    fn text(&self, row: u32) -> &str {
        let start = row.checked_sub(1).map_or(0, |before| self.slots[before as usize]);
        &self.text[start as usize..self.slots[row as usize] as usize]
    }
}

/// A column that holds each different value once, and for each row that value's place.
pub struct Coded {
    pub values: Column,
    pub codes: Vec<u32>,
    places: HashTable<u32>,
}

impl Coded {
    pub fn new(kind: Type, capacity: usize) -> Self {
        Self { values: Column::new(kind, 0), codes: Vec::with_capacity(capacity), places: HashTable::new() }
    }

    #[inline]
    pub fn push(&mut self, value: &Value<'_>) {
        let values = &mut self.values;
        let value = if value.kind() == Some(values.kind) { value } else { &Value::Null };
        let rehash = |&code: &u32| hash(0, &values.value(code));
        let entry = self.places.entry(hash(0, value), |&code| values.value(code) == *value, rehash);
        let code = *entry.or_insert(values.len()).get();
        if code == values.len() {
            values.push(value);
        }
        self.codes.push(code);
    }

    /// Ends the pushing, and makes the codes sort as their values do.
    pub fn sort(&mut self) {
        self.places = HashTable::new();
        let values = &self.values;
        let mut order: Vec<u32> = (0..values.len()).collect();
        order.sort_unstable_by(|&a, &b| values.compare(a, values, b, false));
        let (mut sorted, mut recoded) = (Column::new(values.kind, order.len()), vec![0; order.len()]);
        for code in order {
            recoded[code as usize] = sorted.len();
            sorted.push(&values.value(code));
        }
        self.codes.iter_mut().for_each(|code| *code = recoded[*code as usize]);
        self.values = sorted;
    }
}

/// Gives `visit` the codes and the rows of each group, in the order of the sorted `columns`.
/// Without columns there is one group, even of no rows.
pub fn each_group<E>(
    columns: &[&Coded],
    rows: u32,
    mut visit: impl FnMut(&[u32], &mut [u32]) -> Result<(), E>,
) -> Result<(), E> {
    let mut order: Vec<u32> = (0..rows).collect();
    if columns.is_empty() {
        return visit(&[], &mut order);
    }
    // A stable counting sort for each column, from the last to the first.
    let mut spare = order.clone();
    for column in columns.iter().rev() {
        let mut starts = vec![0; column.values.len() as usize];
        column.codes.iter().for_each(|&code| starts[code as usize] += 1);
        starts.iter_mut().fold(0_u32, |sum, start| sum + std::mem::replace(start, sum));
        for &row in &order {
            let start = &mut starts[column.codes[row as usize] as usize];
            spare[*start as usize] = row;
            *start += 1;
        }
        std::mem::swap(&mut order, &mut spare);
    }
    drop(spare);
    let mut codes = Vec::new();
    let are_alike =
        |a: &u32, b: &u32| columns.iter().all(|column| column.codes[*a as usize] == column.codes[*b as usize]);
    for group in order.chunk_by_mut(are_alike) {
        codes.clear();
        codes.extend(columns.iter().map(|column| column.codes[group[0] as usize]));
        visit(&codes, group)?;
    }
    Ok(())
}

/// Folds a value into a hash, by its meaning and not its spelling. The ledger stores these.
#[inline]
pub fn hash(seed: u64, value: &Value<'_>) -> u64 {
    match value {
        // No text is this byte.
        Value::Null => xxh3_64_with_seed(&[0xff], seed),
        Value::Decimal(digits) => xxh3_64_with_seed(trim_decimal(digits).as_bytes(), seed),
        Value::Text(text) | Value::Json(text) => xxh3_64_with_seed(text.as_bytes(), seed),
        _ => xxh3_64_with_seed(&number_of(value).to_le_bytes(), seed),
    }
}

fn text_of<'v>(value: &'v Value<'_>) -> Option<&'v str> {
    match value {
        Value::Text(text) | Value::Decimal(text) | Value::Json(text) => Some(text),
        _ => None,
    }
}

#[inline]
fn number_of(value: &Value<'_>) -> u64 {
    let signed = |number: i64| number as u64 ^ SIGN;
    match *value {
        Value::Integer(number) => signed(number),
        Value::Boolean(truth) => truth.into(),
        Value::Timestamp(instant) => signed(instant.microseconds()),
        Value::Date(date) => {
            signed(i64::from(date.year()) << 16 | i64::from(date.month()) << 8 | i64::from(date.day()))
        }
        Value::Float(number) if number < 0.0 => !number.to_bits(),
        Value::Float(number) => number.to_bits() | SIGN,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_and_sort_with_null_last() {
        for (kind, ascending) in [
            (Type::Text, " B a abcdefgh abcdefghi é"),
            (Type::Integer, "-9223372036854775808 -1 0 9223372036854775807"),
            (Type::Decimal, "-10 -9.5 -0.01 0 0.10 1.00000000000000000001 1.00000000000000000002 9 10"),
            (Type::Float, "-1e300 -0.5 0 5e-324 1e300"),
            (Type::Boolean, "false true"),
            (Type::Date, "0001-01-01 1969-12-31 1970-01-01 9999-12-31"),
            (Type::Timestamp, "0001-01-01T00:00:00Z 1969-12-31T23:59:59.999999Z 9999-12-31T23:59:59Z"),
        ] {
            let values = ascending.split(' ').map(|text| Value::from_canonical(kind, text).unwrap());
            let values: Vec<Value<'_>> = values.chain([Value::Null]).collect();
            let mut coded = Coded::new(kind, 0);
            values.iter().rev().chain(&values).for_each(|value| coded.push(value));
            coded.sort();
            let rows = 0..coded.values.len();
            assert_eq!(rows.clone().map(|row| coded.values.value(row)).collect::<Vec<_>>(), values);
            assert!(rows.map(|row| coded.values.rough_place(row, false)).is_sorted(), "{kind}");
        }
    }
}

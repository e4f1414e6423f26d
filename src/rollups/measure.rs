//! One figure about a group of rows.

use super::exact;
use super::frame::Frame;
use super::plan::Figure;
use crate::model::{Type, Value};

impl Frame {
    /// As in SQL, NULLs are left out, and only a count of no values is not NULL.
    pub(super) fn measure(&self, figure: Figure, rows: &[u32]) -> Value<'_> {
        let filled = |input: usize| rows.iter().copied().filter(move |&row| !self.inputs[input].is_null(row));
        let whole = |count: usize| Value::Integer(count as i64);
        match figure {
            Figure::Rows => whole(rows.len()),
            Figure::Count(input) => whole(filled(input).count()),
            Figure::Distinct(coded) => {
                let column = &self.coded[coded];
                let codes = rows.iter().map(|&row| column.codes[row as usize]);
                let mut codes: Vec<u32> = codes.filter(|&code| !column.values.is_null(code)).collect();
                codes.sort_unstable();
                codes.dedup();
                whole(codes.len())
            }
            Figure::Extreme { input, is_greatest } => {
                let column = &self.inputs[input];
                let row = filled(input).min_by(|&a, &b| column.compare(a, column, b, is_greatest));
                row.map_or(Value::Null, |row| column.value(row))
            }
            Figure::Sum { input, mean_places } => {
                let (column, count) = (&self.inputs[input], filled(input).count());
                match (&self.addends[input], mean_places) {
                    _ if count == 0 => Value::Null,
                    (Some(addends), None) => Value::Decimal(addends.sum(column, rows).into()),
                    (Some(addends), Some(places)) => {
                        Value::Decimal(exact::mean(&addends.sum(column, rows), count, places).into())
                    }
                    (None, _) => {
                        debug_assert_eq!(column.kind, Type::Float);
                        let number = |row| if let Value::Float(number) = column.value(row) { number } else { 0.0 };
                        let divisor = mean_places.map_or(1.0, |_| count as f64);
                        Value::Float(float_sum(filled(input).map(number).collect()) / divisor)
                    }
                }
            }
        }
    }
}

/// Adds from the smallest up, so that the order in which a database gives its rows changes no bit.
fn float_sum(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_unstable_by(|a, b| a.abs().total_cmp(&b.abs()).then(a.total_cmp(b)));
    numbers.iter().sum()
}

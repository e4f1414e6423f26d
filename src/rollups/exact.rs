//! Exact arithmetic on decimals of any length.

use std::cmp::Ordering;
use std::fmt::Display;

use dashu_int::IBig;

use super::column::Column;
use crate::model::{Value, trim_decimal};

/// A mean has this many digits, because SQLite stores no more as a number.
const MEAN_DIGITS: usize = 15;

/// Orders two decimals by their value.
#[inline]
pub fn compare(a: &str, b: &str) -> Ordering {
    fn size(digits: &str) -> (usize, &str) {
        (digits.bytes().position(|byte| byte == b'.').unwrap_or(digits.len()), trim_decimal(digits))
    }
    match (a.starts_with('-'), b.starts_with('-')) {
        (false, false) => size(a).cmp(&size(b)),
        (true, true) => size(b).cmp(&size(a)),
        (a, b) => b.cmp(&a),
    }
}

/// An integer or decimal column, ready to be added up.
pub struct Addends {
    /// The most decimal places of any value.
    scale: usize,
    /// Each value in units of that scale, and its own places, unless one is too long for that.
    short: Option<Vec<(i64, u8)>>,
}

impl Addends {
    pub fn of(column: &Column) -> Self {
        let values = || (0..column.len()).map(|row| column.value(row));
        let scale = values().map(|value| places(&value)).max().unwrap_or_default();
        let short = |value: Value<'_>| {
            let units = match &value {
                Value::Integer(number) => *number,
                Value::Decimal(digits) => digits.replace('.', "").parse().ok()?,
                _ => 0,
            };
            let places = places(&value);
            Some((units.checked_mul(10_i64.checked_pow((scale - places) as u32)?)?, u8::try_from(places).ok()?))
        };
        Self { scale, short: values().map(short).collect() }
    }

    /// The sum of these rows, with as many places as the longest of them.
    pub fn sum(&self, column: &Column, rows: &[u32]) -> String {
        if let Some(short) = &self.short {
            let add = |(sum, most): (i128, u8), &row: &u32| {
                let (units, places) = short[row as usize];
                (sum + i128::from(units), most.max(places))
            };
            let (sum, places) = rows.iter().fold((0, 0), add);
            return spell(sum / 10_i128.pow(self.scale as u32 - u32::from(places)), places.into());
        }
        let values = || rows.iter().map(|&row| column.value(row));
        let places = values().map(|value| places(&value)).max().unwrap_or_default();
        spell(values().map(|value| units(&value.to_string(), places)).sum::<IBig>(), places)
    }
}

/// A sum's `count`th part, rounded half away from zero to [`MEAN_DIGITS`] digits, but to no fewer
/// places than the sum has and no more than `most_places`.
pub fn mean(sum: &str, count: usize, most_places: usize) -> String {
    let sum = trim_decimal(sum);
    let own = fraction(sum).len();
    let (dividend, divisor) = (units(sum, own), power(own) * count);
    let whole_digits = (&dividend / &divisor).to_string().trim_start_matches('-').len();
    let places = MEAN_DIGITS.saturating_sub(whole_digits).max(own).min(most_places);
    let half = dividend.signum() * &divisor;
    trim_decimal(&spell((dividend * power(places) * 2 + half) / (divisor * 2), places)).into()
}

fn places(value: &Value<'_>) -> usize {
    if let Value::Decimal(digits) = value { fraction(digits).len() } else { 0 }
}

fn fraction(digits: &str) -> &str {
    digits.split_once('.').unwrap_or_default().1
}

fn power(places: usize) -> IBig {
    IBig::from(10).pow(places)
}

fn units(digits: &str, places: usize) -> IBig {
    digits.replace('.', "").parse::<IBig>().unwrap_or_default() * power(places - fraction(digits).len())
}

fn spell(units: impl Display, places: usize) -> String {
    let mut digits = units.to_string();
    if places > 0 {
        let start = usize::from(digits.starts_with('-'));
        digits.insert_str(start, &"0".repeat((places + 1).saturating_sub(digits.len() - start)));
        digits.insert(digits.len() - places, '.');
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Type;

    #[test]
    fn sums_lose_no_digit() {
        let sum = |addends: &[&str]| {
            let mut column = Column::new(Type::Decimal, 0);
            addends.iter().chain(&["0.001"]).for_each(|digits| column.push(&Value::Decimal((*digits).into())));
            Addends::of(&column).sum(&column, &(0..addends.len() as u32).collect::<Vec<_>>())
        };
        assert_eq!(sum(&["0.1", "0.20"]), "0.30");
        assert_eq!(sum(&["-1", "0.95"]), "-0.05");
        assert_eq!(sum(&["-0.5", "0.5"]), "0.0");
        assert_eq!(sum(&["9223372036854775.807", "9223372036854775.807"]), "18446744073709551.614");
        assert_eq!(sum(&["99999999999999999999999999999999999999999.5", "0.5"]), format!("1{}.0", "0".repeat(41)));
    }

    #[test]
    fn a_mean_has_fifteen_digits_unless_the_sum_or_the_column_says_otherwise() {
        assert_eq!(mean("200.00", 3, 30), "66.6666666666667");
        assert_eq!(mean("-2", 3, 30), "-0.66666666666667");
        assert_eq!(mean("0.00000000000000000003", 2, 30), "0.00000000000000000002");
        assert_eq!(mean("-0.25", 2, 2), "-0.13");
        assert_eq!(mean("-0.01", 3, 2), "0");
        assert_eq!(mean("300", 3, 0), "100");
    }
}

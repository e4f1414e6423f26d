//! Numbers as people write them. Decimals never pass through a float.

use serde::{Deserialize, Serialize};

use super::Reason;
use super::clean::nfkc;
use crate::model::trim_decimal;

const MAX_DIGITS: usize = 1000;
const CURRENCY_SIGNS: [char; 12] = ['$', '€', '£', '¥', '₹', '₩', '₽', '₺', '₪', '₫', '฿', '円'];
const NO_NUMBER: Reason = "expected a number; `null_if` or `map` handles words that stand for none";
const EXTRA_TEXT: Reason = "expected a number and nothing else; `extract` takes one out of longer text";
const TOO_LONG: Reason = "the number is too large, or has over 1000 digits";

/// What parts a number from its fraction. The other sign then groups thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum DecimalMark {
    /// As in 1,299.50.
    #[default]
    #[serde(rename = ".")]
    Point,
    /// As in 1.299,50.
    #[serde(rename = ",")]
    Comma,
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the text already is what [`decimal`] would make of it.
#[inline]
pub(super) fn is_canonical(text: &str, mark: DecimalMark) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let whole = unsigned.bytes().take_while(u8::is_ascii_digit).count();
    let ends_well = match unsigned[whole..].strip_prefix('.') {
        Some(fraction) => mark == DecimalMark::Point && !fraction.is_empty() && is_digits(fraction),
        None => whole == unsigned.len(),
    };
    let starts_well = if unsigned.starts_with('0') { whole == 1 && unsigned.len() == text.len() } else { whole > 0 };
    ends_well && starts_well && text.len() <= MAX_DIGITS
}

pub(super) fn integer(text: &str, mark: DecimalMark) -> Result<i64, Reason> {
    text.parse().or_else(|_| match trim_decimal(&decimal(text, mark)?) {
        digits if digits.contains('.') => Err("expected an integer; `type: decimal` takes fractions"),
        digits => digits.parse().map_err(|_| "the integer does not fit in 64 bits; `type: decimal` takes it"),
    })
}

pub(super) fn float(text: &str, mark: DecimalMark) -> Result<f64, Reason> {
    let number: f64 = match text.parse() {
        Ok(number) if mark == DecimalMark::Point => number,
        _ => decimal(text, mark)?.parse().map_err(|_| NO_NUMBER)?,
    };
    // Adding zero turns -0 into 0, which is what most databases would store.
    if number.is_finite() { Ok(number + 0.0) } else { Err("expected a finite number") }
}

/// The digits as [`crate::model::Value::Decimal`] holds them.
pub(super) fn decimal(text: &str, mark: DecimalMark) -> Result<String, Reason> {
    let text = nfkc(text);
    let (is_negative, unsigned) = split_sign(&text);
    if !unsigned.bytes().any(|byte| byte.is_ascii_digit()) {
        return Err(NO_NUMBER);
    }
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().map_err(|_| EXTRA_TEXT)?),
        None => (unsigned, 0),
    };
    let (point, separator, other_mark) = match mark {
        DecimalMark::Point => ('.', ',', "the number seems to have a decimal comma; if so, set `decimal_mark: \",\"`"),
        DecimalMark::Comma => (',', '.', "the number seems to have a decimal point, but `decimal_mark` is \",\""),
    };
    let is_separator = |c: char| c == separator || matches!(c, ' ' | '\'' | '’');
    if !mantissa.chars().all(|c| c.is_ascii_digit() || c == point || is_separator(c)) {
        return Err(EXTRA_TEXT);
    }
    let (whole, fraction) = mantissa.split_once(point).unwrap_or((mantissa, ""));
    if !is_digits(fraction) || !is_well_grouped(whole, is_separator) {
        let has_other_mark = mantissa.contains(separator) || fraction.contains(point);
        return Err(if has_other_mark { other_mark } else { EXTRA_TEXT });
    }

    let mut digits = String::with_capacity(mantissa.len() + 2);
    digits.extend(mantissa.chars().filter(char::is_ascii_digit));
    if digits.is_empty() {
        return Err(NO_NUMBER);
    }
    if digits.len() + exponent.unsigned_abs() as usize > MAX_DIGITS {
        return Err(TOO_LONG);
    }
    place_point(&mut digits, fraction.len() as i32 - exponent);
    if is_negative && digits.bytes().any(|byte| byte > b'0') {
        digits.insert(0, '-');
    }
    Ok(digits)
}

/// Takes off a currency sign and one sign, which accounts write as `(5)` or `5-`.
fn split_sign(text: &str) -> (bool, &str) {
    const MINUS: [char; 2] = ['-', '−'];
    fn bare(text: &str) -> &str {
        text.strip_prefix(CURRENCY_SIGNS).or_else(|| text.strip_suffix(CURRENCY_SIGNS)).unwrap_or(text).trim_ascii()
    }
    let text = bare(text);
    let negated = (text.strip_prefix(MINUS).or_else(|| text.strip_suffix(MINUS)))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    (negated.is_some(), bare(negated.or_else(|| text.strip_prefix('+')).unwrap_or(text)))
}

/// Whether separators stand where thousands are grouped: `1,234,567` or, in India, `12,34,567`.
fn is_well_grouped(whole: &str, is_separator: impl Fn(char) -> bool) -> bool {
    let mut sizes = whole.split(is_separator).map(str::len);
    let (Some(first), Some(last)) = (sizes.next(), sizes.next_back()) else { return true };
    let size = sizes.next().unwrap_or(3);
    let starts_well = (1..=size).contains(&first) && !whole.starts_with('0');
    starts_well && last == 3 && matches!(size, 2 | 3) && sizes.all(|other| other == size)
}

/// Puts the point `scale` digits from the end, with the zeros that this needs and no others.
fn place_point(digits: &mut String, scale: i32) {
    digits.extend((scale..0).map(|_| '0'));
    let scale = scale.max(0) as usize;
    if digits.len() <= scale {
        digits.insert_str(0, &"0".repeat(scale + 1 - digits.len()));
    }
    let surplus = digits.bytes().take(digits.len() - scale - 1).take_while(|&byte| byte == b'0').count();
    digits.drain(..surplus);
    if scale > 0 {
        digits.insert(digits.len() - scale, '.');
    }
}

//! Typed values and their one canonical spelling.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Moment;

/// The type of a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    /// Unicode text.
    #[default]
    Text,
    /// A 64-bit whole number.
    Integer,
    /// An exact decimal number.
    Decimal,
    /// A finite 64-bit floating-point number.
    Float,
    /// True or false.
    Boolean,
    /// A calendar day.
    Date,
    /// An instant, to the microsecond.
    Timestamp,
    /// A JSON value.
    Json,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// One value of a row. Text borrows from the record wherever it passes through unchanged.
#[derive(Clone, Debug, Default)]
pub enum Value<'a> {
    /// No value.
    #[default]
    Null,
    /// Text without NUL characters.
    Text(Cow<'a, str>),
    /// A whole number.
    Integer(i64),
    /// Digits as in `-1299.50`: no `+`, exponent, grouping, surplus leading zero or negative zero.
    Decimal(Cow<'a, str>),
    /// A finite number.
    Float(f64),
    /// True or false.
    Boolean(bool),
    /// A day in the years 1 to 9999.
    Date(Date),
    /// An instant.
    Timestamp(Moment),
    /// Valid JSON on one line, without `\u0000` or a lone surrogate.
    Json(Cow<'a, str>),
}

impl<'a> Value<'a> {
    /// Reads back what `Display` wrote.
    pub fn from_canonical(kind: Type, text: &'a str) -> Option<Self> {
        Some(match kind {
            Type::Text => Self::Text(text.into()),
            Type::Integer => Self::Integer(text.parse().ok()?),
            Type::Decimal => Self::Decimal(text.into()),
            Type::Float => Self::Float(text.parse().ok()?),
            Type::Boolean => Self::Boolean(text.parse().ok()?),
            Type::Date => Self::Date(text.parse().ok()?),
            Type::Timestamp => Self::Timestamp(Moment::parse(text)?),
            Type::Json => Self::Json(text.into()),
        })
    }

    /// Whether there is no value.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The type, which NULL lacks.
    pub fn kind(&self) -> Option<Type> {
        Some(match self {
            Self::Null => return None,
            Self::Text(_) => Type::Text,
            Self::Integer(_) => Type::Integer,
            Self::Decimal(_) => Type::Decimal,
            Self::Float(_) => Type::Float,
            Self::Boolean(_) => Type::Boolean,
            Self::Date(_) => Type::Date,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Json(_) => Type::Json,
        })
    }

    /// The same value, borrowing nothing.
    pub fn into_owned(self) -> Value<'static> {
        self.map_text(|text| text.into_owned().into())
    }

    /// The same value, borrowing its text from this one.
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Decimal(text) => Value::Decimal(Cow::Borrowed(text)),
            Self::Json(text) => Value::Json(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    fn map_text<'b>(self, change: impl FnOnce(Cow<'a, str>) -> Cow<'b, str>) -> Value<'b> {
        match self {
            Self::Null => Value::Null,
            Self::Text(text) => Value::Text(change(text)),
            Self::Integer(number) => Value::Integer(number),
            Self::Decimal(text) => Value::Decimal(change(text)),
            Self::Float(number) => Value::Float(number),
            Self::Boolean(truth) => Value::Boolean(truth),
            Self::Date(date) => Value::Date(date),
            Self::Timestamp(instant) => Value::Timestamp(instant),
            Self::Json(text) => Value::Json(change(text)),
        }
    }
}

/// The canonical spelling. NULL is empty, and timestamps are RFC 3339 in UTC.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Text(text) | Self::Decimal(text) | Self::Json(text) => f.write_str(text),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Boolean(truth) => truth.fmt(f),
            Self::Date(date) => date.fmt(f),
            Self::Timestamp(instant) => instant.fmt(f),
        }
    }
}

/// Equality of meaning, since databases respell decimals and JSON. NULL equals NULL.
impl<'b> PartialEq<Value<'b>> for Value<'_> {
    fn eq(&self, other: &Value<'b>) -> bool {
        match (self, other) {
            (Self::Null, Value::Null) => true,
            (Self::Text(a), Value::Text(b)) => a == b,
            (Self::Integer(a), Value::Integer(b)) => a == b,
            (Self::Decimal(a), Value::Decimal(b)) => trim_decimal(a) == trim_decimal(b),
            (Self::Float(a), Value::Float(b)) => a == b,
            (Self::Boolean(a), Value::Boolean(b)) => a == b,
            (Self::Date(a), Value::Date(b)) => a == b,
            (Self::Timestamp(a), Value::Timestamp(b)) => a == b,
            (Self::Json(a), Value::Json(b)) => is_same_json(a, b),
            _ => false,
        }
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

/// A decimal without the zeros that end its fraction.
pub fn trim_decimal(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}

/// Compares raw values level by level, so that no number passes through a float.
fn is_same_json(a: &str, b: &str) -> bool {
    fn both<'t, T: Deserialize<'t>>(a: &'t str, b: &'t str) -> Option<(T, T)> {
        serde_json::from_str(a).ok().zip(serde_json::from_str(b).ok())
    }
    a == b
        || match a.as_bytes().first() {
            Some(b'{') => both::<BTreeMap<String, &RawValue>>(a, b).is_some_and(|(a, b)| {
                a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_same_json(a.get(), b.get()))
            }),
            Some(b'[') => both::<Vec<&RawValue>>(a, b).is_some_and(|(a, b)| {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same_json(a.get(), b.get()))
            }),
            Some(b'"') => both::<String>(a, b).is_some_and(|(a, b)| a == b),
            _ => !a.contains(['e', 'E']) && !b.contains(['e', 'E']) && trim_decimal(a) == trim_decimal(b),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equality_ignores_spelling_but_no_digit() {
        assert_eq!(Value::Decimal("10.50".into()), Value::Decimal("10.5".into()));
        assert_ne!(Value::Decimal("100".into()), Value::Decimal("1".into()));
        let json = |text: &'static str| Value::Json(text.into());
        assert_eq!(json(r#"{"b":[1.50],"a":"\u00e9"}"#), json(r#"{"a": "é", "b": [1.5]}"#));
        assert_ne!(json("[12345678901234567890123]"), json("[12345678901234567890124]"));
    }
}

//! Text as vendors write it: cleaning it, and reading typed values out of it.
//!
//! A spelling with one reading is accepted. One with two is refused, with a reason that names the
//! option that settles it. Nothing here depends on the host's locale or time zone.

mod clean;
mod json;
mod number;
#[cfg(test)]
mod tests;
mod time;
mod time_scan;

use std::borrow::Cow;

pub use clean::{Clean, change, nfkc, trim};
pub use number::DecimalMark;
pub use time::{TimeFormat, time_zone};

use crate::model::{CellKind, Type, Value};

/// Why text is no value of a type, and the remedy. It never holds the text.
pub type Reason = &'static str;

/// [`String::from_utf8_lossy`], but quick on valid text.
#[inline]
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// How text becomes a value of one type.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The type.
    pub kind: Type,
    /// What parts a number from its fraction.
    pub decimal_mark: DecimalMark,
    /// How dates and times are laid out, where that is not evident.
    pub format: Option<TimeFormat>,
    /// The zone of times that state none.
    pub timezone: Option<jiff::tz::TimeZone>,
}

impl Reading {
    /// The reading of a column that has only a `type`.
    pub fn of(kind: Type) -> Self {
        Self { kind, ..Self::default() }
    }

    /// Reads text that is not empty.
    pub fn read<'a>(&self, text: impl Into<Cow<'a, str>>) -> Result<Value<'a>, Reason> {
        self.read_as(text.into(), CellKind::Text).map_err(|(reason, _)| reason)
    }

    /// Reads text that was written in this way: a JSON number has a point, whatever `decimal_mark` says.
    /// A refusal hands the text back.
    #[inline]
    pub fn read_as<'a>(&self, text: Cow<'a, str>, written: CellKind) -> Result<Value<'a>, (Reason, Cow<'a, str>)> {
        let mark = if written == CellKind::Json { DecimalMark::Point } else { self.decimal_mark };
        let value = match self.kind {
            Type::Text => return Ok(Value::Text(text)),
            Type::Decimal if number::is_canonical(&text, mark) => return Ok(Value::Decimal(text)),
            Type::Decimal => number::decimal(trim(&text), mark).map(|digits| Value::Decimal(digits.into())),
            Type::Integer => number::integer(trim(&text), mark).map(Value::Integer),
            Type::Float => number::float(trim(&text), mark).map(Value::Float),
            Type::Boolean => boolean(trim(&text)).map(Value::Boolean),
            Type::Date => time::date(trim(&text), self).map(Value::Date),
            Type::Timestamp => time::timestamp(trim(&text), self).map(Value::Timestamp),
            Type::Json if written == CellKind::JsonString && !json::is_encoded(&text) => {
                Ok(Value::Json(serde_json::Value::from(&*text).to_string().into()))
            }
            Type::Json => match json::compact(&text) {
                Ok(compact) => return Ok(Value::Json(compact.map_or(text, Cow::Owned))),
                Err(reason) => Err(reason),
            },
        };
        value.map_err(|reason| (reason, text))
    }
}

/// Besides the English words, those that localized spreadsheets export.
fn boolean(text: &str) -> Result<bool, Reason> {
    let known = |word: &str| match word {
        "true" | "t" | "yes" | "y" | "1" | "1.0" | "on" => Some(true),
        "false" | "f" | "no" | "n" | "0" | "0.0" | "off" => Some(false),
        "wahr" | "ja" | "vrai" | "oui" | "verdadero" | "verdadeiro" | "vero" | "waar" | "sí" | "はい" => Some(true),
        "falsch" | "nein" | "faux" | "non" | "falso" | "onwaar" | "nee" | "いいえ" => Some(false),
        _ => None,
    };
    known(text)
        .or_else(|| known(&clean::nfkc(text).to_lowercase()))
        .ok_or("expected a boolean, such as true, no or 1; `map` turns other words into one")
}

//! What a column can hold, so that a value is refused here instead of being cut or rounded there.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::value::RawValue;

use super::dialect::SqliteNumber;
use super::{ColumnInfo, Dialect};
use crate::model::{Type, Value, trim_decimal};
use crate::text::Reading;

/// The values that a column's type holds unchanged.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Domain {
    Text {
        max_chars: usize,
        max_bytes: usize,
        is_padded: bool,
    },
    Uuid,
    Enum(Vec<String>),
    Integer {
        min: i64,
        max: i64,
    },
    /// With `is_binary`, SQLite turns the number into an integer or a double.
    Decimal {
        whole_digits: usize,
        fraction_digits: usize,
        is_binary: bool,
    },
    Float {
        is_single: bool,
    },
    Boolean,
    Date,
    Timestamp {
        fraction_digits: u32,
    },
    /// With `is_binary`, MySQL turns its numbers into integers or doubles.
    Json {
        is_binary: bool,
    },
    Array,
    /// A type that the database converts from text and checks itself.
    Other,
    /// A SQLite column without a type.
    Any,
}

impl Domain {
    /// Reads a type as the catalog spells it.
    pub(super) fn of(dialect: Dialect, declared: &str) -> Self {
        let lower = declared.to_lowercase();
        let (name, sizes) = lower.split_once('(').unwrap_or((&lower, ""));
        let sizes = sizes.split(')').next().unwrap_or_default();
        let mut sizes = sizes.split(',').map(|size| size.trim().parse::<usize>().ok());
        let (size, scale) = (sizes.next().flatten(), sizes.next().flatten());
        let is_sqlite = dialect == Dialect::Sqlite;
        let text = |max_bytes, is_padded| Self::Text { max_chars: size.unwrap_or(usize::MAX), max_bytes, is_padded };
        let integer = |bits: u32| match lower.contains("unsigned") {
            true => Self::Integer { min: 0, max: i64::MAX >> 63_u32.saturating_sub(bits) },
            false => Self::Integer { min: i64::MIN >> (64 - bits), max: i64::MAX >> (64 - bits) },
        };
        match (dialect, name.split_whitespace().next().unwrap_or_default()) {
            _ if lower.ends_with("[]") => Self::Array,
            (_, "boolean" | "bool") => Self::Boolean,
            (Dialect::MySql, "bit") | (_, "tinyint") if size == Some(1) => Self::Boolean,
            (_, "json" | "jsonb") => Self::Json { is_binary: dialect == Dialect::MySql },
            (_, "date") => Self::Date,
            (_, "timestamp" | "datetime") => {
                Self::Timestamp { fraction_digits: size.unwrap_or(dialect.pick(6, 0, 6)).min(6) as u32 }
            }
            (_, "numeric" | "decimal") => {
                let fraction_digits = scale.or(size.map(|_| 0)).unwrap_or(16_383);
                let whole_digits = size.map_or(100_000, |size| size.saturating_sub(fraction_digits));
                Self::Decimal { whole_digits, fraction_digits, is_binary: is_sqlite && !name.contains("blob") }
            }
            (Dialect::MySql, "float" | "double") if scale.is_some() => {
                Self::of(dialect, &format!("decimal{}", &lower[name.len()..]))
            }
            (_, "real" | "float") => Self::Float { is_single: !is_sqlite },
            (_, "double") => Self::Float { is_single: false },
            (Dialect::Sqlite, "" | "any" | "blob") => Self::Any,
            (Dialect::Sqlite, _) if name.contains("int") => Self::Integer { min: i64::MIN, max: i64::MAX },
            (Dialect::Sqlite, _) => text(usize::MAX, false),
            (_, "tinyint") => integer(8),
            (_, "smallint") => integer(16),
            (_, "mediumint") => integer(24),
            (_, "int" | "integer") => integer(32),
            (_, "bigint") => integer(64),
            (_, "uuid") => Self::Uuid,
            (Dialect::MySql, "enum") => {
                let labels = declared.get("enum('".len()..declared.len().saturating_sub(2)).unwrap_or_default();
                Self::Enum(labels.split("','").map(|label| label.replace("''", "'")).collect())
            }
            (Dialect::MySql, "tinytext") => text(255, false),
            (Dialect::MySql, "text") => text(65_535, false),
            (Dialect::MySql, "varbinary") => text(size.unwrap_or_default(), false),
            // A statement must fit MariaDB's default packet, with every character escaped.
            (Dialect::MySql, "mediumtext" | "longtext") => text(7 << 20, false),
            (_, "character" | "char") => text(usize::MAX, !name.contains("varying")),
            (_, "text" | "varchar") => text(usize::MAX, false),
            _ => Self::Other,
        }
    }

    /// The type in which the column is read when no spec says otherwise.
    pub fn kind(&self) -> Type {
        match self {
            Self::Text { .. } | Self::Uuid | Self::Enum(_) | Self::Other | Self::Any => Type::Text,
            Self::Integer { .. } => Type::Integer,
            Self::Decimal { .. } => Type::Decimal,
            Self::Float { .. } => Type::Float,
            Self::Boolean => Type::Boolean,
            Self::Date => Type::Date,
            Self::Timestamp { .. } => Type::Timestamp,
            Self::Json { .. } | Self::Array => Type::Json,
        }
    }

    /// The type as which the column takes values of the type `given`, if it takes them.
    pub fn takes(&self, given: Type) -> Option<Type> {
        let is_number = |kind| matches!(kind, Type::Integer | Type::Decimal | Type::Float);
        match (self, self.kind()) {
            (Self::Any, _) => Some(given),
            (Self::Array, _) if given == Type::Text => Some(given),
            (_, Type::Integer) if given == Type::Boolean => Some(Type::Integer),
            (_, own) if own == given || own == Type::Text || (is_number(own) && is_number(given)) => Some(own),
            _ => None,
        }
    }
}

impl ColumnInfo {
    /// Converts a value to `kind` for this column, or says why that would change it.
    #[inline]
    pub fn fit(&self, value: &mut Value<'_>, kind: Type) -> Result<(), String> {
        let Some(given) = value.kind() else {
            return if self.is_nullable { Ok(()) } else { Err("is empty, and its column is NOT NULL".into()) };
        };
        let refusal = |why: &str| Err(format!("{why} its column, which is {}", self.declared));
        if given != kind {
            let Some(converted) = convert(value, kind) else { return refusal("would be rounded by") };
            *value = converted;
        }
        match (&self.domain, &mut *value) {
            (_, Value::Text(text) | Value::Json(text)) if self.makes_numbers && is_respelled_as_number(text) => {
                refusal("would become a number in")
            }
            (&Domain::Text { max_chars, max_bytes, is_padded }, Value::Text(text)) => {
                if text.len() > max_bytes || (text.len() > max_chars && text.chars().count() > max_chars) {
                    return refusal("is too long for");
                }
                if is_padded && text.ends_with(' ') {
                    return refusal("would lose its last space in");
                }
                match self.collation.as_deref().and_then(|collation| collation.split('_').next()) {
                    Some(set) if !is_in_character_set(text, set) => {
                        Err(format!("has a character that its column's character set, {set}, lacks"))
                    }
                    _ => Ok(()),
                }
            }
            (Domain::Uuid, Value::Text(text)) => {
                let digits = text.replace('-', "").to_ascii_lowercase();
                if digits.len() != 32 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                    return refusal("is not a UUID for");
                }
                *text = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-").into();
                Ok(())
            }
            (Domain::Enum(labels), Value::Text(text)) if !labels.iter().any(|label| label == text) => {
                Err(format!("is none of its column's values: {}", labels.join(", ")))
            }
            (Domain::Integer { min, max }, Value::Integer(number)) if !(*min..=*max).contains(number) => {
                refusal("is out of range for")
            }
            (&Domain::Decimal { whole_digits, fraction_digits, is_binary }, Value::Decimal(digits)) => {
                let unsigned = trim_decimal(digits).trim_start_matches(['-', '0']);
                let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
                if whole.len() > whole_digits || (digits.starts_with('-') && self.declared.contains("unsigned")) {
                    return refusal("is out of range for");
                }
                if fraction.len() > fraction_digits || (is_binary && SqliteNumber::of(digits).is_none()) {
                    return refusal("would be rounded by");
                }
                if digits.len() > fraction_digits {
                    *digits = trim_decimal(digits).to_owned().into();
                }
                Ok(())
            }
            (Domain::Float { is_single: true }, &mut Value::Float(number)) => {
                // MySQL's `float` shows six digits; PostgreSQL's `real` shows all that it holds.
                let single = number as f32;
                let shown = if self.declared == "real" { single.to_string() } else { format!("{single:.5e}") };
                if shown.parse() == Ok(number) { Ok(()) } else { refusal("would be rounded by") }
            }
            (Domain::Timestamp { fraction_digits }, Value::Timestamp(instant))
                if instant.microseconds() % 10_i64.pow(6 - fraction_digits) != 0 =>
            {
                refusal("would be rounded by")
            }
            (_, Value::Json(text)) if !holds_numbers(text, self.domain == Domain::Json { is_binary: true }) => {
                refusal("has a number that is too long for")
            }
            (Domain::Array, Value::Json(text)) => match serde_json::from_str::<Vec<&RawValue>>(text) {
                Ok(items) => self.fit_items(&items).map(|fitted| *text = fitted.into()),
                Err(_) => refusal("is not an array for"),
            },
            _ => Ok(()),
        }
    }

    /// The JSON array of these items as an array column gives them back.
    fn fit_items(&self, items: &[&RawValue]) -> Result<String, String> {
        let column = Self::new(Dialect::Postgres, &self.name, self.declared.trim_end_matches("[]"));
        let kind = column.domain.kind();
        let fit = |item: &&RawValue| {
            let raw = item.get();
            if raw == "null" || (kind == Type::Json && !raw.starts_with('"')) {
                return Ok(raw.to_owned());
            }
            if raw.starts_with(['[', '{']) {
                return Err(format!("has an array or object as an item, and its column is {}", self.declared));
            }
            let text = serde_json::from_str::<String>(raw).unwrap_or_else(|_| raw.into());
            let mut value = Reading::of(kind).read(text).map_err(|reason| format!("has a wrong item: {reason}"))?;
            column.fit(&mut value, kind).map_err(|reason| format!("has an item that {reason}"))?;
            Ok(match value {
                Value::Text(_) | Value::Date(_) | Value::Timestamp(_) => {
                    serde_json::Value::from(value.to_string()).to_string()
                }
                _ => value.to_string(),
            })
        };
        Ok(format!("[{}]", items.iter().map(fit).collect::<Result<Vec<_>, _>>()?.join(",")))
    }
}

fn convert(value: &Value<'_>, kind: Type) -> Option<Value<'static>> {
    let text = match value {
        Value::Boolean(truth) if kind == Type::Integer => return Some(i64::from(*truth).into()),
        Value::Decimal(digits) if kind != Type::Text => trim_decimal(digits).to_owned(),
        other => other.to_string(),
    };
    Value::from_canonical(kind, &text).filter(|converted| converted.to_string() == text).map(Value::into_owned)
}

/// MySQL's narrow character sets. The server refuses for the rarest ones.
fn is_in_character_set(text: &str, set: &str) -> bool {
    match set {
        "utf8mb4" | "C" => true,
        "utf8" | "utf8mb3" | "ucs2" => text.bytes().all(|byte| byte < 0xf0),
        "ascii" => text.is_ascii(),
        _ => encoding_rs::Encoding::for_label(set.as_bytes()).is_none_or(|encoding| !encoding.encode(text).2),
    }
}

fn is_respelled_as_number(text: &str) -> bool {
    let is_number = text.trim().parse::<f64>().is_ok() && text.bytes().any(|byte| byte.is_ascii_digit());
    is_number && text.parse::<i64>().map_or(true, |number| number.to_string() != text)
}

/// `jsonb` spells numbers out, so a huge exponent would fail a whole bulk insert.
fn holds_numbers(json: &str, is_binary: bool) -> bool {
    static STRING_OR_LONG_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|[eE][+-]?0*[1-9][0-9]{3}|[0-9.]{16,}"#).expect("a valid pattern")
    });
    STRING_OR_LONG_NUMBER.find_iter(json).map(|found| found.as_str()).all(|found| match found.as_bytes()[0] {
        b'"' => true,
        b'e' | b'E' => false,
        _ => !is_binary || found.parse::<u64>().is_ok() || SqliteNumber::of(found).is_some(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(dialect: Dialect, declared: &str, mut value: Value<'_>) -> Result<String, String> {
        let column = ColumnInfo::new(dialect, "c", declared);
        let kind = column.domain.takes(value.kind().unwrap()).unwrap();
        column.fit(&mut value, kind).map(|()| value.to_string())
    }

    #[test]
    fn a_value_is_stored_exactly_or_refused() {
        let decimal = |digits: &'static str| Value::Decimal(digits.into());
        assert_eq!(fit(Dialect::Postgres, "numeric(5,2)", decimal("-123.450")).unwrap(), "-123.45");
        assert_eq!(fit(Dialect::Postgres, "smallint", decimal("12.00")).unwrap(), "12");
        assert_eq!(fit(Dialect::MySql, "varchar(2)", "éé".into()).unwrap(), "éé");
        for (declared, value) in [
            ("decimal(5,2)", decimal("1.005")),
            ("decimal(5,2)", decimal("1000")),
            ("int", decimal("1.5")),
            ("tinyint unsigned", 256.into()),
            ("double", 9_007_199_254_740_993.into()),
            ("varchar(2)", "abc".into()),
            ("enum('a','it''s')", "A".into()),
            ("json", Value::Json("[1e99999]".into())),
            ("json", Value::Json("[0.12345678901234567891]".into())),
            ("float", Value::Float(1_234_567.0)),
        ] {
            assert!(fit(Dialect::MySql, declared, value).is_err(), "{declared}");
        }
    }
}

//! A row that a query gave, read as typed values.

use std::borrow::Cow;

use sqlx::mysql::MySqlRow;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, TypeInfo, ValueRef};

use super::copy;
use crate::model::{Type, Value, trim_decimal};
use crate::text::lossy;

/// A row that a query gave.
pub enum Fetched {
    /// In PostgreSQL's binary format.
    Postgres(PgRow),
    /// The same, by way of `COPY`.
    Copied(copy::Copied),
    /// In MySQL's text format.
    MySql(MySqlRow),
    /// In SQLite's storage classes.
    Sqlite(SqliteRow),
}

impl Fetched {
    /// A column that was selected by [`super::Dialect::select`]. What is not of that type, such
    /// as `infinity` or a word that an app put into SQLite, comes as text, and so differs.
    pub fn value(&self, column: usize, kind: Type) -> Value<'_> {
        if let Self::Sqlite(row) = self {
            let class = row.try_get_raw(column).ok().filter(|value| !value.is_null());
            return match class.as_ref().map(ValueRef::type_info).as_ref().map(|class| class.name()) {
                None => Value::Null,
                Some("INTEGER") if kind == Type::Integer => Value::Integer(row.get_unchecked(column)),
                Some("REAL") => parse(row.get_unchecked::<f64, _>(column).to_string().into(), kind),
                Some(_) => parse(self.text(column), kind),
            };
        }
        match (self, self.bytes(column)) {
            (_, None) => Value::Null,
            (Self::Postgres(_) | Self::Copied(_), Some(bytes))
                if !matches!(kind, Type::Text | Type::Decimal | Type::Json) =>
            {
                copy::decode(bytes, kind).unwrap_or_else(|| "out of range".into())
            }
            (Self::Postgres(_) | Self::Copied(_), Some(bytes)) => parse(lossy(bytes), kind),
            // A fixed scale pads every number with zeros.
            (_, Some(bytes)) => match lossy(bytes) {
                Cow::Borrowed(digits) if kind == Type::Decimal => parse(trim_decimal(digits).into(), kind),
                text => parse(text, kind),
            },
        }
    }

    /// A binary or text column; `None` for NULL.
    #[inline]
    pub fn bytes(&self, column: usize) -> Option<&[u8]> {
        match self {
            Self::Postgres(row) => row.try_get_raw(column).ok()?.as_bytes().ok(),
            Self::Copied(row) => row.field(column),
            Self::MySql(row) => row.try_get_unchecked(column).ok()?,
            Self::Sqlite(row) => row.try_get_unchecked(column).ok()?,
        }
    }

    /// A text column; empty for NULL.
    pub fn text(&self, column: usize) -> Cow<'_, str> {
        lossy(self.bytes(column).unwrap_or_default())
    }

    /// An integer column; `None` for NULL.
    pub fn integer(&self, column: usize) -> Option<i64> {
        match self.value(column, Type::Integer) {
            Value::Integer(number) => Some(number),
            _ => None,
        }
    }

    /// An integer column that is never negative; 0 for NULL.
    pub fn number(&self, column: usize) -> u64 {
        self.integer(column).unwrap_or_default() as u64
    }
}

#[inline]
fn parse(text: Cow<'_, str>, kind: Type) -> Value<'_> {
    let parsed = match kind {
        Type::Text => None,
        Type::Json => return Value::Json(text),
        Type::Decimal
            if text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte)) && !text.is_empty() =>
        {
            return Value::Decimal(text);
        }
        Type::Decimal => None,
        Type::Boolean => match text.as_ref() {
            "1" | "\x01" | "t" | "true" => Some(Value::Boolean(true)),
            "0" | "\0" | "f" | "false" => Some(Value::Boolean(false)),
            _ => None,
        },
        Type::Integer | Type::Float | Type::Date | Type::Timestamp => {
            Value::from_canonical(kind, &text).map(Value::into_owned)
        }
    };
    parsed.unwrap_or(Value::Text(text))
}

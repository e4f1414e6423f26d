//! How the three databases spell names, types and values.

use std::fmt::Write;

use super::{ColumnInfo, Domain, Param};
use crate::model::{Moment, Type, Value, trim_decimal};
use crate::spec::TableName;

/// Which SQL a database speaks. MariaDB counts as MySQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// PostgreSQL.
    Postgres,
    /// MySQL and MariaDB, whose sessions run with `ANSI_QUOTES`.
    MySql,
    /// SQLite.
    Sqlite,
}

/// An identifier, safe to put into any statement.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl TableName {
    /// The name, safe to put into any statement.
    pub fn quoted(&self) -> String {
        match &self.schema {
            Some(schema) => format!("{}.{}", quote(schema), quote(&self.name)),
            None => quote(&self.name),
        }
    }
}

impl Dialect {
    /// Respells `?` and `feedmill.` outside quotes. MySQL gets its parameters as literals, which
    /// saves a round trip and the server's limited supply of prepared statements.
    pub(super) fn translate(self, sql: &str, params: &[Param<'_>]) -> String {
        let mut out = String::with_capacity(sql.len());
        let mut params = params.iter().zip(1..);
        let mut rest = sql;
        while !rest.is_empty() {
            let (code, quoted) = rest.split_at(rest.find(['\'', '"']).unwrap_or(rest.len()));
            for (index, piece) in code.split('?').enumerate() {
                match (self, if index > 0 { params.next() } else { None }) {
                    (_, None) => {}
                    (Self::Postgres, Some((_, number))) => write!(out, "${number}").unwrap_or_default(),
                    (Self::Sqlite, Some(_)) => out.push('?'),
                    (Self::MySql, Some((Param::Number(number), _))) => self.write_literal(&mut out, &(*number).into()),
                    (Self::MySql, Some((Param::Text(text), _))) => self.write_text(&mut out, text),
                    (Self::MySql, Some((Param::Bytes(bytes), _))) => {
                        let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
                        out.push_str("x'");
                        out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
                        out.push('\'');
                    }
                }
                if self != Self::Postgres && piece.contains("feedmill.") {
                    out.push_str(&piece.replace("feedmill.", "feedmill_"));
                } else {
                    out.push_str(piece);
                }
            }
            // A doubled quote reads as two quoted runs, and no literal escapes a quote otherwise.
            let end = quoted.get(..1).and_then(|mark| quoted[1..].find(mark)).map_or(quoted.len(), |at| at + 2);
            out.push_str(&quoted[..end]);
            rest = &quoted[end..];
        }
        out
    }

    /// A statement without literals, as people type it into the database's own client.
    pub fn for_people(self, statement: &str) -> String {
        statement.replace('"', self.pick("\"", "`", "\""))
    }

    /// A value as SQL. On PostgreSQL it has no type of its own, so it takes its column's.
    pub fn literal(self, value: &Value<'_>) -> String {
        let mut out = String::new();
        self.write_literal(&mut out, value);
        out
    }

    pub(super) fn write_literal(self, out: &mut String, value: &Value<'_>) {
        match (self, value) {
            (_, Value::Null) => out.push_str("NULL"),
            (_, Value::Text(text) | Value::Json(text)) => self.write_text(out, text),
            (Self::Postgres, _) | (_, Value::Date(_)) => self.write_text(out, &value.to_string()),
            (_, Value::Timestamp(instant)) => self.write_text(out, &plain_timestamp(*instant)),
            (_, Value::Boolean(truth)) => out.push(if *truth { '1' } else { '0' }),
            (_, Value::Integer(number)) => out.push_str(itoa::Buffer::new().format(*number)),
            (_, Value::Float(number)) => write!(out, "{number:e}").unwrap_or_default(),
            (Self::Sqlite, Value::Decimal(digits)) if SqliteNumber::of(digits).is_none() => {
                self.write_text(out, digits)
            }
            (_, Value::Decimal(digits)) => out.push_str(trim_decimal(digits)),
        }
    }

    fn write_text(self, out: &mut String, text: &str) {
        // With `E`, backslashes escape whatever `standard_conforming_strings` says.
        out.push_str(if self == Self::Postgres { "E'" } else { "'" });
        let mut written = 0;
        for at in memchr::memchr2_iter(b'\'', if self == Self::Sqlite { b'\'' } else { b'\\' }, text.as_bytes()) {
            out.push_str(&text[written..=at]);
            written = at;
        }
        out.push_str(&text[written..]);
        out.push('\'');
    }

    /// The type of a column that feedmill makes.
    pub fn sql_type(self, kind: Type) -> &'static str {
        let [postgres, mysql, sqlite] = match kind {
            Type::Text => ["text", "longtext", "TEXT"],
            Type::Integer => ["bigint", "bigint", "INTEGER"],
            // `BLOB` turns off SQLite's affinity, which would round long decimals.
            Type::Decimal => ["numeric", "decimal(65,30)", "DECIMAL BLOB"],
            Type::Float => ["double precision", "double", "REAL"],
            Type::Boolean => ["boolean", "tinyint(1)", "BOOLEAN"],
            Type::Date => ["date", "date", "DATE"],
            Type::Timestamp => ["timestamp with time zone", "datetime(6)", "DATETIME"],
            Type::Json => ["jsonb", "json", "JSON TEXT"],
        };
        self.pick(postgres, mysql, sqlite)
    }

    /// The type of a short name in a key of feedmill's own tables, compared exactly.
    pub fn name_type(self) -> &'static str {
        self.pick("text COLLATE \"C\"", "varbinary(600)", "TEXT")
    }

    /// The type of bytes.
    pub fn bytes_type(self) -> &'static str {
        self.pick("bytea", "longblob", "BLOB")
    }

    /// The definition of a primary key that numbers itself.
    pub fn serial_type(self) -> &'static str {
        self.pick(
            "bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
            "bigint AUTO_INCREMENT PRIMARY KEY",
            "INTEGER PRIMARY KEY",
        )
    }

    /// The type in which a column's values are staged as `kind`. It takes every value that
    /// [`ColumnInfo::fit`] passes, and a key compares with the column itself through its index.
    pub fn staging_type(self, column: &ColumnInfo, kind: Type, is_key: bool) -> String {
        match (self, kind) {
            (Self::MySql, Type::Json) => self.sql_type(Type::Text).into(),
            // Many `longtext` columns would make a row wider than the table's own.
            (Self::MySql, Type::Text) if is_key || matches!(column.domain, Domain::Text { .. }) => column.definition(),
            (Self::MySql, Type::Decimal) => column.definition(),
            _ => self.sql_type(kind).into(),
        }
    }

    /// Converts a staged value of type `kind` for its column, or for a comparison with it.
    pub fn store(self, staged: &str, column: &ColumnInfo, kind: Type) -> String {
        // A cast to `varchar(9)[]` would cut a longer item, which an assignment refuses.
        let is_sized = column.declared.starts_with("character") && column.domain == Domain::Array;
        let target = if is_sized { "varchar[]" } else { &column.declared };
        match (self, &column.domain, kind) {
            (Self::Postgres, Domain::Array, Type::Json) => format!(
                "CASE WHEN {staged} IS NOT NULL THEN ARRAY(SELECT jsonb_array_elements_text({staged}))::{target} END"
            ),
            (
                Self::Postgres,
                Domain::Uuid | Domain::Enum(_) | Domain::Json { .. } | Domain::Array | Domain::Other,
                _,
            )
            | (Self::Postgres, Domain::Text { is_padded: true, .. }, _) => format!("{staged}::{target}"),
            _ => staged.into(),
        }
    }

    /// Selects a column so that [`super::Fetched::value`] reads it as `kind`.
    pub fn select(self, name: &str, column: &ColumnInfo, kind: Type) -> String {
        match (self, &column.domain, kind) {
            (Self::Postgres, Domain::Array, Type::Json) => format!("to_json({name})::text"),
            (Self::Postgres, _, Type::Text | Type::Decimal | Type::Json) => format!("{name}::text"),
            // Widening a `real` directly would show its binary noise.
            (Self::Postgres, Domain::Float { is_single: true }, _) => format!("{name}::text::float8"),
            _ => name.into(),
        }
    }

    /// The same for a column of a staging table.
    pub fn select_staged(self, name: &str, kind: Type) -> String {
        self.select(name, &ColumnInfo::new(self, name, self.sql_type(kind)), kind)
    }

    /// The one of three spellings that this database takes.
    pub(super) fn pick<T>(self, postgres: T, mysql: T, sqlite: T) -> T {
        match self {
            Self::Postgres => postgres,
            Self::MySql => mysql,
            Self::Sqlite => sqlite,
        }
    }
}

/// An instant in UTC without a zone, as Rails and Django write it.
pub(super) fn plain_timestamp(instant: Moment) -> String {
    let time = instant.in_utc();
    let digits = if time.subsec_nanosecond() == 0 { 0 } else { 6 };
    jiff::fmt::temporal::DateTimePrinter::new().separator(b' ').precision(Some(digits)).datetime_to_string(&time)
}

/// A decimal that one of SQLite's number types holds exactly.
pub(super) enum SqliteNumber {
    Integer(i64),
    Real(f64),
}

impl SqliteNumber {
    pub fn of(digits: &str) -> Option<Self> {
        let digits = trim_decimal(digits);
        if let Ok(number) = digits.parse() {
            return Some(Self::Integer(number));
        }
        let number: f64 = digits.parse().ok()?;
        // Any fifteen digits survive a double.
        (digits.len() <= 15 || number.to_string() == digits).then_some(Self::Real(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::params;

    #[test]
    fn only_code_is_respelled() {
        let sql = r#"SELECT "why?", 'it''s feedmill.?' FROM feedmill.runs WHERE a = ? AND b = ?"#;
        let params = params![7_i64, r"a\'?"];
        assert!(Dialect::Postgres.translate(sql, params).ends_with("feedmill.runs WHERE a = $1 AND b = $2"));
        assert_eq!(
            Dialect::MySql.translate(sql, params),
            r#"SELECT "why?", 'it''s feedmill.?' FROM feedmill_runs WHERE a = 7 AND b = 'a\\''?'"#
        );
    }
}

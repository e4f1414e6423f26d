//! Rows encoded for the fastest insert that each database offers.

use std::sync::Arc;

use bytes::BufMut;
use sqlx::sqlite::SqliteArguments;
use sqlx::{Arguments, AssertSqlSafe};

use super::dialect::{SqliteNumber, plain_timestamp};
use super::link::Link;
use super::{Dialect, copy};
use crate::model::Value;

/// Small messages keep the buffers on both sides small, and in the cache.
const COPY_MESSAGE_BYTES: usize = 128 << 10;
/// A MySQL statement ends beyond this size, well below the smallest default `max_allowed_packet`.
const MYSQL_STATEMENT_BYTES: usize = 1 << 20;
/// SQLite statements bind about this many values, so that one prepared statement serves them all.
const SQLITE_STATEMENT_VALUES: usize = 2048;

/// Rows on their way into one table. Encoding needs no connection.
pub struct Bulk {
    /// The table and its column list.
    target: String,
    width: usize,
    rows: u64,
    is_frozen: bool,
    encoded: Encoded,
}

enum Encoded {
    Copy(Vec<Vec<u8>>),
    Statements(Dialect, Vec<String>),
    Bindings(Vec<SqliteArguments>),
}

impl Bulk {
    /// No rows yet, for these quoted columns of a quoted table. On PostgreSQL the columns must
    /// have exactly the types that [`Dialect::sql_type`] gives.
    pub fn new(dialect: Dialect, table: &str, columns: &[impl AsRef<str>]) -> Self {
        let names: Vec<&str> = columns.iter().map(AsRef::as_ref).collect();
        let encoded = match dialect {
            Dialect::Postgres => Encoded::Copy(vec![copy::HEADER.into()]),
            Dialect::MySql => Encoded::Statements(dialect, Vec::new()),
            Dialect::Sqlite => Encoded::Bindings(Vec::new()),
        };
        let target = dialect.translate(&format!("{table} ({})", names.join(", ")), &[]);
        Self { target, width: names.len(), rows: 0, is_frozen: false, encoded }
    }

    /// The same for columns of any type, to which the database converts the values.
    pub fn converting(dialect: Dialect, table: &str, columns: &[impl AsRef<str>]) -> Self {
        match Self::new(dialect, table, columns) {
            rows if dialect == Dialect::Postgres => Self { encoded: Encoded::Statements(dialect, Vec::new()), ..rows },
            rows => rows,
        }
    }

    /// Says whether the same transaction made the table. PostgreSQL then writes the rows in their
    /// final form, and their first reader need not rewrite them.
    #[must_use]
    pub fn frozen(self, is_frozen: bool) -> Self {
        Self { is_frozen, ..self }
    }

    /// How many rows there are.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Adds a row, with one value for each column.
    #[inline]
    pub fn push<'v>(&mut self, values: impl IntoIterator<Item = &'v Value<'v>>) {
        let values = values.into_iter();
        match &mut self.encoded {
            Encoded::Copy(messages) => {
                if messages.last().is_none_or(|open| open.len() >= COPY_MESSAGE_BYTES / 8 * 7) {
                    messages.push(Vec::with_capacity(COPY_MESSAGE_BYTES));
                }
                let Some(out) = messages.last_mut() else { return };
                out.put_i16(self.width as i16);
                values.for_each(|value| copy::encode(out, value));
            }
            Encoded::Statements(dialect, statements) => {
                match statements.last_mut() {
                    Some(open) if open.len() < MYSQL_STATEMENT_BYTES => open.push(','),
                    _ => statements.push(format!("INSERT INTO {} VALUES ", self.target)),
                }
                let Some(out) = statements.last_mut() else { return };
                for (index, value) in values.enumerate() {
                    out.push(if index == 0 { '(' } else { ',' });
                    dialect.write_literal(out, value);
                }
                out.push(')');
            }
            Encoded::Bindings(statements) => {
                if statements.last().is_none_or(|open| open.len() >= SQLITE_STATEMENT_VALUES) {
                    statements.push(SqliteArguments::default());
                }
                let Some(out) = statements.last_mut() else { return };
                values.for_each(|value| bind(out, value));
            }
        }
        self.rows += 1;
    }

    pub(super) async fn send(self, link: &mut Link) -> sqlx::Result<()> {
        match (self.encoded, link) {
            (Encoded::Copy(mut messages), Link::Postgres(link)) if self.rows > 0 => {
                messages.last_mut().into_iter().for_each(|last| last.extend_from_slice(copy::TRAILER));
                let statement = format!("COPY {} FROM STDIN (FORMAT binary, FREEZE {})", self.target, self.is_frozen);
                let mut stream = link.copy_in_raw(&statement).await?;
                for message in messages {
                    stream.send(message).await?;
                }
                stream.finish().await?;
            }
            (Encoded::Statements(_, statements), link) => {
                for statement in statements {
                    link.execute(statement, &[]).await?;
                }
            }
            (Encoded::Bindings(statements), Link::Sqlite(link)) => {
                let row = format!("({})", vec!["?"; self.width].join(","));
                for arguments in statements {
                    let rows = vec![row.as_str(); arguments.len() / self.width].join(",");
                    let sql = Arc::<str>::from(format!("INSERT INTO {} VALUES {rows}", self.target));
                    let is_full = arguments.len() >= SQLITE_STATEMENT_VALUES;
                    sqlx::query_with(AssertSqlSafe(sql), arguments).persistent(is_full).execute(&mut *link).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn bind(out: &mut SqliteArguments, value: &Value<'_>) {
    match value {
        Value::Null => out.add(None::<i64>),
        Value::Text(text) | Value::Json(text) => out.add(text.as_ref()),
        Value::Integer(number) => out.add(number),
        Value::Float(number) => out.add(number),
        Value::Boolean(truth) => out.add(truth),
        Value::Date(date) => out.add(date.to_string()),
        Value::Timestamp(instant) => out.add(plain_timestamp(*instant)),
        Value::Decimal(digits) => match SqliteNumber::of(digits) {
            Some(SqliteNumber::Integer(number)) => out.add(number),
            Some(SqliteNumber::Real(number)) => out.add(number),
            None => out.add(digits.as_ref()),
        },
    }
    .expect("SQLite encodes every one of these types");
}

//! Statements on rows that are listed by their values.

use std::fmt::Write;

use super::Dialect;
use crate::model::{Row, Value};

/// Beyond this many rows in a list, MySQL and MariaDB stop using an index for it.
const LISTED_ROWS: usize = 500;

impl Dialect {
    /// Statements that delete the rows that meet a condition and whose quoted, typed columns equal
    /// one of `rows`. Each comes with the length of its list.
    pub fn delete_listed(
        self,
        table: &str,
        condition: &str,
        columns: &[(String, &str)],
        rows: &[Row<'_>],
        by_index: bool,
    ) -> Vec<(String, u64)> {
        let statement = |rows: &[Row<'_>]| {
            let rows = rows.iter().map(|row| row.iter().collect());
            match self {
                _ if columns.is_empty() => format!("DELETE FROM {table} WHERE {condition}"),
                // `OFFSET` forces one probe for each row. Left alone, the planner underrates
                // `IS NULL` in a table without statistics, and compares every pair of rows.
                Self::Postgres if by_index => {
                    let names: Vec<String> = (0..columns.len()).map(|place| format!("_feedmill_{place}")).collect();
                    let equal = columns.iter().zip(&names).map(|((column, _), name)| format!(" AND {column} = {name}"));
                    format!(
                        "DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT found.ctid FROM unnest({}) AS listed ({}), \
                         LATERAL (SELECT ctid FROM {table} WHERE {condition}{} OFFSET 0) AS found))",
                        arrays(columns, rows).join(", "),
                        names.join(", "),
                        equal.collect::<String>(),
                    )
                }
                // As a subplan that is hashed, for the same reason.
                Self::Postgres => {
                    format!("DELETE FROM {table} WHERE {condition} AND ({}) IS TRUE", self.is_one_of(columns, rows))
                }
                _ => format!("DELETE FROM {table} WHERE {condition} AND {}", self.is_one_of(columns, rows)),
            }
        };
        let most = if self == Self::Postgres { usize::MAX } else { LISTED_ROWS };
        rows.chunks(most).map(|rows| (statement(rows), rows.len() as u64)).collect()
    }
}

/// PostgreSQL's literal of an array for each column. They are planned at once, however long they are.
pub(super) fn arrays<'v>(columns: &[(String, &str)], rows: impl Iterator<Item = Vec<&'v Value<'v>>>) -> Vec<String> {
    let mut arrays = vec![String::new(); columns.len()];
    for row in rows {
        for (array, value) in arrays.iter_mut().zip(row) {
            array.push_str(if array.is_empty() { "{\"" } else { ",\"" });
            let start = array.len();
            write!(array, "{value}").expect("a String takes any text");
            if memchr::memchr2(b'"', b'\\', &array.as_bytes()[start..]).is_some() {
                let text = array.split_off(start);
                array.push_str(&text.replace('\\', "\\\\").replace('"', "\\\""));
            }
            array.push('"');
        }
    }
    let typed = |(array, (_, declared)): (String, &(String, &str))| {
        format!("{}::{declared}[]", Dialect::Postgres.literal(&(array + "}").into()))
    };
    arrays.into_iter().zip(columns).map(typed).collect()
}

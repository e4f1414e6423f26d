//! The statements whose syntax differs between the databases, side by side.

use super::link::session_name;
use super::listed::arrays;
use super::{ColumnInfo, Dialect, Domain, Tx, quote};
use crate::error::Result;
use crate::model::Value;
use crate::params;
use crate::spec::TableName;

/// An index of MySQL holds 768 characters.
const MYSQL_INDEXED_CHARS: usize = 760;
const ONE_PROCESS: &str = "SET LOCAL max_parallel_workers_per_gather = 0";
const JOIN_BY_INDEX: &str = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off";

/// The rows of a table `t` that match chosen rows of a source `s`.
pub struct Join<'a> {
    /// The quoted table to change.
    pub table: &'a str,
    /// The quoted table that drives the change.
    pub source: &'a str,
    /// Pairs of a quoted column of `t` and the expression over `s` that it equals.
    pub on: &'a [(String, String)],
    /// A condition on `s`.
    pub chosen: &'a str,
}

impl Join<'_> {
    fn condition(&self) -> String {
        let pairs = self.on.iter().map(|(column, value)| format!("t.{column} = {value} AND "));
        pairs.collect::<String>() + self.chosen
    }
}

impl Dialect {
    /// Sets quoted columns of the matched rows to expressions over `s`.
    pub fn update(self, join: &Join<'_>, values: &[(String, String)]) -> String {
        let Join { table, source, .. } = join;
        let alias = self.pick("", "t.", "");
        let values: Vec<_> = values.iter().map(|(column, value)| format!("{alias}{column} = {value}")).collect();
        let (values, condition) = (values.join(", "), join.condition());
        match self {
            // Starting from the source keeps MySQL from locking rows that do not change.
            Self::MySql => format!("UPDATE {source} AS s STRAIGHT_JOIN {table} AS t SET {values} WHERE {condition}"),
            _ => format!("UPDATE {table} AS t SET {values} FROM {source} AS s WHERE {condition}"),
        }
    }

    /// Deletes the matched rows.
    pub fn delete(self, join: &Join<'_>) -> String {
        let Join { table, source, on, chosen } = join;
        match self {
            Self::Postgres => format!("DELETE FROM {table} AS t USING {source} AS s WHERE {}", join.condition()),
            Self::MySql => format!("DELETE t FROM {source} AS s STRAIGHT_JOIN {table} AS t WHERE {}", join.condition()),
            Self::Sqlite => {
                let (columns, values): (Vec<_>, Vec<_>) = on.iter().cloned().unzip();
                let (columns, values) = (columns.join(", "), values.join(", "));
                format!("DELETE FROM {table} WHERE ({columns}) IN (SELECT {values} FROM {source} AS s WHERE {chosen})")
            }
        }
    }

    /// A condition that the columns equal one of the rows, which an index can answer.
    pub fn is_one_of<'v>(self, columns: &[(String, &str)], rows: impl Iterator<Item = Vec<&'v Value<'v>>>) -> String {
        let names = columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        if self == Self::Postgres {
            return match arrays(columns, rows).as_slice() {
                [array] => format!("{names} = ANY({array})"),
                arrays => format!("({names}) IN (SELECT * FROM unnest({}))", arrays.join(", ")),
            };
        }
        let tuple = |row: Vec<&Value<'_>>| row.iter().map(|value| self.literal(value)).collect::<Vec<_>>().join(",");
        let rows = rows.map(tuple).collect::<Vec<_>>();
        match (self, columns.len()) {
            (_, 1) => format!("{names} IN ({})", rows.join(",")),
            (Self::MySql, _) => format!("({names}) IN (({}))", rows.join("),(")),
            _ => format!("({names}) IN (SELECT * FROM (VALUES ({})))", rows.join("),(")),
        }
    }

    /// Makes a table unless it exists. A scratch table skips PostgreSQL's log, so a crash empties it.
    pub fn create_table(self, table: &str, parts: &[String], is_scratch: bool) -> String {
        let unlogged = if is_scratch { self.pick("UNLOGGED ", "", "") } else { "" };
        // With room in its page, an updated row needs no new index entry and dirties one page, not three.
        let room = if is_scratch { "" } else { " WITH (fillfactor = 90)" };
        let options = self.pick(room, " ENGINE = InnoDB CHARACTER SET utf8mb4", "");
        format!("CREATE {unlogged}TABLE IF NOT EXISTS {table} ({}){options}", parts.join(", "))
    }

    /// An index's name and table, as `CREATE INDEX` takes them.
    pub fn index_on(self, name: &str, table: &TableName) -> String {
        match self {
            Self::Sqlite => {
                format!("{} ON {}", TableName { name: name.into(), ..table.clone() }.quoted(), quote(&table.name))
            }
            _ => format!("{} ON {}", quote(name), table.quoted()),
        }
    }

    /// The statements with which people can give a NOT NULL column a default that fits its type.
    pub fn give_default(self, table: &str, column: &ColumnInfo) -> String {
        let value = match &column.domain {
            Domain::Uuid => self.pick("gen_random_uuid()", "UUID()", "").into(),
            Domain::Text { max_chars: 32, is_padded: true, .. } if self == Self::MySql => {
                "REPLACE(UUID(), '-', '')".into()
            }
            Domain::Text { max_chars: 36, is_padded: true, .. } if self == Self::MySql => "UUID()".into(),
            Domain::Integer { .. } | Domain::Decimal { .. } | Domain::Float { .. } => "0".into(),
            Domain::Boolean => "FALSE".into(),
            Domain::Date => self.pick("CURRENT_DATE", "CURRENT_DATE", "'1970-01-01'").into(),
            Domain::Timestamp { .. } => self.pick("now()", "now()", "'1970-01-01 00:00:00'").into(),
            Domain::Json { .. } | Domain::Array => "'{}'".into(),
            Domain::Enum(labels) => self.literal(&labels.first().map_or("", String::as_str).into()),
            Domain::Text { .. } | Domain::Other | Domain::Any => "''".to_owned(),
        };
        let (name, alter) = (quote(&column.name), format!("ALTER TABLE {table}"));
        match self {
            Self::Postgres => format!("{alter} ALTER COLUMN {name} SET DEFAULT {value}"),
            // `SET DEFAULT` does not work on `text` and `json`.
            Self::MySql => format!("{alter} MODIFY {name} {} NOT NULL DEFAULT ({value})", column.definition()),
            // SQLite cannot alter a column, but it can replace one.
            Self::Sqlite => format!(
                "{alter} RENAME COLUMN {name} TO _old; {alter} ADD COLUMN {name} {} NOT NULL DEFAULT {value}; \
                 UPDATE {table} SET {name} = _old; {alter} DROP COLUMN _old",
                column.declared
            ),
        }
    }

    /// Whether a trigger cannot write to a table from which its statement reads an id.
    pub fn triggers_need_staged_ids(self) -> bool {
        self == Self::MySql
    }

    /// The column that a table without a key needs, since managed MySQL servers insist on one.
    pub fn row_id(self) -> Option<String> {
        self.pick(None, Some(format!("_feedmill_row {}", self.serial_type())), None)
    }

    /// Inserts one row of parameters, or on a clash of `key` locks the row that is there and
    /// sets its other columns.
    pub fn upsert(self, table: &str, key: &[&str], others: &[&str]) -> String {
        let columns = [key, others].concat();
        let new = |column: &&str| match self {
            Self::MySql => format!("{column} = VALUES({column})"),
            _ => format!("{column} = excluded.{column}"),
        };
        let changes = if others.is_empty() { key } else { others }.iter().map(new).collect::<Vec<_>>().join(", ");
        let clash = match self {
            Self::MySql => "ON DUPLICATE KEY UPDATE".into(),
            _ => format!("ON CONFLICT ({}) DO UPDATE SET", key.join(", ")),
        };
        let marks = vec!["?"; columns.len()].join(", ");
        format!("INSERT INTO {table} ({}) VALUES ({marks}) {clash} {changes}", columns.join(", "))
    }

    /// The end of a query that locks its rows. A SQLite writer holds the whole database already.
    pub fn for_update(self) -> &'static str {
        self.pick(" FOR UPDATE", " FOR UPDATE", "")
    }

    /// The sum of an integer column, as an integer.
    pub fn sum(self, column: &str) -> String {
        format!("CAST(SUM({column}) AS {})", self.pick("bigint", "signed", "INTEGER"))
    }

    /// Sorts text by its bytes, the quickest order that resembles an index's.
    pub fn by_bytes(self) -> &'static str {
        self.pick(" COLLATE \"C\"", "", "")
    }

    /// Where one of feedmill's own tables is.
    pub fn own_table(self, name: &str) -> TableName {
        match self {
            Self::Postgres => TableName { schema: Some("feedmill".into()), name: name.into() },
            _ => TableName { schema: None, name: format!("feedmill_{name}") },
        }
    }

    /// Makes an index that finds rows by these columns. MySQL's holds only the start of a text.
    pub fn create_lookup_index(self, table: &TableName, name: &str, columns: &[&ColumnInfo]) -> String {
        let chars = (MYSQL_INDEXED_CHARS / columns.len().max(1)).min(64);
        let part = |column: &&ColumnInfo| match column.domain {
            Domain::Text { max_chars, .. } if self == Self::MySql && max_chars > chars => {
                format!("{}({chars})", quote(&column.name))
            }
            _ => quote(&column.name),
        };
        let parts: Vec<String> = columns.iter().map(part).collect();
        format!("CREATE INDEX {} ON {} ({})", quote(name), table.quoted(), parts.join(", "))
    }

    /// How long the values of one entry in such an index may be together.
    pub fn index_entry_bytes(self) -> usize {
        self.pick(2500, usize::MAX, usize::MAX)
    }

    /// Drops an index that has outgrown that, which only PostgreSQL's can.
    pub fn drop_index(self, table: &TableName, name: &str) -> String {
        format!("DROP INDEX IF EXISTS {}", TableName { schema: table.schema.clone(), name: name.into() }.quoted())
    }

    /// Whether a transaction that makes a table goes on, instead of committing.
    pub fn can_undo_schema_changes(self) -> bool {
        self != Self::MySql
    }

    /// Whether a filled table can take another name, and lose columns, at no cost and in a transaction.
    pub fn can_rename_into_place(self) -> bool {
        self == Self::Postgres
    }
}

impl Tx<'_> {
    /// Waits for other processes that change the schema, since `IF NOT EXISTS` can race.
    pub async fn lock_schema(&mut self) -> Result<()> {
        self.on_postgres("SELECT pg_advisory_xact_lock(hashtext('feedmill'))").await?;
        self.allow_wide_rows().await;
        self.limit_lock_waits().await
    }

    /// Lets InnoDB make a table whose widest possible row would not fit a page; it still refuses
    /// a row that does not. A user who lacks the right to ask keeps the usual limit.
    pub async fn allow_wide_rows(&mut self) {
        if self.dialect() == Dialect::MySql {
            self.execute("SET SESSION innodb_strict_mode = OFF", &[]).await.unwrap_or_default();
        }
    }

    /// Keeps a wait for a table's lock short, because it queues the app's reads behind it.
    /// MySQL's sessions always do.
    pub async fn limit_lock_waits(&mut self) -> Result<()> {
        self.on_postgres("SET LOCAL lock_timeout = '1s'").await
    }

    /// Makes the index `{table}_{suffix}` on quoted columns, unless it exists.
    pub async fn create_index(
        &mut self,
        table: &TableName,
        suffix: &str,
        columns: &str,
        is_unique: bool,
    ) -> Result<()> {
        let name = format!("{}_{suffix}", table.name);
        if self.dialect() == Dialect::MySql {
            let query = "SELECT 1 FROM information_schema.statistics \
                         WHERE table_schema = DATABASE() AND table_name = ? AND index_name = ?";
            if self.number(query, params![&table.name, &name]).await? == 1 {
                return Ok(());
            }
        }
        let (unique, unless) =
            (if is_unique { "UNIQUE " } else { "" }, self.dialect().pick("IF NOT EXISTS ", "", "IF NOT EXISTS "));
        self.execute(&format!("CREATE {unique}INDEX {unless}{} ON {} ({columns})", quote(&name), table.quoted()), &[])
            .await
            .map(drop)
    }

    /// Makes the place for feedmill's own tables. Asking first spares a user the right to make schemas.
    pub async fn create_own_schema(&mut self) -> Result<()> {
        self.on_postgres(
            "DO $$ BEGIN IF to_regnamespace('feedmill') IS NULL THEN CREATE SCHEMA feedmill; END IF; END $$",
        )
        .await
    }

    /// Tells the database that a column of one of feedmill's tables is compressed already.
    pub async fn store_uncompressed(&mut self, table: &str, column: &str) -> Result<()> {
        self.on_postgres(&format!("ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL")).await
    }

    /// Keeps PostgreSQL's autovacuum off a table, or lets it back. Its lock would hold up an index
    /// build, a rename or a drop for longer than they wait.
    pub async fn allow_vacuum(&mut self, table: &TableName, is_allowed: bool) -> Result<()> {
        let change = if is_allowed { "RESET (autovacuum_enabled)" } else { "SET (autovacuum_enabled = false)" };
        self.on_postgres(&format!("ALTER TABLE {} {change}", table.quoted())).await
    }

    /// Makes this transaction find rows by their indexes. Fresh tables have no statistics, and
    /// without them PostgreSQL reads a whole table to find a few thousand rows.
    pub async fn prefer_indexes(&mut self) -> Result<()> {
        let scans = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off";
        self.on_postgres(&format!("{scans}; {ONE_PROCESS}; {JOIN_BY_INDEX}")).await
    }

    /// Keeps this transaction's queries to one of the server's cores, which costs less in all.
    pub async fn use_one_process(&mut self) -> Result<()> {
        self.on_postgres(ONE_PROCESS).await
    }

    /// Makes this transaction's joins cost what their driving rows need, however large the other table is.
    pub async fn join_by_index(&mut self) -> Result<()> {
        self.on_postgres(JOIN_BY_INDEX).await
    }

    /// Readies a transaction for large writes: constraints answer at once, and sorts get memory.
    pub async fn prepare_to_merge(&mut self) -> Result<()> {
        let sqlite = "PRAGMA cache_size = -32768";
        match self.dialect().pick("SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL work_mem = '128MB'", "", sqlite) {
            "" => Ok(()),
            statement => self.execute(statement, &[]).await.map(drop),
        }
    }

    /// Ends the open transactions of a task that is taken for dead. MySQL's time out by themselves.
    pub async fn end_sessions_of(&mut self, holder: &str) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            let query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
                         WHERE application_name = ? AND usename = current_user AND xact_start IS NOT NULL \
                         AND pid <> pg_backend_pid()";
            self.fetch(query, params![&session_name(holder)]).await?;
        }
        Ok(())
    }

    /// Gives a filled table its final name and makes the unique index `key` its primary key.
    pub async fn rename_into_place(&mut self, table: &TableName, key: Option<&str>, to: &TableName) -> Result<()> {
        self.execute(&format!("ALTER TABLE {} RENAME TO {}", table.quoted(), quote(&to.name)), &[]).await?;
        let Some(key) = key else { return Ok(()) };
        let usual = TableName { schema: to.schema.clone(), name: format!("{}_pkey", to.name) };
        let is_free = usual.name.len() < 64 && !self.has_table(&usual).await?;
        let (name, key) = (quote(if is_free { &usual.name } else { key }), quote(key));
        let statement = format!("ALTER TABLE {} ADD CONSTRAINT {name} PRIMARY KEY USING INDEX {key}", to.quoted());
        self.execute(&statement, &[]).await.map(drop)
    }

    async fn on_postgres(&mut self, statement: &str) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            self.execute(statement, &[]).await?;
        }
        Ok(())
    }
}

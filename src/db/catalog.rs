//! What the database says about its tables.

use super::{Dialect, Domain, Fetched, Tx, quote};
use crate::error::Result;
use crate::model::Type;
use crate::params;
use crate::spec::TableName;

/// A table as it is.
#[derive(Clone, Debug, Default)]
pub struct TableInfo {
    /// Its columns.
    pub columns: Vec<ColumnInfo>,
    /// Its indexes that cover every row.
    pub indexes: Vec<Index>,
    /// The names of the tables whose foreign keys point at it.
    pub referrers: Vec<String>,
    /// Whether a failed transaction leaves it as it was, which MyISAM does not promise.
    pub is_transactional: bool,
}

/// An index.
#[derive(Clone, Debug)]
pub struct Index {
    /// Its columns, in order; empty names stand for expressions and prefixes.
    pub columns: Vec<String>,
    /// Whether it refuses duplicates.
    pub is_unique: bool,
    /// Whether it is the primary key.
    pub is_primary: bool,
}

/// A column as it is, or as feedmill would make it.
#[derive(Clone, Debug)]
pub struct ColumnInfo {
    /// Its name.
    pub name: String,
    /// Its type, in SQL.
    pub declared: String,
    /// The values that it holds.
    pub domain: Domain,
    /// Its collation, where that matters to feedmill.
    pub collation: Option<String>,
    /// Whether it takes NULL.
    pub is_nullable: bool,
    /// What to assign to give it its default, if an insert may leave it out.
    pub default: Option<String>,
    /// Whether the database computes it, so that nobody may write it.
    pub is_generated: bool,
    /// Whether SQLite stores text that looks like a number as one, as it does for `uuid` and `json`.
    pub makes_numbers: bool,
}

impl ColumnInfo {
    /// A nullable column of this type.
    pub fn new(dialect: Dialect, name: &str, declared: &str) -> Self {
        let (domain, lower) = (Domain::of(dialect, declared), declared.to_lowercase());
        let keeps_text = domain == Domain::Any || ["char", "clob", "text"].iter().any(|word| lower.contains(word));
        Self {
            name: name.into(),
            declared: declared.into(),
            domain,
            collation: None,
            is_nullable: true,
            default: None,
            is_generated: false,
            makes_numbers: dialect == Dialect::Sqlite && !keeps_text,
        }
    }

    /// Its type and collation, in SQL.
    pub fn definition(&self) -> String {
        match &self.collation {
            Some(collation) => format!("{} COLLATE {}", self.declared, quote(collation)),
            None => self.declared.clone(),
        }
    }
}

impl Dialect {
    /// Whether two spellings name one column. Only PostgreSQL minds the case of a quoted name.
    pub fn is_same_name(self, a: &str, b: &str) -> bool {
        a == b || (self != Self::Postgres && a.eq_ignore_ascii_case(b))
    }
}

impl Tx<'_> {
    /// Whether the table exists.
    pub async fn has_table(&mut self, table: &TableName) -> Result<bool> {
        Ok(!self.ask_about(table, columns_query(self.dialect())).await?.is_empty())
    }

    /// Describes a table, if it exists.
    pub async fn describe(&mut self, table: &TableName) -> Result<Option<TableInfo>> {
        let dialect = self.dialect();
        let mut info = TableInfo { is_transactional: true, ..TableInfo::default() };
        for row in self.ask_about(table, columns_query(dialect)).await? {
            let mut column = ColumnInfo::new(dialect, &row.text(0), &row.text(1));
            column.is_nullable = row.number(2) == 1;
            column.default = row.bytes(3).map(|_| row.text(3).into());
            column.is_generated = row.number(4) == 1;
            column.collation = row.bytes(5).map(|_| row.text(5).into());
            if let Some(labels) = row.bytes(6).and_then(|labels| serde_json::from_slice(labels).ok()) {
                column.domain = Domain::Enum(labels);
            }
            info.columns.push(column);
        }
        if info.columns.is_empty() {
            return Ok(None);
        }
        let parts = self.ask_about(table, indexes_query(dialect)).await?;
        for index in parts.chunk_by(|a, b| a.text(0) == b.text(0)) {
            let columns = index.iter().map(|part| part.text(1).into()).collect();
            info.indexes.push(Index {
                columns,
                is_unique: index[0].number(2) == 1,
                is_primary: index[0].number(3) == 1,
            });
        }
        let referrers = self.ask_about(table, referrers_query(dialect)).await?;
        info.referrers = referrers.iter().map(|row| row.text(0).into()).collect();
        if dialect == Dialect::MySql {
            let query = "SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine) \
                         WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ? \
                         AND transactions = 'NO'";
            info.is_transactional = self.ask_about(table, query).await?.is_empty();
        }
        Ok(Some(info))
    }

    /// The schema of the tables whose names have none.
    pub async fn default_schema(&mut self) -> Result<String> {
        let query = self.dialect().pick("SELECT current_schema()::text", "SELECT DATABASE()", "SELECT 'main'");
        Ok(self.fetch_one(query, &[]).await?.map(|row| row.text(0).into()).unwrap_or_default())
    }

    /// The tables whose names start with `prefix`.
    pub async fn tables_named(&mut self, prefix: &str) -> Result<Vec<TableName>> {
        let query = self.dialect().pick(
            "SELECT schemaname::text, tablename::text FROM pg_tables WHERE starts_with(tablename::text, ?)",
            "SELECT NULL, table_name FROM information_schema.tables \
             WHERE table_schema = DATABASE() AND INSTR(table_name, ?) = 1",
            "SELECT NULL, name FROM sqlite_schema WHERE type = 'table' AND INSTR(name, ?) = 1",
        );
        let name =
            |row: &Fetched| TableName { schema: row.bytes(0).map(|_| row.text(0).into()), name: row.text(1).into() };
        Ok(self.fetch(query, params![prefix]).await?.iter().map(name).collect())
    }

    /// The column that feedmill makes for a key. Text compares by its bytes; MySQL needs a
    /// length for it, because an index holds only 768 characters.
    pub async fn key_column(&mut self, name: &str, kind: Type, mysql_chars: usize) -> Result<ColumnInfo> {
        let dialect = self.dialect();
        let mut column = ColumnInfo::new(dialect, name, dialect.sql_type(kind));
        match (dialect, kind) {
            (Dialect::Postgres, Type::Text) => column.collation = Some("C".into()),
            (Dialect::MySql, Type::Text) => {
                let is_mariadb = self.number("SELECT VERSION() LIKE '%MariaDB%'", &[]).await? == 1;
                column = ColumnInfo::new(dialect, name, &format!("varchar({mysql_chars})"));
                column.collation = Some(if is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }.into());
            }
            _ => {}
        }
        Ok(ColumnInfo { is_nullable: false, ..column })
    }

    async fn ask_about(&mut self, table: &TableName, query: &str) -> Result<Vec<Fetched>> {
        let schema = table.schema.as_deref();
        match self.dialect() {
            Dialect::Postgres => self.fetch(query, params![&table.quoted()]).await,
            Dialect::MySql => self.fetch(query, params![schema.unwrap_or_default(), &table.name]).await,
            Dialect::Sqlite => {
                let query = format!("WITH asked (db, tbl) AS (VALUES (?, ?)) {query}");
                self.fetch(&query, params![schema.unwrap_or("main"), &table.name]).await
            }
        }
    }
}

/// Name, type, nullable, default, generated, collation, and enum labels as JSON.
fn columns_query(dialect: Dialect) -> &'static str {
    dialect.pick(
        // A domain is judged by its base type; the server checks the rest.
        "SELECT attname::text,
                CASE WHEN typtype = 'd' THEN format_type(typbasetype, typtypmod)
                     ELSE format_type(atttypid, atttypmod) END,
                (NOT attnotnull)::int, CASE WHEN atthasdef OR attidentity <> '' THEN 'DEFAULT' END,
                (attgenerated <> '' OR attidentity = 'a')::int, NULL::text,
                (SELECT json_agg(enumlabel ORDER BY enumsortorder)::text FROM pg_enum WHERE enumtypid = atttypid)
         FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
         WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        "SELECT column_name, column_type, is_nullable = 'YES',
                CASE WHEN column_default IS NOT NULL OR extra LIKE '%auto_increment%' THEN 'DEFAULT' END,
                COALESCE(generation_expression, '') <> '', collation_name, NULL
         FROM information_schema.columns
         WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ? ORDER BY ordinal_position",
        "SELECT name, type, NOT \"notnull\",
                COALESCE('(' || dflt_value || ')', CASE WHEN pk = 1 AND upper(type) = 'INTEGER' THEN 'NULL' END),
                hidden > 1, NULL, NULL
         FROM asked, pragma_table_xinfo(tbl, db) ORDER BY cid",
    )
}

/// Index, column, unique and primary, in the order of each index's columns.
fn indexes_query(dialect: Dialect) -> &'static str {
    dialect.pick(
        "SELECT indexrelid::text, attname::text, indisunique::int, indisprimary::int
         FROM pg_index CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part (number, place)
         LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
         WHERE indrelid = to_regclass(?) AND indisvalid AND indpred IS NULL AND place <= indnkeyatts
         ORDER BY indexrelid, place",
        "SELECT index_name, column_name, non_unique = 0, index_name = 'PRIMARY' FROM information_schema.statistics
         WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ? ORDER BY index_name, seq_in_index",
        // A primary key that is the row id has no index of its own.
        "SELECT list.name, part.name, list.\"unique\", 0, part.seqno
         FROM asked, pragma_index_list(tbl, db) AS list, pragma_index_info(list.name, db) AS part
         WHERE NOT list.partial AND list.origin <> 'pk'
         UNION ALL SELECT '', name, 1, 1, pk FROM asked, pragma_table_info(tbl, db) WHERE pk > 0 ORDER BY 1, 5",
    )
}

fn referrers_query(dialect: Dialect) -> &'static str {
    dialect.pick(
        "SELECT DISTINCT relname::text FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid
         WHERE contype = 'f' AND conparentid = 0 AND confrelid = to_regclass(?)",
        "SELECT DISTINCT table_name FROM information_schema.key_column_usage
         WHERE referenced_table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND referenced_table_name = ?",
        "SELECT DISTINCT other.name FROM asked, sqlite_schema AS other, pragma_foreign_key_list(other.name, db) AS link
         WHERE other.type = 'table' AND link.\"table\" = tbl COLLATE NOCASE",
    )
}

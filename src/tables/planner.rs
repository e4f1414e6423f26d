//! Matches the columns that feedmill wants with one real table, and plans what is missing.

use super::layout::{Field, list};
use crate::db::{ColumnInfo, Dialect, Index, TableInfo, Tx, quote};
use crate::error::{Result, nearest};
use crate::model::Type;
use crate::spec::TableName;

/// What inspecting a feed's tables found.
#[derive(Default)]
pub(crate) struct Findings {
    /// Statements that feedmill will run.
    pub changes: Vec<String>,
    /// What stands in the way, each with its cure.
    pub problems: Vec<String>,
}

/// One table, as its columns are asked for.
pub(crate) struct Planner {
    pub name: TableName,
    dialect: Dialect,
    /// Whether feedmill may make what is missing.
    may_create: bool,
    existing: Option<TableInfo>,
    /// The names of the columns that inserts fill.
    filled: Vec<String>,
    /// The definitions of the columns to make.
    planned: Vec<String>,
    has_serial: bool,
    problems: Vec<String>,
}

impl Planner {
    pub async fn new(tx: &mut Tx<'_>, name: &TableName, may_create: bool) -> Result<Self> {
        let (dialect, existing) = (tx.dialect(), tx.describe(name).await?);
        let mut problems = Vec::new();
        if existing.as_ref().is_some_and(|table| !table.is_transactional) {
            problems.push(format!(
                "table {name} has no transactions: ALTER TABLE {} ENGINE = InnoDB",
                dialect.for_people(&name.quoted())
            ));
        }
        let (filled, planned) = (Vec::new(), Vec::new());
        Ok(Self { name: name.clone(), dialect, may_create, existing, filled, planned, has_serial: false, problems })
    }

    pub fn existing(&self) -> Option<&TableInfo> {
        self.existing.as_ref()
    }

    pub fn find(&self, name: &str) -> Option<&ColumnInfo> {
        self.existing()?.columns.iter().find(|column| self.dialect.is_same_name(&column.name, name))
    }

    /// An ordinary column as feedmill makes it. It takes NULL, so that a spec can drop it later.
    pub fn plain(&self, name: &str, kind: Type) -> ColumnInfo {
        ColumnInfo::new(self.dialect, name, self.dialect.sql_type(kind))
    }

    /// The column to which values of the type `given` go. If it is missing, `wanted` is planned.
    pub fn write(&mut self, wanted: ColumnInfo, given: Type, default: Option<String>) -> Field {
        self.filled.push(wanted.name.clone());
        self.update(wanted, given, default)
    }

    /// The same for a column that inserts leave to its default.
    pub fn update(&mut self, wanted: ColumnInfo, given: Type, default: Option<String>) -> Field {
        let (table, name) = (&self.name, &wanted.name);
        let Some(column) = self.find(name).cloned() else {
            if let Some(existing) = self.existing().filter(|_| !self.may_create || !wanted.is_nullable) {
                let near = nearest(name, existing.columns.iter().map(|column| column.name.as_str()));
                let near = match (name.as_str(), near) {
                    ("position", _) => " (a child does without it if it has `position: false`)".into(),
                    (_, near) => near.map(|near| format!(" (did you mean {near}?)")).unwrap_or_default(),
                };
                let default = default.as_ref().map(|default| format!(" DEFAULT {default}")).unwrap_or_default();
                let cure = self.add_column(&format!("{} {}{default}", quote(name), wanted.definition()));
                self.problems
                    .push(format!("table {table} has no column {name}{near}: {}", self.dialect.for_people(&cure)));
            }
            let null = if wanted.is_nullable { "" } else { " NOT NULL" };
            let literal = default.as_ref().map(|default| format!(" DEFAULT {default}")).unwrap_or_default();
            self.planned.push(format!("{} {}{null}{literal}", quote(name), wanted.definition()));
            return Field { column: ColumnInfo { default, ..wanted }, kind: given, given, is_missing: true };
        };
        // In a table of feedmill's making, another type means that the spec was changed.
        let is_plain =
            |kind| kind == given || matches!((given, kind), (Type::Json, Type::Text) | (Type::Integer, Type::Decimal));
        let kind = column.domain.takes(given).filter(|&kind| !self.may_create || is_plain(kind));
        if kind.is_none() {
            self.problems.push(format!(
                "column {table}.{name} is {}, and the spec gives it {given} values: write `type: {}` in the spec, or \
                 change the column to {} yourself, since feedmill never converts stored values",
                column.declared,
                column.domain.kind(),
                wanted.declared
            ));
        }
        if column.is_generated {
            self.problems.push(format!("column {table}.{name} is computed by the database: take it out of the spec"));
        }
        Field { column, kind: kind.unwrap_or(given), given, is_missing: false }
    }

    /// A column that the app or the database fills. With `is_id`, a new table gets it as a serial number.
    pub fn read(&mut self, name: &str, is_id: bool) -> Field {
        if let Some(column) = self.find(name) {
            let kind = column.domain.kind();
            return Field { kind, given: kind, column: column.clone(), is_missing: false };
        }
        if is_id && self.existing.is_none() && !self.has_serial {
            self.has_serial = true;
            self.planned.insert(0, format!("{} {}", quote(name), self.dialect.serial_type()));
        } else {
            self.problems.push(format!("table {} has no column {name}, which the spec reads: add it", self.name));
        }
        Field { column: self.plain(name, Type::Integer), kind: Type::Integer, given: Type::Integer, is_missing: true }
    }

    /// Those of `created_at` and `updated_at` that the table has or, with `make`, gets.
    pub fn stamps(&mut self, make: bool) -> Vec<Field> {
        let mut stamps = Vec::new();
        for name in ["created_at", "updated_at"] {
            if make || self.find(name).is_some_and(|column| column.domain.kind() == Type::Timestamp) {
                // A table that is renamed into place is filled without them.
                let default = self.dialect.can_rename_into_place().then(|| "CURRENT_TIMESTAMP".into());
                stamps.push(self.write(self.plain(name, Type::Timestamp), Type::Timestamp, default));
            }
        }
        stamps
    }

    /// The unique indexes.
    pub fn unique(&self) -> impl Iterator<Item = &Index> {
        self.existing().into_iter().flat_map(|table| &table.indexes).filter(|index| index.is_unique)
    }

    /// Whether a unique index holds the column.
    pub fn is_in_unique(&self, field: &Field) -> bool {
        self.unique().any(|index| index.columns.contains(&field.column.name))
    }

    /// Whether an index on some of these columns keeps them unique.
    pub fn keeps_unique(&self, fields: &[&Field]) -> bool {
        self.unique().any(|index| index.columns.iter().all(|name| is_among(name, fields)))
    }

    /// Requires that the key is unique.
    pub fn require_unique(&mut self, key: &[&Field]) {
        if self.existing.is_some() && !self.keeps_unique(key) {
            let cure = self.dialect.for_people(&self.create_index("UNIQUE ", key));
            self.problems.push(format!("table {} has no unique index on its key: {cure}", self.name));
        }
    }

    /// Whether an index finds rows by these columns; warns if none does.
    pub fn check_indexed(&self, fields: &[&Field], scope: &[&Field]) -> bool {
        let helps = |index: &Index| {
            index.columns.iter().take_while(|name| is_among(name, fields)).any(|name| !is_among(name, scope))
        };
        let is_indexed =
            self.existing().is_none_or(|table| table.indexes.iter().any(helps) || self.keeps_unique(fields));
        if !is_indexed {
            let cure = self.dialect.for_people(&self.create_index("", fields));
            tracing::warn!("table {} lacks an index, which makes loading slow: {cure}", self.name);
        }
        is_indexed
    }

    /// Adds the findings, and gives the columns of a table that is still to be made. Without
    /// `is_unique`, `identity` only gets an index. Without `inserts`, feedmill only reads the table.
    pub fn finish(
        mut self,
        identity: &[&Field],
        is_unique: bool,
        inserts: bool,
        findings: &mut Findings,
    ) -> Option<Vec<String>> {
        let (dialect, table) = (self.dialect, self.name.quoted());
        let mut changes: Vec<String> = self.planned.iter().map(|column| self.add_column(column)).collect();
        if let Some(existing) = &self.existing {
            let is_filled = |name: &str| self.filled.iter().any(|filled| dialect.is_same_name(filled, name));
            for column in existing.columns.iter().filter(|column| inserts && !is_filled(&column.name)) {
                if !column.is_nullable && column.default.is_none() && !column.is_generated {
                    let is_stamp = matches!(column.name.as_str(), "created_at" | "updated_at");
                    let cure = if is_stamp { "write `timestamps: true` in the spec" } else { "fill it in the spec" };
                    self.problems.push(format!(
                        "column {}.{} is NOT NULL and has no default: {cure}, or {}",
                        self.name,
                        column.name,
                        dialect.for_people(&dialect.give_default(&table, column)),
                    ));
                }
            }
        } else {
            let constraint = if self.has_serial { "UNIQUE" } else { "PRIMARY KEY" };
            let key = is_unique.then(|| format!("{constraint} ({})", list(identity.iter().copied())));
            let row_id = dialect.row_id().filter(|_| !is_unique);
            let parts: Vec<String> = self.planned.iter().cloned().chain(row_id).chain(key).collect();
            changes = vec![dialect.create_table(&table, &parts, false)];
            changes.extend((!is_unique && !identity.is_empty()).then(|| self.create_index("", identity)));
            if !self.may_create {
                self.problems =
                    vec![format!("table {} does not exist: {}", self.name, dialect.for_people(&changes.join("; ")))];
            }
        }
        findings.changes.append(&mut changes);
        findings.problems.append(&mut self.problems);
        self.existing.is_none().then_some(self.planned)
    }

    fn add_column(&self, definition: &str) -> String {
        format!("ALTER TABLE {} ADD COLUMN {definition}", self.name.quoted())
    }

    fn create_index(&self, unique: &str, fields: &[&Field]) -> String {
        let (table, columns) = (self.name.quoted(), list(fields.iter().copied()));
        let hash = xxhash_rust::xxh3::xxh3_64(format!("{table} {columns}").as_bytes()) as u32;
        let name = format!("{}_{hash:08x}", &self.name.name[..self.name.name.floor_char_boundary(50)]);
        format!("CREATE {unique}INDEX {} ({columns})", self.dialect.index_on(&name, &self.name))
    }
}

pub(super) fn is_among(name: &str, fields: &[&Field]) -> bool {
    fields.iter().any(|field| field.column.name == name)
}

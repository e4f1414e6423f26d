//! How a spec's columns meet the real tables.

use crate::db::{ColumnInfo, Dialect, Domain, quote};
use crate::model::{Key, Problem, Row, Type, Value};
use crate::spec::{LookupMissing, OnMissing, TableName};

/// The tables of one feed, checked against its spec.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Which SQL the database speaks.
    pub dialect: Dialect,
    /// The parent table.
    pub parent: Target,
    /// The child tables, in the spec's order.
    pub children: Vec<Target>,
    /// Columns of the parent that the spec does not fill but needs: ids, and `search.include`.
    pub extras: Vec<Field>,
    /// The types that the spec gives the key's columns.
    pub(super) key_kinds: Vec<Type>,
    /// The constant key columns, as places in the key, with their values.
    pub scope: Vec<(usize, Value<'static>)>,
    /// The statements that make the missing tables and columns.
    pub changes: Vec<String>,
    /// Those of them that concern the tables in which values are looked up.
    pub lookup_changes: Vec<String>,
}

/// A column that feedmill reads or writes.
#[derive(Clone, Debug)]
pub struct Field {
    /// The column as it is or will be.
    pub column: ColumnInfo,
    /// The type in which values are staged and read back.
    pub kind: Type,
    /// The type that the spec gives its values.
    pub given: Type,
    /// Whether it is still to be made.
    pub is_missing: bool,
}

/// One table.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its name.
    pub name: TableName,
    /// The spec's columns.
    pub own: Vec<Field>,
    /// The key, as indexes into `own`. A child's may be empty.
    pub key: Vec<usize>,
    /// A child's columns that point at its parent.
    pub link: Vec<Field>,
    /// The parent's column, among [`Layout::extras`], that `link` holds instead of the parent's key.
    pub linked_extra: Option<usize>,
    /// A child's `position`.
    pub position: Option<Field>,
    /// The columns of a table that is still to be made; `None` if it exists.
    pub(super) planned: Option<Vec<String>>,
    pub(super) on_missing: OnMissing,
    /// What `on_missing` sets.
    pub(super) marks: Vec<(Field, Value<'static>)>,
    /// Those of `created_at` and `updated_at` that are kept.
    pub(super) stamps: Vec<Field>,
    pub(super) lookups: Vec<Lookup>,
    /// Whether a child's key is unique across parents, so that a row can move between them.
    pub(super) can_move: bool,
    /// Whether a child without a key has a unique index that reordering rows in place could break.
    pub(super) must_replace: bool,
    /// Whether a keyed child has a unique index on its position, so that rows must step aside.
    pub(super) must_park: bool,
    /// The columns of `own` beside the key that are in a unique index and hold the feed's own values.
    pub(super) unique: Vec<usize>,
    /// Whether an index finds a record's rows.
    pub(super) is_indexed: bool,
}

/// A column that holds the id of another table's row.
#[derive(Clone, Debug)]
pub(super) struct Lookup {
    /// An index into [`Target::own`].
    pub column: usize,
    pub table: TableName,
    pub by: Field,
    pub id: Field,
    pub is_unique: bool,
    pub stamps: Vec<Field>,
    pub missing: LookupMissing,
}

impl Field {
    /// The column's name, safe to put into a statement.
    pub fn quoted(&self) -> String {
        quote(&self.column.name)
    }

    /// Selects the column of the table `alias`, for [`crate::db::Fetched::value`].
    pub fn select(&self, dialect: Dialect, alias: &str) -> String {
        match self.is_missing {
            true => "NULL".into(),
            false => dialect.select(&format!("{alias}.{}", self.quoted()), &self.column, self.kind),
        }
    }

    /// The value of the staged row `s`, ready to be stored or compared.
    pub(super) fn staged(&self, dialect: Dialect) -> String {
        dialect.store(&format!("s.{}", self.quoted()), &self.column, self.kind)
    }
}

impl Target {
    /// Whether the table is still to be made.
    pub fn is_missing(&self) -> bool {
        self.planned.is_some()
    }

    /// The key's columns.
    pub fn key_fields(&self) -> impl Iterator<Item = &Field> + Clone {
        self.key.iter().map(|&column| &self.own[column])
    }

    /// The columns that tell its rows apart, as far as any do.
    pub(super) fn identity(&self) -> Vec<&Field> {
        let position = self.position.iter().filter(|_| self.key.is_empty());
        self.link.iter().chain(self.key_fields()).chain(position).collect()
    }

    /// The lookups that add rows. A fitted row ends with one more value for each: the value
    /// that the other table still lacks, or NULL.
    pub(super) fn creating(&self) -> impl Iterator<Item = &Lookup> {
        self.lookups.iter().filter(|lookup| lookup.missing == LookupMissing::Create)
    }

    /// A row's values in the spec's columns. One that a lookup has yet to add stands in for its id.
    pub fn delivered<'r>(&self, row: &'r [Value<'r>]) -> impl Iterator<Item = &'r Value<'r>> {
        let (own, pending) = row.split_at(self.own.len().min(row.len()));
        own.iter().enumerate().map(move |(column, value)| {
            let lacking = self.creating().zip(pending).find(|(lookup, it)| lookup.column == column && !it.is_null());
            lacking.map_or(value, |(_, value)| value)
        })
    }

    /// The marked columns that the feed does not fill.
    pub(super) fn foreign_marks(&self) -> impl Iterator<Item = &(Field, Value<'static>)> {
        self.marks.iter().filter(|(mark, _)| self.own.iter().all(|own| own.column.name != mark.column.name))
    }

    /// Whether feedmill itself gives the column its values, beyond the spec's own.
    pub(super) fn is_written(&self, field: &Field) -> bool {
        self.marks.iter().map(|(mark, _)| mark).chain(&self.stamps).any(|own| own.column.name == field.column.name)
    }

    /// The spec's column that a refusal most likely means. Databases name it, or a constraint that
    /// is named after it, as `index_products_on_gtin` is.
    pub(super) fn named_in(&self, message: &str) -> Option<usize> {
        let names = message.split(' ').filter(|word| word.contains(['"', '\'', '`', '.', '_']));
        let names = names.chain(message.split_once("constraint failed:").map(|(_, rest)| rest));
        let words = |text: &str| format!("_{}_", text.replace(|c: char| !c.is_alphanumeric(), "_"));
        let names: String = names.map(words).collect();
        let named = (0..self.own.len()).filter(|&column| names.contains(&words(&self.own[column].column.name)));
        // A composite key's last column is the one that tells records apart.
        named.max_by_key(|column| match self.key.iter().position(|part| part == column) {
            Some(place) => (false, place),
            None => (true, self.own[*column].column.name.len()),
        })
    }

    /// A problem in one of the spec's columns.
    pub fn problem(&self, field: &Field, value: &Value<'_>, reason: impl Into<String>) -> Problem {
        let name = &field.column.name;
        let name = if self.link.is_empty() { name.clone() } else { format!("{}.{name}", self.name) };
        Problem::new(name, &value.to_string(), reason)
    }
}

impl Layout {
    /// The parent, then the children.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        std::iter::once(&self.parent).chain(&self.children)
    }

    /// The layout once its missing tables are there.
    pub fn made(&self) -> Self {
        let mut made = self.clone();
        std::iter::once(&mut made.parent).chain(&mut made.children).for_each(|target| target.planned = None);
        made
    }

    /// The table at this place among [`Layout::targets`].
    pub fn target(&self, table: usize) -> &Target {
        table.checked_sub(1).map_or(&self.parent, |child| &self.children[child])
    }

    /// The key as the table spells it, so that two spellings of one UUID are one key.
    #[inline]
    pub fn respell(&self, key: Key) -> Key {
        let has_uuid = self.parent.key_fields().any(|field| matches!(field.column.domain, Domain::Uuid));
        has_uuid.then(|| self.key_values(&key).map(|values| Key::of(&values))).flatten().unwrap_or(key)
    }

    /// The key's values as the table holds them, or `None` if it cannot.
    pub fn key_values<'k>(&self, key: &'k Key) -> Option<Row<'k>> {
        let mut values = key.values(self.key_kinds.iter().copied())?;
        for (value, field) in values.iter_mut().zip(self.parent.key_fields()) {
            field.column.fit(value, field.kind).ok()?;
        }
        Some(values)
    }

    /// A condition that the parent's row `alias` is this feed's.
    pub fn in_scope(&self, alias: &str) -> String {
        self.scope_of(alias, &self.parent.key_fields().collect::<Vec<_>>())
    }

    /// The same for any columns that hold the parent's key.
    pub(super) fn scope_of(&self, alias: &str, key: &[&Field]) -> String {
        let equals = |(place, value): &(usize, Value<'_>)| {
            format!("{alias}.{} = {}", key[*place].quoted(), self.dialect.literal(value))
        };
        if self.scope.is_empty() {
            "1 = 1".into()
        } else {
            self.scope.iter().map(equals).collect::<Vec<_>>().join(" AND ")
        }
    }

    /// The child's rows `c` with their parents `p`, within the feed's scope: from `FROM` into `WHERE`.
    pub(super) fn family(&self, child: &Target) -> String {
        let (pairs, scope) = (self.is_parent_of("c", child), self.in_scope("p"));
        format!("FROM {} AS c JOIN {} AS p ON {pairs} WHERE {scope}", child.name.quoted(), self.parent.name.quoted())
    }

    /// A condition that the row `p` is the parent of the child's row `alias`.
    pub(super) fn is_parent_of(&self, alias: &str, child: &Target) -> String {
        let parent: Vec<&Field> = match child.linked_extra {
            Some(extra) => vec![&self.extras[extra]],
            None => self.parent.key_fields().collect(),
        };
        let pairs =
            child.link.iter().zip(parent).map(|(own, its)| format!("{alias}.{} = p.{}", own.quoted(), its.quoted()));
        pairs.collect::<Vec<_>>().join(" AND ")
    }

    /// The tables to which lookups add rows.
    pub fn growing_lookups(&self) -> impl Iterator<Item = &TableName> {
        self.targets().flat_map(Target::creating).map(|lookup| &lookup.table)
    }

    /// A hash of the columns' types, which decide what fits.
    pub fn signature(&self) -> u64 {
        let columns = self.targets().flat_map(|target| target.own.iter().chain(&target.link));
        let described = columns.map(|field| format!("{:?} {};", field.column.domain, field.column.is_nullable));
        xxhash_rust::xxh3::xxh3_64(described.collect::<String>().as_bytes())
    }
}

/// The names of these columns, for a statement.
pub(super) fn list<'f>(fields: impl IntoIterator<Item = &'f Field>) -> String {
    fields.into_iter().map(Field::quoted).collect::<Vec<_>>().join(", ")
}

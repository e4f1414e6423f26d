//! The tables in which one reading's changes wait for the publish.

use serde::{Deserialize, Serialize};

use super::diff::{Change, Op};
use super::layout::{Field, Layout, Target, list};
use crate::db::{Bulk, Tx, quote};
use crate::error::Result;
use crate::model::{Type, Value};
use crate::spec::{Spec, TableName};

/// The place in the delivery of the record that a staged row comes from.
pub(super) const RECORD: &str = "_feedmill_record";
/// The staged row's [`Op`]. A first load only inserts, and does without it.
pub(super) const OP: &str = "_feedmill_op";

/// One reading of the feed. Its chunks and staging tables carry its token, so that what an
/// earlier reading left behind is never mixed in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    /// The read unit's claim token.
    pub token: String,
    /// Mixed into the fingerprints.
    pub salt: u64,
    /// Whether the tables held none of the feed's rows, so that there is nothing to compare with.
    pub is_first: bool,
    /// Whether staging has the tables' final form, to be renamed into place.
    pub is_adoptable: bool,
}

impl Attempt {
    /// What its fingerprints start from.
    pub fn seed(&self, spec: &Spec) -> u64 {
        spec.shape ^ self.salt
    }
}

/// The staging tables of one attempt.
pub struct Staging<'a> {
    pub(super) layout: &'a Layout,
    pub(super) attempt: &'a Attempt,
    /// One for each of the layout's targets.
    pub(super) tables: Vec<TableName>,
}

impl<'a> Staging<'a> {
    /// Names the tables.
    pub fn new(layout: &'a Layout, feed: &str, attempt: &'a Attempt) -> Self {
        let name = |(index, target): (usize, &Target)| {
            // A table that will be renamed starts in its schema, to get that schema's default grants.
            let schema =
                if attempt.is_adoptable { target.name.schema.clone() } else { layout.dialect.own_table("").schema };
            TableName { schema, name: format!("{}{}_{index}", prefix(feed), attempt.token) }
        };
        Self { layout, attempt, tables: layout.targets().enumerate().map(name).collect() }
    }

    /// The staging tables of all the feed's attempts.
    pub async fn all(tx: &mut Tx<'_>, feed: &str) -> Result<Vec<TableName>> {
        tx.tables_named(&prefix(feed)).await
    }

    /// Drops a staging table, unless someone holds it for long.
    pub async fn drop(tx: &mut Tx<'_>, table: &TableName) -> Result<()> {
        tx.limit_lock_waits().await?;
        tx.execute(&format!("DROP TABLE IF EXISTS {}", table.quoted()), &[]).await.map(drop)
    }

    /// Makes the tables.
    pub async fn create(&self, tx: &mut Tx<'_>) -> Result<()> {
        let dialect = self.layout.dialect;
        tx.allow_wide_rows().await;
        for (target, table) in self.layout.targets().zip(&self.tables) {
            let typed = |(name, field, is_key): (String, &Field, bool)| {
                format!("{name} {}", dialect.staging_type(&field.column, field.kind, is_key))
            };
            let mut parts = match &target.planned {
                Some(planned) if self.attempt.is_adoptable && target.is_staged_whole() => planned.clone(),
                _ => self.columns(target).into_iter().map(typed).collect(),
            };
            parts.extend(self.own_columns().iter().map(|name| format!("{name} {}", dialect.sql_type(Type::Integer))));
            parts.extend(dialect.row_id());
            tx.execute(&dialect.create_table(&table.quoted(), &parts, !self.attempt.is_adoptable), &[]).await?;
            tx.allow_vacuum(table, false).await?;
            if target.can_move && !self.attempt.is_first {
                tx.create_index(table, "key", &list(target.key_fields()), false).await?;
            }
        }
        Ok(())
    }

    /// Empty buffers for one chunk's changes.
    pub fn rows(&self) -> StagedRows<'a> {
        let bulk = |(target, table): (&Target, &TableName)| {
            let names = self.columns(target).into_iter().map(|(name, ..)| name);
            let names = names.chain(self.own_columns().iter().map(ToString::to_string));
            Bulk::new(self.layout.dialect, &table.quoted(), &names.collect::<Vec<_>>())
        };
        let tables = self.layout.targets().zip(&self.tables).map(bulk).collect();
        StagedRows { layout: self.layout, own_columns: self.own_columns().len(), tables }
    }

    /// Per table, how many rows are staged.
    pub async fn count(&self, tx: &mut Tx<'_>) -> Result<Vec<u64>> {
        let mut counts = Vec::new();
        for table in &self.tables {
            counts.push(tx.number(&format!("SELECT COUNT(*) FROM {}", table.quoted()), &[]).await?);
        }
        Ok(counts)
    }

    /// Drops the rows of the records that a query names.
    pub async fn discard(&self, tx: &mut Tx<'_>, records: &str) -> Result<()> {
        for table in &self.tables {
            tx.execute(&format!("DELETE FROM {} WHERE {RECORD} IN ({records})", table.quoted()), &[]).await?;
        }
        Ok(())
    }

    /// A condition that the staged row `alias` has one of these operations.
    pub(super) fn has_op(&self, alias: &str, ops: &[Op]) -> String {
        let op = if self.attempt.is_first { (Op::Insert as u8).to_string() } else { format!("{alias}.{OP}") };
        format!("{op} IN ({})", ops.iter().map(|op| (*op as u8).to_string()).collect::<Vec<_>>().join(", "))
    }

    /// The columns that end each staged row.
    fn own_columns(&self) -> &'static [&'static str] {
        if self.attempt.is_first { &[RECORD] } else { &[RECORD, OP] }
    }

    /// The other staged columns, in the order in which [`StagedRows::push`] fills them, each with the
    /// column whose values it holds and whether it is compared with that.
    fn columns<'t>(&'t self, target: &'t Target) -> Vec<(String, &'t Field, bool)> {
        let own =
            target.own.iter().enumerate().map(|(index, field)| (field.quoted(), field, target.key.contains(&index)));
        let pending = target.creating().map(|lookup| (pending_name(lookup.column), &lookup.by, true));
        let parent_key = self.layout.parent.key_fields().enumerate().filter(|_| target.linked_extra.is_some());
        (target.link.iter().chain(&target.position).map(|field| (field.quoted(), field, true)))
            .chain(own)
            .chain(pending)
            .chain(parent_key.map(|(place, field)| (parent_key_name(place), field, true)))
            .collect()
    }
}

/// One chunk's changes, encoded for staging.
pub struct StagedRows<'a> {
    layout: &'a Layout,
    own_columns: usize,
    tables: Vec<Bulk>,
}

impl StagedRows<'_> {
    /// Adds a change of the record at `number`, which has this fitted `key` and these stored `extras`.
    #[inline]
    pub fn push(&mut self, number: u32, key: &[Value<'_>], extras: &[Value<'_>], change: &Change<'_>) {
        const NULL: &Value<'static> = &Value::Null;
        let target = self.layout.target(change.table);
        let (link, parent_key) = match target.linked_extra {
            // A new parent has no id yet; the publish finds it by the key.
            Some(extra) => (std::slice::from_ref(extras.get(extra).unwrap_or(NULL)), key),
            None => (&key[..target.link.len()], &[][..]),
        };
        let position = target.position.as_ref().map(|_| change.position.map_or(Value::Null, Value::Integer));
        let tail = [i64::from(number).into(), (change.op as i64).into()];
        let tail = &tail[..self.own_columns];
        let head = link.iter().chain(&position);
        if change.op.writes_values() {
            self.tables[change.table].push(head.chain(change.row).chain(parent_key).chain(tail));
        } else {
            let only_key = |column| change.row.get(column).filter(|_| target.key.contains(&column)).unwrap_or(NULL);
            let row = (0..target.own.len() + target.creating().count()).map(only_key);
            self.tables[change.table].push(head.chain(row).chain(parent_key).chain(tail));
        }
    }

    /// Inserts the rows, and counts them per table.
    pub async fn insert(self, tx: &mut Tx<'_>) -> Result<Vec<u64>> {
        let counts = self.tables.iter().map(Bulk::rows).collect();
        for rows in self.tables {
            tx.insert(rows).await?;
        }
        Ok(counts)
    }
}

/// A condition that the staged row `alias` comes from one of these records. The range leads a
/// planner without statistics to the index.
pub(super) fn is_record(alias: &str, numbers: &[u32]) -> String {
    let (Some(min), Some(max)) = (numbers.iter().min(), numbers.iter().max()) else { return "1 = 0".into() };
    let range = format!("{alias}.{RECORD} BETWEEN {min} AND {max}");
    if (max - min) as usize + 1 == numbers.len() {
        return range;
    }
    format!("{range} AND {alias}.{RECORD} IN ({})", numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(","))
}

/// Holds a value that a lookup's table still lacks.
pub(super) fn pending_name(column: usize) -> String {
    quote(&format!("_feedmill_pending_{column}"))
}

/// Holds a part of the parent's key, beside a link by id.
pub(super) fn parent_key_name(place: usize) -> String {
    quote(&format!("_feedmill_key_{place}"))
}

fn prefix(feed: &str) -> String {
    format!("feedmill_stage_{:016x}_", xxhash_rust::xxh3::xxh3_64(feed.as_bytes()))
}

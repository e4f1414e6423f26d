//! Applies staged changes to existing tables, in the caller's transaction.

use super::diff::Op;
use super::layout::{Field, Lookup, Target, list};
use super::staging::{OP, RECORD, Staging, parent_key_name, pending_name};
use crate::db::{Dialect, Domain, Join, Tx};
use crate::error::Result;
use crate::model::{Moment, Type, Value};

const WRITES: [Op; 4] = [Op::Insert, Op::Update, Op::Return, Op::Move];
/// Stands for the condition that picks the records to apply.
const RECORDS: &str = "\0";

/// A write that can be limited to some records.
pub(super) struct Statement {
    /// The place among the layout's targets of the table whose staged rows it applies.
    pub table: usize,
    sql: String,
}

impl Statement {
    /// Its SQL for the staged rows `s` that meet a condition.
    pub fn only(&self, records: &str) -> String {
        self.sql.replace(RECORDS, records)
    }
}

/// The statements that apply one attempt's staging.
pub(super) struct Merge<'a> {
    staging: &'a Staging<'a>,
    dialect: Dialect,
    now: String,
    /// Whether the ids of new rows go into staging first, instead of being found by each write.
    stages_ids: bool,
    pub has_moves: bool,
    pub statements: Vec<Statement>,
}

impl Staging<'_> {
    /// Applies everything. If a constraint refuses, the transaction is void.
    pub async fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.prepare_to_merge().await?;
        self.find_moves(tx, &[]).await?;
        for statement in Merge::plan(tx, self, false).await?.statements {
            tx.execute(&statement.only("1 = 1"), &[]).await?;
        }
        Ok(())
    }
}

impl<'a> Merge<'a> {
    fn new(staging: &'a Staging<'a>) -> Self {
        let dialect = staging.layout.dialect;
        let now = dialect.literal(&Value::Timestamp(Moment::now()));
        Self { staging, dialect, now, stages_ids: false, has_moves: false, statements: Vec::new() }
    }

    /// The statements that add what one table's staged rows look up, and copy the rows `into` a
    /// table of its shape that has no index yet.
    pub fn copy(staging: &'a Staging<'a>, table: usize, into: &str) -> Vec<Statement> {
        let merge = Self::new(staging);
        merge.lookups(table).chain([Statement { table, sql: merge.insert(table, into) }]).collect()
    }

    /// Looks at which operations are staged, and orders them so that no foreign key or unique
    /// value stands in the way: what leaves goes first, and parents come before their children.
    pub async fn plan(tx: &mut Tx<'_>, staging: &'a Staging<'a>, stages_ids: bool) -> Result<Self> {
        let layout = staging.layout;
        let mut staged: Vec<Vec<u64>> = Vec::new();
        for table in &staging.tables {
            staged.push(match staging.attempt.is_first {
                true => vec![Op::Insert as u64],
                false => {
                    let ops = tx.fetch(&format!("SELECT DISTINCT {OP} FROM {}", table.quoted()), &[]).await?;
                    ops.iter().map(|row| row.number(0)).collect()
                }
            });
        }
        if layout.targets().all(|target| target.is_indexed) {
            tx.join_by_index().await?;
        }

        let has_moves = staged.iter().any(|ops| ops.contains(&(Op::Move as u64)));
        let mut merge = Self { stages_ids, has_moves, ..Self::new(staging) };
        let mut statements: Vec<_> = (0..staged.len()).flat_map(|table| merge.lookups(table)).collect();
        let (parent, children) = (0..1, 1..staged.len());
        let mut add = |tables: &std::ops::Range<usize>, ops: &[Op]| {
            for table in tables.clone() {
                let ids = merge.stage_ids(table).filter(|_| ops.contains(&Op::Insert));
                let ops = ops.iter().filter(|op| staged[table].contains(&(**op as u64)));
                let writes = ops.filter_map(|&op| merge.statement(table, layout.target(table), op));
                statements.extend(ids.into_iter().chain(writes).map(|sql| Statement { table, sql }));
            }
        };
        // A parent must outlast the children that move away from it.
        let (early, late): (&[Op], &[Op]) = if has_moves { (&[], &[Op::Delete]) } else { (&[Op::Delete], &[]) };
        add(&children, &[Op::Clear, Op::Delete, Op::Park, Op::Hide]);
        add(&parent, early);
        add(&parent, &[Op::Hide, Op::Update, Op::Return, Op::Insert]);
        add(&children, &[Op::Update, Op::Return, Op::Move, Op::Insert]);
        add(&parent, late);
        merge.statements = statements;
        Ok(merge)
    }

    /// Gives the unique columns of rows that are to be updated a passing value, so that the rows
    /// can trade theirs. NULL would not do: a cascading foreign key could not follow it.
    pub fn vacate(&self) -> Vec<Statement> {
        let statement = |(table, target): (usize, &Target)| {
            let passing = |field: &Field| {
                let value = match field.column.domain {
                    Domain::Text { .. } if table == 0 => format!("'~' || s.{}", RECORD),
                    Domain::Text { .. } => format!("'~' || t.{}", field.quoted()),
                    Domain::Integer { max, .. } => format!("{max} - t.{}", field.quoted()),
                    _ => return None,
                };
                Some((field.quoted(), value))
            };
            let set: Vec<_> = target.unique.iter().filter_map(|&column| passing(&target.own[column])).collect();
            let (name, source) = (target.name.quoted(), self.staging.tables[table].quoted());
            let chosen = format!("{} AND {RECORDS}", self.staging.has_op("s", &[Op::Update, Op::Return]));
            let join = Join { table: &name, source: &source, on: &self.matching(&target.identity()), chosen: &chosen };
            (!set.is_empty()).then(|| Statement { table, sql: self.dialect.update(&join, &set) })
        };
        self.staging.layout.targets().enumerate().filter_map(statement).collect()
    }

    fn statement(&self, index: usize, target: &Target, op: Op) -> Option<String> {
        let (table, source) = (target.name.quoted(), self.staging.tables[index].quoted());
        if op == Op::Insert {
            // Rows that come in key order fill an index half again as fast.
            return Some(format!("{} ORDER BY {}", self.insert(index, &table), self.order(target).join(", ")));
        }
        let (chosen, values) = (format!("{} AND {RECORDS}", self.staging.has_op("s", &[op])), self.values(target));
        let matched: Vec<&Field> = match op {
            Op::Clear => target.link.iter().collect(),
            Op::Move => self.movable_key(target),
            _ => target.identity(),
        };
        let on = self.matching(&matched);
        let join = Join { table: &table, source: &source, on: &on, chosen: &chosen };
        let mut set: Vec<(String, String)> = match op {
            Op::Delete | Op::Clear => return Some(self.dialect.delete(&join)),
            Op::Hide => target.marks.iter().map(|(mark, value)| (mark.quoted(), self.dialect.literal(value))).collect(),
            Op::Park => return Some(self.dialect.update(&join, &self.matching(&Vec::from_iter(&target.position)))),
            // Its key too, which a collation may have matched in another spelling.
            Op::Move => values,
            _ => values.into_iter().filter(|(column, _)| on.iter().all(|(matched, _)| matched != column)).collect(),
        };
        if matches!(op, Op::Return | Op::Move) {
            let default = |mark: &Field| mark.column.default.clone().unwrap_or_else(|| "NULL".into());
            set.extend(target.foreign_marks().map(|(mark, _)| (mark.quoted(), default(mark))));
        }
        let touched = target.stamps.iter().filter(|stamp| stamp.column.name.eq_ignore_ascii_case("updated_at"));
        set.extend(touched.map(|stamp| (stamp.quoted(), self.now.clone())));
        (!set.is_empty()).then(|| self.dialect.update(&join, &set))
    }

    fn insert(&self, index: usize, into: &str) -> String {
        let (target, source) = (self.staging.layout.target(index), self.staging.tables[index].quoted());
        let stamps = target.stamps.iter().map(|stamp| (stamp.quoted(), self.now.clone()));
        let (columns, values): (Vec<_>, Vec<_>) = self.values(target).into_iter().chain(stamps).unzip();
        let (columns, values, chosen) =
            (columns.join(", "), values.join(", "), self.staging.has_op("s", &[Op::Insert]));
        format!("INSERT INTO {into} ({columns}) SELECT {values} FROM {source} AS s WHERE {chosen} AND {RECORDS}")
    }

    fn lookups(&self, table: usize) -> impl Iterator<Item = Statement> {
        let creating = self.staging.layout.target(table).creating();
        creating.map(move |lookup| Statement { table, sql: self.add_missing(table, lookup) })
    }

    /// Each column that the feed fills, with its value for the staged row `s`.
    fn values(&self, target: &Target) -> Vec<(String, String)> {
        let mut values =
            self.matching(&target.link.iter().chain(&target.position).chain(&target.own).collect::<Vec<_>>());
        for (column, query) in self.ids(target).into_iter().filter(|_| !self.stages_ids) {
            for (_, value) in values.iter_mut().filter(|(name, _)| *name == column) {
                *value = format!("COALESCE({value}, ({query}))");
            }
        }
        values
    }

    /// The columns that may point at a row which this merge adds, each with the query for its id.
    fn ids(&self, target: &Target) -> Vec<(String, String)> {
        let layout = self.staging.layout;
        let of_parent = target.linked_extra.map(|extra| {
            let equals = |(place, field): (usize, &Field)| {
                let staged = self.dialect.store(&format!("s.{}", parent_key_name(place)), &field.column, field.kind);
                format!("p.{} = {staged}", field.quoted())
            };
            let key = layout.parent.key_fields().enumerate().map(equals).collect::<Vec<_>>().join(" AND ");
            let (id, table) = (layout.extras[extra].quoted(), layout.parent.name.quoted());
            (target.link[0].quoted(), format!("SELECT p.{id} FROM {table} AS p WHERE {key}"))
        });
        let of_lookup = |lookup: &Lookup| {
            let id = lookup.id.quoted();
            let first = if lookup.is_unique { String::new() } else { format!(" ORDER BY l.{id} LIMIT 1") };
            (target.own[lookup.column].quoted(), format!("SELECT l.{id} {}{first}", self.looked_up(lookup)))
        };
        of_parent.into_iter().chain(target.creating().map(of_lookup)).collect()
    }

    fn stage_ids(&self, table: usize) -> Option<String> {
        let ids = self.ids(self.staging.layout.target(table));
        let set: Vec<_> =
            ids.iter().map(|(column, query)| format!("{column} = COALESCE(s.{column}, ({query}))")).collect();
        let (source, writes) = (self.staging.tables[table].quoted(), self.staging.has_op("s", &WRITES));
        (self.stages_ids && !set.is_empty())
            .then(|| format!("UPDATE {source} AS s SET {} WHERE {writes} AND {RECORDS}", set.join(", ")))
    }

    fn order(&self, target: &Target) -> Vec<String> {
        let parent_key = self.staging.layout.parent.key_fields().enumerate().filter(|_| target.linked_extra.is_some());
        let parent_key = parent_key.map(|(place, field)| (parent_key_name(place), field));
        let identity = target.identity().into_iter().map(|field| (field.quoted(), field));
        let sorted = |(name, field): (String, &Field)| {
            format!("s.{name}{}", if field.kind == Type::Text { self.dialect.by_bytes() } else { "" })
        };
        parent_key.chain(identity).map(sorted).collect()
    }

    fn add_missing(&self, index: usize, lookup: &Lookup) -> String {
        let (source, pending) = (self.staging.tables[index].quoted(), pending_name(lookup.column));
        let stamps: String = lookup.stamps.iter().map(|_| format!(", {}", self.now)).collect();
        format!(
            "INSERT INTO {} ({}) SELECT {}{stamps} FROM (SELECT DISTINCT s.{pending} FROM {source} AS s \
             WHERE s.{pending} IS NOT NULL AND {} AND {RECORDS}) AS s WHERE NOT EXISTS (SELECT 1 {}) ORDER BY 1",
            lookup.table.quoted(),
            list([&lookup.by].into_iter().chain(&lookup.stamps)),
            self.pending(lookup),
            self.staging.has_op("s", &WRITES),
            self.looked_up(lookup),
        )
    }

    fn looked_up(&self, lookup: &Lookup) -> String {
        format!("FROM {} AS l WHERE l.{} = {}", lookup.table.quoted(), lookup.by.quoted(), self.pending(lookup))
    }

    fn pending(&self, lookup: &Lookup) -> String {
        self.dialect.store(&format!("s.{}", pending_name(lookup.column)), &lookup.by.column, lookup.by.kind)
    }

    /// A child's key, within the feed's scope if its link shows that.
    fn movable_key<'t>(&self, target: &'t Target) -> Vec<&'t Field> {
        let scope = self.staging.layout.scope.iter().filter(|_| target.linked_extra.is_none());
        scope.map(|(place, _)| &target.link[*place]).chain(target.key_fields()).collect()
    }

    /// Each of these columns, with its staged value.
    fn matching(&self, fields: &[&Field]) -> Vec<(String, String)> {
        fields.iter().map(|field| (field.quoted(), field.staged(self.dialect))).collect()
    }
}

//! How a rollup's columns come from the parent table's, and meet the rollup's own table.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::db::{ColumnInfo, Dialect, Domain, Index, Tx};
use crate::error::{Error, Result};
use crate::model::{Type, Value};
use crate::spec::{Bucket, Measure, Rollup, RollupContent, Spec, TableName};
use crate::tables::{Field, Findings, Layout, Planner};

/// Raise this when hashes or sheets change their form: every rollup is then written anew.
const VERSION: u32 = 1;

/// One rollup, checked against the tables.
pub struct Plan {
    /// Its table.
    pub table: TableName,
    /// Whether that is still to be made.
    pub is_missing: bool,
    /// The statements that make the table, or its missing columns.
    pub changes: Vec<String>,
    /// How many groupings there are. Their ids count from 0.
    pub groupings: u64,
    pub(super) dialect: Dialect,
    pub(super) indexes: Vec<Index>,
    pub(super) timezone: TimeZone,
    /// The parent's columns that are read as codes: the dimensions, then those counted as distinct.
    pub(super) coded: Vec<Input>,
    /// Those that are read as they are.
    pub(super) inputs: Vec<Input>,
    pub(super) dimensions: Vec<Dimension>,
    pub(super) top: Option<Top>,
    /// The table's columns.
    pub(super) cells: Vec<(Field, Cell)>,
}

/// A column of the parent table `p`.
#[derive(Debug, PartialEq)]
pub(super) struct Input {
    pub select: String,
    pub kind: Type,
    pub bucket: Option<Bucket>,
}

pub(super) struct Dimension {
    pub field: Field,
    /// Its bit in the id of a grouping that leaves it out.
    pub bit: u64,
    /// Whether such a grouping still shows the ranked row's value in it, instead of NULL.
    pub is_shown: bool,
}

#[derive(Debug)]
pub(super) struct Top {
    pub count: usize,
    /// Inputs, each with whether it descends. The key is last.
    pub order: Vec<(usize, bool)>,
}

/// What a column of the rollup holds.
#[derive(Debug)]
pub(super) enum Cell {
    /// A constant of the feed's key, which tells its rows from other feeds'.
    Scope(Value<'static>),
    Dimension(usize),
    GroupingId,
    Rank,
    /// The ranked row's value in an input.
    Shown(usize),
    Measure(Figure),
}

/// A measure of one of the plan's inputs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Figure {
    Rows,
    Count(usize),
    Distinct(usize),
    Extreme {
        input: usize,
        is_greatest: bool,
    },
    /// With `mean_places`, the most that its column holds, it is divided by the count.
    Sum {
        input: usize,
        mean_places: Option<usize>,
    },
}

impl Plan {
    /// Reads the rollup's schema. It fails with everything that stands in the way.
    pub async fn inspect(tx: &mut Tx<'_>, spec: &Spec, layout: &Layout, rollup: &Rollup) -> Result<Self> {
        let planner = Planner::new(tx, &rollup.table, spec.create).await?;
        let plan = Self {
            table: rollup.table.clone(),
            is_missing: planner.existing().is_none(),
            changes: Vec::new(),
            groupings: if rollup.combinations { 1 << rollup.by.len() } else { 1 },
            dialect: layout.dialect,
            indexes: planner.existing().map(|table| table.indexes.clone()).unwrap_or_default(),
            timezone: rollup.timezone.clone(),
            coded: Vec::new(),
            inputs: Vec::new(),
            dimensions: Vec::new(),
            top: None,
            cells: Vec::new(),
        };
        let collation = tx.key_column("", Type::Text, 1).await?.collation;
        let mut draft = Draft { plan, planner, spec, layout, collation, findings: Findings::default() };
        draft.fill(rollup);

        let Draft { plan, planner, mut findings, .. } = draft;
        planner.finish(&[], false, true, &mut findings);
        if findings.problems.is_empty() {
            return Ok(Self { changes: findings.changes, ..plan });
        }
        let error =
            Error::setup(format!("rollup {} does not fit the spec: {}", plan.table, findings.problems.join("; ")));
        Err(match (spec.create, plan.is_missing, plan.create_index()) {
            (true, false, _) => error.advise("Or drop the rollup's table; the next run makes it anew."),
            (false, true, Some(index)) => error.advise(format!("Then: {}", plan.dialect.for_people(&index))),
            _ => error,
        })
    }

    /// A hash of all that decides the rollup's rows, beside the parent's.
    pub fn definition(&self) -> u64 {
        let cells: Vec<_> = self.cells.iter().map(|(field, cell)| (&field.column.name, cell)).collect();
        let bits: Vec<_> = self.dimensions.iter().map(|dimension| dimension.bit).collect();
        let zone = (self.timezone.iana_name(), self.timezone.to_offset(Timestamp::UNIX_EPOCH).seconds());
        let parts = (VERSION, self.groupings, cells, bits, zone, &self.coded, &self.inputs, &self.top);
        xxhash_rust::xxh3::xxh3_64(format!("{parts:?}").as_bytes())
    }

    /// The dimensions by which a grouping groups.
    pub(super) fn active(&self, grouping: u64) -> Vec<usize> {
        (0..self.dimensions.len()).filter(|&dimension| grouping & self.dimensions[dimension].bit == 0).collect()
    }

    /// The columns that a row's hash covers: all but those that tell rows apart.
    pub(super) fn content(&self) -> impl Iterator<Item = &(Field, Cell)> {
        self.cells.iter().filter(|(_, cell)| matches!(cell, Cell::Shown(_) | Cell::Measure(_)))
    }

    pub(super) fn rank(&self) -> Option<&Field> {
        self.cells.iter().find(|(_, cell)| matches!(cell, Cell::Rank)).map(|(field, _)| field)
    }
}

impl Input {
    /// The type of its values once they are in their bucket.
    pub fn bucketed_kind(&self) -> Type {
        if matches!(self.bucket, Some(Bucket::Day | Bucket::Month)) { Type::Date } else { self.kind }
    }
}

struct Draft<'a> {
    plan: Plan,
    planner: Planner,
    spec: &'a Spec,
    layout: &'a Layout,
    /// The one that compares bytes.
    collation: Option<String>,
    findings: Findings,
}

impl Draft<'_> {
    fn fill(&mut self, rollup: &Rollup) {
        let (layout, key) = (self.layout, &self.layout.parent.key);
        for (place, value) in &layout.scope {
            self.copy(key[*place], None, Cell::Scope(value.clone()));
        }
        let is_scope = |column: usize| layout.scope.iter().any(|(place, _)| key[*place] == column);
        let order: Vec<(usize, bool)> = match &rollup.content {
            RollupContent::Top { order, .. } => {
                order.iter().copied().chain(key.iter().map(|&key| (key, false))).collect()
            }
            RollupContent::Measures(_) => Vec::new(),
        };
        let mut shown: Vec<usize> = Vec::new();
        for column in key.iter().filter(|_| !order.is_empty()).chain(order.iter().map(|(column, _)| column)) {
            shown.extend((!shown.contains(column) && !is_scope(*column)).then_some(*column));
        }

        for (place, by) in rollup.by.iter().enumerate().filter(|(_, by)| by.bucket.is_some() || !is_scope(by.column)) {
            let input = Input { bucket: by.bucket, ..self.source(by.column) };
            let at = shown.iter().position(|&column| column == by.column).filter(|_| by.bucket.is_none());
            let cell =
                at.map_or(Cell::Dimension(self.plan.coded.len()), |at| Cell::Shown(self.input(shown.remove(at))));
            let field = match by.bucket {
                None => self.copy(by.column, None, cell),
                Some(_) => {
                    self.require(by.column, &[Type::Timestamp, Type::Date]);
                    self.add(self.planner.plain(&by.name, input.bucketed_kind()), cell)
                }
            };
            let bit = if rollup.combinations { 1 << (rollup.by.len() - 1 - place) } else { 0 };
            self.plan.dimensions.push(Dimension { field, bit, is_shown: at.is_some() });
            self.plan.coded.push(input);
        }
        if rollup.combinations {
            self.add(self.planner.plain("grouping_id", Type::Integer), Cell::GroupingId);
        }
        match &rollup.content {
            RollupContent::Top { count, .. } => {
                self.add(self.planner.plain("rank", Type::Integer), Cell::Rank);
                for column in shown {
                    let input = self.input(column);
                    self.copy(column, None, Cell::Shown(input));
                }
                let order = order.into_iter().filter(|(column, _)| !is_scope(*column));
                let order = order.map(|(column, descends)| (self.input(column), descends)).collect();
                self.plan.top = Some(Top { count: *count as usize, order });
            }
            RollupContent::Measures(measures) => {
                measures.iter().for_each(|(name, measure)| self.measure(name, *measure))
            }
        }
    }

    fn measure(&mut self, name: &str, measure: Measure) {
        let (kind, figure) = match measure {
            Measure::Count(None) => (Type::Integer, Figure::Rows),
            Measure::Count(Some(column)) => {
                // The values themselves may be long, and are not needed.
                let name = self.layout.parent.own[column].quoted();
                let select = format!("CASE WHEN p.{name} IS NOT NULL THEN 1 END");
                self.plan.inputs.push(Input { select, kind: Type::Integer, bucket: None });
                (Type::Integer, Figure::Count(self.plan.inputs.len() - 1))
            }
            Measure::CountDistinct(column) => {
                self.plan.coded.push(self.source(column));
                (Type::Integer, Figure::Distinct(self.plan.coded.len() - 1))
            }
            Measure::Min(column) | Measure::Max(column) => {
                let figure =
                    Figure::Extreme { input: self.input(column), is_greatest: measure == Measure::Max(column) };
                self.copy(column, Some(name), Cell::Measure(figure));
                return;
            }
            Measure::Sum(column) | Measure::Avg(column) => {
                self.require(column, &[Type::Integer, Type::Decimal, Type::Float]);
                let kind = if self.layout.parent.own[column].kind == Type::Float { Type::Float } else { Type::Decimal };
                let planned = self.planner.plain(name, kind);
                let mean_places = (measure == Measure::Avg(column)).then(|| {
                    match self.planner.find(name).unwrap_or(&planned).domain {
                        Domain::Decimal { fraction_digits, .. } => fraction_digits,
                        Domain::Integer { .. } => 0,
                        _ => usize::MAX,
                    }
                });
                (kind, Figure::Sum { input: self.input(column), mean_places })
            }
        };
        self.add(self.planner.plain(name, kind), Cell::Measure(figure));
    }

    fn source(&self, column: usize) -> Input {
        let field = &self.layout.parent.own[column];
        Input { select: field.select(self.plan.dialect, "p"), kind: field.kind, bucket: None }
    }

    /// The place of a column of the parent among the inputs.
    fn input(&mut self, column: usize) -> usize {
        let (input, inputs) = (self.source(column), &mut self.plan.inputs);
        inputs.iter().position(|other| *other == input).unwrap_or_else(|| {
            inputs.push(input);
            inputs.len() - 1
        })
    }

    /// Adds a column that holds values of one of the parent's, by default under the same name.
    fn copy(&mut self, column: usize, name: Option<&str>, cell: Cell) -> Field {
        let (its, name) = (&self.layout.parent.own[column], name.unwrap_or(&self.spec.table.columns[column].name));
        let wanted = match (&its.column.domain, its.kind) {
            // PostgreSQL does not join a UUID with text.
            (Domain::Uuid, _) => ColumnInfo::new(self.plan.dialect, name, &its.column.declared),
            (_, Type::Text) => ColumnInfo { collation: self.collation.clone(), ..self.planner.plain(name, Type::Text) },
            (_, kind) => self.planner.plain(name, kind),
        };
        self.add(wanted, cell)
    }

    fn add(&mut self, wanted: ColumnInfo, cell: Cell) -> Field {
        if self.plan.cells.iter().any(|(field, _)| field.column.name.eq_ignore_ascii_case(&wanted.name)) {
            let name = &wanted.name;
            self.findings.problems.push(format!("the key's constant column {name} takes that name: choose another"));
        }
        let kind = wanted.domain.kind();
        let field = self.planner.write(wanted, kind, None);
        self.plan.cells.push((field.clone(), cell));
        field
    }

    /// An app's table may hold as text what the spec calls a number or a time.
    fn require(&mut self, column: usize, kinds: &[Type]) {
        let (table, field) = (&self.layout.parent.name, &self.layout.parent.own[column]);
        if !kinds.contains(&field.kind) {
            let (ColumnInfo { name, declared, .. }, kind) = (&field.column, self.spec.table.columns[column].kind);
            self.findings.problems.push(format!("column {table}.{name} is {declared}: give it a {kind} type"));
        }
    }
}

//! The parent table's rows, in just the columns that one rollup needs.

use foldhash::HashSet;
use jiff::tz::TimeZone;

use super::column::{Coded, Column, hash};
use super::exact::Addends;
use super::plan::{Cell, Figure, Plan, Top};
use crate::db::Tx;
use crate::error::Result;
use crate::model::{Key, Row, Type, Value};
use crate::spec::Bucket;
use crate::tables::Layout;

/// The rows that count, column by column as the [`Plan`] lists them.
pub struct Frame {
    pub(super) rows: u32,
    pub(super) coded: Vec<Coded>,
    pub(super) inputs: Vec<Column>,
    /// For each input that is added up exactly.
    pub(super) addends: Vec<Option<Addends>>,
    /// For a ranking, each row's rough place in the order, and the hash of what is shown of it.
    ranked: Vec<(u64, u64)>,
}

impl Frame {
    /// Reads about `expected` rows in the feed's scope, but those whose key's digest is `hidden`.
    pub async fn read(
        tx: &mut Tx<'_>,
        plan: &Plan,
        layout: &Layout,
        hidden: &HashSet<u128>,
        expected: usize,
    ) -> Result<Self> {
        let mut frame = Self {
            rows: 0,
            coded: plan.coded.iter().map(|input| Coded::new(input.bucketed_kind(), expected)).collect(),
            inputs: plan.inputs.iter().map(|input| Column::new(input.kind, expected)).collect(),
            addends: plan.inputs.iter().map(|_| None).collect(),
            ranked: Vec::new(),
        };
        let mut selected: Vec<String> =
            plan.coded.iter().chain(&plan.inputs).map(|input| input.select.clone()).collect();
        let (key, key_at) = (layout.parent.key_fields(), selected.len());
        if !hidden.is_empty() || selected.is_empty() {
            selected.extend(key.clone().map(|field| field.select(plan.dialect, "p")));
        }
        let (selected, table) = (selected.join(", "), layout.parent.name.quoted());
        tx.each(&format!("SELECT {selected} FROM {table} AS p WHERE {}", layout.in_scope("p")), |row| {
            let key = || (key_at..).zip(key.clone()).map(|(at, field)| row.value(at, field.kind)).collect::<Row<'_>>();
            if !hidden.is_empty() && hidden.contains(&Key::of(&key()).digest()) {
                return;
            }
            for (at, (column, input)) in frame.coded.iter_mut().zip(&plan.coded).enumerate() {
                column.push(&start_of(input.bucket, row.value(at, input.kind), &plan.timezone));
            }
            for (at, column) in (plan.coded.len()..).zip(&mut frame.inputs) {
                column.push(&row.value(at, column.kind));
            }
            frame.rows += 1;
        })
        .await?;
        Ok(frame)
    }

    /// Does once what every grouping needs. It takes a while, so no transaction should wait for it.
    pub fn prepare(&mut self, plan: &Plan) {
        self.coded[..plan.dimensions.len()].iter_mut().for_each(Coded::sort);
        let mut shown = Vec::new();
        for (_, cell) in plan.content() {
            match *cell {
                Cell::Shown(input) => shown.push(&self.inputs[input]),
                Cell::Measure(Figure::Sum { input, .. }) if self.inputs[input].kind != Type::Float => {
                    self.addends[input].get_or_insert_with(|| Addends::of(&self.inputs[input]));
                }
                _ => {}
            }
        }
        if let Some(top) = &plan.top {
            let place =
                |row| top.order.first().map_or(0, |&(input, descends)| self.inputs[input].rough_place(row, descends));
            let hash = |row| shown.iter().fold(0, |seed, column| hash(seed, &column.value(row)));
            self.ranked = (0..self.rows).map(|row| (place(row), hash(row))).collect();
        }
    }

    /// The first of a group's rows, in order.
    #[inline]
    pub(super) fn rank<'r>(&self, top: &Top, rows: &'r mut [u32]) -> &'r [u32] {
        let compare = |&a: &u32, &b: &u32| {
            let rough = self.ranked[a as usize].0.cmp(&self.ranked[b as usize].0);
            top.order.iter().fold(rough, |order, &(input, descends)| {
                order.then_with(|| self.inputs[input].compare(a, &self.inputs[input], b, descends))
            })
        };
        // Candidates gather at the front. Most rows of a large group fall short of the last
        // place so far, which one look at their rough place shows.
        let (mut candidates, mut last_place) = (0, u64::MAX);
        for at in 0..rows.len() {
            if self.ranked[rows[at] as usize].0 <= last_place {
                rows.swap(candidates, at);
                candidates += 1;
                if candidates > 2 * top.count {
                    let last = *rows[..candidates].select_nth_unstable_by(top.count - 1, compare).1;
                    (candidates, last_place) = (top.count, self.ranked[last as usize].0);
                }
            }
        }
        rows[..candidates].sort_unstable_by(compare);
        &rows[..candidates.min(top.count)]
    }

    /// The hash of what a ranking shows of a row.
    #[inline]
    pub(super) fn hash(&self, row: u32) -> u64 {
        self.ranked[row as usize].1
    }
}

/// The start of the hour, day or month that a value falls in. An hour that the clocks repeat is two.
#[inline]
fn start_of<'v>(bucket: Option<Bucket>, value: Value<'v>, zone: &TimeZone) -> Value<'v> {
    match (bucket, value) {
        (Some(Bucket::Hour), Value::Timestamp(instant)) => instant.hour_in(zone).map_or(Value::Null, Value::Timestamp),
        (Some(_), Value::Timestamp(instant)) => {
            start_of(bucket, instant.date_in(zone).map_or(Value::Null, Value::Date), zone)
        }
        (Some(Bucket::Month), Value::Date(date)) => Value::Date(date.first_of_month()),
        (_, value) => value,
    }
}

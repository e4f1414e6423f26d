//! Turns normalized values into what the columns hold: exact conversions, and ids for lookups.

use foldhash::HashMap;

use super::layout::{Layout, Lookup, Target};
use crate::db::Tx;
use crate::error::Result;
use crate::model::{Entity, Key, Problem, Row, Value};
use crate::spec::LookupMissing;

/// Why a record does not fit its tables.
#[derive(Clone, Debug)]
pub struct Unfit {
    /// What the user is told.
    pub problem: Problem,
    /// Whether the same record could fit later, once another table has gained a row.
    pub may_pass: bool,
}

/// Per lookup of a table, the ids by the values that they stand for.
type Ids = Vec<HashMap<Key, Value<'static>>>;

/// The ids that some records need.
#[derive(Default)]
pub struct Known(Vec<Ids>);

impl Layout {
    /// Whether fitting records needs the database.
    pub fn has_lookups(&self) -> bool {
        self.targets().any(|target| !target.lookups.is_empty())
    }

    /// Finds the ids for all that these records look up.
    pub async fn look_up<'e>(
        &self,
        tx: &mut Tx<'_>,
        entities: impl Iterator<Item = &'e Entity<'e>> + Clone,
    ) -> Result<Known> {
        let mut known = Known::default();
        for (index, target) in self.targets().enumerate() {
            let mut ids = Vec::new();
            for lookup in &target.lookups {
                let rows = entities.clone().flat_map(|entity| match index {
                    0 => std::slice::from_ref(&entity.row),
                    _ => &entity.children[index - 1],
                });
                let fitted = rows.filter_map(|row| {
                    let mut value = row[lookup.column].borrowed();
                    (!value.is_null() && lookup.by.column.fit(&mut value, lookup.by.kind).is_ok()).then_some(value)
                });
                ids.push(lookup.find(tx, fitted.map(|value| (Key::of([&value]), value)).collect()).await?);
            }
            known.0.push(ids);
        }
        Ok(known)
    }

    /// Converts a record's values for their columns, never cutting or rounding one.
    #[inline]
    pub fn fit(&self, entity: &mut Entity<'_>, known: &Known) -> Result<(), Unfit> {
        let ids = |index: usize| known.0.get(index).map_or(&[][..], Vec::as_slice);
        self.parent.fit(&mut entity.row, ids(0))?;
        for (index, (child, rows)) in self.children.iter().zip(&mut entity.children).enumerate() {
            if child.linked_extra.is_none() && !rows.is_empty() {
                for (field, &column) in child.link.iter().zip(&self.parent.key) {
                    let mut value = entity.row[column].borrowed();
                    field
                        .column
                        .fit(&mut value, field.kind)
                        .map_err(|reason| lasting(child.problem(field, &value, reason)))?;
                }
            }
            rows.iter_mut().try_for_each(|row| child.fit(row, ids(index + 1)))?;
        }
        Ok(())
    }
}

impl Target {
    #[inline]
    fn fit(&self, row: &mut Row<'_>, ids: &[HashMap<Key, Value<'static>>]) -> Result<(), Unfit> {
        let mut pending = Vec::new();
        for (lookup, ids) in self.lookups.iter().zip(ids) {
            let (field, mut value) = (&self.own[lookup.column], std::mem::take(&mut row[lookup.column]));
            if !value.is_null() {
                let fits = lookup.by.column.fit(&mut value, lookup.by.kind);
                match (ids.get(&Key::of([&value])).filter(|_| fits.is_ok()), lookup.missing) {
                    (Some(id), _) => (row[lookup.column], value) = (id.clone(), Value::Null),
                    (None, LookupMissing::Null) => {}
                    (None, LookupMissing::Create) => {
                        fits.map_err(|reason| lasting(self.problem(field, &value, reason)))?;
                        pending.push(lookup.column);
                    }
                    (None, LookupMissing::Reject) => {
                        let reason = format!("is not in {}.{}", lookup.table, lookup.by.column.name);
                        return Err(Unfit { problem: self.problem(field, &value, reason), may_pass: true });
                    }
                }
            }
            if lookup.missing == LookupMissing::Create {
                row.push(value);
            }
        }
        for (index, (field, value)) in self.own.iter().zip(row).enumerate() {
            if !pending.contains(&index) {
                field.column.fit(value, field.kind).map_err(|reason| lasting(self.problem(field, value, reason)))?;
            }
        }
        Ok(())
    }
}

impl Lookup {
    async fn find(&self, tx: &mut Tx<'_>, mut wanted: HashMap<Key, Value<'_>>) -> Result<HashMap<Key, Value<'static>>> {
        let mut ids = HashMap::default();
        for (value, id) in self.select(tx, wanted.values()).await? {
            if wanted.remove(&value).is_some() {
                ids.insert(value, id);
            }
        }
        // What the table's collation takes for the same value is the same, as it is to the app.
        let mut groups: Vec<Vec<_>> = vec![wanted.iter().collect()];
        while let Some(mut group) = groups.pop() {
            match self.select(tx, group.iter().map(|(_, value)| *value)).await?.into_iter().next() {
                Some((_, id)) if group.len() == 1 => drop(ids.insert(group[0].0.clone(), id)),
                Some(_) => groups.extend([group.split_off(group.len() / 2), group]),
                None => {}
            }
        }
        Ok(ids)
    }

    /// The rows that hold one of the values, lowest id first.
    async fn select<'v>(
        &self,
        tx: &mut Tx<'_>,
        values: impl ExactSizeIterator<Item = &'v Value<'v>>,
    ) -> Result<Vec<(Key, Value<'static>)>> {
        if self.by.is_missing || values.len() == 0 {
            return Ok(Vec::new());
        }
        let (dialect, by) = (tx.dialect(), &self.by);
        let condition =
            dialect.is_one_of(&[(format!("l.{}", by.quoted()), &by.column.declared)], values.map(|value| vec![value]));
        let (value, id, table) = (by.select(dialect, "l"), self.id.select(dialect, "l"), self.table.quoted());
        let query = format!("SELECT {value}, {id} FROM {table} AS l WHERE {condition} ORDER BY l.{}", self.id.quoted());
        let rows = tx.fetch(&query, &[]).await?;
        Ok(rows
            .iter()
            .map(|row| (Key::of([&row.value(0, by.kind)]), row.value(1, self.id.kind).into_owned()))
            .collect())
    }
}

fn lasting(problem: Problem) -> Unfit {
    Unfit { problem, may_pass: false }
}

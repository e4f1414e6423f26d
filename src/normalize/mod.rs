//! Records to keys, typed rows and documents. Nothing here does I/O.

mod children;
pub mod document;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use crate::model::{CellKind, Entity, Key, Problem, Record, Row, Value};
use crate::spec::{Child, Column, Expression, Input, List, Origin, Spec, Table};
use scope::Scope;

/// Applies one spec to records. It may be shared between threads, but a clone of its own spares
/// each thread from contending for the caches of regular expressions.
#[derive(Clone, Debug)]
pub struct Normalizer {
    table: Table,
    children: Vec<Child>,
    filter: Option<Expression>,
    lists: Vec<List>,
    /// How many cells a record has before its lists.
    width: usize,
    key_needs: Needs,
    filter_needs: Needs,
}

/// All that a few values are made from, so that the reader makes no others.
#[derive(Clone, Debug, Default)]
struct Needs {
    cells: BTreeSet<usize>,
    /// The columns that expressions read as `row.x`.
    columns: BTreeSet<usize>,
}

impl Needs {
    fn add_origin(&mut self, origin: &Origin, columns: &[Column]) {
        match origin {
            Origin::Cells(cells) => self.cells.extend(cells),
            Origin::Expression(expression) => self.add_expression(expression, columns),
            Origin::Constant => {}
        }
    }

    fn add_expression(&mut self, expression: &Expression, columns: &[Column]) {
        for input in expression.inputs() {
            match *input {
                Input::Cell(cell) => self.cells.extend([cell]),
                Input::Column(index) if self.columns.insert(index) => {
                    self.add_origin(&columns[index].recipe.origin, columns)
                }
                Input::Column(_) => {}
            }
        }
    }
}

impl Normalizer {
    /// The normalizer for records that were read with this spec's fields.
    pub fn new(spec: &Spec) -> Self {
        let columns = &spec.table.columns;
        let (mut key_needs, mut filter_needs) = (Needs::default(), Needs::default());
        spec.table.key.iter().for_each(|&index| key_needs.add_origin(&columns[index].recipe.origin, columns));
        spec.filter.iter().for_each(|filter| filter_needs.add_expression(filter, columns));
        Self {
            table: spec.table.clone(),
            children: spec.children.clone(),
            filter: spec.filter.clone(),
            lists: spec.fields.lists.clone(),
            width: spec.fields.paths.len(),
            key_needs,
            filter_needs,
        }
    }

    /// The record's key. For a flawed record it is the reader's best guess, and its lack is blamed on the flaw.
    pub fn key(&self, record: &Record<'_>) -> Result<Key, Problem> {
        let scope = Scope::Packed(record.cells());
        let key = self.partial_row(&self.key_needs, &scope).and_then(|row| {
            let value = |index: usize| scope.value(&self.table.columns[index], &row);
            match self.table.key[..] {
                [only] => Ok(match value(only)? {
                    Value::Text(text) => Key::from_encoded(text),
                    other => Key::of([&other]),
                }),
                _ => Ok(Key::of(&self.table.key.iter().map(|&index| value(index)).collect::<Result<Row, _>>()?)),
            }
        });
        key.and_then(|key| within_limit(key, &self.table)).map_err(|problem| flaw(record).unwrap_or(problem))
    }

    /// Whether the key was made from text that may belong to another field.
    pub fn key_is_doubtful(&self, record: &Record<'_>) -> bool {
        let scope = Scope::Packed(record.cells());
        record.flaw.is_some() && self.key_needs.cells.iter().any(|&cell| scope.cell(cell).kind == CellKind::Doubtful)
    }

    /// Whether the record passes the filter. A flawed one does, so that it is rejected and its row kept.
    #[inline]
    pub fn keeps(&self, record: &Record<'_>) -> Result<bool, Problem> {
        let Some(filter) = self.filter.as_ref().filter(|_| record.flaw.is_none()) else { return Ok(true) };
        let scope = Scope::Packed(record.cells());
        let row = self.partial_row(&self.filter_needs, &scope)?;
        scope.evaluate("filter", filter, &row, Expression::holds)
    }

    /// The record's rows, or `None` if the filter drops it.
    #[inline]
    pub fn kept_entity<'a>(&'a self, record: &Record<'a>) -> Result<Option<Entity<'a>>, Problem> {
        self.keeps(record)?.then(|| self.entity(record)).transpose()
    }

    /// The record's rows.
    pub fn entity<'a>(&'a self, record: &Record<'a>) -> Result<Entity<'a>, Problem> {
        if let Some(problem) = flaw(record) {
            return Err(problem);
        }
        let mut rest = record.cells();
        let cells: Vec<_> = (0..self.width).map(|_| rest.cell()).collect();
        let scope = Scope::Unpacked(&cells);
        let row = scope.row(&self.table.columns)?;
        let mut lists = self.lists.iter();
        let mut children = Vec::with_capacity(self.children.len());
        for child in &self.children {
            children.push(children::rows(child, &scope, &mut lists, &mut rest).map_err(|problem| {
                let table = &child.table.name.name;
                let field = if problem.field.is_empty() { table.clone() } else { format!("{table}.{}", problem.field) };
                Problem { field, ..problem }
            })?);
        }
        Ok(Entity { row, children })
    }

    /// The parent row with only the needed columns filled in.
    #[inline]
    fn partial_row<'a>(&'a self, needs: &Needs, scope: &Scope<'_, 'a>) -> Result<Row<'a>, Problem> {
        let mut row = Row::new();
        for &index in &needs.columns {
            row.resize(index, Value::Null);
            row.push(scope.value(&self.table.columns[index], &row)?);
        }
        Ok(row)
    }
}

fn flaw(record: &Record<'_>) -> Option<Problem> {
    record.flaw.map(|flaw| Problem::new("", flaw.excerpt, flaw.reason))
}

#[inline]
fn within_limit(key: Key, table: &Table) -> Result<Key, Problem> {
    if key.encoded().len() <= Key::MAX_BYTES {
        return Ok(key);
    }
    let names: Vec<_> = table.key.iter().map(|&index| table.columns[index].name.as_str()).collect();
    Err(Problem::new(names.join(", "), &key.to_string(), format!("the key is longer than {} bytes", Key::MAX_BYTES)))
}

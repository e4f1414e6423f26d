//! Puts the paths of mirrored files in place of a record's URLs.

use foldhash::HashMap;

use super::mirror::mirrors;
use crate::mirror::{Failure, Want};
use crate::model::{Entity, Row, Value};
use crate::spec::{Mirror, Spec};
use crate::tables::{Layout, Stored, Unfit};

/// Settles the `mirror` columns of one chunk.
pub struct Paths<'a> {
    spec: &'a Spec,
    layout: &'a Layout,
    mirrors: Vec<(usize, usize, &'a Mirror)>,
    /// Whether a path in a stored row is proof of its file. `--full` looks in the store instead.
    trusts_rows: bool,
    /// The files known to have failed, by name. Any other is taken to be there.
    failures: &'a HashMap<String, Failure>,
    /// The files that were taken to be there without proof.
    pub wants: Vec<Want>,
}

/// A value whose file is not there.
pub struct Gap {
    table: usize,
    row: usize,
    column: usize,
    pub unfit: Unfit,
}

impl<'a> Paths<'a> {
    pub fn new(spec: &'a Spec, layout: &'a Layout, trusts_rows: bool, failures: &'a HashMap<String, Failure>) -> Self {
        Self { spec, layout, mirrors: mirrors(spec).collect(), trusts_rows, failures, wants: Vec::new() }
    }

    /// Replaces each URL, by NULL where its file is not there. That rejects the record if the column needs a value.
    #[inline]
    pub fn replace(&mut self, entity: &mut Entity<'_>, stored: &Stored) -> Result<Vec<Gap>, Unfit> {
        let mut gaps = Vec::new();
        for (index, &(table, column, mirror)) in (0..).zip(&self.mirrors) {
            let target = self.layout.target(table);
            for (row, values) in rows(entity, table).iter_mut().enumerate() {
                let Value::Text(url) = &values[column] else { continue };
                let named = Want::new(url, mirror, index);
                let is_stored =
                    |want: &Want| stored.rows(table).any(|old| old[column] == Value::from(want.name.as_str()));
                let Failure { reason, may_pass } = match named {
                    Ok(want) if !self.failures.contains_key(&want.name) => {
                        values[column] = want.name.clone().into();
                        self.wants.extend((!self.trusts_rows || !is_stored(&want)).then_some(want));
                        continue;
                    }
                    Ok(want) => self.failures[&want.name].clone(),
                    Err(failure) => failure,
                };
                let problem = target.problem(&target.own[column], &std::mem::take(&mut values[column]), reason);
                let declared = table.checked_sub(1).map_or(&self.spec.table, |child| &self.spec.children[child].table);
                if declared.columns[column].required || !target.own[column].column.is_nullable {
                    return Err(Unfit { problem, may_pass });
                }
                gaps.push(Gap { table, row, column, unfit: Unfit { problem, may_pass } });
            }
        }
        Ok(gaps)
    }

    /// Gives a gap of a fitted record the value that its stored row has.
    pub fn keep_stored(&self, gap: &Gap, entity: &mut Entity<'_>, stored: &Stored) {
        let (target, values) = (self.layout.target(gap.table), &mut rows(entity, gap.table)[gap.row]);
        let old = match target.key.as_slice() {
            [] => stored.rows(gap.table).nth(gap.row).filter(|_| target.position.is_some()),
            key => stored.rows(gap.table).find(|old| key.iter().all(|&column| old[column] == values[column])),
        };
        values[gap.column] = old.map(|old| old[gap.column].clone()).unwrap_or_default();
    }
}

fn rows<'e, 'v>(entity: &'e mut Entity<'v>, table: usize) -> &'e mut [Row<'v>] {
    match table {
        0 => std::slice::from_mut(&mut entity.row),
        _ => &mut entity.children[table - 1],
    }
}

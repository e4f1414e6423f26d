//! The rows of a child table.

use super::scope::{Scope, is_blank};
use super::within_limit;
use crate::model::{Cell, CellKind, Cells, Key, Problem, Row};
use crate::spec::{Child, Each, List, Table};

/// Makes the child's rows. If they come from a list, it takes the next of `lists` and its cells from `rest`.
pub fn rows<'a>(
    child: &'a Child,
    record: &Scope<'_, 'a>,
    lists: &mut std::slice::Iter<'_, List>,
    rest: &mut Cells<'a>,
) -> Result<Vec<Row<'a>>, Problem> {
    let mut rows = Vec::new();
    let mut add = |element: &[Cell<'a>]| Scope::Unpacked(element).row(&child.table.columns).map(|row| rows.push(row));
    match &child.each {
        Each::Text { fields, split } => {
            for alternatives in fields {
                let field = record.first_filled(alternatives);
                each_part(field, split.as_deref(), |part| if is_blank(&part) { Ok(()) } else { add(&[part]) })?;
            }
        }
        Each::List { require } => {
            let list = lists.next().expect("the spec has a list for each such child");
            // An object without the fields that the spec reads is still there, unlike a blank.
            let drops_blanks = (list.from.is_none() && !list.paths.is_empty()) || list.paths == ["."];
            let mut element = vec![Cell::default(); list.paths.len()];
            for _ in 0..rest.count() {
                element.fill_with(|| rest.cell());
                let is_dropped = drops_blanks && element.iter().all(is_blank);
                if !is_dropped && !require.iter().any(|&cell| is_blank(&element[cell])) {
                    add(&element)?;
                }
            }
        }
    }
    if child.table.key.is_empty() { Ok(rows) } else { last_of_each_key(rows, &child.table) }
}

#[inline]
fn each_part<'a>(
    field: Cell<'a>,
    split: Option<&str>,
    mut take: impl FnMut(Cell<'a>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let Some(split) = split.map(str::as_bytes) else { return take(field) };
    if field.kind == CellKind::Json && matches!(field.bytes.first(), Some(b'[' | b'{')) {
        let reason = "expected text to split, not a JSON array or object; remove `split`";
        return Err(Problem::new("", &String::from_utf8_lossy(field.bytes), reason));
    }
    let mut start = 0;
    for at in memchr::memchr_iter(split[0], field.bytes) {
        if at >= start && field.bytes[at..].starts_with(split) {
            take(Cell { bytes: &field.bytes[start..at], ..field })?;
            start = at + split.len();
        }
    }
    take(Cell { bytes: &field.bytes[start..], ..field })
}

fn last_of_each_key<'a>(rows: Vec<Row<'a>>, table: &Table) -> Result<Vec<Row<'a>>, Problem> {
    let mut seen = hashbrown::HashSet::with_capacity(rows.len());
    let mut kept = Vec::with_capacity(rows.len());
    for row in rows.into_iter().rev() {
        if seen.insert(within_limit(Key::of(table.key.iter().map(|&index| &row[index])), table)?) {
            kept.push(row);
        }
    }
    kept.reverse();
    Ok(kept)
}

//! Compares a record with its stored rows, and says which writes make them equal.

use foldhash::HashMap;

use super::layout::{Layout, Target};
use super::stored::{Stored, StoredChild};
use crate::model::{Entity, Key, Row, Value};
use crate::spec::OnMissing;

/// What is done to a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// It is added.
    Insert = 1,
    /// Its columns are set.
    Update,
    /// The same, and what `on_missing` set goes back to its default.
    Return,
    /// The same, for a child that another parent had. The publish makes this of an insert.
    Move,
    /// It is deleted.
    Delete,
    /// It is marked as `on_missing` says.
    Hide,
    /// All of a parent's rows in a child table are deleted.
    Clear,
    /// A child stays as it is, but another parent may take it.
    Release,
    /// A child goes to a free position, so that a sibling can take its own.
    Park,
}

impl Op {
    /// Whether it stores the record's values.
    pub fn writes_values(self) -> bool {
        matches!(self, Self::Insert | Self::Update | Self::Return | Self::Move)
    }
}

/// One write.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// The table: 0 for the parent, then the children.
    pub table: usize,
    /// What is done.
    pub op: Op,
    /// A child's position.
    pub position: Option<i64>,
    /// The fitted row if the operation writes values, else the stored one. Empty for [`Op::Clear`].
    pub row: &'a [Value<'a>],
    /// The stored row that an update replaces.
    pub old: Option<&'a [Value<'a>]>,
}

impl Layout {
    /// The columns in which a change turns a stored value into NULL, counted through all tables.
    pub fn nulled(&self, change: &Change<'_>) -> impl Iterator<Item = usize> {
        let first: usize = self.targets().take(change.table).map(|target| target.own.len()).sum();
        let target = self.target(change.table);
        let is_pending = move |column| {
            let mut pending = target.creating().zip(&change.row[target.own.len()..]);
            pending.any(|(lookup, value)| lookup.column == column && !value.is_null())
        };
        let pairs = change.old.unwrap_or_default().iter().zip(change.row).enumerate();
        let nulled = pairs.filter(move |&(column, (old, new))| new.is_null() && !old.is_null() && !is_pending(column));
        nulled.map(move |(column, _)| first + column)
    }

    /// Gives the writes that store a fitted record. `is_returning` says that its row is marked.
    #[inline]
    pub fn diff<'a>(
        &self,
        entity: &'a Entity<'a>,
        stored: &'a Stored,
        is_returning: bool,
        mut emit: impl FnMut(Change<'a>),
    ) {
        let parent = Change { table: 0, op: Op::Insert, position: None, row: &entity.row, old: stored.row.as_deref() };
        match parent.old {
            None => emit(parent),
            Some(_) if is_returning => emit(Change { op: Op::Return, ..parent }),
            Some(old) if !is_same(old, &entity.row) => emit(Change { op: Op::Update, ..parent }),
            Some(_) => {}
        }
        for (index, (child, rows)) in self.children.iter().zip(&entity.children).enumerate() {
            let mut family = Family { table: index + 1, target: child, emit: &mut emit };
            match stored.children.get(index).map_or(&[][..], Vec::as_slice) {
                [] => family.insert_all(rows),
                old if !child.key.is_empty() => family.by_key(rows, old),
                old if child.position.is_some() => family.by_position(rows, old),
                old => family.as_a_whole(rows, old),
            }
        }
    }

    /// Gives the writes for a key whose record vanished: `op` is to delete, hide or release its row.
    pub fn diff_vanished<'a>(&self, op: Op, stored: &'a Stored, mut emit: impl FnMut(Change<'a>)) {
        for (index, (child, rows)) in self.children.iter().zip(&stored.children).enumerate() {
            let mut family = Family { table: index + 1, target: child, emit: &mut emit };
            if child.can_move {
                rows.iter().for_each(|old| family.leave(if op == Op::Delete { op } else { Op::Release }, old));
            } else if op == Op::Delete && !rows.is_empty() {
                family.clear();
            }
        }
        if let Some(row) = stored.row.as_ref().filter(|_| op != Op::Release) {
            emit(Change { table: 0, op, position: None, row, old: None });
        }
    }
}

/// One parent's rows in one child table.
struct Family<'t, F> {
    table: usize,
    target: &'t Target,
    emit: F,
}

impl<'a, F: FnMut(Change<'a>)> Family<'_, F> {
    fn insert_all(&mut self, rows: &'a [Row<'a>]) {
        (1..).zip(rows).for_each(|(position, row)| self.write(Op::Insert, position, row, None));
    }

    fn by_key(&mut self, rows: &'a [Row<'a>], old: &'a [StoredChild]) {
        let target = self.target;
        let key_of = |row: &Row<'_>| Key::of(target.key.iter().map(|&column| &row[column]));
        if target.must_park {
            self.park(rows, old, key_of);
        }
        let mut unmatched: HashMap<Key, &StoredChild> = old.iter().map(|old| (key_of(&old.row), old)).collect();
        for (position, row) in (1..).zip(rows) {
            let is_in_place = |old: &StoredChild| target.position.is_none() || old.position == Some(position);
            match unmatched.remove(&key_of(row)) {
                None => self.write(Op::Insert, position, row, None),
                Some(old) if old.is_marked && target.foreign_marks().next().is_some() => {
                    self.write(Op::Return, position, row, Some(old));
                }
                Some(old) if is_in_place(old) && is_same(&old.row, row) => {}
                Some(old) => self.write(Op::Update, position, row, Some(old)),
            }
        }
        for old in old.iter().filter(|old| unmatched.contains_key(&key_of(&old.row))) {
            match target.on_missing {
                OnMissing::Delete => self.leave(Op::Delete, old),
                OnMissing::Set(_) if !old.is_marked => self.leave(Op::Hide, old),
                _ if target.can_move => self.leave(Op::Release, old),
                _ => {}
            }
        }
    }

    /// A unique index is checked row by row, so each row whose position goes to another first
    /// takes one beyond all. A row that `on_missing` keeps stays there.
    fn park(&mut self, rows: &'a [Row<'a>], old: &'a [StoredChild], key_of: impl Fn(&Row<'_>) -> Key) {
        let mut free = old.iter().filter_map(|old| old.position).fold(rows.len() as i64, i64::max);
        for old in old {
            let taker = old.position.and_then(|position| rows.get(usize::try_from(position.checked_sub(1)?).ok()?));
            if taker.is_some_and(|row| key_of(row) != key_of(&old.row)) {
                free = free.saturating_add(1);
                self.name(Op::Park, Some(free), old);
            }
        }
    }

    fn by_position(&mut self, rows: &'a [Row<'a>], old: &'a [StoredChild]) {
        if !(1..).zip(old).all(|(position, old)| old.position == Some(position)) {
            self.clear();
            return self.insert_all(rows);
        }
        for index in 0..rows.len().max(old.len()) {
            let position = index as i64 + 1;
            match (rows.get(index), old.get(index)) {
                (Some(row), Some(old)) if is_same(&old.row, row) => {}
                (Some(row), Some(old)) if !self.target.must_replace => self.write(Op::Update, position, row, Some(old)),
                (row, old) => {
                    old.into_iter().for_each(|old| self.leave(Op::Delete, old));
                    row.into_iter().for_each(|row| self.write(Op::Insert, position, row, None));
                }
            }
        }
    }

    /// Rows with neither key nor position are kept or replaced together.
    fn as_a_whole(&mut self, rows: &'a [Row<'a>], old: &'a [StoredChild]) {
        let mut sorted: Vec<&Row<'_>> = rows.iter().collect();
        sorted.sort_by_cached_key(|row| Key::of(&row[..self.target.own.len()]));
        if rows.len() != old.len() || !old.iter().zip(sorted).all(|(old, row)| is_same(&old.row, row)) {
            self.clear();
            self.insert_all(rows);
        }
    }

    fn write(&mut self, op: Op, position: i64, row: &'a Row<'a>, old: Option<&'a StoredChild>) {
        (self.emit)(Change { table: self.table, op, position: Some(position), row, old: old.map(|old| &old.row[..]) });
    }

    fn leave(&mut self, op: Op, old: &'a StoredChild) {
        self.name(op, old.position, old);
    }

    fn name(&mut self, op: Op, position: Option<i64>, old: &'a StoredChild) {
        // A row whose key is NULL or of another type was never the feed's, and cannot be named.
        if self.target.key.iter().all(|&column| old.row[column].kind() == Some(self.target.own[column].kind)) {
            (self.emit)(Change { table: self.table, op, position, row: &old.row, old: None });
        }
    }

    fn clear(&mut self) {
        (self.emit)(Change { table: self.table, op: Op::Clear, position: None, row: &[], old: None });
    }
}

/// A fitted row may end with values that a lookup has yet to add; then it differs.
fn is_same(stored: &[Value<'_>], fitted: &[Value<'_>]) -> bool {
    let (own, pending) = fitted.split_at(stored.len());
    stored == own && pending.iter().all(Value::is_null)
}

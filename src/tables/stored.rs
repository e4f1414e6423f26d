//! Reading rows back: for comparing, for documents and for the drift check.

use foldhash::HashMap;

use super::layout::{Field, Layout, Target};
use crate::db::{Fetched, Tx};
use crate::error::Result;
use crate::model::{Entity, Key, Row, Value};
use crate::text::Reading;

/// What the tables hold for one key.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// The parent's row, in the spec's columns.
    pub row: Option<Row<'static>>,
    /// The parent's values in [`Layout::extras`].
    pub extras: Row<'static>,
    /// Per child table, its rows by position, or else by value. They can outlive their parent.
    pub children: Vec<Vec<StoredChild>>,
}

/// A row of a child table.
#[derive(Clone, Debug)]
pub struct StoredChild {
    /// Its position, if it has one.
    pub position: Option<i64>,
    /// Its values in the spec's columns.
    pub row: Row<'static>,
    /// Whether it holds all that `on_missing` sets.
    pub is_marked: bool,
}

impl Stored {
    /// Its rows in one table: 0 is the parent, then come the children.
    pub fn rows(&self, table: usize) -> impl Iterator<Item = &Row<'static>> {
        let children = table.checked_sub(1).and_then(|child| self.children.get(child)).into_iter().flatten();
        self.row.iter().filter(move |_| table == 0).chain(children.map(|child| &child.row))
    }
}

impl Layout {
    /// What the tables hold for each of these keys, in their order.
    pub async fn fetch(&self, tx: &mut Tx<'_>, keys: &[&Key]) -> Result<Vec<Stored>> {
        let mut found =
            vec![Stored { children: vec![Vec::new(); self.children.len()], ..Stored::default() }; keys.len()];
        let keys: Vec<Option<Row<'_>>> = keys.iter().map(|key| self.key_values(key)).collect();
        let by_key = Wanted::new(&keys);
        if self.targets().all(|target| target.is_indexed) {
            tx.prefer_indexes().await?;
        }

        let parent = &self.parent;
        let key: Vec<&Field> = parent.key_fields().collect();
        let keep = |place: usize, row: &Fetched| {
            found[place].row = Some(values(row, key.len(), &parent.own));
            found[place].extras = values(row, key.len() + parent.own.len(), &self.extras);
        };
        by_key.fetch(tx, parent, &key, parent.own.iter().chain(&self.extras), keep).await?;

        for (index, child) in self.children.iter().enumerate() {
            let id = |stored: &Stored| {
                Some(vec![stored.extras.get(child.linked_extra?).filter(|id| !id.is_null())?.clone()])
            };
            let ids: Vec<Option<Row<'_>>> = child.linked_extra.iter().flat_map(|_| found.iter().map(id)).collect();
            let by_id = Wanted::new(&ids);
            let wanted = if child.linked_extra.is_some() { &by_id } else { &by_key };
            let link: Vec<&Field> = child.link.iter().collect();
            let columns = child.own.iter().chain(child.marks.iter().map(|(mark, _)| mark)).chain(&child.position);
            let marks_at = link.len() + child.own.len();
            let keep = |place: usize, row: &Fetched| {
                let holds = |(at, (mark, value)): (usize, &(Field, Value<'_>))| row.value(at, mark.kind) == *value;
                found[place].children[index].push(StoredChild {
                    position: child.position.as_ref().and_then(|_| row.integer(marks_at + child.marks.len())),
                    row: values(row, link.len(), &child.own),
                    is_marked: !child.marks.is_empty() && (marks_at..).zip(&child.marks).all(holds),
                });
            };
            wanted.fetch(tx, child, &link, columns, keep).await?;
            for rows in found.iter_mut().map(|stored| &mut stored.children[index]) {
                match child.position {
                    Some(_) => rows.sort_by_key(|row| row.position),
                    None => rows.sort_by_cached_key(|row| Key::of(&row.row)),
                }
            }
        }
        Ok(found)
    }

    /// The stored record as a document shows it: in the spec's types, and without the children
    /// that `on_missing` marked.
    pub fn entity(&self, row: Row<'static>, children: Vec<Vec<StoredChild>>) -> Entity<'static> {
        let shown = |(rows, child): (Vec<StoredChild>, &Target)| {
            // Marks in the feed's own columns cannot be told from delivered values.
            let hides = child.foreign_marks().next().is_some();
            rows.into_iter().filter(|row| !(hides && row.is_marked)).map(|row| as_given(row.row, &child.own)).collect()
        };
        Entity {
            row: as_given(row, &self.parent.own),
            children: children.into_iter().zip(&self.children).map(shown).collect(),
        }
    }

    /// A stored value by its column's name, from the spec's columns or the extras.
    pub fn value<'s>(&self, stored: &'s Stored, name: &str) -> Option<&'s Value<'static>> {
        let values = stored.row.as_ref()?.iter().chain(&stored.extras);
        let mut named = self.parent.own.iter().chain(&self.extras).zip(values);
        named.find(|(field, _)| self.dialect.is_same_name(&field.column.name, name)).map(|(_, value)| value)
    }

    /// How many parent rows are in the feed's scope.
    pub async fn count_rows(&self, tx: &mut Tx<'_>) -> Result<u64> {
        if self.parent.is_missing() {
            return Ok(0);
        }
        tx.number(&format!("SELECT COUNT(*) FROM {} AS p WHERE {}", self.parent.name.quoted(), self.in_scope("p")), &[])
            .await
    }

    /// The names of the child tables that hold rows of this feed.
    pub async fn filled_children(&self, tx: &mut Tx<'_>) -> Result<Vec<String>> {
        let mut filled = Vec::new();
        for child in self.children.iter().filter(|child| !child.is_missing()) {
            let rows = match child.linked_extra {
                Some(_) if self.parent.is_missing() => continue,
                Some(_) => self.family(child),
                None => format!(
                    "FROM {} AS c WHERE {}",
                    child.name.quoted(),
                    self.scope_of("c", &child.link.iter().collect::<Vec<_>>())
                ),
            };
            if tx.number(&format!("SELECT 1 {rows} LIMIT 1"), &[]).await? == 1 {
                filled.push(child.name.to_string());
            }
        }
        Ok(filled)
    }
}

/// Rows that are asked for by the values of some columns.
struct Wanted<'a> {
    rows: Vec<&'a Row<'a>>,
    /// The first place of each value; `again` chains the rare further ones.
    first: HashMap<Key, usize>,
    again: Vec<Option<usize>>,
}

impl<'a> Wanted<'a> {
    fn new(rows: &'a [Option<Row<'a>>]) -> Self {
        let mut first = HashMap::with_capacity_and_hasher(rows.len(), Default::default());
        let again = rows.iter().enumerate().map(|(place, row)| first.insert(Key::of(row.as_ref()?), place)).collect();
        Self { rows: rows.iter().flatten().collect(), first, again }
    }

    /// Selects the columns `by`, then `others`, and gives each row to the places that asked for
    /// exactly it. A collation may also have matched others.
    async fn fetch<'f>(
        &self,
        tx: &mut Tx<'_>,
        target: &Target,
        by: &[&'f Field],
        others: impl Iterator<Item = &'f Field>,
        mut keep: impl FnMut(usize, &Fetched),
    ) -> Result<()> {
        if target.is_missing() || self.rows.is_empty() {
            return Ok(());
        }
        let dialect = tx.dialect();
        let selected: Vec<String> = by.iter().copied().chain(others).map(|field| field.select(dialect, "t")).collect();
        let typed: Vec<_> =
            by.iter().map(|field| (format!("t.{}", field.quoted()), field.column.declared.as_str())).collect();
        let condition = dialect.is_one_of(&typed, self.rows.iter().map(|row| row.iter().collect()));
        let query = format!("SELECT {} FROM {} AS t WHERE {condition}", selected.join(", "), target.name.quoted());
        let mut key = Key::default();
        tx.each(&query, |row| {
            key.set(by.iter().enumerate().map(|(at, field)| row.value(at, field.kind)));
            for place in std::iter::successors(self.first.get(&key).copied(), |&place| self.again[place]) {
                keep(place, row);
            }
        })
        .await
    }
}

/// Undoes what fitting converted, such as a boolean for an integer column.
fn as_given(mut row: Row<'static>, fields: &[Field]) -> Row<'static> {
    for (value, field) in
        row.iter_mut().zip(fields).filter(|(value, field)| field.given != field.kind && !value.is_null())
    {
        if let Ok(given) = Reading::of(field.given).read(value.to_string()) {
            *value = given;
        }
    }
    row
}

fn values(row: &Fetched, start: usize, fields: &[Field]) -> Row<'static> {
    (start..).zip(fields).map(|(at, field)| row.value(at, field.kind).into_owned()).collect()
}

//! Stored rows as documents.

use std::fmt::Write;

use crate::model::{Key, Value};
use crate::normalize::document::write_document;
use crate::search::{Definition, Field};
use crate::spec::{Search, Spec, Table};
use crate::tables::{Layout, Stored, Target};

/// Builds a feed's documents from its tables, where ids, lookups and the app's columns are.
pub struct Documents<'a> {
    /// The tables.
    pub layout: &'a Layout,
    /// What the index is made from.
    pub definition: Definition,
    spec: &'a Spec,
    search: &'a Search,
    /// The app's columns, with their places among the layout's extras.
    included: Vec<(&'a str, usize)>,
}

impl<'a> Documents<'a> {
    /// For a spec that has `search`.
    pub fn new(spec: &'a Spec, layout: &'a Layout) -> Self {
        let search = spec.search.as_ref().expect("the caller has checked");
        let place = |name| layout.extras.iter().position(|it| layout.dialect.is_same_name(&it.column.name, name));
        let included: Vec<_> = search.include.iter().filter_map(|name| Some((name.as_str(), place(name)?))).collect();

        let mut fields = columns(&spec.table, &layout.parent);
        fields.extend(included.iter().map(|&(name, place)| Field::Column(name, layout.extras[place].kind)));
        let children = spec.children.iter().zip(&layout.children);
        fields
            .extend(children.map(|(child, target)| Field::Rows(&child.table.name.name, columns(&child.table, target))));
        let definition = Definition::new(&spec.name, search, &fields);
        Self { layout, definition, spec, search, included }
    }

    /// Whether a document's id is its key, and so cannot change.
    pub fn is_by_key(&self) -> bool {
        self.search.id.is_none()
    }

    /// Sets `id` to that of the key's document; empty if the row has none.
    pub fn id(&self, key: &Key, stored: &Stored, id: &mut String) {
        id.clear();
        match &self.search.id {
            Some(column) => write!(id, "{}", self.layout.value(stored, column).unwrap_or(&Value::Null)),
            None => write!(id, "{key}"),
        }
        .expect("a String takes any text");
    }

    /// Appends a stored record's document.
    pub fn write(&self, out: &mut Vec<u8>, stored: Stored) {
        let Stored { row, extras, children } = stored;
        let extra = |&(name, place): &(&'a str, usize)| Some((name, extras.get(place)?.borrowed()));
        let extra: Vec<_> = self.included.iter().filter_map(extra).collect();
        write_document(out, self.spec, &self.layout.entity(row.unwrap_or_default(), children), &extra);
    }
}

fn columns<'s>(table: &'s Table, target: &Target) -> Vec<Field<'s>> {
    let typed = table.columns.iter().zip(&target.own).enumerate();
    typed
        .map(|(index, (column, stored))| match table.key.contains(&index) {
            true => Field::Key(&column.name, stored.given),
            false => Field::Column(&column.name, stored.given),
        })
        .collect()
}

//! Validates the parent table and its children.

use std::path::Path;

use serde_json::Value as Json;

use super::column::{self, Surroundings};
use super::names::{self, Names, find_column};
use super::paths::Paths;
use super::yaml::{Entries, ScalarOr, Text, Texts, optional, suggest};
use super::{Child, Column, Each, List, OnMissing, Source, Table, file};
use crate::error::Result;
use crate::model::{Type, Value};
use crate::text::Reading;

/// What the tables of one spec share.
pub struct Builder<'a> {
    pub paths: Paths,
    pub lists: Vec<List>,
    pub source: &'a Source,
    pub base_dir: &'a Path,
    pub timestamps: bool,
}

impl Builder<'_> {
    pub fn parent(&mut self, feed: &file::Feed, tables: &mut Names) -> Result<Table> {
        let name = tables.take_table(&feed.table)?;
        let mut columns = columns(&feed.table, &feed.columns, self.column_names(), &mut self.paths, self.base_dir)?;
        let key = key(&feed.key, &mut columns)?;
        if let Some((text, _)) = feed.key.0.iter().zip(&key).find(|(_, index)| columns[**index].lookup.is_some()) {
            return Err(text
                .error(format!("the key column `{text}` has `lookup`"))
                .advise("A key must come from the feed alone; use a column that holds the value itself."));
        }
        if key.iter().all(|&index| columns[index].constant.is_some()) {
            let text = feed.key.0.first().unwrap_or(&feed.table);
            return Err(text.error("`key` needs a column that comes from the feed, to tell records apart"));
        }
        let on_missing = feed.on_missing.as_ref().map(|written| on_missing(written, &columns, &key)).transpose()?;
        Ok(Table { name, columns, key, on_missing })
    }

    pub fn child(&mut self, text: &Text, child: &file::Child, parent: &Table, tables: &mut Names) -> Result<Child> {
        let name = tables.take_table(text)?;
        let position = optional(&child.position)?.unwrap_or(true);
        let mut taken = self.column_names();
        if position {
            taken.reserve("position", "It holds each row's place; rename the column, or set `position: false`.");
        }
        let link = link(text, &child.parent, parent, &mut taken)?;

        let (each, from, mut paths) = self.each(text, &child.each)?;
        let mut columns = columns(text, &child.columns, taken, &mut paths, self.base_dir)?;
        if let Each::List { .. } = each {
            self.lists.push(List { from, paths: paths.paths, needed: paths.needed });
        }
        let key = key(&child.key, &mut columns)?;
        let on_missing = child.on_missing.as_ref().map(|written| on_missing(written, &columns, &key)).transpose()?;
        if key.is_empty() && on_missing.as_ref().is_some_and(|action| *action != OnMissing::Delete) {
            return Err(text.error(format!("`{text}` has `on_missing` but no `key` to recognize its rows by")));
        }
        Ok(Child { table: Table { name, columns, key, on_missing }, parent: link, position, each })
    }

    fn column_names(&self) -> Names {
        let mut taken = Names::new("column");
        for name in ["created_at", "updated_at"].into_iter().filter(|_| self.timestamps) {
            taken.reserve(name, "`timestamps: true` keeps it; give the feed's value a column of another name.");
        }
        taken
    }

    /// What makes the elements, the path of their list, and the paths from one of them.
    fn each(&mut self, child: &Text, each: &file::Each) -> Result<(Each, Option<String>, Paths)> {
        let split = each.split.as_ref().map(Text::get).transpose()?;
        if let Some(text) = each.split.as_ref().filter(|_| split.as_deref() == Some("")) {
            return Err(text.error("`split` is empty"));
        }
        let rows = optional(&each.rows)?.unwrap_or(false);
        let listed = |texts: &'_ Option<Texts>| texts.as_ref().map(|texts| texts.0.clone()).unwrap_or_default();
        let (from, fields, mut paths) = match (&listed(&each.from)[..], &listed(&each.columns)[..], rows, &split) {
            (from @ [_, ..], [], false, Some(_)) => (None, Some(vec![self.paths.any_of(from)?]), Paths::of_text()),
            ([], fields @ [_, ..], false, _) => {
                let fields = fields.iter().map(|field| Ok(vec![self.paths.need(field)?]));
                (None, Some(fields.collect::<Result<_>>()?), Paths::of_text())
            }
            ([from], [], false, None) => (Some(from.get()?), None, Paths::default()),
            ([], [], true, None) if self.source.group_by.is_some() => (None, None, Paths::of_record(self.source)),
            ([], [], true, None) => return Err(child.error("`rows: true` needs `source.group_by`")),
            _ => {
                return Err(child.error(format!("`each` of `{child}` does not say what makes a row")).advise(
                    "Give one of: `from` with `split`, `from` with one path to a list, `columns`, or `rows: true`.",
                ));
            }
        };
        let require = each.require.0.iter().map(|path| paths.need(path)).collect::<Result<_>>()?;
        Ok((fields.map_or(Each::List { require }, |fields| Each::Text { fields, split }), from, paths))
    }
}

fn columns(
    table: &Text,
    written: &Entries<Option<file::Column>>,
    mut taken: Names,
    paths: &mut Paths,
    base_dir: &Path,
) -> Result<Vec<Column>> {
    const MAX_COLUMNS: usize = 1000;
    if !(1..=MAX_COLUMNS).contains(&written.0.len()) {
        return Err(table.error(format!("`{table}` needs from 1 to {MAX_COLUMNS} `columns`")));
    }
    let mut columns = Vec::new();
    for (name, column) in &written.0 {
        taken.take_column(name)?;
        let around = Surroundings { earlier: &columns, paths, base_dir };
        columns.push(column::compile(name, column.as_ref().unwrap_or(&file::Column::default()), around)?);
    }
    Ok(columns)
}

/// Finds the key's columns and makes them required.
fn key(written: &Texts, columns: &mut [Column]) -> Result<Vec<usize>> {
    let mut key = Vec::new();
    for text in &written.0 {
        let index = find_column(text, &text.get()?, columns)?;
        let column = &mut columns[index];
        let fault = match column.kind {
            _ if key.contains(&index) => "is named twice",
            Type::Json | Type::Float => "is json or float, which databases do not compare exactly",
            _ if column.mirror.is_some() => "has `mirror`",
            _ if column.constant.as_ref().is_some_and(Value::is_null) => "has an empty `value`",
            _ => {
                column.required = true;
                key.push(index);
                continue;
            }
        };
        return Err(text.error(format!("the key column `{text}` {fault}")));
    }
    Ok(key)
}

/// The child's columns that point at the parent, each with the parent's column.
fn link(child: &Text, written: &Entries<Text>, parent: &Table, taken: &mut Names) -> Result<Vec<(String, String)>> {
    let key: Vec<&str> = parent.key.iter().map(|&index| parent.columns[index].name.as_str()).collect();
    let mut link = Vec::new();
    for (own, theirs) in &written.0 {
        link.push((taken.take_column(own)?, names::identifier(theirs)?));
    }
    let example = key.iter().map(|name| format!("parent_{name}: {name}")).collect::<Vec<_>>().join(", ");
    if link.is_empty() {
        for name in key {
            let advice =
                format!("Name the columns that hold the parent's key otherwise, as in `parent: {{ {example} }}`.");
            taken.take(&child.with(name), name).map_err(|error| error.advise(&advice))?;
            taken.advise_on_last(advice);
            link.push((name.to_owned(), name.to_owned()));
        }
        return Ok(link);
    }
    link.sort_by_key(|(_, theirs)| key.iter().position(|name| name == theirs));
    let is_key = link.iter().map(|(_, theirs)| theirs).eq(&key);
    let is_id = matches!(&link[..], [(_, theirs)] if parent.columns.iter().all(|column| column.name != *theirs));
    if !is_key && !is_id {
        return Err(written.0[0]
            .0
            .error("`parent` must name the parent's whole key, or its own id column")
            .advise(format!("Write `parent: {{ {example} }}` or `parent: {{ parent_id: id }}`.")));
    }
    Ok(link)
}

fn on_missing(written: &ScalarOr<file::Set>, columns: &[Column], key: &[usize]) -> Result<OnMissing> {
    let entries = match written {
        ScalarOr::Nested(file::Set { set }) => &set.0,
        ScalarOr::Scalar(text) => {
            return match text.get()?.as_str() {
                "delete" => Ok(OnMissing::Delete),
                "keep" => Ok(OnMissing::Keep),
                other => Err(text
                    .error(format!("`on_missing` cannot be `{text}`"))
                    .advise(suggest(other, ["delete", "keep", "{ set: { column: value } }"]))),
            };
        }
    };
    let mut taken = Names::new("column");
    let mut set = Vec::new();
    for (text, json) in entries {
        let name = taken.take_column(text)?;
        let index = columns.iter().position(|column| column.name == name);
        let column = index.map(|index| &columns[index]);
        if index.is_some_and(|index| key.contains(&index)) {
            return Err(text.error(format!("`on_missing` cannot set the key column `{text}`")));
        }
        let kind = match json {
            Json::Null if column.is_some_and(|column| column.required) => {
                return Err(text.error(format!("`on_missing` cannot set the required column `{text}` to NULL")));
            }
            Json::Null => None,
            Json::Bool(_) => Some(Type::Boolean),
            Json::Number(number) => Some(if number.is_i64() { Type::Integer } else { Type::Decimal }),
            Json::String(_) => Some(Type::Text),
            Json::Array(_) | Json::Object(_) => Some(Type::Json),
        };
        let value = kind.map_or(Ok(Value::Null), |kind| {
            let reading = column.map_or_else(|| Reading::of(kind), |column| column.recipe.reading.clone());
            column::literal(&text.with(&json.as_str().map_or_else(|| json.to_string(), str::to_owned)), &reading)
        })?;
        set.push((name, value));
    }
    Ok(if set.is_empty() { OnMissing::Keep } else { OnMissing::Set(set) })
}

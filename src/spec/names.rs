//! The names that a spec gives to its feed, tables and columns.

use super::yaml::{Text, suggest};
use super::{Column, TableName};
use crate::error::Result;

/// PostgreSQL silently cuts a longer name.
const MAX_BYTES: usize = 63;

pub fn feed(text: &Text) -> Result<String> {
    let name = identifier(text)?;
    if !name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
        return Err(text.error(format!("the name `{text}` may hold only letters, digits, `_`, `-` and `.`")));
    }
    Ok(name)
}

/// A name that every database can take, once it is quoted.
pub fn identifier(text: &Text) -> Result<String> {
    let name = text.get()?;
    check(text, &name)?;
    Ok(name)
}

fn check(text: &Text, name: &str) -> Result<()> {
    let fault = match name {
        "" => "is empty",
        _ if name.len() > MAX_BYTES => "is longer than 63 bytes",
        _ if name.contains(char::is_control) => "holds a control character",
        _ if name.trim() != name => "starts or ends with white space",
        _ => return Ok(()),
    };
    Err(text.error(format!("the name `{text}` {fault}")))
}

pub fn table(text: &Text) -> Result<TableName> {
    let whole = text.get()?;
    let (schema, name) = whole.split_once('.').map_or((None, whole.as_str()), |(schema, name)| (Some(schema), name));
    schema.into_iter().chain([name]).try_for_each(|part| check(text, part))?;
    if name.contains('.') {
        return Err(text.error(format!("`{text}` is neither `table` nor `schema.table`")));
    }
    if name.to_lowercase().starts_with("feedmill_") || schema.is_some_and(|schema| schema == "feedmill") {
        return Err(text
            .error(format!("`{text}` is among the names of feedmill's own tables"))
            .advise("Choose one outside the schema `feedmill` that does not start with `feedmill_`."));
    }
    Ok(TableName { schema: schema.map(str::to_owned), name: name.to_owned() })
}

/// The index of the column that `text` calls `name`.
pub fn find_column(text: &Text, name: &str, columns: &[Column]) -> Result<usize> {
    columns.iter().position(|column| column.name == name).ok_or_else(|| {
        let shown = if text.has_variables() { text.to_string() } else { name.to_owned() };
        text.error(format!("there is no column `{shown}`"))
            .advise(suggest(name, columns.iter().map(|column| column.name.as_str())))
    })
}

/// Names that must differ, and in more than letter case, which SQLite and MySQL ignore.
pub struct Names {
    what: &'static str,
    /// Each name in lower case, with what to tell whoever wants it too.
    taken: Vec<(String, String)>,
}

impl Names {
    pub fn new(what: &'static str) -> Self {
        Self { what, taken: Vec::new() }
    }

    /// Keeps a name for something that feedmill adds.
    pub fn reserve(&mut self, name: &str, advice: impl Into<String>) {
        self.taken.push((name.to_lowercase(), advice.into()));
    }

    /// Takes the name that `text` gives.
    pub fn take(&mut self, text: &Text, name: &str) -> Result<()> {
        let lower = name.to_lowercase();
        if let Some((_, advice)) = self.taken.iter().find(|(taken, _)| *taken == lower) {
            return Err(text.error(format!("the {} name `{text}` is taken", self.what)).advise(advice));
        }
        self.reserve(name, format!("Line {} has it too; letter case does not tell names apart.", text.line));
        Ok(())
    }

    /// Changes what is told to whoever else wants the name that was taken last.
    pub fn advise_on_last(&mut self, advice: String) {
        if let Some((_, told)) = self.taken.last_mut() {
            *told = advice;
        }
    }

    pub fn take_table(&mut self, text: &Text) -> Result<TableName> {
        let name = table(text)?;
        self.take(text, &name.name)?;
        Ok(name)
    }

    pub fn take_column(&mut self, text: &Text) -> Result<String> {
        let name = identifier(text)?;
        if name.to_lowercase().starts_with("_feedmill") {
            return Err(
                text.error(format!("`{text}` starts with `_feedmill`, which is kept for feedmill's own columns"))
            );
        }
        self.take(text, &name)?;
        Ok(name)
    }
}

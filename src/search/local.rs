//! An index inside the SQLite database, so that search needs no server.
//!
//! An index is a table of documents and an FTS5 table of their words. `feedmill_indexes` lists
//! the indexes and stands in for aliases.

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::changes::Item;
use super::{Changes, Definition, Found, Hit, Hits};
use crate::db::{Database, Fetched, Mode, Tx, quote};
use crate::error::{Error, Result};
use crate::params;
use crate::text::nfkc;

const SCAN_PAGE: u32 = 2000;
/// Documents per statement.
const GROUP: usize = 256;

/// The SQLite database as a search engine.
#[derive(Clone, Copy)]
pub struct Local<'a>(pub &'a Database);

/// The quoted names of an index's documents and of its words.
fn tables(name: &str) -> (String, String) {
    (quote(name), quote(&format!("{name}_words")))
}

/// The indexes whose tables are both there.
async fn list(tx: &mut Tx<'_>) -> Result<Vec<Fetched>> {
    if !tx.has_table(&tx.dialect().own_table("indexes")).await? {
        return Ok(Vec::new());
    }
    let query = "SELECT i.name, feed, alias, is_aliased, \
                 (SELECT COUNT(*) FROM sqlite_master AS m WHERE m.name IN (i.name, i.name || '_words')) = 2 \
                 FROM feedmill.indexes AS i";
    tx.fetch(query, &[]).await
}

async fn is_intact(tx: &mut Tx<'_>, name: &str) -> Result<bool> {
    Ok(list(tx).await?.iter().any(|row| row.text(0) == name && row.number(4) == 1))
}

async fn drop_index(tx: &mut Tx<'_>, name: &str) -> Result<()> {
    let (documents, words) = tables(name);
    tx.execute(&format!("DROP TABLE IF EXISTS {documents}; DROP TABLE IF EXISTS {words}"), &[]).await?;
    tx.execute("DELETE FROM feedmill.indexes WHERE name = ?", params![name]).await.map(drop)
}

impl Local<'_> {
    pub(super) async fn inspect(self, alias: &str, names: &[&str]) -> Result<Vec<Found>> {
        let mut tx = self.0.begin(Mode::Read).await?;
        let found = |row: &Fetched| Found {
            name: row.text(0).into(),
            feed: Some(row.text(1).into()),
            is_aliased: row.text(2) == alias && row.number(3) == 1,
            is_writable: row.number(4) == 1,
            ..Found::default()
        };
        let all = list(&mut tx).await?;
        tx.commit().await?;
        Ok(all.iter().map(found).filter(|it| it.is_aliased || names.contains(&it.name.as_str())).collect())
    }

    pub(super) async fn create(self, name: &str, definition: &Definition) -> Result<()> {
        let (documents, words) = tables(name);
        let mut tx = self.0.begin(Mode::Scratch).await?;
        let create = format!(
            "CREATE TABLE IF NOT EXISTS feedmill.indexes \
             (name TEXT PRIMARY KEY, feed TEXT NOT NULL, alias TEXT NOT NULL, is_aliased INTEGER NOT NULL);
             CREATE TABLE IF NOT EXISTS {documents} \
             (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, document TEXT NOT NULL, version INTEGER NOT NULL);
             CREATE VIRTUAL TABLE IF NOT EXISTS {words} \
             USING fts5(words, content='', tokenize='unicode61 remove_diacritics 2')"
        );
        tx.execute(&create, &[]).await?;
        let insert = "INSERT OR IGNORE INTO feedmill.indexes VALUES (?, ?, ?, 0)";
        tx.execute(insert, params![name, &definition.feed, &definition.alias]).await?;
        tx.commit().await
    }

    /// Applies changes as part of the caller's transaction. False if the index is gone.
    pub async fn write(tx: &mut Tx<'_>, name: &str, changes: &Changes) -> Result<bool> {
        if !is_intact(tx, name).await? {
            return Ok(false);
        }
        let (documents, words) = tables(name);
        let text = |range| str::from_utf8(&changes.lines[range]).expect("documents are UTF-8");
        let mut last = tx.number(&format!("SELECT MAX(number) FROM {documents}"), &[]).await?;
        let row = format!("(?, ? ->> '$', ?, {})", changes.version);
        for items in changes.items.chunks(GROUP) {
            let id = |item: &Item| text(item.id.clone());
            let group: IndexMap<_, _> =
                items.iter().filter_map(|it| Some((id(it), text(it.document.clone()?)))).collect();
            let array = |ids: Vec<&str>| format!("[{}]", ids.join(","));
            let (touched, written) = (array(items.iter().map(id).collect()), array(group.keys().copied().collect()));
            let delete = format!(
                "DELETE FROM {documents} WHERE id IN (SELECT value FROM json_each(?)) \
                 AND (version < ? OR id IN (SELECT value FROM json_each(?))) RETURNING number, document"
            );
            let old = tx.fetch(&delete, params![&touched, changes.version, &written]).await?;
            let old: Vec<_> = old.iter().map(|row| (row.number(0), words_of(&row.text(1)))).collect();
            insert_words(tx, &format!("{words} ({words}, rowid, words)"), "('delete', ?, ?)", &old).await?;

            let new: Vec<_> = (last + 1..).zip(group).collect();
            last += new.len() as u64;
            if !new.is_empty() {
                let values =
                    new.iter().flat_map(|&(number, (id, document))| [number.into(), id.into(), document.into()]);
                let insert = format!("INSERT INTO {documents} VALUES {}", vec![row.as_str(); new.len()].join(","));
                tx.execute(&insert, &values.collect::<Vec<_>>()).await?;
            }
            let new: Vec<_> = new.iter().map(|&(number, (_, document))| (number, words_of(document))).collect();
            insert_words(tx, &format!("{words} (rowid, words)"), "(?, ?)", &new).await?;
        }
        Ok(true)
    }

    pub(super) async fn count(self, name: &str) -> Result<Option<u64>> {
        let mut tx = self.0.begin(Mode::Read).await?;
        let query = format!("SELECT COUNT(*) FROM {}", tables(name).0);
        let count = if is_intact(&mut tx, name).await? { Some(tx.number(&query, &[]).await?) } else { None };
        tx.commit().await.map(|()| count)
    }

    pub(super) async fn promote(self, name: &str, replaced: &[&str]) -> Result<()> {
        let mut tx = self.0.begin(Mode::Scratch).await?;
        if tx.execute("UPDATE feedmill.indexes SET is_aliased = 1 WHERE name = ?", params![name]).await? == 1 {
            for old in replaced {
                drop_index(&mut tx, old).await?;
            }
        }
        tx.commit().await
    }

    pub(super) async fn delete(self, name: &str) -> Result<()> {
        let mut tx = self.0.begin(Mode::Scratch).await?;
        drop_index(&mut tx, name).await?;
        tx.commit().await
    }

    pub(super) async fn query(self, alias: &str, words: &[&str], limit: u32) -> Result<Option<Hits>> {
        let phrase = |word: &&str| {
            let mut spaced = String::new();
            push_words(word, &mut spaced);
            format!("\"{}\"", spaced.replace('"', "\"\""))
        };
        let phrases = words.iter().map(phrase).collect::<Vec<_>>().join(" ");
        let mut tx = self.0.begin(Mode::Read).await?;
        let mut indexes = list(&mut tx).await?;
        indexes.retain(|row| row.text(2) == alias && row.number(3) == 1 && row.number(4) == 1);
        let (mut total, mut best) = (0, Vec::new());
        for index in &indexes {
            let (documents, words) = tables(&index.text(0));
            total += tx.number(&format!("SELECT COUNT(*) FROM {words}(?)"), params![&phrases]).await?;
            let query = format!(
                "SELECT id, document, CAST(-1e12 * w.rank AS INTEGER) FROM {documents} \
                 JOIN (SELECT rowid, rank FROM {words}(?) ORDER BY rank LIMIT ?) AS w ON w.rowid = number"
            );
            best.extend(tx.fetch(&query, params![&phrases, limit]).await?);
        }
        tx.commit().await?;
        best.sort_by_key(|row| std::cmp::Reverse(row.number(2)));
        let best = best.iter().take(limit as usize).map(hit).collect::<Result<_>>()?;
        Ok((!indexes.is_empty()).then_some(Hits { total, best }))
    }

    pub(super) async fn scan(self, name: &str, mut visit: impl AsyncFnMut(Vec<Hit>) -> Result<()>) -> Result<()> {
        let query = format!("SELECT id, document, number FROM {} WHERE number > ? ORDER BY 3 LIMIT ?", tables(name).0);
        let mut last = 0;
        loop {
            let mut tx = self.0.begin(Mode::Read).await?;
            let rows = tx.fetch(&query, params![last, SCAN_PAGE]).await?;
            tx.commit().await?;
            let Some(row) = rows.last() else { return Ok(()) };
            last = row.number(2);
            visit(rows.iter().map(hit).collect::<Result<_>>()?).await?;
        }
    }
}

async fn insert_words(tx: &mut Tx<'_>, into: &str, row: &str, rows: &[(u64, String)]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let values: Vec<_> = rows.iter().flat_map(|(number, words)| [(*number).into(), words.into()]).collect();
    tx.execute(&format!("INSERT INTO {into} VALUES {}", vec![row; rows.len()].join(",")), &values).await.map(drop)
}

fn hit(row: &Fetched) -> Result<Hit> {
    let id = row.text(0).into_owned();
    let document = RawValue::from_string(row.text(1).into()).map_err(|error| {
        Error::setup(format!("the indexed document {id:?} is damaged: {error}")).advise("Run with --reindex.")
    })?;
    Ok(Hit { id, document: Some(document) })
}

/// What FTS5 indexes of a document. It stores no text, so it is told the same again to remove one.
fn words_of(document: &str) -> String {
    fn collect(value: &Value, out: &mut String) {
        match value {
            Value::String(text) => push_words(text, out),
            Value::Number(number) => push_words(&number.to_string(), out),
            Value::Array(items) => items.iter().for_each(|item| collect(item, out)),
            Value::Object(members) => members.values().for_each(|member| collect(member, out)),
            Value::Null | Value::Bool(_) => {}
        }
    }
    let mut words = String::with_capacity(document.len());
    collect(&serde_json::from_str(document).unwrap_or_default(), &mut words);
    words
}

/// Folds width, and makes each character of a script without spaces a word, so that any run of them is a phrase.
fn push_words(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
    } else {
        for c in nfkc(text).chars() {
            // Thai and Lao; kana and Han; Hangul; rare Han.
            if matches!(c, '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{faff}' | '\u{20000}'..) {
                out.extend([' ', c, ' ']);
            } else {
                out.push(c);
            }
        }
    }
    out.push(' ');
}

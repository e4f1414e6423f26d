//! What is remembered of each chunk. Which records are their key's last is known only at the end,
//! so each leaves a few bytes, and only a chunk's first changes leave their values.

use indexmap::IndexSet;
use serde::Serialize;

use crate::error::Result;
use crate::human::shortened;
use crate::job::chunk::Chunk;
use crate::job::compare::{Comparer, Subject};
use crate::manifest::{Block, Entry};
use crate::mirror::Want;
use crate::model::{Key, Reject, Value};
use crate::tables::{Change, Layout, Op, Stored, Target};

/// Of two long values, what is shown starts a little before their first difference.
const SHARED_CHARS: usize = 24;
const LEAD_CHARS: usize = 10;
const SHOWN_CHARS: usize = 200;
/// A record may have thousands of children.
const MOST_DIFFERENCES: usize = 50;

/// What a run does to a key's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    /// It makes them.
    Insert,
    /// It changes the row or its children.
    Update,
    /// It deletes or marks them.
    Delete,
}

/// One value, as it is and as it should be. `None` is NULL, or no row.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// A column, `child.column`, or the name of a table that gains, loses or moves a row.
    pub column: String,
    /// What is stored.
    pub before: Option<String>,
    /// What should be.
    pub after: Option<String>,
}

impl Difference {
    pub(super) fn new(column: String, before: Option<&str>, after: Option<&str>) -> Self {
        let pairs = before.unwrap_or_default().chars().zip(after.unwrap_or_default().chars());
        let shared = pairs.take_while(|(before, after)| before == after).count();
        let skipped = if shared > SHARED_CHARS { shared - LEAD_CHARS } else { 0 };
        let lead = if skipped > 0 { "…" } else { "" };
        let excerpt = |text: &str| format!("{lead}{}", shortened(text.chars().skip(skipped), SHOWN_CHARS));
        Self { column, before: before.map(excerpt), after: after.map(excerpt) }
    }
}

/// A change with its values.
#[derive(Clone, Debug, Serialize)]
pub struct Example {
    /// What is done.
    pub change: Verb,
    /// To which key.
    pub key: String,
    /// The values that change.
    pub values: Vec<Difference>,
}

/// A table, and one of its columns or else its rows as such.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Spot {
    pub table: usize,
    pub column: Option<usize>,
}

impl Spot {
    pub fn name(self, layout: &Layout) -> String {
        let target = layout.target(self.table);
        match self.column.map(|column| &target.own[column].column.name) {
            None => target.name.to_string(),
            Some(column) if self.table == 0 => column.clone(),
            Some(column) => format!("{}.{column}", target.name),
        }
    }
}

/// What a run would do to one key.
pub(super) struct Noted<'a> {
    pub verb: Verb,
    /// Where an update changes something.
    pub spots: &'a [Spot],
    pub example: Option<&'a Example>,
}

/// One chunk's notes.
#[derive(Default)]
pub(super) struct Notes {
    number: u64,
    entries: Vec<u8>,
    duplicates: Vec<u32>,
    /// In the entries' order: a number, what is done, and a place in `spots`.
    changes: Vec<(u32, Verb, u32)>,
    spots: IndexSet<Vec<Spot>>,
    examples: Vec<(u32, Example)>,
    rejects: Vec<Reject>,
    /// For each file that is not mirrored, its record's number.
    missing_files: Vec<u32>,
}

impl Notes {
    /// Compares a chunk, and keeps so many `examples` of each verb and of rejects. Also gives
    /// the files that were taken to be there.
    pub async fn take(
        comparer: &Comparer<'_>,
        chunk: &Chunk,
        examples: usize,
        settled: impl FnMut(&Entry<'_>, Stored),
    ) -> Result<(Self, Vec<Want>)> {
        let mut scribe = Scribe { layout: comparer.layout, notes: Self::default(), room: [examples; 3], open: None };
        let compared = comparer.compare_and_show(chunk, |subject, change| scribe.add(subject, change), settled).await?;
        scribe.close();
        let number = |reject: &Reject| reject.record as u32;
        let mut notes = Self {
            number: chunk.number,
            entries: compared.entries.compress(),
            duplicates: chunk.duplicates.iter().map(number).collect(),
            rejects: compared.rejects.iter().take(examples).cloned().collect(),
            missing_files: compared.missing_files.iter().map(number).collect(),
            ..scribe.notes
        };
        notes.entries.shrink_to_fit();
        Ok((notes, compared.wants))
    }
}

/// Turns the writes of each key into one note.
struct Scribe<'a> {
    layout: &'a Layout,
    notes: Notes,
    /// Per verb, how many more examples are kept.
    room: [usize; 3],
    open: Option<Draft>,
}

struct Draft {
    number: u32,
    verb: Verb,
    spots: Vec<Spot>,
    example: Option<Example>,
}

impl Scribe<'_> {
    fn add(&mut self, subject: &Subject<'_>, change: &Change<'_>) {
        let verb = match (change.table, change.op) {
            (0, Op::Insert) => Verb::Insert,
            (0, Op::Delete | Op::Hide) => Verb::Delete,
            (_, Op::Release | Op::Park) => return,
            _ if subject.stored.row.is_none() => return,
            _ => Verb::Update,
        };
        if self.open.as_ref().is_some_and(|draft| draft.number != subject.number) {
            self.close();
        }
        // Children leave before their parent, and are then no update.
        let draft = self.open.take().filter(|draft| draft.verb == verb).unwrap_or_else(|| {
            let example = || Example { change: verb, key: Key::of(subject.key).to_string(), values: Vec::new() };
            Draft {
                number: subject.number,
                verb,
                spots: Vec::new(),
                example: (self.room[verb as usize] > 0).then(example),
            }
        });
        self.open.insert(draft).add(self.layout, change);
    }

    fn close(&mut self) {
        let Some(Draft { number, verb, mut spots, example }) = self.open.take() else { return };
        spots.sort_unstable();
        spots.dedup();
        self.notes.changes.push((number, verb, self.notes.spots.insert_full(spots).0 as u32));
        self.room[verb as usize] -= usize::from(example.is_some());
        self.notes.examples.extend(example.map(|example| (number, example)));
    }
}

impl Draft {
    fn add(&mut self, layout: &Layout, change: &Change<'_>) {
        let (table, target) = (change.table, layout.target(change.table));
        if self.verb != Verb::Update && self.example.is_none() {
            return;
        }
        let mut is_in_columns = false;
        if table == 0 || change.old.is_some() {
            let is_leaving = self.verb == Verb::Delete;
            for (column, value) in target.delivered(change.row).enumerate() {
                let old = change.old.map_or(&Value::Null, |old| &old[column]);
                if old != value && !(self.verb != Verb::Update && target.key.contains(&column)) {
                    let (before, after) = if is_leaving { (value, old) } else { (old, value) };
                    self.note(layout, Spot { table, column: Some(column) }, || [before, after].map(text));
                    is_in_columns = true;
                }
            }
        }
        if self.verb == Verb::Update && !is_in_columns {
            self.note(layout, Spot { table, column: None }, || whole_row(target, change));
        }
    }

    fn note(&mut self, layout: &Layout, spot: Spot, values: impl FnOnce() -> [Option<String>; 2]) {
        self.spots.extend((self.verb == Verb::Update).then_some(spot));
        if let Some(example) = self.example.as_mut().filter(|example| example.values.len() < MOST_DIFFERENCES) {
            let [before, after] = values();
            example.values.push(Difference::new(spot.name(layout), before.as_deref(), after.as_deref()));
        }
    }
}

fn text(value: &Value<'_>) -> Option<String> {
    (!value.is_null()).then(|| value.to_string())
}

/// Before and after, for a change that is not about a stored row's columns.
fn whole_row(target: &Target, change: &Change<'_>) -> [Option<String>; 2] {
    let row = target.delivered(change.row).map(Value::to_string).collect::<Vec<_>>().join(", ");
    match change.op {
        Op::Clear => [Some("(all rows)".into()), None],
        Op::Delete | Op::Hide | Op::Release => [Some(row), None],
        Op::Insert | Op::Move => [None, Some(row)],
        Op::Return => [Some("(marked as vanished)".into()), Some(row)],
        Op::Update | Op::Park => [Some("(another position)".into()), Some(row)],
    }
}

/// All chunks' notes, without the records whose key came again.
pub(super) struct Journal {
    chunks: Vec<Notes>,
    duplicates: Vec<u32>,
}

impl Journal {
    pub fn new(mut chunks: Vec<Notes>) -> Self {
        chunks.sort_unstable_by_key(|notes| notes.number);
        let mut duplicates: Vec<u32> =
            chunks.iter_mut().flat_map(|notes| std::mem::take(&mut notes.duplicates)).collect();
        duplicates.sort_unstable();
        Self { chunks, duplicates }
    }

    /// Gives each key's entry in the feed's order, with what it changes.
    pub fn replay<'j>(&'j self, mut visit: impl FnMut(&Entry<'_>, Option<Noted<'j>>)) -> Result<()> {
        for notes in &self.chunks {
            let (mut changes, mut examples) = (notes.changes.iter().peekable(), notes.examples.iter().peekable());
            for entry in Block::decompress(&notes.entries)?.entries() {
                let example = examples.next_if(|(number, _)| *number == entry.number).map(|(_, example)| example);
                let change = changes.next_if(|(number, ..)| *number == entry.number);
                if self.counts(entry.number) {
                    visit(
                        &entry,
                        change.map(|&(_, verb, at)| Noted { verb, spots: &notes.spots[at as usize], example }),
                    );
                }
            }
        }
        Ok(())
    }

    /// The first rejects of each chunk.
    pub fn rejects(&self) -> impl Iterator<Item = &Reject> {
        self.chunks.iter().flat_map(|notes| &notes.rejects).filter(|reject| self.counts(reject.record as u32))
    }

    /// How many files are not mirrored, of records that load without them.
    pub fn missing_files(&self) -> u64 {
        self.chunks.iter().flat_map(|notes| &notes.missing_files).filter(|number| self.counts(**number)).count() as u64
    }

    fn counts(&self, number: u32) -> bool {
        self.duplicates.binary_search(&number).is_err()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_values_are_shown_from_just_before_they_part() {
        let [before, after] = ["old", "new"].map(|word| format!("{}{word}{}", "東".repeat(300), "x".repeat(300)));
        let shown = Difference::new("title".into(), Some(&before), Some(&after));
        assert_eq!(shown.after.unwrap(), format!("…{}new{}…", "東".repeat(10), "x".repeat(187)));
    }
}

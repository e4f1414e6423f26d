//! Normalizes a chunk and compares it with the stored rows. It writes nothing.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Job;
use super::chunk::Chunk;
use super::paths::Paths;
use crate::db::Mode;
use crate::error::Result;
use crate::manifest::{Block, Effect, Entry, Presence, Standing, fingerprint};
use crate::mirror::{Failure, Want};
use crate::model::{Entity, Key, Problem, Record, Reject, Row, Value};
use crate::normalize::Normalizer;
use crate::tables::{Attempt, Change, Known, Layout, Op, Stored, Unfit};

/// What a chunk comes to.
#[derive(Default)]
pub struct Compared {
    /// One entry for each record and vanished key.
    pub entries: Block,
    pub rejects: Vec<Reject>,
    /// The files to mirror that were taken to be there.
    pub wants: Vec<Want>,
    /// Files that could not be mirrored, for records that load without them.
    pub missing_files: Vec<Reject>,
    /// Whether a record or a file could pass later, though it is unchanged.
    pub may_pass: bool,
    /// How long the stored rows and ids were waited for.
    pub fetching: Duration,
}

/// The record or vanished key that a change belongs to.
pub struct Subject<'a> {
    /// Its place in the delivery.
    pub number: u32,
    /// Its key's values as the table holds them.
    pub key: &'a [Value<'a>],
    pub stored: &'a Stored,
}

/// Compares chunks of one attempt.
pub struct Comparer<'a> {
    pub job: &'a Job<'a>,
    pub layout: &'a Layout,
    pub attempt: &'a Attempt,
    pub normalizer: &'a Normalizer,
    /// The files that could not be mirrored, by name.
    pub failures: HashMap<String, Failure>,
    /// The records that the database refused to stage, by their place.
    pub refused: HashMap<u32, Problem>,
}

/// A record's rows, or `None` if the filter drops it.
type Normalized<'a> = Result<Option<Entity<'a>>, Problem>;

impl Comparer<'_> {
    /// Gives `sink` each write that the chunk needs.
    pub async fn compare(&self, chunk: &Chunk, sink: impl FnMut(&Subject<'_>, &Change<'_>)) -> Result<Compared> {
        self.compare_and_show(chunk, sink, |_, _| ()).await
    }

    /// Also gives `settled` each entry with its stored rows.
    pub async fn compare_and_show(
        &self,
        chunk: &Chunk,
        mut sink: impl FnMut(&Subject<'_>, &Change<'_>),
        mut settled: impl FnMut(&Entry<'_>, Stored),
    ) -> Result<Compared> {
        let (layout, seed) = (self.layout, self.attempt.seed(self.job.spec));
        let keys: Vec<Result<Key, Problem>> = chunk.batch.records().map(|record| self.key(&record)).collect();
        // Without lookups a record is normalized just before it is encoded, while it is in the cache.
        let early = chunk.batch.records().take_while(|_| layout.has_lookups());
        let early: Vec<Normalized<'_>> = early.map(|record| self.normalizer.kept_entity(&record)).collect();
        let (mut known, mut stored, began) = (Known::default(), Vec::new(), Instant::now());
        if layout.has_lookups() || !self.attempt.is_first {
            let mut tx = self.job.database.begin(Mode::Read).await?;
            known = layout.look_up(&mut tx, early.iter().flatten().flatten()).await?;
            if !self.attempt.is_first {
                let wanted = keys.iter().flatten().chain(chunk.vanished.iter().map(|vanished| &vanished.key));
                stored = layout.fetch(&mut tx, &wanted.collect::<Vec<_>>()).await?;
            }
            tx.commit().await?;
        }

        let (mut early, mut stored) = (early.into_iter(), stored.into_iter());
        let mut compared = Compared { fetching: began.elapsed(), ..Compared::default() };
        let mut paths = Paths::new(self.job.spec, layout, !self.job.options.full, &self.failures);
        for ((record, key), &before) in chunk.batch.records().zip(&keys).zip(&chunk.before) {
            let normalized = early.next().unwrap_or_else(|| self.normalizer.kept_entity(&record));
            let stored = key.as_ref().ok().and_then(|_| stored.next()).unwrap_or_default();
            let old_id = self.old_id(&stored);
            let mut entry = Entry {
                key: key.as_ref().map_or("", Key::encoded),
                number: record.number as u32,
                line: u32::try_from(record.line).unwrap_or(u32::MAX),
                before,
                old_id: &old_id,
                ..Entry::default()
            };
            let normalized = self.refused.get(&entry.number).cloned().map_or(normalized, Err);
            let fitted = match (key, normalized) {
                (_, Ok(None)) => Ok(None),
                (Err(problem), _) => Err(Unfit { problem: problem.clone(), may_pass: false }),
                (_, Err(problem)) => Err(Unfit { problem, may_pass: false }),
                (_, Ok(Some(mut entity))) => paths
                    .replace(&mut entity, &stored)
                    .and_then(|gaps| layout.fit(&mut entity, &known).map(|()| Some((entity, gaps)))),
            };
            let mut loaded =
                Standing { presence: Presence::Live, is_filtered: false, fingerprint: fingerprint(record.body, seed) };
            let mut reject = |Unfit { problem, may_pass }| {
                compared.may_pass |= may_pass;
                let (file, key) = (chunk.batch.file.clone(), key.as_ref().ok().map(Key::to_string));
                Reject { file, line: record.line, record: record.number, key, problem }
            };
            match fitted {
                Ok(Some((mut entity, gaps))) => {
                    for gap in gaps {
                        paths.keep_stored(&gap, &mut entity, &stored);
                        if gap.unfit.may_pass {
                            loaded.fingerprint = 0;
                        }
                        compared.missing_files.push(reject(gap.unfit));
                    }
                    entry.after = Some(loaded);
                    self.store(&mut entry, &entity, &stored, &mut sink);
                }
                Ok(None) => {
                    let presence = before.when_missing(self.job.spec.table.on_missing.as_ref());
                    entry.after = key.is_ok().then_some(Standing { presence, is_filtered: true, ..loaded });
                    self.remove(&mut entry, &stored, &mut sink);
                    entry.effect = Effect::Filtered;
                }
                Err(unfit) => {
                    entry.effect = Effect::Rejected;
                    entry.swallowed = record.flaw.map_or(0, |flaw| flaw.lines - 1);
                    // The manifest describes stored rows, so it keeps the key only while the row is there.
                    entry.after = (before.has_row() && stored.row.is_none()).then(Standing::default);
                    compared.rejects.push(reject(unfit));
                }
            }
            compared.entries.push(&entry);
            settled(&entry, stored);
        }

        for vanished in &chunk.vanished {
            let stored = stored.next().unwrap_or_default();
            let (key, old_id) = (vanished.key.encoded(), &self.old_id(&stored));
            let (number, before, after) = (vanished.number, vanished.before, Some(vanished.after));
            let mut entry = Entry { key, number, before, after, old_id, ..Entry::default() };
            self.remove(&mut entry, &stored, &mut sink);
            compared.entries.push(&entry);
            settled(&entry, stored);
        }
        Ok(Compared { wants: paths.wants, ..compared })
    }

    /// The key, if the reader went by it.
    fn key(&self, record: &Record<'_>) -> Result<Key, Problem> {
        match record.flaw {
            Some(flaw) if self.normalizer.key_is_doubtful(record) => Err(Problem::new("", flaw.excerpt, flaw.reason)),
            _ => self.normalizer.key(record).map(|key| self.layout.respell(key)),
        }
    }

    fn store(
        &self,
        entry: &mut Entry<'_>,
        entity: &Entity<'_>,
        stored: &Stored,
        sink: &mut impl FnMut(&Subject<'_>, &Change<'_>),
    ) {
        let layout = self.layout;
        let key: Row<'_> = layout.parent.key.iter().map(|&column| entity.row[column].borrowed()).collect();
        let subject = Subject { number: entry.number, key: &key, stored };
        let mut is_changed = false;
        layout.diff(entity, stored, entry.before == Presence::Hidden, |change| {
            is_changed |= change.op != Op::Release;
            entry.may_lose_children |= change.op == Op::Release;
            if change.old.is_some() {
                entry.nulled.extend(layout.nulled(&change).map(|column| column as u16));
            }
            sink(&subject, &change);
        });
        entry.nulled.sort_unstable();
        entry.nulled.dedup();
        entry.effect = match (&stored.row, is_changed) {
            (None, _) => Effect::Inserted,
            (Some(_), true) => Effect::Updated,
            (Some(_), false) => Effect::Unchanged,
        };
    }

    /// Takes the rows of a key that has no record any more to where its entry says.
    fn remove(&self, entry: &mut Entry<'_>, stored: &Stored, sink: &mut impl FnMut(&Subject<'_>, &Change<'_>)) {
        // A row that this feed never delivered is not its to touch.
        let (true, Some(after)) = (entry.before.has_row(), &mut entry.after) else { return };
        if stored.row.is_none() {
            (after.presence, entry.effect) = (Presence::Absent, Effect::Lost);
        }
        let op = match after.presence {
            presence if presence == entry.before => return,
            Presence::Absent => Op::Delete,
            Presence::Hidden => Op::Hide,
            Presence::Kept => Op::Release,
            Presence::Live | Presence::Suspect => return,
        };
        if let Some(key) = self.layout.key_values(&Key::from_encoded(entry.key)) {
            let subject = Subject { number: entry.number, key: &key, stored };
            self.layout.diff_vanished(op, stored, |change| {
                entry.may_lose_children |= change.table > 0 && change.op != Op::Clear;
                sink(&subject, &change);
            });
        }
    }

    fn old_id(&self, stored: &Stored) -> String {
        let column = self.job.spec.search.as_ref().and_then(|search| search.id.as_ref());
        column.and_then(|column| self.layout.value(stored, column)).map(Value::to_string).unwrap_or_default()
    }
}

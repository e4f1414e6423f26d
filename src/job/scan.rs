//! Compares a delivery with the manifest, and gathers what changed into chunks. It writes nothing.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::Job;
use super::chunk::{Chunk, Vanished};
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::ledger::List;
use crate::manifest::{Baseline, Counts, Manifest, Presence, Sighting, Standing, fingerprint};
use crate::model::{Batch, Key, Problem, Record, Reject, Shard};
use crate::normalize::Normalizer;
use crate::source::{self, Facts, Outcome, Reading};
use crate::tables::Attempt;

/// The workers' chunks together have at most this size, whatever `CHUNK_RECORDS` says. Larger chunks
/// load faster, since each COPY costs PostgreSQL about 2 ms.
const CHUNKS_BYTES: usize = 16 << 20;
/// The same while staging is the future tables: then COPY is most of the work, and no stored rows are held.
const ADOPTED_CHUNKS_BYTES: usize = 20 << 20;
/// A chunk that fills slowly leaves after so many records were read, so that loading overlaps reading.
const CHUNK_SPAN: u64 = 150_000;
/// A smaller chunk of vanished keys costs more than it saves.
const FEWEST_VANISHED: usize = 500;
/// Leaves numbers for as many vanished keys.
const MOST_RECORDS: u64 = 2_000_000_000;

/// What reading a whole delivery found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scanned {
    pub attempt: Attempt,
    pub chunks: u64,
    /// The records read, and those of them that need no loading.
    pub counts: Counts,
    pub baseline: Baseline,
    pub facts: Facts,
    /// Each file, with the number of its first record.
    pub files: Vec<(u64, String)>,
    /// See [`Survey::conditions`].
    pub conditions: u64,
}

impl Scanned {
    /// The file that holds a record.
    pub fn file_of(&self, number: u32) -> &str {
        file_of(&self.files, number)
    }
}

/// Reads the delivery and gives its chunks to `sink`. `None` if it is the last one again.
pub async fn scan(
    job: &Job<'_>,
    (survey, manifest): (&Survey, Manifest),
    archive_as: Option<String>,
    mut sink: impl AsyncFnMut(Chunk) -> Result<()>,
) -> Result<Option<Scanned>> {
    let stop = job.stop.child_token();
    let _stops_the_source = stop.clone().drop_guard();
    let last = survey.state.last.as_ref();
    let skip_if_unchanged = survey.trusts_manifest()
        && job.options.shard.is_none()
        && last.is_some_and(|last| last.settled_under == Some(survey.conditions(job.spec)));

    let ((batches, received), (ended, outcome)) = (async_channel::bounded(4), oneshot::channel());
    let (source, fields, previous) =
        (job.spec.source.clone(), job.spec.fields.clone(), last.map(|last| last.facts.clone()));
    let (runtime, progress, span) = (job.runtime.clone(), job.progress.source.clone(), tracing::Span::current());
    let (patience, timeout) = (job.config.patience, job.config.timeout);
    // Not joined: it may hang in a read from a pipe or a network file system.
    std::thread::spawn(move || {
        let (previous, archive_as) = (previous.as_ref(), archive_as.as_deref());
        let (source, fields, runtime, progress, stop) = (&source, &fields, &runtime, &*progress, &stop);
        let reading = Reading {
            source,
            fields,
            runtime,
            patience,
            timeout,
            progress,
            previous,
            skip_if_unchanged,
            archive_as,
            stop,
        };
        let pass_on = |batch| {
            if batches.send_blocking(batch).is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        ended.send(span.in_scope(|| source::read(&reading, pass_on))).unwrap_or_default();
    });

    let mut scanner = Scanner::new(job, survey, manifest);
    while let Ok(batch) = received.recv().await {
        scanner.add(&batch)?;
        job.progress.records.store(scanner.last_number, Ordering::Relaxed);
        for chunk in scanner.full.drain(..) {
            sink(chunk).await?;
        }
    }
    let facts = match outcome.await.unwrap_or(Ok(Outcome::Interrupted))? {
        Outcome::Read(facts) => facts,
        Outcome::Unchanged => return Ok(None),
        Outcome::Interrupted => return Err(super::stopped()),
    };

    scanner.flush();
    let (mut blocks, mut vanishing) = (List::Manifest.blocks(&job.spec.name), scanner.settle());
    loop {
        for chunk in scanner.full.drain(..) {
            sink(chunk).await?;
        }
        if vanishing == 0 {
            break;
        }
        let block = patience.retry(async || blocks.next_apart(&job.database).await).await?;
        let (_, block) = block.ok_or_else(|| Error::service("the manifest changed while the feed was read"))?;
        let unseen: Vec<_> = scanner.manifest.take_unseen(&block).collect();
        for (key, digest, standing) in unseen {
            vanishing -= u64::from(scanner.vanish(key, digest, standing)?);
        }
        if vanishing == 0 {
            scanner.flush();
        }
    }
    let mut found = scanner.found;
    found.baseline.sign_of_cut = last.and_then(|last| facts.signs_of_cut(&last.facts));
    Ok(Some(Scanned { facts, attempt: survey.attempt.clone(), conditions: survey.conditions(job.spec), ..found }))
}

struct Scanner<'a> {
    job: &'a Job<'a>,
    survey: &'a Survey,
    normalizer: Normalizer,
    manifest: Manifest,
    shard: Shard,
    seed: u64,
    found: Scanned,
    last_number: u64,
    /// Stands for the whole delivery's content.
    delivery: u64,
    /// Whether a record was too broken to show its key, so that no key is sure to be gone.
    hides_keys: bool,
    chunk_records: usize,
    chunk_bytes: usize,
    open: Chunk,
    open_since: u64,
    full: Vec<Chunk>,
}

impl<'a> Scanner<'a> {
    fn new(job: &'a Job<'a>, survey: &'a Survey, manifest: Manifest) -> Self {
        Self {
            job,
            survey,
            normalizer: Normalizer::new(job.spec),
            manifest,
            shard: job.options.shard.unwrap_or(Shard::WHOLE),
            seed: survey.attempt.seed(job.spec),
            found: Scanned::default(),
            last_number: 0,
            delivery: 0,
            hides_keys: false,
            chunk_records: job.config.chunk_records,
            chunk_bytes: if survey.attempt.is_adoptable { ADOPTED_CHUNKS_BYTES } else { CHUNKS_BYTES }
                / job.workers.max(4),
            open: Chunk::default(),
            open_since: 0,
            full: Vec::new(),
        }
    }

    fn add(&mut self, batch: &Batch) -> Result<()> {
        if self.found.files.last().is_none_or(|(_, file)| *file != batch.file) {
            self.found.files.push((self.last_number + 1, batch.file.clone()));
            self.flush();
        }
        for record in batch.records() {
            self.last_number = record.number;
            if let Some(before) = self.judge(&record) {
                if self.open.before.is_empty() {
                    self.open.batch = Batch::new(&batch.file, self.chunk_bytes + self.chunk_bytes / 16);
                }
                self.open.batch.copy(&record);
                self.open.before.push(before);
            }
            self.flush_if_full();
        }
        if self.last_number > self.open_since + CHUNK_SPAN {
            self.flush();
        }
        if self.last_number > MOST_RECORDS {
            return Err(Error::delivery(format!("the delivery has more than {MOST_RECORDS} records")));
        }
        Ok(())
    }

    /// If the record must be loaded, gives whether its key has a row.
    #[inline]
    fn judge(&mut self, record: &Record<'_>) -> Option<Presence> {
        let fingerprint = fingerprint(record.body, self.seed);
        // A sum, because a delivery that is only shuffled is the same delivery.
        self.delivery = self.delivery.wrapping_add(fingerprint);
        self.hides_keys |= record.flaw.is_some_and(|flaw| flaw.lines > 1);
        let expected = self.manifest.expected_with(fingerprint).filter(|_| record.flaw.is_none());
        let Some(digest) = expected.or_else(|| self.sure_digest(record)) else {
            return self.count(self.shard.index == 0).then_some(Presence::Absent);
        };
        if !self.count(self.shard.holds(digest)) {
            return None;
        }

        let slot = self.manifest.slot(digest);
        if matches!(slot.sighting(), Sighting::Same | Sighting::Changed) {
            self.found.counts.duplicate += 1;
            self.open.duplicates.push(Reject {
                file: file_of(&self.found.files, slot.number).into(),
                line: slot.line.into(),
                record: slot.number.into(),
                key: key_of(&self.normalizer, self.survey, record).map(|key| key.to_string()),
                problem: Problem::new("", &format!("line {}", record.line), "a later record has the same key"),
            });
        }
        let Standing { presence, is_filtered, fingerprint: known } = slot.standing();
        let due =
            if is_filtered { presence.when_missing(self.job.spec.table.on_missing.as_ref()) } else { Presence::Live };
        let is_same = known == fingerprint && presence == due && record.flaw.is_none();
        slot.note(if is_same { Sighting::Same } else { Sighting::Changed });
        (slot.number, slot.line) = (record.number as u32, u32::try_from(record.line).unwrap_or(u32::MAX));
        (!is_same).then_some(presence)
    }

    /// The digest of the record's key, unless the record is too broken to be sure of that.
    fn sure_digest(&mut self, record: &Record<'_>) -> Option<u128> {
        let digest = key_of(&self.normalizer, self.survey, record).map(|key| key.digest());
        if digest.is_some() && !self.normalizer.key_is_doubtful(record) {
            return digest;
        }
        self.hides_keys = true;
        // A guess is good enough to spare a row, but not to outvote a sound record.
        let slot = self.manifest.slot(digest?);
        if slot.sighting() == Sighting::Unseen {
            slot.note(Sighting::Settled);
        }
        None
    }

    fn count(&mut self, is_ours: bool) -> bool {
        *(if is_ours { &mut self.found.counts.read } else { &mut self.found.baseline.other_records }) += 1;
        is_ours
    }

    /// Counts what needed no loading, and gives how many unseen keys need work.
    fn settle(&mut self) -> u64 {
        let mut vanishing = 0;
        for slot in self.manifest.slots().filter(|slot| self.shard.holds(slot.digest())) {
            let standing = slot.standing();
            self.found.baseline.live_rows += u64::from(matches!(standing.presence, Presence::Live | Presence::Suspect));
            match slot.sighting() {
                Sighting::Same if standing.is_filtered => self.found.counts.filtered += 1,
                Sighting::Same => self.found.counts.unchanged += 1,
                Sighting::Unseen => vanishing += u64::from(self.fate(standing).is_some()),
                Sighting::Changed | Sighting::Settled => {}
            }
        }
        // The publish waits for these keys alone, so every core gets a part of them.
        let part = (vanishing as usize).div_ceil(self.job.config.threads);
        self.chunk_records = self.chunk_records.min(part.max(FEWEST_VANISHED));
        vanishing
    }

    /// The new standing of a key that the delivery lacks, if anything is to be done about it.
    fn fate(&self, standing: Standing) -> Option<Standing> {
        let delivery = self.delivery.max(1);
        let is_in_doubt = match standing.presence {
            Presence::Live => self.hides_keys,
            Presence::Suspect => {
                self.hides_keys && (standing.fingerprint == delivery || !self.survey.trusts_manifest())
            }
            _ => false,
        };
        let after = match is_in_doubt {
            true => Standing { presence: Presence::Suspect, is_filtered: false, fingerprint: delivery },
            false => Standing {
                presence: standing.presence.when_missing(self.job.spec.table.on_missing.as_ref()),
                ..Standing::default()
            },
        };
        // After a drift, a row that was kept may be gone.
        let is_unsure = standing.presence.has_row() && !self.survey.trusts_manifest();
        (after.presence != standing.presence || standing.is_filtered || is_unsure).then_some(after)
    }

    /// Tells whether the key needed work.
    fn vanish(&mut self, key: &str, digest: u128, standing: Standing) -> Result<bool> {
        let Some(after) = self.fate(standing).filter(|_| self.shard.holds(digest)) else { return Ok(false) };
        self.last_number += 1;
        let (key, number) = (Key::from_encoded(key), self.last_number as u32);
        self.survey.check_spelling(self.job.spec, &key)?;
        self.open.vanished.push(Vanished { key, number, before: standing.presence, after });
        self.flush_if_full();
        Ok(true)
    }

    #[inline]
    fn flush_if_full(&mut self) {
        if self.open.size() >= self.chunk_records || self.open.batch.bytes().len() >= self.chunk_bytes {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.open_since = self.last_number;
        if self.open.size() > 0 {
            self.found.chunks += 1;
            self.full.push(Chunk { number: self.found.chunks, ..std::mem::take(&mut self.open) });
        }
    }
}

fn key_of(normalizer: &Normalizer, survey: &Survey, record: &Record<'_>) -> Option<Key> {
    normalizer.key(record).ok().map(|key| survey.layout.respell(key))
}

fn file_of(files: &[(u64, String)], number: u32) -> &str {
    let after = files.partition_point(|(first, _)| *first <= u64::from(number));
    files.get(after.wrapping_sub(1)).map_or("", |(_, file)| file)
}

//! The load unit: one chunk's changes go into staging.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::chunk::Chunk;
use super::compare::{Compared, Comparer};
use super::mirror;
use super::task::{Task, held};
use crate::db::{Mode, Tx};
use crate::error::{Kind, Result};
use crate::ledger::{self, Claim, Done, List, NewUnit, Stage, UnitKind};
use crate::model::Problem;
use crate::normalize::Normalizer;
use crate::tables::{Attempt, Layout, StagedRows, Staging};

/// What a load unit tells the publish.
#[derive(Default, Serialize, Deserialize)]
pub struct Loaded {
    /// The rows staged, per table.
    pub staged: Vec<u64>,
    /// Whether the next run must look at a record again, though it is unchanged.
    pub is_unsettled: bool,
}

/// A chunk that the reader hands to another worker of its own task, to load or to spool.
pub struct Errand {
    pub chunk: Chunk,
    /// The task for which to spool it; `None` to load it here.
    pub for_task: Option<u32>,
    /// The reader's claim, which fences the errand.
    pub reading: Arc<(Claim, Attempt)>,
    pub reporter: mpsc::UnboundedSender<Result<()>>,
}

impl Errand {
    /// Tells the reader, if it still listens.
    pub fn report(&self, outcome: Result<()>) {
        self.reporter.send(outcome).unwrap_or_default();
    }
}

/// Loads a chunk from the spool: one that the reader dealt, or one that waited for its files.
pub async fn run(task: &Task<'_>, claim: &Claim, normalizer: &Normalizer) -> Result<()> {
    let (attempt, number): (Attempt, u64) = ledger::from_json(&claim.payload)?;
    let name = spool_name(&attempt, number);
    let Some(chunk) = task.spool().get(&name).await?.map(|bytes| Chunk::decompress(&bytes)).transpose()? else {
        return task.start_over(claim, "a chunk is missing from the spool").await;
    };
    let layout = task.layout(&attempt, None).await?;
    let mut loader = Loader::new(task, &layout, &attempt, normalizer, &chunk);
    let mut prepared = loader.prepare().await?;
    if claim.kind == UnitKind::Reload {
        let mut tx = task.database.begin(Mode::Read).await?;
        loader.comparer.failures = task.ledger.failures(&mut tx, &prepared.compared.wants).await?;
        tx.commit().await?;
        if !loader.comparer.failures.is_empty() {
            prepared = loader.prepare().await?;
        }
        prepared.compared.wants.clear();
    }
    let must_wait = prepared.must_wait();
    let (mut tx, staged) = loader.stage(prepared).await?;
    if !must_wait {
        task.spool().release(&mut tx, &name).await?;
    }
    task.ledger.fence(&mut tx, claim).await?;
    loader.complete(tx, claim, staged).await
}

/// The chunk's unit is made in the commit, so after a lost reply the next try finds it and stops.
pub async fn run_errand(task: &Task<'_>, normalizer: &Normalizer, errand: &Errand) -> Result<()> {
    let (chunk, (reading, attempt), started_at) = (&errand.chunk, &*errand.reading, ledger::now());
    let layout = task.layout(attempt, None).await?;
    let mut loader = Loader::new(task, &layout, attempt, normalizer, chunk);
    let (began, bytes) = (Instant::now(), chunk.batch.bytes().len());
    let prepared = if errand.for_task.is_none() { Some(loader.prepare().await?) } else { None };
    if let Some(prepared) = &prepared {
        held(&task.dealer).preparing.add(began.elapsed().saturating_sub(prepared.compared.fetching), bytes);
    }
    if prepared.as_ref().is_none_or(Prepared::must_wait) {
        let (began, packed) = (Instant::now(), chunk.compress());
        held(&task.dealer).packing.add(began.elapsed(), bytes);
        task.spool().put(&spool_name(attempt, chunk.number), packed).await?;
    }
    let (mut tx, staged) = match prepared {
        Some(prepared) => loader.stage(prepared).await.map(|(tx, staged)| (tx, Some(staged)))?,
        None => (task.database.begin(Mode::Scratch).await?, None),
    };
    if task.config.task_count > 1 {
        let unclaimed = task.ledger.unclaimed(&mut tx, UnitKind::Load).await?;
        held(&task.dealer).unclaimed = unclaimed;
    }
    task.ledger.fence(&mut tx, reading).await?;
    if task.ledger.has(&mut tx, UnitKind::Load, chunk.number).await? {
        return tx.rollback().await;
    }
    let unit = loader.unit(UnitKind::Load, errand.for_task.unwrap_or(task.ledger.task_index));
    let Some(staged) = staged else {
        task.ledger.add(&mut tx, chunk.number, &unit).await?;
        return ledger::commit(tx, "deal").await;
    };
    let claim = task.ledger.add_claimed(&mut tx, chunk.number, &unit, started_at).await?;
    loader.complete(tx, &claim, staged).await
}

/// The work on one chunk.
struct Loader<'a> {
    task: &'a Task<'a>,
    comparer: Comparer<'a>,
    chunk: &'a Chunk,
}

/// A chunk's changes, ready to insert.
struct Prepared<'a> {
    compared: Compared,
    rows: StagedRows<'a>,
}

impl Prepared<'_> {
    /// Whether the chunk is put aside until the files that it wants have been fetched.
    fn must_wait(&self) -> bool {
        !self.compared.wants.is_empty()
    }
}

impl<'a> Loader<'a> {
    fn new(
        task: &'a Task<'a>,
        layout: &'a Layout,
        attempt: &'a Attempt,
        normalizer: &'a Normalizer,
        chunk: &'a Chunk,
    ) -> Self {
        Self {
            task,
            comparer: Comparer {
                job: task,
                layout,
                attempt,
                normalizer,
                failures: Default::default(),
                refused: Default::default(),
            },
            chunk,
        }
    }

    async fn prepare(&self) -> Result<Prepared<'a>> {
        let mut rows = Staging::new(self.comparer.layout, &self.task.spec.name, self.comparer.attempt).rows();
        let comparing = self.comparer.compare(self.chunk, |subject, change| {
            rows.push(subject.number, subject.key, &subject.stored.extras, change)
        });
        Ok(Prepared { compared: comparing.await?, rows })
    }

    /// Inserts the changes and counts them per table, unless the chunk must wait.
    async fn stage(&mut self, mut prepared: Prepared<'a>) -> Result<(Tx<'a>, (Compared, Vec<u64>))> {
        let database = &self.task.database;
        let mut tx = database.begin(Mode::Scratch).await?;
        let counts = match prepared.must_wait() {
            true => Ok(Vec::new()),
            false => prepared.rows.insert(&mut tx).await,
        };
        if !counts.as_ref().is_err_and(|error| error.kind == Kind::Refused) {
            return Ok((tx, (prepared.compared, counts?)));
        }
        drop(tx);
        self.comparer.refused = self.find_refused().await?;
        prepared = self.prepare().await?;
        prepared.compared.wants.clear();
        let mut tx = database.begin(Mode::Scratch).await?;
        let counts = prepared.rows.insert(&mut tx).await?;
        Ok((tx, (prepared.compared, counts)))
    }

    /// Stages each record by itself and keeps none. Only a limit that no column's type shows, such
    /// as the server's encoding, leads here.
    async fn find_refused(&self) -> Result<HashMap<u32, Problem>> {
        let staging = Staging::new(self.comparer.layout, &self.task.spec.name, self.comparer.attempt);
        let mut records: HashMap<u32, StagedRows<'_>> = HashMap::default();
        let comparing = self.comparer.compare(self.chunk, |subject, change| {
            let rows = records.entry(subject.number).or_insert_with(|| staging.rows());
            rows.push(subject.number, subject.key, &subject.stored.extras, change)
        });
        comparing.await?;
        let (mut tx, mut refused) = (self.task.database.begin(Mode::Scratch).await?, HashMap::default());
        tx.execute("SAVEPOINT record", &[]).await?;
        for (number, rows) in records {
            match rows.insert(&mut tx).await {
                Err(error) if error.kind == Kind::Refused => {
                    drop(refused.insert(number, Problem::new("", "", error.message)))
                }
                inserted => drop(inserted?),
            }
            tx.execute("ROLLBACK TO SAVEPOINT record", &[]).await?;
        }
        tx.rollback().await.map(|()| refused)
    }

    fn unit(&self, kind: UnitKind, shard: u32) -> NewUnit {
        let payload = ledger::to_json(&(self.comparer.attempt, self.chunk.number));
        NewUnit { shard, size: self.chunk.before.len() as u64, ..NewUnit::new(kind, payload) }
    }

    /// Enters the chunk in the ledger, behind the fence.
    async fn complete(&self, mut tx: Tx<'_>, claim: &Claim, (compared, staged): (Compared, Vec<u64>)) -> Result<()> {
        let (ledger, chunk, mut done) = (&self.task.ledger, self.chunk, Done::default());
        if compared.wants.is_empty() {
            if !compared.entries.is_empty() {
                List::Staged.put(&mut tx, &ledger.feed, chunk.number, &compared.entries).await?;
            }
            ledger.add_rejects(&mut tx, Stage::Record, &compared.rejects).await?;
            ledger.add_rejects(&mut tx, Stage::File, &compared.missing_files).await?;
            ledger.add_rejects(&mut tx, Stage::Duplicate, &chunk.duplicates).await?;
            done.result = ledger::to_json(&Loaded { staged, is_unsettled: compared.may_pass });
        } else {
            ledger.add_wants(&mut tx, &compared.wants, mirror::lanes(self.task)).await?;
            done.next.push(self.unit(UnitKind::Reload, ledger.task_index));
        }
        ledger.complete(tx, claim, done).await
    }
}

fn spool_name(attempt: &Attempt, number: u64) -> String {
    format!("{}-{number}", attempt.token)
}

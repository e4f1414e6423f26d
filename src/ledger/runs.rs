//! A run's life: registration, its turn, and its outcome.

use indexmap::IndexMap;
use serde::Serialize;

use super::history::recorded_failure;
use super::{Activity, Ledger, Report, UnitKind, from_json, now};
use crate::config::random_token;
use crate::db::{Fetched, Tx};
use crate::error::{Error, Kind, Result};
use crate::params;

/// What a task says about itself when it joins a run.
#[derive(Clone, Debug)]
pub struct Registration<'a> {
    /// The feed's name.
    pub feed: &'a str,
    /// The run's id.
    pub id: &'a str,
    /// Stands for the spec and the flags, on which all tasks must agree.
    pub digest: String,
    /// The flags as they are typed, for people.
    pub flags: String,
    /// Whether a webhook is to hear of the run's outcome.
    pub is_announced: bool,
    /// The task's index.
    pub task_index: u32,
    /// How many tasks the run has.
    pub task_count: u32,
    /// The random name of this process.
    pub holder: &'a str,
}

/// Whether a run may work.
#[derive(Debug)]
pub enum Turn {
    /// It is the feed's current run.
    Ours,
    /// These earlier runs, by id, still have live tasks.
    After(Vec<String>),
    /// It is over.
    Ended,
}

/// One task's part of a run, over all its retries.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Share {
    /// The task's index.
    pub index: u32,
    /// The records that it loaded.
    pub loaded: u64,
    /// The documents that it wrote or removed.
    pub synced: u64,
}

/// What the ledger says about a run.
#[derive(Clone, Debug, Default)]
pub struct RunSummary {
    /// What it achieved.
    pub report: Report,
    /// This task's part.
    pub task: Share,
    /// Per phase, the time from its first unit's start to its last one's end. Phases overlap.
    pub seconds: IndexMap<&'static str, f64>,
}

impl Ledger {
    /// Joins a run, which the first task to come makes. An earlier process with the same index
    /// loses its claims at once: it is either dead or a twin, which will join again.
    pub async fn register(tx: &mut Tx<'_>, task: &Registration<'_>) -> Result<Self> {
        let Registration { feed, id, task_index, task_count, holder, .. } = *task;
        let twins = "SELECT holder FROM feedmill.tasks AS t JOIN feedmill.runs AS r ON r.run = t.run \
                     WHERE r.feed = ? AND id = ? AND task_index = ? AND holder <> ? AND digest = ? AND task_count = ?";
        // Before the feed's lock, which a frozen twin may hold.
        for twin in tx.fetch(twins, params![feed, id, task_index, holder, &task.digest, task_count]).await? {
            Self::evict(tx, &twin.text(0)).await?;
        }

        super::lock(tx, &format!("feed {feed}")).await?;
        if lock_feed(tx, feed).await?.is_none() {
            tx.execute("INSERT INTO feedmill.feeds (name, state) VALUES (?, '{}')", params![feed]).await?;
            // Deleting a feed's row is how an operator makes the ledger forget it.
            tx.execute("DELETE FROM feedmill.blocks WHERE feed = ?", params![feed]).await?;
        }
        let query = "SELECT run, digest, task_count FROM feedmill.runs WHERE feed = ? AND id = ?";
        let known = tx.fetch_one(query, params![feed, id]).await?;
        let run = known.as_ref().map_or_else(random_token, |row| row.text(0).into());
        let ledger = Self { feed: feed.into(), run, holder: holder.into(), task_index };
        let differs = |what: String| {
            Err(Error::setup(format!("run {id} of feed {feed} was started with {what}"))
                .advise("All tasks and retries of a run must agree; give a new run a new RUN_ID."))
        };
        match known {
            Some(row) if row.number(2) != u64::from(task_count) => {
                return differs(format!("TASK_COUNT {}, not {task_count}", row.number(2)));
            }
            Some(row) if row.text(1) != task.digest => return differs("another spec or other flags".into()),
            Some(_) => {}
            None => {
                let seq = tx.number("SELECT MAX(seq) FROM feedmill.runs WHERE feed = ?", params![feed]).await? + 1;
                let insert = "INSERT INTO feedmill.runs \
                              (run, feed, id, seq, digest, flags, task_count, started_at, announced, report) \
                              VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULLIF(?, 0), '{}')";
                let owed = -i64::from(task.is_announced);
                let values = params![&ledger.run, feed, id, seq, &task.digest, &task.flags, task_count, now(), owed];
                tx.execute(insert, values).await?;
                ledger.start_over(tx).await?;
            }
        }
        ledger.beat(tx, 0, &Activity::default()).await?;
        Ok(ledger)
    }

    /// Makes the run current once no earlier one has a live task, and ends those as superseded.
    pub async fn take_turn(&self, tx: &mut Tx<'_>) -> Result<Turn> {
        let is_current = self.lock_and_check(tx).await?;
        if self.outcome(tx).await?.is_some() {
            return Ok(Turn::Ended);
        }
        if is_current {
            return Ok(Turn::Ours);
        }
        let query = "SELECT r.run, r.id, (SELECT COUNT(*) FROM feedmill.tasks AS t WHERE t.run = r.run), own.id, r.message \
                     FROM feedmill.runs AS own JOIN feedmill.runs AS r ON r.feed = own.feed AND r.seq < own.seq \
                     WHERE own.run = ? AND r.ended_at IS NULL ORDER BY r.seq";
        let earlier = tx.fetch(query, params![&self.run]).await?;
        let live: Vec<String> = earlier.iter().filter(|row| row.number(2) > 0).map(|row| row.text(1).into()).collect();
        if !live.is_empty() {
            return Ok(Turn::After(live));
        }
        for row in &earlier {
            let cause = row.bytes(4).map(|_| format!(", after this failure: {}", row.text(4))).unwrap_or_default();
            let message = format!("run {} took over while this run had no live task{cause}", row.text(3));
            let error =
                Error::new(Kind::Superseded, message).advise("The later run does the work; nothing needs doing.");
            record(tx, &row.text(0), Some(&error), true).await?;
        }
        tx.execute("UPDATE feedmill.feeds SET current_run = ? WHERE name = ?", params![&self.run, &self.feed]).await?;
        Ok(Turn::Ours)
    }

    /// Ends the run for good, behind the fence: as a success, or with a failure that retries repeat.
    pub async fn end(&self, tx: &mut Tx<'_>, failure: Option<&Error>) -> Result<()> {
        record(tx, &self.run, failure, true).await?;
        tx.execute("UPDATE feedmill.feeds SET current_run = NULL WHERE name = ?", params![&self.feed]).await?;
        self.drop_work_in_progress(tx).await
    }

    /// Says why this task gave up, for `status`. The run stays open for a retry.
    pub async fn note(&self, tx: &mut Tx<'_>, failure: &Error) -> Result<()> {
        // When a Job's deadline stops its retries, the failure before is the one that explains it.
        let query = "SELECT exit_code FROM feedmill.runs WHERE run = ?";
        let is_news = failure.kind != Kind::Stopped
            || tx.number(query, params![&self.run]).await? != u64::from(Kind::Outage.exit_code());
        if is_news { record(tx, &self.run, Some(failure), false).await } else { Ok(()) }
    }

    /// How the run ended, if it has.
    pub async fn outcome(&self, tx: &mut Tx<'_>) -> Result<Option<Result<()>>> {
        let query = "SELECT ended_at, exit_code, message, advice FROM feedmill.runs WHERE run = ?";
        let row = tx.fetch_one(query, params![&self.run]).await?.ok_or_else(|| self.gone())?;
        Ok(row.integer(0).map(|_| recorded_failure(&row, 1).map_or(Ok(()), Err)))
    }

    /// The run's totals, this task's share and the time per phase.
    pub async fn summary(&self, tx: &mut Tx<'_>) -> Result<RunSummary> {
        let report = tx.fetch_one("SELECT report FROM feedmill.runs WHERE run = ?", params![&self.run]).await?;
        let report = from_json(report.ok_or_else(|| self.gone())?.text(0).as_bytes())?;
        let own = tx.dialect().sum("CASE WHEN task_index = ? AND ended_at IS NOT NULL THEN size ELSE 0 END");
        let query = format!(
            "SELECT kind, MIN(started_at), MAX(ended_at), {own} FROM feedmill.units WHERE run = ? GROUP BY kind"
        );
        let kinds = tx.fetch(&query, params![self.task_index, &self.run]).await?;
        let of = |kind: UnitKind| kinds.iter().find(|row| row.text(0) == kind.name());
        let mut seconds = IndexMap::new();
        // Only a spec that mirrors has that phase.
        for kind in UnitKind::ALL.into_iter().filter(|kind| *kind != UnitKind::Mirror || of(*kind).is_some()) {
            let span = of(kind).map_or(0, |row| row.number(2).saturating_sub(row.number(1)));
            *seconds.entry(kind.phase()).or_default() += span;
        }
        let size = |kind| of(kind).map_or(0, |row| row.number(3));
        Ok(RunSummary {
            report,
            task: Share { index: self.task_index, loaded: size(UnitKind::Load), synced: size(UnitKind::Sync) },
            seconds: seconds.into_iter().map(|(phase, span): (_, u64)| (phase, span as f64 / 1000.0)).collect(),
        })
    }

    /// Locks the feed's row, which orders all commits, and tells whether this run is current.
    pub(super) async fn lock_and_check(&self, tx: &mut Tx<'_>) -> Result<bool> {
        Ok(lock_feed(tx, &self.feed).await?.ok_or_else(|| self.gone())?.text(0) == self.run)
    }

    pub(super) fn gone(&self) -> Error {
        Error::new(Kind::Outage, format!("the ledger no longer knows this run of feed {}", self.feed))
            .advise("The database was restored or the ledger was edited; run again.")
    }
}

async fn lock_feed(tx: &mut Tx<'_>, feed: &str) -> Result<Option<Fetched>> {
    let query = format!("SELECT current_run FROM feedmill.feeds WHERE name = ?{}", tx.dialect().for_update());
    tx.fetch_one(&query, params![feed]).await
}

async fn record(tx: &mut Tx<'_>, run: &str, failure: Option<&Error>, is_final: bool) -> Result<()> {
    let code = u32::from(failure.map_or(0, |error| error.kind.exit_code()));
    // A message may quote the feed, and PostgreSQL takes no NUL.
    let message = failure.map(|error| error.message.replace('\0', "")).unwrap_or_default();
    let advice = failure.and_then(|error| error.advice.as_deref()).unwrap_or_default().replace('\0', "");
    // A superseded run's work ended when its last task left, perhaps a day ago.
    let time = if code == u32::from(Kind::Superseded.exit_code()) { "COALESCE(outcome_at, ?)" } else { "?" };
    let update = format!(
        "UPDATE feedmill.runs SET exit_code = ?, message = NULLIF(?, ''), advice = NULLIF(?, ''), \
         outcome_at = {time}, ended_at = NULLIF(?, 0) WHERE run = ? AND ended_at IS NULL"
    );
    tx.execute(&update, params![code, &message, &advice, now(), if is_final { now() } else { 0 }, run]).await.map(drop)
}

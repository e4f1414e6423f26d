//! Work units: claiming one, and committing it behind the fence.

use super::{Ledger, now};
use crate::config::random_token;
use crate::db::{Database, Mode, Tx};
use crate::error::{Error, Kind, Result};
use crate::{faults, params};

/// Longer than an idle task waits between two looks at the ledger.
const RESERVED_MILLISECONDS: i64 = 300;

/// What a unit does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnitKind {
    /// Reads the feed, and deals what changed into chunks.
    Read,
    /// Stages one chunk.
    Load,
    /// Fetches one task's part of the files to mirror.
    Mirror,
    /// Stages a chunk that had to wait for its files.
    Reload,
    /// Checks the guards and changes the tables.
    Publish,
    /// Brings one rollup up to date.
    Rollup,
    /// Chooses between syncing the queue and rebuilding the index.
    Plan,
    /// Sends one block of the queue to the index.
    Sync,
    /// Checks the index, and moves the alias.
    Close,
    /// Tidies, and ends the run.
    Finish,
}

impl UnitKind {
    /// Every kind, in the order of a run.
    pub const ALL: [Self; 10] = [
        Self::Read,
        Self::Load,
        Self::Mirror,
        Self::Reload,
        Self::Publish,
        Self::Rollup,
        Self::Plan,
        Self::Sync,
        Self::Close,
        Self::Finish,
    ];

    /// Its name, its phase, and its step. A unit waits until no unit of a lower step is open.
    fn describe(self) -> (&'static str, &'static str, u32) {
        match self {
            Self::Read => ("read", "read", 10),
            Self::Load => ("load", "load", 10),
            Self::Mirror => ("mirror", "mirror", 20),
            Self::Reload => ("reload", "load", 30),
            Self::Publish => ("publish", "publish", 40),
            Self::Rollup => ("rollup", "rollup", 45),
            Self::Plan => ("plan", "sync", 60),
            Self::Sync => ("sync", "sync", 61),
            Self::Close => ("close", "sync", 62),
            Self::Finish => ("finish", "finish", 90),
        }
    }

    /// Until when a new unit is left to its own task, if that lives. The task that adds units
    /// hears of them first, and would take them all.
    fn reserved_until(self) -> i64 {
        match self {
            Self::Load | Self::Reload | Self::Sync => now() + RESERVED_MILLISECONDS,
            // Each task has just one.
            Self::Mirror => i64::MAX,
            _ => 0,
        }
    }

    /// Its name in the ledger and in fault points.
    pub fn name(self) -> &'static str {
        self.describe().0
    }

    /// The phase under which people see it.
    pub fn phase(self) -> &'static str {
        self.describe().1
    }

    /// The kind with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// A unit to add to the run.
#[derive(Clone, Debug)]
pub struct NewUnit {
    /// What it does.
    pub kind: UnitKind,
    /// The index of the task that should take it first.
    pub shard: u32,
    /// How many records or documents it stands for.
    pub size: u64,
    /// What its worker needs to know.
    pub payload: Vec<u8>,
}

impl NewUnit {
    /// A unit that is for no task in particular.
    pub fn new(kind: UnitKind, payload: impl Into<Vec<u8>>) -> Self {
        Self { kind, shard: 0, size: 0, payload: payload.into() }
    }
}

/// The right to commit one unit.
#[derive(Clone, Debug)]
pub struct Claim {
    /// What the unit does.
    pub kind: UnitKind,
    /// Its number among the run's units of that kind.
    pub number: u64,
    /// Random, and new for each try at the unit.
    pub token: String,
    /// What its worker needs to know.
    pub payload: Vec<u8>,
}

/// What a finished unit leaves behind.
#[derive(Debug, Default)]
pub struct Done {
    /// For later units, through [`Ledger::results`].
    pub result: String,
    /// What it came to stand for, if that is not the size that it was given.
    pub size: Option<u64>,
    /// The units that follow from it.
    pub next: Vec<NewUnit>,
}

/// What looking for work found.
#[derive(Debug)]
pub enum Look {
    /// A unit, now claimed.
    Claimed(Claim),
    /// Nothing for now.
    Nothing,
    /// The run is over.
    Ended(Result<()>),
}

impl Ledger {
    /// Claims a unit of the lowest open step, one of this task's own shard if there is any.
    ///
    /// A unit that this process holds but is not `busy` with is taken again: the reply to its
    /// claim was lost.
    pub async fn claim(&self, database: &Database, busy: &[(UnitKind, u64)]) -> Result<Look> {
        loop {
            let mut tx = database.begin(Mode::Read).await?;
            let query = "SELECT kind, number, token FROM feedmill.units AS u WHERE run = ? AND ended_at IS NULL \
                         AND step = (SELECT MIN(step) FROM feedmill.units WHERE run = ? AND ended_at IS NULL) \
                         AND NOT EXISTS (SELECT 1 FROM feedmill.tasks AS t WHERE t.holder <> ? AND (t.holder = u.holder \
                             OR (reserved_until > ? AND t.run = u.run AND t.task_index = shard AND shard <> ?))) \
                         ORDER BY kind = 'read' DESC, shard = ? DESC, number LIMIT ?";
            let (run, index, limit) = (&self.run, self.task_index, busy.len() as u64 + 1);
            let open = tx.fetch(query, params![run, run, &self.holder, now(), index, index, limit]).await?;
            let outcome = self.outcome(&mut tx).await?;
            tx.commit().await?;
            if let Some(outcome) = outcome {
                return Ok(Look::Ended(outcome));
            }
            let mut open =
                open.iter().filter_map(|row| Some((UnitKind::named(&row.text(0))?, row.number(1), row.text(2))));
            // One rollup at a time bounds a task's memory, and leaves the others to its peers.
            let is_free =
                |kind, number| busy.iter().all(|its| its.0 != kind || (its.1 != number && kind != UnitKind::Rollup));
            let Some((kind, number, token)) = open.find(|(kind, number, _)| is_free(*kind, *number)) else {
                return Ok(Look::Nothing);
            };
            if let Some(claim) = self.take(database, (kind, number), "token", &token).await? {
                return Ok(Look::Claimed(claim));
            }
        }
    }

    /// A new token for another try, which voids the last one. `None` if the unit is done or another's.
    pub async fn renew(&self, database: &Database, claim: &Claim) -> Result<Option<Claim>> {
        self.take(database, (claim.kind, claim.number), "holder", &self.holder).await
    }

    async fn take(
        &self,
        database: &Database,
        unit: (UnitKind, u64),
        column: &str,
        expected: &str,
    ) -> Result<Option<Claim>> {
        let ((kind, number), token) = (unit, random_token());
        let mut tx = database.begin(Mode::Scratch).await?;
        let update = format!(
            "UPDATE feedmill.units SET started_at = CASE WHEN holder = ? THEN started_at ELSE ? END, \
             token = ?, holder = ?, task_index = ? WHERE run = ? AND kind = ? AND number = ? AND ended_at IS NULL AND {column} = ?"
        );
        // A unit's time includes this task's earlier tries.
        let holder = &self.holder;
        let values = params![holder, now(), &token, holder, self.task_index, &self.run, kind.name(), number, expected];
        tx.execute(&update, values).await?;
        let query = "SELECT payload FROM feedmill.units WHERE run = ? AND kind = ? AND number = ? AND token = ?";
        let taken = tx.fetch_one(query, params![&self.run, kind.name(), number, &token]).await?;
        commit(tx, "claim").await?;
        Ok(taken.map(|row| Claim { kind, number, token, payload: row.bytes(0).unwrap_or_default().into() }))
    }

    /// Fails unless the run is current and the claim holds, and keeps both so until `tx` ends.
    /// It never asks whether a lease has run out. Call it late: it holds up every other commit.
    pub async fn fence(&self, tx: &mut Tx<'_>, claim: &Claim) -> Result<()> {
        let query = format!(
            "SELECT 1 FROM feedmill.units WHERE run = ? AND kind = ? AND number = ? AND token = ? AND ended_at IS NULL{}",
            tx.dialect().for_update()
        );
        let unit = params![&self.run, claim.kind.name(), claim.number, &claim.token];
        if self.lock_and_check(tx).await? && tx.number(&query, unit).await? == 1 {
            return Ok(());
        }
        Err(Error::new(Kind::ClaimLost, format!("another task took over the {} unit", claim.kind.name())))
    }

    /// Marks a fenced unit as done, adds the units that follow, and commits.
    pub async fn complete(&self, mut tx: Tx<'_>, claim: &Claim, done: Done) -> Result<()> {
        let update = "UPDATE feedmill.units SET ended_at = ?, result = ?, payload = ?, size = COALESCE(NULLIF(?, -1), size) \
                      WHERE run = ? AND kind = ? AND number = ?";
        let size = done.size.map_or(-1, |size| size as i64);
        tx.execute(update, params![now(), &done.result, &[][..], size, &self.run, claim.kind.name(), claim.number])
            .await?;
        for units in done.next.chunk_by(|a, b| a.kind == b.kind) {
            let query = "SELECT MAX(number) FROM feedmill.units WHERE run = ? AND kind = ?";
            let last = tx.number(query, params![&self.run, units[0].kind.name()]).await?;
            for (number, unit) in (last + 1..).zip(units) {
                self.add(&mut tx, number, unit).await?;
            }
        }
        commit(tx, claim.kind.name()).await
    }

    /// Adds a unit, behind the fence.
    pub async fn add(&self, tx: &mut Tx<'_>, number: u64, unit: &NewUnit) -> Result<()> {
        let insert = "INSERT INTO feedmill.units (run, kind, number, step, shard, size, payload, reserved_until) \
                      VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let ((name, _, step), until) = (unit.kind.describe(), unit.kind.reserved_until());
        let values = params![&self.run, name, number, step, unit.shard, unit.size, &unit.payload[..], until];
        tx.execute(insert, values).await.map(drop)
    }

    /// How many units of a kind no task has taken yet.
    pub async fn unclaimed(&self, tx: &mut Tx<'_>, kind: UnitKind) -> Result<u64> {
        let query = "SELECT COUNT(*) FROM feedmill.units WHERE run = ? AND kind = ? AND started_at IS NULL";
        tx.number(query, params![&self.run, kind.name()]).await
    }

    /// Whether the run has this unit.
    pub async fn has(&self, tx: &mut Tx<'_>, kind: UnitKind, number: u64) -> Result<bool> {
        let query = "SELECT 1 FROM feedmill.units WHERE run = ? AND kind = ? AND number = ?";
        Ok(tx.number(query, params![&self.run, kind.name(), number]).await? == 1)
    }

    /// Adds a unit that this task has worked on since `started_at`, to complete it in the same transaction.
    pub async fn add_claimed(&self, tx: &mut Tx<'_>, number: u64, unit: &NewUnit, started_at: i64) -> Result<Claim> {
        self.add(tx, number, unit).await?;
        let update =
            "UPDATE feedmill.units SET task_index = ?, started_at = ? WHERE run = ? AND kind = ? AND number = ?";
        tx.execute(update, params![self.task_index, started_at, &self.run, unit.kind.name(), number]).await?;
        Ok(Claim { kind: unit.kind, number, token: String::new(), payload: Vec::new() })
    }

    /// What the finished units of a kind left behind.
    pub async fn results(&self, tx: &mut Tx<'_>, kind: UnitKind) -> Result<Vec<String>> {
        let query =
            "SELECT result FROM feedmill.units WHERE run = ? AND kind = ? AND ended_at IS NOT NULL ORDER BY number";
        Ok(tx.fetch(query, params![&self.run, kind.name()]).await?.iter().map(|row| row.text(0).into()).collect())
    }

    /// Voids all units, behind the fence, so that the feed is read anew.
    pub async fn start_over(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.execute("DELETE FROM feedmill.units WHERE run = ?", params![&self.run]).await?;
        self.add(tx, 1, &NewUnit::new(UnitKind::Read, [])).await
    }
}

/// Commits between the fault points `{step}.before_commit` and `{step}.after_commit`.
pub async fn commit(tx: Tx<'_>, step: &str) -> Result<()> {
    faults::point(step, "before_commit");
    tx.commit().await?;
    faults::point(step, "after_commit");
    Ok(())
}

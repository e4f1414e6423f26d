//! The mirror unit: fetches one lane of the files that the loaded chunks want.
//!
//! A chunk that wants a file is put aside until all lanes are done, and then loaded with the
//! outcome known. So no staged row ever points at a file that is not there.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{StreamExt, TryStreamExt};

use super::task::Task;
use crate::db::Mode;
use crate::error::Result;
use crate::ledger::{self, Claim, Done, NewUnit, UnitKind};
use crate::mirror::{Copier, Host, Outcome, Want};
use crate::spec::{Mirror, Spec};

/// The requests that one lane has open, shared evenly by its hosts, so that slow ones cannot take them all.
const MOST_REQUESTS: usize = 768;
const MOST_HOSTS: usize = 96;
/// Outcomes go to the ledger after so many files or so much time.
const SETTLE_AFTER: (usize, Duration) = (1000, Duration::from_secs(2));

/// The spec's mirrors, each with its table (0 for the parent) and its column.
pub fn mirrors(spec: &Spec) -> impl Iterator<Item = (usize, usize, &Mirror)> {
    let tables = std::iter::once(&spec.table).chain(spec.children.iter().map(|child| &child.table));
    let columns =
        tables.enumerate().flat_map(|(table, its)| its.columns.iter().enumerate().map(move |column| (table, column)));
    columns.filter_map(|(table, (column, its))| Some((table, column, its.mirror.as_ref()?)))
}

/// Each task gets a lane, and the lanes divide a host's limit between them.
pub fn lanes(task: &Task<'_>) -> u32 {
    per_host(task.spec).min(task.config.task_count)
}

/// One unit for each lane; none if the spec mirrors nothing.
pub fn units(task: &Task<'_>) -> impl Iterator<Item = NewUnit> {
    (0..lanes(task)).map(|lane| NewUnit { shard: lane, ..NewUnit::new(UnitKind::Mirror, ledger::to_json(&lane)) })
}

fn per_host(spec: &Spec) -> u32 {
    mirrors(spec).map(|(.., mirror)| mirror.per_host).min().unwrap_or_default()
}

pub async fn run(task: &Task<'_>, claim: &Claim) -> Result<()> {
    let copier = |(_, _, mirror)| Copier::new(mirror, task.config.timeout, task.config.patience);
    let lane = Lane {
        task,
        claim,
        number: ledger::from_json(&claim.payload)?,
        copiers: mirrors(task.spec).map(copier).collect::<Result<_>>()?,
        per_host: (per_host(task.spec) / lanes(task)) as usize,
        hosts: Cell::new(0),
    };
    let mut hosts: Vec<String> = Vec::new();
    loop {
        let mut tx = task.database.begin(Mode::Read).await?;
        let more = task.ledger.wanted_hosts(&mut tx, lane.number, hosts.last().map_or("", String::as_str)).await?;
        tx.commit().await?;
        if more.is_empty() {
            break;
        }
        hosts.extend(more);
    }
    stream::iter(&hosts).map(Ok).try_for_each_concurrent(MOST_HOSTS, |host| lane.drain(host)).await?;
    task.ledger.complete(task.fenced(claim).await?, claim, Done::default()).await
}

struct Lane<'a> {
    task: &'a Task<'a>,
    claim: &'a Claim,
    number: u32,
    copiers: Vec<Copier<'a>>,
    per_host: usize,
    /// How many hosts are being drained.
    hosts: Cell<usize>,
}

impl Lane<'_> {
    /// Copies all the lane's files from one host.
    async fn drain(&self, name: &str) -> Result<()> {
        let (task, host) = (self.task, &Host::new(self.per_host));
        let copy = async |want: Want| {
            self.copiers[want.mirror as usize].copy(&want, host).await.map(|outcome| (want, outcome))
        };
        let (mut page, mut after) = (Vec::new().into_iter(), Some(String::new()));
        let (mut flying, mut landed, mut settled_at) = (FuturesUnordered::new(), Vec::new(), Instant::now());
        self.hosts.set(self.hosts.get() + 1);
        loop {
            if let (0, Some(last)) = (page.len(), &after) {
                let mut tx = task.database.begin(Mode::Read).await?;
                page = task.ledger.wants(&mut tx, self.number, name, last).await?.into_iter();
                tx.commit().await?;
                after = page.as_slice().last().map(|want| want.name.clone());
            }
            // A few more than the host takes, so that the next is ready when a request ends.
            let share = (self.per_host + self.per_host / 8).min(MOST_REQUESTS / self.hosts.get());
            flying.extend(page.by_ref().take(share.saturating_sub(flying.len())).map(copy));
            let Some(outcome) = flying.next().await else { break };
            landed.push(outcome?);
            if landed.len() >= SETTLE_AFTER.0 || settled_at.elapsed() >= SETTLE_AFTER.1 {
                self.settle(&std::mem::take(&mut landed)).await?;
                settled_at = Instant::now();
            }
        }
        self.hosts.set(self.hosts.get() - 1);
        self.settle(&landed).await
    }

    async fn settle(&self, landed: &[(Want, Outcome)]) -> Result<()> {
        let (ledger, mut stored, mut failed, mut copied) = (&self.task.ledger, Vec::new(), Vec::new(), 0);
        for (want, outcome) in landed {
            match outcome {
                Outcome::Failed(failure) => failed.push((want, failure)),
                Outcome::Copied | Outcome::Present => stored.push(want),
            }
            copied += u64::from(*outcome == Outcome::Copied);
        }
        let mut tx = self.task.database.begin(Mode::Scratch).await?;
        ledger.fence(&mut tx, self.claim).await?;
        ledger.settle_wants(&mut tx, &stored, &failed).await?;
        let mut books = ledger.books(&mut tx).await?;
        books.run.files_copied += copied;
        books.run.files_failed += failed.len() as u64;
        ledger.save(&mut tx, &books).await?;
        ledger::commit(tx, "files").await
    }
}

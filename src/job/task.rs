//! The loop that every task runs on each of its workers: claim a unit, work, commit.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::dealer::Dealer;
use super::load::Errand;
use super::sync::{self, Syncer};
use super::{Job, finish, heartbeat, load, mirror, publish, read, rollup, stopped};
use crate::db::{Mode, Tx};
use crate::error::{Kind, Result};
use crate::ledger::{self, Claim, Ledger, Look, Spool, Turn, UnitKind};
use crate::normalize::Normalizer;
use crate::source::Store;
use crate::tables::{Attempt, Layout};

/// An idle task asks the ledger again after a sixteenth of the time it has been idle, within these two.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(200));

/// A job that has joined its run.
pub struct Task<'a> {
    job: &'a Job<'a>,
    pub run_id: &'a str,
    pub ledger: Ledger,
    store: Option<Store>,
    /// Set if the run keeps an index.
    pub syncer: Option<Syncer<'a>>,
    /// Chunks that this task's reader hands straight to its other workers.
    pub errands: (async_channel::Sender<Errand>, async_channel::Receiver<Errand>),
    /// Chooses the task for each of the reader's chunks.
    pub dealer: Mutex<Dealer>,
    /// Cancelled when this task is to end.
    pub halt: CancellationToken,
    outcome: OnceLock<Result<()>>,
    /// Held by the one idle worker that asks the ledger.
    looking: tokio::sync::Mutex<()>,
    unit_ended: Notify,
    busy: Mutex<Vec<(UnitKind, u64)>>,
    layout: tokio::sync::Mutex<Option<(String, Arc<Layout>)>>,
}

enum Work {
    Unit(Claim),
    Errand(Errand),
}

impl<'a> Deref for Task<'a> {
    type Target = Job<'a>;

    fn deref(&self) -> &Job<'a> {
        self.job
    }
}

impl<'a> Task<'a> {
    pub fn new(
        job: &'a Job<'a>,
        run_id: &'a str,
        ledger: Ledger,
        store: Option<Store>,
        syncer: Option<Syncer<'a>>,
    ) -> Self {
        Self {
            job,
            run_id,
            ledger,
            store,
            syncer,
            errands: async_channel::bounded(1),
            dealer: Dealer { has_several_cores: job.config.threads > 1, ..Dealer::default() }.into(),
            halt: job.stop.child_token(),
            outcome: OnceLock::new(),
            looking: tokio::sync::Mutex::default(),
            unit_ended: Notify::new(),
            busy: Mutex::default(),
            layout: tokio::sync::Mutex::default(),
        }
    }

    /// Works until the run is over or this task must give up.
    pub fn run(&self) -> Result<()> {
        let span = &tracing::Span::current();
        // Workers are threads, because most of their time goes to normalizing and encoding.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                self.runtime.block_on(self.halt.run_until_cancelled(heartbeat::keep(self)).instrument(span.clone()))
            });
            if let Err(error) = self.runtime.block_on(self.wait_for_turn()) {
                return self.end(Err(error));
            }
            for _ in 0..self.workers {
                scope.spawn(|| self.end(self.runtime.block_on(self.work().instrument(span.clone()))));
            }
        });
        self.outcome.get().cloned().unwrap_or_else(|| Err(stopped()))
    }

    /// The first outcome counts; the other workers only report that they were halted.
    fn end(&self, outcome: Result<()>) {
        self.outcome.get_or_init(|| outcome);
        self.halt.cancel();
    }

    async fn wait_for_turn(&self) -> Result<()> {
        loop {
            let turn = self.persist(async || {
                let mut tx = self.database.begin(Mode::Write).await?;
                let turn = self.ledger.take_turn(&mut tx).await?;
                ledger::commit(tx, "turn").await.map(|()| turn)
            });
            let earlier = match turn.await? {
                Turn::After(earlier) => earlier,
                Turn::Ours | Turn::Ended => Vec::new(),
            };
            if std::mem::replace(&mut *held(&self.progress.waiting_for), earlier.clone()) != earlier
                && !earlier.is_empty()
            {
                tracing::info!(place = earlier.len(), "waiting for the end of run {}", earlier.join(" and "));
            }
            if earlier.is_empty() {
                return Ok(());
            }
            tokio::time::sleep(PAUSES.1).await;
        }
    }

    async fn work(&self) -> Result<()> {
        let normalizer = Normalizer::new(self.spec);
        while let Some(work) = self.find_work().await? {
            match work {
                Work::Errand(errand) => {
                    let span = tracing::info_span!("unit", phase = UnitKind::Load.phase());
                    errand.report(
                        self.persist(async || load::run_errand(self, &normalizer, &errand).await)
                            .instrument(span)
                            .await,
                    );
                }
                Work::Unit(claim) => {
                    let (unit, span) =
                        ((claim.kind, claim.number), tracing::info_span!("unit", phase = claim.kind.phase()));
                    self.see_through(claim, &normalizer).instrument(span).await?;
                    held(&self.busy).retain(|busy| *busy != unit);
                    self.unit_ended.notify_one();
                }
            }
        }
        Ok(())
    }

    /// `None` when the run has succeeded.
    async fn find_work(&self) -> Result<Option<Work>> {
        let _looking = self.looking.lock().await;
        let idle_since = Instant::now();
        loop {
            if let Ok(errand) = self.errands.1.try_recv() {
                return Ok(Some(Work::Errand(errand)));
            }
            let busy = held(&self.busy).clone();
            match self.persist(async || self.ledger.claim(&self.database, &busy).await).await? {
                Look::Ended(outcome) => return outcome.map(|()| None),
                Look::Claimed(claim) => {
                    held(&self.busy).push((claim.kind, claim.number));
                    return Ok(Some(Work::Unit(claim)));
                }
                Look::Nothing => {}
            }
            // The reader and the publisher are told of all urgent work, as is a task that is alone.
            let leads = busy.iter().any(|(kind, _)| matches!(kind, UnitKind::Read | UnitKind::Publish));
            let pause = if leads || self.config.task_count == 1 { PAUSES.1 } else { idle_since.elapsed() / 16 };
            tokio::select! {
                Ok(errand) = self.errands.1.recv() => return Ok(Some(Work::Errand(errand))),
                () = self.unit_ended.notified() => {}
                () = self.halt.cancelled() => {}
                () = tokio::time::sleep(pause.clamp(PAUSES.0, PAUSES.1)) => {}
            }
        }
    }

    /// Tries a unit until it is done, is another task's, or has failed for good.
    async fn see_through(&self, mut claim: Claim, normalizer: &Normalizer) -> Result<()> {
        let mut backoff = self.config.patience.backoff();
        loop {
            let Err(error) = self.guard(self.perform(&claim, normalizer)).await else { return Ok(()) };
            let error = if error.kind.is_permanent() { finish::fail(self, &claim, error).await } else { error };
            if error.kind == Kind::ClaimLost {
                tracing::warn!("{error}");
                return Ok(());
            }
            self.halt.run_until_cancelled(backoff.wait(error)).await.transpose()?;
            match self.persist(async || self.ledger.renew(&self.database, &claim).await).await? {
                Some(renewed) => claim = renewed,
                None => return Ok(()),
            }
        }
    }

    async fn perform(&self, claim: &Claim, normalizer: &Normalizer) -> Result<()> {
        match claim.kind {
            UnitKind::Read => read::run(self, claim).await,
            UnitKind::Load | UnitKind::Reload => load::run(self, claim, normalizer).await,
            UnitKind::Mirror => mirror::run(self, claim).await,
            UnitKind::Publish => self.database.with_log_writer(publish::run(self, claim)).await,
            UnitKind::Rollup => self.database.with_log_writer(rollup::run(self, claim)).await,
            UnitKind::Plan => sync::plan::run(self, claim).await,
            UnitKind::Sync => sync::send::run(self, claim).await,
            UnitKind::Close => sync::close::run(self, claim).await,
            UnitKind::Finish => finish::run(self, claim).await,
        }
    }

    /// Repeats something that is safe to repeat, while a service fails and the task goes on.
    pub async fn persist<T>(&self, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        self.guard(self.config.patience.retry(attempt)).await
    }

    /// Abandons `work` when the task halts.
    async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.halt.run_until_cancelled(work).await.unwrap_or_else(|| Err(stopped()))
    }

    /// A transaction in which the claim is known to hold. It holds up all other commits.
    pub async fn fenced(&self, claim: &Claim) -> Result<Tx<'a>> {
        let mut tx = self.job.database.begin(Mode::Write).await?;
        self.ledger.fence(&mut tx, claim).await?;
        Ok(tx)
    }

    /// The tables as they are now.
    pub async fn inspect(&self) -> Result<Layout> {
        let mut tx = self.database.begin(Mode::Read).await?;
        let layout = Layout::inspect(&mut tx, self.spec).await?;
        tx.commit().await.map(|()| layout)
    }

    /// The tables as this task first saw them during an attempt, which `known` may tell.
    pub async fn layout(&self, attempt: &Attempt, known: Option<&Layout>) -> Result<Arc<Layout>> {
        let mut cached = self.layout.lock().await;
        let layout = match (cached.as_ref().filter(|(token, _)| *token == attempt.token), known) {
            (Some((_, layout)), _) => return Ok(layout.clone()),
            (None, Some(layout)) => layout.clone(),
            (None, None) => self.inspect().await?,
        };
        Ok(cached.insert((attempt.token.clone(), layout.into())).1.clone())
    }

    pub fn spool(&self) -> Spool<'_> {
        Spool { feed: &self.spec.name, database: &self.database, store: self.store.as_ref() }
    }

    /// Has the feed read again, because work that was in flight is lost.
    pub async fn start_over(&self, claim: &Claim, lost: &str) -> Result<()> {
        let mut tx = self.fenced(claim).await?;
        tracing::warn!("{lost}, as happens when the database crashes; the feed is read again");
        self.ledger.start_over(&mut tx).await?;
        ledger::commit(tx, "restart").await
    }
}

pub fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}

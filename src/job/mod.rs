//! One task of a run: the loop that claims units, and one file per phase.
//!
//! A first run is a resume with an empty ledger, so there is no separate path for retries.

mod chunk;
mod compare;
mod dealer;
mod finish;
mod heartbeat;
mod load;
mod mirror;
mod paths;
mod publish;
mod read;
mod rollup;
mod scan;
mod shadow;
mod survey;
mod sync;
mod task;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, random_token};
use crate::db::{Database, Mode, Settings};
use crate::error::{Error, Kind, Result};
use crate::ledger::{self, Ledger, Registration, RunSummary, Share};
use crate::manifest::AllowDeletes;
use crate::model::Shard;
use crate::source::{self, Store};
use crate::spec::Spec;
pub use shadow::{Difference, Example, Explained, Fault, Finding, Forecast, Place, Verb, Verdict};
pub use sync::Documents;
use sync::Syncer;
use task::Task;

/// Each worker holds a chunk in several forms, so this bounds a task's memory on any machine.
const MOST_WORKERS: usize = 8;
/// How long a task that is failing or told to stop may take to hand its claims back.
const FAREWELL: Duration = Duration::from_secs(4);

/// The flags of a run. All its tasks must agree on them.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Options {
    /// Only these keys are looked at.
    pub shard: Option<Shard>,
    /// Every record is compared with its rows, whatever the manifest says.
    pub full: bool,
    /// The index is rebuilt from the database.
    pub reindex: bool,
    /// So many vanished keys pass the guards.
    pub allow_deletes: AllowDeletes,
    /// Index changes stay queued.
    pub no_search: bool,
}

impl Options {
    /// As they are typed.
    fn flags(&self) -> String {
        let limit = |most| if most == u64::MAX { String::new() } else { format!("={most}") };
        let flags = [
            self.shard.map(|Shard { index, count }| format!("--shard {index}/{count}")),
            self.full.then(|| "--full".into()),
            self.reindex.then(|| "--reindex".into()),
            self.allow_deletes.map(|most| format!("--allow-deletes{}", limit(most))),
            self.no_search.then(|| "--no-search".into()),
        ];
        flags.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

/// What another thread can watch while a task runs. The rest is in the ledger.
#[derive(Debug, Default)]
pub struct Progress {
    /// How far this task is with the source, if it is the reader.
    pub source: Arc<source::Progress>,
    /// The records that it has read.
    pub records: AtomicU64,
    /// The documents that `verify` has read back.
    pub documents: AtomicU64,
    /// The earlier runs that it waits for, by id.
    pub waiting_for: Mutex<Vec<String>>,
    /// Its view of the ledger, once it has joined the run.
    pub ledger: OnceLock<Ledger>,
}

/// How a task ended.
#[derive(Clone, Debug)]
pub struct Ending {
    /// What the run has achieved, as far as the ledger could be asked.
    pub summary: RunSummary,
    /// Success means that the whole run is done.
    pub outcome: Result<()>,
}

/// A feed, its servers and its flags.
pub struct Job<'a> {
    /// The feed.
    pub spec: &'a Spec,
    /// The environment.
    pub config: &'a Config,
    /// The flags.
    pub options: Options,
    /// The target database.
    pub database: Database,
    /// Cancel it to make the task hand its claims back and end.
    pub stop: CancellationToken,
    /// Kept up to date while it runs.
    pub progress: Progress,
    runtime: Handle,
    holder: String,
    /// Two more than the cores: one reads, and one waits for the database.
    workers: usize,
}

impl<'a> Job<'a> {
    /// Checks the environment without connecting. A job that is `read_only` can only look.
    pub fn new(spec: &'a Spec, config: &'a Config, options: Options, runtime: Handle, read_only: bool) -> Result<Self> {
        let (budget, tasks) = (config.max_connections, config.task_count);
        if budget / tasks < 2 {
            return Err(Error::setup(format!("MAX_CONNECTIONS is {budget}, and {tasks} tasks need {}", 2 * tasks))
                .advise("Raise it if the database allows, or run fewer tasks."));
        }
        let (holder, workers) = (random_token(), (config.threads + 2).min(MOST_WORKERS));
        let connections = workers.min((budget / tasks) as usize - 1);
        let settings =
            Settings { connections, timeout: config.timeout, lease: config.lease, holder: holder.clone(), read_only };
        let database = Database::open(config.database_url()?, settings)?;
        let (stop, progress) = (CancellationToken::new(), Progress::default());
        Ok(Self { spec, config, options, database, stop, progress, runtime, holder, workers })
    }

    /// Does this task's part of the run `id`, and returns when the whole run is over. It blocks,
    /// so it needs a thread outside the runtime.
    pub fn run(&self, id: &str) -> Ending {
        let mut summary =
            RunSummary { task: Share { index: self.config.task_index, ..Share::default() }, ..RunSummary::default() };
        let joined = self.runtime.block_on(self.stop.run_until_cancelled(self.join(id)));
        let outcome = joined.unwrap_or_else(|| Err(stopped())).and_then(|task| {
            let outcome = task.run();
            self.runtime.block_on(self.leave(&task.ledger, outcome, &mut summary))
        });
        Ending { summary, outcome }
    }

    async fn join<'j>(&'j self, id: &'j str) -> Result<Task<'j>> {
        let Config { task_index, task_count, timeout, patience, .. } = *self.config;
        let spool = self
            .config
            .spool_url
            .as_ref()
            .map(|url| Store::open(url, timeout).map_err(|error| error.context("SPOOL_URL")));
        let (spool, syncer) = (spool.transpose()?, Syncer::new(self)?);
        let digest = format!("{:016x} {}", self.spec.digest, ledger::to_json(&self.options));
        let (flags, is_announced) = (self.options.flags(), self.config.notify_url.is_some());
        let registration = Registration {
            feed: &self.spec.name,
            id,
            digest,
            flags,
            is_announced,
            task_index,
            task_count,
            holder: &self.holder,
        };
        let registering = patience.retry(async || {
            ledger::migrate(&self.database).await?;
            let mut tx = self.database.begin(Mode::Write).await?;
            let ledger = Ledger::register(&mut tx, &registration).await?;
            ledger::commit(tx, "register").await.map(|()| ledger)
        });
        let ledger = registering.await?;
        self.progress.ledger.get_or_init(|| ledger.clone());
        Ok(Task::new(self, id, ledger, spool, syncer))
    }

    async fn leave(&self, ledger: &Ledger, outcome: Result<()>, summary: &mut RunSummary) -> Result<()> {
        let leaving = async || {
            let mut tx = self.database.begin(Mode::Scratch).await?;
            Ledger::evict(&mut tx, &ledger.holder).await?;
            if let Some(error) = outcome.as_ref().err().filter(|error| !error.kind.is_permanent()) {
                ledger.note(&mut tx, error).await?;
            }
            let summary = ledger.summary(&mut tx).await?;
            ledger::commit(tx, "leave").await.map(|()| summary)
        };
        if outcome.is_ok() {
            *summary = self.config.patience.retry(leaving).await?;
        } else if let Ok(Ok(told)) = tokio::time::timeout(FAREWELL, leaving()).await {
            *summary = told;
        }
        outcome
    }
}

fn stopped() -> Error {
    Error::new(Kind::Stopped, "the task was told to stop")
        .advise("Start it again with the same RUN_ID, and it goes on from here.")
}

//! Making the search index equal to the tables.
//!
//! A publish queues its changed keys. The plan unit decides whether the index can be brought up to
//! date or must be rebuilt, and makes a sync unit for each block of the queue. Any task takes
//! those; a block leaves the queue in the commit of its unit. The close unit counts, and gives a
//! new index the alias. The queue is the feed's, so whatever a run leaves undone, the next does.

pub(super) mod close;
mod documents;
pub(super) mod plan;
mod queue;
pub(super) mod send;

use std::sync::atomic::AtomicUsize;

use tokio::sync::OnceCell;

pub use documents::Documents;
pub(super) use queue::enqueue;

use super::Job;
use super::task::Task;
use crate::db::Mode;
use crate::error::Result;
use crate::ledger::{self, Books, Claim};
use crate::search::{Changes, Engine, Local, Written};
use crate::tables::Layout;

/// What a task's workers share while they sync.
pub(super) struct Syncer<'a> {
    engine: Engine<'a>,
    layout: OnceCell<Layout>,
    /// The mean size of the documents that were built last.
    document_bytes: AtomicUsize,
}

impl<'a> Syncer<'a> {
    /// `None` if the job leaves the index alone. It fails if there is nowhere to keep one.
    pub fn new(job: &'a Job<'a>) -> Result<Option<Self>> {
        if job.spec.search.is_none() || job.options.no_search {
            return Ok(None);
        }
        let engine = Engine::open(job.config, &job.database)?;
        Ok(Some(Self { engine, layout: OnceCell::new(), document_bytes: send::GUESSED_BYTES.into() }))
    }
}

/// A worker and its claim on a unit of this phase.
struct Unit<'a> {
    task: &'a Task<'a>,
    claim: &'a Claim,
    syncer: &'a Syncer<'a>,
    engine: &'a Engine<'a>,
    documents: Documents<'a>,
    feed: &'a str,
}

impl<'a> Unit<'a> {
    async fn new(task: &'a Task<'a>, claim: &'a Claim) -> Result<Self> {
        let syncer = task.syncer.as_ref().expect("the tasks of a run agree on its spec and flags");
        let spec = task.spec;
        let documents = Documents::new(spec, syncer.layout.get_or_try_init(|| task.inspect()).await?);
        Ok(Self { task, claim, syncer, engine: &syncer.engine, documents, feed: &spec.name })
    }

    /// The books, as they are while the claim holds.
    async fn books(&self) -> Result<Books> {
        let mut tx = self.task.fenced(self.claim).await?;
        let books = self.task.ledger.books(&mut tx).await?;
        tx.rollback().await.map(|()| books)
    }

    async fn write(&self, index: &str, changes: Changes) -> Result<Written> {
        if let Engine::Server(server) = self.engine {
            return server.write(index, changes).await;
        }
        let mut tx = self.task.database.begin(Mode::Scratch).await?;
        self.task.ledger.fence(&mut tx, self.claim).await?;
        let is_gone = !Local::write(&mut tx, index, &changes).await?;
        ledger::commit(tx, "index_local").await.map(|()| Written { is_gone, ..Written::default() })
    }
}

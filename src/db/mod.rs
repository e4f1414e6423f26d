//! Connections, dialects and bulk insert: the only place that knows which database is running.
//!
//! Callers write `?` for a parameter, `"` around identifiers and `feedmill.` before the ledger's
//! tables. Every statement runs inside a [`Tx`], which keeps PgBouncer's transaction mode safe.

mod bulk;
mod catalog;
mod copy;
mod deferred;
mod dialect;
mod domain;
mod failure;
mod link;
mod listed;
mod row;
mod statements;

use std::pin::pin;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::future::{self, Either};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

pub use bulk::Bulk;
pub use catalog::{ColumnInfo, Index, TableInfo};
pub use dialect::{Dialect, quote};
pub use domain::Domain;
pub use link::Param;
pub use row::Fetched;
pub use statements::Join;

use crate::error::{Error, Result};
use link::{Link, Server};

/// A large transaction can fill PostgreSQL's log buffers in 20 ms, and waits unless they are written meanwhile.
const WAKING_PERIOD: Duration = Duration::from_millis(4);

/// Builds a slice of [`Param`]s.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::db::Param::from($value)),*] };
}

/// How a process uses the database.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The most connections that it holds, besides the heartbeat's.
    pub connections: usize,
    /// How long connecting may take.
    pub timeout: Duration,
    /// How long the server lets a silent transaction keep its locks.
    pub lease: Duration,
    /// Names the sessions, so that a successor can end them.
    pub holder: String,
    /// Whether it only reads. Then a missing SQLite file reads as an empty database.
    pub read_only: bool,
}

/// What a transaction is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Reads of one snapshot.
    Read,
    /// Writes that are on disk when the commit returns.
    Write,
    /// Writes whose loss in a server crash is noticed and repaired, so the commit need not wait.
    Scratch,
    /// The same, on a connection of its own, whose loss stands for that of all. One at a time.
    Heartbeat,
}

/// A database and a small pool of connections to it.
pub struct Database {
    server: Server,
    settings: Settings,
    pool: Mutex<Pool>,
    permits: Semaphore,
    /// SQLite takes one writer. Queueing here is fair, and quicker than its busy handler.
    writer: Semaphore,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Idle>,
    /// Cancelled when the connections that are in use count as lost.
    severed: CancellationToken,
}

struct Idle {
    link: Link,
    opened: Instant,
    since: Instant,
    is_heartbeat: bool,
}

impl Database {
    /// Checks the URL. Connections are made when they are first needed.
    pub fn open(url: &str, settings: Settings) -> Result<Self> {
        Ok(Self {
            server: Server::parse(url, &settings)?,
            permits: Semaphore::new(settings.connections),
            writer: Semaphore::new(1),
            pool: Mutex::default(),
            settings,
        })
    }

    /// Which SQL the database speaks.
    pub fn dialect(&self) -> Dialect {
        self.server.dialect()
    }

    /// The server or file, without credentials.
    pub fn place(&self) -> String {
        self.server.to_string()
    }

    /// Starts a transaction. Dropping it without a commit rolls it back and closes its connection.
    pub async fn begin(&self, mode: Mode) -> Result<Tx<'_>> {
        let queues = self.dialect() == Dialect::Sqlite && mode != Mode::Read;
        let writer = if queues { self.writer.acquire().await.ok() } else { None };
        let is_heartbeat = mode == Mode::Heartbeat;
        let permit = if is_heartbeat { None } else { self.permits.acquire().await.ok() };
        let lifeline = Lifeline { database: self, severed: self.pool().severed.clone(), is_heartbeat };
        let (mut link, opened) = match self.take_idle(is_heartbeat) {
            Some(idle) => (idle.link, idle.opened),
            None => (self.server.connect(&self.settings).await?, Instant::now()),
        };
        lifeline.watch(link.begin(mode, &self.settings)).await?;
        Ok(Tx { lifeline, link, opened, _permits: [permit, writer] })
    }

    /// How long a short write may take before its connection counts as dead. SQLite has no
    /// connection to lose, and makes writers wait for each other.
    pub fn stall_limit(&self) -> Duration {
        if self.dialect() == Dialect::Sqlite { Duration::MAX } else { self.settings.timeout }
    }

    /// Gives up every connection. Statements have no time-out, since a large publish may rightly take
    /// an hour; so after a failover, only this frees whoever still waits for the old server's reply.
    pub fn sever(&self) {
        std::mem::take(&mut *self.pool()).severed.cancel();
    }

    /// Does `work`, which has a large transaction, while PostgreSQL's log writer is kept awake. That process
    /// sleeps until something commits, and on a quiet server leaves the writing to the transaction.
    pub async fn with_log_writer<T>(&self, work: impl Future<Output = T>) -> T {
        let waking = async {
            while self.dialect() == Dialect::Postgres {
                tokio::time::sleep(WAKING_PERIOD).await;
                let mut tx = self.begin(Mode::Scratch).await?;
                tx.execute("SELECT txid_current()", &[]).await?;
                tx.commit().await?;
            }
            Ok::<_, Error>(())
        };
        match future::select(pin!(work), pin!(waking)).await {
            Either::Left((done, _)) => done,
            // If it failed, the work will meet the cause too.
            Either::Right((_, work)) => work.await,
        }
    }

    /// Closes the idle connections politely, which also folds SQLite's log into its file.
    pub async fn close(&self) {
        let idle = std::mem::take(&mut self.pool().idle);
        for Idle { link, .. } in idle {
            link.close().await;
        }
    }

    /// The oldest, whose session is the likeliest to have met the pages that are needed.
    fn take_idle(&self, is_heartbeat: bool) -> Option<Idle> {
        let idle = &mut self.pool().idle;
        // MySQL's only guard against a frozen client also ends sessions that are merely idle.
        idle.retain(|it| self.dialect() != Dialect::MySql || it.since.elapsed() < self.settings.lease / 2);
        let fitting = (0..idle.len()).filter(|&at| idle[at].is_heartbeat == is_heartbeat);
        Some(idle.swap_remove(fitting.min_by_key(|&at| idle[at].opened)?))
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().expect("no panic holds the pool")
    }
}

/// What ties a transaction's connection to the others.
struct Lifeline<'d> {
    database: &'d Database,
    severed: CancellationToken,
    is_heartbeat: bool,
}

impl Lifeline<'_> {
    async fn watch<T>(&self, statement: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let database = self.database;
        let Some(reply) = self.severed.run_until_cancelled(statement).await else {
            return Err(Error::service(format!("{}: the connection was lost", database.server)));
        };
        match &reply {
            Err(sqlx::Error::Io(_)) if self.is_heartbeat => database.sever(),
            Err(sqlx::Error::Io(_)) => database.pool().idle.retain(|it| it.is_heartbeat),
            _ => {}
        }
        reply.map_err(|error| failure::explain(&error, &database.server))
    }
}

/// An open transaction.
pub struct Tx<'d> {
    lifeline: Lifeline<'d>,
    link: Link,
    opened: Instant,
    _permits: [Option<SemaphorePermit<'d>>; 2],
}

impl Tx<'_> {
    /// Which SQL the database speaks.
    pub fn dialect(&self) -> Dialect {
        self.lifeline.database.dialect()
    }

    /// Runs a statement, or several without parameters, and counts the rows that it matched.
    pub async fn execute(&mut self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        let sql = self.dialect().translate(sql, params);
        self.lifeline.watch(self.link.execute(sql, params)).await
    }

    /// Runs a query.
    pub async fn fetch(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Fetched>> {
        let sql = self.dialect().translate(sql, params);
        self.lifeline.watch(self.link.fetch(sql, params)).await
    }

    /// Runs a query whose rows are too many to keep.
    pub async fn each(&mut self, sql: &str, visit: impl FnMut(&Fetched)) -> Result<()> {
        let sql = self.dialect().translate(sql, &[]);
        self.lifeline.watch(self.link.each(sql, visit)).await
    }

    /// Runs a query and keeps its first row.
    pub async fn fetch_one(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Option<Fetched>> {
        Ok(self.fetch(sql, params).await?.into_iter().next())
    }

    /// Runs a query for one whole number. NULL and no row give 0.
    pub async fn number(&mut self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        Ok(self.fetch_one(sql, params).await?.map_or(0, |row| row.number(0)))
    }

    /// Inserts encoded rows by the database's fastest way.
    pub async fn insert(&mut self, rows: Bulk) -> Result<()> {
        self.lifeline.watch(rows.send(&mut self.link)).await
    }

    /// Makes the writes last, and hands the connection back.
    pub async fn commit(self) -> Result<()> {
        self.end("COMMIT").await
    }

    /// Undoes the writes, and hands the connection back.
    pub async fn rollback(self) -> Result<()> {
        self.end("ROLLBACK").await
    }

    async fn end(mut self, statement: &str) -> Result<()> {
        self.execute(statement, &[]).await?;
        let Lifeline { database, is_heartbeat, .. } = self.lifeline;
        database.pool().idle.push(Idle { link: self.link, opened: self.opened, since: Instant::now(), is_heartbeat });
        Ok(())
    }
}

//! Runs, work units, leases and the spool: the only state that tasks share.
//!
//! A unit's writes and its "done" mark commit together, behind [`Ledger::fence`]. So a crash at
//! any moment leaves each unit either done or untouched, and a task that lost its claim can no
//! longer write.

mod announcements;
mod blocks;
mod books;
mod causes;
mod files;
mod history;
mod index;
mod leases;
mod rejects;
mod retention;
mod runs;
mod schema;
mod sheets;
mod spool;
mod units;
mod work;

pub use blocks::{Blocks, List};
pub use books::{Books, FeedState, Identity, LastDelivery, Report, RollupState, from_json, to_json};
pub use causes::{Bookmark, Cause};
pub use history::{Run, between, instant};
pub use index::{IndexReject, IndexState};
pub use leases::{Activity, Peer};
pub use rejects::{Stage, refused_keys};
pub use retention::DETAILED_RUNS;
pub use runs::{Registration, RunSummary, Share, Turn};
pub use schema::{exists, migrate};
pub use sheets::Sheets;
pub use spool::Spool;
pub use units::{Claim, Done, Look, NewUnit, UnitKind, commit};
pub use work::{Phase, ShardWork, TaskWork, Work};

use crate::db::Tx;
use crate::error::Result;
use crate::params;

/// One task's view of the ledger.
#[derive(Clone, Debug)]
pub struct Ledger {
    /// The feed's name.
    pub feed: String,
    /// The ledger's own key for the run, which unlike `RUN_ID` is unique across feeds.
    pub run: String,
    /// The random name of this process.
    pub holder: String,
    /// This task's index.
    pub task_index: u32,
}

/// Makes other transactions that lock the same name wait until this one ends.
pub async fn lock(tx: &mut Tx<'_>, name: &str) -> Result<()> {
    let upsert = tx.dialect().upsert("feedmill.locks", &["name"], &[]);
    tx.execute(&upsert, params![name]).await.map(drop)
}

/// The ledger's times, in milliseconds since 1970. They are for people; no lease depends on them.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

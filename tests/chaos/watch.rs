//! An app that reads the tables all the time, and a look at the ledger for aiming faults.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::photos;
use crate::support::{Bed, Session, Shop};

/// What a run is doing.
#[derive(Clone)]
pub struct Moment {
    pub run: String,
    /// The kind of its work units, or `start` and `end`.
    pub phase: String,
    /// A task that does that work.
    pub worker: Option<usize>,
}

#[derive(Default)]
pub struct Watch {
    /// Of the newest run in the ledger.
    moment: Mutex<Option<Moment>>,
    is_over: AtomicBool,
}

/// Ends the watch when dropped, so also when the test fails.
pub struct Ending<'a>(pub &'a Watch);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::SeqCst);
    }
}

impl Watch {
    pub fn moment(&self, run: &str) -> Moment {
        let known = self.moment.lock().unwrap().clone().filter(|moment| moment.run == run);
        known.unwrap_or_else(|| Moment { run: run.into(), phase: "start".into(), worker: None })
    }

    /// Gives each state of the tables that it saw, in order, and how often it looked.
    pub fn keep(&self, bed: &Bed) -> (Vec<Vec<String>>, usize) {
        let (mut session, mut states, mut looks) = (bed.db.session(), Vec::new(), 0);
        while !self.is_over.load(Ordering::SeqCst) {
            // A schema that changes under it, or a frozen writer, may fail a read but must not falsify one.
            if let Ok(state) = Shop::snapshot(&mut session) {
                states.push(state);
                states.dedup();
                looks += 1;
            }
            if looks % 4 == 0 {
                photos::check(&mut session, bed.folder()).unwrap_or_default();
            }
            *self.moment.lock().unwrap() = look(&mut session);
            std::thread::sleep(Duration::from_millis(8));
        }
        (states, looks)
    }
}

fn look(session: &mut Session) -> Option<Moment> {
    let query = "SELECT r.id, u.kind, u.task_index, r.ended_at, \
                 (SELECT COUNT(*) FROM feedmill.units WHERE run = r.run AND kind = 'load') \
                 FROM feedmill.runs AS r LEFT JOIN feedmill.units AS u ON u.run = r.run AND u.ended_at IS NULL \
                 ORDER BY r.seq DESC, u.step, u.task_index IS NULL, u.kind LIMIT 1";
    let [run, kind, worker, ended, loads] = session.try_cells(query).ok()?.pop()?.try_into().unwrap();
    let phase = match kind.as_deref().filter(|_| ended.is_none()) {
        None => "end",
        // The reader loads its own chunks while it reads.
        Some("read") if loads? != "0" => "load",
        Some(kind) => kind,
    };
    Some(Moment { run: run?, phase: phase.into(), worker: worker.map(|index| index.parse().unwrap()) })
}

//! Shows that this task lives, and notices which others do not.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::task::{Task, held};
use crate::db::Mode;
use crate::error::Result;
use crate::ledger::{Activity, Ledger, Peer};

/// Beats start this fast, so that the reader soon knows the tasks that start with it.
const FIRST_PERIOD: Duration = Duration::from_millis(25);
const LONGEST_PERIOD: Duration = Duration::from_secs(1);
const MOST_DOUBLINGS: u32 = 6;

/// Beats until it is dropped.
pub async fn keep(task: &Task<'_>) {
    let longest = (task.config.lease / 5).min(LONGEST_PERIOD);
    let (mut period, mut watch, mut last) = (FIRST_PERIOD.min(longest), Watch::default(), Instant::now());
    for number in 1.. {
        match tokio::time::timeout(task.database.stall_limit(), beat(task, number)).await {
            Ok(Ok(peers)) => {
                let of_this_run = peers
                    .iter()
                    .filter(|peer| peer.run == task.ledger.run && peer.task_index != task.ledger.task_index);
                held(&task.dealer).peers = of_this_run.map(|peer| peer.task_index).collect();
                let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
                for peer in watch.silent(&peers, (elapsed, period), task.config.lease) {
                    if let Err(error) = evict(task, peer).await {
                        tracing::warn!("{error}");
                    }
                }
            }
            // The workers meet the same failure, and report it.
            Ok(Err(_)) => watch.still.clear(),
            Err(_) => {
                watch.still.clear();
                task.database.sever();
            }
        }
        period = period.mul_f32(1.5).min(longest);
        tokio::time::sleep(period).await;
    }
}

/// Gives the feed's other tasks.
async fn beat(task: &Task<'_>, number: u64) -> Result<Vec<Peer>> {
    let activity = Activity {
        bytes_read: task.progress.source.bytes_read.load(Ordering::Relaxed),
        bytes_total: task.progress.source.bytes_total.load(Ordering::Relaxed),
        records: task.progress.records.load(Ordering::Relaxed),
    };
    let mut tx = task.database.begin(Mode::Heartbeat).await?;
    task.ledger.beat(&mut tx, number, &activity).await?;
    let mut peers = task.ledger.peers(&mut tx).await?;
    tx.commit().await?;
    peers.retain(|peer| peer.holder != task.ledger.holder);
    Ok(peers)
}

async fn evict(task: &Task<'_>, peer: &Peer) -> Result<()> {
    let whose = if peer.run == task.ledger.run { "this" } else { "another" };
    tracing::warn!("task {} of {whose} run has been silent for a whole lease, and loses its claims", peer.task_index);
    let mut tx = task.database.begin(Mode::Heartbeat).await?;
    Ledger::evict(&mut tx, &peer.holder).await?;
    tx.commit().await
}

/// Judges the other tasks by their beats. No two clocks are compared.
#[derive(Default)]
struct Watch {
    /// Per task, its last beat and for how long that has stood still.
    still: HashMap<String, (u64, Duration)>,
    taken_for_dead: HashSet<String>,
    /// Each task that comes back doubles the lease. Otherwise tasks on a machine that is too slow
    /// for it would take the reading from each other for ever.
    doublings: u32,
}

impl Watch {
    /// Adds the time `elapsed` since a look that was due again after `period`, and gives the tasks
    /// that have been still for a whole lease.
    fn silent<'p>(
        &mut self,
        peers: &'p [Peer],
        (elapsed, period): (Duration, Duration),
        lease: Duration,
    ) -> Vec<&'p Peer> {
        // Time in which this task could not write proves nothing: the others could not either.
        let watched = elapsed.min(period * 2);
        let (before, mut silent) = (std::mem::take(&mut self.still), Vec::new());
        for peer in peers {
            let still = before.get(&peer.holder).filter(|(beat, _)| *beat == peer.beat);
            let still = still.map_or(Duration::ZERO, |(_, still)| *still + watched);
            self.still.insert(peer.holder.clone(), (peer.beat, still));
            if still.is_zero() && self.taken_for_dead.remove(&peer.holder) {
                self.doublings = (self.doublings + 1).min(MOST_DOUBLINGS);
            } else if still >= lease * (1 << self.doublings) {
                self.taken_for_dead.insert(peer.holder.clone());
                silent.push(peer);
            }
        }
        silent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_silent_only_after_a_whole_watched_lease_without_a_beat() {
        let (mut watch, second) = (Watch::default(), Duration::from_secs(1));
        let mut is_silent = |beat| {
            let peer = Peer { holder: "a".into(), run: "r".into(), task_index: 1, beat };
            !watch.silent(&[peer], (second, second), 2 * second).is_empty()
        };
        assert_eq!([7, 7, 8, 8, 8].map(&mut is_silent), [false, false, false, false, true]);
        // It came back, so now it has twice as long.
        assert_eq!([9; 5].map(&mut is_silent), [false, false, false, false, true]);
    }

    #[test]
    fn time_in_which_the_watcher_could_not_write_does_not_count() {
        let (mut watch, second) = (Watch::default(), Duration::from_secs(1));
        let peers = [Peer { holder: "a".into(), run: "r".into(), task_index: 1, beat: 7 }];
        let mut is_silent = |seconds| !watch.silent(&peers, (second * seconds, second), 5 * second).is_empty();
        assert_eq!([1, 600, 1, 1, 1].map(&mut is_silent), [false, false, false, false, true]);
    }
}

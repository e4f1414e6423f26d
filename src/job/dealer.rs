//! Which task loads which chunk.

use std::time::Duration;

/// Deals chunks in turn to the tasks that have shown up.
///
/// The reader's own chunks skip the spool. While the database is what holds loading up, spooling
/// only adds to its work, so the reader keeps every other round to itself. While the tasks are,
/// the reader has the most to do, and passes its turn unless chunks are waiting for the others.
#[derive(Default)]
pub struct Dealer {
    /// The indexes of the run's other live tasks.
    pub peers: Vec<u32>,
    /// How many dealt chunks were waiting for a task, when last seen.
    pub unclaimed: u64,
    computing: Duration,
    loading: Duration,
}

impl Dealer {
    /// Notes how long the reader's task took to load a chunk, and how much of that was its own work.
    pub fn observe(&mut self, computing: Duration, loading: Duration) {
        self.computing += computing;
        self.loading += loading;
    }

    /// The peer that gets the chunk with this number, from 1; `None` for the reader's own task.
    pub fn task_for(&self, chunk: u64) -> Option<u32> {
        let (peers, place) = (self.peers.len(), chunk as usize - 1);
        let (round, turn) = (place / (peers + 1), place % (peers + 1));
        match turn.checked_sub(1) {
            Some(_) if round % 2 == 1 && self.computing < self.loading / 2 => None,
            Some(peer) => Some(self.peers[peer]),
            None if self.computing > self.loading / 2 && self.unclaimed < peers as u64 => {
                Some(self.peers[round % peers])
            }
            None => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deal(computing: u64, unclaimed: u64) -> [u32; 8] {
        let mut dealer = Dealer { peers: vec![4, 7], unclaimed, ..Dealer::default() };
        dealer.observe(Duration::from_secs(computing), Duration::from_secs(10));
        [1, 2, 3, 4, 5, 6, 7, 8].map(|chunk| dealer.task_for(chunk).unwrap_or_default())
    }

    #[test]
    fn peers_get_half_their_share_while_the_database_is_the_bottleneck() {
        assert_eq!(deal(2, 0), [0, 4, 7, 0, 0, 0, 0, 4]);
    }

    #[test]
    fn otherwise_the_reader_loads_only_while_its_peers_are_behind() {
        assert_eq!(deal(8, 2), [0, 4, 7, 0, 4, 7, 0, 4]);
        assert_eq!(deal(8, 1), [4, 4, 7, 7, 4, 7, 4, 4]);
    }
}

//! Which task loads which chunk.

use std::time::Duration;

/// Deals chunks in turn to the tasks that have shown up.
///
/// The reader's own chunks skip the spool. While the database is what holds loading up, spooling
/// only adds to its work, so the reader keeps every other round to itself.
#[derive(Default)]
pub struct Dealer {
    /// The indexes of the run's other live tasks.
    pub peers: Vec<u32>,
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
        let (tasks, place) = (self.peers.len() + 1, chunk as usize - 1);
        let is_kept = place / tasks % 2 == 1 && self.computing < self.loading / 2;
        self.peers.get((place % tasks).checked_sub(1)?).copied().filter(|_| !is_kept)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_get_half_their_share_while_the_database_is_the_bottleneck() {
        let deal = |computing| {
            let mut dealer = Dealer { peers: vec![4, 7], ..Dealer::default() };
            dealer.observe(Duration::from_secs(computing), Duration::from_secs(10));
            [1, 2, 3, 4, 5, 6, 7, 8].map(|chunk| dealer.task_for(chunk).unwrap_or_default())
        };
        assert_eq!(deal(8), [0, 4, 7, 0, 4, 7, 0, 4]);
        assert_eq!(deal(2), [0, 4, 7, 0, 0, 0, 0, 4]);
    }
}

//! Which task loads which chunk.

use std::time::Duration;

/// A spec is heavy if preparing a chunk takes this many times as long as packing it for the spool.
const HEAVY: f64 = 4.0;

/// Deals chunks in turn to the tasks that have shown up.
///
/// The reader's own chunks skip the spool. With a light spec and several cores it keeps the
/// database busy by itself, so it keeps every other round. With a heavy spec the reader has the
/// most to do, and passes its turn unless chunks are waiting for the others.
#[derive(Default)]
pub struct Dealer {
    /// The indexes of the run's other live tasks.
    pub peers: Vec<u32>,
    pub has_several_cores: bool,
    /// How many dealt chunks were waiting for a task, when last seen.
    pub unclaimed: u64,
    /// Normalizing, comparing and encoding, without the waits for the database.
    pub preparing: Pace,
    pub packing: Pace,
}

/// How long some work on chunks has taken in the reader's task.
#[derive(Default)]
pub struct Pace {
    time: Duration,
    bytes: usize,
}

impl Pace {
    pub fn add(&mut self, time: Duration, bytes: usize) {
        self.time += time;
        self.bytes += bytes;
    }

    fn per_byte(&self) -> Option<f64> {
        (self.bytes > 0).then(|| self.time.as_secs_f64() / self.bytes as f64)
    }
}

impl Dealer {
    /// The peer that gets the chunk with this number, from 1; `None` for the reader's own task.
    pub fn task_for(&self, chunk: u64) -> Option<u32> {
        let (peers, place) = (self.peers.len(), chunk as usize - 1);
        let (round, turn) = (place / (peers + 1), place % (peers + 1));
        let paces = self.preparing.per_byte().zip(self.packing.per_byte());
        let is_heavy = paces.map(|(preparing, packing)| preparing > HEAVY * packing);
        match (turn.checked_sub(1), is_heavy) {
            (Some(_), Some(false)) if round % 2 == 1 && self.has_several_cores => None,
            (Some(peer), _) => Some(self.peers[peer]),
            (None, Some(true)) if self.unclaimed < peers as u64 => Some(self.peers[round % peers]),
            (None, _) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deal(preparing: u64, unclaimed: u64, has_several_cores: bool) -> [u32; 8] {
        let mut dealer = Dealer { peers: vec![4, 7], unclaimed, has_several_cores, ..Dealer::default() };
        dealer.preparing.add(Duration::from_secs(preparing), 100);
        dealer.packing.add(Duration::from_secs(2), 200);
        [1, 2, 3, 4, 5, 6, 7, 8].map(|chunk| dealer.task_for(chunk).unwrap_or_default())
    }

    #[test]
    fn peers_get_half_their_share_of_a_light_spec_unless_the_reader_has_one_core() {
        assert_eq!(deal(2, 0, true), [0, 4, 7, 0, 0, 0, 0, 4]);
        assert_eq!(deal(2, 0, false), [0, 4, 7, 0, 4, 7, 0, 4]);
    }

    #[test]
    fn with_a_heavy_one_the_reader_loads_only_while_its_peers_are_behind() {
        assert_eq!(deal(8, 2, true), [0, 4, 7, 0, 4, 7, 0, 4]);
        assert_eq!(deal(8, 1, true), [4, 4, 7, 7, 4, 7, 4, 4]);
    }
}

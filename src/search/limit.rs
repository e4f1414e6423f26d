//! How many bulk requests are open at once: it climbs by one and falls by half.

use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use tokio::sync::Notify;

/// With two, the server works on one request while the other travels.
const BUSY: u32 = 2;
const MOST: u32 = 8;
/// The time of a smaller request says little about the server's load.
const LEAST_TELLING_BYTES: usize = 256 << 10;

/// Lets requests start while the server keeps up.
#[derive(Debug, Default)]
pub struct Limiter {
    window: Mutex<Window>,
    freed: Notify,
}

#[derive(Debug)]
struct Window {
    limit: u32,
    open: u32,
    /// Counts the falls, so that requests which were open together cause only one.
    era: u32,
    /// The good answers since the limit changed.
    good: u32,
    /// A moving mean of the seconds per byte.
    usual: Option<f64>,
}

impl Default for Window {
    fn default() -> Self {
        Self { limit: BUSY + 1, open: 0, era: 0, good: 0, usual: None }
    }
}

/// How the server took a request.
#[derive(Clone, Copy, Debug)]
enum Signal {
    /// It was overloaded, or silent.
    Pushback,
    /// It answered, in so many seconds per byte if the request was large enough to tell.
    Answer(Option<f64>),
}

impl Window {
    fn observe(&mut self, era: u32, signal: Signal) {
        let least = match signal {
            Signal::Pushback => Some(1),
            Signal::Answer(None) => None,
            Signal::Answer(Some(pace)) => {
                let usual = self.usual.unwrap_or(pace);
                self.usual = Some(0.9 * usual + 0.1 * pace);
                (pace > 2.5 * usual).then_some(BUSY.min(self.limit))
            }
        };
        match least {
            _ if era != self.era => {}
            Some(least) => (self.limit, self.good, self.era) = ((self.limit / 2).max(least), 0, era + 1),
            // A limit that is not reached has not been tried.
            None if self.open < self.limit => {}
            None if self.good + 1 < self.limit => self.good += 1,
            None => (self.limit, self.good) = ((self.limit + 1).min(MOST), 0),
        }
    }
}

/// The right to have one request open.
pub struct Permit<'a> {
    limiter: &'a Limiter,
    era: u32,
    since: Instant,
}

impl Limiter {
    pub async fn acquire(&self) -> Permit<'_> {
        loop {
            let freed = self.freed.notified();
            {
                let mut window = self.window();
                if window.open < window.limit {
                    window.open += 1;
                    return Permit { limiter: self, era: window.era, since: Instant::now() };
                }
            }
            freed.await;
        }
    }

    fn window(&self) -> MutexGuard<'_, Window> {
        self.window.lock().expect("no panic holds the window")
    }
}

impl Permit<'_> {
    /// Ends a request of so many bytes.
    pub fn release(self, bytes: usize, is_pushback: bool) {
        let pace = (bytes >= LEAST_TELLING_BYTES).then(|| self.since.elapsed().as_secs_f64() / bytes as f64);
        self.limiter.window().observe(self.era, if is_pushback { Signal::Pushback } else { Signal::Answer(pace) });
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.limiter.window().open -= 1;
        self.limiter.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::Signal::{Answer, Pushback};
    use super::*;

    #[test]
    fn the_limit_halves_under_pressure_and_climbs_back() {
        let (usual, slow) = (Answer(Some(1.0)), Answer(Some(9.0)));
        let cases: [(u32, &[Signal], u32); 7] = [
            (8, &[Pushback], 4),
            (2, &[Pushback, Pushback], 1),
            (8, &[usual, slow], 4),
            (3, &[usual, slow], BUSY),
            (1, &[usual, usual, usual], 3),
            (1, &[Answer(None)], 2),
            (MOST, &[usual; 20], MOST),
        ];
        for (limit, signals, expected) in cases {
            let mut window = Window { limit, open: MOST, ..Window::default() };
            signals.iter().for_each(|signal| window.observe(window.era, *signal));
            assert_eq!(window.limit, expected, "from {limit} after {signals:?}");
        }
    }

    #[test]
    fn requests_that_fail_together_halve_it_once() {
        let mut window = Window { limit: 8, ..Window::default() };
        (0..8).for_each(|_| window.observe(0, Pushback));
        assert_eq!(window.limit, 4);
    }
}

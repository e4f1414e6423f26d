//! How hard one server is pressed.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

/// The requests that one worker has open to one server.
pub struct Host {
    most: usize,
    /// Halves when the server pushes back, and climbs by one for each round of answers.
    limit: Cell<f64>,
    open: Cell<usize>,
    freed: Notify,
    paused_until: Cell<Instant>,
    /// When the limit was last halved. Requests that began before then cannot halve it again.
    halved_at: Cell<Instant>,
    failing_since: Cell<Option<Instant>>,
}

/// An open request.
pub(super) struct Visit<'h> {
    host: &'h Host,
    began: Instant,
}

impl Host {
    /// A server that may have `most` requests open.
    pub fn new(most: usize) -> Self {
        let now = Instant::now();
        let (limit, paused_until, halved_at) = (Cell::new(most as f64), Cell::new(now), Cell::new(now));
        Self {
            most,
            limit,
            open: Cell::new(0),
            freed: Notify::new(),
            paused_until,
            halved_at,
            failing_since: Cell::new(None),
        }
    }

    /// Waits until the server may be asked. `None` once it has done nothing but fail for all of `patience`.
    pub(super) async fn visit(&self, patience: Duration) -> Option<Visit<'_>> {
        loop {
            let now = Instant::now();
            if self.failing_since.get().is_some_and(|since| now - since > patience) {
                self.freed.notify_one();
                return None;
            } else if now < self.paused_until.get() {
                tokio::time::sleep_until(self.paused_until.get()).await;
            } else if self.open.get() < self.limit.get() as usize {
                self.open.set(self.open.get() + 1);
                return Some(Visit { host: self, began: now });
            } else {
                self.freed.notified().await;
            }
        }
    }
}

impl Visit<'_> {
    /// The server gave a final answer, good or bad.
    pub fn answered(self) {
        let (host, limit) = (self.host, self.host.limit.get());
        host.failing_since.set(None);
        host.limit.set((limit + 1.0 / limit).min(host.most as f64));
        host.freed.notify_one();
    }

    /// The request failed. With a `pause`, the server asked for less.
    pub fn failed(self, pause: Option<Duration>) {
        let (host, now) = (self.host, Instant::now());
        host.failing_since.set(host.failing_since.get().or(Some(now)));
        let Some(pause) = pause else { return };
        host.paused_until.set(host.paused_until.get().max(now + pause));
        if self.began >= host.halved_at.get() {
            host.limit.set((host.limit.get().min(host.open.get() as f64) / 2.0).max(1.0));
            host.halved_at.set(now);
        }
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.host.open.set(self.host.open.get() - 1);
        self.host.freed.notify_one();
    }
}

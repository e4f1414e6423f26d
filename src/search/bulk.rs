//! Sending changes until each one has an outcome.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use elasticsearch::http::Method;
use serde::Deserialize;

use super::changes::{Changes, Item};
use super::refusal::{Outcome, Refusal, too_large};
use super::server::{Server, write_alias};
use crate::error::{Error, Result};
use crate::model::Problem;

/// The largest request of more than one document, until the server asks for less.
pub(super) const MOST_BYTES: usize = 4 << 20;

/// What became of some changes. All that it does not mention were accepted.
#[derive(Debug, Default)]
pub struct Written {
    /// The refused documents.
    pub rejected: Vec<Rejected>,
    /// How many writes met a later version.
    pub superseded: u64,
    /// Whether the index no longer exists, so that the rest was not sent.
    pub is_gone: bool,
}

/// A document that the server will never take.
#[derive(Debug)]
pub struct Rejected {
    /// Its place among the changes.
    pub place: usize,
    /// Its id.
    pub id: String,
    /// Why.
    pub problem: Problem,
}

#[derive(Deserialize)]
struct Reply {
    items: Vec<Answer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Index(Refusal),
    Delete(Refusal),
}

impl Server {
    /// Applies changes to an index. Only what failed is sent again; after a lost reply that is the
    /// whole request, which versions make harmless.
    pub async fn write(&self, index: &str, changes: Changes) -> Result<Written> {
        let path = format!("{}/_bulk?require_alias=true&filter_path=items.*.status,items.*.error", write_alias(index));
        let (lines, items) = (Bytes::from(changes.lines), changes.items);
        let mut pending: VecDeque<usize> = (0..items.len()).collect();
        let (mut written, mut backoff, mut room) = (Written::default(), self.patience.backoff(), usize::MAX);
        while !pending.is_empty() && !written.is_gone {
            let permit = self.limiter.acquire().await;
            let (batch, body) = take(&mut pending, &items, &lines, room.min(self.most_bytes.load(Relaxed)));
            let size = body.len();
            let reply = super::outside("index_bulk", self.client.send::<Reply>(Method::Post, &path, Some(body))).await;
            let (again, failure) = match reply {
                Ok(Ok(reply)) if reply.items.len() == batch.len() => self.settle(&batch, reply, &mut written),
                Ok(Err(refusal)) if refusal.status == 413 => {
                    if let [only] = batch[..] {
                        written.rejected.push(Rejected { place: only, id: String::new(), problem: too_large() });
                    } else {
                        self.most_bytes.fetch_min(size / 2, Relaxed);
                        batch.into_iter().rev().for_each(|place| pending.push_front(place));
                    }
                    continue;
                }
                Ok(Err(refusal)) if refusal.is_gone() => return Ok(Written { is_gone: true, ..written }),
                Ok(Err(refusal)) => (batch.clone(), Some(self.client.refused(&refusal))),
                Ok(Ok(_)) => (batch.clone(), Some(self.client.garbled())),
                Err(error) => (batch.clone(), Some(error)),
            };
            permit.release(size, failure.is_some());
            // A request may be too large to finish in time, and some proxies hang up instead of saying 413.
            if again.len() == batch.len() {
                room = size / 2;
            } else {
                (room, backoff) = (room.saturating_mul(2).max(size), self.patience.backoff());
            }
            again.into_iter().rev().for_each(|place| pending.push_front(place));
            if let Some(failure) = failure {
                backoff.wait(failure).await?;
            }
        }
        for rejected in &mut written.rejected {
            rejected.id = serde_json::from_slice(&lines[items[rejected.place].id.clone()]).unwrap_or_default();
        }
        Ok(written)
    }

    /// Notes each item's outcome, and returns those that failed, with the first one's cause.
    fn settle(&self, batch: &[usize], reply: Reply, written: &mut Written) -> (Vec<usize>, Option<Error>) {
        let (mut again, mut failure) = (Vec::new(), None);
        for (&place, answer) in batch.iter().zip(&reply.items) {
            let (Answer::Index(item) | Answer::Delete(item)) = answer;
            match (item.outcome(), answer) {
                (Outcome::Accepted, _) | (Outcome::Superseded, Answer::Delete(_)) => {}
                (Outcome::Superseded, Answer::Index(_)) => written.superseded += 1,
                (Outcome::Gone, _) => written.is_gone = true,
                (Outcome::Rejected(problem), Answer::Index(_)) => {
                    written.rejected.push(Rejected { place, id: String::new(), problem })
                }
                (Outcome::Failed, _) | (Outcome::Rejected(_), Answer::Delete(_)) => {
                    failure.get_or_insert_with(|| self.client.refused(item));
                    again.push(place);
                }
            }
        }
        (again, failure)
    }
}

/// Takes as many pending items as fit into `room` bytes, but at least one, and makes their body.
fn take(pending: &mut VecDeque<usize>, items: &[Item], lines: &Bytes, room: usize) -> (Vec<usize>, Bytes) {
    let mut size = 0;
    let fitting = pending.iter().take_while(|&&place| {
        size += items[place].lines.len();
        size <= room
    });
    let count = fitting.count().max(1);
    let batch: Vec<usize> = pending.drain(..count).collect();
    let (first, last) = (batch[0], batch[count - 1]);
    let body = if last - first + 1 == count {
        lines.slice(items[first].lines.start..items[last].lines.end)
    } else {
        batch.iter().map(|&place| &lines[items[place].lines.clone()]).collect::<Vec<_>>().concat().into()
    };
    (batch, body)
}

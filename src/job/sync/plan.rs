//! The plan unit: chooses between syncing the queue and a rebuild, and readies the index.

use super::send::Order;
use super::{Unit, queue};
use crate::error::Result;
use crate::human::count;
use crate::job::survey::load_manifest;
use crate::job::task::Task;
use crate::ledger::{self, Books, Claim, Done, IndexReject, IndexState, NewUnit, UnitKind};
use crate::search::Found;

/// So many deleted indexes are still looked for, since a frozen task may make one late.
const WATCHED_NAMES: usize = 4;
/// So many stamps stay known, since a frozen task may write an old one late.
const KNOWN_STAMPS: usize = 16;
/// A smaller unit costs more in the ledger than sharing it saves.
const LEAST_UNIT: u64 = 500;

pub async fn run(task: &Task<'_>, claim: &Claim) -> Result<()> {
    let unit = Unit::new(task, claim).await?;
    let (feed, definition, mut books) = (unit.feed, &unit.documents.definition, unit.books().await?);
    let found = unit.engine.inspect(&definition.alias, &books.feed.index.names()).await?;
    let (reason, mut manifest) = (unit.reason_to_rebuild(&books, &found), None);
    if let Some(reason) = reason {
        unit.start_index(&mut books, reason, &found);
        if books.feed.later_entries() > 0 {
            manifest = Some(load_manifest(task, &books.feed).await?);
        }
    }
    let (state, stamp) = (&mut books.feed.index, books.feed.publish_id.clone());
    review_retired(state, feed, &found);

    // The name and the stamp are in the ledger before the server hears of them.
    let mut tx = task.fenced(claim).await?;
    let owed = match reason {
        Some(_) => {
            let workers = task.workers as u64 * u64::from(task.config.task_count);
            let size = books.feed.documents.div_ceil(workers).max(LEAST_UNIT).min(task.config.chunk_records as u64);
            IndexReject::clear(&mut tx, feed).await?;
            queue::refill(&mut tx, feed, books.feed.publish, manifest, size).await?
        }
        None => queue::settle(&mut tx, feed).await?,
    };
    let name = state.name.clone().expect("there is an index, or a reason to make one");
    let own = found.iter().find(|index| index.name == name);
    if (own.is_none() || !owed.is_empty()) && !state.stamps.contains(&stamp) {
        state.stamps.insert(0, stamp.clone());
        state.stamps.truncate(KNOWN_STAMPS);
    }
    let is_serving = |index: &Found| index.is_aliased || Some(&index.name) == state.serving.as_ref();
    let abandoned: Vec<_> =
        found.iter().filter(|index| state.retired.contains(&index.name) && !is_serving(index)).collect();
    task.ledger.save(&mut tx, &books).await?;
    ledger::commit(tx, "index_record").await?;

    for index in abandoned {
        unit.engine.delete(&index.name).await?;
    }
    match own {
        None => unit.engine.create(&name, definition, &stamp, books.feed.documents).await?,
        Some(own) if owed.is_empty() || own.stamp.as_ref() == Some(&stamp) => {}
        Some(_) => unit.engine.stamp(&name, definition, &stamp).await?,
    }

    let sync = |(turn, &(block, size)): (u32, &queue::Owed)| {
        let order = Order { index: name.clone(), publish: books.feed.publish, block };
        NewUnit { shard: turn % task.config.task_count, size, ..NewUnit::new(UnitKind::Sync, ledger::to_json(&order)) }
    };
    let next = (0..).zip(&owed).map(sync).chain([NewUnit::new(UnitKind::Close, [])]).collect();
    let mut tx = task.fenced(claim).await?;
    if !std::mem::replace(&mut books.feed.index.is_made, true) {
        task.ledger.save(&mut tx, &books).await?;
    }
    task.ledger.complete(tx, claim, Done { next, ..Done::default() }).await
}

impl Unit<'_> {
    fn reason_to_rebuild(&self, books: &Books, found: &[Found]) -> Option<&'static str> {
        let state = &books.feed.index;
        let own = found.iter().find(|index| Some(&index.name) == state.name.as_ref());
        match own {
            _ if state.name.is_none() => Some("the feed has none yet"),
            _ if state.shape.is_none() => Some("the old one cannot be brought up to date"),
            _ if state.shape != Some(self.shape()) => Some("its definition has changed"),
            _ if self.task.options.reindex && state.is_made => Some("--reindex asks for it"),
            None => state.is_made.then_some("the old one is gone"),
            Some(own) if !own.is_writable => Some("the old one can no longer be written to"),
            Some(own) => (own.stamp.as_ref().is_some_and(|stamp| !state.stamps.contains(stamp)))
                .then_some("the old one holds a publish that the database does not know, as after a restore"),
        }
    }

    fn start_index(&self, books: &mut Books, reason: &str, found: &[Found]) {
        let (alias, old) = (&self.documents.definition.alias, std::mem::take(&mut books.feed.index));
        let name = self.engine.new_name(alias);
        tracing::info!(index = name, "building an index of {} documents: {reason}", count(books.feed.documents));
        for other in found.iter().filter(|index| index.is_aliased && index.feed.is_none()) {
            tracing::warn!(
                "the alias {alias} also points at {}, which feedmill did not make and leaves alone",
                other.name
            );
        }
        books.run.is_rebuilt |= old.is_made;
        let retired = old.retired.into_iter().chain(old.name).collect();
        books.feed.index = IndexState {
            name: Some(name),
            shape: Some(self.shape()),
            serving: old.serving,
            retired,
            ..IndexState::default()
        };
    }

    /// Stands for the documents' form and the kind of engine.
    fn shape(&self) -> u64 {
        self.documents.definition.digest ^ u64::from(self.task.config.search.is_some())
    }
}

/// Retires what was made for this feed but is unknown to the ledger, as after a restore, and
/// forgets names that are long gone.
fn review_retired(state: &mut IndexState, feed: &str, found: &[Found]) {
    for index in found.iter().filter(|index| index.feed.as_deref() == Some(feed)) {
        if !state.names().contains(&index.name.as_str()) {
            state.retired.push(index.name.clone());
        }
    }
    let watched = state.retired.split_off(state.retired.len().saturating_sub(WATCHED_NAMES));
    state.retired.retain(|name| found.iter().any(|index| index.name == *name));
    state.retired.extend(watched);
}

//! The close unit: checks that the index holds the tables, and only then gives it the alias.

use super::Unit;
use crate::db::{Dialect, Mode};
use crate::error::{Error, Result};
use crate::human::count;
use crate::job::task::Task;
use crate::ledger::{self, Books, Claim, Done, IndexReject, NewUnit, UnitKind};
use crate::search::{Changes, Engine, Found, Local};

/// Removals per request.
const SWEPT_AT_ONCE: usize = 10_000;

pub async fn run(task: &Task<'_>, claim: &Claim) -> Result<()> {
    let unit = Unit::new(task, claim).await?;
    let mut books = unit.books().await?;
    let state = books.feed.index.clone();
    let found = unit.engine.inspect(&unit.documents.definition.alias, &state.names()).await?;
    let Some(own) = found.iter().find(|index| Some(&index.name) == state.name.as_ref() && index.is_writable) else {
        return unit.start_again(books, "was deleted").await;
    };
    if state.shape.is_none() {
        return unit.start_again(books, "holds documents of a version that no publish wrote").await;
    }

    unit.judge_rejects(&mut books).await?;
    let expected = books.feed.documents.saturating_sub(books.run.index_rejected);
    let mut counted = unit.engine.count(&own.name).await?;
    if counted > Some(expected) && books.run.index_rejected > 0 {
        unit.remove_rejected(&own.name, books.feed.publish).await?;
        counted = unit.engine.count(&own.name).await?;
    }
    if counted != Some(expected) {
        let flaw = format!("holds {} documents instead of {}", count(counted.unwrap_or_default()), count(expected));
        return unit.start_again(books, &flaw).await;
    }

    let retired = found.iter().map(|index| &index.name).filter(|name| state.retired.contains(name));
    unit.serve(own, &retired.map(String::as_str).collect::<Vec<_>>()).await?;
    (books.feed.index.serving, books.feed.index.queued) = (state.name, 0);
    let mut tx = task.fenced(claim).await?;
    task.ledger.save(&mut tx, &books).await?;
    task.ledger.complete(tx, claim, Done::default()).await
}

impl Unit<'_> {
    /// Has the index rebuilt: by this run, unless it has tried that already.
    async fn start_again(&self, mut books: Books, flaw: &str) -> Result<()> {
        let (task, name) = (self.task, books.feed.index.name.clone().unwrap_or_default());
        books.feed.index.shape = None;
        let mut tx = task.fenced(self.claim).await?;
        task.ledger.save(&mut tx, &books).await?;
        if !books.run.is_rebuilt {
            tracing::warn!("the index {name} {flaw}");
            let next = vec![NewUnit::new(UnitKind::Plan, [])];
            return task.ledger.complete(tx, self.claim, Done { next, ..Done::default() }).await;
        }
        ledger::commit(tx, "index_flaw").await?;
        let ids = if self.documents.is_by_key() { "" } else { "no two rows have the same search.id, and that " };
        Err(Error::setup(format!("the index {name}, which this run built, {flaw}"))
            .advise(format!("Check that {ids}nothing else writes to it. The next run builds it again.")))
    }

    /// Reports the rows that have no document, and fails if they are too many.
    async fn judge_rejects(&self, books: &mut Books) -> Result<()> {
        let (task, documents, guard) = (self.task, books.feed.documents, self.task.spec.guards.max_rejected);
        let mut tx = task.fenced(self.claim).await?;
        let rejected = IndexReject::count(&mut tx, self.feed).await?;
        if rejected == 0 && books.run.index_rejected == 0 {
            return tx.rollback().await;
        }
        books.run.index_rejected = rejected;
        task.ledger.list_index_rejects(&mut tx).await?;
        task.ledger.save(&mut tx, books).await?;
        let typical = IndexReject::typical(&mut tx, self.feed).await?;
        ledger::commit(tx, "index_rejects").await?;

        let Some(typical) = typical else { return Ok(()) };
        let refused = format!("the index refused {} of {} documents", count(rejected), count(documents));
        if rejected < documents && rejected <= guard.of(documents) {
            tracing::warn!("{refused}, such as {typical}");
            return Ok(());
        }
        Err(Error::setup(format!("{refused}, and max_rejected is {guard}. The most common cause: {typical}")).advise(format!(
            "The tables hold the delivery. `feedmill rejects {}` lists them all; a change under `search`, or --reindex, \
             sends them again.",
            self.feed
        )))
    }

    /// An outdated document stays until the guard has passed, so that a mapping conflict cannot empty a live index.
    async fn remove_rejected(&self, index: &str, publish: u64) -> Result<()> {
        let mut tx = self.task.database.begin(Mode::Read).await?;
        let ids = IndexReject::ids(&mut tx, self.feed).await?;
        tx.commit().await?;
        for ids in ids.chunks(SWEPT_AT_ONCE) {
            let mut changes = Changes::new(publish, 0);
            ids.iter().for_each(|id| changes.remove(id));
            self.write(index, changes).await?;
        }
        Ok(())
    }

    /// Leaves `own` as the feed's only index, behind the alias.
    async fn serve(&self, own: &Found, retired: &[&str]) -> Result<()> {
        let (definition, database) = (&self.documents.definition, &self.task.database);
        if own.is_aliased {
            for name in retired {
                self.engine.delete(name).await?;
            }
            return Ok(());
        }
        // From before the feed had a server.
        if matches!(self.engine, Engine::Server(_)) && database.dialect() == Dialect::Sqlite {
            let local = Engine::Local(Local(database));
            for old in local.inspect(&definition.alias, &[]).await?.iter().filter(|old| old.feed == own.feed) {
                local.delete(&old.name).await?;
            }
        }
        self.engine.promote(own, definition, retired).await?;
        tracing::info!(index = own.name, "the new index has the alias {}", definition.alias);
        Ok(())
    }
}

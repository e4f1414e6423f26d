//! The publish unit: the guards, then one transaction that changes the tables and the manifest.

use super::load::Loaded;
use super::rollup;
use super::scan::Scanned;
use super::survey::{check_identity, identity};
use super::sync;
use super::task::Task;
use crate::config::random_token;
use crate::db::{Mode, Tx};
use crate::error::{Error, Kind, Result};
use crate::ledger::{self, Books, Claim, Done, LastDelivery, List, NewUnit, Stage, UnitKind};
use crate::manifest::{Block, Effect, Entry, Tally, breaches};
use crate::model::{Key, Reject};
use crate::tables::{Layout, Refusal, Staging};

/// Refusals that later records may still undo, on top of what the guard allows.
const SPARE_REFUSALS: u64 = 1000;

/// The units that follow once the tables hold the delivery.
pub fn sequel(task: &Task<'_>) -> Vec<NewUnit> {
    let index = task.syncer.as_ref().map(|_| NewUnit::new(UnitKind::Plan, []));
    rollup::units(task).chain(index).chain([NewUnit::new(UnitKind::Finish, [])]).collect()
}

pub async fn run(task: &Task<'_>, claim: &Claim) -> Result<()> {
    let scanned: Scanned = ledger::from_json(&claim.payload)?;
    let mut publish =
        Publish { task, claim, scanned, loaded: Loaded::default(), has_duplicates: false, tally: Tally::default() };
    if !publish.review().await? {
        return task.start_over(claim, "a loaded chunk is missing").await;
    }

    let (mut layout, attempt) = (task.inspect().await?, publish.scanned.attempt.clone());
    if attempt.is_adoptable && layout.can_adopt() {
        layout = change_schema(task, layout, |layout| &layout.lookup_changes).await?;
        match publish.adopt(&layout, &Staging::new(&layout, &task.spec.name, &attempt)).await {
            // A lookup's table has refused a value, and only a merge can tell whose it is.
            Err(error) if error.kind == Kind::Refused => {}
            adopted => return adopted,
        }
    }

    let layout = change_schema(task, layout, |layout| &layout.changes).await?;
    let staging = Staging::new(&layout, &task.spec.name, &attempt);
    match publish.merge(&layout, &staging, false).await {
        Err(error) if error.kind == Kind::Refused => {
            tracing::info!("the database refused a row ({}); finding every record that it refuses", error.message);
            let mut tx = task.database.begin(Mode::Write).await?;
            staging.index_by_record(&mut tx).await?;
            tx.commit().await?;
            publish.merge(&layout, &staging, true).await
        }
        merged => merged,
    }
}

/// In a short transaction of its own: it locks readers out, and MySQL would commit the merge.
async fn change_schema(task: &Task<'_>, layout: Layout, changes: fn(&Layout) -> &[String]) -> Result<Layout> {
    if changes(&layout).is_empty() {
        return Ok(layout);
    }
    let mut tx = task.database.begin(Mode::Write).await?;
    tx.lock_schema().await?;
    for change in changes(&Layout::inspect(&mut tx, task.spec).await?) {
        tx.execute(change, &[]).await?;
    }
    ledger::commit(tx, "schema").await?;
    task.inspect().await
}

/// Feeds that add to one table take turns, or both would add the same value.
async fn lock_lookups(tx: &mut Tx<'_>, layout: &Layout) -> Result<()> {
    for table in layout.growing_lookups().map(|table| &table.name).collect::<std::collections::BTreeSet<_>>() {
        ledger::lock(tx, &format!("table {table}")).await?;
    }
    Ok(())
}

struct Publish<'a> {
    task: &'a Task<'a>,
    claim: &'a Claim,
    scanned: Scanned,
    /// All load units' results together.
    loaded: Loaded,
    has_duplicates: bool,
    tally: Tally,
}

impl Publish<'_> {
    /// Strikes out the records that were not their key's last, adds up the rest and checks the
    /// guards. Doing so twice is harmless. False if a chunk is lost.
    async fn review(&mut self) -> Result<bool> {
        let (task, ledger) = (self.task, &self.task.ledger);
        let mut tx = task.fenced(self.claim).await?;
        let mut results = ledger.results(&mut tx, UnitKind::Load).await?;
        results.extend(ledger.results(&mut tx, UnitKind::Reload).await?);
        // A chunk that had to wait left nothing the first time.
        results.retain(|result| !result.is_empty());
        if results.len() as u64 != self.scanned.chunks {
            return tx.rollback().await.map(|()| false);
        }
        self.loaded.staged = vec![0; task.spec.children.len() + 1];
        for result in results {
            let chunk: Loaded = ledger::from_json(result.as_bytes())?;
            self.loaded.staged.iter_mut().zip(chunk.staged).for_each(|(sum, rows)| *sum += rows);
            self.loaded.is_unsettled |= chunk.is_unsettled;
        }

        let (duplicates, mut withdrawn) = (ledger.duplicates(&mut tx).await?, Vec::new());
        self.has_duplicates = !duplicates.is_empty();
        self.add_up(&mut tx, &duplicates, |entry| {
            withdrawn.extend((entry.effect == Effect::Rejected).then_some(entry.number));
            None
        })
        .await?;
        ledger.withdraw_rejects(&mut tx, &withdrawn).await?;
        let verdict = self.judge(&mut tx).await?;
        ledger::commit(tx, "review").await?;
        verdict.map(|()| true)
    }

    /// Tallies the staged entries, after `amend` has changed or dropped those at the sorted `numbers`.
    async fn add_up(
        &mut self,
        tx: &mut Tx<'_>,
        numbers: &[u32],
        mut amend: impl FnMut(Entry<'_>) -> Option<Entry<'_>>,
    ) -> Result<()> {
        let feed = &self.task.spec.name;
        let is_named = |entry: &Entry<'_>| numbers.binary_search(&entry.number).is_ok();
        let mut blocks = List::Staged.blocks(feed);
        self.tally = Tally::new(self.scanned.counts);
        while let Some((number, mut block)) = blocks.next(tx).await? {
            if !numbers.is_empty() && block.entries().any(|entry| is_named(&entry)) {
                block = Block::from_iter(
                    block.entries().filter_map(|entry| if is_named(&entry) { amend(entry) } else { Some(entry) }),
                );
                List::Staged.put(tx, feed, number, &block).await?;
            }
            block.entries().for_each(|entry| self.tally.add(&entry));
        }
        Ok(())
    }

    /// Reports the tally, and gives the guards' verdict on it.
    async fn judge(&self, tx: &mut Tx<'_>) -> Result<Result<()>> {
        let task = self.task;
        let mut books = task.ledger.books(tx).await?;
        books.run.counts = self.tally.counts;
        task.ledger.save(tx, &books).await?;
        let breaches = breaches(task.spec, &self.tally, &self.scanned.baseline, task.options.allow_deletes);
        let Some(breach) = breaches.into_iter().next() else { return Ok(Ok(())) };
        let example = task.ledger.first_reject(tx).await?.filter(|_| breach.is_about_rejects());
        let example = example.map(|reject| format!(". The first: {reject}")).unwrap_or_default();
        Ok(Err(Error { message: breach.error.message.clone() + &example, ..breach.error }))
    }

    async fn discard_duplicates(&self, tx: &mut Tx<'_>, staging: &Staging<'_>) -> Result<()> {
        if self.has_duplicates {
            let records = self.task.ledger.duplicates_query(tx);
            staging.discard(tx, &records).await?;
        }
        Ok(())
    }

    async fn adopt(&mut self, layout: &Layout, staging: &Staging<'_>) -> Result<()> {
        let database = &self.task.database;
        let mut tx = database.begin(Mode::Write).await?;
        self.discard_duplicates(&mut tx, staging).await?;
        ledger::commit(tx, "discard").await?;
        staging.build_keys(database).await?;
        let mut tx = database.begin(Mode::Write).await?;
        lock_lookups(&mut tx, layout).await?;
        staging.adopt(&mut tx).await?;
        self.commit(tx, layout, &[]).await
    }

    /// Applies staging at once, or `carefully`, so that single records may be refused.
    async fn merge(&mut self, layout: &Layout, staging: &Staging<'_>, carefully: bool) -> Result<()> {
        let task = self.task;
        let mut tx = task.database.begin(Mode::Write).await?;
        // In the same transaction as the merge, so that no crash can come between.
        if !self.scanned.attempt.is_adoptable && staging.count(&mut tx).await? != self.loaded.staged {
            tx.rollback().await?;
            return task.start_over(self.claim, "staging has lost rows").await;
        }
        self.discard_duplicates(&mut tx, staging).await?;
        lock_lookups(&mut tx, layout).await?;
        let limit =
            task.spec.guards.max_rejected.of(self.tally.counts.read) + self.tally.counts.deleted + SPARE_REFUSALS;
        let refusals = match carefully {
            false => staging.apply(&mut tx).await.map(|()| Vec::new())?,
            true => staging.apply_carefully(&mut tx, limit).await?,
        };
        self.commit(tx, layout, &refusals).await
    }

    /// Enters what `tx` did to the tables in the ledger, and commits both.
    async fn commit(&mut self, mut tx: Tx<'_>, layout: &Layout, refusals: &[Refusal]) -> Result<()> {
        let (task, ledger, feed) = (self.task, &self.task.ledger, &self.task.spec.name);
        let filled_children = layout.made().filled_children(&mut tx).await?;
        ledger::lock(&mut tx, "identities").await?;
        ledger.fence(&mut tx, self.claim).await?;
        check_identity(&mut tx, task.spec).await?;
        if !refusals.is_empty() {
            let rejects = self.strike_out(&mut tx, refusals).await?;
            let allows =
                breaches(task.spec, &self.tally, &self.scanned.baseline, task.options.allow_deletes).is_empty();
            if !allows {
                // The rows are undone, but the rejects must last to explain why.
                tx.rollback().await?;
                tx = task.fenced(self.claim).await?;
            }
            for (stage, rejects) in rejects {
                ledger.replace_rejects(&mut tx, stage, &rejects).await?;
            }
            if let Err(error) = self.judge(&mut tx).await? {
                return ledger::commit(tx, "refuse").await.and(Err(error));
            }
        }

        let mut books = ledger.books(&mut tx).await?;
        self.enter(&mut books, filled_children, refusals.is_empty());
        List::Manifest.append_staged(&mut tx, feed, books.feed.publish).await?;
        sync::enqueue(&mut tx, task.spec, &mut books.feed, self.tally.to_sync).await?;
        ledger.save(&mut tx, &books).await?;
        ledger.complete(tx, self.claim, Done { next: sequel(task), ..Done::default() }).await?;
        let counts = &self.tally.counts;
        tracing::info!(
            counts.inserted,
            counts.updated,
            counts.deleted,
            counts.rejected,
            "published to {}",
            layout.parent.name
        );
        Ok(())
    }

    /// Takes refused records out of the staged entries, and describes them.
    async fn strike_out(&mut self, tx: &mut Tx<'_>, refusals: &[Refusal]) -> Result<[(Stage, Vec<Reject>); 2]> {
        let numbers: Vec<u32> = refusals.iter().map(|refusal| refusal.number).collect();
        let (scanned, mut records, mut deletes) = (self.scanned.clone(), Vec::new(), Vec::new());
        self.add_up(tx, &numbers, |entry| {
            let problem = refusals[numbers.partition_point(|number| *number < entry.number)].problem.clone();
            let (key, record) = (Some(Key::from_encoded(entry.key).to_string()), entry.number.into());
            let mut reject = Reject { key, record, problem, ..Reject::default() };
            if entry.line > 0 {
                (reject.file, reject.line) = (scanned.file_of(entry.number).into(), entry.line.into());
            }
            let is_write = matches!(entry.effect, Effect::Inserted | Effect::Updated);
            let after = (entry.effect == Effect::Inserted && entry.before.has_row()).then(Default::default);
            if is_write { &mut records } else { &mut deletes }.push(reject);
            Some(Entry {
                after,
                effect: if is_write { Effect::Rejected } else { entry.effect },
                nulled: Vec::new(),
                ..entry
            })
        })
        .await?;
        Ok([(Stage::Table, records), (Stage::Delete, deletes)])
    }

    fn enter(&self, books: &mut Books, filled_children: Vec<String>, refused_nothing: bool) {
        let (task, tally, scanned, state) = (self.task, &self.tally, &self.scanned, &mut books.feed);
        state.publish += 1;
        state.publish_id = random_token();
        if tally.to_sync > 0 || tally.row_growth != 0 || state.salt != scanned.attempt.salt {
            state.changed_at = state.publish;
        }
        state.salt = scanned.attempt.salt;
        state.rows = state.rows.saturating_add_signed(tally.row_growth);
        state.documents = state.documents.saturating_add_signed(tally.document_growth);
        state.manifest_entries += tally.entries;
        if state.publish == 1 {
            (state.compacted_keys, state.compacted_at) = (tally.entries, 1);
        }
        state.filled_children = filled_children;
        state.identity = Some(identity(task.spec));
        let is_settled = refused_nothing && !self.loaded.is_unsettled && task.options.shard.is_none();
        let (run, facts, settled_under) =
            (task.ledger.run.clone(), scanned.facts.clone(), is_settled.then_some(scanned.conditions));
        state.last = Some(LastDelivery { run, facts, counts: tally.counts, settled_under });
        (books.run.counts, books.run.is_published) = (tally.counts, true);
    }
}

//! The rollup unit: one transaction makes one rollup's table equal to what the parent's rows give.

use std::sync::Arc;

use foldhash::HashSet;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::stopped;
use super::task::Task;
use crate::db::{Mode, Tx};
use crate::error::{Error, Result};
use crate::ledger::{self, Claim, Done, FeedState, List, NewUnit, RollupState, Sheets, UnitKind};
use crate::manifest::Presence;
use crate::model::Key;
use crate::rollups::{self, Compared, Frame, Piece, Plan};
use crate::spec::Rollup;
use crate::tables::Layout;

/// What says which rows the table holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Basis {
    /// The ledger's sheets.
    Ledger,
    /// The table itself, read back.
    Table,
    /// Nothing, so its rows are replaced.
    Nothing,
}

/// One unit for each rollup, dealt to the tasks in turn.
pub fn units(task: &Task<'_>) -> impl Iterator<Item = NewUnit> {
    let tasks = task.config.task_count;
    let unit = move |place: u32| NewUnit { shard: place % tasks, ..NewUnit::new(UnitKind::Rollup, place.to_string()) };
    (0..task.spec.rollups.len() as u32).map(unit)
}

pub async fn run(task: &Task<'_>, claim: &Claim) -> Result<()> {
    let rollup = &task.spec.rollups[ledger::from_json::<usize>(&claim.payload)?];
    let mut tx = task.database.begin(Mode::Read).await?;
    let (state, layout) = (task.ledger.books(&mut tx).await?.feed, Layout::inspect(&mut tx, task.spec).await?);
    let plan = Plan::inspect(&mut tx, task.spec, &layout, rollup).await?;
    tx.commit().await?;

    let (definition, salt, changed_at) = (plan.definition(), state.salt, state.changed_at);
    let known = state.rollups.get(&rollup.table.to_string()).copied();
    let standing = |rows| RollupState { definition, salt, changed_at, rows };
    if let Some(known) = known.filter(|known| *known == standing(known.rows) && plan.changes.is_empty())
        && count(task, &plan).await? == known.rows
    {
        return task.ledger.complete(task.fenced(claim).await?, claim, Done::default()).await;
    }

    let (mut frame, stored) = futures_util::try_join!(read(task, &plan, &layout, &state), count(task, &plan))?;
    frame.prepare(&plan);
    let bases: &[Basis] = match known {
        _ if stored == 0 || !plan.changes.is_empty() => &[Basis::Nothing],
        Some(known) if known.definition != definition => &[Basis::Nothing],
        Some(known) if known.salt == salt && known.rows == stored => &[Basis::Ledger, Basis::Table, Basis::Nothing],
        _ => &[Basis::Table, Basis::Nothing],
    };
    let update = Update { task, rollup, layout, frame: frame.into(), stored };
    if known.is_some() && !plan.changes.is_empty() {
        // Once the column is back, nothing else would show a retry that it is still empty.
        let mut tx = task.fenced(claim).await?;
        forget(task, &mut tx, |table| *table == rollup.table.to_string()).await?;
        ledger::commit(tx, "rollup_forget").await?;
    }
    update.change_schema(&plan).await?;
    for &basis in bases {
        let mut tx = task.database.begin(Mode::Write).await?;
        let written = update.write(&mut tx, basis).await;
        let Some(Written { rows, inserted, deleted }) =
            written.map_err(|error| error.context(format_args!("rollup {}", rollup.table)))?
        else {
            tracing::warn!("rollup {} holds other rows than expected, and is mended", rollup.table);
            tx.rollback().await?;
            continue;
        };
        task.ledger.fence(&mut tx, claim).await?;
        let mut books = task.ledger.books(&mut tx).await?;
        books.feed.rollups.insert(rollup.table.to_string(), standing(rows));
        task.ledger.save(&mut tx, &books).await?;
        task.ledger.complete(tx, claim, Done::default()).await?;
        tracing::info!(rows, inserted, deleted, "updated rollup {}", rollup.table);
        return Ok(());
    }
    Err(Error::bug(format!("rollup {} could not be replaced", rollup.table)))
}

/// Lets go of the rollups that the spec no longer has, behind the fence. Their tables stay.
pub async fn forget_dropped(task: &Task<'_>, tx: &mut Tx<'_>) -> Result<()> {
    forget(task, tx, |table| task.spec.rollups.iter().all(|rollup| rollup.table.to_string() != *table)).await
}

async fn forget(task: &Task<'_>, tx: &mut Tx<'_>, is_dropped: impl Fn(&String) -> bool) -> Result<()> {
    let mut books = task.ledger.books(tx).await?;
    for table in books.feed.rollups.keys().filter(|table| is_dropped(table)) {
        task.ledger.sheets(table).clear(tx).await?;
    }
    books.feed.rollups.retain(|table, _| !is_dropped(table));
    task.ledger.save(tx, &books).await
}

async fn count(task: &Task<'_>, plan: &Plan) -> Result<u64> {
    let mut tx = task.database.begin(Mode::Read).await?;
    let rows = plan.count(&mut tx).await?;
    tx.commit().await.map(|()| rows)
}

async fn read(task: &Task<'_>, plan: &Plan, layout: &Layout, state: &FeedState) -> Result<Frame> {
    let mut tx = task.database.begin(Mode::Read).await?;
    // Only the manifest can tell a mark of `on_missing` from a delivered value.
    let (mut blocks, mut hidden) = (List::Manifest.blocks(&task.spec.name), HashSet::default());
    while state.rows > state.documents
        && let Some((_, block)) = blocks.next(&mut tx).await?
    {
        for entry in block.entries().filter(|entry| entry.after.is_some()) {
            let digest = || layout.key_values(&Key::from_encoded(entry.key)).map(|key| Key::of(&key).digest());
            if entry.presence() == Presence::Hidden {
                hidden.extend(digest());
            } else if entry.before == Presence::Hidden {
                hidden.remove(&digest().unwrap_or_default());
            }
        }
    }
    let frame = Frame::read(&mut tx, plan, layout, &hidden, state.documents as usize).await?;
    tx.commit().await.map(|()| frame)
}

struct Update<'a> {
    task: &'a Task<'a>,
    rollup: &'a Rollup,
    layout: Layout,
    frame: Arc<Frame>,
    /// How many rows the feed has in the table.
    stored: u64,
}

#[derive(Default)]
struct Written {
    rows: u64,
    inserted: u64,
    deleted: u64,
}

/// A grouping that another thread is computing.
type Computing = (mpsc::Receiver<Piece>, JoinHandle<Result<Compared>>);

impl Update<'_> {
    /// Does apart what would lock readers out for the whole update, or what MySQL would commit.
    async fn change_schema(&self, plan: &Plan) -> Result<()> {
        let statements = |plan: &Plan| match plan.can_index(&self.frame) {
            _ if plan.is_made_while_filled() || !self.task.spec.create => Vec::new(),
            true => plan.changes.iter().cloned().chain(plan.create_index()).collect(),
            false => plan.changes.iter().cloned().chain(plan.drop_index()).collect(),
        };
        let before = statements(plan);
        if before.is_empty() {
            return Ok(());
        }
        let changing = async {
            let mut tx = self.task.database.begin(Mode::Write).await?;
            let plan = self.lock(&mut tx).await?;
            tx.limit_lock_waits().await?;
            for statement in statements(&plan) {
                tx.execute(&statement, &[]).await?;
            }
            ledger::commit(tx, "rollup_schema").await
        };
        let Err(error) = changing.await else { return Ok(()) };
        // MySQL lets go of the lock at the first change, so another feed may have got ahead.
        let mut tx = self.task.database.begin(Mode::Write).await?;
        let has_moved = statements(&self.lock(&mut tx).await?) != before;
        tx.rollback().await?;
        Err(if has_moved { Error::service(error.message) } else { error })
    }

    /// Waits for the other feeds that write the table, and looks at it again.
    async fn lock(&self, tx: &mut Tx<'_>) -> Result<Plan> {
        ledger::lock(tx, &format!("table {}", self.rollup.table.name)).await?;
        Plan::inspect(tx, self.task.spec, &self.layout, self.rollup).await
    }

    /// `None` if the table turns out not to hold what the basis says.
    async fn write(&self, tx: &mut Tx<'_>, basis: Basis) -> Result<Option<Written>> {
        let plan = Arc::new(self.lock(tx).await?);
        if !plan.changes.is_empty() {
            if !plan.is_made_while_filled() || basis != Basis::Nothing {
                return Err(Error::service("someone else changed its table meanwhile"));
            }
            tx.execute(&plan.changes.join("; "), &[]).await?;
        }
        tx.prepare_to_merge().await?;
        let (sheets, mut written) = (self.task.ledger.sheets(&plan.table.to_string()), Written::default());
        if basis != Basis::Ledger {
            sheets.clear(tx).await?;
        }
        let mut unseen = Some(self.stored);
        if basis == Basis::Nothing {
            (written.deleted, unseen) = (plan.clear(tx).await?, Some(0));
        }

        // The next grouping is computed while the database takes this one.
        let mut next = Some(self.start(tx, &plan, &sheets, basis, 0).await?);
        let mut grouping = 0;
        while let Some((mut pieces, computing)) = next.take() {
            if grouping + 1 < plan.groupings {
                next = Some(self.start(tx, &plan, &sheets, basis, grouping + 1).await?);
            }
            while let Some(piece) = self.receive(tx, &mut pieces).await? {
                match piece {
                    Piece::Sheet(part, bytes) => sheets.put(tx, grouping, part, &bytes).await?,
                    Piece::Changes(changes) => {
                        for (statement, rows) in changes.deletes {
                            if tx.execute(&statement, &[]).await? != rows {
                                return Ok(None);
                            }
                            written.deleted += rows;
                        }
                        written.inserted += changes.inserts.rows();
                        tx.insert(changes.inserts).await?;
                    }
                }
            }
            let compared = computing.await.map_err(|_| stopped())??;
            sheets.truncate(tx, grouping, compared.parts).await?;
            unseen = unseen.and_then(|rows| rows.checked_sub(compared.old_rows));
            (written.rows, grouping) = (written.rows + compared.rows, grouping + 1);
        }

        match plan.create_index() {
            Some(_) if !plan.can_index(&self.frame) => {
                tracing::warn!("rollup {} has no index, because it groups by too long a text", plan.table);
            }
            Some(statement) if plan.is_made_while_filled() => drop(tx.execute(&statement, &[]).await?),
            Some(statement) => {
                let cure = tx.dialect().for_people(&statement);
                tracing::warn!("rollup {} lacks an index, which makes updating it slow: {cure}", plan.table);
            }
            None => {}
        }
        Ok((unseen == Some(0)).then_some(written))
    }

    /// The next piece. Meanwhile it shows the server that the transaction is not abandoned.
    async fn receive(&self, tx: &mut Tx<'_>, pieces: &mut mpsc::Receiver<Piece>) -> Result<Option<Piece>> {
        loop {
            match tokio::time::timeout(self.task.config.lease / 4, pieces.recv()).await {
                Ok(piece) => return Ok(piece),
                Err(_) => tx.number("SELECT 1", &[]).await?,
            };
        }
    }

    async fn start(
        &self,
        tx: &mut Tx<'_>,
        plan: &Arc<Plan>,
        sheets: &Sheets<'_>,
        basis: Basis,
        grouping: u64,
    ) -> Result<Computing> {
        let old = match basis {
            Basis::Ledger => sheets.get(tx, grouping).await?,
            Basis::Table => plan.read_sheet(tx, grouping).await?,
            Basis::Nothing => Vec::new(),
        };
        let ((sender, pieces), plan, frame) = (mpsc::channel(2), plan.clone(), self.frame.clone());
        let emit = move |piece| sender.blocking_send(piece).map_err(|_| stopped());
        let compare = move || rollups::compare((&plan, &frame), grouping, (&old, basis == Basis::Ledger), emit);
        Ok((pieces, tokio::task::spawn_blocking(compare)))
    }
}

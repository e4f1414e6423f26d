//! The read unit: streams the feed once, and deals its changes to the live tasks.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::finish::Leftovers;
use super::load::Errand;
use super::scan::scan;
use super::survey::Survey;
use super::task::{Task, held};
use super::{mirror, publish, stopped};
use crate::db::Mode;
use crate::error::Result;
use crate::human::count;
use crate::ledger::{self, Claim, Done, NewUnit, UnitKind};
use crate::manifest::Counts;
use crate::tables::Staging;

pub async fn run(task: &Task<'_>, claim: &Claim) -> Result<()> {
    let (survey, manifest) = Survey::take(task, &claim.token).await?;
    prepare(task, claim, &survey).await?;

    let shared = Arc::new((claim.clone(), survey.attempt.clone()));
    let (reporter, mut reports) = mpsc::unbounded_channel::<Result<()>>();
    let deal = async |chunk: super::chunk::Chunk| {
        while let Ok(report) = reports.try_recv() {
            report?;
        }
        let for_task = held(&task.dealer).task_for(chunk.number);
        let errand = Errand { chunk, for_task, reading: shared.clone(), reporter: reporter.clone() };
        task.errands.0.send(errand).await.map_err(|_| stopped())
    };
    let scanned = scan(task, (&survey, manifest), Some(format!("{}/{}", task.spec.name, task.run_id)), deal).await?;
    // Until every chunk is staged or spooled, this task's death would lose some.
    drop(reporter);
    while let Some(report) = reports.recv().await {
        report?;
    }

    let Some(scanned) = scanned else { return skip(task, claim).await };
    tracing::info!("read {} records", count(scanned.counts.read));
    let next = mirror::units(task).chain([NewUnit::new(UnitKind::Publish, ledger::to_json(&scanned))]).collect();
    let tx = task.persist(async || task.fenced(claim).await).await?;
    task.ledger.complete(tx, claim, Done { next, ..Done::default() }).await
}

/// Clears away what earlier attempts left, and makes this one's staging.
async fn prepare(task: &Task<'_>, claim: &Claim, survey: &Survey) -> Result<()> {
    let leftovers = Leftovers::find(task).await?;
    let mut tx = task.fenced(claim).await?;
    task.ledger.clear_for_reading(&mut tx, survey.state.last.as_ref().map_or("", |last| &last.run)).await?;
    ledger::commit(tx, "prepare").await?;
    leftovers.remove(task).await;

    // Apart from the fence, because MySQL commits at each table.
    let mut tx = task.database.begin(Mode::Write).await?;
    Staging::new(&survey.layout, &task.spec.name, &survey.attempt).create(&mut tx).await?;
    ledger::commit(tx, "staging").await?;
    task.layout(&survey.attempt, Some(&survey.layout)).await.map(drop)
}

/// Reports what reading the same files again would have found.
async fn skip(task: &Task<'_>, claim: &Claim) -> Result<()> {
    tracing::info!("the source is unchanged, so it is not downloaded");
    let mut tx = task.fenced(claim).await?;
    let mut books = task.ledger.books(&mut tx).await?;
    if let Some(last) = &mut books.feed.last {
        task.ledger.inherit_rejects(&mut tx, &last.run).await?;
        last.run.clone_from(&task.ledger.run);
        books.run.counts = Counts::again(last.counts);
    }
    (books.run.is_published, books.run.is_source_unchanged) = (true, true);
    task.ledger.save(&mut tx, &books).await?;
    task.ledger.complete(tx, claim, Done { next: publish::sequel(task), ..Done::default() }).await
}

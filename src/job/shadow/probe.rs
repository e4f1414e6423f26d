//! Asks each server what a run would find there. It writes nothing, and reads only the feed's start.

use std::ops::ControlFlow;

use crate::db::Mode;
use crate::error::{Error, Result};
use crate::human::count;
use crate::job::Job;
use crate::job::survey::{check_identity, inspect};
use crate::ledger;
use crate::model::{Batch, Reject};
use crate::normalize::Normalizer;
use crate::search::Engine;
use crate::source::{self, Reading, Store};
use crate::spec::Location;

/// Reading stops at the first batch beyond so many records.
const SAMPLE: u64 = 1000;

/// A part that a run depends on, with what was found there or why a run would fail.
pub type Probed = (&'static str, Result<String>);

impl Job<'_> {
    /// Tries every part, also after one has failed. It blocks, so it needs a thread outside the runtime.
    pub fn probe(&self) -> Vec<Probed> {
        let mut parts = vec![("source", self.probe_source())];
        self.runtime.block_on(async {
            let database = self.config.patience.retry(async || self.probe_database().await).await;
            let is_reached = database.is_ok();
            parts.push(("database", database));
            if is_reached {
                parts.push(("tables", self.probe_tables().await));
            }
            if let Some(search) = self.spec.search.as_ref().filter(|_| !self.options.no_search) {
                parts.push(("index", self.probe_index(&search.index).await));
            }
            let archive = self.spec.source.archive.iter().find_map(|location| match location {
                Location::Url(url) => Some(url),
                Location::Path(_) => None,
            });
            // Opening a folder would make it.
            let spool = self.config.spool_url.as_ref().filter(|url| url.contains("://") && !url.starts_with("file:"));
            for (part, url) in [("archive", archive), ("spool", spool)] {
                if let Some(url) = url {
                    parts.push((part, self.probe_bucket(url).await));
                }
            }
        });
        parts
    }

    fn probe_source(&self) -> Result<String> {
        let reading = Reading {
            source: &self.spec.source,
            fields: &self.spec.fields,
            runtime: &self.runtime,
            patience: self.config.patience,
            timeout: self.config.timeout,
            progress: &self.progress.source,
            previous: None,
            skip_if_unchanged: false,
            archive_as: None,
            stop: &self.stop,
        };
        let (normalizer, mut read, mut rejects) = (Normalizer::new(self.spec), 0, Vec::new());
        let sample = |batch: Batch| {
            if read >= SAMPLE {
                return ControlFlow::Break(());
            }
            for record in batch.records() {
                read += 1;
                let entity = normalizer.kept_entity(&record);
                let (file, line) = (&batch.file, record.line);
                rejects.extend(entity.err().map(|problem| Reject {
                    file: file.clone(),
                    line,
                    problem,
                    ..Reject::default()
                }));
            }
            ControlFlow::Continue(())
        };
        source::read(&reading, sample)?;
        let sampled = format!("the first {} records", count(read));
        match rejects.first() {
            None => Ok(format!("{sampled} are valid")),
            Some(first) if rejects.len() as u64 == read => {
                Err(Error::delivery(format!("none of {sampled} is valid: {first}"))
                    .advise("`feedmill preview` shows every reject."))
            }
            Some(first) => Ok(format!("{} of {sampled} would be rejected: {first}", count(rejects.len() as u64))),
        }
    }

    async fn probe_database(&self) -> Result<String> {
        let mut tx = self.database.begin(Mode::Read).await?;
        let state = match ledger::exists(&mut tx).await? {
            true => Some(check_identity(&mut tx, self.spec).await?).filter(|state| state.publish > 0),
            false => None,
        };
        tx.commit().await?;
        let rows =
            state.map_or("no rows of the feed yet".into(), |state| format!("{} rows of the feed", count(state.rows)));
        Ok(format!("{} has {rows}", self.database.place()))
    }

    async fn probe_tables(&self) -> Result<String> {
        let mut tx = self.database.begin(Mode::Read).await?;
        let (layout, statements) = inspect(&mut tx, self.spec).await?;
        // The catalog also lists tables that the user may not read.
        layout.count_rows(&mut tx).await?;
        layout.filled_children(&mut tx).await?;
        tx.commit().await?;
        Ok(match statements.is_empty() {
            true => "they fit the spec".into(),
            false => format!("a run will execute:\n{};", statements.join(";\n")),
        })
    }

    async fn probe_index(&self, alias: &str) -> Result<String> {
        let found = Engine::open(self.config, &self.database)?.inspect(alias, &[]).await?;
        Ok(match found.iter().find(|index| index.feed.as_ref() == Some(&self.spec.name)) {
            Some(own) => format!("{} has the alias {alias}", own.name),
            None => format!("a run will build one for the alias {alias}"),
        })
    }

    async fn probe_bucket(&self, url: &str) -> Result<String> {
        let store = Store::open(url, self.config.timeout)?;
        // An empty folder, so that the answer is short.
        self.config.patience.retry(async || store.list("feedmill-check/").await).await?;
        Ok(format!("{store} can be listed"))
    }
}

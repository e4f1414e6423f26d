//! The files that a run has yet to mirror, and those that it could not.
//!
//! A file's row is deleted once the store has it. So when all mirror units are done, a file
//! without a row is there.

use foldhash::HashMap;

use super::Ledger;
use crate::db::{Bulk, Fetched, Tx};
use crate::error::Result;
use crate::mirror::{Failure, Want};
use crate::model::Value;
use crate::params;

const PAGE: usize = 1000;

impl Ledger {
    /// Adds the files that no earlier chunk wanted, behind the fence.
    pub async fn add_wants(&self, tx: &mut Tx<'_>, wants: &[Want], lanes: u32) -> Result<()> {
        let mut new: HashMap<&str, &Want> = wants.iter().map(|want| (want.name.as_str(), want)).collect();
        for row in self.select_files(tx, "name", "", wants).await? {
            new.remove(row.text(0).as_ref());
        }
        let mut rows = Bulk::new(tx.dialect(), "feedmill.files", &["feed", "name", "host", "url", "lane", "mirror"]);
        for want in new.into_values() {
            let texts = [&self.feed, &want.name, &want.host, &want.url].map(|text| Value::from(text.as_str()));
            rows.push(texts.iter().chain(&[want.lane(lanes), want.mirror].map(|number| i64::from(number).into())));
        }
        tx.insert(rows).await
    }

    /// The next hosts, after the given one, from which a lane has files to fetch.
    pub async fn wanted_hosts(&self, tx: &mut Tx<'_>, lane: u32, after: &str) -> Result<Vec<String>> {
        let query =
            "SELECT DISTINCT host FROM feedmill.files WHERE feed = ? AND lane = ? AND host > ? ORDER BY host LIMIT ?";
        let rows = tx.fetch(query, params![&self.feed, lane, after, PAGE as u64]).await?;
        Ok(rows.iter().map(|row| row.text(0).into()).collect())
    }

    /// The next files, after the one with the given name, that a lane has to fetch from a host.
    pub async fn wants(&self, tx: &mut Tx<'_>, lane: u32, host: &str, after: &str) -> Result<Vec<Want>> {
        let query = "SELECT name, url, mirror FROM feedmill.files \
                     WHERE feed = ? AND lane = ? AND host = ? AND name > ? AND failure IS NULL ORDER BY name LIMIT ?";
        tx.prefer_indexes().await?;
        let rows = tx.fetch(query, params![&self.feed, lane, host, after, PAGE as u64]).await?;
        let want = |row: &Fetched| Want {
            name: row.text(0).into(),
            host: host.into(),
            url: row.text(1).into(),
            mirror: row.number(2) as u32,
        };
        Ok(rows.iter().map(want).collect())
    }

    /// Records which files the store now has, and why it lacks the others. Behind the fence.
    pub async fn settle_wants(&self, tx: &mut Tx<'_>, stored: &[&Want], failed: &[(&Want, &Failure)]) -> Result<()> {
        tx.prefer_indexes().await?;
        if !stored.is_empty() {
            let delete =
                format!("DELETE FROM feedmill.files WHERE feed = ? AND {}", is_named(tx, stored.iter().copied()));
            tx.execute(&delete, params![&self.feed]).await?;
        }
        for alike in failed.chunk_by(|a, b| a.1 == b.1) {
            let (Failure { reason, may_pass }, named) = (alike[0].1, is_named(tx, alike.iter().map(|(want, _)| *want)));
            let update = format!("UPDATE feedmill.files SET failure = ?, may_pass = ? WHERE feed = ? AND {named}");
            tx.execute(&update, params![reason, u32::from(*may_pass), &self.feed]).await?;
        }
        Ok(())
    }

    /// Those of these files that could not be copied, by name.
    pub async fn failures(&self, tx: &mut Tx<'_>, wants: &[Want]) -> Result<HashMap<String, Failure>> {
        let rows = self.select_files(tx, "name, failure, may_pass", " AND failure IS NOT NULL", wants).await?;
        Ok(rows
            .iter()
            .map(|row| (row.text(0).into(), Failure { reason: row.text(1).into(), may_pass: row.number(2) == 1 }))
            .collect())
    }

    async fn select_files(
        &self,
        tx: &mut Tx<'_>,
        columns: &str,
        condition: &str,
        wants: &[Want],
    ) -> Result<Vec<Fetched>> {
        let mut rows = Vec::new();
        for wants in wants.chunks(PAGE * 10) {
            tx.prefer_indexes().await?;
            let query = format!(
                "SELECT {columns} FROM feedmill.files WHERE feed = ? AND {}{condition}",
                is_named(tx, wants.iter())
            );
            rows.extend(tx.fetch(&query, params![&self.feed]).await?);
        }
        Ok(rows)
    }
}

fn is_named<'w>(tx: &Tx<'_>, wants: impl Iterator<Item = &'w Want>) -> String {
    let names: Vec<Value<'_>> = wants.map(|want| want.name.as_str().into()).collect();
    tx.dialect().is_one_of(&[("name".into(), "text")], names.iter().map(|name| vec![name]))
}

//! The first load into tables that do not exist: staging gets its keys and then their names.

use super::layout::{Layout, Target, list};
use super::merge::Merge;
use super::staging::{RECORD, Staging};
use crate::db::{Database, Mode, Tx};
use crate::error::{Error, Result};
use crate::spec::TableName;

impl Layout {
    /// Whether no table is there yet, and no row needs an id of its parent.
    pub fn can_adopt(&self) -> bool {
        self.dialect.can_rename_into_place()
            && self.extras.iter().all(|extra| self.parent.is_written(extra))
            && self.targets().all(Target::is_missing)
    }
}

impl Target {
    /// Whether its staged rows are whole: none waits for the id of a row that a lookup adds.
    pub(super) fn is_staged_whole(&self) -> bool {
        self.creating().next().is_none()
    }

    async fn build_key(&self, tx: &mut Tx<'_>, table: &TableName) -> Result<()> {
        tx.create_index(table, "key", &list(self.identity()), self.has_primary_key()).await
    }

    fn has_primary_key(&self) -> bool {
        self.identity().len() > self.link.len()
    }
}

impl Staging<'_> {
    /// Builds the keys side by side, as far as there are connections. Doing so twice is harmless.
    pub async fn build_keys(&self, database: &Database) -> Result<()> {
        let whole = self.layout.targets().zip(&self.tables).filter(|(target, _)| target.is_staged_whole());
        let builds = whole.map(async |(target, table)| {
            let mut tx = database.begin(Mode::Write).await?;
            target.build_key(&mut tx, table).await?;
            tx.commit().await
        });
        futures_util::future::try_join_all(builds).await.map(drop)
    }

    /// Turns staging into the tables. Rows that are not whole are copied first, with their ids.
    pub async fn adopt(&self, tx: &mut Tx<'_>) -> Result<()> {
        let mut tables = self.tables.clone();
        for (index, target) in self.layout.targets().enumerate().filter(|(_, target)| !target.is_staged_whole()) {
            tables[index].name += "_whole";
            let (copy, columns) = (tables[index].quoted(), target.planned.as_deref().unwrap_or_default());
            tx.prepare_to_merge().await?;
            tx.execute(&tx.dialect().create_table(&copy, columns, false), &[]).await?;
            for statement in Merge::copy(self, index, &copy) {
                tx.execute(&statement.only("1 = 1"), &[]).await?;
            }
            target.build_key(tx, &tables[index]).await?;
        }
        tx.lock_schema().await?;
        for (target, table) in self.layout.targets().zip(&tables) {
            if tx.has_table(&target.name).await? {
                return Err(Error::service(format!("table {} was made by someone else meanwhile", target.name)));
            }
            if target.is_staged_whole() {
                tx.execute(&format!("ALTER TABLE {} DROP COLUMN {RECORD}", table.quoted()), &[]).await?;
                tx.allow_vacuum(table, true).await?;
            }
            let key = target.has_primary_key().then(|| format!("{}_key", table.name));
            tx.rename_into_place(table, key.as_deref(), &target.name).await?;
        }
        Ok(())
    }
}

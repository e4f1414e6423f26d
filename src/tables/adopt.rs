//! The first load into tables that do not exist: staging gets its keys and then their names.

use super::layout::{Layout, list};
use super::staging::{OP, RECORD, Staging};
use crate::db::{Database, Mode, Tx};
use crate::error::{Error, Result};

impl Layout {
    /// Whether staged rows need nothing more to be the tables' rows, and no table is there yet.
    pub fn can_adopt(&self) -> bool {
        self.dialect.can_rename_into_place()
            && self.extras.iter().all(|extra| self.parent.is_written(extra))
            && self.targets().all(|target| target.is_missing() && target.creating().next().is_none())
    }
}

impl Staging<'_> {
    /// Builds the keys side by side, as far as there are connections. Doing so twice is harmless.
    pub async fn build_keys(&self, database: &Database) -> Result<()> {
        let builds = self.layout.targets().zip(&self.tables).map(async |(target, table)| {
            let identity = target.identity();
            let mut tx = database.begin(Mode::Write).await?;
            tx.create_index(table, "key", &list(identity.iter().copied()), identity.len() > target.link.len()).await?;
            tx.commit().await
        });
        futures_util::future::try_join_all(builds).await.map(drop)
    }

    /// Turns staging into the tables.
    pub async fn adopt(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.lock_schema().await?;
        for (target, table) in self.layout.targets().zip(&self.tables) {
            if tx.has_table(&target.name).await? {
                return Err(Error::service(format!("table {} was made by someone else meanwhile", target.name)));
            }
            tx.execute(&format!("ALTER TABLE {} DROP COLUMN {RECORD}, DROP COLUMN {OP}", table.quoted()), &[]).await?;
            let key = (target.identity().len() > target.link.len()).then(|| format!("{}_key", table.name));
            tx.rename_into_place(table, key.as_deref(), &target.name).await?;
        }
        Ok(())
    }
}

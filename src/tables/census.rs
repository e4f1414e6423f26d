//! Which keys the tables hold, whoever put them there.

use super::layout::{Field, Layout, Target};
use crate::db::Tx;
use crate::error::Result;
use crate::model::{Key, Row};

impl Layout {
    /// Hands over the key of every parent row in the feed's scope.
    pub async fn each_key(&self, tx: &mut Tx<'_>, visit: impl FnMut(Key)) -> Result<()> {
        if self.parent.is_missing() {
            return Ok(());
        }
        let rows = format!("FROM {} AS t WHERE {}", self.parent.name.quoted(), self.in_scope("t"));
        each(tx, "SELECT", &self.parent.key_fields().collect::<Vec<_>>(), &rows, visit).await
    }

    /// Hands over each parent that a child's rows in the feed's scope point at, and that is not there.
    pub async fn each_orphan(&self, tx: &mut Tx<'_>, child: &Target, visit: impl FnMut(Key)) -> Result<()> {
        // An id does not tell which of the feeds that share a table it was of.
        if self.parent.is_missing() || child.is_missing() || (child.linked_extra.is_some() && !self.scope.is_empty()) {
            return Ok(());
        }
        let link: Vec<&Field> = child.link.iter().collect();
        let rows = format!(
            "FROM {} AS t WHERE {} AND t.{} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {} AS p WHERE {})",
            child.name.quoted(),
            self.scope_of("t", &link),
            link[0].quoted(),
            self.parent.name.quoted(),
            self.is_parent_of("t", child),
        );
        each(tx, "SELECT DISTINCT", &link, &rows, visit).await
    }
}

async fn each(tx: &mut Tx<'_>, select: &str, key: &[&Field], rows: &str, mut visit: impl FnMut(Key)) -> Result<()> {
    let columns: Vec<String> = key.iter().map(|field| field.select(tx.dialect(), "t")).collect();
    tx.each(&format!("{select} {} {rows}", columns.join(", ")), |row| {
        let values: Row<'_> = key.iter().enumerate().map(|(at, field)| row.value(at, field.kind)).collect();
        visit(Key::of(&values));
    })
    .await
}

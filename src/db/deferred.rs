//! Makes SQLite's deferred foreign keys, which Django declares, answer before the commit.

use super::{Dialect, Fetched, Tx, quote};
use crate::error::Result;

/// Table, link, parent, column, the parent's column, and whether an update and a delete are left to the commit.
const LINKS: &str = r#"
    SELECT own.name, link.id, link."table", link."from",
           COALESCE(link."to", (SELECT name FROM pragma_table_info(link."table") WHERE pk = link.seq + 1)),
           link.on_update = 'NO ACTION', link.on_delete = 'NO ACTION'
    FROM sqlite_schema AS own, pragma_foreign_key_list(own.name) AS link
    WHERE own.type = 'table' AND own.sql LIKE '%DEFERRED%'
    AND EXISTS (SELECT 1 FROM pragma_table_info(link."table")) ORDER BY 1, 2, link.seq"#;

impl Tx<'_> {
    /// SQLite has no `SET CONSTRAINTS`, so temporary triggers do the checks. Gives the statements
    /// that remove them.
    pub async fn hasten_deferred_checks(&mut self) -> Result<Vec<String>> {
        let mut undo = Vec::new();
        if self.dialect() == Dialect::Sqlite {
            let parts = self.fetch(LINKS, &[]).await?;
            for trigger in
                parts.chunk_by(|a, b| a.text(0) == b.text(0) && a.number(1) == b.number(1)).flat_map(triggers)
            {
                let name = format!("_feedmill_check_{}", undo.len());
                self.execute(&format!("CREATE TEMP TRIGGER {name} {trigger}"), &[]).await?;
                undo.push(format!("DROP TRIGGER temp.{name}"));
            }
        }
        Ok(undo)
    }
}

/// The triggers for one foreign key, given by its columns.
fn triggers(link: &[Fetched]) -> Vec<String> {
    let (own, its) = (3, 4);
    let columns = |at: usize, alias: &str| {
        link.iter().map(|part| format!("{alias}{}", quote(&part.text(at)))).collect::<Vec<_>>().join(", ")
    };
    let (child, parent) = (quote(&link[0].text(0)), quote(&link[0].text(2)));
    let holds = |table: &str, at: usize, values: String| {
        format!("EXISTS (SELECT 1 FROM {table} WHERE ({}) = ({values}))", columns(at, ""))
    };
    let (new, old) = (columns(own, "new."), columns(its, "old."));
    let dangles = format!("({new}) = ({new}) AND NOT {}", holds(&parent, its, new.clone()));
    let orphans = format!("{} AND NOT {}", holds(&child, own, old.clone()), holds(&parent, its, old));
    let message = format!("FOREIGN KEY constraint failed: {}.{}", link[0].text(0), link[0].text(own));
    let raise = format!("BEGIN SELECT RAISE(ABORT, {}); END", Dialect::Sqlite.literal(&message.into()));
    let events = [
        (true, format!("INSERT ON {child} WHEN {dangles}")),
        (true, format!("UPDATE OF {} ON {child} WHEN {dangles}", columns(own, ""))),
        (link[0].number(5) == 1, format!("UPDATE OF {} ON {parent} WHEN {orphans}", columns(its, ""))),
        (link[0].number(6) == 1, format!("DELETE ON {parent} WHEN {orphans}")),
    ];
    events
        .into_iter()
        .filter(|(is_deferred, _)| *is_deferred)
        .map(|(_, event)| format!("AFTER {event} {raise}"))
        .collect()
}

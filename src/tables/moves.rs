//! Finds the keyed children that change their parent, so that they keep their ids.

use super::diff::Op;
use super::layout::{Field, Target, list};
use super::staging::{OP, RECORD, Staging, is_record};
use crate::db::{Join, Tx};
use crate::error::Result;
use crate::model::Value;

const LEAVES: [Op; 3] = [Op::Delete, Op::Hide, Op::Release];

impl Staging<'_> {
    /// Where one parent gains the child that another lets go, or that is marked as vanished, turns
    /// the insert into a move. The `barred` records neither give a child nor take one.
    pub(super) async fn find_moves(&self, tx: &mut Tx<'_>, barred: &[u32]) -> Result<()> {
        let movable = self.layout.targets().zip(&self.tables).filter(|(target, _)| target.can_move);
        for (target, table) in movable.filter(|_| !self.attempt.is_first) {
            for statement in self.moves(target, &table.quoted(), barred) {
                tx.execute(&statement, &[]).await?;
            }
        }
        Ok(())
    }

    fn moves(&self, target: &Target, table: &str, barred: &[u32]) -> Vec<String> {
        let (layout, dialect, key) = (self.layout, self.layout.dialect, list(target.key_fields()));
        let on: Vec<_> = target.key_fields().map(|field| (field.quoted(), format!("s.{}", field.quoted()))).collect();
        let free =
            |alias: &str, ops: &[Op]| format!("{} AND NOT ({})", self.has_op(alias, ops), is_record(alias, barred));
        let keys_of = |ops: &[Op]| {
            format!(
                "(SELECT {key}, MIN({RECORD}) AS {RECORD} FROM {table} AS s WHERE {} GROUP BY {key})",
                free("s", ops)
            )
        };
        let turn = |chosen: &str, keys: &str, to: Op| {
            dialect.update(&Join { table, source: keys, on: &on, chosen }, &[(OP.into(), (to as u8).to_string())])
        };

        let mut statements = vec![turn(&free("t", &[Op::Insert]), &keys_of(&LEAVES), Op::Move)];
        for (alias, owner) in [("c", target), ("p", &layout.parent)] {
            let holds = |(mark, value): &(Field, Value<'_>)| match value {
                Value::Null => format!(" AND {alias}.{} IS NULL", mark.quoted()),
                _ => format!(" AND {alias}.{} = {}", mark.quoted(), dialect.literal(value)),
            };
            let marked: String = owner.foreign_marks().map(holds).collect();
            if !marked.is_empty() {
                let same = |field: &Field| format!(" AND c.{} = {}", field.quoted(), field.staged(dialect));
                let (same, rows): (String, _) = (target.key_fields().map(same).collect(), layout.family(target));
                statements.push(format!(
                    "UPDATE {table} AS s SET {OP} = {} WHERE {} AND EXISTS (SELECT 1 {rows}{same}{marked})",
                    Op::Move as u8,
                    free("s", &[Op::Insert]),
                ));
            }
        }
        // The first record that claims a child gets it; the unique index refuses the others.
        let later = format!("{} AND t.{RECORD} > s.{RECORD}", self.has_op("t", &[Op::Move]));
        statements.push(turn(&later, &keys_of(&[Op::Move]), Op::Insert));
        statements.push(turn(&self.has_op("t", &LEAVES), &keys_of(&[Op::Move]), Op::Release));
        statements
    }
}

//! Applies staging so that a constraint refuses single records instead of the whole delivery.

use std::collections::BTreeMap;

use super::diff::Op;
use super::merge::{Merge, Statement};
use super::staging::{RECORD, Staging, is_record};
use crate::db::Tx;
use crate::error::{Kind, Result};
use crate::model::Problem;
use crate::params;

/// The most records that are tried at a time.
const MOST_RECORDS: usize = 2048;
/// How often a trade of unique values is tried again without the records that spoiled it.
const TRADE_ROUNDS: usize = 4;

/// A record that the database refused.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// Its place in the delivery.
    pub number: u32,
    /// What the database said.
    pub problem: Problem,
}

/// By record, the table whose write was refused, and why.
type Refused = BTreeMap<u32, (usize, Problem)>;

impl Staging<'_> {
    /// Lets [`Staging::apply_carefully`] find a record's rows.
    pub async fn index_by_record(&self, tx: &mut Tx<'_>) -> Result<()> {
        for table in &self.tables {
            tx.create_index(table, "record", RECORD, false).await?;
        }
        Ok(())
    }

    /// Applies all records but those that the database refuses, which it gives in order. It stops
    /// early, with the rest not applied, once more than `limit` are refused.
    pub async fn apply_carefully(&self, tx: &mut Tx<'_>, limit: u64) -> Result<Vec<Refusal>> {
        tx.prepare_to_merge().await?;
        let undo = tx.hasten_deferred_checks().await?;
        let (mut barred, mut refused) = (Vec::new(), Refused::new());
        tx.execute("SAVEPOINT merge", &[]).await?;
        while !self.try_merge(tx, &mut barred, &mut refused, limit as usize).await? {
            tx.execute("ROLLBACK TO SAVEPOINT merge", &[]).await?;
        }
        for statement in undo {
            tx.execute(&statement, &[]).await?;
        }
        self.explain(tx, refused).await
    }

    /// A move takes two records, so it cannot be undone with one. If a record that takes part in
    /// one is refused, it is barred from moves, and this gives false to ask for another try.
    async fn try_merge(
        &self,
        tx: &mut Tx<'_>,
        barred: &mut Vec<u32>,
        refused: &mut Refused,
        limit: usize,
    ) -> Result<bool> {
        self.find_moves(tx, barred).await?;
        let merge = Merge::plan(tx, self, self.layout.dialect.triggers_need_staged_ids()).await?;
        let deleted = self.records(tx, 1, &self.has_op("s", &[Op::Delete])).await?;
        let mut others = self.records(tx, usize::MAX, "1 = 1").await?;
        others.retain(|number| deleted.binary_search(number).is_err() && !refused.contains_key(number));
        let updated = self.records(tx, usize::MAX, &self.has_op("s", &[Op::Update, Op::Return])).await?;

        let mut trial = Trial { merge: &merge, refused, limit };
        tx.execute("SAVEPOINT records", &[]).await?;
        if !merge.has_moves {
            trial.sift(tx, &deleted).await?;
        }
        trial.sift(tx, &others).await?;
        trial.settle(tx, &updated).await?;
        if merge.has_moves {
            let mut movers = self.records(tx, usize::MAX, &self.has_op("s", &[Op::Move, Op::Release])).await?;
            movers.retain(|number| trial.refused.contains_key(number) && !barred.contains(number));
            if !movers.is_empty() && !trial.is_hopeless() {
                barred.extend(movers);
                return Ok(false);
            }
            trial.sift(tx, &deleted).await?;
            if !deleted.is_empty() {
                trial.settle(tx, &updated).await?;
            }
        }
        Ok(true)
    }

    /// The places, in order, of the records with a chosen row in one of the first `tables`.
    async fn records(&self, tx: &mut Tx<'_>, tables: usize, chosen: &str) -> Result<Vec<u32>> {
        let mut numbers = Vec::new();
        for table in self.tables.iter().take(tables) {
            let query = format!(
                "SELECT DISTINCT {RECORD} FROM {} AS s WHERE {RECORD} > ? AND {chosen} ORDER BY 1 LIMIT 50000",
                table.quoted()
            );
            let mut last = 0;
            while let page @ [.., end] = &tx.fetch(&query, params![last]).await?[..] {
                numbers.extend(page.iter().map(|row| row.number(0) as u32));
                last = end.number(0);
            }
            numbers.sort_unstable();
            numbers.dedup();
        }
        Ok(numbers)
    }

    /// Adds the column that each refusal names and, for a parent's, the record's value.
    async fn explain(&self, tx: &mut Tx<'_>, mut refused: Refused) -> Result<Vec<Refusal>> {
        let mut wanted: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
        for (number, (table, problem)) in &mut refused {
            let target = self.layout.target(*table);
            if let Some(column) = target.named_in(&problem.reason) {
                problem.field = target.problem(&target.own[column], &"".into(), "").field;
                if *table == 0 {
                    wanted.entry(column).or_default().push(*number);
                }
            }
        }
        for (column, numbers) in wanted {
            let (field, table) = (&self.layout.parent.own[column], self.tables[0].quoted());
            let value = self.layout.dialect.select_staged(&field.quoted(), field.kind);
            for numbers in numbers.chunks(MOST_RECORDS) {
                let query = format!("SELECT {RECORD}, {value} FROM {table} AS s WHERE {}", is_record("s", numbers));
                for row in tx.fetch(&query, &[]).await? {
                    if let Some((_, problem)) = refused.get_mut(&(row.number(0) as u32)) {
                        problem.value = Problem::new("", &row.value(1, field.kind).to_string(), "").value;
                    }
                }
            }
        }
        Ok(refused.into_iter().map(|(number, (_, problem))| Refusal { number, problem }).collect())
    }
}

/// One pass over the records. The savepoint `records` always stands after the last that passed.
struct Trial<'a> {
    merge: &'a Merge<'a>,
    refused: &'a mut Refused,
    limit: usize,
}

impl Trial<'_> {
    fn is_hopeless(&self) -> bool {
        self.refused.len() > self.limit
    }

    /// Applies the records in groups, which shrink to about the distance between refusals. A group
    /// that is refused is halved down to its first bad record.
    async fn sift(&mut self, tx: &mut Tx<'_>, mut rest: &[u32]) -> Result<()> {
        let (mut size, mut suspects, mut passed) = (MOST_RECORDS, 0, 0);
        while !rest.is_empty() && !self.is_hopeless() {
            let group = &rest[..if suspects > 0 { usize::div_ceil(suspects, 2) } else { size.min(rest.len()) }];
            match (attempt(tx, &self.merge.statements, group).await?, group) {
                (None, _) => {
                    passed += group.len();
                    size = size.max(passed / 2).min(MOST_RECORDS);
                    suspects = suspects.saturating_sub(group.len());
                }
                (Some(refusal), &[number]) => {
                    self.refused.insert(number, refusal);
                    (size, suspects, passed) = ((size + passed.min(MOST_RECORDS)).div_ceil(3), 0, 0);
                }
                (Some(_), _) => {
                    suspects = group.len();
                    continue;
                }
            }
            rest = &rest[group.len()..];
        }
        Ok(())
    }

    /// Applies those of the refused records that only had to wait for others.
    async fn settle(&mut self, tx: &mut Tx<'_>, updated: &[u32]) -> Result<()> {
        if self.is_hopeless() {
            return Ok(());
        }
        let mut has_passed = self.retry(tx, true).await?;
        has_passed |= self.trade(tx, updated).await?;
        // Turning round each time undoes whole chains.
        let mut backwards = false;
        while has_passed {
            has_passed = self.retry(tx, backwards).await?;
            backwards = !backwards;
        }
        Ok(())
    }

    /// Tries each refused record again, since a later one may have freed a unique value.
    async fn retry(&mut self, tx: &mut Tx<'_>, backwards: bool) -> Result<bool> {
        let mut numbers: Vec<u32> = self.refused.keys().copied().collect();
        if backwards {
            numbers.reverse();
        }
        *self.refused = attempt_each(tx, &self.merge.statements, &numbers).await?;
        Ok(self.refused.len() < numbers.len())
    }

    /// Lets refused records trade unique values: all give theirs up, then each takes its new one.
    /// That stands only if every one of them passes.
    async fn trade(&mut self, tx: &mut Tx<'_>, updated: &[u32]) -> Result<bool> {
        let vacate = self.merge.vacate();
        let is_trader = |number: &u32| !vacate.is_empty() && updated.binary_search(number).is_ok();
        let mut traders: Vec<u32> = self.refused.keys().copied().filter(is_trader).collect();
        for _ in 0..TRADE_ROUNDS {
            if traders.is_empty() {
                break;
            }
            tx.execute("SAVEPOINT trade; SAVEPOINT records", &[]).await?;
            let stuck = attempt_each(tx, &vacate, &traders).await?;
            traders.retain(|number| !stuck.contains_key(number));
            let spoilers = attempt_each(tx, &self.merge.statements, &traders).await?;
            let undo = if spoilers.is_empty() { "" } else { "ROLLBACK TO SAVEPOINT trade; " };
            tx.execute(&format!("{undo}RELEASE SAVEPOINT trade; SAVEPOINT records"), &[]).await?;
            if spoilers.is_empty() {
                traders.iter().for_each(|number| drop(self.refused.remove(number)));
                return Ok(!traders.is_empty());
            }
            traders.retain(|number| !spoilers.contains_key(number));
        }
        Ok(false)
    }
}

async fn attempt_each(tx: &mut Tx<'_>, statements: &[Statement], numbers: &[u32]) -> Result<Refused> {
    let mut refused = Refused::new();
    for &number in numbers {
        refused.extend(attempt(tx, statements, &[number]).await?.map(|refusal| (number, refusal)));
    }
    Ok(refused)
}

/// Runs the statements for all of these records, or for none.
async fn attempt(tx: &mut Tx<'_>, statements: &[Statement], numbers: &[u32]) -> Result<Option<(usize, Problem)>> {
    let (records, keep) = (is_record("s", numbers), "RELEASE SAVEPOINT records; SAVEPOINT records");
    // A group takes one round trip; only of a single record is it worth knowing which table refused.
    let batches: Vec<_> = statements.chunks(if numbers.len() == 1 { 1 } else { usize::MAX }).collect();
    for (index, batch) in batches.iter().enumerate() {
        let sql = batch.iter().map(|statement| statement.only(&records));
        let sql: Vec<String> = sql.chain((index + 1 == batches.len()).then(|| keep.into())).collect();
        match tx.execute(&sql.join("; "), &[]).await {
            Err(error) if error.kind == Kind::Refused => {
                tx.execute("ROLLBACK TO SAVEPOINT records", &[]).await?;
                return Ok(Some((batch[0].table, Problem::new("", &error.advice.unwrap_or_default(), error.message))));
            }
            ran => ran?,
        };
    }
    Ok(None)
}

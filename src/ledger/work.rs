//! How far an open run has come, worked out from its units and heartbeats.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::{Activity, UnitKind, between, from_json, now};
use crate::db::{Fetched, Tx};
use crate::error::Result;
use crate::params;

/// What an open run is doing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Work {
    /// The phases under way. Only reading and loading overlap.
    pub phases: Vec<Phase>,
    /// Each shard's part.
    pub shards: Vec<ShardWork>,
    /// The tasks that have joined and not left.
    pub tasks: Vec<TaskWork>,
}

/// A phase under way.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Phase {
    /// Its name.
    pub name: &'static str,
    /// For how long it has run.
    pub seconds: f64,
    /// The records or documents that it has dealt with.
    pub done: u64,
    /// Those per second.
    pub rate: Option<f64>,
    /// How much of it is done, from 0 to 1, if its size is known.
    pub fraction: Option<f64>,
    /// How long the rest will take at the same pace.
    pub eta_seconds: Option<f64>,
}

/// The records and documents that were dealt to one shard.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ShardWork {
    /// Its index.
    pub shard: u64,
    /// The records loaded.
    pub loaded: u64,
    /// The records dealt to it so far.
    pub to_load: u64,
    /// The documents synced.
    pub synced: u64,
    /// The documents dealt to it so far.
    pub to_sync: u64,
    /// The tasks that work on it now.
    pub holders: Vec<u64>,
}

/// A task that has joined its run and not left.
#[derive(Clone, Debug, Serialize)]
pub struct TaskWork {
    /// Its index.
    pub index: u64,
    /// The time since its last heartbeat.
    pub silent_seconds: f64,
    /// The phases in which it holds a unit.
    pub doing: Vec<&'static str>,
}

/// The units of one kind in one shard.
struct Units {
    kind: UnitKind,
    shard: u64,
    open_step: Option<i64>,
    done: u64,
    total: u64,
    started_at: Option<i64>,
}

impl Work {
    /// The work of the run with this key.
    pub async fn of(tx: &mut Tx<'_>, run: &str) -> Result<Self> {
        let units = Units::of(tx, run).await?;
        let query = "SELECT DISTINCT kind, shard, t.task_index FROM feedmill.units AS u \
                     JOIN feedmill.tasks AS t ON t.holder = u.holder WHERE u.run = ? AND ended_at IS NULL ORDER BY 3";
        let claims = tx.fetch(query, params![run]).await?;
        let claims =
            claims.iter().filter_map(|row| Some((UnitKind::named(&row.text(0))?, row.number(1), row.number(2))));
        let claims: Vec<_> = claims.collect();

        let query = "SELECT task_index, beat_at, activity FROM feedmill.tasks WHERE run = ? ORDER BY task_index";
        let (mut tasks, mut reading) = (Vec::new(), None);
        for row in tx.fetch(query, params![run]).await? {
            let (index, beat_at) = (row.number(0), row.integer(1).unwrap_or_default());
            let mut doing: Vec<_> =
                claims.iter().filter(|claim| claim.2 == index).map(|claim| claim.0.phase()).collect();
            doing.sort_unstable();
            doing.dedup();
            if doing.contains(&UnitKind::Read.phase()) {
                reading = Some((from_json(row.text(2).as_bytes())?, beat_at));
            }
            tasks.push(TaskWork { index, silent_seconds: between(beat_at, now()).as_secs_f64(), doing });
        }
        Ok(Self { phases: phases(&units, reading), shards: shards(&units, &claims), tasks })
    }
}

impl Units {
    async fn of(tx: &mut Tx<'_>, run: &str) -> Result<Vec<Self>> {
        let (done, total) =
            (tx.dialect().sum("CASE WHEN ended_at IS NULL THEN 0 ELSE size END"), tx.dialect().sum("size"));
        let query = format!(
            "SELECT kind, shard, MIN(CASE WHEN ended_at IS NULL THEN step END), {done}, {total}, MIN(started_at) \
             FROM feedmill.units WHERE run = ? GROUP BY kind, shard"
        );
        let read = |row: &Fetched| {
            Some(Self {
                kind: UnitKind::named(&row.text(0))?,
                shard: row.number(1),
                open_step: row.integer(2),
                done: row.number(3),
                total: row.number(4),
                started_at: row.integer(5),
            })
        };
        Ok(tx.fetch(&query, params![run]).await?.iter().filter_map(read).collect())
    }
}

impl Phase {
    fn new(name: &'static str, elapsed: Duration, done: u64, fraction: Option<f64>) -> Self {
        let seconds = elapsed.as_secs_f64();
        let rate = (done > 0 && seconds > 0.0).then(|| done as f64 / seconds);
        let eta_seconds = fraction.filter(|part| *part > 0.0 && *part < 1.0).map(|part| seconds * (1.0 - part) / part);
        Self { name, seconds, done, rate, fraction, eta_seconds }
    }
}

fn phases(units: &[Units], reading: Option<(Activity, i64)>) -> Vec<Phase> {
    let Some(step) = units.iter().filter_map(|units| units.open_step).min() else { return Vec::new() };
    let is_open = |kind| units.iter().any(|units| units.kind == kind && units.open_step == Some(step));
    let is_reading = is_open(UnitKind::Read);
    let phase = |kind: UnitKind| {
        let own = || units.iter().filter(move |units| units.kind == kind);
        let elapsed = |until| between(own().filter_map(|units| units.started_at).min().unwrap_or(until), until);
        let fraction = |done: u64, total: u64| (total > 0).then(|| (done as f64 / total as f64).min(1.0));
        if let (UnitKind::Read, Some((read, beat_at))) = (kind, &reading) {
            return Phase::new(
                kind.phase(),
                elapsed(*beat_at),
                read.records,
                fraction(read.bytes_read, read.bytes_total),
            );
        }
        let (done, total) = (own().map(|units| units.done).sum(), own().map(|units| units.total).sum());
        // Until the feed is read, nobody knows how much there is to load.
        Phase::new(kind.phase(), elapsed(now()), done, fraction(done, total).filter(|_| !is_reading))
    };
    let is_under_way = |kind: &UnitKind| {
        is_open(*kind) || (is_reading && *kind == UnitKind::Load && units.iter().any(|units| units.kind == *kind))
    };
    UnitKind::ALL.into_iter().filter(is_under_way).map(phase).collect()
}

fn shards(units: &[Units], claims: &[(UnitKind, u64, u64)]) -> Vec<ShardWork> {
    let mut shards = BTreeMap::new();
    for units in units.iter().filter(|units| units.total > 0) {
        let shard =
            shards.entry(units.shard).or_insert_with(|| ShardWork { shard: units.shard, ..ShardWork::default() });
        let (done, total) = match units.kind {
            UnitKind::Load => (&mut shard.loaded, &mut shard.to_load),
            UnitKind::Sync => (&mut shard.synced, &mut shard.to_sync),
            _ => continue,
        };
        (*done, *total) = (*done + units.done, *total + units.total);
        let holders = claims.iter().filter(|claim| (claim.0, claim.1) == (units.kind, units.shard));
        shard.holders.extend(holders.map(|claim| claim.2));
    }
    shards.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn units(kind: UnitKind, open_step: Option<i64>, done: u64, total: u64) -> Units {
        Units { kind, shard: 0, open_step, done, total, started_at: Some(0) }
    }

    #[test]
    fn reading_is_measured_in_bytes_and_loading_has_no_end_until_it_is_over() {
        let reading = Activity { bytes_read: 25, bytes_total: 100, records: 5000 };
        let units = [units(UnitKind::Read, Some(10), 0, 0), units(UnitKind::Load, None, 4000, 4000)];
        let [read, load] = &phases(&units, Some((reading, 10_000)))[..] else { panic!("two phases") };
        assert_eq!((read.name, read.rate, read.eta_seconds), ("read", Some(500.0), Some(30.0)));
        assert_eq!((load.name, load.done, load.fraction), ("load", 4000, None));
    }

    #[test]
    fn a_later_step_is_not_under_way() {
        let units = [units(UnitKind::Load, Some(10), 1, 4), units(UnitKind::Publish, Some(40), 0, 0)];
        let [load] = &phases(&units, None)[..] else { panic!("one phase") };
        assert_eq!(load.fraction, Some(0.25));
    }
}

//! The vendor and the oracle. It shares no code with the product.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::csv;

const KEYS: usize = 120;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Sound,
    Filtered,
    Invalid,
}

#[derive(Clone)]
struct Record {
    key: usize,
    kind: Kind,
    line: String,
}

pub struct Delivery {
    pub file: String,
    /// `None` if it must be refused.
    records: Option<Vec<Record>>,
}

/// Remembers each key's last sound record, so that keys also return unchanged.
#[derive(Default)]
pub struct Vendor(BTreeMap<usize, Record>);

impl Vendor {
    pub fn deliver(&mut self, rng: &mut Rng) -> Delivery {
        let (mut records, change) = (Vec::new(), [0.05, 0.5, 0.9][rng.usize(..3)]);
        for key in 0..KEYS {
            if !self.0.contains_key(&key) || rng.f32() < change {
                self.0.insert(key, record(rng, key, Kind::Sound));
            }
            match rng.u8(..100) {
                0..12 => {}
                12..16 => records.push(record(rng, key, Kind::Filtered)),
                16..20 => records.push(record(rng, key, Kind::Invalid)),
                _ => records.push(self.0[&key].clone()),
            }
        }
        for _ in 0..rng.usize(..15) {
            let (key, kind) = (rng.usize(..KEYS), [Kind::Sound, Kind::Filtered, Kind::Invalid][rng.usize(..3)]);
            records.push(record(rng, key, kind));
        }
        rng.shuffle(&mut records);

        let mut lines: Vec<String> = records.iter().map(|record| record.line.clone()).collect();
        let is_bad = rng.u8(..8) == 0;
        match is_bad.then(|| rng.u8(..3)) {
            Some(0) => lines.clear(),
            Some(1) => lines.push("k0,\"Cut off in mid".into()),
            Some(_) => lines.extend((KEYS / 4..KEYS).map(|key| record(rng, key, Kind::Invalid).line)),
            None => {}
        }
        Delivery { file: csv(&lines), records: (!is_bad).then_some(records) }
    }
}

fn record(rng: &mut Rng, key: usize, kind: Kind) -> Record {
    let tags = (0..rng.usize(..4)).map(|_| format!("t{}", rng.u8(..3))).collect::<Vec<_>>().join("|");
    let (title, price) = (["Cup", "Mug", "Crème"][rng.usize(..3)], rng.u8(..4));
    let line = match kind {
        Kind::Sound => format!("k{key},{title},{price},{tags}"),
        Kind::Filtered => format!("k{key},draft,{price},{tags}"),
        Kind::Invalid if rng.bool() => format!("k{key},{title},n/a,{tags}"),
        Kind::Invalid => format!("k{key},{title}"),
    };
    Record { key, kind, line }
}

/// What the tables hold.
#[derive(Clone, Default)]
pub struct Model {
    pub keeps_vanished: bool,
    rows: BTreeMap<usize, String>,
}

/// The counts of a run's summary.
pub type Totals = BTreeMap<&'static str, usize>;

impl Delivery {
    pub fn is_bad(&self) -> bool {
        self.records.is_none()
    }
}

impl Model {
    pub fn new(keeps_vanished: bool) -> Self {
        Self { keeps_vanished, rows: BTreeMap::new() }
    }

    pub fn rows(&self) -> Vec<String> {
        let mut rows: Vec<_> = self.rows.values().cloned().collect();
        rows.sort();
        rows
    }

    /// The tables after a run, and its totals. A refused delivery has none.
    pub fn after(&self, delivery: &Delivery) -> (Self, Totals) {
        let Some(records) = &delivery.records else { return (self.clone(), Totals::new()) };
        let last: BTreeMap<usize, &Record> = records.iter().map(|record| (record.key, record)).collect();
        let mut totals =
            Totals::from(["inserted", "updated", "unchanged", "filtered", "rejected"].map(|fate| (fate, 0)));
        let mut next = self.clone();
        next.rows
            .retain(|key, _| self.keeps_vanished || last.get(key).is_some_and(|record| record.kind != Kind::Filtered));
        totals.extend([("read", records.len()), ("duplicate", records.len() - last.len())]);
        totals.insert("deleted", self.rows.len() - next.rows.len());
        for (&key, record) in &last {
            let fate = match record.kind {
                Kind::Filtered => "filtered",
                Kind::Invalid => "rejected",
                Kind::Sound => match next.rows.insert(key, record.line.clone()) {
                    None => "inserted",
                    Some(old) if old == record.line => "unchanged",
                    Some(_) => "updated",
                },
            };
            *totals.entry(fate).or_default() += 1;
        }
        (next, totals)
    }
}

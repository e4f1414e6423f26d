//! Compares the index with the tables: by hash, and only where that fails, member by member.

use std::sync::Mutex;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use indexmap::IndexMap;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::notes::{Difference, Spot};
use super::verdict::{Fault, Place, Verdict};
use crate::db::Mode;
use crate::error::Result;
use crate::job::survey::Survey;
use crate::job::task::held;
use crate::job::{Documents, Job};
use crate::ledger::IndexReject;
use crate::manifest::{Entry, Presence};
use crate::model::{Key, Value};
use crate::search::{Engine, Hit};
use crate::tables::Stored;

/// Rows are read back so many at a time.
const PAGE: usize = 2000;

/// An id's digest, as bytes, since a `u128` would pad every entry.
type Id = [u8; 16];

/// A document that the index must hold.
pub(super) type Due = (Id, Expected);

pub(super) struct Expected {
    key: Box<str>,
    /// The hash of its JSON; 0 if any content will do.
    hash: u64,
}

/// Room for an id and a document, which spares each row two allocations.
pub(super) type Scratch = (String, Vec<u8>);

/// Learns from the rows what the index must hold, and then reads the index.
pub(super) struct Indexer<'a> {
    job: &'a Job<'a>,
    survey: &'a Survey,
    engine: Engine<'a>,
    documents: Documents<'a>,
    /// The feed's index behind the alias.
    name: Option<String>,
    /// Whether the index gives documents back as they were written.
    keeps_source: bool,
    expected: Mutex<HashMap<Id, Expected>>,
}

impl<'a> Indexer<'a> {
    /// `None` if the index is left out. It asks the server now, so that one that is down costs no download.
    pub async fn new(job: &'a Job<'a>, survey: &'a Survey) -> Result<Option<Self>> {
        let Some(search) = job.spec.search.as_ref().filter(|_| !job.options.no_search) else { return Ok(None) };
        let engine = Engine::open(job.config, &job.database)?;
        let mut found = engine.inspect(&search.index, &[]).await?.into_iter();
        let own = found.find(|index| index.feed.as_ref() == Some(&job.spec.name));
        Ok(Some(Self {
            job,
            survey,
            name: own.filter(|index| index.is_writable || matches!(engine, Engine::Server(_))).map(|index| index.name),
            keeps_source: matches!(engine, Engine::Local(_)) || !search.mappings.contains_key("_source"),
            engine,
            documents: Documents::new(job.spec, &survey.layout),
            expected: Mutex::new(HashMap::with_capacity_and_hasher(
                survey.state.documents as usize,
                Default::default(),
            )),
        }))
    }

    /// The document of a key that is the feed's, if it has one.
    pub fn due(&self, entry: &Entry<'_>, stored: Stored, (id, json): &mut Scratch) -> Option<Due> {
        let has_row = stored.row.is_some();
        if !(entry.before.is_indexed() || (has_row && entry.before == Presence::Absent)) {
            return None;
        }
        self.documents.id(&Key::from_encoded(entry.key), &stored, id);
        // A row that is lost is reported as that; its document only has to be there.
        let hash = (has_row && self.keeps_source).then(|| {
            json.clear();
            self.documents.write(json, stored);
            xxh3_64(json).max(1)
        });
        (!id.is_empty()).then(|| (digest(id), Expected { key: entry.key.into(), hash: hash.unwrap_or_default() }))
    }

    pub fn expect(&self, due: Vec<Due>) {
        held(&self.expected).extend(due);
    }

    /// Expects the documents of these live keys.
    pub async fn expect_rows(&self, keys: &[Key]) -> Result<()> {
        for keys in keys.chunks(PAGE) {
            let due = keys.iter().zip(self.fetch(keys).await?).filter_map(|(key, stored)| {
                let entry = Entry { key: key.encoded(), before: Presence::Live, ..Entry::default() };
                self.due(&entry, stored, &mut Scratch::default())
            });
            self.expect(due.collect());
        }
        Ok(())
    }

    /// Reads the whole index. What is `wrong` in a row was reported there, and is not again.
    pub async fn compare(&self, wrong: &HashMap<u128, &[Spot]>, verdict: &mut Verdict) -> Result<()> {
        let Some(name) = &self.name else {
            let alias = &self.documents.definition.alias;
            verdict.problems.push(format!("the alias {alias} has no index of this feed"));
            return Ok(());
        };
        let (mut expected, mut documents) = (std::mem::take(&mut *held(&self.expected)), 0);
        let visit = async |hits: Vec<Hit>| {
            let (mut keys, mut unlike) = (Vec::new(), Vec::new());
            documents += hits.len() as u64;
            self.job.progress.documents.store(documents, Ordering::Relaxed);
            for Hit { id, document } in hits {
                match (expected.remove(&digest(&id)), document) {
                    (None, _) => _ = verdict.add(Place::Index, Fault::Extra, id),
                    (Some(due), Some(json)) if due.hash != 0 && due.hash != xxh3_64(json.get().as_bytes()) => {
                        keys.push(Key::from_encoded(due.key));
                        unlike.push((id, json));
                    }
                    (Some(_), _) => {}
                }
            }
            for ((key, stored), (id, json)) in keys.iter().zip(self.fetch(&keys).await?).zip(unlike) {
                let values = self.differences(stored, &json, wrong.get(&key.digest()).copied().unwrap_or_default());
                if !values.is_empty()
                    && let Some(finding) = verdict.add(Place::Index, Fault::Differs, id)
                {
                    (finding.columns, finding.values) = (values.iter().map(|it| it.column.clone()).collect(), values);
                }
            }
            Ok(())
        };
        self.engine.scan(name, visit).await?;
        verdict.documents = Some(documents);
        self.report_missing(expected, verdict).await
    }

    async fn report_missing(&self, mut missing: HashMap<Id, Expected>, verdict: &mut Verdict) -> Result<()> {
        if self.survey.state.publish > 0 {
            let mut tx = self.job.database.begin(Mode::Read).await?;
            for id in IndexReject::ids(&mut tx, &self.job.spec.name).await? {
                verdict.explained.index_rejected += u64::from(id.is_empty() || missing.remove(&digest(&id)).is_some());
            }
            tx.commit().await?;
        }
        let mut keys: Vec<Key> = missing.into_values().map(|due| Key::from_encoded(due.key)).collect();
        keys.sort_unstable();
        for key in keys {
            verdict.add(Place::Index, Fault::Missing, key);
        }
        Ok(())
    }

    async fn fetch(&self, keys: &[Key]) -> Result<Vec<Stored>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let mut tx = self.job.database.begin(Mode::Read).await?;
        let stored = self.survey.layout.fetch(&mut tx, &keys.iter().collect::<Vec<_>>()).await?;
        tx.commit().await.map(|()| stored)
    }

    /// The members whose meaning differs, whatever their order and spelling.
    fn differences(&self, stored: Stored, indexed: &RawValue, reported: &[Spot]) -> Vec<Difference> {
        let (spec, mut written) = (self.job.spec, Vec::new());
        self.documents.write(&mut written, stored);
        let members = |json| serde_json::from_slice::<IndexMap<String, &RawValue>>(json).unwrap_or_default();
        let (due, found) = (members(&written), members(indexed.get().as_bytes()));
        let is_reported = |name: &String| {
            reported.iter().any(|spot| match spot.table.checked_sub(1) {
                Some(child) => spec.children[child].table.name.name == *name,
                None => spot.column.is_some_and(|column| spec.table.columns[column].name == *name),
            })
        };
        let names = due.keys().chain(found.keys().filter(|name| !due.contains_key(*name)));
        let difference = |name: &String| {
            let [before, after] = [&found, &due].map(|members| members.get(name).map(|json| json.get()));
            let [found, due] = [before, after].map(|json| json.map(|json| Value::Json(json.into())));
            (found != due).then(|| Difference::new(name.clone(), before, after))
        };
        names.filter(|name| !is_reported(name)).filter_map(difference).collect()
    }
}

fn digest(id: &str) -> Id {
    xxh3_128(id.as_bytes()).to_le_bytes()
}

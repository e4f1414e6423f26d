//! `verify`: the tables against the feed, and then the index against the tables.

use std::path::Path;
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Pass;
use super::documents::{Due, Indexer};
use super::notes::{Notes, Spot, Verb};
use super::verdict::{Fault, Place, Verdict};
use crate::db::Mode;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::job::chunk::Chunk;
use crate::job::compare::Comparer;
use crate::job::mirror::mirrors;
use crate::job::survey::{Survey, load_manifest};
use crate::job::task::held;
use crate::ledger;
use crate::manifest::{Effect, Entry, Manifest};
use crate::mirror::{Failure, Want};
use crate::model::Key;
use crate::source::Store;
use crate::tables::Stored;

/// Per chunk, the most changes of one kind that keep their values.
const MOST_EXAMPLES: u64 = 20;
/// Per worker, the open requests to a mirror's store.
const STORE_REQUESTS: usize = 16;

/// One comparison of feed, tables and index.
struct Audit<'a> {
    job: &'a Job<'a>,
    survey: &'a Survey,
    indexer: Option<Indexer<'a>>,
    /// One for each mirror; `None` for a folder that is not there.
    stores: Vec<Option<Store>>,
    /// The digests of the keys that may have rows.
    known: Mutex<HashSet<u128>>,
    examples: usize,
}

impl Job<'_> {
    /// Compares every record, row and document, and names up to `limit` keys for each kind of difference.
    pub fn verify(&self, limit: u64) -> Result<Verdict> {
        self.patiently(async || {
            let (mut survey, manifest) = Survey::take(self, "").await?;
            // No fingerprint counts, as with `--full`; but unlike then, a stored path still proves its file.
            survey.attempt.salt += 1;
            let audit = Audit {
                job: self,
                survey: &survey,
                indexer: Indexer::new(self, &survey).await?,
                stores: mirrors(self.spec)
                    .map(|(.., mirror)| self.existing_store(&mirror.to))
                    .collect::<Result<_>>()?,
                known: Mutex::default(),
                examples: limit.min(MOST_EXAMPLES) as usize,
            };
            let verdict = audit.run(manifest, Verdict { limit, ..Verdict::default() }).await?;
            self.ensure_undisturbed(&survey.state).await.map(|()| verdict)
        })
    }

    /// Opening a folder would make it.
    fn existing_store(&self, url: &str) -> Result<Option<Store>> {
        (url.contains("://") || Path::new(url).exists()).then(|| Store::open(url, self.config.timeout)).transpose()
    }
}

impl Audit<'_> {
    async fn run(&self, manifest: Manifest, mut verdict: Verdict) -> Result<Verdict> {
        let pass = self.job.pass((self.survey, manifest), async |comparer, chunk| self.note(comparer, chunk).await);
        let pass = pass?.ok_or_else(|| Error::bug("verify left the feed unread"))?;
        let lacks = |statement| format!("the tables lack what this makes: {statement}");
        verdict.problems.extend(self.survey.schema_changes.iter().map(lacks));
        let wrong = self.judge_records(&pass, &mut verdict).await?;
        self.find_extra_rows(pass.tally.counts.rejected > 0, &mut verdict).await?;
        if let Some(indexer) = &self.indexer {
            indexer.compare(&wrong, &mut verdict).await?;
        }
        verdict.findings.sort_by_key(|finding| (finding.place, finding.fault));
        Ok(verdict)
    }

    /// A run loads a record without the files that it cannot copy, so a chunk that wants such
    /// files is compared again, as a run would.
    async fn note(&self, comparer: &mut Comparer<'_>, chunk: &Chunk) -> Result<Notes> {
        comparer.failures.clear();
        loop {
            let (mut known, mut due, mut scratch) = (Vec::new(), Vec::<Due>::new(), Default::default());
            let settled = |entry: &Entry<'_>, stored: Stored| {
                let is_delivered = matches!(entry.effect, Effect::Inserted | Effect::Updated | Effect::Unchanged);
                if is_delivered || (entry.before.has_row() && stored.row.is_some()) {
                    known.push(Key::digest_of(entry.key));
                    due.extend(self.indexer.as_ref().and_then(|indexer| indexer.due(entry, stored, &mut scratch)));
                }
            };
            let (notes, wants) = Notes::take(comparer, chunk, self.examples, settled).await?;
            if comparer.failures.is_empty() {
                comparer.failures = self.absent(wants).await?;
                if !comparer.failures.is_empty() {
                    continue;
                }
            }
            held(&self.known).extend(known);
            if let Some(indexer) = &self.indexer {
                indexer.expect(due);
            }
            return Ok(notes);
        }
    }

    async fn absent(&self, wants: Vec<Want>) -> Result<HashMap<String, Failure>> {
        let ask = async |want: Want| {
            let is_there = match &self.stores[want.mirror as usize] {
                Some(store) => store.has(&want.name).await?,
                None => false,
            };
            Ok((!is_there).then(|| (want.name, Failure { reason: "is not mirrored".into(), may_pass: true })))
        };
        let answers = stream::iter(wants).map(ask).buffer_unordered(STORE_REQUESTS);
        answers.try_filter_map(async |absent| Ok(absent)).try_collect().await
    }

    /// Whatever a full run would write is a difference. Gives where each differing row is wrong.
    async fn judge_records<'p>(&self, pass: &'p Pass, verdict: &mut Verdict) -> Result<HashMap<u128, &'p [Spot]>> {
        let mut refused = HashSet::default();
        if let Some(last) = &self.survey.state.last {
            let mut tx = self.job.database.begin(Mode::Read).await?;
            refused.extend(ledger::refused_keys(&mut tx, &last.run).await?);
            tx.commit().await?;
        }
        let mut wrong = HashMap::default();
        pass.journal.replay(|entry, noted| {
            let Some(noted) = noted else {
                let has_no_record = matches!(entry.effect, Effect::None | Effect::Filtered);
                return verdict.explained.kept += u64::from(has_no_record && entry.presence().has_row());
            };
            let key = Key::from_encoded(entry.key);
            if !refused.is_empty() && refused.contains(&key.to_string()) {
                return verdict.explained.refused += 1;
            }
            let fault = match noted.verb {
                Verb::Insert => Fault::Missing,
                Verb::Update => Fault::Differs,
                Verb::Delete => Fault::Vanished,
            };
            wrong.extend((fault == Fault::Differs).then(|| (key.digest(), noted.spots)));
            if let Some(finding) = verdict.add(Place::Tables, fault, key).filter(|_| fault == Fault::Differs) {
                finding.columns = noted.spots.iter().map(|spot| spot.name(&self.survey.layout)).collect();
                finding.values = noted.example.map(|example| example.values.clone()).unwrap_or_default();
            }
        })?;
        verdict.records = pass.tally.counts.read;
        (verdict.explained.rejected, verdict.explained.unmirrored) =
            (pass.tally.counts.rejected, pass.journal.missing_files());
        Ok(wrong)
    }

    /// A broken record spares the row that it seems to name, which the comparison then never sees.
    async fn find_extra_rows(&self, may_be_spared: bool, verdict: &mut Verdict) -> Result<()> {
        let (job, layout, known) = (self.job, &self.survey.layout, std::mem::take(&mut *held(&self.known)));
        let mut manifest =
            if may_be_spared { load_manifest(job, &self.survey.state).await? } else { Manifest::default() };
        let (mut spared, mut tx) = (Vec::new(), job.database.begin(Mode::Read).await?);
        let judge = |key: Key| {
            verdict.rows += 1;
            match (!known.contains(&key.digest())).then(|| manifest.slot(key.digest()).standing().presence) {
                Some(presence) if presence.has_row() => spared.extend(presence.is_indexed().then_some(key)),
                Some(_) => _ = verdict.add(Place::Tables, Fault::Extra, key),
                None => {}
            }
        };
        layout.each_key(&mut tx, judge).await?;
        for child in &layout.children {
            // The children of a missing row are no finding of their own.
            let judge = |key: Key| {
                if (child.linked_extra.is_some() || !known.contains(&key.digest()))
                    && let Some(finding) = verdict.add(Place::Tables, Fault::Extra, key)
                {
                    finding.columns.push(child.name.to_string());
                }
            };
            layout.each_orphan(&mut tx, child, judge).await?;
        }
        tx.commit().await?;
        match &self.indexer {
            Some(indexer) => indexer.expect_rows(&spared).await,
            None => Ok(()),
        }
    }
}

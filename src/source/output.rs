//! Where every format's records go: numbered, grouped if need be, and packed into batches.

use super::Facts;
use super::group::Grouper;
use super::paths::{Unused, join};
use super::values::{MAX_ELEMENTS, Values};
use crate::error::{Error, Result, nearest};
use crate::model::{Batch, Flaw};
use crate::spec::{Fields, Source};

/// Each batch wakes another thread. At a quarter of this size, JSON Lines are read 5% slower.
pub const BATCH_BYTES: usize = 1 << 20;

/// Numbers records and fills batches.
#[derive(Default)]
pub struct Packer {
    pub batch: Batch,
    records: u64,
}

impl Packer {
    /// Adds a record, and gives the batch if that filled it.
    #[inline]
    pub fn push(&mut self, line: u64, flaw: Option<Flaw>, fill: impl FnOnce(&mut Batch)) -> Option<Batch> {
        self.records += 1;
        self.batch.push(self.records, line, flaw, fill);
        (self.batch.bytes().len() >= BATCH_BYTES).then(|| self.take(BATCH_BYTES + BATCH_BYTES / 8))
    }

    pub fn take(&mut self, next_capacity: usize) -> Batch {
        let next = Batch::new(self.batch.file.clone(), next_capacity);
        std::mem::replace(&mut self.batch, next)
    }
}

pub struct Output<'a> {
    /// What the format's reader extracts. With `group_by`, that is one row of a group.
    pub fields: Fields,
    pub values: Values,
    pub unused: Unused,
    packer: Packer,
    grouper: Option<Grouper>,
    sink: &'a mut dyn FnMut(Batch) -> Result<()>,
}

impl<'a> Output<'a> {
    pub fn new(source: &Source, fields: &Fields, sink: &'a mut dyn FnMut(Batch) -> Result<()>) -> Self {
        match &source.group_by {
            Some(by) => {
                Self { grouper: Some(Grouper::new(fields)), ..Self::ungrouped(Grouper::row_fields(fields, by), sink) }
            }
            None => Self::ungrouped(fields.clone(), sink),
        }
    }

    pub fn ungrouped(fields: Fields, sink: &'a mut dyn FnMut(Batch) -> Result<()>) -> Self {
        let (values, unused, packer) = (Values::new(&fields), Unused::default(), Packer::default());
        Self { fields, values, unused, packer, grouper: None, sink }
    }

    pub fn start_file(&mut self, name: &str) {
        name.clone_into(&mut self.packer.batch.file);
    }

    /// Adds the record that is in `values`, and in the `text` that it has borrowed from.
    pub fn push(&mut self, text: &str, line: u64, flaw: Option<Flaw>) -> Result<()> {
        self.push_with(line, flaw, |values, batch| values.write(0, text.as_bytes(), batch))
    }

    /// Adds a record whose body `fill` writes.
    #[inline]
    pub fn push_with(&mut self, line: u64, flaw: Option<Flaw>, fill: impl FnOnce(&Values, &mut Batch)) -> Result<()> {
        if self.values.has_overflowed {
            return Err(too_many_elements(&self.packer.batch.file, line));
        }
        let full = self.packer.push(line, flaw, |batch| fill(&self.values, batch));
        full.map_or(Ok(()), |batch| self.send(batch))
    }

    /// The number of the last record.
    pub fn records(&self) -> u64 {
        self.packer.records
    }

    /// Gives the next record the number after this one.
    pub fn number_from(&mut self, last: u64) {
        self.packer.records = last;
    }

    /// Hands on the next records, which another output with the same fields has packed and numbered.
    /// None of its own may be waiting.
    pub fn append(&mut self, batch: Batch) -> Result<()> {
        self.packer.records += batch.size();
        self.send(batch)
    }

    /// Takes over which paths that other output has met.
    pub fn learn(&mut self, values: &Values, unused: Unused) {
        self.values.learn(values);
        self.unused.paths.extend(unused.paths);
    }

    /// Hands on the records so far.
    pub fn flush(&mut self) -> Result<()> {
        let rest = self.packer.take(self.packer.batch.bytes().len() * 9 / 8);
        self.send(rest)
    }

    pub fn end_file(&mut self) -> Result<()> {
        self.flush()?;
        self.grouper.as_mut().map_or(Ok(()), |grouper| grouper.end_file(self.sink))
    }

    fn send(&mut self, batch: Batch) -> Result<()> {
        match &mut self.grouper {
            _ if batch.bytes().is_empty() => Ok(()),
            Some(grouper) => grouper.add(&batch, self.sink),
            None => (self.sink)(batch),
        }
    }

    /// Checks that the delivery had records and the spec's paths, and gives those that matched.
    pub fn finish(self, previous: Option<&Facts>) -> Result<Vec<String>> {
        if self.packer.records == 0 {
            return Err(Error::delivery(format!("{} holds no records", self.packer.batch.file))
                .advise("An empty feed is never loaded; ask the vendor for a whole one."));
        }
        let Fields { paths, needed, lists } = &self.fields;
        let lists = lists.iter().map(|list| (list.from.as_deref().unwrap_or_default(), &list.paths, &list.needed));
        let mut matched = Vec::new();
        for (index, (from, paths, needed)) in [("", paths, needed)].into_iter().chain(lists).enumerate() {
            let scope = &self.values.scopes[index];
            if !scope.was_found && !from.is_empty() {
                return Err(self.no_record_has(0, "", from));
            }
            if !scope.was_filled {
                continue;
            }
            let is_met = |set: &&Vec<usize>| set.iter().any(|&path| scope.matched[path]);
            if let Some(&path) = needed.iter().find(|set| !is_met(set)).and_then(|set| set.first()) {
                return Err(self.no_record_has(index, from, &paths[path]));
            }
            for (at, path) in paths.iter().enumerate() {
                let name = join(from, path);
                let has_stand_in = needed.iter().any(|set| set.contains(&at));
                if scope.matched[at] {
                    matched.push(name);
                } else if !has_stand_in && previous.is_some_and(|previous| previous.matched.contains(&name)) {
                    return Err(self.no_record_has(index, from, path).context("unlike last time"));
                }
            }
        }
        Ok(matched)
    }

    fn no_record_has(&self, scope: usize, list: &str, path: &str) -> Error {
        let unused = self.unused.paths.iter().filter(|(of, _)| *of == scope).map(|(_, path)| path.as_str());
        let within = if list.is_empty() { String::new() } else { format!(" within {list:?}") };
        Error::delivery(format!("no record of {} has {path:?}{within}", self.packer.batch.file))
            .advise(suggestion(path, &unused.collect::<Vec<_>>()))
    }
}

/// What to tell someone whose spec has `name` where the feed has `others`.
pub fn suggestion(name: &str, others: &[&str]) -> String {
    let by_last_step = || others.iter().copied().find(|other| nearest(name, other.rsplit([':', '.']).next()).is_some());
    match nearest(name, others.iter().copied()).or_else(by_last_step) {
        Some(nearest) => format!("Did you mean {nearest:?}? If the vendor renamed it, change the spec to match."),
        None if others.is_empty() => "Ask the vendor for it, or change the spec.".to_owned(),
        None => format!("Ask the vendor for it, or change the spec; there is {:?}.", &others[..others.len().min(20)]),
    }
}

pub fn too_many_elements(file: &str, line: u64) -> Error {
    Error::delivery(format!("{file}, line {line}: a record has a list of more than {MAX_ELEMENTS} elements"))
}

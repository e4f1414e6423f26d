//! `run --dry-run`: what a run would do now.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::Pass;
use super::notes::{Example, Notes, Spot};
use crate::error::Result;
use crate::job::Job;
use crate::job::survey::Survey;
use crate::manifest::{Breach, Counts, breaches};
use crate::model::Reject;

/// Of inserts, of updates, of deletes and of rejects.
const EXAMPLES: usize = 3;

/// What a run would do, if every file could be mirrored and no constraint refused a row.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    /// Where the records would go.
    pub counts: Counts,
    /// Whether it would leave the source unread.
    pub is_source_unchanged: bool,
    /// Per column, in how many updated records it changes. A table's name stands for rows that come, go or move.
    pub columns: IndexMap<String, u64>,
    /// The first changes of each kind.
    pub examples: Vec<Example>,
    /// The first rejects.
    pub rejects: Vec<Reject>,
    /// The guards that would stop it.
    pub breaches: Vec<Breach>,
    /// The statements by which it would make tables and columns.
    pub schema_changes: Vec<String>,
}

impl Job<'_> {
    /// Does all that a run does before its first write.
    pub fn forecast(&self) -> Result<Forecast> {
        self.patiently(async || {
            let (survey, manifest) = Survey::take(self, "").await?;
            let pass = self.pass((&survey, manifest), async |comparer, chunk| {
                Notes::take(comparer, chunk, EXAMPLES, |_, _| ()).await.map(|(notes, _)| notes)
            })?;
            self.ensure_undisturbed(&survey.state).await?;
            let Some(pass) = pass else {
                let counts = survey.state.last.map(|last| last.counts.again()).unwrap_or_default();
                return Ok(Forecast {
                    counts,
                    is_source_unchanged: true,
                    schema_changes: survey.schema_changes,
                    ..Forecast::default()
                });
            };
            self.sum_up(&survey, &pass)
        })
    }

    fn sum_up(
        &self,
        Survey { layout, schema_changes, .. }: &Survey,
        Pass { scanned, journal, tally }: &Pass,
    ) -> Result<Forecast> {
        let (mut spots, mut examples) = (BTreeMap::<Spot, u64>::new(), [const { Vec::new() }; 3]);
        journal.replay(|_, noted| {
            let Some(noted) = noted else { return };
            noted.spots.iter().for_each(|spot| *spots.entry(*spot).or_default() += 1);
            let alike = &mut examples[noted.verb as usize];
            alike.extend(noted.example.filter(|_| alike.len() < EXAMPLES).cloned());
        })?;
        let mut columns = IndexMap::<String, u64>::new();
        for (spot, records) in spots {
            *columns.entry(spot.name(layout)).or_default() += records;
        }
        Ok(Forecast {
            counts: tally.counts,
            is_source_unchanged: false,
            columns,
            examples: examples.concat(),
            rejects: journal.rejects().take(EXAMPLES).cloned().collect(),
            breaches: breaches(self.spec, tally, &scanned.baseline, self.options.allow_deletes),
            schema_changes: schema_changes.clone(),
        })
    }
}

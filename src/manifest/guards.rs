//! Decides whether a delivery is too bad to publish.

use serde::{Deserialize, Serialize};

use super::Tally;
use crate::error::Error;
use crate::spec::Spec;

/// How many vanished keys `--allow-deletes` lets pass, whatever the guards say.
pub type AllowDeletes = Option<u64>;

/// What the reader knows that the guards need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    /// The rows whose record the feed held before, within the run's shard.
    pub live_rows: u64,
    /// The records that belong to other shards.
    pub other_records: u64,
    /// Why the delivery looks cut off, if it does.
    pub sign_of_cut: Option<String>,
}

/// A guard that stops the delivery.
#[derive(Clone, Debug)]
pub struct Breach {
    /// The guard's name.
    pub guard: &'static str,
    /// What the operator is told.
    pub error: Error,
}

impl Breach {
    /// Whether rejected records are its cause, so that one of them helps to explain it.
    pub fn is_about_rejects(&self) -> bool {
        matches!(self.guard, "empty" | "max_rejected")
    }
}

/// Every guard that stops the delivery, the one nearest to the cause first.
pub fn breaches(spec: &Spec, tally: &Tally, baseline: &Baseline, allowed: AllowDeletes) -> Vec<Breach> {
    let (counts, guards, stored) = (&tally.counts, &spec.guards, baseline.live_rows);
    let mut breaches = Vec::new();
    let mut refuse = |guard, message: String, advice: String| {
        breaches.push(Breach { guard, error: Error::delivery(message + "; nothing was changed").advise(advice) });
    };
    let see_rejects = format!("`feedmill rejects {}` lists them.", spec.name);

    let (rejected, read) = (counts.rejected + tally.swallowed, counts.read + tally.swallowed);
    if counts.read + baseline.other_records == 0 {
        refuse("empty", "the delivery holds no record".into(), "Ask the vendor for a whole file.".into());
    } else if counts.read == counts.rejected + counts.duplicate && baseline.other_records == 0 {
        refuse("empty", format!("none of the delivery's {read} records is valid"), see_rejects);
    } else if rejected > guards.max_rejected.of(read) {
        let message =
            format!("{rejected} of {read} records are rejected, above max_rejected ({})", guards.max_rejected);
        refuse("max_rejected", message, format!("{see_rejects} Mend the feed or the spec, or raise the guard."));
    }

    let vanished = counts.deleted + counts.kept;
    if vanished > allowed.unwrap_or_default() {
        let gone = format!("{vanished} of {} stored rows are missing from the delivery", stored.max(vanished));
        let advice = format!("If they are really gone, run again with --allow-deletes={vanished}.");
        if vanished > guards.max_deleted.of(stored) {
            refuse("max_deleted", format!("{gone}, above max_deleted ({})", guards.max_deleted), advice);
        } else if let Some(sign) = &baseline.sign_of_cut {
            refuse("cut_off", format!("{gone}, which looks cut off: {sign}"), advice);
        }
    }

    let own = spec.table.columns.iter().map(|column| column.name.clone());
    let of_children = spec
        .children
        .iter()
        .flat_map(|child| child.table.columns.iter().map(|column| format!("{}.{}", child.table.name, column.name)));
    for (column, name) in (0..).zip(own.chain(of_children)) {
        let nulled = tally.nulled.get(&column).copied().unwrap_or_default();
        if nulled > guards.max_nulled.of(stored) {
            let message =
                format!("{name} would become NULL in {nulled} rows, above max_nulled ({})", guards.max_nulled);
            refuse(
                "max_nulled",
                message,
                "If the vendor really emptied the field, raise the guard for one run.".into(),
            );
        }
    }
    breaches
}

//! What a chaos run did.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Terminate,
    Freeze,
    Double,
    Cut,
    DeleteJob,
}

/// Counts only faults that hit a running task or an open connection.
#[derive(Default)]
pub struct Report {
    /// By how they ended.
    pub runs: BTreeMap<&'static str, usize>,
    /// By phase and kind.
    pub faults: BTreeMap<(String, Fault), usize>,
    pub processes: usize,
    pub snapshots: usize,
}

impl Report {
    pub fn faults_in(&self, phase: &str) -> usize {
        self.faults.iter().filter(|((its, _), _)| its == phase).map(|(_, count)| count).sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (runs, faults) = (self.runs.values().sum::<usize>(), self.faults.values().sum::<usize>());
        let ends: Vec<_> = self.runs.iter().map(|(end, count)| format!("{count} {end}")).collect();
        writeln!(f, "{runs} runs ({}), {} processes", ends.join(", "), self.processes)?;
        writeln!(f, "{faults} faults, {} snapshots by the reader", self.snapshots)?;
        let (phases, kinds): (BTreeSet<_>, BTreeSet<_>) = self.faults.keys().cloned().unzip();
        write!(f, "{:12}", "")?;
        kinds.iter().try_for_each(|kind| write!(f, "{:>10}", format!("{kind:?}")))?;
        for phase in phases {
            write!(f, "\n{phase:12}")?;
            for kind in &kinds {
                write!(f, "{:10}", self.faults.get(&(phase.clone(), *kind)).unwrap_or(&0))?;
            }
        }
        Ok(())
    }
}

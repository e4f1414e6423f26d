//! A phase under way, as `run` and `status` show it.

use std::time::Duration;

use crate::human;
use crate::ledger::Phase;

const BAR_COLUMNS: usize = 16;

/// Such as `sync 25%, 1,000 documents, 500/s, ETA 6.0s`.
pub fn words(phase: &Phase) -> String {
    let percent = phase.fraction.map(|fraction| format!(" {:.0}%,", (fraction * 100.0).floor())).unwrap_or_default();
    format!("{}{percent} {}", phase.name, figures(phase))
}

/// The same with a bar, in columns that line up from phase to phase.
pub fn bar(phase: &Phase) -> String {
    let bar = phase.fraction.map(|fraction| {
        let filled = (fraction * BAR_COLUMNS as f64) as usize;
        format!("{}{} {:3.0}%  ", "█".repeat(filled), "░".repeat(BAR_COLUMNS - filled), (fraction * 100.0).floor())
    });
    format!("{:<7} {}{}", phase.name, bar.unwrap_or_default(), figures(phase))
}

fn figures(phase: &Phase) -> String {
    let time = |seconds| human::duration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
    let things = if phase.name == "sync" { "documents" } else { "records" };
    let figures = [
        (phase.done > 0).then(|| format!("{} {things}", human::count(phase.done))),
        phase.rate.map(|rate| format!("{}/s", human::count(rate as u64))),
        Some(
            phase
                .eta_seconds
                .map_or_else(|| format!("for {}", time(phase.seconds)), |eta| format!("ETA {}", time(eta))),
        ),
    ];
    figures.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phase_without_a_size_shows_its_age_instead_of_an_eta() {
        let publish = Phase { name: "publish", seconds: 75.0, ..Phase::default() };
        assert_eq!(words(&publish), "publish for 1m 15s");
        let sync = Phase {
            name: "sync",
            seconds: 2.0,
            done: 1000,
            rate: Some(500.0),
            fraction: Some(0.25),
            eta_seconds: Some(6.0),
        };
        assert_eq!(words(&sync), "sync 25%, 1,000 documents, 500/s, ETA 6.0s");
        assert!(bar(&sync).starts_with("sync    ████░░░░░░░░░░░░  25%  1,000 documents"));
    }
}

//! Random deliveries, loaded by real tasks that are killed, frozen, doubled and cut off.
//!
//! A series is a few runs of one feed in a fresh database. Its seed fixes the deliveries and the
//! planned faults, though not the timing. `scripts/chaos` runs many series.
//!
//! To cover a new feature, add it to the spec in `series`, and teach `model` its result. Its work
//! units and fault points are found by themselves.

mod job;
mod model;
mod photos;
mod report;
mod series;
mod watch;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::support::{Bed, on_every_database};
use report::Report;

const RUNS_PER_SERIES: u64 = 10;
/// So many runs cannot miss a phase by chance.
const LONG_RUNS: u64 = 100;

on_every_database! { ; with_search: no_fault_breaks_a_promise }

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn no_fault_breaks_a_promise(bed: &Bed) {
    let (first_seed, runs) = (setting("CHAOS_SEED", 1), setting("CHAOS_RUNS", RUNS_PER_SERIES));
    let (targets, report) = (series::rehearse(bed), Mutex::new(Report::default()));
    let (next_seed, failed) = (AtomicU64::new(first_seed), Mutex::new(Vec::new()));
    let lane = || {
        let seeds = std::iter::repeat_with(|| next_seed.fetch_add(1, Ordering::SeqCst));
        for seed in seeds.take_while(|seed| (seed - first_seed) * RUNS_PER_SERIES < runs) {
            let series = || series::run(&bed.twin(), seed, &targets, &report);
            if catch_unwind(AssertUnwindSafe(series)).is_err() {
                eprintln!("That was the series with seed {seed}.");
                failed.lock().unwrap().push(seed);
            }
        }
    };
    std::thread::scope(|scope| (0..setting("CHAOS_LANES", 1)).for_each(|_| drop(scope.spawn(lane))));

    let (report, failed) = (report.into_inner().unwrap(), failed.into_inner().unwrap());
    println!("{:?}, from seed {first_seed}\n{report}", bed.db.engine);
    assert!(failed.is_empty(), "failed seeds: {failed:?}; repeat one with scripts/chaos --seed SEED --runs 10");
    for phase in targets.phases.iter().filter(|_| runs >= LONG_RUNS) {
        assert!(report.faults_in(phase) > 0, "no fault hit the phase {phase}");
    }
}

//! Crashes a task before and after each commit and outside write in turn. Its retry must end as
//! an undisturbed run does. The points come from a trace, so a new one is covered by itself.

use std::collections::BTreeMap;

use crate::support::{Bed, Engine, Outcome, Runner, Shop, on_every_database, products, wait_until};

on_every_database! {
    a_first_load_survives_a_crash_at_any_point,
    a_later_delivery_survives_a_crash_at_any_point,
    a_refused_delivery_survives_a_crash_at_any_point,
}

#[test]
#[ignore]
fn a_first_load_on_postgres_survives_a_crash_at_any_point_of_the_sync_to_opensearch() {
    a_first_load_survives_a_crash_at_any_point(&Bed::with_search(Engine::Postgres));
}

#[test]
#[ignore]
fn a_later_delivery_on_postgres_survives_a_crash_at_any_point_of_the_sync_to_opensearch() {
    a_later_delivery_survives_a_crash_at_any_point(&Bed::with_search(Engine::Postgres));
}

fn is_in(steps: &[&str], point: &str) -> bool {
    steps.iter().any(|step| point.starts_with(step))
}

/// The records of a day, and what they leave stored. From one day to the next, each fate occurs.
fn delivery(day: usize) -> (Vec<String>, Vec<String>) {
    let stored = [products(day..day + 12, day), vec!["same,Cup,1,x".into()]].concat();
    let others = ["same,Mug,2,y|z", "bad,Pot,n/a,", "off,draft,3,"].map(String::from).into();
    ([others, stored.clone()].concat(), stored)
}

/// Runs undisturbed, and lists the first and the last visit to each point, as `point:visit`.
fn trace(bed: &Bed, task: Runner, expected: &[&str]) -> (Outcome, Vec<String>) {
    let file = bed.write("trace", "");
    let outcome = task.env("FEEDMILL_FAULT_TRACE", file.display()).spawn().wait();
    let mut visits = BTreeMap::<String, usize>::new();
    std::fs::read_to_string(file).unwrap().lines().for_each(|point| *visits.entry(point.into()).or_default() += 1);
    expected
        .iter()
        .for_each(|point| assert!(visits.contains_key(*point), "{point} is not among {visits:?}\n{outcome}"));
    let mut points: Vec<_> =
        visits.iter().flat_map(|(point, last)| [1, *last].map(|visit| format!("{point}:{visit}"))).collect();
    points.dedup();
    // The steps before and after the sync are covered without a search server.
    points.retain(|point| bed.search.is_none() || is_in(&["publish", "plan", "index", "sync", "close"], point));
    assert!(!bed.has_index() || outcome.code != Some(0) || points.iter().any(|point| is_in(&["index"], point)));
    (outcome, points)
}

/// Tries until the crash happens, since threads race for some points.
fn at_each(points: &[String], mut crash_and_retry: impl FnMut(&dyn Fn(&Runner) -> bool) -> bool) {
    for point in points {
        eprintln!("crashing at {point}");
        let crash =
            |task: &Runner| task.clone().env("FEEDMILL_FAULT", format!("crash:{point}")).spawn().wait().code.is_none();
        // How often a point is visited can differ between runs.
        wait_until(&format!("a task reaches {point}"), || crash_and_retry(&crash) || !point.ends_with(":1"));
    }
}

fn task(shop: &Shop, day: usize) -> Runner {
    shop.deliver(&delivery(day).0).env("RUN_ID", day).env("CHUNK_RECORDS", 6).env("LEASE_SECONDS", 3600)
}

fn a_first_load_survives_a_crash_at_any_point(bed: &Bed) {
    let expected = ["register.before_commit", "publish.after_commit"];
    let (undisturbed, mut points) = trace(bed, task(&Shop::with(bed, Shop::ROLLUPS), 0), &expected);
    // Each point costs a new database, so the steps that are the same in every run are left to the next test.
    points.retain(|point| !is_in(&["turn", "claim", "prepare", "read", "review", "sync", "finish", "leave"], point));
    at_each(&points, |crash| {
        let bed = bed.twin();
        let (shop, stored) = (Shop::with(&bed, Shop::ROLLUPS), delivery(0).1);
        let has_crashed = crash(&task(&shop, 0));
        let between = shop.stored();
        assert!(between.is_empty() || between == stored, "half a delivery: {between:?}");
        assert_eq!(task(&shop, 0).succeeds().totals(), undisturbed.totals());
        shop.assert_holds(&stored);
        shop.assert_rolled_up();
        assert_eq!(shop.rejects().len(), 1);
        bed.assert_tidy();
        has_crashed
    });
}

fn a_later_delivery_survives_a_crash_at_any_point(bed: &Bed) {
    let (shop, mut day) = (Shop::with(bed, Shop::ROLLUPS), 1);
    task(&shop, 0).succeeds();
    // A second task has joined and died, so chunks also go through the spool.
    let first_of_two = |day: usize| {
        let tasks = task(&shop, day).env("CHUNK_RECORDS", 4).tasks(&day.to_string(), 2);
        tasks[1].crashes_at("register.after_commit");
        tasks[0].clone()
    };
    let expected = ["load.before_commit", "publish.before_commit", "compact.before_commit"];
    let (undisturbed, points) = trace(bed, first_of_two(day), &expected);
    assert_eq!(
        undisturbed.totals(),
        "1 inserted, 11 updated, 1 unchanged, 1 duplicate, 1 filtered, 1 rejected, 1 deleted"
    );
    at_each(&points, |crash| {
        day += 1;
        let task = first_of_two(day);
        let has_crashed = crash(&task);
        let between = shop.stored();
        assert!([day - 1, day].iter().any(|day| between == delivery(*day).1), "a mix of two deliveries: {between:?}");
        assert_eq!(task.succeeds().totals(), undisturbed.totals());
        shop.assert_holds(&delivery(day).1);
        shop.assert_rolled_up();
        assert_eq!(shop.rejects().len(), 1);
        bed.assert_tidy();
        has_crashed
    });
}

fn a_refused_delivery_survives_a_crash_at_any_point(bed: &Bed) {
    let (shop, mut day) = (Shop::with(bed, "guards: { max_deleted: 0 }"), 1);
    task(&shop, 0).succeeds();
    let (undisturbed, mut points) = trace(bed, task(&shop, 1), &["fail.before_commit"]);
    // Up to its review, it is a delivery like any other.
    points.retain(|point| is_in(&["review", "fail", "tidy"], point));
    at_each(&points, |crash| {
        day += 1;
        let task = task(&shop, 1).env("RUN_ID", day);
        let has_crashed = crash(&task);
        assert_eq!(task.fails(65, "above max_deleted").totals(), undisturbed.totals());
        shop.assert_holds(&delivery(0).1);
        has_crashed
    });
    assert_eq!(shop.deliver(&delivery(0).1).succeeds().totals(), "13 unchanged");
    bed.assert_tidy();
}

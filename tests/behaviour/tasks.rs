//! Several tasks of one run, and several runs of one feed.

use crate::support::{Bed, Outcome, Process, Runner, Shop, on_every_database, products, together, wait_until};

on_every_database! {
    the_reader_deals_chunks_to_every_task,
    a_task_that_differs_from_its_run_is_turned_away,
    a_refusal_ends_every_task_and_retry_of_the_run,
    a_later_run_waits_for_its_turn,
    a_later_run_supersedes_one_with_no_live_task,
    a_late_task_cannot_revive_an_old_run,
    two_feeds_may_use_one_run_id;
    with_search:
    four_tasks_give_one_result_in_any_order_from_one_download,
}

fn four_tasks_give_one_result_in_any_order_from_one_download(bed: &Bed) {
    let orders: [fn(Vec<Runner>) -> Vec<Outcome>; 3] = [
        |tasks| together(&tasks),
        |tasks| tasks.iter().rev().map(Runner::succeeds).collect(),
        |tasks| tasks.iter().map(Runner::succeeds).collect(),
    ];
    for start in orders {
        let bed = bed.twin();
        let shop = Shop::new(&bed);
        let deliveries = [(0..200, "200 inserted", 200), (10..220, "20 inserted, 190 updated, 10 deleted", 220)];
        for (day, (numbers, totals, synced)) in (1..).zip(deliveries) {
            let records = products(numbers, day);
            let tasks = start(shop.deliver(&records).tasks(&format!("day-{day}"), 4));
            tasks.iter().for_each(|task| assert_eq!(task.totals(), totals));
            let sum = |share| tasks.iter().map(|task| task.count(share)).sum::<usize>();
            assert_eq!((sum("task/loaded"), sum("task/synced"), shop.web.downloads()), (records.len(), synced, day));
            shop.assert_holds(&records);
        }
    }
}

/// Who then loads a chunk is a race, since idle tasks help. So this looks at whose shard it is in.
fn the_reader_deals_chunks_to_every_task(bed: &Bed) {
    let shop = Shop::new(bed);
    let tasks = shop.deliver(&products(0..400, 1)).tasks("dealt", 4);
    let (tasks, pause) = shop.web.pause_download(|| tasks.iter().map(Runner::spawn).collect::<Vec<_>>());
    wait_until("all have joined", || bed.db.count("feedmill.tasks") == 4);
    let beats = bed.db.number("SELECT MAX(beat) FROM feedmill.tasks");
    let reader = "feedmill.tasks JOIN feedmill.units USING (holder) WHERE kind = 'read'";
    wait_until("the reader has seen them", || bed.db.count(&format!("{reader} AND beat > {beats} + 1")) == 1);
    drop(pause);
    tasks.into_iter().map(Process::wait).for_each(|task| drop(task.succeeds()));
    assert_eq!(bed.db.number("SELECT COUNT(DISTINCT shard) FROM feedmill.units WHERE kind = 'load'"), 4);
    shop.assert_holds(&products(0..400, 1));
}

fn a_task_that_differs_from_its_run_is_turned_away(bed: &Bed) {
    let shop = Shop::new(bed);
    let run = shop.deliver(&products(0..40, 1));
    let (first, pause) = shop.web.pause_download(|| run.clone().task("pinned", 0, 2).spawn());
    run.clone().task("pinned", 0, 3).fails(78, "TASK_COUNT 2, not 3");
    run.clone().task("pinned", 0, 2).args(&["--full"]).fails(78, "other flags");
    shop.respec(|spec| spec.replace("title: {}", "title: { clean: [upper] }"));
    run.task("pinned", 1, 2).fails(78, "another spec");
    drop(pause);
    first.wait().succeeds();
    shop.assert_holds(&products(0..40, 1));
    assert_eq!(shop.web.downloads(), 1);
}

fn a_refusal_ends_every_task_and_retry_of_the_run(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&products(0..40, 1));
    let (tasks, cause) = (shop.deliver(&products(0..20, 2)).tasks("halved", 3), "20 of 40 stored rows are missing");
    for task in [tasks[0].spawn(), tasks[1].spawn()] {
        task.wait().fails(65, cause);
    }
    // Even once the vendor has mended the file.
    shop.deliver(&products(0..40, 2)).task("halved", 0, 3).fails(65, cause);
    assert_eq!(tasks[2].fails(65, cause).count("read"), 20);
    assert_eq!(shop.web.downloads(), 2);
    shop.assert_holds(&products(0..40, 1));
}

fn a_later_run_waits_for_its_turn(bed: &Bed) {
    let shop = Shop::new(bed);
    let (first, pause) = shop.web.pause_download(|| shop.deliver(&products(0..40, 1)).env("RUN_ID", "c").spawn());
    let second = shop.deliver(&products(0..40, 2)).env("RUN_ID", "b").spawn();
    second.wait_for_log("waiting for the end of run c");
    let third = shop.run().env("RUN_ID", "a").spawn();
    third.wait_for_log("waiting for the end of run c and b");
    assert_eq!(shop.web.downloads(), 1);
    drop(pause);
    assert_eq!(
        [first, second, third].map(|run| run.wait().succeeds().totals()),
        ["40 inserted", "40 updated", "40 unchanged"]
    );
    shop.assert_holds(&products(0..40, 2));
}

fn a_later_run_supersedes_one_with_no_live_task(bed: &Bed) {
    let shop = Shop::new(bed);
    // The order is that of arrival, not that of the ids.
    let earlier = shop.deliver(&products(0..40, 1)).tasks("z", 2);
    earlier[0].crashes_at("read.after_commit");
    let later = shop.deliver(&products(5..45, 2)).env("RUN_ID", "a").env("LEASE_SECONDS", 0.3);
    assert_eq!(later.succeeds().totals(), "40 inserted");
    earlier.iter().for_each(|task| drop(task.fails(69, "run a took over")));
    shop.assert_holds(&products(5..45, 2));
    bed.assert_tidy();
}

fn a_late_task_cannot_revive_an_old_run(bed: &Bed) {
    let shop = Shop::new(bed);
    let old = shop.deliver(&products(0..3, 1)).tasks("old", 2);
    old[0].succeeds();
    let units = "feedmill.units JOIN feedmill.runs USING (run) WHERE id = 'old'";
    wait_until("the old run is tidied away", || {
        shop.deliver(&products(0..3, 2)).succeeds().code == Some(0) && bed.db.count(units) == 0
    });
    let downloads = shop.web.downloads();
    assert_eq!(shop.deliver(&products(0..3, 1)).task("old", 1, 2).succeeds().totals(), "3 inserted");
    assert_eq!(shop.web.downloads(), downloads);
    shop.assert_holds(&products(0..3, 2));
}

fn two_feeds_may_use_one_run_id(bed: &Bed) {
    let shop = Shop::new(bed);
    let run = shop.deliver(&products(0..3, 1)).env("RUN_ID", "nightly");
    run.succeeds();
    shop.respec(|spec| spec.replace("shop", "other").replace("product", "item"));
    assert_eq!(run.env("INDEX", "items").succeeds().totals(), "3 inserted");
    assert_eq!(bed.db.count("items"), 3);
}

//! What a retry repeats, and what it finds lost.

use crate::support::{Bed, Engine, Proxy, Runner, Shop, on_every_database, products, wait_until};

on_every_database! {
    a_dead_reader_starts_over_and_its_chunks_are_void,
    a_task_that_is_told_to_stop_hands_its_claims_back,
    staging_that_lost_rows_is_never_published,
    a_lost_spool_has_the_feed_read_again,
    a_server_that_stays_away_fails_the_task_but_not_the_run;
    with_search:
    once_the_feed_is_read_a_retry_repeats_only_what_was_in_flight,
}

/// Longer than any test waits, so whoever waits for a lease to run out fails the test.
fn with_endless_lease(runner: Runner) -> Runner {
    runner.env("LEASE_SECONDS", 3600)
}

fn a_dead_reader_starts_over_and_its_chunks_are_void(bed: &Bed) {
    let shop = Shop::new(bed);
    for day in 1..=2 {
        let run = with_endless_lease(shop.deliver(&products(0..200, 9))).env("RUN_ID", day);
        run.crashes_at("load.after_commit:5");
        // The vendor builds the file anew for each request.
        let records = products(100..150, day);
        let retry = with_endless_lease(shop.deliver(&records)).env("RUN_ID", day).succeeds();
        assert_eq!((retry.count("read"), retry.count("task/loaded"), shop.web.downloads()), (50, 50, 2 * day));
        shop.assert_holds(&records);
        bed.assert_tidy();
    }
}

fn once_the_feed_is_read_a_retry_repeats_only_what_was_in_flight(bed: &Bed) {
    let (shop, records) = (Shop::new(bed), products(0..100, 1));
    let tasks = with_endless_lease(shop.deliver(&records)).tasks("resumed", 2);
    tasks[0].crashes_at("publish.before_commit");
    assert_eq!(shop.stored(), [""; 0]);
    let loads = "SELECT number, token, ended_at FROM feedmill.units WHERE kind = 'load' ORDER BY number";
    let loaded = bed.db.rows(loads);
    assert_eq!(tasks[0].succeeds().totals(), "100 inserted");
    assert_eq!((bed.db.rows(loads), shop.web.downloads()), (loaded, 1));
    shop.assert_holds(&records);
}

fn a_task_that_is_told_to_stop_hands_its_claims_back(bed: &Bed) {
    let shop = Shop::new(bed);
    let tasks = with_endless_lease(shop.deliver(&products(0..40, 1))).tasks("stopped", 2);
    let (mut reader, _pause) = shop.web.pause_download(|| tasks[0].spawn());
    reader.signal("TERM");
    assert!(reader.wait().fails(143, "told to stop").summary().is_object());
    tasks[1].succeeds();
    shop.assert_holds(&products(0..40, 1));
}

fn staging_that_lost_rows_is_never_published(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&products(0..40, 0));
    for (day, table) in [(1, "_0"), (2, "_1")] {
        let records = products(day..day + 40, day);
        let run = shop.deliver(&records).env("RUN_ID", day);
        run.crashes_at("review.after_commit");
        let staging =
            bed.db.tables().into_iter().find(|name| name.contains("_stage_") && name.ends_with(table)).unwrap();
        bed.db.execute(&format!("DELETE FROM {}", staging.replacen("feedmill_feedmill", "feedmill.feedmill", 1)));
        assert_eq!(run.succeeds().totals(), "1 inserted, 39 updated, 1 deleted");
        shop.assert_holds(&records);
    }
}

fn a_lost_spool_has_the_feed_read_again(bed: &Bed) {
    let (shop, mut day) = (Shop::new(bed), 0);
    // The reader deals chunks to a task that has joined. It is a race whether it has loaded them all itself.
    wait_until("a crash leaves chunks in the spool", || {
        day += 1;
        let tasks = with_endless_lease(shop.deliver(&products(0..200, day))).tasks(&day.to_string(), 2);
        tasks[1].crashes_at("register.after_commit");
        tasks[0].crashes_at("read.after_commit");
        let (waiting, downloads) = (bed.db.count("feedmill.spool"), shop.web.downloads());
        bed.db.execute("DELETE FROM feedmill.spool");
        assert_eq!(tasks[0].succeeds().count("read"), 200);
        assert_eq!(shop.web.downloads(), downloads + waiting.min(1));
        shop.assert_holds(&products(0..200, day));
        waiting > 0
    });
}

fn a_server_that_stays_away_fails_the_task_but_not_the_run(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&products(0..40, 1));
    let mut servers = vec![("FEED", shop.web.url("feed.csv"))];
    servers.extend((bed.db.engine != Engine::Sqlite).then(|| ("DATABASE_URL", bed.db.url.clone())));
    for (day, (variable, url)) in (2..).zip(servers) {
        let proxy = Proxy::to(&url);
        let run = shop.deliver(&products(0..40, day)).env(variable, &proxy.url).env("RUN_ID", day);
        let (task, pause) = shop.web.pause_download(|| run.clone().env("RETRY_SECONDS", 0.3).spawn());
        proxy.set_down(true);
        drop(pause);
        task.wait().fails(75, "gave up after");
        shop.assert_holds(&products(0..40, day - 1));
        proxy.set_down(false);
        assert_eq!(run.succeeds().totals(), "40 updated");
    }
}

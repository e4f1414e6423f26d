//! Who may commit, and when another task takes over.

use std::thread::sleep;
use std::time::Duration;

use feedmill::db::{Database, Mode, Settings};
use feedmill::error::Kind;
use feedmill::ledger::{self, Claim, Ledger, Look, Registration};

use crate::support::{Bed, DEADLINE, Engine, Shop, csv, on_every_database, products, wait_until};

on_every_database! {
    a_commit_needs_both_its_token_and_the_current_run,
    a_task_that_lost_its_claim_can_neither_load_nor_fail_the_run,
    a_claim_that_nobody_took_outlives_its_lease,
    a_slow_task_keeps_its_claim_even_while_no_task_can_write,
    a_frozen_task_loses_its_claim_and_its_locks;
    with_search:
    a_task_that_wakes_after_a_later_run_changes_nothing,
}

/// Through the library, since a whole task notices by other ways too that its run is over.
fn a_commit_needs_both_its_token_and_the_current_run(bed: &Bed) {
    let settings =
        Settings { connections: 1, timeout: DEADLINE, lease: DEADLINE, holder: "test".into(), read_only: false };
    let database = Database::open(&bed.db.url, settings).unwrap();
    let start = async |id, holder| {
        let task = Registration {
            feed: "shop",
            id,
            digest: String::new(),
            flags: String::new(),
            is_announced: false,
            task_index: 0,
            task_count: 1,
            holder,
        };
        let mut tx = database.begin(Mode::Write).await.unwrap();
        let ledger = Ledger::register(&mut tx, &task).await.unwrap();
        ledger.take_turn(&mut tx).await.unwrap();
        tx.commit().await.unwrap();
        let Ok(Look::Claimed(claim)) = ledger.claim(&database, &[]).await else { panic!("{holder} got no work") };
        (ledger, claim)
    };
    let refusal = async |(ledger, claim): &(Ledger, Claim)| {
        let mut tx = database.begin(Mode::Write).await.unwrap();
        let fenced = ledger.fence(&mut tx, claim).await;
        tx.rollback().await.unwrap();
        fenced.err().map(|error| error.kind)
    };
    let leave = async |holder| {
        let mut tx = database.begin(Mode::Write).await.unwrap();
        Ledger::evict(&mut tx, holder).await.unwrap();
        tx.commit().await.unwrap();
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        ledger::migrate(&database).await.unwrap();
        let (first, retry) = (start("earlier", "first").await, start("earlier", "retry").await);
        assert_eq!([refusal(&first).await, refusal(&retry).await], [Some(Kind::ClaimLost), None]);
        leave("retry").await;
        assert_eq!(refusal(&retry).await, None);
        let later = start("later", "later").await;
        assert_eq!([refusal(&retry).await, refusal(&later).await], [Some(Kind::ClaimLost), None]);
    });
}

fn a_task_that_lost_its_claim_can_neither_load_nor_fail_the_run(bed: &Bed) {
    let shop = Shop::new(bed);
    let stale_files =
        [csv(&products(0..100, 9)), csv(&products(0..1, 9)) + "p0001,\"A quote that is never closed" + &"!".repeat(99)];
    for (day, stale_file) in stale_files.iter().enumerate() {
        let task = shop.serve(stale_file).env("RUN_ID", day).env("LEASE_SECONDS", 2);
        let (mut stale, stale_pause) = shop.web.pause_download(|| task.spawn());
        bed.freeze(&mut stale);
        let records = products(0..40, day);
        let (twin, pause) = shop.web.pause_download(|| shop.deliver(&records).env("RUN_ID", day).spawn());
        stale.signal("CONT");
        drop(stale_pause);
        wait_until("it has tried to commit", || stale.log().contains("another task took over") || !stale.is_running());
        drop(pause);
        stale.wait().succeeds();
        twin.wait().succeeds();
        shop.assert_holds(&records);
    }
}

fn a_claim_that_nobody_took_outlives_its_lease(bed: &Bed) {
    let shop = Shop::new(bed);
    let mut task = shop.deliver(&products(0..40, 1)).env("LEASE_SECONDS", 0.1).frozen_at("review.after_commit");
    sleep(Duration::from_millis(300));
    task.signal("CONT");
    assert!(!task.wait().succeeds().stderr.contains("took over"));
    shop.assert_holds(&products(0..40, 1));
}

fn a_slow_task_keeps_its_claim_even_while_no_task_can_write(bed: &Bed) {
    let (shop, lease) = (Shop::new(bed), Duration::from_secs(2));
    let tasks = shop.deliver(&products(0..40, 1)).env("LEASE_SECONDS", lease.as_secs()).tasks("slow", 2);
    let (reader, pause) = shop.web.pause_download(|| tasks[0].spawn());
    let helper = tasks[1].spawn();
    wait_until("both beat", || bed.db.count("feedmill.tasks WHERE beat > 2") == 2);
    let mut blocker = bed.db.session();
    let lock_all = ["BEGIN; LOCK feedmill.tasks", "LOCK TABLES feedmill.tasks WRITE", "BEGIN IMMEDIATE"];
    blocker.execute(bed.db.engine.pick(lock_all[0], lock_all[1], lock_all[2]));
    sleep(lease.mul_f32(1.25));
    drop(blocker);
    let beats = bed.db.number("SELECT MAX(beat) FROM feedmill.tasks");
    wait_until("both beat again", || bed.db.count(&format!("feedmill.tasks WHERE beat > {beats} + 1")) == 2);
    drop(pause);
    for task in [reader, helper].map(|task| task.wait().succeeds()) {
        assert!(!task.stderr.contains("loses its claims"), "{task}");
    }
}

fn a_frozen_task_loses_its_claim_and_its_locks(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&products(0..40, 1));
    let tasks = shop.deliver(&products(2..42, 2)).env("LEASE_SECONDS", 0.5).tasks("frozen", 2);
    // There it has locked the rows that it changed, and the feed. SQLite's lock cannot be taken away.
    let point = if bed.db.engine == Engine::Sqlite { "review.after_commit" } else { "publish.before_commit" };
    let mut frozen = bed.freeze_at(&tasks[0], point);
    assert_eq!(shop.stored(), products(0..40, 1));
    let totals = tasks[1].succeeds().totals();
    assert_eq!(totals, "2 inserted, 38 updated, 2 deleted");
    shop.assert_holds(&products(2..42, 2));
    frozen.signal("CONT");
    assert_eq!(frozen.wait().succeeds().totals(), totals);
    shop.assert_holds(&products(2..42, 2));
}

fn a_task_that_wakes_after_a_later_run_changes_nothing(bed: &Bed) {
    let shop = Shop::new(bed);
    shop.load(&products(0..20, 0));
    let last = if bed.search.is_some() { "index_bulk.before_write" } else { "plan.after_commit" };
    for (round, point) in (1..).zip(["prepare.after_commit", "review.after_commit", last]) {
        // The later run deletes what the earlier one adds, and brings back what that deletes.
        let earlier = shop.deliver(&products(3..23, 2 * round - 1)).env("LEASE_SECONDS", 0.3).env("CHUNK_RECORDS", 4);
        let mut frozen = bed.freeze_at(&earlier.env("RUN_ID", point), point);
        let records = products(0..20, 2 * round);
        shop.deliver(&records).env("LEASE_SECONDS", 0.3).succeeds();
        frozen.signal("CONT");
        frozen.wait().fails(69, "took over");
        shop.assert_holds(&records);
    }
    shop.run().succeeds();
    bed.assert_tidy();
}

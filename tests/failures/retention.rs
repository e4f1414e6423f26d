//! Nothing piles up.

use crate::support::{Bed, Engine, Shop, products};

const CRASHES: [&str; 7] = [
    "staging.after_commit",
    "load.after_commit",
    "index_create.after_write",
    "publish.after_commit",
    "index_alias.before_write",
    "tidy.before_commit",
    "finish.before_commit",
];

fn fifty_runs_leave_only_what_retention_keeps(bed: &Bed) {
    let (shop, spool) = (Shop::new(bed), bed.folder().join("spool"));
    std::fs::create_dir(&spool).unwrap();
    let records = |day: usize| [products(0..30, 0), products(30..32, day)].concat();
    let run = |day: usize| {
        let run = shop.deliver(&[records(day), vec!["bad,Pot,n/a,".into()]].concat());
        run.env("LEASE_SECONDS", 0.1).env("SPOOL_URL", if day.is_multiple_of(2) { spool.to_str().unwrap() } else { "" })
    };
    run(0).succeeds();
    let tables = bed.db.tables().len();
    for day in 1..50 {
        // A crashed run gets no retry: the next one finds what it left.
        if day % 3 == 0 {
            let tasks = run(day).args(&["--reindex", "--full"]).env("LEASE_SECONDS", 3600).tasks(&day.to_string(), 2);
            tasks[1].crashes_at("register.after_commit");
            tasks[0].crashes_at(CRASHES[day % CRASHES.len()]);
        } else {
            run(day).succeeds();
        }
    }
    shop.assert_holds(&records(49));
    bed.assert_tidy();
    assert_eq!((bed.db.tables().len(), bed.db.count("feedmill.tasks"), bed.db.count("feedmill.runs")), (tables, 0, 50));
    for table in ["units", "rejects"] {
        let oldest = bed.db.number(&format!("SELECT MIN(seq) FROM feedmill.runs JOIN feedmill.{table} USING (run)"));
        assert_eq!(oldest, 41, "the last ten runs keep their {table}");
    }
    assert!(bed.db.count("feedmill.blocks") <= 21, "the manifest is compacted");
    assert_eq!(glob::glob(&format!("{}/*/*", spool.display())).unwrap().count(), 0);
}

#[test]
fn on_sqlite() {
    fifty_runs_leave_only_what_retention_keeps(&Bed::new(Engine::Sqlite));
}

#[test]
#[ignore]
fn on_postgres_with_opensearch() {
    fifty_runs_leave_only_what_retention_keeps(&Bed::with_search(Engine::Postgres));
}

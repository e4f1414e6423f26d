//! What only a PostgreSQL server can show: a crash, its limits, a pooler, TLS and passwords.

use tempfile::TempDir;
use url::Url;

use crate::support::{Bed, Database, Engine, Loss, PrivateServer, Process, Proxy, Runner, Shop};
use crate::support::{private_certificate, products, server_url, together, wait_until};

fn bed_on(server: &PrivateServer) -> Bed {
    Bed::on(Database::on_server(Engine::Postgres, &server.url), None)
}

#[test]
#[ignore]
fn a_run_ends_exact_after_its_private_server_crashed_in_load_or_publish() {
    let server = PrivateServer::start(&["postgres"]);
    for point in ["load.after_commit:4", "review.after_commit", "publish.before_commit", "publish.after_commit"] {
        let bed = bed_on(&server);
        let shop = Shop::new(&bed);
        for (day, totals) in [(0, "200 inserted"), (1, "1 inserted, 199 updated, 1 deleted")] {
            let records = products(day..day + 200, day);
            let run = shop.deliver(&records).env("RUN_ID", day);
            let mut task = run.frozen_at(point);
            server.crash();
            server.revive();
            // The task lives through it on the first day, and has a retry on the second.
            task.signal(["CONT", "KILL"][day]);
            let outcome = [task.wait(), run.spawn().wait()].into_iter().nth(day).unwrap();
            assert_eq!(outcome.succeeds().totals(), totals, "at {point}");
            shop.assert_holds(&records);
        }
        // What was published is not left in a table that a crash empties.
        let unlogged = "pg_class WHERE relpersistence = 'u' AND relnamespace = 'public'::regnamespace";
        assert_eq!(bed.db.session().try_cells(&format!("SELECT relname FROM {unlogged}")).unwrap().len(), 0);
    }
}

#[test]
#[ignore]
fn a_publish_that_waits_on_a_lost_connection_is_repeated() {
    let bed = Bed::new(Engine::Postgres);
    let (shop, proxy) = (Shop::new(&bed), Proxy::to(&bed.db.url));
    shop.load(&products(0..20, 0));
    for (day, loss, timeout) in [(1, Loss::Silence, 2), (2, Loss::Reset, 3600)] {
        let mut app = bed.db.session();
        app.execute("BEGIN; SELECT 1 FROM products FOR UPDATE");
        let run = shop.deliver(&products(0..20, day)).env("DATABASE_URL", &proxy.url);
        let task = run.env("TIMEOUT_SECONDS", timeout).env("LEASE_SECONDS", 2).spawn();
        let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        wait_until("the publish waits", || bed.db.count(&format!("{waiting} AND query LIKE '%products%'")) == 1);
        proxy.lose(loss);
        drop(app);
        assert_eq!(task.wait().succeeds().totals(), "20 updated");
        shop.assert_holds(&products(0..20, day));
    }
}

#[test]
#[ignore]
fn the_server_sends_keepalives_during_a_publish() {
    let bed = Bed::new(Engine::Postgres);
    let shop = Shop::new(&bed);
    shop.load(&products(0..1, 0));
    bed.db.execute("ALTER TABLE products ADD seconds text DEFAULT current_setting('tcp_keepalives_idle')");
    shop.load(&products(0..2, 0));
    assert_eq!(bed.db.rows("SELECT seconds FROM products WHERE sku = 'p0001'"), ["60"]);
}

#[test]
#[ignore]
fn autovacuum_keeps_off_staging_until_that_becomes_the_tables() {
    let bed = Bed::new(Engine::Postgres);
    let (shop, records) = (Shop::new(&bed), products(0..20, 0));
    let spared = || bed.db.count("pg_class WHERE reloptions::text LIKE '%autovacuum%'");
    let mut task = shop.deliver(&records).frozen_at("review.after_commit");
    let staged = bed.db.count("pg_tables WHERE tablename LIKE 'feedmill_stage%'");
    assert!(staged > 0 && spared() == staged);
    task.signal("CONT");
    task.wait().succeeds();
    assert_eq!(spared(), 0);
    shop.assert_holds(&records);
}

#[test]
#[ignore]
fn thirty_two_tasks_stay_within_max_connections_on_a_private_default_server() {
    let server = PrivateServer::start(&["postgres"]);
    let bed = bed_on(&server);
    assert_eq!(bed.db.number("SHOW max_connections"), 100);
    let shop = Shop::new(&bed);
    for (day, count, budget, limit) in [(1, 32, "", 64), (2, 4, "9", 9)] {
        let records = products(0..2000, day);
        let tasks = shop.deliver(&records).env("MAX_CONNECTIONS", budget).tasks(&day.to_string(), count);
        let (mut tasks, pause) = shop.web.pause_download(|| tasks.iter().map(Runner::spawn).collect::<Vec<_>>());
        let (mut pause, mut most) = (Some(pause), 0);
        wait_until("all tasks have ended", || {
            most = most.max(bed.db.count("pg_stat_activity WHERE application_name LIKE 'feedmill%'"));
            pause.take_if(|_| bed.db.count("feedmill.tasks") == count);
            !tasks.iter_mut().any(Process::is_running)
        });
        tasks.into_iter().for_each(|task| drop(task.wait().succeeds()));
        println!("{count} tasks held at most {most} connections");
        assert!((count..=limit).contains(&most));
        shop.assert_holds(&records);
    }
    shop.run().task("too-many", 0, 33).fails(78, "MAX_CONNECTIONS is 64, and 33 tasks need 66");
}

#[test]
#[ignore]
fn runs_and_takeovers_work_through_pgbouncer_in_transaction_mode() {
    let bed = Bed::new(Engine::Postgres);
    let (shop, mut pooler) = (Shop::new(&bed), Url::parse(&server_url("PGBOUNCER")).unwrap());
    pooler.set_path(&bed.db.name);
    let run = |day: usize| shop.deliver(&products(day..day + 300, day)).env("DATABASE_URL", &pooler);
    for day in 0..2 {
        for task in together(&run(day).tasks(&day.to_string(), 4)) {
            assert!(!task.stderr.contains("trying again"), "{task}");
        }
        shop.assert_holds(&products(day..day + 300, day));
    }
    let tasks = run(2).env("LEASE_SECONDS", 0.5).tasks("frozen", 2);
    let _frozen = tasks[0].frozen_at("publish.before_commit");
    tasks[1].succeeds();
    shop.assert_holds(&products(2..302, 2));
}

#[test]
#[ignore]
fn tls_to_a_private_server_needs_its_authority_and_its_name() {
    let ((ours, certificate, key), folder) = (private_certificate("127.0.0.1"), TempDir::new().unwrap());
    std::fs::write(folder.path().join("server.crt"), certificate.pem()).unwrap();
    std::fs::write(folder.path().join("server.key"), key.serialize_pem()).unwrap();
    let server = PrivateServer::start(&["postgres", "--tls", folder.path().to_str().unwrap()]);
    let bed = bed_on(&server);
    let shop = Shop::new(&bed);
    bed.write("ours.pem", ours);
    bed.write("other.pem", private_certificate("127.0.0.1").0);
    let run = |url: &str, authority: &str| {
        shop.deliver(&products(0..40, 1))
            .env("DATABASE_URL", format!("{url}?sslmode=verify-full&sslrootcert={authority}"))
    };
    run(&bed.db.url, "other.pem").fails(78, "certificate");
    run(&bed.db.url.replace("127.0.0.1", "localhost"), "ours.pem").fails(78, "certificate");
    run(&bed.db.url, "absent.pem").fails(78, "file does not exist");
    assert_eq!(bed.db.tables(), [""; 0]);

    let (task, pause) = shop.web.pause_download(|| run(&bed.db.url, "ours.pem").spawn());
    let encrypted = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name LIKE 'feedmill%'";
    assert_eq!(bed.db.rows(encrypted), ["t"]);
    drop(pause);
    task.wait().succeeds();
    shop.assert_holds(&products(0..40, 1));
}

#[test]
#[ignore]
fn no_secret_reaches_the_output_or_the_ledger_of_a_private_server() {
    const SECRET: &str = "hunter2";
    let server = PrivateServer::start(&["postgres"]);
    let bed = bed_on(&server);
    bed.db.execute(&format!(
        "CREATE ROLE loader LOGIN PASSWORD '{SECRET}@'; ALTER DATABASE {} OWNER TO loader",
        bed.db.name
    ));
    let shop = Shop::new(&bed);
    shop.respec(|spec| spec.replace("format: csv", "format: csv, headers: { X-Token: \"${TOKEN}\" }"));
    let database = |password: &str| bed.db.url.replace("postgres@", &format!("loader:{SECRET}{password}@"));
    let signed =
        |name| shop.web.url(&format!("{name}?signature={SECRET}")).replace("//", &format!("//vendor:{SECRET}@"));
    let run =
        shop.deliver(&["a,Cup,1,", "b,Mug,n/a,"]).env("DATABASE_URL", database("%40")).env("FEED", signed("feed.csv"));
    let run = run.env("TOKEN", SECRET).env("RETRY_SECONDS", 0.2).env("NOTIFY_URL", signed("hook"));
    shop.web.put("empty.csv", "");
    let closed = Proxy::to(&bed.db.url);
    closed.set_down(true);

    let with = |variable, value: String| run.clone().env(variable, value);
    let outcomes = [
        run.succeeds(),
        with("DATABASE_URL", database("-wrong")).fails(78, "password authentication failed"),
        with("DATABASE_URL", database("/#")).fails(78, "not a valid URL"),
        with("DATABASE_URL", database("%40") + "?sslmode=" + SECRET).fails(78, "not a valid URL"),
        with("DATABASE_URL", format!("{}?password={SECRET}&passwd={SECRET}", closed.url)).fails(75, "gave up"),
        with("FEED", signed("empty.csv")).fails(65, "empty.csv"),
        with("FEED", signed("absent.csv")).spawn().wait(),
        with("TOKEN", format!("{SECRET}\n{SECRET}")).fails(78, "X-Token"),
        run.clone().args(&["--source", &signed("empty.csv")]).fails(65, "empty.csv"),
    ];
    assert!(shop.web.requests()[0].contains(&format!("x-token: {SECRET}")));
    let hex: String = SECRET.bytes().map(|byte| format!("{byte:02x}")).collect();
    let tables = bed.db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'feedmill'");
    let ledger = tables.iter().flat_map(|table| bed.db.rows(&format!("SELECT * FROM feedmill.{table}")));
    for text in outcomes.iter().map(ToString::to_string).chain(ledger) {
        assert!(!text.contains(SECRET) && !text.contains(&hex), "{text}");
    }
}

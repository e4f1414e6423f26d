//! Tasks that are given only what Cloud Run and Cloud SQL give them.

use crate::support::{Bed, Database, Engine, PrivateServer, Runner, Web, together};

#[test]
#[ignore]
fn three_tasks_share_a_private_postgres_socket_and_retries_repeat_a_refusal_without_a_download() {
    let server = PrivateServer::start(&["postgres"]);
    let (bed, web) = (Bed::on(Database::on_server(Engine::Postgres, &server.url), None), Web::new());
    let (sockets, port) = (bed.db.rows("SHOW unix_socket_directories").concat(), bed.db.number("SHOW port"));
    let database_url = format!("postgres://postgres:secret@/{}?host={sockets}&port={port}", bed.db.name);
    let tasks = |execution: &str, attempt: u32| {
        [0, 1, 2].map(|index| {
            Runner::new(bed.folder())
                .args(&["run", "feed.yaml"])
                .env("DATABASE_URL", &database_url)
                .env("CLOUD_RUN_JOB", "products")
                .env("CLOUD_RUN_EXECUTION", execution)
                .env("CLOUD_RUN_TASK_INDEX", index)
                .env("CLOUD_RUN_TASK_COUNT", 3)
                .env("CLOUD_RUN_TASK_ATTEMPT", attempt)
        })
    };
    let deliver = |records: u32| {
        web.put("feed.csv", (1..=records).fold("sku,price\n".to_owned(), |feed, n| feed + &format!("P{n},{n}\n")))
    };
    let stored = || bed.db.rows("SELECT COUNT(*), SUM(price) FROM products");
    let columns = "{ sku: {}, price: { type: integer } }";
    let url = deliver(1000);
    bed.write(
        "feed.yaml",
        format!("name: shop\nsource:\n  url: {url}\ntable: products\nkey: [sku]\ncolumns: {columns}"),
    );

    let outcomes = together(&tasks("products-a", 0));
    assert_eq!(outcomes.iter().map(|outcome| outcome.count("task/loaded")).sum::<usize>(), 1000);
    assert_eq!((stored(), web.downloads()), (vec!["1000|500500".into()], 1));

    deliver(100);
    for process in tasks("products-b", 0).map(|task| task.spawn()) {
        process.wait().fails(65, "max_deleted");
    }
    deliver(1001);
    for retry in tasks("products-b", 1) {
        retry.fails(65, "max_deleted");
    }
    assert_eq!((stored(), web.downloads()), (vec!["1000|500500".into()], 2));
}

//! Runs that download nothing: of an unchanged source, and of an archived delivery.

use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::{Bed, Listener, Shop, csv, on_every_database, products};

on_every_database! {
    an_archived_delivery_is_replayed;
    with_search: an_unchanged_source_is_not_downloaded_but_sync_and_drift_are_seen_to
}

/// Serves one file under a strong ETag, and counts how often it sends it.
fn serve_with_etag(file: String) -> (Listener, Arc<AtomicUsize>) {
    let downloads = Arc::new(AtomicUsize::new(0));
    let counter = downloads.clone();
    let listener = Listener::new(move |mut stream| {
        let head: Vec<_> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let is_known = head.iter().any(|line| line.eq_ignore_ascii_case(r#"if-none-match: "v2""#));
        let (status, body) = if is_known { (304, "") } else { (200, file.as_str()) };
        counter.fetch_add(usize::from(!is_known), SeqCst);
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 {status} X\r\nETag: \"v2\"\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        )
    });
    (listener, downloads)
}

fn an_unchanged_source_is_not_downloaded_but_sync_and_drift_are_seen_to(bed: &Bed) {
    let (shop, records) = (Shop::new(bed), products(2..40, 1));
    shop.load(&products(0..38, 0));
    let (server, downloads) = serve_with_etag(csv(&records));
    let run = shop.run().env("FEED", format!("http://{}/feed.csv", server.address));
    run.clone().args(&["--no-search"]).succeeds();
    assert_eq!(shop.indexed(), products(0..38, 0));

    assert_eq!(run.clone().args(&["--dry-run"]).succeeds().totals(), "38 unchanged");
    let outcome = run.succeeds();
    assert_eq!((outcome.totals().as_str(), outcome.count("task/synced")), ("38 unchanged", 40));
    assert_eq!(outcome.summary()["source_unchanged"], true);
    shop.assert_holds(&records);

    match &bed.search {
        Some(search) => drop(search.request(reqwest::Method::DELETE, &search.indexes()[0], Default::default())),
        None => bed.db.execute(&format!("DROP TABLE {}", bed.db.rows("SELECT name FROM feedmill.indexes")[0])),
    }
    run.succeeds();
    shop.assert_holds(&records);
    assert_eq!(downloads.load(SeqCst), 1);

    bed.db.execute("DELETE FROM products");
    assert_eq!(run.succeeds().totals(), "38 inserted");
    shop.assert_holds(&records);
    assert_eq!(downloads.load(SeqCst), 2);
}

fn an_archived_delivery_is_replayed(bed: &Bed) {
    let (shop, monday) = (Shop::new(bed), products(0..40, 0));
    shop.respec(|spec| spec.replace("format: csv", "format: csv, archive: archive"));
    shop.deliver(&monday).env("RUN_ID", "monday").succeeds();
    shop.deliver(&products(3..45, 1)).env("RUN_ID", "tuesday").succeeds();
    assert_eq!(std::fs::read_to_string(bed.folder().join("archive/shop/monday/feed.csv")).unwrap(), csv(&monday));

    let replay = shop.run().args(&["--source", "archive/shop/monday/*"]).succeeds();
    assert_eq!(replay.totals(), "3 inserted, 37 updated, 5 deleted");
    shop.assert_holds(&monday);
    assert_eq!(shop.web.downloads(), 2);
}

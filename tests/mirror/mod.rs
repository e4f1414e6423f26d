//! Mirroring, against hosts on loopback ports that the tests start.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::{Bed, Engine, Listener, Web, on_every_database, server_url, together, unique_name, wait_until};

/// Serves each file's own path as its content, and misbehaves as the path's first step says.
struct Host {
    listener: Listener,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    requests: Mutex<Vec<String>>,
    is_mended: AtomicBool,
    open: AtomicUsize,
    most_open: AtomicUsize,
}

impl Host {
    fn new() -> Self {
        let state = Arc::<State>::default();
        let served = state.clone();
        Self { listener: Listener::new(move |stream| served.answer(stream)), state }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.listener.address)
    }

    fn requests(&self, words: &str) -> usize {
        self.state.requests.lock().unwrap().iter().filter(|head| head.contains(words)).count()
    }
}

impl State {
    fn answer(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let head: Vec<String> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
        self.requests.lock().unwrap().push(head.join("\n"));
        let open = self.open.fetch_add(1, SeqCst) + 1;
        self.most_open.fetch_max(open, SeqCst);
        let (step, rest) = path[1..].split_once('/').unwrap_or_default();
        match step {
            "slow" | "busy" => std::thread::sleep(Duration::from_millis(20)),
            "silent" => wait_until("the host is mended", || self.is_mended.load(SeqCst)),
            _ => {}
        }
        self.open.fetch_sub(1, SeqCst);
        let (status, body) = match step {
            "missing" => ("404 Not Found".into(), String::new()),
            "broken" if !self.is_mended.load(SeqCst) => ("500 Broken".into(), String::new()),
            "busy" if open > 2 => ("429 Slow Down\r\nRetry-After: 0".into(), String::new()),
            "to" => (format!("302 Found\r\nLocation: {rest}"), String::new()),
            "large" => ("200 OK".into(), "x".repeat(rest.parse().unwrap())),
            _ => (String::from("200 OK"), path.to_owned()),
        };
        // Without a length, the size limit has to count.
        write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}")
    }
}

fn write_spec(bed: &Bed, mirror: &str, required: bool) {
    bed.write(
        "feed.yaml",
        format!(
            "name: shop\nsource: {{ url: feed.csv }}\ntable: products\nkey: [id]\ncolumns:\n  id: {{}}\n  \
             image: {{ required: {required}, mirror: {{ to: files, {mirror} }} }}\n"
        ),
    );
}

fn deliver(bed: &Bed, urls: impl IntoIterator<Item = String>) {
    let rows: String = urls.into_iter().enumerate().map(|(id, url)| format!("{id:03},{url}\n")).collect();
    bed.write("feed.csv", format!("id,image\n{rows}"));
}

/// What each row's file holds, or `-` for a row without one.
fn contents(bed: &Bed) -> Vec<String> {
    let read = |path: &String| std::fs::read_to_string(bed.folder().join("files").join(path)).unwrap();
    let paths = bed.db.try_cells("SELECT image FROM products ORDER BY id").unwrap();
    paths.iter().map(|row| row[0].as_ref().map_or("-".into(), read)).collect()
}

fn reasons(bed: &Bed) -> String {
    bed.db.rows("SELECT line, field, value, reason FROM feedmill.rejects ORDER BY line").join("\n")
}

const LOCAL: &str = "allow_hosts: [127.0.0.1]";

on_every_database! {
    a_url_is_fetched_once_within_the_limit_of_the_whole_job,
    a_failed_file_leaves_its_column_and_a_passing_failure_is_tried_again,
    the_example_mirrors_parents_and_children,
}

fn a_url_is_fetched_once_within_the_limit_of_the_whole_job(bed: &Bed) {
    let host = Host::new();
    write_spec(bed, &format!("{LOCAL}, per_host: 8"), false);
    let paths: Vec<String> = (0..120).map(|id| format!("/slow/{}.jpg", id % 60)).collect();
    deliver(bed, paths.iter().map(|path| host.url(&path[1..])));
    together(&bed.run().env("CHUNK_RECORDS", 16).tasks("first", 4));
    assert_eq!((contents(bed), host.requests("GET")), (paths, 60));
    assert!(host.state.most_open.load(SeqCst) <= 8);

    deliver(bed, (0..120).map(|id| host.url(&format!("slow/{}.jpg", id / 2))));
    bed.run().succeeds();
    assert_eq!((contents(bed)[3].as_str(), host.requests("GET")), ("/slow/1.jpg", 60));

    std::fs::remove_file(bed.folder().join("files").join(&bed.db.rows("SELECT image FROM products")[0])).unwrap();
    bed.run().args(&["--full"]).succeeds();
    assert_eq!((contents(bed).len(), host.requests("GET")), (120, 61));
    assert_eq!(bed.db.count("feedmill.files"), 0);
}

fn a_failed_file_leaves_its_column_and_a_passing_failure_is_tried_again(bed: &Bed) {
    let host = Host::new();
    write_spec(bed, &format!("{LOCAL}, max_size: 1kB"), false);
    deliver(bed, ["a", "b"].map(|path| host.url(path)));
    bed.run().succeeds();

    deliver(
        bed,
        ["missing/a", "broken/b", "large/1001", "large/3"]
            .map(|path| host.url(path))
            .into_iter()
            .chain(["ftp://x".into()]),
    );
    assert_eq!(bed.run().succeeds().count("rejected"), 0);
    assert_eq!(contents(bed), ["/a", "/b", "-", "xxx", "-"]);
    for words in ["missing/a", "404", "500", "larger than max_size", "not an http"] {
        assert!(reasons(bed).contains(words), "{words}");
    }

    host.state.is_mended.store(true, SeqCst);
    assert_eq!(bed.run().succeeds().count("updated"), 1);
    assert_eq!((contents(bed)[1].as_str(), host.requests("missing")), ("/broken/b", 1));
}

fn the_example_mirrors_parents_and_children(bed: &Bed) {
    let host = Host::new();
    for (name, text) in [
        ("feed.yaml", include_str!("../../examples/mirror/feed.yaml")),
        ("products.csv", include_str!("../../examples/mirror/products.csv")),
    ] {
        bed.write(name, text.replace("media.vendor.example", &host.listener.address.to_string()));
    }
    bed.run().succeeds();
    let paths = bed.db.rows("SELECT path FROM product_images ORDER BY sku, position");
    let read = |path: &String| std::fs::read_to_string(bed.folder().join("pictures").join(path)).unwrap();
    assert_eq!(paths.iter().map(read).collect::<Vec<_>>(), ["/k100-lid.jpg", "/care.png", "/care.png"]);
    assert_eq!(host.requests("GET"), 4);
}

#[test]
fn a_required_file_that_fails_rejects_its_record() {
    let (bed, host) = (Bed::new(Engine::Sqlite), Host::new());
    write_spec(&bed, LOCAL, true);
    deliver(&bed, ["a", "missing/b"].map(|path| host.url(path)));
    assert_eq!(bed.run().succeeds().totals(), "1 inserted, 1 rejected");
    assert_eq!(contents(&bed), ["/a"]);
}

#[test]
fn a_private_address_is_refused_however_it_is_reached() {
    let (bed, allowed, other) = (Bed::new(Engine::Sqlite), Host::new(), Host::new());
    write_spec(&bed, &format!("allow_hosts: ['{}']", allowed.listener.address), false);
    let port = other.listener.address.port();
    let direct =
        ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"].map(|host| format!("http://{host}:{port}/x"));
    let redirected = direct.clone().map(|url| allowed.url(&format!("to/{url}")));
    deliver(&bed, direct.into_iter().chain(redirected).chain([allowed.url("to//fine")]));
    bed.run().succeeds();
    assert_eq!(contents(&bed).concat(), "--------/fine");
    assert_eq!((other.requests(""), reasons(&bed).matches("allow_hosts").count()), (0, 8));
}

#[test]
fn the_feeds_credentials_stay_with_the_feed() {
    let (bed, web) = (Bed::new(Engine::Sqlite), Web::new());
    write_spec(&bed, LOCAL, false);
    let feed = web.put("feed.csv", format!("id,image\n1,{}\n", web.put("a.jpg", "picture")));
    let spec = std::fs::read_to_string(bed.folder().join("feed.yaml")).unwrap();
    bed.write("feed.yaml", spec.replace("feed.csv", &format!("'{feed}', headers: {{ X-Key: sesame }}")));
    bed.run().succeeds();
    assert_eq!(web.requests().iter().map(|head| head.contains("sesame")).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_host_that_pushes_back_gets_fewer_requests_and_loses_no_file() {
    let (bed, host) = (Bed::new(Engine::Sqlite), Host::new());
    write_spec(&bed, &format!("{LOCAL}, per_host: 16"), true);
    deliver(&bed, (0..60).map(|id| host.url(&format!("busy/{id}"))));
    assert_eq!(bed.run().succeeds().totals(), "60 inserted");
    assert!(host.requests("GET") < 150, "{} requests", host.requests("GET"));
}

#[test]
fn a_silent_host_holds_up_no_other_and_a_kill_repeats_only_its_files() {
    let (bed, silent, sound) = (Bed::new(Engine::Sqlite), Host::new(), Host::new());
    write_spec(&bed, &format!("{LOCAL}, per_host: 4"), true);
    deliver(
        &bed,
        (0..60).map(|id| if id % 2 == 0 { silent.url(&format!("silent/{id}")) } else { sound.url(&id.to_string()) }),
    );
    let task = bed.run().task("run", 0, 1);
    let mut killed = task.spawn();
    wait_until("the sound host is done", || {
        bed.db.try_cells("SELECT name FROM feedmill.files").is_ok_and(|left| left.len() == 30)
    });
    killed.signal("KILL");
    silent.state.is_mended.store(true, SeqCst);
    assert_eq!(task.succeeds().totals(), "60 inserted");
    assert_eq!(sound.requests("GET"), 30);
    assert!(silent.requests("GET") <= 34);
}

#[test]
fn a_file_that_times_out_is_tried_by_the_next_run() {
    let (bed, host) = (Bed::new(Engine::Sqlite), Host::new());
    write_spec(&bed, LOCAL, false);
    deliver(&bed, [host.url("silent/a")]);
    bed.run().env("TIMEOUT_SECONDS", 1).succeeds();
    assert!(reasons(&bed).contains("timed out"));
    host.state.is_mended.store(true, SeqCst);
    bed.run().succeeds();
    assert_eq!(contents(&bed), ["/silent/a"]);
}

#[test]
#[ignore = "needs a server"]
fn files_of_any_size_reach_s3() {
    let (bed, host, server) = (Bed::new(Engine::Sqlite), Host::new(), url::Url::parse(&server_url("S3")).unwrap());
    write_spec(&bed, LOCAL, true);
    let spec = std::fs::read_to_string(bed.folder().join("feed.yaml")).unwrap();
    bed.write("feed.yaml", spec.replace("to: files", &format!("to: 's3:/{}/{}'", server.path(), unique_name())));
    deliver(&bed, ["a.jpg", "large/12000000"].map(|path| host.url(path)));
    let run = (bed.run().env("AWS_ENDPOINT", server.origin().ascii_serialization()))
        .env("AWS_ACCESS_KEY_ID", server.username())
        .env("AWS_SECRET_ACCESS_KEY", server.password().unwrap());
    assert_eq!(run.succeeds().totals(), "2 inserted");
    // `--full` asks the store for each file.
    run.args(&["--full"]).succeeds();
    assert_eq!(host.requests("GET"), 2);
}

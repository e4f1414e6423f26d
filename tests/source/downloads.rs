use super::server::Server;
use super::*;
use crate::support::{Runner, private_tls};

const V1: &str = "\"v1\"";

fn spec_at(server: &Server, options: &str) -> Spec {
    spec(Path::new(""), &format!("url: '{}/key-s3cret/f.csv?token=s3cret', {options}", server.url), ITEMS)
}

fn download(server: &Server) -> Result<Loaded> {
    load_spec(&spec_at(server, "")).inspect_err(|error| assert!(!error.to_string().contains("s3cret"), "{error}"))
}

fn download_impatiently(server: &Server, timeout: Duration) -> Result<Option<Loaded>> {
    let spec = spec_at(server, "");
    with_reading(&spec, |reading| collect(&spec, &Reading { timeout, ..reading }))
}

#[test]
fn a_download_that_breaks_off_resumes_as_often_as_it_gains_ground() {
    let text = items(20_000, "Cup");
    let expected = load("f.csv", &text).unwrap().documents;
    for file in [gzip(&text), text.into()] {
        let server = Server::start(move |mut exchange| exchange.serve(&file, V1, 60 + exchange.earlier * 10));
        assert_eq!(download(&server).unwrap().documents, expected);
        assert_eq!(server.requests().len(), 5);
    }
}

#[test]
fn a_download_that_always_breaks_off_is_an_outage() {
    let server = Server::start(|mut exchange| exchange.serve(gzip(items(1000, "Cup")), V1, 60));
    assert_fails(download(&server), Kind::Outage, &["broke off", "gave up"]);
}

#[test]
fn two_files_are_never_spliced() {
    for etags in [[V1, "\"v2\""], ["W/\"weak\""; 2], [""; 2]] {
        let server = Server::start(move |mut exchange| match exchange.earlier {
            0 => exchange.serve(items(1000, "Old"), etags[0], 60),
            _ => exchange.serve(items(1000, "New"), etags[1], 100),
        });
        assert_fails(download(&server), Kind::Service, &["broke off"]);
        assert!(download(&server).unwrap().column("name").iter().all(|name| name.starts_with("New")));
    }
}

#[test]
fn a_range_that_is_not_the_rest_of_the_same_file_is_not_taken() {
    let file = items(1000, "Cup");
    let (cut, size) = (file.len() * 60 / 100, file.len());
    for (etag, from, to) in [("\"v2\"", cut, size), (V1, 0, size), (V1, cut, size - 50)] {
        let file = file.clone();
        let server = Server::start(move |mut exchange| match exchange.earlier {
            0 => exchange.serve(&file, V1, 60),
            _ => exchange.reply(
                206,
                &format!("ETag: {etag}\r\nContent-Range: bytes {from}-{}/{size}\r\n", to - 1),
                &file[from..to],
            ),
        });
        assert_fails(download(&server), Kind::Service, &["cannot resume"]);
    }
}

#[test]
fn silence_times_out_and_slowness_does_not() {
    let silent = Server::start(|mut exchange| {
        exchange.serve(items(1000, "Cup"), V1, 60);
        exchange.fall_silent();
    });
    assert_fails(download_impatiently(&silent, Duration::from_millis(200)), Kind::Outage, &["timed out"]);
    let mute = Server::start(|exchange| exchange.fall_silent());
    assert_fails(download_impatiently(&mute, Duration::from_millis(100)), Kind::Outage, &["timed out"]);

    let slow = Server::start(|mut exchange| {
        let file = items(60, "Cup");
        exchange.start(200, "", file.len());
        for line in file.split_inclusive('\n') {
            std::thread::sleep(Duration::from_millis(50));
            exchange.send(line);
        }
    });
    assert_eq!(download_impatiently(&slow, Duration::from_secs(2)).unwrap().unwrap().documents.len(), 60);
}

#[test]
fn a_stop_or_a_refusal_does_not_wait_for_a_silent_server() {
    let text = items(100_000, "Cup");
    for (file, is_stopped) in [(text.clone().into(), true), (gzip(&text), true), (gzip(&text[3..]), false)] {
        let stop = CancellationToken::new();
        let stopper = stop.clone();
        let server = Server::start(move |mut exchange| {
            exchange.serve(&file, V1, 60);
            if is_stopped {
                stopper.cancel();
            }
            exchange.fall_silent();
        });
        let outcome = with_reading(&spec_at(&server, ""), |reading| {
            source::read(&Reading { stop: &stop, timeout: Duration::from_secs(86_400), ..reading }, |_| {
                ControlFlow::Continue(())
            })
        });
        if is_stopped {
            assert!(matches!(outcome, Ok(Outcome::Interrupted)))
        } else {
            assert_refused(outcome, &["\"id\""])
        }
    }
}

#[test]
fn compression_is_told_by_the_bytes() {
    let text = items(10, "Cup");
    for body in [gzip(&text), gzip(gzip(&text)), gzip(zip(&[("f.csv", text.as_bytes())]))] {
        let server = Server::start(move |exchange| exchange.reply(200, "Content-Encoding: gzip\r\n", &body));
        assert_eq!(download(&server).unwrap().documents.len(), 10);
    }
}

#[test]
fn a_status_says_whose_fault_it_is() {
    for (status, kind, tries) in
        [(401, Kind::Setup, 1), (403, Kind::Setup, 1), (404, Kind::Delivery, 1), (503, Kind::Outage, 3)]
    {
        let server = Server::start(move |exchange| exchange.reply(status, "", items(1, "Cup")));
        assert_fails(download(&server), kind, &[&status.to_string()]);
        assert_eq!(server.requests().len(), tries);
    }
    let busy = Server::start(|exchange| match exchange.earlier {
        0 => exchange.reply(429, "Retry-After: 0\r\n", ""),
        _ => exchange.reply(200, "", items(1, "Cup")),
    });
    assert!(download(&busy).is_ok());
}

#[test]
fn headers_follow_a_redirect_only_within_their_origin() {
    let other = Server::start(|exchange| exchange.reply(200, "", items(1, "Cup")));
    let target = format!("Location: {}/f.csv\r\n", other.url);
    let vendor = Server::start(move |exchange| {
        let location = if exchange.earlier == 0 { "Location: /next\r\n" } else { &target };
        exchange.reply(302, location, "");
    });
    assert!(load_spec(&spec_at(&vendor, "headers: { X-Api-Key: s3cret }")).is_ok());
    assert!(vendor.requests().iter().all(|head| head.contains("x-api-key: s3cret")));
    assert!(!other.requests()[0].contains("s3cret"));
    let circle = Server::start(|exchange| exchange.reply(302, "Location: /again\r\n", ""));
    assert_fails(download(&circle), Kind::Setup, &["redirects"]);
}

#[test]
fn an_unchanged_file_is_not_downloaded_and_a_changed_one_only_once() {
    let server = Server::start(|mut exchange| {
        exchange.serve(items(1, "Cup"), if exchange.earlier < 3 { V1 } else { "\"v2\"" }, 100)
    });
    let spec = spec_at(&server, "");
    let after = |facts: &Facts| {
        with_reading(&spec, |reading| {
            collect(&spec, &Reading { previous: Some(facts), skip_if_unchanged: true, ..reading })
        })
        .unwrap()
    };
    let facts = download(&server).unwrap().facts;
    assert!(!serde_json::to_string(&facts).unwrap().contains("s3cret"));
    assert!(after(&facts).is_none());
    assert!(after(&Facts::default()).is_some());
    assert!(after(&facts).is_some());
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn a_private_authority_is_trusted_only_when_it_is_named() {
    for (host, is_named, code) in [("127.0.0.1", true, 0), ("127.0.0.1", false, 78), ("other.example", true, 78)] {
        let (folder, (authority, tls)) = (tempfile::tempdir().unwrap(), private_tls(host));
        std::fs::write(folder.path().join("ca.pem"), authority).unwrap();
        let server = Server::start_with(Some(tls), |exchange| exchange.reply(200, "", items(2, "Cup")));
        let init = Runner::new(folder.path()).args(&["init", &format!("{}/f.csv?token=s3cret", server.url)]);
        let init = if is_named { init.env("SSL_CERT_FILE", "ca.pem") } else { init };
        let outcome = if code == 0 { init.succeeds() } else { init.fails(code, "SSL_CERT_FILE") };
        assert!(!(outcome.stdout + &outcome.stderr).contains("s3cret"));
    }
}

//! The webhook and the Pushgateway.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{deliver, records, spec_for};
use crate::support::{Bed, Engine, Listener, Proxy, Runner, Web, on_every_database, together};

/// A server that keeps what is posted to it.
struct Inbox {
    url: String,
    state: Arc<Mutex<State>>,
    _listener: Listener,
}

#[derive(Default)]
struct State {
    is_down: bool,
    refused: usize,
    /// The request line and the body.
    posts: Vec<(String, String)>,
}

impl Inbox {
    fn new() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let listener = Listener::new(move |stream| {
            let mut request = BufReader::new(&stream);
            let head: Vec<_> =
                request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let Some(length) = length else { return Ok(()) };
            let (body, mut state) = (std::io::read_to_string(request.take(length))?, shared.lock().unwrap());
            match state.is_down {
                true => state.refused += 1,
                false => state.posts.push((head[0].clone(), body)),
            }
            write!(&stream, "HTTP/1.1 {} \r\nContent-Length: 0\r\n\r\n", if state.is_down { 503 } else { 200 })
        });
        Self { url: format!("http://{}/hush", listener.address), state, _listener: listener }
    }

    fn take(&self) -> Vec<(String, String)> {
        std::mem::take(&mut self.state.lock().unwrap().posts)
    }

    /// Exactly so many messages have come since the last look.
    #[track_caller]
    fn messages<const N: usize>(&self) -> [String; N] {
        let text =
            |(_, body): (_, String)| serde_json::from_str::<Value>(&body).unwrap()["text"].as_str().unwrap().into();
        self.take().into_iter().map(text).collect::<Vec<String>>().try_into().unwrap()
    }

    fn run(&self, bed: &Bed) -> Runner {
        bed.run().env("NOTIFY_URL", &self.url)
    }
}

fn all_fail(runners: &[Runner], code: i32) {
    for process in runners.iter().map(Runner::spawn).collect::<Vec<_>>() {
        process.wait().fails(code, "");
    }
}

fn four_tasks_send_one_message(bed: &Bed) {
    let inbox = Inbox::new();
    deliver(bed, 100, "x,Bad,n/a\n");
    together(&inbox.run(bed).tasks("good", 4));
    inbox.run(bed).task("good", 2, 4).succeeds();
    let [done] = inbox.messages();
    assert!(done.contains("shop: done in") && done.contains("100 inserted") && done.contains("1 × price: "), "{done}");

    deliver(bed, 50, "");
    all_fail(&inbox.run(bed).tasks("halved", 4), 65);
    let [failed] = inbox.messages();
    assert!(failed.contains("exit 65") && failed.contains("--allow-deletes=50"), "{failed}");
}

fn an_unsent_message_goes_out_with_the_next_run(bed: &Bed) {
    let inbox = Inbox::new();
    deliver(bed, 10, "");
    bed.run().env("RUN_ID", "before there was a webhook").succeeds();
    inbox.state.lock().unwrap().is_down = true;
    let logs: String =
        together(&inbox.run(bed).tasks("unheard", 4)).into_iter().map(|outcome| outcome.stderr).collect();
    assert!(logs.contains("cannot post to NOTIFY_URL") && !logs.contains("hush"), "{logs}");
    assert_eq!(std::mem::take(&mut *inbox.state.lock().unwrap()).refused, 1);

    inbox.run(bed).env("RUN_ID", "next").succeeds();
    let [first, second] = inbox.messages();
    assert!(first.contains("Run unheard") && second.contains("Run next"), "{first}\n{second}");
}

fn a_crash_may_repeat_a_message_but_never_loses_it(bed: &Bed) {
    let inbox = Inbox::new();
    deliver(bed, 10, "");
    let run = inbox.run(bed).env("RUN_ID", "night");
    run.crashes_at("announce.before_send");
    let [] = inbox.messages();
    run.crashes_at("announce.before_commit");
    run.succeeds();
    run.succeeds();
    let [first, repeat] = inbox.messages();
    assert_eq!(first, repeat);
}

fn an_outage_is_announced_once_and_so_is_the_recovery(bed: &Bed) {
    let (inbox, web) = (Inbox::new(), Web::new());
    let network = Proxy::to(&web.put("feed.csv", records(10, "")));
    spec_for(bed, &network.url);
    network.set_down(true);
    let impatient = inbox.run(bed).env("RETRY_SECONDS", 0.1);
    all_fail(&impatient.tasks("night", 2), 75);
    impatient.task("night", 0, 2).fails(75, "");
    let [failed] = inbox.messages();
    network.set_down(false);
    together(&inbox.run(bed).tasks("night", 2));
    let [done] = inbox.messages();
    assert!(failed.contains("exit 75") && done.contains("10 inserted"), "{failed}\n{done}");
}

on_every_database! {
    four_tasks_send_one_message,
    an_unsent_message_goes_out_with_the_next_run,
    a_crash_may_repeat_a_message_but_never_loses_it,
    an_outage_is_announced_once_and_so_is_the_recovery,
}

#[test]
fn a_bad_spec_is_announced_once_without_a_ledger() {
    let (bed, inbox) = (Bed::new(Engine::Sqlite), Inbox::new());
    bed.write("feed.yaml", "name: shop\ntabel: items\n");
    all_fail(&inbox.run(&bed).tasks("night", 4), 78);
    let [failed] = inbox.messages();
    assert!(failed.contains("tabel"), "{failed}");
}

#[test]
fn a_vendor_cannot_call_the_channel() {
    let (bed, inbox) = (Bed::new(Engine::Sqlite), Inbox::new());
    deliver(&bed, 0, "x,Bad,<!channel>\n");
    inbox.run(&bed).fails(65, "<!channel>");
    let [failed] = inbox.messages();
    assert!(failed.contains("&lt;!channel&gt;") && !failed.contains('<'), "{failed}");
}

#[test]
fn a_webhook_that_never_answers_does_not_fail_the_load() {
    let (bed, silent) = (Bed::new(Engine::Sqlite), Listener::new(|stream| std::io::read_to_string(stream).map(drop)));
    deliver(&bed, 10, "");
    let url = format!("http://{}/hush", silent.address);
    let log = bed.run().env("NOTIFY_URL", &url).env("PUSHGATEWAY_URL", &url).succeeds().stderr;
    assert!(log.contains("NOTIFY_URL") && log.contains("PUSHGATEWAY_URL") && !log.contains("hush"), "{log}");
}

#[test]
fn metrics_follow_the_latest_run_of_the_whole_feed() {
    let (bed, gateway) = (Bed::new(Engine::Sqlite), Inbox::new());
    let run = |id| bed.run().env("PUSHGATEWAY_URL", &gateway.url).env("RUN_ID", id);
    deliver(&bed, 100, "");
    run("good").succeeds();
    run("one shard").args(&["--shard", "0/2"]).succeeds();
    deliver(&bed, 50, "");
    run("halved").fails(65, "");
    run("good").succeeds();

    let [(request, good), (_, halved)] = gateway.take().try_into().unwrap();
    assert_eq!(request, "POST /hush/metrics/job/feedmill/feed/shop HTTP/1.1");
    assert!(good.contains("feedmill_last_success_records{outcome=\"inserted\"} 100\n"), "{good}");
    assert!(halved.contains("feedmill_last_run_exit_code 65\n"), "{halved}");
}

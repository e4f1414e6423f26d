//! A vendor's HTTP server.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use super::{Listener, wait_until};

/// Serves files whole and without validators, like an endpoint that builds them per request.
pub struct Web {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    files: HashMap<String, Arc<[u8]>>,
    requests: Vec<String>,
    pauses: VecDeque<Receiver<()>>,
}

impl Web {
    pub fn new() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self { listener: Listener::new(move |stream| answer(&shared, stream)), state }
    }

    /// Serves this content from now on, and gives its URL.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.state.lock().unwrap().files.insert(format!("/{name}"), content.as_ref().into());
        self.url(name)
    }

    pub fn url(&self, name: &str) -> String {
        format!("http://{}/{name}", self.listener.address)
    }

    /// The request line and headers of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn downloads(&self) -> usize {
        self.requests().len()
    }

    /// Calls `start`, and returns once a download has begun. That one pauses halfway, until the
    /// sender is dropped.
    #[track_caller]
    pub fn pause_download<T>(&self, start: impl FnOnce() -> T) -> (T, Sender<()>) {
        let (pause, paused) = channel();
        self.state.lock().unwrap().pauses.push_back(paused);
        let started = start();
        wait_until("the download begins", || self.state.lock().unwrap().pauses.is_empty());
        (started, pause)
    }
}

fn answer(state: &Mutex<State>, mut stream: TcpStream) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { return Ok(()) };
    let (file, pause) = {
        let mut state = state.lock().unwrap();
        state.requests.push(head.join("\n"));
        (state.files.get(path).cloned(), state.pauses.pop_front())
    };
    let (status, body) = file.map_or(("404 Not Found", Arc::default()), |body| ("200 OK", body));
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    let (first, second) = body.split_at(body.len() / 2);
    stream.write_all(&[head.as_bytes(), first].concat())?;
    pause.into_iter().flatten().for_each(drop);
    stream.write_all(second)
}

//! A web server on loopback that misbehaves as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use tokio_rustls::rustls;

use crate::support::Listener;

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
    _listener: Listener,
}

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// One request, and the connection on which to answer it.
pub struct Exchange {
    /// How many requests came before it.
    pub earlier: usize,
    head: String,
    stream: BufReader<Box<dyn Stream>>,
}

impl Server {
    pub fn start(answer: impl Fn(Exchange) + Send + Sync + 'static) -> Self {
        Self::start_with(None, answer)
    }

    pub fn start_with(tls: Option<rustls::ServerConfig>, answer: impl Fn(Exchange) + Send + Sync + 'static) -> Self {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let (requests, tls) = (Arc::new(Mutex::new(Vec::new())), tls.map(Arc::new));
        let log = requests.clone();
        let listener = Listener::new(move |socket| {
            let mut stream: BufReader<Box<dyn Stream>> = BufReader::new(match tls.clone() {
                Some(tls) => Box::new(rustls::StreamOwned::new(rustls::ServerConnection::new(tls).unwrap(), socket)),
                None => Box::new(socket),
            });
            let lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n");
            let mut log = log.lock().unwrap();
            let earlier = log.len();
            log.push(head.clone());
            drop(log);
            answer(Exchange { earlier, head, stream });
            Ok(())
        });
        Self { url: format!("{scheme}://{}", listener.address), requests, _listener: listener }
    }

    /// The heads of the requests so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl Exchange {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// Sends the head of a reply. Each of `headers` ends in CRLF.
    pub fn start(&mut self, status: u16, headers: &str, length: usize) {
        self.send(format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n"));
    }

    /// Sends bytes, unless the client has left.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let stream = self.stream.get_mut();
        let _ = stream.write_all(bytes.as_ref()).and_then(|()| stream.flush());
    }

    pub fn reply(mut self, status: u16, headers: &str, body: impl AsRef<[u8]>) {
        self.start(status, headers, body.as_ref().len());
        self.send(body);
    }

    /// Serves a file as a good server does, but stops after `percent` of it.
    pub fn serve(&mut self, file: impl AsRef<[u8]>, etag: &str, percent: usize) {
        let (file, tag) = (file.as_ref(), format!("ETag: {etag}\r\n"));
        if self.header("if-none-match") == Some(etag) {
            return self.start(304, &tag, 0);
        }
        let range = self.header("range").filter(|_| self.header("if-range") == Some(etag));
        let from = range.map_or(0, |range| range["bytes=".len()..range.len() - 1].parse().unwrap());
        let rest = format!("{tag}Content-Range: bytes {from}-{}/{}\r\n", file.len() - 1, file.len());
        let (status, headers) = if range.is_some() { (206, rest) } else { (200, tag) };
        self.start(status, &headers, file.len() - from);
        self.send(&file[from..from.max(file.len() * percent / 100)]);
    }

    /// Says nothing until the client hangs up.
    pub fn fall_silent(mut self) {
        let _ = self.stream.read(&mut [0]);
    }
}

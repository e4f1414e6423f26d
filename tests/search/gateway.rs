//! An HTTP proxy in front of the real search server, for what that will not do on demand.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Listener, server_url};

/// A status and a body.
pub type Answer = (u16, String);

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub authorization: String,
    pub body: String,
}

impl Request {
    pub fn is_bulk(&self) -> bool {
        self.path.contains("/_bulk")
    }

    /// The ids that a bulk request writes, in order.
    pub fn ids(&self) -> Vec<String> {
        let id = |line: &str| Some(line.parse::<Value>().ok()?["index"]["_id"].as_str()?.to_owned());
        self.body.lines().filter_map(id).collect()
    }

    /// What the real server answers.
    pub fn forward(&self) -> Option<Answer> {
        let client = reqwest::blocking::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap();
        let url = format!("{}{}", server_url("SEARCH").trim_end_matches('/'), self.path);
        let request = client.request(self.method.parse().unwrap(), url).header("content-type", "application/json");
        let response = request.body(self.body.clone()).send().unwrap();
        Some((response.status().as_u16(), response.text().unwrap()))
    }
}

/// Answers each request as a script says. `None` hangs up.
pub struct Gateway {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _listener: Listener,
}

impl Gateway {
    /// The script is also told how many bulk requests came before.
    pub fn new(
        tls: Option<Arc<ServerConfig>>,
        script: impl Fn(&Request, usize) -> Option<Answer> + Send + Sync + 'static,
    ) -> Self {
        let (scheme, requests) = (if tls.is_some() { "https" } else { "http" }, Arc::<Mutex<Vec<Request>>>::default());
        let log = requests.clone();
        let answer = move |request: Request| {
            let mut log = log.lock().unwrap();
            let earlier = log.iter().filter(|request| request.is_bulk()).count();
            log.push(request.clone());
            drop(log);
            script(&request, earlier)
        };
        let listener = Listener::new(move |stream| match &tls {
            Some(tls) => exchange(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream), &answer),
            None => exchange(stream, &answer),
        });
        Self { url: format!("{scheme}://{}", listener.address), requests, _listener: listener }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The ids of each bulk request so far.
    pub fn bulks(&self) -> Vec<String> {
        self.requests().iter().filter(|request| request.is_bulk()).map(|request| request.ids().join(" ")).collect()
    }
}

fn exchange(stream: impl Read + Write, answer: impl Fn(Request) -> Option<Answer>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<String> = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let start: Vec<&str> = head.iter().take(1).flat_map(|line| line.split(' ')).collect();
    let [method, path, _] = start[..] else { return Ok(()) };
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = String::new();
    (&mut stream).take(header("content-length: ").parse().unwrap_or(0)).read_to_string(&mut body)?;
    let (method, path, authorization) = (method.into(), path.into(), header("authorization: ").into());
    let Some((status, body)) = answer(Request { method, path, authorization, body }) else { return Ok(()) };
    let head = format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    stream.get_mut().write_all((head + &body).as_bytes())?;
    stream.get_mut().flush()
}

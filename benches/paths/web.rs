//! A loopback HTTP server.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

/// Answers every request with `respond`, on a thread for each connection, and gives its URL.
pub fn serve(respond: impl Fn(&mut TcpStream) -> io::Result<()> + Send + Sync + 'static) -> String {
    let (listener, respond) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(respond));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let respond = respond.clone();
            std::thread::spawn(move || {
                stream.set_nodelay(true)?;
                for line in BufReader::new(stream.try_clone()?).lines() {
                    if line?.is_empty() {
                        respond(&mut stream)?;
                    }
                }
                stream.flush()
            });
        }
    });
    url
}

pub fn head(length: u64) -> String {
    format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n")
}

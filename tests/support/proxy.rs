//! A network that can fail.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use url::Url;

use super::Listener;

/// Passes TCP connections on to a server until it is told to cut them.
pub struct Proxy {
    /// The server's URL, with the proxy's address in it.
    pub url: String,
    links: Arc<Mutex<Links>>,
    _listener: Listener,
}

#[derive(Default)]
struct Links {
    clients: HashMap<SocketAddr, (TcpStream, Arc<OnceLock<Loss>>)>,
    is_down: bool,
}

/// What a client meets after a failover. One that only waits for a reply never notices.
#[derive(Clone, Copy)]
pub enum Loss {
    /// Nothing answers.
    Silence,
    /// The new server closes a connection as soon as anything is sent on it.
    Reset,
}

impl Proxy {
    pub fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let target = url.socket_addrs(|| None).unwrap();
        let links = Arc::<Mutex<Links>>::default();
        let shared = links.clone();
        let listener = Listener::new(move |client| {
            let (peer, server) = (client.peer_addr()?, TcpStream::connect(&*target)?);
            server.set_nodelay(true)?;
            let loss = Arc::<OnceLock<Loss>>::default();
            match &mut *shared.lock().unwrap() {
                Links { is_down: true, .. } => return Ok(()),
                links => links.clients.insert(peer, (client.try_clone()?, loss.clone())),
            };
            thread::scope(|scope| {
                scope.spawn(|| relay(&client, &server, &loss, true));
                relay(&server, &client, &loss, false);
            });
            shared.lock().unwrap().clients.remove(&peer);
            Ok(())
        });
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.address.port())).unwrap();
        Self { url: url.into(), links, _listener: listener }
    }

    /// Closes every open connection, whatever is on its way, and tells how many there were.
    pub fn cut(&self) -> usize {
        self.links
            .lock()
            .unwrap()
            .clients
            .drain()
            .filter(|(_, (client, _))| client.shutdown(Shutdown::Both).is_ok())
            .count()
    }

    /// Stops passing anything on over the open connections, without closing them. New ones work.
    pub fn lose(&self, loss: Loss) {
        for (_, fate) in self.links.lock().unwrap().clients.values() {
            fate.get_or_init(|| loss);
        }
    }

    /// Cuts all connections and turns new ones away, or ends that.
    pub fn set_down(&self, is_down: bool) {
        self.links.lock().unwrap().is_down = is_down;
        if is_down {
            self.cut();
        }
    }
}

fn relay(mut from: &TcpStream, mut to: &TcpStream, loss: &OnceLock<Loss>, is_from_client: bool) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        match loss.get() {
            None if to.write_all(&buffer[..length]).is_err() => break,
            Some(Loss::Reset) if is_from_client => break,
            _ => {}
        }
    }
    if is_from_client || loss.get().is_none() {
        let _: [io::Result<()>; 2] = [from, to].map(|stream| stream.shutdown(Shutdown::Both));
    }
}

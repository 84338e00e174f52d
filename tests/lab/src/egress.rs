//! An egress proxy that resolves names in the public view, so that it can reach what pods cannot.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::Lab;
use crate::base::addresses::{HTTP_PORT, unprivileged};
use crate::base::runtime::lock;
use crate::base::server::Server;
use crate::dns::Resolver;

pub struct EgressProxy {
    /// For `HTTP_PROXY` and `HTTPS_PROXY`.
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
    pub(crate) server: Server,
}

impl Lab {
    /// It runs until it is dropped, and dials nothing but loopback.
    pub fn egress_proxy(&self) -> EgressProxy {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (resolver, log) = (self.dns.public.resolver(), requests.clone());
        let server = Server::tcp((self.block.fresh(), unprivileged(3128)), move |stream| {
            relay(stream, resolver.clone(), log.clone())
        });
        EgressProxy { url: format!("http://{}", server.address), requests, server }
    }
}

impl EgressProxy {
    /// The first request line of each connection.
    pub fn requests(&self) -> Vec<String> {
        lock(&self.requests).clone()
    }
}

async fn relay(client: TcpStream, resolver: Resolver, log: Arc<Mutex<Vec<String>>>) -> Option<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        client.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
    }
    lock(&log).push(head.lines().next()?.into());

    let target = head.split(' ').nth(1)?;
    let authority = target.trim_start_matches("http://").split('/').next()?;
    let (host, port) =
        authority.split_once(':').map_or((authority, Some(HTTP_PORT)), |(host, port)| (host, port.parse().ok()));
    let address = host.parse().ok().or_else(|| resolver.resolve(host)).filter(Ipv4Addr::is_loopback);
    let server = async { TcpStream::connect(SocketAddr::from((address?, port?))).await.ok() };
    let Some(mut server) = server.await else {
        return client.write_all(b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\n\r\n").await.ok();
    };
    server.set_nodelay(true).ok()?;

    if head.starts_with("CONNECT ") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
    } else {
        // A connection is tied to one server, so it must not be reused for another.
        let head =
            head.replacen(&format!("http://{authority}"), "", 1).replacen("\r\n", "\r\nconnection: close\r\n", 1);
        server.write_all(head.as_bytes()).await.ok()?;
    }
    tokio::io::copy_bidirectional(&mut client, &mut server).await.ok().map(drop)
}

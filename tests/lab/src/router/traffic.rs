//! How a router treats a connection: PROXY header, TLS by SNI, then the Route's backend.

use std::io::Cursor;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use ipnet::IpNet;
use ppp::{HeaderResult, PartialResult, v1, v2};
use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::table::{Entry, Table};
use super::{ProxyProtocol, Shared};
use crate::base::addresses::HTTPS_PORT;
use crate::base::json::Json;
use crate::base::pki::server_config;
use crate::base::runtime::lock;
use crate::base::server::{self, Reply, host_of, serve_http};

const BACKEND_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) struct Entrance {
    /// The load balancer adds any PROXY header itself. Only direct connections must bring one.
    pub through_load_balancer: bool,
    pub tls: bool,
}

#[derive(Clone)]
struct Connection {
    router: Arc<Shared>,
    entrance: Entrance,
    client: IpAddr,
    /// A connection stays with the replica, and the configuration, that it first met.
    table: Arc<Table>,
}

pub(super) async fn serve(router: Arc<Shared>, entrance: Entrance, mut stream: TcpStream) -> Option<()> {
    let mut client = stream.peer_addr().ok()?.ip();
    let mut early = Vec::new();
    let expected = lock(&router.options).proxy_protocol.filter(|_| !entrance.through_load_balancer);
    if let Some(version) = expected {
        client = read_proxy_header(&mut stream, &mut early, version).await?.unwrap_or(client);
    }
    let connection = Connection { table: router.pick_replica(), router, entrance, client };
    if !entrance.tls {
        return serve_http(rewind(stream, early), move |request| connection.clone().respond(request)).await;
    }

    let host = read_server_name(&mut stream, &mut early).await?;
    let mut stream = rewind(stream, early);
    if let Some(entry) = connection.table.of_host(&host).find(|entry| entry.tls("termination") == "passthrough") {
        let mut backend = TcpStream::connect(fastrand::choice(&entry.endpoints)?).await.ok()?;
        backend.set_nodelay(true).ok()?;
        return tokio::io::copy_bidirectional(&mut stream, &mut backend).await.ok().map(drop);
    }
    // One certificate serves the whole host, so a sibling Route's can win.
    let key = connection.table.of_host(&host).find_map(|entry| entry.key.clone());
    let acceptor =
        TlsAcceptor::from(server_config(key.unwrap_or_else(|| lock(&connection.router.default_key).clone())));
    serve_http(acceptor.accept(stream).await.ok()?, move |request| connection.clone().respond(request)).await
}

/// The source address that the header names, if any. `None` means that there was no valid header.
async fn read_proxy_header(
    stream: &mut TcpStream,
    early: &mut Vec<u8>,
    version: ProxyProtocol,
) -> Option<Option<IpAddr>> {
    loop {
        read_more(stream, early).await?;
        let (length, source) = match (HeaderResult::parse(early), version) {
            (partial, _) if partial.is_incomplete() => continue,
            (HeaderResult::V1(Ok(header)), ProxyProtocol::V1 | ProxyProtocol::Either) => match header.addresses {
                v1::Addresses::Tcp4(ends) => (header.header.len(), Some(ends.source_address.into())),
                _ => (header.header.len(), None),
            },
            (HeaderResult::V2(Ok(header)), ProxyProtocol::V2 | ProxyProtocol::Either) => match header.addresses {
                v2::Addresses::IPv4(ends) => (header.len(), Some(ends.source_address.into())),
                _ => (header.len(), None),
            },
            _ => return None,
        };
        early.drain(..length);
        return Some(source);
    }
}

async fn read_server_name(stream: &mut TcpStream, early: &mut Vec<u8>) -> Option<String> {
    loop {
        let (mut acceptor, mut unread) = (Acceptor::default(), early.as_slice());
        while !unread.is_empty() {
            acceptor.read_tls(&mut unread).ok()?;
        }
        if let Some(accepted) = acceptor.accept().ok()? {
            return Some(accepted.client_hello().server_name().unwrap_or_default().to_lowercase());
        }
        read_more(stream, early).await?;
    }
}

async fn read_more(stream: &mut TcpStream, early: &mut Vec<u8>) -> Option<()> {
    early.reserve(2048);
    (stream.read_buf(early).await.ok()? > 0).then_some(())
}

/// Puts bytes that were read early back in front of the stream.
fn rewind(stream: TcpStream, early: Vec<u8>) -> impl AsyncRead + AsyncWrite + Unpin + Send {
    let (reader, writer) = stream.into_split();
    tokio::io::join(Cursor::new(early).chain(reader), writer)
}

impl Connection {
    async fn respond(self, mut request: Request<Bytes>) -> Option<Reply> {
        let (host, path) = (host_of(&request), request.uri().path().to_owned());
        let unavailable = || Some(Reply::html(503, "Application is not available"));
        let Some(entry) = self.table.find(&host, &path, self.entrance.tls) else {
            return unavailable();
        };
        if !self.entrance.tls && entry.tls("insecureEdgeTerminationPolicy") == "Redirect" {
            return Some(Reply::redirect(&format!("https://{host}:{HTTPS_PORT}{}", request.uri())));
        }
        if !is_allowed(entry, self.client) {
            return None;
        }
        if let target @ [_, ..] = entry.route.annotation("haproxy.router.openshift.io/rewrite-target").as_bytes() {
            let rest = path.strip_prefix(entry.path()).unwrap_or_default();
            *request.uri_mut() =
                format!("{}{rest}", String::from_utf8_lossy(target)).replace("//", "/").parse().ok()?;
        }

        let options = lock(&self.router.options).clone();
        let mut endpoints = if options.backends_blocked { Vec::new() } else { entry.endpoints.clone() };
        fastrand::shuffle(&mut endpoints);
        // Like HAProxy, it tries another endpoint when one fails.
        for endpoint in endpoints {
            let (client, origin) = self.backend(entry, endpoint)?;
            if options.health_checks && self.entrance.through_load_balancer && !self.is_healthy(&client, &origin).await
            {
                continue;
            }
            let exchange = async { Reply::read(server::forward(&client, &origin, request.clone()).await?).await };
            if let Ok(Some(reply)) = tokio::time::timeout(BACKEND_TIMEOUT, exchange).await {
                return Some(reply);
            }
        }
        unavailable()
    }

    fn backend(&self, entry: &Entry, endpoint: SocketAddr) -> Option<(reqwest::Client, String)> {
        if entry.tls("termination") != "reencrypt" {
            return Some((self.router.backends.clone(), format!("http://{endpoint}")));
        }
        let client = server::client(entry.tls("destinationCACertificate")).build().ok()?;
        Some((client, format!("https://{endpoint}")))
    }

    /// As a cloud load balancer asks: for `/`, with the address as the host.
    async fn is_healthy(&self, client: &reqwest::Client, origin: &str) -> bool {
        self.router.health_checks.fetch_add(1, Ordering::Relaxed);
        let response = client.get(format!("{origin}/")).timeout(BACKEND_TIMEOUT).send().await;
        response.is_ok_and(|response| response.status() == 200)
    }
}

fn is_allowed(entry: &Entry, client: IpAddr) -> bool {
    let lists = ["ip_allowlist", "ip_whitelist"]
        .map(|name| entry.route.annotation(&format!("haproxy.router.openshift.io/{name}")));
    let admits =
        |item: &str| item.parse() == Ok(client) || item.parse::<IpNet>().is_ok_and(|net| net.contains(&client));
    lists.iter().all(|list| list.is_empty() || list.split_whitespace().any(admits))
}

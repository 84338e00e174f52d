//! The served check's handshakes: which certificate each router and public address presents for a host.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use futures::{StreamExt, stream};
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;

use super::fetch::{PREAMBLES, Preamble, send_preamble};
use super::routers::Routers;
use super::unverified;
use crate::api::pem;
use crate::io::net::{ChosenBy, Net};
use crate::model::{Duration, Endpoint, Handshakes, ServedProbe, Server, Site, seconds};

/// The time limit for one endpoint: its DNS lookup and all handshakes.
const DEADLINE: Duration = seconds(3);
const HANDSHAKE: Duration = seconds(2);
const MAX_ADDRESSES: usize = 4;
const SITES_AT_ONCE: usize = 4;
/// The most leaves kept for one endpoint, since a tenant's server can present a different one in each handshake.
const MAX_LEAVES: usize = 4;
/// The most handshakes at once with one address. Each can hold 64 KiB of certificates.
const HANDSHAKES_AT_ONCE: usize = 2;

pub type Chain = Vec<CertificateDer<'static>>;

pub struct ServedProber {
    net: Net,
    port: u16,
    tls: TlsConnector,
    /// Which of `PREAMBLES` last worked, at the public address and at the router.
    worked: [AtomicUsize; 2],
}

/// What is asked of one endpoint.
struct Question<'a, T> {
    host: Option<&'a str>,
    worked: &'a AtomicUsize,
    /// How many connections to make to each address.
    connections: usize,
    /// Extracts what is needed from a chain as soon as it arrives. The chain is never empty.
    keep: &'a (dyn Fn(&[CertificateDer<'static>]) -> Option<T> + Sync),
}

impl ServedProber {
    pub fn new(net: Net, port: u16) -> Self {
        Self { net, port, tls: Arc::new(unverified::client_config()).into(), worked: Default::default() }
    }

    pub async fn probe(&self, probe: &ServedProbe, routers: &Routers) -> Vec<Handshakes> {
        let checks = probe.sites.iter().map(|site| self.site(site, routers, probe.connections));
        stream::iter(checks.collect::<Vec<_>>()).buffered(SITES_AT_ONCE).concat().await
    }

    async fn site(&self, site: &Site, routers: &Routers, connections: usize) -> Vec<Handshakes> {
        let at_router = |router: Option<&str>| {
            routers.places(router).into_iter().map(|place| (place.host, place.chosen_by)).collect::<Vec<_>>()
        };
        let mut endpoints: Vec<_> =
            site.routers.iter().map(|name| (Endpoint::Router(name.clone()), at_router(Some(name)))).collect();
        if endpoints.is_empty() && site.server == Server::Router && !at_router(None).is_empty() {
            endpoints.push((Endpoint::IngressController, at_router(None)));
        }
        let (public, port, chosen_by) = match site.server {
            Server::Router => (Endpoint::Public, self.port, ChosenBy::Tenant),
            Server::Gateway(port) => (Endpoint::Public, port.unwrap_or(self.port), ChosenBy::Tenant),
            Server::ApiServer(port) => (Endpoint::ApiServer, port, ChosenBy::Operator),
        };
        endpoints.push((public, vec![(format!("{}.", site.host), chosen_by)]));
        let at_each = endpoints.into_iter().map(|(endpoint, places)| async move {
            let worked = &self.worked[usize::from(endpoint != Endpoint::Public)];
            let keep = &|chain: &[CertificateDer<'static>]| Some(pem::presented(&chain[0])?.cut_down_for(&site.host));
            let question = Question { host: Some(&site.host), worked, connections, keep };
            let mut presented = self.ask(&question, &places, port).await;
            presented.sort_by(|a, b| a.certificate.fingerprint.cmp(&b.certificate.fingerprint));
            presented.dedup();
            presented.truncate(MAX_LEAVES);
            presented.shrink_to_fit();
            Handshakes { host: site.host.clone(), endpoint, presented }
        });
        join_all(at_each.collect::<Vec<_>>()).await
    }

    /// What a router presents to a client that names no host.
    pub async fn default_chains(&self, router: &str, routers: &Routers) -> Vec<Chain> {
        let places: Vec<_> =
            routers.places(Some(router)).into_iter().map(|place| (place.host, place.chosen_by)).collect();
        let keep = &|chain: &[CertificateDer<'static>]| Some(chain.to_vec());
        let question = Question { host: None, worked: &self.worked[1], connections: 2, keep };
        let mut chains = self.ask(&question, &places, self.port).await;
        chains.dedup();
        chains
    }

    async fn ask<T>(&self, question: &Question<'_, T>, places: &[(String, ChosenBy)], port: u16) -> Vec<T> {
        let deadline = Instant::now() + DEADLINE;
        let lookups = places.iter().map(|(name, chosen_by)| timeout_at(deadline, self.net.addresses(name, *chosen_by)));
        let addresses = join_all(lookups)
            .await
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|found| found.into_iter().take(MAX_ADDRESSES));
        let at_each =
            addresses.map(|address| timeout_at(deadline, self.ask_at(question, SocketAddr::new(address, port))));
        join_all(at_each).await.into_iter().flatten().flatten().collect()
    }

    /// The first connection finds out whether the address wants a PROXY header.
    async fn ask_at<T>(&self, question: &Question<'_, T>, address: SocketAddr) -> Vec<T> {
        let favourite = question.worked.load(Ordering::Relaxed);
        for index in (0..PREAMBLES.len()).map(|offset| (favourite + offset) % PREAMBLES.len()) {
            let handshake = || async {
                timeout(HANDSHAKE, self.handshake(question, address, PREAMBLES[index])).await.ok().flatten()
            };
            if let Some(first) = handshake().await {
                question.worked.store(index, Ordering::Relaxed);
                let others: Vec<_> = (1..question.connections).map(|_| handshake()).collect();
                let others: Vec<_> = stream::iter(others).buffer_unordered(HANDSHAKES_AT_ONCE).collect().await;
                return others.into_iter().flatten().chain([first]).collect();
            }
        }
        Vec::new()
    }

    async fn handshake<T>(&self, question: &Question<'_, T>, address: SocketAddr, preamble: Preamble) -> Option<T> {
        let mut stream = TcpStream::connect(address).await.ok()?;
        _ = stream.set_nodelay(true);
        send_preamble(&mut stream, preamble).await.ok()?;
        // With no host, pass the IP address as the server name, so that rustls sends no SNI.
        let name = question.host.map_or(Ok(address.ip().into()), |host| ServerName::try_from(host.to_owned())).ok()?;
        let mut stream = self.tls.connect(name, stream).await.ok()?;
        let kept = (question.keep)(stream.get_ref().1.peer_certificates().filter(|chain| !chain.is_empty())?);
        // A clean close keeps errors out of the server's log.
        _ = stream.shutdown().await;
        kept
    }
}

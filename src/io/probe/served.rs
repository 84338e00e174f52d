//! The served check's handshakes: which certificate each router and public address presents for a host.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use futures::{StreamExt, stream};
use rustls::client::Resumption;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;

use super::fetch::{PREAMBLES, Preamble, send_preamble};
use super::routers::Routers;
use super::unverified;
use crate::api::pem;
use crate::io::concurrency::ConcurrencyLimit;
use crate::io::net::{ChosenBy, Net};
use crate::model::{Duration, Endpoint, Handshakes, ServedProbe, Site, seconds};

/// For all that is asked of one endpoint, its name included.
const DEADLINE: Duration = seconds(3);
const HANDSHAKE: Duration = seconds(2);
const MAX_ADDRESSES: usize = 4;
const SITES_AT_ONCE: usize = 8;

pub struct ServedProber {
    net: Net,
    port: u16,
    tls: TlsConnector,
    /// Which of `PREAMBLES` last worked, at the public address and at the router.
    worked: [AtomicUsize; 2],
    concurrency: ConcurrencyLimit,
}

impl ServedProber {
    pub fn new(net: Net, port: u16) -> Self {
        let mut config = unverified::client_config();
        // A resumed session would show the certificate of the first handshake.
        config.resumption = Resumption::disabled();
        Self {
            net,
            port,
            tls: Arc::new(config).into(),
            worked: Default::default(),
            concurrency: ConcurrencyLimit::new(64, 32),
        }
    }

    pub async fn probe(&self, namespace: &str, probe: &ServedProbe, routers: &Routers) -> Vec<Handshakes> {
        let checks = probe.sites.iter().map(|site| self.site(namespace, site, routers, probe.connections));
        stream::iter(checks.collect::<Vec<_>>()).buffered(SITES_AT_ONCE).concat().await
    }

    async fn site(&self, namespace: &str, site: &Site, routers: &Routers, connections: usize) -> Vec<Handshakes> {
        let _permit = self.concurrency.take(namespace).await;
        let at_router = |router: Option<&str>| {
            routers.places(router).into_iter().map(|place| (place.host, place.chosen_by)).collect::<Vec<_>>()
        };
        let mut endpoints: Vec<_> =
            site.routers.iter().map(|name| (Endpoint::Router(name.clone()), at_router(Some(name)))).collect();
        if endpoints.is_empty() && !at_router(None).is_empty() {
            endpoints.push((Endpoint::IngressController, at_router(None)));
        }
        endpoints.push((Endpoint::Public, vec![(format!("{}.", site.host), ChosenBy::Tenant)]));
        join_all(
            endpoints.into_iter().map(|(endpoint, places)| self.endpoint(&site.host, endpoint, places, connections)),
        )
        .await
    }

    async fn endpoint(
        &self,
        host: &str,
        endpoint: Endpoint,
        places: Vec<(String, ChosenBy)>,
        connections: usize,
    ) -> Handshakes {
        let (deadline, worked) = (Instant::now() + DEADLINE, &self.worked[usize::from(endpoint != Endpoint::Public)]);
        let lookups = places.iter().map(|(name, chosen_by)| timeout_at(deadline, self.net.addresses(name, *chosen_by)));
        let addresses = join_all(lookups)
            .await
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|found| found.into_iter().take(MAX_ADDRESSES));
        let at_each = addresses.map(|address| timeout_at(deadline, self.leaves_at(host, address, worked, connections)));
        let mut leaves: Vec<_> = join_all(at_each).await.into_iter().flatten().flatten().collect();
        leaves.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
        leaves.dedup();
        Handshakes {
            host: host.to_owned(),
            endpoint,
            presented: leaves.iter().filter_map(|leaf| pem::presented(leaf)).collect(),
        }
    }

    /// The first connection finds out whether the address wants a PROXY header.
    async fn leaves_at(
        &self,
        host: &str,
        address: IpAddr,
        worked: &AtomicUsize,
        connections: usize,
    ) -> Vec<CertificateDer<'static>> {
        let favourite = worked.load(Ordering::Relaxed);
        for index in (0..PREAMBLES.len()).map(|offset| (favourite + offset) % PREAMBLES.len()) {
            let handshake =
                || async { timeout(HANDSHAKE, self.leaf(host, address, PREAMBLES[index])).await.ok().flatten() };
            if let Some(first) = handshake().await {
                worked.store(index, Ordering::Relaxed);
                return join_all((1..connections).map(|_| handshake()))
                    .await
                    .into_iter()
                    .flatten()
                    .chain([first])
                    .collect();
            }
        }
        Vec::new()
    }

    async fn leaf(&self, host: &str, address: IpAddr, preamble: Preamble) -> Option<CertificateDer<'static>> {
        let mut stream = TcpStream::connect(SocketAddr::new(address, self.port)).await.ok()?;
        _ = stream.set_nodelay(true);
        send_preamble(&mut stream, preamble).await.ok()?;
        let mut stream = self.tls.connect(ServerName::try_from(host.to_owned()).ok()?, stream).await.ok()?;
        let leaf = stream.get_ref().1.peer_certificates()?.first()?.clone().into_owned();
        // A clean close keeps errors out of the server's log.
        _ = stream.shutdown().await;
        Some(leaf)
    }
}

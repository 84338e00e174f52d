//! The running controller: it starts the servers, the watches and the election, and ends them cleanly.

mod clocks;
mod driver;
pub mod dry_run;
pub mod lease;
pub mod metrics;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use self::driver::{Driver, INPUTS_AT_ONCE};
use self::lease::{Candidate, Timing};
use crate::api::Decoder;
use crate::engine::{Config, Engine};
use crate::io::Io;
use crate::io::cluster::watch::{self, Scope};
use crate::io::cluster::{Cluster, ClusterIo, Restores, SharedDecoder};
use crate::io::metrics::Metrics;
use crate::io::net::Net;
use crate::io::probe::Prober;
use crate::io::responder::Responder;
use crate::model::{Duration, seconds};

/// How long we keep answering open challenges at shutdown.
/// A CA may be about to ask, and routers take a moment to learn that we have stopped.
const LAST_CHALLENGES: Duration = seconds(5);

pub struct Controller {
    pub cluster: Cluster,
    pub config: Config,
    pub decoder: Decoder,
    pub scope: Scope,
    pub net: Net,
    pub prober: Prober,
    pub listen: SocketAddr,
    pub metrics_listen: SocketAddr,
    pub metrics_guards: metrics::Guards,
    pub timing: Timing,
    pub pod_name: Option<String>,
    pub responder_image: Option<String>,
    pub authoritative_dns_port: Option<u16>,
}

impl Controller {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut stop = std::pin::pin!(stop_signal()?);
        let (install, decoder) = (self.config.install.clone(), SharedDecoder::new(self.decoder));
        let (responder, counters) = (Arc::new(Responder::default()), Arc::new(Metrics::default()));
        let (scrape_sender, scrapes) = mpsc::channel(4);
        tokio::spawn(responder.clone().serve(listen(self.listen, "--listen").await?));
        tokio::spawn(metrics::serve(
            listen(self.metrics_listen, "--metrics-listen").await?,
            self.metrics_guards,
            counters.clone(),
            scrape_sender,
        ));

        // Use the pod's name as the identity, so that a restarted container can take its Lease straight back.
        let identity = self
            .pod_name
            .clone()
            .unwrap_or_else(|| format!("process-{}-{}", std::process::id(), crate::io::now().unix_seconds()));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), %install, identity, "starting");
        let restores = Restores::default();
        let (candidate, leadership) =
            Candidate::new(self.cluster.clone(), install, identity, self.timing, restores.observer());
        let (resign, resigned) = oneshot::channel::<()>();
        let election = tokio::spawn(candidate.run(responder.heartbeat.clone(), async { _ = resigned.await }));

        let start_watching = || {
            let (sender, inputs) = mpsc::channel(INPUTS_AT_ONCE);
            let watches = watch::all(&self.cluster, &decoder, &self.scope, &self.config.service);
            let engine = Engine::new(self.config.clone(), watches.iter().map(|watch| watch.source.clone()));
            let watching: JoinSet<_> =
                watches.into_iter().map(|watch| watch.run(sender.clone(), restores.clone())).collect();
            (engine, inputs, watching)
        };
        let (engine, inputs, mut watching) = start_watching();
        let fence = leadership.clone();
        let writer =
            ClusterIo::new(self.cluster.clone(), decoder.clone(), self.responder_image, self.pod_name, move || {
                fence.holds()
            });
        let io =
            Io::new(self.cluster.clone(), writer, self.net, self.prober, self.authoritative_dns_port, counters.clone());
        let mut driver = Driver::new(engine, io, leadership, responder, counters, inputs, scrapes);

        loop {
            tokio::select! {
                () = driver.run_until(&mut stop) => break,
                // A watch ends only by a bug. Working on from a frozen view would be worse than a restart.
                Some(Err(error)) = watching.join_next() => return Err(error).context("a watch has failed"),
                () = restores.next() => {}
            }
            let (engine, inputs, new_watches) = start_watching();
            driver.start_again(engine, inputs);
            watching = new_watches;
        }

        tracing::info!("stopping");
        driver.stop_working().await;
        drop(resign);
        _ = election.await;
        if driver.has_open_challenges() {
            driver.run_until(tokio::time::sleep(LAST_CHALLENGES)).await;
        }
        Ok(())
    }
}

/// The stand-alone responder.
pub async fn respond(address: SocketAddr, thumbprint: Option<String>) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    tokio::spawn(Arc::new(Responder::for_account(thumbprint)).serve(listen(address, "--listen").await?));
    stop.await;
    Ok(())
}

pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

async fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let mut bound = TcpListener::bind(address).await;
    // "All addresses" must work on a node without IPv6 too.
    if bound.is_err() && address.is_ipv6() && address.ip().is_unspecified() {
        bound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await;
    }
    bound.with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}

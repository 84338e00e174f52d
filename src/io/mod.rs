//! Performs effects. It decides nothing, and every request has a deadline.

pub mod acme;
pub mod cluster;
pub mod dns;
pub mod heartbeat;
pub mod keys;
pub mod metrics;
pub mod metrics_access;
pub mod net;
pub mod probe;
mod recent;
pub mod responder;
pub mod serving_certificate;

use std::sync::Arc;
use std::time::SystemTime;

use self::acme::Acme;
use self::cluster::{Cluster, ClusterIo};
use self::dns::Dns;
use self::metrics::Metrics;
use self::net::{ChainVerifier, Net};
use self::probe::Prober;
use crate::model::{Diagnostic, Duration, Effect, Failure, Outcome, Reason, Reply, Task, Time, seconds};

const EFFECT_DEADLINE: Duration = seconds(120);

pub fn now() -> Time {
    Time::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub struct Io {
    writer: Arc<ClusterIo>,
    acme: Acme,
    dns: Dns,
    prober: Prober,
    chains: ChainVerifier,
    metrics: Arc<Metrics>,
}

impl Io {
    pub fn new(
        cluster: Cluster,
        writer: ClusterIo,
        net: Net,
        prober: Prober,
        authoritative_port: Option<u16>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let writer = Arc::new(writer);
        Self {
            acme: Acme::new(net.clone(), cluster.clone(), writer.clone(), metrics.clone()),
            chains: net.chain_verifier(),
            dns: Dns::new(net, cluster, authoritative_port),
            writer,
            prober,
            metrics,
        }
    }

    pub async fn perform(&self, task: Task) -> Outcome {
        let (reason, what) = match task.effect {
            Effect::Cluster(_) | Effect::VerifyChain(_) => (Reason::ClusterError, "The API server"),
            Effect::Ca { .. } => (Reason::CAUnavailable, "The CA"),
            Effect::Dns(_) => (Reason::DNSUpdateFailed, "The DNS provider"),
            Effect::Probe(_) | Effect::ProbeServed(_) | Effect::ProbeDefault(_) => {
                (Reason::SelfCheckFailed, "The host")
            }
        };
        let work = async {
            // Boxed, so that a task is as large as its own kind of effect and not as the largest.
            match task.effect {
                Effect::Cluster(effect) => Box::pin(self.writer.perform(effect)).await,
                Effect::Ca { issuer, request } => Box::pin(self.acme.perform(&issuer, request)).await,
                Effect::Dns(effect) => Box::pin(self.dns.perform(*effect)).await,
                Effect::ProbeServed(probe) => Ok(Reply::Served(Box::pin(self.prober.served(&probe)).await)),
                Effect::ProbeDefault(router) => {
                    let chains = Box::pin(self.prober.default_chains(&router)).await;
                    Ok(Reply::DefaultCertificate(self.chains.judge_default(&chains, now())))
                }
                Effect::VerifyChain(wanted) => {
                    let chain = Box::pin(self.writer.held_chain(&wanted)).await?;
                    self.chains.verify(&chain, wanted.ca_bundle.as_deref(), now()).map(Reply::Verified).ok_or_else(
                        || {
                            let cause = format!("The certificate chain in {} cannot be read", wanted.place);
                            Failure::Blocked(Diagnostic::new(
                                Reason::CertificateRejected,
                                cause,
                                "Replace it, or remove it",
                            ))
                        },
                    )
                }
                Effect::Probe(probe) => {
                    let result = Box::pin(self.prober.probe(&probe)).await;
                    self.metrics.count_self_check(&result);
                    Ok(Reply::ProbeResult(result))
                }
            }
        };
        let too_slow = |_| {
            Err(Failure::unavailable(Diagnostic::new(
                reason,
                format!("{what} did not answer in time"),
                "It is tried again",
            )))
        };
        tokio::time::timeout(EFFECT_DEADLINE, work).await.unwrap_or_else(too_slow)
    }
}

//! DNS-01: where a TXT value belongs, writing it through a provider, and whether it shows yet.
//!
//! To add a provider, implement [`Provider`] in a file of its own and name it in [`Dns::run`].

mod aws;
mod cloudflare;
mod lookup;
mod pace;
mod rfc2136;
mod route53;
mod wire;

use std::sync::Arc;

use self::aws::WebIdentities;
use self::cloudflare::CloudflareApi;
use self::lookup::Lookup;
use self::pace::Queues;
use self::rfc2136::Primary;
use self::route53::Route53Api;
use crate::io::cluster::Cluster;
use crate::io::concurrency::ConcurrencyLimit;
use crate::io::net::{ChosenBy, Net, NetError};
use crate::model::{DnsAccess, DnsEffect, Failure, Outcome, Problem, Reason, Reply, SecretRef, TxtPlace};

/// The least that Cloudflare takes.
const TTL: u32 = 60;

/// A service that publishes TXT records. A change is safe to repeat and spares other values at the name.
trait Provider {
    /// Proves the credentials without writing, and returns the zone that is to hold the name.
    async fn confirm(&self, place: &TxtPlace) -> Result<String, Failure>;
    async fn add(&self, place: &TxtPlace, value: &str) -> Result<(), Failure>;
    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure>;
}

enum Job<'a> {
    Confirm,
    Add(&'a str),
    Remove(&'a str),
}

impl Job<'_> {
    async fn run(self, provider: impl Provider, place: &TxtPlace) -> Outcome {
        match self {
            Self::Confirm => {
                let zone = provider.confirm(place).await?;
                Ok(Reply::Located(TxtPlace { name: place.name.clone(), zone }))
            }
            Self::Add(value) => provider.add(place, value).await.map(|()| Reply::Done),
            Self::Remove(value) => provider.remove(place, value).await.map(|()| Reply::Done),
        }
    }
}

pub struct Dns {
    net: Net,
    secrets: Cluster,
    authoritative_port: Option<u16>,
    queues: Queues,
    /// One lookup can open a socket to each address of each name server.
    lookups: ConcurrencyLimit,
    web_identities: WebIdentities,
}

impl Dns {
    pub fn new(net: Net, secrets: Cluster, authoritative_port: Option<u16>) -> Self {
        Self {
            net,
            secrets,
            authoritative_port,
            queues: Queues::default(),
            lookups: ConcurrencyLimit::new(256, 16),
            web_identities: WebIdentities::default(),
        }
    }

    pub async fn perform(&self, namespace: &Arc<str>, effect: DnsEffect) -> Outcome {
        match effect {
            DnsEffect::Locate { access, name } => {
                let permit = self.lookups.take(namespace).await;
                let place = Lookup::new(&self.net, &access).await?.locate(&name).await?;
                drop(permit);
                self.run(namespace, Job::Confirm, &access, &place).await
            }
            DnsEffect::Add(txt) => self.run(namespace, Job::Add(&txt.value), &txt.access, &txt.place).await,
            DnsEffect::Remove(txt) => self.run(namespace, Job::Remove(&txt.value), &txt.access, &txt.place).await,
            DnsEffect::Check(txt) => {
                let _permit = self.lookups.take(namespace).await;
                let lookup = Lookup::new(&self.net, &txt.access).await?;
                lookup.missing_on(&txt.place, &txt.value, self.authoritative_port).await.map(Reply::TxtMissingOn)
            }
        }
    }

    async fn run(&self, namespace: &str, job: Job<'_>, access: &DnsAccess, place: &TxtPlace) -> Outcome {
        let _permit = self.queues.take(namespace, access).await;
        let reach = Reach { net: &self.net, secrets: &self.secrets, access };
        if let Some(settings) = &access.provider.rfc2136 {
            job.run(Primary::open(&reach, settings).await?, place).await
        } else if let Some(settings) = &access.provider.route53 {
            job.run(Route53Api::open(&reach, settings, &self.web_identities).await?, place).await
        } else if let Some(settings) = &access.provider.cloudflare {
            job.run(CloudflareApi::open(&reach, settings).await?, place).await
        } else {
            Err(refused("The dns01 solver names no provider", "Add one of rfc2136, route53 and cloudflare"))
        }
    }
}

/// All that a provider may touch on one issuer's behalf.
struct Reach<'a> {
    net: &'a Net,
    secrets: &'a Cluster,
    access: &'a DnsAccess,
}

impl Reach<'_> {
    async fn secret(&self, reference: &SecretRef) -> Result<String, Failure> {
        self.secrets.secret_value(&self.access.secret_namespace, reference).await
    }

    fn chosen_by(&self) -> ChosenBy {
        ChosenBy::issuer(self.access.shared)
    }
}

fn refused(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Failure {
    Failure::Refused(Problem::new(Reason::DNSUpdateFailed, cause, fix))
}

fn unavailable(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Failure {
    Failure::unavailable(Problem::new(Reason::DNSUpdateFailed, cause, fix))
}

fn out_of_reach(service: &str, error: &NetError) -> Failure {
    let cause = format!("Cannot reach {service}: {error}");
    match error {
        NetError::Denied => refused(cause, "Use another address, or ask the operator for a shared issuer"),
        NetError::Untrusted(_) => refused(cause, "Give the controller its root with --trust-bundle"),
        _ => unavailable(cause, "Check its address in the issuer, and that the controller's pods may reach it"),
    }
}

fn no_such_zone(service: &str, place: &TxtPlace, id_field: &str) -> Failure {
    refused(
        format!("DNS puts {} in the zone {}, but {service} has no such public zone", place.name, place.zone),
        format!("Use credentials that can see that zone, or set {id_field}"),
    )
}

/// An identifier that someone else chose, checked before it becomes part of a URL.
fn path_segment<'a>(id: &'a str, what: &str) -> Result<&'a str, Failure> {
    if (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        Ok(id)
    } else {
        Err(refused(format!("The {what} is not just letters and digits"), "Copy it again from the provider"))
    }
}

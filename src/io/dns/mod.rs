//! DNS-01: where a TXT value belongs, writing it through a provider, and whether it shows yet.
//!
//! To add a provider, implement [`Provider`] in a file of its own and name it in [`Dns::run`].

mod aws;
mod cloudflare;
mod lookup;
mod pace;
mod provider;
mod rfc2136;
mod route53;
mod wire;

use std::sync::Arc;

use self::aws::WebIdentities;
use self::cloudflare::CloudflareApi;
use self::lookup::Lookup;
use self::pace::Queues;
use self::provider::{Provider, ProviderContext, refused};
use self::rfc2136::Primary;
use self::route53::Route53Api;
use crate::io::cluster::Cluster;
use crate::io::concurrency::ConcurrencyLimit;
use crate::io::net::Net;
use crate::model::{DnsAccess, DnsEffect, DnsProvider, Outcome, Reply, TxtPlace};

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
        let context = ProviderContext { net: &self.net, secrets: &self.secrets, access };
        match access.provider.providers().next() {
            Some(DnsProvider::Rfc2136(settings)) => job.run(Primary::open(&context, settings).await?, place).await,
            Some(DnsProvider::Route53(settings)) => {
                job.run(Route53Api::open(&context, settings, &self.web_identities).await?, place).await
            }
            Some(DnsProvider::Cloudflare(settings)) => {
                job.run(CloudflareApi::open(&context, settings).await?, place).await
            }
            None => Err(refused("The dns01 solver names no provider", "Add one of rfc2136, route53 and cloudflare")),
        }
    }
}

//! DNS-01: where a TXT value belongs, writing it through a provider, and whether it shows yet.
//!
//! To add a provider, implement [`Provider`] in a file of its own and name it in [`Dns::run`].

mod acme_dns;
mod aws;
mod azure;
pub mod caa;
mod cloudflare;
mod google;
mod google_login;
mod lookup;
mod oauth;
mod pace;
mod provider;
mod rfc2136;
mod route53;
mod webhook;
mod wire;

use arcstr::ArcStr;

use self::acme_dns::{AcmeDnsApi, LatestValues};
use self::aws::WebIdentities;
use self::azure::AzureApi;
use self::cloudflare::CloudflareApi;
use self::google::GoogleApi;
use self::lookup::Lookup;
use self::oauth::Tokens;
use self::pace::Queues;
use self::provider::{Provider, ProviderContext, refused};
use self::rfc2136::Primary;
use self::route53::Route53Api;
use self::webhook::Webhook;
use crate::io::cluster::Cluster;
use crate::io::concurrency::ConcurrencyLimit;
use crate::io::net::Net;
use crate::io::recent::Recent;
use crate::model::{Dns01, DnsAccess, DnsEffect, DnsProvider, Outcome, Reply, TxtPlace, TxtValue};

enum Job<'a> {
    Confirm(&'a TxtPlace),
    Add(&'a TxtValue),
    /// With the ID of the change that added the value.
    AskAbout(&'a TxtValue, &'a str),
    Remove(&'a TxtValue),
}

pub struct Dns {
    net: Net,
    cluster: Cluster,
    authoritative_port: Option<u16>,
    queues: Queues,
    /// One lookup can open a socket to each address of each name server.
    lookups: ConcurrencyLimit,
    /// Each job can hold a large reply, and tenants can bring any number of solvers.
    own_solvers: ConcurrencyLimit,
    web_identities: WebIdentities,
    tokens: Tokens,
    acme_dns_values: LatestValues,
    /// By the TXT value's id, the change that its provider has not yet applied on all its servers.
    pending_changes: Recent<String, String, 1024>,
}

impl Dns {
    pub fn new(net: Net, cluster: Cluster, authoritative_port: Option<u16>) -> Self {
        Self {
            net,
            cluster,
            authoritative_port,
            queues: Queues::default(),
            lookups: ConcurrencyLimit::new(256, 16),
            own_solvers: ConcurrencyLimit::new(256, 4),
            web_identities: WebIdentities::default(),
            tokens: Tokens::default(),
            acme_dns_values: LatestValues::default(),
            pending_changes: Recent::default(),
        }
    }

    pub async fn perform(&self, namespace: &ArcStr, effect: DnsEffect) -> Outcome {
        match effect {
            DnsEffect::Locate { access, name } => {
                let permit = self.lookups.take(namespace).await;
                let lookup = Lookup::new(&self.context(&access)).await?;
                let place = lookup.locate(&name).await?;
                drop(permit);
                let mut reply = self.run(namespace, &access, Job::Confirm(&place)).await?;
                // Cloudflare's servers let a wildcard answer for a name that has only records below it.
                let may_hide = !access.provider.allow_hiding_hosts && access.provider.cloudflare.is_none();
                if let (Reply::Located(place), true) = (&mut reply, may_hide) {
                    let _permit = self.lookups.take(namespace).await;
                    place.hides_host = lookup.would_hide(&name, place, self.authoritative_port).await?;
                }
                Ok(reply)
            }
            DnsEffect::Add(txt) => self.run(namespace, &txt.access, Job::Add(&txt)).await,
            DnsEffect::Remove(txt) => self.run(namespace, &txt.access, Job::Remove(&txt)).await,
            DnsEffect::Check(txt) => {
                let permit = self.lookups.take(namespace).await;
                let lookup = Lookup::new(&self.context(&txt.access)).await?;
                let missing_on = lookup.missing_on(&txt.place, &txt.value, self.authoritative_port).await?;
                drop(permit);
                // An anycast service can show the value here before it does where the CA asks.
                match self.pending_changes.find(&txt.id()).filter(|_| missing_on.is_empty()) {
                    Some(change) => self.run(namespace, &txt.access, Job::AskAbout(&txt, &change)).await,
                    None => Ok(Reply::TxtMissingOn(missing_on)),
                }
            }
            DnsEffect::ReadCaa(query) => {
                let _permit = self.lookups.take(namespace).await;
                Ok(Reply::Caa(caa::relevant_set(self.net.nameservers(), &query.name).await.unwrap_or_default()))
            }
        }
    }

    fn context<'a>(&'a self, access: &'a DnsAccess) -> ProviderContext<'a> {
        ProviderContext { net: &self.net, cluster: &self.cluster, access }
    }

    async fn run(&self, namespace: &str, access: &DnsAccess, job: Job<'_>) -> Outcome {
        let _permit = self.queues.take(namespace, access).await;
        let _place = if access.shared { None } else { Some(self.own_solvers.take(namespace).await) };
        let context = &self.context(access);
        let Some(provider) = access.provider.providers().next() else {
            return Err(refused("The dns01 solver names no provider", format!("Add one of {}", Dns01::PROVIDERS)));
        };
        match provider {
            DnsProvider::Rfc2136(settings) => self.run_at(Primary::open(context, settings).await?, job).await,
            DnsProvider::Route53(settings) => {
                self.run_at(Route53Api::open(context, settings, &self.web_identities).await?, job).await
            }
            DnsProvider::Cloudflare(settings) => self.run_at(CloudflareApi::open(context, settings).await?, job).await,
            DnsProvider::Azure(settings) => {
                self.run_at(AzureApi::open(context, settings, &self.tokens).await?, job).await
            }
            DnsProvider::Google(settings) => {
                self.run_at(GoogleApi::open(context, settings, &self.tokens).await?, job).await
            }
            DnsProvider::AcmeDns(settings) => {
                self.run_at(AcmeDnsApi::open(context, settings, &self.acme_dns_values).await?, job).await
            }
            DnsProvider::Webhook(settings) => self.run_at(Webhook::open(context, settings)?, job).await,
        }
    }

    async fn run_at(&self, provider: impl Provider, job: Job<'_>) -> Outcome {
        match job {
            Job::Confirm(place) => provider.confirm(place).await.map(Reply::Located),
            Job::Add(txt) => {
                if let Some(change) = provider.add(&txt.place, &txt.value).await? {
                    self.pending_changes.keep(txt.id(), change);
                }
                Ok(Reply::Done)
            }
            Job::AskAbout(txt, change) => {
                if provider.is_pending(change).await? {
                    return Ok(Reply::TxtMissingOn(vec![
                        "all of the provider's servers (it calls the change pending)".to_owned(),
                    ]));
                }
                self.pending_changes.take(&txt.id());
                Ok(Reply::TxtMissingOn(Vec::new()))
            }
            Job::Remove(txt) => {
                self.pending_changes.take(&txt.id());
                provider.remove(&txt.place, &txt.value).await.map(|()| Reply::Done)
            }
        }
    }
}

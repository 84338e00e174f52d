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
mod turns;
mod webhook;
mod wire;

use self::acme_dns::AcmeDnsApi;
use self::aws::AssumedRoles;
use self::azure::AzureApi;
use self::cloudflare::CloudflareApi;
use self::google::GoogleApi;
use self::lookup::Lookup;
use self::oauth::Tokens;
use self::provider::{Provider, ProviderContext, refused};
use self::rfc2136::Primary;
use self::route53::Route53Api;
use self::turns::Turns;
use self::webhook::Webhook;
use crate::io::cluster::Cluster;
use crate::io::net::Net;
use crate::model::{Dns01, DnsAccess, DnsEffect, DnsProvider, Failure, Outcome, Reply, TxtPlace, TxtValue};

enum Job<'a> {
    Confirm(&'a TxtPlace),
    Add(&'a TxtValue),
    /// Asks whether the change with this ID is still pending.
    AskAbout(&'a str),
    Remove(&'a TxtValue),
}

pub struct Dns {
    net: Net,
    cluster: Cluster,
    authoritative_port: Option<u16>,
    roles: AssumedRoles,
    tokens: Tokens,
    turns: Turns,
}

impl Dns {
    pub fn new(net: Net, cluster: Cluster, authoritative_port: Option<u16>) -> Self {
        Self {
            net,
            cluster,
            authoritative_port,
            roles: AssumedRoles::default(),
            tokens: Tokens::default(),
            turns: Turns::default(),
        }
    }

    pub async fn perform(&self, effect: DnsEffect) -> Outcome {
        match effect {
            DnsEffect::Locate { access, name } => {
                Lookup::new(&self.context(&access)).await?.locate(&name).await.map(Reply::Located)
            }
            DnsEffect::Confirm { access, name, place } => self.confirm(&access, &name, place).await.map(Reply::Located),
            DnsEffect::Add(txt) => self.run(&txt.access, Job::Add(&txt)).await,
            DnsEffect::Remove(txt) => self.run(&txt.access, Job::Remove(&txt)).await,
            DnsEffect::AskAbout(txt, change) => self.run(&txt.access, Job::AskAbout(&change)).await,
            DnsEffect::Check(txt) => {
                let lookup = Lookup::new(&self.context(&txt.access)).await?;
                lookup.missing_on(&txt.place, &txt.value, self.authoritative_port).await.map(Reply::TxtMissingOn)
            }
            DnsEffect::ReadCaa(query) => {
                Ok(Reply::Caa(caa::relevant_set(self.net.nameservers(), &query.name).await.unwrap_or_default()))
            }
        }
    }

    /// Has the provider confirm the place for `host`, in a zone whose records the world is served.
    async fn confirm(&self, access: &DnsAccess, host: &str, located: TxtPlace) -> Result<TxtPlace, Failure> {
        let at_provider = async |place: &TxtPlace| match self.run(access, Job::Confirm(place)).await? {
            Reply::Located(confirmed) => Ok::<_, Failure>(confirmed),
            _ => Ok(place.clone()),
        };
        let mut place = at_provider(&located).await?;
        let lookup = Lookup::new(&self.context(access)).await?;
        // A record below a delegation is not served. The provider may have the delegated zone too, hidden from the
        // cluster by a private one.
        while let Some(zone) = lookup.delegated_zone(&located, &place, self.authoritative_port).await {
            let parent = place.zone;
            place = at_provider(&TxtPlace { zone: zone.clone(), ..located.clone() }).await?;
            if place.zone != zone {
                return Err(refused(
                    format!("{} is in the zone {zone}, which {parent} delegates to other name servers", place.name),
                    format!("Give the issuer a solver for the provider that serves {zone}"),
                ));
            }
        }
        // Cloudflare never hides a host: its wildcards still answer for a name that only has records below it.
        if !access.provider.allow_hiding_hosts && access.provider.cloudflare.is_none() {
            place.hides_host = lookup.would_hide(host, &place, self.authoritative_port).await?;
        }
        Ok(place)
    }

    fn context<'a>(&'a self, access: &'a DnsAccess) -> ProviderContext<'a> {
        ProviderContext { net: &self.net, cluster: &self.cluster, access }
    }

    async fn run(&self, access: &DnsAccess, job: Job<'_>) -> Outcome {
        let context = &self.context(access);
        let Some(provider) = access.provider.providers().next() else {
            return Err(refused("The dns01 solver names no provider", format!("Add one of {}", Dns01::PROVIDERS)));
        };
        match provider {
            DnsProvider::Rfc2136(settings) => self.run_at(Primary::open(context, settings).await?, job).await,
            DnsProvider::Route53(settings) => {
                self.run_at(Route53Api::open(context, settings, &self.roles).await?, job).await
            }
            DnsProvider::Cloudflare(settings) => self.run_at(CloudflareApi::open(context, settings).await?, job).await,
            DnsProvider::Azure(settings) => {
                self.run_at(AzureApi::open(context, settings, &self.tokens).await?, job).await
            }
            DnsProvider::Google(settings) => {
                self.run_at(GoogleApi::open(context, settings, &self.tokens).await?, job).await
            }
            DnsProvider::AcmeDns(settings) => {
                self.run_at(AcmeDnsApi::open(context, settings, &self.turns).await?, job).await
            }
            DnsProvider::Webhook(settings) => self.run_at(Webhook::open(context, settings, &self.turns)?, job).await,
        }
    }

    async fn run_at(&self, provider: impl Provider, job: Job<'_>) -> Outcome {
        match job {
            Job::Confirm(place) => provider.confirm(place).await.map(Reply::Located),
            Job::Add(txt) => provider.add(&txt.place, &txt.value).await.map(Reply::TxtAdded),
            Job::AskAbout(change) => {
                let all = || "all of the provider's servers (it calls the change pending)".to_owned();
                Ok(Reply::TxtMissingOn(Vec::from_iter(provider.is_pending(change).await?.then(all))))
            }
            Job::Remove(txt) => provider.remove(&txt.place, &txt.value).await.map(|()| Reply::Done),
        }
    }
}

//! What the routers have written in a Route's status.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::cluster_facts::ClusterFacts;
use super::pool::ROUTERS;
use super::{Manifest, condition, items, text};
use crate::model::text::printable;
use crate::model::{Admission, Refusal, RefusalReason, Site, is_dns_label, normal_host};

pub const MAX_ROUTERS: usize = 16;

/// The routers whose word counts. The default is all of them.
#[derive(Default)]
pub struct Routers<'a> {
    /// Empty for any name.
    pub names: &'a [String],
    /// Empty where we may not read the routers' domains.
    pub domains: Vec<&'a str>,
}

impl<'a> Routers<'a> {
    pub fn new(names: &'a [String], facts: &'a ClusterFacts) -> Self {
        Self { names, domains: facts.router_domains.values().map(String::as_str).collect() }
    }

    fn have_domain(&self, domain: &str) -> bool {
        self.domains.is_empty() || self.domains.contains(&domain)
    }
}

/// The `status.ingress` entries of `routers` for the present host, each with its `Admitted` condition.
fn router_entries<'a>(manifest: &'a Manifest, routers: &Routers<'_>) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    let host = text(&manifest.spec["host"]);
    let names: BTreeSet<String> = routers.names.iter().map(|name| name.to_ascii_lowercase()).collect();
    items(&manifest.status["ingress"])
        .iter()
        .filter(move |entry| names.is_empty() || names.contains(&text(&entry["routerName"]).to_ascii_lowercase()))
        .filter(move |entry| match text(&entry["host"]) {
            // A Route's owner can write any host into the status, even one that they may not set in the spec.
            claimed if host.is_empty() => domain_of(manifest, claimed).is_some_and(|it| routers.have_domain(&it)),
            claimed => host.eq_ignore_ascii_case(claimed),
        })
        .filter_map(|entry| Some((entry, condition(entry, "Admitted")?)))
}

/// The domain in `host`, if the Route has no `spec.host` and `host` is `spec.subdomain` plus a domain.
fn domain_of(manifest: &Manifest, host: &str) -> Option<String> {
    let subdomain = text(&manifest.spec["subdomain"]).to_ascii_lowercase();
    let domain = host.to_ascii_lowercase().strip_prefix(&subdomain)?.strip_prefix('.')?.to_owned();
    (text(&manifest.spec["host"]).is_empty() && !subdomain.is_empty()).then_some(domain)
}

/// A domain under which the status gives a `subdomain` Route a host, and which no router has.
pub fn unknown_domain(manifest: &Manifest, routers: &Routers<'_>) -> Option<String> {
    let claimed = hosts(manifest, &Routers { names: routers.names, domains: Vec::new() });
    claimed.into_iter().filter_map(|host| domain_of(manifest, host)).find(|domain| !routers.have_domain(domain))
}

/// The public name of the first router that admits the Route and gives one.
pub fn router_host(manifest: &Manifest) -> Option<&str> {
    let all = Routers::default();
    let admitting = router_entries(manifest, &all).filter(|(_, admitted)| admitted["status"] == "True");
    admitting.map(|(entry, _)| text(&entry["routerCanonicalHostname"])).find(|name| (1..=253).contains(&name.len()))
}

fn refusal_reason(admitted: &Value) -> RefusalReason {
    printable(text(&admitted["reason"]), 80).as_str().into()
}

/// Reads a Route's admission. One admitting router is enough, unless another refuses the certificate.
pub fn read(manifest: &Manifest, routers: &Routers<'_>) -> Admission {
    let (admitting, refusing): (Vec<_>, Vec<_>) =
        router_entries(manifest, routers).partition(|(_, admitted)| admitted["status"] == "True");
    let mut refusals = refusing.iter().filter(|(_, admitted)| admitted["status"] == "False");
    let of_certificate = refusals.clone().find(|(_, admitted)| refusal_reason(admitted).is_about_certificate());
    if !admitting.is_empty() && of_certificate.is_none() {
        // Keep only DNS labels: a router's name becomes part of an address, and the Route's owner can forge it.
        let names = admitting.iter().map(|(entry, _)| text(&entry["routerName"])).filter(|name| is_dns_label(name));
        let names: Vec<String> = names.take(MAX_ROUTERS).map(str::to_owned).collect();
        return Admission::Admitted(ROUTERS.share(names));
    }
    of_certificate.or(refusals.next()).map_or(Admission::Pending, |(entry, admitted)| {
        Admission::Refused(Box::new(Refusal {
            router: printable(text(&entry["routerName"]), 80),
            reason: refusal_reason(admitted),
            message: printable(text(&admitted["message"]), 300),
        }))
    })
}

/// `spec.host`, or with `spec.subdomain` the hosts that routers gave it.
pub fn hosts<'a>(manifest: &'a Manifest, routers: &Routers<'_>) -> Vec<&'a str> {
    let has_host = |admitted: &Value| admitted["status"] == "True" || refusal_reason(admitted).is_about_certificate();
    match text(&manifest.spec["host"]) {
        "" => router_entries(manifest, routers)
            .filter(|(_, admitted)| has_host(admitted))
            .map(|(entry, _)| text(&entry["host"]))
            .collect(),
        host => vec![host],
    }
}

/// Each host that a router has admitted, with the routers that serve it.
pub fn sites(manifest: &Manifest, routers: &Routers<'_>) -> Box<[Site]> {
    let mut by_host = BTreeMap::<String, Vec<String>>::new();
    for (entry, _) in
        router_entries(manifest, routers).filter(|(_, admitted)| admitted["status"] == "True").take(MAX_ROUTERS)
    {
        let router = Some(text(&entry["routerName"])).filter(|name| is_dns_label(name));
        if let Ok(host) = normal_host(text(&entry["host"])) {
            by_host.entry(host).or_default().extend(router.map(str::to_owned));
        }
    }
    by_host.into_iter().map(|(host, routers)| Site::at_routers(host, ROUTERS.share(routers))).collect()
}

//! What the routers have written in a Route's status.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::pool::ROUTERS;
use super::{Manifest, condition, items, text};
use crate::model::text::printable;
use crate::model::{Admission, Refusal, RefusalReason, Site, is_dns_label, normal_host};

pub const MAX_ROUTERS: usize = 16;

/// The `status.ingress` entries of `routers` (all, if empty) for the present host, each with its `Admitted` condition.
fn router_entries<'a>(manifest: &'a Manifest, routers: &'a [String]) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    let host = text(&manifest.spec["host"]);
    let routers: BTreeSet<String> = routers.iter().map(|name| name.to_ascii_lowercase()).collect();
    items(&manifest.status["ingress"])
        .iter()
        .filter(move |entry| routers.is_empty() || routers.contains(&text(&entry["routerName"]).to_ascii_lowercase()))
        .filter(move |entry| match text(&entry["host"]) {
            claimed if host.is_empty() => router_domain(manifest, claimed).is_some(),
            claimed => host.eq_ignore_ascii_case(claimed),
        })
        .filter_map(|entry| Some((entry, condition(entry, "Admitted")?)))
}

/// The router domain in `host`, if the Route has no `spec.host` and `host` is `spec.subdomain` plus a domain. This is
/// checked because a Route's owner can write any host into the status, even one that they may not set in the spec.
pub fn router_domain(manifest: &Manifest, host: &str) -> Option<String> {
    let subdomain = text(&manifest.spec["subdomain"]).to_ascii_lowercase();
    let domain = host.to_ascii_lowercase().strip_prefix(&subdomain)?.strip_prefix('.')?.to_owned();
    (text(&manifest.spec["host"]).is_empty() && !subdomain.is_empty()).then_some(domain)
}

/// The public name of the first router that admits the Route and gives one.
pub fn router_host(manifest: &Manifest) -> Option<&str> {
    let admitting = router_entries(manifest, &[]).filter(|(_, admitted)| admitted["status"] == "True");
    admitting.map(|(entry, _)| text(&entry["routerCanonicalHostname"])).find(|name| (1..=253).contains(&name.len()))
}

fn refusal_reason(admitted: &Value) -> RefusalReason {
    printable(text(&admitted["reason"]), 80).as_str().into()
}

/// Reads a Route's admission. One admitting router is enough, unless another refuses the certificate.
/// Only `routers` count, or all if that is empty.
pub fn read(manifest: &Manifest, routers: &[String]) -> Admission {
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
pub fn hosts<'a>(manifest: &'a Manifest, routers: &'a [String]) -> Vec<&'a str> {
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
pub fn sites(manifest: &Manifest, routers: &[String]) -> Box<[Site]> {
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

//! An Ingress as a target: one certificate for each entry of `spec.tls`.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use serde_json::Value;

use super::{TargetAdapter, common};
use crate::api::pool::{ROUTERS, shared};
use crate::api::{Decoder, Manifest, Resource, admission, is_object_name, items, text};
use crate::model::text::{bounded, quoted};
use crate::model::{
    Delivery, Diagnostic, ExposerKind, ExposerStyle, Extras, HostRouting, MAX_NAMES, Names, ObjectKey, Reason, Site,
    Target, TargetKind, Want, is_dns_label, is_wildcard, normal_host, wildcard_over, wording,
};

const MAX_ENTRIES: usize = 50;
/// Where OpenShift serves an Ingress by way of a generated Route, its exposer is a Route too.
const EXPOSER_KINDS: &[ExposerKind] = &[ExposerKind::Route, ExposerKind::Ingress];

pub struct Ingress;

impl TargetAdapter for Ingress {
    fn resource(&self) -> Resource {
        Resource::INGRESS
    }

    fn command_name(&self) -> &'static str {
        "ingress"
    }

    fn routings(&self, decoder: &Decoder, manifest: &Manifest, hosts: &[String]) -> Vec<HostRouting> {
        let own: BTreeSet<&str> = items(&manifest.spec["rules"]).iter().map(|rule| text(&rule["host"])).collect();
        let mut routings =
            common::routings(decoder, manifest, EXPOSER_KINDS, hosts.iter().filter(|host| own.contains(host.as_str())));
        routings.iter_mut().for_each(|routing| routing.class = read_class(manifest, &mut routing.style));
        routings
    }

    fn read(&self, decoder: &Decoder, manifest: &Manifest) -> Option<Target> {
        read(decoder, manifest)
    }

    fn hosts<'a>(&self, manifest: &'a Manifest) -> Vec<&'a str> {
        items(&manifest.spec["tls"]).iter().flat_map(|entry| items(&entry["hosts"])).map(text).collect()
    }
}

/// The hosts of an Ingress's rules, indexed, since there can be tens of thousands.
struct Rules {
    hosts: BTreeSet<String>,
    by_wildcard: BTreeMap<String, Vec<String>>,
}

impl Rules {
    fn of(manifest: &Manifest) -> Self {
        let hosts: BTreeSet<String> =
            items(&manifest.spec["rules"]).iter().filter_map(|rule| normal_host(text(&rule["host"])).ok()).collect();
        let mut by_wildcard = BTreeMap::<String, Vec<String>>::new();
        for (wildcard, host) in hosts.iter().filter_map(|host| wildcard_over(host).zip(Some(host))) {
            by_wildcard.entry(wildcard).or_default().push(host.clone());
        }
        Self { hosts, by_wildcard }
    }

    /// The hosts for which a certificate with this name is valid.
    fn covered_by(&self, name: &str) -> &[String] {
        let under = self.by_wildcard.get(name).map(Vec::as_slice);
        under.or_else(|| self.hosts.get(name).map(std::slice::from_ref)).unwrap_or_default()
    }

    fn serve(&self, name: &str) -> bool {
        !self.covered_by(name).is_empty() || wildcard_over(name).is_some_and(|over| self.hosts.contains(&over))
    }
}

fn read(decoder: &Decoder, manifest: &Manifest) -> Option<Target> {
    let entries = items(&manifest.spec["tls"]);
    let mut target = common::read(decoder, TargetKind::Ingress, EXPOSER_KINDS, !entries.is_empty(), manifest)?;
    common::yield_to_cert_manager(&mut target, manifest);
    let rules = Rules::of(manifest);
    if !target.managed {
        target.relies_on =
            entries.iter().take(MAX_ENTRIES).filter_map(|entry| reliance(&target.key, entry, &rules)).collect();
        return Some(target);
    }
    target.class = read_class(manifest, &mut target.exposer_style);
    let (mut faults, mut relies_on) = (Vec::new(), Vec::new());
    if entries.is_empty() {
        faults
            .push(incomplete("The Ingress has no spec.tls".to_owned(), "Add spec.tls with the hosts and a secretName"));
    } else if entries.len() > MAX_ENTRIES {
        faults.push(incomplete(
            format!("spec.tls has more than the limit of {MAX_ENTRIES} entries"),
            "Split the Ingress",
        ));
    }
    for (position, entry) in entries.iter().enumerate().take(MAX_ENTRIES) {
        match want(&target.key, entry, position) {
            Ok(want) => {
                target.warnings.extend(want.names.iter().find(|name| !rules.serve(name)).map(|name| {
                    incomplete(
                        format!("spec.tls[{position}] has the host {name}, but no rule serves it"),
                        "Add a rule for that host, or remove it",
                    )
                }));
                common::add_want(&mut target.wants, want);
            }
            Err(fault) => {
                faults.push(fault);
                relies_on.extend(reliance(&target.key, entry, &rules));
            }
        }
    }
    if entries.len() > MAX_ENTRIES {
        target.fault.get_or_insert(Box::new(faults.remove(0)));
    }
    target.add_faults(faults);
    target.relies_on = relies_on.into();
    target.sites = Some(sites(manifest, &target.wants, &rules));
    let (unconverted, on_openshift) = (unconverted(manifest, &target), unmatched_wildcard(&target, &rules));
    if !unconverted.is_empty() || on_openshift.is_some() {
        target.extras = Some(Box::new(Extras { unconverted, on_openshift, ..Extras::default() }));
    }
    Some(target)
}

/// Returns the Ingress's class, and sets the class and the TLS mode of its exposers in `style`.
fn read_class(manifest: &Manifest, style: &mut ExposerStyle) -> Option<ArcStr> {
    let class = manifest.spec["ingressClassName"].as_str();
    style.ingress_class = class.map(Into::into);
    style.plain_http = manifest.annotation("route.openshift.io/termination") == Some("passthrough");
    // The older annotation wins, as it does for OpenShift.
    manifest.annotation("kubernetes.io/ingress.class").or(class).map(|class| shared(&bounded(class)))
}

/// The Secret that an entry names, and the hosts that it is used for. With no hosts listed, that is all of the rules'.
fn reliance(ingress: &ObjectKey, entry: &Value, rules: &Rules) -> Option<(ObjectKey, Names)> {
    let secret = Some(text(&entry["secretName"])).filter(|name| is_object_name(name))?;
    let listed =
        Names::new(items(&entry["hosts"]).iter().take(MAX_NAMES).filter_map(|host| normal_host(text(host)).ok()));
    let routed: Vec<_> = if listed.is_empty() {
        rules.hosts.iter().take(MAX_NAMES).cloned().collect()
    } else {
        listed.iter().flat_map(|name| rules.covered_by(name)).take(MAX_NAMES).cloned().collect()
    };
    Some((ingress.secret_beside(secret), if routed.is_empty() { listed } else { Names::new(routed) }))
}

/// The rules' hosts that a wanted certificate is for. OpenShift names each router in the status as `router-NAME.DOMAIN`.
fn sites(manifest: &Manifest, wants: &[Want], rules: &Rules) -> Box<[Site]> {
    let balancers = items(&manifest.status["loadBalancer"]["ingress"]).iter().take(admission::MAX_ROUTERS);
    let routers =
        balancers.filter_map(|balancer| text(&balancer["hostname"]).split('.').next()?.strip_prefix("router-"));
    let routers = ROUTERS.share(routers.filter(|name| is_dns_label(name)).map(str::to_owned).collect::<Vec<_>>());
    let names: BTreeSet<&String> = wants.iter().flat_map(|want| want.names.iter()).collect();
    let hosts: BTreeSet<&String> =
        names.into_iter().flat_map(|name| rules.covered_by(name)).filter(|host| !is_wildcard(host)).collect();
    hosts.into_iter().take(MAX_NAMES).map(|host| Site::at_routers(host.clone(), routers.clone())).collect()
}

/// The served hosts of which OpenShift's ingress-to-route controller converts no path.
fn unconverted(manifest: &Manifest, target: &Target) -> Vec<(String, &'static str)> {
    let mut by_host: BTreeMap<&str, _> = target.sites.iter().flatten().map(|site| (&*site.host, None)).collect();
    for rule in items(&manifest.spec["rules"]) {
        for path in items(&rule["http"]["paths"]) {
            let host = text(&rule["host"]);
            let has_path = !text(&path["path"]).is_empty();
            let why = match text(&path["pathType"]) {
                "Exact" => Some("a Route cannot match pathType: Exact"),
                _ if target.exposer_style.plain_http && has_path => Some("a passthrough Route cannot have a path"),
                _ => None,
            };
            match (why, by_host.get_mut(host)) {
                (Some(_), Some(known)) => *known = why,
                _ => _ = by_host.remove(host),
            }
        }
    }
    by_host.into_iter().filter_map(|(host, why)| Some((host.to_owned(), why?))).collect()
}

/// OpenShift uses a Secret only for a rule whose host is in `tls.hosts` letter for letter.
fn unmatched_wildcard(target: &Target, rules: &Rules) -> Option<Diagnostic> {
    let names = || target.wants.iter().flat_map(|want| want.names.iter());
    let listed: BTreeSet<_> = names().collect();
    let (wildcard, host) =
        names().find_map(|name| Some((name, rules.covered_by(name).iter().find(|host| !listed.contains(host))?)))?;
    let cause =
        format!("OpenShift does not use the certificate for {host}, since spec.tls has only the wildcard {wildcard}");
    Some(Diagnostic::new(Reason::Disruptive, cause, "Add each rule's host to tls.hosts"))
}

fn incomplete(cause: String, fix: &str) -> Diagnostic {
    Diagnostic::new(Reason::InvalidHost, cause, fix)
}

fn want(ingress: &ObjectKey, entry: &Value, position: usize) -> Result<Want, Diagnostic> {
    let secret = text(&entry["secretName"]);
    if secret.is_empty() {
        return Err(incomplete(
            format!("spec.tls[{position}] has no secretName"),
            "Add the name of the Secret that is to hold the certificate",
        ));
    } else if !is_object_name(secret) {
        return Err(incomplete(
            format!("spec.tls[{position}].secretName is {}", quoted(secret)),
            "Give a name that a Secret can have",
        ));
    }
    let hosts = items(&entry["hosts"])
        .iter()
        .map(text)
        .map(|typed| normal_host(typed).map_err(|why| wording::invalid_host(typed, why)));
    let names = Names::new(hosts.collect::<Result<Vec<_>, _>>()?);
    if names.is_empty() {
        return Err(incomplete(
            format!("spec.tls[{position}] has no hosts"),
            "List the hosts that the certificate is for",
        ));
    }
    if names.len() > MAX_NAMES {
        let cause = format!("spec.tls[{position}] has {} names, and the limit is {MAX_NAMES}", names.len());
        return Err(incomplete(cause, "Split the hosts among several Secrets"));
    }
    Ok(Want { names, secret: Some(ingress.secret_beside(secret)), delivery: Delivery::SharedSecret })
}

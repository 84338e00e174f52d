//! An HTTPRoute as an exposer.

use std::sync::Arc;

use serde_json::{Value, json};

use super::adapter::{ExposerAdapter, Routing};
use crate::api::annotations::EXPOSER_HOST;
use crate::api::{Manifest, TEMPORARY_LABEL, condition, items, text};
use crate::model::text::printable;
use crate::model::{Admission, ExposerPlan, Refusal};

pub struct HttpRoute;

impl ExposerAdapter for HttpRoute {
    fn read<'a>(&self, manifest: &'a Manifest) -> Routing<'a> {
        let rule = &manifest.spec["rules"][0];
        Routing {
            host: manifest.annotation(EXPOSER_HOST).unwrap_or(text(&manifest.spec["hostnames"][0])),
            path: text(&rule["matches"][0]["path"]["value"]),
            service: text(&rule["backendRefs"][0]["name"]),
            admission: admission(manifest),
        }
    }

    /// Matches the exact host and path, so that the exposer wins over any redirect on the same listener.
    fn spec(&self, plan: &ExposerPlan) -> Value {
        let parents: Vec<_> =
            plan.style.listener.iter().map(|it| json!({"name": it.gateway, "sectionName": it.name})).collect();
        // An HTTPRoute needs the port's number: 80 for a temporary backend, 8080 for the controller's own Service.
        let port = if plan.service.starts_with("exposer-") { 80 } else { 8080 };
        let rule = json!({"matches": [{"path": {"type": "Exact", "value": plan.path}}], "backendRefs": [{"name": plan.service, "port": port}]});
        json!({"parentRefs": parents, "hostnames": [plan.host], "rules": [rule]})
    }
}

/// The most specific `hostnames` entry of `route` that matches the plan's host, or an empty string for a catch-all.
/// None if `route` is an exposer, or does not serve that host on the plan's listener.
pub fn hostname_for(route: &Manifest, plan: &ExposerPlan) -> Option<String> {
    let listener = plan.style.listener.as_ref()?;
    let is_listener = |parent: &Value| {
        parent["name"] == listener.gateway
            && parent["namespace"].as_str().unwrap_or(&route.metadata.namespace) == &*plan.key.namespace
            && parent["sectionName"].as_str().is_none_or(|name| name == listener.name)
            && parent["port"] != 443
    };
    if !items(&route.spec["parentRefs"]).iter().any(is_listener) || route.label(TEMPORARY_LABEL).is_some() {
        return None;
    }
    let hostnames = items(&route.spec["hostnames"]);
    let matches =
        |own: &&str| *own == plan.host || own.strip_prefix('*').is_some_and(|suffix| plan.host.ends_with(suffix));
    closest(hostnames.iter().map(text).filter(matches).chain(hostnames.is_empty().then_some("")).map(str::to_owned))
}

fn closest(hostnames: impl Iterator<Item = String>) -> Option<String> {
    hostnames.max_by_key(|hostname| hostname.trim_start_matches('*').len() + usize::from(!hostname.starts_with('*')))
}

/// Gives the exposer the hostname under which its host is already served. Istio makes a virtual host for each hostname
/// and never falls back to a wider one, so a more specific hostname would make the rest of the site answer 404.
pub fn share_hostname(exposer: &mut Value, host: &str, in_use: Vec<String>) {
    let Some(hostname) = closest(in_use.into_iter()).filter(|hostname| hostname != host) else { return };
    exposer["metadata"]["annotations"][EXPOSER_HOST] = host.into();
    exposer["spec"]["hostnames"] = if hostname.is_empty() { json!([]) } else { json!([hostname]) };
}

/// What the Gateway's controller says of the present generation.
fn admission(manifest: &Manifest) -> Admission {
    let gateway = text(&manifest.spec["parentRefs"][0]["name"]);
    let Some(parent) = items(&manifest.status["parents"]).iter().find(|parent| parent["parentRef"]["name"] == gateway)
    else {
        return Admission::Pending;
    };
    let is_current =
        |it: &&Value| it["observedGeneration"].as_i64().is_none_or(|seen| seen == manifest.metadata.generation);
    let conditions = ["Accepted", "ResolvedRefs"].map(|kind| condition(parent, kind).filter(is_current));
    // BackendNotFound is no refusal: the Gateway's controller may not have seen the new backend yet.
    match conditions.iter().flatten().find(|it| it["status"] == "False" && it["reason"] != "BackendNotFound") {
        Some(refusal) => Admission::Refused(Box::new(Refusal {
            router: printable(gateway, 80),
            reason: printable(text(&refusal["reason"]), 80).as_str().into(),
            message: printable(text(&refusal["message"]), 300),
        })),
        None if conditions.iter().all(|it| it.is_some_and(|it| it["status"] == "True")) => {
            Admission::Admitted(Arc::default())
        }
        None => Admission::Pending,
    }
}

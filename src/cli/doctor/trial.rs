//! `doctor --issue`: a real certificate for a Route that is made for the purpose, and deleted afterwards.

use anyhow::{Context, ensure};
use kube::api::ListParams;
use serde_json::json;

use super::report::Report;
use crate::api::annotations::{RENEW, TLS_ACME};
use crate::api::{Decoder, Manifest, Resource, status, targets};
use crate::cli::following::{PATIENCE, patiently};
use crate::cli::output;
use crate::io::cluster::Cluster;
use crate::io::now;
use crate::io::probe::Prober;
use crate::model::{
    Duration, Kind, Object, Presented, Reason, ServedProbe, State, TargetKind, is_wildcard, millis, roughly,
};

const CHECK: &str = "Issue";

/// Returns false if the user has interrupted it.
pub async fn run(
    report: &mut Report,
    cluster: &Cluster,
    prober: &Prober,
    (namespace, host): (&str, &str),
    timeout: Duration,
) -> anyhow::Result<bool> {
    // Listening comes first, so that no signal can fall between the create and the delete.
    let interrupted = crate::run::stop_signal()?;
    let (routes, adapter) = (cluster.at(Resource::ROUTE, namespace), targets::adapter(TargetKind::Route));
    let has_host = |route: Manifest| adapter.hosts(&route).contains(&host).then_some(route.metadata.name.clone());
    // A router has one certificate for each host, so a second Route could change what clients get.
    if let Some(name) = routes.list_with(&ListParams::default(), has_host).await?.first() {
        let fix = format!("Try a host that no Route has, or run `route-acme explain {name}`");
        return report
            .fault(CHECK, format!("Route {name} already has the host {host}, so no other is made."), &fix)
            .map(|()| true);
    }
    let mut spec = json!({"host": host.replacen('*', "route-acme-doctor", 1), "to": {"kind": "Service", "name": "route-acme-doctor"}});
    if is_wildcard(host) {
        spec["wildcardPolicy"] = "Subdomain".into();
    }
    // With `renew`, neither the default certificate nor an earlier run's record stands in for an order.
    let metadata =
        json!({"generateName": "route-acme-doctor-", "annotations": {TLS_ACME: "true", RENEW: now().to_string()}});
    let began = now();
    let route = match routes.create(&Resource::ROUTE.object(json!({"metadata": metadata, "spec": spec}))).await {
        Ok(route) => route,
        Err(error) => {
            return report
                .fault(
                    CHECK,
                    format!("The Route cannot be made: {error}"),
                    "Choose a namespace in which you may create Routes with a host",
                )
                .map(|()| true);
        }
    };
    let name = &route.metadata.name;
    let mut last = "No controller has reported on it".to_owned();
    let ended = tokio::select! {
        followed = tokio::time::timeout(timeout, follow(cluster, prober, &route, report.prints, &mut last)) => Some(followed),
        () = interrupted => None,
    };
    let deleted = patiently(PATIENCE, || routes.delete_version(name, &route.metadata.uid, None)).await;
    match &ended {
        Some(Ok(Ok(how))) => report.ok(CHECK, format!("After {}, {how}.", roughly(now().since(began))))?,
        Some(Ok(Err(why))) => {
            report.fault(CHECK, format!("{host} got no certificate: {why:#}"), "Fix that, and try again")?
        }
        Some(Err(_)) => report.fault(
            CHECK,
            format!("{host} is not served its certificate after {}. {last}", roughly(timeout)),
            "Fix that, or wait longer with --timeout",
        )?,
        None => report.fault(CHECK, "It was interrupted.".to_owned(), "Run it again")?,
    }
    match deleted {
        Err(error) if !error.is_gone() => report.fault(
            CHECK,
            format!("Route {name} is left: {error}"),
            &format!("Run `oc delete route {name} -n {namespace}`"),
        )?,
        _ => report.ok(CHECK, format!("Route {name} is deleted."))?,
    }
    Ok(ended.is_some())
}

/// Ends once the certificate is served, and says where. `last` is kept at what is being waited for.
async fn follow(
    cluster: &Cluster,
    prober: &Prober,
    made: &Manifest,
    prints: bool,
    last: &mut String,
) -> anyhow::Result<String> {
    let (namespace, decoder) = (&made.metadata.namespace, Decoder::new(""));
    loop {
        let routes = cluster.at(Resource::ROUTE, namespace);
        let route = patiently(Duration::MAX, || routes.find(&made.metadata.name))
            .await?
            .context("the Route has been deleted")?;
        let status = status::read(&route).unwrap_or_default();
        ensure!(status.state != Some(State::Failed), "{}", status.message);
        let mut waiting_for = status.message;
        let is_ordered = status.state == Some(State::Ready) && status.reason == Some(Reason::Issued);
        if let Some(target) =
            decoder.read(Kind::ROUTE, &route).object.as_ref().and_then(Object::as_target).filter(|_| is_ordered)
        {
            let handshakes = prober.served(&ServedProbe { sites: target.sites(), connections: 2, revision: 0 }).await;
            let is_ours = |seen: &Presented| Some(&seen.certificate.serial) == status.serial.as_ref();
            if let Some(seen) =
                handshakes.iter().find(|it| !it.presented.is_empty() && it.presented.iter().all(is_ours))
            {
                return Ok(format!(
                    "the {} serves {} a certificate from {}",
                    seen.endpoint, seen.host, seen.presented[0].issued_by
                ));
            }
            waiting_for = if handshakes.iter().all(|it| it.presented.is_empty()) {
                "The Route has its certificate, but no router can be reached by TLS from here."
            } else {
                "The Route has its certificate, and the router has yet to serve it."
            }
            .to_owned();
        }
        if !waiting_for.is_empty() && waiting_for != *last {
            if prints {
                output::say(&output::wrapped(&format!("· {CHECK:<11}"), &output::safe(&waiting_for), 13))?;
            }
            *last = waiting_for;
        }
        tokio::time::sleep(millis(500)).await;
    }
}

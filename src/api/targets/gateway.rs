//! A Gateway as a target: one certificate for each Secret that its terminating listeners name.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::adapter::TargetAdapter;
use super::common;
use crate::api::annotations::{self, HTTP_LISTENER, SKIP_LISTENERS};
use crate::api::{Decoder, Manifest, Resource, is_object_name, items, text};
use crate::model::text::{bounded, quoted, suggestion};
use crate::model::{
    Delivery, Diagnostic, ExposerKind, Extras, HostRouting, Kind, Listener, Names, ObjectKey, Reason, Server, Site,
    Target, TargetKind, Want, is_dns_label, is_wildcard, normal_host, wording,
};

/// The API allows this many listeners. It is also the most Secrets that we write for one Gateway.
const MAX_LISTENERS: usize = 64;
const EXPOSER_KINDS: &[ExposerKind] = &[ExposerKind::HttpRoute];

pub struct Gateway;

impl TargetAdapter for Gateway {
    fn resource(&self) -> Resource {
        Resource::GATEWAY
    }

    fn command_name(&self) -> &'static str {
        "gateway"
    }

    fn read(&self, decoder: &Decoder, manifest: &Manifest) -> Option<Target> {
        let mut target = common::read(
            decoder,
            TargetKind::Gateway,
            EXPOSER_KINDS,
            terminating(manifest).next().is_some(),
            manifest,
        )?;
        common::yield_to_cert_manager(&mut target, manifest);
        if target.managed {
            read_listeners(manifest, &mut target);
        } else {
            target.relies_on = reliances(terminating(manifest), &target.key);
        }
        Some(target)
    }

    fn hosts<'a>(&self, manifest: &'a Manifest) -> Vec<&'a str> {
        terminating(manifest).filter_map(|listener| listener["hostname"].as_str()).collect()
    }

    fn routings(&self, decoder: &Decoder, manifest: &Manifest, hosts: &[String]) -> Vec<HostRouting> {
        let own = hosts.iter().filter(|host| listeners(manifest).any(|listener| listener["hostname"] == **host));
        common::routings(decoder, manifest, EXPOSER_KINDS, own).into_iter().map(|it| attach(it, manifest)).collect()
    }
}

fn listeners(manifest: &Manifest) -> impl Iterator<Item = &Value> {
    items(&manifest.spec["listeners"]).iter().take(MAX_LISTENERS)
}

fn terminating(manifest: &Manifest) -> impl Iterator<Item = &Value> {
    listeners(manifest).filter(|listener| {
        ["HTTPS", "TLS"].contains(&text(&listener["protocol"])) && listener["tls"]["mode"] != "Passthrough"
    })
}

/// The Secret that one of a listener's `certificateRefs` names, if it names one.
fn secret_of(gateway: &ObjectKey, reference: &Value) -> Option<ObjectKey> {
    let is_secret = text(&reference["group"]).is_empty() && ["", "Secret"].contains(&text(&reference["kind"]));
    let (namespace, name) = (reference["namespace"].as_str().unwrap_or(&gateway.namespace), text(&reference["name"]));
    (is_secret && is_dns_label(namespace) && is_object_name(name))
        .then(|| ObjectKey::new(Kind::TlsSecret, namespace, name))
}

/// The Secrets and hosts of listeners that we do not manage, so that we do not overwrite a certificate that they need.
fn reliances<'a>(listeners: impl Iterator<Item = &'a Value>, gateway: &ObjectKey) -> Box<[(ObjectKey, Names)]> {
    let all = listeners.flat_map(|listener| {
        let secrets =
            items(&listener["tls"]["certificateRefs"]).iter().filter_map(|reference| secret_of(gateway, reference));
        secrets.map(|secret| (secret, Names::new(normal_host(text(&listener["hostname"])))))
    });
    all.take(MAX_LISTENERS).collect()
}

/// The names in `skip-listeners`.
/// An unknown name is an error, since after a typo we would overwrite the certificate of the listener that was meant.
fn skipped(manifest: &Manifest) -> Result<BTreeSet<String>, Diagnostic> {
    let known: Vec<_> = listeners(manifest).map(|listener| text(&listener["name"])).collect();
    let names = annotations::list(manifest, SKIP_LISTENERS)?;
    match names.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => {
            let what = format!("names {}, but the Gateway has no such listener", quoted(name));
            Err(annotations::invalid(SKIP_LISTENERS, &what, suggestion(name, &known)))
        }
        None => Ok(names.into_iter().collect()),
    }
}

fn http_listeners(manifest: &Manifest) -> Vec<&Value> {
    listeners(manifest).filter(|listener| listener["protocol"] == "HTTP").collect()
}

/// The listener that `http-listener` names.
fn named_listener(manifest: &Manifest) -> Result<Option<&Value>, Diagnostic> {
    let Some(name) = annotations::value(manifest, HTTP_LISTENER)? else { return Ok(None) };
    let all = http_listeners(manifest);
    all.iter().find(|listener| text(&listener["name"]).eq_ignore_ascii_case(name)).map(|it| Some(*it)).ok_or_else(
        || {
            let what = format!("names {}, but the Gateway has no such HTTP listener", quoted(name));
            let known: Vec<_> = all.iter().map(|listener| text(&listener["name"])).collect();
            annotations::invalid(
                HTTP_LISTENER,
                &what,
                if known.is_empty() { "Add one".into() } else { suggestion(name, &known) },
            )
        },
    )
}

/// The listeners that the CA's requests may reach. A chart often maps port 80 of its Service to another port.
fn listeners_for_ca(manifest: &Manifest) -> Result<Vec<&Value>, (String, &'static str)> {
    let all = http_listeners(manifest);
    let on_port_80: Vec<_> = all.iter().copied().filter(|listener| listener["port"] == 80).collect();
    match named_listener(manifest) {
        Ok(Some(named)) => Ok(vec![named]),
        _ if !on_port_80.is_empty() => Ok(on_port_80),
        _ if all.is_empty() => Err((
            "The Gateway has no HTTP listener on port 80, where the CA asks".to_owned(),
            "Add one, or give the issuer a dns01 solver",
        )),
        _ if all.iter().all(|listener| listener["port"] == all[0]["port"]) => Ok(all),
        _ => Err((
            "The Gateway has no HTTP listener on port 80, and several on other ports".to_owned(),
            "Name the one that gets port 80's traffic in the annotation acme.openshift.io/http-listener",
        )),
    }
}

/// Warns if each status write restarts Envoy. Istio copies a Gateway's annotations into its pods unless the Gateway has
/// `spec.infrastructure.annotations`. OpenShift's own gateway class does not.
fn restarts_with_our_status(manifest: &Manifest) -> Option<Diagnostic> {
    let has_own = manifest.spec["infrastructure"]["annotations"].as_object().is_some_and(|own| !own.is_empty());
    (text(&manifest.spec["gatewayClassName"]).contains("istio") && !has_own).then(|| {
        let cause =
            "Istio copies this Gateway's annotations into its pods, so each change of our status restarts Envoy";
        Diagnostic::new(
            Reason::Disruptive,
            cause,
            "Put any annotation into spec.infrastructure.annotations, which ends the copying",
        )
    })
}

fn read_listeners(manifest: &Manifest, target: &mut Target) {
    target.warnings.extend(restarts_with_our_status(manifest));
    let skipped = skipped(manifest).unwrap_or_else(|fault| {
        target.fault.get_or_insert(Box::new(fault));
        BTreeSet::new()
    });
    if let Err(fault) = named_listener(manifest) {
        target.fault.get_or_insert(Box::new(fault));
    }
    let is_skipped = |listener: &&Value| skipped.contains(text(&listener["name"]));
    target.relies_on = reliances(terminating(manifest).filter(is_skipped), &target.key);
    let (mut faults, mut sites, mut hostless) = (Vec::new(), Vec::new(), Vec::new());
    for listener in terminating(manifest).filter(|listener| !is_skipped(listener)) {
        let (references, mut is_wanted) = (items(&listener["tls"]["certificateRefs"]), false);
        let references = if references.is_empty() { &[Value::Null] } else { references };
        for reference in references.iter().take(MAX_LISTENERS) {
            match want(target, listener, reference) {
                Ok(want) => {
                    common::add_want(&mut target.wants, want);
                    is_wanted = true;
                }
                Err(fault) => faults
                    .push(fault.within(&format!("Listener {} gets no certificate", quoted(text(&listener["name"]))))),
            }
        }
        hostless.extend(text(&listener["hostname"]).is_empty().then_some(listener));
        // The served check covers only a listener with one Secret. With several, the Gateway chooses which to present.
        if let Some(host) = normal_host(text(&listener["hostname"])).ok().filter(|_| is_wanted && references.len() == 1)
        {
            // No client asks for a wildcard, so the check asks for a name under it.
            let host = host.replace('*', "route-acme-check");
            let port = listener["port"].as_u64().and_then(|port| u16::try_from(port).ok()).filter(|port| *port != 443);
            sites.push(Site { host, routers: Arc::default(), server: Server::Gateway(port) });
        }
    }
    // These come last, since `want` refuses a Secret that is relied on, and a listener with no hostname may share one.
    target.relies_on = reliances(terminating(manifest).filter(is_skipped).chain(hostless), &target.key);
    if terminating(manifest).all(|listener| is_skipped(&listener)) {
        let fix = "Add an HTTPS listener with a hostname and tls.certificateRefs";
        faults.push(Diagnostic::new(
            Reason::InvalidHost,
            "The Gateway has no listener that terminates TLS and is not skipped",
            fix,
        ));
    }
    faults.dedup();
    target.add_faults(faults);
    let hosts: BTreeSet<_> =
        target.wants.iter().flat_map(|want| want.names.iter()).filter(|name| !is_wildcard(name)).collect();
    let routings = hosts.into_iter().map(|host| attach(target.own_routing(host), manifest)).collect();
    (target.extras, target.sites) = (Some(Box::new(Extras { routings, ..Extras::default() })), Some(sites.into()));
}

fn want(target: &Target, listener: &Value, reference: &Value) -> Result<Want, Diagnostic> {
    let host = match text(&listener["hostname"]) {
        "" => return Err(Diagnostic::new(Reason::InvalidHost, "it has no hostname", "Give it one")),
        typed => normal_host(typed).map_err(|why| wording::invalid_host(typed, why))?,
    };
    let no_secret = || {
        Diagnostic::new(
            Reason::InvalidHost,
            "its tls.certificateRefs does not name a Secret, or not by a name that a Secret can have",
            "Name the Secret that is to hold the certificate",
        )
    };
    let secret = secret_of(&target.key, reference).ok_or_else(no_secret)?;
    if target.wants.len() >= MAX_LISTENERS && target.wants.iter().all(|want| want.secret.as_ref() != Some(&secret)) {
        return Err(Diagnostic::new(
            Reason::InvalidHost,
            format!("the Gateway names more than the limit of {MAX_LISTENERS} Secrets"),
            "Split the Gateway",
        ));
    }
    if target.relies_on.iter().any(|(skipped, _)| *skipped == secret) {
        let cause = format!("Secret {} is also that of a skipped listener", secret.name);
        return Err(Diagnostic::new(Reason::Conflict, cause, "Give it a Secret of its own, or skip it too"));
    }
    let delivery =
        if secret.namespace == target.key.namespace { Delivery::SharedSecret } else { Delivery::GrantedSecret };
    Ok(Want { names: Names::new([host]), secret: Some(secret), delivery })
}

/// Names the listener that the host's exposer attaches to, or else the obstacle.
fn attach(mut routing: HostRouting, manifest: &Manifest) -> HostRouting {
    match http_listener(manifest, &routing.host) {
        Ok(name) => routing.style.listener = Some(Box::new(Listener { gateway: manifest.metadata.name.clone(), name })),
        Err((cause, fix)) => routing.obstacle = Some(Diagnostic::new(Reason::ExposerRejected, cause, fix)),
    }
    routing
}

/// The most specific HTTP listener for the host, since a wider one may never see its requests.
fn http_listener(manifest: &Manifest, host: &str) -> Result<String, (String, &'static str)> {
    // Any verdict shows that a controller runs. Even a refusal counts, since it may last until the Secrets exist.
    if items(&manifest.status["conditions"]).iter().all(|condition| condition["status"] == "Unknown")
        && items(&manifest.status["listeners"]).is_empty()
    {
        let cause = format!(
            "No controller has taken up this Gateway, whose class is {}",
            quoted(text(&manifest.spec["gatewayClassName"]))
        );
        return Err((
            cause,
            "Check with `oc get gatewayclass` that the class exists and is accepted, and that its controller is running",
        ));
    }
    let specificity = |listener: &Value| match text(&listener["hostname"]) {
        own if own == host => Some(usize::MAX),
        "" => Some(0),
        own => own.strip_prefix('*').filter(|suffix| host.ends_with(suffix)).map(str::len),
    };
    let matching =
        listeners_for_ca(manifest)?.into_iter().filter_map(|listener| Some((specificity(listener)?, listener)));
    let Some((_, listener)) = matching.max_by_key(|(specificity, _)| *specificity) else {
        return Err((
            format!("No HTTP listener for the CA has a hostname that matches {host}"),
            "Add one for that host, or one with no hostname",
        ));
    };
    let (name, kinds) = (bounded(text(&listener["name"])), items(&listener["allowedRoutes"]["kinds"]));
    if !kinds.is_empty() && kinds.iter().all(|kind| kind["kind"] != "HTTPRoute") {
        return Err((
            format!("The allowedRoutes of listener {} refuses HTTPRoutes", quoted(&name)),
            "Add HTTPRoute to its kinds",
        ));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_exposer_attaches_to_the_named_listener_or_port_80_or_the_only_http_port() {
        for (ports, named, want) in [
            (&[8000, 80][..], "", "on-80"),
            (&[8000], "", "on-8000"),
            (&[8000, 9000], "", "several on other ports"),
            (&[80, 9000], " ON-9000", "on-9000"),
            (&[8000], "on-800", "Did you mean \"on-8000\""),
        ] {
            let all = ports.iter().map(|port| json!({"name": format!("on-{port}"), "port": port, "protocol": "HTTP"}));
            let (spec, status) =
                (json!({"listeners": Vec::from_iter(all)}), json!({"conditions": [{"status": "True"}]}));
            let mut gateway = Manifest { spec, status, ..Manifest::default() };
            gateway.metadata.annotations.insert(HTTP_LISTENER.to_owned(), named.to_owned());
            let chosen = named_listener(&gateway)
                .map_err(|fault| fault.fix)
                .and_then(|_| http_listener(&gateway, "a.test").map_err(|it| it.0));
            assert!(chosen.as_ref().map_or_else(|why| why.contains(want), |name| name == want), "{chosen:?}");
        }
    }
}

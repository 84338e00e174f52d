//! Which Routes a router admits, by the rules of OpenShift's.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustls::sign::CertifiedKey;
use serde_json::Value;

use super::external::SecretAccess;
use super::{RouterOptions, Watched};
use crate::base::json::Json;
use crate::base::pki::{Certificate, Identity};

pub(super) struct Decision {
    pub route: Arc<Value>,
    pub host: String,
    /// The Route's own certificate, if it has one; or why it is refused.
    pub outcome: Result<Option<Arc<CertifiedKey>>, Rejection>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub reason: &'static str,
    pub message: String,
}

/// Parsed key pairs by their text, since every change makes the router look at every Route.
pub(super) type KeyCache = HashMap<[String; 3], Result<Arc<CertifiedKey>, String>>;

/// Decides on the Routes that this router selects, oldest first.
pub(super) fn decide(
    mut routes: Vec<Arc<Value>>,
    watched: &Watched,
    access: &mut SecretAccess,
    options: &RouterOptions,
    keys: &mut KeyCache,
) -> Vec<Decision> {
    routes.retain(|route| options.selects(route));
    routes.sort_by_cached_key(|route| {
        ["creationTimestamp", "uid"].map(|field| route["metadata"][field].text().to_owned())
    });

    let mut holders: HashMap<String, Vec<Arc<Value>>> = HashMap::new();
    let decide_one = |route: Arc<Value>| {
        let host = match route["spec"]["host"].text() {
            "" => format!("{}.{}", route["spec"]["subdomain"].text(), options.domain),
            host => host.to_owned(),
        };
        let holders = holders.entry(host.to_lowercase()).or_default();
        let outcome = certificate(&route, watched, access, options, keys).and_then(|key| {
            check_claim(&route, &host, holders, options)?;
            holders.push(route.clone());
            Ok(key)
        });
        Decision { route, host, outcome }
    };
    routes.into_iter().map(decide_one).collect()
}

fn check_claim(route: &Value, host: &str, holders: &[Arc<Value>], options: &RouterOptions) -> Result<(), Rejection> {
    let claimed = |message| Err(Rejection { reason: "HostAlreadyClaimed", message });
    if !options.namespaces_share_hosts && holders.first().is_some_and(|oldest| oldest.namespace() != route.namespace())
    {
        return claimed(format!("a route in another namespace holds {host} and is older than {}", route.name()));
    }
    let shuts_out = |one: &Value, other: &Value| {
        one["spec"]["tls"]["termination"] == "passthrough" && other["spec"]["tls"].is_object()
    };
    let clash = holders.iter().find(|holder| {
        holder["spec"]["path"].text() == route["spec"]["path"].text()
            || shuts_out(holder, route)
            || shuts_out(route, holder)
    });
    match clash {
        Some(holder) => claimed(format!("route {} already exposes {host} and is older", holder.name())),
        None => Ok(()),
    }
}

fn certificate(
    route: &Value,
    watched: &Watched,
    access: &mut SecretAccess,
    options: &RouterOptions,
    keys: &mut KeyCache,
) -> Result<Option<Arc<CertifiedKey>>, Rejection> {
    let tls = &route["spec"]["tls"];
    let invalid = |why: &str| Rejection {
        reason: "ExtendedValidationFailed",
        message: format!("spec.tls: Invalid value: {why}"),
    };
    let (chain, key) = match tls["externalCertificate"]["name"].text() {
        "" => (tls["certificate"].text().to_owned(), tls["key"].text().to_owned()),
        name => access.read(route, name, watched)?,
    };
    if chain.is_empty() && key.is_empty() {
        return Ok(None);
    }
    if tls["termination"] == "passthrough" {
        return Err(invalid("passthrough termination does not support certificates"));
    }

    let texts = [chain, key, tls["caCertificate"].text().to_owned()];
    let loaded = keys.entry(texts).or_insert_with_key(|texts| load(texts).map_err(|error| error.to_string()));
    let key = loaded.clone().map_err(|why| invalid(&why))?;
    match key.key.algorithm() {
        rustls::SignatureAlgorithm::RSA => Ok(Some(key)),
        rustls::SignatureAlgorithm::ECDSA if !options.rsa_only => Ok(Some(key)),
        _ => Err(invalid("unsupported key type")),
    }
}

fn load([chain, key, authorities]: &[String; 3]) -> Result<Arc<CertifiedKey>> {
    if !authorities.is_empty() {
        let (chain, authorities) = (Certificate::chain(chain)?, Certificate::chain(authorities)?);
        let is_signed = chain.iter().any(|link| authorities.iter().any(|authority| authority.subject == link.issuer));
        ensure!(is_signed, "certificate signed by unknown authority");
    }
    Identity { chain: chain.clone(), key: key.clone() }.load()
}

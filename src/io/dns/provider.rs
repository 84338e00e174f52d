//! What every DNS provider implements, and what they share.

use serde_json::Value;

use crate::api::{ISSUER_USE_LABEL, items};
use crate::io::cluster::Cluster;
use crate::io::net::{ChosenBy, Net, NetError};
use crate::model::text::trimmed;
use crate::model::{Diagnostic, DnsAccess, Failure, Reason, SecretRef, TxtPlace, normal_host};

/// The TTL of our TXT records. It is the lowest that Cloudflare accepts.
pub const TTL: u32 = 60;
/// How many times a change is tried when it conflicts with another writer's.
pub const ATTEMPTS: u32 = 4;
pub const MAX_PAGES: u32 = 20;
/// How many of a zone's name servers are kept.
pub const MAX_SERVERS: usize = 4;

/// A service that publishes TXT records. A change is safe to repeat and spares other values at the name.
pub trait Provider {
    /// Proves the credentials without writing, and returns the place with the public zone that is to hold the name.
    async fn confirm(&self, place: &TxtPlace) -> Result<TxtPlace, Failure>;
    /// Returns the change's ID if the service can say when that has reached all its servers.
    async fn add(&self, place: &TxtPlace, value: &str) -> Result<Option<String>, Failure>;

    async fn is_pending(&self, _change: &str) -> Result<bool, Failure> {
        Ok(false)
    }

    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure>;
}

/// All that a provider may touch on one issuer's behalf.
pub struct ProviderContext<'a> {
    pub net: &'a Net,
    pub cluster: &'a Cluster,
    pub access: &'a DnsAccess,
}

impl ProviderContext<'_> {
    pub async fn secret(&self, reference: &SecretRef) -> Result<String, Failure> {
        self.secret_for(reference, self.access.provider.sets_endpoint()).await
    }

    /// A server of a tenant's choice gets only a labelled Secret.
    /// Otherwise whoever may write an issuer could have a Secret that they may not read sent to their own server.
    pub async fn secret_for(&self, reference: &SecretRef, is_chosen_server: bool) -> Result<String, Failure> {
        let label = (!self.access.shared && is_chosen_server).then_some(ISSUER_USE_LABEL);
        self.cluster.secret_value(&self.access.secret_namespace, reference, label).await
    }

    /// Fails for a tenant's issuer, which may not use the controller's own identity or rights.
    pub fn require_shared(&self, what: &str, fix: &str) -> Result<(), Failure> {
        let refusal =
            || Diagnostic::new(Reason::NotAllowed, format!("A namespace's own issuer may not use {what}"), fix).into();
        if self.access.shared { Ok(()) } else { Err(refusal()) }
    }

    pub fn chosen_by(&self) -> ChosenBy {
        ChosenBy::issuer(self.access.shared)
    }
}

pub fn refused(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Failure {
    Failure::Refused(Diagnostic::new(Reason::DNSUpdateFailed, cause, fix))
}

pub fn unavailable(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Failure {
    Failure::unavailable(Diagnostic::new(Reason::DNSUpdateFailed, cause, fix))
}

pub fn out_of_reach(service: &str, error: &NetError) -> Failure {
    let cause = format!("Cannot reach {service}: {error}");
    match error {
        NetError::Denied => refused(cause, "Use another address, or ask the operator for a shared issuer"),
        NetError::Untrusted(_) => refused(cause, "Give the controller its root with --trust-bundle"),
        _ => unavailable(cause, "Check its address in the issuer, and that the controller's pods may reach it"),
    }
}

/// The zone that DNS shows, and then those above it, since the cluster may see a private zone.
pub fn zone_candidates(place: &TxtPlace) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(place.zone.as_str()), |zone| {
        Some(zone.split_once('.')?.1).filter(|parent| parent.contains('.'))
    })
}

/// The place within the provider's public `zone`. Its name `servers` are limited in size, since the record stores them.
pub fn in_public_zone(place: &TxtPlace, zone: &str, servers: &Value) -> TxtPlace {
    let hosts = items(servers).iter().filter_map(|server| normal_host(server.as_str()?).ok());
    TxtPlace {
        name: place.name.clone(),
        hides_host: false,
        zone: zone.to_owned(),
        servers: hosts.filter(|host| host.len() <= 100).take(MAX_SERVERS).collect(),
    }
}

pub fn no_such_zone(service: &str, place: &TxtPlace, id_field: &str) -> Failure {
    refused(
        format!("DNS puts {} in the zone {}, but {service} has no such public zone", place.name, place.zone),
        format!("Use credentials that can see that zone, or set {id_field}"),
    )
}

/// An identifier that someone else chose, checked before it becomes part of a URL.
pub fn path_segment<'a>(id: &'a str, what: &str) -> Result<&'a str, Failure> {
    if (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        Ok(id)
    } else {
        Err(refused(format!("The {what} is not just letters and digits"), "Copy it again from the provider"))
    }
}

/// A service's name for an error. Its sentences are never quoted: they can hold credentials, or a private server's page.
pub fn error_code(code: &Value) -> &str {
    let is_code =
        |code: &&str| code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    code.as_str().filter(is_code).unwrap_or("no code")
}

pub fn keeps_changing(service: &str, place: &TxtPlace) -> Failure {
    unavailable(
        format!("{service} keeps rejecting the change to {}", place.name),
        "Check that no CNAME is on that name, and that no other tool keeps rewriting it",
    )
}

/// A file of the controller's workload identity. Only the operator's settings may name it.
pub async fn read_identity_file(path: &str) -> Result<String, Failure> {
    let unreadable = |error| {
        refused(format!("Cannot read the controller's identity file {path}: {error}"), "Check the pod's volume")
    };
    Ok(trimmed(&tokio::fs::read_to_string(path).await.map_err(unreadable)?).to_owned())
}

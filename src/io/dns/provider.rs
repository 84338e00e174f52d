//! What every DNS provider implements, and what they share.

use crate::io::cluster::Cluster;
use crate::io::net::{ChosenBy, Net, NetError};
use crate::model::{DnsAccess, Failure, Problem, Reason, SecretRef, TxtPlace};

/// The least that Cloudflare takes.
pub const TTL: u32 = 60;

/// A service that publishes TXT records. A change is safe to repeat and spares other values at the name.
pub trait Provider {
    /// Proves the credentials without writing, and returns the zone that is to hold the name.
    async fn confirm(&self, place: &TxtPlace) -> Result<String, Failure>;
    async fn add(&self, place: &TxtPlace, value: &str) -> Result<(), Failure>;
    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure>;
}

/// All that a provider may touch on one issuer's behalf.
pub struct ProviderContext<'a> {
    pub net: &'a Net,
    pub secrets: &'a Cluster,
    pub access: &'a DnsAccess,
}

impl ProviderContext<'_> {
    pub async fn secret(&self, reference: &SecretRef) -> Result<String, Failure> {
        self.secrets.secret_value(&self.access.secret_namespace, reference).await
    }

    pub fn chosen_by(&self) -> ChosenBy {
        ChosenBy::issuer(self.access.shared)
    }
}

pub fn refused(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Failure {
    Failure::Refused(Problem::new(Reason::DNSUpdateFailed, cause, fix))
}

pub fn unavailable(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Failure {
    Failure::unavailable(Problem::new(Reason::DNSUpdateFailed, cause, fix))
}

pub fn out_of_reach(service: &str, error: &NetError) -> Failure {
    let cause = format!("Cannot reach {service}: {error}");
    match error {
        NetError::Denied => refused(cause, "Use another address, or ask the operator for a shared issuer"),
        NetError::Untrusted(_) => refused(cause, "Give the controller its root with --trust-bundle"),
        _ => unavailable(cause, "Check its address in the issuer, and that the controller's pods may reach it"),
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

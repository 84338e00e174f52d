//! The status annotation: output for people and scripts, and at most a hint for us.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{
    Certificate, Diagnostic, EndpointStatus, KeyAlgorithm, NotServed, Reason, RouteTls, Time, days, hours, minutes,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
pub enum State {
    /// The target holds a good certificate, and clients are not known to get another.
    /// The reason shows if a renewal is in trouble.
    Ready,
    Issuing,
    /// An attempt failed, or a setting is wrong.
    Failed,
    /// Waiting for something outside the controller. A state that only a later release knows is read as this one.
    #[serde(other)]
    Waiting,
}

/// A status lists this many of its object's names, those with a problem first.
pub const MAX_NAMES_IN_STATUS: usize = 250;

/// Deserializes a reason. One that only a later release knows becomes None.
fn known_reason<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Reason>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.and_then(|word| word.parse().ok()))
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "known_reason")]
    pub reason: Option<Reason>,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<ArcStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// Whether the certificate is from a staging CA.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub staging: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    /// The Route's `externalCertificate`, if we fill that Secret. `manage-routes` leaves a Route with any other alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// The serial number of each of the target's certificates, if it has several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub serials: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renew_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_attempt_at: Option<Time>,
    pub names: Vec<NameStatus>,
    /// What each router and public address presents. Only while the reason is `NotServed`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub served: Vec<EndpointStatus>,
    /// The serial numbers that the CA has yet to revoke.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoking: Vec<String>,
    /// The latest serial numbers that it has revoked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoked: Vec<String>,
    /// The serial numbers of replaced certificates that can still be revoked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<String>,
    /// Before this time, our limit on early renewals would hold back the replacement of a revoked certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaceable_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_meta: Option<CertificateMeta>,
    pub provisioning_status: ProvisioningStatus,
}

/// A problem that stops nothing. It is stored as `Reason: text`.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Warning {
    /// None if this release does not know the stored reason, which then stays in `text`.
    pub reason: Option<Reason>,
    pub text: String,
}

impl From<&Diagnostic> for Warning {
    fn from(problem: &Diagnostic) -> Self {
        Self { reason: Some(problem.reason), text: problem.to_string() }
    }
}

impl From<String> for Warning {
    fn from(stored: String) -> Self {
        let known = stored.split_once(": ").and_then(|(reason, text)| Some((reason.parse().ok()?, text.to_owned())));
        known.map_or(Self { reason: None, text: stored }, |(reason, text)| Self { reason: Some(reason), text })
    }
}

impl From<Warning> for String {
    fn from(warning: Warning) -> Self {
        warning.to_string()
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason {
            Some(reason) => write!(out, "{reason}: {}", self.text),
            None => out.write_str(&self.text),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct NameStatus {
    pub name: String,
    pub state: State,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "known_reason")]
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// The certificate's dates and names, in openshift-acme's format.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CertificateMeta {
    pub not_before: Time,
    pub not_after: Time,
    pub domains: Vec<String>,
}

/// The progress of the latest order, in openshift-acme's format.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ProvisioningStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earliest_attempt_at: Option<Time>,
    pub failures: u32,
    #[serde(rename = "orderURI", skip_serializing_if = "Option::is_none")]
    pub order_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_status: Option<String>,
}

impl Status {
    pub fn all_serials(&self) -> &[String] {
        if self.serials.is_empty() { self.serial.as_slice() } else { &self.serials }
    }

    /// The warning that says why the certificate with this serial number cannot be revoked.
    pub fn refusal_to_revoke(&self, serial: &str) -> Option<&str> {
        let refusals = self.warnings.iter().filter(|warning| warning.reason == Some(Reason::NotAllowed));
        refusals.map(|warning| &*warning.text).find(|text| text.contains(serial))
    }

    /// A hash of the status that ignores the times of attempts. It is never stored.
    pub fn digest(&self) -> u64 {
        let mut timeless = self.clone();
        timeless.next_attempt_at = None;
        timeless.provisioning_status.earliest_attempt_at = None;
        timeless.provisioning_status.started_at = None;
        let mut hasher = DefaultHasher::new();
        timeless.hash(&mut hasher);
        hasher.finish()
    }

    pub fn hint(&self) -> StatusHint {
        StatusHint {
            install: self.install.clone(),
            digest: self.digest(),
            state: self.state,
            reason: self.reason,
            has_warnings: !self.warnings.is_empty(),
            serial: self.serial.as_deref().map(Into::into),
            next_attempt_at: self.next_attempt_at,
            order_url: self.provisioning_status.order_uri.as_deref().map(Into::into),
            order_fulfilled: self
                .provisioning_status
                .started_at
                .filter(|_| self.provisioning_status.order_status.as_deref() == Some("valid")),
            not_served: self.not_served().map(Arc::new),
        }
    }

    fn not_served(&self) -> Option<NotServed> {
        let problem = Diagnostic::new(self.reason.filter(|reason| *reason == Reason::NotServed)?, &self.message, "");
        Some(NotServed { problem, endpoints: self.served.clone() })
    }
}

/// The parts of a target's status that the cache keeps. The target's owner can forge all of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatusHint {
    pub install: Option<ArcStr>,
    pub digest: u64,
    pub state: Option<State>,
    pub reason: Option<Reason>,
    pub has_warnings: bool,
    pub serial: Option<Box<str>>,
    pub next_attempt_at: Option<Time>,
    pub order_url: Option<ArcStr>,
    /// When that order was placed, if it brought a certificate.
    pub order_fulfilled: Option<Time>,
    pub not_served: Option<Arc<NotServed>>,
}

impl StatusHint {
    /// The order's URL, if that order produced `certificate`. openshift-acme's status has no serial number, so there the
    /// certificate must date from the order, allowing for Let's Encrypt's backdating by an hour. A bought one can do so
    /// by chance, and would get no backup, so it must also be like openshift-acme's: one name, RSA and 90 days at most.
    pub fn order_url_of(&self, certificate: &Certificate) -> Option<&str> {
        let dates_from = |placed: Time| (placed - minutes(65)..placed + hours(1)).contains(&certificate.not_before);
        let is_like_predecessors = certificate.names.len() == 1
            && certificate.key_algorithm.is_some_and(KeyAlgorithm::is_rsa)
            && certificate.lifetime() <= days(90);
        self.order_url.as_deref().filter(|_| match &self.serial {
            Some(serial) => **serial == certificate.serial,
            None => is_like_predecessors && self.order_fulfilled.is_some_and(dates_from),
        })
    }

    /// Whether the status describes the routers' default certificate. While something is wrong the reason is not
    /// `CoveredByDefault`, so a serial number with no order and no key on the Route counts too.
    pub fn is_covered(&self, tls: &RouteTls) -> bool {
        self.reason == Some(Reason::CoveredByDefault)
            || (self.serial.is_some()
                && self.order_url.is_none()
                && tls.present
                && !tls.has_key
                && tls.external.is_none())
    }

    /// The URL of openshift-acme's last order, whatever came of it.
    pub fn predecessors_order(&self) -> Option<&str> {
        self.order_url.as_deref().filter(|_| self.install.is_none())
    }
}

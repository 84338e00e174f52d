//! How an effect ended.

use std::sync::Arc;

use arcstr::ArcStr;

use super::routing::HostRouting;
use super::served::DefaultCertificate;
use super::{
    Account, AcmeError, AriWindow, CaError, CaaSet, Certificate, ChainVerification, Change, Diagnostic, Duration,
    Handshakes, Labels, MissedChain, ObjectKey, OrderView, ProbeResult, Reason, TlsSecret, TxtPlace,
};
use crate::model::KeystoreCheck;

pub type Outcome = Result<Reply, Failure>;

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done,
    /// The object as our write left it.
    Wrote(Change),
    /// The Namespace, or None if we may not read it.
    Namespace(Option<NamespaceView>),
    /// Whether the other install is running, or None if we may not read its Lease.
    InstallAlive(Option<bool>),
    Secret(Option<Arc<TlsSecret>>),
    /// The backend's Service exists. `waiting` says why its pod is not ready yet, if it is not.
    Backend {
        service: Change,
        waiting: Option<Diagnostic>,
    },
    EndpointsForbidden,
    Account(Account),
    Order(OrderView),
    Chain(Box<Chain>),
    AriWindow(AriAdvice),
    Located(TxtPlace),
    /// The value was added. Holds the change's ID if the provider can report when all its servers have the change.
    TxtAdded(Option<String>),
    /// The name servers that do not show the value yet.
    TxtMissingOn(Vec<String>),
    /// The CAA records that apply. The set is empty if there are none, or if they cannot be read.
    Caa(CaaSet),
    ProbeResult(ProbeResult),
    Served(Vec<Handshakes>),
    DefaultCertificate(DefaultCertificate),
    Hosts(Vec<HostRouting>),
    Verified(ChainVerification),
    /// The Secret that holds the copy.
    BackedUp(ObjectKey),
    Keystore(KeystoreCheck),
    /// The object that was looked for, if there is one.
    Sibling(Option<ObjectKey>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamespaceView {
    pub uid: ArcStr,
    pub labels: Labels,
}

/// A new certificate that matches the record's next key.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    pub pem: ArcStr,
    pub certificate: Certificate,
    pub advice: AriAdvice,
    pub missed_chain: Option<Box<MissedChain>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AriAdvice {
    /// The `explanationURL`.
    pub explanation: Option<ArcStr>,
    pub window: Option<AriWindow>,
    pub retry_after: Option<Duration>,
}

/// Why an effect failed. The variants differ in what the engine should do next.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The object has changed since the effect was planned. Holds its present state, from which to plan again.
    Stale(Change),
    /// Nothing was done, since something else must happen first. That usually takes only a moment.
    Blocked(Diagnostic),
    /// Likely to pass by itself. The effect may or may not have happened.
    Unavailable { problem: Diagnostic, retry_after: Option<Duration> },
    /// Will fail again until someone fixes the cause.
    Refused(Diagnostic),
    /// The CA answered 500, as some do to refuse one order. It may or may not have acted.
    ServerError(Diagnostic),
    /// The CA said no, in a problem document.
    Ca { status: u16, error: Box<CaError>, retry_after: Option<Duration> },
}

impl Failure {
    pub fn unavailable(problem: Diagnostic) -> Self {
        Self::Unavailable { problem, retry_after: None }
    }

    pub fn is_ca_error(&self, kind: &AcmeError) -> bool {
        matches!(self, Self::Ca { error, .. } if error.kind == *kind)
    }

    /// Whether the CA has named the kind of key, or the request that holds it, as its reason to refuse.
    pub fn is_key_refusal(&self) -> bool {
        [AcmeError::BadCsr, AcmeError::BadPublicKey, AcmeError::BadSignatureAlgorithm]
            .iter()
            .any(|kind| self.is_ca_error(kind))
    }

    /// Whether the CA reported a rate limit, in a problem document or by a bare 429.
    pub fn is_rate_limit(&self) -> bool {
        self.is_ca_error(&AcmeError::RateLimited)
            || matches!(self, Self::Unavailable { problem, .. } if problem.reason == Reason::RateLimited)
    }

    /// Whether the CA has failed, as opposed to refusing. One that has lost an order is not expected to find it again.
    pub fn is_cas_fault(&self) -> bool {
        !matches!(self, Self::Ca { status: 404, .. })
            && self.problem().is_some_and(|problem| problem.reason == Reason::CAUnavailable)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Unavailable { retry_after, .. } | Self::Ca { retry_after, .. } => *retry_after,
            Self::Stale(_) | Self::Blocked(_) | Self::Refused(_) | Self::ServerError(_) => None,
        }
    }

    pub fn problem(&self) -> Option<Diagnostic> {
        match self {
            Self::Stale(_) => None,
            Self::Blocked(problem)
            | Self::Unavailable { problem, .. }
            | Self::Refused(problem)
            | Self::ServerError(problem) => Some(problem.clone()),
            // We ask only for URLs that the CA has given us.
            Self::Ca { status: 404, error, .. } => Some(super::wording::ca_failed(&super::wording::ca_words(error))),
            Self::Ca { error, .. } => Some(super::wording::ca_refused(error)),
        }
    }
}

impl From<Diagnostic> for Failure {
    fn from(problem: Diagnostic) -> Self {
        Self::Refused(problem)
    }
}

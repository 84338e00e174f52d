//! The one type for everything that goes wrong. It feeds events, the status, `explain` and the log.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use super::text::printable;

const MAX_CAUSE: usize = 900;
const MAX_FIX: usize = 400;
/// The fix for a rate limit can hold the link that lifts a pause, which grows with the number of names.
pub const MAX_LINK: usize = 6000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumIter, EnumString)]
pub enum Reason {
    Issuing,
    Issued,
    Adopted,
    Restored,
    Revoked,
    Replaced,
    IssuerChanged,
    AccountCreated,
    AccountKeyChanged,
    Paused,
    CoveredByDefault,
    NoIssuer,
    InvalidIssuer,
    InvalidAnnotation,
    InvalidHost,
    NotAdmitted,
    ExposerRejected,
    SelfCheckFailed,
    ValidationFailed,
    NeedsDNS01,
    DNSUpdateFailed,
    NotAllowed,
    Forbidden,
    RateLimited,
    CAUnavailable,
    OrderRejected,
    CertificateRejected,
    CertificateRevoked,
    NotServed,
    Untrusted,
    Conflict,
    Disruptive,
    CleanupFailed,
    Expiring,
    KeyDiscarded,
    ClockSkewed,
    IngressDisabled,
    ClusterError,
}

impl Reason {
    pub fn is_warning(self) -> bool {
        use Reason::*;
        !matches!(
            self,
            Issuing
                | Issued
                | Adopted
                | Restored
                | Revoked
                | Replaced
                | IssuerChanged
                | AccountCreated
                | AccountKeyChanged
                | Paused
                | CoveredByDefault
        )
    }
}

/// A reason, its cause in the user's terms, and what to do. Always safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Diagnostic {
    pub reason: Reason,
    pub cause: String,
    pub fix: String,
}

impl Diagnostic {
    pub fn new(reason: Reason, cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        let max_fix = MAX_FIX + if reason == Reason::RateLimited { MAX_LINK } else { 0 };
        Self { reason, cause: sentence(cause.as_ref(), MAX_CAUSE), fix: sentence(fix.as_ref(), max_fix) }
    }

    /// Whether this diagnostic contains the cause of `other`, as after [`Self::within`]. Only one should be reported.
    pub fn repeats(&self, other: &Self) -> bool {
        self.cause.contains(&other.cause)
    }

    /// A copy of this diagnostic with `context` in front of its cause.
    pub fn within(&self, context: &str) -> Self {
        Self::new(self.reason, format!("{context}: {}", self.cause), &self.fix)
    }
}

fn sentence(text: &str, limit: usize) -> String {
    // Cut the text off where PEM begins, plain or in base64: a server's refusal may quote a private key.
    let pem = ["-----BEGIN", "LS0tLS1CRUdJT"].iter().filter_map(|start| text.find(start)).min();
    let mut line = printable(&text[..pem.unwrap_or(text.len())], limit);
    if !line.is_empty() && !line.ends_with(['.', '?', '…']) {
        line.push('.');
    }
    line
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(format!("{} {}", self.cause, self.fix).trim_end())
    }
}

impl std::error::Error for Diagnostic {}

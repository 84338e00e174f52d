//! A refusal by the API server, in the user's terms.

use std::fmt;

use arcstr::ArcStr;

use crate::model::text::printable;
use crate::model::{Diagnostic, Duration, Failure, Reason, wording};

/// In place of a status code: the write was accepted, but the field in `message` was changed on the way.
pub(super) const ALTERED: u16 = 1;

#[derive(Debug)]
pub struct ApiError {
    /// 0 if there was no usable answer.
    pub code: u16,
    pub message: String,
    pub verb: &'static str,
    pub resource: &'static str,
    pub namespace: ArcStr,
    pub retry_after: Option<Duration>,
    /// Whether the reply names an object. A 404 that does not is about the whole API, which may be back in a moment.
    pub names_an_object: bool,
}

/// Why the API server refused, where the status code does not tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denial {
    /// RBAC denies the request. Quotas, admission policies and terminating namespaces answer 403 too.
    MissingRight,
    CustomHost,
    RestrictedEndpoints,
    /// A Role would grant a right that we lack.
    RbacEscalation,
    /// The object has been deleted and created again.
    OtherUid,
    /// A ResourceQuota is used up.
    Quota,
}

impl ApiError {
    /// Finds the cause in the error's message, the only place where the API server gives it. No other code does so.
    pub fn denial(&self) -> Option<Denial> {
        let says = |words: &str| self.message.contains(words);
        Some(match self.code {
            403 if says(&format!("cannot {} resource", self.verb)) => Denial::MissingRight,
            403 | 422 if says("custom-host") || says("do not have permission to set") => Denial::CustomHost,
            403 if says("exceeded quota") => Denial::Quota,
            422 if says("metadata.uid") => Denial::OtherUid,
            _ if says("endpointslices/restricted") => Denial::RestrictedEndpoints,
            _ if says("attempting to grant RBAC") => Denial::RbacEscalation,
            _ => return None,
        })
    }

    /// Whether the same request may well succeed in a moment.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, 0 | 429 | 500..)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// Whether the object that was asked for does not exist.
    pub fn is_gone(&self) -> bool {
        self.is_not_found() && self.names_an_object
    }

    /// Whether a create found the name taken, or a write's preconditions no longer hold.
    pub fn is_conflict(&self) -> bool {
        self.code == 409 || self.denial() == Some(Denial::OtherUid)
    }

    pub(super) fn is_altered(&self) -> bool {
        self.code == ALTERED
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    /// Converts the error. `reason` is used for a refusal that is not about a missing right.
    pub fn into_failure(self, reason: Reason) -> Failure {
        let namespace = &self.namespace;
        match (self.code, self.denial()) {
            (ALTERED, _) => wording::write_was_changed(&self.message, self.resource).into(),
            (_, Some(Denial::MissingRight)) => wording::forbidden(self.verb, self.resource, namespace).into(),
            (_, Some(Denial::CustomHost)) => wording::forbidden("create", "routes/custom-host", namespace).into(),
            (400..=499, denial) if self.is_gone() || !matches!(self.code, 401 | 404 | 408 | 409 | 429) => {
                let reason = if denial == Some(Denial::RbacEscalation) { Reason::Forbidden } else { reason };
                let fix = match reason {
                    _ if denial == Some(Denial::Quota) => {
                        "Have that namespace's admin raise the quota, or free some of it"
                    }
                    Reason::ExposerRejected => {
                        "Fix what it names. If a policy wants a label, add it with acme.openshift.io/exposer-labels"
                    }
                    _ => "Fix what it names. If that is a policy, exempt the controller's service account",
                };
                Diagnostic::new(reason, sentence_case(&self), fix).into()
            }
            _ => {
                let problem = Diagnostic::new(Reason::ClusterError, sentence_case(&self), "It is tried again");
                Failure::Unavailable { problem, retry_after: self.retry_after }
            }
        }
    }
}

fn sentence_case(error: &ApiError) -> String {
    error.to_string().replacen('t', "T", 1)
}

impl fmt::Display for ApiError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.code == ALTERED {
            return write!(
                out,
                "the API server removes or changes {}; look for a mutating admission webhook",
                self.message
            );
        }
        let failed = if (400..500).contains(&self.code) { "refused" } else { "failed" };
        let message = Diagnostic::new(Reason::ClusterError, printable(&self.message, 600), "").cause;
        let place = if self.namespace.is_empty() { String::new() } else { format!(" in namespace {}", self.namespace) };
        write!(out, "the API server {failed} to {} {}{place}: {message}", self.verb, self.resource)?;
        if self.denial() == Some(Denial::CustomHost) {
            write!(out, " Whoever edits this Route needs the right to create routes/custom-host.")?;
        }
        Ok(())
    }
}

impl std::error::Error for ApiError {}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        error.into_failure(Reason::ClusterError)
    }
}

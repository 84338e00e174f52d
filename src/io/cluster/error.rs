//! A refusal by the API server, in the user's terms.

use std::fmt;
use std::sync::Arc;

use crate::model::text::printable;
use crate::model::{Duration, Failure, Problem, Reason, wording};

#[derive(Debug)]
pub struct ApiError {
    /// 0 if there was no usable answer.
    pub code: u16,
    pub message: String,
    pub verb: &'static str,
    pub resource: &'static str,
    pub namespace: Arc<str>,
    pub retry_after: Option<Duration>,
}

impl ApiError {
    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// A create of what exists, or a write whose preconditions no longer hold.
    pub fn is_conflict(&self) -> bool {
        self.code == 409 || (self.code == 422 && self.message.contains("metadata.uid"))
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    /// `reason` is for a refusal that is not about a missing right.
    pub fn into_failure(self, reason: Reason) -> Failure {
        let namespace = &self.namespace;
        // Quotas, admission policies and ending namespaces answer 403 too.
        let lacks_right = self.is_forbidden() && self.message.contains(&format!("cannot {} resource", self.verb));
        let about_host = self.message.contains("custom-host") || self.message.contains("do not have permission to set");
        match self.code {
            403 if lacks_right => wording::forbidden(self.verb, self.resource, namespace).into(),
            403 | 422 if about_host => wording::forbidden("create", "routes/custom-host", namespace).into(),
            400..=499 if !matches!(self.code, 401 | 408 | 409 | 429) => {
                let reason = if self.message.contains("attempting to grant RBAC") { Reason::Forbidden } else { reason };
                Problem::new(reason, sentence_case(&self), "Mend what it names").into()
            }
            _ => {
                let problem = Problem::new(Reason::ClusterError, sentence_case(&self), "It is tried again");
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
        let failed = if (400..500).contains(&self.code) { "refused" } else { "failed" };
        let message = Problem::new(Reason::ClusterError, printable(&self.message, 600), "").cause;
        write!(out, "the API server {failed} to {} {}: {message}", self.verb, self.resource)
    }
}

impl std::error::Error for ApiError {}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        error.into_failure(Reason::ClusterError)
    }
}

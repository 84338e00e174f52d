//! The temporary Route, Ingress or HTTPRoute that leads the CA's request to us.

use arcstr::ArcStr;

use super::{
    Admission, CertificateKey, ExposerKind, ExposerStyle, ObjectKey, Preconditions, Time, digest, short_digest,
};
use crate::model::Labels;

pub const CHALLENGE_PATH: &str = "/.well-known/acme-challenge/";
const MADE_UP_PREFIX: &str = "route-acme-check-";

pub fn challenge_path(token: &str) -> String {
    format!("{CHALLENGE_PATH}{token}")
}

/// Whether the token is base64url, as RFC 8555 section 8.3 demands. Such a token cannot escape its URL path.
pub fn is_token(token: &str) -> bool {
    (1..=256).contains(&token.len())
        && token.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

pub fn exposer_name(order: &str, authorization: &str, challenge: &str, path: &str) -> String {
    format!("exposer-{}", digest(&[order, authorization, challenge, path]))
}

/// The name of the backend that all exposers of one account share in a namespace.
pub fn backend_name(install: &str, thumbprint: &str) -> String {
    format!("exposer-{}", short_digest(&[install, thumbprint]))
}

/// A token for trying the path without an order.
pub fn made_up_token(install: &str, certificate: &CertificateKey, name: &str) -> String {
    format!("{MADE_UP_PREFIX}{}", short_digest(&[install, &certificate.record_name, name]))
}

/// The answer to a [`made_up_token`], which every responder can work out by itself. No CA would accept it.
pub fn made_up_answer(token: &str) -> Option<String> {
    token.starts_with(MADE_UP_PREFIX).then(|| format!("{token}.self-check"))
}

/// An exposer that exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Exposer {
    pub preconditions: Preconditions,
    pub created: Time,
    pub manager: ExposerManager,
    pub host: String,
    pub path: String,
    pub service: String,
    pub admission: Admission,
    /// The [`ExposerPlan::revision`] that it was made from.
    pub revision: String,
    /// When the exposer was deleted, if a finalizer still holds it.
    pub terminating_since: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExposerManager {
    ThisInstall,
    Predecessor,
    OtherInstall,
    Other,
}

/// An exposer that should exist.
#[derive(Clone, Debug, PartialEq)]
pub struct ExposerPlan {
    pub key: ObjectKey,
    pub kind: ExposerKind,
    pub host: String,
    pub path: String,
    pub service: ArcStr,
    pub owner: ObjectKey,
    pub owner_uid: ArcStr,
    pub style: ExposerStyle,
}

impl ExposerPlan {
    /// A digest of the exposer's style and Service.
    /// When it changes, as after a label is fixed, the exposer is made again.
    pub fn revision(&self) -> String {
        let style = &self.style;
        let labels: Labels = style.copied_labels.pairs().chain(style.added_labels.pairs()).collect();
        let annotations: Labels = style.copied_annotations.pairs().chain(style.added_annotations.pairs()).collect();
        let pairs = labels.iter().chain(&annotations);
        let mut parts: Vec<&str> = pairs.flat_map(|(key, value)| [key.as_str(), value]).collect();
        let form = if style.plain_http { "plain" } else { "edge" };
        parts.extend([&*self.service, style.ingress_class.as_deref().unwrap_or_default(), form]);
        parts.extend(style.listener.iter().flat_map(|listener| [&*listener.gateway, &listener.name]));
        parts.extend(style.filters.iter().flat_map(|filters| filters.iter().flatten()).map(String::as_str));
        short_digest(&parts)
    }
}

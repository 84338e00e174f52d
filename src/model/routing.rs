//! How requests for a host reach its namespace, and so what an exposer for that host must look like.

use std::sync::Arc;

use arcstr::ArcStr;
use strum::{Display, EnumString};

use super::diagnostic::Diagnostic;
use super::kind::ExposerKind;
use super::text_list::TextList;

/// All that decides where one host's exposer goes.
#[derive(Clone, Debug, PartialEq)]
pub struct HostRouting {
    pub host: String,
    pub namespace: ArcStr,
    /// The first that the cluster has, and `class` allows, is used.
    pub exposer_kinds: &'static [ExposerKind],
    pub class: Option<ArcStr>,
    pub style: ExposerStyle,
    /// Of the object that has the host.
    pub admission: Admission,
    /// If only a `subdomain` Route's status gives the host: the domain that it claims.
    pub router_domain: Option<String>,
    /// Why no exposer could work.
    pub obstacle: Option<Diagnostic>,
}

/// The listener that an HTTPRoute attaches to.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Listener {
    pub gateway: String,
    pub name: String,
}

/// What the routers that count have said.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Admission {
    #[default]
    Pending,
    /// By these routers. An Ingress has none and always counts as admitted.
    Admitted(Arc<[String]>),
    Refused(Box<Refusal>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub router: String,
    pub reason: RefusalReason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Display, EnumString)]
pub enum RefusalReason {
    HostAlreadyClaimed,
    ExtendedValidationFailed,
    /// This and the next two are a Gateway's.
    NotAllowedByListeners,
    NoMatchingListenerHostname,
    NoMatchingParent,
    #[strum(default)]
    Other(String),
}

impl RefusalReason {
    /// Whether the router has not read the Secret that the Route names. Its releases keep adding reasons for that.
    pub fn is_about_external_certificate(&self) -> bool {
        matches!(self, Self::Other(reason) if reason.starts_with("ExternalCertificate"))
    }

    pub fn is_about_certificate(&self) -> bool {
        *self == Self::ExtendedValidationFailed || self.is_about_external_certificate()
    }
}

impl Admission {
    pub fn refusal(&self) -> Option<&Refusal> {
        if let Self::Refused(refusal) = self { Some(refusal) } else { None }
    }

    /// Whether its host is its own, so that a certificate can be ordered.
    pub fn has_host(&self) -> bool {
        matches!(self, Self::Admitted(_)) || self.refusal().is_some_and(|refusal| refusal.reason.is_about_certificate())
    }

    pub fn refused_for_external_certificate(&self) -> bool {
        self.refusal().is_some_and(|refusal| refusal.reason.is_about_external_certificate())
    }

    /// Whether the router dropped the Route for its certificate, which a new one may fix.
    pub fn refused_for_tls(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.reason == RefusalReason::ExtendedValidationFailed)
    }
}

/// What a target's exposers take from it.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct ExposerStyle {
    /// From the target's own metadata. Each entry of these four is `key=value`.
    pub copied_labels: TextList,
    pub copied_annotations: TextList,
    /// The regular expressions for the keys of copied labels, and of copied annotations, that are left out.
    pub filters: Option<Box<[Option<String>; 2]>>,
    /// By the flags and annotations that say so. They win over the copied ones.
    pub added_labels: TextList,
    pub added_annotations: TextList,
    pub ingress_class: Option<Box<str>>,
    pub listener: Option<Box<Listener>>,
    /// No TLS Route can stand beside a passthrough Route.
    pub plain_http: bool,
}

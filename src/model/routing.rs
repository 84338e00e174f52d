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
    /// The kinds of exposer that can reach the host. The first that the cluster has, and `class` allows, is used.
    pub exposer_kinds: &'static [ExposerKind],
    pub class: Option<ArcStr>,
    pub style: ExposerStyle,
    /// The admission of the object that routes the host.
    pub admission: Admission,
    /// Why no exposer could work for this host, if none could.
    pub obstacle: Option<Diagnostic>,
}

/// The listener that an HTTPRoute attaches to.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Listener {
    pub gateway: String,
    pub name: String,
}

/// Whether the routers have admitted an object. Routers that the settings leave out are ignored.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Admission {
    #[default]
    Pending,
    /// Admitted by these routers. An Ingress always counts as admitted, with an empty list.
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
    /// This reason and the next two come from a Gateway's controller.
    NotAllowedByListeners,
    NoMatchingListenerHostname,
    NoMatchingParent,
    #[strum(default)]
    Other(String),
}

impl RefusalReason {
    /// Whether the router could not read the Route's `externalCertificate`.
    /// This matches a prefix, since router releases keep adding such reasons.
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

    /// Whether the object holds its host, so that we can order: it is admitted, or refused only for its certificate.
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

/// The labels, annotations and other settings that a target passes on to its exposers.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct ExposerStyle {
    /// Labels copied from the target. In all four lists of labels and annotations, each entry is `key=value`.
    pub copied_labels: TextList,
    pub copied_annotations: TextList,
    /// Two regular expressions, for labels and for annotations. A copied entry whose key matches is left out.
    pub filters: Option<Box<[Option<String>; 2]>>,
    /// Labels from the controller's flags and the target's `exposer-labels`. Added entries win over copied ones.
    pub added_labels: TextList,
    pub added_annotations: TextList,
    pub ingress_class: Option<Box<str>>,
    pub listener: Option<Box<Listener>>,
    /// Whether the exposer must have no TLS. A TLS Route cannot share a host with a passthrough Route.
    pub plain_http: bool,
}

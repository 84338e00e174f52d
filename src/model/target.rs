//! An object that can ask for a certificate, cut down to what decisions need.

use std::collections::BTreeMap;
use std::sync::Arc;

use strum::{Display, EnumString, VariantNames};

use super::{
    Certificate, Duration, ExposerKind, KeyAlgorithm, MAX_NAMES, Names, ObjectKey, Preconditions, Problem, Site,
    StatusHint, TextList, Time, is_wildcard,
};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub key: ObjectKey,
    pub preconditions: Preconditions,
    pub created: Time,
    /// False for one that only needs a warning or our status removed, or that only relies on a Secret.
    pub managed: bool,
    pub wants: Vec<Want>,
    /// For one that is not managed: the Secrets that it takes certificates from, each with its hosts.
    pub relies_on: Box<[(ObjectKey, Names)]>,
    /// Where clients reach it. None if that is each wanted name, at each router that admits it.
    pub sites: Option<Box<[Site]>>,
    pub settings: Arc<Settings>,
    /// Why nothing can be done for it.
    pub fault: Option<Box<Problem>>,
    /// Faults that stop nothing else.
    pub warnings: Vec<Problem>,
    pub admission: Admission,
    pub tls: RouteTls,
    /// The kinds of exposer that can reach its hosts. The first that the cluster has, and its class allows, is used.
    pub exposer_kinds: &'static [ExposerKind],
    /// An Ingress's class, if it has one.
    pub class: Option<Arc<str>>,
    pub exposer_style: ExposerStyle,
    pub status: StatusHint,
    /// The field managers, other than us, that set a field last, quoted for a sentence.
    pub last_editors: Option<Arc<str>>,
}

impl Target {
    /// The first [`MAX_NAMES`] of them. A wildcard is no name that a client asks for, so it is left out.
    pub fn sites(&self) -> Vec<Site> {
        let Admission::Admitted(routers) = &self.admission else { return Vec::new() };
        let names = self.wants.iter().flat_map(|want| want.names.iter()).filter(|name| !is_wildcard(name));
        let by_names = || names.map(|name| Site { host: name.clone(), routers: routers.clone() }).collect();
        let mut sites = self.sites.as_deref().map_or_else(by_names, <[Site]>::to_vec);
        sites.truncate(MAX_NAMES);
        sites
    }
}

/// One certificate that a target needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub names: Names,
    /// It need not be in the target's namespace.
    pub secret: Option<ObjectKey>,
    pub delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    /// Into the Route's `spec.tls`.
    Inline,
    /// Into a Secret that `spec.tls.externalCertificate` names.
    External,
    /// Into a Secret that we make for the target, as for a passthrough Route.
    OwnSecret,
    /// Into a Secret that the target's spec names, as an Ingress's does. Targets that name the same one share
    /// a certificate for all their hosts.
    SharedSecret,
}

impl Delivery {
    /// Whether the Secret must stay when the target is deleted. The API server refuses a Route whose external
    /// certificate is missing, so a Route could not be created again without it.
    pub fn secret_outlives_target(self) -> bool {
        matches!(self, Self::External | Self::SharedSecret)
    }
}

/// What the user's annotations ask of a certificate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub issuer: Option<String>,
    pub key_algorithm: Option<KeyAlgorithm>,
    pub profile: Option<String>,
    pub renew_before: Option<RenewBefore>,
    pub self_check: SelfCheck,
    pub renew: Option<Time>,
    pub revoke: Option<String>,
    pub revoke_after_replacing: Option<String>,
    /// Whether a Secret that is someone else's may be overwritten.
    pub replace: bool,
}

impl Settings {
    /// The annotations on which two targets that share a certificate disagree.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        [
            ("cert-issuer-name", self.issuer != other.issuer),
            ("key-algorithm", self.key_algorithm != other.key_algorithm),
            ("profile", self.profile != other.profile),
            ("renew-before", self.renew_before != other.renew_before),
            ("self-check", self.self_check != other.self_check),
        ]
        .into_iter()
        .filter_map(|(name, differs)| differs.then_some(name))
        .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RenewBefore {
    Span(Duration),
    /// Of the lifetime, between 0 and 1.
    Share(f64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum SelfCheck {
    #[default]
    Auto,
    Required,
    Off,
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

    /// Whether the router dropped the Route for its certificate, which a new one may mend.
    pub fn refused_for_tls(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.reason == RefusalReason::ExtendedValidationFailed)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteTls {
    /// Whether there is a `spec.tls` at all.
    pub present: bool,
    pub certificate: Option<Arc<Certificate>>,
    /// Whether it holds a key, sound or not.
    pub has_key: bool,
    pub external: Option<Arc<str>>,
}

/// What a target's exposers take from it.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct ExposerStyle {
    /// From the target's own metadata. Each entry of these four is `key=value`.
    pub copied_labels: TextList,
    pub copied_annotations: TextList,
    /// By the flags and annotations that say so. They win over the copied ones.
    pub added_labels: TextList,
    pub added_annotations: TextList,
    pub ingress_class: Option<Box<str>>,
    /// No TLS Route can stand beside a passthrough Route.
    pub plain_http: bool,
}

impl ExposerStyle {
    pub fn labels(&self) -> Labels {
        self.copied_labels.pairs().chain(self.added_labels.pairs()).collect()
    }

    pub fn annotations(&self) -> Labels {
        self.copied_annotations.pairs().chain(self.added_annotations.pairs()).collect()
    }
}

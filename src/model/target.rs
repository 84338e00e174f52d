//! An object that can ask for a certificate, cut down to what decisions need.

use std::sync::Arc;

use arcstr::ArcStr;
use strum::{EnumString, VariantNames};

use super::revocation_reason::RevocationReason;
use super::routing::{Admission, ExposerStyle, HostRouting};
use super::schedule::Schedule;
use super::secret_options::SecretOptions;
use super::{
    Certificate, Diagnostic, Duration, ExposerKind, KeyAlgorithm, Labels, MAX_NAMES, Names, ObjectKey, Preconditions,
    Site, StatusHint, Time, is_wildcard,
};
use crate::model::Reason;

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub key: ObjectKey,
    pub preconditions: Preconditions,
    pub created: Time,
    /// Whether we get certificates for the target.
    /// False if it only needs a warning or our status removed, or only relies on a Secret.
    pub managed: bool,
    /// Whether the target is managed only through its Namespace's `manage-routes`. It then keeps a foreign certificate.
    pub by_namespace: bool,
    pub wants: Vec<Want>,
    /// The Secrets that the target takes certificates from without asking us for them, each with its hosts.
    /// No hosts stand for any.
    pub relies_on: Box<[(ObjectKey, Names)]>,
    /// Where clients reach the target. None means every wanted name, at every router that admits the target.
    pub sites: Option<Box<[Site]>>,
    pub settings: Arc<Settings>,
    /// A fault that stops all work for the target.
    pub fault: Option<Box<Diagnostic>>,
    /// Faults that stop nothing else.
    pub warnings: Vec<Diagnostic>,
    pub admission: Admission,
    pub tls: RouteTls,
    /// The kinds of exposer that can reach its hosts. The first that the cluster has, and its class allows, is used.
    pub exposer_kinds: &'static [ExposerKind],
    /// An Ingress's class, if it has one.
    pub class: Option<ArcStr>,
    pub exposer_style: ExposerStyle,
    /// Boxed, since few targets have extras.
    pub extras: Option<Box<Extras>>,
    pub status: StatusHint,
    /// The field managers, other than us, that set a field last, quoted for a sentence.
    pub last_editors: Option<ArcStr>,
    /// The public name of a router that admits it, if the router gives one.
    pub router_host: Option<ArcStr>,
}

/// What only some targets have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras {
    /// The routing of each host, for a target whose hosts need different exposers.
    pub routings: Vec<HostRouting>,
    /// The wanted names that the target does not route itself. HTTP-01 needs another object in the namespace that does.
    pub other_names: Vec<String>,
    /// One for each Secret that the target has yet to point at.
    pub switches: Vec<Switch>,
    /// What the target asks for but cannot get, because of its fault or one of its warnings.
    pub left_out: Vec<Want>,
    /// The hosts of an Ingress that OpenShift would make no Route for, each with the reason.
    pub unconverted: Vec<(String, &'static str)>,
    /// A warning for an Ingress that holds only where OpenShift serves it.
    pub on_openshift: Option<Diagnostic>,
}

/// The edit that makes part of the cluster serve our Secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    pub secret: ArcStr,
    /// What restarts, and what else changes.
    pub consequences: &'static str,
    /// The `oc` command that undoes the switch.
    pub undo: String,
}

impl Target {
    pub fn other_names(&self) -> &[String] {
        self.extras.as_ref().map_or(&[], |extras| &extras.other_names)
    }

    pub fn left_out(&self) -> &[Want] {
        self.extras.as_ref().map_or(&[], |extras| &extras.left_out)
    }

    pub fn why_left_out(&self) -> Option<Reason> {
        // The faults of single entries are the last warnings to be added.
        self.fault.as_deref().or(self.warnings.last()).map(|problem| problem.reason)
    }

    /// Adds faults of single spec entries as warnings, so that the sound entries go on.
    /// If the target wants no certificate at all, the first becomes its `fault`.
    pub fn add_faults(&mut self, mut faults: Vec<Diagnostic>) {
        if self.wants.is_empty() && self.fault.is_none() && !faults.is_empty() {
            self.fault = Some(Box::new(faults.remove(0)));
        }
        self.warnings.extend(faults);
        self.warnings.truncate(10);
    }

    pub fn switch_to(&self, secret: &ObjectKey) -> Option<&Switch> {
        self.extras.as_ref()?.switches.iter().find(|switch| switch.secret == secret.name)
    }

    /// How the target routes this host. None if it does not route the host itself.
    pub fn routing(&self, host: &str) -> Option<HostRouting> {
        let listed = self.extras.iter().flat_map(|extras| &extras.routings).find(|routing| routing.host == host);
        let is_own = !self.exposer_kinds.is_empty()
            && self.wants.iter().any(|want| want.names.cover_name(host))
            && !self.other_names().iter().any(|other| other == host);
        listed.cloned().or_else(|| is_own.then(|| self.own_routing(host)))
    }

    /// The routing of a host in the target's own spec.
    pub fn own_routing(&self, host: &str) -> HostRouting {
        HostRouting {
            host: host.to_owned(),
            namespace: self.key.namespace.clone(),
            exposer_kinds: self.exposer_kinds,
            class: self.class.clone(),
            style: self.exposer_style.clone(),
            admission: self.admission.clone(),
            obstacle: None,
        }
    }

    /// Whether two decodings of the same resourceVersion ask for the same.
    /// They can differ after the Namespace or the Infrastructure has changed.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        self.settings == other.settings
            && (self.managed, &self.wants, &self.relies_on, &self.fault, &self.warnings, &self.extras)
                == (other.managed, &other.wants, &other.relies_on, &other.fault, &other.warnings, &other.extras)
    }

    /// The first [`MAX_NAMES`] sites for the served check. Wildcards are left out, since no client asks for one.
    pub fn sites(&self) -> Vec<Site> {
        let Admission::Admitted(routers) = &self.admission else { return Vec::new() };
        let names = self.wants.iter().flat_map(|want| want.names.iter()).filter(|name| !is_wildcard(name));
        let by_names = || names.map(|name| Site::at_routers(name.clone(), routers.clone())).collect();
        let mut sites = self.sites.as_deref().map_or_else(by_names, <[Site]>::to_vec);
        sites.truncate(MAX_NAMES);
        sites
    }
}

/// One certificate that a target needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub names: Names,
    /// The Secret that is to hold the certificate, if any. It may be in another namespace than the target.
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
    /// Into a Secret in another namespace, whose owner has allowed that. Its key is never adopted or copied out.
    GrantedSecret,
    /// Into a Secret that OpenShift's operators serve. It is `linked` once the target points at it.
    Cluster { linked: bool },
}

impl Delivery {
    /// Whether the Secret must stay when the target is deleted. The API server refuses a Route whose external
    /// certificate is missing, so a Route could not be created again without it.
    pub fn secret_outlives_target(self) -> bool {
        !matches!(self, Self::Inline | Self::OwnSecret)
    }

    /// Whether a bad certificate there is an outage of the whole cluster.
    pub fn is_for_cluster(self) -> bool {
        matches!(self, Self::Cluster { .. })
    }
}

/// Where the user wants a Route's key.
#[derive(Clone, Copy, Debug, Default, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum AskedDelivery {
    #[default]
    Inline,
    Secret,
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
    pub revoke: Vec<String>,
    pub revoke_after_replacing: Vec<String>,
    pub revoke_reason: RevocationReason,
    pub schedule: Schedule,
    pub secret_options: SecretOptions,
    /// Whether a Secret that is someone else's may be overwritten.
    pub replace: bool,
    /// The origin of the CA behind each [`Certificate::signer`], for certificates that another controller ordered.
    pub issued_by: Labels,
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
    /// A share of the lifetime, between 0 and 1.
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteTls {
    /// Whether there is a `spec.tls` at all.
    pub present: bool,
    pub certificate: Option<Arc<Certificate>>,
    /// Whether it holds a key, sound or not.
    pub has_key: bool,
    pub external: Option<ArcStr>,
}

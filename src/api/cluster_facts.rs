//! What the cluster's admins have set that changes how targets are read: a Namespace's annotations, the routers'
//! domains and the Infrastructure.
//!
//! Reading is a pure function of these facts and the object. When one changes, the targets are listed again.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::annotations::{INHERITED, MANAGE_ROUTES, is_true};
use super::{Manifest, Metadata, items, text};
use crate::model::{Kind, Labels, TargetKind, normal_host};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterFacts {
    /// The Namespaces that have the annotation `manage-routes`.
    pub managed_namespaces: BTreeSet<String>,
    /// The annotations that are defaults for a Namespace's objects, for each Namespace that has any.
    pub defaults: BTreeMap<String, Labels>,
    /// By IngressController, the domain under which it gives `subdomain` Routes their hosts.
    pub router_domains: BTreeMap<String, String>,
    pub infrastructure: Option<Infrastructure>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Infrastructure {
    pub api_server: Option<(String, u16)>,
    /// The host by which the nodes reach the API server.
    pub internal_host: Option<String>,
    pub has_hosted_control_plane: bool,
    pub is_managed_by_red_hat: bool,
}

/// The kinds that facts come from.
pub const SOURCES: [Kind; 3] = [Kind::Namespace, Kind::RouterDomain, Kind::Infrastructure];

/// The kinds whose facts are needed to decode a target of this kind.
pub fn needed_by(kind: Kind) -> &'static [Kind] {
    match kind.target_kind() {
        None => &[],
        Some(TargetKind::Route) => &[Kind::Namespace, Kind::RouterDomain],
        Some(TargetKind::Ingress | TargetKind::Gateway | TargetKind::AcmeCertificate) => &[Kind::Namespace],
        Some(TargetKind::IngressController | TargetKind::APIServer | TargetKind::IngressConfig) => {
            &[Kind::Infrastructure]
        }
    }
}

impl ClusterFacts {
    /// Updates the facts from a changed or deleted object. Objects of other kinds are ignored.
    pub fn note(&mut self, kind: Kind, manifest: &Manifest, exists: bool) {
        let name = &manifest.metadata.name;
        match kind {
            Kind::Namespace => {
                self.managed_namespaces.remove(name);
                self.managed_namespaces.extend((exists && is_true(manifest, MANAGE_ROUTES)).then(|| name.clone()));
                let inherited =
                    manifest.metadata.annotations.iter().filter(|(key, _)| INHERITED.contains(&key.as_str()));
                let defaults: Labels = inherited.map(|(key, value)| (key.clone(), value.clone())).collect();
                self.defaults.remove(name);
                self.defaults.extend((exists && !defaults.is_empty()).then(|| (name.clone(), defaults)));
            }
            Kind::RouterDomain => {
                let domain = normal_host(text(&manifest.status["domain"])).ok().filter(|_| exists);
                self.router_domains.remove(name);
                self.router_domains.extend(domain.map(|domain| (name.clone(), domain)));
            }
            Kind::Infrastructure if name == "cluster" => {
                self.infrastructure = exists.then(|| infrastructure(&manifest.status));
            }
            _ => {}
        }
    }

    /// The Namespace with only the annotations that its objects inherit. None if it has none.
    pub fn defaults_of(&self, namespace: &str) -> Option<Manifest> {
        let annotations = self.defaults.get(namespace)?.clone();
        Some(Manifest { metadata: Metadata { annotations, ..Metadata::default() }, ..Manifest::default() })
    }

    /// A copy of these facts in which the part that comes from objects of `kind` is taken from `other`.
    pub fn with_part_of(&self, kind: Kind, other: &Self) -> Self {
        match kind {
            Kind::Namespace => Self {
                managed_namespaces: other.managed_namespaces.clone(),
                defaults: other.defaults.clone(),
                ..self.clone()
            },
            Kind::RouterDomain => Self { router_domains: other.router_domains.clone(), ..self.clone() },
            Kind::Infrastructure => Self { infrastructure: other.infrastructure.clone(), ..self.clone() },
            _ => self.clone(),
        }
    }
}

fn infrastructure(status: &Value) -> Infrastructure {
    let place = |field: &str| {
        let url = url::Url::parse(text(&status[field])).ok()?;
        Some((normal_host(url.host_str()?).ok()?, url.port_or_known_default()?))
    };
    let mut tags = items(&status["platformStatus"]["aws"]["resourceTags"]).iter();
    Infrastructure {
        api_server: place("apiServerURL"),
        internal_host: place("apiServerInternalURI").map(|(host, _)| host),
        has_hosted_control_plane: status["controlPlaneTopology"] == "External",
        is_managed_by_red_hat: tags.any(|tag| tag["key"] == "red-hat-managed" && tag["value"] == "true"),
    }
}

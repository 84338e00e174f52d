//! All that a plan is made from, as plain data.

use std::collections::BTreeMap;

use serde_json::Value;

use super::write::{CERTIFICATE, CLUSTER_ISSUER, ISSUER};
use crate::api::pem::KeyCheck;
use crate::api::targets::adapter;
use crate::api::{Decoder, Manifest, Resource, resource_of};
use crate::model::{Kind, ObjectKey, TargetKind};

/// The kinds of target that can take a certificate over from cert-manager.
pub const TARGET_KINDS: [TargetKind; 4] =
    [TargetKind::Route, TargetKind::Ingress, TargetKind::Gateway, TargetKind::AcmeCertificate];

pub struct Survey {
    /// Reads objects as our controller would, if it had every option.
    pub decoder: Decoder,
    /// Empty for the whole cluster.
    pub namespace: String,
    pub cert_manager: CertManager,
    /// The Deployment of our controller, if that can be seen.
    pub controller: Option<Manifest>,
    /// Our own kinds whose CRD is not installed.
    pub missing_apis: Vec<Resource>,
    /// cert-manager's Issuers and, with no namespace, its ClusterIssuers.
    pub issuers: Vec<Manifest>,
    pub certificates: Vec<Manifest>,
    pub targets: Vec<(TargetKind, Manifest)>,
    pub own_issuers: Vec<(Kind, Manifest)>,
    pub secrets: BTreeMap<ObjectKey, Manifest>,
    pub namespace_uids: BTreeMap<String, String>,
}

/// How cert-manager is set up.
#[derive(Clone, Default)]
pub struct CertManager {
    /// Where the Secrets of ClusterIssuers are, if that is known.
    pub namespace: Option<String>,
    /// The annotations for which it gives an Ingress a certificate from its default issuer.
    pub takes_annotations: Vec<String>,
}

impl Survey {
    pub fn new(decoder: Decoder, namespace: &str, cert_manager: CertManager) -> Self {
        Self {
            decoder: Decoder { kinds: TARGET_KINDS.into(), key_check: KeyCheck::PublicKeysOnly, ..decoder },
            namespace: namespace.to_owned(),
            cert_manager,
            controller: None,
            missing_apis: Vec::new(),
            issuers: Vec::new(),
            certificates: Vec::new(),
            targets: Vec::new(),
            own_issuers: Vec::new(),
            secrets: BTreeMap::new(),
            namespace_uids: BTreeMap::new(),
        }
    }

    /// The kinds that [`Self::add`] takes.
    pub fn resources() -> impl Iterator<Item = Resource> {
        let ours = TARGET_KINDS.map(Kind::Target).into_iter().chain(Kind::ISSUERS).map(resource_of);
        [CERTIFICATE, ISSUER, CLUSTER_ISSUER, Resource::NAMESPACE, Resource::SECRET].into_iter().chain(ours)
    }

    pub fn add(&mut self, resource: Resource, object: Manifest) {
        let is_of = |kind: Kind| resource_of(kind) == resource;
        if resource == Resource::SECRET {
            self.secrets.insert(object.key(Kind::TlsSecret), object);
        } else if object.metadata.deletion_timestamp.is_some() {
            // An object that is being deleted needs no new controller.
        } else if resource == CERTIFICATE {
            self.certificates.push(object);
        } else if [ISSUER, CLUSTER_ISSUER].contains(&resource) {
            self.issuers.push(object);
        } else if resource == Resource::NAMESPACE {
            self.decoder.facts.note(Kind::Namespace, &object, true);
            self.namespace_uids.insert(object.metadata.name, object.metadata.uid);
        } else if let Some(kind) = Kind::ISSUERS.into_iter().find(|kind| is_of(*kind)) {
            self.own_issuers.push((kind, object));
        } else if let Some(kind) = TARGET_KINDS.into_iter().find(|kind| is_of(Kind::Target(*kind)))
            && adapter(kind).generated_from(&object).is_none()
            && object.exposer_kind(Kind::Target(kind)).is_none()
            && object.label("acme.cert-manager.io/http01-solver").is_none()
        {
            self.targets.push((kind, object));
        }
    }

    /// Adds an object that names its own kind. Any other value is passed over.
    pub fn add_object(&mut self, object: &Value) {
        let resource = Self::resources().find(|it| object["apiVersion"] == it.api_version && object["kind"] == it.kind);
        if let Some((resource, manifest)) = resource.zip(serde_json::from_value(object.clone()).ok()) {
            self.add(resource, manifest);
        }
    }

    pub fn secret(&self, namespace: &str, name: &str) -> Option<&Manifest> {
        self.secrets.get(&ObjectKey::new(Kind::TlsSecret, namespace, name))
    }
}

//! Kubernetes objects to and from the model. Pure conversion: nothing here does I/O.

pub mod annotations;
pub mod backend;
pub mod crd;
pub mod event;
pub mod exposer;
mod exposer_style;
mod ingress;
pub mod issuer;
pub mod lock;
mod manifest;
pub mod offline;
pub mod pem;
mod pool;
pub mod record;
mod resource;
pub mod route;
mod rsa;
pub mod secret;
pub mod status;
mod strict;
pub mod yaml;

use std::sync::Arc;

pub use self::manifest::*;
pub use self::resource::*;
use crate::model::{Change, Kind, Labels, Object};

/// The operator's settings, as far as reading objects depends on them.
#[derive(Clone, Debug)]
pub struct Reader {
    pub install: Arc<str>,
    /// The annotation that asks for a certificate.
    pub annotation: String,
    /// The routers that count; all if empty.
    pub routers: Vec<String>,
    pub ingress: bool,
    pub exposer_labels: Labels,
    pub exposer_annotations: Labels,
}

impl Reader {
    pub fn new(install: &str) -> Self {
        Self {
            install: install.into(),
            annotation: annotations::TLS_ACME.to_owned(),
            routers: Vec::new(),
            ingress: false,
            exposer_labels: Labels::new(),
            exposer_annotations: Labels::new(),
        }
    }

    pub fn read(&self, kind: Kind, manifest: &Manifest) -> Change {
        let object = match kind {
            Kind::Route | Kind::Ingress if manifest.label(TEMPORARY_LABEL) == Some("true") => {
                Some(Object::Exposer(Arc::new(exposer::read(self, kind, manifest))))
            }
            Kind::Route | Kind::Ingress if manifest.metadata.deletion_timestamp.is_some() => None,
            Kind::Route => route::read(self, manifest).map(Arc::new).map(Object::Target),
            Kind::Ingress => ingress::read(self, manifest).map(Arc::new).map(Object::Target),
            Kind::AcmeIssuer | Kind::ClusterAcmeIssuer | Kind::ConfigMap => {
                Some(Object::Issuer(Arc::new(issuer::read(self, kind, manifest))))
            }
            Kind::Record => Some(Object::Record(Arc::new(record::read(manifest)))),
            Kind::TlsSecret => Some(Object::TlsSecret(Arc::new(secret::read(manifest)))),
            Kind::Backend => {
                backend::is_ours(&self.install, manifest).then(|| Object::Backend(manifest.preconditions().into()))
            }
            Kind::Replicas => Some(Object::Replicas(Arc::new(backend::read_replicas(manifest)))),
            Kind::PredecessorLock => lock::held_until(manifest).map(Object::PredecessorLock),
        };
        let key = match &object {
            Some(Object::Target(target)) => target.key.clone(),
            _ => manifest.key(kind),
        };
        Change { key, version: manifest.version(), object }
    }
}

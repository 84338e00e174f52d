//! Turns a manifest into what the engine is told about it.

use std::sync::Arc;

use super::{Manifest, Reader, backend, exposers, issuer, lock, record, schedule, secret, targets};
use crate::api::text;
use crate::model::{Change, Namespace, Object, Role, normal_host};

impl Reader {
    pub fn read(&self, role: Role, manifest: &Manifest) -> Change {
        let object = match manifest.exposer_kind(role) {
            Some(kind) => Some(Object::Exposer(Arc::new(exposers::read(self, kind, manifest)))),
            None => self.read_in_role(role, manifest),
        };
        // A target's own copy of its key is shared, which saves memory.
        let key = match &object {
            Some(Object::Target(target)) => target.key.clone(),
            _ => manifest.key(role),
        };
        Change { key, version: manifest.version(), object }
    }

    fn read_in_role(&self, role: Role, manifest: &Manifest) -> Option<Object> {
        match role {
            Role::Target(_) if manifest.metadata.deletion_timestamp.is_some() => None,
            Role::Target(kind) => targets::adapter(kind).read(self, manifest).map(Arc::new).map(Object::Target),
            Role::Issuer(kind) => Some(Object::Issuer(Arc::new(issuer::read(self, kind, manifest)))),
            Role::Record => Some(Object::Record(Arc::new(record::read(manifest)))),
            Role::TlsSecret => Some(Object::TlsSecret(Arc::new(secret::read(manifest, self.key_check)))),
            Role::Backend => {
                backend::is_ours(&self.install, manifest).then(|| Object::Backend(backend::read(manifest).into()))
            }
            Role::IngressClass => Some(Object::IngressClass {
                makes_routes: manifest.spec["controller"] == "openshift.io/ingress-to-route",
            }),
            Role::Namespace => Some(Object::Namespace(Arc::new(Namespace {
                schedule: schedule::read(manifest),
                labels: manifest.metadata.labels.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            }))),
            Role::RouterDomain => {
                normal_host(text(&manifest.status["domain"])).ok().map(|it| Object::RouterDomain(it.into()))
            }
            Role::ReferenceGrant => super::grant::read(manifest).map(Arc::new).map(Object::ReferenceGrant),
            Role::HttpRoute | Role::Infrastructure => None,
            Role::Replicas => Some(Object::Replicas(Arc::new(backend::read_replicas(manifest)))),
            Role::PredecessorLock => lock::held_until(manifest).map(Object::PredecessorLock),
        }
    }
}

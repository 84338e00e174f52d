//! Turns a manifest into what the engine is told about it.

use std::sync::Arc;

use super::admission::Routers;
use super::{Decoder, Manifest, admission, backend, exposers, issuer, left_out, lock, record, schedule, secret, text};
use crate::model::text::bounded;
use crate::model::{Admission, Change, GeneratedRoute, Kind, Namespace, Object, ObjectKey, TargetKind, normal_host};

impl Decoder {
    pub fn read(&self, kind: Kind, manifest: &Manifest) -> Change {
        let object = match manifest.exposer_kind(kind) {
            Some(kind) => Some(Object::Exposer(Arc::new(exposers::read(self, kind, manifest)))),
            None => self.read_as(kind, manifest),
        };
        // Reuse the target's key, so that both share one allocation.
        let key = match &object {
            Some(Object::Target(target)) => target.key.clone(),
            _ => manifest.key(kind),
        };
        Change { key, version: manifest.version(), object }
    }

    fn read_as(&self, kind: Kind, manifest: &Manifest) -> Option<Object> {
        match kind {
            Kind::Target(_) if manifest.metadata.deletion_timestamp.is_some() => None,
            Kind::ROUTE
                if self.kinds.contains(&TargetKind::Ingress)
                    && let Some(ingress) = manifest.owner("Ingress") =>
            {
                Some(Object::GeneratedRoute(Arc::new(GeneratedRoute {
                    ingress: ObjectKey {
                        kind: Kind::INGRESS,
                        name: bounded(&ingress.name).into(),
                        ..manifest.key(kind)
                    },
                    host: normal_host(text(&manifest.spec["host"])).ok()?,
                    // An Ingress is served even if only a router that does not count admits its Route.
                    admission: match admission::read(manifest, &Routers::new(&self.routers, &self.facts)) {
                        Admission::Pending => admission::read(manifest, &Routers::default()),
                        judged => judged,
                    },
                })))
            }
            Kind::Target(kind) => left_out::read_target(self, kind, manifest).map(Arc::new).map(Object::Target),
            Kind::RouterRole | Kind::RouterRoleBinding => {
                let owner = manifest.owner("Secret").filter(|_| manifest.metadata.name.starts_with("route-acme-"))?;
                Some(Object::RouterGrant { secret: manifest.key(kind).secret_beside(&bounded(&owner.name)) })
            }
            Kind::Issuer(kind) => Some(Object::Issuer(Arc::new(issuer::read(self, kind, manifest)))),
            Kind::Record => Some(Object::Record(Arc::new(record::read(manifest)))),
            Kind::TlsSecret => Some(Object::TlsSecret(Arc::new(secret::read(manifest, self.key_check)))),
            Kind::Backend => {
                backend::is_ours(&self.install, manifest).then(|| Object::Backend(backend::read(manifest).into()))
            }
            Kind::IngressClass => Some(Object::IngressClass {
                makes_routes: manifest.spec["controller"] == "openshift.io/ingress-to-route",
            }),
            Kind::Namespace => Some(Object::Namespace(Arc::new(Namespace {
                schedule: schedule::read(manifest),
                labels: manifest.metadata.labels.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            }))),
            Kind::ReferenceGrant => super::grant::read(manifest).map(Arc::new).map(Object::ReferenceGrant),
            Kind::HttpRoute | Kind::Infrastructure | Kind::RouterDomain => None,
            Kind::Replicas => Some(Object::Replicas(Arc::new(backend::read_replicas(manifest)))),
            Kind::PredecessorLock => lock::held_until(manifest).map(Object::PredecessorLock),
        }
    }
}

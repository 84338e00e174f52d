//! The TLS Secrets that we keep for targets, and the routers' right to read one.

use std::sync::Arc;

use serde_json::{Value, json};

use super::pem::{self, KeyCheck, KeyPairPem};
use super::pool::CERTIFICATES;
use super::{Manifest, Resource, TLS_LABEL, owned_by, precondition_fields, secret_value};
use crate::model::text::printable;
use crate::model::{ObjectKey, Preconditions, SecretManager, TlsSecret, short_digest};

const TLS_TYPE: &str = "kubernetes.io/tls";
pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";

/// The annotations by which other controllers mark the Secrets that they keep.
const OTHER_MANAGERS: [(&str, &str); 5] = [
    ("cert-manager.io/certificate-name", "cert-manager"),
    ("service.beta.openshift.io/originating-service-name", "OpenShift's service CA"),
    ("meta.helm.sh/release-name", "Helm"),
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("reflector.v1.k8s.emberstack.com/reflects", "Reflector"),
];

pub fn read(manifest: &Manifest, key_check: KeyCheck) -> TlsSecret {
    let certificate = key_pair(manifest).and_then(|pair| pem::inspect(&pair.chain, &pair.key, key_check).ok());
    TlsSecret {
        preconditions: manifest.preconditions(),
        manager: manager(manifest),
        owner: manifest.owner("Route").map(|owner| owner.uid.as_str().into()),
        certificate: certificate.map(|found| CERTIFICATES.share(found)),
    }
}

fn manager(manifest: &Manifest) -> SecretManager {
    let by_annotation =
        OTHER_MANAGERS.iter().find(|(key, _)| manifest.annotation(key).is_some()).map(|(_, manager)| *manager);
    let by_owner =
        manifest.metadata.owner_references.iter().find(|owner| owner.kind != "Route").map(|owner| owner.kind.as_str());
    let by_label = manifest
        .label("app.kubernetes.io/managed-by")
        .or(manifest.label("kustomize.toolkit.fluxcd.io/name").and(Some("Flux")));
    if manifest.secret_type != TLS_TYPE {
        SecretManager::Other(format!("its type is not {TLS_TYPE}"))
    } else if manifest.immutable == true {
        SecretManager::Other("it is immutable".to_owned())
    } else if manifest.label(TLS_LABEL) == Some("true") {
        SecretManager::Us
    } else {
        by_annotation
            .or(by_owner)
            .or(by_label)
            .map_or(SecretManager::Nobody, |other| SecretManager::Other(format!("{} manages it", printable(other, 80))))
    }
}

pub fn key_pair(manifest: &Manifest) -> Option<KeyPairPem> {
    Some(KeyPairPem { chain: pem::clean_chain(&manifest.secret_text(CERTIFICATE)?)?, key: manifest.secret_text(KEY)? })
}

/// With no pair, a merge patch that removes both.
pub fn data(pair: Option<&KeyPairPem>) -> Value {
    json!({CERTIFICATE: pair.map(|pair| secret_value(&pair.chain)), KEY: pair.map(|pair| secret_value(&pair.key))})
}

/// The whole Secret if there is no preconditions; otherwise a merge patch.
pub fn write(
    key: &ObjectKey,
    preconditions: Option<&Preconditions>,
    pair: &KeyPairPem,
    owner: Option<&(ObjectKey, Arc<str>)>,
) -> Value {
    let mut metadata = preconditions.map_or_else(|| json!({"name": key.name}), precondition_fields);
    metadata["labels"] = json!({TLS_LABEL: "true"});
    // Changing a Secret's owners takes the right to delete it, so an owner that it has is left as it is.
    if preconditions.is_none() || owner.is_none() {
        metadata["ownerReferences"] = owner.map_or(Value::Null, |(owner, uid)| owned_by(owner, uid));
    }
    Resource::SECRET.object(json!({"metadata": metadata, "type": TLS_TYPE, "data": data(Some(pair))}))
}

/// A Role on this one Secret and its binding to the routers. Both go when the Secret does.
pub fn router_grant(secret: &ObjectKey, uid: &Arc<str>) -> [(Resource, Value); 2] {
    // Named for the UID too, so that collecting an earlier Secret's grant cannot take this one.
    let name = format!("route-acme-{}-{}", &secret.name[..secret.name.len().min(200)], &short_digest(&[&**uid])[..5]);
    let metadata = json!({"name": name, "ownerReferences": owned_by(secret, uid)});
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [secret.name], "verbs": ["get", "list", "watch"]});
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": "openshift-ingress", "name": "router"}],
    });
    let role = json!({"metadata": metadata, "rules": [rule]});
    [(Resource::ROLE, role), (Resource::ROLE_BINDING, binding)]
        .map(|(resource, fields)| (resource, resource.object(fields)))
}

//! The Secret that keeps a replaced pair which we did not make.

use serde_json::{Value, json};

use super::manifest::precondition_fields;
use super::pem::KeyPairPem;
use super::resource::{BACKUP_LABEL, Resource, TLS_LABEL};
use super::roles::resource_of;
use super::secret::{self, TLS_TYPE};
use crate::model::{ObjectKey, Preconditions, short_digest};

/// The same pair always gets the same name, so a repeated backup makes no second Secret.
pub fn name(from: &ObjectKey, pair: &KeyPairPem) -> String {
    let digest = short_digest(&[&*from.namespace, &pair.chain, &pair.key]);
    format!("{}-replaced-{}", from.name[..from.name.len().min(200)].trim_end_matches(['.', '-']), &digest[..10])
}

/// It has no owner, so that it outlives the object. Our TLS label brings it into the watch, which sees it expire.
pub fn manifest(from: &ObjectKey, pair: &KeyPairPem) -> Value {
    let fingerprint = pair.inspect().map_or_else(|_| "unusable".to_owned(), |certificate| certificate.fingerprint);

    let metadata = json!({
        "name": name(from, pair),
        "labels": {TLS_LABEL: "true", BACKUP_LABEL: fingerprint},
        "annotations": {"acme.openshift.io/replaced-in": format!("{} {from}", resource_of(from.role).kind)},
    });
    Resource::SECRET.object(json!({"metadata": metadata, "type": TLS_TYPE, "data": secret::data(Some(pair))}))
}

/// A merge patch. A TLS Secret must have both fields, so they stay, empty.
pub fn emptied(preconditions: &Preconditions) -> Value {
    let mut metadata = precondition_fields(preconditions);
    metadata["labels"] = json!({TLS_LABEL: null});
    json!({"metadata": metadata, "data": {secret::CERTIFICATE: "", secret::KEY: ""}})
}

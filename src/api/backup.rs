//! The Secret that keeps a replaced pair which we did not make.

use serde_json::{Value, json};

use super::kinds::resource_of;
use super::manifest::precondition_fields;
use super::pem::KeyPairPem;
use super::resource::{BACKUP_LABEL, Resource, TLS_LABEL};
use super::tls_data::{self, TLS_TYPE};
use crate::api::Manifest;
use crate::model::text::bounded;
use crate::model::{Backup, ObjectKey, Preconditions, Time, short_digest};

const REPLACED_IN: &str = "acme.openshift.io/replaced-in";
/// Set on a backup that was emptied and filled again.
const REPLACED_AT: &str = "acme.openshift.io/replaced-at";

pub fn read(manifest: &Manifest) -> Backup {
    let refilled = manifest.annotation(REPLACED_AT).and_then(|time| time.parse().ok());
    Backup {
        of: bounded(manifest.annotation(REPLACED_IN).unwrap_or(&manifest.metadata.name)),
        made: refilled.or(manifest.metadata.creation_timestamp).unwrap_or_default(),
    }
}

/// A merge patch that fills an emptied backup again.
pub fn refilled(from: &ObjectKey, pair: &KeyPairPem, emptied: &Manifest, now: Time) -> Value {
    let mut patch = manifest(from, pair);
    patch["metadata"]["resourceVersion"] = emptied.metadata.resource_version.as_str().into();
    patch["metadata"]["annotations"][REPLACED_AT] = now.whole_seconds().to_string().into();
    patch
}

/// The same pair always gets the same name, so a repeated backup makes no second Secret.
pub fn name(from: &ObjectKey, pair: &KeyPairPem) -> String {
    let digest = short_digest(&[&*from.namespace, &pair.chain, &pair.key]);
    format!("{}-replaced-{}", from.name[..from.name.len().min(200)].trim_end_matches(['.', '-']), &digest[..10])
}

/// The backup Secret. It has no owner, so that it outlives the object, and has our TLS label, so that we watch it.
pub fn manifest(from: &ObjectKey, pair: &KeyPairPem) -> Value {
    let fingerprint = pair.inspect().map_or_else(|_| "unusable".to_owned(), |certificate| certificate.fingerprint);

    let metadata = json!({
        "name": name(from, pair),
        "labels": {TLS_LABEL: "true", BACKUP_LABEL: fingerprint},
        "annotations": {REPLACED_IN: format!("{} {from}", resource_of(from.kind).kind)},
    });
    Resource::SECRET.object(json!({"metadata": metadata, "type": TLS_TYPE, "data": tls_data::data(Some(pair))}))
}

/// A merge patch that empties a backup. The two data keys stay, since a TLS Secret must have both.
pub fn emptied(preconditions: &Preconditions) -> Value {
    let mut metadata = precondition_fields(preconditions);
    metadata["labels"] = json!({TLS_LABEL: null});
    json!({"metadata": metadata, "data": {tls_data::CERTIFICATE: "", tls_data::KEY: ""}})
}

//! Taking a TLS Secret from cert-manager. Its data is never written.

use serde_json::{Value, json};

use super::moves::Stays;
use crate::api::pem::KeyCheck;
use crate::api::{Manifest, Owner, Resource, TLS_LABEL, secret, secret_options};
use crate::cli::migrate::survey::Survey;
use crate::cli::migrate::write::{Stage, Write, difference};
use crate::model::{Labels, SecretManager};

const LABEL: &str = "controller.cert-manager.io/fao";
/// Users set this one, for cert-manager's CA injector.
const INJECTION: &str = "cert-manager.io/allow-direct-injection";

pub fn is_marked(secret: &Manifest) -> bool {
    secret.annotation("cert-manager.io/certificate-name").is_some()
}

/// The writes that keep the Secret when its Certificate goes, and then make it ours.
/// `template` has the labels and annotations that were asked for, which are not the marks of another tool.
pub fn take(survey: &Survey, theirs: &Manifest, template: &Value) -> Result<Vec<Write>, Stays> {
    let before = &theirs.metadata;
    let mut after = theirs.clone();
    after.metadata.annotations.retain(|key, _| !key.starts_with("cert-manager.io/") || key == INJECTION);
    after.metadata.labels.remove(LABEL);
    after.metadata.labels.insert(TLS_LABEL.to_owned(), "true".to_owned());
    let metadata = |from: &Manifest, to: &Manifest| {
        let labels = difference(&from.metadata.labels, &to.metadata.labels);
        json!({"metadata": {"labels": labels, "annotations": difference(&from.metadata.annotations, &to.metadata.annotations)}})
    };
    let (mut release, mut back) = (metadata(theirs, &after), metadata(&after, theirs));
    let is_released = before.labels == after.metadata.labels && before.annotations == after.metadata.annotations;
    back["metadata"]["annotations"][secret_options::NOTE] = Value::Null;
    check_is_free(after, template)?;

    let mut writes = Vec::new();
    let is_protection = |owner: &&Owner| owner.kind == "Namespace";
    let others: Vec<_> =
        before.owner_references.iter().filter(|it| it.kind != "Certificate" && !is_protection(it)).collect();
    if theirs.owner("Certificate").is_some() && theirs.owner("Namespace").is_none() {
        let uid = survey.namespace_uids.get(&before.namespace);
        let uid = uid.ok_or("you may not read its Namespace, which must own the Secret while the Certificate goes")?;
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "name": before.namespace, "uid": uid});
        let all: Vec<_> = before.owner_references.iter().map(|it| json!(it)).chain([namespace.clone()]).collect();
        // The way back leaves the Certificate out: a new one has another UID, and cert-manager adds that itself.
        let [protect, back] =
            [json!(all), json!(others)].map(|owners| json!({"metadata": {"ownerReferences": owners}}));
        let add = json!([{"op": "add", "path": "/metadata/ownerReferences/-", "value": namespace}]);
        let command = format!("oc patch secret {} -n {} --type=json -p '{add}'", before.name, before.namespace);
        writes.push(Write {
            command: Some(command),
            ..Write::patch(Stage::Protect, Resource::SECRET, theirs, protect, back)
        });
    }
    let has_owners_to_drop = others.len() < before.owner_references.len();
    if has_owners_to_drop {
        release["metadata"]["ownerReferences"] = json!(others);
    }
    if has_owners_to_drop || !is_released {
        writes.push(Write::patch(Stage::Release, Resource::SECRET, theirs, release, back));
    }
    Ok(writes)
}

/// Fails if our controller would leave the released Secret alone.
fn check_is_free(mut released: Manifest, template: &Value) -> Result<(), Stays> {
    let drop_asked = |all: &mut Labels, field: &str| all.retain(|key, _| template[field].get(key).is_none());
    drop_asked(&mut released.metadata.labels, "labels");
    drop_asked(&mut released.metadata.annotations, "annotations");
    // The pair has no bearing on this, and is slow to parse.
    released.data.clear();
    match secret::read(&released, KeyCheck::PublicKeysOnly).manager {
        SecretManager::Other(why) | SecretManager::Unwritable(why) => {
            Err(format!("route-acme would leave Secret {} alone: {why}", released.metadata.name))
        }
        _ => Ok(()),
    }
}

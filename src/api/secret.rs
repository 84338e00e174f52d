//! The TLS Secrets that we keep for targets, and the routers' right to read one.

use arcstr::ArcStr;
use serde_json::{Value, json};

use super::pem::{self, KeyCheck, KeyPairPem};
use super::pool::{CERTIFICATES, shared};
pub use super::tls_data::{CERTIFICATE, KEY, TLS_TYPE, data};
use super::{BACKUP_LABEL, Manifest, Resource, TLS_LABEL, owned_by, precondition_fields, secret_marks, secret_options};
use crate::api::annotations::PREFIX;
use crate::api::{backup, secret_formats};
use crate::model::text::{bounded, printable};
use crate::model::{Added, KEYSTORE_KEY, Names, ObjectKey, Preconditions, SecretManager, TlsSecret, router_grant_name};

/// On a Secret that we took with `replace`: the fingerprint of the certificate that we wrote last.
const TAKEN: &str = "acme.openshift.io/taken";

pub fn read(manifest: &Manifest, key_check: KeyCheck) -> TlsSecret {
    let mut certificate = key_pair(manifest).and_then(|pair| pem::inspect(&pair.chain, &pair.key, key_check).ok());
    let has_excess = certificate.as_mut().is_some_and(|held| held.drop_excess_names(&Names::default()));
    let has_key = manifest.data.get(KEY).is_some_and(|key| !key.is_empty());
    let (fingerprint, written) = (certificate.as_ref().map(|held| &*held.fingerprint), manifest.annotation(TAKEN));
    let added = secret_options::added(manifest, fingerprint);
    let has_our_keystore = added.as_ref().is_some_and(|added| added.options.keystore_password_secret.is_some());
    TlsSecret {
        copies: secret_formats::copies(manifest, |key| has_our_keystore && key == KEYSTORE_KEY),
        preconditions: manifest.preconditions(),
        manager: match manager(manifest, added.as_ref(), fingerprint, has_key) {
            SecretManager::Nobody if has_excess => {
                SecretManager::Other("its certificate has more names than the limit of about 400".to_owned())
            }
            manager => manager,
        },
        has_key,
        taken: written.is_some(),
        holds_foreign_pair: has_key && written.is_some() && written != fingerprint,
        owner: manifest.owner("Route").map(|owner| shared(&bounded(&owner.uid))),
        added: added.map(Box::new),
        certificate: certificate.map(|found| CERTIFICATES.share(found)),
    }
}

fn manager(manifest: &Manifest, added: Option<&Added>, fingerprint: Option<&str>, has_key: bool) -> SecretManager {
    let managed_by = |tool: &str| SecretManager::Other(format!("{} manages it", printable(tool, 80)));
    let backed_up = manifest.label(BACKUP_LABEL);
    if manifest.secret_type != TLS_TYPE {
        SecretManager::Unwritable(format!("its type is not {TLS_TYPE}"))
    } else if manifest.immutable == true {
        SecretManager::Unwritable("it is immutable".to_owned())
    } else if let Some(tool) = secret_marks::writer_of_content(manifest, added.map(|added| &*added.options)) {
        managed_by(tool)
    } else if has_key && backed_up.is_some_and(|kept| fingerprint.is_none_or(|held| held == kept)) {
        SecretManager::Backup(Box::new(backup::read(manifest)))
    } else if manifest.label(TLS_LABEL) == Some("true") && backed_up.is_none() {
        SecretManager::Us
    } else {
        secret_marks::deployer(manifest).map_or(SecretManager::Nobody, managed_by)
    }
}

pub fn key_pair(manifest: &Manifest) -> Option<KeyPairPem> {
    Some(KeyPairPem { chain: pem::clean_chain(&manifest.secret_text(CERTIFICATE)?)?, key: manifest.secret_text(KEY)? })
}

/// The Secret's chain and key exactly as they were written, whether or not they parse.
pub fn raw_pair(manifest: &Manifest) -> Option<KeyPairPem> {
    Some(KeyPairPem { chain: manifest.secret_text(CERTIFICATE).unwrap_or_default(), key: manifest.secret_text(KEY)? })
}

/// The whole Secret if there are no preconditions; otherwise a merge patch. `taken` is the pair's fingerprint if the
/// Secret was someone else's.
pub fn write(
    key: &ObjectKey,
    preconditions: Option<&Preconditions>,
    pair: &KeyPairPem,
    owner: Option<&(ObjectKey, ArcStr)>,
    taken: Option<&str>,
) -> Value {
    let mut metadata = preconditions.map_or_else(|| json!({"name": key.name}), precondition_fields);
    metadata["labels"] = json!({TLS_LABEL: "true"});
    // Changing a Secret's owners takes the right to delete it. So an owner is set only at creation, and is removed
    // only if the Secret must outlive its target. A Secret that we took keeps its owners.
    if let Some(fingerprint) = taken {
        metadata["annotations"] = json!({TAKEN: fingerprint});
    } else if preconditions.is_none() || owner.is_none() {
        metadata["ownerReferences"] = owner.map_or(Value::Null, |(owner, uid)| owned_by(owner, uid));
    }
    Resource::SECRET.object(json!({"metadata": metadata, "type": TLS_TYPE, "data": data(Some(pair))}))
}

/// An empty Secret of ours. OpenShift deletes an Ingress's Routes for as long as its Secret is missing.
pub fn placeholder(key: &ObjectKey) -> Value {
    write(key, None, &KeyPairPem { chain: String::new(), key: String::new() }, None, None)
}

/// A merge patch that restores the Secret's data, and our annotations, to what they were in `earlier`.
pub fn put_back(earlier: &Manifest, now: &Manifest) -> Value {
    let mut patch = json!({"metadata": precondition_fields(&now.preconditions())});
    for key in now.data.keys() {
        patch["data"][key] = earlier.data.get(key).cloned().into();
    }
    for key in now.metadata.annotations.keys().filter(|key| key.starts_with(PREFIX)) {
        patch["metadata"]["annotations"][key] = earlier.annotation(key).into();
    }
    patch
}

/// A Role on this one Secret and its binding to the routers. Both go when the Secret does.
pub fn router_grant(secret: &ObjectKey, uid: &ArcStr) -> [(Resource, Value); 2] {
    let name = router_grant_name(secret, uid);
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

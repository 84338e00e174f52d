//! Gateways that name Secrets in other namespaces. The cache holds only as much of each as ReferenceGrants allow.

use std::sync::Arc;

use arcstr::ArcStr;

use super::objects::Cache;
use crate::model::{Change, Kind, Object, ObjectKey, SecretPermission};

/// Cuts a Gateway down to what ReferenceGrants allow, before the store takes the change.
/// The whole Gateway is kept aside, to be judged again when a grant changes.
pub fn restrict(cache: &mut Cache, change: &mut Change) {
    cache.unrestricted.remove(&change.key);
    let Some(Object::Target(target)) = &mut change.object else { return };
    if target.secrets_needing_grants().next().is_some() {
        cache.unrestricted.insert(change.key.clone(), target.clone());
        Arc::make_mut(target).restrict(|secret| permission(cache, &change.key, secret));
    }
}

/// The Gateways that name a Secret in this namespace, as they were before [`restrict`].
pub fn depending_on(cache: &Cache, namespace: &ArcStr) -> Vec<Change> {
    let gateways = cache.unrestricted.values();
    let concerned = gateways.filter(|it| it.secrets_needing_grants().any(|secret| secret.namespace == *namespace));
    concerned
        .map(|it| Change {
            key: it.key.clone(),
            version: it.preconditions.version,
            object: Some(Object::Target(it.clone())),
        })
        .collect()
}

fn permission(cache: &Cache, gateway: &ObjectKey, secret: &ObjectKey) -> SecretPermission {
    let grants =
        cache.store.range(Kind::ReferenceGrant, Some(&secret.namespace)).filter_map(|(_, object)| match object {
            Object::ReferenceGrant(grant) => Some(&**grant),
            _ => None,
        });
    SecretPermission::by(grants, gateway, secret)
}

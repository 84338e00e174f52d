//! Reading a ReferenceGrant.

use super::annotations::{ALLOW_WRITE, is_true};
use super::{Manifest, items, text};
use crate::model::Grant;
use crate::model::text::bounded;

const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// Reads a grant from Gateways to Secrets, and returns None for any other. The API allows 16 entries in each list.
pub fn read(manifest: &Manifest) -> Option<Grant> {
    let values = |list: &str, group: &str, kind: &str, field: &str| -> Vec<String> {
        let entries = items(&manifest.spec[list]).iter().take(16);
        entries
            .filter(|it| text(&it["group"]) == group && it["kind"] == kind)
            .map(|it| bounded(text(&it[field])))
            .collect()
    };
    let grant = Grant {
        namespace: manifest.metadata.namespace.clone(),
        from_namespaces: values("from", GATEWAY_GROUP, "Gateway", "namespace"),
        secrets: values("to", "", "Secret", "name"),
        allows_write: is_true(manifest, ALLOW_WRITE),
    };
    (!grant.from_namespaces.is_empty() && !grant.secrets.is_empty()).then_some(grant)
}

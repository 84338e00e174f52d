//! A limit on the reconciling that one namespace gets in one poll. All namespaces share one thread, and a
//! reconcile takes longer the more objects share a host or a Secret, which is for the tenant to choose.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::cache::Cache;
use crate::engine::key::ReconcileKey;

/// In objects read from the cache: some milliseconds' worth, and thousands of ordinary reconciles.
const QUOTA: usize = 20_000;

#[derive(Default)]
pub struct FairnessQuota(HashMap<Arc<str>, usize>);

impl FairnessQuota {
    /// Charges the reconcile to its namespace. Returns false, and charges nothing, if the quota is used up.
    pub fn try_charge(&mut self, cache: &Cache, key: &ReconcileKey) -> bool {
        let (spent, index) = (self.0.entry(key.namespace()).or_default(), &cache.index);
        let allowed = *spent < QUOTA;
        if allowed {
            *spent += match key {
                ReconcileKey::Certificate(key) => index.count_related(key) + cache.issuers_for(&key.namespace).len(),
                ReconcileKey::Target(key) => index.wanted_by(key).iter().map(|key| index.count_related(key)).sum(),
                ReconcileKey::Issuer(_) => index.rate_limited.len(),
                ReconcileKey::Backend(_) | ReconcileKey::Sweep(_) | ReconcileKey::Router(_) => 1,
            };
        }
        allowed
    }
}

//! The one [`Decoder`] that the watches and the writes share, and its [`ClusterFacts`].

use std::sync::Arc;

use kube::api::ListParams;
use tokio::sync::watch;

use super::{ApiResult, Cluster};
use crate::api::cluster_facts::{self, ClusterFacts};
use crate::api::{Decoder, INGRESS_OPERATOR_NAMESPACE, Manifest, Resource, grant, resource_of};
use crate::model::{Grant, Kind};

#[derive(Clone)]
pub struct SharedDecoder(watch::Sender<Arc<Decoder>>);

impl SharedDecoder {
    pub fn new(decoder: Decoder) -> Self {
        Self(watch::Sender::new(Arc::new(decoder)))
    }

    pub fn get(&self) -> Arc<Decoder> {
        self.0.borrow().clone()
    }

    pub fn edit_facts(&self, edit: impl FnOnce(&mut ClusterFacts)) {
        self.0.send_if_modified(|decoder| {
            let mut facts = decoder.facts.clone();
            edit(&mut facts);
            let has_changed = facts != decoder.facts;
            if has_changed {
                Arc::make_mut(decoder).facts = facts;
            }
            has_changed
        });
    }

    /// Waits until the facts that come from objects of these kinds differ from `known`.
    pub(super) async fn facts_differ(&self, kinds: &[Kind], known: &ClusterFacts) {
        let differ = |facts: &ClusterFacts| kinds.iter().any(|kind| known.with_part_of(*kind, facts) != *known);
        _ = self.0.subscribe().wait_for(|decoder| differ(&decoder.facts)).await;
    }
}

impl Cluster {
    /// Adds the facts that targets of this kind need, if the user may read them. Commands use this in place of watches.
    pub async fn load_facts(&self, facts: &mut ClusterFacts, kind: Kind, namespace: &str) {
        for &kind in cluster_facts::needed_by(kind) {
            let collection =
                self.at(resource_of(kind), if kind == Kind::RouterDomain { INGRESS_OPERATOR_NAMESPACE } else { "" });
            let manifests = match kind {
                Kind::Namespace if !namespace.is_empty() => collection.get(namespace).await.map(|found| vec![found]),
                _ => collection.list::<Manifest>(&ListParams::default()).await,
            };
            manifests.unwrap_or_default().iter().for_each(|manifest| facts.note(kind, manifest, true));
        }
    }

    /// Lists the ReferenceGrants in one namespace or, if that is empty, in all.
    pub async fn grants(&self, namespace: &str) -> ApiResult<Vec<Grant>> {
        let grants = self.at(Resource::REFERENCE_GRANT, namespace);
        grants.list_with(&ListParams::default(), |manifest| grant::read(&manifest)).await
    }
}

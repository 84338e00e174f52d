//! The one [`Reader`] that the watches and the writes share, and its [`ClusterFacts`].

use std::sync::Arc;

use kube::api::ListParams;
use tokio::sync::watch;

use super::{ApiResult, Cluster};
use crate::api::cluster_facts::{self, ClusterFacts};
use crate::api::{Manifest, Reader, Resource, grant, resource_of};
use crate::model::{Grant, Role};

#[derive(Clone)]
pub struct SharedReader(watch::Sender<Arc<Reader>>);

impl SharedReader {
    pub fn new(reader: Reader) -> Self {
        Self(watch::Sender::new(Arc::new(reader)))
    }

    pub fn get(&self) -> Arc<Reader> {
        self.0.borrow().clone()
    }

    pub fn edit_facts(&self, edit: impl FnOnce(&mut ClusterFacts)) {
        self.0.send_if_modified(|reader| {
            let mut facts = reader.facts.clone();
            edit(&mut facts);
            let has_changed = facts != reader.facts;
            if has_changed {
                Arc::make_mut(reader).facts = facts;
            }
            has_changed
        });
    }

    /// Waits until the facts that objects of `role` give are no longer as in `known`. With no role, it waits for ever.
    pub(super) async fn facts_differ(&self, role: Option<Role>, known: &ClusterFacts) {
        let Some(role) = role else { return std::future::pending().await };
        _ = self.0.subscribe().wait_for(|reader| known.with_part_of(role, &reader.facts) != *known).await;
    }
}

impl Cluster {
    /// For a command, which has no watches: adds the facts that targets of this role need, if the user may read them.
    pub async fn load_facts(&self, facts: &mut ClusterFacts, role: Role, namespace: &str) {
        let Some(role) = cluster_facts::needed_by(role) else { return };
        let collection = self.at(resource_of(role), "");
        let manifests = match role {
            Role::Namespace if !namespace.is_empty() => collection.get(namespace).await.map(|found| vec![found]),
            _ => collection.list::<Manifest>(&ListParams::default()).await,
        };
        manifests.unwrap_or_default().iter().for_each(|manifest| facts.note(role, manifest, true));
    }

    /// In one namespace or, if that is empty, in all.
    pub async fn grants(&self, namespace: &str) -> ApiResult<Vec<Grant>> {
        let grants = self.at(Resource::REFERENCE_GRANT, namespace);
        grants.list_with(&ListParams::default(), |manifest| grant::read(&manifest)).await
    }
}

//! Keeping the reader's related objects current, and telling the watches of the targets that depend on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use crate::api::{Manifest, Reader, related, resource_of};
use crate::model::{Role, Source, seconds};

/// For each related role, how many of its watches have yet to list. Each change is announced through it too.
#[derive(Clone, Default)]
pub struct Dependencies(Arc<BTreeMap<Role, watch::Sender<usize>>>);

impl Dependencies {
    pub fn new<'a>(sources: impl Iterator<Item = &'a Source>) -> Self {
        let mut counts = BTreeMap::<Role, usize>::new();
        sources
            .filter(|source| related::is_related(source.role))
            .for_each(|source| *counts.entry(source.role).or_default() += 1);
        Self(Arc::new(counts.into_iter().map(|(role, count)| (role, watch::Sender::new(count))).collect()))
    }

    /// For when a watch has listed for the first time, or has found that it cannot.
    pub fn note_first_list(&self, role: Role) {
        self.0.get(&role).inspect(|sender| sender.send_modify(|unlisted| *unlisted -= 1));
    }

    pub fn note_change(&self, role: Role) {
        self.0.get(&role).inspect(|sender| sender.send_modify(|_| ()));
    }

    /// Waits until targets of this role can be read.
    pub async fn subscribe(&self, role: Role) -> Changes {
        let mut receiver =
            related::needed_by(role).and_then(|needed| self.0.get(&needed)).map(watch::Sender::subscribe);
        if let Some(receiver) = &mut receiver {
            _ = receiver.wait_for(|unlisted| *unlisted == 0).await;
        }
        Changes(receiver)
    }
}

pub struct Changes(Option<watch::Receiver<usize>>);

impl Changes {
    /// Ends when the targets must be read again. Changes that come together cost one list.
    pub async fn next(&mut self) {
        let Some(receiver) = &mut self.0 else { return std::future::pending().await };
        _ = receiver.changed().await;
        receiver.mark_changed();
        tokio::time::sleep(seconds(1)).await;
        receiver.mark_unchanged();
    }
}

impl super::Cluster {
    /// For a command that has no watches. What the user may not read is left out.
    pub async fn load_related(&self, reader: &Reader, role: Role, namespace: &str) {
        let Some(role) = related::needed_by(role) else { return };
        let collection = self.at(resource_of(role), "");
        let manifests = match role {
            Role::Namespace if !namespace.is_empty() => collection.get(namespace).await.map(|found| vec![found]),
            _ => collection.list::<Manifest>(&Default::default()).await,
        };
        for manifest in manifests.unwrap_or_default() {
            reader.related.write().set(manifest.key(role), Some(&manifest));
        }
    }
}

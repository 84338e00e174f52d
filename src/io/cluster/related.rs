//! Keeping the reader's related objects current, and telling the watches of the targets that depend on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::watch;

use crate::api::related::{self, Dependents};
use crate::api::{Manifest, Reader, resource_of};
use crate::model::{Role, Source};

#[derive(Clone, Default)]
pub struct Dependencies {
    /// For each related role, how many of its watches have yet to list.
    unlisted: Arc<BTreeMap<Role, watch::Sender<usize>>>,
    /// For each watch that depends on such a role, what it has yet to read again.
    outdated: Arc<BTreeMap<Source, watch::Sender<BTreeSet<Dependents>>>>,
}

impl Dependencies {
    pub fn new<'a>(sources: impl Iterator<Item = &'a Source>) -> Self {
        let (mut unlisted, mut outdated) = (BTreeMap::<Role, watch::Sender<usize>>::new(), BTreeMap::new());
        for source in sources {
            if related::is_related(source.role) {
                unlisted.entry(source.role).or_default().send_modify(|count| *count += 1);
            } else if related::needed_by(source.role).is_some() {
                outdated.insert(source.clone(), watch::Sender::default());
            }
        }
        Self { unlisted: Arc::new(unlisted), outdated: Arc::new(outdated) }
    }

    /// For when a watch has listed for the first time, or has found that it cannot.
    pub fn note_first_list(&self, role: Role) {
        self.unlisted.get(&role).inspect(|sender| sender.send_modify(|count| *count -= 1));
    }

    /// Waits until targets of this role can be read.
    pub async fn wait_until_readable(&self, role: Role) {
        if let Some(sender) = related::needed_by(role).and_then(|needed| self.unlisted.get(&needed)) {
            _ = sender.subscribe().wait_for(|count| *count == 0).await;
        }
    }

    /// For a change of objects of the related `role`.
    pub fn note_change(&self, role: Role, concerned: &BTreeSet<Dependents>) {
        for (source, sender) in self.outdated.iter().filter(|(source, _)| related::needed_by(source.role) == Some(role))
        {
            let covered = concerned.iter().filter(|dependents| source.covers(&dependents.namespace));
            covered.for_each(|dependents| sender.send_modify(|outdated| _ = outdated.insert(dependents.clone())));
        }
    }

    /// Waits until this watch has something to read again.
    pub async fn take_outdated(&self, source: &Source) -> Dependents {
        let Some(sender) = self.outdated.get(source) else { return std::future::pending().await };
        let (mut additions, mut first) = (sender.subscribe(), None);
        loop {
            sender.send_if_modified(|outdated| {
                first = outdated.pop_first();
                false
            });
            match first.take() {
                Some(first) => return first,
                None => _ = additions.changed().await,
            }
        }
    }

    /// For a watch that is about to list, and so to read everything.
    pub fn clear_outdated(&self, source: &Source) {
        self.outdated.get(source).inspect(|sender| sender.send_modify(BTreeSet::clear));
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

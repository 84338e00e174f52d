//! Naming the backups that still hold a leaked key. They are the user's to delete, since we never destroy such a key.

use std::collections::BTreeSet;

use super::client::Subject;
use super::following::Ask;
use super::output::{self, safe, say};
use crate::api::{BACKUP_LABEL, Resource, pem, secret};
use crate::io::cluster::{Cluster, pair_in};
use crate::model::Kind;

pub async fn name_backups<'a>(
    cluster: &Cluster,
    asked: impl IntoIterator<Item = (&'a Subject, &'a Ask)>,
) -> anyhow::Result<()> {
    let (mut namespaces, mut serials, mut keys) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for (subject, ask) in asked {
        // A backup goes beside the record if its own namespace has no room.
        let install = subject.status.as_ref().and_then(|status| status.install.as_deref());
        namespaces.extend(install.into_iter().chain([&*subject.manifest.metadata.namespace]));
        serials.extend(&ask.revoke);
        let inline = pair_in(Kind::Target(subject.kind), &subject.manifest).and_then(|pair| pem::leaf(&pair.chain));
        keys.extend(inline.filter(|held| ask.revoke.contains(&held.serial)).map(|held| held.key_id));
    }
    let mut backups = Vec::new();
    for namespace in namespaces {
        let found = match cluster.at(Resource::SECRET, namespace).labelled(BACKUP_LABEL).await {
            Err(error) if error.is_forbidden() => continue,
            found => found?,
        };
        backups
            .extend(found.into_iter().filter_map(|it| Some((pem::leaf(&secret::key_pair(&it)?.chain)?, it.metadata))));
    }
    keys.extend(backups.iter().filter(|(held, _)| serials.contains(&held.serial)).map(|(held, _)| held.key_id));
    for (_, backup) in backups.iter().filter(|(held, _)| keys.contains(&held.key_id)) {
        let command = format!("oc delete secret {} -n {}", backup.name, backup.namespace);
        say(&format!("{} To delete it: {}", output::pending("A backup holds a leaked key."), safe(&command)))?;
    }
    Ok(())
}

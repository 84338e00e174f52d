//! Naming what still holds a leaked key after its replacement. We never destroy a backup, and never write to an object
//! that does not ask for a certificate, so those are the user's to deal with.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;

use super::client::{self, Subject};
use super::following::Ask;
use super::output::{self, safe, say};
use crate::api::{BACKUP_LABEL, Manifest, TLS_LABEL, pem, resource_of, status, targets};
use crate::io::cluster::{Cluster, pair_in};
use crate::model::{Certificate, Kind, ObjectKey, TargetKind};

/// How many namespaces are searched side by side.
const AT_ONCE: usize = 8;

struct Holder {
    key: ObjectKey,
    held: Certificate,
    is_backup: bool,
    /// A copy of one of our Secrets has our label too, and nothing renews it.
    has_our_label: bool,
}

/// Returns whether anything but a backup holds one of the keys.
pub async fn name_holders<'a>(
    cluster: &Cluster,
    asked: impl IntoIterator<Item = (&'a Subject, &'a Ask)>,
) -> anyhow::Result<bool> {
    let (mut namespaces, mut serials, mut keys) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut renewed = BTreeSet::new();
    for (subject, ask) in asked {
        // A backup goes beside the record if its own namespace has no room.
        let install = subject.status.as_ref().and_then(|status| status.install.as_deref());
        namespaces.extend(install.into_iter().chain([&*subject.manifest.metadata.namespace]));
        serials.extend(&ask.revoke);
        renewed.extend(secrets_of(subject));
        let inline = pair_in(Kind::Target(subject.kind), &subject.manifest).and_then(|pair| pem::leaf(&pair.chain));
        keys.extend(inline.filter(|held| ask.revoke.contains(&held.serial)).map(|held| held.key_id));
    }
    let by_namespace = stream::iter(namespaces).map(|namespace| candidates(cluster, namespace)).buffered(AT_ONCE);
    let mut holders = by_namespace.try_concat().await?;
    keys.extend(holders.iter().filter(|it| serials.contains(&it.held.serial)).map(|it| it.held.key_id));
    holders.retain(|it| keys.contains(&it.held.key_id));
    let labelled = holders.iter().filter(|it| it.has_our_label && !it.is_backup);
    for namespace in BTreeSet::from_iter(labelled.map(|it| it.key.namespace.clone())) {
        renewed.extend(client::subjects(cluster, &namespace, None).await?.iter().flat_map(secrets_of));
    }
    holders.retain(|it| !renewed.contains(&it.key));
    for Holder { key, is_backup, .. } in &holders {
        say(&if *is_backup {
            let command = format!("oc delete secret {} -n {}", key.name, key.namespace);
            format!("{} To delete it: {}", output::pending("A backup holds a leaked key."), safe(&command))
        } else {
            let kind = resource_of(key.kind).kind;
            let text = format!(
                "{kind} {key} holds a leaked key, and asks for no certificate. Replace its pair, or annotate it."
            );
            format!("  {} {}", output::bad("✗"), safe(&text))
        })?;
    }
    Ok(holders.iter().any(|it| !it.is_backup))
}

/// The Secrets that the controller renews for this object.
fn secrets_of(subject: &Subject) -> Vec<ObjectKey> {
    let managed = subject.target().filter(|target| target.managed);
    managed.iter().flat_map(|target| &target.wants).filter_map(|want| want.secret.clone()).collect()
}

/// The TLS Secrets, and the Routes whose pairs the controller does not replace.
async fn candidates(cluster: &Cluster, namespace: &str) -> anyhow::Result<Vec<Holder>> {
    let mut holders = Vec::new();
    let secrets = ListParams::default().fields("type=kubernetes.io/tls");
    for (kind, selection) in [(Kind::TlsSecret, secrets), (Kind::ROUTE, ListParams::default())] {
        let holder = |it: Manifest| {
            let is_backup = it.label(BACKUP_LABEL).is_some();
            let is_renewed = status::read(&it).is_some_and(|status| status.install.is_some())
                || (kind == Kind::ROUTE && targets::adapter(TargetKind::Route).generated_from(&it).is_some());
            let pair = (is_backup || !is_renewed).then(|| pair_in(kind, &it))??;
            Some(Holder {
                key: it.key(kind),
                held: pem::leaf(&pair.chain)?,
                is_backup,
                has_our_label: it.label(TLS_LABEL).is_some(),
            })
        };
        match cluster.at(resource_of(kind), namespace).list_with(&selection, holder).await {
            Err(error) if error.is_forbidden() || error.is_not_found() => {}
            found => holders.extend(found?),
        }
    }
    Ok(holders)
}

//! The pairs that targets and Secrets hold: reading one, backing it up, and finding who else holds a certificate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use arcstr::ArcStr;
use kube::api::ListParams;

use super::ClusterIo;
use crate::api::pem::{self, KeyPairPem};
use crate::api::{BACKUP_LABEL, Manifest, backup, resource_of, secret, targets};
use crate::io::now;
use crate::model::{Diagnostic, Failure, Kind, ObjectKey, Outcome, Preconditions, Reason, Reply, TargetKind, seconds};

/// When a namespace was listed, and an object in it that holds each serial number.
pub(super) type Holders = (Instant, Arc<BTreeMap<String, ObjectKey>>);

impl ClusterIo {
    /// The pair in a target or a Secret, which must still be the one with this fingerprint.
    pub async fn held_pair(&self, place: &ObjectKey, fingerprint: &str) -> Result<KeyPairPem, Failure> {
        let found = self.at(place).find(&place.name).await?;
        let pair = found.as_ref().and_then(|found| pair_in(place.kind, found));
        pair.filter(|pair| pair.inspect().is_ok_and(|leaf| leaf.fingerprint == fingerprint))
            .ok_or_else(|| self.stale_from(place, found.as_ref()))
    }

    pub(super) async fn back_up(&self, from: &ObjectKey, preconditions: &Preconditions, into: &str) -> Outcome {
        let original = match self.at(from).find(&from.name).await? {
            Some(manifest) if manifest.preconditions() == *preconditions => manifest,
            found => return Err(self.stale_from(from, found.as_ref())),
        };
        let pair = match from.kind.target_kind() {
            Some(kind) => targets::adapter(kind).raw_pair(&original),
            None => secret::raw_pair(&original),
        };
        let cause = format!("The key in {from} is not text");
        let pair =
            pair.ok_or_else(|| Diagnostic::new(Reason::Conflict, cause, "Save it elsewhere, and remove it there"))?;
        let key = ObjectKey::new(Kind::TlsSecret, into, backup::name(from, &pair));
        let written = match self.at(&key).create(&backup::manifest(from, &pair)).await {
            Err(error) if error.is_conflict() => match self.at(&key).get::<Manifest>(&key.name).await? {
                found if found.label(BACKUP_LABEL).is_some() && found.data.values().all(String::is_empty) => {
                    self.at(&key).patch(&key.name, &backup::refilled(from, &pair, &found, now())).await?
                }
                found => found,
            },
            created => created?,
        };
        if secret::raw_pair(&written).is_none_or(|kept| kept.key != pair.key) {
            let cause = format!("Secret {key} does not hold the key that was copied to it");
            return Err(Diagnostic::new(
                Reason::Conflict,
                cause,
                "Delete that Secret, and check for a webhook that changes it",
            )
            .into());
        }
        Ok(Reply::BackedUp(key))
    }

    /// Lists live, since no watch shows what unannotated objects hold. One list serves a namespace for a few seconds.
    pub(super) async fn find_holder(&self, namespace: ArcStr, serial: &str) -> Outcome {
        if let Some((_, holders)) = self.holders.find(&namespace).filter(|(at, _)| at.elapsed() < seconds(5)) {
            return Ok(Reply::Sibling(holders.get(serial).cloned()));
        }
        let mut holders = BTreeMap::new();
        let secrets = ListParams::default().fields("type=kubernetes.io/tls").labels(&format!("!{BACKUP_LABEL}"));
        for (kind, selection) in [(Kind::TlsSecret, secrets), (Kind::ROUTE, ListParams::default())] {
            let held =
                |manifest: Manifest| Some((pem::leaf(&pair_in(kind, &manifest)?.chain)?.serial, manifest.key(kind)));
            match self.cluster.at(resource_of(kind), &namespace).list_with(&selection, held).await {
                Err(error) if error.is_not_found() => {}
                found => holders.extend(found?),
            }
        }
        let found = holders.get(serial).cloned();
        self.holders.keep(namespace, (Instant::now(), Arc::new(holders)));
        Ok(Reply::Sibling(found))
    }

    pub(super) async fn find_sibling(&self, target: &ObjectKey, host: &str, fingerprint: &str) -> Outcome {
        if target.namespace.is_empty() {
            return Ok(Reply::Sibling(None));
        }
        // Only a Route holds a certificate itself. OpenShift also makes one for each Ingress.
        let (kind, adapter) = (Kind::ROUTE, targets::adapter(TargetKind::Route));
        let holds_it = |manifest: Manifest| {
            let has_host = adapter.hosts(&manifest).iter().any(|own| own.eq_ignore_ascii_case(host));
            let chain = pem::certificates(&adapter.key_pair(&manifest).filter(|_| has_host)?.chain)?;
            let sibling = match adapter.generated_from(&manifest) {
                Some((kind, name)) => ObjectKey::new(Kind::Target(kind), target.namespace.clone(), name),
                None => manifest.key(kind),
            };
            (pem::presented(&chain[0])?.certificate.fingerprint == fingerprint && sibling != *target).then_some(sibling)
        };
        let found =
            self.cluster.at(adapter.resource(), &target.namespace).list_with(&ListParams::default(), holds_it).await?;
        Ok(Reply::Sibling(found.into_iter().next()))
    }
}

/// The pair in a target or a Secret.
pub fn pair_in(kind: Kind, manifest: &Manifest) -> Option<KeyPairPem> {
    match kind.target_kind() {
        Some(kind) => targets::adapter(kind).key_pair(manifest),
        None => secret::key_pair(manifest),
    }
}

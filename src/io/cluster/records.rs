//! Writing records, and fetching the keys in them.

use std::sync::Arc;

use super::ClusterIo;
use crate::api::pem::KeyPairPem;
use crate::api::record::{self, Keys};
use crate::api::{Manifest, record_size, secret};
use crate::model::{Diagnostic, Failure, KeyChange, ObjectKey, Outcome, Preconditions, Reason, Record, Stored};

/// A larger record is read again each time, and not kept in memory.
const MAX_RECENT: usize = 16 * 1024;

fn damaged(key: &ObjectKey, what: &str) -> Failure {
    let cause = format!("The record {key} {what}");
    Diagnostic::new(Reason::CertificateRejected, cause, "Delete that Secret: served certificates are adopted again")
        .into()
}

impl ClusterIo {
    /// The record's Secret in exactly the state that was planned from.
    async fn record_secret(&self, key: &ObjectKey, preconditions: &Preconditions) -> Result<Arc<Manifest>, Failure> {
        if let Some(manifest) =
            self.recent_records.find(&preconditions.uid).filter(|manifest| manifest.version() == preconditions.version)
        {
            return Ok(manifest);
        }
        match self.at(key).find(&key.name).await? {
            Some(manifest) if manifest.preconditions() == *preconditions => Ok(Arc::new(manifest)),
            found => Err(self.stale_from(key, found.as_ref())),
        }
    }

    pub async fn key_pair(&self, from: &Stored) -> Result<KeyPairPem, Failure> {
        let pair = secret::key_pair(&*self.record_secret(&from.record, &from.preconditions).await?);
        let is_the_one = |pair: &KeyPairPem| pair.inspect().is_ok_and(|leaf| leaf.fingerprint == from.fingerprint);
        pair.filter(is_the_one).ok_or_else(|| damaged(&from.record, "does not hold the certificate that it describes"))
    }

    pub async fn pair_to_revoke(
        &self,
        key: &ObjectKey,
        preconditions: &Preconditions,
        serial: &str,
    ) -> Result<KeyPairPem, Failure> {
        let pair = record::pair_to_revoke(&*self.record_secret(key, preconditions).await?, serial);
        pair.ok_or_else(|| damaged(key, "has lost the certificate that is to be revoked"))
    }

    /// The record, and the key for its order.
    pub async fn next_key(&self, key: &ObjectKey, preconditions: &Preconditions) -> Result<(Record, String), Failure> {
        let manifest = self.record_secret(key, preconditions).await?;
        record::read(&manifest)
            .content
            .ok()
            .zip(record::next_key(&manifest))
            .ok_or_else(|| damaged(key, "has lost the key for its order"))
    }

    pub(super) async fn write_record(
        &self,
        key: &ObjectKey,
        preconditions: Option<&Preconditions>,
        content: &Record,
        change: KeyChange,
    ) -> Outcome {
        let superseded = match (&change, preconditions) {
            (KeyChange::Promote(_) | KeyChange::Adopt(_) | KeyChange::Erase, Some(preconditions)) => {
                let is_kept = |serial: &str| content.superseded.iter().any(|it| *it.serial == *serial);
                Some(record::certificates(&*self.record_secret(key, preconditions).await?, is_kept))
            }
            _ => None,
        };
        let keys = match (change, preconditions) {
            (KeyChange::MakeNext(algorithm), _) => {
                Keys { next: Some(Some(crate::io::keys::generate(algorithm).await?)), ..Keys::default() }
            }
            (KeyChange::Promote(chain), Some(preconditions)) => {
                let pair = KeyPairPem { chain: chain.to_string(), key: self.next_key(key, preconditions).await?.1 };
                pair.inspect().map_err(|why| damaged(key, &format!("was given a certificate that {why}")))?;
                Keys { current: Some(Some(pair)), next: Some(None), ..Keys::default() }
            }
            (KeyChange::Adopt(from), _) => Keys {
                current: Some(Some(
                    self.held_pair(&from, content.current.as_ref().map_or("", |it| &it.certificate.fingerprint))
                        .await?,
                )),
                ..Keys::default()
            },
            (KeyChange::Erase, _) => Keys { current: Some(None), next: Some(None), ..Keys::default() },
            (KeyChange::KeepForRevocation { serial, held: Some((place, fingerprint)) }, _) => {
                Keys { revoking: Some((serial, Some(self.held_pair(&place, &fingerprint).await?))), ..Keys::default() }
            }
            (KeyChange::KeepForRevocation { serial, held: None }, Some(preconditions)) => {
                let stored = self.record_secret(key, preconditions).await?;
                let is_current = content.current.as_ref().is_some_and(|it| it.certificate.serial == serial);
                let pair = KeyPairPem {
                    chain: record::certificates(&stored, |own| own == serial),
                    key: secret::key_pair(&stored).filter(|_| is_current).map(|pair| pair.key).unwrap_or_default(),
                };
                Keys { revoking: Some((serial, Some(pair))), ..Keys::default() }
            }
            (KeyChange::DropRevoked(serial), _) => Keys { revoking: Some((serial, None)), ..Keys::default() },
            (KeyChange::Keep | KeyChange::Promote(_) | KeyChange::KeepForRevocation { .. }, _) => Keys::default(),
        };
        let body = record::write(key, preconditions, &*record_size::fit(content)?, Keys { superseded, ..keys });
        let written = self.create_or_patch(key, preconditions, &body).await;
        if let Ok(manifest) = &written
            && manifest.metadata.annotations.values().all(|text| text.len() <= MAX_RECENT)
        {
            self.recent_records.keep(manifest.preconditions().uid, Arc::new(manifest.clone()));
        }
        self.wrote(key, written, Reason::ClusterError).await
    }
}

//! Writing a certificate or a status to a user's target.

use arcstr::ArcStr;
use serde_json::{Value, json};

use super::{ClusterIo, pair_in};
use crate::api::annotations::{DELIVERY, invalid};
use crate::api::targets::{self, TargetAdapter, TlsSource};
use crate::api::{Manifest, status};
use crate::io::cluster::ApiError;
use crate::io::now;
use crate::model::{
    Delivery, Diagnostic, Failure, Kind, ObjectKey, Outcome, Preconditions, Reason, StatusChange, Target, TlsChange,
};

/// The most bytes of one object that are kept for an undo. Any real chain with its key is several times smaller.
pub(super) const MAX_KEPT: usize = 32 * 1024;

/// The TLS fields to keep for an undo. Huge ones are kept as empty, since a tenant could fill our memory with them.
fn worth_keeping(tls: &Value) -> Value {
    if tls.to_string().len() <= MAX_KEPT { tls.clone() } else { json!({}) }
}

/// Whether the target holds a sound pair with this fingerprint.
fn holds(kind: Kind, manifest: &Manifest, fingerprint: &str) -> bool {
    pair_in(kind, manifest).is_some_and(|pair| pair.inspect().is_ok_and(|leaf| leaf.fingerprint == fingerprint))
}

fn is_switched(target: &Target, secrets: &[ArcStr]) -> bool {
    let linked = target.wants.iter().filter(|want| want.delivery == Delivery::Cluster { linked: true });
    secrets.iter().all(|name| linked.clone().any(|want| want.secret.as_ref().is_some_and(|it| it.name == *name)))
}

fn switch_is_refused(error: &ApiError) -> Diagnostic {
    let fix = "If a managed service owns this object, use its own tool and remove the annotation";
    Diagnostic::new(Reason::Conflict, format!("The cluster is not switched to the certificate, since {error}"), fix)
}

fn external_certificate_is_dropped() -> Diagnostic {
    let fix = "It needs OpenShift 4.19, or the feature gate RouteExternalCertificate. Until then use \"inline\"";
    invalid(DELIVERY, "is \"secret\", but this cluster drops spec.tls.externalCertificate", fix)
}

impl ClusterIo {
    pub(super) async fn patch_target(
        &self,
        key: &ObjectKey,
        preconditions: &Preconditions,
        change: TlsChange,
        status: &StatusChange,
    ) -> Outcome {
        let adapter = key.kind.target_kind().map(targets::adapter);
        if let Some(status_patch) = adapter.and_then(|adapter| adapter.own_status()) {
            let patch = status_patch(&self.unchanged(key, preconditions).await?, status.new_status(), now());
            return self.wrote(key, self.at(key).patch_status(&key.name, &patch).await, Reason::ClusterError).await;
        }
        let mut patch = match adapter.filter(|_| change != TlsChange::Keep) {
            Some(adapter) => self.tls_patch(adapter, key, preconditions, &change).await?,
            None => json!({}),
        };
        status::add_to_patch(&mut patch, preconditions, status);
        let (targets, read) = (self.at(key), |result: &Manifest| adapter?.read(&self.decoder.get(), result));
        let written = match &change {
            TlsChange::Inline(from) | TlsChange::First(from) => {
                let is_kept = |result: &Manifest| holds(key.kind, result, &from.fingerprint);
                targets.patch_checked(&key.name, &patch, "the certificate or key", is_kept).await
            }
            // A cluster without `externalCertificate` drops the field silently, which would leave the Route with no
            // certificate.
            TlsChange::External(_) => {
                let is_kept = |result: &Manifest| read(result).is_none_or(|target| target.tls.external.is_some());
                match targets.patch_checked(&key.name, &patch, "spec.tls.externalCertificate", is_kept).await {
                    Err(error) if error.is_altered() => return Err(external_certificate_is_dropped().into()),
                    written => written,
                }
            }
            TlsChange::Switch(secrets) => {
                let is_kept = |result: &Manifest| read(result).is_some_and(|target| is_switched(&target, secrets));
                match targets.patch_checked(&key.name, &patch, "the Secret's name", is_kept).await {
                    Err(error) if error.denial().is_none() && matches!(error.code, 400 | 403 | 422) => {
                        return Err(switch_is_refused(&error).into());
                    }
                    written => written,
                }
            }
            TlsChange::Keep | TlsChange::Edge | TlsChange::Undo => targets.patch(&key.name, &patch).await,
        };
        self.wrote(key, written, Reason::ClusterError).await
    }

    /// The object, which must be as it was when the write was planned.
    pub(super) async fn unchanged(&self, key: &ObjectKey, preconditions: &Preconditions) -> Result<Manifest, Failure> {
        match self.at(key).find(&key.name).await? {
            Some(manifest) if manifest.preconditions() == *preconditions => Ok(manifest),
            found => Err(self.stale_from(key, found.as_ref())),
        }
    }

    async fn tls_patch(
        &self,
        adapter: &dyn TargetAdapter,
        key: &ObjectKey,
        preconditions: &Preconditions,
        change: &TlsChange,
    ) -> Result<Value, Failure> {
        let had = match change {
            TlsChange::Switch(secrets) => {
                let object = self.unchanged(key, preconditions).await?;
                return Ok(targets::switch(adapter, &self.decoder.get(), &object, secrets));
            }
            TlsChange::First(_) => Value::Null,
            _ => adapter.tls(&self.unchanged(key, preconditions).await?),
        };
        let patch = match change {
            TlsChange::Inline(from) | TlsChange::First(from) => {
                adapter.tls_patch(&had, TlsSource::Inline(&self.key_pair(from).await?))
            }
            TlsChange::External(name) => adapter.tls_patch(&had, TlsSource::External(name)),
            TlsChange::Edge => adapter.tls_patch(&had, TlsSource::Earlier(&json!({}))),
            // After a restart the earlier fields are unknown, so ours are cleared and the router serves its default.
            TlsChange::Undo | TlsChange::Keep | TlsChange::Switch(_) => {
                let earlier = self.earlier_tls.find(&preconditions.uid).unwrap_or_else(|| json!({}));
                return Ok(adapter.tls_patch(&had, TlsSource::Earlier(&earlier)));
            }
        };
        self.earlier_tls.keep(preconditions.uid.clone(), worth_keeping(&had));
        Ok(patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_tls_fields_are_kept_only_if_small() {
        assert_eq!(worth_keeping(&json!({"certificate": "old"})), json!({"certificate": "old"}));
        assert_eq!(worth_keeping(&json!({"caCertificate": "x".repeat(MAX_KEPT)})), json!({}));
        assert_eq!(worth_keeping(&Value::Null), Value::Null);
    }
}

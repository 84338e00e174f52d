//! The checked write to a user's target.

use arcstr::ArcStr;
use serde_json::{Value, json};

use super::{ApiResult, Writer, pair_in};
use crate::api::annotations::{DELIVERY, invalid};
use crate::api::targets::{self, TargetAdapter, TlsSource};
use crate::api::{FIELD_MANAGER, Manifest, status};
use crate::io::now;
use crate::model::{
    Delivery, Duration, Failure, Object, ObjectKey, Outcome, Preconditions, Problem, Reason, Role, Status, TlsChange,
    minutes, wording,
};

/// Several times the size of any real chain with its key.
pub(super) const MAX_KEPT: usize = 32 * 1024;

const PROOF_HOLDS: Duration = minutes(1);

/// Huge TLS fields count as empty, since a tenant could fill our memory with them.
fn worth_keeping(tls: &Value) -> Value {
    if tls.to_string().len() <= MAX_KEPT { tls.clone() } else { json!({}) }
}

/// Whether the target holds a sound pair with this fingerprint.
fn holds(role: Role, manifest: &Manifest, fingerprint: &str) -> bool {
    pair_in(role, manifest).is_some_and(|pair| pair.inspect().is_ok_and(|leaf| leaf.fingerprint == fingerprint))
}

impl Writer {
    pub(super) async fn patch_target(
        &self,
        key: &ObjectKey,
        preconditions: &Preconditions,
        change: TlsChange,
        status: Option<&Status>,
    ) -> Outcome {
        let adapter = key.role.target_kind().map(targets::adapter);
        if let Some(status_patch) = adapter.and_then(|adapter| adapter.own_status()) {
            let patch = status_patch(&self.unchanged(key, preconditions).await?, status, now());
            return self.wrote(key, self.at(key).patch_status(&key.name, &patch).await, Reason::ClusterError).await;
        }
        if let Some((adapter, TlsChange::Switch(secrets))) = adapter.zip(Some(&change)) {
            return self.switch(adapter, key, preconditions, secrets, status).await;
        }
        let inline = match &change {
            TlsChange::Inline(from) | TlsChange::First(from) => Some(from.fingerprint.clone()),
            _ => None,
        };
        let mut patch = match adapter.filter(|_| change != TlsChange::Keep) {
            Some(adapter) => self.tls_patch(adapter, key, preconditions, change).await?,
            None => json!({}),
        };
        status::add_to_patch(&mut patch, preconditions, status);
        let written = match inline {
            Some(fingerprint) => self.patch_certificate(key, &patch, &fingerprint).await?,
            None => self.at(key).patch(&key.name, &patch).await,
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

    /// A dry run comes first, so that a policy which refuses or changes the switch leaves the object as it is.
    async fn switch(
        &self,
        adapter: &dyn TargetAdapter,
        key: &ObjectKey,
        preconditions: &Preconditions,
        secrets: &[ArcStr],
        status: Option<&Status>,
    ) -> Outcome {
        let mut patch = adapter.switch_patch(&self.reader.get(), &self.unchanged(key, preconditions).await?, secrets);
        status::add_to_patch(&mut patch, preconditions, status);
        let is_linked = |result: &Manifest, name: &ArcStr| {
            let wants = adapter.read(&self.reader.get(), result).map(|target| target.wants).unwrap_or_default();
            wants.iter().any(|want| {
                want.delivery == Delivery::Cluster { linked: true }
                    && want.secret.as_ref().is_some_and(|it| it.name == *name)
            })
        };
        match self.at(key).patch_as(FIELD_MANAGER, &key.name, &patch, true).await {
            Ok(result) if !secrets.iter().all(|name| is_linked(&result, name)) => {
                Err(wording::write_was_changed("the Secret's name", &format!("this {}", key.role)).into())
            }
            Err(error) if error.denial().is_none() && matches!(error.code, 400 | 403 | 422) => {
                let cause = format!("The cluster is not switched to the certificate, since {error}");
                Err(Problem::new(
                    Reason::Conflict,
                    cause,
                    "If a managed service owns this object, use its own tool and remove the annotation",
                )
                .into())
            }
            Err(error) => self.wrote(key, Err(error), Reason::ClusterError).await,
            Ok(_) => self.wrote(key, self.at(key).patch(&key.name, &patch).await, Reason::ClusterError).await,
        }
    }

    /// A webhook may strip the certificate and leave the status that says `Ready`. So the patch is tried as a dry run
    /// first, unless one has lately gone through unchanged in this namespace.
    async fn patch_certificate(&self, key: &ObjectKey, patch: &Value, fingerprint: &str) -> Result<ApiResult, Failure> {
        let is_proven = self.unchanged_writes.find(&key.namespace).is_some_and(|time| now() < time + PROOF_HOLDS);
        let send = async |dry_run: bool| match self.at(key).patch_as(FIELD_MANAGER, &key.name, patch, dry_run).await {
            Ok(result) if !holds(key.role, &result, fingerprint) => {
                self.unchanged_writes.take(&key.namespace);
                Err(Failure::from(wording::write_was_changed("the certificate or key", &format!("this {}", key.role))))
            }
            result => Ok(result),
        };
        if !is_proven
            && let Err(error) = send(true).await?
            && error.foretells_failure()
        {
            return Ok(Err(error));
        }
        Ok(send(false).await?.inspect(|_| self.unchanged_writes.keep(key.namespace.clone(), now())))
    }

    async fn tls_patch(
        &self,
        adapter: &dyn TargetAdapter,
        key: &ObjectKey,
        preconditions: &Preconditions,
        change: TlsChange,
    ) -> Result<Value, Failure> {
        let had = match change {
            TlsChange::First(_) => Value::Null,
            _ => adapter.tls(&self.unchanged(key, preconditions).await?),
        };
        let patch = match change {
            TlsChange::Inline(from) | TlsChange::First(from) => {
                adapter.tls_patch(&had, TlsSource::Inline(&self.key_pair(&from).await?))
            }
            TlsChange::External(name) => {
                let patch = adapter.tls_patch(&had, TlsSource::External(&name));
                self.try_external(key, &patch).await?;
                patch
            }
            TlsChange::Edge => adapter.tls_patch(&had, TlsSource::Earlier(&json!({}))),
            // After a restart nothing is known of it. With no certificate the router's own is served.
            TlsChange::Undo | TlsChange::Keep | TlsChange::Switch(_) => {
                let earlier = self.earlier_tls.find(&preconditions.uid).unwrap_or_else(|| json!({}));
                return Ok(adapter.tls_patch(&had, TlsSource::Earlier(&earlier)));
            }
        };
        self.earlier_tls.keep(preconditions.uid.clone(), worth_keeping(&had));
        Ok(patch)
    }

    /// A cluster without the feature drops the field silently, and would leave the Route with no certificate.
    async fn try_external(&self, key: &ObjectKey, patch: &Value) -> Result<(), Failure> {
        let result = self.at(key).patch_as(FIELD_MANAGER, &key.name, patch, true).await?;
        match self.reader.get().read(key.role, &result).object {
            Some(Object::Target(target)) if target.managed && target.tls.external.is_none() => {
                let fix =
                    "It needs OpenShift 4.19, or the feature gate RouteExternalCertificate. Until then use \"inline\"";
                Err(invalid(DELIVERY, "is \"secret\", but this cluster drops spec.tls.externalCertificate", fix).into())
            }
            _ => Ok(()),
        }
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

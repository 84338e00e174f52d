//! The checked write to a user's Route or Ingress.

use serde_json::{Value, json};

use super::Writer;
use crate::api::annotations::{DELIVERY, invalid};
use crate::api::{FIELD_MANAGER, route};
use crate::model::{Failure, ObjectKey, Outcome, Preconditions, Reason, Status, TlsChange};

/// Several times the size of any real chain with its key.
const MAX_KEPT: usize = 32 * 1024;

/// Our own fields of a `spec.tls`. Huge ones count as empty, since a tenant could fill our memory with them.
fn worth_keeping(tls: &Value) -> Value {
    if !tls.is_object() {
        return Value::Null;
    }
    Some(route::tls_patch(tls, tls)).filter(|own| own.to_string().len() <= MAX_KEPT).unwrap_or_else(|| json!({}))
}

impl Writer {
    pub(super) async fn patch_target(
        &self,
        key: &ObjectKey,
        preconditions: &Preconditions,
        change: TlsChange,
        status: Option<&Status>,
    ) -> Outcome {
        let tls = match change {
            TlsChange::Keep => None,
            change => Some(self.tls_patch(key, preconditions, change).await?),
        };
        let written = self.at(key).patch(&key.name, &route::patch(preconditions, tls, status)).await;
        self.wrote(key, written, Reason::ClusterError).await
    }

    async fn tls_patch(
        &self,
        key: &ObjectKey,
        preconditions: &Preconditions,
        change: TlsChange,
    ) -> Result<Value, Failure> {
        let had =
            if matches!(change, TlsChange::First(_)) { Value::Null } else { self.read_tls(key, preconditions).await? };
        let wanted = match change {
            TlsChange::Inline(from) | TlsChange::First(from) => {
                let pair = self.key_pair(&from).await?;
                json!({"certificate": pair.chain, "key": pair.key})
            }
            TlsChange::External(name) => {
                let wanted = json!({"externalCertificate": {"name": name}});
                self.try_external(key, &had, &wanted).await?;
                wanted
            }
            // After a restart nothing is known of it. With no certificate the router's own is served.
            TlsChange::Undo | TlsChange::Keep => {
                return Ok(match self.earlier_tls.find(&preconditions.uid) {
                    Some(Value::Null) => Value::Null,
                    earlier => route::tls_patch(&had, &earlier.unwrap_or_default()),
                });
            }
        };
        self.earlier_tls.keep(preconditions.uid.clone(), worth_keeping(&had));
        Ok(route::tls_patch(&had, &wanted))
    }

    async fn read_tls(&self, key: &ObjectKey, preconditions: &Preconditions) -> Result<Value, Failure> {
        match self.at(key).find(&key.name).await? {
            Some(route) if route.preconditions() == *preconditions => Ok(route.spec["tls"].clone()),
            found => Err(self.stale_from(key, found.as_ref())),
        }
    }

    /// A cluster without the feature drops the field silently, and would leave the Route with no certificate.
    async fn try_external(&self, key: &ObjectKey, had: &Value, wanted: &Value) -> Result<(), Failure> {
        let patch = json!({"spec": {"tls": route::tls_patch(had, wanted)}});
        let result = self.at(key).patch_as(FIELD_MANAGER, &key.name, &patch, true).await?;
        if result.spec["tls"]["externalCertificate"].is_object() {
            return Ok(());
        }
        let fix = "It needs OpenShift 4.19, or the feature gate RouteExternalCertificate. Until then use \"inline\"";
        Err(invalid(DELIVERY, "is \"secret\", but this cluster drops spec.tls.externalCertificate", fix).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_fields_are_kept_and_only_if_small() {
        let huge = "x".repeat(MAX_KEPT);
        let kept = worth_keeping(&json!({"certificate": "old", "destinationCACertificate": huge}));
        assert_eq!((&kept["certificate"], kept.get("destinationCACertificate")), (&json!("old"), None));
        assert_eq!(worth_keeping(&json!({"caCertificate": huge})), json!({}));
        assert_eq!(worth_keeping(&Value::Null), Value::Null);
    }
}

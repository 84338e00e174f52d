//! Who leads: our Lease, and openshift-acme's lock.

use serde_json::{Value, json};

use super::{LEASE_NAME, Manifest, Resource, json, precondition_fields, text};
use crate::model::{Duration, Time, seconds};

pub const PREDECESSOR: &str = "acme-controller-locks";

/// When openshift-acme's lock runs out. None if its ConfigMap names no holder.
pub fn held_until(config_map: &Manifest) -> Option<Time> {
    let lock = json::parse(config_map.annotation("control-plane.alpha.kubernetes.io/leader")?)?;
    let renewed: Time = text(&lock["renewTime"]).parse().ok()?;
    (!text(&lock["holderIdentity"]).is_empty()).then(|| renewed + duration(&lock).unwrap_or(seconds(60)))
}

/// Whether an install's Lease was renewed within four lease durations.
/// The margin keeps a change of leader from looking like a stopped install.
pub fn is_renewed(lease: &Manifest, now: Time) -> bool {
    let renewed: Time = text(&lease.spec["renewTime"]).parse().unwrap_or_default();
    now < renewed + duration(&lease.spec).unwrap_or(seconds(15)) * 4
}

/// The lease duration in a Lease's spec or in openshift-acme's lock, capped at an hour.
pub fn duration(spec: &Value) -> Option<Duration> {
    spec["leaseDurationSeconds"].as_u64().map(|count| seconds(count.min(3600)))
}

/// The Lease to write so that `holder` holds it. An empty holder releases it.
pub fn lease(before: Option<&Manifest>, holder: &str, lasts: Duration, now: Time) -> Value {
    let now = format!("{:.6}", now.timestamp());
    let earlier = before.map_or(&Value::Null, |lease| &lease.spec);
    let kept = holder.is_empty() || earlier["holderIdentity"] == holder;
    let mut metadata = before.map_or_else(|| json!({}), |lease| precondition_fields(&lease.preconditions()));
    metadata["name"] = LEASE_NAME.into();
    let spec = json!({
        "holderIdentity": holder,
        "leaseDurationSeconds": lasts.as_secs_f64().ceil() as u64,
        "acquireTime": if kept { earlier["acquireTime"].clone() } else { now.as_str().into() },
        "renewTime": now,
        "leaseTransitions": earlier["leaseTransitions"].as_u64().map_or(0, |count| count + u64::from(!kept)),
    });
    Resource::LEASE.object(json!({"metadata": metadata, "spec": spec}))
}

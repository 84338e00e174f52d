//! Who leads: our Lease, and openshift-acme's lock.

use serde_json::{Value, json};

use super::{LEASE_NAME, Manifest, Resource, json, precondition_fields, text};
use crate::model::{Duration, Time, seconds};

pub const PREDECESSOR: &str = "acme-controller-locks";

/// None if openshift-acme's ConfigMap names no holder.
pub fn held_until(config_map: &Manifest) -> Option<Time> {
    let lock = json::parse(config_map.annotation("control-plane.alpha.kubernetes.io/leader")?)?;
    let renewed: Time = text(&lock["renewTime"]).parse().ok()?;
    (!text(&lock["holderIdentity"]).is_empty()).then(|| renewed + duration(&lock).unwrap_or(seconds(60)))
}

/// Whether our Lease has been renewed lately. It allows several durations, so that a change of leader is not taken
/// for the end.
pub fn is_renewed(lease: &Manifest, now: Time) -> bool {
    let renewed: Time = text(&lease.spec["renewTime"]).parse().unwrap_or_default();
    now < renewed + duration(&lease.spec).unwrap_or(seconds(15)) * 4
}

/// Of a Lease's spec, or of the lock.
pub fn duration(spec: &Value) -> Option<Duration> {
    spec["leaseDurationSeconds"].as_u64().map(|count| seconds(count.min(3600)))
}

/// The Lease as `holder` would have it; an empty holder lets it go.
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

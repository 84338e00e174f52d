//! Core/v1 Events, which project admins may write. A repeat is the same event with a higher count.

use serde_json::{Value, json};

use super::{FIELD_MANAGER, Resource, resource_of};
use crate::model::{Event, Time, short_digest};

pub fn name(event: &Event) -> String {
    let (subject, problem) = (&event.subject.name, &event.problem);
    let hash = short_digest(&[&*event.uid, &problem.reason.to_string(), &problem.to_string()]);
    format!("{}.{hash}", subject[..subject.len().min(200)].trim_end_matches(['.', '-']))
}

/// The events of a cluster-scoped object live in `default`.
pub fn namespace(event: &Event) -> &str {
    Some(&*event.subject.namespace).filter(|namespace| !namespace.is_empty()).unwrap_or("default")
}

pub fn message(event: &Event) -> String {
    match event.next_try {
        Some(time) => format!("{} Next try at {time}.", event.problem),
        None => event.problem.to_string(),
    }
}

/// The fields that a repeat changes.
pub fn occurrence(event: &Event, count: u64, now: Time) -> Value {
    json!({"count": count, "lastTimestamp": now.whole_seconds(), "message": message(event)})
}

pub fn first(event: &Event, now: Time) -> Value {
    let (subject, reason) = (&event.subject, event.problem.reason);
    let resource = resource_of(subject.kind);
    let mut object = occurrence(event, 1, now);
    object["metadata"] = json!({"name": name(event)});
    object["involvedObject"] = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "namespace": subject.namespace,
        "name": subject.name,
        "uid": event.uid,
    });
    object["reason"] = reason.to_string().into();
    object["type"] = if reason.is_warning() { "Warning" } else { "Normal" }.into();
    object["firstTimestamp"] = object["lastTimestamp"].clone();
    object["source"] = json!({"component": FIELD_MANAGER});
    object["reportingComponent"] = FIELD_MANAGER.into();
    Resource::EVENT.object(object)
}

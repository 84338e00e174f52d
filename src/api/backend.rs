//! The Service behind exposers, with its EndpointSlice or its pod.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{FIELD_MANAGER, INSTALL_LABEL, Manifest, Resource, items, owned_by, temporary_labels, text};
use crate::model::{Backend, BackendForm, ExposerStyle, Kind, Labels, ObjectKey, Replicas};

const BACKEND_LABEL: &str = "acme.openshift.io/backend";
const POD_PORT: u16 = 8080;

pub fn is_ours(install: &str, service: &Manifest) -> bool {
    service.label(INSTALL_LABEL) == Some(install) && service.metadata.name.starts_with("exposer-")
}

pub fn read(service: &Manifest) -> Backend {
    Backend { preconditions: service.preconditions(), terminating_since: service.metadata.deletion_timestamp }
}

/// The ready endpoints in one EndpointSlice of the controller's own Service.
pub fn read_replicas(slice: &Manifest) -> Replicas {
    let ready = items(&slice.endpoints).iter().filter(|endpoint| endpoint["conditions"]["ready"] != false);
    let mut addresses: Vec<IpAddr> =
        ready.filter_map(|endpoint| text(&endpoint["addresses"][0]).parse().ok()).collect();
    addresses.sort();
    let port = items(&slice.ports).iter().find(|port| port["name"] == "http").and_then(|port| port["port"].as_u64());
    Replicas { addresses, port: port.and_then(|port| port.try_into().ok()).unwrap_or(POD_PORT) }
}

/// A backend's metadata. It has an exposer's labels and added annotations, so that a policy which accepts the exposer
/// accepts the backend too.
fn metadata(install: &str, name: &str, style: &ExposerStyle) -> Value {
    let labels: Labels =
        super::targets::exposer_style::labels(style).into_iter().chain(temporary_labels(install)).collect();
    json!({"name": name, "labels": labels, "annotations": style.added_annotations.pairs().collect::<Labels>()})
}

pub fn service(install: &str, key: &ObjectKey, form: &BackendForm, style: &ExposerStyle) -> Value {
    let mut spec = json!({"ports": [{"name": "http", "port": 80, "targetPort": POD_PORT}]});
    if matches!(form, BackendForm::Pod { .. }) {
        spec["selector"] = json!({BACKEND_LABEL: key.name});
    }
    Resource::SERVICE.object(json!({"metadata": metadata(install, &key.name, style), "spec": spec}))
}

/// The name of the Service's EndpointSlice or ReplicaSet. It includes the Service's UID, so that garbage collection
/// after an earlier Service of that name cannot delete the new one's.
pub fn part_name(service: &Manifest) -> String {
    format!("{}-{}", service.metadata.name, service.metadata.uid.get(..8).unwrap_or("0"))
}

fn part_metadata(install: &str, service: &Manifest, style: &ExposerStyle) -> Value {
    let mut metadata = metadata(install, &part_name(service), style);
    metadata["ownerReferences"] = owned_by(&service.key(Kind::Backend), &service.preconditions().uid);
    // Make the Service the controller, since a Deployment adopts any matching ReplicaSet that has none.
    metadata["ownerReferences"][0]["controller"] = true.into();
    metadata
}

pub fn endpoint_slice(install: &str, service: &Manifest, replicas: &Replicas, style: &ExposerStyle) -> Value {
    let mut metadata = part_metadata(install, service, style);
    metadata["labels"]["kubernetes.io/service-name"] = service.metadata.name.as_str().into();
    metadata["labels"]["endpointslice.kubernetes.io/managed-by"] = FIELD_MANAGER.into();
    let endpoints =
        replicas.addresses.iter().map(|address| json!({"addresses": [address], "conditions": {"ready": true}}));
    Resource::ENDPOINT_SLICE.object(json!({
        "metadata": metadata,
        "addressType": if replicas.addresses.iter().any(IpAddr::is_ipv6) { "IPv6" } else { "IPv4" },
        "endpoints": endpoints.collect::<Vec<_>>(),
        "ports": [{"name": "http", "port": replicas.port, "protocol": "TCP"}],
    }))
}

pub fn pod_selector(service: &Manifest) -> String {
    format!("{BACKEND_LABEL}={}", service.metadata.name)
}

/// The pod's labels: the added ones, minus any that would make one of `services` send users' requests to the pod.
pub fn pod_labels(style: &ExposerStyle, services: &[Manifest]) -> Labels {
    let mut labels: Labels = style.added_labels.pairs().collect();
    for selector in services.iter().filter_map(|service| service.spec["selector"].as_object()) {
        if selector.iter().all(|(key, value)| labels.get(key).is_some_and(|own| own == text(value))) {
            labels.retain(|key, _| !selector.contains_key(key));
        }
    }
    labels
}

/// The ReplicaSet for the responder pod. The pod needs no API access, since it answers any token for one account.
/// Only exposers route to it.
pub fn replica_set(
    install: &str,
    service: &Manifest,
    image: &str,
    thumbprint: &str,
    limit_ranges: &[Manifest],
    style: &ExposerStyle,
    pod_labels: Labels,
) -> Value {
    let metadata = part_metadata(install, service, style);
    let mut labels = json!(temporary_labels(install));
    labels[BACKEND_LABEL] = service.metadata.name.as_str().into();
    labels["acme.openshift.io/backend-uid"] = service.metadata.uid.as_str().into();
    let container = json!({
        "name": "responder",
        "image": image,
        "args": ["respond", format!("--thumbprint={thumbprint}")],
        "ports": [{"name": "http", "containerPort": POD_PORT}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}, "periodSeconds": 1},
        "resources": resources(limit_ranges),
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    });
    let mut template = json!({"metadata": {"labels": labels, "annotations": metadata["annotations"]}, "spec": pod});
    for (key, value) in pod_labels {
        template["metadata"]["labels"][key] = value.into();
    }
    let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
    Resource::REPLICA_SET.object(json!({"metadata": metadata, "spec": spec}))
}

/// The pod's resources, fitted to the LimitRanges. Requests equal limits, which suits every quota and every ratio.
fn resources(limit_ranges: &[Manifest]) -> Value {
    let limits = limit_ranges.iter().flat_map(|range| items(&range.spec["limits"]));
    let limits: Vec<_> = limits.filter(|limit| limit["type"] == "Container" || limit["type"] == "Pod").collect();
    let mut amounts = json!({});
    for (resource, wish) in [("cpu", "50m"), ("memory", "32Mi")] {
        let bounds = |bound: &'static str| limits.iter().filter_map(move |limit| limit[bound][resource].as_str());
        let by_size = |a: &&str, b: &&str| quantity(a).total_cmp(&quantity(b));
        let raised = bounds("min").chain([wish]).max_by(by_size);
        amounts[resource] = bounds("max").chain(raised).min_by(by_size).into();
    }
    json!({"requests": amounts, "limits": amounts})
}

/// Parses a quantity in the canonical form that the API server returns.
fn quantity(text: &str) -> f64 {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = suffix
        .chars()
        .next()
        .and_then(|letter| "KMGTPE".find(letter.to_ascii_uppercase()))
        .map_or(0, |index| index as i32 + 1);
    let scale = match suffix {
        "m" => 1e-3,
        "u" => 1e-6,
        "n" => 1e-9,
        binary if binary.ends_with('i') => 1024f64.powi(power),
        _ => 1000f64.powi(power),
    };
    text.parse().unwrap_or_else(|_| number.parse::<f64>().unwrap_or(0.0) * scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pod_fits_the_limit_range() {
        let limit =
            json!({"type": "Container", "min": {"cpu": "0.2", "memory": "1e6"}, "max": {"cpu": "2", "memory": "20M"}});
        let range = Manifest { spec: json!({"limits": [limit]}), ..Manifest::default() };
        assert_eq!(resources(&[range])["limits"], json!({"cpu": "0.2", "memory": "20M"}));
        assert_eq!(resources(&[])["requests"], json!({"cpu": "50m", "memory": "32Mi"}));
    }
}

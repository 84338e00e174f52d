//! Exposers as Routes and Ingresses.

use serde_json::{Value, json};

use super::{INSTALL_LABEL, Manifest, Reader, Resource, TEMPORARY_LABEL, owned_by, route, text};
use crate::model::{Admission, CHALLENGE_PATH, Exposer, ExposerManager, ExposerPlan, Kind, Labels};

const REVISION: &str = "acme.openshift.io/exposer-revision";
const PREDECESSOR_LABEL: &str = "acme.openshift.io/exposer-uid";
const PORT: &str = "http";

pub fn read(reader: &Reader, kind: Kind, manifest: &Manifest) -> Exposer {
    let spec = &manifest.spec;
    let (host, path, service, admission) = if kind == Kind::Route {
        (&spec["host"], &spec["path"], &spec["to"]["name"], route::admission(manifest, &[]))
    } else {
        let rule = &spec["rules"][0];
        let path = &rule["http"]["paths"][0];
        (&rule["host"], &path["path"], &path["backend"]["service"]["name"], Admission::Admitted(Default::default()))
    };
    // A label alone does not make someone's Route ours to delete.
    let has_our_shape = manifest.metadata.name.starts_with("exposer-") && text(path).starts_with(CHALLENGE_PATH);
    let manager = match manifest.label(INSTALL_LABEL) {
        Some(install) if has_our_shape && *install == *reader.install => ExposerManager::ThisInstall,
        Some(_) if has_our_shape => ExposerManager::OtherInstall,
        None if has_our_shape && manifest.label(PREDECESSOR_LABEL).is_some() => ExposerManager::Predecessor,
        _ => ExposerManager::Other,
    };
    Exposer {
        preconditions: manifest.preconditions(),
        manager,
        host: text(host).to_ascii_lowercase(),
        path: text(path).to_owned(),
        service: text(service).to_owned(),
        admission,
        revision: manifest.annotation(REVISION).unwrap_or_default().to_owned(),
    }
}

pub fn temporary_labels(install: &str) -> Labels {
    [(TEMPORARY_LABEL, "true"), (INSTALL_LABEL, install)].map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

pub fn manifest(install: &str, plan: &ExposerPlan) -> Value {
    let labels: Labels = plan.style.labels.iter().cloned().chain(temporary_labels(install)).collect();
    let mut annotations: Labels = plan.style.annotations.iter().cloned().collect();
    annotations.insert(REVISION.to_owned(), plan.revision());
    let spec = if plan.key.kind == Kind::Route {
        route_spec(plan)
    } else {
        // ingress-nginx would otherwise redirect as soon as any Ingress on the host has TLS.
        annotations.entry("nginx.ingress.kubernetes.io/ssl-redirect".to_owned()).or_insert_with(|| "false".to_owned());
        ingress_spec(plan)
    };
    let metadata = json!({
        "name": plan.key.name,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": owned_by(&plan.owner, &plan.owner_uid),
    });
    Resource::of(plan.key.kind).object(json!({"metadata": metadata, "spec": spec}))
}

fn route_spec(plan: &ExposerPlan) -> Value {
    let mut spec = json!({
        "host": plan.host,
        "path": plan.path,
        "to": {"kind": "Service", "name": plan.service},
        "port": {"targetPort": PORT},
    });
    if !plan.style.plain_http {
        // On both ports, so that it survives a redirect to HTTPS in front of the router.
        spec["tls"] = json!({"termination": "edge", "insecureEdgeTerminationPolicy": "Allow"});
    }
    spec
}

fn ingress_spec(plan: &ExposerPlan) -> Value {
    // With the other path types, ingress-nginx refuses the dot in the path.
    let backend = json!({"service": {"name": plan.service, "port": {"name": PORT}}});
    let path = json!({"path": plan.path, "pathType": "ImplementationSpecific", "backend": backend});
    json!({"ingressClassName": plan.style.ingress_class, "rules": [{"host": plan.host, "http": {"paths": [path]}}]})
}

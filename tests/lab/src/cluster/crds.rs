//! The APIs that a plain API server lacks: the lab's small schemas, or the upstream ones in `LAB_CRDS`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::base::json::documents;
use crate::base::process::repository;

/// Each CRD's file under `LAB_CRDS`, and the schema that stands in for it.
const CRDS: &[(&str, &str)] = &[("openshift/routes.crd.yaml", include_str!("../../fixtures/routes.crd.yaml"))];

/// The YAML of each CRD.
pub(super) fn load() -> Vec<String> {
    read(upstream_folder().as_deref()).unwrap_or_else(|error| panic!("{error:#}"))
}

pub fn upstream_folder() -> Option<PathBuf> {
    env::var_os("LAB_CRDS").filter(|folder| !folder.is_empty()).map(|folder| repository().join(folder))
}

/// An API that only some tests add: its plural, kind, API version and scope.
pub(crate) type Api = (&'static str, &'static str, &'static str, &'static str);

pub(crate) const CLUSTER_APIS: [Api; 4] = [
    ("ingresscontrollers", "IngressController", "operator.openshift.io/v1", "Namespaced"),
    ("apiservers", "APIServer", "config.openshift.io/v1", "Cluster"),
    ("ingresses", "Ingress", "config.openshift.io/v1", "Cluster"),
    ("infrastructures", "Infrastructure", "config.openshift.io/v1", "Cluster"),
];
pub(crate) const GATEWAY_APIS: [Api; 4] = [
    ("gatewayclasses", "GatewayClass", "gateway.networking.k8s.io/v1", "Cluster"),
    ("gateways", "Gateway", "gateway.networking.k8s.io/v1", "Namespaced"),
    ("httproutes", "HTTPRoute", "gateway.networking.k8s.io/v1", "Namespaced"),
    ("referencegrants", "ReferenceGrant", "gateway.networking.k8s.io/v1beta1", "Namespaced"),
];

/// The CRD in this folder of `LAB_CRDS`, or else one that takes any fields.
pub(crate) fn optional(folder: &str, api @ (plural, ..): Api) -> Value {
    if let Some(upstream) = upstream_folder() {
        let path = upstream.join(folder).join(format!("{plural}.crd.yaml"));
        return documents(&fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())))
            .remove(0);
    }
    without_schema(api)
}

pub(crate) fn without_schema((plural, kind, api_version, scope): Api) -> Value {
    let (group, version) = api_version.split_once('/').expect("a group");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"plural": plural, "kind": kind},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    })
}

fn read(upstream: Option<&Path>) -> Result<Vec<String>> {
    let read_one = |(file, own): &(&str, &str)| {
        let Some(folder) = upstream else { return Ok((*own).to_owned()) };
        // Cargo runs each package's tests in its own folder, so a relative path starts at the checkout's root.
        let path = repository().join(folder).join(file);
        fs::read_to_string(&path).with_context(|| {
            format!("LAB_CRDS must name a folder that holds {file}, or be unset; cannot read {}", path.display())
        })
    };
    CRDS.iter().map(read_one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::process::Scratch;

    #[test]
    fn a_folder_replaces_the_labs_own_schemas() {
        let folder = Scratch::new("crds");
        for (file, _) in CRDS {
            folder.write(file, "upstream");
        }
        assert_eq!(read(Some(folder.path())).unwrap(), vec!["upstream"; CRDS.len()]);
    }

    #[test]
    fn a_missing_file_is_named_from_the_root_of_the_checkout() {
        let error = read(Some(Path::new("nowhere"))).unwrap_err().to_string();
        let path = repository().join("nowhere/openshift/routes.crd.yaml");
        crate::assert_says(&error, &["LAB_CRDS", &path.display().to_string()]);
    }
}

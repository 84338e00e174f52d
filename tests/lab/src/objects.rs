//! Targets of the kinds that few tests need, and the APIs that they come with.

use std::fs;

use serde_json::{Value, json};

use crate::base::json::documents;
use crate::base::process::repository;
use crate::cluster::crds::{self, CLUSTER_APIS, GATEWAY_APIS};
use crate::{Certificate, Event, Identity, Json, Lab, STATUS, eventually};

/// Any object that has our status.
pub struct Object<'lab> {
    lab: &'lab Lab,
    resource: &'static str,
    pub namespace: String,
    pub name: String,
}

impl Lab {
    pub(crate) fn add_crds(&self, crds: impl IntoIterator<Item = Value>) {
        assert!(self.has_own_cluster(), "other tests rely on these APIs being absent");
        let names: Vec<_> = crds.into_iter().map(|crd| self.kube.apply(&crd).name().to_owned()).collect();
        for name in names {
            eventually("a CRD to be established", || {
                let crd = self.kube.get("customresourcedefinitions", "", &name).unwrap_or_default();
                crd["status"]["conditions"]
                    .items()
                    .iter()
                    .any(|it| it["type"] == "Established" && it["status"] == "True")
            });
        }
    }

    /// Every CRD in this folder of `LAB_CRDS`. Returns false if there is no such folder.
    pub fn add_upstream_crds(&self, folder: &str) -> bool {
        let folder = crds::upstream_folder().map(|upstream| upstream.join(folder)).filter(|folder| folder.is_dir());
        folder.map(|folder| self.add_crds_in(&folder)).is_some()
    }

    /// The CRDs in `crds/`.
    pub fn add_own_crds(&self) {
        self.add_crds_in(&repository().join("crds"));
    }

    fn add_crds_in(&self, folder: &std::path::Path) {
        let files = fs::read_dir(folder).expect("list the CRDs");
        self.add_crds(
            files.flat_map(|file| documents(&fs::read_to_string(file.expect("a file").path()).expect("read a CRD"))),
        );
    }

    /// An API whose objects can have any fields.
    pub fn add_api(&self, api: crds::Api) {
        self.add_crds([crds::without_schema(api)]);
    }

    /// As OpenShift 4.19 has it.
    pub fn add_gateway_api(&self) {
        self.add_crds(GATEWAY_APIS.map(|api| crds::optional("gateway-api-v1.2.1", api)));
    }

    /// The APIs and namespaces of OpenShift's operators. The operators themselves do not run.
    pub fn add_cluster_apis(&self) {
        self.add_crds(CLUSTER_APIS.map(|api| crds::optional("openshift", api)));
        for part in ["config", "ingress", "ingress-operator", "console", "authentication"] {
            self.namespace(&format!("openshift-{part}"));
        }
    }

    /// Makes `lab.ca` one of the controller's system roots. A controller that is running learns that within a minute.
    pub fn trust_ca(&self) {
        self.scratch.write("roots.pem", [self.cluster.authority.root(), self.ca.roots().concat()].concat());
    }

    /// Creates it as the cluster's admin. `resource` is as for [`crate::Kube`].
    #[track_caller]
    pub fn create(&self, resource: &'static str, manifest: &Value) -> Object<'_> {
        self.object(resource, &self.kube.create(manifest))
    }

    pub fn object(&self, resource: &'static str, manifest: &Value) -> Object<'_> {
        Object { lab: self, resource, namespace: manifest.namespace().into(), name: manifest.name().into() }
    }

    /// The pair in a TLS Secret.
    pub fn pair_in(&self, namespace: &str, name: &str) -> Option<Identity> {
        let secret = self.kube.get("secrets", namespace, name)?;
        Some(Identity { chain: secret.secret_value("tls.crt"), key: secret.secret_value("tls.key") })
    }

    #[track_caller]
    pub fn wait_secret(&self, namespace: &str, name: &str, accept: impl Fn(&Certificate) -> bool) -> Certificate {
        eventually(&format!("a certificate in {namespace}/{name}"), || {
            Certificate::leaf(&self.pair_in(namespace, name)?.chain).ok().filter(&accept)
        })
    }

    pub fn put_pair(&self, namespace: &str, name: &str, pair: &Identity) {
        let (metadata, data) =
            (json!({"name": name, "namespace": namespace}), json!({"tls.crt": pair.chain, "tls.key": pair.key}));
        self.kube.apply(&json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": metadata, "stringData": data}));
    }
}

impl Object<'_> {
    #[track_caller]
    pub fn get(&self) -> Value {
        self.lab.kube.get(self.resource, &self.namespace, &self.name).expect("the object exists")
    }

    pub fn spec(&self) -> Value {
        self.get()["spec"].take()
    }

    /// Null if it has none.
    pub fn status(&self) -> Value {
        let object = self.get();
        serde_yaml::from_str(object["status"]["report"].as_str().unwrap_or(object.annotation(STATUS)))
            .expect("the status is YAML")
    }

    #[track_caller]
    pub fn patch(&self, patch: Value) {
        self.lab.kube.patch(self.resource, &self.namespace, &self.name, &patch);
    }

    #[track_caller]
    pub fn set_status(&self, status: Value) {
        self.lab.kube.patch(
            self.resource,
            &self.namespace,
            &format!("{}/status", self.name),
            &json!({"status": status}),
        );
    }

    /// A key with no slash is taken to be under `acme.openshift.io/`.
    #[track_caller]
    pub fn annotate(&self, key: &str, value: impl Into<Value>) {
        self.patch(json!({"metadata": {"annotations": {crate::route::annotation_key(key): value.into()}}}));
    }

    pub fn delete(&self) {
        self.lab.kube.delete(self.resource, &self.namespace, &self.name);
    }

    /// Waits for an event with this reason whose message contains all of `parts`.
    #[track_caller]
    pub fn wait_event(&self, reason: &str, parts: &[&str]) -> Event {
        let uid = self.get()["metadata"]["uid"].take();
        eventually(&format!("the event {reason} saying {parts:?} on {}", self.name), || {
            let all =
                self.lab.kube.list("events", if self.namespace.is_empty() { "default" } else { &self.namespace }, "");
            let mut own = all.iter().filter(|event| event["involvedObject"]["uid"] == uid).map(Event::new);
            own.find(|event| event.says(reason, parts)).ok_or_else(|| self.status())
        })
    }

    #[track_caller]
    pub fn wait_status(&self, field: &str, value: &str) -> Value {
        eventually(&format!("{field}: {value} in the status of {}", self.name), || {
            let status = self.status();
            if status[field] == value { Ok(status) } else { Err(status) }
        })
    }
}

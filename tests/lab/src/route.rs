//! A user's Route: making it, editing it, and seeing what became of it.

use std::fmt;

use anyhow::ensure;
use serde_json::{Value, json};

use crate::app::{self, PAGE};
use crate::base::json::{Json, merge};
use crate::base::pki::{Certificate, Identity};
use crate::base::wait::eventually;
use crate::{DOMAIN, Lab};

pub const TLS_ACME: &str = "kubernetes.io/tls-acme";
pub const STATUS: &str = "acme.openshift.io/status";

#[must_use]
#[derive(Clone)]
pub struct NewRoute<'lab> {
    lab: &'lab Lab,
    pub manifest: Value,
}

impl Lab {
    /// An annotated Route to the app in `lab.shop`, for `<name>.apps.example.com`, with no `spec.tls`.
    pub fn route(&self, name: &str) -> NewRoute<'_> {
        let manifest = json!({
            "apiVersion": "route.openshift.io/v1",
            "kind": "Route",
            "metadata": {"name": name, "namespace": self.shop, "annotations": {TLS_ACME: "true"}},
            "spec": {"host": format!("{name}.{DOMAIN}"), "to": {"kind": "Service", "name": app::SERVICE}, "port": {"targetPort": "http"}},
        });
        NewRoute { lab: self, manifest }
    }

    /// `count` Routes, each with a host of its own.
    pub fn routes(&self, count: usize) -> Vec<Route<'_>> {
        (0..count).map(|number| self.route(&format!("site-{number}")).create()).collect()
    }

    /// The events about any object, oldest first.
    pub fn events(&self, namespace: &str, name: &str) -> Vec<Event> {
        let mut events = self.kube.list("events", namespace, "");
        events.retain(|event| event["involvedObject"]["name"] == name);
        events.sort_by_key(|event| event["metadata"]["resourceVersion"].text().parse::<u64>().ok());
        events.iter().map(Event::new).collect()
    }
}

/// A key with no slash is short for one under `acme.openshift.io/`.
pub(crate) fn annotation_key(key: &str) -> String {
    if key.contains('/') { key.into() } else { format!("acme.openshift.io/{key}") }
}

impl<'lab> NewRoute<'lab> {
    /// A merge patch for the whole manifest.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.manifest, patch);
        self
    }

    pub fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn host(self, host: &str) -> Self {
        self.spec(json!({"host": host}))
    }

    pub fn path(self, path: &str) -> Self {
        self.spec(json!({"path": path}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// A key with no slash is taken to be under `acme.openshift.io/`.
    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {annotation_key(key): value}}}))
    }

    pub fn unmanaged(self) -> Self {
        self.with(json!({"metadata": {"annotations": {TLS_ACME: null}}}))
    }

    /// Edge termination with a certificate that is there already.
    pub fn holding(self, identity: &Identity) -> Self {
        self.spec(json!({"tls": {"termination": "edge", "certificate": identity.chain, "key": identity.key}}))
    }

    pub fn reencrypt(self) -> Self {
        let tls = json!({"termination": "reencrypt", "destinationCACertificate": self.lab.cluster.authority.root()});
        self.spec(json!({"tls": tls, "port": {"targetPort": "https"}}))
    }

    pub fn passthrough(self) -> Self {
        self.spec(json!({"tls": {"termination": "passthrough"}, "port": {"targetPort": "https"}}))
    }

    /// Creates it as the project's admin.
    #[track_caller]
    pub fn create(&self) -> Route<'lab> {
        let created = self.lab.developer.create(&self.manifest);
        Route { lab: self.lab, namespace: created.namespace().into(), name: created.name().into() }
    }
}

pub struct Route<'lab> {
    lab: &'lab Lab,
    pub namespace: String,
    pub name: String,
}

fn host_of(route: &Value) -> String {
    route["spec"]["host"].as_str().unwrap_or(route["status"]["ingress"][0]["host"].text()).to_lowercase()
}

impl Route<'_> {
    #[track_caller]
    pub fn get(&self) -> Value {
        self.lab.kube.get("routes", &self.namespace, &self.name).expect("the Route exists")
    }

    pub fn spec(&self) -> Value {
        self.get()["spec"].take()
    }

    /// `spec.host`, or else the first that a router gave it.
    pub fn host(&self) -> String {
        host_of(&self.get())
    }

    /// The status annotation, parsed; null if there is none.
    pub fn status(&self) -> Value {
        serde_yaml::from_str(self.get().annotation(STATUS)).expect("the status is YAML")
    }

    /// The certificate in `spec.tls` now.
    pub fn certificate(&self) -> Option<Certificate> {
        Certificate::leaf(self.spec()["tls"]["certificate"].text()).ok()
    }

    pub fn events(&self) -> Vec<Event> {
        self.lab.events(&self.namespace, &self.name)
    }

    pub fn warnings(&self) -> Vec<Event> {
        self.events().into_iter().filter(|event| event.is_warning).collect()
    }

    /// A merge patch, by the cluster's admin, who may change even the host.
    #[track_caller]
    pub fn patch(&self, patch: Value) {
        self.lab.kube.patch("routes", &self.namespace, &self.name, &patch);
    }

    #[track_caller]
    pub fn annotate(&self, key: &str, value: &str) {
        self.patch(json!({"metadata": {"annotations": {annotation_key(key): value}}}));
    }

    #[track_caller]
    pub fn unannotate(&self, key: &str) {
        self.patch(json!({"metadata": {"annotations": {annotation_key(key): null}}}));
    }

    pub fn delete(&self) {
        self.lab.kube.delete("routes", &self.namespace, &self.name);
    }

    /// Waits until a client gets the app's page over TLS that verifies against one of the ACME CAs.
    #[track_caller]
    pub fn wait_served(&self) -> Certificate {
        self.wait_served_with("a certificate", |_| true)
    }

    #[track_caller]
    pub fn wait_replaced(&self, old: &Certificate) -> Certificate {
        self.wait_served_with("a new certificate", |served| served.serial != old.serial)
    }

    #[track_caller]
    pub fn wait_served_with(&self, what: &str, accept: impl Fn(&Certificate) -> bool) -> Certificate {
        eventually(&format!("{} to be served with {what}", self.name), || {
            let route = self.get();
            let (reply, certificate) = self.lab.fetch(&host_of(&route), route["spec"]["path"].text())?;
            ensure!(reply.text() == PAGE, "the answer is {} {}", reply.status, reply.text());
            ensure!(accept(&certificate), "it is served with {certificate:?}");
            Ok(certificate)
        })
    }

    /// Waits for a certificate in `spec.tls`, served or not.
    #[track_caller]
    pub fn wait_certificate(&self) -> Certificate {
        eventually(&format!("a certificate in {}", self.name), || self.certificate())
    }

    /// Waits for an event with this reason whose message contains all of `parts`.
    #[track_caller]
    pub fn wait_event(&self, reason: &str, parts: &[&str]) -> Event {
        eventually(&format!("the event {reason} saying {parts:?} on {}", self.name), || {
            self.events().into_iter().find(|event| event.says(reason, parts))
        })
    }

    #[track_caller]
    pub fn wait_warning(&self, reason: &str, parts: &[&str]) -> Event {
        let event = self.wait_event(reason, parts);
        assert!(event.is_warning, "{event} is not a warning");
        event
    }

    /// Waits until a field of the status annotation has this value, and returns the status.
    #[track_caller]
    pub fn wait_status(&self, field: &str, value: &str) -> Value {
        eventually(&format!("{field}: {value} in the status of {}", self.name), || {
            Some(self.status()).filter(|status| status[field] == value)
        })
    }

    /// Waits until a router has admitted it.
    #[track_caller]
    pub fn wait_admitted(&self) {
        eventually(&format!("a router to admit {}", self.name), || {
            self.get()["status"]["ingress"].items().iter().any(|entry| entry["conditions"][0]["status"] == "True")
        });
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub count: u64,
}

impl Event {
    pub(crate) fn new(event: &Value) -> Self {
        Self {
            is_warning: event["type"] == "Warning",
            reason: event["reason"].text().into(),
            message: event["message"].text().into(),
            count: event["count"].as_u64().unwrap_or(1),
        }
    }

    pub fn says(&self, reason: &str, parts: &[&str]) -> bool {
        self.reason == reason && parts.iter().all(|part| self.message.contains(part))
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_warning { "Warning" } else { "Normal" };
        let repeats = if self.count > 1 { format!(" (x{})", self.count) } else { String::new() };
        write!(f, "{kind} {}{repeats}: {}", self.reason, self.message)
    }
}

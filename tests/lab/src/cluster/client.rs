//! A small Kubernetes client for JSON objects.

use std::fmt;

use http::Method;
use serde_json::{Value, json};

use crate::base::json::Json;
use crate::base::runtime::block_on;
use crate::base::server::{self, Reply};
use crate::base::wait::PATIENCE;

/// The API version of each resource that the lab knows, by its plural.
const RESOURCES: &[(&str, &[&str])] = &[
    (
        "v1",
        &[
            "configmaps",
            "events",
            "limitranges",
            "namespaces",
            "nodes",
            "pods",
            "resourcequotas",
            "secrets",
            "serviceaccounts",
            "services",
        ],
    ),
    ("apps/v1", &["deployments", "replicasets"]),
    ("acme.openshift.io/v1alpha1", &["acmeissuers", "clusteracmeissuers", "acmecertificates"]),
    ("cert-manager.io/v1", &["certificates", "issuers", "clusterissuers"]),
    ("config.openshift.io/v1", &["apiservers", "infrastructures", "ingresses.config"]),
    ("gateway.networking.k8s.io/v1", &["gatewayclasses", "gateways", "httproutes"]),
    ("gateway.networking.k8s.io/v1beta1", &["referencegrants"]),
    ("operator.openshift.io/v1", &["ingresscontrollers"]),
    ("apiextensions.k8s.io/v1", &["customresourcedefinitions"]),
    ("coordination.k8s.io/v1", &["leases"]),
    ("discovery.k8s.io/v1", &["endpointslices"]),
    ("networking.k8s.io/v1", &["ingressclasses", "ingresses", "networkpolicies"]),
    ("rbac.authorization.k8s.io/v1", &["clusterrolebindings", "clusterroles", "rolebindings", "roles"]),
    ("route.openshift.io/v1", &["routes"]),
];

/// Acts as one user. A resource is named by its plural, and "" is no namespace or all of them.
/// Methods panic if the API server refuses, except those that return a `Result`.
#[derive(Clone)]
pub struct Kube {
    http: reqwest::Client,
    origin: String,
    token: String,
    field_manager: String,
}

/// The API server's refusal. The code is 0 if there was no answer.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Refusal {}

impl Kube {
    pub(crate) fn new(origin: &str, roots: &str, token: &str) -> Self {
        let http = server::client(roots).build().expect("an HTTP client");
        Self { http, origin: origin.into(), token: token.into(), field_manager: "lab".into() }
    }

    /// The same user, seen in `managedFields` under another name.
    pub fn as_manager(&self, field_manager: &str) -> Self {
        Self { field_manager: field_manager.into(), ..self.clone() }
    }

    #[track_caller]
    pub fn get(&self, resource: &str, namespace: &str, name: &str) -> Option<Value> {
        unless_missing(block_on(self.send(Method::GET, &path(resource, namespace, name), None)))
    }

    /// `labels` is a label selector, and may be empty.
    #[track_caller]
    pub fn list(&self, resource: &str, namespace: &str, labels: &str) -> Vec<Value> {
        let path = format!("{}?labelSelector={labels}", path(resource, namespace, ""));
        unless_missing(block_on(self.send(Method::GET, &path, None))).unwrap_or_default()["items"].items().to_vec()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).expect("create an object")
    }

    pub fn try_create(&self, object: &Value) -> Result<Value, Refusal> {
        block_on(self.send(Method::POST, &collection_of(object), Some(object)))
    }

    /// A server-side apply that wins conflicts.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let path = format!("{}/{}?force=true", collection_of(object), object.name());
        let request = self.request(Method::PATCH, &path).header("content-type", "application/apply-patch+yaml");
        match block_on(answer(request.body(object.to_string()))) {
            Ok(applied) => applied,
            Err(refusal) => panic!("apply {} {}: {refusal}", object["kind"], object.name()),
        }
    }

    /// A merge patch. `name` may end in a subresource, as in `shop/status`.
    #[track_caller]
    pub fn patch(&self, resource: &str, namespace: &str, name: &str, patch: &Value) -> Value {
        self.try_patch(resource, namespace, name, patch).expect("patch an object")
    }

    pub fn try_patch(&self, resource: &str, namespace: &str, name: &str, patch: &Value) -> Result<Value, Refusal> {
        block_on(self.send(Method::PATCH, &path(resource, namespace, name), Some(patch)))
    }

    /// Deleting what is already gone is no error.
    #[track_caller]
    pub fn delete(&self, resource: &str, namespace: &str, name: &str) {
        let options = json!({"propagationPolicy": "Background"});
        unless_missing(block_on(self.send(Method::DELETE, &path(resource, namespace, name), Some(&options))));
    }

    /// Any request. The body of a PATCH is a merge patch.
    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Refusal> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = self.request(method, path).header("content-type", content_type);
        answer(request.body(body.map(Value::to_string).unwrap_or_default())).await
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        // The API server takes the field manager from the user agent, unless an apply names one.
        let request = self.http.request(method, format!("{}{path}", self.origin));
        request
            .bearer_auth(&self.token)
            .header("user-agent", &self.field_manager)
            .query(&[("fieldManager", &self.field_manager)])
    }
}

async fn answer(request: reqwest::RequestBuilder) -> Result<Value, Refusal> {
    let unanswered = |message| Refusal { code: 0, message };
    let response = request.timeout(PATIENCE).send().await.map_err(|error| unanswered(format!("{error:?}")))?;
    let reply = Reply::read(response).await.ok_or_else(|| unanswered("the reply was cut short".into()))?;
    let body = reply.to_json();
    if reply.status.is_success() {
        return Ok(body);
    }
    Err(Refusal {
        code: reply.status.as_u16(),
        message: body["message"].as_str().map_or_else(|| reply.text(), Into::into),
    })
}

#[track_caller]
fn unless_missing(result: Result<Value, Refusal>) -> Option<Value> {
    match result {
        Ok(object) => Some(object),
        Err(Refusal { code: 404, .. }) => None,
        Err(refusal) => panic!("the API server refused: {refusal}"),
    }
}

/// The URL path of an object, or of a collection if `name` is empty.
pub fn path(resource: &str, namespace: &str, name: &str) -> String {
    let known = RESOURCES.iter().find(|(_, resources)| resources.contains(&resource));
    let (version, _) = known.unwrap_or_else(|| panic!("add {resource} to RESOURCES in {}", file!()));
    format!("{}/{name}", collection(version, resource.trim_end_matches(".config"), namespace))
        .trim_end_matches('/')
        .into()
}

fn collection(version: &str, resource: &str, namespace: &str) -> String {
    let root = if version == "v1" { "api" } else { "apis" };
    match namespace {
        "" => format!("/{root}/{version}/{resource}"),
        _ => format!("/{root}/{version}/namespaces/{namespace}/{resource}"),
    }
}

fn collection_of(object: &Value) -> String {
    let kind = object["kind"].text().to_lowercase();
    let resource = match kind.strip_suffix('y').filter(|stem| !stem.ends_with('a')) {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    collection(object["apiVersion"].text(), &resource, object.namespace())
}

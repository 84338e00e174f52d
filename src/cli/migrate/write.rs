//! One write of a move, and the write that takes it back.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::api::{Manifest, Resource, text};
use crate::model::Labels;

const fn of_cert_manager(kind: &'static str, plural: &'static str) -> Resource {
    Resource { api_version: "cert-manager.io/v1", kind, plural }
}

pub const CERTIFICATE: Resource = of_cert_manager("Certificate", "certificates");
pub const ISSUER: Resource = of_cert_manager("Issuer", "issuers");
pub const CLUSTER_ISSUER: Resource = of_cert_manager("ClusterIssuer", "clusterissuers");

/// All that a move writes to. An undo file can name nothing else.
const WRITTEN: [Resource; 8] = [
    Resource::SECRET,
    Resource::ROUTE,
    Resource::INGRESS,
    Resource::GATEWAY,
    Resource::CERTIFICATE,
    Resource::ISSUER,
    Resource::CLUSTER_ISSUER,
    CERTIFICATE,
];

/// The order of a move's writes. After any of them, the cluster alone tells a later run what is left to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// Copies an account key or a credential to where our issuer reads it.
    Credentials,
    Issuer,
    /// Gives a Secret that its Certificate owns a second owner, so that it outlives the Certificate.
    /// Removing the first owner would not do, since cert-manager puts it back at once.
    Protect,
    /// Makes an object ask us in place of cert-manager. We leave the Secret alone until it is released.
    Claim,
    /// Deletes the Certificate.
    Delete,
    /// Takes cert-manager's marks and both owners off the Secret.
    Release,
}

/// It does not derive `Debug`, since it may hold a key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Create(Value),
    /// A merge patch.
    Patch(Value),
    /// With a UID, only that very object is deleted.
    Delete {
        uid: Option<String>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Write {
    pub stage: Stage,
    #[serde(rename = "kind", with = "by_kind")]
    pub resource: Resource,
    pub namespace: String,
    pub name: String,
    pub change: Change,
    #[serde(skip)]
    pub back: Option<Change>,
    /// The GitOps tool that would take this write back.
    #[serde(skip)]
    pub tracked_by: Option<&'static str>,
    /// For a write that has no place in Git but must come before the merge, the `oc` command that makes it.
    #[serde(skip)]
    pub command: Option<String>,
}

impl Write {
    pub fn create(stage: Stage, resource: Resource, fields: Value) -> Self {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&fields["metadata"][field]).to_owned());
        let (change, back) = (Change::Create(resource.object(fields)), Some(Change::Delete { uid: None }));
        Self { stage, resource, namespace, name, change, back, tracked_by: None, command: None }
    }

    pub fn patch(stage: Stage, resource: Resource, object: &Manifest, mut patch: Value, back: Value) -> Self {
        patch["metadata"]["uid"] = object.metadata.uid.as_str().into();
        Self::to(stage, resource, object, Change::Patch(patch), Change::Patch(back))
    }

    pub fn delete(certificate: &Manifest) -> Self {
        let own = &certificate.metadata;
        let metadata = json!({
            "name": own.name,
            "namespace": own.namespace,
            "labels": own.labels,
            "annotations": own.annotations,
            "ownerReferences": own.owner_references,
        });
        let again = CERTIFICATE.object(json!({"metadata": metadata, "spec": certificate.spec}));
        let change = Change::Delete { uid: Some(own.uid.clone()) };
        Self::to(Stage::Delete, CERTIFICATE, certificate, change, Change::Create(again))
    }

    fn to(stage: Stage, resource: Resource, object: &Manifest, change: Change, back: Change) -> Self {
        let (namespace, name) = (object.metadata.namespace.clone(), object.metadata.name.clone());
        // Secrets, and Certificates with an owner, only inherit a tool's marks from the object that they were made for.
        let is_generated =
            resource == Resource::SECRET || (resource == CERTIFICATE && !object.metadata.owner_references.is_empty());
        let tracked_by = gitops_tool(object).filter(|_| !is_generated);
        Self { stage, resource, namespace, name, change, back: Some(back), tracked_by, command: None }
    }

    pub fn reversed(&self) -> Option<Self> {
        let (namespace, name, change) = (self.namespace.clone(), self.name.clone(), self.back.clone()?);
        let Self { stage, resource, .. } = *self;
        Some(Self { stage, resource, namespace, name, change, back: None, tracked_by: None, command: None })
    }

    pub fn title(&self) -> String {
        title(self.resource.kind, &self.namespace, &self.name)
    }
}

pub fn title(kind: &str, namespace: &str, name: &str) -> String {
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("{kind} {namespace}{slash}{name}")
}

pub fn title_of(resource: Resource, object: &Manifest) -> String {
    title(resource.kind, &object.metadata.namespace, &object.metadata.name)
}

/// The GitOps tool that keeps the object as it is in Git.
pub fn gitops_tool(object: &Manifest) -> Option<&'static str> {
    const MARKS: [(&str, &str); 4] = [
        ("argocd.argoproj.io/tracking-id", "Argo CD"),
        ("argocd.argoproj.io/instance", "Argo CD"),
        ("kustomize.toolkit.fluxcd.io/name", "Flux"),
        ("helm.toolkit.fluxcd.io/name", "Flux"),
    ];
    let marked = MARKS.iter().find(|(key, _)| object.annotation(key).or(object.label(key)).is_some());
    // Before release 3, Argo CD's mark is a label that any Helm chart sets too.
    let by_label = object.label("app.kubernetes.io/instance").is_some()
        && object.metadata.managed_fields.iter().any(|editor| editor.manager.starts_with("argocd-"));
    marked.map(|(_, tool)| *tool).or(by_label.then_some("Argo CD"))
}

/// The merge patch that turns one set of labels or annotations into another.
pub fn difference(from: &Labels, to: &Labels) -> Map<String, Value> {
    let changed = from.keys().chain(to.keys()).filter(|key| from.get(*key) != to.get(*key));
    changed.map(|key| (key.clone(), json!(to.get(key)))).collect()
}

mod by_kind {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use super::{Resource, WRITTEN};

    pub fn serialize<S: Serializer>(resource: &Resource, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(resource.kind)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Resource, D::Error> {
        let kind = String::deserialize(deserializer)?;
        WRITTEN.into_iter().find(|it| it.kind == kind).ok_or_else(|| de::Error::custom("a kind that no move writes"))
    }
}

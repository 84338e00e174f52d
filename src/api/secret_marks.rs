//! The labels, annotations and owners by which other tools mark the Secrets that they keep.
//!
//! Field managers are not used as marks, since they stay after their tool has been removed.

use super::manifest::Manifest;
use crate::model::SecretOptions;

/// The marks of tools that fill a Secret from elsewhere. Copying tools put these on the copy, never on its source.
const WRITERS: [(&str, &str); 21] = [
    ("cert-manager.io/certificate-name", "cert-manager"),
    ("service.beta.openshift.io/originating-service-name", "OpenShift's service CA"),
    ("service.alpha.openshift.io/originating-service-name", "OpenShift's service CA"),
    ("replicator.v1.mittwald.de/replicate-from", "kubernetes-replicator"),
    ("replicator.v1.mittwald.de/replicated-at", "kubernetes-replicator"),
    ("replicator.v1.mittwald.de/replicated-from-version", "kubernetes-replicator"),
    ("reflector.v1.k8s.emberstack.com/reflects", "Reflector"),
    ("reflector.v1.k8s.emberstack.com/auto-reflects", "Reflector"),
    ("reflector.v1.k8s.emberstack.com/reflected-version", "Reflector"),
    ("kubed.appscode.com/origin", "Config Syncer (kubed)"),
    ("kubed.appscode.com/origin.name", "Config Syncer (kubed)"),
    ("reconcile.external-secrets.io/data-hash", "External Secrets"),
    ("reconcile.external-secrets.io/managed", "External Secrets"),
    ("reconcile.external-secrets.io/created-by", "External Secrets"),
    ("sealedsecrets.bitnami.com/managed", "Sealed Secrets"),
    ("sealedsecrets.bitnami.com/patch", "Sealed Secrets"),
    ("generate.kyverno.io/policy-name", "Kyverno"),
    ("secrets-store.csi.k8s.io/managed", "the Secrets Store CSI driver"),
    ("secrets.hashicorp.com/vso-ownerRefUID", "the Vault Secrets Operator"),
    ("hnc.x-k8s.io/inherited-from", "the Hierarchical Namespace Controller"),
    ("clustersecret.io/version", "ClusterSecret"),
];

/// The marks of tools that apply manifests.
const DEPLOYERS: [(&str, &str); 4] = [
    ("meta.helm.sh/release-name", "Helm"),
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("kapp.k14s.io/app", "kapp"),
];

fn marked_by(
    manifest: &Manifest,
    marks: &[(&str, &'static str)],
    ours: Option<&SecretOptions>,
) -> Option<&'static str> {
    let has = |key: &str| {
        manifest.annotation(key).or(manifest.label(key)).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    };
    let is_ours =
        |key: &str| ours.is_some_and(|ours| ours.labels.contains_key(key) || ours.annotations.contains_key(key));
    marks.iter().find(|(key, _)| has(key) && !is_ours(key)).map(|(_, tool)| *tool)
}

/// The tool that writes the Secret's content, if any. Its mark counts even beside our label, since a copy inherits that
/// label from its source. Keys that we added for a target (`ours`) do not count.
pub fn writer_of_content(manifest: &Manifest, ours: Option<&SecretOptions>) -> Option<&'static str> {
    marked_by(manifest, &WRITERS, ours)
}

/// The tool that would undo a change to the Secret's content, if any.
pub fn keeper(manifest: &Manifest) -> Option<&str> {
    let source = manifest.metadata.owner_references.iter().find(|owner| owner.kind.ends_with("Secret"));
    writer_of_content(manifest, None).or(marked_by(manifest, &DEPLOYERS, None)).or(source.map(|owner| &*owner.kind))
}

/// The deployment tool or owner that claims to have made the Secret, if any.
pub fn deployer(manifest: &Manifest) -> Option<&str> {
    let owner = manifest.metadata.owner_references.iter().find(|owner| owner.kind != "Route");
    marked_by(manifest, &DEPLOYERS, None)
        .or(owner.map(|owner| owner.kind.as_str()))
        .or(manifest.label("app.kubernetes.io/managed-by"))
}

//! The CRDs, generated from the types. `crds/` holds the output, and a test keeps it in step.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::certificate_spec::AcmeCertificate;
use crate::model::IssuerSpec;

/// Defines AcmeIssuer or ClusterAcmeIssuer, which differ only in their scope.
macro_rules! issuer_kind {
    ($spec:ident, $($own:tt)*) => {
        /// A certificate authority that speaks ACME, and how names are validated.
        #[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
        #[kube(group = "acme.openshift.io", version = "v1alpha1", status = "IssuerStatus", category = "acme", $($own)*)]
        #[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
        #[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
        #[kube(printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"))]
        #[kube(printcolumn(name = "Directory", type_ = "string", json_path = ".spec.directoryURL"))]
        #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
        pub struct $spec {
            #[serde(flatten)]
            spec: IssuerSpec,
        }
    };
}

issuer_kind!(
    NamespacedSpec,
    kind = "AcmeIssuer",
    namespaced,
    doc = "An ACME issuer for the Routes and Ingresses of its namespace."
);
issuer_kind!(ClusterSpec, kind = "ClusterAcmeIssuer", doc = "An ACME issuer that every namespace shares.");

/// What the controller has found out about the issuer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct IssuerStatus {
    /// The ACME account, for CAA records and for the CA's support.
    #[serde(rename = "accountURL")]
    account_url: Option<String>,
    /// Ready is true once the account is registered. Its reason tells when a rate limit holds orders back.
    #[serde(default)]
    conditions: Vec<Condition>,
}

/// Each CRD's name and YAML.
pub fn all() -> Result<Vec<(&'static str, String)>, serde_yaml::Error> {
    let crds = [
        (AcmeIssuer::crd_name(), AcmeIssuer::crd()),
        (ClusterAcmeIssuer::crd_name(), ClusterAcmeIssuer::crd()),
        (AcmeCertificate::crd_name(), AcmeCertificate::crd()),
    ];
    crds.into_iter().map(|(name, crd)| Ok((name, serde_yaml::to_string(&crd)?))).collect()
}

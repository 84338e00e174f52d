//! The kind AcmeCertificate. These types are also its CRD's schema, so their comments reach `oc explain`.

// clippy takes the printer columns for repeats of one attribute.
#![allow(clippy::duplicated_attributes)]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{KeyAlgorithm, Labels, SecretFormat};

/// Which names to get a certificate for, and where to put it.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "acme.openshift.io", version = "v1alpha1", kind = "AcmeCertificate", namespaced, category = "acme")]
#[kube(status = "CertificateStatus", doc = "A certificate in a Secret, for names that need not have a Route.")]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Secret", type_ = "string", json_path = ".spec.secretName"))]
#[kube(printcolumn(name = "Issuer", type_ = "string", json_path = ".status.issuer"))]
#[kube(printcolumn(name = "Expires", type_ = "string", json_path = ".status.notAfter"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct CertificateSpec {
    /// A name needs a Route, Ingress or Gateway in this namespace, or a dns01 or preauthorized solver that is granted to it.
    #[schemars(length(min = 1, max = 100))]
    dns_names: Vec<String>,
    /// The TLS Secret to write. It stays when this object is deleted.
    secret_name: String,
    /// The default is the issuer with the highest rank.
    issuer_name: Option<String>,
    /// The default is the issuer's.
    key_algorithm: Option<KeyAlgorithm>,
    /// The ACME profile to order.
    profile: Option<String>,
    /// A duration such as 30d, or a share of the lifetime such as 33%.
    renew_before: Option<String>,
    /// pkcs12 adds keystore.p12 to the Secret.
    keystore: Option<String>,
    /// The Secret with the keystore's password.
    keystore_password_secret: Option<String>,
    /// The password's key in that Secret. The default is password.
    keystore_password_key: Option<String>,
    /// The alias of the keystore's entry. The default is certificate.
    keystore_alias: Option<String>,
    /// More keys for the Secret: tls-combined.pem, key.der, ca.crt and truststore.p12.
    secret_formats: Option<Vec<SecretFormat>>,
    /// Metadata for the Secret.
    secret_template: Option<SecretTemplate>,
}

/// Metadata for the Secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretTemplate {
    /// Labels to add.
    labels: Option<Labels>,
    /// Annotations to add.
    annotations: Option<Labels>,
}

/// What the controller has done.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateStatus {
    /// Ready is true while the Secret holds a good certificate for the names.
    #[serde(default)]
    conditions: Vec<Condition>,
    /// Who made the certificate.
    issuer: Option<String>,
    /// When it expires.
    not_after: Option<String>,
    /// When it is due for renewal.
    renew_at: Option<String>,
    /// The YAML that a Route has in the annotation acme.openshift.io/status.
    report: Option<String>,
}

//! Where each kind lives in the API, and the labels that mark our objects.

use serde_json::Value;

use crate::model::Labels;

pub const FIELD_MANAGER: &str = "route-acme";
pub const TEMPORARY_LABEL: &str = "acme.openshift.io/temporary";
pub const INSTALL_LABEL: &str = "acme.openshift.io/install";
pub const RECORD_LABEL: &str = "acme.openshift.io/record";
pub const TLS_LABEL: &str = "acme.openshift.io/tls";
/// On a backup of a replaced pair. Its value is the certificate's fingerprint.
pub const BACKUP_LABEL: &str = "acme.openshift.io/replaced";
/// The label that a tenant's Secret needs before an issuer may send its content to a custom `endpoint`.
pub const ISSUER_USE_LABEL: &str = "acme.openshift.io/issuer-use";
/// The only namespace in which OpenShift reads IngressControllers.
pub const INGRESS_OPERATOR_NAMESPACE: &str = "openshift-ingress-operator";
pub const LEASE_NAME: &str = "route-acme";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resource {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

const fn resource(api_version: &'static str, kind: &'static str, plural: &'static str) -> Resource {
    Resource { api_version, kind, plural }
}

impl Resource {
    pub const ROUTE: Self = resource("route.openshift.io/v1", "Route", "routes");
    pub const INGRESS: Self = resource("networking.k8s.io/v1", "Ingress", "ingresses");
    pub const INGRESS_CLASS: Self = resource("networking.k8s.io/v1", "IngressClass", "ingressclasses");
    pub const GATEWAY: Self = resource("gateway.networking.k8s.io/v1", "Gateway", "gateways");
    pub const HTTP_ROUTE: Self = resource("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");
    pub const REFERENCE_GRANT: Self =
        resource("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "referencegrants");
    pub const INGRESS_CONTROLLER: Self =
        resource("operator.openshift.io/v1", "IngressController", "ingresscontrollers");
    pub const API_SERVER: Self = resource("config.openshift.io/v1", "APIServer", "apiservers");
    pub const INGRESS_CONFIG: Self = resource("config.openshift.io/v1", "Ingress", "ingresses");
    pub const INFRASTRUCTURE: Self = resource("config.openshift.io/v1", "Infrastructure", "infrastructures");
    pub const CERTIFICATE: Self = resource("acme.openshift.io/v1alpha1", "AcmeCertificate", "acmecertificates");
    pub const SELF_ACCESS_REVIEW: Self =
        resource("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
    pub const LOCAL_ACCESS_REVIEW: Self =
        resource("authorization.k8s.io/v1", "LocalSubjectAccessReview", "localsubjectaccessreviews");
    pub const ACCESS_REVIEW: Self = resource("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews");
    pub const TOKEN_REVIEW: Self = resource("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
    pub const ISSUER: Self = resource("acme.openshift.io/v1alpha1", "AcmeIssuer", "acmeissuers");
    pub const CLUSTER_ISSUER: Self = resource("acme.openshift.io/v1alpha1", "ClusterAcmeIssuer", "clusteracmeissuers");
    /// The request to a webhook solver. Each solver serves it under its own API group and resource name.
    pub const CHALLENGE_PAYLOAD: Self =
        resource("webhook.acme.cert-manager.io/v1alpha1", "ChallengePayload", "challengepayloads");
    pub const CONFIG_MAP: Self = resource("v1", "ConfigMap", "configmaps");
    pub const SECRET: Self = resource("v1", "Secret", "secrets");
    pub const SERVICE: Self = resource("v1", "Service", "services");
    pub const EVENT: Self = resource("v1", "Event", "events");
    pub const POD: Self = resource("v1", "Pod", "pods");
    pub const NAMESPACE: Self = resource("v1", "Namespace", "namespaces");
    pub const LIMIT_RANGE: Self = resource("v1", "LimitRange", "limitranges");
    pub const RESOURCE_QUOTA: Self = resource("v1", "ResourceQuota", "resourcequotas");
    pub const ENDPOINT_SLICE: Self = resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
    pub const REPLICA_SET: Self = resource("apps/v1", "ReplicaSet", "replicasets");
    pub const DEPLOYMENT: Self = resource("apps/v1", "Deployment", "deployments");
    pub const LEASE: Self = resource("coordination.k8s.io/v1", "Lease", "leases");
    pub const ROLE: Self = resource("rbac.authorization.k8s.io/v1", "Role", "roles");
    pub const ROLE_BINDING: Self = resource("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings");

    pub fn group(self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_cluster_scoped(self) -> bool {
        self.group() == "config.openshift.io"
            || [Self::CLUSTER_ISSUER, Self::INGRESS_CLASS, Self::NAMESPACE].contains(&self)
    }

    /// The collection's path: in one namespace or, if that is empty, in the whole cluster.
    pub fn path(self, namespace: &str) -> String {
        let namespace = if self.is_cluster_scoped() { "" } else { namespace };
        let root = if self.api_version == "v1" { "api" } else { "apis" };
        match namespace {
            "" => format!("/{root}/{}/{}", self.api_version, self.plural),
            _ => format!("/{root}/{}/namespaces/{namespace}/{}", self.api_version, self.plural),
        }
    }

    /// A new object of this kind with the given top-level fields.
    pub fn object(self, mut fields: Value) -> Value {
        fields["apiVersion"] = self.api_version.into();
        fields["kind"] = self.kind.into();
        fields
    }
}

pub fn temporary_labels(install: &str) -> Labels {
    [(TEMPORARY_LABEL, "true"), (INSTALL_LABEL, install)].map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

/// Whether this can be an object's name, and so is safe in a URL's path.
pub fn is_object_name(name: &str) -> bool {
    let inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part =
        |part: &str| part.starts_with(inner) && part.ends_with(inner) && part.chars().all(|c| inner(c) || c == '-');
    name.len() <= 253 && name.split('.').all(is_part)
}

//! Objects that have our annotation, but are of a kind that we do not serve. No controller sees them, so none warns.

use kube::api::ListParams;

use crate::api::annotations::{TLS_ACME, is_true};
use crate::api::{Manifest, Resource};
use crate::io::cluster::{ApiResult, Cluster};
use crate::model::{Diagnostic, Reason};

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const ON_GATEWAY: &str = "Annotate its Gateway in its place";
const AS_CERTIFICATE: &str = "Fill its Secret with an AcmeCertificate";

/// The kinds on which people expect the annotation to work, each with what to do in its place.
const KINDS: [(&str, &str, &str, &str); 8] = [
    (GATEWAY_API, "ListenerSet", "listenersets", AS_CERTIFICATE),
    ("gateway.networking.x-k8s.io/v1alpha1", "XListenerSet", "xlistenersets", AS_CERTIFICATE),
    (GATEWAY_API, "HTTPRoute", "httproutes", ON_GATEWAY),
    (GATEWAY_API, "GRPCRoute", "grpcroutes", ON_GATEWAY),
    (GATEWAY_API, "TLSRoute", "tlsroutes", ON_GATEWAY),
    ("networking.istio.io/v1beta1", "Istio Gateway", "gateways", AS_CERTIFICATE),
    ("projectcontour.io/v1", "HTTPProxy", "httpproxies", AS_CERTIFICATE),
    ("traefik.io/v1alpha1", "IngressRoute", "ingressroutes", AS_CERTIFICATE),
];

/// Looks in one namespace or, if that is empty, in all. Kinds that the user may not list are passed over.
pub async fn find(cluster: &Cluster, namespace: &str) -> ApiResult<Vec<Diagnostic>> {
    let mut all = Vec::new();
    for (api_version, kind, plural, fix) in KINDS {
        let problem = |object: Manifest| {
            let (namespace, name) = (&object.metadata.namespace, &object.metadata.name);
            let cause =
                format!("{kind} {namespace}/{name} asks for a certificate, but route-acme does not serve that kind");
            is_true(&object, TLS_ACME).then(|| Diagnostic::new(Reason::InvalidAnnotation, cause, fix))
        };
        let objects = cluster.at(Resource { api_version, kind, plural }, namespace);
        match objects.list_with(&ListParams::default(), problem).await {
            Err(error) if error.is_not_found() || error.is_forbidden() => {}
            found => all.extend(found?),
        }
    }
    Ok(all)
}

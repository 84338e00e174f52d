//! An IngressController as a target: the wildcard that its routers serve by default.

use std::sync::Arc;

use arcstr::ArcStr;
use serde_json::{Value, json};

use super::adapter::TargetAdapter;
use super::cluster::{self, Field, Holder};
use crate::api::{Decoder, INGRESS_OPERATOR_NAMESPACE, Manifest, Resource, text};
use crate::model::{Diagnostic, KeyAlgorithm, ObjectKey, Reason, Site, Target, TargetKind, normal_host, wording};

const CONSEQUENCES: &str = "The switch restarts the router pods. For the default IngressController, the switch and each renewal also restart OAuth, the console, kube-controller-manager and kube-scheduler, and kubeconfigs that pin the cluster's CA need the new root for `oc login`";

pub struct IngressController;

impl TargetAdapter for IngressController {
    fn resource(&self) -> Resource {
        Resource::INGRESS_CONTROLLER
    }

    fn command_name(&self) -> &'static str {
        "ingresscontroller"
    }

    fn read(&self, decoder: &Decoder, manifest: &Manifest) -> Option<Target> {
        let mut target = cluster::read(decoder, TargetKind::IngressController, manifest)?;
        if !target.managed {
            return Some(target);
        }
        // Default to RSA, since HAProxy would serve an ECDSA wildcard in place of a Route's own RSA certificate.
        Arc::make_mut(&mut target.settings).key_algorithm.get_or_insert(KeyAlgorithm::Rsa2048);
        let field = field(manifest);
        if let Ok(field) = &field {
            // No Route has this host, so the routers answer with their default certificate.
            let host = field.host.replacen('*', "route-acme-check", 1);
            target.sites = Some([Site::at_routers(host, [manifest.metadata.name.clone()].into())].into());
        }
        cluster::add_fields(self, decoder, manifest, &mut target, vec![field]);
        Some(target)
    }

    fn hosts<'a>(&self, manifest: &'a Manifest) -> Vec<&'a str> {
        manifest.status["domain"].as_str().into_iter().collect()
    }

    fn switch_patch(&self, _decoder: &Decoder, manifest: &Manifest, secrets: &[ArcStr]) -> Value {
        cluster::switch_patch(manifest, secrets, json!({"defaultCertificate": {"name": secret(manifest).name}}))
    }
}

fn secret(manifest: &Manifest) -> ObjectKey {
    cluster::secret("openshift-ingress", &manifest.metadata.name)
}

fn field(manifest: &Manifest) -> Result<Field, Diagnostic> {
    // Refuse one in any other namespace, or a tenant could have us write a Secret to openshift-ingress.
    if manifest.metadata.namespace != INGRESS_OPERATOR_NAMESPACE {
        let cause = format!("OpenShift reads IngressControllers only in namespace {INGRESS_OPERATOR_NAMESPACE}");
        return Err(Diagnostic::new(Reason::NotAllowed, cause, "Annotate one there"));
    }
    let domain = text(&manifest.status["domain"]);
    if domain.is_empty() {
        return Err(Diagnostic::new(
            Reason::NotAdmitted,
            "The ingress operator has not set status.domain yet",
            "If that lasts, read the IngressController's conditions",
        ));
    }
    let (secret, now) = (secret(manifest), &manifest.spec["defaultCertificate"]);
    Ok(Field {
        title: "spec.defaultCertificate".to_owned(),
        in_file: format!("write defaultCertificate: {{name: {}}}", secret.name),
        host: normal_host(&format!("*.{domain}")).map_err(|why| wording::invalid_host(domain, why))?,
        holder: Holder::of(text(&now["name"]), &secret),
        secret,
        consequences: CONSEQUENCES,
        undo: vec![cluster::restore("/spec/defaultCertificate", now)],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::annotations::TLS_ACME;
    use crate::model::Kind;

    #[test]
    fn a_hosted_clusters_wildcard_is_refused_only_if_a_service_manages_it() {
        for (tags, is_refused) in [(json!([]), false), (json!([{"key": "red-hat-managed", "value": "true"}]), true)] {
            let read = |object| serde_json::from_value::<Manifest>(object).unwrap();
            let status = json!({"controlPlaneTopology": "External", "platformStatus": {"aws": {"resourceTags": tags}}});
            let mut decoder = Decoder::new("acme");
            decoder.facts.note(
                Kind::Infrastructure,
                &read(json!({"metadata": {"name": "cluster"}, "status": status})),
                true,
            );
            let metadata = json!({
                "name": "default",
                "namespace": INGRESS_OPERATOR_NAMESPACE,
                "labels": {"hypershift.openshift.io/managed": "true"},
                "annotations": {TLS_ACME: "true"},
            });
            let object = read(json!({"metadata": metadata, "status": {"domain": "apps.example.com"}}));

            let target = IngressController.read(&decoder, &object).unwrap();

            assert_eq!((target.fault.is_some(), target.wants.is_empty()), (is_refused, is_refused));
        }
    }
}

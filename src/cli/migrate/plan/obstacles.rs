//! What either controller must be told before a move can start.

use std::collections::BTreeSet;

use super::group::Moving;
use super::moves::Move;
use crate::api::resource_of;
use crate::cli::deployment::Deployment;
use crate::cli::migrate::survey::Survey;
use crate::model::{Kind, ObjectKey, TargetKind};

pub fn find<'a>(
    survey: &Survey,
    issuers: &[Move],
    moving: impl Iterator<Item = &'a Moving<'a>> + Clone,
) -> Vec<String> {
    let claimed = moving.clone().flat_map(|it| &it.claims).map(|claim| &claim.target.key);
    let ours: Vec<&ObjectKey> = issuers.iter().flat_map(|it| &it.reporters).chain(claimed).collect();
    let has = |kind: Kind| ours.iter().any(|key| key.kind == kind);
    let mut obstacles = Vec::new();

    let annotation = &survey.decoder.annotation;
    if has(Kind::INGRESS) && survey.cert_manager.takes_annotations.contains(annotation) {
        obstacles.push(format!(
            "cert-manager has a default issuer, so it would take each Ingress with {annotation} too. Run it with --auto-certificate-annotations=none, or without --default-issuer-name."
        ));
    }
    if ours.iter().any(|key| {
        key.kind.target_kind().is_none_or(|it| it == TargetKind::AcmeCertificate)
            && survey.missing_apis.contains(&resource_of(key.kind))
    }) {
        obstacles.push("route-acme's CRDs are missing. Run `route-acme crds | oc apply -f -`.".to_owned());
    }
    let Some(controller) = survey.controller.clone().map(Deployment) else { return obstacles };

    let exposed = |it: &'a Moving<'a>| {
        it.certificates.iter().flat_map(|it| it.by_http01.keys()).filter_map(|name| it.routed.get(name))
    };
    let exposed: BTreeSet<_> = moving.flat_map(exposed).collect();
    for (kind, option) in [(TargetKind::Ingress, "ingress"), (TargetKind::Gateway, "gateway")] {
        if (has(Kind::Target(kind)) || exposed.contains(&kind)) && !controller.is_on(option) {
            obstacles.push(format!(
                "The controller runs without --{option}. Add the component deploy/components/{option}, or set the Helm value {option}=true."
            ));
        }
    }
    let install = &survey.decoder.install;
    let is_shared_issuer = |key: &ObjectKey| key.kind == Kind::ACME_ISSUER && key.namespace == *install;
    let in_namespaces = ours.iter().filter(|key| !key.namespace.is_empty() && !is_shared_issuer(key));
    let unserved: BTreeSet<_> = in_namespaces.clone().map(|key| &*key.namespace).collect();
    let unserved: Vec<_> = unserved.into_iter().filter(|namespace| !controller.serves(namespace)).collect();
    if !unserved.is_empty() {
        obstacles.push(format!(
            "The controller does not serve these namespaces: {}. Change its --namespace or --exclude-namespace, or move one namespace with -n.",
            unserved.join(", ")
        ));
    }
    if controller.is_on("shared-issuers-only") && in_namespaces.into_iter().any(|key| key.kind == Kind::ACME_ISSUER) {
        obstacles.push(
            "The controller would ignore the converted Issuers. Run it without --shared-issuers-only.".to_owned(),
        );
    }
    obstacles
}

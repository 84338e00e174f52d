//! The kinds of object that can route a challenge to us, with one adapter for each.

mod adapter;
pub mod http_route;
mod ingress;
mod route;

use serde_json::{Value, json};

use self::adapter::ExposerAdapter;
use super::{Decoder, INSTALL_LABEL, Manifest, owned_by, resource_of, temporary_labels};
use crate::api::annotations::EXPOSER_REVISION;
use crate::api::targets::exposer_style;
use crate::model::text::bounded;
use crate::model::{CHALLENGE_PATH, Exposer, ExposerKind, ExposerManager, ExposerPlan, Labels};

const PREDECESSOR_LABEL: &str = "acme.openshift.io/exposer-uid";

fn adapter(kind: ExposerKind) -> &'static dyn ExposerAdapter {
    match kind {
        ExposerKind::Route => &route::Route,
        ExposerKind::Ingress => &ingress::Ingress,
        ExposerKind::HttpRoute => &http_route::HttpRoute,
    }
}

pub fn read(decoder: &Decoder, kind: ExposerKind, manifest: &Manifest) -> Exposer {
    let routing = adapter(kind).read(manifest);
    // Check the name and path too, so that a label alone cannot make us delete someone's Route.
    let has_our_shape = manifest.metadata.name.starts_with("exposer-") && routing.path.starts_with(CHALLENGE_PATH);
    let manager = match manifest.label(INSTALL_LABEL) {
        Some(install) if has_our_shape && *install == *decoder.install => ExposerManager::ThisInstall,
        Some(_) if has_our_shape => ExposerManager::OtherInstall,
        None if has_our_shape && manifest.label(PREDECESSOR_LABEL).is_some() => ExposerManager::Predecessor,
        _ => ExposerManager::Other,
    };
    Exposer {
        preconditions: manifest.preconditions(),
        created: manifest.metadata.creation_timestamp.unwrap_or_default(),
        manager,
        host: bounded(routing.host).to_ascii_lowercase(),
        path: bounded(routing.path),
        service: bounded(routing.service),
        admission: routing.admission,
        revision: bounded(manifest.annotation(EXPOSER_REVISION).unwrap_or_default()),
        terminating_since: manifest.metadata.deletion_timestamp,
    }
}

pub fn manifest(install: &str, plan: &ExposerPlan) -> Value {
    let adapter = adapter(plan.kind);
    let labels: Labels = exposer_style::labels(&plan.style).into_iter().chain(temporary_labels(install)).collect();
    let defaults = adapter.default_annotations().iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
    let mut annotations: Labels = defaults.chain(exposer_style::annotations(&plan.style)).collect();
    annotations.insert(EXPOSER_REVISION.to_owned(), plan.revision());
    let metadata = json!({
        "name": plan.key.name,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": owned_by(&plan.owner, &plan.owner_uid),
    });
    resource_of(plan.key.kind).object(json!({"metadata": metadata, "spec": adapter.spec(plan)}))
}

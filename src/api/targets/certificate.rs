//! An AcmeCertificate as a target. Its spec says what other targets say in annotations.

use serde_json::{Value, json};

use super::adapter::{StatusPatch, TargetAdapter};
use super::{common, settings};
use crate::api::{Decoder, Manifest, Resource, condition, is_object_name, items, precondition_fields, status, text};
use crate::model::text::{quoted, trimmed};
use crate::model::{
    Delivery, Diagnostic, Extras, MAX_NAMES, Names, ObjectKey, Reason, State, Status, Target, TargetKind, Time, Want,
    normal_host, wording,
};

pub struct Certificate;

impl TargetAdapter for Certificate {
    fn resource(&self) -> Resource {
        Resource::CERTIFICATE
    }

    fn command_name(&self) -> &'static str {
        "acmecertificate"
    }

    fn read(&self, decoder: &Decoder, manifest: &Manifest) -> Option<Target> {
        let mut target =
            common::read(decoder, TargetKind::AcmeCertificate, &[], false, &as_annotated(decoder, manifest))?;
        target.fault = target.fault.map(|fault| Box::new(in_terms_of_spec(*fault, manifest)));
        target.status = status::hint(manifest);
        // Force a status write for each new generation, since `oc wait` compares it with `observedGeneration`.
        if condition(&manifest.status, "Ready")
            .is_none_or(|ready| ready["observedGeneration"] != manifest.metadata.generation)
        {
            target.status.digest = 0;
        }
        // There is no served check, since nothing says where the application listens.
        target.sites = Some(Box::default());
        match want(&target.key, &self.hosts(manifest), text(&manifest.spec["secretName"])) {
            Ok(want) => {
                target.extras = Some(Box::new(Extras { other_names: want.names.to_vec(), ..Extras::default() }));
                target.wants = vec![want];
            }
            Err(fault) => target.fault = Some(Box::new(fault)),
        }
        Some(target)
    }

    fn hosts<'a>(&self, manifest: &'a Manifest) -> Vec<&'a str> {
        items(&manifest.spec["dnsNames"]).iter().map(text).collect()
    }

    fn own_status(&self) -> Option<StatusPatch> {
        Some(status_patch)
    }
}

fn as_annotated(decoder: &Decoder, manifest: &Manifest) -> Manifest {
    let mut annotated = Manifest { metadata: manifest.metadata.clone(), ..Manifest::default() };
    let in_spec = settings::fields().filter_map(|(path, key)| {
        let value = manifest.spec.pointer(path).filter(|value| !value.is_null())?;
        Some((key.to_owned(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
    });
    annotated.metadata.annotations.extend(in_spec.chain([(decoder.annotation.clone(), "true".to_owned())]));
    annotated
}

/// Names the field that the user wrote, in place of the annotation that it stands for.
fn in_terms_of_spec(mut fault: Diagnostic, manifest: &Manifest) -> Diagnostic {
    for (path, key) in settings::fields().filter(|(_, key)| manifest.annotation(key).is_none()) {
        let field = format!("spec{} ", path.replace('/', "."));
        fault.cause = fault.cause.replace(&format!("The annotation {key} "), &format!("The field {field}"));
        fault.fix = fault.fix.replace(&format!("{key} "), &field);
    }
    fault
}

fn want(key: &ObjectKey, hosts: &[&str], typed: &str) -> Result<Want, Diagnostic> {
    let secret = trimmed(typed).to_lowercase();
    if !is_object_name(&secret) {
        return Err(Diagnostic::new(
            Reason::InvalidAnnotation,
            format!("spec.secretName is {}", quoted(typed)),
            "Give a name that a Secret can have",
        ));
    }
    if !(1..=MAX_NAMES).contains(&hosts.len()) {
        return Err(Diagnostic::new(
            Reason::InvalidHost,
            format!("spec.dnsNames has {} names", hosts.len()),
            format!("Give from 1 to {MAX_NAMES}"),
        ));
    }
    let names = hosts.iter().map(|typed| normal_host(typed).map_err(|why| wording::invalid_host(typed, why)));
    let names = Names::new(names.collect::<Result<Vec<_>, _>>()?);
    Ok(Want { names, secret: Some(key.secret_beside(&secret)), delivery: Delivery::SharedSecret })
}

fn status_patch(manifest: &Manifest, status: Option<&Status>, now: Time) -> Value {
    let fields = status.map(|status| {
        let is_ready = if status.state == Some(State::Ready) { "True" } else { "False" };
        let unchanged = condition(&manifest.status, "Ready").filter(|before| before["status"] == is_ready);
        let ready = json!({
            "type": "Ready",
            "status": is_ready,
            "reason": status.reason,
            "message": status.message,
            "observedGeneration": manifest.metadata.generation,
            "lastTransitionTime": unchanged.map_or_else(|| json!(now.whole_seconds()), |before| before["lastTransitionTime"].clone()),
        });
        json!({
            "conditions": [ready],
            "issuer": status.issuer,
            "notAfter": status.certificate_meta.as_ref().map(|meta| meta.not_after),
            "renewAt": status.renew_at,
            "report": status::write(status),
        })
    });
    json!({"metadata": precondition_fields(&manifest.preconditions()), "status": fields})
}

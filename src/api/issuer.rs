//! Issuers in their three forms, read strictly into one type.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::issuer_fields::{check_dns, check_fallback, exactly_one, fault, secret_name, web_address};
use super::strict::{Fault, conform};
use super::{Decoder, Manifest, condition, json, pem, precondition_fields, schedule, text, yaml};
use crate::model::text::{printable, quoted, trimmed};
use crate::model::{
    Diagnostic, Issuer, IssuerCondition, IssuerKind, IssuerSpec, Preconditions, Rank, Reason, Solver, is_dns_label,
    is_staging_url, normal_host, short_digest,
};

pub const CONFIG_MAP_SELECTOR: &str = "managed-by=openshift-acme,type=CertIssuer";
pub const CONFIG_MAP_KEY: &str = "cert-issuer.types.acme.openshift.io";

const PRIORITY: &str = "acme.openshift.io/priority";

pub static SPEC_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<IssuerSpec>().to_value()
});

/// The schema of a ConfigMap issuer: openshift-acme's format, with our further settings under `acmeCertIssuer`.
static CONFIG_MAP_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut acme = SPEC_SCHEMA.clone();
    if let Some(fields) = acme["properties"].as_object_mut() {
        let written_back = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let account =
            json!({"type": "object", "properties": {"contacts": fields.remove("contacts"), "status": written_back}});
        fields.retain(|name, _| !matches!(name.as_str(), "priority" | "accountSecretName"));
        fields.insert("account".to_owned(), account);
    }
    json!({
        "type": "object",
        "required": ["acmeCertIssuer"],
        "properties": {"type": {"type": "string", "enum": ["ACME"]}, "secretName": {"type": "string"}, "acmeCertIssuer": acme},
    })
});

pub fn read(decoder: &Decoder, kind: IssuerKind, manifest: &Manifest) -> Issuer {
    let key = manifest.key(kind.into());
    let shared = kind == IssuerKind::ClusterAcmeIssuer || key.namespace == decoder.install;
    let priority = priority(kind, manifest);
    let spec = priority.clone().and_then(|_| spec(kind, manifest));
    let mut spec = spec.map_err(|(cause, fix)| Diagnostic::new(Reason::InvalidIssuer, cause, fix));
    if decoder.shared_issuers_only && !shared {
        let cause = "This issuer is ignored, since the controller runs with --shared-issuers-only";
        spec =
            Err(Diagnostic::new(Reason::NotAllowed, cause, "Use a shared issuer, or ask the cluster's admin for one"));
    }
    // Take `staging` out of the spec, so that changing it does not count as a change to what is ordered.
    let staging =
        spec.as_mut().is_ok_and(|spec| spec.staging.take() == Some(true) || is_staging_url(&spec.directory_url));
    // A broken issuer keeps `byNameOnly`, or every Route that it outranks would wait for it.
    let by_name_only =
        spec.as_mut().map_or(manifest.spec["byNameOnly"] == true, |spec| spec.by_name_only.take() == Some(true));
    let status = &manifest.status;
    let rotate_key =
        manifest.annotation(super::annotations::ROTATE_ACCOUNT_KEY).and_then(|time| time.trim().parse().ok());
    let revision = [manifest.metadata.uid.clone(), serde_json::to_string(&spec).unwrap_or_default()];
    let revision =
        Vec::from_iter(revision.into_iter().chain(rotate_key.map(|time: crate::model::Time| time.to_string())));
    Issuer {
        preconditions: manifest.preconditions(),
        rank: Rank {
            tenant_owned: !shared,
            // An unreadable priority counts as the highest, since guessing low could send Routes to another CA.
            priority: priority.unwrap_or(i64::MAX),
            created: manifest.metadata.creation_timestamp.unwrap_or_default(),
        },
        staging,
        by_name_only,
        schedule: schedule::read(manifest),
        secret_namespace: if shared { decoder.install.clone() } else { key.namespace.clone() },
        rotate_key,
        revision: short_digest(&revision),
        spec,
        generation: manifest.metadata.generation,
        condition: condition(status, "Ready").map(|ready| IssuerCondition {
            ready: ready["status"] == "True",
            reason: printable(text(&ready["reason"]), 100),
            message: printable(text(&ready["message"]), 2048),
            account_url: status["accountURL"].as_str().map(|url| printable(url, 2048)),
            generation: ready["observedGeneration"].as_i64().unwrap_or(0),
            since: text(&ready["lastTransitionTime"]).parse().unwrap_or_default(),
        }),
        key,
    }
}

/// The labels that this ConfigMap still needs in order to be seen as an issuer.
pub fn missing_labels(config_map: &Manifest) -> Vec<&'static str> {
    let lacks = |label: &&str| label.split_once('=').is_none_or(|(key, value)| config_map.label(key) != Some(value));
    CONFIG_MAP_SELECTOR.split(',').filter(lacks).collect()
}

pub fn status_patch(preconditions: &Preconditions, condition: &IssuerCondition) -> Value {
    let ready = json!({
        "type": "Ready",
        "status": if condition.ready { "True" } else { "False" },
        "reason": condition.reason,
        "message": condition.message,
        "observedGeneration": condition.generation,
        "lastTransitionTime": condition.since,
    });
    json!({"metadata": precondition_fields(preconditions), "status": {"accountURL": condition.account_url, "conditions": [ready]}})
}

fn priority(kind: IssuerKind, manifest: &Manifest) -> Result<i64, Fault> {
    match (kind, manifest.annotation(PRIORITY)) {
        (IssuerKind::ConfigMap, Some(typed)) => trimmed(typed)
            .parse()
            .map_err(|_| fault(format!("The annotation {PRIORITY} is {}", quoted(typed)), "Make it a whole number")),
        _ => {
            let given = &manifest.spec["priority"];
            Ok(given.as_i64().or_else(|| trimmed(given.as_str()?).parse().ok()).unwrap_or(0))
        }
    }
}

fn spec(kind: IssuerKind, manifest: &Manifest) -> Result<IssuerSpec, Fault> {
    let (value, root) = if kind == IssuerKind::ConfigMap {
        (from_config_map(manifest)?, "acmeCertIssuer")
    } else {
        if manifest.spec.to_string().len() > yaml::MAX_TEXT {
            return Err(fault(format!("spec is larger than the limit of {} KiB", yaml::MAX_TEXT / 1024), "Shorten it"));
        }
        if let Some(why) = json::too_large(&manifest.spec) {
            return Err(fault(format!("spec {why}"), "Shorten it"));
        }
        let mut value = manifest.spec.clone();
        conform(&mut value, &SPEC_SCHEMA, "spec")?;
        (value, "spec")
    };
    let mut spec: IssuerSpec =
        serde_json::from_value(value).map_err(|error| fault(format!("{root}: {error}"), "Correct it"))?;
    check(&mut spec, root, kind)?;
    // The priority is kept only in the rank, so that changing it does not count as a change to what is ordered.
    spec.priority = None;
    Ok(spec)
}

fn from_config_map(manifest: &Manifest) -> Result<Value, Fault> {
    let Some(written) = manifest.data.get(CONFIG_MAP_KEY) else {
        let present: Vec<String> = manifest.data.keys().take(5).map(|key| quoted(key)).collect();
        let cause = format!("The ConfigMap has no key {CONFIG_MAP_KEY} (it has [{}])", present.join(", "));
        return Err(fault(cause, "Put the issuer under that key"));
    };
    let unreadable = |why| fault(format!("{CONFIG_MAP_KEY} cannot be read: {why}"), "Correct it");
    let mut whole: Value = yaml::parse(written).map_err(unreadable)?;
    conform(&mut whole, &CONFIG_MAP_SCHEMA, "")?;
    let mut spec = whole["acmeCertIssuer"].take();
    if let Some(contacts) = spec["account"].get("contacts").cloned() {
        spec["contacts"] = contacts;
    }
    spec["accountSecretName"] = whole["secretName"].take();
    Ok(spec)
}

/// Makes the checks that a schema cannot express, and normalizes the values.
fn check(spec: &mut IssuerSpec, root: &str, kind: IssuerKind) -> Result<(), Fault> {
    spec.directory_url = web_address(&spec.directory_url, &format!("{root}.directoryURL"), &["https"])?;
    for contact in &mut spec.contacts {
        let address =
            if contact.to_ascii_lowercase().starts_with("mailto:") { contact[7..].trim() } else { &**contact };
        let is_address =
            address.split_once('@').is_some_and(|(user, host)| !user.is_empty() && normal_host(host).is_ok());
        if !is_address || address.contains([' ', ',', ':', '<']) {
            return Err(fault(
                format!("The contact {} is not an e-mail address", quoted(contact)),
                "Write one address an entry",
            ));
        }
        *contact = format!("mailto:{address}");
    }
    for setting in [&mut spec.account_secret_name, &mut spec.ca_bundle, &mut spec.profile, &mut spec.preferred_chain] {
        setting.take_if(|value| value.is_empty());
    }
    spec.account_secret_name.as_deref().map_or(Ok(()), |name| secret_name(name, "The account's Secret"))?;
    if spec.ca_bundle.as_deref().is_some_and(|bundle| pem::certificates(bundle).is_none()) {
        return Err(fault(
            format!("{root}.caBundle holds no PEM certificate, or a damaged one"),
            "Paste the PEM text itself, not its base64",
        ));
    }
    if let Some(binding) = &spec.external_account_binding {
        secret_name(&binding.key_secret_ref.name, &format!("{root}.externalAccountBinding.keySecretRef"))?;
    }
    spec.fallback.as_mut().map_or(Ok(()), |fallback| check_fallback(fallback, &format!("{root}.fallback")))?;
    for (position, solver) in spec.solvers.iter_mut().enumerate() {
        check_solver(solver, &format!("{root}.solvers[{position}]"), kind)?;
    }
    Ok(())
}

fn check_solver(solver: &mut Solver, path: &str, kind: IssuerKind) -> Result<(), Fault> {
    let methods = [solver.http01.is_some(), solver.dns01.is_some(), solver.preauthorized.is_some()];
    exactly_one(methods.into_iter().filter(|given| *given).count(), path, "http01, dns01 and preauthorized")?;
    for zone in &mut solver.dns_zones {
        let normal = normal_host(zone.trim_start_matches(['*', '.']));
        *zone = normal.map_err(|why| {
            fault(format!("{path}.dnsZones has {}: {why}", quoted(zone)), "Write a zone such as example.com")
        })?;
    }
    for name in &mut solver.dns_names {
        *name = normal_host(name).map_err(|why| {
            fault(format!("{path}.dnsNames has {}: {why}", quoted(name)), "Write a name such as *.apps.example.com")
        })?;
    }
    for namespace in &mut solver.namespaces {
        namespace.make_ascii_lowercase();
        if !is_dns_label(namespace) {
            let fix = "List each by its name; for all of them write namespaceSelector: {}";
            return Err(fault(
                format!("{path}.namespaces has {}, which is no namespace's name", quoted(namespace)),
                fix,
            ));
        }
    }
    let grants_nobody = solver.namespaces.is_empty() && solver.namespace_selector.is_none();
    if kind == IssuerKind::ClusterAcmeIssuer && solver.http01.is_none() && grants_nobody {
        let cause =
            format!("{path} does not check that a namespace owns the host, so a shared issuer must say who may use it");
        return Err(fault(cause, "Add namespaces or namespaceSelector"));
    }
    solver.dns01.as_mut().map_or(Ok(()), |dns| check_dns(dns, &format!("{path}.dns01")))
}

//! Judging a file of manifests that no API server has seen.

use std::collections::{BTreeSet, VecDeque};

use serde_json::{Value, json};
use strum::VariantArray;

use super::annotations::{MANAGE_ROUTES, TLS_ACME};
use super::issuer::{self, CONFIG_MAP_KEY};
use super::kinds::kind_among;
use super::template::UNKNOWN;
use super::{
    Decoder, Manifest, Resource, annotations, own_kinds, resource_of, schedule, targets, template, text, yaml,
};
use crate::model::text::{bounded, quoted, suggestion};
use crate::model::{Diagnostic, Issuer, Kind, Object, Reason, Target, TargetKind};

pub const MAX_FILE: usize = 16 << 20;
/// The API server takes no larger request.
const MAX_OBJECT: usize = 3 << 20;

pub struct Finding {
    pub object: String,
    /// What the controller would understand the object to ask for.
    pub summary: String,
    pub problems: Vec<Diagnostic>,
    /// Settings that work, but may do harm.
    pub warnings: Vec<Diagnostic>,
}

impl Finding {
    fn new(object: &str, summary: String, all: Vec<Diagnostic>) -> Self {
        let (warnings, problems) = all.into_iter().partition(|problem| problem.reason == Reason::Disruptive);
        Self { object: object.trim_end().to_owned(), summary, problems, warnings }
    }
}

/// One finding for each object that concerns us.
pub fn check(file: &[u8]) -> Result<Vec<Finding>, String> {
    objects(file)?.into_iter().filter_map(|object| judge(object).transpose()).collect()
}

/// Every object in the file, with lists and templates unpacked.
pub fn objects(file: &[u8]) -> Result<Vec<Value>, String> {
    if file.len() > MAX_FILE {
        return Err(format!("it is larger than the limit of {} MiB; split it", MAX_FILE >> 20));
    }
    let documents = yaml::parse_all(&decode(file)?, MAX_FILE * 2)?;
    if documents.iter().all(Value::is_null) {
        return Err("it is empty".to_owned());
    }
    let (mut objects, mut rest) = (Vec::new(), VecDeque::from(documents));
    while let Some(mut document) = rest.pop_front() {
        let inner = match document {
            Value::Null => continue,
            Value::Array(list) => list,
            _ if text(&document["kind"]).ends_with("List") && document["items"].is_array() => {
                vec![document["items"].take()]
            }
            _ if document["kind"] == "Template" => template::objects(document)?,
            _ => {
                objects.push(document);
                continue;
            }
        };
        inner.into_iter().rev().for_each(|object| rest.push_front(object));
    }
    Ok(objects)
}

/// Decodes a file as UTF-8 or UTF-16. PowerShell's `>` writes UTF-16.
pub fn decode(file: &[u8]) -> Result<String, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match file {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(file.to_vec()).ok(),
    };
    text.ok_or_else(|| "it is not text in UTF-8 or UTF-16; save it as UTF-8".to_owned())
}

fn judge(mut object: Value) -> Result<Option<Finding>, String> {
    if object.get("acmeCertIssuer").is_some() {
        let labels = json!({"managed-by": "openshift-acme", "type": "CertIssuer"});
        let metadata = json!({"name": "content", "labels": labels});
        return judge(
            Resource::CONFIG_MAP.object(json!({"metadata": metadata, "data": {CONFIG_MAP_KEY: object.to_string()}})),
        );
    }
    let (typed, version) = (bounded(text(&object["kind"])), bounded(text(&object["apiVersion"])));
    if typed.is_empty() {
        return Err("it holds something that is no Kubernetes object, since it has no kind".to_owned());
    }
    let title = format!("{typed} {}", bounded(text(&object["metadata"]["name"])));
    let finding = |summary, problems| Ok(Some(Finding::new(&title, summary, problems)));
    let has_own_marks =
        object["metadata"]["annotations"].get(TLS_ACME).or(object["data"].get(CONFIG_MAP_KEY)).is_some();
    let kinds = || Kind::targets().chain(Kind::ISSUERS);
    let Some(kind) = kind_among(kinds(), &object) else {
        if typed == "Namespace" {
            return Ok(of_namespace(object)
                .map(|problems| Finding::new(&title, "its settings can be read".to_owned(), problems)));
        }
        let kinds: BTreeSet<_> = kinds().map(|kind| resource_of(kind).kind).collect();
        let cause = format!("route-acme reads no kind {} in {}", quoted(&typed), quoted(&version));
        let unknown = Diagnostic::new(Reason::InvalidIssuer, cause, suggestion(&typed, &Vec::from_iter(kinds)));
        return if has_own_marks || version.starts_with("acme.openshift.io") {
            finding(String::new(), vec![unknown])
        } else {
            Ok(None)
        };
    };
    let is_marked_issuer = has_own_marks
        || (object["metadata"]["labels"]["managed-by"] == "openshift-acme"
            && object["metadata"]["labels"]["type"] == "CertIssuer");
    if !concerns_us(kind, &object, is_marked_issuer) {
        return Ok(None);
    }
    let problem = |(cause, fix): (String, String)| Diagnostic::new(reason_for(kind), cause, fix);
    let whole = object.to_string();
    if whole.len() > MAX_OBJECT {
        let cause = format!("The API server will refuse an object of more than {} MiB", MAX_OBJECT >> 20);
        return finding(String::new(), vec![problem((cause, "Split it".to_owned()))]);
    }
    let refusals = own_kinds::faults(kind, &object);
    drop_what_the_server_ignores(&mut object);
    let mut problems = make_values_text(&mut object, kind);
    let Ok(mut manifest) = serde_json::from_value::<Manifest>(object) else {
        return finding(
            String::new(),
            vec![problem(("Its metadata or data has a field of the wrong type".to_owned(), "Correct it".to_owned()))],
        );
    };
    let missing_labels = issuer::missing_labels(&manifest);
    if kind == Kind::CONFIG_MAP_ISSUER && !missing_labels.is_empty() {
        problems.push(problem((
            "The controller will not see it".to_owned(),
            format!("Label it {}", missing_labels.join(" and ")),
        )));
    }
    let resource = resource_of(kind);
    if typed != resource.kind || (version != resource.api_version && !is_older_version(kind, &version)) {
        let fix = format!("Write apiVersion: {} and kind: {}", resource.api_version, resource.kind);
        problems.push(problem(("The API server will not know its apiVersion or kind".to_owned(), fix)));
    }
    let (summary, own) = as_the_controller_reads(kind, &mut manifest, whole.contains(UNKNOWN));
    // If the controller's own check finds fault with an issuer, drop the schema's faults in `spec`.
    // They are often the same ones, and the controller words them better.
    let is_issuer_broken = matches!(kind, Kind::Issuer(_)) && !own.is_empty();
    problems
        .extend(refusals.into_iter().filter(|(cause, _)| !(is_issuer_broken && cause.contains("spec"))).map(problem));
    problems.extend(own);
    problems.dedup();
    finding(summary, problems)
}

/// Drops the status and the metadata that the API server sets itself. Charts often have stubs or nulls there.
fn drop_what_the_server_ignores(object: &mut Value) {
    object["status"].take();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let taken = ["name", "namespace", "labels", "annotations", "ownerReferences"];
        metadata.retain(|field, value| taken.contains(&field.as_str()) && !value.is_null());
    }
}

/// Whether it is an issuer, asks for a certificate, or has something that looks meant for us.
fn concerns_us(kind: Kind, object: &Value, is_marked_issuer: bool) -> bool {
    let metadata = &object["metadata"];
    let keys = || {
        [&metadata["annotations"], &metadata["labels"]]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|map| map.keys())
    };
    let is_ours = |key: &String| {
        key.to_lowercase().contains("acme") || strsim::osa_distance(&bounded(key).to_lowercase(), TLS_ACME) <= 3
    };
    match kind {
        Kind::CONFIG_MAP_ISSUER => is_marked_issuer,
        Kind::Target(TargetKind::AcmeCertificate) | Kind::Issuer(_) => true,
        _ => keys().any(is_ours),
    }
}

fn is_older_version(kind: Kind, version: &str) -> bool {
    matches!(
        (kind, version),
        (Kind::ROUTE, "v1") | (Kind::Target(TargetKind::Gateway), "gateway.networking.k8s.io/v1beta1")
    )
}

/// Decodes the object as the controller would, and returns a summary and the problems.
/// Whatever depends on the cluster, or on a Template parameter with no value, is assumed to be right.
fn as_the_controller_reads(kind: Kind, manifest: &mut Manifest, has_parameters: bool) -> (String, Vec<Diagnostic>) {
    if has_parameters {
        if manifest.spec.to_string().contains(UNKNOWN)
            && kind.target_kind().is_none_or(|kind| kind == TargetKind::AcmeCertificate)
            || manifest.data.values().any(|value| value.contains(UNKNOWN))
        {
            return ("its settings depend on parameters, and were not read".to_owned(), Vec::new());
        }
        let annotations = &mut manifest.metadata.annotations;
        for (key, value) in annotations.iter_mut().filter(|(_, value)| value.contains(UNKNOWN)) {
            *value = match key.as_str() {
                TLS_ACME => "true".to_owned(),
                annotations::KEYSTORE_PASSWORD => continue,
                _ => String::new(),
            };
        }
        annotations.retain(|_, value| !value.is_empty());
    }
    if manifest.metadata.namespace.is_empty() && !resource_of(kind).is_cluster_scoped() {
        manifest.metadata.namespace = "default".to_owned();
    }
    let decoder = Decoder { kinds: TargetKind::VARIANTS.into(), ..Decoder::new("-") };
    let needs_cluster = |problem: &Diagnostic| {
        kind != Kind::ROUTE && matches!(problem.reason, Reason::NotAdmitted | Reason::NotAllowed)
    };
    match decoder.read(kind, manifest).object {
        Some(Object::Issuer(issuer)) => of_issuer(&issuer),
        Some(Object::Target(target)) => {
            let (summary, mut problems) = of_target(&target);
            problems.retain(|problem| !needs_cluster(problem));
            let adapter = kind.target_kind().filter(|_| target.managed).map(targets::adapter);
            let for_file = adapter.into_iter().flat_map(|adapter| adapter.warnings_for_file(manifest));
            problems.extend(for_file.filter(|warning| !target.warnings.contains(warning)));
            (summary, problems)
        }
        _ => ("asks for no certificate".to_owned(), Vec::new()),
    }
}

/// The problems in a Namespace's annotations. None if it has no annotation of ours.
fn of_namespace(mut object: Value) -> Option<Vec<Diagnostic>> {
    object["metadata"]["annotations"].as_object()?.keys().find(|key| key.to_lowercase().contains("acme"))?;
    let mut problems = make_values_text(&mut object, Kind::Namespace);
    let manifest: Manifest = serde_json::from_value(object).ok()?;
    problems.extend(schedule::read(&manifest).faults);
    problems.extend(targets::settings::faults_of_namespace(&manifest));
    problems.extend(
        annotations::parsed(&manifest, MANAGE_ROUTES, "Set it to \"true\" or \"false\"", |typed| {
            typed.to_lowercase().parse::<bool>().ok()
        })
        .err(),
    );
    problems.retain(|problem| !problem.cause.contains(UNKNOWN));
    Some(problems)
}

fn reason_for(kind: Kind) -> Reason {
    if matches!(kind, Kind::Issuer(_)) { Reason::InvalidIssuer } else { Reason::InvalidAnnotation }
}

/// Reports each annotation, label or data value that is no string, and turns it into one.
/// The API server refuses such values, as in `tls-acme: true` without quotes.
fn make_values_text(object: &mut Value, kind: Kind) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for place in ["/metadata/annotations", "/metadata/labels", "/data"] {
        let fields = object.pointer_mut(place).and_then(Value::as_object_mut).into_iter().flatten();
        for (key, value) in fields.filter(|(_, value)| !value.is_string()) {
            if !value.is_null() {
                let fix = if value.is_object() { "Put | after the key" } else { "Put it in quotes" };
                problems.push(Diagnostic::new(
                    reason_for(kind),
                    format!("The value of {} is not text", quoted(key)),
                    fix,
                ));
            }
            *value = if value.is_null() { String::new() } else { value.to_string() }.into();
        }
    }
    problems
}

fn of_issuer(issuer: &Issuer) -> (String, Vec<Diagnostic>) {
    match &issuer.spec {
        Err(problem) => (String::new(), vec![problem.clone()]),
        Ok(spec) => {
            let contacts = spec.contacts.iter().map(|contact| format!(", {contact}")).collect::<String>();
            (
                format!("{}, priority {}{contacts}", spec.directory_url, issuer.rank.priority),
                issuer.schedule.faults.clone(),
            )
        }
    }
}

fn of_target(target: &Target) -> (String, Vec<Diagnostic>) {
    let names: Vec<String> = target.wants.iter().map(|want| want.names.to_string()).collect();
    let summary = match (target.managed, names.is_empty()) {
        (false, _) => "asks for no certificate".to_owned(),
        (true, true) => "a certificate for the host that the cluster gives it".to_owned(),
        (true, false) if names.len() > 4 => {
            format!("a certificate for {}; and {} more certificates", names[..3].join("; "), names.len() - 3)
        }
        (true, false) => format!("a certificate for {}", names.join("; ")),
    };
    (
        summary,
        target
            .fault
            .as_deref()
            .into_iter()
            .chain(&target.warnings)
            .chain(&target.settings.schedule.faults)
            .cloned()
            .collect(),
    )
}

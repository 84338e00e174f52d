//! Judging a file of manifests that no API server has seen.

use serde_json::{Value, json};
use strum::VariantArray;

use super::annotations::TLS_ACME;
use super::issuer::{self, CONFIG_MAP_KEY};
use super::{Manifest, Reader, Resource, is_object_name, items, resource_of, text, yaml};
use crate::model::text::{quoted, suggestion};
use crate::model::{Issuer, Object, Problem, Reason, Role, Target, TargetKind};

pub const MAX_FILE: usize = 16 << 20;

pub struct Finding {
    pub object: String,
    /// What it was understood to say.
    pub summary: String,
    pub problems: Vec<Problem>,
}

/// One finding for each object that concerns us.
pub fn check(file: &[u8]) -> Result<Vec<Finding>, String> {
    objects(file)?.iter().filter_map(|object| judge(object).transpose()).collect()
}

/// Every object in the file, with lists and templates unpacked.
pub fn objects(file: &[u8]) -> Result<Vec<Value>, String> {
    if file.len() > MAX_FILE {
        return Err(format!("it is larger than the limit of {} MiB; split it", MAX_FILE >> 20));
    }
    let documents = yaml::parse_all(&decode(file)?, MAX_FILE * 2)?;
    let mut objects = Vec::new();
    for document in &documents {
        match document {
            Value::Null => {}
            Value::Array(list) => objects.extend(list),
            _ if text(&document["kind"]).ends_with("List") => objects.extend(items(&document["items"])),
            _ if document["kind"] == "Template" => objects.extend(items(&document["objects"])),
            _ => objects.push(document),
        }
    }
    if documents.iter().all(Value::is_null) {
        return Err("it is empty".to_owned());
    }
    Ok(objects.into_iter().cloned().collect())
}

/// PowerShell's `>` writes UTF-16.
fn decode(file: &[u8]) -> Result<String, String> {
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

fn judge(object: &Value) -> Result<Option<Finding>, String> {
    if object.get("acmeCertIssuer").is_some() {
        let labels = json!({"managed-by": "openshift-acme", "type": "CertIssuer"});
        let metadata = json!({"name": "content", "labels": labels});
        return judge(
            &Resource::CONFIG_MAP.object(json!({"metadata": metadata, "data": {CONFIG_MAP_KEY: object.to_string()}})),
        );
    }
    let (typed, version) = (text(&object["kind"]), text(&object["apiVersion"]));
    if typed.is_empty() {
        return Err("it holds something that is no Kubernetes object, since it has no kind".to_owned());
    }
    let title = format!("{typed} {}", text(&object["metadata"]["name"]));
    let finding = |summary, problems| Ok(Some(Finding { object: title.clone(), summary, problems }));
    let own_marks = object["metadata"]["annotations"].get(TLS_ACME).or(object["data"].get(CONFIG_MAP_KEY));
    let ours = version.starts_with("acme.openshift.io") || own_marks.is_some();
    let roles = || Role::targets().chain([Role::ACME_ISSUER, Role::CLUSTER_ISSUER, Role::CONFIG_MAP_ISSUER]);
    let Some(role) = roles().find(|role| resource_of(*role).kind.eq_ignore_ascii_case(typed.trim())) else {
        let fix = suggestion(typed, &roles().map(|role| resource_of(role).kind).collect::<Vec<_>>());
        let unknown = Problem::new(Reason::InvalidIssuer, format!("route-acme reads no kind {}", quoted(typed)), fix);
        return if ours { finding(String::new(), vec![unknown]) } else { Ok(None) };
    };
    let (object, mut problems) = with_text_values(object, role);
    let manifest: Manifest = serde_json::from_value(object).map_err(|_| {
        format!("the metadata or data of a {typed} has a field of the wrong type, such as an empty name")
    })?;
    let missing_labels = issuer::missing_labels(&manifest);
    if role == Role::CONFIG_MAP_ISSUER && !missing_labels.is_empty() {
        if !manifest.data.contains_key(CONFIG_MAP_KEY) {
            return Ok(None);
        }
        problems.push(Problem::new(
            Reason::InvalidIssuer,
            "The controller will not see it",
            format!("Label it {}", missing_labels.join(" and ")),
        ));
    }
    // A template's parameter is filled in later.
    let name = &manifest.metadata.name;
    if !name.is_empty() && !name.contains("${") && !is_object_name(name) {
        let cause = format!("The API server will refuse the name {}", quoted(name));
        problems.push(Problem::new(reason_for(role), cause, "Use lower-case letters, digits, hyphens and dots"));
    }
    let resource = resource_of(role);
    if typed != resource.kind || (version != resource.api_version && !(role == Role::ROUTE && version == "v1")) {
        let fix = format!("Write apiVersion: {} and kind: {}", resource.api_version, resource.kind);
        problems.push(Problem::new(reason_for(role), "The API server will not know its apiVersion or kind", fix));
    }
    let reader = Reader { kinds: TargetKind::VARIANTS.into(), ..Reader::new("-") };
    let (summary, own) = match reader.read(role, &manifest).object {
        Some(Object::Issuer(issuer)) => of_issuer(&issuer),
        Some(Object::Target(target))
            if target.managed || target.relies_on.is_empty() || own_marks.is_some() || !target.warnings.is_empty() =>
        {
            of_target(&target)
        }
        _ => return Ok(None),
    };
    problems.extend(own);
    finding(summary, problems)
}

fn reason_for(role: Role) -> Reason {
    if matches!(role, Role::Target(_)) { Reason::InvalidAnnotation } else { Reason::InvalidIssuer }
}

/// `tls-acme: true` without quotes is no text, and the API server refuses it.
fn with_text_values(object: &Value, role: Role) -> (Value, Vec<Problem>) {
    let (mut object, mut problems) = (object.clone(), Vec::new());
    for place in ["/metadata/annotations", "/metadata/labels", "/data"] {
        let fields = object.pointer_mut(place).and_then(Value::as_object_mut).into_iter().flatten();
        for (key, value) in fields.filter(|(_, value)| !value.is_string()) {
            if !value.is_null() {
                let fix = if value.is_object() { "Put | after the key" } else { "Put it in quotes" };
                problems.push(Problem::new(reason_for(role), format!("The value of {} is not text", quoted(key)), fix));
            }
            *value = if value.is_null() { String::new() } else { value.to_string() }.into();
        }
    }
    (object, problems)
}

fn of_issuer(issuer: &Issuer) -> (String, Vec<Problem>) {
    match &issuer.spec {
        Err(problem) => (String::new(), vec![problem.clone()]),
        Ok(spec) => {
            let contacts = spec.contacts.iter().map(|contact| format!(", {contact}")).collect::<String>();
            (format!("{}, priority {}{contacts}", spec.directory_url, issuer.rank.priority), Vec::new())
        }
    }
}

fn of_target(target: &Target) -> (String, Vec<Problem>) {
    let names: Vec<String> = target.wants.iter().map(|want| want.names.to_string()).collect();
    let summary = match (target.managed, names.is_empty()) {
        (false, _) => "asks for no certificate".to_owned(),
        (true, true) => "a certificate for the host that the router gives it".to_owned(),
        (true, false) => format!("a certificate for {}", names.join("; ")),
    };
    (summary, target.fault.as_deref().into_iter().chain(&target.warnings).cloned().collect())
}

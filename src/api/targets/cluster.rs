//! What the cluster's own three kinds of target share: when we may point one at our Secret, and how that is undone.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use serde_json::{Value, json};

use super::adapter::TargetAdapter;
use super::common;
use crate::api::annotations::{REPLACE, SWITCHED, UNDO};
use crate::api::{Decoder, Manifest, Metadata, is_object_name, text};
use crate::model::text::{bounded, quoted};
use crate::model::{Delivery, Diagnostic, Kind, Names, ObjectKey, Reason, Switch, Target, TargetKind, Want};

/// Where the API server's and the components' Secrets must be.
pub const CONFIG_NAMESPACE: &str = "openshift-config";

/// A field of the object that names a certificate's Secret.
pub struct Field {
    /// The field's place in the object, for messages.
    pub title: String,
    /// Advice, as a clause, on what to put in the object's manifest file so that it names our Secret.
    pub in_file: String,
    pub host: String,
    pub secret: ObjectKey,
    pub holder: Holder,
    pub consequences: &'static str,
    /// The JSON patch that takes our switch back.
    pub undo: Vec<Value>,
}

/// Whose certificate a field names now.
pub enum Holder {
    Nobody,
    Us,
    /// Someone else's, in the Secret of this name.
    Other(String),
}

impl Holder {
    pub fn of(named: &str, ours: &ObjectKey) -> Self {
        match named {
            "" => Self::Nobody,
            _ if *named == *ours.name => Self::Us,
            _ => Self::Other(bounded(named)),
        }
    }
}

/// Our Secret for a part of the cluster.
pub fn secret(namespace: &str, part: &str) -> ObjectKey {
    ObjectKey::new(Kind::TlsSecret, namespace, format!("route-acme-{part}"))
}

/// Decodes what the three kinds have in common. [`add_fields`] adds the wants.
pub fn read(decoder: &Decoder, kind: TargetKind, manifest: &Manifest) -> Option<Target> {
    let mut target = common::read(decoder, kind, &[], false, manifest)?;
    if target.managed {
        (target.sites, target.extras) = (Some(Box::default()), Some(Box::default()));
    }
    Some(target)
}

/// Gives the target a want for each field that we may set.
pub fn add_fields(
    adapter: &dyn TargetAdapter,
    decoder: &Decoder,
    manifest: &Manifest,
    target: &mut Target,
    fields: Vec<Result<Field, Diagnostic>>,
) {
    let mut faults = Vec::new();
    for field in fields {
        match field.and_then(|field| check(decoder, manifest, target, &field).map(|()| field)) {
            Err(fault) => faults.push(fault),
            Ok(field) => {
                let linked = matches!(field.holder, Holder::Us);
                if !linked {
                    let undo = undo_command(adapter, manifest, field.undo);
                    let switch = Switch { secret: field.secret.name.clone(), consequences: field.consequences, undo };
                    target.extras.get_or_insert_default().switches.push(switch);
                }
                let (names, secret) = (Names::new([field.host]), Some(field.secret));
                target.wants.push(Want { names, secret, delivery: Delivery::Cluster { linked } });
            }
        }
    }
    faults.dedup();
    target.add_faults(faults);
}

fn check(decoder: &Decoder, manifest: &Manifest, target: &Target, field: &Field) -> Result<(), Diagnostic> {
    let (title, infrastructure) = (&field.title, decoder.facts.infrastructure.as_ref());
    let internal = infrastructure.and_then(|it| it.internal_host.as_deref());
    if field.host.starts_with("api-int.")
        || internal.is_some_and(|host| Names::new([field.host.clone()]).cover_name(host))
    {
        let cause = format!(
            "{title} gets no certificate, since {} covers the name by which the nodes reach the API server",
            field.host
        );
        return Err(Diagnostic::new(
            Reason::NotAllowed,
            cause,
            "The nodes trust only the cluster's own CA there. Give it another host, or leave it without a certificate",
        ));
    }
    // Detect managed services by their marks. Their webhooks let any service account write, so they would not stop us.
    // HyperShift's label is no such mark: a self-managed hosted cluster has it too, and its wildcard is the admin's.
    let is_labelled = manifest.label("hive.openshift.io/managed") == Some("true");
    let is_default = ["default", "cluster"].contains(&&*manifest.metadata.name);
    if is_labelled || (is_default && infrastructure.is_some_and(|it| it.is_managed_by_red_hat)) {
        return Err(managed_service(title));
    }
    if target.key.kind == Kind::Target(TargetKind::IngressConfig)
        && infrastructure.is_some_and(|it| it.has_hosted_control_plane)
        && !matches!(field.holder, Holder::Us)
    {
        return Err(managed_service(&format!("{title} of a hosted control plane")));
    }
    match &field.holder {
        Holder::Us => Ok(()),
        _ if switched(manifest).any(|name| *name == *field.secret.name) => Err(Diagnostic::new(
            Reason::Conflict,
            format!(
                "route-acme pointed {title} at Secret {}, and that has been undone, so it has stopped",
                field.secret.name
            ),
            format!(
                "If a file or a GitOps tool did that, {} there. To have route-acme switch again, remove the annotation {SWITCHED}",
                field.in_file
            ),
        )),
        Holder::Other(theirs) if !target.settings.replace => Err(Diagnostic::new(
            Reason::Conflict,
            format!("{title} already names Secret {}, which route-acme did not make", quoted(theirs)),
            format!(
                "To switch to an ACME certificate, set the annotation {REPLACE} to \"true\". That Secret is not changed"
            ),
        )),
        _ => Ok(()),
    }
}

pub fn managed_service(title: &str) -> Diagnostic {
    Diagnostic::new(
        Reason::Conflict,
        format!("A managed service owns {title}, so it is left alone"),
        "Use the service's own tool for this certificate, and remove the annotation",
    )
}

fn switched(manifest: &Manifest) -> impl Iterator<Item = &str> {
    manifest.annotation(SWITCHED).unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty())
}

/// A merge patch that sets `spec` and the annotation `switched` together.
/// The annotation lets us see, even after a restart, that someone has undone a switch.
pub fn switch_patch(manifest: &Manifest, secrets: &[ArcStr], spec: Value) -> Value {
    let all: BTreeSet<&str> = switched(manifest).chain(secrets.iter().map(|name| &**name)).collect();
    json!({"metadata": {"annotations": {SWITCHED: Vec::from_iter(all).join(",")}}, "spec": spec})
}

/// By Secret, the command that undoes the switch to it. An event is gone in an hour, so the object keeps them.
pub fn undo_commands(manifest: &Manifest) -> BTreeMap<String, String> {
    serde_json::from_str(manifest.annotation(UNDO).unwrap_or_default()).unwrap_or_default()
}

/// The patch that switches the object to these Secrets, and notes how to undo that.
pub fn switch(adapter: &dyn TargetAdapter, decoder: &Decoder, manifest: &Manifest, secrets: &[ArcStr]) -> Value {
    let switches = adapter.read(decoder, manifest).and_then(|target| target.extras).unwrap_or_default().switches;
    let mut commands = undo_commands(manifest);
    commands.extend(
        switches.into_iter().filter(|it| secrets.contains(&it.secret)).map(|it| (it.secret.to_string(), it.undo)),
    );
    let mut patch = adapter.switch_patch(decoder, manifest, secrets);
    patch["metadata"]["annotations"][UNDO] = json!(commands).to_string().into();
    patch
}

/// The JSON patch operation that restores the Secret reference at `path` to its present value, `now`.
pub fn restore(path: &str, now: &Value) -> Value {
    // Accept only a valid object name, since it ends up in a shell command.
    match Some(text(&now["name"])).filter(|name| is_object_name(name)) {
        Some(name) => json!({"op": "replace", "path": format!("{path}/name"), "value": name}),
        None => json!({"op": "remove", "path": path}),
    }
}

/// The JSON patch operation that fails the patch unless the reference at `path` still names our Secret.
pub fn only_if_ours(path: &str, secret: &ObjectKey) -> Value {
    json!({"op": "test", "path": format!("{path}/name"), "value": secret.name})
}

fn undo_command(adapter: &dyn TargetAdapter, manifest: &Manifest, undo: Vec<Value>) -> String {
    let Metadata { name, namespace, .. } = &manifest.metadata;
    let place = if namespace.is_empty() { String::new() } else { format!(" -n {namespace}") };
    format!("oc patch {} {name}{place} --type=json -p '{}'", adapter.command_name(), Value::from(undo))
}

/// Refuses an object that is not named `cluster`, since OpenShift ignores it.
pub fn check_name(manifest: &Manifest) -> Result<(), Diagnostic> {
    if manifest.metadata.name == "cluster" {
        return Ok(());
    }
    Err(Diagnostic::new(
        Reason::InvalidAnnotation,
        "OpenShift reads only the object of this kind that is named cluster",
        "Annotate that one",
    ))
}

//! The APIServer as a target: a named certificate for the host of the cluster's API URL.

use std::sync::Arc;

use arcstr::ArcStr;
use serde_json::{Value, json};

use super::adapter::TargetAdapter;
use super::cluster::{self, CONFIG_NAMESPACE, Field, Holder};
use crate::api::{Decoder, Manifest, Resource, items, text};
use crate::model::text::bounded;
use crate::model::{Diagnostic, Names, Reason, Server, Site, Target, TargetKind};

const TITLE: &str = "spec.servingCerts.namedCertificates";
const PATH: &str = "/spec/servingCerts/namedCertificates";
/// The most named certificates that OpenShift's operator accepts. The schema allows more.
const MAX_ENTRIES: usize = 10;
const CONSEQUENCES: &str = "Replace the *.apps wildcard first, or `oc login` will not trust OAuth. The switch restarts kube-apiserver on each control plane node in turn. Kubeconfigs that pin the cluster's CA, such as the installer's, stop working until you remove their certificate-authority-data or add the new root";

pub struct ApiServer;

impl TargetAdapter for ApiServer {
    fn resource(&self) -> Resource {
        Resource::API_SERVER
    }

    fn command_name(&self) -> &'static str {
        "apiserver"
    }

    fn read(&self, decoder: &Decoder, manifest: &Manifest) -> Option<Target> {
        let mut target = cluster::read(decoder, TargetKind::APIServer, manifest)?;
        if !target.managed {
            return Some(target);
        }
        let field = cluster::check_name(manifest).and_then(|()| address(decoder)).and_then(|(host, port)| {
            target.sites =
                Some([Site { host: host.clone(), routers: Arc::default(), server: Server::ApiServer(port) }].into());
            edit(manifest, &host).map(|(field, _)| field)
        });
        cluster::add_fields(self, decoder, manifest, &mut target, vec![field]);
        Some(target)
    }

    fn hosts<'a>(&self, _manifest: &'a Manifest) -> Vec<&'a str> {
        Vec::new()
    }

    fn warnings_for_file(&self, manifest: &Manifest) -> Vec<Diagnostic> {
        let ours = cluster::secret(CONFIG_NAMESPACE, "api").name;
        let entries = manifest.spec["servingCerts"]["namedCertificates"].as_array();
        let lacks_ours =
            entries.is_some_and(|all| all.iter().all(|entry| entry["servingCertificate"]["name"] != *ours));
        let cause = format!(
            "{TITLE} does not name Secret {ours}, so applying the file again drops the entry that route-acme adds"
        );
        let fix = format!("In your file, add the entry {{names: [API-HOST], servingCertificate: {{name: {ours}}}}}");
        Vec::from_iter(lacks_ours.then(|| Diagnostic::new(Reason::Disruptive, cause, fix)))
    }

    /// Replaces the whole list. The write's preconditions protect an entry that someone else has just added.
    fn switch_patch(&self, decoder: &Decoder, manifest: &Manifest, secrets: &[ArcStr]) -> Value {
        let Ok((_, entries)) = address(decoder).and_then(|(host, _)| edit(manifest, &host)) else { return json!({}) };
        cluster::switch_patch(manifest, secrets, json!({"servingCerts": {"namedCertificates": entries}}))
    }
}

fn address(decoder: &Decoder) -> Result<(String, u16), Diagnostic> {
    let infrastructure = decoder.facts.infrastructure.as_ref();
    if infrastructure.is_some_and(|it| it.has_hosted_control_plane) {
        return Err(cluster::managed_service("the API server of a hosted control plane"));
    }
    infrastructure.and_then(|it| it.api_server.clone()).ok_or_else(|| {
        let cause = "The API server's host is not known: infrastructure/cluster cannot be read, or has no DNS name in status.apiServerURL";
        Diagnostic::new(Reason::NotAdmitted, cause, "Check that the cluster-certificates component is installed")
    })
}

/// Describes the present field, and returns the list with our entry in it. Other entries lose `host` and nothing else.
fn edit(manifest: &Manifest, host: &str) -> Result<(Field, Vec<Value>), Diagnostic> {
    let secret = cluster::secret(CONFIG_NAMESPACE, "api");
    let mut entries = items(&manifest.spec["servingCerts"]["namedCertificates"]).to_vec();
    let is_host = |name: &Value| text(name).eq_ignore_ascii_case(host);
    let serves_host = |entry: &&Value| {
        // An entry with no names serves those of its certificate.
        // We cannot see them, so assume that they cover the host.
        let names = Names::new(items(&entry["names"]).iter().map(|name| text(name).to_lowercase()));
        names.is_empty() || names.cover_name(host)
    };
    let ours = json!({"names": [host], "servingCertificate": {"name": secret.name}});
    let other = entries.iter().find(serves_host).map(|entry| bounded(text(&entry["servingCertificate"]["name"])));
    let holder = if entries.contains(&ours) { Holder::Us } else { other.map_or(Holder::Nobody, Holder::Other) };

    let mut undo = Vec::new();
    let only_for_host = entries.iter().position(|entry| matches!(items(&entry["names"]), [only] if is_host(only)));
    let position = only_for_host.unwrap_or(entries.len());
    let reference = format!("{PATH}/{position}/servingCertificate");
    undo.push(cluster::only_if_ours(&reference, &secret));
    if only_for_host.is_some() {
        undo.push(cluster::restore(&reference, &entries[position]["servingCertificate"]));
        entries[position] = ours;
    } else {
        undo.push(json!({"op": "remove", "path": format!("{PATH}/{position}")}));
        entries.push(ours);
    }
    for (index, entry) in entries.iter_mut().enumerate().filter(|(index, _)| *index != position) {
        if let Some(names) = entry
            .get_mut("names")
            .and_then(Value::as_array_mut)
            .filter(|names| names.iter().any(is_host) && !names.iter().all(is_host))
        {
            names.retain(|name| !is_host(name));
            undo.push(json!({"op": "add", "path": format!("{PATH}/{index}/names/-"), "value": host}));
        }
    }
    if entries.len() > MAX_ENTRIES && !matches!(holder, Holder::Us) {
        let cause = format!("{TITLE} has no room, since OpenShift takes at most {MAX_ENTRIES} entries");
        return Err(Diagnostic::new(Reason::Conflict, cause, "Remove one that is not needed"));
    }
    let title = format!("the entry of {TITLE} for {host}");
    let in_file = format!("add the entry {{names: [{host}], servingCertificate: {{name: {}}}}}", secret.name);
    Ok((Field { title, in_file, host: host.to_owned(), secret, holder, consequences: CONSEQUENCES, undo }, entries))
}

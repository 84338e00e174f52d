//! The cluster's ingress configuration as a target: one certificate for each entry of `spec.componentRoutes`.

use arcstr::ArcStr;
use serde_json::{Value, json};

use super::adapter::TargetAdapter;
use super::cluster::{self, CONFIG_NAMESPACE, Field, Holder};
use crate::api::{Decoder, Manifest, Resource, is_object_name, items, text};
use crate::model::text::{bounded, quoted};
use crate::model::{
    Diagnostic, ExposerKind, ObjectKey, Reason, Site, Target, TargetKind, is_dns_label, normal_host, wording,
};

const MAX_ENTRIES: usize = 50;
const OAUTH_NAMESPACE: &str = "openshift-authentication";

pub struct IngressConfig;

impl TargetAdapter for IngressConfig {
    fn resource(&self) -> Resource {
        Resource::INGRESS_CONFIG
    }

    fn command_name(&self) -> &'static str {
        "ingress.config.openshift.io"
    }

    fn read(&self, decoder: &Decoder, manifest: &Manifest) -> Option<Target> {
        let mut target = cluster::read(decoder, TargetKind::IngressConfig, manifest)?;
        if !target.managed {
            return Some(target);
        }
        let fields = match check(manifest) {
            Ok(()) => entries(manifest).iter().enumerate().map(|(position, entry)| field(position, entry)).collect(),
            Err(fault) => vec![Err(fault)],
        };
        let (mut routings, mut sites) = (Vec::new(), Vec::new());
        for (field, entry) in
            fields.iter().zip(entries(manifest)).filter_map(|(field, entry)| Some((field.as_ref().ok()?, entry)))
        {
            // The exposer goes to the component's namespace, which holds the host.
            // OAuth's Route is passthrough, so its exposer has no TLS.
            let (namespace, mut routing) = (text(&entry["namespace"]), target.own_routing(&field.host));
            (routing.namespace, routing.exposer_kinds) = (namespace.into(), &[ExposerKind::Route]);
            routing.style.plain_http = namespace == OAUTH_NAMESPACE;
            routings.push(routing);
            sites.push(Site::at_routers(field.host.clone(), ["default".to_owned()].into()));
        }
        let is_oauth = |entry: &&Value| entry["namespace"] == OAUTH_NAMESPACE;
        target.warnings.extend(entries(manifest).iter().filter(is_oauth).filter_map(advice_to_name_secret));
        cluster::add_fields(self, decoder, manifest, &mut target, fields);
        sites.retain(|site| target.wants.iter().any(|want| want.names.cover_name(&site.host)));
        (target.extras.get_or_insert_default().routings, target.sites) = (routings, Some(sites.into()));
        Some(target)
    }

    fn hosts<'a>(&self, manifest: &'a Manifest) -> Vec<&'a str> {
        entries(manifest).iter().map(|entry| text(&entry["hostname"])).collect()
    }

    fn warnings_for_file(&self, manifest: &Manifest) -> Vec<Diagnostic> {
        entries(manifest).iter().filter_map(advice_to_name_secret).collect()
    }

    fn switch_patch(&self, _decoder: &Decoder, manifest: &Manifest, secrets: &[ArcStr]) -> Value {
        let mut entries = entries(manifest).to_vec();
        for entry in entries.iter_mut().filter(|entry| secrets.contains(&secret(entry).name)) {
            entry["servingCertKeyPairSecret"] = json!({"name": secret(entry).name});
        }
        cluster::switch_patch(manifest, secrets, json!({"componentRoutes": entries}))
    }
}

fn entries(manifest: &Manifest) -> &[Value] {
    items(&manifest.spec["componentRoutes"])
}

fn secret(entry: &Value) -> ObjectKey {
    let namespace = text(&entry["namespace"]).trim_start_matches("openshift-");
    cluster::secret(CONFIG_NAMESPACE, &format!("{namespace}-{}", text(&entry["name"])))
}

/// A warning if the entry names no Secret. Naming a Secret that does not exist yet is safe.
fn advice_to_name_secret(entry: &Value) -> Option<Diagnostic> {
    let cause = match text(&entry["namespace"]) {
        OAUTH_NAMESPACE => "The OAuth entry of spec.componentRoutes names no Secret, so logins move to its host at once and fail until that has a certificate".to_owned(),
        _ => format!(
            "The entry {} of spec.componentRoutes names no Secret, so applying the file again drops the one that route-acme adds",
            quoted(text(&entry["name"]))
        ),
    };
    let names_none = text(&entry["servingCertKeyPairSecret"]["name"]).is_empty();
    names_none.then(|| Diagnostic::new(Reason::Disruptive, cause, format!("In your file, {}", how_to_name(entry))))
}

fn how_to_name(entry: &Value) -> String {
    format!("give the entry servingCertKeyPairSecret: {{name: {}}}", bounded(&secret(entry).name))
}

fn check(manifest: &Manifest) -> Result<(), Diagnostic> {
    cluster::check_name(manifest)?;
    match entries(manifest).len() {
        0 => Err(Diagnostic::new(
            Reason::InvalidHost,
            "spec.componentRoutes is empty",
            "Add an entry with the component's namespace, name and hostname, and with our Secret as servingCertKeyPairSecret.name: route-acme-console-console, route-acme-console-downloads or route-acme-authentication-oauth-openshift",
        )),
        1..=MAX_ENTRIES => Ok(()),
        _ => Err(Diagnostic::new(
            Reason::InvalidHost,
            format!("spec.componentRoutes has more than the limit of {MAX_ENTRIES} entries"),
            "Remove some",
        )),
    }
}

fn field(position: usize, entry: &Value) -> Result<Field, Diagnostic> {
    let (title, secret) = (format!("spec.componentRoutes[{position}]"), secret(entry));
    let (namespace, host) = (text(&entry["namespace"]), text(&entry["hostname"]));
    if !is_dns_label(namespace) || !is_object_name(&secret.name) {
        return Err(Diagnostic::new(
            Reason::InvalidHost,
            format!("{title} names no component"),
            "status.componentRoutes lists the namespaces and names",
        ));
    }
    let (path, now) =
        (format!("/spec/componentRoutes/{position}/servingCertKeyPairSecret"), &entry["servingCertKeyPairSecret"]);
    // If OAuth's entry named no Secret, the undo removes the whole entry, since logins would fail without one.
    let undo = match text(&now["name"]) {
        "" if namespace == OAUTH_NAMESPACE => {
            json!({"op": "remove", "path": format!("/spec/componentRoutes/{position}")})
        }
        _ => cluster::restore(&path, now),
    };
    Ok(Field {
        title,
        in_file: how_to_name(entry),
        host: normal_host(host).map_err(|why| wording::invalid_host(host, why))?,
        holder: Holder::of(text(&now["name"]), &secret),
        consequences: match namespace {
            OAUTH_NAMESPACE => {
                "The switch and each renewal restart the OAuth and console pods, and kubeconfigs that pin the cluster's CA need the new root for `oc login`"
            }
            _ => "The switch reloads the routers",
        },
        undo: vec![cluster::only_if_ours(&path, &secret), undo],
        secret,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::annotations::TLS_ACME;
    use crate::model::Kind;

    #[test]
    fn a_hosted_clusters_entry_is_renewed_only_if_it_names_our_secret() {
        let read = |object| serde_json::from_value::<Manifest>(object).unwrap();
        let mut decoder = Decoder::new("acme");
        let hosted = json!({"metadata": {"name": "cluster"}, "status": {"controlPlaneTopology": "External"}});
        decoder.facts.note(Kind::Infrastructure, &read(hosted), true);
        for (secret, is_renewed) in [("route-acme-console-console", true), ("", false), ("bought", false)] {
            let entry = json!({
                "namespace": "openshift-console",
                "name": "console",
                "hostname": "console.example.com",
                "servingCertKeyPairSecret": {"name": secret},
            });
            let metadata = json!({"name": "cluster", "annotations": {TLS_ACME: "true"}});
            let object = read(json!({"metadata": metadata, "spec": {"componentRoutes": [entry]}}));

            let target = IngressConfig.read(&decoder, &object).unwrap();

            assert_eq!((target.fault.is_none(), target.wants.len() == 1), (is_renewed, is_renewed), "{secret:?}");
        }
    }
}

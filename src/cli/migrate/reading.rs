//! Reading a cluster into a [`Survey`]. Nothing here writes.

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use futures::{StreamExt, stream};
use kube::api::ListParams;
use serde_json::Value;

use super::plan;
use super::survey::{CertManager, Survey};
use super::write::{CERTIFICATE, CLUSTER_ISSUER, ISSUER};
use crate::api::annotations::TLS_ACME;
use crate::api::{Decoder, Manifest, Resource, issuer, items, secret, text, yaml};
use crate::cli::deployment::Deployment;
use crate::io::cluster::Cluster;
use crate::model::{Kind, ObjectKey};

/// What stays the same from one survey of a run to the next.
pub struct Source {
    pub cluster: Cluster,
    /// Empty for the whole cluster.
    pub namespace: String,
    pub decoder: Decoder,
    pub controller: Option<Manifest>,
    pub cert_manager: CertManager,
}

impl Source {
    pub async fn survey(&self) -> anyhow::Result<Survey> {
        let mut survey = Survey::new(self.decoder.clone(), &self.namespace, self.cert_manager.clone());
        survey.controller.clone_from(&self.controller);
        for resource in Survey::resources().filter(|resource| *resource != Resource::SECRET) {
            self.list(&mut survey, resource).await?;
        }
        self.read_secrets(&mut survey).await?;
        Ok(survey)
    }

    async fn list(&self, survey: &mut Survey, resource: Resource) -> anyhow::Result<()> {
        let mut parameters = ListParams::default();
        let mut namespaces = BTreeSet::from([if resource == CLUSTER_ISSUER { "" } else { &*self.namespace }]);
        if resource == Resource::CONFIG_MAP {
            parameters = parameters.labels(issuer::CONFIG_MAP_SELECTOR);
        }
        if [Resource::CONFIG_MAP, Resource::ISSUER].contains(&resource) && !self.namespace.is_empty() {
            namespaces.extend(Some(&*self.decoder.install).filter(|install| !install.is_empty()));
        }
        for namespace in namespaces {
            let listed = if resource == Resource::NAMESPACE && !namespace.is_empty() {
                self.cluster.at(resource, "").find(namespace).await.map(Vec::from_iter)
            } else {
                self.cluster.at(resource, namespace).list(&parameters).await
            };
            // A project admin may not read what is shared. A plan that needs such an object says so.
            let is_shared = resource == CLUSTER_ISSUER || resource.is_cluster_scoped() || namespace != self.namespace;
            match listed {
                Err(error) if error.is_not_found() && [CERTIFICATE, ISSUER].contains(&resource) => {
                    bail!("the cluster has no API cert-manager.io/v1, so there is nothing to move")
                }
                Err(error) if error.is_not_found() => survey.missing_apis.push(resource),
                Err(error) if error.is_forbidden() && !self.namespace.is_empty() && is_shared => {}
                Err(error) if error.is_forbidden() && is_never_needed(survey, resource) => {}
                listed => listed?.into_iter().for_each(|object| survey.add(resource, object)),
            }
        }
        Ok(())
    }

    async fn read_secrets(&self, survey: &mut Survey) -> anyhow::Result<()> {
        let mut wanted = plan::wanted_secrets(survey);
        let keep = |secret: Manifest| {
            (wanted.remove(&secret.key(Kind::TlsSecret)) || plan::is_marked(&secret)).then_some(secret)
        };
        let of_type = ListParams::default().fields(&format!("type={}", secret::TLS_TYPE));
        let listed = self.cluster.at(Resource::SECRET, &self.namespace).list_with(&of_type, keep).await;
        let listed = listed.context("cannot see which certificates cert-manager has made")?;
        listed.into_iter().for_each(|secret| survey.add(Resource::SECRET, secret));

        let read = async |key: ObjectKey| self.cluster.at(Resource::SECRET, &key.namespace).find(&key.name).await;
        let mut reads = stream::iter(wanted).map(read).buffer_unordered(16);
        while let Some(found) = reads.next().await {
            match found {
                Err(error) if error.is_forbidden() && *error.namespace != *self.namespace => {}
                found => found?.into_iter().for_each(|secret| survey.add(Resource::SECRET, secret)),
            }
        }
        Ok(())
    }
}

/// Whether a kind that the user may not list can be left out. Project admins often lack the right to Gateways.
fn is_never_needed(survey: &Survey, resource: Resource) -> bool {
    resource == Resource::GATEWAY && survey.certificates.iter().all(|it| it.owner(resource.kind).is_none())
}

/// cert-manager's settings, from its Deployment. None if that cannot be seen.
pub async fn cert_manager(cluster: &Cluster) -> Option<CertManager> {
    let by_labels =
        ListParams::default().labels("app.kubernetes.io/name=cert-manager,app.kubernetes.io/component=controller");
    let mut found = None;
    for parameters in [by_labels, ListParams::default().fields("metadata.name=cert-manager")] {
        if found.is_none() {
            found = cluster.at(Resource::DEPLOYMENT, "").list::<Manifest>(&parameters).await.ok()?.pop();
        }
    }
    let deployment = Deployment(found?);
    let file = if deployment.as_typed("config").is_empty() { None } else { config_file(cluster, &deployment.0).await };
    Some(settings(&deployment, &file.unwrap_or_default()))
}

/// The file that `--config` names, which the chart mounts from a ConfigMap.
async fn config_file(cluster: &Cluster, deployment: &Manifest) -> Option<Value> {
    let config_maps = cluster.at(Resource::CONFIG_MAP, &deployment.metadata.namespace);
    for name in
        items(&deployment.spec["template"]["spec"]["volumes"]).iter().filter_map(|it| it["configMap"]["name"].as_str())
    {
        let data = config_maps.find(name).await.ok().flatten().unwrap_or_default().data;
        let mut files = data.values().filter_map(|file| yaml::parse::<Value>(file).ok());
        if let Some(file) = files.find(|file| file["kind"] == "ControllerConfiguration") {
            return Some(file);
        }
    }
    None
}

/// A flag wins over the configuration file, as it does for cert-manager.
fn settings(deployment: &Deployment, file: &Value) -> CertManager {
    const AUTO: &str = "auto-certificate-annotations";
    let shim = &file["ingressShimConfig"];
    let setting = |flag: &str, in_file: &Value| deployment.flag(flag).pop().or(in_file.as_str().map(str::to_owned));
    let arguments = items(&deployment.0.spec["template"]["spec"]["containers"][0]["args"]);
    let annotations = match shim["defaultAutoCertificateAnnotations"].as_array() {
        _ if arguments.iter().any(|word| text(word).starts_with(&format!("--{AUTO}"))) => deployment.flag(AUTO),
        Some(listed) if !listed.is_empty() => listed.iter().map(|key| text(key).to_owned()).collect(),
        _ => vec![TLS_ACME.to_owned()],
    };
    let has_default = setting("default-issuer-name", &shim["defaultIssuerName"]).is_some_and(|name| !name.is_empty());
    CertManager {
        namespace: setting("cluster-resource-namespace", &file["clusterResourceNamespace"])
            .or(Some("kube-system".into())),
        takes_annotations: if has_default { annotations } else { Vec::new() },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cert_managers_settings_come_from_its_flags_and_then_its_file() {
        let (default, none) = ("--default-issuer-name=live", Value::Null);
        let file = json!({"clusterResourceNamespace": "vault", "ingressShimConfig": {"defaultIssuerName": "live"}});
        for (case, args, file, namespace, takes_ours) in [
            ("the defaults", json!([]), &none, "kube-system", false),
            ("the chart's flag", json!(["--cluster-resource-namespace=$(POD_NAMESPACE)"]), &none, "own", false),
            ("a default issuer", json!([default]), &none, "kube-system", true),
            ("no annotation", json!([default, "--auto-certificate-annotations="]), &none, "kube-system", false),
            (
                "another annotation",
                json!([default, "--auto-certificate-annotations", "a/b"]),
                &none,
                "kube-system",
                false,
            ),
            ("a file", json!([]), &file, "vault", true),
            ("a flag wins", json!(["--cluster-resource-namespace", "flag"]), &file, "flag", true),
        ] {
            let spec = json!({"template": {"spec": {"containers": [{"args": args}]}}});
            let manifest = serde_json::from_value(json!({"metadata": {"namespace": "own"}, "spec": spec})).unwrap();
            let read = settings(&Deployment(manifest), file);
            assert_eq!(read.namespace.as_deref(), Some(namespace), "{case}");
            assert_eq!(read.takes_annotations == [TLS_ACME], takes_ours, "{case}");
        }
    }
}

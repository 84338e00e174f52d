//! Turns a Pod's container into a command: its arguments, variables, volumes and API token.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use http::Method;
use serde_json::{Value, json};

use super::pod::{LISTEN_PORT, METRICS_PORT};
use super::{Node, Pod};
use crate::base::addresses::on_paper;
use crate::base::json::Json;
use crate::base::process::command;
use crate::cluster::path;

type Variables = BTreeMap<String, String>;

pub(super) struct Launch {
    program: PathBuf,
    arguments: Vec<String>,
    variables: Variables,
}

impl Launch {
    /// Fails while something that the Pod refers to is missing.
    pub async fn prepare(node: &Node, pod: &Pod, object: &Value, program: PathBuf) -> Result<Self> {
        let container = &object["spec"]["containers"][0];
        let mut variables: Variables = node.lab.variables.iter().cloned().collect();
        variables.insert("ROUTE_ACME_LISTEN".into(), pod.socket(LISTEN_PORT).to_string());
        variables.insert("ROUTE_ACME_METRICS_LISTEN".into(), pod.socket(METRICS_PORT).to_string());
        let account = object["spec"]["serviceAccountName"].text();
        if object["spec"]["automountServiceAccountToken"] != false {
            variables.extend(api_access(node, pod, account).await?);
        }
        for source in container["envFrom"].items() {
            variables.extend(data_of(node, pod, &source["configMapRef"], &source["secretRef"]).await?);
        }
        for variable in container["env"].items() {
            match value_of(node, pod, variable, &variables).await {
                Err(_) if variable["valueFrom"]["secretKeyRef"]["optional"] == true => {}
                value => _ = variables.insert(variable["name"].text().into(), value?),
            }
        }

        let mut arguments: Vec<String> =
            container["args"].items().iter().map(|argument| expand(argument.text(), &variables)).collect();
        // Nothing is mounted: the files go to a folder of the lab's, and paths are changed to match.
        let mounts = container["volumeMounts"].items();
        let folder_of = |mount: &Value| format!("{}/{}/{}", pod.namespace, pod.name, mount["name"].text());
        let with_real_paths = |text: &str| {
            mounts.iter().fold(text.to_owned(), |text, mount| {
                let real = node.lab.scratch.path().join(folder_of(mount));
                text.replace(mount["mountPath"].text(), &real.display().to_string())
            })
        };
        for mount in mounts {
            let volume = object["spec"]["volumes"]
                .items()
                .iter()
                .find(|volume| volume["name"] == mount["name"])
                .context("no such volume")?;
            let secret = json!({"name": volume["secret"]["secretName"]});
            let mut files = data_of(node, pod, &volume["configMap"], &secret).await?;
            // The API server's own token has no audience, and is in the kubeconfig.
            let tokens = volume["projected"]["sources"].items().iter().map(|source| &source["serviceAccountToken"]);
            for token in tokens.filter(|token| token["audience"].is_string()) {
                files.insert(
                    token["path"].text().into(),
                    token_of(node, pod, account, token["audience"].as_str()).await?,
                );
            }
            for (name, content) in files {
                node.lab.scratch.write(&format!("{}/{name}", folder_of(mount)), with_real_paths(&content));
            }
        }
        arguments.iter_mut().chain(variables.values_mut()).for_each(|text| *text = with_real_paths(text));
        Ok(Self { program, arguments, variables })
    }

    pub fn command(&self) -> Command {
        let mut command = command(&self.program);
        command.args(&self.arguments).envs(&self.variables);
        command
    }
}

async fn token_of(node: &Node, pod: &Pod, account: &str, audience: Option<&str>) -> Result<String> {
    let spec = json!({"expirationSeconds": 7 * 86_400, "audiences": audience.as_slice()});
    let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
    let token_path = format!("{}/token", path("serviceaccounts", &pod.namespace, account));
    Ok(node.kube.send(Method::POST, &token_path, Some(&request)).await?["status"]["token"].text().into())
}

/// A kubeconfig with the service account's token stands in for the usual mounted one.
async fn api_access(node: &Node, pod: &Pod, account: &str) -> Result<Variables> {
    let kubeconfig = node.lab.cluster.kubeconfig(
        &format!("https://{}", node.lab.api),
        &token_of(node, pod, account, None).await?,
        &pod.namespace,
    );
    let file = node.lab.scratch.write(&format!("{}/{}/kubeconfig", pod.namespace, pod.name), kubeconfig);
    Ok(Variables::from([
        ("KUBECONFIG".into(), file.display().to_string()),
        ("KUBERNETES_SERVICE_HOST".into(), node.lab.api.ip().to_string()),
        ("KUBERNETES_SERVICE_PORT".into(), node.lab.api.port().to_string()),
    ]))
}

async fn value_of(node: &Node, pod: &Pod, variable: &Value, known: &Variables) -> Result<String> {
    let source = &variable["valueFrom"];
    Ok(match source["fieldRef"]["fieldPath"].text() {
        _ if source.is_null() => expand(variable["value"].text(), known),
        "metadata.name" => pod.name.clone(),
        "metadata.namespace" => pod.namespace.clone(),
        "status.podIP" => on_paper(pod.address).to_string(),
        "" => {
            let (config_map, secret) = (&source["configMapKeyRef"], &source["secretKeyRef"]);
            let key = config_map["key"].as_str().unwrap_or(secret["key"].text());
            data_of(node, pod, config_map, secret).await?.remove(key).with_context(|| format!("no key {key:?}"))?
        }
        other => bail!("the lab's kubelet does not know the field {other}"),
    })
}

/// The data of whichever reference has a name.
async fn data_of(node: &Node, pod: &Pod, config_map: &Value, secret: &Value) -> Result<Variables> {
    let (resource, name) = match (config_map["name"].as_str(), secret["name"].as_str()) {
        (Some(name), _) => ("configmaps", name),
        (_, Some(name)) => ("secrets", name),
        _ => return Ok(Variables::new()),
    };
    let object = node.kube.send(Method::GET, &path(resource, &pod.namespace, name), None).await?;
    let data = object["data"].as_object().into_iter().flatten();
    Ok(data
        .map(|(key, value)| {
            (key.clone(), if resource == "secrets" { object.secret_value(key) } else { value.text().into() })
        })
        .collect())
}

fn expand(text: &str, variables: &Variables) -> String {
    variables.iter().fold(text.into(), |text, (name, value)| text.replace(&format!("$({name})"), value))
}

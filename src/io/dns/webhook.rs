//! cert-manager's webhook solvers, which the API server passes requests on to.
//!
//! cert-manager never has two challenges open for one name. So many solvers keep one value, and clean up the whole name.

use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;

use super::provider::{Provider, ProviderContext, refused, unavailable};
use super::turns::{Turns, Written};
use crate::api::text;
use crate::io::cluster::Cluster;
use crate::model::text::printable;
use crate::model::{Failure, TxtPlace, WebhookSolver, short_digest};

const VALUES_KEPT: usize = 1;
/// How many texts of a solver's `config` are tried as names of Secrets.
const MAX_SECRETS: usize = 16;
/// A shorter text is taken for a word and not for a credential, since masking it would garble the message.
const SHORTEST_CREDENTIAL: usize = 6;

pub struct Webhook<'a> {
    settings: &'a WebhookSolver,
    cluster: &'a Cluster,
    secret_namespace: &'a str,
    turns: &'a Turns,
}

impl<'a> Webhook<'a> {
    pub fn open(context: &ProviderContext<'a>, settings: &'a WebhookSolver, turns: &'a Turns) -> Result<Self, Failure> {
        // A webhook acts with rights of its own, on settings that we cannot judge.
        context.require_shared("a webhook solver", "Ask the operator for a shared issuer")?;
        Ok(Self { settings, cluster: context.cluster, secret_namespace: &context.access.secret_namespace, turns })
    }

    async fn turn_at(&self, place: &TxtPlace) -> OwnedMutexGuard<Written> {
        self.turns.at(short_digest(&[&self.settings.group_name, &self.settings.solver_name, &place.name])).await
    }

    /// The solver's message with the credentials masked that its `config` holds, or names the Secret of.
    async fn without_credentials(&self, message: &str) -> String {
        let config = self.settings.config.clone().map(Value::from).unwrap_or_default();
        let mut credentials = Vec::new();
        for (index, (field, value)) in texts_in("", &config).into_iter().enumerate() {
            let field = field.to_lowercase();
            let is_sensitive = ["key", "token", "secret", "password"].iter().any(|word| field.contains(word));
            let stored = match index < MAX_SECRETS && (is_sensitive || field.contains("name")) {
                true => self.cluster.secret_values(self.secret_namespace, value).await,
                false => Vec::new(),
            };
            // The field `key` of a Secret reference names a key, and holds none.
            if stored.is_empty() && is_sensitive && field != "key" {
                credentials.push(value.to_owned());
            }
            credentials.extend(stored);
        }
        credentials.retain(|credential| credential.len() >= SHORTEST_CREDENTIAL);
        printable(&credentials.iter().fold(message.to_owned(), |rest, it| rest.replace(it, "[hidden]")), 1000)
    }

    async fn send(&self, action: &str, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        let WebhookSolver { group_name, solver_name, config } = self.settings;
        let request = json!({
            "uid": short_digest(&[&place.name, value]),
            "action": action,
            "type": "dns-01",
            "dnsName": place.name.trim_start_matches("_acme-challenge."),
            "key": value,
            "resourceNamespace": self.secret_namespace,
            "resolvedFQDN": format!("{}.", place.name),
            "resolvedZone": format!("{}.", place.zone),
            "allowAmbientCredentials": true,
            "config": config,
        });
        let solver = format!("the webhook solver {solver_name}.{group_name}");
        match self.cluster.call_solver(group_name, solver_name, &request).await {
            Ok(reply) if reply["response"]["success"] == true => Ok(()),
            Ok(reply) => {
                // The message goes only to the log: it is about the operator's account, and tenants read our events.
                let answer = self.without_credentials(text(&reply["response"]["status"]["message"])).await;
                tracing::warn!(name = place.name, answer, "{action} failed at {solver}");
                Err(refused(format!("{action} failed at {solver}"), "The controller's log has the solver's answer"))
            }
            Err(error) if error.is_forbidden() => Err(refused(
                format!("The controller may not call {solver}"),
                format!(
                    "Bind its service account to a ClusterRole with create on {solver_name} in the API group {group_name}"
                ),
            )),
            Err(error) if error.is_not_found() => Err(refused(
                format!("The API server does not know {solver}"),
                "Install the webhook, and check groupName and solverName",
            )),
            Err(_) => Err(unavailable(
                format!("Cannot reach {solver}"),
                format!("Check the APIService v1alpha1.{group_name}, and the webhook's pod"),
            )),
        }
    }
}

impl Provider for Webhook<'_> {
    /// Checks nothing, since the webhook protocol has no dry run.
    async fn confirm(&self, place: &TxtPlace) -> Result<TxtPlace, Failure> {
        Ok(place.clone())
    }

    async fn add(&self, place: &TxtPlace, value: &str) -> Result<Option<String>, Failure> {
        let mut written = self.turn_at(place).await;
        if written.would_displace(value, VALUES_KEPT) {
            return Err(in_use(place));
        }
        self.send("Present", place, value).await?;
        written.note_added(value, VALUES_KEPT);
        Ok(None)
    }

    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        let mut written = self.turn_at(place).await;
        if written.would_displace(value, VALUES_KEPT) {
            return if written.was_removed(value) { Ok(()) } else { Err(in_use(place)) };
        }
        self.send("CleanUp", place, value).await?;
        written.note_removed(value);
        Ok(())
    }
}

fn in_use(place: &TxtPlace) -> Failure {
    let cause = format!("A webhook solver gets one value at a time, and another order is using {}", place.name);
    unavailable(cause, "This one follows by itself")
}

/// Every text in a JSON value, with the name of its field.
fn texts_in<'a>(field: &'a str, value: &'a Value) -> Vec<(&'a str, &'a str)> {
    match value {
        Value::String(text) => vec![(field, text)],
        Value::Array(items) => items.iter().flat_map(|item| texts_in(field, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(field, value)| texts_in(field, value)).collect(),
        _ => Vec::new(),
    }
}

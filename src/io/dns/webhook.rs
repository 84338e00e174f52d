//! cert-manager's webhook solvers, which the API server passes requests on to.

use serde_json::json;

use super::provider::{Provider, ProviderContext, refused, unavailable};
use crate::io::cluster::Cluster;
use crate::model::{Failure, TxtPlace, WebhookSolver, short_digest};

pub struct Webhook<'a> {
    settings: &'a WebhookSolver,
    cluster: &'a Cluster,
    secret_namespace: &'a str,
}

impl<'a> Webhook<'a> {
    pub fn open(context: &ProviderContext<'a>, settings: &'a WebhookSolver) -> Result<Self, Failure> {
        // A webhook acts with rights of its own, on settings that we cannot judge.
        context.require_shared("a webhook solver", "Ask the operator for a shared issuer")?;
        Ok(Self { settings, cluster: context.cluster, secret_namespace: &context.access.secret_namespace })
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
            // Drop the webhook's message: it may quote the operator's credentials, and tenants read our events.
            Ok(_) => Err(refused(
                format!("{action} failed at {solver}"),
                "See the webhook's log, and check its config and credentials",
            )),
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
        self.send("Present", place, value).await.map(|()| None)
    }

    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        self.send("CleanUp", place, value).await
    }
}

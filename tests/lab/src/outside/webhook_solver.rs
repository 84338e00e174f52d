//! A stand-in for a cert-manager webhook solver, after the types in cert-manager's `pkg/acme/webhook`.
//! It answers in the API proxy, so no APIService and no RBAC rule is involved. Knot holds the records.
//! Like the solvers for GoDaddy and Gandi, it keeps one value for a name and cleans up the whole name.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::{Disturbances, Knot};
use crate::base::json::Json;
use crate::base::server::Reply;
use crate::{Fault, Lab};

pub struct WebhookSolver {
    pub disturbances: Arc<Disturbances>,
}

impl WebhookSolver {
    pub const GROUP: &str = "acme.example.net";
    pub const NAME: &str = "lab-solver";
    /// How its message about a wrong token begins. The token follows.
    pub const REFUSAL: &str = "the registrar does not know the token";
    pub const TOKEN: &str = "a-webhook-solvers-token";
}

impl Lab {
    /// It reads its token under the key `secret` of the Secret in its config's `secretName`.
    pub fn webhook_solver(&self, knot: &Arc<Knot>, zone: &'static str) -> WebhookSolver {
        let disturbances = Arc::<Disturbances>::default();
        let (knot, own, kube) = (knot.clone(), disturbances.clone(), self.kube.clone());
        self.api.hook(move |sent| {
            if (sent.verb, &*sent.resource) != ("create", WebhookSolver::NAME) {
                return None;
            } else if own.take_throttling() {
                return Some(Fault::api_status(429));
            }
            let mut payload: Value = serde_json::from_slice(&sent.body).unwrap_or_default();
            let request = payload["request"].clone();
            let (name, value) = (request["resolvedFQDN"].text(), request["key"].text());
            let is_whole = payload["kind"] == "ChallengePayload"
                && name.ends_with('.')
                && request["resolvedZone"] == format!("{zone}.");
            let (namespace, secret) = (request["resourceNamespace"].text(), request["config"]["secretName"].text());
            let secret = block_in_place(|| kube.get("secrets", namespace, secret));
            let token = secret.map(|secret| secret.secret_value("secret")).unwrap_or_default();
            let success = block_in_place(|| {
                if !is_whole || token != WebhookSolver::TOKEN {
                    return false;
                }
                match request["action"].text() {
                    "Present" => knot.set_texts(name, &[value.to_owned()]),
                    "CleanUp" => knot.set_texts(name, &[]),
                    _ => return false,
                }
                true
            });
            let status = (!success)
                .then(|| json!({"status": "Failure", "message": format!("{} {token}", WebhookSolver::REFUSAL)}));
            payload["response"] = json!({"uid": request["uid"], "success": success, "status": status});
            Some(Fault::Answer(Reply::json(201, &payload)))
        });
        WebhookSolver { disturbances }
    }
}

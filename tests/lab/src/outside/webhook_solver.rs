//! A stand-in for a cert-manager webhook solver, after the types in cert-manager's `pkg/acme/webhook`.
//! It answers in the API proxy, so no APIService and no RBAC rule is involved. Knot holds the records.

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
            let success = block_in_place(|| {
                let secret =
                    kube.get("secrets", request["resourceNamespace"].text(), request["config"]["secretName"].text());
                if !is_whole || secret.is_none_or(|secret| secret.secret_value("secret") != WebhookSolver::TOKEN) {
                    return false;
                }
                own.take_rival().inspect(|rival| knot.add_text(name, rival));
                match request["action"].text() {
                    "Present" => knot.add_text(name, value),
                    "CleanUp" => knot.remove_text(name, value),
                    _ => return false,
                }
                true
            });
            let status = (!success)
                .then(|| json!({"status": "Failure", "message": format!("the token is not {}", WebhookSolver::TOKEN)}));
            payload["response"] = json!({"uid": request["uid"], "success": success, "status": status});
            Some(Fault::Answer(Reply::json(201, &payload)))
        });
        WebhookSolver { disturbances }
    }
}

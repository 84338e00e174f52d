//! Pebble made to behave as other CAs do, after their source or their users' reports.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::exchange::{CaRequest, Exchange, Step};
use crate::base::json::{Json, merge};
use crate::base::server::Reply;
use crate::faults::problem;

/// The name by which the Boulder personality knows itself in CAA records.
pub const CAA_IDENTITY: &str = "boulder.example.net";
/// The real Vault retries for over two minutes.
const VAULT_RETRIES_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Personality {
    /// With a role for RSA keys. It retries a failed challenge a while, and an invalid order hides its failed authorizations.
    Vault,
    /// Before 11.7, with its stock profile: RSA only, refusals as 500, and errors as strings.
    Dogtag,
    /// It retries a failed challenge for ever, and asks for a day's patience while it signs.
    ZeroSsl,
    /// Let's Encrypt with its front end, which answers 503 to too many requests for nonces or the directory.
    Boulder,
}

impl Personality {
    /// The reply, where Pebble is not to be asked.
    pub(super) fn answer(self, request: &CaRequest, log: &[Exchange]) -> Option<Reply> {
        let busy = || problem(503, "rateLimited", "Service busy; retry later.").with_header("retry-after", 1);
        match (self, request.step) {
            (Self::Vault, Step::Finalize) if !request.has_rsa_key() => {
                Some(problem(400, "badCSR", "role requires keys of type rsa"))
            }
            (Self::Dogtag, Step::NewAccount) if request.algorithm != "RS256" => {
                Some(problem(400, "badSignatureAlgorithm", "Try RS256"))
            }
            (Self::Dogtag, Step::Finalize) if !request.has_rsa_key() => Some(Reply::html(500, "Internal Server Error")),
            (Self::Dogtag, Step::Revoke) if !request.payload["reason"].is_u64() => {
                Some(Reply::html(500, "Internal Server Error"))
            }
            (Self::Boulder, Step::Revoke)
                if !matches!(request.payload["reason"].as_u64(), None | Some(0 | 1 | 4 | 5)) =>
            {
                Some(problem(400, "badRevocationReason", "that reason is not allowed"))
            }
            (Self::Boulder, Step::Nonce) => is_over_rate(request, log, 20.0, 10.0).then(busy),
            (Self::Boulder, Step::Directory) => is_over_rate(request, log, 40.0, 40.0).then(busy),
            _ => None,
        }
    }

    pub(super) fn amend(self, request: &CaRequest, reply: &mut Reply, log: &[Exchange]) {
        if !reply.status.is_success() {
            return;
        }
        let still_retries = self == Self::ZeroSsl || (self == Self::Vault && has_validated_lately(log));
        reply.edit_json(|object| match (self, request.step, object["status"] == "invalid") {
            (Self::Boulder, Step::Directory, _) => object["meta"]["caaIdentities"] = json!([CAA_IDENTITY]),
            (_, Step::Order | Step::Authorization, true) if still_retries => {
                (object["status"], object["error"]) = (json!("pending"), Value::Null);
                failed_challenges(object).for_each(|challenge| challenge["status"] = json!("processing"));
            }
            (Self::Vault, Step::Order, true) => {
                let is_valid =
                    |url: &&Value| log.iter().any(|seen| **url == seen.request.url && seen.json["status"] == "valid");
                let valid: Vec<_> = object["authorizations"].items().iter().filter(is_valid).cloned().collect();
                (object["authorizations"], object["error"]) =
                    (json!(Some(valid).filter(|valid| !valid.is_empty())), Value::Null);
            }
            (Self::Dogtag, Step::Authorization, true) => {
                failed_challenges(object)
                    .for_each(|challenge| challenge["error"] = challenge["error"].to_string().into());
            }
            (Self::Dogtag, Step::Finalize, _) => merge(object, json!({"authorizations": null})),
            _ => {}
        });
        if self == Self::ZeroSsl && reply.to_json()["status"] == "processing" {
            reply.set_header("retry-after", 86_400);
        }
    }
}

fn failed_challenges(authorization: &mut Value) -> impl Iterator<Item = &mut Value> {
    let challenges = authorization.get_mut("challenges").and_then(Value::as_array_mut);
    challenges.into_iter().flatten().filter(|challenge| challenge["error"].is_object())
}

fn has_validated_lately(log: &[Exchange]) -> bool {
    let last = log.iter().rfind(|seen| seen.request.step == Step::Validate);
    last.is_some_and(|seen| Timestamp::now() < seen.request.at + VAULT_RETRIES_FOR)
}

/// Whether the requests of this kind that got through leave no room for one more.
fn is_over_rate(request: &CaRequest, log: &[Exchange], each_second: f64, burst: f64) -> bool {
    let earlier = log.iter().rev().filter(|seen| seen.succeeded(request.step));
    (1..).zip(earlier).any(|(count, seen)| {
        f64::from(count) >= burst + each_second * request.at.duration_since(seen.request.at).as_secs_f64()
    })
}

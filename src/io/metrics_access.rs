//! Who may read the metrics: the holder of a token that the API server lets `get` the path `/metrics`.

use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::cluster::{ApiError, Cluster};
use super::recent::Recent;
use crate::api::Resource;
use crate::model::{Duration, minutes};

/// How long a caller that was let in is not reviewed again. A right that is taken away lasts this much longer.
const TRUSTED_FOR: Duration = minutes(1);
/// Limits the load that callers with made-up tokens can put on the API server.
const REVIEWS_AT_ONCE: usize = 2;

/// The status and the text of the reply to a caller that is not let in.
pub type Refusal = (StatusCode, &'static str);

const NO_TOKEN: Refusal = (StatusCode::UNAUTHORIZED, "send a valid token of this cluster as a bearer token\n");
const NO_RIGHT: Refusal = (StatusCode::FORBIDDEN, "this token needs a ClusterRole that may get the path /metrics\n");
const NO_REVIEW: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "cannot review the token; see the controller's log\n");

pub struct MetricsAccess {
    cluster: Cluster,
    /// When each token was let in, by its hash.
    admitted: Recent<[u8; 32], Instant, 16>,
    reviews: Semaphore,
}

impl MetricsAccess {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, admitted: Recent::default(), reviews: Semaphore::new(REVIEWS_AT_ONCE) }
    }

    pub async fn admit(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let token = bearer_token(headers).ok_or(NO_TOKEN)?;
        let key = Sha256::digest(token).into();
        if self.admitted.find(&key).is_some_and(|at| at.elapsed() < TRUSTED_FOR) {
            return Ok(());
        }
        let _turn = self.reviews.acquire().await;
        let identity = self.review(Resource::TOKEN_REVIEW, json!({"token": token})).await?;
        if identity["authenticated"] != true {
            return Err(NO_TOKEN);
        }
        // `extra` holds the scopes of an OpenShift token, which narrow its user's rights.
        let user = &identity["user"];
        let question = json!({
            "user": user["username"],
            "uid": user["uid"],
            "groups": user["groups"],
            "extra": user["extra"],
            "nonResourceAttributes": {"path": "/metrics", "verb": "get"},
        });
        if self.review(Resource::ACCESS_REVIEW, question).await?["allowed"] != true {
            return Err(NO_RIGHT);
        }
        self.admitted.keep(key, Instant::now());
        Ok(())
    }

    /// The status that the API server gives the review.
    async fn review(&self, resource: Resource, spec: Value) -> Result<Value, Refusal> {
        let answer = self.cluster.at(resource, "").review(&resource.object(json!({"spec": spec}))).await;
        answer.map(|review| review.status).map_err(|error: ApiError| {
            // Leave the API server's message out, since it could quote the token.
            let advice = match error.is_forbidden() {
                true => "Bind the controller's service account to the ClusterRole system:auth-delegator",
                false => "Check the API server",
            };
            tracing::warn!("A scrape is refused, since --metrics-auth cannot create a {}. {advice}.", resource.kind);
            NO_REVIEW
        })
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

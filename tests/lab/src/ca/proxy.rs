//! The proxy in front of the ACME server: it logs, adds the extras and injects faults.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{Method, Request};
use tokio::sync::watch;

use super::exchange::{CaRequest, Exchange, Step};
use super::extras::Extras;
use crate::base::json::Json;
use crate::base::runtime::{detach, lock};
use crate::base::server::{self, Reply};
use crate::faults::{Fault, Rule, Rules};

type Rewrite = Box<dyn FnMut(&CaRequest, &mut Reply) + Send>;

pub(super) struct Proxy {
    pub client: reqwest::Client,
    pub origin: String,
    pub upstream: String,
    pub nonce_path: &'static str,
    pub rules: Rules<CaRequest>,
    pub rewrites: Mutex<Vec<(Rule, Rewrite)>>,
    pub extras: Mutex<Extras>,
    pub log: Mutex<Vec<Exchange>>,
    /// The URL of each challenge's authorization.
    pub authorizations: Mutex<HashMap<String, String>>,
    /// How many new orders Pebble is working on or, below zero, how many authorizations.
    pub inside: watch::Sender<i32>,
}

impl Proxy {
    pub async fn handle(self: Arc<Self>, request: Request<Bytes>) -> Option<Reply> {
        let decoded = CaRequest::new(&self.origin, &request);
        let fault = self.rules.fault_for(&decoded).await;
        let canned = match &fault {
            Some(Fault::HangUp) => return None,
            Some(Fault::Answer(reply)) => Some(reply.clone()),
            _ => lock(&self.extras).answer(&decoded, &lock(&self.log)),
        };
        // Detached, so that what the CA did is logged even if the client dies meanwhile.
        let reply = detach(self.exchange(request, decoded, canned)).await.ok()??;
        Fault::deliver(fault, reply).await
    }

    async fn exchange(
        self: Arc<Self>,
        request: Request<Bytes>,
        decoded: CaRequest,
        canned: Option<Reply>,
    ) -> Option<Reply> {
        let mut reply = match canned {
            Some(reply) if request.method() == Method::POST && !reply.status.is_server_error() => {
                reply.with_header("replay-nonce", self.nonce().await?)
            }
            Some(reply) => reply,
            None => self.ask_upstream(decoded.step, request).await?,
        };
        if decoded.step == Step::Authorization {
            let authorization = reply.to_json();
            let challenges = authorization["challenges"].items().iter();
            lock(&self.authorizations)
                .extend(challenges.map(|challenge| (challenge["url"].text().into(), decoded.url.clone())));
        }
        lock(&self.extras).amend(&self.origin, &decoded, &mut reply, &lock(&self.log));
        for (_, rewrite) in lock(&self.rewrites).iter_mut().filter(|(rule, _)| !rule.is_lifted()) {
            rewrite(&decoded, &mut reply);
        }
        // A reply that was made huge on purpose would take a hundred times its size in the log.
        let json = if reply.body.len() < 512 * 1024 { reply.to_json() } else { serde_json::Value::Null };
        lock(&self.log).push(Exchange { request: decoded, json, reply: reply.clone() });
        Some(reply)
    }

    /// Pebble 2.4.0 takes two locks in opposite orders for a new order and for an authorization, and
    /// can hang for good if those overlap. So requests of the one kind wait for those of the other.
    async fn ask_upstream(&self, step: Step, request: Request<Bytes>) -> Option<Reply> {
        let side = i32::from(step == Step::NewOrder) - i32::from(step == Step::Authorization);
        let enter = |inside: &mut i32| {
            let may = *inside * side >= 0;
            *inside += if may { side } else { 0 };
            may
        };
        let mut changes = self.inside.subscribe();
        while side != 0 && !self.inside.send_if_modified(enter) {
            changes.wait_for(|inside| inside * side >= 0).await.ok()?;
        }
        let reply = async { Reply::read(server::forward(&self.client, &self.upstream, request).await?).await }.await;
        self.inside.send_modify(|inside| *inside -= side);
        reply
    }

    pub async fn nonce(&self) -> Option<String> {
        let response = self.client.head(format!("{}{}", self.upstream, self.nonce_path)).send().await.ok()?;
        Some(response.headers().get("replay-nonce")?.to_str().ok()?.into())
    }
}

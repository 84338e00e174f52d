//! What can go wrong with a request, and the rules that say which requests it happens to.

mod api;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

pub use api::{ApiProxy, ApiRequest};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::base::runtime::block_on;
use crate::base::server::Reply;
use crate::base::wait::eventually;

#[derive(Clone)]
pub enum Fault {
    /// The server never sees the request, and the client gets this.
    Answer(Reply),
    /// The server never sees the request, and the connection is cut.
    HangUp,
    /// The server gets the JSON body as this leaves it, as after a mutating webhook. Only for the API server.
    Mutate(fn(&mut serde_json::Value)),
    /// The request waits until the rule is lifted.
    Hold,
    /// The server acts, and its reply comes this much later.
    SlowReply(Duration),
    /// The server acts, and the connection is cut before its reply.
    LoseReply,
    /// Like `LoseReply`, but this runs before the cut: the place to kill a process.
    Crash(Arc<dyn Fn() + Send + Sync>),
}

impl Fault {
    /// An ACME problem document (RFC 8555, section 6.7), such as `caa` or `rejectedIdentifier`.
    pub fn problem(status: u16, kind: &str, detail: &str) -> Self {
        Self::Answer(problem(status, kind, detail))
    }

    pub fn rate_limited(retry_after: Duration, detail: &str) -> Self {
        Self::Answer(problem(429, "rateLimited", detail).with_header("retry-after", retry_after.as_secs()))
    }

    /// A gateway's error page, which is not JSON.
    pub fn html_page(status: u16) -> Self {
        Self::Answer(Reply::html(status, "Down for maintenance"))
    }

    /// The API server's `Status` for 403, 409, 410, 429, 500 or 503.
    pub fn api_status(code: u16) -> Self {
        let reason = match code {
            403 => "Forbidden",
            409 => "Conflict",
            410 => "Expired",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            _ => "InternalError",
        };
        let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason});
        let reply = Reply::json(code, &status);
        Self::Answer(if code == 429 { reply.with_header("retry-after", 1) } else { reply })
    }

    /// A validating webhook's refusal.
    pub fn denied(message: &str) -> Self {
        let message = format!("admission webhook \"lab\" denied the request: {message}");
        Self::Answer(Reply::json(
            403,
            &json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 403, "message": message}),
        ))
    }

    pub fn crash(action: impl Fn() + Send + Sync + 'static) -> Self {
        Self::Crash(Arc::new(action))
    }

    /// Does to the server's reply what the fault says.
    pub(crate) async fn deliver<T>(fault: Option<Self>, reply: T) -> Option<T> {
        match fault {
            Some(Self::SlowReply(delay)) => sleep(delay).await,
            Some(Self::LoseReply) => return None,
            Some(Self::Crash(action)) => {
                tokio::task::block_in_place(|| action());
                return None;
            }
            _ => {}
        }
        Some(reply)
    }
}

pub(crate) fn problem(status: u16, kind: &str, detail: &str) -> Reply {
    let body = json!({"type": format!("urn:ietf:params:acme:error:{kind}"), "detail": detail, "status": status});
    Reply::json(status, &body).with_header("content-type", "application/problem+json")
}

/// A fault in force. It lasts until it is lifted or the test ends.
#[derive(Clone, Default)]
pub struct Rule(Arc<RuleState>);

#[derive(Default)]
struct RuleState {
    lifted: AtomicBool,
    hits: AtomicUsize,
}

impl Rule {
    pub fn lift(&self) {
        self.0.lifted.store(true, Ordering::SeqCst);
    }

    /// How many requests it has struck.
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::SeqCst)
    }

    #[track_caller]
    pub fn wait_for_hit(&self) {
        eventually("a request that the fault applies to", || self.hits() > 0);
    }

    pub(crate) fn is_lifted(&self) -> bool {
        self.0.lifted.load(Ordering::SeqCst)
    }

    pub(crate) fn hit(&self) {
        self.0.hits.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) async fn until_lifted(&self) {
        while !self.is_lifted() {
            sleep(Duration::from_millis(10)).await;
        }
    }
}

type Choose<R> = Box<dyn FnMut(&R) -> Option<Fault> + Send>;

/// A hook may wait for the runtime. So the requests behind it must wait without holding the runtime's threads.
pub(crate) struct Rules<R>(Mutex<Vec<(Rule, Choose<R>)>>);

impl<R> Default for Rules<R> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<R> Rules<R> {
    pub fn add(&self, choose: impl FnMut(&R) -> Option<Fault> + Send + 'static) -> Rule {
        let rule = Rule::default();
        block_on(self.0.lock()).push((rule.clone(), Box::new(choose)));
        rule
    }

    pub fn lift_all(&self) {
        block_on(self.0.lock()).iter().for_each(|(rule, _)| rule.lift());
    }

    /// The fault of the oldest rule that strikes. A hold is sat out here.
    pub async fn fault_for(&self, request: &R) -> Option<Fault> {
        let (rule, fault) = self
            .0
            .lock()
            .await
            .iter_mut()
            .filter(|(rule, _)| !rule.is_lifted())
            .find_map(|(rule, choose)| Some((rule.clone(), choose(request)?)))?;
        rule.hit();
        if let Fault::Hold = fault {
            rule.until_lifted().await;
        }
        Some(fault)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::base::runtime::detach;

    #[test]
    fn a_hook_may_wait_for_the_runtime_while_more_requests_arrive_than_it_has_threads() {
        let (rules, (done, answers)) = (Arc::new(Rules::default()), mpsc::channel());
        rules.add(|(): &()| {
            block_on(async { sleep(Duration::from_millis(20)).await });
            Some(Fault::HangUp)
        });
        for _ in 0..16 {
            let (rules, done) = (rules.clone(), done.clone());
            detach(async move { done.send(rules.fault_for(&()).await.is_some()) });
        }
        (0..16).for_each(|_| assert_eq!(answers.recv_timeout(Duration::from_secs(20)), Ok(true)));
    }
}

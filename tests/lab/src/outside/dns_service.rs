//! What the stand-ins for DNS services share.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::Request;
use serde_json::Value;
use tokio::task::block_in_place;

use crate::Lab;
use crate::base::addresses::unprivileged;
use crate::base::runtime::lock;
use crate::base::server::{Reply, Server};

/// What a test has asked a service to do to its client.
#[derive(Default)]
pub struct Disturbances {
    to_throttle: AtomicUsize,
    rival: Mutex<Option<String>>,
    keeps_pending: AtomicBool,
}

impl Disturbances {
    pub fn throttle_next(&self, requests: usize) {
        self.to_throttle.store(requests, SeqCst);
    }

    /// Someone else adds this value at the same name just before the client's next write arrives.
    pub fn race_next_write(&self, value: &str) {
        *lock(&self.rival) = Some(value.into());
    }

    /// For a service that reports on its changes: calls each pending, though its name server shows it.
    pub fn keep_pending(&self, is_pending: bool) {
        self.keeps_pending.store(is_pending, SeqCst);
    }

    pub fn have_all_happened(&self) -> bool {
        self.to_throttle.load(SeqCst) == 0 && lock(&self.rival).is_none()
    }

    pub(super) fn take_throttling(&self) -> bool {
        self.to_throttle.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
    }

    pub(super) fn take_rival(&self) -> Option<String> {
        lock(&self.rival).take()
    }

    pub(super) fn is_pending(&self) -> bool {
        self.keeps_pending.load(SeqCst)
    }
}

/// A request to a service's API.
pub(super) struct Call(Request<Bytes>);

impl Call {
    pub fn method(&self) -> &str {
        self.0.method().as_str()
    }

    pub fn path(&self) -> Vec<&str> {
        self.0.uri().path().split('/').skip(1).collect()
    }

    /// Empty if it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.0.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn bearer(&self) -> &str {
        self.header("authorization").strip_prefix("Bearer ").unwrap_or_default()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        fields(self.0.uri().query().unwrap_or_default().as_bytes()).remove(name)
    }

    /// Empty if it is missing, or the body is no form.
    pub fn form(&self, name: &str) -> String {
        let is_form = self.header("content-type") == "application/x-www-form-urlencoded";
        fields(self.0.body()).remove(name).filter(|_| is_form).unwrap_or_default()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(self.0.body()).unwrap_or_default()
    }
}

/// Whether a cloud takes the token for the controller's: it is the test's `made_up` one, or one for the controller's
/// service account with the audience that `ccoctl` has the cloud trust. The signature is not checked.
pub(super) fn is_federated(token: &str, made_up: &str) -> bool {
    let payload = token.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
    let claims: Value = serde_json::from_slice(&payload.unwrap_or_default()).unwrap_or_default();
    token == made_up
        || (claims["aud"][0] == "openshift"
            && claims["kubernetes.io"]["serviceaccount"]["name"] == crate::install::NAME)
}

pub(super) fn fields(encoded: &[u8]) -> HashMap<String, String> {
    url::form_urlencoded::parse(encoded).into_owned().collect()
}

/// Answers one request at a time. Returns the server's URL too.
pub(super) fn serve(lab: &Lab, answer: impl FnMut(&Call) -> Reply + Send + 'static) -> (String, Server) {
    let answer = Arc::new(Mutex::new(answer));
    let server = Server::http((lab.block.fresh(), unprivileged(8080)), None, move |request| {
        let answer = answer.clone();
        async move { Some(block_in_place(|| lock(&answer)(&Call(request)))) }
    });
    (format!("http://{}", server.address), server)
}

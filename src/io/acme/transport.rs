//! HTTP to one CA: the directory, a pool of nonces, and what each kind of bad answer means.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{Method, Request, Response};
use parking_lot::Mutex;
use rustls::CertificateError;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::pace::Pace;
use super::signer::AccountKey;
use super::view::{MAX_URL, ca_error, date, header, retry_after};
use crate::api::{items, json, text};
use crate::io::metrics::Metrics;
use crate::io::net::{ChosenBy, Http, Net, NetError};
use crate::io::now;
use crate::model::text::printable;
use crate::model::{
    AcmeError, CaError, Diagnostic, Duration, Failure, Issuer, IssuerSpec, Reason, millis, minutes, origin, seconds,
};

/// How many nonces a request tries. Even if a CA refuses half of them, only one request in a thousand fails.
const NONCE_TRIES: usize = 10;
/// The pauses before retrying a 404. Let's Encrypt reads from replicas, which may lack what was just created.
const NOT_FOUND_PAUSES: [Duration; 3] = [millis(200), seconds(1), seconds(3)];
/// The size limit for a directory, since it stays in memory. Real ones are about 1 KiB.
const MAX_DIRECTORY: usize = 16 * 1024;
const NONCES_KEPT: usize = 64;
/// How long a stored nonce is used, since a CA forgets its nonces after a while.
const NONCE_LIFE: Duration = minutes(1);

pub type Answer = Response<Bytes>;

pub struct Transport {
    http: Http,
    issuer: String,
    host: String,
    metrics: Arc<Metrics>,
    nonces: Mutex<Vec<(String, Instant)>>,
    nonce_arrived: Notify,
    pace: Arc<Pace>,
    pub directory_url: String,
    pub directory: Value,
    pub clock_skew: Option<Duration>,
    pub opened: Instant,
}

impl Transport {
    pub async fn open(
        net: &Net,
        issuer: &Issuer,
        spec: &IssuerSpec,
        pace: Arc<Pace>,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Failure> {
        let host = url::Url::parse(&spec.directory_url).map(|url| url.authority().to_owned()).unwrap_or_default();
        let http = net.http(ChosenBy::issuer(issuer.is_shared()), spec.ca_bundle.as_deref());
        let mut transport = Self {
            http,
            issuer: issuer.key.to_string(),
            host,
            metrics,
            nonces: Mutex::default(),
            nonce_arrived: Notify::new(),
            pace,
            directory_url: spec.directory_url.clone(),
            directory: Value::Null,
            clock_skew: None,
            opened: Instant::now(),
        };
        let not_acme = |host: &str| {
            let cause = format!(
                "What {host} serves at the issuer's directoryURL is no ACME directory of at most {} KiB ",
                MAX_DIRECTORY / 1024
            );
            Failure::from(Diagnostic::new(Reason::InvalidIssuer, cause, "Check the URL; it often ends in /directory"))
        };
        let answer = match transport.get(&spec.directory_url).await {
            // Do not quote the reply: a tenant may have chosen the URL, and could read other servers through us.
            Err(Failure::Ca { .. } | Failure::Refused(Diagnostic { reason: Reason::CAUnavailable, .. })) => {
                return Err(not_acme(&transport.host));
            }
            answer => answer?,
        };
        let directory = answer.body().trim_ascii();
        if directory.len() <= MAX_DIRECTORY {
            transport.directory = json::parse(directory).unwrap_or_default();
        }
        if !["newNonce", "newAccount", "newOrder"].iter().all(|name| transport.directory[name].is_string()) {
            return Err(not_acme(&transport.host));
        }
        transport.clock_skew = date(answer.headers()).map(|theirs| theirs.since(now()).max(now().since(theirs)));
        Ok(transport)
    }

    pub fn caa_identities(&self) -> Vec<String> {
        let identities = items(&self.directory["meta"]["caaIdentities"]).iter().filter_map(Value::as_str);
        identities.take(20).map(|name| printable(name, 253)).collect()
    }

    pub fn endpoint(&self, name: &str) -> &str {
        text(&self.directory[name])
    }

    pub async fn get(&self, url: &str) -> Result<Answer, Failure> {
        self.send(Method::GET, url, String::new()).await
    }

    /// `payload` is in base64url, and empty for a POST-as-GET.
    pub async fn post(
        &self,
        key: &AccountKey,
        account: Option<&str>,
        url: &str,
        payload: &str,
    ) -> Result<Answer, Failure> {
        let mut lag = NOT_FOUND_PAUSES.into_iter();
        for _ in 0..NONCE_TRIES + NOT_FOUND_PAUSES.len() {
            let body = key
                .sign(account, url, &self.nonce().await?, payload)
                .ok_or_else(|| self.odd("cannot be sent a signed request"))?;
            match self.send(Method::POST, url, body).await {
                Err(failure) if failure.is_ca_error(&AcmeError::BadNonce) => {}
                Err(failure @ Failure::Ca { status: 404, .. }) => tokio::time::sleep(lag.next().ok_or(failure)?).await,
                result => return result,
            }
        }
        Err(self.trouble(Reason::CAUnavailable, "keeps refusing its own nonces", None))
    }

    async fn nonce(&self) -> Result<String, Failure> {
        let newest = || self.nonces.lock().pop().filter(|(_, received)| received.elapsed() < NONCE_LIFE);
        let mut turn = std::pin::pin!(self.pace.wait_for_nonce());
        // While waiting for our turn to ask for a nonce, take one that another reply brings.
        loop {
            if let Some((nonce, _)) = newest() {
                return Ok(nonce);
            }
            tokio::select! {
                () = &mut turn => break,
                () = self.nonce_arrived.notified() => {}
            }
        }
        let answer = self.exchange(Method::HEAD, self.endpoint("newNonce"), String::new()).await?;
        let nonce = header(answer.headers(), "replay-nonce").map(str::to_owned);
        nonce.ok_or_else(|| {
            self.trouble(
                Reason::CAUnavailable,
                &format!("gives no nonce (status {})", answer.status().as_u16()),
                retry_after(answer.headers()),
            )
        })
    }

    async fn exchange(&self, method: Method, url: &str, body: String) -> Result<Answer, Failure> {
        let mut request = Request::builder().method(&method).uri(url);
        if method == Method::POST {
            request = request.header(CONTENT_TYPE, "application/jose+json");
        }
        // Close connections to other origins, or a CA could make us keep an idle one for each port that it names.
        if origin(url) != origin(&self.directory_url) {
            request = request.header(CONNECTION, "close");
        }
        let request = request.body(body.into()).ok().filter(|_| url.starts_with("https://") && url.len() <= MAX_URL);
        let result = self.http.send(request.ok_or_else(|| self.odd("gave a URL that is not https"))?).await;
        let status = result.as_ref().ok().map(|answer| answer.status().as_u16());
        tracing::debug!(issuer = self.issuer, %method, url = printable(url, 200), status, "CA request");
        self.metrics.count_acme_request(&self.issuer, status);
        result.map_err(|error| unreachable(&self.host, &error))
    }

    async fn send(&self, method: Method, url: &str, body: String) -> Result<Answer, Failure> {
        let answer = self.exchange(method, url, body).await?;
        if let Some(nonce) = header(answer.headers(), "replay-nonce").filter(|nonce| nonce.len() <= 512) {
            let mut nonces = self.nonces.lock();
            let surplus = nonces.len().saturating_sub(NONCES_KEPT);
            nonces.drain(..surplus);
            nonces.push((nonce.to_owned(), Instant::now()));
            self.nonce_arrived.notify_one();
        }
        if answer.status().is_success() { Ok(answer) } else { Err(self.failure(&answer)) }
    }

    fn failure(&self, answer: &Answer) -> Failure {
        let (status, retry_after) = (answer.status().as_u16(), retry_after(answer.headers()));
        let document = json::parse(answer.body()).unwrap_or_default();
        // Quote the reply only if it is an ACME problem document.
        let error = text(&document["type"]).contains("acme:error:").then(|| ca_error(&document));
        let words = error.as_ref().map_or_else(String::new, |error| format!(": {}", error.detail));
        let overloaded = error.as_ref().is_some_and(CaError::is_overload);
        match error {
            Some(error) if status < 500 && !overloaded && (status != 429 || error.kind == AcmeError::RateLimited) => {
                Failure::Ca { status, error: Box::new(error), retry_after }
            }
            _ if status == 500 && !overloaded => {
                let cause = format!("The CA at {} answers with status 500{words}", self.host);
                Failure::ServerError(Diagnostic::new(
                    Reason::CAUnavailable,
                    cause,
                    "It is tried again by itself; see the CA's log or status page",
                ))
            }
            _ if status == 429 => {
                self.trouble(Reason::RateLimited, &format!("asks for fewer requests (status 429){words}"), retry_after)
            }
            _ if matches!(status, 404 | 410 | 300..=399) => self.odd(&format!("answers with status {status}")),
            _ => self.trouble(Reason::CAUnavailable, &format!("answers with status {status}{words}"), retry_after),
        }
    }

    fn trouble(&self, reason: Reason, what: &str, retry_after: Option<Duration>) -> Failure {
        let problem = Diagnostic::new(
            reason,
            format!("The CA at {} {what}", self.host),
            "It is tried again by itself; see the CA's status page",
        );
        Failure::Unavailable { problem, retry_after }
    }

    pub fn garbled(&self) -> Failure {
        self.trouble(Reason::CAUnavailable, "gives an answer that is not ACME", None)
    }

    /// The failure for an answer that breaks the protocol.
    pub fn odd(&self, what: &str) -> Failure {
        Diagnostic::new(Reason::CAUnavailable, format!("The CA at {} {what}", self.host), "Ask the CA's operator")
            .into()
    }
}

fn unreachable(host: &str, error: &NetError) -> Failure {
    let cause = format!("The CA at {host} cannot be reached: {error}");
    let fix = match error {
        NetError::Denied => {
            return Diagnostic::new(
                Reason::NotAllowed,
                cause,
                "Use another CA, or ask the operator to allow that address",
            )
            .into();
        }
        NetError::Untrusted(why) if is_about_time(why) => {
            // Leave the times out of the message, or each try would make a new event.
            let cause = format!(
                "The TLS certificate of the CA at {host} has expired or is not yet valid by the controller's clock"
            );
            return Failure::unavailable(Diagnostic::new(
                Reason::CAUnavailable,
                cause,
                "Check the clock on the controller's nodes",
            ));
        }
        NetError::Untrusted(_) => {
            "Add its root certificate to the issuer's caBundle, or to the controller's --trust-bundle"
        }
        _ => "Check the issuer's directoryURL, and the controller's egress and proxy settings",
    };
    Failure::unavailable(Diagnostic::new(Reason::CAUnavailable, cause, fix))
}

fn is_about_time(error: &CertificateError) -> bool {
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    matches!(error, Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. })
}

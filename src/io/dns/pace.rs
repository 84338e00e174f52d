//! Staying within a provider's rate limit.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use serde_json::Value;
use url::Url;

use super::provider::{ProviderContext, out_of_reach, refused, unavailable};
use crate::api::json;
use crate::io::net::Http;
use crate::model::{Diagnostic, Duration, Failure, Reason, millis, minutes, seconds};

/// The least time that a request takes. Route 53 allows five requests a second, and Cloudflare four on average.
const REQUEST_GAP: Duration = millis(250);

/// A provider's HTTP API. Each request takes at least `REQUEST_GAP`, and the engine runs one effect at a time for
/// each provider account, which together keeps within the rate limit.
pub struct PacedApi {
    service: &'static str,
    endpoint: Url,
    pub http: Http,
}

impl PacedApi {
    pub fn new(context: &ProviderContext, service: &'static str, endpoint: &str) -> Result<Self, Failure> {
        let endpoint = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint
            .ok_or_else(|| refused(format!("The endpoint for {service} is not a URL"), "Begin it with https://"))?;
        let http = context.net.http(context.chosen_by(), None);
        Ok(Self { service, endpoint, http })
    }

    pub fn request(
        &self,
        method: http::Method,
        path: &str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<http::Request<Bytes>, Failure> {
        let mut url = self.endpoint.clone();
        if !path.is_empty() {
            url.set_path(&format!("{}/{path}", self.endpoint.path().trim_end_matches('/')));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        http::Request::builder().method(method).uri(url.as_str()).body(body.into()).map_err(|error| {
            refused(format!("Cannot form a request to {}: {error}", self.service), "Check the issuer's endpoint")
        })
    }

    pub async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Failure> {
        let (response, ()) = tokio::join!(self.http.send(request), tokio::time::sleep(REQUEST_GAP));
        response.map_err(|error| out_of_reach(self.service, &error))
    }

    /// Sends a request to a JSON API. A 429 or a 5xx is a failure, and any other status is returned to the caller.
    pub async fn send_json(&self, mut request: http::Request<Bytes>) -> Result<(StatusCode, Value), Failure> {
        request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        let response = self.send(request).await?;
        let (status, body) = (response.status(), response.body());
        if status == StatusCode::TOO_MANY_REQUESTS {
            let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            return Err(self.throttled(asked.map(seconds)));
        } else if status.is_server_error() {
            return Err(unavailable(format!("{} answered HTTP {}", self.service, status.as_u16()), ""));
        }
        let document = if body.is_empty() { Some(Value::Null) } else { json::parse(body) };
        Ok((status, document.ok_or_else(|| self.unintelligible(status))?))
    }

    pub fn throttled(&self, retry_after: Option<Duration>) -> Failure {
        let problem = Diagnostic::new(
            Reason::DNSUpdateFailed,
            format!("{} is throttling this account's requests", self.service),
            "",
        );
        Failure::Unavailable { problem, retry_after: retry_after.map(|wait| wait.min(minutes(5))) }
    }

    /// The failure for a reply that is not from the API.
    /// It does not quote the body, since a tenant's endpoint may be any server that the controller can reach.
    pub fn unintelligible(&self, status: http::StatusCode) -> Failure {
        let cause =
            format!("The endpoint for {} answered HTTP {}, but not as its API does", self.service, status.as_u16());
        refused(cause, "Check the issuer's endpoint, and any proxy on the way")
    }
}

/// A header's value that no log will show.
pub fn credential(text: &str, what: &str) -> Result<HeaderValue, Failure> {
    let unusable = |_| refused(format!("The {what} has a control character in it"), "Store it alone, on one line");
    let mut value = HeaderValue::try_from(text).map_err(unusable)?;
    value.set_sensitive(true);
    Ok(value)
}

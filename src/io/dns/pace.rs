//! Staying within a provider's rate limit.

use bytes::Bytes;
use url::Url;

use super::provider::{ProviderContext, out_of_reach, refused};
use crate::io::concurrency::{Permit, Semaphores};
use crate::io::net::Http;
use crate::model::{DnsAccess, Duration, Failure, millis};

/// Route 53 allows five requests a second, and Cloudflare four on average.
const REQUEST_GAP: Duration = millis(250);

/// One job at a time for each solver, so that a provider that hangs holds up no other.
pub struct Queues(Semaphores);

impl Default for Queues {
    fn default() -> Self {
        Self(Semaphores::new(1))
    }
}

impl Queues {
    /// A namespace has one job in the solver's queue at a time, so namespaces take turns.
    pub async fn take(&self, namespace: &str, access: &DnsAccess) -> Permit {
        let solver = format!("{access:?}");
        [self.0.acquire(&format!("{namespace} {solver}")).await, self.0.acquire(&solver).await]
    }
}

/// A provider's HTTP API, asked no faster than it allows.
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
        let http = context.net.http(context.chosen_by(), None).map_err(|error| out_of_reach(service, &error))?;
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
        url.set_path(&format!("{}/{path}", self.endpoint.path().trim_end_matches('/')));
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

    /// Says nothing of the body: a tenant's endpoint may be any server that the controller can reach.
    pub fn unintelligible(&self, status: http::StatusCode) -> Failure {
        let cause =
            format!("The endpoint for {} answered HTTP {}, but not as its API does", self.service, status.as_u16());
        refused(cause, "Check the issuer's endpoint, and any proxy on the way")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Dns01;

    #[tokio::test]
    async fn namespaces_take_turns_at_a_shared_solver() {
        let access = DnsAccess { provider: Dns01::default(), secret_namespace: "acme".into(), shared: true };
        let (queues, served) = (Queues::default(), parking_lot::Mutex::new(Vec::new()));
        let job = async |namespace| {
            let _permit = queues.take(namespace, &access).await;
            tokio::task::yield_now().await;
            served.lock().push(namespace);
        };
        futures::future::join_all(["crowd", "crowd", "crowd", "shop"].map(job)).await;
        assert_eq!(served.into_inner(), ["crowd", "shop", "crowd", "crowd"]);
    }
}

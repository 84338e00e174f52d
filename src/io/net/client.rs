//! HTTP to a CA or a DNS provider: with deadlines, with a limit on each reply, and following no redirect.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use rustls::{ClientConfig, RootCertStore};
use url::{Host, Url};

use super::{ChosenBy, MAX_REPLY, Net, NetError, USER_AGENT, tls_builder};
use crate::model::{Duration, seconds};

const CONNECT_DEADLINE: Duration = seconds(10);
const REQUEST_DEADLINE: Duration = seconds(30);
/// After a reply larger than this, we close the connections to a tenant's server.
/// A connection keeps a buffer as large as its largest reply.
const ORDINARY_REPLY: usize = 32 * 1024;

#[derive(Clone)]
pub struct Http {
    net: Net,
    chosen_by: ChosenBy,
    tls: ClientConfig,
    /// The direct client and the proxied client, each with its idle connections.
    clients: Arc<Mutex<[Option<reqwest::Client>; 2]>>,
}

impl Http {
    pub(super) fn new(net: Net, chosen_by: ChosenBy, roots: Arc<RootCertStore>) -> Self {
        let mut tls = tls_builder().with_root_certificates(roots).with_no_client_auth();
        // Keep no session tickets, since a tenant's server could make them large.
        tls.resumption = rustls::client::Resumption::disabled();
        Self { net, chosen_by, tls, clients: Arc::default() }
    }

    pub async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, NetError> {
        let request = reqwest::Request::try_from(request)?;
        let proxied = self.net.proxy_for(request.url().as_str()).is_some();
        self.check_host(request.url(), proxied).await?;
        let mut response = self.client(proxied)?.execute(request).await?;
        let headers = std::mem::take(response.headers_mut());
        let head: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        let mut body = BytesMut::new();
        loop {
            if self.chosen_by == ChosenBy::Tenant && head + body.len() > ORDINARY_REPLY {
                *self.clients.lock() = Default::default();
            }
            let Some(chunk) = response.chunk().await? else { break };
            if body.len() + chunk.len() > MAX_REPLY {
                return Err(NetError::TooLarge);
            }
            body.extend_from_slice(&chunk);
        }
        let mut whole = http::Response::new(body.freeze());
        (*whole.status_mut(), *whole.headers_mut()) = (response.status(), headers);
        Ok(whole)
    }

    fn client(&self, proxied: bool) -> reqwest::Result<reqwest::Client> {
        let kept = &mut self.clients.lock()[usize::from(proxied)];
        if let Some(client) = kept {
            return Ok(client.clone());
        }
        // The proxied client resolves only the proxy's name, which the operator chose.
        let chosen_by = if proxied { ChosenBy::Operator } else { self.chosen_by };
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(self.tls.clone())
            .dns_resolver(GuardedResolver { net: self.net.clone(), chosen_by })
            .redirect(reqwest::redirect::Policy::none())
            .tcp_nodelay(true)
            .connect_timeout(CONNECT_DEADLINE)
            .timeout(REQUEST_DEADLINE)
            .pool_idle_timeout(seconds(30))
            .pool_max_idle_per_host(if self.chosen_by == ChosenBy::Tenant { 1 } else { usize::MAX })
            .user_agent(USER_AGENT);
        Ok(kept.insert(if proxied { builder } else { builder.no_proxy() }.build()?).clone())
    }

    /// Guards the hosts that the client's resolver never sees: IP literals, and names sent to a proxy.
    async fn check_host(&self, url: &Url, proxied: bool) -> Result<(), NetError> {
        let unseen = proxied || !matches!(url.host(), Some(Host::Domain(_)));
        if unseen
            && self.chosen_by == ChosenBy::Tenant
            && self.net.has_denied_address(url.host_str().unwrap_or_default()).await
        {
            return Err(NetError::Denied);
        }
        Ok(())
    }
}

struct GuardedResolver {
    net: Net,
    chosen_by: ChosenBy,
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (net, chosen_by) = (self.net.clone(), self.chosen_by);
        Box::pin(async move {
            let found = net.addresses(name.as_str(), chosen_by).await?;
            Ok(Box::new(found.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use hyper_util::client::proxy::matcher::Matcher;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;
    use crate::io::net::AddressGuard;
    use crate::model::millis;

    #[tokio::test]
    async fn a_connection_to_a_tenants_server_is_closed_after_a_large_reply() {
        for (chosen_by, header, body, stays_open) in [
            (ChosenBy::Tenant, 0, 30_000, true),
            (ChosenBy::Tenant, 0, 40_000, false),
            (ChosenBy::Tenant, 40_000, 0, false),
            (ChosenBy::Operator, 0, 40_000, true),
        ] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            let net = Net::new(&[address], AddressGuard::new(Vec::new()), None).unwrap();
            let http = Net { proxies: Matcher::builder().build().into(), ..net }.http(chosen_by, None);
            let get = || http.send(http::Request::get(format!("http://{address}/")).body(Bytes::new()).unwrap());
            let serve = async {
                let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
                while lines.next_line().await.unwrap() != Some(String::new()) {}
                let (filler, text) = ("x".repeat(header), "x".repeat(body));
                let reply = format!("HTTP/1.1 200 \r\nfiller: {filler}\r\ncontent-length: {body}\r\n\r\n{text}");
                lines.get_mut().write_all(reply.as_bytes()).await.unwrap();
                lines
            };

            let (reply, mut lines) = tokio::join!(get(), serve);

            assert_eq!(reply.unwrap().body().len(), body);
            let closed = tokio::time::timeout(if stays_open { millis(50) } else { seconds(20) }, lines.next_line());
            assert_eq!(closed.await.is_err(), stays_open, "{chosen_by:?}, {header} and {body} bytes");
        }
    }
}

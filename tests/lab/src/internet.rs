//! The world outside the cluster: browsers, strangers' servers and black holes.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::Request;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;

use crate::base::addresses::{HTTP_PORT, HTTPS_PORT};
use crate::base::pki::{Certificate, server_config};
use crate::base::runtime::{block_on, lock};
use crate::base::server::{self, Reply, Server};
use crate::base::wait::secs;
use crate::{Identity, Lab, router_service};

pub const CHALLENGE_PATH: &str = "/.well-known/acme-challenge/";

impl Lab {
    /// A router that does nothing but TLS handshakes, for more hosts than the stand-in can hold. It presents
    /// the identity that `find` has for the host.
    pub fn tls_only_router(&self, name: &str, find: impl Fn(&str) -> Option<Identity> + Send + Sync + 'static) {
        let (address, find) = (self.block.fresh(), Arc::new(find));
        self.keep_server(Server::tcp((address, HTTPS_PORT), move |stream| {
            let find = find.clone();
            async move {
                let hello = LazyConfigAcceptor::new(Default::default(), stream).await.ok()?;
                let key = find(hello.client_hello().server_name()?)?.load().ok()?;
                hello.into_stream(server_config(key)).await.ok().map(drop)
            }
        }));
        self.dns.cluster.point(&router_service(name), address);
    }

    /// Gets a page as a browser would, by public DNS and over TLS that must verify against an ACME CA.
    pub fn fetch(&self, host: &str, path: &str) -> Result<(Reply, Certificate)> {
        let roots: String = self.cas().iter().flat_map(|ca| ca.roots().to_vec()).collect();
        self.fetch_trusting(&roots, host, path)
    }

    pub fn fetch_trusting(&self, roots: &str, host: &str, path: &str) -> Result<(Reply, Certificate)> {
        let client = self.browser(roots, host)?;
        block_on(async {
            let response = client.get(format!("https://{host}:{HTTPS_PORT}{path}")).send().await?;
            let tls = response.extensions().get::<reqwest::tls::TlsInfo>();
            let certificate =
                Certificate::from_der(tls.and_then(|tls| tls.peer_certificate()).context("no certificate")?)?;
            Ok((Reply::read(response).await.context("the reply was cut short")?, certificate))
        })
    }

    /// Gets a page by plain HTTP, following no redirect.
    pub fn fetch_plain(&self, host: &str, path: &str) -> Result<Reply> {
        let request = self.browser("", host)?.get(format!("http://{host}:{HTTP_PORT}{path}"));
        block_on(async { Reply::read(request.send().await?).await.context("the reply was cut short") })
    }

    fn browser(&self, roots: &str, host: &str) -> Result<reqwest::Client> {
        let address = self.dns.public.resolver().resolve(host).with_context(|| format!("{host:?} is not in DNS"))?;
        Ok(server::client(roots).resolve(host, (address, 0).into()).tls_info(true).timeout(secs(10)).build()?)
    }

    /// An address where nothing listens.
    pub fn closed_address(&self) -> Ipv4Addr {
        self.block.fresh()
    }

    /// An address that accepts connections and never answers, as a public one does without hairpin NAT.
    pub fn black_hole(&self) -> Ipv4Addr {
        let swallow = |mut stream: TcpStream| async move { stream.read_to_end(&mut Vec::new()).await };
        self.keep_server(Server::tcp((self.block.fresh(), HTTP_PORT), swallow))
    }

    /// The address of a web server that is not the router.
    pub fn web_server(&self, respond: impl Fn(&Request<Bytes>) -> Reply + Send + Sync + 'static) -> Ipv4Addr {
        let respond = Arc::new(respond);
        self.keep_server(Server::http((self.block.fresh(), HTTP_PORT), None, move |request| {
            std::future::ready(Some(respond(&request)))
        }))
    }

    /// The address of a reverse proxy in front of the router. `intercept` may answer a request itself.
    pub fn front_end(&self, intercept: fn(&Request<Bytes>) -> Option<Reply>) -> Ipv4Addr {
        self.in_front_of_router(move |request, pass_on| async move {
            match intercept(&request) {
                Some(reply) => Some(reply),
                None => pass_on.send(request).await,
            }
        })
    }

    /// The address of a CDN with a certificate of its own, and a count of its handshakes. Plain HTTP passes through.
    pub fn cdn(&self, identity: &Identity) -> (Ipv4Addr, Arc<AtomicUsize>) {
        let (address, router, handshakes) = (self.block.fresh(), self.router.public, Arc::<AtomicUsize>::default());
        let (tls, count) = (identity.acceptor(), handshakes.clone());
        self.keep_server(Server::tcp((address, HTTPS_PORT), move |stream| {
            let (handshake, count) = (tls.accept(stream), count.clone());
            async move { handshake.await.map(|_| count.fetch_add(1, Ordering::Relaxed)) }
        }));
        self.keep_server(Server::tcp((address, HTTP_PORT), move |mut stream: TcpStream| async move {
            tokio::io::copy_bidirectional(&mut stream, &mut TcpStream::connect((router, HTTP_PORT)).await?).await
        }));
        (address, handshakes)
    }

    /// Makes `lab.ca` give every order for `host` the same token, and returns the challenge's path.
    ///
    /// Pebble keeps its own tokens, so its requests pass a server that swaps them on the way in and out.
    pub fn share_token(&self, host: &str) -> String {
        const TOKEN: &str = "one-token-for-every-order-0123456789abcdefg";
        self.ca.show_only_token(TOKEN);
        let swapper = self.in_front_of_router(|mut request, pass_on| async move {
            let asked = request.uri().path().strip_prefix(CHALLENGE_PATH)?.to_owned();
            *request.uri_mut() = format!("{CHALLENGE_PATH}{TOKEN}").parse().ok()?;
            let reply = pass_on.send(request).await?;
            Some(Reply { body: reply.text().replace(TOKEN, &asked).into(), ..reply })
        });
        self.dns.public.point(host, swapper);
        format!("{CHALLENGE_PATH}{TOKEN}")
    }

    /// A server that handles plain HTTP itself, and lets HTTPS through so that browsers reach the Route.
    fn in_front_of_router<F>(
        &self,
        handle: impl Fn(Request<Bytes>, ToRouter) -> F + Clone + Send + Sync + 'static,
    ) -> Ipv4Addr
    where
        F: Future<Output = Option<Reply>> + Send + 'static,
    {
        let (address, router) = (self.block.fresh(), self.router.public);
        // A new connection each time, so that each request meets a replica's current configuration.
        let client = server::client("").pool_max_idle_per_host(0).build().expect("an HTTP client");
        let to_router = ToRouter { client, origin: format!("http://{router}:{HTTP_PORT}") };
        self.keep_server(Server::tcp((address, HTTPS_PORT), move |mut stream: TcpStream| async move {
            let mut onward = TcpStream::connect((router, HTTPS_PORT)).await?;
            onward.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut stream, &mut onward).await
        }));
        self.keep_server(Server::http((address, HTTP_PORT), None, move |request| handle(request, to_router.clone())))
    }

    fn keep_server(&self, server: Server) -> Ipv4Addr {
        let std::net::IpAddr::V4(address) = server.address.ip() else {
            unreachable!("a block is IPv4");
        };
        lock(&self.servers).push(server);
        address
    }
}

#[derive(Clone)]
struct ToRouter {
    client: reqwest::Client,
    origin: String,
}

impl ToRouter {
    async fn send(&self, request: Request<Bytes>) -> Option<Reply> {
        Reply::read(server::forward(&self.client, &self.origin, request).await?).await
    }
}

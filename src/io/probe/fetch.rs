//! One request for a challenge on a fresh connection, following redirects as Let's Encrypt does.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, HOST, LOCATION, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::unverified;
use crate::io::net::{self, ChosenBy, Net, NetError};
use crate::model::{Duration, Observation, Probe, seconds};

const DEADLINE: Duration = seconds(3);
const MAX_REDIRECTS: usize = 10;
/// The size limit for a reply's headers. OpenShift's router has the same limit by default.
const MAX_HEADERS: usize = 32 * 1024;
const MAX_BODY: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Preamble {
    None,
    ProxyV1,
    ProxyV2,
}

pub const PREAMBLES: [Preamble; 3] = [Preamble::None, Preamble::ProxyV1, Preamble::ProxyV2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Public(SocketAddr),
    Router(SocketAddr),
    /// The environment's HTTP proxy.
    Proxy,
}

enum Answer {
    Final(Observation),
    Redirect(String),
}

pub fn no_route() -> Observation {
    Observation::Unreachable("no route to it".to_owned())
}

fn unreachable(why: impl ToString) -> Observation {
    Observation::Unreachable(why.to_string())
}

pub struct Fetcher {
    pub net: Net,
    pub port: u16,
    tls: TlsConnector,
}

impl Fetcher {
    pub fn new(net: Net, port: u16) -> Self {
        Self { net, port, tls: Arc::new(unverified::client_config()).into() }
    }

    pub fn is_proxied(&self, host: &str) -> bool {
        self.net.proxy_for(&format!("http://{host}/")).is_some()
    }

    pub async fn fetch(&self, probe: &Probe, via: Via, preamble: Preamble) -> Observation {
        let Ok(mut url) = Url::parse(&format!("http://{}:{}{}", probe.host, self.port, probe.path)) else {
            return unreachable("it is no valid URL");
        };
        for _ in 0..=MAX_REDIRECTS {
            let answer = timeout(DEADLINE, self.ask(probe, &url, via, preamble)).await;
            let location = match answer.unwrap_or_else(|_| Err(unreachable("timed out"))) {
                Ok(Answer::Redirect(location)) => location,
                // A redirect has changed the path, so report that and not what the final server said.
                Ok(Answer::Final(observation)) | Err(observation)
                    if observation != Observation::Pass && url.path() != probe.path =>
                {
                    return Observation::RedirectDropsPath;
                }
                Ok(Answer::Final(observation)) | Err(observation) => return observation,
            };
            url = match url.join(&location) {
                Ok(next) if !matches!(next.scheme(), "http" | "https") => {
                    return Observation::BadRedirect("it is neither http nor https");
                }
                Ok(next) if !next.port().is_none_or(|port| [80, 443, self.port].contains(&port)) => {
                    return if next.path() == probe.path {
                        Observation::BadRedirect("its port is neither 80 nor 443")
                    } else {
                        Observation::RedirectDropsPath
                    };
                }
                Ok(next) => next,
                Err(_) => return Observation::BadRedirect("it is no valid URL"),
            };
        }
        if url.path() == probe.path {
            Observation::BadRedirect("it goes round in a loop")
        } else {
            Observation::RedirectDropsPath
        }
    }

    async fn ask(&self, probe: &Probe, url: &Url, via: Via, preamble: Preamble) -> Result<Answer, Observation> {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
        let first_hop = host == probe.host && port == self.port;
        let proxy = if via == Via::Proxy { self.net.proxy_for(url.as_str()) } else { None };
        let address = match (via, &proxy) {
            (Via::Public(address) | Via::Router(address), _) if first_hop => address,
            (Via::Public(address) | Via::Router(address), _) if host == probe.host => {
                SocketAddr::new(address.ip(), port)
            }
            (_, Some(proxy)) => {
                if !first_hop && self.net.has_denied_address(host).await {
                    return Err(DENIED_REDIRECT);
                }
                let found = self.net.addresses(proxy.uri().host().unwrap_or_default(), ChosenBy::Operator).await;
                SocketAddr::new(
                    found.map_err(|error| unreachable(format!("the proxy: {error}")))?[0],
                    proxy.uri().port_u16().unwrap_or(80),
                )
            }
            _ => match self.net.addresses(host, ChosenBy::Tenant).await {
                Ok(found) => SocketAddr::new(found[0], port),
                Err(NetError::Denied) => return Err(DENIED_REDIRECT),
                Err(NetError::NoSuchName) => return Err(Observation::BadRedirect("its host is not in DNS")),
                Err(error) => return Err(unreachable(error)),
            },
        };
        let mut stream = TcpStream::connect(address).await.map_err(|error| match net::connect_failure(&error) {
            ErrorKind::ConnectionRefused if first_hop && matches!(via, Via::Public(_)) => Observation::PortClosed,
            ErrorKind::NetworkUnreachable => no_route(),
            kind => unreachable(kind),
        })?;
        _ = stream.set_nodelay(true);
        if host == probe.host {
            send_preamble(&mut stream, preamble).await.map_err(|error| unreachable(error.kind()))?;
        }
        let credentials = proxy.as_ref().and_then(|proxy| proxy.basic_auth());
        if url.scheme() == "https" {
            if proxy.is_some() {
                stream = tunnel(stream, &format!("{host}:{port}"), credentials)
                    .await
                    .ok_or_else(|| unreachable("the proxy refused a tunnel"))?;
            }
            let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
                .map_err(|_| Observation::BadRedirect("it is no valid URL"))?;
            let stream = self.tls.connect(name, stream).await.map_err(|_| unreachable("the TLS handshake failed"))?;
            return get(stream, probe, url, &url[Position::BeforePath..Position::AfterQuery], None).await;
        }
        let target = if proxy.is_some() {
            &url[..Position::AfterQuery]
        } else {
            &url[Position::BeforePath..Position::AfterQuery]
        };
        match get(stream, probe, url, target, credentials).await {
            // These statuses count as unreachable, since they may come from the proxy and not from the server.
            Ok(Answer::Final(Observation::Status(code @ (403 | 407 | 500..)))) if proxy.is_some() => {
                Err(unreachable(format!("status {code} through the proxy")))
            }
            answer => answer,
        }
    }
}

const DENIED_REDIRECT: Observation = Observation::BadRedirect("it leads to an address within --deny-cidr");

pub async fn send_preamble(stream: &mut TcpStream, preamble: Preamble) -> std::io::Result<()> {
    let ends = || stream.local_addr().and_then(|own| Ok((own, stream.peer_addr()?)));
    let header = match preamble {
        Preamble::None => return Ok(()),
        Preamble::ProxyV1 => ppp::v1::Addresses::from(ends()?).to_string().into_bytes(),
        Preamble::ProxyV2 => {
            let command = ppp::v2::Version::Two | ppp::v2::Command::Proxy;
            ppp::v2::Builder::with_addresses(command, ppp::v2::Protocol::Stream, ends()?).build()?
        }
    };
    stream.write_all(&header).await
}

fn request(
    builder: http::request::Builder,
    host: &str,
    credentials: Option<&HeaderValue>,
) -> Option<Request<Empty<Bytes>>> {
    let mut request = builder.header(HOST, host).header(USER_AGENT, net::USER_AGENT).body(Empty::new()).ok()?;
    request.headers_mut().extend(credentials.map(|credentials| (PROXY_AUTHORIZATION, credentials.clone())));
    Some(request)
}

async fn tunnel(stream: TcpStream, authority: &str, credentials: Option<&HeaderValue>) -> Option<TcpStream> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.ok()?;
    let connect = request(Request::connect(authority), authority, credentials)?;
    let (response, parts) =
        futures::future::join(async move { sender.send_request(connect).await }, connection.without_shutdown()).await;
    response.ok()?.status().is_success().then_some(parts.ok()?.io.into_inner())
}

async fn get<S>(
    stream: S,
    probe: &Probe,
    url: &Url,
    target: &str,
    credentials: Option<&HeaderValue>,
) -> Result<Answer, Observation>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let hung_up = |_| unreachable("the connection was closed with no answer");
    let (mut sender, connection) =
        http1::Builder::new().max_buf_size(MAX_HEADERS).handshake(TokioIo::new(stream)).await.map_err(hung_up)?;
    let builder = Request::get(target).header(CONNECTION, "close");
    let request = request(builder, &url[Position::BeforeHost..Position::AfterPort], credentials)
        .ok_or(Observation::BadRedirect("it is no valid URL"))?;
    let exchange = async {
        let response = sender.send_request(request).await.map_err(hung_up)?;
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        Ok(match (response.status().as_u16(), location) {
            (301 | 302 | 307 | 308, Some(location)) => Answer::Redirect(location.to_owned()),
            (303, Some(location)) if !location.contains(&probe.path) => Answer::Final(Observation::RedirectDropsPath),
            (303, _) => Answer::Final(Observation::BadRedirect("its status is 303")),
            (200, _) => {
                let body = Limited::new(response.into_body(), MAX_BODY).collect().await.map(|body| body.to_bytes());
                let right =
                    !probe.is_reachability() && body.is_ok_and(|body| body.trim_ascii_end() == probe.answer.as_bytes());
                Answer::Final(if right { Observation::Pass } else { Observation::WrongBody })
            }
            (status, _) => Answer::Final(Observation::Status(status)),
        })
    };
    let drive = async {
        _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        answer = exchange => answer,
        never = drive => never,
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, BufReader, duplex};

    use super::*;

    #[tokio::test]
    async fn an_answer_whose_headers_pass_the_limit_does_not_count() {
        let probe = Probe { host: "shop.test".into(), path: "/token".into(), answer: "ok".into(), ..Probe::default() };
        let url = Url::parse("http://shop.test/token").unwrap();
        for (filler, passes) in [(MAX_HEADERS - 100, true), (MAX_HEADERS + 2000, false)] {
            let (client, server) = duplex(1024);
            let serve = async {
                let mut lines = BufReader::new(server).lines();
                while lines.next_line().await.unwrap() != Some(String::new()) {}
                let reply = format!("HTTP/1.1 200 \r\nfiller: {}\r\ncontent-length: 2\r\n\r\nok", "x".repeat(filler));
                _ = lines.get_mut().write_all(reply.as_bytes()).await;
            };

            let (answer, ()) = tokio::join!(get(client, &probe, &url, "/token", None), serve);

            assert_eq!(matches!(answer, Ok(Answer::Final(Observation::Pass))), passes, "{filler}");
        }
    }
}

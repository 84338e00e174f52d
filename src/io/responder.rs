//! The HTTP server for challenges and health checks. The whole internet can reach it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HOST};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::heartbeat::Heartbeat;
use crate::model::{CHALLENGE_PATH, Duration, is_token, made_up_answer, millis, seconds};

const MAX_CONNECTIONS: usize = 1000;
const MAX_HEADERS: usize = 16 * 1024;
const MAX_IDLE: Duration = seconds(10);
/// How long a challenge request is held while the records are still being read. A router gives up after 30 s.
const LONGEST_HOLD: Duration = seconds(20);

#[derive(Default)]
struct Answers {
    /// For each token, the hosts that use it and their answers.
    by_token: HashMap<String, Vec<(String, String)>>,
    /// False while a new process is still reading the records.
    complete: bool,
}

#[derive(Default)]
pub struct Responder {
    answers: watch::Sender<Answers>,
    /// Set for the stand-alone responder, which knows no tokens and answers any token for the account with this
    /// thumbprint.
    thumbprint: Option<String>,
    pub ready: AtomicBool,
    pub heartbeat: Heartbeat,
}

pub fn plain(status: StatusCode, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

impl Responder {
    pub fn for_account(thumbprint: Option<String>) -> Self {
        let answers = watch::Sender::new(Answers { complete: true, ..Answers::default() });
        Self { answers, thumbprint, ready: true.into(), heartbeat: Heartbeat::default() }
    }

    pub fn set_answers<'a>(&self, all: impl Iterator<Item = (&'a str, &'a str, &'a str)>, complete: bool) {
        let mut by_token = HashMap::<String, Vec<_>>::new();
        for (host, token, answer) in all {
            by_token.entry(token.to_owned()).or_default().push((host.to_owned(), answer.to_owned()));
        }
        self.answers.send_replace(Answers { by_token, complete });
    }

    async fn answer(&self, host: &str, token: &str) -> Option<String> {
        let for_account = || self.thumbprint.as_ref().map(|thumbprint| format!("{token}.{thumbprint}"));
        if let Some(answer) = made_up_answer(token).or_else(for_account) {
            return Some(answer);
        }
        // Hold the request until the records are read.
        // Routers still send to a container that has just restarted, and a 404 would fail the order.
        let mut answers = self.answers.subscribe();
        let decided = answers.wait_for(|answers| answers.complete || answers.by_token.contains_key(token));
        let answers = timeout(LONGEST_HOLD, decided).await.ok()?.ok()?;
        let all = answers.by_token.get(token)?;
        // The host matters only if a tenant's own CA hands out a token that is already in use.
        all.iter().find(|(own, _)| own.eq_ignore_ascii_case(host)).or(all.first()).map(|(_, answer)| answer.clone())
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Response<Full<Bytes>> {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return plain(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n");
        }
        let host =
            request.headers().get(HOST).and_then(|host| host.to_str().ok()?.split(':').next()).unwrap_or_default();
        match request.uri().path() {
            "/healthz" if self.heartbeat.has_stopped() => plain(StatusCode::SERVICE_UNAVAILABLE, "the engine hangs\n"),
            // Some load balancers send nothing to a backend that fails on `/`.
            "/" | "/healthz" => plain(StatusCode::OK, "ok\n"),
            "/readyz" if self.ready.load(Ordering::Relaxed) => plain(StatusCode::OK, "ok\n"),
            "/readyz" => plain(StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
            path => {
                let answer = match path.strip_prefix(CHALLENGE_PATH).filter(|token| is_token(token)) {
                    Some(token) => self.answer(host, token).await,
                    None => None,
                };
                answer.map_or_else(|| plain(StatusCode::NOT_FOUND, "not found\n"), |body| plain(StatusCode::OK, body))
            }
        }
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> Infallible {
        serve(listener, None, move |request| self.clone().respond(request)).await
    }
}

/// Serves HTTP, or HTTPS with `tls`.
/// At the connection limit the oldest one is closed, so that idle connections cannot keep a CA out.
pub async fn serve<F, B>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    respond: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) -> Infallible
where
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    let mut by_age = std::collections::VecDeque::<AbortHandle>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // We are most likely out of file descriptors, so close the oldest connection.
            by_age.pop_front().inspect(AbortHandle::abort);
            tokio::time::sleep(millis(10)).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        while connections.try_join_next().is_some() {}
        if by_age.len() >= MAX_CONNECTIONS || by_age.len() > connections.len() * 2 {
            by_age.retain(|connection| !connection.is_finished());
        }
        if by_age.len() >= MAX_CONNECTIONS {
            by_age.pop_front().inspect(AbortHandle::abort);
        }
        let respond = respond.clone();
        let service = service_fn(move |request| {
            let response = respond(request);
            async { Ok::<_, Infallible>(response.await) }
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(MAX_IDLE).max_buf_size(MAX_HEADERS);
        let tls = tls.clone();
        by_age.push_back(connections.spawn(async move {
            let Some(tls) = tls else { return drop(server.serve_connection(TokioIo::new(stream), service).await) };
            // Boxed, so that a plain connection does not carry the memory of a TLS session.
            if let Ok(Ok(stream)) = timeout(MAX_IDLE, Box::pin(tls.accept(stream))).await.map(|done| done.map(Box::new))
            {
                _ = server.serve_connection(TokioIo::new(stream), service).await;
            }
        }));
    }
}

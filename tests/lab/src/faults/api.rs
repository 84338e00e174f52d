//! The proxy through which every pod reaches the API server.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::{Fault, Rule, Rules};
use crate::base::addresses::unprivileged;
use crate::base::runtime::{detach, lock};
use crate::base::server::{self, Body, Reply, Server};
use crate::cluster::Cluster;
use crate::cluster::mirror::whole_lines;

#[derive(Clone, Debug)]
pub struct ApiRequest {
    /// As RBAC spells it: get, list, watch, create, update, patch or delete.
    pub verb: &'static str,
    /// The plural; empty for discovery.
    pub resource: String,
    pub namespace: String,
    /// With the subresource, if any. Empty for a create.
    pub name: String,
    pub body: Bytes,
    pub is_dry_run: bool,
    /// Whether it comes from a pod, and not from a user at a terminal.
    pub is_from_pod: bool,
    /// The reply's status, in the log; 0 where there was none.
    pub status: u16,
}

impl ApiRequest {
    fn new(request: &Request<Bytes>) -> Self {
        let segments: Vec<&str> = request.uri().path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (namespace, rest) = match segments.as_slice() {
            ["api", _, "namespaces", namespace, rest @ ..] | ["apis", _, _, "namespaces", namespace, rest @ ..]
                if !rest.is_empty() =>
            {
                (*namespace, rest)
            }
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => ("", rest),
            _ => ("", &[][..]),
        };
        let (resource, name) =
            rest.split_first().map_or(("", String::new()), |(resource, name)| (*resource, name.join("/")));
        let is_watch =
            request.uri().query().is_some_and(|query| query.contains("watch=true") || query.contains("watch=1"));
        let verb = match *request.method() {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if is_watch => "watch",
            _ if name.is_empty() => "list",
            _ => "get",
        };
        Self {
            verb,
            resource: resource.into(),
            namespace: namespace.into(),
            name,
            body: request.body().clone(),
            is_dry_run: request.uri().query().is_some_and(|query| query.contains("dryRun=")),
            // A service account's token is a JWT, and the lab's users have plain ones.
            is_from_pod: request.headers().get("authorization").is_some_and(|it| it.as_bytes().contains(&b'.')),
            status: 0,
        }
    }

    /// Whether it changes anything but a Lease.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb, "get" | "list" | "watch") && self.resource != "leases"
    }
}

pub struct ApiProxy {
    pub origin: String,
    pub(crate) server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    client: reqwest::Client,
    upstream: String,
    rules: Rules<ApiRequest>,
    watch_delays: Mutex<Vec<(String, Duration, Rule)>>,
    expiry: watch::Sender<()>,
    log: Mutex<Vec<ApiRequest>>,
}

impl ApiProxy {
    pub(crate) fn start(cluster: &Cluster, address: Ipv4Addr) -> Self {
        let shared = Arc::new(Shared {
            client: server::client(&cluster.authority.root()).build().expect("an HTTP client"),
            upstream: cluster.origin.clone(),
            rules: Rules::default(),
            watch_delays: Mutex::default(),
            expiry: watch::Sender::default(),
            log: Mutex::default(),
        });
        let tls = cluster.authority.issue_to_server(&address.to_string()).acceptor();
        let for_server = shared.clone();
        let server =
            Server::http((address, unprivileged(6443)), Some(tls), move |request| for_server.clone().handle(request));
        Self { origin: format!("https://{}", server.address), server, shared }
    }

    /// Every request that a pod has made, in the order of the replies.
    pub fn requests(&self) -> Vec<ApiRequest> {
        lock(&self.shared.log).clone()
    }

    /// The writes among them, refused or not, Leases aside.
    pub fn writes(&self) -> Vec<ApiRequest> {
        self.requests().into_iter().filter(ApiRequest::is_write).collect()
    }

    /// The requests with this verb and resource.
    pub fn sent(&self, verb: &str, resource: &str) -> Vec<ApiRequest> {
        self.requests().into_iter().filter(|request| request.verb == verb && request.resource == resource).collect()
    }

    /// Asks `choose` about each request.
    pub fn hook(&self, choose: impl FnMut(&ApiRequest) -> Option<Fault> + Send + 'static) -> Rule {
        self.shared.rules.add(choose)
    }

    pub fn always(&self, verb: &'static str, resource: &'static str, fault: Fault) -> Rule {
        self.hook(move |request| (request.verb == verb && request.resource == resource).then(|| fault.clone()))
    }

    pub fn once(&self, verb: &'static str, resource: &'static str, fault: Fault) -> Rule {
        let mut fault = Some(fault);
        self.hook(move |request| fault.take_if(|_| request.verb == verb && request.resource == resource))
    }

    /// Strikes the `nth` write from now, counting from 1.
    pub fn on_write(&self, nth: usize, fault: Fault) -> Rule {
        let mut seen = 0;
        self.hook(move |request| {
            seen += usize::from(request.is_write());
            (request.is_write() && seen == nth).then(|| fault.clone())
        })
    }

    /// Makes each event of the resource's watches late, which leaves the watcher's cache stale.
    pub fn delay_watches(&self, resource: &str, delay: Duration) -> Rule {
        let rule = Rule::default();
        lock(&self.shared.watch_delays).push((resource.into(), delay, rule.clone()));
        rule
    }

    /// Ends every open watch with 410 Gone, which forces a new list.
    pub fn expire_watches(&self) {
        self.shared.expiry.send_replace(());
    }

    pub fn down(&self) {
        self.server.down();
    }

    /// Brings the API server back and lifts every rule.
    pub fn heal(&self) {
        self.shared.rules.lift_all();
        lock(&self.shared.watch_delays).iter().for_each(|(_, _, rule)| rule.lift());
        self.server.up();
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, mut request: Request<Bytes>) -> Option<Response<Body>> {
        let mut summary = ApiRequest::new(&request);
        let fault = self.rules.fault_for(&summary).await;
        if let Some(Fault::Mutate(mutate)) = &fault {
            let mut body = serde_json::from_slice(request.body()).ok()?;
            mutate(&mut body);
            request.headers_mut().remove("content-length");
            *request.body_mut() = body.to_string().into();
        }
        let response = match &fault {
            Some(Fault::Answer(reply)) => Some(reply.clone().into()),
            Some(Fault::HangUp) => None,
            // Detached: if a dying pod cut its request off, the write could take effect and be audited as failed.
            _ => {
                let (shared, summary) = (self.clone(), summary.clone());
                detach(async move { shared.pass_on(request, &summary).await }).await.ok()?
            }
        };
        summary.status = response.as_ref().map_or(0, |response: &Response<Body>| response.status().as_u16());
        lock(&self.log).push(summary);
        Fault::deliver(fault, response?).await
    }

    async fn pass_on(self: &Arc<Self>, request: Request<Bytes>, summary: &ApiRequest) -> Option<Response<Body>> {
        let upstream = server::forward(&self.client, &self.upstream, request).await?;
        if summary.verb != "watch" || !upstream.status().is_success() {
            return Reply::read(upstream).await.map(Into::into);
        }

        let content_type = upstream.headers().get("content-type")?.clone();
        let (sender, receiver) = mpsc::unbounded_channel();
        detach(self.clone().read_watch(upstream, summary.resource.clone(), sender));
        let events = stream::unfold(receiver, async |mut receiver| {
            let (due, event) = receiver.recv().await?;
            sleep_until(due).await;
            Some((event, receiver))
        });
        let body = StreamBody::new(events.map(|event| Ok::<_, io::Error>(Frame::data(event))));
        Response::builder().header("content-type", content_type).body(body.boxed_unsync()).ok()
    }

    /// Stamps each event with the time when it is due, so that delays do not add up.
    async fn read_watch(
        self: Arc<Self>,
        mut upstream: reqwest::Response,
        resource: String,
        events: mpsc::UnboundedSender<(Instant, Bytes)>,
    ) -> Option<()> {
        let mut expiry = self.expiry.subscribe();
        let mut pending = Vec::new();
        loop {
            tokio::select! {
                chunk = upstream.chunk() => pending.extend(chunk.ok()??),
                () = events.closed() => return None,
                _ = expiry.changed() => break,
            }
            for line in whole_lines(&mut pending) {
                events.send((Instant::now() + self.watch_delay(&resource), line.into())).ok()?;
            }
        }
        let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 410, "reason": "Expired", "message": "too old resource version"});
        let event = json!({"type": "ERROR", "object": status});
        events.send((Instant::now(), format!("{event}\n").into())).ok()
    }

    fn watch_delay(&self, resource: &str) -> Duration {
        let delays = lock(&self.watch_delays);
        let found = delays.iter().find(|(delayed, _, rule)| delayed == resource && !rule.is_lifted());
        found.map_or(Duration::ZERO, |(_, delay, rule)| {
            rule.hit();
            *delay
        })
    }
}

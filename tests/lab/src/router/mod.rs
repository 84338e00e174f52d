//! A stand-in for OpenShift's router. It is as strict as the real one, so that a wrong exposer fails.

mod admission;
mod external;
mod status;
mod table;
mod traffic;

use std::collections::{HashSet, VecDeque};
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use admission::Rejection;
use admission::{Decision, KeyCache};
use external::SecretAccess;
use rustls::sign::CertifiedKey;
use serde_json::Value;
use table::Table;
use tokio::sync::watch;
use tokio::time::sleep;
use traffic::Entrance;

use crate::DOMAIN;
use crate::base::addresses::{Block, HTTP_PORT, HTTPS_PORT};
use crate::base::json::Json;
use crate::base::pki::Authority;
use crate::base::runtime::{Task, lock};
use crate::base::server::{self, Server};
use crate::cluster::Kube;
use crate::cluster::mirror::{Mirror, Watches};

/// It looks at every Route after any change. In a burst it would never stop, so it rests in between.
const LONGEST_REST: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct RouterOptions {
    pub name: String,
    /// Where `spec.subdomain` hosts go.
    pub domain: String,
    /// A label and its value. With one, this router is a shard that sees only such Routes.
    pub selector: Option<(String, String)>,
    /// One entry for each replica: how late it reloads. A connection meets a replica at random.
    pub reload_delays: Vec<Duration>,
    /// The least time between two reloads. OpenShift's default is 5 s.
    pub reload_interval: Duration,
    /// The header that it expects on its internal address.
    pub proxy_protocol: Option<ProxyProtocol>,
    /// The load balancer sends nothing to a backend unless it answers 200 for `/`.
    pub health_checks: bool,
    /// It cannot reach any pod, as if a NetworkPolicy were in the way.
    pub backends_blocked: bool,
    /// It refuses a Route that has an ECDSA key.
    pub rsa_only: bool,
    pub namespaces_share_hosts: bool,
    /// It serves what it admits, but writes no status, as a replica does after it has met a conflict.
    pub writes_no_status: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyProtocol {
    V1,
    V2,
    Either,
}

impl Default for RouterOptions {
    fn default() -> Self {
        Self {
            name: "default".into(),
            domain: DOMAIN.into(),
            selector: None,
            reload_delays: vec![Duration::ZERO],
            reload_interval: Duration::ZERO,
            proxy_protocol: None,
            health_checks: false,
            backends_blocked: false,
            rsa_only: false,
            namespaces_share_hosts: false,
            writes_no_status: false,
        }
    }
}

impl RouterOptions {
    /// A router for Routes labelled `shard=<name>`, with the domain `<name>.example.com`.
    pub fn shard(name: &str) -> Self {
        Self {
            name: name.into(),
            domain: format!("{name}.example.com"),
            selector: Some(("shard".into(), name.into())),
            ..Self::default()
        }
    }

    fn selects(&self, route: &Value) -> bool {
        self.selector.as_ref().is_none_or(|(label, value)| route.label(label) == value)
    }
}

/// What all of a lab's routers watch.
pub(crate) struct Watched {
    routes: Mirror,
    services: Mirror,
    slices: Mirror,
    secrets: Mirror,
    roles: Mirror,
    bindings: Mirror,
    changed: watch::Sender<()>,
}

impl Watched {
    pub fn start(watches: &Watches, namespace_prefix: &str) -> Self {
        let changed = watch::Sender::default();
        let mirror = |resource, fields| watches.mirror(resource, fields, namespace_prefix, &changed);
        Self {
            routes: mirror("routes", ""),
            services: mirror("services", ""),
            slices: mirror("endpointslices", ""),
            roles: mirror("roles", ""),
            bindings: mirror("rolebindings", ""),
            secrets: mirror("secrets", "type=kubernetes.io/tls"),
            changed,
        }
    }
}

pub struct Router {
    /// The load balancer's address, which DNS points at.
    pub public: Ipv4Addr,
    /// The address of its Service in `openshift-ingress`.
    pub internal: Ipv4Addr,
    shared: Arc<Shared>,
    _listeners: Vec<Server>,
    _syncing: Task,
}

struct Shared {
    options: Mutex<RouterOptions>,
    watched: Arc<Watched>,
    /// Recent configurations, each with the time when a prompt replica loads it.
    reloads: Mutex<VecDeque<(Instant, Arc<Table>)>>,
    reload_count: AtomicUsize,
    health_checks: AtomicUsize,
    rejections: Mutex<Vec<(String, Rejection)>>,
    default_key: Mutex<Arc<CertifiedKey>>,
    backends: reqwest::Client,
}

impl Router {
    pub(crate) fn start(options: RouterOptions, kube: &Kube, watched: &Arc<Watched>, block: &Arc<Block>) -> Self {
        let default_identity = Authority::new("The router's own").issue_to_server(&format!("*.{}", options.domain));
        let shared = Arc::new(Shared {
            options: Mutex::new(options),
            watched: watched.clone(),
            reloads: Mutex::new([(Instant::now(), Arc::default())].into()),
            reload_count: AtomicUsize::new(0),
            health_checks: AtomicUsize::new(0),
            rejections: Mutex::default(),
            default_key: Mutex::new(default_identity.load().expect("a sound key pair")),
            backends: server::client("").build().expect("an HTTP client"),
        });

        let (public, internal) = (block.fresh(), block.fresh());
        let sockets = [(public, HTTP_PORT), (public, HTTPS_PORT), (internal, HTTP_PORT), (internal, HTTPS_PORT)];
        let listeners = sockets.map(|(address, port)| {
            let entrance = Entrance { through_load_balancer: address == public, tls: port == HTTPS_PORT };
            let shared = shared.clone();
            Server::tcp((address, port), move |stream| traffic::serve(shared.clone(), entrance, stream))
        });
        let syncing = Task::spawn(shared.clone().sync(kube.as_manager("router"), block.clone()));
        Self { public, internal, shared, _listeners: listeners.into(), _syncing: syncing }
    }

    /// Changes options while it runs.
    pub fn set(&self, change: impl FnOnce(&mut RouterOptions)) {
        change(&mut lock(&self.shared.options));
        self.shared.watched.changed.send_replace(());
    }

    /// As the ingress operator would.
    pub fn set_default_certificate(&self, identity: &crate::Identity) {
        *lock(&self.shared.default_key) = identity.load().expect("a sound key pair");
    }

    pub fn reloads(&self) -> usize {
        self.shared.reload_count.load(Ordering::Relaxed)
    }

    pub fn health_checks(&self) -> usize {
        self.shared.health_checks.load(Ordering::Relaxed)
    }

    /// Each Route that it has ever refused, by name, with the reason.
    pub fn rejections(&self) -> Vec<(String, Rejection)> {
        lock(&self.shared.rejections).clone()
    }
}

impl Shared {
    async fn sync(self: Arc<Self>, kube: Kube, block: Arc<Block>) {
        let mut changed = self.watched.changed.subscribe();
        let (mut keys, mut replaced, mut access) = (KeyCache::new(), HashSet::new(), SecretAccess::default());
        loop {
            let began = Instant::now();
            let (options, routes) = (lock(&self.options).clone(), self.watched.routes.all());
            let decisions = admission::decide(routes.clone(), &self.watched, &mut access, &options, &mut keys);
            self.note_rejections(&decisions);
            self.reload(Table::new(&decisions, &self.watched, &block), &options);
            let rest = sleep((began.elapsed() * 10).min(LONGEST_REST));
            if !options.writes_no_status {
                status::publish(&kube, &options, &routes, &decisions, &mut replaced).await;
            }
            rest.await;
            if changed.changed().await.is_err() {
                return;
            }
        }
    }

    fn note_rejections(&self, decisions: &[Decision]) {
        let mut rejections = lock(&self.rejections);
        for decision in decisions {
            let Err(rejection) = &decision.outcome else {
                continue;
            };
            let noted = (decision.route.name().to_owned(), rejection.clone());
            if !rejections.contains(&noted) {
                rejections.push(noted);
            }
        }
    }

    fn reload(&self, table: Table, options: &RouterOptions) {
        let (now, mut reloads) = (Instant::now(), lock(&self.reloads));
        let (last, current) = reloads.back_mut().expect("there is always a configuration");
        if **current == table {
            return;
        }
        if *last > now {
            *current = Arc::new(table);
            return;
        }
        let due = now.max(*last + options.reload_interval);
        reloads.push_back((due, Arc::new(table)));
        self.reload_count.fetch_add(1, Ordering::Relaxed);

        let slowest = options.reload_delays.iter().max().copied().unwrap_or_default();
        while reloads.get(1).is_some_and(|(due, _)| *due + slowest <= now) {
            reloads.pop_front();
        }
    }

    fn pick_replica(&self) -> Arc<Table> {
        let delay = fastrand::choice(&lock(&self.options).reload_delays).copied().unwrap_or_default();
        let (now, reloads) = (Instant::now(), lock(&self.reloads));
        reloads.iter().rfind(|(due, _)| *due + delay <= now).unwrap_or(&reloads[0]).1.clone()
    }
}

//! One test's world: its namespaces, CA, DNS, router and kubelet, around a control plane.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::app::{self, App};
use crate::base::addresses::{Block, HTTP_PORT, HTTPS_PORT, all_but_loopback};
use crate::base::json::Json;
use crate::base::process::Scratch;
use crate::base::runtime::lock;
use crate::base::server::Server;
use crate::base::wait::eventually;
use crate::kubelet::Surroundings;
use crate::router::Watched;
use crate::{ApiProxy, Ca, CaOptions, Cluster, Dns, Kube, Kubelet, Router, RouterOptions, User};

/// The default router's domain. Every name under it resolves to that router.
pub const DOMAIN: &str = "apps.example.com";

pub struct Lab {
    // First, so that the pods end before what they talk to.
    pub kubelet: Kubelet,
    /// The controller's namespace.
    pub home: String,
    /// The namespace that Routes go to unless a test says otherwise.
    pub shop: String,
    /// The cluster's admin.
    pub kube: Kube,
    /// The admin of this lab's projects.
    pub developer: Kube,
    pub ca: Arc<Ca>,
    pub dns: Dns,
    pub router: Arc<Router>,
    /// Stands between the pods and the API server.
    pub api: ApiProxy,
    /// The binary under test.
    pub product: PathBuf,
    pub(crate) prefix: String,
    pub(crate) audit_start: u64,
    pub(crate) servers: Mutex<Vec<Server>>,
    pub(crate) flags: Mutex<crate::history::Flags>,
    namespaces: Mutex<Vec<String>>,
    more_cas: Mutex<Vec<Arc<Ca>>>,
    more_routers: Mutex<Vec<Arc<Router>>>,
    watched: Arc<Watched>,
    app: App,
    pub block: Arc<Block>,
    pub scratch: Arc<Scratch>,
    pub cluster: Arc<Cluster>,
}

impl Lab {
    /// A lab with a control plane of its own, for what concerns a whole cluster.
    pub fn alone(product: &Path) -> Self {
        Self::new(Arc::new(Cluster::start()), product, String::new())
    }

    /// A lab that shares a control plane with others, and keeps to namespaces with its own prefix.
    pub fn sharing(cluster: &Arc<Cluster>, product: &Path) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(1);
        Self::new(cluster.clone(), product, format!("lab{}-", COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    fn new(cluster: Arc<Cluster>, product: &Path, prefix: String) -> Self {
        let product = product.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", product.display()));
        let (block, scratch) = (Arc::new(Block::claim()), Arc::new(Scratch::new("lab")));
        let kube = cluster.client(User::ClusterAdmin);
        let dns = Dns::start(&block);
        let api = ApiProxy::start(&cluster, block.fresh());
        let watched = Arc::new(Watched::start(cluster.watches(), &prefix));
        scratch.write("roots.pem", cluster.authority.root());
        let surroundings = Surroundings {
            cluster: cluster.clone(),
            block: block.clone(),
            scratch: scratch.clone(),
            product: product.clone(),
            api: api.server.address,
            variables: confinement(&dns, &scratch),
        };
        let lab = Self {
            kubelet: Kubelet::start(surroundings, &prefix),
            home: format!("{prefix}route-acme"),
            shop: format!("{prefix}shop"),
            developer: cluster.client(User::Developer),
            ca: Arc::new(Ca::start(
                CaOptions::default(),
                block.fresh(),
                dns.public.address,
                &cluster.authority,
                &scratch,
            )),
            router: start_router(RouterOptions::default(), &kube, &watched, &block, &dns),
            audit_start: cluster.audit_log().metadata().map_or(0, |log| log.len()),
            app: App::start(block.fresh(), &cluster.authority),
            servers: Mutex::default(),
            flags: Mutex::default(),
            namespaces: Mutex::default(),
            more_cas: Mutex::default(),
            more_routers: Mutex::default(),
            kube,
            dns,
            api,
            product,
            prefix,
            watched,
            block,
            scratch,
            cluster,
        };
        lab.namespace("route-acme");
        lab.namespace("shop");
        lab
    }

    /// Makes a project with the app in it and the developer as its admin, and returns its real name.
    /// In a shared cluster, only a controller that is installed afterwards serves it.
    pub fn namespace(&self, short_name: &str) -> String {
        let name = format!("{}{short_name}", self.prefix);
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.kube
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        self.kube.create(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "admin", "namespace": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": User::Developer.name()}],
        }));
        for object in self.app.manifests(&name) {
            self.kube.create(&object);
        }
        eventually("the project admin's rights", || {
            self.developer.try_patch("services", &name, app::SERVICE, &json!({}))
        });
        let mut namespaces = lock(&self.namespaces);
        if !namespaces.contains(&name) {
            namespaces.push(name.clone());
        }
        name
    }

    pub fn namespaces(&self) -> Vec<String> {
        lock(&self.namespaces).clone()
    }

    /// From now on, a new TLS Route in the namespace is refused unless it has the HSTS annotation.
    pub fn require_hsts(&self, namespace: &str) {
        self.label_namespace(namespace, "lab/hsts", "required");
    }

    /// From now on, the API server drops `externalCertificate` from the namespace's Routes.
    pub fn drop_external_certificates(&self, namespace: &str) {
        self.label_namespace(namespace, "lab/external-certificate", "off");
    }

    pub fn label_namespace(&self, namespace: &str, key: &str, value: &str) {
        self.kube.patch("namespaces", "", namespace, &json!({"metadata": {"labels": {key: value}}}));
    }

    /// Another CA, with a root of its own.
    pub fn add_ca(&self, options: CaOptions) -> Arc<Ca> {
        let ca = Arc::new(Ca::start(
            options,
            self.block.fresh(),
            self.dns.public.address,
            &self.cluster.authority,
            &self.scratch,
        ));
        lock(&self.more_cas).push(ca.clone());
        ca
    }

    /// Another CA, which is the real step-ca.
    pub fn add_step_ca(&self) -> Arc<Ca> {
        let proxy = self.egress_proxy();
        let ca = Arc::new(Ca::start_step_ca(
            self.block.fresh(),
            self.dns.public.address,
            &proxy.url,
            &self.cluster.authority,
            &self.scratch,
        ));
        lock(&self.servers).push(proxy.server);
        lock(&self.more_cas).push(ca.clone());
        ca
    }

    pub fn cas(&self) -> Vec<Arc<Ca>> {
        [self.ca.clone()].into_iter().chain(lock(&self.more_cas).clone()).collect()
    }

    /// Another router, with its domain in DNS.
    pub fn add_router(&self, options: RouterOptions) -> Arc<Router> {
        let router = start_router(options, &self.kube, &self.watched, &self.block, &self.dns);
        lock(&self.more_routers).push(router.clone());
        router
    }

    /// The exposer Routes in this lab's namespaces now.
    pub fn exposers(&self) -> Vec<Value> {
        self.temporary("routes")
    }

    /// Waits for an exposer and returns it.
    #[track_caller]
    pub fn wait_exposer(&self) -> Value {
        eventually("an exposer", || self.exposers().pop())
    }

    /// Waits until no temporary object is left, whoever made it.
    #[track_caller]
    pub fn wait_tidy(&self) {
        eventually("temporary objects to go", || {
            let resources =
                ["routes", "ingresses", "httproutes", "services", "endpointslices", "replicasets", "pods", "secrets"];
            let left = resources.iter().flat_map(|resource| {
                self.temporary(resource).into_iter().map(move |object| format!("{resource}/{}", object.name()))
            });
            let left: Vec<String> = left.collect();
            left.is_empty().then_some(()).ok_or(left.join(", "))
        });
    }

    fn temporary(&self, resource: &str) -> Vec<Value> {
        self.namespaces()
            .iter()
            .flat_map(|namespace| self.kube.list(resource, namespace, "acme.openshift.io/temporary=true"))
            .collect()
    }

    /// Ends a test: lifts its faults, and panics if a promise was broken or something stays behind.
    #[track_caller]
    pub fn finish(&self) {
        self.api.heal();
        let pods = self.kubelet.pods();
        pods.iter().for_each(|pod| pod.resume());
        let can_tidy = pods.iter().any(|pod| pod.is_controller && pod.is_running());
        eventually("the controller to tidy up", || match self.check_promises() {
            Ok(checker) if can_tidy => checker.nothing_left(),
            Ok(_) => Ok(()),
            Err(violation) => panic!("{violation}"),
        });
        let panicked = pods.iter().find(|pod| pod.log().contains("panicked at"));
        assert!(panicked.is_none(), "the product panicked");
    }

    pub(crate) fn has_own_cluster(&self) -> bool {
        self.prefix.is_empty()
    }

    pub fn confinement(&self) -> Vec<(String, String)> {
        confinement(&self.dns, &self.scratch)
    }
}

/// The variables that keep the product inside the lab, whatever goes wrong.
fn confinement(dns: &Dns, scratch: &Scratch) -> Vec<(String, String)> {
    let denied: Vec<String> = all_but_loopback().iter().map(ToString::to_string).collect();
    let variables = [
        ("ROUTE_ACME_NAMESERVER", dns.cluster.address.to_string()),
        ("ROUTE_ACME_DENY_CIDR", denied.join(",")),
        ("ROUTE_ACME_SELF_CHECK_PORT", HTTP_PORT.to_string()),
        ("ROUTE_ACME_SERVED_CHECK_PORT", HTTPS_PORT.to_string()),
        ("SSL_CERT_FILE", scratch.path().join("roots.pem").display().to_string()),
    ];
    variables.map(|(name, value)| (name.into(), value)).into()
}

fn start_router(
    options: RouterOptions,
    kube: &Kube,
    watched: &Arc<Watched>,
    block: &Arc<Block>,
    dns: &Dns,
) -> Arc<Router> {
    let (hosts, service) = (format!("*.{}", options.domain), router_service(&options.name));
    let router = Router::start(options, kube, watched, block);
    dns.point(&hosts, router.public);
    dns.cluster.point(&service, router.internal);
    dns.cluster.alias(&format!("{service}.cluster.local"), &service);
    Arc::new(router)
}

/// The name under which pods find a router's own Service.
pub fn router_service(router: &str) -> String {
    format!("router-internal-{router}.openshift-ingress.svc")
}

//! A stand-in for the kubelet: a Pod with the product's image becomes a process.

mod container;
mod pod;
mod supervisor;

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use pod::{LISTEN_PORT, METRICS_PORT, Pod};
use supervisor::Supervisor;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::base::addresses::{Block, FIRST_POD};
use crate::base::json::Json;
use crate::base::process::Scratch;
use crate::base::runtime::{Task, lock};
use crate::base::server;
use crate::cluster::mirror::Mirror;
use crate::cluster::{Cluster, Kube, User};

/// The image of the binary under test.
pub const IMAGE: &str = "route-acme:lab";

pub struct Kubelet {
    node: Arc<Node>,
    running: Mutex<Option<Task>>,
}

/// What a kubelet takes from its lab.
pub(crate) struct Surroundings {
    pub cluster: Arc<Cluster>,
    pub block: Arc<Block>,
    pub scratch: Arc<Scratch>,
    pub product: PathBuf,
    /// Where pods find the API server.
    pub api: SocketAddr,
    /// Given to every pod, in place of a node's resolver, roots and firewall.
    pub variables: Vec<(String, String)>,
}

struct Node {
    lab: Surroundings,
    kube: Kube,
    probes: reqwest::Client,
    watched: Mirror,
    pods: Mutex<Vec<Arc<Pod>>>,
    /// The images that can be pulled, each with its program.
    images: Mutex<HashMap<String, PathBuf>>,
    pulls_fail: AtomicBool,
}

impl Kubelet {
    pub(crate) fn start(surroundings: Surroundings, namespace_prefix: &str) -> Self {
        let kube = surroundings.cluster.client(User::ClusterAdmin).as_manager("kubelet");
        let (sender, changed) = watch::channel(());
        let node = Arc::new(Node {
            watched: surroundings.cluster.watches().mirror("pods", "", namespace_prefix, &sender),
            probes: server::client("").pool_max_idle_per_host(0).build().expect("an HTTP client"),
            pods: Mutex::default(),
            images: Mutex::new([(IMAGE.into(), surroundings.product.clone())].into()),
            pulls_fail: AtomicBool::new(false),
            lab: surroundings,
            kube,
        });
        Self { running: Mutex::new(Some(Task::spawn(adopt_pods(node.clone(), changed)))), node }
    }

    /// Every Pod that it has ever been given, oldest first.
    pub fn pods(&self) -> Vec<Arc<Pod>> {
        lock(&self.node.pods).clone()
    }

    pub fn add_image(&self, image: &str, program: &Path) {
        lock(&self.node.images).insert(image.into(), program.into());
    }

    /// While this is on, no process starts, and its Pod says ImagePullBackOff.
    pub fn fail_pulls(&self, fail: bool) {
        self.node.pulls_fail.store(fail, Ordering::SeqCst);
    }

    /// Kills every process, for good.
    pub(crate) fn stop(&self) {
        self.fail_pulls(true);
        lock(&self.running).take().into_iter().for_each(Task::stop);
        self.pods().iter().for_each(|pod| pod.kill());
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn adopt_pods(node: Arc<Node>, mut changed: watch::Receiver<()>) {
    let mut supervisors = JoinSet::new();
    let mut seen = HashSet::new();
    let mut hosts = (FIRST_POD..u8::MAX).cycle();
    while changed.changed().await.is_ok() {
        for object in node.watched.all() {
            if !seen.insert(object["metadata"]["uid"].text().to_owned()) {
                continue;
            }
            let mut pods = lock(&node.pods);
            let is_free = |address: &_| !pods.iter().any(|pod| pod.address == *address && pod.is_running());
            let address = hosts.by_ref().take(u8::MAX.into()).map(|host| node.lab.block.address(host)).find(is_free);
            let pod = Arc::new(Pod {
                namespace: object.namespace().into(),
                name: object.name().into(),
                is_controller: object["spec"]["serviceAccountName"] == crate::install::NAME,
                address: address.expect("a free pod address"),
                log: node.lab.scratch.write(&format!("{}/{}/log", object.namespace(), object.name()), ""),
                process: Mutex::default(),
            });
            pods.push(pod.clone());
            supervisors.spawn(Supervisor::new(node.clone(), pod, object).run());
        }
    }
}

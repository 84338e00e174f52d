//! The control plane: real etcd, kube-apiserver and kube-controller-manager, made to act like OpenShift.

mod client;
pub mod crds;
pub(crate) mod mirror;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub use client::{Kube, Refusal, path};
use http::Method;
use mirror::Watches;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::base::addresses::{Block, unprivileged};
use crate::base::json::{Json, documents};
use crate::base::pki::{Authority, fast_key};
use crate::base::process::{Process, Scratch, command, find_tool};
use crate::base::runtime::{block_on, lock};
use crate::base::wait::eventually;

pub(crate) const NODE: &str = "lab";

const CONTROLLERS: &str = "clusterrole-aggregation,deployment,endpointslice,garbagecollector,namespace,replicaset,resourcequota,serviceaccount,serviceaccount-token";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    ClusterAdmin,
    /// Project admin in each of a lab's namespaces.
    Developer,
    /// Has no rights until a test grants some.
    Visitor,
    /// All-powerful. What it makes counts as left behind by openshift-acme.
    Predecessor,
}

impl User {
    const ALL: [Self; 4] = [Self::ClusterAdmin, Self::Developer, Self::Visitor, Self::Predecessor];

    pub fn name(self) -> &'static str {
        match self {
            Self::ClusterAdmin => "cluster-admin",
            Self::Developer => "developer",
            Self::Visitor => "visitor",
            Self::Predecessor => "predecessor",
        }
    }

    fn group(self) -> &'static str {
        match self {
            Self::ClusterAdmin | Self::Predecessor => "system:masters",
            Self::Developer | Self::Visitor => "users",
        }
    }
}

pub struct Cluster {
    pub origin: String,
    /// Signs the serving certificates of the API server, the CAs and their proxies.
    pub authority: Authority,
    token_secret: String,
    watches: OnceLock<Watches>,
    /// Each with its name and its arguments.
    processes: Mutex<Vec<(String, Vec<String>, Process)>>,
    scratch: Scratch,
    _block: Block,
}

impl Cluster {
    pub fn start() -> Self {
        let crds = crds::load();
        // The first use of the runtime installs the TLS provider.
        block_on(async {});
        let block = Block::claim();
        let address = block.fresh();
        let cluster = Self {
            origin: format!("https://{address}:{}", unprivileged(6443)),
            authority: Authority::with_key("Lab servers", fast_key()),
            token_secret: format!("{:032x}", fastrand::u128(..)),
            watches: OnceLock::new(),
            processes: Mutex::default(),
            scratch: Scratch::new("cluster"),
            _block: block,
        };
        let etcd = cluster.start_etcd(address);
        cluster.start_api_server(address, &etcd);
        cluster.act_like_openshift(&crds);
        cluster
    }

    pub fn client(&self, user: User) -> Kube {
        Kube::new(&self.origin, &self.authority.root(), &self.token(user))
    }

    pub(crate) fn watches(&self) -> &Watches {
        self.watches.get_or_init(|| Watches::new(self.client(User::ClusterAdmin)))
    }

    pub fn token(&self, user: User) -> String {
        format!("{}-{}", user.name(), self.token_secret)
    }

    /// The text of a kubeconfig for this API server or a proxy in front of it.
    pub fn kubeconfig(&self, origin: &str, token: &str, namespace: &str) -> String {
        let roots = STANDARD.encode(self.authority.root());
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": origin, "certificate-authority-data": roots}}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": namespace}}],
        });
        serde_yaml::to_string(&config).expect("YAML")
    }

    pub fn audit_log(&self) -> PathBuf {
        self.scratch.path().join("audit.log")
    }

    fn run(&self, program: &str, arguments: &[String]) {
        let mut command = command(find_tool(program));
        // The collector's default spends CPU to save memory, and CPU is what a test run is short of.
        command.args(arguments).current_dir(self.scratch.path()).env("GOGC", "300");
        let process = Process::spawn(command, &self.scratch.path().join(format!("{program}.log")));
        lock(&self.processes).push((program.to_owned(), arguments.to_vec(), process));
    }

    /// Copies etcd's data, which stops etcd for a moment.
    pub fn back_up(&self) {
        self.while_stopped(&["etcd"], |folder| {
            let copied = command(find_tool("cp")).args(["-r", "etcd", "backup"]).current_dir(folder).status();
            assert!(copied.is_ok_and(|status| status.success()), "copy etcd's data");
        });
    }

    /// Goes back to the last backup, with the control plane restarted as in a real restore.
    pub fn restore(&self) {
        self.while_stopped(&["etcd", "kube-apiserver", "kube-controller-manager"], |folder| {
            std::fs::remove_dir_all(folder.join("etcd")).expect("remove etcd's data");
            std::fs::rename(folder.join("backup"), folder.join("etcd")).expect("there is a backup");
        });
    }

    fn while_stopped(&self, programs: &[&str], action: impl FnOnce(&Path)) {
        let mut stopped: Vec<_> =
            lock(&self.processes).extract_if(.., |(name, ..)| programs.contains(&name.as_str())).collect();
        stopped.sort_by_key(|(name, ..)| name.clone());
        for (name, _, process) in stopped.iter().rev() {
            // Only etcd has anything to save.
            process.signal(if name == "etcd" { Signal::SIGTERM } else { Signal::SIGKILL });
            eventually("a process to end", || !process.is_running());
        }
        action(self.scratch.path());
        let admin = self.client(User::ClusterAdmin);
        let wait_ready = || _ = eventually("the API server", || block_on(admin.send(Method::GET, "/readyz", None)));
        for (name, arguments, _) in stopped {
            if name == "kube-controller-manager" {
                wait_ready();
            }
            self.run(&name, &arguments);
        }
        wait_ready();
    }

    fn start_etcd(&self, address: Ipv4Addr) -> String {
        let clients = format!("http://{address}:{}", unprivileged(2379));
        let peers = format!("http://{address}:{}", unprivileged(2380));
        let arguments = [
            "--data-dir=etcd".into(),
            "--unsafe-no-fsync".into(),
            "--quota-backend-bytes=8000000000".into(),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ];
        self.run("etcd", &arguments);
        clients
    }

    fn start_api_server(&self, address: Ipv4Addr, etcd: &str) {
        let serving = self.authority.issue_to_server(&address.to_string());
        let signing = fast_key();
        let tokens = User::ALL.map(|user| format!("{},{1},{1},{2}\n", self.token(user), user.name(), user.group()));
        self.scratch.write("serving.crt", serving.chain);
        self.scratch.write("serving.key", serving.key);
        self.scratch.write("signing.key", signing.serialize_pem());
        self.scratch.write("signing.pub", signing.public_key_pem());
        self.scratch.write("tokens.csv", tokens.concat());
        self.scratch.write("audit-policy.yaml", include_str!("../../fixtures/audit-policy.yaml"));

        let mut arguments = vec![
            format!("--etcd-servers={etcd}"),
            format!("--bind-address={address}"),
            format!("--advertise-address={address}"),
            format!("--secure-port={}", unprivileged(6443)),
        ];
        arguments.extend(
            [
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=172.30.0.0/16",
                "--tls-cert-file=serving.crt",
                "--tls-private-key-file=serving.key",
                "--service-account-issuer=lab",
                "--service-account-signing-key-file=signing.key",
                "--service-account-key-file=signing.pub",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                "--feature-gates=MutatingAdmissionPolicy=true",
                "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
                "--audit-policy-file=audit-policy.yaml",
                "--audit-log-path=audit.log",
                // In megabytes: the log must never be rotated away from under the checker.
                "--audit-log-maxsize=100000",
            ]
            .map(String::from),
        );
        self.run("kube-apiserver", &arguments);

        let admin = self.client(User::ClusterAdmin);
        eventually("the API server", || {
            lock(&self.processes).iter().for_each(|(.., process)| process.assert_running());
            block_on(admin.send(Method::GET, "/readyz", None))
        });
    }

    fn act_like_openshift(&self, crds: &[String]) {
        let admin = self.client(User::ClusterAdmin);
        let fixtures =
            [include_str!("../../fixtures/admission.yaml"), include_str!("../../fixtures/project-admin.yaml")];
        for object in crds.iter().map(String::as_str).chain(fixtures).flat_map(documents) {
            admin.apply(&object);
        }
        admin.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}}));
        eventually("the Route API", || block_on(admin.send(Method::GET, &path("routes", "", ""), None)));

        // Only now, or the garbage collector would take half a minute to notice Routes.
        let kubeconfig = self.kubeconfig(&self.origin, &self.token(User::ClusterAdmin), "default");
        self.scratch.write("admin.kubeconfig", kubeconfig);
        let controllers = format!("--controllers={CONTROLLERS}");
        let arguments = [
            "--kubeconfig=admin.kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            "--service-account-private-key-file=signing.key",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            &controllers,
        ];
        self.run("kube-controller-manager", &arguments.map(String::from));

        eventually("the project admin's role", || {
            lock(&self.processes).iter().for_each(|(.., process)| process.assert_running());
            let rules = admin.get("clusterroles", "", "admin").unwrap_or_default()["rules"].to_string();
            ["routes/custom-host", "secrets", "limitranges"].iter().all(|resource| rules.contains(resource))
        });
        let route = json!({
            "apiVersion": "route.openshift.io/v1",
            "kind": "Route",
            "metadata": {"name": "trial"},
            "spec": {"to": {"kind": "Service", "name": "trial"}},
        });
        let dry_run = format!("{}?dryRun=All", path("routes", "default", ""));
        eventually("the admission policies", || {
            let route = block_on(admin.send(Method::POST, &dry_run, Some(&route)))?;
            anyhow::ensure!(!route["spec"]["host"].text().is_empty(), "no host is generated");
            Ok(())
        });
    }
}

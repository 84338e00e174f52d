//! The real Traefik as the ingress controller of a cluster with no Route API, or as a Gateway's controller. It needs a `TestHost`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream as BlockingStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::json;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;

use crate::base::addresses::{HTTP_PORT, HTTPS_PORT};
use crate::base::process::{Process, command, find_tool};
use crate::base::server::Server;
use crate::base::wait::eventually;
use crate::kubelet::LISTEN_PORT;
use crate::test_host::TestHost;
use crate::{Lab, Reply, User};

pub struct Traefik {
    /// Traefik itself. It takes a PROXY header, but has no setting to insist on one.
    pub direct: Ipv4Addr,
    /// Insists in its place: it hangs up without a header, and otherwise passes all on, header included.
    pub proxy_only: Ipv4Addr,
    /// A load balancer, which adds the header.
    pub balancer: Ipv4Addr,
    state: Arc<State>,
    _servers: Vec<Server>,
    _process: Process,
}

#[derive(Default)]
struct State {
    balancer_lags: AtomicBool,
    hung_up: AtomicUsize,
}

impl Lab {
    /// Takes the Route API away, and starts Traefik for the IngressClass `traefik`, which is not the default.
    pub fn traefik(&self) -> Traefik {
        assert!(TestHost::is_inside(), "Traefik would dial addresses outside loopback");
        self.kube.delete("customresourcedefinitions", "", "routes.route.openshift.io");
        eventually("the Route API to go", || {
            self.kube.get("customresourcedefinitions", "", "routes.route.openshift.io").is_none()
        });
        self.kube.create(&json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "IngressClass",
            "metadata": {"name": Traefik::CLASS},
            "spec": {"controller": "traefik.io/ingress-controller"},
        }));

        self.traefik_with("kubernetesIngress")
    }

    /// Adds the upstream Gateway API, and starts Traefik for the GatewayClass `traefik`. None without `LAB_CRDS`.
    /// Its entry points are on ports 80 and 443, since a listener's port must be an entry point's.
    pub fn traefik_for_gateways(&self) -> Option<Traefik> {
        assert!(TestHost::is_inside(), "Traefik would dial addresses outside loopback");
        let files = std::fs::read_dir(crate::cluster::crds::upstream_folder()?.join("gateway-api-v1.5.1"))
            .expect("list the Gateway API's CRDs");
        let texts = files.map(|file| std::fs::read_to_string(file.expect("a file").path()).expect("read a CRD"));
        self.add_crds(texts.flat_map(|text| crate::base::json::documents(&text)));
        self.kube.create(&json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "GatewayClass",
            "metadata": {"name": Traefik::CLASS},
            "spec": {"controllerName": "traefik.io/gateway-controller"},
        }));
        Some(self.traefik_with("kubernetesGateway"))
    }

    fn traefik_with(&self, provider: &str) -> Traefik {
        let [direct, proxy_only, balancer] = [(); 3].map(|()| self.block.fresh());
        let for_gateways = provider == "kubernetesGateway";
        let process =
            self.start_traefik(direct, provider, if for_gateways { [80, 443] } else { [HTTP_PORT, HTTPS_PORT] });
        let state = Arc::<State>::default();
        let not_found = self.web_server(|_| Reply::new(404, "no such path yet"));
        let (for_gate, for_balancer, block) = (state.clone(), state.clone(), self.block.clone());
        let mut servers = vec![
            Server::tcp((proxy_only, HTTP_PORT), move |stream| demand_header(stream, direct, for_gate.clone())),
            Server::tcp((balancer, HTTPS_PORT), move |stream| add_header(stream, (direct, HTTPS_PORT).into())),
            Server::tcp((balancer, HTTP_PORT), move |stream| {
                let lags = for_balancer.balancer_lags.load(Ordering::SeqCst);
                async move {
                    match lags {
                        true => relay(stream, (not_found, HTTP_PORT).into(), b"").await,
                        false => add_header(stream, (proxy_only, HTTP_PORT).into()).await,
                    }
                }
            }),
            // The pod network: from an endpoint's paper address to where its process listens.
            Server::tcp((Ipv4Addr::UNSPECIFIED, LISTEN_PORT), move |stream| {
                let block = block.clone();
                async move {
                    let IpAddr::V4(paper) = stream.local_addr().ok()?.ip() else { return None };
                    relay(stream, block.real(paper, LISTEN_PORT)?, b"").await.ok()
                }
            }),
        ];
        for (outer, inner) in [(HTTP_PORT, 80), (HTTPS_PORT, 443)].into_iter().filter(|_| for_gateways) {
            servers.push(Server::tcp((direct, outer), move |stream| relay(stream, (direct, inner).into(), b"")));
        }
        Traefik { direct, proxy_only, balancer, state, _servers: servers, _process: process }
    }

    fn start_traefik(&self, address: Ipv4Addr, provider: &str, [http, https]: [u16; 2]) -> Process {
        let mut traefik = command(find_tool("traefik"));
        traefik.env("KUBECONFIG", self.kubeconfig(User::ClusterAdmin)).current_dir(self.scratch.path()).args([
            "--global.checkNewVersion=false",
            "--global.sendAnonymousUsage=false",
            &format!("--providers.{provider}=true"),
            "--providers.providersThrottleDuration=200ms",
            "--entryPoints.websecure.http.tls=true",
            "--log.level=INFO",
        ]);
        for (name, port) in [("web", http), ("websecure", https)] {
            traefik.arg(format!("--entryPoints.{name}.address={address}:{port}"));
            traefik.arg(format!("--entryPoints.{name}.proxyProtocol.trustedIPs=127.0.0.0/8"));
        }
        let process = Process::spawn(traefik, &self.scratch.path().join("traefik.log"));
        eventually("Traefik", || {
            process.assert_running();
            BlockingStream::connect((address, http))
        });
        process
    }
}

impl Traefik {
    pub const CLASS: &str = "traefik";

    /// While this is on, the load balancer answers plain HTTP with 404, as if it had not learnt the path.
    pub fn let_balancer_lag(&self, lags: bool) {
        self.state.balancer_lags.store(lags, Ordering::SeqCst);
    }

    /// How many connections `proxy_only` has turned away.
    pub fn hung_up(&self) -> usize {
        self.state.hung_up.load(Ordering::SeqCst)
    }
}

async fn demand_header(stream: TcpStream, traefik: Ipv4Addr, state: Arc<State>) -> io::Result<()> {
    // Only a look: Traefik refuses a header that comes in pieces.
    let mut start = [0; 5];
    stream.peek(&mut start).await?;
    // How versions 1 and 2 begin.
    if [b"PROXY", b"\r\n\r\n\0"].contains(&&start) {
        return relay(stream, (traefik, HTTP_PORT).into(), b"").await;
    }
    state.hung_up.fetch_add(1, Ordering::SeqCst);
    Ok(())
}

async fn add_header(stream: TcpStream, to: SocketAddr) -> io::Result<()> {
    let (client, own) = (stream.peer_addr()?, stream.local_addr()?);
    let header = format!("PROXY TCP4 {} {} {} {}\r\n", client.ip(), own.ip(), client.port(), own.port());
    relay(stream, to, header.as_bytes()).await
}

async fn relay(mut stream: TcpStream, to: SocketAddr, first: &[u8]) -> io::Result<()> {
    let mut onward = TcpStream::connect(to).await?;
    onward.set_nodelay(true)?;
    onward.write_all(first).await?;
    copy_bidirectional(&mut stream, &mut onward).await.map(drop)
}

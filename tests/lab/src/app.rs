//! The user's application. It answers 200 to anything, as many do, so only the body tells it apart.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::base::addresses::{on_paper, unprivileged};
use crate::base::pki::Authority;
use crate::base::server::{Reply, Server};

pub const PAGE: &str = "Hello from the shop\n";
pub const SERVICE: &str = "app";

const HTTP: u16 = 8080;
const HTTPS: u16 = 8443;

pub(crate) struct App {
    address: Ipv4Addr,
    _servers: [Server; 2],
}

impl App {
    pub fn start(address: Ipv4Addr, authority: &Authority) -> Self {
        let ports = [(HTTP, None), (HTTPS, Some(authority.issue_to_server(&address.to_string()).acceptor()))];
        let servers = ports.map(|(port, tls)| {
            Server::http((address, unprivileged(port)), tls, |_| async { Some(Reply::new(200, PAGE)) })
        });
        Self { address, _servers: servers }
    }

    /// A Service and its EndpointSlice.
    pub fn manifests(&self, namespace: &str) -> [Value; 2] {
        let ports = json!([{"name": "http", "port": HTTP}, {"name": "https", "port": HTTPS}]);
        [
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": SERVICE, "namespace": namespace}, "spec": {"ports": ports}}),
            json!({
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": SERVICE, "namespace": namespace, "labels": {"kubernetes.io/service-name": SERVICE}},
                "addressType": "IPv4",
                "endpoints": [{"addresses": [on_paper(self.address)], "conditions": {"ready": true, "serving": true}}],
                "ports": ports,
            }),
        ]
    }
}

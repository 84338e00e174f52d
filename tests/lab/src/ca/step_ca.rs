//! step-ca's real ACME server, as Caddy embeds it.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::json;

use super::upstream::Upstream;
use crate::base::addresses::unprivileged;
use crate::base::process::{Process, Scratch, command, find_tool};
use crate::base::wait::eventually;

/// Its intermediate lasts a week, and no certificate may outlast that.
pub(super) const LIFETIME: Duration = Duration::from_hours(24);

/// For HTTP-01 it would ask the machine's own resolver, so it validates through `proxy`.
pub(super) fn start(address: Ipv4Addr, nameserver: SocketAddr, proxy: &str, scratch: &Scratch) -> Upstream {
    let (listen, home) =
        (SocketAddr::from((address, unprivileged(4000))), scratch.path().join(format!("caddy-{address}")));
    let handler =
        json!({"handler": "acme_server", "lifetime": format!("{}s", LIFETIME.as_secs()), "resolvers": [nameserver]});
    let config = json!({
        "admin": {"disabled": true, "config": {"persist": false}},
        "apps": {
            "pki": {"certificate_authorities": {"local": {"install_trust": false}}},
            "http": {"servers": {"acme": {"listen": [listen], "automatic_https": {"disable": true}, "routes": [{"handle": [handler]}]}}},
        },
    });
    let mut caddy = command(find_tool("caddy"));
    caddy.args(["run", "--config"]).arg(scratch.write(&format!("caddy-{address}/caddy.json"), config.to_string()));
    caddy.env("HOME", &home).env("XDG_DATA_HOME", &home).env("HTTP_PROXY", proxy).env("HTTPS_PROXY", proxy);
    let process = Process::spawn(caddy, &scratch.path().join(format!("caddy-{address}.log")));
    let root = eventually("Caddy", || {
        process.assert_running();
        TcpStream::connect(listen)?;
        std::fs::read_to_string(home.join("caddy/pki/authorities/local/root.crt"))
    });
    Upstream {
        origin: format!("http://{listen}"),
        directory_path: "/acme/local/directory",
        nonce_path: "/acme/local/new-nonce",
        roots: vec![root],
        _process: process,
    }
}

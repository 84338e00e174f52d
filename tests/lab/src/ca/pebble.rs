//! The real Pebble, really validating.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde_json::json;

use super::upstream::Upstream;
use crate::base::addresses::{HTTP_PORT, HTTPS_PORT, unprivileged};
use crate::base::pki::Authority;
use crate::base::process::{Process, Scratch, command, find_tool};
use crate::base::runtime::block_on;
use crate::base::server;
use crate::base::wait::eventually;

#[derive(Clone, Debug)]
pub struct CaOptions {
    /// How long certificates last.
    pub lifetime: Duration,
    /// Requires external account binding, with this key id and base64url MAC key.
    pub external_account: Option<(String, String)>,
    pub alternate_chains: usize,
    /// At 0, Pebble still reuses one valid authorization in a hundred.
    pub authorization_reuse_percent: u8,
    pub bad_nonce_percent: u8,
    /// Names that it refuses, with everything under them.
    pub blocked_names: Vec<String>,
    /// Serves HTTPS with a certificate that pods do not trust until given `Ca::bundle`.
    pub untrusted: bool,
}

impl Default for CaOptions {
    fn default() -> Self {
        Self {
            lifetime: Duration::from_hours(90 * 24),
            external_account: None,
            alternate_chains: 0,
            authorization_reuse_percent: 0,
            bad_nonce_percent: 0,
            blocked_names: Vec::new(),
            untrusted: false,
        }
    }
}

pub(super) fn start(
    options: &CaOptions,
    address: Ipv4Addr,
    nameserver: SocketAddr,
    authority: &Authority,
    scratch: &Scratch,
) -> Upstream {
    let (acme, management) = (format!("{address}:{}", unprivileged(4000)), format!("{address}:{}", unprivileged(5000)));
    let identity = authority.issue_to_server(&address.to_string());
    let keys: serde_json::Map<_, _> =
        options.external_account.iter().map(|(id, key)| (id.clone(), json!(key))).collect();
    let config = json!({"pebble": {
        "listenAddress": acme,
        "managementListenAddress": management,
        "certificate": scratch.write(&format!("pebble-{address}.crt"), identity.chain),
        "privateKey": scratch.write(&format!("pebble-{address}.key"), identity.key),
        "httpPort": HTTP_PORT,
        "tlsPort": HTTPS_PORT,
        "externalAccountBindingRequired": !keys.is_empty(),
        "externalAccountMACKeys": keys,
        "domainBlocklist": options.blocked_names,
        "certificateValidityPeriod": options.lifetime.as_secs(),
    }});

    let mut pebble = command(find_tool("pebble"));
    pebble
        .arg("-config")
        .arg(scratch.write(&format!("pebble-{address}.json"), config.to_string()))
        .args(["-strict", "-dnsserver", &nameserver.to_string()])
        .env("PEBBLE_VA_NOSLEEP", "1")
        .env("PEBBLE_WFE_NONCEREJECT", options.bad_nonce_percent.to_string())
        .env("PEBBLE_AUTHZREUSE", options.authorization_reuse_percent.to_string())
        .env("PEBBLE_ALTERNATE_ROOTS", options.alternate_chains.to_string());
    let process = Process::spawn(pebble, &scratch.path().join(format!("pebble-{address}.log")));

    let client = server::client(&authority.root()).user_agent("lab").build().expect("an HTTP client");
    let fetch = |url: String| {
        eventually("Pebble", || {
            process.assert_running();
            block_on(async { client.get(&url).send().await?.error_for_status()?.text().await })
        })
    };
    let origin = format!("https://{acme}");
    fetch(format!("{origin}/dir"));
    let roots =
        (0..=options.alternate_chains).map(|chain| fetch(format!("https://{management}/roots/{chain}"))).collect();
    Upstream { origin, directory_path: "/dir", nonce_path: "/nonce-plz", roots, _process: process }
}

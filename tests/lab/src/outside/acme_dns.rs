//! A stand-in for acme-dns with one account, after its README and source. Knot serves the records.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::Knot;
use super::dns_service::{Disturbances, serve};
use crate::Lab;
use crate::base::json::Json;
use crate::base::server::{Reply, Server};
use crate::base::wait::secs;

const USERNAME: &str = "00000000-0000-0000-0000-00000000000d";
const SUBDOMAIN: &str = "account";

pub struct AcmeDns {
    pub url: String,
    pub disturbances: Arc<Disturbances>,
    _server: Server,
}

impl AcmeDns {
    pub const ZONE: &str = "example.net";
    pub const FULL_DOMAIN: &str = "account.example.net";
    pub const PASSWORD: &str = "an-acme-dns-password";

    /// The file that clients keep, with the account under this domain.
    pub fn accounts(domain: &str, password: &str) -> Value {
        json!({domain: {"username": USERNAME, "password": password, "subdomain": SUBDOMAIN, "fulldomain": Self::FULL_DOMAIN, "allowfrom": []}})
    }
}

impl Lab {
    /// `knot` must serve [`AcmeDns::ZONE`].
    pub fn acme_dns(&self, knot: &Arc<Knot>) -> AcmeDns {
        let disturbances = Arc::<Disturbances>::default();
        let (knot, own, mut rows) = (knot.clone(), disturbances.clone(), [None, None]);
        let (url, _server) = serve(self, move |call| {
            let (update, error) = (call.json(), |status, code: &str| Reply::json(status, &json!({"error": code})));
            let is_known = (call.header("x-api-user"), call.header("x-api-key"), update["subdomain"].text())
                == (USERNAME, AcmeDns::PASSWORD, SUBDOMAIN);
            match (call.method(), &call.path()[..]) {
                // As a proxy in front of it would.
                _ if own.take_throttling() => Reply::html(429, "Too Many Requests"),
                ("POST", ["update"]) if !is_known => error(401, "forbidden"),
                ("POST", ["update"]) if update["txt"].text().len() != 43 => error(400, "bad_txt"),
                ("POST", ["update"]) => {
                    // The server overwrites the row with the older time, in whole seconds. So an update within a second of the
                    // last one can hit the newer row, and here it always does.
                    rows.sort();
                    let is_tied =
                        rows[1].as_ref().is_some_and(|(written, _): &(Instant, _)| written.elapsed() < secs(1));
                    rows[usize::from(is_tied)] = Some((Instant::now(), update["txt"].text().to_owned()));
                    let values: Vec<String> = rows.iter().flatten().map(|(_, value)| value.clone()).collect();
                    knot.set_texts(AcmeDns::FULL_DOMAIN, &values);
                    Reply::json(200, &json!({"txt": update["txt"]}))
                }
                _ => Reply::new(404, "404 page not found"),
            }
        });
        AcmeDns { url, disturbances, _server }
    }
}

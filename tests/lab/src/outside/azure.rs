//! A stand-in for Microsoft Entra's token endpoint and for Azure DNS, after their references. Knot holds the records.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use serde_json::{Value, json};

use super::Knot;
use super::dns_service::{Call, Disturbances, is_federated, serve};
use crate::Lab;
use crate::base::json::Json;
use crate::base::server::{Reply, Server};

const ACCESS_TOKEN: &str = "an-entra-access-token";

pub struct Azure {
    pub url: String,
    pub disturbances: Arc<Disturbances>,
    _server: Server,
}

impl Azure {
    pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-00000000000a";
    pub const GROUP: &str = "dns_(public)";
    pub const TENANT: &str = "00000000-0000-0000-0000-00000000000b";
    pub const CLIENT: &str = "00000000-0000-0000-0000-00000000000c";
    /// With characters that a form must escape.
    pub const SECRET: &str = "an~azure+client&secret=";
    pub const FEDERATED_TOKEN: &str = "the-pods-token-for-azure";
}

impl Lab {
    /// A resource group with one public zone. The client's role is on that zone alone.
    pub fn azure(&self, knot: &Arc<Knot>, zone: &'static str) -> Azure {
        let disturbances = Arc::<Disturbances>::default();
        let (knot, own) = (knot.clone(), disturbances.clone());
        let (url, _server) = serve(self, move |call| match call.path()[..] {
            [Azure::TENANT, "oauth2", "v2.0", "token"] => token(call),
            _ if call.bearer() != ACCESS_TOKEN => manager_error(401, "InvalidAuthenticationToken"),
            _ if call.query("api-version").as_deref() != Some("2018-05-01") => {
                manager_error(400, "InvalidApiVersionParameter")
            }
            _ if own.take_throttling() => manager_error(429, "TooManyRequests").with_header("retry-after", 1),
            [
                "subscriptions",
                Azure::SUBSCRIPTION,
                "resourceGroups",
                Azure::GROUP,
                "providers",
                "Microsoft.Network",
                "dnsZones",
                asked,
                ref rest @ ..,
            ] if asked == zone => match rest {
                [] => Reply::json(200, &json!({"name": zone, "properties": {"nameServers": [format!("ns.{zone}.")]}})),
                ["TXT", relative] => record_set(call, &knot, &format!("{relative}.{zone}"), &own),
                _ => manager_error(400, "InvalidResourceType"),
            },
            _ => manager_error(403, "AuthorizationFailed"),
        });
        Azure { url, disturbances, _server }
    }
}

fn token(call: &Call) -> Reply {
    let is_federated = is_federated(&call.form("client_assertion"), Azure::FEDERATED_TOKEN)
        && call.form("client_assertion_type") == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
    let is_known =
        call.form("client_id") == Azure::CLIENT && (is_federated || call.form("client_secret") == Azure::SECRET);
    if call.form("grant_type") != "client_credentials" || call.form("scope") != "https://management.azure.com/.default"
    {
        Reply::json(400, &json!({"error": "invalid_request", "error_codes": [900_144]}))
    } else if is_known {
        Reply::json(200, &json!({"token_type": "Bearer", "expires_in": 3599, "access_token": ACCESS_TOKEN}))
    } else {
        Reply::json(
            401,
            &json!({"error": "invalid_client", "error_description": call.form("client_secret"), "error_codes": [7_000_215]}),
        )
    }
}

fn record_set(call: &Call, knot: &Knot, name: &str, disturbances: &Disturbances) -> Reply {
    if call.method() != "GET"
        && let Some(rival) = disturbances.take_rival()
    {
        knot.add_text(name, &rival);
    }
    let values = knot.texts(name);
    let etag = format!("{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(&values));
    let is_stale =
        (call.header("if-none-match") == "*" && !values.is_empty()) || !["", &etag].contains(&call.header("if-match"));
    let properties = &call.json()["properties"];
    match call.method() {
        "GET" if values.is_empty() => Reply::json(404, &json!({"code": "NotFound"})),
        "GET" => {
            let records: Vec<Value> = values.iter().map(|value| json!({"value": [value]})).collect();
            Reply::json(200, &json!({"etag": etag, "properties": {"TTL": 300, "TXTRecords": records}}))
        }
        _ if is_stale => Reply::json(412, &json!({"code": "PreconditionFailed"})),
        "PUT" if properties["TTL"].is_u64() => {
            let wanted: Vec<_> =
                properties["TXTRecords"].items().iter().map(|record| record["value"][0].text().to_owned()).collect();
            knot.set_texts(name, &wanted);
            Reply::json(if values.is_empty() { 201 } else { 200 }, &call.json())
        }
        "DELETE" => {
            knot.set_texts(name, &[]);
            Reply::new(200, "")
        }
        _ => Reply::json(400, &json!({"code": "BadRequest"})),
    }
}

fn manager_error(status: u16, code: &str) -> Reply {
    Reply::json(status, &json!({"error": {"code": code, "message": "refused"}}))
}

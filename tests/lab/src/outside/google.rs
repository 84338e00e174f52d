//! A stand-in for Google's token services and for Cloud DNS, after their references. Knot holds the records.

use std::sync::Arc;

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{KeyPair, PKCS_RSA_SHA256, RsaKeySize};
use serde_json::{Value, json};

use super::Knot;
use super::dns_service::{Call, Disturbances, is_federated, serve};
use crate::Lab;
use crate::base::json::Json;
use crate::base::server::{Reply, Server};

const ACCOUNT: &str = "dns@shop-project.iam.gserviceaccount.com";
const AUDIENCE: &str =
    "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/cluster/providers/cluster";
const ACCESS_TOKEN: &str = "a-service-accounts-access-token";
const FEDERATED_ACCESS_TOKEN: &str = "a-federated-access-token";

pub struct Google {
    pub url: String,
    pub disturbances: Arc<Disturbances>,
    private_key: String,
    _server: Server,
}

fn rsa_key() -> KeyPair {
    KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048).expect("an RSA key")
}

impl Google {
    pub const PROJECT: &str = "shop-project";
    pub const FEDERATED_TOKEN: &str = "the-pods-token-for-google";

    /// The service account's JSON key.
    pub fn key(&self) -> Value {
        json!({"type": "service_account", "client_email": ACCOUNT, "private_key_id": "1", "private_key": self.private_key, "token_uri": format!("{}/token", self.url)})
    }

    pub fn deleted_key(&self) -> Value {
        let mut key = self.key();
        key["private_key"] = rsa_key().serialize_pem().into();
        key
    }

    /// The settings for workload identity, with the pod's token in this file.
    pub fn external_account(&self, token_file: &str) -> Value {
        json!({
            "type": "external_account",
            "audience": AUDIENCE,
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": format!("{}/v1/token", self.url),
            "service_account_impersonation_url": format!("{}/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken", self.url),
            "credential_source": {"file": token_file, "format": {"type": "text"}},
        })
    }
}

impl Lab {
    /// A project with two private zones and a public one of this name, each on a page of its own.
    pub fn google(&self, knot: &Arc<Knot>, zone: &'static str) -> Google {
        let (disturbances, key) = (Arc::<Disturbances>::default(), rsa_key());
        let (knot, own, public_key) = (knot.clone(), disturbances.clone(), key.public_key_raw().to_vec());
        let zones = [("inner", "private"), ("peered", "private"), ("outer", "public")].map(|(name, visibility)| {
            json!({"name": name, "dnsName": format!("{zone}."), "visibility": visibility, "nameServers": [format!("ns.{zone}.")]})
        });
        let (url, _server) = serve(self, move |call| match call.path()[..] {
            ["token"] => token(is_signed_by(call, &public_key).unwrap_or(false), ACCESS_TOKEN),
            ["v1", "token"] => {
                let is_exchange = call.form("grant_type") == "urn:ietf:params:oauth:grant-type:token-exchange";
                token(
                    is_exchange
                        && is_federated(&call.form("subject_token"), Google::FEDERATED_TOKEN)
                        && call.form("audience") == AUDIENCE,
                    FEDERATED_ACCESS_TOKEN,
                )
            }
            ["v1", "projects", "-", "serviceAccounts", _] if call.bearer() == FEDERATED_ACCESS_TOKEN => {
                Reply::json(200, &json!({"accessToken": ACCESS_TOKEN}))
            }
            _ if call.bearer() != ACCESS_TOKEN => error(401, "authError"),
            _ if own.take_throttling() => error(403, "rateLimitExceeded"),
            ["dns", "v1", "projects", Google::PROJECT, "managedZones", ref rest @ ..] => match rest {
                [] => zone_page(call, &zones),
                [name] => zones
                    .iter()
                    .find(|zone| zone["name"] == *name)
                    .map_or_else(|| error(404, "notFound"), |zone| Reply::json(200, zone)),
                ["outer", "rrsets"] => Reply::json(
                    200,
                    &json!({"rrsets": record_set(&knot, &call.query("name").unwrap_or_default()).as_slice()}),
                ),
                ["outer", "changes"] => change(&call.json(), &knot, &own),
                ["outer", "changes", "1"] => {
                    Reply::json(200, &json!({"id": "1", "status": if own.is_pending() { "pending" } else { "done" }}))
                }
                _ => error(404, "notFound"),
            },
            _ => error(403, "forbidden"),
        });
        Google { url, disturbances, private_key: key.serialize_pem(), _server }
    }
}

fn is_signed_by(call: &Call, public_key: &[u8]) -> Option<bool> {
    let (assertion, decode) = (call.form("assertion"), |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    let (signed, signature) = assertion.rsplit_once('.')?;
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_key)
        .verify(signed.as_bytes(), &decode(signature)?)
        .ok()?;
    let claims: Value = serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()?;
    let left = claims["exp"].as_i64()? - jiff::Timestamp::now().as_second();
    let is_for_us =
        claims["aud"] == format!("http://{}/token", call.header("host")) && claims["scope"].text().contains("clouddns");
    Some(
        call.form("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer"
            && claims["iss"] == ACCOUNT
            && is_for_us
            && (1..=3600).contains(&left),
    )
}

fn token(is_granted: bool, token: &str) -> Reply {
    if is_granted {
        Reply::json(200, &json!({"access_token": token, "token_type": "Bearer", "expires_in": 3599}))
    } else {
        Reply::json(400, &json!({"error": "invalid_grant", "error_description": "refused"}))
    }
}

fn zone_page(call: &Call, zones: &[Value]) -> Reply {
    let listed: Vec<_> =
        zones.iter().filter(|zone| call.query("dnsName").is_none_or(|name| zone["dnsName"] == name)).collect();
    let place: usize = call.query("pageToken").map_or(0, |token| token.parse().expect("our own token"));
    let next = (place + 1 < listed.len()).then(|| (place + 1).to_string());
    Reply::json(200, &json!({"managedZones": listed.get(place).as_slice(), "nextPageToken": next}))
}

fn record_set(knot: &Knot, name: &str) -> Option<Value> {
    let values: Vec<_> = knot.texts(name).iter().map(|value| format!("\"{value}\"")).collect();
    (!values.is_empty())
        .then(|| json!({"kind": "dns#resourceRecordSet", "name": name, "type": "TXT", "ttl": 300, "rrdatas": values}))
}

fn change(change: &Value, knot: &Knot, disturbances: &Disturbances) -> Reply {
    let (deleted, added) = (change["deletions"].get(0), change["additions"].get(0));
    let Some(name) = deleted.or(added).map(|set| set["name"].text()).filter(|name| name.ends_with('.')) else {
        return error(400, "invalid");
    };
    if let Some(rival) = disturbances.take_rival() {
        knot.add_text(name, &rival);
    }
    match (record_set(knot, name), deleted) {
        (Some(_), None) => return error(409, "alreadyExists"),
        (None, Some(_)) => return error(404, "notFound"),
        (Some(present), Some(deleted)) if present != *deleted => return error(412, "conditionNotMet"),
        _ if added.is_some_and(|set| set["rrdatas"].items().is_empty()) => return error(400, "required"),
        _ => {}
    }
    let values =
        added.iter().flat_map(|set| set["rrdatas"].items()).map(|data| data.text().trim_matches('"').to_owned());
    knot.set_texts(name, &values.collect::<Vec<_>>());
    Reply::json(200, &json!({"id": "1", "status": "pending"}))
}

fn error(status: u16, reason: &str) -> Reply {
    Reply::json(status, &json!({"error": {"code": status, "message": "refused", "errors": [{"reason": reason}]}}))
}

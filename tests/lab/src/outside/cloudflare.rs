//! A stand-in for Cloudflare's zone and DNS record API, after its reference. Knot serves the records.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::Knot;
use super::dns_service::{Call, Disturbances, serve};
use crate::Lab;
use crate::base::json::Json;
use crate::base::runtime::lock;
use crate::base::server::{Reply, Server};

/// Small, so that every client has to page.
const PAGE_SIZE: usize = 2;

pub struct Cloudflare {
    pub url: String,
    pub disturbances: Arc<Disturbances>,
    account: Arc<Mutex<Account>>,
    _server: Server,
}

struct Account {
    zone: String,
    knot: Arc<Knot>,
    records: Vec<Value>,
    disturbances: Arc<Disturbances>,
}

impl Lab {
    /// `zone` is as Cloudflare shows it, which is in Unicode.
    pub fn cloudflare(&self, knot: &Arc<Knot>, zone: &str) -> Cloudflare {
        let disturbances = Arc::<Disturbances>::default();
        let account =
            Account { zone: zone.into(), knot: knot.clone(), records: Vec::new(), disturbances: disturbances.clone() };
        let account = Arc::new(Mutex::new(account));
        let for_server = account.clone();
        let (url, _server) = serve(self, move |call| lock(&for_server).answer(call));
        Cloudflare { url: format!("{url}/client/v4"), disturbances, account, _server }
    }
}

impl Cloudflare {
    pub const TOKEN: &str = "a-token-for-every-zone";
    pub const TOKEN_THAT_LISTS_NO_ZONE: &str = "a-token-for-one-zone";
    pub const ZONE_ID: &str = "0123456789abcdef0123456789abcdef";

    pub fn add_text(&self, name: &str, value: &str) {
        lock(&self.account).create(json!({"type": "TXT", "name": name, "content": value, "ttl": 1}));
    }

    /// Every value in the zone, oldest first.
    pub fn texts(&self) -> Vec<String> {
        lock(&self.account).records.iter().map(|record| unquoted(record).into()).collect()
    }
}

impl Account {
    fn answer(&mut self, call: &Call) -> Reply {
        if self.disturbances.take_throttling() {
            return refusal(429, 971).with_header("retry-after", 1);
        }
        let token @ (Cloudflare::TOKEN | Cloudflare::TOKEN_THAT_LISTS_NO_ZONE) = call.bearer() else {
            return refusal(403, 10_000);
        };
        let server = format!("ns.{}", url::Host::parse(&self.zone).expect("a name"));
        let zone = json!({"id": Cloudflare::ZONE_ID, "name": self.zone, "name_servers": [server]});
        match (call.method(), call.path().strip_prefix(&["client", "v4"]).unwrap_or_default()) {
            ("GET", ["zones"]) => {
                let is_listed = token == Cloudflare::TOKEN && call.query("name").is_none_or(|name| name == self.zone);
                page(is_listed.then_some(zone).iter(), call)
            }
            ("GET", ["zones", Cloudflare::ZONE_ID]) if token == Cloudflare::TOKEN => Reply::json(200, &success(zone)),
            ("GET", ["zones", Cloudflare::ZONE_ID]) => refusal(403, 9109),
            ("GET", ["zones", Cloudflare::ZONE_ID, "dns_records"]) => {
                let name = call.query("name.exact");
                page(
                    self.records.iter().filter(|record| name.as_ref().is_none_or(|name| record["name"] == *name)),
                    call,
                )
            }
            ("POST", ["zones", Cloudflare::ZONE_ID, "dns_records"]) => {
                if let Some(rival) = self.disturbances.take_rival() {
                    self.create(json!({"type": "TXT", "name": call.json()["name"], "content": rival, "ttl": 1}));
                }
                self.create(call.json())
            }
            ("DELETE", ["zones", Cloudflare::ZONE_ID, "dns_records", id]) => self.delete(id),
            _ => refusal(404, 7003),
        }
    }

    fn create(&mut self, mut record: Value) -> Reply {
        if record["type"] != "TXT" || !matches!(record["ttl"].as_u64(), Some(1 | 60..=86_400)) {
            return refusal(400, 1004);
        }
        if self.records.iter().any(|other| other["name"] == record["name"] && unquoted(other) == unquoted(&record)) {
            return refusal(400, 81_058);
        }
        record["id"] = json!(format!("{:032x}", fastrand::u128(..)));
        self.knot.add_text(record["name"].text(), unquoted(&record));
        self.records.push(record.clone());
        Reply::json(200, &success(record))
    }

    fn delete(&mut self, id: &str) -> Reply {
        let Some(record) = self.records.extract_if(.., |record| record["id"] == id).next() else {
            return refusal(404, 81_044);
        };
        self.knot.remove_text(record["name"].text(), unquoted(&record));
        Reply::json(200, &success(json!({"id": id})))
    }
}

fn unquoted(record: &Value) -> &str {
    record["content"].text().trim_matches('"')
}

fn page<'a>(items: impl Iterator<Item = &'a Value>, call: &Call) -> Reply {
    let items: Vec<&Value> = items.collect();
    let number: usize = call.query("page").and_then(|page| page.parse().ok()).unwrap_or(1);
    let mut body = success(json!(items.chunks(PAGE_SIZE).nth(number - 1).unwrap_or_default()));
    body["result_info"] =
        json!({"page": number, "per_page": PAGE_SIZE, "total_pages": items.len().div_ceil(PAGE_SIZE)});
    Reply::json(200, &body)
}

fn success(result: Value) -> Value {
    json!({"success": true, "errors": [], "messages": [], "result": result})
}

fn refusal(status: u16, code: u32) -> Reply {
    Reply::json(status, &json!({"success": false, "errors": [{"code": code, "message": "refused"}], "result": null}))
}

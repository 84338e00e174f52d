//! Today's engine takes over a cluster as an earlier release left it, in `tests/upgrades`.
//!
//! A record holds a digest of what was asked for. Were it computed differently today, an upgrade would
//! drop every order in flight and end every back-off.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use lab::base::json::{documents, merge};
use route_acme::api::{self, Decoder, Manifest};
use route_acme::engine::{Config, Engine};
use route_acme::model::*;
use serde_json::{Value, json};

const INSTALL: &str = "route-acme";
const STOPPED_AT: &str = "2026-12-26T12:36:38Z";
const FILES: [(Kind, &str); 4] = [
    (Kind::CONFIG_MAP_ISSUER, "issuers"),
    (Kind::ROUTE, "routes"),
    (Kind::Record, "records"),
    (Kind::Backend, "backends"),
];

const AT_REST: &str = "at-rest.apps.example.com";
const IN_FLIGHT: &str = "in-flight.apps.example.com";
const BACKING_OFF: [&str; 2] = ["backing-off.apps.example.com", "backing-off-tuned.apps.example.com"];

#[test]
fn an_order_in_flight_is_finished_and_none_is_placed() {
    let mut cluster = Cluster::left_by_93aee27(str::to_owned);
    let order = cluster.record(IN_FLIGHT).order.unwrap();
    let challenge = &order.challenges[0];
    assert!(!challenge.accepted, "once the CA has been asked, an order is kept whatever its digest");

    cluster.run_until(cluster.now + seconds(30));

    assert_eq!(cluster.placed, [""; 0]);
    assert_eq!(cluster.validated, [challenge.url.as_str()]);
    assert_eq!(cluster.finalized, [order.url.as_str()]);
    assert_eq!(cluster.exposers_made, 0, "the release's exposer serves");
    let current = cluster.record(IN_FLIGHT).current.unwrap();
    assert_eq!(current.order_url.as_deref(), Some(&*order.url));
    assert_eq!(cluster.delivered, [("in-flight".to_owned(), current.certificate.fingerprint.clone())]);
    assert_eq!(cluster.temporary_objects(), 0);
}

#[test]
fn a_back_off_holds_to_its_end_and_the_next_order_has_the_same_digest() {
    for host in BACKING_OFF {
        let mut cluster = Cluster::left_by_93aee27(str::to_owned);
        let backoff = cluster.record(host).backoff.unwrap();

        cluster.run_until(backoff.until - millis(1));
        assert_eq!(cluster.orders_for(host), 0, "{host}");
        assert_eq!(cluster.record(host).backoff.as_ref(), Some(&backoff));

        cluster.run_until(backoff.until + seconds(30));
        assert_eq!(cluster.orders_for(host), 1, "{host}");
        assert_eq!(cluster.digests[host], backoff.request.whole);
        assert!(cluster.record(host).current.is_some(), "{host}");
    }
}

#[test]
fn a_certificate_at_rest_is_left_as_it_is() {
    let mut cluster = Cluster::left_by_93aee27(str::to_owned);
    let before = cluster.record(AT_REST);

    cluster.run_until(cluster.now + days(30));

    assert_eq!(cluster.record(AT_REST), before);
    assert_eq!(cluster.orders_for(AT_REST), 0);
    assert!(cluster.delivered.iter().all(|(route, _)| route != "at-rest"));
}

/// Shows that the tests above would notice a digest that is computed differently.
#[test]
fn another_digest_would_drop_the_order_and_end_the_back_offs() {
    let mut cluster = Cluster::left_by_93aee27(|text| text.replace(r#""request":""#, r#""request":"x"#));
    let order = cluster.record(IN_FLIGHT).order.unwrap();
    let first_end = BACKING_OFF.map(|host| cluster.record(host).backoff.unwrap().until).into_iter().min().unwrap();

    cluster.run_until(first_end - millis(1));

    assert!(!cluster.finalized.contains(&order.url));
    assert_eq!([IN_FLIGHT, BACKING_OFF[0], BACKING_OFF[1]].map(|host| cluster.orders_for(host)), [1; 3]);
}

/// The engine, with an API server, a router and a CA that answer at once and never fail.
struct Cluster {
    now: Time,
    engine: Engine,
    objects: BTreeMap<ObjectKey, Value>,
    version: u64,
    namespace: Manifest,
    account: Account,
    /// The CA's orders by URL. Each has one name.
    orders: BTreeMap<String, OrderView>,
    /// The host of each new order.
    placed: Vec<String>,
    validated: Vec<String>,
    finalized: Vec<String>,
    /// By host, the request digest of the last order that was recorded.
    digests: BTreeMap<String, String>,
    /// Each certificate that was written to a Route, as the Route's name and the fingerprint.
    delivered: Vec<(String, String)>,
    exposers_made: usize,
}

fn manifest(object: &Value) -> Manifest {
    serde_json::from_value(object.clone()).unwrap()
}

fn pending_order(url: &str, name: &str, authorization: &str, challenge: OfferedChallenge) -> OrderView {
    let authorization = Authorization {
        url: authorization.into(),
        name: name.into(),
        status: AuthorizationStatus::Pending,
        http01: Some(challenge),
        dns01: None,
        error: None,
    };
    OrderView {
        url: url.into(),
        status: OrderStatus::Pending,
        authorizations: Some(vec![authorization]),
        error: None,
        retry_after: None,
    }
}

impl Cluster {
    /// `edit` may change the text of each file.
    fn left_by_93aee27(edit: fn(&str) -> String) -> Self {
        let load = |file: &str| {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/upgrades/93aee27/{file}.yaml"));
            documents(&edit(&std::fs::read_to_string(path).unwrap()))
        };
        let objects: BTreeMap<_, _> = FILES
            .iter()
            .flat_map(|(kind, file)| load(file).into_iter().map(|object| (manifest(&object).key(*kind), object)))
            .collect();
        let order = records(&objects).find_map(|record| record.order).unwrap();
        let challenge = &order.challenges[0];
        let offered = OfferedChallenge { url: challenge.url.clone(), token: challenge.http().unwrap().token.clone() };
        let open = pending_order(&order.url, &challenge.name, &challenge.authorization, offered);

        let own_pod = Some(Replicas { addresses: vec![[192, 0, 2, 1].into()], port: 8080 });
        let sources = FILES.map(|(kind, _)| Source { kind, namespace: None });
        let mut cluster = Self {
            now: STOPPED_AT.parse().unwrap(),
            engine: Engine::new(Config { own_pod, ..Config::new(INSTALL) }, sources.clone()),
            version: objects.values().map(|object| manifest(object).version()).max().unwrap(),
            objects,
            namespace: manifest(&load("namespaces")[0]),
            account: Account {
                rotation: None,
                is_new: false,
                caa_identities: Vec::new(),
                id: order.account,
                url: "https://ca.example/account".into(),
                thumbprint: order.thumbprint,
                clock_skew: Duration::ZERO,
            },
            orders: [(order.url, open)].into(),
            placed: Vec::new(),
            validated: Vec::new(),
            finalized: Vec::new(),
            digests: BTreeMap::new(),
            delivered: Vec::new(),
            exposers_made: 0,
        };
        for source in sources {
            cluster.list(source);
        }
        cluster.engine.handle(Input::Leading(true), cluster.now);
        cluster
    }

    fn record(&self, host: &str) -> Record {
        records(&self.objects).find(|record| record.names.iter().any(|name| name == host)).unwrap()
    }

    fn orders_for(&self, host: &str) -> usize {
        self.placed.iter().filter(|name| *name == host).count()
    }

    fn temporary_objects(&self) -> usize {
        self.objects.values().filter(|object| manifest(object).label(api::TEMPORARY_LABEL).is_some()).count()
    }

    fn run_until(&mut self, end: Time) {
        for _ in 0..10_000 {
            let tasks = self.engine.poll(self.now);
            if tasks.is_empty() {
                let Some(wake) = self.engine.next_wake().filter(|wake| *wake <= end) else {
                    self.now = end;
                    return;
                };
                self.now = self.now.max(wake);
            }
            for task in tasks {
                let outcome = match task.effect {
                    Effect::Cluster(effect) => self.on_cluster(effect),
                    Effect::Ca { request, .. } => Ok(self.on_ca(request)),
                    Effect::Probe(_) => Ok(Reply::ProbeResult(ProbeResult {
                        router_addresses: Vec::new(),
                        addresses: Vec::new(),
                        public: Observation::Pass,
                        router: None,
                    })),
                    Effect::ProbeServed(_) => Ok(Reply::Served(Vec::new())),
                    other => panic!("an upgrade gives no reason for {other:?}"),
                };
                self.engine.handle(Input::Finished { task: task.id, outcome }, self.now);
            }
        }
        panic!("the engine does not come to rest");
    }

    fn list(&mut self, source: Source) {
        self.engine.handle(Input::Listing(source.clone()), self.now);
        for key in self.objects.keys().filter(|key| key.kind == source.kind) {
            let change = self.view(key);
            self.engine.handle(Input::Changed(change), self.now);
        }
        self.engine.handle(Input::Listed { source, version: self.version }, self.now);
    }

    fn view(&self, key: &ObjectKey) -> Change {
        let Some(object) = self.objects.get(key) else {
            return Change { key: key.clone(), version: self.version, object: None };
        };
        let mut change = Decoder::new(INSTALL).read(key.kind, &manifest(object));
        // No private key is here, and without it a certificate is not read. The record describes the same one.
        if let Some(Object::Target(target)) = &mut change.object
            && target.tls.present
        {
            let current = self.record(api::text(&object["spec"]["host"])).current.unwrap();
            Arc::make_mut(target).tls.certificate = Some(current.certificate);
        }
        change
    }

    /// Applies a merge patch, or deletes the object if that is null, and tells the watch.
    fn write(&mut self, key: &ObjectKey, patch: Value) -> Change {
        self.version += 1;
        if patch.is_null() {
            self.objects.remove(key);
        } else {
            let metadata = json!({"namespace": key.namespace, "name": key.name, "uid": self.version.to_string()});
            let object = self.objects.entry(key.clone()).or_insert(json!({"metadata": metadata}));
            merge(object, patch);
            object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        }
        let change = self.view(key);
        self.engine.handle(Input::Changed(change.clone()), self.now);
        change
    }

    fn on_cluster(&mut self, effect: ClusterEffect) -> Outcome {
        let (key, preconditions, patch) = match effect {
            ClusterEffect::ReadNamespace(_) => {
                let metadata = &self.namespace.metadata;
                let view = NamespaceView { uid: metadata.uid.as_str().into(), labels: metadata.labels.clone() };
                return Ok(Reply::Namespace(Some(view)));
            }
            ClusterEffect::WriteEvent(_) => return Ok(Reply::Done),
            ClusterEffect::EnsureBackend { key, form, style, .. } => {
                if !self.objects.contains_key(&key) {
                    self.write(&key, api::backend::service(INSTALL, &key, &form, &style));
                }
                return Ok(Reply::Backend { service: self.view(&key), waiting: None });
            }
            ClusterEffect::CreateExposer { plan } => {
                self.exposers_made += 1;
                let mut exposer = api::exposers::manifest(INSTALL, &plan);
                let conditions = json!([{"type": "Admitted", "status": "True"}]);
                exposer["status"] =
                    json!({"ingress": [{"routerName": "default", "host": plan.host, "conditions": conditions}]});
                (plan.key, None, exposer)
            }
            ClusterEffect::WriteRecord { key, preconditions, record, .. } => {
                if let Some(order) = &record.order {
                    self.digests
                        .extend(record.names.iter().map(|name| (name.to_string(), order.request.whole.clone())));
                }
                let patch = api::record::write(&key, preconditions.as_ref(), &record, Default::default());
                (key, preconditions, patch)
            }
            ClusterEffect::PatchTarget { key, preconditions, tls, status } => {
                let mut patch = json!({});
                match tls {
                    TlsChange::Keep => {}
                    TlsChange::First(from) | TlsChange::Inline(from) => {
                        self.delivered.push((key.name.to_string(), from.fingerprint));
                        patch["spec"] = json!({"tls": {"termination": "edge"}});
                    }
                    other => panic!("an upgrade gives no reason for {other:?}"),
                }
                api::status::add_to_patch(&mut patch, &preconditions, &status);
                (key, Some(preconditions), patch)
            }
            ClusterEffect::Delete { key, preconditions } => (key, Some(preconditions), Value::Null),
            other => panic!("an upgrade gives no reason for {other:?}"),
        };
        if self.objects.get(&key).map(|object| manifest(object).preconditions()) != preconditions {
            return Err(Failure::Stale(self.view(&key)));
        }
        Ok(Reply::Wrote(self.write(&key, patch)))
    }

    fn on_ca(&mut self, request: CaRequest) -> Reply {
        match request {
            CaRequest::OpenAccount { .. } => Reply::Account(self.account.clone()),
            CaRequest::ReadAri { .. } => Reply::AriWindow(AriAdvice::default()),
            CaRequest::PlaceOrder { names, .. } => {
                let (host, number) = (names.iter().next().unwrap().to_string(), self.placed.len());
                let url = |part: &str| format!("https://ca.example/{part}/{number}");
                let offered = OfferedChallenge { url: url("challenge"), token: format!("token-{number}") };
                let order = pending_order(&url("order"), &host, &url("authorization"), offered);
                self.placed.push(host);
                self.orders.insert(order.url.clone(), order.clone());
                Reply::Order(order)
            }
            CaRequest::ReadOrder { url, .. } => Reply::Order(self.orders[&url].clone()),
            CaRequest::Accept { challenge } => {
                self.validate(&challenge);
                self.validated.push(challenge);
                Reply::Done
            }
            CaRequest::Finalize { url, .. } => {
                let order = self.orders.get_mut(&url).unwrap();
                assert_eq!(order.status, OrderStatus::Ready);
                order.status = OrderStatus::Valid;
                self.finalized.push(url);
                Reply::Order(order.clone())
            }
            CaRequest::Download { url, .. } => {
                assert_eq!(self.orders[&url].status, OrderStatus::Valid);
                let record = self.record(&self.orders[&url].authorizations.as_ref().unwrap()[0].name);
                let certificate = Certificate {
                    fingerprint: short_digest(&[&url]),
                    serial: format!("{:x}", self.version),
                    names: record.names,
                    not_before: self.now.whole_seconds(),
                    not_after: self.now.whole_seconds() + days(90),
                    key_algorithm: record.next_key,
                    ..Certificate::default()
                };
                Reply::Chain(Box::new(Chain {
                    pem: "".into(),
                    certificate,
                    advice: AriAdvice::default(),
                    missed_chain: None,
                }))
            }
            other => panic!("an upgrade gives no reason for {other:?}"),
        }
    }

    /// Panics unless an exposer leads to the engine, and that knows the answer.
    fn validate(&mut self, challenge: &str) {
        for order in self.orders.values_mut() {
            let authorization = &mut order.authorizations.as_mut().unwrap()[0];
            let Some(OfferedChallenge { token, .. }) = authorization.http01.as_ref().filter(|own| own.url == challenge)
            else {
                continue;
            };
            let leads_here = |object: &Value| {
                object["spec"]["host"] == authorization.name && object["spec"]["path"] == challenge_path(token)
            };
            assert!(self.objects.values().any(leads_here), "{} has no exposer", authorization.name);
            let expected = format!("{token}.{}", self.account.thumbprint);
            assert!(self.engine.answers().any(|(_, own, answer)| own == token && answer == expected));
            (authorization.status, order.status) = (AuthorizationStatus::Valid, OrderStatus::Ready);
        }
    }
}

fn records(objects: &BTreeMap<ObjectKey, Value>) -> impl Iterator<Item = Record> {
    let secrets = objects.iter().filter(|(key, _)| key.kind == Kind::Record);
    secrets.map(|(_, secret)| api::record::read(&manifest(secret)).content.unwrap())
}

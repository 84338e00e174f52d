//! The Routes, records and Secrets of a large cluster that has run for years.
//!
//! Ordering and renewing that many would take hours. So the controller adopts each certificate, and
//! its record is then given the history that renewals at Let's Encrypt leave.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::sleep;

use http::Method;
use lab::base::json::merge;
use lab::base::runtime::lock;
use lab::cluster::path;
use lab::{Authority, Controller, Identity, Json, Lab, STATUS, secs};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_RSA_SHA256, RsaKeySize};
use serde_json::{Value, json};

use crate::measure::{Write, admitted, poll, write_all};

const NAMESPACES: usize = 100;
const ROUTER: &str = "bulk";
const RECORD: &str = "acme.openshift.io/record";
const ACCOUNT_AT_CA: &str = "2718281828";

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Each managed Route holds its certificate, and comes with another Route and two unrelated Secrets.
    InlineAmongOthers,
    Inline,
    Passthrough,
}

pub struct Population<'lab> {
    lab: &'lab Lab,
    authority: Authority,
    /// Every other Route has the kind that openshift-acme made. A key for each would take an hour to make.
    large_key: KeyPair,
    /// By host, what the router presents to the served check.
    identities: Arc<Mutex<HashMap<String, Identity>>>,
    form: Form,
}

impl<'lab> Population<'lab> {
    /// It must be made before the controller starts, which reads the trusted roots once.
    pub fn new(lab: &'lab Lab, form: Form) -> Self {
        for number in 0..NAMESPACES {
            lab.kube.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace(number)}}));
        }
        let large_key = KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_4096).expect("a key");
        let (authority, identities) =
            (Authority::new("An earlier CA"), Arc::<Mutex<HashMap<String, Identity>>>::default());
        lab.scratch.write("roots.pem", lab.cluster.authority.root() + &authority.root());
        let known = identities.clone();
        lab.tls_only_router(ROUTER, move |host| lock(&known).get(host).cloned());
        Self { lab, authority, large_key, identities, form }
    }

    pub fn grow(&self, controller: &Controller<'_>, numbers: Range<usize>) {
        self.adopt(numbers.len(), || self.create(numbers.clone()));
        self.add_histories(controller, numbers.len());
    }

    pub fn create(&self, numbers: Range<usize>) {
        assert_eq!(write_all(&self.lab.kube, numbers.map(|number| self.objects(number))), 0);
    }

    /// Waits for the adoptions that `cause` brings about.
    pub fn adopt<T>(&self, count: usize, cause: impl FnOnce() -> T) -> T {
        let adopted = Arc::new(AtomicUsize::new(0));
        let counter = adopted.clone();
        let rule = self.lab.api.hook(move |request| {
            let is_adoption =
                request.resource == "events" && request.body.windows(9).any(|text| text == b"\"Adopted\"");
            counter.fetch_add(is_adoption.into(), Ordering::Relaxed);
            None
        });
        let result = cause();
        poll(secs(900), "the adoptions", || adopted.load(Ordering::Relaxed) >= count);
        rule.lift();
        result
    }

    pub fn add_histories(&self, controller: &Controller<'_>, count: usize) {
        let routes = self.lab.kube.list("routes", "", "app.kubernetes.io/managed-by=Helm");
        let routes: HashMap<_, _> = routes.iter().map(|route| (route["spec"]["host"].text(), route)).collect();
        let histories: Vec<_> = controller.records().iter().filter_map(|it| with_history(it, &routes)).collect();
        assert_eq!(histories.len(), count, "one new record for each new Route");
        assert_eq!(write_all(&self.lab.kube, histories.into_iter()), 0);
        sleep(secs(3));
    }

    fn objects(&self, number: usize) -> Vec<Write> {
        let (namespace, name) = (namespace(number), format!("managed{number}"));
        let host = format!("{name}.{ROUTER}.example.net");
        let usual_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).expect("a key");
        let key = if number.is_multiple_of(2) { &usual_key } else { &self.large_key };
        let identity = self.authority.issue_for_key(&host, -1..89, key);
        lock(&self.identities).insert(host.clone(), identity.clone());
        let route = |name: &str| {
            let route =
                self.lab.route(name).namespace(&namespace).host(&format!("{name}.{ROUTER}.example.net")).unmanaged();
            let route = if self.form == Form::Passthrough { route.passthrough() } else { route.holding(&identity) };
            route.label("app", name).label("app.kubernetes.io/managed-by", "Helm").manifest
        };
        // With a status that is out of date, the adoption's write is not held back to spare the routers.
        let status = json!({"state": "Issuing", "provisioningStatus": {"orderURI": url_at_ca("order")}});
        let ask = json!({"metadata": {"annotations": {lab::TLS_ACME: "true", STATUS: status.to_string()}}});
        let secret = |name: String| {
            let data = json!({"filler": "x".repeat(10 * 1024)});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
        };
        let (routes, secrets, own) =
            (path("routes", &namespace, ""), path("secrets", &namespace, ""), path("routes", &namespace, &name));
        let mut admission = admitted(&host);
        admission["status"]["ingress"][0]["routerName"] = ROUTER.into();
        let mut writes = vec![
            (Method::POST, routes.clone(), Some(route(&name))),
            (Method::PATCH, format!("{own}/status"), Some(admission)),
        ];
        match self.form {
            Form::Inline => {}
            Form::InlineAmongOthers => writes.extend([
                (Method::POST, routes, Some(route(&format!("other{number}")))),
                (Method::POST, secrets.clone(), Some(secret(format!("a{number}")))),
                (Method::POST, secrets, Some(secret(format!("b{number}")))),
            ]),
            Form::Passthrough => {
                let metadata = json!({"name": name, "labels": {"acme.openshift.io/tls": "true"}});
                let data = json!({"tls.crt": identity.chain, "tls.key": identity.key});
                let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": metadata, "stringData": data});
                writes.push((Method::POST, secrets, Some(secret)));
            }
        }
        writes.push((Method::PATCH, own, Some(ask)));
        writes
    }
}

/// Outside the lab's own namespaces: the router stand-in looks at every Route on each change.
fn namespace(number: usize) -> String {
    format!("bulk{}", number % NAMESPACES)
}

fn url_at_ca(kind: &str) -> String {
    let id = fastrand::u64(100_000_000_000..1_000_000_000_000);
    format!("https://acme-v02.api.acme-ca.example/acme/{kind}/{ACCOUNT_AT_CA}/{id}")
}

fn random(length: usize, radix: u32) -> String {
    (0..length).map(|_| fastrand::digit(radix)).collect()
}

/// Gives an adopted certificate's record and status what they would hold after eight renewals or more.
fn with_history(secret: &Value, routes: &HashMap<&str, &Value>) -> Option<Vec<Write>> {
    let mut record: Value = serde_json::from_str(secret.annotation(RECORD)).expect("a record");
    if !record["current"]["account"].is_null() {
        return None;
    }
    let list = |count: usize, item: &dyn Fn() -> Value| (0..count).map(|_| item()).collect::<Vec<_>>();
    let (exposer, superseded) = (format!("exposer-{}", random(52, 32)), format!("a{}", random(34, 16)));
    let history = json!({
        "current": {"account": "0123456789abcdefghij", "accountUrl": "https://acme-ca.example/acme/acct/2718281828", "cause": "the certificate is due for renewal"},
        "superseded": [{"serial": superseded, "notAfter": record["current"]["notAfter"], "keyId": 1, "directory": record["current"]["directory"], "account": "0123456789abcdefghij"}],
        "replaced": list(8, &|| random(35, 16).into()),
        "earned": list(4, &|| url_at_ca("authz").into()),
        "issued": list(5, &|| record["current"]["notBefore"].clone()),
        "pins": [{"host": record["names"][0], "token": random(43, 36), "exposer": exposer}],
    });
    merge(&mut record, history);
    let patch = json!({"metadata": {"annotations": {RECORD: record.to_string()}}});
    let route = routes[record["names"][0].text()];
    let status = format!("{}\nreplaced:\n- {superseded}\n", route.annotation(STATUS).trim_end());
    Some(vec![
        (Method::PATCH, path("secrets", secret.namespace(), secret.name()), Some(patch)),
        (
            Method::PATCH,
            path("routes", route.namespace(), route.name()),
            Some(json!({"metadata": {"annotations": {STATUS: status}}})),
        ),
    ])
}

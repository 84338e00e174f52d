//! What format 1 has left in users' clusters, which every later release must still read.
//!
//! The controller wrote the files in `formats/1` in the lab. Never edit them to make a test pass.

use route_acme::api::{Manifest, record, secret, status};
use route_acme::model::{
    KeyAlgorithm, Kind, ObjectKey, Reason, Record, Scope, State, Time, exposer_name, minutes, short_digest,
};

const CA: &str = "https://127.19.114.5:28443";
const ACCOUNT: &str = "08j317eeiaore1m238ar";
const THUMBPRINT: &str = "n43UuT6xtDh9ZVkM9QetNqoN0R7a640gtOXwYU9ZVG8";
const SERIAL: &str = "6c134e9a72ee3459";

fn stored(name: &str) -> Manifest {
    let path = format!("{}/tests/formats/1/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_value(serde_yaml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()).unwrap()
}

/// Reading also checks that the Secret's name is still the one derived from the namespace and names.
fn stored_record(name: &str) -> (Manifest, Record) {
    let manifest = stored(name);
    let record = record::read(&manifest).content.unwrap();
    (manifest, record)
}

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

fn issuer() -> ObjectKey {
    ObjectKey::new(Kind::CONFIG_MAP_ISSUER, "route-acme", "pebble")
}

#[test]
fn a_record_at_rest() {
    let (manifest, record) = stored_record("record-at-rest");

    assert_eq!((&*record.namespace, record.names.to_string().as_str()), ("shop", "shop.apps.example.com"));
    assert_eq!(record.namespace_uid.as_deref(), Some("5065dfd3-4ed2-4ee6-b378-1f3065ac00cd"));
    assert!(record.member("b0ed6f7a-e1fe-4b2a-accc-64c51ac4cdea").is_some());
    assert_eq!(record.replaced.iter().collect::<Vec<_>>(), ["c9965bee51ba14e"]);
    assert_eq!((record.own_authorizations.iter().count(), record.issued.len()), (2, 2));
    assert_eq!(record.last_attempt, time("2026-12-25T12:34:25.741Z"));
    assert!(record.order.is_none() && record.backoff.is_none() && record::next_key(&manifest).is_none());
    let choice = record.choice.unwrap();
    assert_eq!((&choice.issuer, &choice.directory), (&issuer(), &format!("{CA}/dir")));

    let current = record.current.unwrap();
    assert_eq!((current.certificate.serial.as_str(), current.account.as_deref()), (SERIAL, Some(ACCOUNT)));
    assert_eq!(current.certificate.not_after, time("2027-03-25T12:34:24Z"));
    assert_eq!(current.ari_window.unwrap().start, time("2027-02-22T14:58:25Z"));
    // A fingerprint worked out in another way would make every certificate look new.
    // That release stored no digest of the key.
    let stored = secret::key_pair(&manifest).unwrap().inspect().unwrap();
    assert_eq!(route_acme::model::Certificate { key_id: 0, ..stored }, *current.certificate);
}

#[test]
fn a_record_in_an_http01_order() {
    let (manifest, record) = stored_record("record-http01");

    assert_eq!(record.next_key, Some(KeyAlgorithm::EcdsaP256));
    assert!(record::next_key(&manifest).unwrap().starts_with("-----BEGIN PRIVATE KEY-----"));
    let order = record.order.unwrap();
    assert_eq!(order.url, format!("{CA}/my-order/YpSsXUXK0OREEHlo8VM80SjKxvDKpNNw1jv3o4W5oFQ"));
    assert_eq!((order.issuer, &*order.account, &*order.thumbprint), (issuer(), ACCOUNT, THUMBPRINT));

    let [challenge] = &order.challenges[..] else { panic!("one challenge") };
    let http = challenge.http().unwrap();
    assert_eq!((&*challenge.name, challenge.accepted), ("blog.apps.example.com", true));
    assert_eq!(http.answer, format!("MlbzcXCOkschqyrS4UBPwUN_WUPOcZuXueWAlEZUS0o.{THUMBPRINT}"));
    assert_eq!(http.exposer, exposer_name(&order.url, &challenge.authorization, &challenge.url, &http.path()));
    assert_eq!((&record.pins[0].token, &record.pins[0].exposer), (&http.token, &http.exposer));
}

#[test]
fn a_record_in_a_dns01_order() {
    let (_, record) = stored_record("record-dns01");

    let txt = record.challenges()[0].txt().unwrap();
    assert_eq!(txt.value, "jxxw1gxm_iDA6n1XiJtcA1inK5-Ns4akN7IoS04rOPU");
    assert_eq!((&*txt.place.name, &*txt.place.zone), ("_acme-challenge.shop.example.org", "example.org"));
    assert_eq!((&*txt.access.secret_namespace, txt.access.shared), ("route-acme", true));
    let server = txt.access.provider.rfc2136.as_ref().unwrap();
    assert_eq!((&*server.nameserver, &*server.tsig_key_name), ("127.19.114.9:20053", "acme"));
    assert_eq!((&*server.tsig_secret_ref.name, &*server.tsig_secret_ref.key), ("tsig", "secret"));
}

#[test]
fn a_record_backing_off() {
    let backoff = stored_record("record-backing-off").1.backoff.unwrap();

    let failed = time("2026-12-25T12:34:30.391Z");
    assert_eq!((backoff.problem.reason, backoff.failures, backoff.check_failed), (Reason::ValidationFailed, 1, true));
    assert_eq!((backoff.until, backoff.failed_validations), (failed + minutes(5), vec![failed]));
    assert_eq!(backoff.names, [("missing.example.net".to_owned(), backoff.problem)]);
    assert_eq!(backoff.limit, None);
}

#[test]
fn a_record_under_a_rate_limit() {
    let backoff = stored_record("record-rate-limited").1.backoff.unwrap();

    assert_eq!((backoff.problem.reason, backoff.until), (Reason::RateLimited, time("2026-12-25T13:34:33.293Z")));
    let limit = backoff.limit.unwrap();
    assert_eq!((&*limit.account, limit.scope), (ACCOUNT, Scope::Domain("example.com".into())));
}

#[test]
fn each_scope_of_a_rate_limit() {
    let stored = r#"["requests", "account", {"domain": "example.com"}, {"name": "a.example.com"}, "certificate"]"#;
    let (domain, name) = (Scope::Domain("example.com".into()), Scope::Name("a.example.com".into()));

    let scopes: Vec<Scope> = serde_json::from_str(stored).unwrap();
    assert_eq!(scopes, [Scope::Requests, Scope::Account, domain, name, Scope::Certificate]);
}

#[test]
fn a_later_format_is_not_read_as_this_one() {
    let mut manifest = stored("record-at-rest");
    manifest.metadata.annotations.insert("acme.openshift.io/format".into(), "2".into());

    assert!(record::read(&manifest).content.unwrap_err().contains("format \"2\""));
}

#[test]
fn an_account() {
    let manifest = stored("account");
    let note = |name: &str| manifest.annotation(&format!("acme.openshift.io/{name}")).unwrap();

    let key = manifest.secret_text(secret::KEY).unwrap();
    assert_eq!(rcgen::KeyPair::from_pem(&key).unwrap().algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
    assert_eq!(note("account-url"), format!("{CA}/my-account/bd672e156e92599"));
    // Records name their account by this digest.
    assert_eq!([note("account-id"), &short_digest(&[&format!("{CA}/dir"), THUMBPRINT])], [ACCOUNT; 2]);
    assert_eq!(note("contacts-digest"), short_digest(&["mailto:ops@example.com"]));
}

#[test]
fn a_status() {
    let status = status::read(&stored("status")).unwrap();

    assert_eq!((status.state, status.reason), (Some(State::Ready), Some(Reason::Issued)));
    assert_eq!((status.install.as_deref(), status.issuer.as_deref()), (Some("route-acme"), Some("pebble")));
    assert_eq!((status.serial.as_deref(), status.renew_at), (Some(SERIAL), Some(time("2027-02-23T18:23:19Z"))));
    assert_eq!((&*status.names[0].name, status.names[0].state), ("shop.apps.example.com", State::Ready));
    assert_eq!(status.certificate_meta.unwrap().not_after, time("2027-03-25T12:34:24Z"));
    let order = format!("{CA}/my-order/B8TiT6ioKOgu7UJaU5Br6eIYD0r_tTnl4GbbMx6CJck");
    assert_eq!(status.provisioning_status.order_uri, Some(order));
}

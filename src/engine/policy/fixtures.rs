//! Small values for the tables of the policy tests. Day 0 is the start of 1970.

use std::sync::Arc;

use crate::model::*;

pub const HOST: &str = "shop.example.com";

pub fn day(count: f64) -> Time {
    Time::default() + days(1).mul_f64(count)
}

pub fn names(list: &[&str]) -> Names {
    Names::new(list.iter().map(ToString::to_string))
}

pub fn key() -> CertificateKey {
    CertificateKey::new("shop".into(), names(&[HOST]))
}

pub fn preconditions(uid: &str) -> Preconditions {
    Preconditions { uid: uid.into(), version: 1 }
}

/// A certificate for `HOST`, valid from one day to another.
pub fn certificate(serial: &str, from: f64, until: f64) -> Certificate {
    Certificate {
        fingerprint: serial.into(),
        serial: serial.into(),
        names: names(&[HOST]),
        not_before: day(from),
        not_after: day(until),
        key_algorithm: Some(KeyAlgorithm::EcdsaP256),
        ..Certificate::default()
    }
}

pub fn directory(ca: &str) -> String {
    format!("https://{ca}/directory")
}

/// A record whose certificate the CA `live` issued on day 0, for 90 days.
pub fn record() -> Record {
    let current = Current {
        certificate: certificate("1", 0., 90.).into(),
        account: Some("account".into()),
        directory: Some(directory("live").into()),
        ..Current::default()
    };
    Record { namespace: "shop".into(), names: names(&[HOST]), current: Some(current), ..Record::default() }
}

/// A shared issuer for a CA of the same name, created on day 0.
pub fn issuer(name: &str, priority: i64) -> Issuer {
    Issuer {
        key: ObjectKey::new(Kind::CONFIG_MAP_ISSUER, "acme", name),
        preconditions: preconditions(name),
        rank: Rank { tenant_owned: false, priority, created: day(0.) },
        staging: false,
        by_name_only: false,
        schedule: Schedule::default(),
        secret_namespace: "acme".into(),
        spec: Ok(IssuerSpec { directory_url: directory(name), ..IssuerSpec::default() }),
        rotate_key: None,
        revision: "revision".into(),
        generation: 1,
        condition: None,
    }
}

/// An issuer in the namespace `shop`.
pub fn own_issuer(name: &str) -> Issuer {
    let mut own = issuer(name, 0);
    (own.key.namespace, own.secret_namespace, own.rank.tenant_owned) = ("shop".into(), "shop".into(), true);
    own
}

/// An admitted Route for `HOST`.
pub fn target(delivery: Delivery) -> Target {
    let key = ObjectKey::new(Kind::ROUTE, "shop", "shop");
    let secret = (delivery != Delivery::Inline).then(|| key.secret_beside("tls"));
    Target {
        key,
        preconditions: preconditions("route"),
        created: day(0.),
        managed: true,
        by_namespace: false,
        wants: vec![Want { names: names(&[HOST]), secret, delivery }],
        relies_on: Box::default(),
        sites: None,
        settings: Arc::default(),
        fault: None,
        warnings: Vec::new(),
        admission: Admission::Admitted(["default".to_owned()].into()),
        tls: RouteTls::default(),
        exposer_kinds: &[ExposerKind::Route],
        class: None,
        exposer_style: ExposerStyle::default(),
        extras: None,
        status: StatusHint::default(),
        last_editors: None,
        router_host: None,
    }
}

/// A first failure on day 10, which waits until day 11.
pub fn backoff() -> Backoff {
    Backoff {
        problem: Diagnostic::new(Reason::ValidationFailed, "It failed", ""),
        names: Vec::new(),
        at: day(10.),
        until: day(11.),
        failures: 1,
        failed_validations: Vec::new(),
        request: Default::default(),
        check_failed: false,
        limit: None,
        account: None,
        is_open_ended: false,
    }
}

/// The value after an edit, so that a row can say how it differs from the usual one.
pub fn with<T>(mut value: T, edit: impl FnOnce(&mut T)) -> T {
    edit(&mut value);
    value
}

//! Where each object with TLS gets its certificate, and what is wrong with that, whether or not we manage it.

use strum::Display;

use super::annotations::{SECRET_NAME, STATUS};
use super::manifest::{Manifest, items, text};
use super::pem::{self, KeyCheck};
use super::resource::is_object_name;
use super::{admission, annotations, secret};
use crate::model::{Kind, MAX_NAMES, Names, ObjectKey, Presented, TargetKind, Time, hours, is_dns_label, normal_host};

/// One certificate that an object serves.
pub struct TlsUse {
    pub hosts: Names,
    pub source: TlsPlace,
    pub is_refused: bool,
}

pub enum TlsPlace {
    Inline(Box<Held>),
    Secret(ObjectKey),
    RouterDefault,
    /// A passthrough Route for which no Secret is known.
    Pod,
}

/// A pair, as far as it can be read.
#[derive(Clone)]
pub struct Held {
    pub leaf: Option<Presented>,
    pub key_matches: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, serde::Serialize)]
pub enum TlsFault {
    #[strum(to_string = "expired")]
    Expired,
    #[strum(to_string = "not yet valid")]
    NotYetValid,
    #[strum(to_string = "wrong host")]
    WrongHost,
    #[strum(to_string = "key mismatch")]
    KeyMismatch,
    #[strum(to_string = "self-signed")]
    SelfSigned,
    #[strum(to_string = "unreadable")]
    Unreadable,
    #[strum(to_string = "Secret missing")]
    SecretMissing,
    #[strum(to_string = "refused by the router")]
    RefusedByRouter,
}

impl Held {
    pub fn of(chain: &str, key: &str) -> Self {
        let mut leaf = pem::certificates(chain).and_then(|chain| pem::presented(&chain[0]));
        leaf.iter_mut().for_each(|leaf| leaf.certificate.ari_id = None);
        Self { leaf, key_matches: pem::inspect(chain, key, KeyCheck::PublicKeysOnly).is_ok() }
    }

    pub fn in_secret(secret: &Manifest) -> Self {
        let [chain, key] =
            [secret::CERTIFICATE, secret::KEY].map(|field| secret.secret_text(field).unwrap_or_default());
        Self::of(&chain, &key)
    }

    pub fn faults(&self, hosts: &Names, now: Time) -> Vec<TlsFault> {
        let Some(Presented { certificate, .. }) = &self.leaf else { return vec![TlsFault::Unreadable] };
        let faults = [
            (TlsFault::Expired, certificate.not_after <= now),
            (TlsFault::NotYetValid, now + hours(1) < certificate.not_before),
            (TlsFault::WrongHost, !certificate.names.cover(hosts)),
            (TlsFault::KeyMismatch, !self.key_matches),
            (TlsFault::SelfSigned, certificate.self_signed),
        ];
        faults.into_iter().filter_map(|(fault, holds)| holds.then_some(fault)).collect()
    }
}

/// The certificates that an object serves. Empty if it has no TLS.
pub fn uses(kind: TargetKind, manifest: &Manifest) -> Vec<TlsUse> {
    let (key, spec) = (manifest.key(Kind::Target(kind)), &manifest.spec);
    let names =
        |hosts: Vec<&str>| Names::new(hosts.into_iter().take(MAX_NAMES).filter_map(|host| normal_host(host).ok()));
    let in_secret = |hosts, namespace: Option<&str>, name: &str| {
        let secret = ObjectKey::new(Kind::TlsSecret, namespace.unwrap_or(&key.namespace), name);
        let is_named = is_object_name(name) && is_dns_label(&secret.namespace);
        TlsUse {
            hosts: names(hosts),
            source: if is_named { TlsPlace::Secret(secret) } else { TlsPlace::RouterDefault },
            is_refused: false,
        }
    };
    match kind {
        TargetKind::Route if spec["tls"].is_object() => {
            let is_refused = admission::read(manifest, &[]).refusal().is_some();
            vec![TlsUse {
                hosts: names(admission::hosts(manifest, &[])),
                source: route_source(&key, manifest),
                is_refused,
            }]
        }
        TargetKind::Ingress => {
            let entries = items(&spec["tls"]).iter().take(MAX_NAMES);
            entries
                .map(|entry| {
                    in_secret(items(&entry["hosts"]).iter().map(text).collect(), None, text(&entry["secretName"]))
                })
                .collect()
        }
        TargetKind::Gateway => {
            let listeners = items(&spec["listeners"])
                .iter()
                .flat_map(|it| items(&it["tls"]["certificateRefs"]).iter().map(move |secret| (it, secret)));
            listeners
                .take(MAX_NAMES)
                .map(|(listener, secret)| {
                    in_secret(vec![text(&listener["hostname"])], secret["namespace"].as_str(), text(&secret["name"]))
                })
                .collect()
        }
        _ => Vec::new(),
    }
}

fn route_source(key: &ObjectKey, route: &Manifest) -> TlsPlace {
    let tls = &route.spec["tls"];
    let in_secret = |name: &str| is_object_name(name).then(|| TlsPlace::Secret(key.secret_beside(name)));
    if tls["termination"] == "passthrough" {
        let named = annotations::object_name(route, SECRET_NAME).ok().flatten();
        let is_managed = route.annotation(STATUS).is_some();
        return in_secret(named.as_deref().unwrap_or(&key.name)).filter(|_| is_managed).unwrap_or(TlsPlace::Pod);
    }
    match text(&tls["certificate"]) {
        "" => in_secret(text(&tls["externalCertificate"]["name"])).unwrap_or(TlsPlace::RouterDefault),
        chain => TlsPlace::Inline(Box::new(Held::of(chain, super::targets::key_text(tls)))),
    }
}

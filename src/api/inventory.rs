//! Where each object with TLS gets its certificate, and what is wrong with that, whether or not we manage it.

use strum::Display;

use super::admission::Routers;
use super::annotations::{SECRET_NAME, STATUS};
use super::manifest::{Manifest, items, text};
use super::pem::{self, KeyCheck};
use super::resource::is_object_name;
use super::{admission, annotations, secret};
use crate::model::{
    Kind, MAX_NAMES, Names, ObjectKey, Presented, TargetKind, Time, hours, is_dns_label, normal_host, wildcard_over,
};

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
    /// Whether its chain leads to a trusted root. None until that has been checked.
    pub is_trusted: Option<bool>,
    pub chain: String,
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
    #[strum(to_string = "not trusted")]
    Untrusted,
    #[strum(to_string = "unreadable")]
    Unreadable,
    #[strum(to_string = "Secret missing")]
    SecretMissing,
    #[strum(to_string = "refused by the router")]
    RefusedByRouter,
}

impl Held {
    pub fn of(chain: &str, key: &str) -> Self {
        let leaf = pem::certificates(chain).and_then(|chain| {
            let mut leaf = pem::presented(&chain[0])?;
            (leaf.certificate.ari_id, leaf.certificate.not_after) = (None, pem::expiry_of(&chain));
            Some(leaf)
        });
        let key_matches = pem::inspect(chain, key, KeyCheck::PublicKeysOnly).is_ok();
        Self { leaf, key_matches, is_trusted: None, chain: chain.to_owned() }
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
            (
                TlsFault::Untrusted,
                self.is_trusted == Some(false) && !certificate.self_signed && now < certificate.not_after,
            ),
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
            let is_refused = admission::read(manifest, &Routers::default()).refusal().is_some();
            let hosts = names(admission::hosts(manifest, &Routers::default()));
            let wildcards = hosts.iter().filter_map(|host| wildcard_over(host));
            vec![TlsUse {
                hosts: if spec["wildcardPolicy"] == "Subdomain" { Names::new(wildcards) } else { hosts.clone() },
                source: route_source(&key, manifest),
                is_refused,
            }]
        }
        TargetKind::Ingress => {
            let entries = items(&spec["tls"]).iter().take(MAX_NAMES);
            entries.map(|entry| in_secret(texts(&entry["hosts"]), None, text(&entry["secretName"]))).collect()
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
        TargetKind::AcmeCertificate => vec![in_secret(texts(&spec["dnsNames"]), None, text(&spec["secretName"]))],
        TargetKind::IngressController => {
            let (wildcard, generated) =
                (format!("*.{}", text(&manifest.status["domain"])), format!("router-certs-{}", key.name));
            let name = spec["defaultCertificate"]["name"].as_str().unwrap_or(&generated);
            vec![in_secret(vec![&wildcard], Some("openshift-ingress"), name)]
        }
        TargetKind::APIServer => {
            let entries = items(&spec["servingCerts"]["namedCertificates"]).iter().take(MAX_NAMES);
            entries
                .map(|it| {
                    in_secret(texts(&it["names"]), Some("openshift-config"), text(&it["servingCertificate"]["name"]))
                })
                .collect()
        }
        TargetKind::IngressConfig => {
            let entries = items(&spec["componentRoutes"]).iter().take(MAX_NAMES);
            entries
                .map(|it| {
                    in_secret(
                        vec![text(&it["hostname"])],
                        Some("openshift-config"),
                        text(&it["servingCertKeyPairSecret"]["name"]),
                    )
                })
                .collect()
        }
        TargetKind::Route => Vec::new(),
    }
}

fn texts(list: &serde_json::Value) -> Vec<&str> {
    items(list).iter().map(text).collect()
}

/// The controller that keeps the object's certificates, as far as the object shows.
pub fn manager_of(kind: TargetKind, manifest: &Manifest) -> Option<&'static str> {
    let asks = kind == TargetKind::AcmeCertificate || annotations::is_true(manifest, annotations::TLS_ACME);
    match manifest.annotation(STATUS) {
        _ if super::targets::cert_manager_annotation(kind, manifest).is_some() => Some("cert-manager"),
        Some(status) if !status.contains("install") => Some("openshift-acme"),
        Some(_) => Some(OURS),
        None => asks.then_some(OURS),
    }
}

pub const OURS: &str = "route-acme";

/// The tool that writes the Secret, by the marks that it has left.
pub fn manager_of_secret(secret: &Manifest) -> Option<String> {
    super::secret_marks::writer_of_content(secret, None)
        .or_else(|| super::secret_marks::deployer(secret))
        .map(str::to_owned)
}

fn route_source(key: &ObjectKey, route: &Manifest) -> TlsPlace {
    let tls = &route.spec["tls"];
    let in_secret = |name: &str| is_object_name(name).then(|| TlsPlace::Secret(key.secret_beside(name)));
    if text(&tls["termination"]).eq_ignore_ascii_case("passthrough") {
        let named = annotations::object_name(route, SECRET_NAME).ok().flatten();
        let is_managed = route.annotation(STATUS).is_some() || annotations::is_true(route, annotations::TLS_ACME);
        return in_secret(named.as_deref().unwrap_or(&key.name)).filter(|_| is_managed).unwrap_or(TlsPlace::Pod);
    }
    match text(&tls["certificate"]) {
        "" => in_secret(text(&tls["externalCertificate"]["name"])).unwrap_or(TlsPlace::RouterDefault),
        chain => {
            let chain = format!("{chain}\n{}", text(&tls["caCertificate"]));
            let whole = Some(&*chain).filter(|whole| pem::certificates(whole).is_some());
            TlsPlace::Inline(Box::new(Held::of(
                whole.unwrap_or(text(&tls["certificate"])),
                super::targets::key_text(tls),
            )))
        }
    }
}

//! Writes to the model cluster, as the checker of the promises is told them.

use lab::promises::{self, Actor, Fact, KeyPair, ObjectId, Temporary, Tls};
use route_acme::api::resource_of;
use route_acme::model::*;

use super::cas::{is_trusted, issuer_of};
use super::objects::{Body, TargetTls};

pub fn object_id(key: &ObjectKey) -> ObjectId {
    ObjectId::new(resource_of(key.kind).plural, &key.namespace, &key.name)
}

fn key_pair(certificate: &Certificate) -> KeyPair {
    KeyPair {
        serial: certificate.serial.clone(),
        names: certificate.names.to_vec(),
        not_before: certificate.not_before.unix_seconds(),
        not_after: certificate.not_after.unix_seconds(),
        chain_parses: true,
        key_matches: true,
        ca: issuer_of(certificate).to_owned(),
        trusted: is_trusted(certificate),
    }
}

pub fn issuer_edited(by: &Actor, key: &ObjectKey) -> Option<Fact> {
    let namespace = (key.kind == Kind::ACME_ISSUER).then(|| key.namespace.to_string());
    (matches!(key.kind, Kind::Issuer(_)) && !by.is_controller()).then_some(Fact::IssuerEdited { namespace })
}

pub fn written(by: Actor, key: &ObjectKey, body: &Body) -> Option<Fact> {
    let id = object_id(key);
    Some(match body {
        Body::Target(target) => {
            let tls = (target.tls != TargetTls::Absent).then(|| Tls {
                inline: target.tls.inline().map(key_pair),
                external: target.tls.external().map(ToString::to_string),
                ..Tls::edge_redirect()
            });
            let Settings { issuer, key_algorithm, profile, schedule, renew, revoke, revoke_after_replacing, .. } =
                &target.settings;
            let secret = match (target.delivery, target.tls.external()) {
                (_, Some(name)) => Some(key.secret_beside(name)),
                (Delivery::Inline, None) => target.wants_copy.then(|| target.secret(key)),
                (Delivery::External, None) => None,
                _ => Some(target.secret(key)),
            };
            let target = promises::Target {
                secrets: secret.iter().map(|secret| (object_id(secret), target.hosts.clone())).collect(),
                refused: target.admission.refused_for_tls(),
                is_for_cluster: target.delivery.is_for_cluster(),
                names_an_issuer: issuer.is_some(),
                replaces: target.settings.replace,
                requests: promises::Requests {
                    renew: renew.map(|time| time.since(Time::default()).as_millis() as i64),
                    revoke: [&revoke[..], revoke_after_replacing].concat(),
                },
                managed: target.managed,
                hosts: target.hosts.clone(),
                tls,
                status: target.status.as_ref().map(|status| format!("{:?} {}", status.reason, status.digest())),
                settings: format!("{:?}", (issuer, key_algorithm, profile, schedule)),
                renews_early: target.settings.renew_before.is_some(),
                rest: String::new(),
            };
            Fact::TargetWritten { by, id, target }
        }
        Body::Exposer(plan) => {
            let temporary = Temporary::Exposer { host: plan.host.clone(), path: plan.path.clone(), has_key: false };
            Fact::TemporaryWritten { by, id, temporary }
        }
        Body::PredecessorsExposer(host, _) => {
            let temporary = Temporary::Exposer { host: host.clone(), path: challenge_path("old"), has_key: false };
            Fact::TemporaryWritten { by: Actor::Predecessor, id, temporary }
        }
        Body::Backend => Fact::TemporaryWritten { by, id, temporary: Temporary::Backend },
        Body::Secret(secret) if secret.is_backup() => return None,
        Body::Secret(secret) => Fact::SecretWritten { by, id, key_pair: key_pair(secret.certificate.as_ref()?) },
        Body::Record(secret) => {
            let record = promises::Record {
                namespace: secret.record.namespace.to_string(),
                names: secret.record.names.to_vec(),
                order: secret.record.order.as_ref().map(|order| order.url.clone()),
                next_key: secret.next_key.map(|key| key.to_string()),
                kind: format!(
                    "{:?}",
                    (secret.record.next_key, secret.record.order.as_ref().map(|order| &order.profile))
                ),
                current: secret.record.current.as_ref().map(|current| promises::Current {
                    key_pair: key_pair(&current.certificate),
                    order: current.order_url.as_deref().map(str::to_owned),
                }),
            };
            Fact::RecordWritten { by, id, record }
        }
        Body::Issuer(_) | Body::PredecessorLock(_) | Body::Grant(_) => return issuer_edited(&by, key),
    })
}

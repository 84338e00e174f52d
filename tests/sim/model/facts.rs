//! Writes to the model cluster, as the checker of the promises is told them.

use lab::promises::{self, Actor, Fact, KeyPair, ObjectId, Temporary, Tls};
use route_acme::api::resource_of;
use route_acme::model::*;

use super::objects::{Body, TargetTls};

pub fn object_id(key: &ObjectKey) -> ObjectId {
    ObjectId::new(resource_of(key.role).plural, &key.namespace, &key.name)
}

fn key_pair(certificate: &Certificate) -> KeyPair {
    let (serial, names, not_after) =
        (certificate.serial.clone(), certificate.names.to_vec(), certificate.not_after.unix_seconds());
    KeyPair { serial, names, not_after, chain_parses: true, key_matches: true }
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
            let target = promises::Target {
                managed: target.managed,
                hosts: target.hosts.clone(),
                tls,
                status: target.status.as_ref().map(|status| status.essence().to_string()),
                settings: format!("{:?}", target.settings),
                renews_early: target.settings.renew_before.is_some(),
                rest: String::new(),
            };
            Fact::TargetWritten { by, id, target }
        }
        Body::Exposer(plan) => {
            let temporary = Temporary::Exposer { host: plan.host.clone(), path: plan.path.clone(), has_key: false };
            Fact::TemporaryWritten { by, id, temporary }
        }
        Body::PredecessorsExposer(host) => {
            let temporary = Temporary::Exposer { host: host.clone(), path: challenge_path("old"), has_key: false };
            Fact::TemporaryWritten { by: Actor::Predecessor, id, temporary }
        }
        Body::Backend => Fact::TemporaryWritten { by, id, temporary: Temporary::Backend },
        Body::Secret(secret) if secret.manager == SecretManager::Backup => return None,
        Body::Secret(secret) => Fact::SecretWritten { by, id, key_pair: key_pair(secret.certificate.as_ref()?) },
        Body::Record(secret) => {
            let record = promises::Record {
                namespace: secret.record.namespace.to_string(),
                names: secret.record.names.to_vec(),
                order: secret.record.order.as_ref().map(|order| order.url.clone()),
                next_key: secret.next_key.map(|key| key.to_string()),
            };
            Fact::RecordWritten { by, id, record }
        }
        Body::Issuer(_) | Body::PredecessorLock(_) => return None,
    })
}

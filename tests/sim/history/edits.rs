//! What users do to Routes and Ingresses in a random history.

use route_acme::model::*;

use super::issuers::Issuers;
use super::{ATTACKER, HOSTS, any_object};
use crate::model::{Body, TargetTls, World, host_owner};

pub const PROFILE: &str = "tlsserver";
const INGRESS_HOSTS: [&[&str]; 3] =
    [&["a.shop.test", "c.shop.test"], &["*.dns.shop.test", "dns.shop.test"], &["b.shop.test", "x.dns.shop.test"]];

/// A Route with any kind of delivery, or an Ingress where the cluster has no Routes.
pub fn add_target(world: &mut World, namespace: &str, host: &str) {
    use Delivery::{External, Inline, OwnSecret};
    let name = format!("target{}", world.cluster.version);
    let (delivery, wants_copy) = (*world.rng.choice(&[Inline, Inline, External, OwnSecret]).unwrap(), world.chance(20));
    let key = if world.cluster.without_routes {
        world.add_ingress(namespace, &name, &[host])
    } else {
        world
            .add_route_with(namespace, &name, host, |route| (route.delivery, route.wants_copy) = (delivery, wants_copy))
    };
    world.note(|| format!("user adds {key} for {host}, with delivery {delivery:?}"));
}

/// A bought pair of any age, which a router may refuse, or one from a throw-away CA.
fn foreign_pair(world: &mut World, host: &str) -> Certificate {
    let age = *world.rng.choice(&[Duration::ZERO, days(10), days(70), days(100)]).unwrap();
    let pair = if world.chance(35) { world.throw_away_certificate(host) } else { world.foreign_certificate(host, age) };
    if world.chance(20) {
        world.cluster.router.weak_certificates.insert(pair.serial.clone());
    }
    pair
}

/// A second Route on a host, which brings its own pair: inline, or by `externalCertificate`.
fn add_route_with_pair(world: &mut World, namespace: &str, host: &str) {
    let (name, pair) = (format!("target{}", world.cluster.version), foreign_pair(world, host));
    let (mut tls, mut delivery) = (TargetTls::Inline(pair.clone()), Delivery::Inline);
    if world.chance(40) {
        let secret = ObjectKey::new(Kind::TlsSecret, namespace, &*name);
        world.put_secret(&secret, SecretManager::Nobody, &pair);
        world.cluster.router.readable_secrets.insert(world.cluster.objects[&secret].preconditions.uid.clone());
        (tls, delivery) = (TargetTls::External(secret.name), Delivery::External);
    }
    let key = world.add_route_with(namespace, &name, host, |route| (route.tls, route.delivery) = (tls, delivery));
    world.note(|| format!("user adds {key} for {host}, with delivery {delivery:?} and the pair {}", pair.serial));
}

pub fn edit_a_target(world: &mut World, issuers: &mut Issuers) {
    let (action, host) = (world.rng.u8(0..21), *world.rng.choice(&HOSTS).unwrap());
    let Some(key) = any_object(world, |body| matches!(body, Body::Target(_))).filter(|_| action > 3) else {
        return match action {
            0 => add_target(world, ATTACKER, host),
            1 => {
                let hosts = *world.rng.choice(&INGRESS_HOSTS).unwrap();
                let (kind, hosts) = match world.rng.u8(0..6) {
                    0 => (TargetKind::Gateway, hosts),
                    1 => (TargetKind::AcmeCertificate, &["db.dns.shop.test"][..]),
                    _ => (TargetKind::Ingress, hosts),
                };
                let key = world.add_target(kind, &format!("target{}", world.cluster.version), hosts);
                world.note(|| format!("user adds {key} for {hosts:?}"));
            }
            _ => add_target(world, host_owner(host), host),
        };
    };
    let mut target = world.cluster.target(&key).unwrap().clone();
    let what = match action {
        4 => {
            world.note(|| format!("user deletes {key}"));
            return world.delete(&key);
        }
        5 => {
            world.delete(&key);
            (target.tls, target.status) = (TargetTls::Absent, None);
            "deletes and makes again"
        }
        6 | 7 => {
            target.managed = !target.managed;
            "toggles the annotation of"
        }
        8 => {
            (target.tls, target.status) = (TargetTls::Absent, None);
            "wipes spec.tls and the status of"
        }
        9 if key.kind == Kind::ROUTE && host_owner(host) == &*key.namespace => {
            target.hosts = vec![host.to_owned()];
            "changes the host of"
        }
        10 if world.chance(30) => {
            target.settings.schedule.pause = Some(PauseEnd::At(world.now + world.up_to(minutes(10))));
            "pauses"
        }
        9 | 10 => {
            target.settings.renew = Some(world.now);
            "asks for a renewal of"
        }
        11 if world.rng.bool() => {
            target.settings.key_algorithm = Some(KeyAlgorithm::Rsa2048);
            "changes the key algorithm of"
        }
        11 => {
            target.settings.profile = Some(PROFILE.to_owned());
            "changes the profile of"
        }
        12 => {
            target.settings.issuer = world.chance(80).then(|| issuers.any_shared_name(world));
            "names an issuer, or none, for"
        }
        13 | 14 => {
            // Anyone can read a serial number, so it need not be that of the target's own certificate.
            let on_its_hosts = world.cluster.targets().filter(|(_, other)| other.hosts == target.hosts);
            let served: Vec<_> = on_its_hosts.filter_map(|(other, _)| world.cluster.served(other).cloned()).collect();
            let annotation = if world.chance(70) {
                &mut target.settings.revoke
            } else {
                &mut target.settings.revoke_after_replacing
            };
            *annotation = Vec::from_iter(world.rng.choice(served).map(|certificate| certificate.serial));
            "asks for a revocation on"
        }
        15..20 if key.kind != Kind::ROUTE || host_owner(&target.hosts[0]) != &*key.namespace => return,
        15 | 16 if target.delivery == Delivery::Inline => {
            target.tls = TargetTls::Inline(foreign_pair(world, &target.hosts[0]));
            "pastes a pair into"
        }
        15 | 16 => {
            let pair = foreign_pair(world, &target.hosts[0]);
            world.note(|| format!("user puts a pair into the Secret of {key}"));
            return world.put_secret(&target.secret(&key), SecretManager::Nobody, &pair);
        }
        17..20 => return add_route_with_pair(world, &key.namespace, &target.hosts[0]),
        _ => {
            world.delete_namespace(&key.namespace);
            (target.tls, target.status) = (TargetTls::Absent, None);
            "deletes and makes again the namespace of"
        }
    };
    world.note(|| format!("user {what} {key}"));
    world.put(&key, Body::Target(Box::new(target)));
}

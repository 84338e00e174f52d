//! What goes wrong in a random history, and its fixing.

use route_acme::model::*;

use super::issuers::CAS;
use super::{HOSTS, any_object};
use crate::model::{Body, FaultRates, Interference, LIVE, WRITES, Webhook, World};

pub fn inject(world: &mut World) {
    let (replica, host) = (world.rng.usize(0..2), *world.rng.choice(&HOSTS).unwrap());
    let ca = if world.chance(70) { LIVE } else { world.rng.choice(CAS).unwrap() };
    let what = match world.rng.u8(0..17) {
        0 | 1 => return world.restart(replica),
        2 => {
            world.set_leading(1 - replica, false);
            return world.set_leading(replica, true);
        }
        // The old leader does not know yet that it has been replaced.
        3 => return world.set_leading(replica, true),
        4 => {
            let kind = *world.rng.choice(&[Kind::ROUTE, Kind::Record]).unwrap();
            world.relist(replica, kind);
            "a watch expires"
        }
        5 => {
            world.cas[ca].down ^= true;
            "a CA goes down or comes back"
        }
        6 => {
            world.cluster.down ^= true;
            "the API server goes down or comes back"
        }
        7 => {
            _ = world.network.unresolvable.remove(host) || world.network.unresolvable.insert(host.to_owned());
            "a name leaves DNS or comes back"
        }
        8 => {
            world.replicas[replica].skew = world.up_to(minutes(10));
            world.tell(replica, Input::ClockJumped);
            "a clock jumps"
        }
        9 => {
            world.cas[ca].limited_until = world.now + world.up_to(minutes(10));
            "a CA limits new orders"
        }
        10 => {
            world.cas[ca].throttled_until = world.now + world.up_to(minutes(10));
            world.cas[ca].throttles_with_bare_429 = world.rng.bool();
            "a CA limits requests about orders"
        }
        11 => {
            // A window that has passed when the certificate is fetched is not obeyed, since that could loop.
            let fetched: Vec<_> =
                world.cluster.records().filter_map(|(_, secret)| secret.certificate.clone()).collect();
            let Some(certificate) = world.rng.choice(fetched) else { return };
            let Some(ca) = world.cas.that_issued(&certificate).map(str::to_owned) else { return };
            world.cas[&ca].pull_window_forward(&certificate, world.now);
            "a CA pulls a renewal window forward"
        }
        12 => {
            let (what, matches) = *world.rng.choice(&WRITES).unwrap();
            let action =
                *world.rng.choice(&[Interference::Refuses, Interference::Fails, Interference::Conflicts]).unwrap();
            world.cluster.webhook = world.cluster.webhook.is_none().then_some(Webhook { matches, action });
            return world.note(|| format!("a webhook goes, or one comes that {action:?} {what}"));
        }
        13 => {
            world.lose_api(replica, Kind::ROUTE);
            world.run_for(seconds(1));
            world.relist(replica, Kind::ROUTE);
            "the Route API was missing for a second"
        }
        14 => {
            world.cas[LIVE].sends_bad_chains ^= true;
            "the live CA begins or ends to send a wrong intermediate"
        }
        _ => {
            let is_ours = |body: &Body| match body {
                Body::Secret(secret) => secret.manager == SecretManager::Us,
                body => matches!(body, Body::Exposer(_) | Body::Backend),
            };
            let Some(key) = any_object(world, is_ours) else { return };
            world.delete(&key);
            return world.note(|| format!("someone deletes {} {key}", key.kind));
        }
    };
    world.note(|| what.to_owned());
}

/// The CAs, the issuers and DNS may still be broken after it.
pub fn mend_the_cluster(world: &mut World) {
    world.note(|| "the cluster's faults stop".to_owned());
    (world.faults, world.cluster.down, world.cluster.webhook) = (FaultRates::default(), false, None);
    world.set_leading(1, false);
    world.set_leading(0, true);
}

/// A self check that can reach nothing must not keep a certificate away, so that fault may stay.
pub fn mend_the_rest(world: &mut World) {
    world.note(|| "every cause is fixed".to_owned());
    world.cas.iter_mut().for_each(|ca| (ca.down, ca.sends_bad_chains) = (false, false));
    world.network.unreachable &= world.rng.bool();
    world.network.unresolvable.clear();
}

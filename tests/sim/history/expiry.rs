//! Promise 9: nothing expires unannounced, and nothing expires while we may order and write.

use route_acme::model::*;

use super::issuers::{CAS, Issuers};
use super::{HOSTS, any_object, faults};
use crate::model::{Body, Interference, WRITES, Webhook, World};

/// Each annotated object whose certificate is in the last sixth of its life has been warned, and its gauges fire the
/// shipped alert.
pub fn is_announced(world: &mut World) {
    let since = world.now;
    let unannounced = |world: &World| {
        let hosts = world.replicas[0].engine.gauges(world.now).hosts;
        world.cluster.targets().filter(|(_, target)| target.managed).find_map(|(key, target)| {
            let held = world.cluster.served(key).filter(|held| !held.self_signed && held.expiring_from() < since)?;
            let host = target.hosts.iter().find(|host| held.names.cover_name(host))?;
            let in_status = world.status(key).warnings.iter().any(|warning| warning.reason == Some(Reason::Expiring));
            let is_alerted = hosts.iter().filter(|gauge| gauge.host == *host).any(|gauge| {
                gauge.expiry.is_some_and(|time| time <= held.not_after)
                    && gauge.renewal.is_some_and(|time| time < world.now)
            });
            let is_warned = in_status || world.has_event(key, Reason::Expiring);
            (!is_warned || !is_alerted)
                .then(|| format!("{key} expires at {}; warned: {is_warned}, alerted: {is_alerted}", held.not_after))
        })
    };
    if !world.run_until(minutes(10), |world| unannounced(world).is_none()) {
        let what = unannounced(world).unwrap_or_default();
        world.violate(what);
    }
}

/// Lets the time pass until the first certificate is about to enter its last sixth, with a fault that lasts or with none.
pub fn outlast(world: &mut World, issuers: &mut Issuers) {
    let held = |world: &World| -> Vec<_> {
        let managed = world.cluster.targets().filter(|(_, target)| target.managed);
        managed.filter_map(|(key, _)| Some((key.clone(), world.cluster.served(key)?.expiring_from()))).collect()
    };
    let Some(first) = held(world).into_iter().map(|(_, time)| time).min() else { return };
    world.set_leading(0, false);
    let has_fault = world.chance(80);
    if has_fault {
        add_lasting_fault(world, issuers);
    }
    world.now = world.now.max(first - minutes(2));
    world.events.clear();
    world.restart(0);
    world.set_leading(0, true);
    world.run_for(minutes(3));
    is_announced(world);
    if !has_fault {
        held(world).iter().for_each(|(key, _)| super::checks::follow_advice(world, key));
        let is_renewed = |world: &World| held(world).iter().all(|(_, expiring_from)| *expiring_from > first);
        if !world.run_until(hours(1), is_renewed) {
            world.violate("nothing is in the way, and yet a certificate is not renewed".into());
        }
    }
    faults::mend_the_cluster(world);
}

fn add_lasting_fault(world: &mut World, issuers: &mut Issuers) {
    let target = any_object(world, |body| matches!(body, Body::Target(target) if target.managed));
    match (world.rng.u8(0..8), target) {
        (0, _) => CAS.iter().for_each(|ca| world.cas[ca].down = true),
        (1, _) => world.network.unresolvable.extend(HOSTS.map(str::to_owned)),
        (2, _) => {
            world.cluster.keys(|_, body| matches!(body, Body::Issuer(_))).iter().for_each(|key| world.delete(key))
        }
        (3, _) => issuers.change_one(world),
        (4, _) => world.cas.iter_mut().for_each(|ca| ca.sends_bad_chains = true),
        (5, Some(key)) => world.edit(&key, |target| target.settings.schedule.pause = Some(PauseEnd::Never)),
        (6, Some(key)) => world.edit(&key, |target| target.settings.issuer = Some("missing".to_owned())),
        _ => {
            let (what, matches) = *world.rng.choice(&WRITES).unwrap();
            world.cluster.webhook = Some(Webhook { matches, action: Interference::Refuses });
            world.note(|| format!("a policy refuses {what} for good"));
        }
    }
}

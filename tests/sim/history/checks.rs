//! What must be true at the end of a random history, beyond what the checker holds at every step.

use route_acme::model::*;

use super::{ATTACKER, any_object};
use crate::model::{Body, NewIssuer, World, is_trusted};

fn without_certificate(world: &World) -> Vec<ObjectKey> {
    let lacking = world.cluster.targets().filter(|(key, target)| target.managed && !world.has_good_certificate(key));
    lacking.map(|(key, _)| key.clone()).collect()
}

/// Whatever state a target has come to, the controller works or waits with a deadline, and says why.
pub fn never_silent(world: &mut World) {
    // OpenShift deletes the Routes of an Ingress whose Secret is missing.
    let lacks_secret = |world: &World| {
        let mut ingresses = world.cluster.targets().filter(|(key, target)| key.kind == Kind::INGRESS && target.managed);
        !world.cluster.without_routes && ingresses.any(|(key, it)| world.cluster.secret(&it.secret(key)).is_none())
    };
    if !world.run_until(minutes(2), |world| !lacks_secret(world)) {
        world.violate("an Ingress has no Secret, not even a placeholder".into());
    }
    for key in without_certificate(world) {
        let explained = |world: &World| {
            let status = world.status(&key);
            // The others are tried again within seconds, or at most a minute.
            let is_long_wait = matches!(
                status.reason,
                Some(Reason::CAUnavailable | Reason::RateLimited | Reason::ValidationFailed | Reason::OrderRejected)
            );
            // Let's Encrypt's limit on certificates for the same names makes room for one every 34 hours.
            let longest = hours(if status.message.contains("were issued within a week") { 35 } else { 25 });
            let has_deadline = !is_long_wait || status.next_attempt_at.is_some_and(|time| time < world.now + longest);
            let told = status.reason.is_some_and(|reason| !reason.is_warning() || world.has_event(&key, reason));
            world.has_good_certificate(&key)
                || (status.state.is_some_and(|state| state != State::Ready)
                    && !status.message.is_empty()
                    && told
                    && has_deadline)
        };
        if !world.run_until(seconds(40), explained) {
            world.violate(format!("{key} has no certificate, and is not told why or until when"));
        }
    }
}

/// Once every cause is fixed, each target gets its certificate and the controller comes to rest.
pub fn convergence(world: &mut World) {
    world.run_for(minutes(3));
    // An attacker's targets try for ever, and would never let things rest.
    world
        .cluster
        .keys(|key, body| *key.namespace == *ATTACKER && matches!(body, Body::Target(_)))
        .iter()
        .for_each(|key| world.delete(key));
    // After five certificates in a week, the next one waits 34 hours.
    let end = world.now + hours(35);
    while let (Some(key), None) = (without_certificate(world).pop(), &world.violation) {
        if world.now > end {
            return world.violate(format!("{key} never got its certificate: {}", world.status(&key).message));
        }
        follow_advice(world, &key);
        world.run_for(minutes(5));
    }
    // Someone else's Secret may hold a good pair, and still keep it from being renewed.
    for key in world.cluster.keys(|_, body| matches!(body, Body::Target(target) if target.managed)) {
        if matches!(world.status(&key).reason, Some(Reason::Conflict | Reason::NotServed)) {
            follow_advice(world, &key);
        }
    }
    world.run_for(hours(40));
    let writes = world.writes();
    world.restart(0);
    world.run_for(hours(1));
    let temporary = any_object(world, |body| matches!(body, Body::Exposer(_) | Body::Backend));
    if let Some(left) = temporary.map(|key| key.to_string()).or(world.network.txt.first().cloned()) {
        world.violate(format!("{left} is left behind"));
    } else if world.writes() > writes && !withholds_a_pair(world) {
        world.violate("it writes although all is in order".into());
    } else if let Some(fault) = unsound_certificate(world).or_else(|| unready_issuer(world)) {
        world.violate(fault);
    }
}

/// These causes are the user's own choices, which no mending of faults undoes.
pub fn follow_advice(world: &mut World, key: &ObjectKey) {
    let status = world.status(key);
    let message = status.warnings.iter().fold(status.message.clone(), |all, warning| all + &warning.text);
    if message.contains("route-acme did not make it") {
        world.edit(key, |target| target.settings.replace = true);
    } else if message.contains("Only staging issuers are left") || message.contains("is less trusted") {
        world.apply_issuer(&NewIssuer::named("production").priority(-9));
        for beside in world.cluster.keys(|at, body| at.namespace == key.namespace && matches!(body, Body::Target(_))) {
            world.edit(&beside, |target| target.settings.issuer = Some("production".to_owned()));
        }
    }
}

/// Such a certificate is ordered again, with back-off.
fn withholds_a_pair(world: &World) -> bool {
    world.cluster.records().filter_map(|(_, secret)| secret.certificate.as_ref()).any(|pair| {
        let mut served = world.cluster.targets().filter_map(|(key, _)| world.cluster.served(key));
        !is_trusted(pair) && served.any(|served| served.names == pair.names && is_trusted(served))
    })
}

fn unsound_certificate(world: &World) -> Option<String> {
    world.cluster.targets().filter(|(_, target)| target.managed).find_map(|(key, _)| {
        let Some(served) = world.cluster.served(key) else { return Some(format!("{key} lost its certificate")) };
        let advice = world.cas[world.cas.that_issued(served)?].advice(served.ari_id.as_deref()?);
        if world.cas.is_revoked(served) {
            Some(format!("{key} serves the revoked certificate {}", served.serial))
        } else {
            // With its record, a deleted namespace takes along the knowledge of which CA to ask.
            let mut currents = world.cluster.records().flat_map(|(_, secret)| &secret.record.current);
            let knows_ca = currents.any(|current| {
                *current.certificate == *served && current.provenance.as_ref().is_none_or(|it| it.ca.is_some())
            });
            let is_overdue = knows_ca && advice.window.is_some_and(|window| window.end < world.now);
            is_overdue.then(|| format!("{key} serves {}, whose renewal window has passed", served.serial))
        }
    })
}

fn unready_issuer(world: &World) -> Option<String> {
    let keys = world.cluster.keys(|_, body| matches!(body, Body::Issuer(issuer) if issuer.has_status()));
    let is_ready = |issuer: &Issuer| {
        issuer.condition.as_ref().is_some_and(|condition| condition.ready && condition.generation == issuer.generation)
    };
    let unready = keys.into_iter().find(|key| !world.cluster.issuer(key).is_some_and(is_ready))?;
    Some(format!("issuer {unready} does not say that it is ready"))
}

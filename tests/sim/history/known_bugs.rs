//! What an operator would do by hand about each bug in `scenarios/known_bugs.rs`, so that a history can go on
//! to its other checks. Each function goes when its bug is fixed.

use route_acme::model::*;

use crate::model::{Body, World};

pub fn grant_secrets_that_the_router_cannot_read(world: &mut World) {
    let cluster = &world.cluster;
    let linked = cluster.targets().filter_map(|(key, target)| Some(key.secret_beside(target.tls.external()?)));
    let uids: Vec<_> =
        linked.filter_map(|secret| Some(cluster.objects.get(&secret)?.preconditions.uid.clone())).collect();
    world.cluster.router.readable_secrets.extend(uids);
}

pub fn ask_again_for_revocations_that_were_not_recorded(world: &mut World) {
    let recorded = world.cluster.records().filter_map(|(_, secret)| secret.record.current.as_ref());
    let unrecorded: Vec<_> = recorded
        .filter(|current| !current.revoked && world.cas.is_revoked(&current.certificate))
        .map(|current| current.certificate.clone())
        .collect();
    for certificate in unrecorded {
        for key in world.cluster.keys(|key, _| world.cluster.served(key) == Some(&*certificate)) {
            world.ask_for_revocation(&key, &certificate);
        }
    }
}

pub fn renew_where_the_wrong_account_revokes(world: &mut World) {
    let asking = world.cluster.keys(|_, body| matches!(body, Body::Target(target) if target.settings.revoke.is_some()));
    for key in asking {
        if world.status(&key).message.contains("belongs to another account") {
            world.edit(&key, |target| target.settings.revoke = None);
            world.ask_for_renewal(&key);
            world.run_for(hours(40));
        }
    }
}

pub fn restart_if_an_issuer_reports_a_past_outage(world: &mut World) {
    let reports_outage = |issuer: &Issuer| issuer.condition.as_ref().is_some_and(|said| said.reason == "CAUnavailable");
    if !world.cluster.keys(|_, body| matches!(body, Body::Issuer(issuer) if reports_outage(issuer))).is_empty() {
        world.restart(0);
        world.run_for(minutes(1));
    }
}

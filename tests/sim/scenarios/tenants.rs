//! Namespaces share one ACME account, and must still get nothing for each other's hosts.

use lab::promises::Actor;
use route_acme::model::*;

use super::{HOST, add_shop, issued, orders, stalled_route, world_with_route};
use crate::model::{Body, INSTALL, Interference, LIVE, NewIssuer, TargetObject, TargetTls, Webhook, World, simulate};

/// Against a CA that hands out the same order and the same authorization whenever it can.
fn with_reuse(scenario: impl FnOnce(&mut World)) {
    simulate(|world| {
        let behaviour = &mut world.cas[LIVE].behaviour;
        (behaviour.reuses_orders, behaviour.reuses_authorizations) = (true, true);
        world.configure(|config| config.backoff_initial = seconds(1));
        scenario(world);
    });
}

/// A Route for the owner's host, with the owner's status and a forged admission. Its self check is
/// off, so that only the CA and the name locks are in its way.
fn add_forged_route(world: &mut World, owner: &ObjectKey, prepare: impl FnOnce(&mut TargetObject)) -> ObjectKey {
    let status = world.wait_status(owner, |status| status.install.is_some());
    world.add_route_with("other", "forged", HOST, |route| {
        (route.status, route.settings.self_check) = (Some(status), SelfCheck::Off);
        prepare(route);
    })
}

/// As if another leader had published it unseen, and a policy kept it.
fn leave_in_other_namespace(world: &mut World, mut exposer: ExposerPlan) {
    exposer.key.namespace = "other".into();
    let key = exposer.key.clone();
    let matches: fn(&ClusterEffect) -> bool =
        |effect| matches!(effect, ClusterEffect::Delete { key, .. } if *key.namespace == *"other");
    world.cluster.webhook = Some(Webhook { matches, action: Interference::Refuses });
    world.cluster.put(Actor::controller(INSTALL), &key, Body::Exposer(Box::new(exposer)), world.now);
}

#[track_caller]
fn assert_nothing_gained(world: &mut World, forged: &ObjectKey) {
    world.throughout(minutes(10), "only the owner has a certificate", |world| {
        world.cluster.served(forged).is_none() && issued(world) == 1
    });
    assert_eq!(world.cluster.keys(|key, _| key.kind == Kind::TlsSecret && key.namespace == forged.namespace), []);
}

#[test]
fn a_forged_admission_and_a_copied_status_get_nothing() {
    with_reuse(|world| {
        let owner = add_shop(world);
        let served = world.wait_served(&owner);

        let forged = add_forged_route(world, &owner, |route| route.wants_copy = true);

        world.wait_event(&forged, Reason::SelfCheckFailed, &["Another namespace holds", HOST]);
        world.restart(0);
        assert_nothing_gained(world, &forged);
        assert_ne!(world.status(&forged).state, Some(State::Ready));
        assert_eq!((orders(world), world.wait_served(&owner)), (1, served));
    });
}

#[test]
fn a_forged_exposer_does_not_share_in_an_open_order_across_a_crash() {
    with_reuse(|world| {
        let owner = stalled_route(world);
        let mut copy = world.wait_exposer();
        let forged = add_forged_route(world, &owner, |_| {});

        // A perfect copy cannot be told from an exposer that the install made.
        copy.key.namespace = "other".into();
        world.cluster.put(Actor::controller(INSTALL), &copy.key.clone(), Body::Exposer(Box::new(copy)), world.now);
        world.wait_event(&forged, Reason::Conflict, &["Another order for", HOST]);
        world.restart(0);
        world.cluster.router.backends_blocked = false;

        world.wait_served(&owner);
        world.wait_event(&forged, Reason::SelfCheckFailed, &["Another namespace holds"]);
        assert_nothing_gained(world, &forged);
    });
}

#[test]
fn a_forged_certificate_with_anothers_serial_revokes_and_replaces_nothing() {
    with_reuse(|world| {
        let owner = add_shop(world);
        let served = world.wait_served(&owner);

        let lookalike =
            Certificate { serial: served.serial.clone(), key_id: u64::MAX, ..world.throw_away_certificate(HOST) };
        let forged = add_forged_route(world, &owner, |route| {
            (route.tls, route.settings.revoke) = (TargetTls::Inline(lookalike), vec![served.serial.clone()]);
            route.settings.revoke_reason = RevocationReason::KeyCompromise;
        });

        world.wait_event(&forged, Reason::NotAllowed, &[&served.serial, "cannot be revoked"]);
        world.throughout(hours(1), "the owner's certificate stays good", |world| {
            !world.cas.is_revoked(&served)
                && world.cluster.served(&owner) == Some(&served)
                && world.status(&owner).state == Some(State::Ready)
        });
        let by_account = |request: &CaRequest| matches!(request, CaRequest::Revoke { by_account: true, .. });
        assert_eq!(world.cas[LIVE].times_of(by_account), []);
        world.delete(&forged);
        world.ask_for_revocation(&owner, &served);
        world.wait_replaced(&owner, &served);
        assert!(world.cas.is_revoked(&served), "the same annotation works for the owner");
    });
}

#[test]
fn a_dropped_order_stays_locked_when_one_at_another_ca_is_dropped_after_it() {
    let (mut world, route) = world_with_route();
    world.apply_issuer(&NewIssuer::named("own").namespace("shop").ca("own").priority(-1));
    (world.cluster.router.reload, world.cas[LIVE].behaviour.reuses_orders) = (seconds(5), true);
    world.edit(&route, |route| route.settings.issuer = Some(LIVE.into()));
    world.run_for(seconds(4));
    world.edit(&route, |route| route.settings.issuer = Some("own".into()));
    world.run_for(millis(500));
    assert_eq!((orders(&world), world.cas["own"].orders.len()), (1, 1));
    world.delete(&route);
    world.run_for(millis(500));

    let other = world.add_route("other", "shop", "www.shop.test");

    assert!(!world.run_until(minutes(5), |world| world.has_good_certificate(&other)));
    assert_eq!(world.violation, None);
}

#[test]
fn an_exposer_that_cannot_be_deleted_answers_for_no_other_namespace() {
    // Where it goes first, the routers have not reloaded yet when the other namespace asks.
    for (asks_after, goes_first) in [(seconds(0), false), (minutes(10), false), (days(2), false), (minutes(10), true)] {
        for ignores_deactivation in [false, true] {
            with_reuse(|world| {
                world.cas[LIVE].behaviour.ignores_deactivation = ignores_deactivation;
                let matches: fn(&ClusterEffect) -> bool =
                    |effect| matches!(effect, ClusterEffect::Delete { key, .. } if *key.namespace == *"shop");
                world.cluster.webhook = Some(Webhook { matches, action: Interference::Refuses });
                let owner = stalled_route(world);
                let exposer = world.wait_exposer().key;
                world.edit(&owner, |route| route.managed = false);
                world.run_for(seconds(1) + asks_after);
                (world.cluster.router.backends_blocked, world.cluster.router.reload) = (false, seconds(30));
                if goes_first {
                    world.delete(&exposer);
                }

                let forged =
                    world.add_route_with("other", "forged", HOST, |it| it.settings.self_check = SelfCheck::Off);

                world.throughout(minutes(10), "no certificate is issued", |world| issued(world) == 0);
                if ignores_deactivation && !goes_first {
                    world.wait_event(&forged, Reason::Conflict, &["keeps giving a token for", HOST]);
                }
                world.cluster.webhook = None;
                world.delete(&forged);
            });
        }
    }
}

#[test]
fn a_restart_does_not_forget_an_exposer_that_routers_still_serve() {
    simulate(|world| {
        world.cluster.router.reload = seconds(30);
        let owner = add_shop(world);
        world.wait_until("the certificate", |world| issued(world) == 1 && world.cluster.exposers().next().is_none());
        world.run_for(seconds(1));
        world.edit(&owner, |route| route.managed = false);
        // This makes the CA give the owner's token again.
        (world.cas[LIVE].behaviour.repeats_tokens, world.cas[LIVE].authorizations[0].status) =
            (true, AuthorizationStatus::Pending);

        world.restart(0);
        let forged = world.add_route_with("other", "forged", HOST, |route| route.settings.self_check = SelfCheck::Off);

        world.throughout(minutes(5), "only the owner has a certificate", |world| issued(world) == 1);
        world.delete(&forged);
    });
}

#[test]
fn an_order_on_record_is_dropped_if_another_namespaces_exposer_serves_its_token() {
    with_reuse(|world| {
        let owner = stalled_route(world);
        let exposer = world.wait_exposer();
        leave_in_other_namespace(world, exposer);

        world.restart(0);

        world.wait_until("an order with another token", |world| orders(world) == 2);
        (world.cluster.webhook, world.cluster.router.backends_blocked) = (None, false);
        world.wait_served(&owner);
    });
}

#[test]
fn an_order_that_comes_second_twice_backs_off_and_says_why() {
    simulate(|world| {
        let owner = stalled_route(world);
        let mut exposer = world.wait_exposer();
        fn order_in(effect: &Effect) -> Option<&Order> {
            let Effect::Cluster(ClusterEffect::WriteRecord { record, .. }) = effect else { return None };
            record.order.as_deref()
        }
        leave_in_other_namespace(world, exposer.clone());
        world.scripted.hold = Some(|effect| order_in(effect).is_some());
        world.restart(0);
        world.wait_until("the next order to be on its way to the record", |world| !world.scripted.held.is_empty());
        assert!(!world.has_event(&owner, Reason::Conflict));

        let challenge = order_in(&world.scripted.held[0].task.effect).unwrap().challenges[0].http().unwrap();
        (exposer.key.name, exposer.path) = (challenge.exposer.as_str().into(), challenge.path());
        leave_in_other_namespace(world, exposer);
        world.run_for(seconds(1));
        world.release();

        world.wait_event(&owner, Reason::Conflict, &["Twice in a row"]);
        (world.cluster.webhook, world.cluster.router.backends_blocked) = (None, false);
        world.throughout(minutes(4), "no further order", |world| orders(world) == 2);
        world.wait_within(minutes(5), "the certificate", |world| world.has_good_certificate(&owner));
    });
}

#[test]
fn an_exposer_that_a_tenant_holds_keeps_the_hosts_owner_waiting_only_for_a_minute() {
    with_reuse(|world| {
        let owner = world.add_route_with("shop", "shop", HOST, |route| route.managed = false);
        world.cluster.holds_exposers = true;
        let forged = world.add_route("other", "forged", HOST);
        let exposer = world.wait_exposer().key;
        let end = world.now + days(1);
        world.edit(&forged, |route| route.settings.schedule.pause = Some(PauseEnd::At(end)));
        world.run_for(seconds(1));
        world.cluster.holds_exposers = false;

        world.edit(&owner, |route| route.managed = true);

        world.wait_event(&owner, Reason::Conflict, &["has dropped its order for", HOST]);
        world.wait_within(seconds(70), "the owner's certificate", |world| world.has_good_certificate(&owner));
        world.delete(&exposer);
        world.delete(&forged);
    });
}

#[test]
fn a_clock_that_jumps_ahead_does_not_hand_a_dropped_order_to_another_namespace() {
    let (mut world, route) = world_with_route();
    (world.cluster.router.reload, world.cas[LIVE].behaviour.reuses_orders) = (seconds(5), true);
    world.run_for(seconds(4));
    world.delete(&route);
    world.run_for(seconds(1));
    let other = world.add_route("other", "shop", "www.shop.test");
    world.replicas[0].skew = minutes(10);
    world.tell(0, Input::ClockJumped);
    assert!(!world.run_until(minutes(5), |world| world.has_good_certificate(&other)));
    assert_eq!(world.violation, None);
}

//! When a new certificate replaces a served one, and when it must not.

use route_acme::model::*;

use super::{HOST, add_shop, issued, orders, world_with_route};
use crate::model::{INSTALL, LIVE, NewIssuer, TargetTls, World, simulate};

#[test]
fn renewals_that_keep_failing_warn_in_good_time_and_leave_the_certificate_in_place() {
    let mut world = World::new(1, 1);
    let route = world.add_route("shop", "shop", "day6-www.shop.test");
    world.run_for(days(2));
    world.cas[LIVE].down = true;
    assert!(world.run_until(days(4), |world| world.has_event(&route, Reason::Expiring)));
    assert!(world.cluster.served(&route).unwrap().not_after.since(world.now) > hours(23));
    assert_eq!(world.status(&route).reason, Some(Reason::CAUnavailable));
}

#[test]
fn asking_for_renewals_without_end_gets_five_certificates_and_then_one_in_34_hours() {
    let (mut world, route) = world_with_route();
    for _ in 0..48 {
        world.run_for(hours(1));
        world.ask_for_renewal(&route);
    }
    assert_eq!(world.cas[LIVE].issued.len(), 6);
    assert!(world.has_event(&route, Reason::RateLimited));
}

#[test]
fn a_short_lived_certificate_is_renewed_with_a_new_key_before_it_expires() {
    simulate(|world| {
        let route = world.add_route("shop", "shop", "day1-www.shop.test");
        let first = world.wait_served(&route);

        world.wait_within(days(1), "the renewal", |world| issued(world) == 2);

        let second = world.wait_replaced(&route, &first);
        assert!(
            (first.not_before + hours(9)..first.not_after).contains(&second.not_before),
            "{first:?} then {second:?}"
        );
        assert_ne!(world.cas.key_of(&second), world.cas.key_of(&first));
        world.throughout(hours(9), "nothing more is issued", |world| issued(world) == 2);
    });
}

#[test]
fn renew_before_beyond_the_lifetime_makes_no_loop() {
    simulate(|world| {
        let route = add_shop(world);
        let usual = world.wait_status(&route, |status| status.state == Some(State::Ready)).renew_at.unwrap();

        world.edit(&route, |route| route.settings.renew_before = Some(RenewBefore::Span(days(365))));

        world.wait_status(&route, |status| status.renew_at.is_some_and(|time| time < usual));
        world.throughout(days(20), "nothing more is ordered", |world| orders(world) == 1);
    });
}

/// Returns the Route, and the certificate that it had first.
fn renew_on_advice(world: &mut World) -> (ObjectKey, Certificate) {
    world.cas[LIVE].behaviour.ari_interval = Some(minutes(1));
    let route = add_shop(world);
    let first = world.wait_served(&route);
    world.throughout(hours(1), "nothing is ordered before the window", |world| orders(world) == 1);
    world.cas[LIVE].pull_window_forward(&first, world.now);
    world.wait_replaced(&route, &first);
    (route, first)
}

#[test]
fn a_window_pulled_forward_renews_at_once_and_names_the_old_certificate() {
    simulate(|world| {
        let (_, first) = renew_on_advice(world);

        let replaces: Vec<_> = world.cas[LIVE].orders.iter().map(|order| order.replaces.clone()).collect();
        assert_eq!(replaces, [None, first.ari_id]);
    });
}

#[test]
fn a_ca_that_refuses_replaces_gets_an_order_without_it() {
    simulate(|world| {
        world.cas[LIVE].behaviour.refuses_replaces = true;

        let (route, _) = renew_on_advice(world);

        let refused =
            world.cas[LIVE].times_of(|request| matches!(request, CaRequest::PlaceOrder { replaces: Some(_), .. }));
        assert_eq!((refused.len(), orders(world)), (1, 2));
        assert_eq!(world.warnings(&route), []);
    });
}

#[test]
fn the_old_certificate_is_served_with_a_warning_while_renewal_fails() {
    simulate(|world| {
        let old = world.foreign_certificate(HOST, days(87));
        world.cas[LIVE].down = true;
        let route = world.add_route_with("shop", "shop", HOST, |route| route.tls = TargetTls::Inline(old.clone()));

        world.wait_event(&route, Reason::CAUnavailable, &[]);
        world.wait_event(&route, Reason::Expiring, &["expires"]);

        assert_eq!(world.cluster.served(&route), Some(&old));
        world.wait_status(&route, |status| status.state == Some(State::Ready));
        world.cas[LIVE].down = false;
        let new = world.wait_replaced(&route, &old);
        assert_eq!(world.cas.that_issued(&new), Some(LIVE));
    });
}

#[test]
fn a_new_profile_issues_once() {
    simulate(|world| {
        world.cas[LIVE].behaviour.profiles = vec!["classic", "shortlived"];
        world.apply_issuer(&NewIssuer::named(LIVE).profile("classic"));
        let route = add_shop(world);
        let first = world.wait_served(&route);

        world.edit(&route, |route| route.settings.profile = Some("shortlived".into()));

        world.wait_replaced(&route, &first);
        world.run_for(days(1));
        let profiles: Vec<_> = world.cas[LIVE].orders.iter().map(|order| order.profile.as_deref()).collect();
        assert_eq!(profiles, [Some("classic"), Some("shortlived")]);
    });
}

#[test]
fn a_new_leader_whose_watch_has_missed_an_edit_does_not_order_to_undo_it() {
    type Edit = fn(&mut World, &ObjectKey);
    let edits: [(Kind, Edit); 5] = [
        (Kind::ROUTE, |world, route| world.edit(route, |it| it.settings.profile = Some("shortlived".into()))),
        (Kind::ROUTE, |world, route| world.edit(route, |it| it.settings.key_algorithm = Some(KeyAlgorithm::Rsa2048))),
        (Kind::ROUTE, |world, route| world.edit(route, |it| it.settings.issuer = Some("other".into()))),
        (Kind::CONFIG_MAP_ISSUER, |world, _| world.apply_issuer(&NewIssuer::named(LIVE).profile("shortlived"))),
        (Kind::CONFIG_MAP_ISSUER, |world, _| world.apply_issuer(&NewIssuer::named(LIVE).ca("other"))),
    ];
    for (number, (late, edit)) in edits.into_iter().enumerate() {
        let mut world = World::new(1, 2);
        world.cas[LIVE].behaviour.profiles = vec!["classic", "shortlived"];
        world.apply_issuer(&NewIssuer::named(LIVE).profile("classic"));
        world.apply_issuer(&NewIssuer::named("other").ca("other").priority(-1));
        let route = world.add_route_with("shop", "shop", HOST, |route| {
            route.settings.issuer = Some(LIVE.into());
            route.settings.key_algorithm = Some(KeyAlgorithm::EcdsaP256);
        });
        let first = world.wait_served(&route);
        world.stall_watch(1, late);
        edit(&mut world, &route);
        let second = world.wait_replaced(&route, &first);

        world.set_leading(0, false);
        world.set_leading(1, true);
        world.run_for(minutes(5));
        world.relist(1, late);
        world.run_for(hours(1));

        assert_eq!((world.orders_at_all_cas(), &world.violation), (2, &None), "edit {number}");
        assert_eq!(world.cluster.served(&route), Some(&second), "edit {number}");
    }
}

#[test]
fn a_renewal_that_finds_its_issuer_gone_before_the_watch_does_says_so() {
    let mut world = World::new(1, 1);
    let route = world.add_route("shop", "shop", HOST);
    world.wait_served(&route);
    let issuer = NewIssuer::named(LIVE).key;
    world.stall_watch(0, Kind::CONFIG_MAP_ISSUER);
    world.delete(&issuer);

    world.edit(&route, |it| it.settings.key_algorithm = Some(KeyAlgorithm::Rsa2048));

    world.wait_event(&route, Reason::ClusterError, &[&format!("{issuer} is gone"), "watch"]);
    assert_eq!(orders(&world), 1);
}

#[test]
fn a_new_host_issues_once() {
    simulate(|world| {
        let route = add_shop(world);
        world.wait_served(&route);

        world.edit(&route, |route| route.hosts = vec!["store.shop.test".into()]);

        assert_eq!(world.wait_served(&route).names.to_vec(), ["store.shop.test"]);
        world.throughout(days(1), "nothing more is ordered", |world| orders(world) == 2);
    });
}

#[test]
fn only_the_operators_ca_is_asked_for_its_window_as_often_as_it_likes() {
    for (namespace, checks_in_ten_minutes) in [(INSTALL, 300..=600), ("shop", 9..=10)] {
        let mut world = World::new(1, 1);
        world.cas[LIVE].behaviour.ari_interval = Some(seconds(1));
        world.apply_issuer(&NewIssuer::named("preferred").namespace(namespace).priority(1));
        let route = add_shop(&mut world);
        world.wait_served(&route);

        world.run_for(minutes(10));

        let checks = world.cas[LIVE].times_of(|request| matches!(request, CaRequest::ReadAri { .. })).len();
        assert!(checks_in_ten_minutes.contains(&checks), "{checks} for an issuer in {namespace}");
    }
}

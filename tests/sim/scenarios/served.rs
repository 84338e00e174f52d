//! The served check: `Ready` only while clients get the certificate.

use route_acme::model::*;

use super::{HOST, add_shop, orders};
use crate::model::{TargetTls, World, simulate};

/// An older, unannotated Route on the host, whose expired certificate the router prefers.
fn add_older_sibling(world: &mut World) -> ObjectKey {
    let expired = world.foreign_certificate(HOST, days(100));
    let sibling = world
        .add_route_with("shop", "api", HOST, |route| (route.managed, route.tls) = (false, TargetTls::Inline(expired)));
    world.run_for(seconds(1));
    sibling
}

fn is_not_served(world: &World, key: &ObjectKey) -> bool {
    let status = world.status(key);
    (status.state, status.reason) == (Some(State::Waiting), Some(Reason::NotServed))
}

#[test]
fn another_routes_certificate_is_reported_within_30_s_survives_a_restart_and_clears() {
    simulate(|world| {
        let (sibling, route) = (add_older_sibling(world), add_shop(world));
        world.wait_served(&route);

        world.wait_within(seconds(30), "NotServed", |world| is_not_served(world, &route));
        world.wait_event(&route, Reason::NotServed, &["Route \"api\"", "router default"]);
        let writes = world.writes();
        world.restart(0);
        world.throughout(hours(1), "it is not served", |world| {
            is_not_served(world, &route) && !world.host_gauge(HOST).ready
        });
        assert_eq!((world.writes(), orders(world), world.host_gauge(HOST).served), (writes, 1, Some(false)));

        world.delete(&sibling);
        world.wait_status(&route, |status| status.state == Some(State::Ready));
        assert_eq!((world.writes(), world.host_gauge(HOST).served), (writes + 1, Some(true)));
    });
}

#[test]
fn routers_that_reload_0_3_and_6_s_late_give_no_false_alarm_for_100_routes() {
    simulate(|world| {
        world.cluster.router.other_replicas = vec![seconds(3), seconds(6)];
        let routes = world.add_routes("shop", 100);
        world.wait_all_served(&routes);
        routes.iter().for_each(|route| world.ask_for_renewal(route));

        world.run_for(days(1));

        assert_eq!(routes.iter().flat_map(|route| world.warnings(route)).collect::<Vec<_>>(), []);
        assert_eq!((orders(world), world.host_gauge("7.shop.test").served), (200, Some(true)));
    });
}

#[test]
fn one_replica_that_never_reloads_is_reported_with_no_flapping() {
    simulate(|world| {
        world.cluster.router.other_replicas = vec![days(1000)];
        let route = add_shop(world);
        world.wait_within(days(1), "NotServed", |world| is_not_served(world, &route));
        world.wait_event(&route, Reason::NotServed, &["default certificate"]);
        let writes = world.writes();
        world.throughout(hours(6), "nothing is written", |world| world.writes() == writes);
    });
}

#[test]
fn a_cdn_is_no_fault_unless_its_certificate_is_bad() {
    for (age, is_fault) in [(days(1), false), (days(100), true)] {
        simulate(|world| {
            world.network.cdn = Some(world.foreign_certificate(HOST, age));
            let route = add_shop(world);
            world.run_for(days(1));
            assert_eq!((is_not_served(world, &route), world.host_gauge(HOST).served), (is_fault, Some(!is_fault)));
        });
    }
}

#[test]
fn a_pod_that_does_not_reload_its_renewed_certificate_is_reported_within_3_minutes() {
    simulate(|world| {
        let route = world.add_route_with("shop", "shop", HOST, |route| route.delivery = Delivery::OwnSecret);
        let first = world.wait_served(&route);
        world.run_for(hours(1));
        world.cluster.router.pods_started = Some(world.now);
        world.ask_for_renewal(&route);
        world.wait_replaced(&route, &first);

        world.throughout(minutes(2), "the kubelet is given time", |world| !is_not_served(world, &route));
        world.wait_within(minutes(1), "NotServed", |world| is_not_served(world, &route));
        world.wait_event(&route, Reason::NotServed, &["has not reloaded", "restart the pod"]);

        world.cluster.router.pods_started = Some(world.now);
        world.wait_status(&route, |status| status.state == Some(State::Ready));
    });
}

#[test]
fn at_an_address_that_cannot_be_reached_a_finding_lapses_and_none_is_made() {
    simulate(|world| {
        let (_, route) = (add_older_sibling(world), add_shop(world));
        world.wait_until("NotServed", |world| is_not_served(world, &route));
        let other = world.add_route("shop", "other", "other.shop.test");
        world.wait_served(&other);

        world.network.unreachable = true;

        world.wait_within(hours(1), "the finding lapses", |world| !is_not_served(world, &route));
        world.throughout(days(1), "nothing is found", |world| {
            !is_not_served(world, &route) && world.status(&other).state == Some(State::Ready)
        });
        assert_eq!(world.host_gauge("other.shop.test").served, None);
    });
}

#[test]
fn at_rest_it_checks_once_an_interval_and_turned_off_it_clears_its_result() {
    simulate(|world| {
        let routes = world.add_routes("shop", 10);
        world.wait_all_served(&routes);
        world.run_for(hours(1));
        let (checks, writes) = (world.network.served_checks, world.writes());
        world.run_for(hours(24));
        assert_eq!((world.network.served_checks - checks, world.writes()), (40, writes));

        let (_, route) = (add_older_sibling(world), add_shop(world));
        world.wait_until("NotServed", |world| is_not_served(world, &route));
        world.configure(|config| config.served_check_interval = Duration::ZERO);
        world.wait_status(&route, |status| status.state == Some(State::Ready));
        let checks = world.network.served_checks;
        world.throughout(days(1), "nothing is checked", |world| world.network.served_checks == checks);
    });
}

//! Single stories that take too long for the lab.

use lab::promises::Actor;
use route_acme::model::*;

use crate::cluster::Site;
use crate::world::World;

pub fn world_with_route() -> (World, ObjectKey) {
    let mut world = World::new(1, 1);
    let route = world.add_site(Role::ROUTE, "shop", "shop", &["www.shop.test"]);
    (world, route)
}

fn most_within(times: &[Time], window: Duration) -> usize {
    times
        .iter()
        .map(|from| times.iter().filter(|time| (*from..*from + window).contains(time)).count())
        .max()
        .unwrap_or(0)
}

#[test]
fn a_route_gets_its_certificate_in_one_order_and_few_writes() {
    let (mut world, route) = world_with_route();
    world.trace = Some(Vec::new());
    assert!(world.run_until(seconds(2), |world| world.has_good_certificate(&route)));
    world.run_for(hours(1));
    assert_eq!((world.ca.orders(), &world.violation), (1, &None));
    assert_eq!(world.events, [(route.clone(), Reason::Issuing), (route, Reason::Issued)]);
    // Three of the record, the Route, and the making and removal of the exposer and of the backend.
    assert_eq!(world.writes, 8, "{:#?}", world.trace);
    assert_eq!(world.checker.unwrap().nothing_left(), Ok(()));
}

#[test]
fn a_host_that_never_resolves_costs_four_validations_an_hour_and_then_one_a_day_across_restarts() {
    for restart_every in [minutes(7), hours(5), days(30)] {
        let (mut world, _) = world_with_route();
        let start = world.now;
        world.unresolvable.insert("www.shop.test".into());
        while world.now < start + days(if restart_every < hours(1) { 1 } else { 8 }) {
            world.run_for(restart_every.min(days(1)));
            if restart_every < days(30) {
                world.restart(0);
            }
        }
        let failed = &world.ca.failed_validations;
        let between = |from, to| failed.iter().filter(|time| (start + from..start + to).contains(time)).count();
        assert_eq!(between(hours(0), hours(1)), 4);
        assert_eq!(most_within(failed, hours(1)), 4);
        assert!(between(hours(1), hours(2)) <= 1 && between(hours(0), hours(24)) <= 10, "{failed:?}");
        assert!((2..8).all(|day| between(days(day), days(day + 1)) <= 1), "{failed:?}");
        assert_eq!(world.violation, None);
    }
}

#[test]
fn a_name_that_is_mended_after_days_gets_its_certificate_within_minutes() {
    let (mut world, route) = world_with_route();
    world.unresolvable.insert("www.shop.test".into());
    world.run_for(days(4));
    world.unresolvable.clear();
    assert!(world.run_until(minutes(2), |world| world.has_good_certificate(&route)));
}

#[test]
fn a_route_made_again_is_restored_for_seven_days_and_then_its_record_goes() {
    for (absence, orders) in [(days(6), 1), (days(8), 2)] {
        let (mut world, route) = world_with_route();
        world.run_for(minutes(1));
        world.cluster.delete(Actor::Other, &route, world.now);
        world.run_for(absence);
        assert_eq!(world.cluster.with_role(Role::Record).count(), 2 - orders);
        world.add_site(Role::ROUTE, "shop", "shop", &["www.shop.test"]);
        assert!(world.run_until(minutes(1), |world| world.has_good_certificate(&route)));
        assert_eq!(world.ca.orders(), orders);
    }
}

#[test]
fn renewals_that_keep_failing_warn_in_good_time_and_leave_the_certificate_in_place() {
    let mut world = World::new(1, 1);
    let route = world.add_site(Role::ROUTE, "shop", "shop", &["day6-www.shop.test"]);
    world.run_for(days(2));
    world.ca.down = true;
    assert!(world.run_until(days(4), |world| world.events.last() == Some(&(route.clone(), Reason::Expiring))));
    assert!(world.cluster.served(&route).unwrap().not_after.since(world.now) > hours(23));
    assert_eq!(world.cluster.site(&route).unwrap().status.unwrap().reason, Some(Reason::CAUnavailable));
}

#[test]
fn asking_for_renewals_without_end_gets_five_certificates_and_then_one_in_34_hours() {
    let (mut world, route) = world_with_route();
    for _ in 0..48 {
        world.run_for(hours(1));
        let mut site = world.cluster.site(&route).unwrap();
        site.settings.renew = Some(world.now);
        world.put_site(&route, site);
    }
    assert_eq!(world.ca.issued.len(), 6);
    assert!(world.events.contains(&(route, Reason::RateLimited)));
}

#[test]
fn a_txt_value_that_never_shows_is_reported_and_the_ca_tries_at_the_deadline() {
    let mut world = World::new(1, 1);
    world.dns_lags = true;
    let route = world.add_site(Role::ROUTE, "shop", "shop", &["*.dns.shop.test"]);
    assert!(!world.run_until(minutes(9), |world| world.has_good_certificate(&route)));
    assert!(world.events.contains(&(route.clone(), Reason::SelfCheckFailed)));
    assert!(world.run_until(minutes(2), |world| world.has_good_certificate(&route)));
}

#[test]
fn a_txt_value_that_cannot_be_removed_is_tried_for_a_day() {
    for (refuses_for, left) in [(hours(23), 0), (hours(25), 1)] {
        let mut world = World::new(1, 1);
        let route = world.add_site(Role::ROUTE, "shop", "shop", &["*.dns.shop.test"]);
        assert!(world.run_until(minutes(1), |world| !world.txt.is_empty()));
        world.dns_refuses = true;
        world.cluster.delete(Actor::Other, &route, world.now);
        world.run_for(refuses_for);
        world.dns_refuses = false;
        world.run_for(hours(1));
        assert_eq!(world.txt.len(), left);
    }
}

#[test]
fn adoptions_reach_the_routers_in_waves() {
    let mut world = World::new(1, 1);
    for number in 0..450 {
        let host = format!("{number}.shop.test");
        let route = world.add_site(Role::ROUTE, "shop", &format!("route{number}"), &[&host]);
        let (fingerprint, serial, names) = (host.clone(), host.clone(), Names::new([host]));
        let (not_before, not_after) = (world.now - days(1), world.now + days(89));
        let certificate =
            Some(Certificate { fingerprint, serial, names, not_before, not_after, ..Certificate::default() });
        world.put_site(&route, Site { certificate, has_tls: true, ..world.cluster.site(&route).unwrap() });
    }
    world.checker = None;
    let written = [10, 30, 30].map(|span| {
        world.run_for(seconds(span));
        world.cluster.sites().filter(|(_, site)| site.status.is_some()).count()
    });
    assert_eq!((written, world.ca.orders()), ([200, 400, 450], 0));
}

#[test]
fn a_txt_value_whose_write_lands_after_its_removal_goes_too() {
    let mut world = World::new(1, 1);
    let route = world.add_site(Role::ROUTE, "shop", "shop", &["*.dns.shop.test"]);
    assert!(world.run_until(minutes(1), |world| !world.txt.is_empty()));
    let published = world.txt.clone();
    assert!(world.run_until(minutes(1), |world| world.has_good_certificate(&route) && world.txt.is_empty()));
    world.run_for(seconds(10));
    (world.txt, world.checker) = (published, None);
    assert!(world.run_until(minutes(1), |world| world.txt.is_empty()));
}

#[test]
fn a_clock_that_jumps_ahead_does_not_hand_a_dropped_order_to_another_namespace() {
    let (mut world, route) = world_with_route();
    (world.reload, world.ca.habits.reuses_orders) = (seconds(5), true);
    world.run_for(seconds(4));
    world.cluster.delete(Actor::Other, &route, world.now);
    world.run_for(seconds(1));
    let thief = world.add_site(Role::ROUTE, "thief", "shop", &["www.shop.test"]);
    world.replicas[0].skew = minutes(10);
    world.tell(0, Input::ClockJumped);
    assert!(!world.run_until(minutes(5), |world| world.has_good_certificate(&thief)));
    assert_eq!(world.violation, None);
}

#[test]
fn a_pin_outlives_its_order_and_goes_with_the_next_renewal() {
    let (mut world, route) = world_with_route();
    let tokens = |world: &World| -> Vec<String> {
        let (key, _) = world.cluster.with_role(Role::Record).next().unwrap();
        world.cluster.record(key).unwrap().record.pins.iter().map(|pin| pin.token.clone()).collect()
    };
    assert!(world.run_until(seconds(2), |world| world.has_good_certificate(&route)));
    assert_eq!(tokens(&world), ["token0"]);
    world.run_for(days(70));
    assert_eq!(tokens(&world), ["token1"]);
}

#[test]
fn routes_beyond_a_namespaces_share_of_orders_say_that_they_wait() {
    let mut world = World::new(1, 1);
    world.ca.habits.issuing_takes = minutes(2);
    let add =
        |number| world.add_site(Role::ROUTE, "shop", &format!("route{number}"), &[&format!("{number}.shop.test")]);
    let routes: Vec<_> = (0..30).map(add).collect();
    let told = [20, 15].map(|span| {
        world.run_for(seconds(span));
        ["being ordered", "Waiting for its turn"].map(|words| {
            let statuses = world.cluster.sites().filter_map(|(_, site)| site.status.clone());
            statuses.filter(|status| status.message.contains(words)).count()
        })
    });
    assert_eq!(told, [[25, 0], [25, 5]]);
    assert!(world.run_until(minutes(5), |world| routes.iter().all(|route| world.has_good_certificate(route))));
    assert_eq!((world.ca.orders(), &world.violation), (30, &None));
}

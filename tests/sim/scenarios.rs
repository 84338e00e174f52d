//! Single stories that take too long for the lab.

use lab::promises::Actor;
use route_acme::model::*;

use crate::cluster::Site;
use crate::world::World;

fn world_with_route() -> (World, ObjectKey) {
    let mut world = World::new(1, 1);
    let route = world.add_site(Kind::Route, "shop", "shop", &["www.shop.test"]);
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
        assert_eq!(world.cluster.of_kind(Kind::Record).count(), 2 - orders);
        world.add_site(Kind::Route, "shop", "shop", &["www.shop.test"]);
        assert!(world.run_until(minutes(1), |world| world.has_good_certificate(&route)));
        assert_eq!(world.ca.orders(), orders);
    }
}

#[test]
fn renewals_that_keep_failing_warn_in_good_time_and_leave_the_certificate_in_place() {
    let mut world = World::new(1, 1);
    let route = world.add_site(Kind::Route, "shop", "shop", &["day6-www.shop.test"]);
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
fn a_thousand_failing_routes_neither_delay_another_namespace_nor_use_up_the_accounts_orders() {
    let mut world = World::new(1, 1);
    world.checker = None;
    for number in 0..1000 {
        let host = format!("{number}.crowd.test");
        world.add_site(Kind::Route, "crowd", &format!("route{number}"), &[&host]);
        world.unresolvable.insert(host);
    }
    world.run_for(millis(100));
    let route = world.add_site(Kind::Route, "shop", "shop", &["www.shop.test"]);
    assert!(world.run_until(seconds(1), |world| world.has_good_certificate(&route)));
    world.run_for(minutes(8));
    assert!(world.ca.orders() <= 60, "{} orders", world.ca.orders());
    let told = world
        .cluster
        .sites()
        .filter(|(_, site)| site.status.as_ref().is_some_and(|status| status.message.contains("no such name")));
    assert_eq!(told.count(), 1000);
}

#[test]
fn a_txt_value_that_never_shows_is_reported_and_the_ca_tries_at_the_deadline() {
    let mut world = World::new(1, 1);
    world.dns_lags = true;
    let route = world.add_site(Kind::Route, "shop", "shop", &["*.dns.shop.test"]);
    assert!(!world.run_until(minutes(9), |world| world.has_good_certificate(&route)));
    assert!(world.events.contains(&(route.clone(), Reason::SelfCheckFailed)));
    assert!(world.run_until(minutes(2), |world| world.has_good_certificate(&route)));
}

#[test]
fn a_txt_value_that_cannot_be_removed_is_tried_for_a_day() {
    for (refuses_for, left) in [(hours(23), 0), (hours(25), 1)] {
        let mut world = World::new(1, 1);
        let route = world.add_site(Kind::Route, "shop", "shop", &["*.dns.shop.test"]);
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
        let route = world.add_site(Kind::Route, "shop", &format!("route{number}"), &[&host]);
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

fn add_crowd(world: &mut World, count: usize) -> Vec<ObjectKey> {
    let add =
        |number| world.add_site(Kind::Route, "crowd", &format!("route{number}"), &[&format!("{number}.crowd.test")]);
    (0..count).map(add).collect()
}

#[test]
fn a_limit_met_at_any_step_of_an_order_is_waited_out_and_fails_nothing() {
    for (step, restarts, tersely) in (0..80).map(|case| (case / 4, case % 2 == 0, case % 4 < 2)) {
        let (mut world, route) = world_with_route();
        (world.ca.habits.issuing_takes, world.ca.throttles_tersely) = (millis(200), tersely);
        world.run_for(millis(20) * step);
        world.ca.throttled_until = world.now + hours(1);
        for _ in 0..3 {
            world.run_for(minutes(19));
            assert_eq!(world.cluster.site(&route).unwrap().status.unwrap().reason, Some(Reason::RateLimited));
            assert_eq!(world.cluster.of_kind(Kind::Backend).count(), 0);
            if restarts {
                world.restart(0);
            }
        }
        let case = format!("step {step}, restarts {restarts}, tersely {tersely}");
        assert!(world.run_until(minutes(4), |world| world.has_good_certificate(&route)), "{case}");
        assert_eq!((world.ca.throttled, world.ca.orders()), (1, 1), "{case}");
    }
}

#[test]
fn a_bare_429_holds_back_the_accounts_other_orders_across_a_restart() {
    let mut world = World::new(1, 1);
    world.ca.habits.validation_takes = seconds(30);
    let mut routes = add_crowd(&mut world, 1);
    world.run_for(millis(700));
    routes.push(world.add_site(Kind::Route, "shop", "shop", &["www.shop.test"]));
    world.run_for(seconds(10));
    (world.ca.throttled_until, world.ca.throttles_tersely) = (world.now + hours(1), true);
    world.run_for(minutes(40));
    world.restart(0);
    assert!(world.run_until(minutes(21), |world| routes.iter().all(|route| world.has_good_certificate(route))));
    assert_eq!((world.ca.throttled, world.ca.orders()), (1, 2));
}

#[test]
fn a_ca_that_goes_away_for_hours_while_it_validates_costs_no_order() {
    let (mut world, route) = world_with_route();
    world.ca.habits.validation_takes = seconds(30);
    world.run_for(seconds(10));
    world.ca.down = true;
    world.run_for(hours(3));
    world.ca.down = false;
    assert!(world.run_until(minutes(2), |world| world.has_good_certificate(&route)));
    assert_eq!(world.ca.orders(), 1);
}

#[test]
fn orders_that_wait_out_a_limit_leave_their_slots_to_others() {
    let mut world = World::new(1, 1);
    world.ca.throttled_until = world.now + hours(20);
    add_crowd(&mut world, 25);
    world.run_for(minutes(2));
    world.ca.throttled_until = world.now;
    let route = world.add_site(Kind::Route, "crowd", "other", &["www.crowd.example"]);
    assert!(world.run_until(seconds(2), |world| world.has_good_certificate(&route)));
}

#[test]
fn a_namespace_wastes_at_most_a_hundred_orders_in_three_hours_across_restarts() {
    let mut world = World::new(1, 1);
    (world.checker, world.firewalled) = (None, true);
    add_crowd(&mut world, 130);
    for _ in 0..4 {
        world.run_for(minutes(6));
        assert_eq!(world.ca.orders(), 100);
        world.restart(0);
    }
}

#[test]
fn a_burst_lists_live_only_until_the_watch_has_proved_current() {
    for (watch_lag, lists) in [(Duration::ZERO, 25), (seconds(60), 100)] {
        let mut world = World::new(1, 1);
        let routes = add_crowd(&mut world, 100);
        world.run_for(millis(1));
        world.weather.watch_lag = watch_lag;
        assert!(world.run_until(hours(1), |world| routes.iter().all(|route| world.has_good_certificate(route))));
        assert_eq!(world.live_lists, lists, "with a lag of {watch_lag:?}");
    }
}

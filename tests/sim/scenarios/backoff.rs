//! How often a name that fails validation is tried, and what ends the wait early.

use route_acme::model::*;

use super::{HOST, add_shop, orders, world_with_route};
use crate::model::{LIVE, simulate};

fn most_within(times: &[Time], window: Duration) -> usize {
    let within = |from: &Time| times.iter().filter(|time| (*from..*from + window).contains(time)).count();
    times.iter().map(within).max().unwrap_or(0)
}

#[test]
fn a_host_that_never_resolves_costs_four_validations_an_hour_and_then_one_a_day_across_restarts() {
    for restart_every in [minutes(7), hours(5), days(30)] {
        let (mut world, _) = world_with_route();
        let start = world.now;
        world.network.unresolvable.insert("www.shop.test".into());
        while world.now < start + days(if restart_every < hours(1) { 1 } else { 8 }) {
            world.run_for(restart_every.min(days(1)));
            if restart_every < days(30) {
                world.restart(0);
            }
        }
        let failed = &world.cas[LIVE].failed_validations;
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
    world.network.unresolvable.insert("www.shop.test".into());
    world.run_for(days(4));
    world.network.unresolvable.clear();
    assert!(world.run_until(minutes(2), |world| world.has_good_certificate(&route)));
}

#[test]
fn after_a_failed_validation_the_back_off_outlives_a_restart_and_mended_dns_cuts_it_short() {
    simulate(|world| {
        world.network.unresolvable.insert(HOST.into());
        world.configure(|config| config.self_check_timeout = seconds(3));
        let route = add_shop(world);
        world.wait_event(&route, Reason::ValidationFailed, &[HOST, "no such name"]);
        let status = world.wait_status(&route, |status| status.reason == Some(Reason::ValidationFailed));
        let next_attempt = status.next_attempt_at.expect("a time for the next attempt");

        world.restart(0);
        world.throughout(minutes(1), "the back-off holds", |world| {
            orders(world) == 1 && world.status(&route).next_attempt_at == Some(next_attempt)
        });

        world.network.unresolvable.clear();
        world.wait_served(&route);
        assert!(world.now < next_attempt);
        assert_eq!(world.cas[LIVE].failed_validations.len(), 1);
    });
}

#[test]
fn a_fault_that_only_the_ca_can_see_is_tried_again_when_the_back_off_ends() {
    simulate(|world| {
        world.cas[LIVE].validation_error = Some(CaError::new(AcmeError::Caa, "CAA record prevents issuance"));
        let route = add_shop(world);
        let status =
            super::diagnosed(world, &route, Reason::ValidationFailed, &["prevents issuance", "A CAA record forbids"]);

        world.cas[LIVE].validation_error = None;

        world.wait_within(minutes(7), "the certificate", |world| world.has_good_certificate(&route));
        assert!(world.cas[LIVE].orders[1].at >= status.next_attempt_at.unwrap());
    });
}

//! A second CA stands in for one that is down, but only for certificates that cannot wait.

use route_acme::model::*;

use super::{add_shop, issued};
use crate::model::{Breakdown, LIVE, NewIssuer, PUBLIC, STAGING, World, simulate};

const SECOND: &str = "second";

fn add_fallback(world: &mut World) {
    world.apply_issuer(&NewIssuer::named(SECOND).ca(SECOND).priority(-1));
    world.apply_issuer(&NewIssuer::named(LIVE).fallback(SECOND));
}

#[test]
fn no_six_day_certificate_expires_in_an_outage_of_five_days_and_none_is_issued_twice() {
    for restart_every in [hours(5), days(5)] {
        let mut world = World::new(1, 1);
        add_fallback(&mut world);
        // Their ages are spread over a whole renewal period.
        let mut routes = Vec::new();
        for number in 0..24 {
            routes.push(world.add_route("shop", &format!("r{number}"), &format!("day6-{number}.shop.test")));
            world.run_for(hours(3));
        }
        let all_valid = |world: &World| routes.iter().all(|route| world.has_good_certificate(route));

        world.cas[LIVE].down = true;
        let end = world.now + days(5);
        while world.now < end {
            world.throughout(restart_every, "every certificate is valid", all_valid);
            world.restart(0);
        }
        world.cas[LIVE].down = false;
        world.throughout(days(7), "every certificate is valid", all_valid);

        assert!(world.cas[SECOND].issued.len() >= 12, "the outage was never at stake");
        for route in &routes {
            let served = world.cluster.served(route).unwrap();
            assert_eq!(world.cas.that_issued(served), Some(LIVE));
            let of = |ca: &'static str| {
                world.cas[ca].issued.iter().filter(|it| it.certificate.names == served.names).map(move |it| (it.at, ca))
            };
            let mut history: Vec<_> = of(LIVE).chain(of(SECOND)).collect();
            history.sort();
            for pair in history.windows(2) {
                let earliest = if pair[1].1 == SECOND { days(5) - seconds(1) } else { hours(60) };
                assert!(pair[1].0.since(pair[0].0) >= earliest, "{route}: {history:?}");
            }
        }
    }
}

#[test]
fn a_missing_certificate_goes_to_the_fallback_after_an_hour_of_an_outage_or_a_limit() {
    for is_limit in [false, true] {
        simulate(|world| {
            add_fallback(world);
            if is_limit {
                world.cas[LIVE].limited_until = world.now + hours(3)
            } else {
                world.cas[LIVE].down = true
            }
            let route = add_shop(world);
            world.throughout(minutes(59), "the fallback is left alone", |world| world.cas[SECOND].orders.is_empty());
            world.wait_within(minutes(3), "the certificate", |world| world.has_good_certificate(&route));
            world.wait_event(&route, Reason::IssuerChanged, &[SECOND]);

            world.cas[LIVE].down = false;
            world.restart(0);
            world.throughout(days(50), "it stays until its renewal", |world| issued(world) == 0);
            world.wait_within(days(20), "its return", |world| issued(world) == 1);
            assert_eq!(world.cas[SECOND].issued.len(), 1);
        });
    }
}

#[test]
fn a_fallback_that_is_down_too_does_not_keep_the_certificate_from_the_first_ca() {
    simulate(|world| {
        add_fallback(world);
        (world.cas[LIVE].down, world.cas[SECOND].down) = (true, true);
        let route = add_shop(world);
        world.run_for(hours(3));
        world.cas[LIVE].down = false;
        world.wait_within(minutes(10), "the certificate", |world| world.has_good_certificate(&route));
    });
}

#[test]
fn a_staging_fallback_and_a_loop_are_refused_and_named() {
    for (second, words) in [
        (NewIssuer::named(SECOND).ca(STAGING), "staging"),
        (NewIssuer::named(SECOND).ca(SECOND).fallback(LIVE), "loop"),
    ] {
        simulate(|world| {
            add_fallback(world);
            world.apply_issuer(&second.priority(-1));
            world.cas[LIVE].down = true;
            let route = add_shop(world);
            world.throughout(hours(3), "there is no certificate", |world| !world.has_good_certificate(&route));
            world.wait_event(&route, Reason::CAUnavailable, &["fallback", words]);
        });
    }
}

#[test]
fn a_namespaces_own_quota_sends_nothing_to_the_fallback() {
    simulate(|world| {
        add_fallback(world);
        world.configure(|config| config.max_new_certificates = Some(1));
        let first = add_shop(world);
        world.wait_served(&first);

        let second = world.add_route("shop", "second", "second.shop.test");

        world.wait_event(&second, Reason::RateLimited, &["new certificates of the week"]);
        world.throughout(hours(3), "no record names the fallback", |world| {
            world.cluster.records().all(|(_, stored)| stored.record.fallback.is_none())
        });
        world.wait_within(days(8), "the certificate", |world| world.has_good_certificate(&second));
        assert!(world.cas[SECOND].orders.is_empty());
    });
}

#[test]
fn a_slow_self_check_in_each_attempt_does_not_keep_the_fallback_away() {
    simulate(|world| {
        add_fallback(world);
        world.cas[LIVE].breakdown = Some(Breakdown::ValidatorsDown);
        world.network.unresolvable_inside.insert(super::HOST.to_owned());
        let route = add_shop(world);

        world.wait_within(hours(3), "the fallback's certificate", |world| world.has_good_certificate(&route));
        assert_eq!(world.cas[SECOND].issued.len(), 1);
    });
}

#[test]
fn the_served_certificate_makes_the_fallback_urgent_while_its_renewal_is_withheld() {
    simulate(|world| {
        world.apply_issuer(&NewIssuer::named(SECOND).ca(PUBLIC).priority(-1));
        world.apply_issuer(&NewIssuer::named(LIVE).fallback(SECOND));
        let route = add_shop(world);
        world.wait_served(&route);
        world.cas[LIVE].sends_bad_chains = true;
        world.wait_within(days(64), "the renewal", |world| issued(world) == 2);
        world.wait_event(&route, Reason::Untrusted, &[]);

        world.cas[LIVE].down = true;

        let is_trusted = |world: &World| world.cluster.served(&route).is_some_and(crate::model::is_trusted);
        world.throughout(days(35), "a trusted certificate is served", |it| {
            is_trusted(it) && it.has_good_certificate(&route)
        });
    });
}

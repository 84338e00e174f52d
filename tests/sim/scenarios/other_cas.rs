//! CAs that refuse in unusual ways, and getting over a failed validation sooner.

use route_acme::model::*;

use super::{HOST, add_shop, finalizes, is_finalize, orders};
use crate::model::{LIVE, NewIssuer, World, refusal, simulate};

fn server_error() -> Failure {
    Failure::ServerError(Diagnostic::new(Reason::OrderRejected, "Status 500: the profile forbids it", "See its log"))
}

fn key_of(world: &mut World, route: &ObjectKey) -> Option<KeyAlgorithm> {
    world.wait_served(route).key_algorithm
}

#[test]
fn a_ca_that_refuses_the_default_key_gets_rsa_from_then_on_and_a_chosen_key_stays() {
    for refusal in [refusal(400, AcmeError::BadCsr, "the profile forbids it"), server_error()] {
        simulate(|world| {
            world.cas[LIVE].behaviour.refuses_ecdsa = Some(refusal);
            let first = add_shop(world);
            assert_eq!((key_of(world, &first), orders(world)), (Some(KeyAlgorithm::Rsa2048), 2));

            world.run_for(seconds(5));
            world.restart(0);
            let second = world.add_route("blog", "blog", "www.blog.test");
            assert_eq!((key_of(world, &second), orders(world)), (Some(KeyAlgorithm::Rsa2048), 3));

            let chosen = world.add_route_with("shop", "chosen", "chosen.shop.test", |route| {
                route.settings.key_algorithm = Some(KeyAlgorithm::EcdsaP256)
            });
            world.wait_event(&chosen, Reason::OrderRejected, &["the profile forbids it"]);
            world.throughout(hours(1), "it gets no other key", |world| !world.has_good_certificate(&chosen));
            world.delete(&chosen);
        });
    }
}

#[test]
fn a_500_for_one_order_ends_that_order_and_is_no_outage() {
    simulate(|world| {
        let healthy = world.add_route("blog", "blog", "www.blog.test");
        world.wait_served(&healthy);
        (0..4).for_each(|_| world.cas[LIVE].fail_next(is_finalize, server_error()));
        let route = add_shop(world);
        world.wait_event(&route, Reason::OrderRejected, &["the profile forbids it"]);
        world.wait_until("the order to end", |world| {
            world.cluster.records().all(|(_, secret)| secret.record.order.is_none())
        });
        assert!(world.events.iter().all(|event| event.problem.reason != Reason::CAUnavailable));
        world.wait_within(minutes(7), "the certificate", |world| world.has_good_certificate(&route));
        assert_eq!(key_of(world, &route), Some(KeyAlgorithm::EcdsaP256), "this CA is known to sign such keys");
    });
}

#[test]
fn naming_another_issuer_leaves_a_validated_order_at_a_ca_that_is_down() {
    simulate(|world| {
        world.apply_issuer(&NewIssuer::named("other").ca("other").priority(-1));
        world.scripted.hold = Some(finalizes);
        let route = add_shop(world);
        world.wait_until("the request to finalize", |world| !world.scripted.held.is_empty());
        world.cas[LIVE].down = true;
        world.release();
        world.run_for(minutes(10));
        world.edit(&route, |route| route.settings.issuer = Some("other".into()));
        world.wait_within(seconds(5), "the certificate", |world| world.has_good_certificate(&route));
    });
}

#[test]
fn a_failure_after_a_passed_self_check_gets_one_quick_retry_within_the_budget() {
    simulate(|world| {
        world.network.firewalled = true;
        let route = add_shop(world);
        world.run_for(minutes(1));
        assert_eq!(world.cas[LIVE].failed_validations.len(), 2);
        world.throughout(minutes(59), "four validations fail at most", |world| {
            world.cas[LIVE].failed_validations.len() <= 4
        });
        world.delete(&route);
    });
}

#[test]
fn a_caa_record_for_another_ca_warns_and_delays_but_does_not_block() {
    simulate(|world| {
        world.network.caa = Some("other");
        let route = add_shop(world);
        world.wait_event(&route, Reason::SelfCheckFailed, &["CAA", HOST, "other"]);
        world.throughout(seconds(100), "nothing is ordered", |world| orders(world) == 0);
        world.wait_served(&route);

        let second = world.add_route("blog", "blog", "www.blog.test");
        world.wait_event(&second, Reason::SelfCheckFailed, &["CAA"]);
        world.network.caa = Some(LIVE);
        world.wait_within(seconds(10), "the certificate", |world| world.has_good_certificate(&second));
    });
}

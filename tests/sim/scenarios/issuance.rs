//! A first certificate, and the names that cannot have one.

use route_acme::model::*;

use super::{HOST, add_shop, diagnosed, finalizes, is_new_order, is_validation, issued, orders, world_with_route};
use crate::model::{LIVE, NewIssuer, refusal, simulate};

#[test]
fn a_route_gets_its_certificate_in_one_order_and_few_writes() {
    let (mut world, route) = world_with_route();
    world.trace = Some(Vec::new());
    assert!(world.run_until(seconds(2), |world| world.has_good_certificate(&route)));
    world.run_for(hours(1));
    assert_eq!((world.cas[LIVE].orders.len(), &world.violation), (1, &None));
    let events: Vec<_> = world.events.iter().map(|event| (&event.subject, event.problem.reason)).collect();
    assert_eq!(
        events,
        [(&NewIssuer::named(LIVE).key, Reason::AccountCreated), (&route, Reason::Issuing), (&route, Reason::Issued)]
    );
    // Four of the record, the Route, and the making and removal of the exposer and of the backend.
    assert_eq!(world.writes(), 9, "{:#?}", world.trace);
    assert_eq!(world.checker.unwrap().nothing_left(), Ok(()));
}

#[test]
fn twenty_hosts_take_twenty_orders_on_one_account() {
    simulate(|world| {
        for route in world.add_routes("shop", 20) {
            assert_eq!(world.wait_served(&route).names.to_vec(), world.cluster.target(&route).unwrap().hosts);
        }

        let ca = &world.cas[LIVE];
        assert_eq!((ca.orders.len(), ca.issued.len(), ca.failed_validations.len()), (20, 20, 0));
        assert!(ca.authorizations.iter().all(|authorization| authorization.account == ca.authorizations[0].account));
    });
}

#[test]
fn the_key_is_stored_before_the_order_is_finalized_so_a_crash_there_costs_no_certificate() {
    simulate(|world| {
        world.scripted.hold = Some(finalizes);
        world.scripted.crash_after = Some(finalizes);
        let route = add_shop(world);
        world.wait_until("the request to finalize", |world| !world.scripted.held.is_empty());
        let stored = world.cluster.records().find_map(|(_, secret)| secret.next_key).expect("the record holds a key");

        world.release();

        let served = world.wait_served(&route);
        assert!(world.scripted.crash_after.is_none(), "it never crashed");
        assert_eq!((world.cas.key_of(&served), orders(world), issued(world)), (stored, 1, 1));
    });
}

fn validates(effect: &Effect) -> bool {
    matches!(effect, Effect::Ca { request, .. } if is_validation(request))
}

#[test]
fn a_crash_as_the_ca_validates_costs_no_order() {
    simulate(|world| {
        world.scripted.crash_after = Some(validates);
        let route = add_shop(world);

        world.wait_served(&route);

        assert!(world.scripted.crash_after.is_none(), "it never crashed");
        assert_eq!((orders(world), issued(world)), (1, 1));
    });
}

#[test]
fn a_crash_before_the_ca_hears_that_it_should_validate_costs_no_order() {
    simulate(|world| {
        world.scripted.hold = Some(validates);
        let route = add_shop(world);
        world.wait_until("the request to validate", |world| !world.scripted.held.is_empty());

        world.scripted = Default::default();
        world.restart(0);

        world.wait_served(&route);
        assert_eq!((orders(world), issued(world)), (1, 1));
    });
}

#[test]
fn a_wildcard_with_no_dns01_solver_is_explained_and_costs_no_order() {
    simulate(|world| {
        let route = world.add_route("shop", "shop", "*.www.shop.test");

        let status = diagnosed(world, &route, Reason::NeedsDNS01, &["*.www.shop.test", "dns01 solver"]);

        assert_eq!((status.names[0].name.as_str(), orders(world)), ("*.www.shop.test", 0));
    });
}

#[test]
fn a_name_that_the_ca_refuses_is_explained_until_the_host_is_changed() {
    simulate(|world| {
        let detail = "Cannot issue for \"shop.local\": not under a public suffix";
        world.cas[LIVE].fail_next(is_new_order, refusal(400, AcmeError::RejectedIdentifier, detail));
        let route = world.add_route("shop", "shop", "shop.local");
        diagnosed(world, &route, Reason::InvalidHost, &["shop.local"]);

        world.edit(&route, |route| route.hosts = vec![HOST.into()]);

        world.wait_served(&route);
        assert_eq!(orders(world), 1);
    });
}

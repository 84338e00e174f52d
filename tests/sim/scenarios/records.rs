//! Records that outlive their Route, are lost, or are older than the Route.

use route_acme::model::*;

use super::{add_shop, is_revocation, orders, world_with_route};
use crate::model::{Body, LIVE, World, simulate};

/// Leaves both requests on the Route, as the commands do, and returns the third certificate.
fn renew_and_revoke(world: &mut World, route: &ObjectKey) -> Certificate {
    let first = world.wait_served(route);
    world.ask_for_renewal(route);
    let second = world.wait_replaced(route, &first);
    world.ask_for_revocation(route, &second);
    let third = world.wait_replaced(route, &second);
    world.run_for(seconds(5));
    third
}

#[track_caller]
fn assert_adopted_at_no_cost(world: &mut World, route: &ObjectKey, served: &Certificate) {
    world.wait_until("a record of the served certificate", |world| {
        world.cluster.records().any(|(_, secret)| secret.certificate.as_ref() == Some(served))
    });
    world.throughout(hours(1), "the CA is asked for nothing", |world| {
        (orders(world), world.cas[LIVE].times_of(is_revocation).len()) == (3, 1)
    });
    assert_eq!((&world.wait_served(route), world.status(route).state), (served, Some(State::Ready)));
}

#[test]
fn a_route_made_again_is_restored_for_seven_days_and_then_its_record_goes() {
    for (absence, orders) in [(days(6), 1), (days(8), 2)] {
        let (mut world, route) = world_with_route();
        world.run_for(minutes(1));
        world.delete(&route);
        world.run_for(absence);
        assert_eq!(world.cluster.of_kind(Kind::Record).count(), 2 - orders);
        world.add_route("shop", "shop", "www.shop.test");
        assert!(world.run_until(minutes(1), |world| world.has_good_certificate(&route)));
        assert_eq!(world.cas[LIVE].orders.len(), orders);
    }
}

/// A record with the old Namespace's UID would be erased when its Route is made again.
#[test]
fn a_namespace_that_is_made_again_at_once_is_read_again() {
    for earlier_kind in [Kind::ROUTE, Kind::INGRESS] {
        let mut world = World::new(1, 1);
        let earlier = match earlier_kind {
            Kind::ROUTE => world.add_route("shop", "earlier", "earlier.shop.test"),
            _ => world.add_ingress("shop", "earlier", &["earlier.shop.test"]),
        };
        world.wait_served(&earlier);
        world.stall_watch(0, Kind::INGRESS);
        world.delete_namespace("shop");
        let route = add_shop(&mut world);
        let served = world.wait_served(&route);
        assert!(world.now < World::new(1, 1).now + seconds(5), "the first read is still kept");

        world.delete(&route);
        world.run_for(minutes(1));
        add_shop(&mut world);
        assert_eq!(world.wait_served(&route), served, "after {earlier}");
    }
}

#[test]
fn a_deleted_record_is_rebuilt_and_old_requests_stay_done() {
    simulate(|world| {
        let route = add_shop(world);
        let served = renew_and_revoke(world, &route);

        let record = world.cluster.records().next().unwrap().0.clone();
        world.delete(&record);

        assert_adopted_at_no_cost(world, &route, &served);
    });
}

#[test]
fn an_old_record_does_not_bring_its_certificate_back() {
    simulate(|world| {
        let route = add_shop(world);
        world.wait_served(&route);
        world.run_for(seconds(5));
        let (record, backup) =
            world.cluster.records().map(|(key, secret)| (key.clone(), secret.clone())).next().unwrap();
        let served = renew_and_revoke(world, &route);
        let inline_writes = world.inline_writes;

        world.delete(&record);
        world.put(&record, Body::Record(Box::new(backup)));
        world.restart(0);

        assert_adopted_at_no_cost(world, &route, &served);
        assert_eq!(world.inline_writes, inline_writes, "a certificate was written");
    });
}

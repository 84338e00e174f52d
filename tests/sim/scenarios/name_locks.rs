//! One account has at most one order for a name at a time, since a CA would mix two up.

use route_acme::model::*;

use super::{HOST, is_new_order, issued, stalled_route};
use crate::model::{LIVE, World, simulate};

fn requests_for_orders(world: &World) -> usize {
    world.cas[LIVE].times_of(is_new_order).len()
}

#[test]
fn an_order_waits_for_one_that_has_one_of_its_names() {
    simulate(|world| {
        let route = stalled_route(world);

        let ingress = world.add_ingress("shop", "pair", &[HOST, "store.shop.test"]);

        world.wait_event(&ingress, Reason::Conflict, &["Another order for", HOST]);
        assert_eq!(requests_for_orders(world), 1);
        world.cluster.router.backends_blocked = false;
        world.wait_all_served(&[route, ingress]);
        assert_eq!(issued(world), 2);
    });
}

#[test]
fn a_name_is_locked_while_its_order_is_placed_and_not_yet_recorded() {
    simulate(|world| {
        world.scripted.hold = Some(|effect| matches!(effect, Effect::Ca { request, .. } if is_new_order(request)));
        let targets = [super::add_shop(world), world.add_ingress("shop", "pair", &[HOST, "store.shop.test"])];

        world.run_for(seconds(5));

        assert_eq!(world.scripted.held.len(), 1);
        world.release();
        world.wait_all_served(&targets);
    });
}

#[test]
fn another_namespace_is_not_handed_an_open_order_before_or_after_a_restart() {
    simulate(|world| {
        world.cas[LIVE].behaviour.reuses_orders = true;
        let owner = stalled_route(world);

        let other = world.add_route("other", "shop", HOST);

        world.wait_event(&other, Reason::Conflict, &["Another order for", HOST]);
        world.restart(0);
        world.throughout(seconds(30), "the CA is asked for one order", |world| requests_for_orders(world) == 1);
        world.cluster.router.backends_blocked = false;
        world.wait_served(&owner);
        world.throughout(minutes(10), "only the owner has a certificate", |world| {
            issued(world) == 1 && world.cluster.served(&other).is_none()
        });
    });
}

#[test]
fn a_tenant_cannot_keep_a_name_locked_with_one_order_after_the_other() {
    simulate(|world| {
        for number in 0..30 {
            world.add_ingress("other", &format!("forged{number}"), &[HOST, &format!("{number}.other.test")]);
        }
        world.wait_until("the tenant's first order", |world| requests_for_orders(world) == 1);

        let owner = super::add_shop(world);

        world.wait_within(minutes(10), "the owner's certificate", |world| world.has_good_certificate(&owner));
        assert_eq!(requests_for_orders(world), 2);
    });
}

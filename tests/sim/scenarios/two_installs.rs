//! Two installs that serve the same namespace by mistake.

use route_acme::model::*;

use super::{add_shop, orders, stalled_route};
use crate::model::{INSTALL, LIVE, NewIssuer, World, simulate};

const LATER: &str = "annex";

fn add_later_install(world: &mut World) {
    world.add_install(LATER, 1);
    world.apply_issuer(&NewIssuer::named(LIVE).namespace(LATER));
}

#[test]
fn the_later_one_stands_back_from_a_route_and_its_exposer() {
    simulate(|world| {
        let route = stalled_route(world);
        let exposer = world.wait_exposer().key;
        let before = world.cluster.view(&exposer);
        world.wait_status(&route, |status| status.install.as_deref() == Some(INSTALL));

        add_later_install(world);

        world.wait_event(&route, Reason::Conflict, &[INSTALL, LATER, "stands back"]);
        assert_eq!(world.cluster.view(&exposer), before);
        world.cluster.router.backends_blocked = false;
        world.wait_served(&route);
        world.run_for(hours(1));
        assert_eq!(world.status(&route).install.as_deref(), Some(INSTALL));
        assert_eq!((orders(world), world.replicas[1].writes), (1, 0));
    });
}

#[test]
fn the_later_one_takes_over_with_no_order_once_the_first_has_stopped() {
    simulate(|world| {
        let route = add_shop(world);
        let served = world.wait_served(&route);
        world.run_for(minutes(1));
        add_later_install(world);
        world.wait_event(&route, Reason::Conflict, &["stands back"]);

        world.set_leading(0, false);

        world.wait_status(&route, |status| status.install.as_deref() == Some(LATER));
        assert_eq!((world.wait_served(&route), orders(world)), (served, 1));
    });
}

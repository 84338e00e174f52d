//! The CA is away for a while. The work must be finished, and the CA not flooded.

use route_acme::model::*;

use super::{finalizes, issued, world_with_route};
use crate::model::{LIVE, simulate};

#[test]
fn a_ca_that_goes_away_for_hours_while_it_validates_costs_no_order() {
    let (mut world, route) = world_with_route();
    world.cas[LIVE].behaviour.validation_takes = seconds(30);
    world.run_for(seconds(10));
    world.cas[LIVE].down = true;
    world.run_for(hours(3));
    world.cas[LIVE].down = false;
    assert!(world.run_until(minutes(2), |world| world.has_good_certificate(&route)));
    assert_eq!(world.cas[LIVE].orders.len(), 1);
}

#[test]
fn a_ca_that_is_gone_for_a_minute_is_reported_to_every_route_and_seldom_asked() {
    simulate(|world| {
        world.scripted.hold = Some(finalizes);
        let mut routes = world.add_routes("shop", 10);
        world.wait_until("the first request to finalize", |world| !world.scripted.held.is_empty());
        let before = world.cas[LIVE].requests.len();

        world.cas[LIVE].down = true;
        world.release();
        routes.push(world.add_route("shop", "meanwhile", "meanwhile.shop.test"));
        world.run_for(minutes(1));

        assert!(routes.iter().all(|route| world.has_event(route, Reason::CAUnavailable)));
        let tries = world.cas[LIVE].requests.len() - before;
        assert!((1..120).contains(&tries), "{tries} tries");
        world.cas[LIVE].down = false;
        world.wait_all_served(&routes);
        assert_eq!(issued(world), 11);
    });
}

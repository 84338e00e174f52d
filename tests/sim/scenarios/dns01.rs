//! TXT values that are slow to show, or hard to remove.

use route_acme::model::*;

use crate::model::World;

#[test]
fn a_txt_value_that_never_shows_is_reported_and_the_ca_tries_at_the_deadline() {
    let mut world = World::new(1, 1);
    world.network.dns_lags = true;
    let route = world.add_route("shop", "shop", "*.dns.shop.test");
    assert!(!world.run_until(minutes(9), |world| world.has_good_certificate(&route)));
    assert!(world.has_event(&route, Reason::SelfCheckFailed));
    assert!(world.run_until(minutes(2), |world| world.has_good_certificate(&route)));
}

#[test]
fn a_txt_value_that_cannot_be_removed_is_tried_for_a_day() {
    for (refuses_for, left) in [(hours(23), 0), (hours(25), 1)] {
        let mut world = World::new(1, 1);
        let route = world.add_route("shop", "shop", "*.dns.shop.test");
        assert!(world.run_until(minutes(1), |world| !world.network.txt.is_empty()));
        world.network.dns_refuses_updates = true;
        world.delete(&route);
        world.run_for(refuses_for);
        world.network.dns_refuses_updates = false;
        world.run_for(hours(1));
        assert_eq!(world.network.txt.len(), left);
    }
}

#[test]
fn a_txt_value_whose_write_lands_after_its_removal_goes_too() {
    let mut world = World::new(1, 1);
    let route = world.add_route("shop", "shop", "*.dns.shop.test");
    assert!(world.run_until(minutes(1), |world| !world.network.txt.is_empty()));
    let published = world.network.txt.clone();
    assert!(world.run_until(minutes(1), |world| world.has_good_certificate(&route) && world.network.txt.is_empty()));
    world.run_for(seconds(10));
    (world.network.txt, world.checker) = (published, None);
    assert!(world.run_until(minutes(1), |world| world.network.txt.is_empty()));
}

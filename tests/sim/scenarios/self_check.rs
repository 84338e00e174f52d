//! The self check advises, and never blocks for ever.

use route_acme::model::*;

use super::{HOST, add_shop, is_new_order, is_validation, orders};
use crate::model::{LIVE, simulate};

#[test]
fn with_nothing_reachable_the_ca_tries_after_the_deadline() {
    simulate(|world| {
        world.network.unreachable = true;
        world.configure(|config| config.self_check_timeout = seconds(20));
        let route = add_shop(world);

        world.wait_event(&route, Reason::SelfCheckFailed, &["from inside the cluster"]);
        world.wait_served(&route);

        let ca = &world.cas[LIVE];
        assert!(ca.times_of(is_validation)[0].since(ca.times_of(is_new_order)[0]) >= seconds(20));
        assert_eq!(orders(world), 1);
    });
}

#[test]
fn a_required_check_keeps_the_ca_away_until_it_passes() {
    simulate(|world| {
        world.network.unresolvable_inside.insert(HOST.into());
        world.configure(|config| config.self_check_timeout = seconds(2));
        let route = world.add_route_with("shop", "shop", HOST, |route| route.settings.self_check = SelfCheck::Required);
        world.wait_event(&route, Reason::SelfCheckFailed, &["no such name"]);

        world.throughout(hours(1), "the CA is not asked to validate", |world| {
            world.cas[LIVE].times_of(is_validation).is_empty()
        });

        world.network.unresolvable_inside.clear();
        world.wait_served(&route);
    });
}

#[test]
fn a_check_that_is_off_sends_no_probe() {
    simulate(|world| {
        let route = world.add_route_with("shop", "shop", HOST, |route| route.settings.self_check = SelfCheck::Off);

        world.wait_served(&route);

        assert_eq!(world.network.probes, 0);
    });
}

//! Work that cannot go on holds up none that can, and what does not concern an order leaves it alone.

use route_acme::model::*;

use super::{HOST, add_shop, orders, stalled_route};
use crate::model::{Body, Interference, LIVE, NewIssuer, TargetTls, Webhook, World, simulate};

#[test]
fn editing_an_issuers_contact_drops_no_order() {
    simulate(|world| {
        world.cluster.router.backends_blocked = true;
        let routes = world.add_routes("shop", 25);
        for edit in 0..12 {
            world.run_for(seconds(3));
            world.apply_issuer(&NewIssuer::named(LIVE).contact(edit));
        }
        world.cluster.router.backends_blocked = false;
        world.wait_all_served(&routes);
        assert_eq!(orders(world), 25);
    });
}

#[test]
fn records_that_cannot_be_created_cost_no_order_and_hold_up_no_renewal() {
    simulate(|world| {
        let old = world.foreign_certificate(HOST, days(50));
        let adopted = world.add_route_with("shop", "shop", HOST, |route| route.tls = TargetTls::Inline(old.clone()));
        world.wait_event(&adopted, Reason::Adopted, &[]);
        let matches = |effect: &ClusterEffect| matches!(effect, ClusterEffect::WriteRecord { preconditions: None, .. });
        world.cluster.webhook = Some(Webhook { matches, action: Interference::Refuses });
        // Every slot is taken before the first refusal is heard.
        world.scripted.hold =
            Some(|effect| matches!(effect, Effect::Cluster(ClusterEffect::WriteRecord { preconditions: None, .. })));
        let routes = world.add_routes("shop", 60);
        world.run_for(seconds(1));
        world.release();
        world.wait_until("each to be told why", |world| routes.iter().all(|route| !world.warnings(route).is_empty()));
        assert_eq!(orders(world), 0);

        world.edit(&adopted, |route| route.settings.renew_before = Some(RenewBefore::Span(days(45))));
        world.wait_replaced(&adopted, &old);
        world.cluster.webhook = None;
        world.wait_all_served(&routes);
        assert_eq!(orders(world), 61);
    });
}

#[test]
fn a_route_deleted_just_before_the_ca_is_asked_leaves_no_order() {
    simulate(|world| {
        world.scripted.crash_after = Some(
            |effect| matches!(effect, Effect::Cluster(ClusterEffect::WriteRecord { record, .. }) if record.challenges().iter().any(|it| it.accepted)),
        );
        let route = add_shop(world);
        world.wait_until("the record to say that the CA will be asked", |world| world.scripted.crash_after.is_none());
        world.delete(&route);
        world.wait_within(seconds(5), "the order to end", |world| {
            world.cluster.records().all(|(_, secret)| secret.record.order.is_none())
        });
    });
}

#[test]
fn a_route_api_that_is_missing_for_a_while_costs_no_order_and_rewrites_no_record() {
    for at_start in [false, true] {
        simulate(|world| {
            let settled = world.add_routes("blog", 3);
            world.wait_all_served(&settled);
            world.run_for(seconds(10));
            let route = stalled_route(world);
            let versions = |world: &World| -> Vec<_> {
                world.cluster.of_kind(Kind::Record).map(|(_, entry)| entry.preconditions.version).collect()
            };
            let before = versions(world);
            if at_start {
                world.cluster.without_routes = true;
                world.restart(0);
                world.cluster.without_routes = false;
            } else {
                world.lose_api(0, Kind::ROUTE);
            }
            world.run_for(seconds(20));
            assert_eq!(versions(world), before);
            world.cluster.router.backends_blocked = false;
            world.relist(0, Kind::ROUTE);
            world.wait_served(&route);
            assert_eq!(orders(world), 4);
        });
    }
}

#[test]
fn a_first_start_has_little_work_in_flight_and_lets_another_namespace_pass() {
    simulate(|world| {
        world.checker = None;
        world.set_leading(0, false);
        for number in 0..400 {
            let host = format!("{number}.crowd.test");
            let bought = world.foreign_certificate(&host, days(1));
            world.add_route_with("crowd", &format!("r{number}"), &host, |route| route.tls = TargetTls::Inline(bought));
        }
        world.scripted.hold =
            Some(|effect| matches!(effect, Effect::Cluster(ClusterEffect::ReadNamespace(name)) if &**name == "crowd"));
        world.set_leading(0, true);
        let route = add_shop(world);
        world.wait_served(&route);
        assert_eq!(world.scripted.held.len(), 6);
        world.release();
        world.wait_until("every adoption", |world| world.cluster.records().count() == 401);
    });
}

#[test]
fn orders_that_wait_for_rsa_keys_hold_up_no_delivery() {
    simulate(|world| {
        let route = add_shop(world);
        let certificate = world.wait_served(&route);
        world.run_for(hours(1));
        world.scripted.hold = Some(|effect| effect.key_to_make().is_some());
        let with_rsa = |number| {
            world.add_route_with("shop", &format!("r{number}"), &format!("{number}.shop.test"), |route| {
                route.settings.key_algorithm = Some(KeyAlgorithm::Rsa4096);
            })
        };
        let waiting: Vec<_> = (0..20).map(with_rsa).collect();
        world.wait_until("every order to wait for its key", |world| orders(world) == 1 + waiting.len());

        world.edit(&route, |route| route.tls = TargetTls::Absent);

        world.wait_within(seconds(5), "the certificate", |world| world.cluster.served(&route) == Some(&certificate));
        world.release();
        world.wait_all_served(&waiting);
    });
}

#[test]
fn an_ingress_keeps_its_one_exposer_while_the_route_api_is_missing() {
    simulate(|world| {
        world.cluster.router.backends_blocked = true;
        let ingress = world.add_ingress("shop", "shop", &[HOST]);
        let exposers = |world: &World| world.cluster.keys(|_, body| matches!(body, Body::Exposer(_)));
        world.wait_until("the exposer", |world| !exposers(world).is_empty());
        let before = exposers(world);

        world.lose_api(0, Kind::ROUTE);
        world.throughout(seconds(20), "it is the only one", |world| exposers(world) == before);

        world.cluster.router.backends_blocked = false;
        world.relist(0, Kind::ROUTE);
        world.wait_served(&ingress);
    });
}

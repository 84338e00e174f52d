//! Exposers: never two on a path, and never one left behind.

use route_acme::model::*;

use super::{HOST, add_shop, is_validation, issued, orders, stalled_route, world_with_route};
use crate::model::{LIVE, TargetTls, World, simulate};

fn records_an_order(effect: &Effect) -> bool {
    matches!(effect, Effect::Cluster(ClusterEffect::WriteRecord { record, .. }) if record.order.is_some())
}

#[test]
fn nothing_is_made_for_an_order_until_it_is_on_record() {
    simulate(|world| {
        world.scripted.hold = Some(records_an_order);
        let route = add_shop(world);

        world.run_for(seconds(5));

        assert_eq!((world.cluster.of_kind(Kind::Backend).count(), world.cluster.exposers().count()), (0, 0));
        assert_eq!(orders(world), 1);
        world.release();
        world.wait_served(&route);
    });
}

/// The live list cannot see a create that is still on its way, so only the pinned name keeps the two apart.
#[test]
fn a_create_that_lands_after_a_second_order_with_the_same_token_makes_no_second_exposer() {
    simulate(|world| {
        (world.cas[LIVE].behaviour.repeats_tokens, world.cluster.router.backends_blocked) = (true, true);
        world.scripted.hold = Some(|effect| matches!(effect, Effect::Cluster(ClusterEffect::CreateExposer { .. })));
        let route = add_shop(world);
        world.wait_until("the first create", |world| !world.scripted.held.is_empty());
        world.scripted.hold = None;

        world.restart(0);
        world.edit(&route, |route| route.settings.key_algorithm = Some(KeyAlgorithm::Rsa2048));
        world.wait_until("the second order's exposer", |world| {
            orders(world) == 2 && world.cluster.exposers().count() == 1
        });
        let authorizations = &world.cas[LIVE].authorizations;
        assert_eq!(authorizations[0].token, authorizations[1].token);
        world.release();

        world.throughout(seconds(5), "there is one exposer", |world| world.cluster.exposers().count() == 1);
        world.cluster.router.backends_blocked = false;
        world.wait_served(&route);
        assert_eq!(issued(world), 1);
    });
}

#[test]
fn a_record_that_lands_late_with_a_name_of_its_own_takes_the_earlier_one() {
    simulate(|world| {
        (world.cas[LIVE].behaviour.repeats_tokens, world.cluster.router.backends_blocked) = (true, true);
        world.scripted.hold = Some(records_an_order);
        let ingress = world.add_ingress("shop", "pair", &[HOST, "store.shop.test"]);
        world.wait_until("the first record", |world| !world.scripted.held.is_empty());
        let late_record = std::mem::take(&mut world.scripted.held);
        world.edit(&ingress, |ingress| ingress.managed = false);
        world.restart(0);
        world.scripted.hold = Some(|effect| matches!(effect, Effect::Cluster(ClusterEffect::CreateExposer { .. })));
        let route = add_shop(world);
        world.wait_until("the Route's create", |world| !world.scripted.held.is_empty());
        let late_create = std::mem::replace(&mut world.scripted.held, late_record);
        world.delete(&route);
        world.restart(0);
        world.run_for(seconds(1));

        world.set_leading(0, false);
        world.edit(&ingress, |ingress| ingress.managed = true);
        world.release();
        world.run_for(seconds(1));
        world.set_leading(0, true);

        let on_the_host = |world: &World| world.cluster.exposers().filter(|plan| plan.host == HOST).count();
        world.wait_until("the Ingress's exposer", |world| on_the_host(world) == 1);
        assert_eq!(orders(world), 3, "the late record's order is dropped, and placed again");
        world.scripted.held = late_create;
        world.release();
        world.throughout(seconds(5), "there is one exposer", |world| on_the_host(world) == 1);
        world.cluster.router.backends_blocked = false;
        world.wait_served(&ingress);
    });
}

#[test]
fn a_pin_outlives_its_order_and_goes_with_the_next_renewal() {
    let (mut world, route) = world_with_route();
    let tokens = |world: &World| -> Vec<String> {
        let (key, _) = world.cluster.of_kind(Kind::Record).next().unwrap();
        world.cluster.record(key).unwrap().record.pins.iter().map(|pin| pin.token.clone()).collect()
    };
    assert!(world.run_until(seconds(2), |world| world.has_good_certificate(&route)));
    assert_eq!(tokens(&world), ["live0"]);
    world.run_for(days(70));
    assert_eq!(tokens(&world), ["live1"]);
}

#[test]
fn a_backend_is_read_again_only_while_no_self_check_passes_through_it() {
    for (backends_blocked, rereads) in [(false, 0), (true, 1)] {
        let mut world = World::new(1, 1);
        world.cluster.router.backends_blocked = backends_blocked;
        world.scripted.hold =
            Some(|effect| matches!(effect, Effect::Cluster(ClusterEffect::EnsureBackend { exists: true, .. })));
        for number in 0..40 {
            world.add_route("shop", &format!("r{number}"), &format!("{number}.shop.test"));
            world.run_for(millis(500));
        }
        assert_eq!(world.scripted.held.len(), rereads, "with backends blocked: {backends_blocked}");
    }
}

#[test]
fn removing_the_annotation_mid_order_leaves_nothing() {
    simulate(|world| {
        let route = stalled_route(world);
        world.wait_status(&route, |status| status.state.is_some());

        world.edit(&route, |route| route.managed = false);

        world.wait_until("the exposer and the status to go", |world| {
            world.cluster.exposers().count() == 0 && world.cluster.target(&route).unwrap().status.is_none()
        });
        world.cluster.router.backends_blocked = false;
        world.run_for(hours(1));
        assert_eq!(world.cas[LIVE].times_of(is_validation), []);
        assert_eq!((orders(world), issued(world), world.cluster.exposers().count()), (1, 0, 0));
        assert_eq!(world.cluster.target(&route).unwrap().tls, TargetTls::Absent);
    });
}

#[test]
fn changing_the_host_mid_order_leaves_nothing_of_the_old_one() {
    simulate(|world| {
        let route = stalled_route(world);

        world.edit(&route, |route| route.hosts = vec!["new.shop.test".into()]);

        world
            .wait_until("the old host's exposer to go", |world| world.cluster.exposers().all(|plan| plan.host != HOST));
        world.cluster.router.backends_blocked = false;
        assert_eq!(world.wait_served(&route).names.to_vec(), ["new.shop.test"]);
        assert_eq!(issued(world), 1);
    });
}

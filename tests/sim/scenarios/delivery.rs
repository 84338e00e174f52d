//! Getting an issued certificate to where it is wanted, and keeping it there.

use route_acme::model::*;

use super::{HOST, add_shop, issued, orders};
use crate::model::{Body, LIVE, SecretObject, TargetTls, World, simulate};

fn add_route_with_delivery(world: &mut World, delivery: Delivery) -> (ObjectKey, ObjectKey) {
    let route = world.add_route_with("shop", "shop", HOST, |route| route.delivery = delivery);
    (route.clone(), route.secret_beside("shop"))
}

#[test]
fn adoptions_reach_the_routers_in_waves() {
    let mut world = World::new(1, 1);
    for number in 0..450 {
        let host = format!("{number}.shop.test");
        let tls = TargetTls::Inline(world.foreign_certificate(&host, days(1)));
        world.add_route_with("shop", &format!("route{number}"), &host, |route| route.tls = tls);
    }
    world.checker = None;
    let written = [10, 30, 30].map(|span| {
        world.run_for(seconds(span));
        world.cluster.targets().filter(|(_, target)| target.status.is_some()).count()
    });
    assert_eq!((written, world.cas[LIVE].orders.len()), ([200, 400, 450], 0));
}

#[test]
fn someone_elses_secret_is_never_overwritten() {
    simulate(|world| {
        let secret = ObjectKey::new(Kind::TlsSecret, "shop", "database");
        let manager = SecretManager::Unwritable("its type is not kubernetes.io/tls".into());
        world.put(&secret, Body::Secret(Box::new(SecretObject::of(manager, None))));
        let before = world.cluster.view(&secret);

        let route = world.add_route_with("shop", "database", HOST, |route| route.wants_copy = true);

        world.wait_event(&route, Reason::Conflict, &["database", "left alone"]);
        let served = world.wait_served(&route);
        world.run_for(minutes(1));
        assert_eq!(world.cluster.view(&secret), before);

        world.delete(&secret);
        world.wait_until("the copy", |world| world.cluster.held_by(&secret) == Some(&served));
    });
}

#[test]
fn wiping_the_certificate_twenty_times_costs_no_order() {
    simulate(|world| {
        let route = add_shop(world);
        let certificate = world.wait_served(&route);

        for _ in 0..20 {
            world.run_for(millis(100));
            world.edit(&route, |route| (route.tls, route.last_editor) = (TargetTls::Empty, Some("argocd-controller")));
            assert_eq!(world.wait_served(&route), certificate);
        }

        world.wait_event(&route, Reason::Restored, &["no new order"]);
        world.wait_event(&route, Reason::Conflict, &["argocd-controller"]);
        assert_eq!(orders(world), 1);
    });
}

#[test]
fn an_external_secret_is_granted_to_the_router_again_when_it_is_made_again_and_outlives_its_route() {
    simulate(|world| {
        let (route, secret) = add_route_with_delivery(world, Delivery::External);
        let served = world.wait_served(&route);
        assert_eq!(world.cluster.target(&route).unwrap().tls, TargetTls::External("shop".into()));
        world.run_for(hours(1));

        world.delete(&secret);
        assert_eq!(world.wait_served(&route), served);

        world.delete(&route);
        world.throughout(hours(1), "the Secret stays", |world| world.cluster.held_by(&secret) == Some(&served));
        assert_eq!((orders(world), world.inline_writes), (1, 0));
    });
}

#[test]
fn a_passthrough_route_gets_a_secret_that_goes_with_it() {
    simulate(|world| {
        let (route, secret) = add_route_with_delivery(world, Delivery::OwnSecret);
        world.wait_served(&route);
        world.wait_status(&route, |status| status.state == Some(State::Ready));
        assert_eq!(world.cluster.target(&route).unwrap().tls, TargetTls::Absent);

        world.delete(&route);

        world.throughout(minutes(1), "the Secret is gone", |world| world.cluster.secret(&secret).is_none());
    });
}

#[test]
fn a_certificate_that_the_router_refuses_is_taken_back() {
    simulate(|world| {
        world.cluster.router.rsa_only = true;
        let route = add_shop(world);

        world.wait_event(&route, Reason::CertificateRejected, &["ExtendedValidationFailed", "given back"]);

        world.wait_until("the Route to be as it was", |world| {
            world.cluster.target(&route).unwrap().tls == TargetTls::Absent
        });
        world.edit(&route, |route| route.settings.key_algorithm = Some(KeyAlgorithm::Rsa2048));
        let accepted = world.wait_served(&route);
        world.run_for(seconds(5));

        world.edit(&route, |route| route.settings.key_algorithm = Some(KeyAlgorithm::EcdsaP384));
        world.wait_until("a second refusal", |world| {
            issued(world) == 3 && world.status(&route).reason == Some(Reason::CertificateRejected)
        });
        assert_eq!(world.wait_served(&route), accepted);
    });
}

#[test]
fn the_router_can_read_an_external_secret_that_was_restored_just_before_a_crash() {
    simulate(|world| {
        let route = world.add_route_with("shop", "shop", HOST, |route| route.delivery = Delivery::External);
        world.wait_served(&route);
        world.run_for(hours(1));
        world.scripted.crash_after =
            Some(|effect| matches!(effect, Effect::Cluster(ClusterEffect::WriteSecret { .. })));

        world.delete(&route.secret_beside("shop"));

        world.wait_within(days(1), "the certificate to be served again", |world| world.has_good_certificate(&route));
    });
}

//! What OpenShift's router says late, takes back, or never says.

use route_acme::model::*;

use super::{HOST, add_shop, is_validation, orders, stalled_route};
use crate::model::{LIVE, simulate};

#[test]
fn an_exposer_that_is_served_before_it_is_admitted_is_not_waited_for() {
    simulate(|world| {
        world.cluster.router.admission_lag = minutes(1);
        let route = add_shop(world);
        world.wait_within(seconds(3), "the certificate", |world| world.has_good_certificate(&route));
        assert_eq!(world.warnings(&route), []);
    });
}

#[test]
fn one_that_is_neither_served_nor_admitted_is_blamed_only_after_70_seconds() {
    simulate(|world| {
        world.cluster.router.admission_lag = days(1);
        let route = stalled_route(world);
        world.throughout(seconds(69), "there is no warning", |world| world.warnings(&route).is_empty());
        world.wait_event(&route, Reason::ExposerRejected, &["exposer-labels"]);
        world.run_for(minutes(3));
        assert_eq!(world.cas[LIVE].times_of(is_validation), []);
        world.delete(&route);
    });
}

#[test]
fn with_no_self_check_the_ca_is_not_asked_before_admission() {
    simulate(|world| {
        world.cluster.router.admission_lag = minutes(1);
        let route = world.add_route_with("shop", "shop", HOST, |route| route.settings.self_check = SelfCheck::Off);
        world.throughout(minutes(1), "the CA is not asked", |world| world.cas[LIVE].times_of(is_validation).is_empty());
        world.wait_served(&route);
    });
}

#[test]
fn the_routers_right_to_read_a_secret_is_given_back_each_time_that_it_is_taken() {
    simulate(|world| {
        let route = world.add_route_with("shop", "shop", HOST, |route| route.delivery = Delivery::External);
        world.wait_served(&route);
        for _ in 0..2 {
            world.cluster.router.readable_secrets.clear();
            world.cluster.let_routers_see(&route, world.now);
            world.wait_within(seconds(15), "the repair", |world| world.has_good_certificate(&route));
        }
        assert_eq!(orders(world), 1);
    });
}

#[test]
fn an_ingresss_class_chooses_its_exposer() {
    for (case, class, makes_routes, want) in [
        ("one with no class becomes a Route", None, None, ExposerKind::Route),
        ("another controller's does not", Some("nginx"), Some(false), ExposerKind::Ingress),
        ("OpenShift's does, whatever its name", Some("public"), Some(true), ExposerKind::Route),
        ("a class that cannot be read goes by its name", Some("openshift-default"), None, ExposerKind::Route),
        ("which may be another's", Some("nginx"), None, ExposerKind::Ingress),
    ] {
        simulate(|world| {
            let key = ObjectKey::new(Kind::IngressClass, "", class.unwrap_or_default());
            let object = makes_routes.map(|makes_routes| Object::IngressClass { makes_routes });
            world.tell(0, Input::Changed(Change { key, version: 1, object }));
            let ingress = world.add_ingress("shop", "shop", &[HOST]);
            world.edit(&ingress, |ingress| ingress.class = class);
            assert_eq!(world.wait_exposer().kind, want, "{case}");
            world.wait_served(&ingress);
        });
    }
}

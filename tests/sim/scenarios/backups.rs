//! The copy of a key that we did not make, which comes before it is overwritten.

use route_acme::model::*;

use super::{HOST, orders, predecessors_status, with_predecessors_key};
use crate::model::{Body, LIVE, TargetTls, World, simulate};

fn add_route_with_bought(world: &mut World, age: Duration) -> (ObjectKey, Certificate) {
    let bought = world.foreign_certificate(HOST, age);
    (world.add_route_with("shop", "shop", HOST, |route| route.tls = TargetTls::Inline(bought.clone())), bought)
}

fn backups(world: &World) -> Vec<ObjectKey> {
    world.cluster.keys(|_, body| matches!(body, Body::Secret(secret) if secret.is_backup()))
}

#[test]
fn a_bought_pair_is_kept_for_good_and_our_own_is_not() {
    simulate(|world| {
        let (route, bought) = add_route_with_bought(world, days(65));

        world.wait_replaced(&route, &bought);

        let [backup] = &backups(world)[..] else { panic!("there is not one backup") };
        world.wait_event(&route, Reason::Replaced, &[&bought.serial, &backup.to_string()]);
        world.restart(0);
        world.throughout(days(84), "it is kept", |world| world.cluster.held_by(backup) == Some(&bought));
        assert_eq!((backups(world), orders(world)), (vec![backup.clone()], 2));
    });
}

#[test]
fn a_pair_that_is_pasted_beside_openshift_acmes_status_is_backed_up() {
    type Difference = fn(&mut Certificate);
    let cases: [(&str, &str, Difference); 5] = [
        ("the order failed", "invalid", |_| ()),
        ("it is of another day", "valid", |it| it.not_before = it.not_before - days(1)),
        ("it lasts longer", "valid", |it| it.not_after = it.not_after + days(9)),
        ("it has two names", "valid", |it| it.names = Names::new([HOST.into(), "shop.test".into()])),
        ("its key is not RSA", "valid", |it| it.key_algorithm = Some(KeyAlgorithm::EcdsaP256)),
    ];
    for (case, order_status, differ) in cases {
        simulate(|world| {
            let mut bought = with_predecessors_key(world.foreign_certificate(HOST, days(70)));
            bought.not_after = bought.not_after - days(1);
            let mut status = predecessors_status(LIVE, &bought);
            status.provisioning_status.order_status = Some(order_status.to_owned());
            differ(&mut bought);
            let route = world.add_route_with("shop", "shop", HOST, |route| {
                (route.tls, route.status) = (TargetTls::Inline(bought.clone()), Some(status));
            });

            world.wait_replaced(&route, &bought);

            let kept: Vec<_> = backups(world).iter().filter_map(|key| world.cluster.held_by(key)).collect();
            assert_eq!(kept, [&bought], "{case}");
        });
    }
}

#[test]
fn an_object_keeps_its_first_backup_and_its_latest_three() {
    simulate(|world| {
        let route = super::add_shop(world);
        world.wait_served(&route);
        let mut pasted = Vec::new();
        for _ in 0..6 {
            let expired = world.foreign_certificate(HOST, days(100));
            world.edit(&route, |route| route.tls = TargetTls::Inline(expired.clone()));
            world.run_for(hours(1));
            pasted.push(expired);
        }

        let kept: Vec<_> = backups(world).iter().map(|key| world.cluster.held_by(key).unwrap().clone()).collect();
        let is_kept: Vec<_> = pasted.iter().map(|pair| kept.contains(pair)).collect();
        assert_eq!(is_kept, [true, false, false, true, true, true]);
    });
}

#[test]
fn a_pair_for_other_names_is_kept_too() {
    simulate(|world| {
        let other = world.foreign_certificate("other.shop.test", days(1));
        let route = world.add_route_with("shop", "shop", HOST, |route| route.tls = TargetTls::Inline(other.clone()));
        world.wait_served(&route);
        world.wait_event(&route, Reason::Replaced, &["other.shop.test"]);
    });
}

#[test]
fn with_no_room_for_the_copy_it_warns_and_in_the_last_sixth_keeps_it_beside_the_record() {
    simulate(|world| {
        world.cluster.namespaces_without_room.insert("shop");
        let (route, bought) = add_route_with_bought(world, days(74) + hours(22));

        world.wait_event(&route, Reason::ClusterError, &["not replaced until", "quota"]);
        world.throughout(hours(1), "it stays", |world| world.cluster.served(&route) == Some(&bought));

        world.run_for(hours(1));
        world.wait_event(&route, Reason::Replaced, &["Secret acme/shop-replaced"]);
        assert_eq!(orders(world), 1);
    });
}

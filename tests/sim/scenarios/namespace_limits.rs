//! `--max-names-per-namespace`.

use route_acme::model::*;

use super::{add_shop, orders};
use crate::model::{World, simulate};

fn assert_refused(world: &mut World, target: &ObjectKey) {
    world.wait_event(target, Reason::NotAllowed, &["limit of", "--max-names-per-namespace"]);
    world.wait_status(target, |status| status.state == Some(State::Failed));
}

#[test]
fn past_the_limit_a_new_certificate_is_refused_until_there_is_room() {
    simulate(|world| {
        world.configure(|config| config.max_names = 3);
        let routes = world.add_routes("crowd", 2);
        world.wait_all_served(&routes);
        let ingress = world.add_ingress("crowd", "two", &["a.crowd.test", "b.crowd.test"]);
        assert_refused(world, &ingress);
        let elsewhere = add_shop(world);
        world.wait_served(&elsewhere);
        assert_eq!(orders(world), 3);

        world.delete(&routes[0]);
        world.wait_served(&ingress);
    });
}

#[test]
fn certificates_on_record_come_first_after_a_restart_and_renew_under_a_lower_limit() {
    simulate(|world| {
        world.configure(|config| config.max_names = 3);
        let routes = world.add_routes("crowd", 3);
        world.wait_all_served(&routes);
        // It is listed first.
        let new = world.add_route("crowd", "a", "a.crowd.test");
        assert_refused(world, &new);
        world.run_for(minutes(1));
        let (old, writes) = (world.wait_served(&routes[2]), world.writes());
        world.restart(0);
        world.run_for(minutes(5));
        assert_eq!((orders(world), world.writes()), (3, writes));

        world.configure(|config| config.max_names = 1);
        world.run_for(days(70));
        assert_ne!(world.wait_served(&routes[2]), old);
        assert_eq!((orders(world), world.has_good_certificate(&new)), (6, false));
        assert!(routes.iter().all(|route| world.warnings(route).is_empty()));
    });
}

#[test]
fn a_hand_made_secret_keeps_the_names_of_an_ingress_that_is_past_the_limit() {
    simulate(|world| {
        world.configure(|config| config.max_names = 1);
        let wildcard = world.foreign_certificate("*.shop.test", days(80));
        let [first, second] = ["a", "b"].map(|name| {
            let ingress = world.add_ingress("shop", name, &[&format!("{name}.shop.test")]);
            world.edit(&ingress, |ingress| ingress.secret_name = Some("shared"));
            ingress
        });
        world.put_secret(&first.secret_beside("shared"), SecretManager::Nobody, &wildcard);
        world.wait_event(&first, Reason::Conflict, &["too many hosts"]);
        assert_eq!((world.cluster.served(&second), orders(world)), (Some(&wildcard), 0));
    });
}

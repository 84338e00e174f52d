//! A list leaves objects that are slow to read for later. Their namespace loses nothing, and the others do not wait.

use route_acme::model::*;

use super::{HOST, add_shop, orders, stalled_route};
use crate::model::{LIVE, NewIssuer, World, simulate};

#[test]
fn a_start_serves_other_namespaces_and_keeps_the_order_of_a_route_that_is_unread() {
    simulate(|world| {
        let slow = stalled_route(world);
        world.scripted.slow_to_read.insert(slow.clone(), seconds(40));
        world.cluster.router.backends_blocked = false;

        world.restart(0);

        let other = world.add_route("blog", "blog", "www.blog.test");
        world.wait_within(seconds(5), "the other certificate", |world| world.has_good_certificate(&other));
        world.throughout(seconds(30), "it waits", |world| !world.has_good_certificate(&slow));
        world.wait_served(&slow);
        assert_eq!(orders(world), 2);
    });
}

#[test]
fn a_route_does_not_go_to_a_shared_issuer_while_its_namespaces_own_is_unread() {
    simulate(|world| {
        let own = NewIssuer::named("own").namespace("shop").ca("own");
        world.apply_issuer(&own);
        world.scripted.slow_to_read.insert(own.key.clone(), seconds(20));
        let route = add_shop(world);

        world.restart(0);

        world.wait_served(&route);
        assert_eq!((world.cas[LIVE].orders.len(), world.cas["own"].orders.len()), (0, 1));
    });
}

#[test]
fn a_later_list_holds_up_nothing_in_the_namespace() {
    simulate(|world| {
        let known = stalled_route(world);
        world.scripted.slow_to_read.insert(known.clone(), minutes(10));
        world.cluster.router.backends_blocked = false;

        world.relist(0, Role::ROUTE);

        let new = world.add_route("shop", "new", "new.shop.test");
        world.wait_within(seconds(20), "both certificates", |world| {
            world.has_good_certificate(&known) && world.has_good_certificate(&new)
        });
        assert_eq!(orders(world), 2);
    });
}

#[test]
fn a_namespace_that_wakes_with_much_to_do_keeps_the_exposers_that_the_ca_is_validating() {
    simulate(|world| {
        world.cas[LIVE].behaviour.validation_takes = seconds(30);
        let mut routes = world.add_routes("shop", 25);
        world.run_for(seconds(10));
        world.scripted.slow_to_read.insert(routes[0].clone(), seconds(10));

        world.restart(0);
        routes.extend(
            (0..40).map(|number| world.add_route("shop", &format!("new{number}"), &format!("new{number}.shop.test"))),
        );

        world.run_for(seconds(15));
        assert_eq!(world.cluster.exposers().count(), 25);
        world.run_for(minutes(2));
        world.wait_all_served(&routes);
        assert_eq!(orders(world), 65);
    });
}

#[test]
fn a_host_is_still_its_holders_while_that_is_unread() {
    simulate(|world| {
        let owner = add_shop(world);
        world.wait_served(&owner);
        world.scripted.slow_to_read.insert(owner, minutes(1));

        world.restart(0);
        let other = world.add_route("other", "shop", HOST);

        world.throughout(seconds(50), "nothing more is ordered", |world| orders(world) == 1);
        world.delete(&other);
        world.run_for(seconds(20));
    });
}

/// A Gateway in `shop` whose certificate goes to the Secret `wildcard` in `vault`, where an Ingress uses it for `host`.
fn add_gateway_and_user(world: &mut World, host: &str) -> [ObjectKey; 2] {
    let user = world.add_ingress("vault", "user", &[host]);
    world.edit(&user, |ingress| (ingress.secret_name, ingress.managed) = (Some("wildcard"), false));
    let gateway = world.add_target(TargetKind::Gateway, "gateway", &[HOST]);
    world.edit(&gateway, |gateway| {
        (gateway.secret_namespace, gateway.secret_name) = (Some("vault"), Some("wildcard"));
        gateway.delivery = Delivery::GrantedSecret;
    });
    [gateway, user]
}

/// The same two, once the Gateway's order is open and cannot pass its self check.
fn stalled_gateway_and_user(world: &mut World) -> [ObjectKey; 2] {
    let [gateway, user] = add_gateway_and_user(world, "elsewhere.test");
    world.cluster.router.backends_blocked = true;
    world.restart(0);
    world.wait_event(&gateway, Reason::SelfCheckFailed, &[]);
    [gateway, user]
}

fn add_wildcard(world: &mut World, manager: SecretManager) -> (ObjectKey, Certificate) {
    let secret = ObjectKey::new(Role::TlsSecret, "vault", "wildcard");
    let wildcard = world.foreign_certificate("*.vault.test", days(80));
    world.put_secret(&secret, manager, &wildcard);
    (secret, wildcard)
}

#[test]
fn a_gateway_takes_no_name_from_a_secret_in_another_namespace_whose_user_is_unread() {
    for manager in [SecretManager::Nobody, SecretManager::Us] {
        simulate(|world| {
            let (secret, wildcard) = add_wildcard(world, manager.clone());
            let [gateway, user] = add_gateway_and_user(world, "www.vault.test");
            world.scripted.slow_to_read.insert(user, minutes(1));

            world.restart(0);

            world.throughout(minutes(5), "it stays", |world| world.cluster.held_by(&secret) == Some(&wildcard));
            world.wait_event(&gateway, Reason::Conflict, &["www.vault.test"]);
            assert_eq!(orders(world), 0);
        });
    }
}

#[test]
fn a_gateway_keeps_its_order_while_its_secrets_namespace_is_unread() {
    simulate(|world| {
        let (secret, wildcard) = add_wildcard(world, SecretManager::Nobody);
        let [gateway, user] = stalled_gateway_and_user(world);
        world.scripted.slow_to_read.insert(user, seconds(40));
        world.cluster.router.backends_blocked = false;

        world.restart(0);

        world.throughout(seconds(30), "it stays", |world| world.cluster.held_by(&secret) == Some(&wildcard));
        world.wait_within(minutes(1), "the certificate", |world| world.has_good_certificate(&gateway));
        assert_eq!(orders(world), 1);
    });
}

#[test]
fn a_gateways_order_outlasts_a_slow_change_in_its_secrets_namespace() {
    simulate(|world| {
        add_wildcard(world, SecretManager::Nobody);
        let [gateway, user] = stalled_gateway_and_user(world);
        world.scripted.slow_to_read.insert(user.clone(), seconds(40));

        world.edit(&user, |ingress| ingress.hosts = vec!["other.test".into()]);

        world.wait_event(&gateway, Reason::Conflict, &["pending changes", "ends by itself"]);
        world.cluster.router.backends_blocked = false;
        world.wait_within(minutes(2), "the certificate", |world| world.has_good_certificate(&gateway));
        assert_eq!(orders(world), 1);
    });
}

#[test]
fn a_gateway_orders_once_its_secrets_namespace_has_caught_up() {
    simulate(|world| {
        add_wildcard(world, SecretManager::Nobody);
        let postponing = |is_behind| Input::Postponing { role: Role::INGRESS, namespace: "vault".into(), is_behind };
        let [gateway, _] = add_gateway_and_user(world, "elsewhere.test");
        world.restart(0);
        world.tell(0, postponing(true));
        world.throughout(minutes(1), "nothing is ordered", |world| orders(world) == 0);

        world.tell(0, postponing(false));

        world.wait_within(seconds(30), "the certificate", |world| world.has_good_certificate(&gateway));
    });
}

#[test]
fn a_shared_secret_keeps_the_name_of_a_target_that_was_unread_when_its_watch_was_lost() {
    for (kind, api_missing) in [(TargetKind::Ingress, true), (TargetKind::Ingress, false), (TargetKind::Gateway, false)]
    {
        simulate(|world| {
            let targets = ["read", "unread"].map(|name| {
                let target = world.add_target(kind, name, &[&format!("{name}.dns.shop.test")]);
                world.edit(&target, |target| target.secret_name = Some("both"));
                target
            });
            let (role, [read, unread]) = (Role::Target(kind), &targets);
            world.restart(0);
            world.wait_all_served(&targets);
            let first = world.wait_served(read);
            // The renewal is due at the next start.
            world.set_leading(0, false);
            world.run_for(days(70));
            world.scripted.slow_to_read.insert(unread.clone(), days(1));
            world.restart(0);
            world.set_leading(0, true);

            world.stall_watch(0, role);
            world.tell(0, Input::Unavailable { source: Source { role, namespace: None }, api_missing });

            world.throughout(hours(1), "it has its name", |world| world.has_good_certificate(unread));
            world.scripted.slow_to_read.clear();
            world.relist(0, role);
            world.wait_replaced(read, &first);
            world.wait_all_served(&targets);
        });
    }
}

//! Orders in flight are capped, and no namespace can use up what all share.

use route_acme::model::*;

use super::{finalizes, orders};
use crate::model::{LIVE, World, simulate};

#[test]
fn orders_in_flight_are_capped_and_namespaces_take_turns() {
    simulate(|world| {
        world.scripted.hold = Some(finalizes);
        let mut routes = world.add_routes("shop", 8);
        world.configure(|config| config.max_orders = 2);
        world.wait_until("the first orders", |world| orders(world) >= 2);
        routes.push(world.add_route("blog", "late", "www.blog.test"));

        // An order that is held for 15 s no longer counts against the cap.
        world.throughout(seconds(10), "two orders are in flight", |world| orders(world) == 2);
        world.release();

        world.wait_all_served(&routes);
        let turn = world.cas[LIVE].orders.iter().position(|order| order.names[0] == "www.blog.test");
        assert!(matches!(turn, Some(2..=3)), "the other namespace's turn was {turn:?}");
    });
}

#[test]
fn routes_beyond_the_limit_on_orders_say_that_they_wait() {
    let mut world = World::new(1, 1);
    world.cas[LIVE].behaviour.issuing_takes = minutes(2);
    world.configure(|config| config.max_orders = 2);
    let routes = world.add_routes("shop", 10);
    let told = [20, 15].map(|span| {
        world.run_for(seconds(span));
        ["being ordered", "Waiting for its turn"].map(|words| {
            let statuses = world.cluster.targets().filter_map(|(_, target)| target.status.clone());
            statuses.filter(|status| status.message.contains(words)).count()
        })
    });
    assert_eq!(told, [[2, 0], [4, 4]]);
    assert!(world.run_until(minutes(5), |world| routes.iter().all(|route| world.has_good_certificate(route))));
    assert_eq!((world.cas[LIVE].orders.len(), &world.violation), (10, &None));
}

#[test]
fn routes_whose_hosts_lead_nowhere_hold_up_a_healthy_one_for_seconds() {
    let mut world = World::new(1, 1);
    world.add_routes("shop", 30);
    world.network.unresolvable.extend((0..30).map(|number| format!("{number}.shop.test")));
    world.run_for(millis(100));
    let healthy = world.add_route("shop", "healthy", "www.shop.test");
    assert!(world.run_until(seconds(10), |world| world.has_good_certificate(&healthy)));
}

#[test]
fn orders_that_wait_out_a_limit_leave_their_slots_to_others() {
    let mut world = World::new(1, 1);
    world.cas[LIVE].throttled_until = world.now + hours(20);
    world.add_routes("crowd", 25);
    world.run_for(minutes(2));
    world.cas[LIVE].throttled_until = world.now;
    let route = world.add_route("crowd", "other", "www.crowd.example");
    assert!(world.run_until(seconds(2), |world| world.has_good_certificate(&route)));
}

#[test]
fn a_namespace_wastes_at_most_a_hundred_orders_in_three_hours_across_restarts() {
    let mut world = World::new(1, 1);
    (world.checker, world.network.firewalled) = (None, true);
    world.add_routes("crowd", 130);
    for _ in 0..4 {
        world.run_for(minutes(6));
        assert_eq!(world.cas[LIVE].orders.len(), 100);
        world.restart(0);
    }
}

#[test]
fn a_thousand_failing_routes_neither_delay_another_namespace_nor_use_up_the_accounts_orders() {
    let mut world = World::new(1, 1);
    world.checker = None;
    for number in 0..1000 {
        let host = format!("{number}.crowd.test");
        world.add_route("crowd", &format!("route{number}"), &host);
        world.network.unresolvable.insert(host);
    }
    world.run_for(millis(100));
    let route = world.add_route("shop", "shop", "www.shop.test");
    assert!(world.run_until(seconds(1), |world| world.has_good_certificate(&route)));
    world.run_for(minutes(8));
    assert!(world.cas[LIVE].orders.len() <= 60, "{} orders", world.cas[LIVE].orders.len());
    let told = world
        .cluster
        .targets()
        .filter(|(_, target)| target.status.as_ref().is_some_and(|status| status.message.contains("no such name")));
    assert_eq!(told.count(), 1000);
}

fn add_large_ingresses(world: &mut World, count: usize) -> Vec<ObjectKey> {
    let add = |number| {
        let hosts: Vec<_> = (0..100).map(|host| format!("{host}.{number}.crowd.test")).collect();
        world.network.unresolvable.extend(hosts.clone());
        let hosts: Vec<&str> = hosts.iter().map(String::as_str).collect();
        world.add_ingress("crowd", &format!("ingress{number}"), &hosts)
    };
    (0..count).map(add).collect()
}

#[test]
fn large_ingresses_are_told_why_while_their_lookups_wait_for_slots() {
    let mut world = World::new(1, 1);
    world.checker = None;
    let ingresses = add_large_ingresses(&mut world, 10);
    let is_told = |world: &World| ingresses.iter().all(|ingress| !world.warnings(ingress).is_empty());
    assert!(world.run_until(seconds(15), is_told));
}

#[test]
fn a_namespace_begins_only_so_many_lookups_and_the_rest_follow() {
    let mut world = World::new(1, 1);
    world.scripted.hold = Some(
        |effect| matches!(effect, Effect::Dns(lookup) if matches!(&**lookup, DnsEffect::ReadCaa(it) if it.name.ends_with("crowd.test"))),
    );
    let mut targets = world.add_routes("crowd", 40);
    for name in ["a", "b", "c", "d"] {
        let hosts: Vec<_> = (0..50).map(|number| format!("{name}{number}.crowd.test")).collect();
        targets.push(world.add_ingress("crowd", name, &hosts.iter().map(String::as_str).collect::<Vec<_>>()));
    }
    world.run_for(seconds(2));
    assert_eq!(world.scripted.held.len(), 16);
    let elsewhere = world.add_route("blog", "blog", "www.blog.test");
    world.wait_served(&elsewhere);

    world.release();

    // Sooner than a certificate would give up waiting for its lookups.
    assert!(world.run_until(seconds(15), |world| targets.iter().all(|target| world.has_good_certificate(target))));
}

#[test]
fn changes_of_ingresses_that_share_a_secret_are_linked_together_by_a_leader_and_a_follower() {
    let mut world = World::new(1, 2);
    let share = |world: &mut World, number: usize| {
        let ingress = world.add_ingress("shop", &format!("i{number}"), &[&format!("{number}.shop.test")]);
        world.edit(&ingress, |ingress| ingress.secret_name = Some("shared"));
        ingress
    };
    let mut ingresses: Vec<_> = (0..30).map(|number| share(&mut world, number)).collect();
    world.wait_all_served(&ingresses);
    world.delete(&ingresses.remove(0));
    ingresses.push(share(&mut world, 30));
    world.wait_until("the new name", |world| {
        world.cluster.served(&ingresses[0]).is_some_and(|it| it.names.has("30.shop.test"))
    });
    let before = orders(&world);

    world.set_leading(0, false);
    world.set_leading(1, true);

    world.throughout(minutes(5), "the new leader orders nothing", |world| orders(world) == before);
    assert_eq!(world.wait_served(&ingresses[0]).names.len(), 30);
}

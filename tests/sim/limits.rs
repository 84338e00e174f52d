//! Stories of rate limits, outages and crowds.

use route_acme::model::*;

use crate::scenarios::world_with_route;
use crate::world::World;

fn add_crowd(world: &mut World, count: usize) -> Vec<ObjectKey> {
    let add =
        |number| world.add_site(Role::ROUTE, "crowd", &format!("route{number}"), &[&format!("{number}.crowd.test")]);
    (0..count).map(add).collect()
}

#[test]
fn a_limit_met_at_any_step_of_an_order_is_waited_out_and_fails_nothing() {
    for (step, restarts, tersely) in (0..80).map(|case| (case / 4, case % 2 == 0, case % 4 < 2)) {
        let (mut world, route) = world_with_route();
        (world.ca.habits.issuing_takes, world.ca.throttles_tersely) = (millis(200), tersely);
        world.run_for(millis(20) * step);
        world.ca.throttled_until = world.now + hours(1);
        for _ in 0..3 {
            world.run_for(minutes(19));
            assert_eq!(world.cluster.site(&route).unwrap().status.unwrap().reason, Some(Reason::RateLimited));
            assert_eq!(world.cluster.with_role(Role::Backend).count(), 0);
            if restarts {
                world.restart(0);
            }
        }
        let case = format!("step {step}, restarts {restarts}, tersely {tersely}");
        assert!(world.run_until(minutes(4), |world| world.has_good_certificate(&route)), "{case}");
        assert_eq!((world.ca.throttled, world.ca.orders()), (1, 1), "{case}");
    }
}

#[test]
fn a_bare_429_holds_back_the_accounts_other_orders_across_a_restart() {
    let mut world = World::new(1, 1);
    world.ca.habits.validation_takes = seconds(30);
    let mut routes = add_crowd(&mut world, 1);
    world.run_for(millis(700));
    routes.push(world.add_site(Role::ROUTE, "shop", "shop", &["www.shop.test"]));
    world.run_for(seconds(10));
    (world.ca.throttled_until, world.ca.throttles_tersely) = (world.now + hours(1), true);
    world.run_for(minutes(40));
    world.restart(0);
    assert!(world.run_until(minutes(21), |world| routes.iter().all(|route| world.has_good_certificate(route))));
    assert_eq!((world.ca.throttled, world.ca.orders()), (1, 2));
}

#[test]
fn a_ca_that_goes_away_for_hours_while_it_validates_costs_no_order() {
    let (mut world, route) = world_with_route();
    world.ca.habits.validation_takes = seconds(30);
    world.run_for(seconds(10));
    world.ca.down = true;
    world.run_for(hours(3));
    world.ca.down = false;
    assert!(world.run_until(minutes(2), |world| world.has_good_certificate(&route)));
    assert_eq!(world.ca.orders(), 1);
}

#[test]
fn orders_that_wait_out_a_limit_leave_their_slots_to_others() {
    let mut world = World::new(1, 1);
    world.ca.throttled_until = world.now + hours(20);
    add_crowd(&mut world, 25);
    world.run_for(minutes(2));
    world.ca.throttled_until = world.now;
    let route = world.add_site(Role::ROUTE, "crowd", "other", &["www.crowd.example"]);
    assert!(world.run_until(seconds(2), |world| world.has_good_certificate(&route)));
}

#[test]
fn a_namespace_wastes_at_most_a_hundred_orders_in_three_hours_across_restarts() {
    let mut world = World::new(1, 1);
    (world.checker, world.firewalled) = (None, true);
    add_crowd(&mut world, 130);
    for _ in 0..4 {
        world.run_for(minutes(6));
        assert_eq!(world.ca.orders(), 100);
        world.restart(0);
    }
}

#[test]
fn a_burst_lists_live_only_until_the_watch_has_proved_current() {
    for (watch_lag, lists) in [(Duration::ZERO, 25), (seconds(60), 100)] {
        let mut world = World::new(1, 1);
        let routes = add_crowd(&mut world, 100);
        world.run_for(millis(1));
        world.weather.watch_lag = watch_lag;
        assert!(world.run_until(hours(1), |world| routes.iter().all(|route| world.has_good_certificate(route))));
        assert_eq!(world.live_lists, lists, "with a lag of {watch_lag:?}");
    }
}

#[test]
fn a_thousand_failing_routes_neither_delay_another_namespace_nor_use_up_the_accounts_orders() {
    let mut world = World::new(1, 1);
    world.checker = None;
    for number in 0..1000 {
        let host = format!("{number}.crowd.test");
        world.add_site(Role::ROUTE, "crowd", &format!("route{number}"), &[&host]);
        world.unresolvable.insert(host);
    }
    world.run_for(millis(100));
    let route = world.add_site(Role::ROUTE, "shop", "shop", &["www.shop.test"]);
    assert!(world.run_until(seconds(1), |world| world.has_good_certificate(&route)));
    world.run_for(minutes(8));
    assert!(world.ca.orders() <= 60, "{} orders", world.ca.orders());
    let told = world
        .cluster
        .sites()
        .filter(|(_, site)| site.status.as_ref().is_some_and(|status| status.message.contains("no such name")));
    assert_eq!(told.count(), 1000);
}

#[test]
fn a_certificate_that_is_issued_is_fetched_after_a_limit_of_days() {
    for restarts in [false, true] {
        let (mut world, route) = world_with_route();
        world.ca.habits.issuing_takes = seconds(1);
        assert!(world.run_until(seconds(2), |world| !world.ca.issued.is_empty()));
        world.ca.throttled_until = world.now + days(3);
        world.run_for(hours(60));
        if restarts {
            world.restart(0);
        }
        assert!(world.run_until(hours(13), |world| world.has_good_certificate(&route)));
        assert_eq!(world.ca.issued.len(), 1);
    }
}

#[test]
fn a_namespace_whose_steps_are_costly_is_planned_a_little_at_a_time() {
    let (mut world, _) = world_with_route();
    for number in 0..100 {
        let hosts: Vec<_> = (0..20).chain([100 + number]).map(|host| format!("{host}.crowd.test")).collect();
        let hosts: Vec<&str> = hosts.iter().map(String::as_str).collect();
        world.add_site(Role::INGRESS, "crowd", &format!("ingress{number}"), &hosts);
    }
    world.restart(0);
    let engine = &mut world.replicas[0].engine;
    let begun_for = |tasks: &[Task], namespace: &str| {
        let first_effect = Effect::Cluster(ClusterEffect::ReadNamespace(namespace.into()));
        tasks.iter().filter(|task| task.effect == first_effect).count()
    };

    let mut tasks = engine.poll(world.now);

    assert_eq!((begun_for(&tasks, "shop"), begun_for(&tasks, "crowd")), (1, 10));
    while engine.next_wake().is_some_and(|time| time <= world.now) {
        tasks.extend(engine.poll(world.now));
    }
    assert_eq!(begun_for(&tasks, "crowd"), 100);
}

//! A CA's 429 holds back what it is about, and no more.

use route_acme::engine::Metric;
use route_acme::model::*;

use super::{add_shop, is_finalize, is_new_order, issued, orders, world_with_route};
use crate::model::{LIVE, NewIssuer, World, rate_limit, simulate};

/// Only the next order is refused, so any that came too early would succeed.
fn refuse_once(world: &mut World, host: &str, retry_after: Duration, detail: &str) -> ObjectKey {
    world.cas[LIVE].fail_next(is_new_order, rate_limit(retry_after, Some(detail)));
    let route = world.add_route("shop", host, host);
    world.wait_event(&route, Reason::RateLimited, &[detail]);
    route
}

#[test]
fn a_limit_met_at_any_step_of_an_order_is_waited_out_and_fails_nothing() {
    for (step, restarts, bare_429) in (0..80).map(|case| (case / 4, case % 2 == 0, case % 4 < 2)) {
        let (mut world, route) = world_with_route();
        (world.cas[LIVE].behaviour.issuing_takes, world.cas[LIVE].throttles_with_bare_429) = (millis(200), bare_429);
        world.run_for(millis(20) * step);
        world.cas[LIVE].throttled_until = world.now + hours(1);
        for _ in 0..3 {
            world.run_for(minutes(19));
            assert_eq!(world.status(&route).reason, Some(Reason::RateLimited));
            assert_eq!(world.cluster.of_kind(Kind::Backend).count(), 0);
            if restarts {
                world.restart(0);
            }
        }
        let case = format!("step {step}, restarts {restarts}, bare_429 {bare_429}");
        assert!(world.run_until(minutes(4), |world| world.has_good_certificate(&route)), "{case}");
        assert_eq!((world.cas[LIVE].throttled, world.cas[LIVE].orders.len()), (1, 1), "{case}");
    }
}

#[test]
fn a_bare_429_holds_back_the_accounts_other_orders_across_a_restart() {
    let mut world = World::new(1, 1);
    world.cas[LIVE].behaviour.validation_takes = seconds(30);
    let mut routes = world.add_routes("crowd", 1);
    world.run_for(millis(700));
    routes.push(world.add_route("shop", "shop", "www.shop.test"));
    world.run_for(seconds(10));
    (world.cas[LIVE].throttled_until, world.cas[LIVE].throttles_with_bare_429) = (world.now + hours(1), true);
    world.run_for(minutes(40));
    world.restart(0);
    assert!(world.run_until(minutes(21), |world| routes.iter().all(|route| world.has_good_certificate(route))));
    assert_eq!((world.cas[LIVE].throttled, world.cas[LIVE].orders.len()), (1, 2));
}

#[test]
fn a_certificate_that_is_issued_is_fetched_after_a_limit_of_days() {
    for restarts in [false, true] {
        let (mut world, route) = world_with_route();
        world.cas[LIVE].behaviour.issuing_takes = seconds(1);
        assert!(world.run_until(seconds(2), |world| !world.cas[LIVE].issued.is_empty()));
        world.cas[LIVE].throttled_until = world.now + days(3);
        world.run_for(hours(60));
        if restarts {
            world.restart(0);
        }
        assert!(world.run_until(hours(13), |world| world.has_good_certificate(&route)));
        assert_eq!(world.cas[LIVE].issued.len(), 1);
    }
}

#[test]
fn a_limit_on_new_orders_is_obeyed_across_a_restart() {
    simulate(|world| {
        let route = refuse_once(world, "www.shop.test", seconds(15), "too many new orders from this account");

        world.restart(0);

        world.wait_served(&route);
        let asked = world.cas[LIVE].times_of(is_new_order);
        assert!(asked[1].since(asked[0]) >= seconds(15), "{asked:?}");
    });
}

#[test]
fn a_limit_on_a_name_or_a_domain_spares_the_rest_across_a_restart() {
    simulate(|world| {
        refuse_once(world, "a.shop.org", hours(1), "too many failed authorizations (5) for \"a.shop.org\"");
        refuse_once(world, "a.shop.net", hours(1), "too many certificates (50) already issued for \"shop.net\"");

        world.restart(0);

        let with_the_name = world.add_ingress("shop", "pair", &["a.shop.org", "c.shop.org"]);
        let in_the_domain = world.add_route("blog", "blog", "b.shop.net");
        world.wait_event(&with_the_name, Reason::RateLimited, &["a.shop.org"]);
        let told = world.wait_event(&in_the_domain, Reason::RateLimited, &[]).to_string();
        assert!(!told.contains("already issued"), "the CA's words to another namespace were passed on: {told}");
        let spared = world.add_route("shop", "spared", "b.shop.org");
        world.wait_served(&spared);
        world.throughout(minutes(50), "only the name that no limit covers is ordered", |world| orders(world) == 1);
    });
}

#[test]
fn a_limit_on_the_account_shows_in_the_issuer_and_the_metrics_until_it_ends() {
    simulate(|world| {
        let issuer = NewIssuer::named("cluster").kind(IssuerKind::ClusterAcmeIssuer).priority(1);
        world.apply_issuer(&issuer);
        let held_until = |world: &World| world.issuer_gauge(&issuer.key).unwrap().held_until;

        let first = refuse_once(world, "a.shop.org", seconds(30), "too many new orders (300) from this account");
        let end = world.cas[LIVE].times_of(is_new_order)[0] + seconds(30);
        world.wait_condition(&issuer.key, "RateLimited", "all orders");
        assert_eq!(world.metrics.iter().filter(|metric| matches!(metric, Metric::RateLimited(_))).count(), 1);
        world.restart(0);
        let second = world.add_route("blog", "blog", "b.blog.net");

        world.wait_event(&second, Reason::RateLimited, &[]);
        let shown = held_until(world).expect("the end of the limit");
        assert!((end..end + seconds(10)).contains(&shown), "the metrics say {shown}, and the CA said {end}");
        world.wait_condition(&issuer.key, "RateLimited", "all orders");
        world.wait_all_served(&[first, second]);
        assert!(world.cas[LIVE].orders.iter().all(|order| order.at >= end), "an order came before {end}");
        world.wait_condition(&issuer.key, "AccountReady", "");
        assert_eq!(held_until(world), None);
    });
}

#[test]
fn another_ca_is_a_way_round_a_limit() {
    for step in [is_new_order, is_finalize] {
        simulate(|world| {
            world.apply_issuer(&NewIssuer::named("other").ca("other").priority(-1));
            // The self check cannot pass, so each order also needs its deadlines to be in force.
            world.network.unreachable = true;
            world.configure(|config| config.self_check_timeout = seconds(2));
            world.cas[LIVE]
                .fail_next(step, rate_limit(days(1), Some("too many certificates for this exact set of names")));
            let route = add_shop(world);
            world.wait_event(&route, Reason::RateLimited, &[]);

            world.edit(&route, |route| route.settings.issuer = Some("other".into()));

            world.wait_served(&route);
            assert_eq!((issued(world), world.cas["other"].issued.len()), (0, 1));
        });
    }
}

#[test]
fn a_late_429_from_a_tenants_own_ca_holds_nobody_back() {
    fn is_poll(request: &CaRequest) -> bool {
        matches!(request, CaRequest::ReadOrder { .. })
    }
    simulate(|world| {
        let own = NewIssuer::named("own").namespace("blog").ca("own");
        world.apply_issuer(&own);
        world.cas["own"].fail_next(is_poll, rate_limit(days(1), None));
        world.scripted.hold =
            Some(|effect| matches!(effect, Effect::Ca { issuer, request } if !issuer.is_shared() && is_poll(request)));
        let route = world.add_route("blog", "blog", "www.blog.test");
        world.wait_until("a poll of the order", |world| !world.scripted.held.is_empty());

        world.edit(&route, |route| route.settings.issuer = Some(LIVE.into()));
        world.delete(&own.key);
        world.wait_until("an order on the shared account", |world| orders(world) == 1);
        world.release();

        world.wait_served(&route);
        let neighbour = add_shop(world);
        world.wait_served(&neighbour);
        assert_eq!(world.cas["own"].times_of(is_poll).len(), 1);
    });
}

#[test]
fn a_limit_that_another_certificate_met_holds_back_new_orders_and_no_renewal() {
    simulate(|world| {
        let renewing = world.add_route("shop", "old", "old.shop.test");
        let first = world.wait_served(&renewing);
        let detail = "too many certificates (50) already issued for \"shop.test\" in the last 168h";
        world.cas[LIVE].fail_next(is_new_order, rate_limit(hours(5), Some(detail)));
        let refused = add_shop(world);
        world.wait_event(&refused, Reason::RateLimited, &["too many"]);
        let held = world.add_route("shop", "new", "new.shop.test");

        world.ask_for_renewal(&renewing);

        world.wait_replaced(&renewing, &first);
        world.wait_event(&held, Reason::RateLimited, &[]);
        assert_eq!(world.cas[LIVE].times_of(is_new_order).len(), 3);
    });
}

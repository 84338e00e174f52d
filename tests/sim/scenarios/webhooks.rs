//! Writes that are refused, changed or undone are slowed down and reported.

use route_acme::model::*;

use super::{add_shop, orders};
use crate::model::{Interference, WRITES, Webhook, World, simulate};
use crate::scenarios::HOST;

#[test]
fn any_interference_with_any_write_is_slowed_and_reported_and_ends_with_its_cause() {
    use Interference::*;
    for (what, matches) in WRITES {
        for (action, delivery) in [Refuses, Fails, Conflicts, Undoes]
            .into_iter()
            .flat_map(|action| [(action, Delivery::Inline), (action, Delivery::External)])
        {
            let (mut world, case) =
                (World::new(1, 1), format!("a webhook {action:?} {what}, with delivery {delivery:?}"));
            // The checker would blame us for what is lost with a record.
            world.checker.take_if(|_| action == Undoes);
            world.cluster.webhook = Some(Webhook { matches, action });
            let route = world.add_route_with("shop", "shop", super::HOST, |route| route.delivery = delivery);
            world.run_for(minutes(1));
            // A site is down without its certificate, so one that another tool removes afterwards is put back 20 times.
            let has_pair = ["a TLS Secret", "any patch of a target", "a change of annotations"].contains(&what);
            let most = if action == Undoes && has_pair { 90 } else { 30 };
            assert!(world.attempted_writes <= most, "{case}: {} writes", world.attempted_writes);
            assert!(world.has_good_certificate(&route) || !world.warnings(&route).is_empty(), "{case}: silent");

            world.cluster.webhook = None;
            assert!(
                world.run_until(minutes(2), |world| world.has_good_certificate(&route)),
                "{case}: {:?}",
                world.violation
            );
        }
    }
}

#[test]
fn an_exposer_whose_annotations_are_replaced_is_made_once() {
    simulate(|world| {
        world.cluster.drops_exposer_annotations = true;
        let route = add_shop(world);
        world.wait_served(&route);
        assert!(world.attempted_writes <= 10, "{}", world.attempted_writes);
        assert_eq!((world.warnings(&route), orders(world)), (Vec::new(), 1));
    });
}

#[test]
fn an_exposer_that_is_refused_for_its_tls_is_made_without() {
    simulate(|world| {
        let matches =
            |effect: &ClusterEffect| matches!(effect, ClusterEffect::CreateExposer { plan } if !plan.style.plain_http);
        world.cluster.webhook = Some(Webhook { matches, action: Interference::Refuses });
        let route = add_shop(world);
        world.wait_within(seconds(1), "the certificate", |world| world.has_good_certificate(&route));
        assert_eq!((world.warnings(&route), orders(world)), (Vec::new(), 1));
    });
}

#[test]
fn an_exposer_that_may_not_be_deleted_is_reported_on_its_route() {
    simulate(|world| {
        let matches = |effect: &ClusterEffect| matches!(effect, ClusterEffect::Delete { .. });
        world.cluster.webhook = Some(Webhook { matches, action: Interference::Refuses });
        let route = add_shop(world);
        world.wait_served(&route);
        world.wait_event(&route, Reason::CleanupFailed, &["Route exposer-", "A policy denies"]);
        world.cluster.webhook = None;
    });
}

#[test]
fn an_exposer_that_a_finalizer_holds_is_deleted_once_and_reported_only_if_it_stays() {
    simulate(|world| {
        world.cluster.holds_exposers = true;
        let route = add_shop(world);
        world.wait_served(&route);
        world.run_for(minutes(1));
        let writes = world.attempted_writes;
        world.run_for(minutes(3));
        assert_eq!((world.warnings(&route), world.attempted_writes), (Vec::new(), writes));
        assert_eq!(world.cluster.of_kind(Kind::Backend).count(), 0);
        world.run_for(minutes(1));
        world.wait_event(&route, Reason::CleanupFailed, &["Route exposer-", "a finalizer still holds it"]);

        world.cluster.holds_exposers = false;
        let exposer = world.cluster.exposers().next().unwrap().key.clone();
        world.delete(&exposer);
    });
}

#[test]
fn a_backend_that_a_finalizer_holds_is_deleted_once_reported_and_no_obstacle() {
    simulate(|world| {
        world.cluster.holds_backends = true;
        let route = add_shop(world);
        world.wait_served(&route);
        world.run_for(minutes(1));
        let (backend, writes) =
            (world.cluster.keys(|key, _| key.kind == Kind::Backend).remove(0), world.attempted_writes);
        world.run_for(minutes(3));
        assert_eq!((world.warnings(&backend), world.attempted_writes), (Vec::new(), writes));
        world.run_for(minutes(1));
        world.wait_event(&backend, Reason::CleanupFailed, &["Service exposer-", "a finalizer still holds it"]);

        let second = world.add_route("shop", "blog", "blog.shop.test");
        world.wait_served(&second);
        world.cluster.holds_backends = false;
        world.delete(&backend);
    });
}

#[test]
fn an_order_that_must_replace_a_held_exposer_says_so_and_goes_on_once_it_is_gone() {
    simulate(|world| {
        (world.cluster.holds_exposers, world.cluster.router.backends_blocked) = (true, true);
        let route = add_shop(world);
        let exposer = world.wait_exposer().key;
        // A passthrough Route needs an exposer with no TLS.
        world.edit(&route, |route| route.delivery = Delivery::OwnSecret);
        world.wait_within(seconds(15), "the warning", |world| world.has_event(&route, Reason::CleanupFailed));

        (world.cluster.holds_exposers, world.cluster.router.backends_blocked) = (false, false);
        world.delete(&exposer);
        world.wait_served(&route);
        assert_eq!(orders(world), 1);
    });
}

#[test]
fn a_status_that_cannot_be_written_is_reported_in_an_event() {
    simulate(|world| {
        let matches = |effect: &ClusterEffect| matches!(effect, ClusterEffect::PatchTarget { .. });
        world.cluster.webhook = Some(Webhook { matches, action: Interference::Refuses });
        let bought = world.foreign_certificate(super::HOST, days(1));
        let route = world
            .add_route_with("shop", "shop", super::HOST, |route| route.tls = crate::model::TargetTls::Inline(bought));
        world.wait_event(&route, Reason::ClusterError, &["A policy denies"]);
    });
}

#[test]
fn a_refused_backend_names_the_route_whose_labels_it_has() {
    let lacks_team = |effect: &ClusterEffect| match effect {
        ClusterEffect::EnsureBackend { style, .. } => !has_team(style),
        ClusterEffect::CreateExposer { plan } => !has_team(&plan.style),
        _ => false,
    };
    simulate(|world| {
        world.cluster.webhook = Some(Webhook { matches: lacks_team, action: Interference::Refuses });
        let oldest = world.add_route("shop", "oldest", "oldest.shop.test");
        world.run_for(seconds(2));
        let route = world.add_route_with("shop", "shop", HOST, |it| it.labels = ["team=sales"].iter().collect());
        world.wait_event(&route, Reason::ExposerRejected, &["labels of Route shop/oldest"]);

        world.edit(&oldest, |route| route.labels = ["team=sales"].iter().collect());

        world.wait_all_served(&[oldest, route]);
    });
}

fn has_team(style: &ExposerStyle) -> bool {
    route_acme::api::targets::exposer_style::labels(style).contains_key("team")
}

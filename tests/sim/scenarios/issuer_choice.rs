//! Which issuer a Route gets, and that it never slides down to a lower one.

use route_acme::model::*;

use super::{HOST, add_shop, diagnosed, orders, predecessors_status, with_predecessors_key};
use crate::model::{LIVE, NewIssuer, STAGING, TargetTls, World, simulate};

fn live() -> NewIssuer {
    NewIssuer::named(LIVE)
}

fn add_staging(world: &mut World) {
    world.apply_issuer(&NewIssuer::named("staging").ca("staging").priority(-1));
}

fn orders_at_staging_and_live(world: &World) -> (usize, usize) {
    (world.cas["staging"].orders.len(), orders(world))
}

#[test]
fn a_named_issuer_beats_the_namespaces_own_which_beats_a_shared_one() {
    simulate(|world| {
        add_staging(world);
        world.apply_issuer(&NewIssuer::named("own").namespace("blog").ca("own").priority(-50));
        let routes = [
            add_shop(world),
            world.add_route("blog", "blog", "www.blog.test"),
            world.add_route_with("blog", "draft", "draft.blog.test", |route| {
                route.settings.issuer = Some("staging".into())
            }),
        ];

        let served = routes.map(|route| vec![world.wait_served(&route)]);

        assert_eq!([LIVE, "own", "staging"].map(|ca| world.cas[ca].certificates()), served);
    });
}

#[test]
fn an_issuer_whose_directory_changes_issues_once_at_the_new_ca() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);

        world.apply_issuer(&live().ca("other"));

        let second = world.wait_replaced(&route, &first);
        world.run_for(days(1));
        assert_eq!([LIVE, "other"].map(|ca| world.cas[ca].certificates()), [[first], [second]]);
    });
}

#[test]
fn deleting_the_live_issuer_yields_no_staging_certificate() {
    simulate(|world| {
        add_staging(world);
        let route = add_shop(world);
        let first = world.wait_served(&route);
        assert!(world.issuer_gauge(&live().key).is_some());

        world.delete(&live().key);
        world.wait_until("the deletion to be seen", |world| world.issuer_gauge(&live().key).is_none());
        world.ask_for_renewal(&route);

        world.wait_event(&route, Reason::NoIssuer, &["live", "staging"]);
        let newcomer = world.add_route("shop", "new", "new.shop.test");
        world.wait_event(&newcomer, Reason::NoIssuer, &["live"]);
        world.throughout(hours(1), "the live certificate stays", |world| world.cluster.served(&route) == Some(&first));
        world.apply_issuer(&live());
        world.wait_replaced(&route, &first);
        world.wait_served(&newcomer);
        assert_eq!(orders_at_staging_and_live(world), (0, 3));
    });
}

#[test]
fn an_adopted_certificate_stays_with_the_ca_that_its_status_names() {
    simulate(|world| {
        add_staging(world);
        let due = Certificate { ari_id: Some("staging.1".into()), ..world.foreign_certificate(HOST, days(80)) };
        let due = with_predecessors_key(due);
        let status = predecessors_status(STAGING, &due);

        let route = world.add_route_with("shop", "shop", HOST, |route| {
            (route.tls, route.status) = (TargetTls::Inline(due.clone()), Some(status));
        });

        world.wait_replaced(&route, &due);
        world.throughout(days(1), "only staging is asked", |world| orders_at_staging_and_live(world) == (1, 0));
    });
}

#[test]
fn a_broken_issuer_sends_nothing_to_a_lower_one() {
    simulate(|world| {
        add_staging(world);
        world.apply_issuer(&live().broken());

        let route = add_shop(world);

        world.wait_event(&route, Reason::InvalidIssuer, &["live", "directoryURI", "directoryURL"]);
        world.throughout(days(1), "staging is not asked", |world| world.cas["staging"].requests.is_empty());
    });
}

#[test]
fn with_no_issuer_a_route_is_told_to_create_one() {
    simulate(|world| {
        world.delete(&live().key);
        let route = add_shop(world);

        diagnosed(world, &route, Reason::NoIssuer, &["no issuer", "Create"]);

        world.apply_issuer(&live());
        world.wait_served(&route);
    });
}

#[test]
fn a_route_that_names_a_missing_issuer_is_told_the_usable_ones() {
    simulate(|world| {
        world.apply_issuer(&NewIssuer::named("our-own").namespace("shop"));
        let route =
            world.add_route_with("shop", "shop", HOST, |route| route.settings.issuer = Some("letsencrypt".into()));

        diagnosed(world, &route, Reason::NoIssuer, &["letsencrypt", "live", "our-own"]);

        world.edit(&route, |route| route.settings.issuer = Some(LIVE.into()));
        world.wait_served(&route);
    });
}

#[test]
fn a_second_issuer_of_the_same_rank_moves_nothing() {
    simulate(|world| {
        let routes = world.add_routes("shop", 5);
        let ingress = world.add_ingress("shop", "site", &["a.shop.test"]);
        world.wait_all_served(&routes);
        let first = world.wait_served(&ingress);
        world.run_for(minutes(1));

        world.apply_issuer(&NewIssuer::named("second").ca("second"));
        world.run_for(minutes(1));
        world.edit(&ingress, |ingress| ingress.hosts.push("b.shop.test".into()));
        world.wait_replaced(&ingress, &first);
        world.run_for(days(70));

        assert_eq!((orders(world), world.cas["second"].orders.len()), (13, 0));
    });
}

#[test]
fn production_wins_a_tie_with_staging_whichever_is_newer() {
    simulate(|world| {
        world.run_for(minutes(1));
        world.apply_issuer(&NewIssuer::named(STAGING).ca(STAGING));
        let route = add_shop(world);
        world.wait_served(&route);
        assert_eq!(orders_at_staging_and_live(world), (0, 1));
    });
}

#[test]
fn a_staging_issuer_of_higher_rank_replaces_no_production_certificate() {
    simulate(|world| {
        let route = add_shop(world);
        world.wait_served(&route);

        world.apply_issuer(&NewIssuer::named(STAGING).ca(STAGING).priority(10));
        world.run_for(days(70));

        assert_eq!(orders_at_staging_and_live(world), (0, 2));
    });
}

#[test]
fn a_staging_order_is_dropped_when_a_production_certificate_arrives_meanwhile() {
    simulate(|world| {
        world.delete(&live().key);
        world.apply_issuer(&NewIssuer::named(STAGING).ca(STAGING));
        world.cluster.router.backends_blocked = true;
        let route = add_shop(world);
        world.wait_until("the order", |world| world.cas[STAGING].orders.len() == 1);
        world.run_for(seconds(5));

        let bought = world.foreign_certificate(HOST, days(1));
        world.edit(&route, |route| route.tls = TargetTls::Inline(bought.clone()));
        world.run_for(seconds(5));
        world.cluster.router.backends_blocked = false;

        world.throughout(hours(1), "it is kept", |world| world.cluster.served(&route) == Some(&bought));
    });
}

#[test]
fn a_staging_certificate_gives_way_to_a_pasted_one_while_a_production_order_is_under_way() {
    simulate(|world| {
        world.delete(&live().key);
        world.apply_issuer(&NewIssuer::named("only").ca(STAGING));
        let route = add_shop(world);
        world.wait_served(&route);
        world.cluster.router.backends_blocked = true;
        world.apply_issuer(&NewIssuer::named("only").ca(LIVE));
        world.wait_until("the order", |world| world.cas[LIVE].orders.len() == 1);
        world.run_for(seconds(5));

        let bought = world.foreign_certificate(HOST, days(1));
        world.edit(&route, |route| route.tls = TargetTls::Inline(bought.clone()));

        world.throughout(minutes(1), "it is kept", |world| world.cluster.served(&route) == Some(&bought));
    });
}

#[test]
fn staging_certificates_move_to_a_production_issuer_that_appears_and_say_why() {
    simulate(|world| {
        world.delete(&live().key);
        world.apply_issuer(&NewIssuer::named(STAGING).ca(STAGING));
        let route = add_shop(world);
        let trial = world.wait_served(&route);
        world.run_for(minutes(1));

        world.apply_issuer(&live());

        world.wait_replaced(&route, &trial);
        world.wait_event(&route, Reason::IssuerChanged, &["issuer live", "production"]);
        assert_eq!(orders_at_staging_and_live(world), (1, 1));
    });
}

#[test]
fn one_edit_that_names_the_live_issuer_and_drops_a_host_brings_one_live_certificate() {
    simulate(|world| {
        add_staging(world);
        let ingress = world.add_ingress("shop", "site", &["a.shop.test", "b.shop.test"]);
        world.edit(&ingress, |ingress| ingress.settings.issuer = Some(STAGING.into()));
        let trial = world.wait_served(&ingress);

        world.edit(&ingress, |ingress| {
            (ingress.hosts, ingress.settings.issuer) = (vec!["a.shop.test".into()], Some(LIVE.into()))
        });

        world.throughout(days(1), "live is not credited with the staging certificate", |world| {
            let status = world.status(&ingress);
            status.serial.as_ref() != Some(&trial.serial) || status.issuer.as_deref() == Some(STAGING)
        });
        assert_eq!(world.cas[LIVE].certificates(), [world.wait_served(&ingress)]);
    });
}

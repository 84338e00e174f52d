//! The `Ready` condition of an AcmeIssuer or a ClusterAcmeIssuer.

use route_acme::model::*;

use super::add_shop;
use crate::model::{LIVE, NewIssuer, World, simulate};

#[test]
fn an_issuer_says_why_it_is_not_ready_and_then_names_its_account() {
    simulate(|world| {
        let issuer = NewIssuer::named("own").kind(IssuerKind::AcmeIssuer).namespace("shop").ca("private");
        world.apply_issuer(&issuer.clone().broken());
        assert!(!world.wait_condition(&issuer.key, "InvalidIssuer", "directoryURI").ready);

        world.cas["private"].down = true;
        world.apply_issuer(&issuer);
        assert!(!world.wait_condition(&issuer.key, "CAUnavailable", "cannot use its CA now").ready);

        world.cas["private"].down = false;
        let condition = world.wait_condition(&issuer.key, "AccountReady", "registered");
        assert_eq!((condition.ready, condition.generation), (true, 2));
        assert!(condition.account_url.unwrap().starts_with("https://private/"));
    });
}

#[test]
fn an_issuer_is_ready_again_after_an_outage_though_nothing_needs_it() {
    simulate(|world| {
        let issuer = NewIssuer::named("cluster").kind(IssuerKind::ClusterAcmeIssuer).priority(1);
        world.apply_issuer(&issuer);
        world.wait_condition(&issuer.key, "AccountReady", "");
        world.run_for(minutes(1));
        world.cas[LIVE].down = true;
        let route = add_shop(world);
        world.wait_condition(&issuer.key, "CAUnavailable", "");

        world.delete(&route);
        world.run_for(minutes(5));
        world.cas[LIVE].down = false;

        world.run_for(days(1));
        world.wait_condition(&issuer.key, "AccountReady", "");
    });
}

#[test]
fn each_new_account_gives_one_event() {
    simulate(|world| {
        let issuer = NewIssuer::named(LIVE).key;
        let created =
            |world: &World| world.events_on(&issuer).filter(|event| event.reason == Reason::AccountCreated).count();
        for (number, loses_key, events) in [(0, false, 1), (1, false, 1), (2, true, 2)] {
            world.lost_account_keys += u32::from(loses_key);
            world.restart(0);
            let route = world.add_route("shop", &format!("route{number}"), &format!("{number}.shop.test"));
            world.wait_served(&route);
            assert_eq!(created(world), events);
        }
    });
}

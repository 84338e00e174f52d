//! The `Ready` condition of an AcmeIssuer or a ClusterAcmeIssuer.

use route_acme::model::*;

use crate::model::{NewIssuer, simulate};

#[test]
fn an_issuer_says_why_it_is_not_ready_and_then_names_its_account() {
    simulate(|world| {
        let issuer = NewIssuer::named("own").kind(IssuerKind::AcmeIssuer).namespace("shop").ca("private");
        world.apply_issuer(&issuer.clone().broken());
        assert!(!world.wait_condition(&issuer.key, "InvalidIssuer", "directoryURI").ready);

        world.cas["private"].down = true;
        world.apply_issuer(&issuer);
        assert!(!world.wait_condition(&issuer.key, "CAUnavailable", "has no account").ready);

        world.cas["private"].down = false;
        let condition = world.wait_condition(&issuer.key, "AccountReady", "registered");
        assert_eq!((condition.ready, condition.generation), (true, 2));
        assert!(condition.account_url.unwrap().starts_with("https://private/"));
    });
}

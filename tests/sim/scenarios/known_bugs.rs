//! Bugs that are not fixed yet. Each test fails; `-- --ignored known_bugs` runs them.
//!
//! With a fix, move the test to its topic and delete its workaround in `history/known_bugs.rs`.

use route_acme::model::*;

use super::{HOST, add_shop, is_revocation};
use crate::model::{LIVE, NewIssuer, simulate};

#[test]
#[ignore = "known bug: only the process that restored the Secret knows that it needs a grant"]
fn the_router_can_read_an_external_secret_that_was_restored_just_before_a_crash() {
    simulate(|world| {
        let route = world.add_route_with("shop", "shop", HOST, |route| route.delivery = Delivery::External);
        world.wait_served(&route);
        world.run_for(hours(1));
        world.scripted.crash_after =
            Some(|effect| matches!(effect, Effect::Cluster(ClusterEffect::WriteSecret { .. })));

        world.delete(&route.secret_beside("shop"));

        world.wait_within(days(1), "the certificate to be served again", |world| world.has_good_certificate(&route));
    });
}

#[test]
#[ignore = "known bug: a revocation is recorded only after the CA has done it, and only while it is still asked for"]
fn a_revoked_certificate_is_replaced_though_the_request_was_withdrawn_meanwhile() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        world.scripted.hold = Some(|effect| matches!(effect, Effect::Ca { request, .. } if is_revocation(request)));
        world.ask_for_revocation(&route, &first);
        world.wait_until("the request to revoke", |world| !world.scripted.held.is_empty());

        world.edit(&route, |route| route.settings.revoke = None);
        world.release();

        world.wait_until("the revocation", |world| world.cas.is_revoked(&first));
        world.wait_replaced(&route, &first);
    });
}

#[test]
#[ignore = "known bug: the issuer is found by its directory alone, so the CA refuses the revocation for ever"]
fn a_certificate_is_revoked_by_the_account_that_ordered_it() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        world.apply_issuer(&NewIssuer::named("same-ca-other-account").priority(1));
        world.run_for(minutes(1));

        world.ask_for_revocation(&route, &first);

        world.wait_until("the revocation", |world| world.cas.is_revoked(&first));
    });
}

#[test]
#[ignore = "known bug: a failure to open the account again is kept until an order next needs the account"]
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

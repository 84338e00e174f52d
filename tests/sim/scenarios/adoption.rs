//! Certificates that we did not order: which are kept, and who is credited with them.

use route_acme::model::*;

use super::{HOST, orders, predecessors_status, with_predecessors_key};
use crate::model::{LIVE, NewIssuer, STAGING, TargetTls, World, simulate};

fn signed_by(world: &World, ca: &str) -> Certificate {
    let certificate = world.foreign_certificate(HOST, days(1));
    Certificate { ari_id: Some(format!("{ca}.1")), ..with_predecessors_key(certificate) }
}

fn add_holding(
    world: &mut World,
    certificate: &Certificate,
    issuer: Option<&str>,
    order_at: Option<&str>,
) -> ObjectKey {
    world.add_route_with("shop", "shop", HOST, |route| {
        (route.tls, route.settings.issuer) = (TargetTls::Inline(certificate.clone()), issuer.map(Into::into));
        route.status = order_at.map(|ca| predecessors_status(ca, certificate));
    })
}

#[test]
fn evidence_and_the_chain_decide_whether_a_certificate_is_kept() {
    let (replaced, kept) = (None, |issuer, warns| Some((issuer, warns)));
    for (case, signer, named, order_at, outcome) in [
        ("the named issuer's own is kept", "private", Some(LIVE), Some(LIVE), kept(LIVE, false)),
        ("another CA's order is replaced where an issuer is named", STAGING, Some(LIVE), Some(STAGING), replaced),
        ("so is an untrusted chain", "throw-away", Some(LIVE), None, replaced),
        (
            "with no issuer named, an untrusted chain is kept with a warning",
            "throw-away",
            None,
            None,
            kept("CN=throw-away", true),
        ),
        ("so is one from a staging CA that has no issuer here", STAGING, None, Some(STAGING), kept("CN=staging", true)),
        ("a trusted one is kept, and not credited to the issuer", "bought", Some(LIVE), None, kept("CN=bought", false)),
    ] {
        simulate(|world| {
            let found = signed_by(world, signer);
            let route = add_holding(world, &found, named, order_at);

            world.run_for(days(1));
            world.restart(0);
            world.run_for(days(1));

            let status = world.status(&route);
            let warns = status.warnings.iter().any(|warning| warning.reason == Some(Reason::Untrusted));
            let is_kept = world.cluster.served(&route) == Some(&found);
            assert_eq!(is_kept.then_some((status.issuer.as_deref().unwrap(), warns)), outcome, "{case}");
            assert_eq!((orders(world), status.state), (usize::from(!is_kept), Some(State::Ready)), "{case}");
            assert_eq!(world.has_event(&route, Reason::Untrusted), warns, "{case}");
        });
    }
}

#[test]
fn a_certificate_that_the_router_refuses_is_replaced_and_the_route_is_admitted() {
    for refused_after_adoption in [false, true] {
        simulate(|world| {
            let weak = signed_by(world, "bought");
            let route = add_holding(world, &weak, None, None);
            if refused_after_adoption {
                world.wait_event(&route, Reason::Adopted, &[]);
            }
            world.cluster.router.weak_certificates.insert(weak.serial.clone());
            world.cluster.let_routers_see(&route, world.now);

            world.wait_replaced(&route, &weak);

            world.wait_status(&route, |status| {
                (status.state, status.reason) == (Some(State::Ready), Some(Reason::Issued))
            });
            assert_eq!((orders(world), world.warnings(&route)), (1, Vec::new()));
        });
    }
}

#[test]
fn the_adopted_event_says_who_issued_it_and_which_names_its_renewal_drops() {
    simulate(|world| {
        let names = Names::new([HOST.into(), "other.shop.test".into()]);
        let bought = Certificate { names, ..signed_by(world, "bought") };
        let route = add_holding(world, &bought, None, None);
        world.wait_event(
            &route,
            Reason::Adopted,
            &["CN=bought", "will be replaced at", "issuer live", "not be valid for other.shop.test"],
        );
    });
}

/// A certificate that is due and has no evidence of its CA, in a cluster whose only issuer is a staging one.
fn add_due_beside_staging(world: &mut World, signed_by: Option<&str>) -> (ObjectKey, Certificate) {
    world.delete(&NewIssuer::named(LIVE).key);
    world.apply_issuer(&NewIssuer::named(STAGING).ca(STAGING));
    let due =
        Certificate { ari_id: signed_by.map(|ca| format!("{ca}.1")), ..world.foreign_certificate(HOST, days(80)) };
    (add_holding(world, &due, None, None), due)
}

#[test]
fn a_bought_certificate_or_a_private_cas_waits_for_a_production_issuer() {
    for signed_by in [None, Some("company")] {
        simulate(|world| {
            let (route, due) = add_due_beside_staging(world, signed_by);

            world.wait_event(&route, Reason::NoIssuer, &["Only staging issuers", "cert-issuer-name"]);

            world.apply_issuer(&NewIssuer::named(LIVE));

            let new = world.wait_replaced(&route, &due);
            assert_eq!(world.cas.that_issued(&new), Some(LIVE));
        });
    }
}

#[test]
fn one_that_the_router_refuses_does_not_wait_for_a_production_issuer() {
    simulate(|world| {
        let (route, due) = add_due_beside_staging(world, None);
        world.wait_event(&route, Reason::NoIssuer, &["Only staging issuers"]);

        world.cluster.router.weak_certificates.insert(due.serial.clone());
        world.cluster.let_routers_see(&route, world.now);

        world.wait_replaced(&route, &due);
    });
}

#[test]
fn one_that_lets_encrypt_marks_as_staging_is_renewed_by_a_staging_issuer() {
    simulate(|world| {
        let (route, due) = add_due_beside_staging(world, Some("(STAGING) Pretend Pear"));

        let new = world.wait_replaced(&route, &due);

        assert_eq!(world.cas.that_issued(&new), Some(STAGING));
    });
}

#[test]
fn losing_the_records_orders_nothing_though_the_named_issuers_chain_is_not_trusted() {
    simulate(|world| {
        world.apply_issuer(&NewIssuer::named("private").ca("private").priority(-1));
        let route = world.add_route_with("shop", "shop", HOST, |route| route.settings.issuer = Some("private".into()));
        let first = world.wait_served(&route);
        world.run_for(minutes(1));

        world.cluster.keys(|key, _| key.kind == Kind::Record).iter().for_each(|record| world.delete(record));
        world.restart(0);

        world.throughout(days(1), "it is kept", |world| world.cluster.served(&route) == Some(&first));
        assert_eq!(world.status(&route).issuer.as_deref(), Some("private"));
    });
}

//! Gateways, AcmeCertificates, the cluster's own objects, and Routes that need no certificate.

use route_acme::engine::{Intent, Lookups};
use route_acme::model::*;

use super::{add_shop, issued};
use crate::model::{LIVE, NewIssuer, STAGING, World, simulate};
use crate::scenarios::HOST;

#[test]
fn each_kind_is_issued_and_renewed_once_across_restarts() {
    use TargetKind::*;
    for (kind, host) in [
        (Gateway, "gateway.shop.test"),
        (AcmeCertificate, "db.dns.shop.test"),
        (IngressController, "*.dns.shop.test"),
        (APIServer, "api.dns.shop.test"),
        (IngressConfig, "console.dns.shop.test"),
    ] {
        simulate(|world| {
            let target = world.add_target(kind, "it", &[host]);
            for _ in 0..20 {
                let span = world.up_to(seconds(1));
                world.run_for(span);
                world.restart(0);
            }
            world.wait_served(&target);
            world.throughout(days(100), "it has a good certificate", |world| world.has_good_certificate(&target));
            assert_eq!((issued(world), world.status(&target).state), (2, Some(State::Ready)), "{kind}");
        });
    }
}

#[test]
fn the_cluster_keeps_its_trusted_certificate_whatever_issuer_it_is_moved_to() {
    for (ca, reason) in [(STAGING, Reason::NotAllowed), ("private", Reason::Untrusted)] {
        simulate(|world| {
            let target = world.add_target(TargetKind::IngressController, "default", &["*.dns.shop.test"]);
            let first = world.wait_served(&target);
            world.apply_issuer(&NewIssuer::named("other").ca(ca).priority(-1));
            world.edit(&target, |target| target.settings.issuer = Some("other".into()));
            world.wait_event(&target, reason, &[]);
            world.throughout(days(1), "it is kept", |world| world.cluster.served(&target) == Some(&first));
            world.edit(&target, |target| target.settings.issuer = Some(LIVE.into()));
            world.wait_status(&target, |status| status.reason.is_some_and(|reason| !reason.is_warning()));
        });
    }
}

#[test]
fn a_route_gets_its_own_certificate_before_a_default_one_that_nobody_renews_expires() {
    simulate(|world| {
        world.configure(|config| {
            (config.use_default_certificate, config.served_check_interval) = (Some(true), Duration::ZERO)
        });
        let mut wildcard = world.foreign_certificate("*.shop.test", Duration::ZERO);
        wildcard.not_after = wildcard.not_before + hours(6);
        world.cluster.router.default_certificate = Some(DefaultCertificate::Trusted(wildcard.into()));
        let route = add_shop(world);
        world.wait_event(&route, Reason::CoveredByDefault, &["*.shop.test"]);
        world.restart(0);
        world.throughout(hours(4), "nothing is ordered", |world| world.cas[LIVE].orders.is_empty());
        world.wait_within(minutes(70), "its own certificate", |world| world.has_good_certificate(&route));
    });
}

#[test]
fn a_plan_goes_by_the_status_of_a_covered_route_unless_the_flag_is_turned_off() {
    simulate(|world| {
        world.configure(|config| config.use_default_certificate = Some(true));
        world.checker = None;
        let wildcard = world.foreign_certificate("*.shop.test", Duration::ZERO);
        world.cluster.router.default_certificate = Some(DefaultCertificate::Trusted(wildcard.into()));
        let route = add_shop(world);
        world.wait_status(&route, |status| status.reason == Some(Reason::CoveredByDefault));

        world.set_leading(0, false);

        for (flag, intent) in [(None, Intent::Keep), (Some(false), Intent::Order)] {
            world.configure(|config| config.use_default_certificate = flag);
            let plan = world.replicas[0].engine.dry_run(&Lookups::default(), world.now);
            assert_eq!(plan.iter().map(|action| action.intent).collect::<Vec<_>>(), [intent], "{flag:?}");
        }
    });
}

#[test]
fn a_router_that_a_tenant_has_made_up_is_forgotten_an_hour_after_no_route_names_it() {
    let mut world = World::new(1, 1);
    world.configure(|config| config.use_default_certificate = Some(true));

    // The real router soon corrects the status.
    world.add_route_with("shop", "shop", "www.shop.test", |route| {
        route.admission = Admission::Admitted(["made-up".into()].into())
    });

    let [early, late, later] = [50, 11, 60].map(|span| {
        world.run_for(minutes(span));
        world.network.probes_of_unknown_routers
    });
    assert!(early < late && late == later, "{early}, {late}, {later}");
}

#[test]
fn a_gateway_writes_another_namespaces_secret_for_as_long_as_a_grant_allows() {
    simulate(|world| {
        let gateway = world.add_target(TargetKind::Gateway, "web", &[HOST]);
        world.edit(&gateway, |it| (it.delivery, it.secret_namespace) = (Delivery::GrantedSecret, Some("vault")));
        let key = ObjectKey::new(Kind::ReferenceGrant, "vault", "grant");
        let grant = |allows_write| {
            let (from_namespaces, secrets) = (vec!["shop".into()], vec!["web".into()]);
            crate::model::Body::Grant(Grant { namespace: "vault".into(), from_namespaces, secrets, allows_write })
        };
        world.wait_event(&gateway, Reason::NotAllowed, &["no ReferenceGrant"]);

        world.put(&key, grant(true));
        let first = world.wait_served(&gateway);
        world.restart(0);
        world.put(&key, grant(false));
        world.wait_event(&gateway, Reason::NotAllowed, &["lets the Gateway use it"]);

        world.ask_for_renewal(&gateway);
        world.throughout(hours(1), "the Secret is left alone", |world| world.cluster.served(&gateway) == Some(&first));
        world.put(&key, grant(true));
        world.wait_replaced(&gateway, &first);
    });
}

//! Promise 3: no host goes down or loses trust by our doing, and no foreign key is lost or shown to new readers.

use route_acme::model::*;

use super::{HOST, add_shop, issued, orders};
use crate::model::{LIVE, NewIssuer, TargetTls, World, is_trusted, simulate};

const BY_DNS: &str = "www.dns.shop.test";

fn add_with_external(world: &mut World, pair: &Certificate, manager: SecretManager) -> (ObjectKey, ObjectKey) {
    let secret = ObjectKey::new(Kind::TlsSecret, "shop", "shop");
    world.put_secret(&secret, manager, pair);
    world.cluster.router.readable_secrets.insert(world.cluster.objects[&secret].preconditions.uid.clone());
    let route = world.add_route_with("shop", "shop", HOST, |route| {
        (route.tls, route.delivery) = (TargetTls::External(secret.name.clone()), Delivery::External);
    });
    (route, secret)
}

#[test]
fn a_siblings_throw_away_pair_is_replaced_and_never_copied() {
    simulate(|world| {
        let live = add_shop(world);
        let ours = world.wait_served(&live);
        world.run_for(minutes(5));

        let pair = world.throw_away_certificate(HOST);
        let second = world.add_route_with("shop", "chart", HOST, |route| route.tls = TargetTls::Inline(pair.clone()));

        world.throughout(minutes(5), "the live Route keeps ours", |world| world.cluster.served(&live) == Some(&ours));
        assert_eq!((world.cluster.served(&second), orders(world)), (Some(&ours), 1));
        world.wait_event(&second, Reason::Replaced, &[&pair.serial]);
    });
}

#[test]
fn a_siblings_bought_pair_stays_where_it_is_until_it_is_due() {
    simulate(|world| {
        let live = add_shop(world);
        let ours = world.wait_served(&live);
        world.run_for(minutes(5));

        let bought = world.foreign_certificate(HOST, Duration::ZERO);
        let second = world.add_route_with("shop", "b", HOST, |route| route.tls = TargetTls::Inline(bought.clone()));

        let served = |world: &World| [&live, &second].map(|key| world.cluster.served(key).cloned());
        world.throughout(days(50), "each keeps its own", |world| {
            served(world) == [&ours, &bought].map(|it| Some(it.clone()))
        });
        world.run_for(days(20));
        let renewed = world.cas[LIVE].certificates().pop();
        assert_eq!((served(world), issued(world)), ([renewed.clone(), renewed], 2));
    });
}

#[test]
fn naming_a_production_issuer_does_not_let_a_siblings_staging_pair_replace_a_bought_one() {
    simulate(|world| {
        world.apply_issuer(&NewIssuer::named("staging").ca("staging").priority(1));
        let first = add_shop(world);
        world.wait_served(&first);
        let bought = world.foreign_certificate(HOST, days(80));
        world.cas[LIVE].down = true;

        let second = world.add_route_with("shop", "b", HOST, |route| {
            (route.tls, route.settings.issuer) = (TargetTls::Inline(bought.clone()), Some(LIVE.to_owned()));
        });

        world.throughout(days(5), "the bought pair is served", |world| world.cluster.served(&second) == Some(&bought));
    });
}

#[test]
fn a_wiped_route_is_served_again_though_the_record_has_adopted_a_pair_that_its_secret_may_not_get() {
    simulate(|world| {
        let external = world.add_route_with("shop", "a", HOST, |route| route.delivery = Delivery::External);
        let inline = add_shop(world);
        world.wait_all_served(&[external.clone(), inline.clone()]);
        world.run_for(minutes(5));

        let bought = world.foreign_certificate(HOST, Duration::ZERO);
        world.scripted.hold = Some(|effect| matches!(effect, Effect::Cluster(ClusterEffect::PatchTarget { .. })));
        world.edit(&external, |route| route.tls = TargetTls::Absent);
        world.edit(&inline, |route| route.tls = TargetTls::Inline(bought.clone()));
        world.run_for(seconds(1));
        world.scripted = Default::default();
        world.restart(0);

        assert_eq!(Some(&world.wait_served(&external)), world.cas[LIVE].certificates().last());
        assert_eq!(world.cluster.served(&inline), Some(&bought));
    });
}

#[test]
fn a_refusal_of_what_someone_else_wrote_to_the_secret_costs_no_order() {
    simulate(|world| {
        let route = world.add_route_with("shop", "shop", HOST, |route| route.delivery = Delivery::External);
        let first = world.wait_served(&route);
        world.run_for(hours(1));
        world.ask_for_renewal(&route);
        world.wait_replaced(&route, &first);
        world.run_for(seconds(10));

        let weak = world.foreign_certificate(HOST, Duration::ZERO);
        world.cluster.router.weak_certificates.insert(weak.serial.clone());
        world.cluster.down = true;
        world.stall_watch(0, Kind::TlsSecret);
        world.put_secret(&route.secret_beside("shop"), SecretManager::Nobody, &weak);
        world.run_for(seconds(5));
        world.relist(0, Kind::TlsSecret);
        world.cluster.down = false;

        world.throughout(hours(1), "nothing more is ordered", |world| orders(world) == 2);
    });
}

#[test]
fn an_external_certificate_is_kept_and_renewed_in_its_secret() {
    simulate(|world| {
        let bought = world.foreign_certificate(HOST, days(10));
        let (route, secret) = add_with_external(world, &bought, SecretManager::Nobody);

        world.wait_event(&route, Reason::Adopted, &[]);
        world.throughout(days(45), "the bought pair is served", |world| world.cluster.served(&route) == Some(&bought));
        world.run_for(days(10));

        assert_eq!(world.cluster.held_by(&secret), world.cas[LIVE].certificates().first());
        assert_eq!(
            (&world.cluster.target(&route).unwrap().tls, world.inline_writes),
            (&TargetTls::External(secret.name), 0)
        );
    });
}

#[test]
fn a_secrets_foreign_key_never_goes_into_a_route_on_the_same_host() {
    simulate(|world| {
        let bought = world.foreign_certificate(HOST, days(10));
        let (first, _) = add_with_external(world, &bought, SecretManager::Nobody);
        world.wait_event(&first, Reason::Adopted, &[]);

        let second = world.add_route("shop", "path", HOST);

        assert_eq!(world.wait_served(&second), world.cas[LIVE].certificates()[0]);
    });
}

#[test]
fn a_foreign_key_that_was_moved_into_a_secret_goes_into_no_other_route() {
    simulate(|world| {
        let bought = world.foreign_certificate(HOST, days(10));
        let first = world.add_route_with("shop", "shop", HOST, |route| route.tls = TargetTls::Inline(bought.clone()));
        world.wait_event(&first, Reason::Adopted, &[]);
        world.edit(&first, |route| route.delivery = Delivery::External);
        world.wait_until("the move", |world| world.cluster.target(&first).unwrap().tls.external().is_some());

        let second = world.add_route("shop", "path", HOST);

        assert_ne!(world.wait_served(&second), bought);
    });
}

#[test]
fn a_new_route_gets_no_untrusted_certificate_while_its_host_has_a_trusted_one() {
    simulate(|world| {
        let bought = world.foreign_certificate(HOST, days(10));
        let (first, _) = add_with_external(world, &bought, SecretManager::Nobody);
        world.wait_event(&first, Reason::Adopted, &[]);
        world.cas[LIVE].sends_bad_chains = true;

        let second = world.add_route("shop", "path", HOST);

        world.wait_event(&second, Reason::Untrusted, &["not written before"]);
        assert_eq!((world.cluster.served(&first), world.cluster.served(&second)), (Some(&bought), None));
        world.cas[LIVE].sends_bad_chains = false;
        world.wait_within(days(1), "a trusted one", |world| world.cluster.served(&second).is_some_and(is_trusted));
    });
}

#[test]
fn a_first_certificate_that_is_withheld_is_ordered_again() {
    // Neither bought pair is adopted, so the record has replaced nothing.
    let on_a_sibling = |world: &mut World, bought: &Certificate| {
        add_with_external(world, bought, SecretManager::Other("cert-manager".into()));
        world.add_route("shop", "path", HOST)
    };
    let of_another_key_type = |world: &mut World, bought: &Certificate| {
        world.add_route_with("shop", "shop", HOST, |route| {
            route.tls = TargetTls::Inline(Certificate { key_algorithm: Some(KeyAlgorithm::Rsa2048), ..bought.clone() });
            route.settings.key_algorithm = Some(KeyAlgorithm::EcdsaP256);
        })
    };
    for add in [on_a_sibling, of_another_key_type] {
        simulate(|world| {
            world.cas[LIVE].sends_bad_chains = true;
            let bought = world.foreign_certificate(HOST, days(10));
            let route = add(world, &bought);
            world.wait_event(&route, Reason::Untrusted, &["not written before"]);

            world.cas[LIVE].sends_bad_chains = false;

            let is_new = |served: &Certificate| is_trusted(served) && served.serial != bought.serial;
            world.wait_within(days(1), "a trusted one", |world| world.cluster.served(&route).is_some_and(is_new));
        });
    }
}

#[test]
fn a_revoked_certificate_is_replaced_though_a_sibling_has_a_more_trusted_one() {
    simulate(|world| {
        let live = add_shop(world);
        let ours = world.wait_served(&live);
        world.cas[LIVE].sends_bad_chains = true;
        // Being older than ours, the sibling's pair is not adopted in its place.
        let bought = world.foreign_certificate(HOST, days(10));

        world.edit(&live, |route| route.settings.revoke = vec![ours.serial.clone()]);
        world.add_route_with("shop", "b", HOST, |route| route.tls = TargetTls::Inline(bought.clone()));

        assert!(!is_trusted(&world.wait_replaced(&live, &ours)));
    });
}

#[test]
fn an_external_certificate_that_another_tool_manages_is_a_conflict() {
    simulate(|world| {
        let theirs = world.foreign_certificate(HOST, days(70));
        let (route, _) = add_with_external(world, &theirs, SecretManager::Other("cert-manager manages it".into()));

        world.wait_event(&route, Reason::Conflict, &["cert-manager"]);
        world.throughout(days(1), "their pair is served", |world| world.cluster.served(&route) == Some(&theirs));
        assert_eq!(orders(world), 0);
    });
}

#[test]
fn a_renewal_with_a_bad_chain_is_withheld_and_ordered_again() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        world.cas[LIVE].sends_bad_chains = true;

        world.wait_within(days(64), "the renewal", |world| issued(world) == 2);
        world.wait_event(&route, Reason::Untrusted, &[]);
        assert_eq!(world.cluster.served(&route), Some(&first));
        world.cas[LIVE].sends_bad_chains = false;

        world.wait_within(hours(1), "another order", |world| world.cluster.served(&route) != Some(&first));
        assert!(is_trusted(world.cluster.served(&route).unwrap()));
    });
}

#[test]
fn an_ingress_has_a_placeholder_at_once_though_its_order_fails() {
    simulate(|world| {
        world.cas[LIVE].down = true;
        let secret = world.add_ingress("shop", "web", &[HOST]).secret_beside("web");

        world.wait_within(seconds(1), "the placeholder", |world| world.cluster.secret(&secret).is_some());
        assert_eq!(world.cluster.held_by(&secret), None);
        world.cas[LIVE].down = false;

        world.wait_within(minutes(10), "the pair", |world| world.cluster.held_by(&secret).is_some());
    });
}

#[test]
fn a_higher_issuer_that_made_nothing_is_forgotten_when_it_is_deleted() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        let higher = NewIssuer::named("higher").ca("other").priority(5);
        world.cas.add_if_missing("other").down = true;
        world.apply_issuer(&higher);
        world.ask_for_renewal(&route);
        world.run_for(hours(1));

        world.delete(&higher.key);

        world.throughout(days(100), "it has a certificate", |world| world.has_good_certificate(&route));
        assert_ne!(world.cluster.served(&route), Some(&first));
    });
}

#[test]
fn a_higher_issuer_that_made_nothing_is_forgotten_though_the_hosts_have_changed_since() {
    simulate(|world| {
        let route = add_shop(world);
        world.wait_served(&route);
        let higher = NewIssuer::named("higher").ca("other").priority(5);
        world.cas.add_if_missing("other").validation_error = Some(CaError::new(AcmeError::Caa, "CAA forbids it"));
        world.apply_issuer(&higher);
        world.ask_for_renewal(&route);
        world.run_for(hours(1));
        world.edit(&route, |route| route.hosts.push("more.shop.test".into()));
        world.run_for(hours(1));

        world.delete(&higher.key);

        world.wait_within(minutes(5), "a certificate for both", |world| world.has_good_certificate(&route));
    });
}

#[test]
fn a_restart_while_the_router_is_away_orders_nothing_for_covered_routes() {
    simulate(|world| {
        let wildcard = world.foreign_certificate("*.shop.test", days(1));
        let default = Some(DefaultCertificate::Trusted(wildcard.into()));
        world.cluster.router.default_certificate.clone_from(&default);
        world.configure(|config| config.use_default_certificate = Some(true));
        let route = add_shop(world);
        world.wait_event(&route, Reason::CoveredByDefault, &[]);
        world.run_for(minutes(1));

        world.cluster.router.default_certificate = Some(DefaultCertificate::Unreachable);
        world.restart(0);
        world.run_for(seconds(15));
        world.cluster.router.default_certificate = default;

        world.throughout(hours(1), "nothing is ordered", |world| orders(world) == 0);
    });
}

#[test]
fn a_host_that_a_txt_record_would_hide_is_validated_over_http() {
    simulate(|world| {
        world.network.only_by_wildcard.insert(BY_DNS.to_owned());
        let route = world.add_route("shop", "shop", BY_DNS);

        world.throughout(minutes(1), "no TXT value is there", |world| world.network.txt.is_empty());
        assert!(world.has_good_certificate(&route));
    });
}

#[test]
fn a_new_certificate_waits_where_only_dns01_could_validate_and_would_hide_the_host() {
    simulate(|world| {
        world.network.only_by_wildcard.insert(BY_DNS.to_owned());
        world.network.firewalled = true;
        let route = world.add_route("shop", "shop", BY_DNS);

        world.wait_event(&route, Reason::ValidationFailed, &["only through a wildcard", "allowHidingHosts"]);
        world.throughout(minutes(30), "no TXT value is there", |world| world.network.txt.is_empty());

        world.network.only_by_wildcard.clear();
        world
            .wait_within(hours(1), "DNS-01 for a host with its own record", |world| world.has_good_certificate(&route));
    });
}

#[test]
fn what_dns01_has_validated_before_renews_on_time_with_a_warning() {
    simulate(|world| {
        world.network.firewalled = true;
        let route = world.add_route("shop", "shop", BY_DNS);
        world.wait_served(&route);
        world.network.only_by_wildcard.insert(BY_DNS.to_owned());

        for renewals in 1..=2 {
            world.wait_within(days(63), "a renewal", |world| issued(world) == renewals + 1);
        }
        world.wait_event(&route, Reason::Disruptive, &["does not resolve"]);
    });
}

//! Revoking a certificate, which its own CA must hear of.

use route_acme::model::*;

use super::{HOST, add_shop, is_revocation, issued, orders};
use crate::model::{LIVE, NewIssuer, TargetTls, refusal, simulate};

#[test]
fn a_revoked_certificate_is_replaced_once_even_across_a_crash() {
    for crashes in [false, true] {
        simulate(|world| {
            let route = add_shop(world);
            let first = world.wait_served(&route);
            if crashes {
                world.scripted.crash_after =
                    Some(|effect| matches!(effect, Effect::Ca { request, .. } if is_revocation(request)));
            }

            world.ask_for_revocation(&route, &first);

            let second = world.wait_replaced(&route, &first);
            world.wait_event(&route, Reason::Revoked, &[&first.serial]);
            assert_eq!([&first, &second].map(|certificate| world.cas.is_revoked(certificate)), [true, false]);
            world.throughout(days(1), "nothing more is issued", |world| issued(world) == 2);
            assert_eq!(world.cas[LIVE].times_of(is_revocation).len(), 1 + usize::from(crashes));
        });
    }
}

#[test]
fn a_certificate_is_revoked_at_the_ca_that_issued_it_while_its_route_moves_to_another() {
    simulate(|world| {
        world.apply_issuer(&NewIssuer::named("other").ca("other").priority(-1));
        let route = add_shop(world);
        let first = world.wait_served(&route);

        world.edit(&route, |route| route.settings.issuer = Some("other".into()));
        world.ask_for_revocation(&route, &first);

        let second = world.wait_replaced(&route, &first);
        assert_eq!((world.cas.is_revoked(&first), world.cas.that_issued(&second)), (true, Some("other")));
        assert_eq!(world.cas["other"].times_of(is_revocation), []);
    });
}

#[test]
fn a_revoked_certificate_is_replaced_though_the_request_was_withdrawn_meanwhile() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        world.scripted.hold = Some(|effect| matches!(effect, Effect::Ca { request, .. } if is_revocation(request)));
        world.ask_for_revocation(&route, &first);
        world.wait_until("the request to revoke", |world| !world.scripted.held.is_empty());

        world.edit(&route, |route| route.settings.revoke.clear());
        world.release();

        world.wait_until("the revocation", |world| world.cas.is_revoked(&first));
        world.wait_replaced(&route, &first);
    });
}

#[test]
fn a_leak_after_five_certificates_in_a_week_is_replaced_within_a_minute() {
    simulate(|world| {
        let route = add_shop(world);
        let mut served = world.wait_served(&route);
        for _ in 0..4 {
            world.run_for(seconds(2));
            world.ask_for_renewal(&route);
            served = world.wait_replaced(&route, &served);
        }

        world.ask_for_revocation(&route, &served);

        world.wait_within(minutes(1), "the replacement", |world| world.cluster.served(&route) != Some(&served));
        assert!(world.wait_status(&route, |status| status.replaceable_at.is_some()).replaceable_at > Some(world.now));
    });
}

#[test]
fn a_certificate_that_has_been_renewed_can_be_revoked_until_it_expires_and_orders_nothing() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        world.run_for(days(70));
        assert_eq!(world.status(&route).replaced, [&*first.serial]);

        world.ask_for_revocation(&route, &first);

        world.wait_event(&route, Reason::Revoked, &[&first.serial]);
        assert_eq!((world.cas.is_revoked(&first), issued(world)), (true, 2));
        world.run_for(days(400));
        assert!(world.cluster.records().all(|(_, stored)| stored.record.superseded.len() == 1));
    });
}

#[test]
fn after_replacing_waits_for_a_route_that_is_no_longer_annotated_and_then_takes_under_a_minute() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        world.cas[LIVE].limited_until = world.now + hours(1);
        world.edit(&route, |route| route.settings.revoke_after_replacing = vec![first.serial.clone()]);
        world.wait_status(&route, |status| !status.revoking.is_empty());

        world.edit(&route, |route| route.managed = false);

        world.throughout(hours(2), "it is not revoked", |world| !world.cas.is_revoked(&first));
        world.delete(&route);
        world.restart(0);
        world.wait_within(minutes(1), "the revocation", |world| world.cas.is_revoked(&first));
    });
}

#[test]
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
fn a_revoked_certificate_is_not_ready_while_the_ca_refuses_its_replacement() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        world.cas[LIVE].limited_until = world.now + hours(1);

        world.ask_for_revocation(&route, &first);

        world.wait_event(&route, Reason::CertificateRevoked, &[&first.serial, "too many new orders"]);
        world.restart(0);
        world.run_for(minutes(1));
        let status = world.status(&route);
        assert_eq!((status.state, status.reason), (Some(State::Waiting), Some(Reason::CertificateRevoked)));
        assert_eq!((world.cas.is_revoked(&first), world.host_gauge(HOST).ready), (true, false));

        world.run_for(hours(1));
        assert_ne!(world.wait_served(&route), first);
        assert_eq!((world.status(&route).state, world.host_gauge(HOST).ready), (Some(State::Ready), true));
    });
}

#[test]
fn after_replacing_no_client_is_ever_shown_a_revoked_certificate() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        world.cas[LIVE].limited_until = world.now + hours(1);

        world.edit(&route, |route| route.settings.revoke_after_replacing = vec![first.serial.clone()]);

        world.throughout(hours(2), "a good certificate is served", |world| {
            !world.cas.is_revoked(world.cluster.served(&route).unwrap())
                && world.status(&route).state == Some(State::Ready)
        });
        assert_eq!((world.cas.is_revoked(&first), orders(world), world.status(&route).revoking), (true, 2, Vec::new()));
        assert!(world.cluster.records().all(|(_, record)| record.revoking.is_empty()), "the old key is still kept");
    });
}

#[test]
fn a_certificate_that_is_still_served_after_the_names_have_changed_is_revoked_at_once() {
    simulate(|world| {
        let ingress = world.add_ingress("shop", "web", &[HOST]);
        let first = world.wait_served(&ingress);
        world.edit(&ingress, |ingress| ingress.hosts.push("*.needs-dns01.test".to_owned()));
        world.wait_event(&ingress, Reason::NeedsDNS01, &[]);

        world.ask_for_revocation(&ingress, &first);

        world.wait_event(&ingress, Reason::Revoked, &[&first.serial]);
        assert!(world.cas.is_revoked(&first));
    });
}

#[test]
fn a_revocation_that_is_done_gives_no_warning_when_the_names_change() {
    simulate(|world| {
        let ingress = world.add_ingress("shop", "web", &[HOST]);
        let first = world.wait_served(&ingress);
        world.ask_for_revocation(&ingress, &first);
        let second = world.wait_replaced(&ingress, &first);

        world.edit(&ingress, |ingress| ingress.hosts.push("more.shop.test".to_owned()));

        world.wait_replaced(&ingress, &second);
        world.run_for(minutes(1));
        assert_eq!(world.status(&ingress).warnings, []);
    });
}

#[test]
fn a_certificate_whose_account_is_lost_is_revoked_with_its_own_key() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        world.lost_account_keys += 1;
        world.restart(0);

        world.ask_for_revocation(&route, &first);

        world.wait_replaced(&route, &first);
        assert!(world.cas.is_revoked(&first));
    });
}

#[test]
fn a_certificate_is_replaced_though_the_ca_will_not_revoke_it_yet() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        (0..8).for_each(|_| world.cas[LIVE].fail_next(is_revocation, refusal(403, "unauthorized".into(), "not today")));

        world.ask_for_revocation(&route, &first);

        world.wait_replaced(&route, &first);
        world.wait_event(&route, Reason::OrderRejected, &[&first.serial, "not revoked yet", "not today"]);
        world.wait_within(hours(1), "the revocation", |world| world.cas.is_revoked(&first));
    });
}

#[test]
fn a_copy_of_a_revoked_certificate_in_another_namespace_is_not_ready() {
    simulate(|world| {
        let route = add_shop(world);
        let first = world.wait_served(&route);
        let copy = world.add_route_with("copy", "shop", HOST, |route| route.tls = TargetTls::Inline(first.clone()));
        world.wait_status(&copy, |status| status.state == Some(State::Ready));

        world.ask_for_revocation(&route, &first);

        world.wait_status(&copy, |status| status.reason == Some(Reason::CertificateRevoked));
        world.delete(&copy);
    });
}

#[test]
fn revoking_after_replacing_waits_while_another_route_presents_the_old_certificate() {
    simulate(|world| {
        let older = world.add_route("shop", "api", super::HOST);
        let old = world.wait_served(&older);
        let route = world.add_route("shop", "shop", super::HOST);
        world.wait_served(&route);
        world.edit(&older, |route| route.managed = false);
        world.edit(&route, |route| route.settings.revoke_after_replacing = vec![old.serial.clone()]);
        world.wait_replaced(&route, &old);
        world.throughout(minutes(10), "it is not revoked", |world| !world.cas.is_revoked(&old));
        world.delete(&older);
        world.wait_within(minutes(3), "the revocation", |world| world.cas.is_revoked(&old));
    });
}

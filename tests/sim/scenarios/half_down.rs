//! A CA at which one step of an order fails, while the rest works.

use route_acme::model::*;

use super::{add_shop, is_finalize, is_new_order, is_validation, issued, orders};
use crate::model::{Breakdown, LIVE, Matcher, NewIssuer, World, refusal, simulate};

const SECOND: &str = "second";

fn breakdowns() -> Vec<Breakdown> {
    let is_read: Matcher = |request| matches!(request, CaRequest::ReadOrder { .. });
    let is_download: Matcher = |request| matches!(request, CaRequest::Download { .. });
    let steps = [is_new_order, is_validation, is_read, is_finalize, is_download];
    let answers = steps.into_iter().flat_map(|step| [500, 503].map(|status| Breakdown::Answers(step, status)));
    use Breakdown::{SignerDown, StaysProcessing, StaysValidating, ValidatorsDown};
    [ValidatorsDown, StaysValidating, SignerDown, StaysProcessing].into_iter().chain(answers).collect()
}

#[test]
fn no_six_day_certificate_expires_in_five_days_of_any_breakdown_and_no_ca_issues_twice() {
    for (case, breakdown) in breakdowns().into_iter().enumerate() {
        let mut world = World::new(1, 1);
        world.apply_issuer(&NewIssuer::named(SECOND).ca(SECOND).priority(-1));
        world.apply_issuer(&NewIssuer::named(LIVE).fallback(SECOND));
        // Their ages are spread over a whole renewal period.
        let mut routes = Vec::new();
        for number in 0..4 {
            routes.push(world.add_route("shop", &format!("r{number}"), &format!("day6-{number}.shop.test")));
            world.run_for(hours(18));
        }
        let all_valid = |world: &World| routes.iter().all(|route| world.has_good_certificate(route));

        world.cas[LIVE].breakdown = Some(breakdown);
        for _ in 0..5 {
            world.throughout(days(1), &format!("all are valid in case {case}"), all_valid);
            world.restart(0);
        }
        world.cas[LIVE].breakdown = None;
        world.throughout(days(7), &format!("all are valid after case {case}"), all_valid);

        assert!(world.cas[SECOND].issued.len() >= 3, "case {case} never needed the fallback");
        for route in &routes {
            let served = world.cluster.served(route).unwrap();
            assert_eq!(world.cas.that_issued(served), Some(LIVE), "case {case}");
            for ca in [LIVE, SECOND] {
                let own = world.cas[ca].issued.iter().filter(|it| it.certificate.names == served.names);
                let times: Vec<_> = own.map(|it| it.at).collect();
                assert!(times.windows(2).all(|two| two[1].since(two[0]) > hours(60)), "case {case} at {ca}: {times:?}");
            }
            let blames_user =
                |it: &Diagnostic| !matches!(it.reason, Reason::CAUnavailable | Reason::Expiring | Reason::Untrusted);
            assert_eq!(world.warnings(route).into_iter().find(blames_user), None, "case {case}");
        }
    }
}

#[test]
fn each_breakdown_is_reported_as_the_cas_and_ends_with_no_further_step() {
    for (case, breakdown) in breakdowns().into_iter().enumerate() {
        simulate(|world| {
            world.cas[LIVE].breakdown = Some(breakdown);
            let route = add_shop(world);
            let is_told = |world: &World| world.status(&route).reason == Some(Reason::CAUnavailable);
            world.wait_within(minutes(3), &format!("the status in case {case}"), is_told);
            world.run_for(hours(1));
            let gauge = world.issuer_gauge(&NewIssuer::named(LIVE).key).unwrap();
            let is_about_no_order = matches!(breakdown, Breakdown::Answers(_, 503)) && orders(world) == 0;
            assert_eq!(gauge.ready, !is_about_no_order, "one certificate's trouble in case {case}");

            world.cas[LIVE].breakdown = None;
            world.wait_within(hours(1), &format!("the certificate in case {case}"), |it| {
                it.has_good_certificate(&route)
            });
            assert_eq!(issued(world), 1, "case {case}");
        });
    }
}

#[test]
fn a_limit_with_no_retry_after_is_tried_again_in_seconds() {
    simulate(|world| {
        world.cas[LIVE].fail_next(is_new_order, refusal(429, AcmeError::RateLimited, "too many new orders"));
        let route = add_shop(world);
        world.wait_within(seconds(10), "the certificate", |world| world.has_good_certificate(&route));
    });
}

#[test]
fn a_pause_shows_its_whole_link_and_renew_ends_the_wait() {
    simulate(|world| {
        let link = format!("https://portal.live/unpause?jwt={}", "a".repeat(3000));
        let detail =
            format!("Your account is temporarily prevented from requesting certificates. Please visit: {link}");
        world.cas[LIVE].fail_next(is_new_order, refusal(429, AcmeError::RateLimited, &detail));
        let route = add_shop(world);
        world.wait_event(&route, Reason::RateLimited, &["paused", &format!("{link} ")]);
        world.throughout(minutes(1), "nothing is ordered", |world| orders(world) == 0);

        world.ask_for_renewal(&route);

        world.wait_within(seconds(10), "the certificate", |world| world.has_good_certificate(&route));
    });
}

#[test]
fn a_new_account_ends_the_back_offs() {
    simulate(|world| {
        world.cas[LIVE].fail_next(is_new_order, refusal(403, AcmeError::Unauthorized, "not this account"));
        let route = add_shop(world);
        world.wait_event(&route, Reason::OrderRejected, &["not this account"]);
        world.run_for(seconds(10));

        world.lost_account_keys += 1;
        world.add_route("shop", "other", "other.shop.test");

        world.wait_within(seconds(10), "the certificate", |world| world.has_good_certificate(&route));
    });
}

#[test]
fn the_quota_on_new_certificates_spares_renewals_at_a_fallback_and_at_a_new_ca() {
    for is_fallback in [true, false] {
        simulate(|world| {
            let routes: Vec<_> =
                (0..4).map(|it| world.add_route("shop", &format!("r{it}"), &format!("day6-{it}.shop.test"))).collect();
            world.wait_all_served(&routes);
            world.configure(|config| config.max_new_certificates = Some(1));
            world.apply_issuer(&NewIssuer::named(SECOND).ca(SECOND).priority(-1));
            let live = NewIssuer::named(LIVE);
            world.apply_issuer(&if is_fallback { live.fallback(SECOND) } else { live.ca(SECOND) });
            world.cas[LIVE].down = true;

            world.throughout(days(8), "all are valid", |world| routes.iter().all(|it| world.has_good_certificate(it)));

            world.cas[LIVE].down = false;
            let new = world.add_route("shop", "new", "new.shop.test");
            world.wait_served(&new);
        });
    }
}

#[test]
fn a_chain_that_no_renewal_can_outlive_is_reported_weeks_before_it_ends() {
    simulate(|world| {
        let end = (world.now + days(140)).whole_seconds();
        world.cas[LIVE].chain_ends = Some(end);
        let route = add_shop(world);

        world.wait_within(days(120), "the warning", |world| world.status(&route).message.contains("own chain ends"));
        assert_eq!((world.status(&route).state, issued(world)), (Some(State::Ready), 3));

        world.run_for(hours(1));
        world.cas[LIVE].chain_ends = None;
        let capped = world.wait_served(&route);
        world.ask_for_renewal(&route);
        assert!(world.wait_replaced(&route, &capped).not_after > end);
        world.run_for(hours(1));
        assert_eq!(world.status(&route).reason, Some(Reason::Issued));
    });
}

#[test]
fn a_validation_that_stands_still_shows_what_our_own_check_found() {
    simulate(|world| {
        world.cas[LIVE].breakdown = Some(Breakdown::StaysValidating);
        world.network.unresolvable.insert(super::HOST.to_owned());
        let route = add_shop(world);

        let is_told = |world: &World| world.status(&route).reason == Some(Reason::CAUnavailable);
        world.wait_within(minutes(10), "the status", is_told);
        let message = world.status(&route).message;
        assert!(message.contains("Our own check") && !message.contains("Nothing is wrong"), "{message}");
        world.delete(&route);
        world.run_for(hours(1));
    });
}

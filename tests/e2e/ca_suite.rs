//! One suite against the real step-ca and against Pebble in the manner of four other CAs, and what all CAs check.

use std::sync::atomic::{AtomicBool, Ordering};

use hickory_proto::rr::rdata::CAA;
use hickory_proto::rr::{Name, RData};
use lab::ca::CAA_IDENTITY;
use lab::{DOMAIN, Fault, Lab, Personality, Reply, Step, eventually, let_a_second_pass, now, secs, throughout};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    let cas = [
        ("step_ca", None),
        ("vault", Some(Personality::Vault)),
        ("dogtag", Some(Personality::Dogtag)),
        ("zerossl", Some(Personality::ZeroSsl)),
        ("boulder", Some(Personality::Boulder)),
    ];
    let mut all = tests![
        keys_that_the_user_chose_are_never_changed_and_the_common_name_is_sent,
        a_validation_whose_reply_is_lost_shows_its_error,
        a_caa_record_and_a_zone_that_fails_hold_the_ca_back_until_they_are_fixed,
        a_validation_that_met_no_replica_is_tried_again_at_once,
        a_missing_certificate_goes_to_the_fallback,
    ];
    all.extend(cas.map(|(name, personality)| Test::new(module_path!(), name, move |lab| suite(lab, personality))));
    all
}

/// Issue, several names, fail and recover, renew, revoke. With no personality, the CA is step-ca.
fn suite(lab: &Lab, personality: Option<Personality>) {
    personality.inspect(|personality| lab.ca.imitate(*personality));
    let ca = if personality.is_some() { lab.ca.clone() } else { lab.add_step_ca() };
    let publish = |name: &str| {
        let host = format!("{name}.{DOMAIN}");
        lab.dns.point(&host, lab.router.public);
        if personality == Some(Personality::Dogtag) {
            lab.share_token(&host);
        }
        host
    };
    lab.issuer("ca").ca(&ca).apply();
    lab.install().component("ingress").arg("--self-check-timeout=4s").apply();

    let route = lab.route("shop").host(&publish("shop")).create();
    let first = route.wait_served();

    let hosts = ["a", "b", "c"].map(publish);
    let orders = ca.orders();
    lab.ingress("three", &hosts).create().wait_certificate(0, &hosts);
    assert_eq!(ca.orders(), orders + 1, "a CA's need for RSA is remembered");

    lab.dns.point(&format!("astray.{DOMAIN}"), lab.web_server(|_| Reply::new(404, "")));
    let astray = lab.route("astray").create();
    // The status is in the CA's own words, but step-ca only has a type for it.
    astray.wait_warning("ValidationFailed", &[if personality.is_some() { "Non-200 status code" } else { "connect" }]);
    publish("astray");
    astray.wait_served();

    route.annotate("renew", &now());
    let second = route.wait_replaced(&first);

    route.annotate("revoke", &second.serial);
    route.wait_replaced(&second);
    eventually("the revocation", || ca.accepted(Step::Revoke).len() == 1);
    assert!(ca.log().iter().all(|seen| seen.reply.status != 503));
    assert_eq!(ca.accepted(Step::Directory).len(), 1);
}

fn keys_that_the_user_chose_are_never_changed_and_the_common_name_is_sent(lab: &Lab) {
    lab.ca.imitate(Personality::Dogtag);
    lab.issuer("idm").acme(json!({"accountKeyAlgorithm": "ecdsa-p256"})).apply();
    lab.install().apply();
    let route = lab.route("shop").annotation("key-algorithm", "ecdsa-p256").create();
    eventually("the CA's refusal", || {
        route.warnings().iter().any(|event| event.message.contains("badSignatureAlgorithm"))
    });
    assert!(lab.ca.log().iter().all(|seen| seen.request.algorithm != "RS256"));

    lab.issuer("idm")
        .acme(json!({"accountKeyAlgorithm": "rsa-2048", "keyAlgorithm": "rsa-2048", "commonName": true}))
        .apply();
    route.wait_warning("CAUnavailable", &["status 500"]);
    lab.route("blog").create().wait_served();
    assert_eq!((route.certificate().is_none(), lab.ca.issued()), (true, 1));
    assert_eq!(lab.ca.accepted(Step::Finalize)[0].request.subject(), format!("CN=blog.{DOMAIN}"));
}

fn a_validation_whose_reply_is_lost_shows_its_error(lab: &Lab) {
    let ca = lab.add_step_ca();
    ca.always(Step::Validate, Fault::LoseReply);
    lab.dns.public.set(&format!("shop.{DOMAIN}"), &[]);
    lab.issuer("step").ca(&ca).apply();
    lab.install().apply();
    lab.route("shop").create().wait_warning("ValidationFailed", &["connect"]);
}

fn a_caa_record_and_a_zone_that_fails_hold_the_ca_back_until_they_are_fixed(lab: &Lab) {
    lab.ca.imitate(Personality::Boulder);
    let allow = |ca: &str| {
        lab.dns.set("example.com", &[RData::CAA(CAA::new_issue(false, Name::from_ascii(ca).ok(), Vec::new()))])
    };
    allow("other.example.net");
    lab.start();
    let route = lab.route("shop").create();
    route.wait_warning("SelfCheckFailed", &["CAA records of example.com", CAA_IDENTITY]);
    assert_eq!(lab.ca.orders(), 0);

    let views = [&lab.dns.public, &lab.dns.cluster];
    views.iter().for_each(|view| view.fail(DOMAIN));
    allow(CAA_IDENTITY);
    route.wait_warning("SelfCheckFailed", &["SERVFAIL"]);
    throughout(secs(2), "the CA is not asked", || lab.ca.accepted(Step::Validate).is_empty());
    views.iter().for_each(|view| view.restore(DOMAIN));
    route.wait_served();
    assert_eq!(lab.ca.failed_validations(), 0);
}

fn a_validation_that_met_no_replica_is_tried_again_at_once(lab: &Lab) {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let front_end = lab.front_end(|_| (!HAS_FAILED.swap(true, Ordering::SeqCst)).then(|| Reply::new(503, "")));
    lab.dns.public.point(&format!("shop.{DOMAIN}"), front_end);
    lab.start();
    lab.route("shop").create().wait_served();
    assert_eq!((lab.ca.orders(), lab.ca.failed_validations()), (2, 1));
}

fn a_missing_certificate_goes_to_the_fallback(lab: &Lab) {
    let second = lab.add_step_ca();
    lab.issuer("second").ca(&second).apply();
    lab.issuer("first").priority(1).acme(json!({"fallback": {"issuer": "second", "after": "2s"}})).apply();
    lab.ca.down();
    lab.install().apply();
    let route = lab.route("shop").create();
    let stand_in = route.wait_served();
    route.wait_event("IssuerChanged", &["second"]);

    lab.ca.heal();
    let_a_second_pass();
    route.annotate("renew", &now());
    route.wait_replaced(&stand_in);
    assert_eq!((lab.ca.issued(), second.issued()), (1, 1));
}

//! A CA that fails as Boulder does, and the advice that users get. The simulation tries every step for days.

use hickory_proto::rr::rdata::{CAA, CNAME};
use hickory_proto::rr::{Name, RData};
use lab::{Ca, CaOptions, Fault, Lab, Personality, Reply, User, assert_says, eventually};
use route_acme::api::record;
use route_acme::model::{Choice, Kind, Names, ObjectKey, Rank, Record};
use serde_json::json;

use crate::endurance::QUICK_RETRY;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        the_fallback_takes_over_from_a_signer_that_is_down,
        the_fallback_takes_over_from_validators_that_are_down,
        the_fallback_takes_over_from_an_order_that_stays_processing,
        the_fallback_takes_over_from_a_maintenance_page,
        a_deactivated_account_is_named_and_a_new_one_ends_the_wait,
        a_caa_refusal_of_a_reused_authorization_does_not_repeat,
        caa_advice_names_the_record_behind_a_cname,
        a_chain_that_is_not_offered_is_named,
        limits_are_counted_for_lets_encrypt_alone,
    ]
}

fn the_fallback_takes_over(lab: &Lab, break_down: fn(&Ca)) {
    let second = lab.add_ca(CaOptions::default());
    lab.ca.imitate(Personality::Boulder);
    lab.issuer("second").priority(-1).ca(&second).apply();
    lab.issuer("pebble").acme(json!({"fallback": {"issuer": "second", "after": "4s"}})).apply();
    let controller = lab.install().replicas(1).apply();
    lab.route("before").create().wait_served();
    break_down(&lab.ca);
    controller.restart();

    let route = lab.route("shop").create();

    let served = route.wait_served();
    assert_eq!(second.certificates(), [served]);
    assert!(route.warnings().iter().all(|it| it.reason == "CAUnavailable"), "{:?}", route.warnings());
}

fn the_fallback_takes_over_from_a_signer_that_is_down(lab: &Lab) {
    the_fallback_takes_over(lab, Ca::stop_signer);
}

fn the_fallback_takes_over_from_validators_that_are_down(lab: &Lab) {
    the_fallback_takes_over(lab, Ca::stop_remote_validators);
}

fn the_fallback_takes_over_from_an_order_that_stays_processing(lab: &Lab) {
    the_fallback_takes_over(lab, Ca::stall_signer);
}

fn the_fallback_takes_over_from_a_maintenance_page(lab: &Lab) {
    the_fallback_takes_over(lab, |ca| _ = ca.hook(|_| Some(Fault::Answer(Reply::html(200, "Back soon")))));
}

fn a_deactivated_account_is_named_and_a_new_one_ends_the_wait(lab: &Lab) {
    let controller = lab.start();
    lab.route("before").create().wait_served();
    lab.ca.deactivate_accounts();

    let route = lab.route("shop").create();

    route.wait_warning(
        "InvalidIssuer",
        &["no longer accepts the account", "deactivated", "Delete the issuer's account"],
    );
    assert_says(&controller.metrics(), &[&format!("route_acme_issuer_ready{{issuer=\"{}/pebble\"}} 0", lab.home)]);
    lab.kube.delete("secrets", &lab.home, "pebble");
    route.wait_served();
}

fn a_caa_refusal_of_a_reused_authorization_does_not_repeat(lab: &Lab) {
    lab.ca.imitate(Personality::Boulder);
    lab.ca.forbid_reused_authorizations();
    lab.install().arg(QUICK_RETRY).start();
    lab.route("shop").create().wait_served();
    assert_eq!((lab.ca.orders(), lab.ca.issued()), (2, 1));
}

fn caa_advice_names_the_record_behind_a_cname(lab: &Lab) {
    lab.ca.imitate(Personality::Boulder);
    let name = |text| Name::from_ascii(text).unwrap();
    let forbidding = RData::CAA(CAA::new_issue(false, Some(name("another-ca.example")), Vec::new()));
    lab.dns.set("front.example.org", &[lab::dns::address_record(lab.router.public), forbidding]);
    lab.dns.set("shop.example.org", &[RData::CNAME(CNAME(name("front.example.org.")))]);
    lab.start();
    lab.route("shop")
        .host("shop.example.org")
        .create()
        .wait_warning("SelfCheckFailed", &["`front.example.org CAA 0 issue"]);
}

fn a_chain_that_is_not_offered_is_named(lab: &Lab) {
    lab.issuer("pebble").acme(json!({"preferredChain": "ISRG Root X9"})).apply();
    lab.install().apply();
    let route = lab.route("shop").create();
    route.wait_served();
    route.wait_warning("InvalidIssuer", &["ISRG Root X9", "Pebble Root CA"]);

    lab.issuer("pebble").apply();

    eventually("the warning to go", || route.status()["warnings"].is_null());
}

/// Stores what a certificate from Let's Encrypt leaves. No object wants it, so that CA is never asked.
pub fn add_lets_encrypt_record(lab: &Lab, host: &str) {
    let (now, issuer) = (route_acme::io::now(), ObjectKey::new(Kind::CONFIG_MAP_ISSUER, &*lab.home, "live"));
    let rank = Rank { tenant_owned: false, priority: 0, created: now };
    let directory = "https://acme-v02.api.letsencrypt.org/directory".to_owned();
    let choice = Choice { issuer, rank, directory, named: false, passed_over: None, newest_production: None };
    let stored = Record {
        namespace: (&*lab.shop).into(),
        names: Names::new([host.to_owned()]),
        choice: Some(choice.into()),
        current: Some(Default::default()),
        unused_since: Some(now),
        issued: vec![now],
        first_issued: Some(now),
        ..Record::default()
    };
    let key = ObjectKey::new(Kind::Record, &*lab.home, stored.key().record_name.clone());
    let mut secret = record::write(&key, None, &stored, Default::default());
    secret["metadata"]["namespace"] = json!(lab.home);
    lab.kube.create(&secret);
}

fn limits_are_counted_for_lets_encrypt_alone(lab: &Lab) {
    let controller = lab.start();
    lab.route("private").create().wait_served();
    (0..48).for_each(|number| add_lets_encrypt_record(lab, &format!("{number}.example.com")));
    let admin = |arguments: &str| lab.cli().user(User::ClusterAdmin).words(arguments).run().success();

    assert_says(&admin(&format!("limits -n {}", lab.home)), &["example.com: at least 48 of 50 new certificates"]);
    eventually("the gauge", || {
        controller.metrics().contains("limit=\"new_certificates\",domain=\"example.com\"} 0.96")
    });

    controller.stop();
    lab.routes(5).iter().for_each(|route| route.wait_admitted());
    let live = lab.issuer("live").acme(json!({"directoryURL": "https://acme-v02.api.letsencrypt.org/directory"}));
    let file = lab.scratch.write("live.json", live.priority(9).manifest().to_string());
    let plan = admin(&format!("plan -n {} --controller-namespace {} -f {}", lab.shop, lab.home, file.display()));
    assert_says(&plan, &["2 to order", "4 to wait", "limit is 50 new certificates a week for example.com"]);
}

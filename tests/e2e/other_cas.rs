//! CAs unlike Let's Encrypt: private, bound to an account, behind a proxy, or odd in their replies.

use std::net::SocketAddr;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use lab::base::addresses::unprivileged;
use lab::{CaOptions, Certificate, Fault, Json, Lab, Step, assert_says, eventually, secs, throughout};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        external_account_binding_is_asked_for_and_the_key_is_stored_first,
        the_injected_trust_bundle_is_used,
        the_preferred_chain_is_served,
        the_ca_is_reached_only_through_the_proxy,
        changed_contacts_reach_the_ca,
        a_forgotten_account_is_registered_again,
        a_preauthorized_name_needs_a_grant_and_no_challenge,
        unknown_challenges_and_a_slow_finalize_without_location_are_borne,
        an_order_without_location_is_reported_and_heals,
        a_retry_after_of_a_day_is_obeyed_across_a_restart,
    ]
}

fn external_account_binding_is_asked_for_and_the_key_is_stored_first(lab: &Lab) {
    const HMAC: &str = "dGhlLWxhYnMtZXh0ZXJuYWwtYWNjb3VudC1rZXk_Pz4-Pg";
    let ca = lab.add_ca(CaOptions { external_account: Some(("kid-1".into(), HMAC.into())), ..CaOptions::default() });
    let issuer = lab.issuer("bound").ca(&ca);
    issuer.apply();
    let controller = lab.install().apply();
    let route = lab.route("shop").create();
    route.wait_warning("InvalidIssuer", &["externalAccountBinding"]);

    let put_hmac = |hmac: &str| {
        let metadata = json!({"name": "eab", "namespace": lab.home});
        lab.kube
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"hmac": hmac}}));
    };
    put_hmac("bm90LXRoZS1rZXktdGhhdC10aGUtQ0EtaGFuZGVkLW91dA");
    let held = ca.hook(|request| request.payload["externalAccountBinding"].is_object().then_some(Fault::Hold));
    issuer
        .acme(json!({"externalAccountBinding": {"keyID": "kid-1", "keySecretRef": {"name": "eab", "key": "hmac"}}}))
        .apply();
    held.wait_for_hit();
    let account_key =
        || lab.kube.get("secrets", &lab.home, "bound").expect("the account's Secret").secret_value("tls.key");
    let stored_first = account_key();
    assert_says(&stored_first, &["PRIVATE KEY"]);
    held.lift();

    eventually("the wrong key to be reported", || {
        route.warnings().iter().any(|event| event.message.contains("unauthorized"))
    });
    put_hmac(HMAC);
    route.wait_served();
    assert_eq!(account_key(), stored_first);
    assert!(!controller.log().contains(HMAC));
}

fn the_injected_trust_bundle_is_used(lab: &Lab) {
    let ca = lab.add_ca(CaOptions { untrusted: true, ..CaOptions::default() });
    lab.issuer("private").ca(&ca).apply();
    let metadata = json!({"name": "openshift-acme-trust-bundle", "namespace": lab.home});
    let injected =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca-bundle.crt": ca.bundle}});
    lab.kube.as_manager("cluster-network-operator").apply(&injected);
    lab.install().component("trust-bundle").apply();
    lab.route("shop").create().wait_served();
}

fn the_preferred_chain_is_served(lab: &Lab) {
    let ca = lab.add_ca(CaOptions { alternate_chains: 1, ..CaOptions::default() });
    let [default, alternate] = ca.roots() else { panic!("Pebble has two roots") };
    let subject = Certificate::leaf(alternate).expect("a root").subject;
    lab.issuer("alternate").ca(&ca).acme(json!({"preferredChain": subject.trim_start_matches("CN=")})).apply();
    lab.install().apply();

    let route = lab.route("shop").create();
    route.wait_served();
    lab.fetch_trusting(alternate, &route.host(), "/").expect("the chain leads to the preferred root");
    assert!(lab.fetch_trusting(default, &route.host(), "/").is_err());
}

fn the_ca_is_reached_only_through_the_proxy(lab: &Lab) {
    let address = SocketAddr::from((lab.block.fresh(), unprivileged(3128)));
    // A client made from a kubeconfig obeys HTTPS_PROXY, and the lab's pods have one.
    let api_server = lab.api.origin.trim_start_matches("https://").split(':').next();
    let data = json!({"HTTPS_PROXY": format!("http://{address}"), "NO_PROXY": api_server});
    let metadata = json!({"name": "openshift-acme-proxy", "namespace": lab.home});
    lab.kube.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
    lab.install().component("proxy").start();
    let route = lab.route("shop").create();
    route.wait_warning("CAUnavailable", &[]);
    assert!(lab.ca.log().is_empty());

    let proxy = lab.tinyproxy(address);
    route.wait_served();
    let authority = lab.ca.directory_url.split('/').nth(2).expect("a URL");
    assert_says(&proxy.log(), &[&format!("CONNECT {authority}")]);
}

fn changed_contacts_reach_the_ca(lab: &Lab) {
    let with_contact = |contact| lab.issuer("pebble").acme(json!({"account": {"contacts": [contact]}})).apply();
    let accounts_contact =
        || lab.ca.log().iter().rev().find_map(|seen| seen.json["contact"][0].as_str().map(String::from));
    with_contact("mailto:first@example.com");
    lab.install().apply();
    lab.route("shop").create().wait_served();
    assert_eq!(accounts_contact().as_deref(), Some("mailto:first@example.com"));

    with_contact("mailto:second@example.com");
    lab.route("blog").create().wait_served();
    eventually("the new contact", || accounts_contact().as_deref() == Some("mailto:second@example.com"));
    let orders = lab.ca.accepted(Step::NewOrder);
    assert_eq!(orders[0].request.account, orders[1].request.account);
}

fn a_forgotten_account_is_registered_again(lab: &Lab) {
    lab.start();
    lab.route("shop").create().wait_served();

    let mut is_known = false;
    let forgotten = lab.ca.hook(move |request| {
        is_known |= request.step == Step::NewAccount && request.payload["onlyReturnExisting"] != true;
        (!is_known && !request.account.is_empty())
            .then(|| Fault::problem(400, "accountDoesNotExist", "no such account"))
    });
    lab.route("blog").create().wait_served();
    assert!(forgotten.hits() > 0);
}

fn a_preauthorized_name_needs_a_grant_and_no_challenge(lab: &Lab) {
    let intranet = lab.namespace("intranet");
    let ca = lab.add_ca(CaOptions { authorization_reuse_percent: 100, ..CaOptions::default() });
    let issuer = lab.issuer("corporate").ca(&ca);
    issuer.apply();
    lab.install().apply();
    // Pebble pre-authorizes nothing, so the account validates the name first.
    let first_route = lab.route("wiki").create();
    let first = first_route.wait_served();
    first_route.delete();
    ca.rewrite(|request, reply| {
        if request.step == Step::Authorization {
            reply.edit_json(|authorization| authorization["challenges"] = json!([]));
        }
    });

    let grant = |namespace: &str| {
        let solver = json!({"dnsZones": [lab::DOMAIN], "namespaces": [namespace], "preauthorized": {}});
        issuer.clone().acme(json!({"solvers": [solver]})).apply();
    };
    grant(&lab.shop);
    let route = lab.route("wiki").namespace(&intranet).create();
    route.wait_warning("NotAllowed", &[&intranet]);
    assert_eq!(ca.orders(), 1);

    grant(&intranet);
    route.wait_replaced(&first);
    assert_eq!((ca.orders(), ca.accepted(Step::Validate).len()), (2, 1));
}

fn unknown_challenges_and_a_slow_finalize_without_location_are_borne(lab: &Lab) {
    // Longer than the 30 s after which the ACME library's own polling gives up.
    const PROCESSING: u64 = 35;
    let mut finalized = None::<Instant>;
    lab.ca.rewrite(move |request, reply| match request.step {
        Step::Authorization => reply.edit_json(|authorization| {
            let unknown =
                json!({"type": "carrier-pigeon-01", "url": format!("{}/pigeon", request.url), "status": "pending"});
            authorization["challenges"].as_array_mut().expect("challenges").insert(0, unknown);
        }),
        Step::Finalize => {
            finalized = Some(Instant::now());
            reply.headers.remove("location");
        }
        Step::Order if finalized.is_some_and(|at| at.elapsed() < secs(PROCESSING)) => {
            reply.set_header("retry-after", 5);
            reply.edit_json(|order| {
                order["status"] = json!("processing");
                order["certificate"].take();
            });
        }
        _ => {}
    });
    lab.start();
    let route = lab.route("shop").create();
    eventually("finalize", || lab.ca.issued() == 1);

    route.wait_served();
    assert_eq!((lab.ca.orders(), route.warnings()), (1, vec![]));
    let polls = lab.ca.accepted(Step::Order).iter().filter(|seen| seen.json["status"] == "processing").count();
    assert!((1..=10).contains(&polls), "{polls} polls in {PROCESSING} s, though the CA asked for one in 5 s");
}

fn an_order_without_location_is_reported_and_heals(lab: &Lab) {
    let rule = lab.ca.rewrite(|request, reply| {
        if request.step == Step::NewOrder {
            reply.headers.remove("location");
        }
    });
    lab.install().arg("--cert-order-backoff-initial=1s").start();
    let route = lab.route("shop").create();
    eventually("a warning that names the header", || {
        route.warnings().iter().any(|event| event.message.contains("Location"))
    });
    rule.lift();
    route.wait_served();
}

fn a_retry_after_of_a_day_is_obeyed_across_a_restart(lab: &Lab) {
    let controller = lab.install().arg("--cert-order-backoff-initial=1s").start();
    let limit = lab.ca.always(Step::NewOrder, Fault::rate_limited(secs(86_400), "too many certificates"));
    let route = lab.route("shop").create();
    route.wait_warning("RateLimited", &["too many certificates"]);

    let next: Timestamp = route.wait_status("reason", "RateLimited")["nextAttemptAt"].text().parse().expect("a time");
    let wait = Timestamp::now().duration_until(next);
    assert!(
        SignedDuration::from_hours(23) < wait && wait < SignedDuration::from_hours(27),
        "the next try is in {wait:#}"
    );
    eventually("the refusal to be counted", || controller.metrics().contains("result=\"rate_limited\"} 1"));
    controller.restart();
    throughout(secs(4), "the CA is left alone", || limit.hits() == 1);
    let held_until = eventually("the end of the limit in the metrics", || {
        let metrics = controller.metrics();
        let line = metrics.lines().find(|line| line.starts_with("route_acme_issuer_held_until_timestamp_seconds{"))?;
        line.rsplit(' ').next()?.parse::<f64>().ok().filter(|end| *end > 0.0)
    });
    assert!((held_until - next.as_second() as f64).abs() < 10.0, "the metrics say {held_until}, and the status {next}");
}

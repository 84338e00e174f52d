//! A CA's 429 holds back what it is about and no more, and orders in flight are capped.

use std::time::Duration;

use lab::base::json::documents;
use lab::base::process::repository;
use lab::{
    CaOptions, Controller, DOMAIN, Fault, Json, Lab, Reply, Route, Step, eventually, router_service, secs, throughout,
};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_limit_on_a_name_or_a_domain_spares_the_rest_across_a_restart,
        a_limit_on_the_account_shows_in_the_issuer_and_the_metrics_until_it_ends: alone,
        a_limit_on_an_order_under_way_is_waited_out_across_a_restart,
        another_ca_is_a_way_round_a_limit,
        a_late_429_from_a_tenants_own_ca_holds_nobody_back,
        orders_in_flight_are_capped_and_namespaces_take_turns,
        a_tenants_own_ca_gets_eight_requests_at_once,
    ]
}

fn route<'lab>(lab: &'lab Lab, namespace: &str, host: &str) -> Route<'lab> {
    lab.dns.point(host, lab.router.public);
    lab.route(host).namespace(namespace).host(host).create()
}

/// Only the next order is refused, so any that came too early would succeed.
fn refuse_once<'lab>(lab: &'lab Lab, host: &str, retry_after: Duration, detail: &str) -> Route<'lab> {
    lab.ca.once(Step::NewOrder, Fault::rate_limited(retry_after, detail));
    let route = route(lab, &lab.shop, host);
    route.wait_warning("RateLimited", &[detail]);
    route
}

fn held_until(controller: &Controller) -> Option<f64> {
    let metrics = controller.metrics();
    let line = metrics.lines().find(|line| line.starts_with("route_acme_issuer_held_until_timestamp_seconds{"))?;
    line.rsplit(' ').next()?.parse().ok()
}

fn a_limit_on_a_name_or_a_domain_spares_the_rest_across_a_restart(lab: &Lab) {
    let blog = lab.namespace("blog");
    let controller = lab.install().component("ingress").start();
    let hour = secs(3600);
    refuse_once(lab, "a.example.org", hour, "too many failed authorizations (5) for \"a.example.org\"");
    refuse_once(lab, "a.example.net", hour, "too many certificates (50) already issued for \"example.net\"");

    controller.restart();

    let with_the_name = lab.ingress("pair", &["a.example.org", "c.example.org"]).create();
    let in_the_domain = route(lab, &blog, "b.example.net");
    with_the_name.wait_event("RateLimited", &["a.example.org"]);
    let told = in_the_domain.wait_warning("RateLimited", &[]);
    assert!(!told.message.contains("already issued"), "the CA's words to another namespace were passed on: {told}");
    route(lab, &lab.shop, "b.example.org").wait_served();
    throughout(secs(2), "only the name that no limit covers is ordered", || lab.ca.orders() == 1);
}

fn a_limit_on_the_account_shows_in_the_issuer_and_the_metrics_until_it_ends(lab: &Lab) {
    let crd = std::fs::read_to_string(repository().join("crds/clusteracmeissuers.acme.openshift.io.yaml"));
    lab.kube.apply(&documents(&crd.expect("read the CRD"))[0]);
    let issuer = json!({
        "apiVersion": "acme.openshift.io/v1alpha1",
        "kind": "ClusterAcmeIssuer",
        "metadata": {"name": "pebble"},
        "spec": {"directoryURL": lab.ca.directory_url},
    });
    eventually("the CRD to be served", || lab.kube.try_create(&issuer));
    let blog = lab.namespace("blog");
    let controller = lab.install().replicas(1).apply();
    let wait_condition = |reason: &str, words: &str| {
        eventually(&format!("the issuer to say {reason}"), || {
            let issuer = lab.kube.get("clusteracmeissuers", "", "pebble").expect("the issuer exists");
            let condition = &issuer["status"]["conditions"][0];
            let says = condition["reason"] == reason && condition["message"].text().contains(words);
            says.then_some(()).ok_or_else(|| condition.clone())
        });
    };

    let first = refuse_once(lab, "a.example.org", secs(30), "too many new orders (300) from this account");
    let refusal = lab.ca.log().into_iter().find(|seen| seen.reply.status == 429).expect("a refusal");
    let end = refusal.request.at + secs(30);
    wait_condition("RateLimited", "all orders");
    eventually("the refusal to be counted", || controller.metrics().contains("result=\"rate_limited\"} 1"));
    controller.restart();
    let second = route(lab, &blog, "b.example.net");

    second.wait_warning("RateLimited", &[]);
    let shown = eventually("the end of the limit in the metrics", || held_until(&controller).filter(|end| *end > 0.0));
    assert!((shown - end.as_second() as f64).abs() < 10.0, "the metrics say {shown}, and the CA said {end}");
    wait_condition("RateLimited", "all orders");
    first.wait_served();
    second.wait_served();
    assert!(lab.ca.accepted(Step::NewOrder).iter().all(|order| order.request.at >= end), "an order came before {end}");
    wait_condition("AccountReady", "");
    assert_eq!(held_until(&controller), Some(0.0));
}

fn a_limit_on_an_order_under_way_is_waited_out_across_a_restart(lab: &Lab) {
    let controller = lab.install().replicas(1).start();
    let wait = secs(12);
    let bare = Fault::Answer(Reply::new(429, "").with_header("retry-after", wait.as_secs()));
    let refusals = [(Step::Finalize, Fault::rate_limited(wait, "too many certificates")), (Step::Certificate, bare)];
    for (number, (step, refusal)) in refusals.into_iter().enumerate() {
        lab.ca.once(step, refusal);
        let route = lab.route(&format!("shop{number}")).create();
        route.wait_warning("RateLimited", &[]);

        controller.restart();

        route.wait_served();
        let log = lab.ca.log();
        let refused = log.iter().rposition(|seen| seen.reply.status == 429).expect("a refusal");
        let next = log[refused + 1..].iter().find(|seen| seen.request.step == Step::Order).expect("another look");
        assert!(next.request.at >= log[refused].request.at + wait, "it asked again too soon after {step:?}");
        assert_eq!((lab.ca.orders(), lab.ca.issued()), (number + 1, number + 1));
    }
}

fn another_ca_is_a_way_round_a_limit(lab: &Lab) {
    let other = lab.add_ca(CaOptions::default());
    lab.issuer("other").priority(-1).ca(&other).apply();
    // The self check cannot pass, so each order also needs its deadlines to be in force.
    lab.dns.cluster.point(&router_service("default"), lab.black_hole());
    lab.install().arg("--self-check-timeout=2s").start();
    for (name, step) in [("placing", Step::NewOrder), ("finalizing", Step::Finalize)] {
        lab.ca.once(step, Fault::rate_limited(secs(86_400), "too many certificates for this exact set of names"));
        lab.dns.cluster.point(&format!("{name}.{DOMAIN}"), lab.black_hole());
        let route = lab.route(name).create();
        route.wait_warning("RateLimited", &[]);

        route.annotate("cert-issuer-name", "other");

        route.wait_served();
    }
    assert_eq!((lab.ca.issued(), other.issued()), (0, 2));
}

fn a_late_429_from_a_tenants_own_ca_holds_nobody_back(lab: &Lab) {
    let (blog, own_ca) = (lab.namespace("blog"), lab.add_ca(CaOptions::default()));
    lab.issuer("own").namespace(&blog).ca(&own_ca).apply();
    let poll = own_ca.always(Step::Order, Fault::Hold);
    own_ca.rewrite(|request, reply| {
        if request.step == Step::Order {
            *reply = Reply::new(429, "").with_header("retry-after", 86_400);
        }
    });
    lab.start();
    let route = lab.route("blog").namespace(&blog).create();
    poll.wait_for_hit();

    route.annotate("cert-issuer-name", "pebble");
    lab.kube.delete("configmaps", &blog, "own");
    eventually("an order on the shared account", || lab.ca.orders() == 1);
    poll.lift();

    route.wait_served();
    lab.route("shop").create().wait_served();
}

fn orders_in_flight_are_capped_and_namespaces_take_turns(lab: &Lab) {
    let blog = lab.namespace("blog");
    let finalizing = lab.ca.always(Step::Finalize, Fault::Hold);
    // Before the start, since an order that is held for 15 s no longer counts against the cap.
    let mut routes = lab.routes(8);
    lab.install().replicas(1).arg("--max-orders=2").start();
    eventually("the first orders", || lab.ca.orders() >= 2);
    routes.push(lab.route("late").namespace(&blog).create());
    routes[8].wait_admitted();

    throughout(secs(2), "two orders are in flight", || lab.ca.orders() == 2);
    finalizing.lift();

    routes.iter().for_each(|route| _ = route.wait_served());
    let orders = lab.ca.accepted(Step::NewOrder);
    let turn = orders.iter().position(|order| order.request.names() == [routes[8].host()]);
    assert!(matches!(turn, Some(2..=3)), "the other namespace's turn was {turn:?}");
}

fn a_tenants_own_ca_gets_eight_requests_at_once(lab: &Lab) {
    let own_ca = lab.add_ca(CaOptions::default());
    lab.issuer("own").namespace(&lab.shop).ca(&own_ca).apply();
    let placing = own_ca.always(Step::NewOrder, Fault::Hold);
    let routes = lab.routes(12);
    routes.iter().for_each(Route::wait_admitted);
    lab.install().replicas(1).start();

    eventually("the first requests", || placing.hits() >= 8);
    throughout(secs(2), "the others wait their turn", || placing.hits() == 8);
    placing.lift();

    routes.iter().for_each(|route| _ = route.wait_served());
    assert_eq!(own_ca.orders(), 12);
}

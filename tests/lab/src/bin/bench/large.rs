//! Tenants with objects that are large, or slow to read.

use std::thread::{scope, sleep};
use std::time::Instant;

use http::Method;
use lab::cluster::path;
use lab::noise::slow_status;
use lab::{Json, Lab, STATUS, TLS_ACME, secs};
use serde_json::{Value, json};

use crate::measure::{admitted, median, memory, row, write_all};
use crate::neighbour;
use crate::scale::{process, restart};
use crate::single::time_a_new_route;

const OBJECTS: usize = 1000;
/// Outside the lab's own namespaces, so that the router stand-in does not slow the Routes that are timed.
pub const NOISY: &str = "noisy";
const FILTER: &str = "http.exposer.acme.openshift.io/filter-out-labels";
const SLOW_FILTER: &str = "(?:.?){400}Z";

/// The first objects take all the room there is, so they get the longest names.
pub fn ingress(number: usize, names_in_an_entry: usize, is_long: bool) -> Value {
    let zone = if is_long {
        format!("{0}.{0}.{0}.{1}.example.net", "x".repeat(63), "x".repeat(35))
    } else {
        "example.net".to_owned()
    };
    let entry = |entry: usize| {
        let hosts: Vec<_> = (0..names_in_an_entry).map(|host| format!("n{number}-{entry}-{host}.{zone}")).collect();
        json!({"hosts": hosts, "secretName": format!("s{number}-{entry}")})
    };
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {"name": format!("i{number}"), "annotations": {TLS_ACME: "true"}},
        "spec": {"defaultBackend": {"service": {"name": "app", "port": {"number": 80}}}, "tls": (0..50).map(entry).collect::<Vec<_>>()},
    })
}

pub fn many_names(lab: &Lab) {
    beside(lab, "1,000 Ingresses of 50 × 100 names", |number, _| ("ingresses", ingress(number, 100, number < 30)));
}

pub fn large_metadata(lab: &Lab) {
    beside(lab, "900 Routes with huge labels and statuses, and 100 large issuers", |number, namespace| {
        with_large_metadata(lab, number, namespace)
    });
}

/// The first hundred are issuers.
pub fn with_large_metadata(lab: &Lab, number: usize, namespace: &str) -> (&'static str, Value) {
    if number < 100 {
        let zones: Vec<_> = (0..12_000).map(|zone| format!("z{zone}.net")).collect();
        let issuer = lab.issuer(&format!("i{number}")).namespace(namespace).priority(-1);
        let content = json!({"acmeCertIssuer": {"directoryURL": lab.ca.directory_url, "solvers": [{"http01": {}, "dnsZones": zones}]}});
        return ("configmaps", issuer.text(&content.to_string()).manifest());
    }
    let labels: Value = (0..500).map(|label| (format!("label{label}"), "x".repeat(63))).collect();
    let served = vec![
        json!({"host": "h".repeat(600), "endpoint": "router", "result": "NotServed", "presents": "p".repeat(600)});
        50
    ];
    let route = lab.route(&format!("r{number}")).namespace(namespace).host(&format!("r{number}.example.net"));
    let route = route.with(json!({"metadata": {"labels": labels}})).annotation("cert-issuer-name", "pebble");
    ("routes", route.annotation(STATUS, &json!({"reason": "NotServed", "served": served}).to_string()).manifest)
}

pub fn slow_to_read(lab: &Lab) {
    beside(
        lab,
        "990 Routes with intricate statuses and filters, and 10 Ingresses of 20,000 rules",
        |number, namespace| slow_object(lab, number, namespace),
    );
}

/// Every hundredth is an Ingress.
pub fn slow_object(lab: &Lab, number: usize, namespace: &str) -> (&'static str, Value) {
    if number.is_multiple_of(100) {
        let mut ingress = ingress(number, 0, false);
        for (position, entry) in ingress["spec"]["tls"].as_array_mut().into_iter().flatten().enumerate() {
            entry["hosts"] = (0..100).map(|host| format!("*.t{position:02}{host:03}.test")).collect();
        }
        ingress["spec"]["rules"] = (0..20_000).map(|rule| json!({"host": format!("r{rule}.u00000.test")})).collect();
        ingress["metadata"]["annotations"] = Value::Null;
        return ("ingresses", ingress);
    }
    let labels: Value = (0..100).map(|label| (format!("{}{label}", "x".repeat(60)), "")).collect();
    let route = lab.route(&format!("r{number}")).namespace(namespace).host(&format!("r{number}.example.net"));
    let route = route.with(json!({"metadata": {"labels": labels}})).annotation(STATUS, &slow_status());
    ("routes", route.annotation(FILTER, SLOW_FILTER).manifest)
}

/// Times new Routes in another namespace while the objects arrive, and for half a minute after.
pub fn beside(lab: &Lab, what: &str, object: impl Fn(usize, &str) -> (&'static str, Value) + Sync) {
    lab.kube.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NOISY}}));
    let controller = lab.install().serving(&[]).default_lease().replicas(1).component("ingress").start();
    let alone = median((0..3).map(|number| time_a_new_route(lab, &format!("alone{number}"))).collect());
    let mut times = Vec::new();
    scope(|scope| {
        let noise = scope.spawn(|| {
            // One at a time, or the API server alone would take both cores.
            for number in 0..OBJECTS {
                let (resource, manifest) = object(number, NOISY);
                let status = format!("{}/status", path(resource, NOISY, manifest.name()));
                let admission =
                    manifest["spec"]["host"].as_str().map(|host| (Method::PATCH, status, Some(admitted(host))));
                let writes = [(Method::POST, path(resource, NOISY, ""), Some(manifest))].into_iter().chain(admission);
                assert_eq!(write_all(&lab.kube, [writes.collect()].into_iter()), 0);
            }
            sleep(secs(30));
        });
        let began = Instant::now();
        while !noise.is_finished() {
            assert!(began.elapsed() < secs(900), "gave up waiting for the objects");
            times.push(time_a_new_route(lab, &format!("beside{}", times.len())));
        }
    });
    neighbour::report(&controller, what, times, alone);
    let (start, first) = (restart(&controller.leader()).0, time_a_new_route(lab, "after-the-start"));
    let peak = memory(process(&controller), "VmHWM");
    let measured = format!("ready in {start:.1?}; then a certificate elsewhere in {first:.2?}; peak {peak:.0} MiB");
    row("a start among those objects", measured, "within the pod's 256 MiB");
}

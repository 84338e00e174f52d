//! A cluster that grows to 10,000 managed Routes, among as many others and twice as many Secrets.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use http::Method;
use lab::base::runtime::block_on;
use lab::base::server::client;
use lab::cluster::path;
use lab::kubelet::LISTEN_PORT;
use lab::{Authority, Controller, Lab, Pod, STATUS, Step, User, secs};
use serde_json::json;

use crate::measure::{admitted, install, median, memory, poll, processor_time, ratio, row, timed, write_all};
use crate::plot::{self, Point};
use crate::single::median_for_new_routes;

const SIZES: [usize; 4] = [10, 1000, 5000, 10_000];
const NAMESPACES: usize = 100;
const REST: Duration = secs(30);

pub fn run(lab: &Lab) {
    for number in 0..NAMESPACES {
        lab.kube.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace(number)}}));
    }
    let controller = install(lab, 1);
    let in_empty = median_for_new_routes(lab, "early");
    let (mut points, mut size_before) = (Vec::new(), 9);
    for size in SIZES {
        grow(lab, size_before..size);
        let (mut starts, mut lists) = (Vec::new(), Vec::new());
        let activity = || (lab.api.writes().len(), lab.ca.orders());
        let before = activity();
        for _ in 0..3 {
            lists.push(bare_list(lab));
            starts.push(restart(&controller.leader()));
            sleep(secs(3));
        }
        let (process, after) = (process(&controller), activity());
        let point =
            Point { routes: size, start: median(starts), list: median(lists), memory: memory(process, "VmHWM") };
        let times = format!(
            "ready in {:.2?}; a bare list takes {:.2?}: {:.2}×",
            point.start,
            point.list,
            ratio(point.start, point.list)
        );
        let measured = format!(
            "{times}; {} writes, {} orders; peak {:.1} MiB",
            after.0 - before.0,
            after.1 - before.1,
            point.memory
        );
        let goal = match size {
            10 => "at most 16 MiB",
            10_000 => "at most 1.5×, no write, no order",
            _ => "no faster growth than the count",
        };
        row(&format!("a restart with {size} Routes (median of 3)"), measured, goal);
        points.push(point);
        size_before = size;
    }
    at_rest(lab, &controller);
    let in_full = median_for_new_routes(lab, "late");
    let measured = format!("{in_full:.0?}; in the empty cluster {in_empty:.0?}: {:.2}×", ratio(in_full, in_empty));
    row("a new Route among 10,000 (median of 9)", measured, "at most 1.2×");
    renewal_checks(lab, &controller);
    std::fs::write(lab::base::process::repository().join("target/scale.svg"), plot::svg(&points))
        .expect("room for the plot");
}

/// Outside the lab's own namespaces: the router stand-in looks at every Route on each change.
fn namespace(number: usize) -> String {
    format!("bulk{}", number % NAMESPACES)
}

fn process(controller: &Controller<'_>) -> u32 {
    controller.leader().process_id().expect("a process")
}

/// The managed Routes come with certificates, which the controller adopts.
fn grow(lab: &Lab, numbers: Range<usize>) {
    let adopted = Arc::new(AtomicUsize::new(0));
    let counter = adopted.clone();
    let rule = lab.api.hook(move |request| {
        let is_adoption = request.resource == "events" && request.body.windows(9).any(|text| text == b"\"Adopted\"");
        counter.fetch_add(is_adoption.into(), Ordering::Relaxed);
        None
    });
    let (authority, filler) = (Authority::new("An earlier CA"), "x".repeat(10 * 1024));
    let writes = |number: usize| {
        let (namespace, name) = (namespace(number), format!("managed{number}"));
        let host = format!("{name}.{}", lab::DOMAIN);
        let route = |name: &str| {
            lab.route(name)
                .namespace(&namespace)
                .label("app", name)
                .holding(&authority.issue_valid(&host, -1..89))
                .unmanaged()
        };
        // With a status that is out of date, the adoption's write is not held back to spare the routers.
        let ask = json!({"metadata": {"annotations": {lab::TLS_ACME: "true", STATUS: "state: Issuing"}}});
        let secret = |name: String| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"filler": filler}});
        let (routes, secrets, own) =
            (path("routes", &namespace, ""), path("secrets", &namespace, ""), path("routes", &namespace, &name));
        vec![
            (Method::POST, routes.clone(), Some(route(&name).manifest)),
            (Method::PATCH, format!("{own}/status"), Some(admitted(&host))),
            (Method::PATCH, own, Some(ask)),
            (Method::POST, routes, Some(route(&format!("other{number}")).manifest)),
            (Method::POST, secrets.clone(), Some(secret(format!("a{number}")))),
            (Method::POST, secrets, Some(secret(format!("b{number}")))),
        ]
    };
    assert_eq!(write_all(&lab.kube, numbers.clone().map(writes)), 0);
    poll(secs(900), "the adoptions", || adopted.load(Ordering::Relaxed) >= numbers.len());
    rule.lift();
    sleep(secs(3));
}

/// From the start of the new process until it is ready.
fn restart(pod: &Pod) -> Duration {
    let before = pod.process_id();
    pod.kill();
    poll(secs(120), "a new process", || pod.process_id().is_some_and(|id| Some(id) != before));
    timed(|| {
        poll(secs(120), "readiness", || {
            sleep(Duration::from_millis(5));
            pod.get(LISTEN_PORT, "/readyz").is_some_and(|reply| reply.status == 200)
        });
    })
}

/// The two large lists, side by side, by the same way and in the same pages as the controller's.
fn bare_list(lab: &Lab) -> Duration {
    let (http, token) =
        (client(&lab.cluster.authority.root()).build().expect("an HTTP client"), lab.cluster.token(User::ClusterAdmin));
    let list = async |path: String, selector: &str, accept: &str| {
        let mut next = String::new();
        loop {
            let query = [("limit", "250"), ("labelSelector", selector), ("continue", &next)];
            let request = http
                .get(format!("{}{path}", lab.api.origin))
                .query(&query)
                .bearer_auth(&token)
                .header("accept", accept);
            let page = request
                .send()
                .await
                .and_then(reqwest::Response::error_for_status)
                .expect("a page")
                .text()
                .await
                .expect("a body");
            match page.split_once("\"continue\":\"").and_then(|(_, rest)| rest.split_once('"')) {
                Some((token, _)) if !token.is_empty() => next = token.to_owned(),
                _ => return,
            }
        }
    };
    let metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    let routes = list(path("routes", "", ""), "", "application/json");
    let records = list(path("secrets", &lab.home, ""), "acme.openshift.io/record=true", metadata);
    timed(|| _ = block_on(futures::future::join(routes, records)))
}

fn at_rest(lab: &Lab, controller: &Controller<'_>) {
    let process = process(controller);
    let others =
        || lab.api.requests().iter().filter(|request| request.verb != "watch" && request.resource != "leases").count();
    let (requests, used) = (others(), processor_time(process));
    sleep(REST);
    let (requests, share) = (others() - requests, 100.0 * ratio(processor_time(process) - used, REST));
    let resident = memory(process, "VmRSS");
    lab.api.expire_watches();
    sleep(secs(20));
    let peak = memory(process, "VmHWM");
    let measured = format!(
        "{resident:.1} MiB, and a peak of {peak:.1} MiB after a relist; {share:.2}% of a core; {requests} other API requests"
    );
    row("10,000 Routes at rest", measured, "at most 64 MiB; under 1%; only watches and the Lease");
}

fn renewal_checks(lab: &Lab, controller: &Controller<'_>) {
    lab.ca.offer_renewal_info(secs(6 * 3600));
    restart(&controller.leader());
    let start = Instant::now();
    sleep(secs(20));
    let checks = lab.ca.log().iter().filter(|exchange| exchange.request.step == Step::RenewalInfo).count();
    row("ARI checks after a restart there", format!("{checks} in the first {:.0?}", start.elapsed()), "spread out");
}

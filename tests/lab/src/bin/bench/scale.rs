//! A cluster that grows to 10,000 managed Routes, among as many others and twice as many Secrets.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use lab::base::runtime::block_on;
use lab::base::server::client;
use lab::cluster::path;
use lab::kubelet::LISTEN_PORT;
use lab::{ApiRequest, Cluster, Controller, Lab, Pod, Step, User, secs};

use crate::measure::{install, median, memory, memory_while_running, poll, processor_time, ratio, row, timed};
use crate::plot::{self, Point};
use crate::population::{Form, Population};
use crate::shares::Shares;
use crate::single::time_a_new_route;

const SIZES: [usize; 4] = [10, 1000, 5000, 10_000];
/// Of the first ten Routes; the rest are the population's.
const ORDERED: usize = 9;
const NEW_ROUTES: usize = 21;
pub const RESTARTS: usize = 3;
const RELISTS: usize = 4;
const REST: Duration = secs(30);

pub fn run(lab: &Lab) {
    let population = Population::new(lab, Form::InlineAmongOthers);
    let controller = install(lab, 1);
    lab.routes(ORDERED).iter().for_each(|route| _ = route.wait_served());
    let (mut points, mut size_before) = (Vec::new(), ORDERED);
    for size in SIZES {
        population.grow(&controller, size_before..size);
        let grown = memory(process(&controller), "VmHWM");
        let (mut starts, mut lists) = (Vec::new(), Vec::new());
        let activity = || (lab.api.writes().len(), lab.ca.orders());
        let before = activity();
        for _ in 0..RESTARTS {
            lists.push(bare_list(lab, Lists::WithRecords));
            starts.push(restart(&controller.leader()));
            sleep(secs(3));
        }
        let slowest = starts.iter().map(|(time, _)| *time).max().unwrap_or_default();
        let [(start, start_shares), (list, list_shares)] = [starts, lists].map(|mut runs| {
            runs.sort_by_key(|(time, _)| *time);
            runs.swap_remove(RESTARTS / 2)
        });
        let (process, after) = (process(&controller), activity());
        let point = Point { routes: size, start, list, memory: memory(process, "VmHWM") };
        let times = format!(
            "ready in {start:.2?}, at worst {slowest:.2?}; a bare list takes {list:.2?}: {:.2}×",
            ratio(start, list)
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
        row(&format!("a restart with {size} Routes (median of {RESTARTS})"), measured, goal);
        if size == 10_000 {
            row("processor seconds in that restart", start_shares.to_string(), "");
            row("processor seconds in its bare list", list_shares.to_string(), "");
            row("the replica that adopted the last 5,000 at once", format!("peak {grown:.1} MiB"), "");
        }
        points.push(point);
        size_before = size;
    }
    at_rest(lab, &controller, "10,000 Routes");
    inventory(lab);
    new_routes(lab, &controller);
    renewal_checks(lab, &controller);
    std::fs::write(lab::base::process::repository().join("target/scale.svg"), plot::svg(&points))
        .expect("room for the plot");
}

pub fn process(controller: &Controller<'_>) -> u32 {
    controller.leader().process_id().expect("a process")
}

/// From the start of the new process until it is ready.
pub fn restart(pod: &Pod) -> (Duration, Shares) {
    let before = pod.process_id();
    pod.kill();
    let mut took = Duration::ZERO;
    let (_, shares) = Shares::timed(|| {
        poll(secs(120), "a new process", || pod.process_id().is_some_and(|id| Some(id) != before));
        took = timed(|| {
            poll(secs(120), "readiness", || {
                sleep(Duration::from_millis(5));
                pod.get(LISTEN_PORT, "/readyz").is_some_and(|reply| reply.status == 200)
            });
        });
    });
    (took, shares)
}

/// What a bare list fetches. Each includes the one before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Lists {
    Routes,
    WithRecords,
    WithTlsSecrets,
}

/// The large lists, side by side, by the same way and in the same pages as the controller's.
pub fn bare_list(lab: &Lab, lists: Lists) -> (Duration, Shares) {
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
    let records = async {
        if lists >= Lists::WithRecords {
            list(path("secrets", &lab.home, ""), "acme.openshift.io/record=true", metadata).await;
        }
    };
    let secrets = async {
        if lists >= Lists::WithTlsSecrets {
            let query = [("labelSelector", "acme.openshift.io/tls=true"), ("resourceVersion", "0")];
            let request =
                http.get(format!("{}{}", lab.api.origin, path("secrets", "", ""))).query(&query).bearer_auth(&token);
            request
                .send()
                .await
                .and_then(reqwest::Response::error_for_status)
                .expect("a list")
                .bytes()
                .await
                .expect("a body");
        }
    };
    Shares::timed(|| _ = block_on(futures::future::join3(routes, records, secrets)))
}

pub fn at_rest(lab: &Lab, controller: &Controller<'_>, what: &str) {
    let process = process(controller);
    let others =
        || lab.api.requests().iter().filter(|request| request.verb != "watch" && request.resource != "leases").count();
    let scrape = |leader: &Pod| leader.metrics().lines().filter(|line| line.contains("certificate_ready{")).count();
    let (leader, requests, used) = (controller.leader(), others(), processor_time(process));
    assert_eq!(scrape(&leader), 10_000);
    sleep(REST);
    let (requests, share) = (others() - requests, 100.0 * ratio(processor_time(process) - used, REST));
    let resident = memory(process, "VmRSS");
    let checked =
        leader.metrics().lines().filter(|line| line.contains("certificate_served{") && line.ends_with(" 1")).count();
    let watches = || {
        let large = |request: &&ApiRequest| {
            request.resource == "routes" || request.namespace == lab.home && request.resource == "secrets"
        };
        lab.api.requests().iter().filter(large).filter(|request| request.verb == "watch").count()
    };
    // An allocator's waste shows only after several.
    for _ in 0..RELISTS {
        let before = watches();
        lab.api.expire_watches();
        poll(secs(120), "the watches that follow a new list", || {
            scrape(&leader);
            sleep(secs(3));
            watches() >= before + 2
        });
    }
    let peak = memory(process, "VmHWM");
    let measured = format!(
        "{resident:.1} MiB, and a peak of {peak:.1} MiB after {RELISTS} relists; {share:.2}% of a core; {requests} other API requests; {checked} hosts checked so far"
    );
    row(
        &format!("{what} at rest, with their metrics scraped"),
        measured,
        "at most 64 MiB; under 1%; only watches and the Lease",
    );
}

fn inventory(lab: &Lab) {
    let (mut runs, mut lists, mut peak) = (Vec::new(), Vec::new(), 0.0_f64);
    for _ in 0..3 {
        lists.push(bare_list(lab, Lists::Routes).0);
        runs.push(timed(|| {
            let (process, output) = lab.cli().user(User::ClusterAdmin).words("status --all -A").start();
            poll(secs(120), "the end of status --all", || {
                sleep(Duration::from_millis(5));
                peak = peak.max(memory_while_running(process.id(), "VmHWM").unwrap_or_default());
                !process.is_running()
            });
            assert!(std::fs::read_to_string(output).expect("its output").lines().count() > 10_000);
        }));
    }
    let (run, list) = (median(runs), median(lists));
    let measured =
        format!("{run:.2?}; a bare list of the Routes takes {list:.2?}: {:.2}×; peak {peak:.1} MiB", ratio(run, list));
    row("status --all there (median of 3)", measured, "at most 1.5×");
}

/// By turns with an empty cluster, since the machine's speed drifts by as much as the goal allows.
fn new_routes(full: &Lab, controller: &Controller<'_>) {
    let empty = Lab::sharing(&Arc::new(Cluster::start()), &full.product);
    let processes = [process(controller), process(&install(&empty, 1))];
    let (mut times, before) = ([Vec::new(), Vec::new()], processes.map(processor_time));
    for number in 0..NEW_ROUTES {
        for (lab, times) in [full, &empty].into_iter().zip(&mut times) {
            times.push(time_a_new_route(lab, &format!("new{number}")));
        }
    }
    let [in_full, in_empty] = times.map(median);
    let measured = format!("{in_full:.0?}; in an empty cluster {in_empty:.0?}: {:.2}×", ratio(in_full, in_empty));
    row(&format!("a new Route among 10,000 (median of {NEW_ROUTES})"), measured, "at most 1.2×");
    let each = |side: usize| (processor_time(processes[side]) - before[side]) / NEW_ROUTES as u32;
    row(
        "the controller's processor time for each",
        format!("{:.0?}; in an empty cluster {:.0?}", each(0), each(1)),
        "",
    );
}

fn renewal_checks(lab: &Lab, controller: &Controller<'_>) {
    lab.ca.offer_renewal_info(secs(6 * 3600));
    restart(&controller.leader());
    let start = Instant::now();
    sleep(secs(20));
    let checks = lab.ca.log().iter().filter(|exchange| exchange.request.step == Step::RenewalInfo).count();
    row("ARI checks after a restart there", format!("{checks} in the first {:.0?}", start.elapsed()), "spread out");
}

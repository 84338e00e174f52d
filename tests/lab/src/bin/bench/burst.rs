//! Many Routes annotated at once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use http::Method;
use lab::base::process::{Process, command, find_tool};
use lab::cluster::path;
use lab::internet::CHALLENGE_PATH;
use lab::kubelet::LISTEN_PORT;
use lab::{ApiRequest, Controller, Json, Lab, Personality, Step, secs, within};

use crate::measure::{Write, annotation, install, median, memory, poll, ratio, row, write_all};
use crate::shares::Shares;

const ROUTES: usize = 500;
const NAMESPACES: usize = 50;
const UNDER_LOAD: usize = 100;

const ROUNDS: usize = 7;

/// The two binaries take turns, so that a change in the machine's speed meets both.
pub fn compare(ours: impl Fn() -> Lab, baseline: impl Fn() -> Option<Lab>) {
    let time = |lab: Lab| {
        let namespaces = add_namespaces(&lab);
        install(&lab, 2);
        burst(&lab, &namespaces, 0..ROUTES).0
    };
    let (times, earlier): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| (time(ours()), baseline().map(time))).unzip();
    let mut measured = format!("{:.1?}, of {times:.1?}", median(times.clone()));
    if let Some(earlier) = earlier.into_iter().collect::<Option<Vec<_>>>() {
        let (theirs, ours) = (median(earlier.clone()), median(times));
        measured += &format!("; the baseline {theirs:.1?}, of {earlier:.1?}: {:.2}×", ratio(ours, theirs));
    }
    row(&format!("500 Routes at once, in 50 namespaces (median of {ROUNDS})"), measured, "at most 1.25× the baseline");
    count_requests(&ours());
}

fn count_requests(lab: &Lab) {
    let namespaces = add_namespaces(lab);
    let controller = install(lab, 2);
    let (_, shares) = burst(lab, &namespaces, 0..ROUTES);
    within(secs(120), "the last clean-up", || {
        lab.kube.list("services", "", "acme.openshift.io/temporary=true").is_empty()
    });
    let (writes, exchanges) = (lab.api.writes(), lab.ca.log());
    let reads = lab.api.requests().iter().filter(|request| matches!(request.verb, "get" | "list")).count();
    let mut by_kind = BTreeMap::<String, usize>::new();
    for request in lab.api.requests().iter().filter(|request| request.verb != "watch") {
        *by_kind.entry(format!("{} {}", request.verb, request.resource)).or_default() += 1;
    }
    let (orders, failed, pods) =
        (lab.ca.orders(), lab.ca.failed_validations(), lab.kubelet.pods().len() - controller.pods().len());
    let peak = memory(controller.leader().process_id().expect("a process"), "VmHWM");

    under_load(lab, &controller, &namespaces);

    let measured = format!("{orders} orders, {failed} failed validations; peak {peak:.0} MiB");
    row("one such burst", measured, "500 orders, none failed");
    row("processor seconds in that burst", shares.to_string(), "");
    let each = |count: usize| count as f64 / ROUTES as f64;
    row(
        "API writes for one certificate",
        format!("{:.2}, and {pods} pods", each(writes.len())),
        "at most 10, and no pod",
    );
    row("API reads for one certificate", format!("{:.2}", each(reads)), "");
    let kinds: Vec<_> = by_kind.iter().map(|(kind, count)| format!("{kind} {count}")).collect();
    row("API requests in that burst", kinds.join(", "), "");
    let counted = exchanges.iter().filter(|exchange| {
        exchange.request.step != Step::RenewalInfo && !exchange.json["type"].text().ends_with("badNonce")
    });
    row("CA requests for one certificate", format!("{:.2}", each(counted.count())), "at most 10");
}

/// The same burst at a CA with Let's Encrypt's limits on nonces and on the directory.
pub fn at_boulder(lab: &Lab) {
    lab.ca.imitate(Personality::Boulder);
    let namespaces = add_namespaces(lab);
    install(lab, 2);
    let (taken, _) = burst(lab, &namespaces, 0..ROUTES);
    let refused = lab.ca.log().iter().filter(|exchange| exchange.reply.status == 503).count();
    let [nonces, directories] = [Step::Nonce, Step::Directory].map(|step| lab.ca.accepted(step).len());
    let measured = format!(
        "{taken:.1?}; {} orders, {refused} answers 503, {nonces} new nonces, {directories} read of the directory",
        lab.ca.orders()
    );
    row("500 Routes at once, at the Boulder personality", measured, "no 503");
}

pub fn add_namespaces(lab: &Lab) -> Vec<String> {
    (0..NAMESPACES).map(|number| lab.namespace(&format!("team{number}"))).collect()
}

fn create_routes(lab: &Lab, namespaces: &[String], numbers: Range<usize>) -> Vec<Write> {
    let namespace = |number: usize| &namespaces[number % namespaces.len()];
    let create = |number| {
        let route = lab.route(&format!("r{number}")).namespace(namespace(number)).unmanaged().manifest;
        vec![(Method::POST, path("routes", namespace(number), ""), Some(route))]
    };
    assert_eq!(write_all(&lab.kube, numbers.clone().map(create)), 0);
    numbers
        .map(|number| (Method::PATCH, path("routes", namespace(number), &format!("r{number}")), Some(annotation())))
        .collect()
}

/// From the first annotation to the last certificate written.
pub fn burst(lab: &Lab, namespaces: &[String], numbers: Range<usize>) -> (Duration, Shares) {
    let annotations = create_routes(lab, namespaces, numbers.clone());
    let all = || lab.kube.list("routes", "", "acme.openshift.io/temporary!=true");
    within(secs(120), "admission", || all().iter().all(|route| route["status"]["ingress"].is_array()));
    sleep(secs(3));
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    lab.api.hook(move |request| {
        counter.fetch_add(is_delivery(request).into(), Ordering::Relaxed);
        None
    });
    // A list of all the Routes would take a share of the time that is measured.
    let delivered = || lab.api.writes().iter().filter(|write| write.status == 200 && is_delivery(write)).count();
    let measured = Shares::timed(|| {
        write_all(&lab.kube, annotations.into_iter().map(|write| vec![write]));
        poll(secs(180), "the certificates", || {
            sent.load(Ordering::Relaxed) >= numbers.len() && delivered() >= numbers.end
        });
    });
    assert_eq!(all().iter().filter(|route| route["spec"]["tls"]["key"].is_string()).count(), numbers.end);
    measured
}

fn is_delivery(request: &ApiRequest) -> bool {
    request.verb == "patch"
        && !request.is_dry_run
        && request.resource == "routes"
        && request.body.windows(11).any(|text| text == b"PRIVATE KEY")
}

fn under_load(lab: &Lab, controller: &Controller<'_>, namespaces: &[String]) {
    let failed_before = lab.ca.failed_validations();
    let log = lab.scratch.path().join("wrk.log");
    let mut wrk = command(find_tool("wrk"));
    wrk.args(["-t1", "-c100", "-d120s"])
        .arg(format!("http://{}{CHALLENGE_PATH}unknown", controller.leader().socket(LISTEN_PORT)));
    let wrk = Process::spawn(wrk, &log);
    burst(lab, namespaces, ROUTES..ROUTES + UNDER_LOAD);
    wrk.signal(nix::sys::signal::Signal::SIGINT);
    poll(secs(10), "wrk to end", || !wrk.is_running());
    let report = std::fs::read_to_string(log).expect("wrk's report");
    let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:")).expect("a rate").trim();
    let measured = format!(
        "{UNDER_LOAD} issued, {} failed validations, beside {rate} requests a second",
        lab.ca.failed_validations() - failed_before
    );
    row("a burst with the leader's responder under `wrk`", measured, "no challenge lost");
}

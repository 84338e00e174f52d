//! New Routes in one namespace, while another does its worst.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use http::Method;
use lab::cluster::path;
use lab::noise::{Noise, SHORT_CHECK};
use lab::{Controller, Lab, secs};
use serde_json::Value;

use crate::measure::{median, memory, row, write_all};
use crate::scale::process;
use crate::single::{median_for_new_routes, time_a_new_route, time_a_new_route_with_key};

const FAILING: usize = 1000;

pub fn run(lab: &Lab) {
    let noisy = lab.namespace("noisy");
    lab.install().serving(&[]).default_lease().arg(SHORT_CHECK).start();
    let alone = median_for_new_routes(lab, "alone");

    let (start, mut times) = (Instant::now(), Vec::new());
    let wasted = scope(|scope| {
        let noise = scope.spawn(|| {
            let noise = Noise::make(lab, &noisy, FAILING);
            while !noise.has_played_out() {
                assert!(start.elapsed() < secs(400), "gave up waiting for the failures");
                sleep(secs(1));
            }
            noise.wasted_orders()
        });
        while !noise.is_finished() {
            times.push(time_a_new_route(lab, &format!("beside{}", times.len())));
        }
        noise.join().expect("the noise")
    });

    let (count, worst) = (times.len(), times.iter().max().copied().unwrap_or_default());
    let measured = format!(
        "median {:.0?} and at worst {worst:.2?}, of {count}; {alone:.0?} alone; the failing Routes spent {wasted} orders",
        median(times)
    );
    row("a new Route while another namespace brings 1,000 failing ones", measured, "delayed by less than 5 s");
}

/// Times new Routes in another namespace for a minute. They ask for RSA, so that they too need a slow key.
/// `sign_of_work` is in each write that holds a result for the busy namespace.
pub fn time_beside(lab: &Lab, what: &str, sign_of_work: &str, objects: impl Fn(&str) -> Vec<(&'static str, Value)>) {
    let noisy = lab.namespace("noisy");
    let controller = lab.install().serving(&[]).default_lease().replicas(1).component("ingress").start();
    let time = |name: String| time_a_new_route_with_key(lab, &name, "rsa-2048");
    let alone = median((0..5).map(|number| time(format!("alone{number}"))).collect());

    let creates = objects(&noisy)
        .into_iter()
        .map(|(resource, manifest)| (Method::POST, path(resource, &noisy, ""), Some(manifest)));
    // One at a time, or the API server alone would take both cores.
    assert_eq!(write_all(&lab.kube, [creates.collect()].into_iter()), 0);
    let results = || {
        let writes = lab.api.writes().into_iter().filter(|write| write.namespace == noisy && !write.is_dry_run);
        writes.filter(|write| String::from_utf8_lossy(&write.body).contains(sign_of_work)).count()
    };
    let (began, results_before, mut times) = (Instant::now(), results(), Vec::new());
    while began.elapsed() < secs(60) {
        times.push(time(format!("beside{}", times.len())));
    }
    let made = results() - results_before;
    assert!(made > 0, "the busy namespace got nothing meanwhile");

    report(&controller, &format!("{what}, which got {made} in that minute"), times, alone);
}

/// The row for one busy namespace. `times` are those of new certificates elsewhere meanwhile.
pub fn report(controller: &Controller<'_>, what: &str, times: Vec<Duration>, alone: Duration) {
    let (count, worst) = (times.len(), times.iter().max().copied().unwrap_or_default());
    let peak = memory(process(controller), "VmHWM");
    let measured = format!(
        "peak {peak:.0} MiB; a certificate elsewhere: median {:.0?}, at worst {worst:.2?} of {count}; {alone:.0?} alone",
        median(times)
    );
    row(&format!("one namespace with {what}"), measured, "under 128 MiB; under 2 s late");
}

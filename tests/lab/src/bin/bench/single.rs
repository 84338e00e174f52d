//! One Route at a time.

use std::thread::sleep;
use std::time::Duration;

use lab::{Lab, NewRoute, secs};

use crate::floor::Floor;
use crate::measure::{annotation, install, median, poll, row, timed};

const RUNS: usize = 9;

pub fn run(lab: &Lab) {
    install(lab, 2);
    let ours = median_for_new_routes(lab, "one");
    let floor = Floor::new(lab);
    let floor = median((0..RUNS).map(|number| timed(|| floor.issue(number))).collect());
    let measured = format!("{ours:.0?}; floor {floor:.0?}; {:.0?} over it", ours.saturating_sub(floor));
    row("one Route, annotation to certificate (median of 9)", measured, "at most 100 ms over the floor");

    lab.router.set(|router| router.reload_interval = secs(5));
    let route = lab.route("slow").unmanaged().create();
    sleep(secs(11));
    let mut written = Duration::ZERO;
    let served = timed(|| {
        written = annotate_and_wait(lab, &route.name);
        route.wait_served();
    });
    let measured = format!("in the Route after {written:.1?}, served after {served:.1?}");
    row(
        "the same, with a router that reloads at most every 5 s",
        measured,
        "two reloads after the annotation's own: 10 s",
    );
}

pub fn median_for_new_routes(lab: &Lab, prefix: &str) -> Duration {
    median((0..RUNS).map(|number| time_a_new_route(lab, &format!("{prefix}{number}"))).collect())
}

/// In a namespace that has no backend at the time, as for a user's first Route.
pub fn time_a_new_route(lab: &Lab, name: &str) -> Duration {
    time(lab, &lab.route(name).unmanaged())
}

fn time(lab: &Lab, route: &NewRoute<'_>) -> Duration {
    let route = route.create();
    route.wait_admitted();
    sleep(secs(2));
    annotate_and_wait(lab, &route.name)
}

fn annotate_and_wait(lab: &Lab, name: &str) -> Duration {
    timed(|| {
        lab.kube.patch("routes", &lab.shop, name, &annotation());
        poll(secs(60), "the certificate", || {
            sleep(Duration::from_millis(3));
            lab.kube.get("routes", &lab.shop, name).is_some_and(|route| route["spec"]["tls"]["key"].is_string())
        });
    })
}

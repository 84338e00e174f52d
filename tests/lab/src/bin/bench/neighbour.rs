//! New Routes in one namespace, while another's Routes fail.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use lab::noise::{Noise, SHORT_CHECK};
use lab::{Controller, Lab, secs};

use crate::measure::{median, memory, row};
use crate::scale::process;
use crate::single::{median_for_new_routes, time_a_new_route};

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

/// The row for one busy namespace. `times` are those of new certificates elsewhere meanwhile.
pub fn report(controller: &Controller<'_>, what: &str, times: Vec<Duration>, alone: Duration) {
    let (count, worst) = (times.len(), times.iter().max().copied().unwrap_or_default());
    let peak = memory(process(controller), "VmHWM");
    let measured = format!(
        "peak {peak:.0} MiB; a certificate elsewhere: median {:.0?}, at worst {worst:.2?} of {count}; {alone:.0?} alone",
        median(times)
    );
    row(&format!("one namespace with {what}"), measured, "within the pod's 256 MiB, and 10 s");
}

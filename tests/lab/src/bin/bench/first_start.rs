//! A first start among 10,000 certificates, as in a switch from openshift-acme.

use std::thread::sleep;

use lab::{Controller, Lab, secs};

use crate::measure::{install, median, memory, ratio, row, timed};
use crate::population::{Form, Population};
use crate::scale::{Lists, RESTARTS, at_rest, bare_list, process, restart};

const ROUTES: usize = 10_000;

pub fn inline(lab: &Lab) {
    adopt_all(lab, &Population::new(lab, Form::Inline), "a first start that adopts 10,000 certificates");
}

pub fn passthrough(lab: &Lab) {
    let population = Population::new(lab, Form::Passthrough);
    let controller = adopt_all(lab, &population, "a first start among 10,000 passthrough Routes");
    population.add_histories(&controller, ROUTES);
    let runs = (0..RESTARTS).map(|_| {
        let times = (bare_list(lab, Lists::WithTlsSecrets).0, restart(&controller.leader()).0);
        sleep(secs(3));
        times
    });
    let (lists, starts) = runs.unzip();
    let (list, start) = (median(lists), median(starts));
    let measured = format!("ready in {start:.2?}; a bare list takes {list:.2?}: {:.2}×", ratio(start, list));
    row(&format!("a restart with them and their Secrets (median of {RESTARTS})"), measured, "at most 1.5×");
    at_rest(lab, &controller, "10,000 passthrough Routes");
}

fn adopt_all<'lab>(lab: &'lab Lab, population: &Population<'_>, work: &str) -> Controller<'lab> {
    population.create(0..ROUTES);
    let mut started = None;
    let took = timed(|| {
        started = Some(population.adopt(ROUTES, || install(lab, 1)));
    });
    let controller = started.expect("a controller");

    let measured =
        format!("{took:.0?}; peak {:.1} MiB; {} orders", memory(process(&controller), "VmHWM"), lab.ca.orders());
    row(work, measured, "at most 64 MiB");
    controller
}

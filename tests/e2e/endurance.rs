//! What the tests of crashes, outages and load have in common.

use std::thread::sleep;

use lab::{Controller, Lab, Step, eventually, secs};

/// A cut validation is tried again at once, and not after the test's deadline.
pub const QUICK_RETRY: &str = "--cert-order-backoff-initial=1s";

/// `make soak-kills` sets this, for the tests that are too slow for every run.
pub fn is_soak() -> bool {
    std::env::var_os("LAB_SOAK").is_some()
}

/// The requests that change something at a CA.
pub fn is_ca_write(step: Step) -> bool {
    matches!(step, Step::NewAccount | Step::NewOrder | Step::Validate | Step::Finalize | Step::Revoke | Step::KeyChange)
}

/// The writes that the CAs have been sent so far.
pub fn ca_writes(lab: &Lab) -> usize {
    lab.cas().into_iter().flat_map(|ca| ca.log()).filter(|seen| is_ca_write(seen.request.step)).count()
}

/// Those and the API server's, Leases aside.
pub fn writes(lab: &Lab) -> usize {
    lab.api.writes().len() + ca_writes(lab)
}

/// Waits until nothing temporary is left and a second passes with no write.
#[track_caller]
pub fn wait_settled(lab: &Lab) {
    eventually("the writes to end", || {
        lab.wait_tidy();
        let before = writes(lab);
        sleep(secs(1));
        writes(lab) == before
    });
}

pub fn process_ids(controller: &Controller) -> Vec<Option<u32>> {
    controller.pods().iter().map(|pod| pod.process_id()).collect()
}

/// For the `renew` annotation: exact, so that it is later than an attempt in the same second.
pub fn this_moment() -> String {
    jiff::Timestamp::now().to_string()
}

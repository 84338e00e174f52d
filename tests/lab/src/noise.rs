//! One namespace at its worst: a CA of its own that hangs, oversized input, and Routes that can never succeed.

use crate::{CaOptions, Fault, Lab, Route, Step};

/// With this flag the failures reach the CA, and spend orders, within seconds.
pub const SHORT_CHECK: &str = "--self-check-timeout=2s";
const NOWHERE: &str = ".nowhere.example.net";

pub struct Noise<'lab> {
    lab: &'lab Lab,
    failing: Vec<Route<'lab>>,
}

impl<'lab> Noise<'lab> {
    pub fn make(lab: &'lab Lab, namespace: &str, failing: usize) -> Self {
        let own_ca = lab.add_ca(CaOptions::default());
        let hanging = own_ca.always(Step::NewOrder, Fault::Hold);
        lab.issuer("hanging").namespace(namespace).ca(&own_ca).apply();
        lab.issuer("huge").namespace(namespace).priority(-1).text(&"a: b\n".repeat(180_000)).apply();
        let route =
            |name: String, issuer: &str| lab.route(&name).namespace(namespace).annotation("cert-issuer-name", issuer);
        for number in 0..10 {
            route(format!("hanging-{number}"), "hanging").create();
            route(format!("huge-{number}"), "huge").annotation("exposer-labels", &"[".repeat(200_000)).create();
        }
        hanging.wait_for_hit();
        let create = |number| route(format!("failing-{number}"), "pebble").host(&format!("{number}{NOWHERE}")).create();
        Self { lab, failing: (0..failing).map(create).collect() }
    }

    /// Whether validations have failed, and the last Route has been told why it has no certificate.
    pub fn has_played_out(&self) -> bool {
        self.lab.ca.failed_validations() >= 40 && self.failing.last().is_some_and(|last| !last.warnings().is_empty())
    }

    pub fn wasted_orders(&self) -> usize {
        self.lab.ca.accepted(Step::NewOrder).iter().filter(|order| order.request.names()[0].ends_with(NOWHERE)).count()
    }
}

/// A status annotation that is within every limit, and takes far longer to read than to store.
pub fn slow_status() -> String {
    format!("filler: [{}]\nstate: Unknown", "1,".repeat(30_000))
}

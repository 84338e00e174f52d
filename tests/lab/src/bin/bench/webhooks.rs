//! A new Route's first minute under each webhook that refuses or changes one of our writes.

use std::sync::Mutex;
use std::thread::scope;

use lab::base::runtime::lock;
use lab::webhooks::Webhook;
use lab::{Lab, secs};

use crate::measure::row;

/// They mostly wait.
const AT_ONCE: usize = 13;

pub fn run(first: &Lab) {
    let (webhooks, trials) = (Mutex::new(Webhook::all()), Mutex::new(Vec::new()));
    let next = || lock(&webhooks).pop();
    scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(webhook) = next() {
                    let lab = Lab::sharing(&first.cluster, &first.product);
                    lab.install().default_lease().replicas(1).start();
                    let trial = (webhook.name.clone(), webhook.try_a_route(&lab, secs(60)));
                    lock(&trials).push(trial);
                }
            });
        }
    });
    let mut trials = lock(&trials);
    trials.sort_by_key(|(_, trial)| std::cmp::Reverse(trial.writes));
    let worst: Vec<_> = trials.iter().take(3).map(|(name, trial)| format!("{} ({name})", trial.writes)).collect();
    let silent: Vec<_> = trials
        .iter()
        .filter(|(_, trial)| !trial.has_certificate && trial.warnings.is_empty())
        .map(|(name, _)| name)
        .collect();
    let measured = format!("the most writes: {}; neither certificate nor warning: {silent:?}", worst.join(", "));
    row(
        &format!("a new Route's first minute, under each of {} webhooks", trials.len()),
        measured,
        "at most 30 writes; a certificate or a warning",
    );
}

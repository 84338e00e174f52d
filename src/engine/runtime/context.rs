//! What one reconcile may see and do.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::{Operation, Operations, OrderLimit, Queue, Slot, Slots};
use crate::engine::cache::Cache;
use crate::engine::key::ReconcileKey;
use crate::engine::policy::schedule::Pause;
use crate::engine::shared::{Coverage, Shared};
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    Account, CaRequest, CertificateKey, ClusterEffect, Diagnostic, DnsEffect, Duration, Effect, Issuer, ObjectKey,
    Target, Time, seconds,
};

pub struct Context<'a> {
    pub now: Time,
    pub key: &'a ReconcileKey,
    pub cache: &'a Cache,
    pub shared: &'a mut Shared,
    pub queue: &'a mut Queue,
    pub slots: &'a mut Slots,
    pub order_limit: &'a mut OrderLimit,
    pub operations: &'a mut Operations,
    /// Whether the key holds state from an earlier reconcile.
    pub has_begun: bool,
    pub started: Vec<(Operation, Effect)>,
}

impl Context<'_> {
    /// Reconciles this key again as soon as the present reconcile ends.
    pub fn requeue(&mut self) {
        self.queue.push(self.key.clone());
    }

    /// Reconciles this key again at `time`, unless that has passed.
    pub fn requeue_at(&mut self, time: Time) {
        if self.now < time {
            self.queue.push_at(self.key, time);
        }
    }

    pub fn requeue_after(&mut self, span: Duration) {
        self.requeue_at(self.now + span);
    }

    /// Returns true if `time` has come. Otherwise it requeues this key for then.
    #[must_use]
    pub fn due_or_requeue(&mut self, time: Time) -> bool {
        self.requeue_at(time);
        self.now >= time
    }

    /// Breaks with this problem until `time`.
    pub fn block_until(&mut self, time: Time, problem: impl FnOnce() -> Diagnostic) -> Flow {
        if self.due_or_requeue(time) {
            return Continue(());
        }
        Break(Wait::Blocked { problem: problem(), next_try: Some(time) })
    }

    pub fn enqueue_targets_of(&mut self, certificate: &CertificateKey) {
        self.queue.extend(self.cache.index.targets_of(certificate).iter().cloned().map(ReconcileKey::Target));
    }

    pub fn enqueue_certificates_of(&mut self, target: &ObjectKey) {
        self.queue.extend(self.cache.index.wanted_by(target).iter().cloned().map(ReconcileKey::Certificate));
    }

    /// Returns true if the operation is neither in flight nor backing off. A back-off requeues this key for its end.
    pub fn can_start_or_requeue(&mut self, operation: &Operation) -> bool {
        let retry_at = self.operations.retry_at(operation);
        !self.operations.is_in_flight(operation) && retry_at.is_none_or(|time| self.due_or_requeue(time))
    }

    /// Breaks while the operation is in flight or backing off.
    pub fn wait_until_idle(&mut self, operation: &Operation) -> Flow {
        if self.can_start_or_requeue(operation) { Continue(()) } else { Break(self.operations.wait_of(operation)) }
    }

    /// Starts the effect unless its operation is in flight or backing off, it repeats a write too soon, or no
    /// slot is free for it. This key is reconciled again either way.
    pub fn start(&mut self, operation: Operation, effect: Effect) -> Wait {
        if self.can_start_or_requeue(&operation) {
            if let Some((until, problem)) = self.shared.repeated_writes.delay_of(&effect, self.now)
                && let Break(wait) = self.block_until(until, || problem)
            {
                return wait;
            }
            let (slot, namespace) = (Slot::of(&effect), self.key.namespace());
            if !self.slots.has_room(slot, &namespace) {
                self.slots.wait_for(slot, self.key, self.has_begun);
                return self.operations.wait_of(&operation);
            }
            self.slots.take(slot, namespace);
            self.operations.begin(operation.clone());
            self.started.push((operation.clone(), effect));
        }
        self.operations.wait_of(&operation)
    }

    /// Whether this reconcile has started the operation.
    pub fn has_started(&self, operation: &Operation) -> bool {
        self.started.iter().any(|(started, _)| started == operation)
    }

    pub fn start_on_cluster(&mut self, operation: Operation, effect: ClusterEffect) -> Wait {
        self.start(operation, Effect::Cluster(effect))
    }

    pub fn start_on_dns(&mut self, operation: Operation, effect: DnsEffect) -> Wait {
        self.start(operation, Effect::Dns(Box::new(effect)))
    }

    pub fn start_at_ca(&mut self, issuer: &Arc<Issuer>, operation: Operation, request: CaRequest) -> Wait {
        if let Break(wait) = self.block_during_outage(issuer) {
            return wait;
        }
        let wait = self.start(operation.clone(), Effect::Ca { issuer: issuer.clone(), request });
        if operation != Operation::ReadAri && self.has_started(&operation) {
            self.shared.accounts.note_request(issuer, self.now);
        }
        wait
    }

    /// Breaks while the issuer's CA is down and another request is finding out whether it is back.
    pub fn block_during_outage(&mut self, issuer: &Issuer) -> Flow {
        match self.shared.accounts.outage_for(issuer, self.key) {
            Some((problem, until)) => self.block_until(until, || problem),
            None => Continue(()),
        }
    }

    /// Whether the routers' default certificate covers the target. Requeues this key for when that may change.
    pub fn coverage(&mut self, target: &Target) -> Coverage {
        if self.cache.config.use_default_certificate != Some(true) {
            return Coverage::None;
        }
        self.queue
            .extend(self.shared.default_certificates.follow(target, self.now).into_iter().map(ReconcileKey::Router));
        let coverage = self.shared.default_certificates.coverage(self.cache, &self.shared.progress, target, self.now);
        match &coverage {
            Coverage::Covered { until, .. } => self.requeue_at(*until),
            Coverage::Unknown => self.requeue_after(seconds(10)),
            Coverage::None => {}
        }
        coverage
    }

    /// Breaks for as long as the pause lasts.
    pub fn block_while(&mut self, pause: Option<Pause>) -> Flow {
        let Some(pause) = pause else { return Continue(()) };
        self.requeue_at(pause.end.time().unwrap_or_default());
        Break(pause.notice().into())
    }

    /// The issuer's account, as read from its Secret within `max_age`. Otherwise the issuer is asked to open it.
    pub fn require_account(&mut self, issuer: &Issuer, max_age: Duration) -> Flow<Account> {
        let accounts = &mut self.shared.accounts;
        if let Some(account) = accounts.read_since(issuer, self.now - max_age) {
            return Continue(account.clone());
        }
        if accounts.add_waiter(issuer, self.key) {
            self.queue.push(ReconcileKey::Issuer(issuer.key.clone()));
        }
        Break(accounts.failure(issuer).cloned().unwrap_or(Wait::InProgress))
    }
}

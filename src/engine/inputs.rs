//! What the engine does with each input.

use super::key::ReconcileKey;
use super::runtime::{Finished, Slot};
use super::{Engine, Running, cache};
use crate::model::{
    CaRequest, Change, ClusterEffect, Effect, Failure, Input, Kind, Outcome, Reply, Source, Time, wording,
};

impl Engine {
    pub fn handle(&mut self, input: Input, now: Time) {
        match input {
            Input::Listing(source) => self.cache.store.begin_list(source),
            Input::Changed(change) => self.watched(change, now),
            Input::Listed { source, version } => self.listed(source, version, now),
            Input::Unavailable { source, api_missing } => self.unavailable(source, api_missing, now),
            Input::Leading(leading) => self.leading = leading,
            Input::ClockJumped => self.start_afresh(now),
            Input::Finished { task, outcome } => self.finish(task, outcome, now),
        }
        self.start_or_stop(now);
    }

    fn listed(&mut self, source: Source, version: u64, now: Time) {
        for gone in self.cache.store.end_list(&source, version) {
            self.apply(gone, now);
        }
        self.set_available(source, true, true);
    }

    fn unavailable(&mut self, source: Source, api_missing: bool, now: Time) {
        // When an API goes missing, forget its objects, except targets: forgetting those would drop their orders.
        // A later list shows which targets are really gone.
        if api_missing && source.kind.target_kind().is_none() {
            for gone in self.cache.store.all_gone(&source) {
                self.apply(gone, now);
            }
        }
        self.set_available(source, false, !api_missing);
    }

    fn watched(&mut self, change: Change, now: Time) {
        if self.cache.store.admit_watched(&change) {
            self.shared.predecessor.note_change(&self.cache, &change);
            let yielding = self.shared.installations.note_change(&self.cache, &change, now);
            self.enqueue(yielding.into_iter().map(ReconcileKey::Certificate));
            self.apply(change, now);
        } else if change.key.kind == Kind::Record {
            // An order waits for the watch to show our own write of its record: see `name_locks`.
            self.enqueue(self.cache.certificate_of(&change.key).map(ReconcileKey::Certificate));
        }
    }

    fn finish(&mut self, task: u64, mut outcome: Outcome, now: Time) {
        let Some(Running { key, operation, effect, since }) = self.running.remove(&task) else {
            return;
        };
        self.slots.give_back(Slot::of(&effect), key.namespace());
        self.shared.repeated_writes.note_outcome(&effect, &outcome, now);
        match (&effect, &outcome) {
            (_, Ok(Reply::Wrote(change) | Reply::Backend { service: change, .. }) | Err(Failure::Stale(change))) => {
                if self.cache.store.admit_written(change, effect.preconditions()) {
                    self.apply(change.clone(), now);
                } else if outcome.is_err() && change.key.kind == Kind::TlsSecret {
                    // No watch shows this Secret, so what was read of it is out of date.
                    self.shared.secrets.forget(&change.key);
                    let users = self.cache.index.secret_users(&change.key).to_vec();
                    self.enqueue(users.into_iter().map(ReconcileKey::Target));
                }
            }
            // A failed ARI request does not count toward an outage, since ARI can fail while orders work.
            (Effect::Ca { request: CaRequest::ReadAri { .. }, .. }, _) => {}
            (Effect::Ca { issuer, request }, _) => {
                let affected = self.shared.accounts.note_outcome(issuer, request, &key, &outcome, now);
                self.enqueue(affected);
            }
            _ => {}
        }
        // If the watch has already shown the new exposer deleted, count the create as failed.
        // It then backs off, where creating it again at once would spin.
        if let (Effect::Cluster(ClusterEffect::CreateExposer { plan }), Ok(_)) = (&effect, &outcome)
            && self.cache.store.get(&plan.key).is_none()
        {
            outcome = Err(Failure::Blocked(wording::exposer_is_deleted(&plan.key)));
        }
        let finished = Finished { effect, outcome, took: now.since(since) };
        let name: &str = (&operation).into();
        if let Some(problem) = self.entries.entry(key.clone()).or_default().operations.finish(operation, finished, now)
        {
            tracing::warn!(operation = name, object = %key, reason = %problem.reason, "{problem}");
        }
        self.queue.push(key);
    }

    fn apply(&mut self, change: Change, now: Time) {
        self.shared.name_locks.note_change(&self.cache, &change, now);
        self.shared.secrets.forget(&change.key);
        let exposer_user = self.shared.exposers.user_of(&change.key).cloned();
        let affected = cache::apply(&mut self.cache, change);
        self.enqueue(affected.into_iter().chain(exposer_user.map(ReconcileKey::Certificate)));
    }

    fn set_available(&mut self, source: Source, readable: bool, api_exists: bool) {
        self.unlisted.remove(&source);
        if self.cache.set_available(source, readable, api_exists) {
            self.enqueue(cache::all_keys(&self.cache));
        }
    }
}

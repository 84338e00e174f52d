//! What a certificate remembers while it is not at rest, and how outcomes update that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::backoff::Verdict;
use super::live_order::LiveOrder;
use super::lookout::Lookout;
use crate::engine::board::{Metric, NameProgress};
use crate::engine::lanes::Finished;
use crate::engine::step::{Pause, Step};
use crate::model::{
    AcmeError, AuthorizationStatus, CaRequest, CertificateKey, Challenge, ClusterEffect, DnsAccess, DnsEffect,
    Duration, Effect, Failure, Issuer, KeyChange, NamespaceView, ObjectKey, Order, OrderStatus, OrderView, Outcome,
    ProbeResult, Reason, Reply, Time, TxtPlace, Window, doubling, hours, millis, minutes, seconds,
};

/// With the pauses between them, about two minutes.
const REFUSALS_BELIEVED: u32 = 8;

#[derive(Default)]
pub struct Attempt {
    /// The Namespace as read, the targets that were known before that read, and its time.
    pub namespace: Option<(Option<NamespaceView>, Vec<Arc<str>>, Time)>,
    pub namespace_asked_for: Vec<Arc<str>>,
    /// The issuer that was last turned to, and its revision.
    turned_to: Option<(ObjectKey, String)>,
    /// What the order being placed is for: its request's digest and its account.
    pub placing: (String, String),
    /// An order that is not yet recorded.
    pub placed: Option<OrderView>,
    pub without_replaces: bool,
    /// The names whose authorizations are being deactivated, and those whose were.
    pub deactivating: Vec<String>,
    pub deactivated: BTreeSet<String>,
    pub claim_wanted_since: Option<Time>,
    pub places: BTreeMap<String, (DnsAccess, TxtPlace)>,
    pub live: LiveOrder,
    /// A failure that is not yet recorded.
    pub verdict: Option<Verdict>,
    pub lookout: Lookout,
    /// By token, or by TXT value.
    pub checks: BTreeMap<String, Check>,
    /// When each TXT value was first removed, and when last.
    pub withdrawn: BTreeMap<String, (Time, Time)>,
    /// The fingerprint of a certificate that the CA has revoked.
    pub revoked: Option<String>,
    /// The window that the CA gave for this ARI id.
    pub window: Option<(String, Window)>,
    pub exposed: BTreeSet<ObjectKey>,
    pub backend: Option<ObjectKey>,
    // Worked out anew in each step.
    pub wants_slot: bool,
    pub issuer: Option<ObjectKey>,
    pub names: BTreeMap<String, NameProgress>,
}

/// One name's self check, or its wait for DNS.
#[derive(Default)]
pub struct Check {
    pub since: Time,
    /// When the exposer was first seen.
    pub created: Option<Time>,
    /// Since when the exposer has been admitted, or the TXT value stored.
    pub published: Option<Time>,
    pub looks: u32,
    pub next_look: Time,
    pub passed: bool,
    pub sighting: Option<ProbeResult>,
    pub missing_on: Vec<String>,
}

impl Attempt {
    pub fn begin_step(&mut self) {
        (self.wants_slot, self.issuer, self.lookout.tended) = (false, None, false);
        self.names.clear();
    }

    /// Lets go of what this step had no use for.
    pub fn end_step(&mut self, at_rest: bool) {
        self.placed.take_if(|_| at_rest);
        if !self.lookout.tended {
            self.lookout.rehearsal = None;
        }
    }

    /// A pause that one issuer's CA asked for does not hold for the next.
    pub fn turn_to(&mut self, step: &mut Step<'_>, issuer: &Issuer) {
        if !self.has_turned_to(issuer) {
            self.turned_to = Some((issuer.key.clone(), issuer.revision.clone()));
            step.lanes.clear_setbacks_at_ca();
        }
    }

    fn has_turned_to(&self, issuer: &Issuer) -> bool {
        self.turned_to.as_ref().is_some_and(|(key, revision)| *key == issuer.key && *revision == issuer.revision)
    }

    /// Keeps a name's own problem for the status.
    pub fn note(&mut self, name: &str, pause: &Pause) {
        self.names.extend(pause.problem().map(|problem| (name.to_owned(), NameProgress::Stuck(problem.clone()))));
    }

    pub fn check(&mut self, key: &str, now: Time) -> &mut Check {
        self.checks.entry(key.to_owned()).or_insert_with(|| Check { since: now, ..Check::default() })
    }

    /// Whether the CA may still come for this proof. Until the order has been read, it may.
    pub fn is_open(&self, order: &Order, proof: &Challenge) -> bool {
        let Some(view) = self.live.view.as_ref().filter(|view| view.url == order.url) else {
            return true;
        };
        view.status == OrderStatus::Pending && self.live.status_of(proof) != Some(AuthorizationStatus::Valid)
    }

    pub fn absorb(&mut self, step: &mut Step<'_>, key: &CertificateKey, finished: Finished) {
        let now = step.now;
        match (finished.effect, finished.outcome) {
            (Effect::Cluster(ClusterEffect::ReadNamespace(_)), Ok(Reply::Namespace(view))) => {
                self.namespace = Some((view, std::mem::take(&mut self.namespace_asked_for), now));
            }
            (Effect::Cluster(ClusterEffect::WriteRecord { keys: KeyChange::Promote(_), record, .. }), Ok(_)) => {
                let Some(choice) = record.choice else { return };
                if !choice.rank.tenant_owned {
                    step.board.unfruitful.discount(&key.namespace);
                }
                step.board.tallies.push(Metric::Issued(choice.issuer.clone(), now.since(record.last_attempt)));
            }
            (Effect::Ca { request: CaRequest::ReadWindow { ari_id }, .. }, outcome) => {
                let advice = if let Ok(Reply::Window(advice)) = outcome { Some(advice) } else { None };
                let pause = advice.as_ref().map_or(minutes(10), |advice| window_pause(advice.retry_after));
                step.board.check_window_at(key, now + pause);
                self.window = advice.and_then(|advice| advice.window).map(|window| (ari_id, window));
            }
            (Effect::Ca { issuer, request }, outcome) => {
                if let Ok(Reply::Chain(chain)) = &outcome {
                    step.board.check_window_at(key, now + window_pause(chain.advice.retry_after));
                }
                self.absorb_ca(step, key, &issuer, request, outcome, finished.took);
            }
            (Effect::Dns(effect), Ok(reply)) => self.absorb_dns(*effect, reply, now),
            (Effect::Probe(look), Ok(Reply::ProbeResult(sighting))) => {
                let token = look.path.rsplit('/').next().unwrap_or_default();
                match self.checks.get_mut(token) {
                    Some(check) => {
                        check.looked(sighting.passes(), millis(25), now);
                        check.sighting = Some(sighting);
                    }
                    None if look.is_reachability() => self.lookout.glanced(look.host, sighting, now),
                    None => {}
                }
            }
            _ => {}
        }
    }

    fn absorb_dns(&mut self, effect: DnsEffect, reply: Reply, now: Time) {
        match (effect, reply) {
            (DnsEffect::Locate { access, name }, Reply::Located(place)) => {
                _ = self.places.insert(name, (access, place))
            }
            (DnsEffect::Add(txt), _) => self.check(&txt.value, now).published = Some(now),
            (DnsEffect::Remove(txt), _) => {
                self.checks.remove(&txt.value);
                self.withdrawn.entry(txt.value).or_insert((now, now)).1 = now;
            }
            (DnsEffect::Check(txt), Reply::TxtMissingOn(servers)) => {
                let check = self.check(&txt.value, now);
                check.looked(servers.is_empty(), millis(250), now);
                check.missing_on = servers;
            }
            _ => {}
        }
    }

    /// Returns whether it was a failure that says nothing about the request itself.
    fn absorb_general_failure(
        &mut self,
        step: &mut Step<'_>,
        key: &CertificateKey,
        issuer: &Issuer,
        request: &CaRequest,
        failure: &Failure,
    ) -> bool {
        let revoking = matches!(request, CaRequest::Revoke(_));
        // A failure can come after the certificate has moved on to another issuer, which it must not be held against.
        if !revoking && !self.has_turned_to(issuer) {
            step.lanes.clear_setbacks_at_ca();
            return true;
        }
        if failure.is_ca_error(&AcmeError::AccountDoesNotExist) {
            return true;
        }
        let Some(account) = step.board.accounts.id_at(issuer).filter(|_| is_lasting_limit(failure) && !revoking) else {
            return false;
        };
        // A recorded order may already have cost a certificate. One that is not holds others up while it waits.
        let order = Some(self.live.url.clone()).filter(|url| !url.is_empty());
        let is_brief = failure.retry_after() <= Some(minutes(1));
        let keeps_order = order.is_some() || (self.placed.is_some() && is_brief);
        let verdict = Verdict::of_refusal(failure, key, &self.placing.0, Some(&account), order, step.now);
        self.verdict = verdict.map(|verdict| Verdict { keeps_order, ..verdict });
        true
    }

    fn absorb_ca(
        &mut self,
        step: &mut Step<'_>,
        key: &CertificateKey,
        issuer: &Issuer,
        request: CaRequest,
        outcome: Outcome,
        took: Duration,
    ) {
        let now = step.now;
        if let Err(failure) = &outcome {
            if matches!(request, CaRequest::PlaceOrder { .. }) && issuer.is_shared() {
                step.board.unfruitful.discount(&key.namespace);
            }
            if self.absorb_general_failure(step, key, issuer, &request, failure) {
                self.live.stale = true;
                return;
            }
        }
        let (asked, account) = (self.placing.0.clone(), step.board.accounts.id_at(issuer));
        let refusal =
            |failure: &Failure, order| Verdict::of_refusal(failure, key, &asked, account.as_deref(), order, now);
        let finalizing = matches!(request, CaRequest::Finalize { .. });
        match (request, outcome) {
            (CaRequest::PlaceOrder { .. }, Ok(Reply::Order(view))) => self.placed = Some(view),
            (CaRequest::PlaceOrder { replaces, .. }, Err(failure @ (Failure::Ca { .. } | Failure::Refused(_)))) => {
                if replaces.is_some() && !failure.is_ca_error(&AcmeError::RateLimited) {
                    self.without_replaces = true;
                    step.lanes.clear_setbacks();
                } else {
                    self.verdict = refusal(&failure, None);
                }
            }
            (CaRequest::Deactivate { .. }, Ok(_) | Err(Failure::Ca { .. })) => {
                self.deactivated.extend(self.deactivating.drain(..));
                self.placed = None;
            }
            (CaRequest::ReadOrder { url, .. }, outcome)
                if self.placed.as_ref().is_some_and(|placed| placed.url == url) =>
            {
                match outcome {
                    Ok(Reply::Order(view)) => self.placed = Some(view),
                    Err(failure @ (Failure::Ca { .. } | Failure::Refused(_))) => {
                        self.verdict = refusal(&failure, None);
                    }
                    _ => {}
                }
            }
            (CaRequest::ReadOrder { .. } | CaRequest::Finalize { .. }, Ok(Reply::Order(view))) => {
                self.live.finalized |= finalizing;
                self.live.saw(view, took, now);
            }
            (CaRequest::Download { url, .. }, Ok(Reply::Chain(chain))) if url == self.live.url => {
                self.live.chain = Some(chain)
            }
            // A CA refuses a challenge that is already being validated; polling tells how it went.
            (CaRequest::Accept { challenge }, Ok(_) | Err(Failure::Ca { status: 400 | 409, .. })) => {
                self.live.accepted(challenge, took, now);
            }
            (CaRequest::Revoke(stored), outcome)
                if outcome.as_ref().err().is_none_or(|failure| failure.is_ca_error(&AcmeError::AlreadyRevoked)) =>
            {
                self.revoked = Some(stored.fingerprint);
            }
            (
                CaRequest::ReadOrder { url, .. } | CaRequest::Finalize { url, .. } | CaRequest::Download { url, .. },
                Err(failure),
            ) => {
                // A CA's replicas lag, so "not found" is believed only once it has lasted.
                let final_word = match &failure {
                    Failure::Ca { error, .. }
                        if matches!(error.kind, AcmeError::OrderNotReady | AcmeError::RateLimited) =>
                    {
                        false
                    }
                    Failure::Ca { status, .. } if finalizing && *status != 404 => true,
                    Failure::Refused(problem) if problem.reason == Reason::CertificateRejected => true,
                    Failure::Ca { .. } | Failure::Refused(_) => {
                        self.live.refusals += 1;
                        self.live.refusals >= REFUSALS_BELIEVED
                    }
                    _ => false,
                };
                if final_word {
                    self.verdict = refusal(&failure, Some(url));
                }
                // A finalize may have happened although it failed, so the order is read again.
                self.live.stale = true;
            }
            _ => {}
        }
    }
}

/// A shorter wait is over before a restart is, and is not worth a write.
fn is_lasting_limit(failure: &Failure) -> bool {
    failure.is_rate_limit() && failure.retry_after().is_some_and(|asked| asked > seconds(5))
}

/// RFC 9773 section 4.3.2 suggests these bounds, but a test CA may well ask for seconds.
fn window_pause(retry_after: Option<Duration>) -> Duration {
    retry_after.unwrap_or(hours(6)).clamp(seconds(1), hours(24))
}

impl Check {
    fn looked(&mut self, passed: bool, first_pause: Duration, now: Time) {
        let patience = (now.since(self.published.unwrap_or(now)) / 10).clamp(first_pause * 16, seconds(10));
        self.next_look = now + doubling(first_pause, self.looks, patience);
        self.looks += 1;
        self.passed = passed;
    }
}

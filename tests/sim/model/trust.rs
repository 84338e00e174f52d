//! What is checked at every step beyond the shared checker: `Ready` is true (promise 8), no key that we did not
//! make is lost (promise 3), and no staging certificate replaces a production one unasked.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use route_acme::model::*;

use super::cas::{BOUGHT, STAGING, THROW_AWAY, issuer_of};
use super::objects::{Body, TargetObject, TargetTls};
use super::requests::FaultRates;
use super::world::World;

/// A user, a router or a CA can make `Ready` false at any moment. This is how long the controller has to notice.
const NOTICED_WITHIN: Duration = seconds(3);
const NOTICED_DESPITE_FAULTS_WITHIN: Duration = minutes(3);
const UNWATCHED_SECRET_READ_EVERY: Duration = seconds(10);

#[derive(Default)]
pub struct TrustChecks {
    /// The targets that say `Ready` and are not, with the time by which that must end.
    falsely_ready: BTreeMap<ObjectKey, Time>,
    /// When requests could last be lost, or watches be late.
    last_faults: Time,
    /// Until when each issuer had a production CA. Its owner may point it at the staging CA.
    production_until: BTreeMap<ObjectKey, Time>,
    /// By target and issuer's name: the hosts for which it named that issuer, and until when.
    namings: BTreeMap<(ObjectKey, String), BTreeMap<String, Time>>,
    /// By serial number, the issuer that each certificate was ordered from, and when it was finalized.
    ordered_from: BTreeMap<String, (ObjectKey, Time)>,
    /// The serial numbers that a user has asked to revoke at once. Any certificate may replace those.
    to_revoke: BTreeSet<String>,
}

impl TrustChecks {
    pub fn note_issuer(&mut self, key: &ObjectKey, ca: &str, now: Time) {
        if ca != STAGING {
            self.production_until.insert(key.clone(), Time::END);
        } else if let Some(until) = self.production_until.get_mut(key) {
            *until = now.min(*until);
        }
    }

    /// `target` is None if it has been deleted.
    pub fn note_target(&mut self, key: &ObjectKey, target: Option<&TargetObject>, now: Time) {
        let earlier = self.namings.iter_mut().filter(|((named_by, _), _)| named_by == key);
        earlier.flat_map(|(_, hosts)| hosts.values_mut()).for_each(|until| *until = now.min(*until));
        let Some(target) = target else { return };
        self.to_revoke.extend(target.settings.revoke.iter().cloned());
        if let Some(issuer) = &target.settings.issuer {
            let hosts = target.hosts.iter().map(|host| (host.clone(), Time::END));
            self.namings.entry((key.clone(), issuer.clone())).or_default().extend(hosts);
        }
    }

    pub fn note_ordered(&mut self, certificate: &Certificate, issuer: &ObjectKey, now: Time) {
        self.ordered_from.insert(certificate.serial.clone(), (issuer.clone(), now));
    }

    /// Whether someone chose the staging CA for this very certificate: the user named its issuer for one of its hosts
    /// when it was made, or the issuer's owner has pointed that at the staging CA since `old` was made.
    fn was_staging_asked_for(&self, namespace: &ArcStr, old: &Certificate, new: &Certificate) -> bool {
        let (issuer, made) = &self.ordered_from[&new.serial];
        let mut namings =
            self.namings.iter().filter(|((target, name), _)| target.namespace == *namespace && **name == *issuer.name);
        let is_named = namings.any(|(_, hosts)| {
            hosts.iter().any(|(host, until)| new.names.has(host) && *until >= *made - NOTICED_DESPITE_FAULTS_WITHIN)
        });
        let since = old.not_before - NOTICED_DESPITE_FAULTS_WITHIN;
        is_named || self.production_until.get(issuer).is_some_and(|until| *until >= since)
    }
}

impl World {
    fn why_not_ready(&self, key: &ObjectKey, target: &TargetObject) -> Option<&'static str> {
        match self.cluster.served(key) {
            _ if target.admission.refusal().is_some() => Some("a router refuses it"),
            Some(served) if self.cas.is_revoked(served) => Some("its certificate is revoked"),
            None if target.tls == TargetTls::Empty && self.cluster.router.default_covers(&target.hosts, self.now) => {
                None
            }
            _ if !self.has_good_certificate(key) => Some("it has no good certificate"),
            _ => None,
        }
    }

    fn gauge_says_ready(&self, key: &ObjectKey, target: &TargetObject) -> bool {
        let gauges = self.replicas.iter().flat_map(|replica| replica.engine.gauges(self.now + replica.skew).hosts);
        let mut own =
            gauges.filter(|gauge| gauge.namespace == key.namespace && target.hosts.contains(&gauge.host)).peekable();
        own.peek().is_some() && own.all(|gauge| gauge.ready)
    }

    pub(super) fn check_ready_is_true(&mut self) {
        let can_act = !self.cluster.down
            && self.cluster.webhook.is_none()
            && self.scripted.hold.is_none()
            && self.replicas.iter().any(|replica| replica.leading);
        if self.faults != FaultRates::default() || !can_act {
            self.trust.last_faults = self.now;
        }
        let earlier = std::mem::take(&mut self.trust.falsely_ready);
        if !can_act || self.checker.is_none() {
            return;
        }
        let is_calm = self.now > self.trust.last_faults + minutes(1);
        let allowance = if is_calm { NOTICED_WITHIN } else { NOTICED_DESPITE_FAULTS_WITHIN };
        let mut violation = None;
        for (key, target) in self.cluster.targets().filter(|(_, target)| target.managed) {
            let says_ready = target.status.as_ref().is_some_and(|status| status.state == Some(State::Ready));
            // Reading the gauges is slow, and a target that has never had a certificate is in nearly every step.
            let may_be_shown_ready = says_ready || target.status.as_ref().is_some_and(|status| status.serial.is_some());
            if may_be_shown_ready
                && let Some(why) = self.why_not_ready(key, target)
                && (says_ready || self.gauge_says_ready(key, target))
            {
                let is_unwatched = target.status.as_ref().is_some_and(|status| status.reason == Some(Reason::Conflict));
                let allowance = if is_unwatched { allowance + UNWATCHED_SECRET_READ_EVERY } else { allowance };
                let deadline = earlier.get(key).copied().unwrap_or(self.now + allowance);
                self.trust.falsely_ready.insert(key.clone(), deadline);
                violation = violation.or((self.now > deadline).then(|| format!("{key} is shown as ready, but {why}")));
            }
        }
        violation.into_iter().for_each(|violation| self.violate(violation));
    }

    /// The write's preconditions leave no excuse for a wrong view of the object itself.
    pub(super) fn check_written_status(&mut self, key: &ObjectKey, target: &TargetObject) {
        let Some(status) = target.status.as_ref().filter(|status| status.state == Some(State::Ready)) else { return };
        let is_good = |held: &Certificate| {
            held.is_good_for(&Names::new(target.hosts.clone()), self.now)
                && status.serial.as_ref() == Some(&held.serial)
        };
        let by_default = match &self.cluster.router.default_certificate {
            Some(DefaultCertificate::Trusted(default)) if target.tls != TargetTls::Absent => Some(&**default),
            _ => None,
        };
        if target.admission.refusal().is_some()
            || (target.delivery == Delivery::Inline && !target.tls.inline().or(by_default).is_some_and(is_good))
        {
            self.violate(format!("{key} was written as Ready, and is not"));
        }
    }

    /// For a write that puts `new` in the place of `old`.
    pub(super) fn check_replacement(&mut self, place: &ObjectKey, old: Option<&Certificate>, new: &Certificate) {
        let Some(old) = old.filter(|old| *old != new) else { return };
        let keeps_it = |_: &ObjectKey, body: &Body| matches!(body, Body::Secret(secret) if secret.is_backup() && secret.certificate.as_ref() == Some(old));
        if [BOUGHT, THROW_AWAY].contains(&issuer_of(old)) && self.cluster.keys(keeps_it).is_empty() {
            self.violate(format!("the key of {} in {place} was overwritten with no backup", old.serial));
        }
        let is_served = self.cluster.targets().any(|(key, _)| self.cluster.served(key) == Some(old));
        let serves_a_name =
            is_served && self.now + hours(1) < old.not_after && new.names.iter().any(|name| old.names.cover_name(name));
        if serves_a_name
            && issuer_of(new) == STAGING
            && !issuer_of(old).to_lowercase().contains(STAGING)
            && issuer_of(old) != THROW_AWAY
            && !self.trust.to_revoke.contains(&old.serial)
            && self.trust.ordered_from.contains_key(&new.serial)
            && !self.trust.was_staging_asked_for(&place.namespace, old, new)
        {
            self.violate(format!("a staging certificate replaced {} in {place} unasked", old.serial));
        }
    }
}

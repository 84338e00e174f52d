//! A certificate's targets and record, gathered for one reconcile.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use crate::engine::cache::Cache;
use crate::engine::policy::adoption::{self, Found};
use crate::engine::policy::gates::{self, Candidate};
use crate::engine::policy::issuer::{self, Chosen, Preference};
use crate::engine::policy::renewal::{self, Need, RenewalSignals};
use crate::engine::policy::replacement::Verdict;
use crate::engine::policy::request::Request;
use crate::engine::policy::schedule::Pause;
use crate::engine::policy::secrets::{self, Access, SecretUsage};
use crate::engine::policy::{fallback, health, replacement, solver};
use crate::engine::reconcile::evidence::{self, Evidence};
use crate::engine::reconcile::pairs::{Pairs, Place};
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::{Shared, rate_limits};
use crate::engine::wait::Wait;
use crate::model::{
    Admission, Certificate, CertificateKey, ClusterEffect, Current, Delivery, Diagnostic, Duration, HostRouting,
    Issuer, KeyChange, KeyVisibility, MAX_NAMES, ObjectKey, Preconditions, Reason, Record, RenewWindow, SecretLookup,
    Settings, Superseded, Target, Time, Want, origin, push_recent, spread, wording,
};

const REPLACED_KEPT: usize = 8;
/// Two weeks of the most early renewals that our limit allows.
const SUPERSEDED_KEPT: usize = 10;

pub struct WorkingCopy<'a> {
    pub cache: &'a Cache,
    pub key: &'a CertificateKey,
    /// The targets that this installation serves, the oldest first.
    pub targets: Vec<&'a Arc<Target>>,
    /// The targets for which a certificate can be ordered.
    pub orderable: Vec<&'a Arc<Target>>,
    pub(super) found: Vec<Found>,
    /// By fingerprint, what the targets' statuses say of the certificates in `found`.
    pub(super) in_status: BTreeMap<String, InStatus<'a>>,
    /// Why a target's Secret may not be written.
    pub conflict: Option<Diagnostic>,
    /// Whether a change to an unrelated object can end `conflict`. No watch requeues this certificate for that.
    pub(super) conflict_may_end_unseen: bool,
    has_unread_secret: bool,
    /// Whether a target needs a pair, and may not be given the record's.
    is_unshareable: bool,
    /// When to judge again a target that keeps its own pair for now.
    pub(super) next_verdict: Option<Time>,
    /// Whether the record's pair was refused at a target, or withheld from it, because of a fault in the pair.
    is_rejected: bool,
    /// Whether, besides, clients get another pair for these names.
    is_rejected_for_another: bool,
    /// The certificates in Secrets that `replace` lets us overwrite. They are never adopted.
    taken: Vec<Arc<Certificate>>,
    pub(super) now: Time,
    /// How other objects route the names that no target does. None until they have been looked for.
    pub found_hosts: Option<Arc<[HostRouting]>>,
    /// A copy of the record to edit, which `write_record` stores. Empty if there is no record yet.
    pub record: Record,
    pub preconditions: Option<Preconditions>,
}

pub(super) struct InStatus<'a> {
    pub order_url: Option<&'a str>,
    /// `order_url`, or else the URL of another order at the same CA.
    pub url_at_ca: &'a str,
}

impl<'a> WorkingCopy<'a> {
    pub fn take(cache: &'a Cache, shared: &Shared, key: &'a CertificateKey, now: Time) -> Self {
        let targets: Vec<_> = shared.installations.ours(cache, cache.index.targets_of(key)).collect();
        let empty = || Record { namespace: key.namespace.clone(), names: key.names.clone(), ..Record::default() };
        let mut cert = Self {
            cache,
            key,
            targets: targets.clone(),
            orderable: Vec::new(),
            found: Vec::new(),
            in_status: BTreeMap::new(),
            conflict: None,
            conflict_may_end_unseen: false,
            has_unread_secret: false,
            is_unshareable: false,
            next_verdict: None,
            is_rejected: false,
            is_rejected_for_another: false,
            taken: Vec::new(),
            found_hosts: None,
            now,
            record: cache.record(key).cloned().unwrap_or_else(empty),
            preconditions: cache.stored_record(key).map(|stored| stored.preconditions.clone()),
        };
        if let Some(Preconditions { version, .. }) = cert.preconditions {
            cert.record.pins.iter_mut().for_each(|pin| _ = pin.version.get_or_insert(version));
        }
        // Many targets may share one Secret.
        let mut usage = BTreeMap::new();
        let pairs = LazyCell::new(|| Pairs::of(cache, shared, key, now));
        for target in targets {
            let (mut deliverable, mut places) = (false, Vec::new());
            for (want, _) in cache.wants_of(target).filter(|(_, wanted)| *wanted == key) {
                let secret = cert.writable_secret(shared, target, want, &mut usage);
                deliverable |= secret.is_ok() || want.delivery == Delivery::Inline;
                places.extend(secret.ok().flatten().into_iter().chain([Place::inline(target)]).map(|it| (want, it)));
            }
            let mut awaits_admission = false;
            for (_, place) in &places {
                awaits_admission |= cert.add_found(shared, target, place, &pairs);
            }
            if deliverable && !awaits_admission && target.admission.has_host() && target.fault.is_none() {
                cert.orderable.push(target);
                places.iter().for_each(|(want, place)| cert.judge(shared, target, want, place, &pairs));
            }
        }
        cert
    }

    /// The want's Secret, if it has one and that has been read. Fails if nothing should be ordered for it.
    fn writable_secret(
        &mut self,
        shared: &Shared,
        target: &'a Target,
        want: &'a Want,
        usage: &mut BTreeMap<&'a ObjectKey, SecretUsage>,
    ) -> Result<Option<Place>, ()> {
        let Some(key) = &want.secret else { return Ok(None) };
        let has_order = self.record.order.is_some();
        let secret = match shared.secrets.lookup(self.cache, key) {
            SecretLookup::Unread => {
                self.has_unread_secret = true;
                // An unread Secret holds back a new order, but does not end one under way.
                return has_order.then_some(None).ok_or(());
            }
            SecretLookup::Missing => return Ok(Some(Place::secret(target, want, key, None, false))),
            SecretLookup::Found(secret) => secret,
        };
        let look = || shared.secrets.usage(self.cache, key, &secret, &self.key.names, self.now);
        let around = usage.entry(key).or_insert_with(look);
        match secrets::access(key, &secret, (target, want), around) {
            Access::Conflict(problem) => {
                self.conflict = Some(problem);
                self.conflict_may_end_unseen |= self.cache.is_past_budget(&key.namespace);
                Err(())
            }
            access => Ok(Some(Place::secret(target, want, key, Some(&secret), access == Access::Taken))),
        }
    }

    /// Notes what the place holds. Returns whether that would be adopted if a router admitted the target.
    fn add_found(
        &mut self,
        shared: &Shared,
        target: &'a Target,
        place: &Place,
        pairs: &impl Deref<Target = Pairs<'a>>,
    ) -> bool {
        let Some(certificate) = place.certificate.clone() else { return false };
        if place.is_given_up {
            self.taken.push(certificate);
            return false;
        }
        if !self.is_current(&certificate)
            && let Some(url_at_ca) = evidence::url_at_same_ca(self.cache, shared, target, &certificate)
        {
            let order_url = evidence::order_url(target, &certificate);
            self.in_status.entry(certificate.fingerprint.clone()).or_insert(InStatus { order_url, url_at_ca });
        }
        let is_unfit = place.is_refused || self.cache.is_revoked(&self.key.namespace, &certificate);
        let is_news = !is_unfit
            && adoption::is_adoptable(&self.record, &certificate, self.now)
            && !(self.record.current.is_some() && pairs.is_record_served_beside(&self.record, target, &place.key));
        let is_admitted = matches!(target.admission, Admission::Admitted(_));
        self.found.push(Found {
            place: place.key.clone(),
            certificate,
            refused: place.is_refused,
            is_eligible: is_news && is_admitted,
            visibility: place.visibility,
        });
        is_news && !is_admitted
    }

    /// Notes whether the place can be given the record's pair.
    fn judge(
        &mut self,
        shared: &Shared,
        target: &Target,
        want: &Want,
        place: &Place,
        pairs: &impl Deref<Target = Pairs<'a>>,
    ) {
        let is_to_be_linked = want.delivery == Delivery::External && !health::is_read_from_secret(target, want);
        let is_written = place.key != target.key || want.delivery == Delivery::Inline || is_to_be_linked;
        // Setting `externalCertificate` replaces the Route's inline pair, but the new key stays in the Secret.
        let place = &Place {
            visibility: if is_to_be_linked { KeyVisibility::Secret } else { place.visibility },
            ..place.clone()
        };
        let Some(current) = self.record.current.as_ref().filter(|_| is_written) else { return };
        if shared.rejections.has(&target.key, &current.certificate.fingerprint) {
            self.is_rejected = true;
            self.is_rejected_for_another |= pairs.served().any(|it| it.fingerprint != current.certificate.fingerprint);
        }
        if current.is_made_by_us() || place.certificate.as_ref().is_some_and(|held| self.is_current(held)) {
            return;
        }
        match replacement::decide(&pairs.replacement((&self.record, current), (target, want), place), self.now) {
            Verdict::NeedsOrder => self.is_unshareable = true,
            Verdict::Keep(until) => self.next_verdict = self.next_verdict.into_iter().chain(until).min(),
            Verdict::Write { .. } | Verdict::NeedsChain(_) | Verdict::Untrusted(_) => {}
        }
    }

    /// When to order again, if the record's pair is at fault. If the first certificate that the names have is refused,
    /// that shows a wrong setting, which another order would not cure.
    pub(super) fn reorder_at(&self) -> Option<Time> {
        let current = self.record.current.as_ref()?;
        let is_renewal = !self.record.replaced.is_empty() || self.is_rejected_for_another;
        let cure = if current.account.is_some() { self.cache.config.backoff_initial } else { Duration::ZERO };
        (self.is_rejected && (is_renewal || current.account.is_none())).then(|| renewal::reorder_at(current, cure))
    }

    /// From when a new certificate is urgent. If the record's was refused, that is the last quarter of what the targets
    /// still hold, since in its last sixth the refused one may be written after all.
    pub(super) fn urgent_from(&self) -> Time {
        let still_held = self.found.iter().filter(|_| self.is_rejected).map(|found| &found.certificate);
        still_held.map(|it| it.not_after - it.lifetime() / 4).fold(fallback::urgent_from(&self.record), Time::min)
    }

    fn is_current(&self, certificate: &Certificate) -> bool {
        self.record.current.as_ref().is_some_and(|current| current.certificate.fingerprint == certificate.fingerprint)
    }

    /// Whether a target may still hold the certificate with this serial number.
    pub fn may_hold(&self, serial: &str) -> bool {
        self.has_unread_secret || self.found.iter().any(|found| found.certificate.serial == serial)
    }

    pub(super) fn evidence(&self) -> Evidence<'a> {
        Evidence { cache: self.cache, namespace: &self.key.namespace }
    }

    /// The origin of the CA that the evidence says made a certificate that a target holds.
    pub(super) fn ca_of(&self, certificate: &Certificate) -> Option<&'a str> {
        let in_status = self.in_status.get(&certificate.fingerprint).map(|it| it.url_at_ca);
        self.evidence().directory_by_chain(certificate).or(in_status).map(origin)
    }

    /// Fails if nothing at all can be done for the certificate.
    pub fn check_usable(&self) -> Result<(), Diagnostic> {
        if !self.cache.records_are_readable() {
            return Err(wording::forbidden("list", "secrets", &self.cache.config.install));
        }
        if let Some(Err(why)) = self.cache.stored_record(self.key).map(|stored| &stored.content) {
            let cause = format!("Its record, Secret {}, is left alone: {why}", self.cache.record_key(self.key));
            let fix = "Run the release of route-acme that wrote it, or delete that Secret to start afresh";
            return Err(Diagnostic::new(Reason::Conflict, cause, fix));
        }
        if self.key.names.len() > MAX_NAMES {
            let cause = format!("The hosts that share its Secret come to more than the limit of {MAX_NAMES} names");
            return Err(Diagnostic::new(Reason::InvalidHost, cause, "Split the hosts among several Secrets"));
        }
        Ok(())
    }

    /// The settings that the certificate follows, which are those of its oldest target.
    pub fn settings(&self) -> Arc<Settings> {
        self.targets.first().map(|target| target.settings.clone()).unwrap_or_default()
    }

    /// The latest `renew` annotation whose time has come.
    pub fn renew_request(&self) -> Option<Time> {
        self.targets.iter().filter_map(|target| target.settings.renew).filter(|time| *time <= self.now).max()
    }

    /// The certificates that the next one would take the place of, other than the record's own.
    fn others_in_use(&self) -> impl Iterator<Item = &Certificate> {
        let found = self.found.iter().filter(|found| !found.refused).map(|found| &found.certificate);
        found.chain(&self.taken).map(|certificate| &**certificate).filter(|it| {
            let serves_a_name = self.key.names.iter().any(|name| it.names.cover_name(name));
            let is_known = self.is_current(it) || self.record.replaced.contains(&it.serial);
            serves_a_name && !it.self_signed && self.now < it.not_after && !is_known
        })
    }

    pub(super) fn replaces_production(&self) -> bool {
        let evidence = self.evidence();
        let holds_production = |record: &Record| {
            record.current.as_ref().is_some_and(|current| evidence.is_production(current, record.choice.as_deref()))
        };
        // A certificate that is refused wherever it is held serves nobody, so even a staging one may replace it.
        let mut copies = self.found.iter().filter(|found| self.is_current(&found.certificate)).peekable();
        let is_refused = copies.peek().is_some() && copies.all(|found| found.refused);
        (holds_production(&self.record) && !is_refused)
            || self.others_in_use().any(|other| match evidence.record_holding(other) {
                Some(record) => holds_production(record),
                None => self.ca_of(other).is_none_or(|ca| evidence.is_production_ca(ca, None)),
            })
    }

    pub fn choose_issuer(&self) -> Result<Chosen, Diagnostic> {
        self.choose_issuer_if(self.replaces_production())
    }

    pub(super) fn choose_issuer_if(&self, replaces_production: bool) -> Result<Chosen, Diagnostic> {
        let settings = self.settings();
        // A change of hosts makes a new record, and is no reason to change the issuer.
        let inherited = || {
            self.others_in_use()
                .find_map(|other| self.evidence().record_holding(other).filter(|it| it.choice.is_some()))
        };
        // A certificate belongs to an issuer only once that issuer has made it.
        let own = Some(&self.record).filter(|record| record.current.is_some() && record.choice.is_some());
        let chooser = own.or_else(inherited);
        let current = self.record.current.as_ref().or_else(|| chooser?.current.as_ref());
        // openshift-acme's status tells which CA it asked last, even where that order brought no certificate.
        let asked_last = || self.targets.iter().find_map(|target| target.status.predecessors_order());
        let labels = self.cache.namespace_labels(&self.key.namespace);
        let preference = Preference {
            named: settings.issuer.as_deref(),
            remembered: chooser
                .and_then(|record| record.choice.as_deref())
                .filter(|choice| !(self.cache.config.shared_issuers_only && choice.rank.tenant_owned)),
            came_from: current.and_then(|current| {
                let by_fallback = current.fallback.as_ref().map(|fallback| &*fallback.instead_of);
                by_fallback.or(evidence::ca_of(current)).or(current.order_url.as_deref()).or_else(asked_last)
            }),
            is_bought: current.is_some_and(|current| !current.belongs_to_its_issuer()),
            ordering_at: self.record.order.as_ref().map(|order| &order.issuer),
            has_solver: Some(&|issuer| {
                solver::choose_all(issuer, self.key, labels.as_ref(), |name| self.reach(name)).1.is_empty()
            }),
            replaces_production,
        };
        let in_use = self.cache.index.shared_choices.keys().map(|choice| &**choice);
        issuer::choose(&self.cache.issuers_for(&self.key.namespace), &preference, in_use).map_err(|problem| {
            if self.cache.config.shared_issuers_only { wording::only_shared_issuers(problem) } else { problem }
        })
    }

    pub fn request(&self) -> Result<Request, Diagnostic> {
        // Fail if the oldest target is faulty: its settings are unknown, and another target's could mean another CA.
        if let Some((oldest, fault)) = self.targets.first().and_then(|oldest| Some((oldest, oldest.fault.as_ref()?))) {
            return Err(fault.within(&format!("It shares its certificate with the older {}", oldest.key.name)));
        }
        let mut chosen = self.choose_issuer()?;
        if self.record.fallback.is_some() {
            chosen.fallback =
                fallback::in_use(&self.cache.issuers_for(&self.key.namespace), &chosen.issuer, &self.record).cloned();
        }
        let mut request = Request::new(chosen, &self.settings(), &self.record, self.cache.config.default_key)?;
        if request.issuer.staging && self.is_for_cluster() {
            return Err(wording::staging_for_cluster(&request.issuer.key.to_string()));
        }
        let is_routed = |name: &String| self.targets.iter().any(|target| target.routing(name).is_some());
        if self.targets.iter().any(|target| target.extras.is_some()) {
            request.maybe_unrouted = self.key.names.iter().filter(|name| !is_routed(name)).cloned().collect();
        }
        Ok(request)
    }

    pub(super) fn is_for_cluster(&self) -> bool {
        self.targets.iter().flat_map(|target| &target.wants).any(|want| want.delivery.is_for_cluster())
    }

    /// The pause that holds the order back. There is one only if every orderable target is paused.
    pub fn pause(&self, issuer: Option<&ObjectKey>) -> Option<Pause> {
        self.orderable.iter().map(|target| self.cache.schedules(target, issuer).pause(self.now)).min().flatten()
    }

    pub fn renew_window(&self) -> Option<RenewWindow> {
        self.cache.schedules_for(self.targets.first()?, self.key).renew_window()
    }

    /// The first reason to order. `request` is None while no issuer can be used.
    pub fn need(&self, request: Option<&Request>) -> Option<Need> {
        self.needs(request).first().copied()
    }

    pub(super) fn needs(&self, request: Option<&Request>) -> Vec<Need> {
        let current = self.record.current.as_ref();
        let signals = RenewalSignals {
            renew_request: self.renew_request(),
            refused: self.found.iter().any(|found| found.refused && self.is_current(&found.certificate)),
            rejected: self.reorder_at().is_some_and(|time| time <= self.now),
            unshareable: self.is_unshareable,
            revoked: current.is_some_and(|current| {
                // The record of an earlier release does not know its key, but a target's copy does.
                let copies = self.found.iter().map(|found| &found.certificate).filter(|held| self.is_current(held));
                copies.chain([&current.certificate]).any(|it| self.cache.is_revoked(&self.key.namespace, it))
            }),
            renew_window: self.renew_window(),
        };
        renewal::needs(self.key, &self.record, &self.settings(), &signals, request, self.now)
    }

    /// What the gates are asked about.
    pub fn candidate<'s>(&'s self, need: Need, request: &'s Request, account: &str, shared: &Shared) -> Candidate<'s> {
        let rationed = request.issuer.is_shared() && !gates::is_renewal(&self.record, need);
        Candidate {
            key: self.key,
            record: &self.record,
            need,
            renews_at_same_ca: self.renews_at(request.issuer.directory()),
            leaves_ca: self.leaves_ca(request),
            asks_the_same: self.record.backoff.as_ref().is_some_and(|backoff| {
                request.digest().matches(&backoff.request) && backoff.account.as_ref().is_none_or(|it| it == account)
            }),
            renew_request: self.renew_request(),
            next_for_namespace: rationed.then(|| shared.namespace_orders.next_order(&self.key.namespace)),
            next_new_certificate: self.next_new_certificate(&request.issuer, shared),
            renew_window: self
                .renew_window()
                .filter(|_| self.needs(Some(request)).into_iter().all(Need::waits_for_window)),
        }
    }

    /// When the namespace's weekly quota has room, and that quota, if an order at this issuer counts against it.
    pub(super) fn next_new_certificate(&self, issuer: &Issuer, shared: &Shared) -> Option<(Time, usize)> {
        let is_ours = self.record.current.as_ref().is_some_and(Current::is_from_shared_issuer);
        let counts = issuer.is_shared() && !is_ours && !self.renews_at(issuer.directory());
        counts.then(|| rate_limits::next_new_certificate(self.cache, &shared.name_locks, self.key, self.now))?
    }

    /// Whether the record's certificate is known to be from another CA than this request goes to.
    pub fn leaves_ca(&self, request: &Request) -> bool {
        self.is_not_from(request.issuer.directory())
    }

    /// Whether the CA with this directory would count the next order as a renewal.
    pub fn renews_at(&self, directory: Option<&str>) -> bool {
        self.record.current.as_ref().is_some_and(|current| current.certificate.names == self.key.names)
            && !self.is_not_from(directory)
    }

    fn is_not_from(&self, directory: Option<&str>) -> bool {
        self.record.current.as_ref().zip(directory).is_some_and(|(current, directory)| {
            current.directory.as_deref().is_some_and(|own| own != directory)
                || current
                    .provenance
                    .as_ref()
                    .is_some_and(|provenance| adoption::is_from_elsewhere(provenance, directory))
        })
    }

    /// An issuer for the CA that the current certificate came from.
    pub fn issuer_of_current(&self) -> Result<Arc<Issuer>, Diagnostic> {
        match self.record.current.as_ref().and_then(|current| current.directory.as_deref()) {
            Some(directory) => self.issuer_for(directory, |_| false),
            None => Ok(self.request()?.issuer),
        }
    }

    /// An issuer with this directory: a preferred one, or else the record's own, or else any.
    pub fn issuer_for(
        &self,
        directory: &str,
        is_preferred: impl Fn(&Issuer) -> bool,
    ) -> Result<Arc<Issuer>, Diagnostic> {
        let remembered = self.record.choice.as_ref().and_then(|choice| self.cache.issuer(&choice.issuer));
        let issuers = remembered.into_iter().chain(self.cache.issuers_for(&self.key.namespace));
        let best =
            issuers.filter(|issuer| issuer.directory() == Some(directory)).min_by_key(|issuer| !is_preferred(issuer));
        let cause = "No issuer is left for the CA that issued the certificate";
        best.cloned().ok_or_else(|| Diagnostic::new(Reason::NoIssuer, cause, "Create it again"))
    }

    /// Whether the user's settings have sent the certificate to this CA, from another that made the last one.
    pub(super) fn has_moved_to(&self, directory: Option<&str>) -> bool {
        let of_other_names =
            || self.others_in_use().find_map(|it| self.evidence().record_holding(it)?.current.as_ref());
        let is_named = self.settings().issuer.is_some();
        match self.record.current.as_ref().or_else(of_other_names) {
            Some(last) if last.belongs_to_its_issuer() && last.fallback.is_none() => {
                last.directory.as_deref() != directory || (last.moved && self.is_rejected)
            }
            _ => is_named,
        }
    }

    /// Makes this the record's certificate. The replaced serial numbers are remembered, so that they are not adopted
    /// again: a CA's backdating can make an old certificate look newer.
    pub fn replace_current(&mut self, current: Current) {
        let new = &current.certificate;
        let held = self.record.current.as_ref().map(|old| &old.certificate);
        let found = self.found.iter().map(|found| &found.certificate);
        let seemingly_newer = found.filter(|found| found.not_before >= new.not_before);
        let replaced = held.into_iter().chain(seemingly_newer).filter(|old| old.serial != new.serial).map(|old| {
            let has_order = self.in_status.get(&old.fingerprint).is_some_and(|it| it.order_url.is_some());
            (old.serial.clone(), has_order || self.evidence().was_ordered(&self.record, old))
        });
        let most = REPLACED_KEPT.max(self.found.len() + 1);
        for (serial, is_ours) in replaced.collect::<Vec<_>>() {
            self.record.replaced.remember(&serial, most);
            if !is_ours {
                self.record.foreign.remember(&serial, most);
            }
        }
        let superseded =
            self.record.current.as_ref().filter(|old| old.certificate.serial != new.serial).and_then(|old| {
                let Certificate { serial, not_after, key_id, .. } = &*old.certificate;
                let (directory, account) = old.directory.clone().zip(old.account.clone())?;
                let kept = Superseded {
                    serial: (**serial).into(),
                    not_after: *not_after,
                    key_id: *key_id,
                    directory,
                    account,
                };
                self.record.revocation_of(serial).is_none().then_some(kept)
            });
        superseded.into_iter().for_each(|old| push_recent(&mut self.record.superseded, old, SUPERSEDED_KEPT));
        self.record.superseded.retain(|old| self.now < old.not_after);
        // The oldest issuer's UID is the same for the whole install, and differs from every other install's.
        let oldest = self.cache.issuers().min_by_key(|issuer| (issuer.rank.tenant_owned, issuer.rank.created));
        let wave = oldest.map(|issuer| (spread(&issuer.preconditions.uid) * 3600.) as u16);
        (self.record.current, self.record.fallback) = (Some(Current { wave, ..current }), None);
    }

    /// Starts to store the working copy.
    pub fn write_record(&self, ctx: &mut Context<'_>, keys: KeyChange) -> Wait {
        let (key, preconditions) = (self.cache.record_key(self.key), self.preconditions.clone());
        let record = Box::new(self.record.clone());
        ctx.start_on_cluster(Operation::Write, ClusterEffect::WriteRecord { key, preconditions, record, keys })
    }
}

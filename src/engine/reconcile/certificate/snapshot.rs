//! A certificate's targets and record, gathered for one reconcile.

use std::sync::Arc;

use crate::engine::cache::Cache;
use crate::engine::policy::adoption::{self, Found};
use crate::engine::policy::issuer::{self, Chosen, Preference};
use crate::engine::policy::renewal::{self, Need};
use crate::engine::policy::request::Request;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::Shared;
use crate::engine::wait::Wait;
use crate::model::{
    Admission, CertificateKey, ClusterEffect, Current, Delivery, ExposerKind, Issuer, KeyChange, MAX_NAMES,
    Preconditions, Problem, Reason, Record, SecretLookup, Settings, Stored, Target, Time, Want, wording,
};

const REPLACED_KEPT: usize = 8;

pub struct Snapshot<'a> {
    pub cache: &'a Cache,
    pub key: &'a CertificateKey,
    /// Those that this installation serves, the oldest first.
    pub targets: Vec<&'a Arc<Target>>,
    /// Those for which a certificate can be ordered.
    pub orderable: Vec<&'a Arc<Target>>,
    found: Vec<Found>,
    /// A working copy, which `write_record` stores. Empty if there is none yet.
    pub record: Record,
    pub preconditions: Option<Preconditions>,
}

impl<'a> Snapshot<'a> {
    pub fn take(cache: &'a Cache, shared: &Shared, key: &'a CertificateKey) -> Self {
        let targets: Vec<_> = shared.installations.ours(cache, cache.index.targets_of(key)).collect();
        let empty = || Record { namespace: key.namespace.clone(), names: key.names.clone(), ..Record::default() };
        let mut snapshot = Self {
            cache,
            key,
            targets: targets.clone(),
            orderable: Vec::new(),
            found: Vec::new(),
            record: cache.record(key).cloned().unwrap_or_else(empty),
            preconditions: cache.stored_record(key).map(|stored| stored.preconditions.clone()),
        };
        for target in targets {
            let mut deliverable = false;
            for (want, _) in cache.wants_of(target).filter(|(_, wanted)| *wanted == key) {
                deliverable |= snapshot.add_want(shared, target, want);
            }
            let admitted = matches!(target.admission, Admission::Admitted(_)) || target.admission.refused_for_tls();
            if deliverable && admitted && target.fault.is_none() {
                snapshot.orderable.push(target);
            }
        }
        snapshot
    }

    /// Notes what the target holds, and returns whether a certificate could be delivered to it.
    fn add_want(&mut self, shared: &Shared, target: &Target, want: &Want) -> bool {
        let inline = target.tls.certificate.clone();
        self.found.extend(inline.map(|certificate| Found { place: target.key.clone(), certificate }));
        let Some(key) = &want.secret else { return true };
        let writable = match shared.secrets.lookup(self.cache, key) {
            // That is no reason to give up an order.
            SecretLookup::Unread => self.record.order.is_some(),
            SecretLookup::Missing => true,
            SecretLookup::Found(secret) if adoption::why_foreign(&secret, target, want).is_some() => false,
            SecretLookup::Found(secret) => {
                self.found
                    .extend(secret.certificate.clone().map(|certificate| Found { place: key.clone(), certificate }));
                true
            }
        };
        writable || want.delivery == Delivery::Inline
    }

    /// Fails if nothing at all can be done for the certificate.
    pub fn check_usable(&self) -> Result<(), Problem> {
        if !self.cache.records_are_readable() {
            return Err(wording::forbidden("list", "secrets", &self.cache.config.install));
        }
        if let Some(Err(why)) = self.cache.stored_record(self.key).map(|stored| &stored.content) {
            let cause = format!("Its record, Secret {}, is left alone: {why}", self.cache.record_key(self.key));
            let fix = "Run the release of route-acme that wrote it, or delete that Secret to start afresh";
            return Err(Problem::new(Reason::Conflict, cause, fix));
        }
        if self.key.names.len() > MAX_NAMES {
            let cause = format!("The hosts that share its Secret come to more than the limit of {MAX_NAMES} names");
            return Err(Problem::new(Reason::InvalidHost, cause, "Split the hosts among several Secrets"));
        }
        Ok(())
    }

    /// Where targets disagree, the oldest decides.
    pub fn settings(&self) -> Arc<Settings> {
        self.targets.first().map(|target| target.settings.clone()).unwrap_or_default()
    }

    /// The target that owns the certificate's exposers, and their kind.
    pub fn exposer_owner(&self) -> Option<(&'a Target, ExposerKind)> {
        let owner = self.orderable.first()?;
        Some((owner, self.cache.exposer_kind_for(owner)?))
    }

    /// The latest `renew` annotation whose time has come.
    pub fn renew_request(&self, now: Time) -> Option<Time> {
        self.targets.iter().filter_map(|target| target.settings.renew).filter(|time| *time <= now).max()
    }

    fn order_url_in_status(&self) -> Option<&'a str> {
        self.targets.iter().find_map(|target| target.status.order_url.as_deref())
    }

    pub fn choose_issuer(&self) -> Result<Chosen, Problem> {
        let settings = self.settings();
        let preference = Preference {
            named: settings.issuer.as_deref(),
            remembered: self.record.choice.as_deref(),
            // It matters only for a certificate that we are about to adopt.
            order_url: self.order_url_in_status().filter(|_| self.record.current.is_some()),
        };
        issuer::choose(
            &self.cache.issuers_for(&self.key.namespace),
            &preference,
            self.cache.index.shared_choices.keys(),
        )
    }

    pub fn request(&self) -> Result<Request, Problem> {
        // The oldest target's settings are unknown then, and going by another's could mean another CA.
        if let Some((oldest, fault)) = self.targets.first().and_then(|oldest| Some((oldest, oldest.fault.as_ref()?))) {
            return Err(fault.within(&format!("It shares its certificate with the older {}", oldest.key.name)));
        }
        Request::new(self.choose_issuer()?, &self.settings(), &self.record, self.cache.config.default_key)
    }

    /// `request` is None while no issuer can be used.
    pub fn need(&self, request: Option<&Request>, now: Time) -> Option<Need> {
        renewal::need(self.key, &self.record, &self.settings(), self.renew_request(now), request, now)
    }

    /// An issuer for the CA that the current certificate came from.
    pub fn issuer_of_current(&self) -> Result<Arc<Issuer>, Problem> {
        let Some(directory) = self.record.current.as_ref().and_then(|current| current.directory.as_deref()) else {
            return Ok(self.request()?.issuer);
        };
        let remembered = self.record.choice.as_ref().and_then(|choice| self.cache.issuer(&choice.issuer));
        let mut issuers = remembered.into_iter().chain(self.cache.issuers_for(&self.key.namespace));
        issuers.find(|issuer| issuer.directory() == Some(directory)).cloned().ok_or_else(|| {
            Problem::new(
                Reason::NoIssuer,
                "No issuer is left for the CA that issued the certificate",
                "Create it again",
            )
        })
    }

    /// Puts the best certificate that a target holds into the working copy, if it is better than the record's.
    pub fn adopt(&mut self, now: Time) -> Option<Found> {
        let found = adoption::choose(&self.record, &self.found, now)?.clone();
        let (certificate, order_url) = (found.certificate.clone(), self.order_url_in_status().map(str::to_owned));
        self.replace_current(Current { certificate, obtained: now, order_url, ..Current::default() });
        // It counts as what is asked for now, so that adopting it orders nothing.
        if let Ok(request) = self.request()
            && let Some(current) = &mut self.record.current
        {
            (current.directory, current.profile) = (request.issuer.directory().map(Into::into), request.profile);
            self.record.choice = request.choice;
        }
        // An old `renew` annotation has been served.
        self.record.last_attempt = now;
        Some(found)
    }

    /// What it replaces is remembered, since a CA's backdating can make an old certificate look newer.
    pub fn replace_current(&mut self, current: Current) {
        let new = &current.certificate;
        let held = self.record.current.take().map(|old| old.certificate);
        let seemingly_newer =
            self.found.iter().map(|found| &found.certificate).filter(|found| found.not_before >= new.not_before);
        for old in held.iter().chain(seemingly_newer).filter(|old| old.serial != new.serial) {
            self.record.replaced.remember(&old.serial, REPLACED_KEPT.max(self.found.len() + 1));
        }
        self.record.current = Some(current);
    }

    pub fn stored(&self) -> Option<Stored> {
        let fingerprint = self.record.current.as_ref()?.certificate.fingerprint.clone();
        Some(Stored {
            record: self.cache.record_key(self.key),
            preconditions: self.preconditions.clone()?,
            fingerprint,
        })
    }

    /// Starts to store the working copy.
    pub fn write_record(&self, ctx: &mut Context<'_>, keys: KeyChange) -> Wait {
        let (key, preconditions) = (self.cache.record_key(self.key), self.preconditions.clone());
        let record = Box::new(self.record.clone());
        ctx.start_on_cluster(Operation::Write, ClusterEffect::WriteRecord { key, preconditions, record, keys })
    }
}

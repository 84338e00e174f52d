//! The pairs that a certificate's targets hold, gathered for `policy::replacement`.

use std::sync::Arc;

use super::evidence::{self, Evidence};
use crate::engine::cache::Cache;
use crate::engine::policy::replacement::{HeldPair, NewPair, Replacement};
use crate::engine::policy::{adoption, health};
use crate::engine::shared::Shared;
use crate::model::{
    Certificate, CertificateKey, Current, Delivery, KeyVisibility, Kind, ObjectKey, Record, Target, Time, TlsSecret,
    Want,
};

/// A Route's `spec.tls` or a Secret, with what it holds.
#[derive(Clone)]
pub struct Place {
    /// The object that has the pair.
    pub key: ObjectKey,
    pub certificate: Option<Arc<Certificate>>,
    /// Whether a write destroys a key.
    pub loses_key: bool,
    /// Whether a router refuses the target that serves the pair.
    pub is_refused: bool,
    /// Whether `replace` or a ReferenceGrant says to overwrite it.
    pub is_given_up: bool,
    /// How widely readable a key is once it is written here.
    pub visibility: KeyVisibility,
}

impl Place {
    pub fn inline(target: &Target) -> Self {
        Self {
            key: target.key.clone(),
            certificate: target.tls.certificate.clone(),
            loses_key: target.tls.has_key,
            is_refused: target.admission.refused_for_tls(),
            is_given_up: false,
            visibility: KeyVisibility::Route,
        }
    }

    /// `secret` is None if it does not exist.
    pub fn secret(
        target: &Target,
        want: &Want,
        key: &ObjectKey,
        secret: Option<&TlsSecret>,
        is_given_up: bool,
    ) -> Self {
        Self {
            key: key.clone(),
            certificate: secret.and_then(|secret| secret.certificate.clone()),
            loses_key: secret.is_some_and(|secret| secret.has_key),
            is_refused: target.admission.refused_for_tls() && health::is_read_from_secret(target, want),
            is_given_up,
            visibility: match want.delivery {
                Delivery::GrantedSecret => KeyVisibility::OtherNamespace,
                _ if target.key.kind == Kind::INGRESS => KeyVisibility::IngressSecret,
                _ => KeyVisibility::Secret,
            },
        }
    }
}

pub struct Pairs<'a> {
    cache: &'a Cache,
    key: &'a CertificateKey,
    /// Each place that holds a sound pair, with its target and whether clients get that pair.
    held: Vec<(&'a Target, Place, bool)>,
    are_all_inline: bool,
    now: Time,
}

impl<'a> Pairs<'a> {
    pub fn of(cache: &'a Cache, shared: &Shared, key: &'a CertificateKey, now: Time) -> Self {
        let mut pairs = Self { cache, key, held: Vec::new(), are_all_inline: true, now };
        for target in shared.installations.ours(cache, cache.index.targets_of(key)) {
            for (want, _) in cache.wants_of(target).filter(|(_, wanted)| *wanted == key) {
                let from_secret = health::is_read_from_secret(target, want);
                let in_secret = want.secret.as_ref().map(|name| {
                    let secret = shared.secrets.lookup(cache, name).found();
                    (Place::secret(target, want, name, secret.as_deref(), false), from_secret)
                });
                for (place, is_read) in in_secret.into_iter().chain([(Place::inline(target), !from_secret)]) {
                    pairs.held.extend(place.certificate.is_some().then_some((&**target, place, is_read)));
                }
                pairs.are_all_inline &= want.delivery == Delivery::Inline;
            }
        }
        pairs
    }

    fn working<'p>(&self, place: &'p Place) -> Option<&'p Certificate> {
        place.certificate.as_deref().filter(|held| {
            !place.is_refused
                && !held.self_signed
                && self.now < held.not_after
                && self.key.names.iter().any(|name| held.names.cover_name(name))
                && !self.cache.is_revoked(&self.key.namespace, held)
        })
    }

    /// The places that clients get pairs from for other objects than the one that has `place`, with those objects.
    fn read_beside(&self, target: &Target, place: &ObjectKey) -> impl Iterator<Item = (&Target, &Place)> {
        let beside = self.held.iter().filter(move |(other, held, is_read)| {
            *is_read && other.key != target.key && held.key != *place && other.admission.has_host()
        });
        beside.map(|(other, held, _)| (*other, held))
    }

    fn served_beside(&self, target: &Target, place: &ObjectKey) -> impl Iterator<Item = &Certificate> {
        self.read_beside(target, place).filter_map(|(_, held)| self.working(held))
    }

    /// The place whose working pair a router gives the host now, and may swap for one that is written to `place`.
    pub fn sharing_the_host(&self, target: &Target, place: &ObjectKey) -> Option<&Place> {
        let is_routed = |target: &Target| [Kind::ROUTE, Kind::INGRESS].contains(&target.key.kind);
        let mut others = self.read_beside(target, place).filter(|(other, _)| is_routed(target) && is_routed(other));
        others.find_map(|(_, held)| self.working(held).map(|_| held))
    }

    /// Whether another target serves the record's pair, or an earlier one of ours.
    pub fn is_record_served_beside(&self, record: &Record, target: &Target, place: &ObjectKey) -> bool {
        let is_current = |held: &Certificate| {
            record.current.as_ref().is_some_and(|it| it.certificate.fingerprint == held.fingerprint)
        };
        self.served_beside(target, place).any(|held| is_current(held) || record.has_ordered(&held.serial))
    }

    /// The working certificates that the targets give clients.
    pub fn served(&self) -> impl Iterator<Item = &Certificate> {
        self.held.iter().filter(|(.., is_read)| *is_read).filter_map(|(_, place, _)| self.working(place))
    }

    /// Whether the target names an issuer, and the certificate is from that issuer's CA.
    fn names_ca_of(&self, target: &Target, current: &Current) -> bool {
        let named = target.settings.issuer.as_deref().and_then(|name| {
            self.cache.issuers_for(&self.key.namespace).into_iter().find(|issuer| *issuer.key.name == *name)
        });
        named.and_then(|issuer| issuer.directory()).is_some_and(|it| current.directory.as_deref() == Some(it))
    }

    /// Gathers the facts about writing the record's pair to one of the target's places. No chain is verified yet.
    pub fn replacement<'p>(
        &'p self,
        (record, current): (&Record, &'p Current),
        (target, want): (&Target, &Want),
        place: &'p Place,
    ) -> Replacement<'p> {
        let is_new = |held: &Certificate| held.fingerprint == current.certificate.fingerprint;
        let holders = || self.held.iter().filter(|(_, held, _)| held.certificate.as_deref().is_some_and(is_new));
        // Guess where the key was found, for records of earlier releases, which did not note that.
        let likely = if self.are_all_inline { KeyVisibility::Route } else { KeyVisibility::Secret };
        let in_namespace = holders().map(|(_, held, _)| held.visibility).filter(|it| *it <= KeyVisibility::Route);
        // A key that has been moved out of a sibling, into its `externalCertificate`, is not to be shown again.
        let is_put_away =
            holders().any(|(holder, _, is_read)| *is_read && holder.key != target.key && holder.tls.external.is_some());
        let found_in = if is_put_away { KeyVisibility::Secret } else { current.found_in.unwrap_or(likely) };
        let new = NewPair {
            current,
            visibility: (!current.is_made_by_us()).then(|| in_namespace.fold(found_in, KeyVisibility::max)),
            is_targets_own: holders().any(|(holder, _, is_read)| holder.key == target.key && *is_read),
            is_served_by_sibling: self.is_record_served_beside(record, target, &place.key),
            is_contested: self.served_beside(target, &place.key).any(|held| !is_new(held)),
            chain: None,
        };
        let evidence = Evidence { cache: self.cache, namespace: &record.namespace };
        let is_ours = |held: &Certificate| {
            evidence.was_ordered(record, held)
                || (evidence::order_url(target, held).is_some() && !record.knows_as_foreign(&held.serial))
        };
        // No client gets what is in a Secret that the target has yet to be pointed at, unless we are about to do that.
        let is_unlinked = place.key != target.key
            && want.secret.as_ref() == Some(&place.key)
            && want.delivery != Delivery::Inline
            && !health::is_read_from_secret(target, want);
        let working = self.working(place).filter(|held| !is_unlinked || record.has_ordered(&held.serial));
        let held = HeldPair {
            working,
            serves_all_names: !is_unlinked && working.is_some_and(|held| held.names.cover(&self.key.names)),
            is_foreign: !place.certificate.as_deref().is_some_and(is_ours),
            loses_key: place.loses_key,
            is_newer: working.is_some_and(|held| adoption::is_adoptable(record, held, self.now)),
            is_given_up: place.is_given_up,
            chain: None,
        };
        // A target that has a pair, or had this one before it was wiped, vies for the host already.
        let is_first_there = !new.is_served_by_sibling
            && self.held.iter().all(|(holder, ..)| holder.key != target.key)
            && target.status.serial.as_deref() != Some(&current.certificate.serial);
        let beside = self.sharing_the_host(target, &place.key).filter(|_| is_first_there).map(|other| HeldPair {
            working: self.working(other),
            is_foreign: !other.certificate.as_deref().is_some_and(is_ours),
            ..held
        });
        Replacement {
            new,
            held,
            beside,
            visibility: place.visibility,
            is_for_cluster: want.delivery.is_for_cluster(),
            names_its_ca: self.names_ca_of(target, current),
        }
    }
}

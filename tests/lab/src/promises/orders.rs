//! Orders are recorded first and take turns, and no certificate is issued without need.

use std::collections::{BTreeMap, BTreeSet};

use super::excuses::{Finalized, Issuances};
use super::pairs::Pairs;
use super::targets::Targets;
use super::{Checked, Fact, ObjectId, Promise, Record, Target};
use crate::promises::Requests;

#[derive(Clone, Debug, Default)]
pub(super) struct Orders {
    orders: BTreeMap<String, Order>,
    records: BTreeMap<ObjectId, Record>,
    certificates: BTreeMap<CertificateId, Certificate>,
    /// The serial numbers of the certificates that a CA wants renewed early.
    advised: BTreeSet<String>,
}

/// A namespace and its names.
type CertificateId = (String, BTreeSet<String>);

#[derive(Clone, Debug, Default)]
struct Order {
    account: String,
    names: Vec<String>,
    authorizations: Vec<String>,
    /// The record that last held this order, as it was then.
    recorded: Option<(ObjectId, Record)>,
    /// What was wrong with the record's certificate while it held this order.
    fault: Option<&'static str>,
    validating: bool,
    finalized: bool,
}

#[derive(Clone, Debug, Default)]
struct Certificate {
    last_order: Option<String>,
    issuances: Issuances,
}

fn certificate_id(namespace: &str, names: &[String]) -> CertificateId {
    (namespace.into(), names.iter().cloned().collect())
}

impl Orders {
    pub fn observe(&mut self, now: i64, fact: &Fact, targets: &Targets, pairs: &Pairs) -> Checked {
        match fact {
            Fact::OrderPlaced { url, account, names, authorizations } => {
                let order = self.orders.entry(url.clone()).or_default();
                order.account.clone_from(account);
                order.names.clone_from(names);
                order.authorizations.clone_from(authorizations);
            }
            Fact::RecordWritten { by, id, record } => {
                if !by.is_controller() {
                    self.issuances_of(record).note_loss(now);
                }
                let fault = self.fault_of(record, targets, pairs);
                if let Some(order) = record.order.as_ref().and_then(|url| self.orders.get_mut(url)) {
                    order.fault = order.fault.or(fault);
                }
                return self.record(now, id, record);
            }
            Fact::ValidationRequested { authorization } => return self.validate(authorization),
            Fact::Finalized { order, lifetime } => return self.finalize(now, order, *lifetime, targets, pairs),
            Fact::TargetWritten { by, id, target } if !by.is_controller() => {
                self.note_edit(now, id, Some(target), targets)
            }
            Fact::Deleted { by, id } => {
                self.note_edit(now, id, None, targets);
                // The controller may drop only a record that nothing wants.
                let is_lost = |record: &Record| !by.is_controller() || targets_of(targets, record).next().is_none();
                if let Some(record) = self.records.remove(id).filter(is_lost) {
                    self.issuances_of(&record).note_loss(now);
                }
            }
            Fact::Asked { id, requests } => {
                self.issuances_in(None).for_each(|(_, issuances)| note_request(issuances, now, id, requests))
            }
            Fact::RenewalAdvised { serial } => _ = self.advised.insert(serial.clone()),
            Fact::IssuerEdited { namespace } => {
                self.issuances_in(namespace.as_deref()).for_each(|(_, issuances)| issuances.note_interruption(now))
            }
            Fact::NamespaceMadeAgain { namespace } => {
                self.issuances_in(Some(namespace)).for_each(|(_, issuances)| issuances.note_loss(now))
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the namespace has ordered `name`, and all its latest orders for it are finalized.
    pub fn is_done(&self, namespace: &str, name: &str) -> bool {
        let mut latest = self
            .certificates
            .iter()
            .filter(|((owner, names), _)| owner == namespace && names.contains(name))
            .filter_map(|(_, certificate)| certificate.last_order.as_ref())
            .peekable();
        latest.peek().is_some() && latest.all(|url| self.orders[url].finalized)
    }

    fn issuances_of(&mut self, record: &Record) -> &mut Issuances {
        &mut self.certificates.entry(certificate_id(&record.namespace, &record.names)).or_default().issuances
    }

    /// With their names: those of one namespace, or all.
    fn issuances_in(&mut self, namespace: Option<&str>) -> impl Iterator<Item = (&BTreeSet<String>, &mut Issuances)> {
        let from = (namespace.unwrap_or_default().to_owned(), BTreeSet::new())..;
        let inside = self.certificates.range_mut(from);
        inside
            .take_while(move |((owner, _), _)| namespace.is_none_or(|only| only == owner))
            .map(|((_, names), certificate)| (names, &mut certificate.issuances))
    }

    /// A user may ask for a renewal, or walk away from a certificate that is on its way.
    fn note_edit(&mut self, now: i64, id: &ObjectId, after: Option<&Target>, targets: &Targets) {
        let (before, after) = (targets.get(id).filter(|target| target.managed), after.filter(|target| target.managed));
        let wish = |target: &Target| (target.hosts.clone(), target.settings.clone());
        let is_changed = before.map(wish) != after.map(wish);
        if let Some(after) = after {
            self.certificates.entry(certificate_id(&id.namespace, &after.hosts)).or_default();
        }
        for (names, issuances) in self.issuances_in(Some(&id.namespace)) {
            let shares_a_name = |target: &&Target| names.iter().any(|name| target.hosts.contains(name));
            if is_changed && before.iter().chain(&after).any(shares_a_name) {
                issuances.note_interruption(now);
            }
            if let Some(after) = after.filter(shares_a_name) {
                note_request(issuances, now, id, &after.requests);
            }
        }
    }

    fn record(&mut self, now: i64, id: &ObjectId, record: &Record) -> Checked {
        let before = self.records.insert(id.clone(), record.clone());
        let has_new_order = record.order.is_some() && before.is_none_or(|before| before.order != record.order);
        self.issuances_of(record).note_record(now, record, has_new_order);
        let Some(url) = &record.order else {
            return Ok(());
        };
        let holder = self.orders.get(url).and_then(|order| order.recorded.as_ref()).map(|(holder, _)| holder);
        if let Some(holder) = holder.filter(|holder| *holder != id && self.holds(holder, url)) {
            return Promise::NeverWasteful.broken(format!("both {holder} and {id} hold the order {url}"));
        }
        let certificate = self.certificates.entry(certificate_id(&record.namespace, &record.names)).or_default();
        certificate.last_order = Some(url.clone());

        let order = self.orders.entry(url.clone()).or_default();
        let Some((holder, earlier)) = order.recorded.replace((id.clone(), record.clone())) else {
            return Ok(());
        };
        if holder == *id && order.finalized && record.next_key.is_some() && record.next_key != earlier.next_key {
            return Promise::NeverWasteful.broken(format!("{id} changed the key of the finalized order {url}"));
        }
        Ok(())
    }

    fn holds(&self, record: &ObjectId, url: &str) -> bool {
        self.records.get(record).is_some_and(|record| record.order.as_deref() == Some(url))
    }

    fn is_held(&self, url: &str) -> bool {
        self.orders[url].recorded.as_ref().is_some_and(|(record, _)| self.holds(record, url))
    }

    fn validate(&mut self, authorization: &String) -> Checked {
        let recorded = self
            .orders
            .iter()
            .filter(|(_, order)| order.recorded.is_some() && order.authorizations.contains(authorization))
            .map(|(url, _)| url.clone())
            .max_by_key(|url| self.is_held(url));
        let Some(url) = recorded else {
            return Promise::NeverWasteful.broken(format!("{authorization} was validated for no recorded order"));
        };
        self.orders.entry(url.clone()).or_default().validating = true;
        self.check_turn(&url)
    }

    fn check_turn(&self, url: &str) -> Checked {
        let order = &self.orders[url];
        let competing = self.orders.iter().find(|(other_url, other)| {
            other.validating
                && !other.finalized
                && *other_url != url
                && other.account == order.account
                && other.names.iter().any(|name| order.names.contains(name))
                && self.is_held(other_url)
        });
        match competing {
            Some((competing, _)) => {
                Promise::NeverWasteful.broken(format!("{url} and {competing} are under way for one name"))
            }
            None => Ok(()),
        }
    }

    fn finalize(&mut self, now: i64, url: &str, lifetime: i64, targets: &Targets, pairs: &Pairs) -> Checked {
        let order = self.orders.entry(url.into()).or_default();
        order.finalized = true;
        let Some((_, record)) = order.recorded.clone() else {
            return Promise::NeverWasteful.broken(format!("{url} was finalized but never recorded"));
        };
        if record.next_key.is_none() {
            return Promise::NeverWasteful.broken(format!("{url} was finalized before its key was stored"));
        }

        let renews_early = targets_of(targets, &record).any(|target| target.renews_early);
        let fault = self.fault_of(&record, targets, pairs).or(self.orders[url].fault);
        let finalized = Finalized { order: url, record: &record, lifetime, renews_early, fault };
        if !self.issuances_of(&record).note_finalized(now, &finalized) {
            return Promise::NeverWasteful.broken(format!(
                "{url} is a second certificate for {:?} in {}, while the first is fresh",
                record.names, record.namespace
            ));
        }
        self.check_turn(url)
    }

    /// Why the certificate that the record holds will not do.
    fn fault_of(&self, record: &Record, targets: &Targets, pairs: &Pairs) -> Option<&'static str> {
        let current = record.current.as_ref()?;
        let (serial, names) = (&current.key_pair.serial, &current.key_pair.names);
        let in_secrets =
            targets.secrets_in(&record.namespace).filter(|pair| names.iter().any(|name| pair.covers(name)));
        let mut held = targets_of(targets, record).flat_map(|target| targets.held_by(target)).chain(in_secrets);
        [
            ("is revoked", pairs.is_revoked(serial)),
            ("is to be renewed early", self.advised.contains(serial)),
            ("was refused by a router", pairs.was_refused(serial)),
            ("is less trusted than the pair in use", !current.key_pair.trusted && held.any(|pair| pair.trusted)),
            ("was not ordered for these names", !pairs.was_ordered(serial) || *names != record.names),
        ]
        .into_iter()
        .find_map(|(fault, holds)| holds.then_some(fault))
    }
}

fn note_request(issuances: &mut Issuances, now: i64, target: &ObjectId, requests: &Requests) {
    if let Some(time) = requests.renew {
        issuances.note_request(format!("{target} asked for a renewal at {time}"), now.max(time / 1000));
    }
}

fn targets_of<'a>(targets: &'a Targets, record: &'a Record) -> impl Iterator<Item = &'a Target> {
    targets
        .managed()
        .filter(|(id, target)| {
            id.namespace == record.namespace && record.names.iter().all(|name| target.hosts.contains(name))
        })
        .map(|(_, target)| target)
}

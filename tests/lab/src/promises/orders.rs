//! Orders are recorded first and take turns, and no certificate is issued without need.

use std::collections::{BTreeMap, BTreeSet};

use super::targets::Targets;
use super::{Checked, Fact, KeyPair, ObjectId, Promise, Record, Target};

/// No schedule renews before half of the lifetime; the margin is for its spread.
const EARLIEST_RENEWAL_PERCENT: i64 = 40;

#[derive(Clone, Debug, Default)]
pub(super) struct Orders {
    orders: BTreeMap<String, Order>,
    records: BTreeMap<ObjectId, Record>,
    certificates: BTreeMap<CertificateId, Certificate>,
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
    validating: bool,
    finalized: bool,
}

#[derive(Clone, Debug, Default)]
struct Certificate {
    last_order: Option<String>,
    /// Until then, another certificate needs an excuse.
    fresh_until: Option<i64>,
    /// Whether the last order's result has reached a target or Secret.
    delivered: bool,
    excuses: u32,
    /// What the last target to ask for these names chose.
    settings: Option<String>,
}

fn certificate_id(namespace: &str, names: &[String]) -> CertificateId {
    (namespace.into(), names.iter().cloned().collect())
}

impl Orders {
    pub fn observe(&mut self, now: i64, fact: &Fact, targets: &Targets) -> Checked {
        match fact {
            Fact::OrderPlaced { url, account, names, authorizations } => {
                let order = self.orders.entry(url.clone()).or_default();
                order.account.clone_from(account);
                order.names.clone_from(names);
                order.authorizations.clone_from(authorizations);
            }
            Fact::RecordWritten { by, id, record } => {
                if !by.is_controller() {
                    self.excuse(|certificate| *certificate == certificate_id(&record.namespace, &record.names));
                }
                return self.record(id, record);
            }
            Fact::ValidationRequested { authorization } => return self.validate(authorization),
            Fact::Finalized { order, lifetime } => {
                return self.finalize(now, order, *lifetime, targets);
            }
            Fact::TargetWritten { by, id, target } if by.is_controller() => {
                let inline = |target: &Target| target.tls.as_ref().and_then(|tls| tls.inline.clone());
                if let Some(key_pair) =
                    inline(target).filter(|new| targets.get(id).and_then(inline).as_ref() != Some(new))
                {
                    self.note_delivery(&id.namespace, &key_pair);
                }
            }
            Fact::TargetWritten { id, target, .. } => self.note_wish(id, Some(target), targets),
            Fact::SecretWritten { by, id, key_pair } if by.is_controller() => {
                self.note_delivery(&id.namespace, key_pair)
            }
            Fact::Deleted { by, id } => {
                self.note_wish(id, None, targets);
                if let Some(record) = self.records.remove(id) {
                    let is_wanted = targets_of(targets, &record).next().is_some();
                    if !by.is_controller() || !is_wanted {
                        self.excuse(|certificate| *certificate == certificate_id(&record.namespace, &record.names));
                    }
                }
            }
            Fact::ReissueJustified { namespace } => {
                self.excuse(|(owner, _)| namespace.as_ref().is_none_or(|namespace| namespace == owner));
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

    fn excuse(&mut self, applies: impl Fn(&CertificateId) -> bool) {
        for (id, certificate) in &mut self.certificates {
            if applies(id) && certificate.last_order.is_some() {
                certificate.excuses += 1;
            }
        }
    }

    fn note_delivery(&mut self, namespace: &str, key_pair: &KeyPair) {
        self.certificates.entry(certificate_id(namespace, &key_pair.names)).or_default().delivered = true;
    }

    /// A user may ask for a different certificate, or walk away from one that is on its way.
    fn note_wish(&mut self, id: &ObjectId, after: Option<&Target>, targets: &Targets) {
        let (before, after) = (targets.get(id).filter(|target| target.managed), after.filter(|target| target.managed));
        if before.map(|target| (&target.hosts, &target.settings))
            == after.map(|target| (&target.hosts, &target.settings))
        {
            return;
        }
        if let Some(after) = after {
            self.certificates.entry(certificate_id(&id.namespace, &after.hosts)).or_default();
        }
        let from_namespace = (id.namespace.clone(), BTreeSet::new())..;
        let in_namespace =
            self.certificates.range_mut(from_namespace).take_while(|((owner, _), _)| *owner == id.namespace);
        for ((_, names), certificate) in in_namespace {
            let wants = |target: &&Target| names.iter().all(|name| target.hosts.contains(name));
            if let Some(after) = after.filter(wants) {
                let earlier = certificate.settings.replace(after.settings.clone());
                certificate.excuses += u32::from(earlier.is_some_and(|earlier| earlier != after.settings));
            } else if let Some(before) = before.filter(wants).filter(|_| certificate.last_order.is_some()) {
                // The settings of a target that stays may now apply to the certificate that both shared.
                let mut staying =
                    targets.managed().filter(|(other, _)| *other != id && other.namespace == id.namespace);
                let hands_over = staying.any(|(_, other)| wants(&other) && other.settings != before.settings);
                certificate.excuses += u32::from(!certificate.delivered || hands_over);
            }
        }
    }

    fn record(&mut self, id: &ObjectId, record: &Record) -> Checked {
        self.records.insert(id.clone(), record.clone());
        let Some(url) = &record.order else {
            return Ok(());
        };
        let holder = self.orders.get(url).and_then(|order| order.recorded.as_ref()).map(|(holder, _)| holder);
        if let Some(holder) = holder.filter(|holder| *holder != id && self.holds(holder, url)) {
            return Promise::NeverWasteful.broken(format!("both {holder} and {id} hold the order {url}"));
        }
        let certificate = self.certificates.entry(certificate_id(&record.namespace, &record.names)).or_default();
        if certificate.last_order.replace(url.clone()).as_ref() != Some(url) {
            certificate.delivered = false;
        }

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

    fn finalize(&mut self, now: i64, url: &str, lifetime: i64, targets: &Targets) -> Checked {
        let order = self.orders.entry(url.into()).or_default();
        order.finalized = true;
        let Some((_, record)) = order.recorded.clone() else {
            return Promise::NeverWasteful.broken(format!("{url} was finalized but never recorded"));
        };
        if record.next_key.is_none() {
            return Promise::NeverWasteful.broken(format!("{url} was finalized before its key was stored"));
        }

        let certificate = self.certificates.entry(certificate_id(&record.namespace, &record.names)).or_default();
        let fresh_until = certificate.fresh_until.replace(now + lifetime * EARLIEST_RENEWAL_PERCENT / 100);
        if fresh_until.is_some_and(|until| now < until)
            && !targets_of(targets, &record).any(|target| target.renews_early)
        {
            let Some(excuses) = certificate.excuses.checked_sub(1) else {
                return Promise::NeverWasteful.broken(format!(
                    "{url} is a second certificate for {:?} in {}, while the first is fresh",
                    record.names, record.namespace
                ));
            };
            certificate.excuses = excuses;
        }
        self.check_turn(url)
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

//! How targets, certificates, names, Secrets and exposers relate.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arcstr::ArcStr;

use crate::model::{Backoff, Certificate, CertificateKey, Choice, Exposer, ObjectKey, Record, Time, hash};

#[derive(Default)]
struct Links {
    /// The targets that want the certificate, the oldest first.
    targets: Vec<ObjectKey>,
    has_record: bool,
}

#[derive(Default)]
pub struct Index {
    certificates: BTreeMap<CertificateKey, Links>,
    /// One certificate for each of the target's wants, in order.
    wanted_by: HashMap<ObjectKey, Box<[CertificateKey]>>,
    /// The certificates that have each name. The key is the name's hash, to save memory.
    by_name: HashMap<u64, Vec<CertificateKey>>,
    secret_users: HashMap<ObjectKey, Vec<ObjectKey>>,
    /// The Secrets whose users must be linked again.
    to_relink: BTreeSet<ObjectKey>,
    /// The unmanaged objects that rely on each Secret.
    secret_readers: HashMap<ObjectKey, BTreeSet<ObjectKey>>,
    /// The Routes that OpenShift has made from each Ingress.
    generated: HashMap<ObjectKey, BTreeSet<ObjectKey>>,
    /// The exposers on each host and path, keyed by [`path_hash`].
    exposers: BTreeMap<u64, BTreeSet<ObjectKey>>,
    /// How many of the certificates that we ordered have each authority key identifier and directory.
    authorities: BTreeMap<(String, ArcStr), usize>,
    /// How many certificates each issuer has made with RSA because its CA refused ECDSA.
    rsa_needed: BTreeMap<ObjectKey, usize>,
    pub backing_off: BTreeSet<CertificateKey>,
    /// The certificates whose record holds a rate limit, sorted by account and then by when the limit ends.
    rate_limited: BTreeSet<(String, Time, CertificateKey)>,
    /// Record names, keyed by the [`holding_hash`] of their current certificate.
    /// A record is listed only if it has that certificate's first name.
    holding: BTreeSet<(u64, ArcStr)>,
    /// Record names, keyed by the hash of each serial number and key that the record has revoked or is about to.
    revoking: BTreeSet<(u64, ArcStr)>,
    pub ordering: BTreeSet<CertificateKey>,
    /// For each choice of a shared issuer, how many certificates got it by default rather than by annotation.
    pub shared_choices: BTreeMap<Arc<Choice>, usize>,
    /// Grows whenever the challenges to answer may have changed.
    pub orders_revision: u64,
}

/// A hash of an exposer's host and path. It is stored in their place, since a tenant can make them long.
pub fn path_hash(host: &str, path: &str) -> u64 {
    hash((host, path))
}

fn holding_hash(namespace: &str, certificate: &Certificate) -> u64 {
    hash((namespace, &certificate.fingerprint))
}

fn records_under(index: &BTreeSet<(u64, ArcStr)>, hash: u64) -> impl Iterator<Item = &ArcStr> {
    index.range((hash, ArcStr::new())..).take_while(move |(other, _)| *other == hash).map(|(_, name)| name)
}

/// Replaces what a record had in `set` by what it has now.
fn reindex<T: Ord>(set: &mut BTreeSet<T>, [before, after]: [Option<&Record>; 2], entries: impl Fn(&Record) -> Vec<T>) {
    before.into_iter().flat_map(&entries).for_each(|entry| _ = set.remove(&entry));
    set.extend(after.into_iter().flat_map(&entries));
}

fn set_member(set: &mut BTreeSet<CertificateKey>, key: &CertificateKey, member: bool) {
    if member {
        set.insert(key.clone());
    } else {
        set.remove(key);
    }
}

/// Moves one from the count of `before` to the count of `after`.
fn recount<K: Ord>(counts: &mut BTreeMap<K, usize>, before: Option<K>, after: Option<K>) {
    if let Some(key) = after {
        *counts.entry(key).or_default() += 1;
    }
    if let Some(key) = before
        && let Some(count) = counts.remove(&key).filter(|count| *count > 1)
    {
        counts.insert(key, count - 1);
    }
}

/// Tells when a target was created.
pub trait Age: Fn(&ObjectKey) -> Option<Time> {}
impl<F: Fn(&ObjectKey) -> Option<Time>> Age for F {}

/// Inserts the target into a list that is sorted by age, the oldest first.
fn insert_by_age(list: &mut Vec<ObjectKey>, target: &ObjectKey, age: &impl Age) {
    let own = (age(target), target);
    list.reserve_exact(1);
    list.insert(list.partition_point(|other| (age(other), other) < own), target.clone());
}

impl Index {
    /// All certificates, or those of one namespace.
    pub fn certificates<'a>(&'a self, namespace: Option<&'a ArcStr>) -> impl Iterator<Item = &'a CertificateKey> {
        let keys = self
            .certificates
            .range(CertificateKey::first_in(&namespace.cloned().unwrap_or_default())..)
            .map(|(key, _)| key);
        keys.take_while(move |key| namespace.is_none_or(|only| key.namespace == *only))
    }

    pub fn count(&self) -> usize {
        self.certificates.len()
    }

    /// Whether the certificate has a target or a record.
    pub fn knows(&self, key: &CertificateKey) -> bool {
        self.certificates.contains_key(key)
    }

    pub fn targets_of(&self, key: &CertificateKey) -> &[ObjectKey] {
        self.certificates.get(key).map_or(&[], |links| &links.targets)
    }

    pub fn wanted_by(&self, target: &ObjectKey) -> &[CertificateKey] {
        self.wanted_by.get(target).map_or(&[], |keys| keys)
    }

    /// The certificates, of any namespace, that hold this name.
    pub fn with_name<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a CertificateKey> {
        let candidates = self.by_name.get(&hash(name)).into_iter().flatten();
        candidates.filter(move |key| key.names.has(name))
    }

    /// The namespace's other certificates that share a name with this one, such as those from before or
    /// after a change of hosts.
    pub fn overlapping<'a>(&'a self, key: &'a CertificateKey) -> impl Iterator<Item = &'a CertificateKey> {
        let sharing = key.names.iter().flat_map(|name| self.with_name(name));
        sharing.filter(|other| other.namespace == key.namespace && *other != key).collect::<BTreeSet<_>>().into_iter()
    }

    pub fn secret_users(&self, secret: &ObjectKey) -> &[ObjectKey] {
        self.secret_users.get(secret).map_or(&[], Vec::as_slice)
    }

    pub fn set_secret_user(&mut self, secret: ObjectKey, target: &ObjectKey, uses: bool, age: &impl Age) {
        let mut users = self.secret_users.remove(&secret).unwrap_or_default();
        users.retain(|other| other != target);
        if uses {
            insert_by_age(&mut users, target, age);
        }
        if !users.is_empty() {
            self.secret_users.insert(secret, users);
        }
    }

    /// Notes that `target` has changed. The Secret is marked for relinking only if it has other users.
    pub fn mark_for_relinking(&mut self, secret: &ObjectKey, target: &ObjectKey) {
        if self.secret_users(secret).iter().any(|user| user != target) {
            self.to_relink.insert(secret.clone());
        } else {
            self.to_relink.remove(secret);
        }
    }

    pub fn awaits_relinking(&self, secret: &ObjectKey) -> bool {
        self.to_relink.contains(secret)
    }

    pub fn take_marked_for_relinking(&mut self) -> BTreeSet<ObjectKey> {
        std::mem::take(&mut self.to_relink)
    }

    pub fn secret_readers(&self, secret: &ObjectKey) -> impl Iterator<Item = &ObjectKey> {
        self.secret_readers.get(secret).into_iter().flatten()
    }

    pub fn set_secret_reader(&mut self, secret: &ObjectKey, target: &ObjectKey, reads: bool) {
        let readers = self.secret_readers.entry(secret.clone()).or_default();
        if reads {
            readers.insert(target.clone());
        } else if readers.remove(target) && readers.is_empty() {
            self.secret_readers.remove(secret);
        }
    }

    /// The exposers, of any namespace, for this host and path.
    pub fn exposers_on(&self, host: &str, path: &str) -> impl Iterator<Item = &ObjectKey> {
        self.exposers.get(&path_hash(host, path)).into_iter().flatten()
    }

    pub fn set_generated(&mut self, route: &ObjectKey, ingress: &ObjectKey, exists: bool) {
        let routes = self.generated.entry(ingress.clone()).or_default();
        if exists {
            routes.insert(route.clone());
        } else if routes.remove(route) && routes.is_empty() {
            self.generated.remove(ingress);
        }
    }

    pub fn generated_from(&self, ingress: &ObjectKey) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        self.generated.get(ingress).into_iter().flatten()
    }

    pub fn has_generated_routes(&self) -> bool {
        !self.generated.is_empty()
    }

    pub fn set_exposer(&mut self, key: &ObjectKey, exposer: &Exposer, exists: bool) {
        let path = path_hash(&exposer.host, &exposer.path);
        let on_the_path = self.exposers.entry(path).or_default();
        if exists {
            on_the_path.insert(key.clone());
        } else if on_the_path.remove(key) && on_the_path.is_empty() {
            self.exposers.remove(&path);
        }
    }

    /// Whether the key that signed this certificate has also signed one that we ordered from this directory.
    pub fn has_signed_for(&self, certificate: &Certificate, directory: &str) -> bool {
        certificate
            .authority_key()
            .is_some_and(|key| self.authorities.contains_key(&(key.to_owned(), directory.into())))
    }

    pub fn has_needed_rsa(&self, issuer: &ObjectKey) -> bool {
        self.rsa_needed.contains_key(issuer)
    }

    /// The certificates whose record has a rate limit on this account that lasts until `time`, the longest last.
    pub fn rate_limited(&self, account: &str, time: Time) -> impl DoubleEndedIterator<Item = &CertificateKey> {
        let bound = |time: Time| (account.to_owned(), time, CertificateKey::first_in(&ArcStr::new()));
        self.rate_limited.range(bound(time)..bound(Time::END)).map(|(.., key)| key)
    }

    /// The names of the namespace's records that may have this as their current certificate.
    pub fn records_holding(
        &self,
        namespace: &str,
        certificate: &Certificate,
    ) -> impl Iterator<Item = &ArcStr> + use<'_> {
        records_under(&self.holding, holding_hash(namespace, certificate))
    }

    /// The names of the records, of any namespace, that may have revoked this serial number.
    pub fn records_revoking(&self, serial: &str) -> impl Iterator<Item = &ArcStr> + use<'_> {
        records_under(&self.revoking, hash(serial))
    }

    /// The same for a certificate with this key.
    pub fn records_revoking_key(&self, key_id: u64) -> impl Iterator<Item = &ArcStr> + use<'_> {
        records_under(&self.revoking, key_id)
    }

    /// Gives each target its certificates, and returns those that any of them wants or wanted. All targets that share
    /// a Secret move together, so each certificate's list is edited once.
    pub fn set_wants(&mut self, all: Vec<(ObjectKey, Vec<CertificateKey>)>, age: &impl Age) -> Vec<CertificateKey> {
        let mut joining = BTreeMap::<CertificateKey, Vec<(Option<Time>, &ObjectKey)>>::new();
        for (target, wanted) in &all {
            self.wanted_by.remove(target).into_iter().flatten().for_each(|key| _ = joining.entry(key).or_default());
            let created = age(target);
            wanted.iter().for_each(|key| joining.entry(key.clone()).or_default().push((created, target)));
        }
        let moved: HashSet<&ObjectKey> = all.iter().map(|(target, _)| target).collect();
        for (key, joining) in &mut joining {
            joining.sort();
            joining.dedup();
            self.edit(key, |links| {
                links.targets.retain(|target| !moved.contains(target));
                if links.targets.is_empty() {
                    links.targets = joining.iter().map(|(_, target)| (*target).clone()).collect();
                } else {
                    joining.iter().for_each(|(_, target)| insert_by_age(&mut links.targets, target, age));
                }
            });
        }
        for (target, wanted) in all.iter().filter(|(_, wanted)| !wanted.is_empty()) {
            // Store clones of the keys that the index already holds, so that their text is shared.
            let held = wanted.iter().filter_map(|key| self.certificates.get_key_value(key));
            let keys: Vec<_> = held.map(|(key, _)| key.clone()).collect();
            self.wanted_by.insert(target.clone(), keys.as_slice().into());
        }
        joining.into_keys().collect()
    }

    pub fn set_record(&mut self, key: &CertificateKey, before: Option<&Record>, record: Option<&Record>) {
        self.edit(key, |links| links.has_record = record.is_some());
        let backoff = record.and_then(|record| record.backoff.as_ref());
        set_member(&mut self.backing_off, key, backoff.is_some());
        reindex(&mut self.rate_limited, [before, record], |record| {
            let limit = |backoff: &Backoff| Some((backoff.limit.as_ref()?.account.clone(), backoff.until, key.clone()));
            record.backoff.as_deref().and_then(limit).into_iter().collect()
        });
        reindex(&mut self.holding, [before, record], |record| {
            let held = record.current.iter().map(|current| &current.certificate);
            let with_first_name = held.filter(|held| held.names.first().is_some_and(|name| key.names.has(name)));
            with_first_name.map(|held| (holding_hash(&key.namespace, held), key.record_name.clone())).collect()
        });
        reindex(&mut self.revoking, [before, record], |record| {
            let serials = record.revoked.iter().chain(record.revocations.iter().map(|it| it.serial.as_str()));
            let keys = record.revocations.iter().map(|it| it.key_id);
            serials.map(hash).chain(keys).map(|hash| (hash, key.record_name.clone())).collect()
        });
        let shared_choice = |record: Option<&Record>| {
            let (choice, current) = (record?.choice.as_ref()?, record?.current.as_ref()?);
            let stood_in_for = current.fallback.as_ref().map(|fallback| &*fallback.instead_of);
            let has_made_it = current.belongs_to_its_issuer()
                && stood_in_for.or(current.directory.as_deref()) == Some(&choice.directory);
            (has_made_it && !choice.named && !choice.rank.tenant_owned).then(|| choice.clone())
        };
        recount(&mut self.shared_choices, shared_choice(before), shared_choice(record));

        let authority = |record: Option<&Record>| {
            let current = record?.current.as_ref().filter(|current| current.account.is_some())?;
            Some((current.certificate.authority_key()?.to_owned(), current.directory.clone()?))
        };
        recount(&mut self.authorities, authority(before), authority(record));
        let rsa_needed = |record: Option<&Record>| {
            let has_worked = record?.current.as_ref()?.certificate.key_algorithm?.is_rsa();
            Some(record?.key_refusal.as_ref().filter(|refusal| refusal.use_rsa && has_worked)?.issuer.clone())
        };
        recount(&mut self.rsa_needed, rsa_needed(before), rsa_needed(record));

        set_member(&mut self.ordering, key, record.is_some_and(|record| record.order.is_some()));
        let [answered_before, answered] = [before, record]
            .map(|record| record.into_iter().flat_map(Record::challenges).map(|it| (&it.name, it.http())));
        if answered_before.ne(answered) {
            self.orders_revision += 1;
        }
    }

    fn edit(&mut self, key: &CertificateKey, edit: impl FnOnce(&mut Links)) {
        let existed = self.certificates.contains_key(key);
        let links = self.certificates.entry(key.clone()).or_default();
        edit(links);
        let exists = links.has_record || !links.targets.is_empty();
        if !exists {
            self.certificates.remove(key);
        }
        if exists != existed {
            for name in key.names.iter() {
                let mut holders = self.by_name.remove(&hash(name)).unwrap_or_default();
                holders.retain(|other| other != key);
                holders.reserve_exact(1);
                holders.extend(exists.then(|| key.clone()));
                if !holders.is_empty() {
                    self.by_name.insert(hash(name), holders);
                }
            }
        }
    }
}

//! Requests to the API server.

use std::sync::Arc;

use arcstr::ArcStr;
use lab::promises::{Actor, Fact};
use route_acme::model::*;
use strum::VariantArray;

use crate::model::cas::is_trusted;
use crate::model::objects::{Body, RecordSecret, SecretObject, TargetTls};
use crate::model::world::{Scheduled, World};

impl World {
    fn actor(&self, replica: usize) -> Actor {
        Actor::controller(&self.replicas[replica].config.install)
    }

    /// The garbage collector deletes at once what is written with an owner that is gone.
    fn write(&mut self, replica: usize, key: &ObjectKey, body: Body) -> Change {
        self.replicas[replica].writes += 1;
        let exists = |uid: &ArcStr| {
            let first = |kind| ObjectKey::new(kind, key.namespace.clone(), "");
            let beside =
                |kind| self.cluster.objects.range(first(kind)..).take_while(move |(other, _)| other.kind == kind);
            Kind::targets().flat_map(beside).any(|(_, entry)| entry.preconditions.uid == *uid)
        };
        let is_orphan = body.owner().is_some_and(|owner| !exists(owner));
        let change = self.cluster.put(self.actor(replica), key, body, self.now);
        if is_orphan {
            self.cluster.delete(Actor::Other, key, self.now);
        }
        change
    }

    /// The first half of making an exposer: the live list, and the removal of what is in the way.
    pub(in crate::model) fn clear_path(&mut self, replica: usize, plan: &ExposerPlan) {
        for other in self.cluster.router.exposers_on(&plan.key.namespace, &plan.host, &plan.path) {
            if other != plan.key {
                self.cluster.delete(self.actor(replica), &other, self.now);
            }
        }
    }

    pub(in crate::model) fn on_cluster(&mut self, replica: usize, effect: ClusterEffect) -> Outcome {
        let (key, body) = match effect {
            ClusterEffect::ReadNamespace(name) => {
                let view = NamespaceView { uid: self.cluster.namespace_uid(&name), labels: Labels::new() };
                return Ok(Reply::Namespace(Some(view)));
            }
            ClusterEffect::ReadInstall(install) => {
                let leads = self.replicas.iter().any(|other| other.config.install == install && other.leading);
                return Ok(Reply::InstallAlive(Some(leads)));
            }
            ClusterEffect::Reread(key) => {
                return Some(self.cluster.view(&key))
                    .filter(|found| found.object.is_some())
                    .map(Reply::Wrote)
                    .ok_or_else(|| Failure::Blocked(wording::deletion_not_watched(&key)));
            }
            ClusterEffect::FindHosts { namespace, hosts } => {
                let beside = self.cluster.targets().filter(|(key, it)| {
                    key.namespace == namespace
                        && key.kind == Kind::ROUTE
                        && matches!(it.admission, Admission::Admitted(_))
                });
                let found = beside.flat_map(|(_, route)| {
                    let own =
                        hosts.iter().filter(|host| route.hosts.contains(host) && !route.other_names.contains(host));
                    own.map(|host| HostRouting {
                        host: host.clone(),
                        namespace: namespace.clone(),
                        exposer_kinds: &[ExposerKind::Route],
                        class: None,
                        style: ExposerStyle {
                            plain_http: route.delivery == Delivery::OwnSecret,
                            ..ExposerStyle::default()
                        },
                        admission: route.admission.clone(),
                        obstacle: None,
                    })
                });
                return Ok(Reply::Hosts(found.collect()));
            }
            ClusterEffect::ReadSecret(key) => {
                return Ok(Reply::Secret(match self.cluster.view(&key).object {
                    Some(Object::TlsSecret(secret)) => Some(secret),
                    _ => None,
                }));
            }
            ClusterEffect::WriteRecord { key, preconditions, record, keys } => {
                self.check_preconditions(&key, preconditions.as_ref())?;
                let secret =
                    self.changed_record(&key, route_acme::api::record_size::fit(&record)?.into_owned(), keys)?;
                (key, Body::Record(Box::new(secret)))
            }
            ClusterEffect::CreateExposer { plan } if self.cluster.objects.contains_key(&plan.key) => {
                return Err(Failure::Stale(self.cluster.view(&plan.key)));
            }
            ClusterEffect::CreateExposer { plan } => {
                let as_kind = |kind: &ExposerKind| ObjectKey { kind: kind.watched_as(), ..plan.key.clone() };
                if ExposerKind::VARIANTS.iter().any(|kind| self.cluster.objects.contains_key(&as_kind(kind))) {
                    return Err(Failure::Blocked(wording::earlier_exposer_remains(&plan.key.name)));
                }
                let (uid, lag) = (self.cluster.next_preconditions(&plan.key).uid, self.cluster.router.admission_lag);
                if !lag.is_zero() {
                    self.cluster.router.unadmitted.insert(uid.clone());
                    self.schedule(lag, Scheduled::Admission { exposer: plan.key.clone(), uid });
                }
                (plan.key.clone(), Body::Exposer(plan))
            }
            ClusterEffect::EnsureBackend { key, .. } => {
                if !self.cluster.objects.contains_key(&key) {
                    self.write(replica, &key, Body::Backend);
                }
                return Ok(Reply::Backend { service: self.cluster.view(&key), waiting: None });
            }
            ClusterEffect::WriteSecret { key, preconditions, from, target, owner, taken, .. } => {
                if self.cluster.objects.get(&target.0).is_none_or(|entry| entry.preconditions.uid != target.1) {
                    return Err(Failure::Blocked(wording::deletion_not_watched(&target.0)));
                }
                let certificate = self.stored(&from)?;
                self.check_preconditions(&key, preconditions.as_ref())?;
                // A Secret that exists can lose its owner, but is never given another.
                let owner =
                    owner.and_then(|(_, uid)| self.cluster.secret(&key).map_or(Some(uid), |old| old.owner.clone()));
                let old = self.cluster.secret(&key).cloned().unwrap_or(SecretObject::of(SecretManager::Us, None));
                self.check_replacement(&key, old.certificate.as_ref(), &certificate);
                self.replicas[replica].earlier_secrets.insert(key.clone(), old);
                let is_the_clusters = self
                    .cluster
                    .targets()
                    .any(|(at, it)| it.managed && it.delivery.is_for_cluster() && it.secret(at) == key);
                if is_the_clusters && !is_trusted(&certificate) {
                    self.violate(format!("{key} is the cluster's own, and was given an untrusted chain"));
                }
                let taken = taken.then(|| certificate.fingerprint.clone());
                let secret = SecretObject { certificate: Some(certificate), manager: SecretManager::Us, owner, taken };
                (key, Body::Secret(Box::new(secret)))
            }
            ClusterEffect::CreatePlaceholder { key, target } => {
                if self.cluster.objects.get(&target.0).is_none_or(|entry| entry.preconditions.uid != target.1) {
                    return Err(Failure::Blocked(wording::deletion_not_watched(&target.0)));
                }
                self.check_preconditions(&key, None)?;
                (key, Body::Secret(Box::new(SecretObject::of(SecretManager::Us, None))))
            }
            ClusterEffect::UndoSecret { key, preconditions } => {
                self.check_preconditions(&key, Some(&preconditions))?;
                let earlier = self.replicas[replica].earlier_secrets.get(&key).filter(|it| it.certificate.is_some());
                let Some(earlier) = earlier.cloned() else { return Ok(Reply::Wrote(self.cluster.view(&key))) };
                (key, Body::Secret(Box::new(SecretObject { manager: SecretManager::Us, ..earlier })))
            }
            ClusterEffect::BackUp { from, preconditions, into, .. } => {
                self.check_preconditions(&from, Some(&preconditions))?;
                if self.cluster.namespaces_without_room.contains(&*into) {
                    return Err(
                        Diagnostic::new(Reason::ClusterError, "The quota of Secrets is exceeded", "Raise it").into()
                    );
                }
                let certificate = self.cluster.held_by(&from).unwrap().clone();
                let key =
                    ObjectKey::new(Kind::TlsSecret, into, format!("{}-replaced-{}", from.name, certificate.serial));
                if self.cluster.secret(&key).is_none_or(|secret| !secret.is_backup()) {
                    let backup = SecretManager::Backup(Box::new(Backup { of: from.to_string(), made: self.now }));
                    self.write(replica, &key, Body::Secret(Box::new(SecretObject::of(backup, Some(certificate)))));
                }
                return Ok(Reply::BackedUp(key));
            }
            ClusterEffect::EmptyBackup { key, preconditions } => {
                self.check_preconditions(&key, Some(&preconditions))?;
                (key, Body::Secret(Box::new(SecretObject::of(SecretManager::Nobody, None))))
            }
            ClusterEffect::CheckKeystore { .. } => {
                return Ok(Reply::Keystore(KeystoreCheck { password_version: 1, is_outdated: false, warning: None }));
            }
            ClusterEffect::FindSibling { target, host, fingerprint } => {
                let holds_it =
                    |key: &ObjectKey| self.cluster.served(key).is_some_and(|held| held.fingerprint == fingerprint);
                let mut on_host = self
                    .cluster
                    .targets()
                    .filter(|(key, other)| key.namespace == target.namespace && other.hosts.contains(&host));
                return Ok(Reply::Sibling(on_host.find(|(key, _)| holds_it(key)).map(|(key, _)| key.clone())));
            }
            ClusterEffect::FindHolder { namespace, serial } => {
                let mut all = self.cluster.keys(|key, _| key.namespace == namespace).into_iter();
                return Ok(Reply::Sibling(all.find(|key| {
                    self.cluster.secret(key).is_none_or(|secret| !secret.is_backup())
                        && self.cluster.held_by(key).is_some_and(|held| held.serial == serial)
                })));
            }
            ClusterEffect::GrantRouter { uid, secret } => {
                self.replicas[replica].writes += usize::from(self.cluster.router.readable_secrets.insert(uid));
                self.cluster.let_routers_see(&secret, self.now);
                return Ok(Reply::Done);
            }
            ClusterEffect::PatchTarget { key, preconditions, tls, status } => {
                self.check_preconditions(&key, Some(&preconditions))?;
                let mut target = self.cluster.target(&key).unwrap().clone();
                if matches!(tls, TlsChange::Switch(_)) {
                    target.delivery = Delivery::Cluster { linked: true };
                }
                target.tls = self.changed_tls(replica, &key, preconditions.uid, target.tls, tls)?;
                if status != StatusChange::Keep {
                    target.status = status.new_status().cloned();
                    self.check_written_status(&key, &target);
                }
                (key, Body::Target(Box::new(target)))
            }
            ClusterEffect::WriteIssuerStatus { key, preconditions, condition } => {
                self.check_preconditions(&key, Some(&preconditions))?;
                let issuer = Issuer { condition: Some(condition), ..self.cluster.issuer(&key).unwrap().clone() };
                assert!(issuer.has_status(), "{key} has no status to write");
                (key, Body::Issuer(Arc::new(issuer)))
            }
            ClusterEffect::TryWrite { .. } => return Ok(Reply::Done),
            ClusterEffect::WriteEvent(event) => {
                self.events.push(event);
                return Ok(Reply::Done);
            }
            ClusterEffect::Delete { key, preconditions } => {
                self.check_preconditions(&key, Some(&preconditions))?;
                self.replicas[replica].writes += 1;
                self.cluster.delete(self.actor(replica), &key, self.now);
                return Ok(Reply::Wrote(self.cluster.view(&key)));
            }
        };
        Ok(Reply::Wrote(self.write(replica, &key, body)))
    }

    fn changed_record(&mut self, key: &ObjectKey, record: Record, keys: KeyChange) -> Result<RecordSecret, Failure> {
        let before = self.cluster.record(key).cloned().unwrap_or_default();
        // An order may have been placed for a namespace that had already been replaced.
        if before.record.namespace_uid.as_ref().is_some_and(|uid| record.namespace_uid.as_ref() != Some(uid)) {
            self.cluster.facts.push(Fact::NamespaceMadeAgain { namespace: record.namespace.to_string() });
        }
        let judged = record.current.as_ref().map(|current| (*current.certificate).clone());
        let mut secret = RecordSecret { record, ..before };
        match keys {
            KeyChange::Keep => {}
            KeyChange::MakeNext(_) => secret.next_key = Some(self.cluster.version),
            KeyChange::Promote(_) => (secret.certificate, secret.next_key) = (judged, None),
            KeyChange::Adopt(from) if self.cluster.held_by(&from) == judged.as_ref() => secret.certificate = judged,
            KeyChange::Adopt(from) => return Err(self.stale(&from)),
            KeyChange::KeepForRevocation { serial, held } => {
                let mut issued = self.cas.iter().filter_map(|ca| Some(&ca.issued[ca.position(&serial)?].certificate));
                let own = secret.certificate.as_ref().filter(|own| own.serial == serial).or(issued.next());
                let copy = match &held {
                    Some((place, _)) => {
                        self.cluster.held_by(place).filter(|it| it.serial == serial).ok_or_else(|| self.stale(place))?
                    }
                    None => own.unwrap(),
                };
                secret.revoking.insert(serial, copy.clone());
            }
            KeyChange::DropRevoked(serial) => _ = secret.revoking.remove(&serial),
            KeyChange::Erase => (secret.certificate, secret.next_key) = (None, None),
        }
        Ok(secret)
    }

    fn changed_tls(
        &mut self,
        replica: usize,
        key: &ObjectKey,
        uid: ArcStr,
        had: TargetTls,
        change: TlsChange,
    ) -> Result<TargetTls, Failure> {
        let overwrites = had != TargetTls::Absent && matches!(change, TlsChange::First(_));
        assert!(!overwrites, "it would overwrite the termination");
        let tls = match change {
            TlsChange::Keep | TlsChange::Switch(_) => return Ok(had),
            TlsChange::Edge => TargetTls::Empty,
            TlsChange::Undo => {
                return Ok(self.replicas[replica].earlier_tls.get(&uid).cloned().unwrap_or(TargetTls::Empty));
            }
            TlsChange::Inline(from) | TlsChange::First(from) => {
                let certificate = self.stored(&from)?;
                self.check_key_stays_in_namespace(key, &certificate);
                self.inline_writes += 1;
                self.check_replacement(key, had.inline(), &certificate);
                TargetTls::Inline(certificate)
            }
            TlsChange::External(name) if self.cluster.router_may_read(&key.secret_beside(&name)) => {
                if let Some(new) = self.cluster.held_by(&key.secret_beside(&name)).cloned() {
                    self.check_replacement(key, had.inline(), &new);
                }
                TargetTls::External(name)
            }
            TlsChange::External(name) => {
                let cause = format!("The API server refused the Route: the router cannot read Secret {name}");
                return Err(Diagnostic::new(Reason::ClusterError, cause, "").into());
            }
        };
        self.replicas[replica].earlier_tls.insert(uid, had);
        Ok(tls)
    }

    /// A namespace that is made again under an old name inherits no key.
    fn check_key_stays_in_namespace(&mut self, target: &ObjectKey, certificate: &Certificate) {
        let uid = self.cluster.namespace_uid(&target.namespace);
        if *self.key_holders.entry(certificate.serial.clone()).or_insert_with(|| uid.clone()) != uid {
            self.violate(format!("{target} inherited certificate {} from an earlier namespace", certificate.serial));
        }
    }
}

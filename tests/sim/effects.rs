//! What `io` would do, done to the model.

use lab::promises::{Actor, Fact};
use route_acme::model::*;

use crate::ca::{THUMBPRINT, number};
use crate::cluster::{Body, RecordSecret, rightful_namespace};
use crate::world::{Happening, INSTALL, World};

fn controller() -> Actor {
    Actor::controller(INSTALL)
}

pub fn unavailable(reason: Reason) -> Failure {
    Failure::unavailable(Problem::new(reason, "It does not answer", "Wait"))
}

impl World {
    pub fn perform(&mut self, namespace: &str, effect: Effect) -> Outcome {
        match effect {
            Effect::Cluster(_) if self.api_down => Err(unavailable(Reason::ClusterError)),
            Effect::Cluster(effect) => self.on_cluster(effect),
            Effect::Ca { .. } if self.ca.down => Err(unavailable(Reason::CAUnavailable)),
            Effect::Ca { request, .. } => {
                self.ca.throttle(&request, self.now).and_then(|()| self.on_ca(namespace, request))
            }
            Effect::Dns(_) if self.dns_refuses => Err(Problem::new(Reason::DNSUpdateFailed, "It refuses", "").into()),
            Effect::Dns(effect) => Ok(self.on_dns(*effect)),
            Effect::Probe(probe) => Ok(Reply::ProbeResult(self.probe(&probe))),
        }
    }

    fn check_preconditions(&self, key: &ObjectKey, preconditions: Option<&Preconditions>) -> Result<(), Failure> {
        let holds = self.cluster.objects.get(key).map(|entry| &entry.preconditions) == preconditions;
        if holds { Ok(()) } else { Err(Failure::Stale(Some(self.cluster.view(key)))) }
    }

    fn record_secret(&self, key: &ObjectKey, preconditions: &Preconditions) -> Result<RecordSecret, Failure> {
        self.check_preconditions(key, Some(preconditions))?;
        Ok(self.cluster.record(key).unwrap().clone())
    }

    fn stored(&self, from: &Stored) -> Result<Certificate, Failure> {
        let certificate = self
            .record_secret(&from.record, &from.preconditions)?
            .certificate
            .expect("a record holds what it describes");
        assert_eq!(certificate.fingerprint, from.fingerprint);
        Ok(certificate)
    }

    fn write(&mut self, key: &ObjectKey, body: Body) -> Outcome {
        self.writes += 1;
        Ok(Reply::Wrote(self.cluster.put(controller(), key, body, self.now)))
    }

    /// The first half of making an exposer: the live list, and the removal of what is in the way.
    pub fn clear_path(&mut self, plan: &ExposerPlan) {
        self.live_lists += 1;
        for other in self.cluster.exposers_on(&plan.key.namespace, &plan.host, &plan.path) {
            if other != plan.key {
                self.cluster.delete(controller(), &other, self.now);
            }
        }
    }

    fn on_cluster(&mut self, effect: ClusterEffect) -> Outcome {
        match effect {
            ClusterEffect::ReadNamespace(name) => {
                let view = NamespaceView { uid: self.cluster.namespace_uid(&name), labels: Labels::new() };
                Ok(Reply::Namespace(Some(view)))
            }
            ClusterEffect::ReadSecret(key) => Ok(Reply::Secret(match self.cluster.view(&key).object {
                Some(Object::TlsSecret(secret)) => Some(secret),
                _ => None,
            })),
            ClusterEffect::WriteRecord { key, preconditions, record, keys } => {
                self.check_preconditions(&key, preconditions.as_ref())?;
                let mut secret =
                    RecordSecret { record: *record, ..self.cluster.record(&key).cloned().unwrap_or_default() };
                let described = secret.record.current.as_ref().map(|current| (*current.certificate).clone());
                let before = self.cluster.record(&key).and_then(|before| before.record.namespace_uid.clone());
                // An order may have been placed for a namespace that had already been replaced.
                if before.is_some_and(|uid| secret.record.namespace_uid.as_ref() != Some(&uid)) {
                    self.cluster
                        .facts
                        .push(Fact::ReissueJustified { namespace: Some(secret.record.namespace.to_string()) });
                }
                match keys {
                    KeyChange::Keep => {}
                    KeyChange::MakeNext(_) => secret.next_key = Some(self.cluster.version),
                    KeyChange::Promote(_) => (secret.certificate, secret.next_key) = (described, None),
                    KeyChange::Adopt(from) if self.cluster.served(&from) == described.as_ref() => {
                        secret.certificate = described
                    }
                    KeyChange::Adopt(from) => return Err(Failure::Stale(Some(self.cluster.view(&from)))),
                    KeyChange::Erase => (secret.certificate, secret.next_key) = (None, None),
                }
                self.write(&key, Body::Record(Box::new(secret)))
            }
            ClusterEffect::CreateExposer { plan, .. } if self.cluster.objects.contains_key(&plan.key) => {
                Ok(Reply::Wrote(self.cluster.view(&plan.key)))
            }
            ClusterEffect::CreateExposer { plan, .. } => {
                let (key, orphaned) = (
                    plan.key.clone(),
                    self.cluster.objects.get(&plan.owner).is_none_or(|owner| owner.preconditions.uid != plan.owner_uid),
                );
                let written = self.write(&key, Body::Exposer(plan));
                if orphaned {
                    self.cluster.delete(Actor::Other, &key, self.now);
                }
                written
            }
            ClusterEffect::EnsureBackend { key, .. } => {
                if !self.cluster.objects.contains_key(&key) {
                    self.write(&key, Body::Backend)?;
                }
                Ok(Reply::Backend { service: self.cluster.view(&key), waiting: None })
            }
            ClusterEffect::WriteSecret { key, preconditions, from, .. } => {
                let certificate = self.stored(&from)?;
                self.check_preconditions(&key, preconditions.as_ref())?;
                self.write(&key, Body::Secret(certificate))
            }
            ClusterEffect::PatchTarget { key, preconditions, tls, status } => {
                self.check_preconditions(&key, Some(&preconditions))?;
                let mut site = self.cluster.site(&key).unwrap();
                assert!(!(site.has_tls && matches!(tls, TlsChange::First(_))), "it would overwrite the termination");
                if let TlsChange::Inline(from) | TlsChange::First(from) = tls {
                    let certificate = self.stored(&from)?;
                    self.check_heir(&key, &certificate);
                    (site.certificate, site.has_tls) = (Some(certificate), true);
                }
                site.status = status.map(|status| *status);
                self.write(&key, Body::Site(Box::new(site)))
            }
            ClusterEffect::Delete { key, preconditions } => {
                self.check_preconditions(&key, Some(&preconditions))?;
                self.writes += 1;
                self.cluster.delete(controller(), &key, self.now);
                Ok(Reply::Wrote(self.cluster.view(&key)))
            }
            ClusterEffect::WriteEvent(event) => {
                self.events.push((event.subject, event.problem.reason));
                Ok(Reply::Done)
            }
            other => panic!("the model has no reason for {other:?}"),
        }
    }

    /// A namespace that is made again under an old name inherits no key.
    fn check_heir(&mut self, site: &ObjectKey, certificate: &Certificate) {
        let uid = self.cluster.namespace_uid(&site.namespace);
        if *self.key_holders.entry(certificate.serial.clone()).or_insert_with(|| uid.clone()) != uid {
            self.violate(format!("{site} inherited certificate {} from an earlier namespace", certificate.serial));
        }
    }

    fn on_ca(&mut self, namespace: &str, request: CaRequest) -> Outcome {
        let lost = || Problem::new(Reason::CertificateRejected, "The key is not the certificate's", "");
        match request {
            CaRequest::OpenAccount { .. } => Ok(Reply::Account(Account {
                id: "account".into(),
                url: "https://ca/account".into(),
                thumbprint: THUMBPRINT.into(),
                clock_skew: Duration::ZERO,
            })),
            CaRequest::PlaceOrder { names, .. } => self.ca.place(&names, self.now).map(Reply::Order),
            CaRequest::ReadOrder { url, authorizations } => {
                Ok(Reply::Order(self.ca.view(number(&url), authorizations, self.now)))
            }
            CaRequest::Accept { challenge } => {
                if self.ca.accept(&challenge) {
                    self.schedule(self.ca.habits.validation_takes, Happening::Validation(number(&challenge)));
                }
                Ok(Reply::Done)
            }
            CaRequest::Deactivate { authorizations } => {
                authorizations.iter().for_each(|url| self.ca.grants[number(url)].status = AuthorizationStatus::Ended);
                Ok(Reply::Done)
            }
            CaRequest::Finalize { url, record, preconditions } => {
                let secret = self.record_secret(&record, &preconditions)?;
                let view =
                    self.ca.finalize(&url, secret.next_key.unwrap_or_default(), secret.record.next_key, self.now)?;
                if let Some(name) = secret.record.names.iter().find(|name| rightful_namespace(name) != namespace) {
                    self.violate(format!("namespace {namespace} got a certificate for {name}, which it cannot prove"));
                }
                Ok(Reply::Order(view))
            }
            CaRequest::Download { url, record, preconditions } => {
                let held = self.record_secret(&record, &preconditions)?.next_key;
                let (_, certificate) =
                    self.ca.certificate(&url).filter(|(key, _)| Some(*key) == held).ok_or_else(lost)?;
                Ok(Reply::Chain(Box::new(Chain { pem: "".into(), certificate, advice: WindowAdvice::default() })))
            }
            other => panic!("the model has no reason for {other:?}"),
        }
    }

    fn on_dns(&mut self, effect: DnsEffect) -> Reply {
        match effect {
            DnsEffect::Locate { name, .. } => return Reply::Located(TxtPlace { name, zone: "test".into() }),
            DnsEffect::Check(txt) if self.txt.contains(&txt.value) && !self.dns_lags => {
                return Reply::TxtMissingOn(Vec::new());
            }
            DnsEffect::Check(_) => return Reply::TxtMissingOn(vec!["ns".into()]),
            DnsEffect::Add(txt) if self.txt.insert(txt.value.clone()) => {
                self.ca.facts.push(Fact::TxtAdded { host: txt.place.name, value: txt.value })
            }
            DnsEffect::Remove(txt) if self.txt.remove(&txt.value) => {
                self.ca.facts.push(Fact::TxtRemoved { host: txt.place.name, value: txt.value })
            }
            DnsEffect::Add(_) | DnsEffect::Remove(_) => {}
        }
        Reply::Done
    }

    /// What a request from outside for this token gets.
    fn fetch(&self, host: &str, token: &str) -> Result<String, Observation> {
        if self.unresolvable.contains(host) {
            return Err(Observation::NoSuchName);
        } else if !self.cluster.routes_to_controller(host, &challenge_path(token), self.reload, self.now) {
            return Err(Observation::Status(503));
        }
        made_up_answer(token).or_else(|| self.answer(token)).ok_or(Observation::Status(404))
    }

    fn probe(&self, probe: &Probe) -> ProbeResult {
        let public = match self.fetch(&probe.host, probe.path.rsplit('/').next().unwrap()) {
            Err(Observation::NoSuchName) => Observation::NoSuchName,
            _ if self.unreachable => Observation::Unreachable("timed out".into()),
            Ok(answer) if answer == probe.answer => Observation::Pass,
            other => other.err().unwrap_or(Observation::WrongBody),
        };
        ProbeResult { addresses: Vec::new(), public, router: None }
    }

    pub fn validate(&mut self, index: usize) {
        let grant = &self.ca.grants[index];
        let answer = format!("{}.{THUMBPRINT}", grant.token);
        let proved = if grant.by_dns {
            self.txt.contains(&txt_value(&answer))
        } else {
            !self.firewalled && self.fetch(&grant.name, &grant.token) == Ok(answer)
        };
        self.ca.conclude(index, proved, self.now);
    }
}

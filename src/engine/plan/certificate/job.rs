//! A certificate's targets and record, gathered for one step.

use std::sync::Arc;

use super::choice::{Chosen, choose};
use crate::engine::board::Board;
use crate::engine::lanes::Lane;
use crate::engine::step::{Flow, Pause, Step};
use crate::engine::world::{World, secret_key};
use crate::model::{
    Admission, Certificate, CertificateKey, ClusterEffect, Delivery, Issuer, KeyAlgorithm, KeyChange, MAX_NAMES,
    ObjectKey, Preconditions, Problem, Reason, Record, Role, SecretManager, Settings, Stored, Target, Time, TlsSecret,
    Want, short_digest, wording,
};

pub struct Job<'a> {
    pub world: &'a World,
    pub key: &'a CertificateKey,
    /// Those that this install serves, the oldest first.
    pub targets: Vec<&'a Arc<Target>>,
    /// Those for which a certificate can be ordered.
    pub orderable: Vec<&'a Arc<Target>>,
    /// Certificates that the targets hold, and where.
    pub found: Vec<(ObjectKey, Arc<Certificate>)>,
    /// A working copy, which `write` stores. Empty if there is none yet.
    pub record: Record,
    pub preconditions: Option<Preconditions>,
}

/// What is asked of a CA.
pub struct Request {
    pub issuer: Arc<Issuer>,
    pub chosen: Chosen,
    pub key_algorithm: KeyAlgorithm,
    pub profile: Option<String>,
    /// Changes with any of these, and with the self check.
    pub digest: String,
}

/// Why a Secret is not this target's to write.
pub fn foreign_secret(secret: &TlsSecret, target: &Target) -> Option<String> {
    match &secret.manager {
        SecretManager::Us => None,
        SecretManager::Other(why) => Some(why.clone()),
        // openshift-acme marked its Secrets only by making the Route their owner.
        SecretManager::Nobody if secret.owner.as_ref() == Some(&target.preconditions.uid) => None,
        SecretManager::Nobody if target.key.role == Role::INGRESS && secret.owner.is_none() => None,
        SecretManager::Nobody => Some("route-acme did not make it".to_owned()),
    }
}

impl<'a> Job<'a> {
    pub fn gather(world: &'a World, board: &Board, key: &'a CertificateKey) -> Self {
        let targets: Vec<_> = board.served(world, world.index.targets_of(key)).collect();
        let empty = || Record { namespace: key.namespace.clone(), names: key.names.clone(), ..Record::default() };
        let mut job = Self {
            world,
            key,
            targets: targets.clone(),
            orderable: Vec::new(),
            found: Vec::new(),
            record: world.record(key).cloned().unwrap_or_else(empty),
            preconditions: world.stored_record(key).map(|stored| stored.preconditions.clone()),
        };
        for target in targets {
            let wants = target.wants.iter().zip(world.index.wanted_by(&target.key));
            let mut deliverable = false;
            for (want, _) in wants.filter(|(_, wanted)| *wanted == key) {
                deliverable |= job.look_at(board, target, want);
            }
            let admitted = matches!(target.admission, Admission::Admitted(_)) || target.admission.refused_for_tls();
            if deliverable && admitted && target.fault.is_none() {
                job.orderable.push(target);
            }
        }
        job
    }

    /// Notes what the target holds, and returns whether a certificate could be delivered to it.
    fn look_at(&mut self, board: &Board, target: &Target, want: &Want) -> bool {
        self.found.extend(target.tls.certificate.clone().map(|certificate| (target.key.clone(), certificate)));
        let Some(key) = secret_key(target, want) else { return true };
        let usable = match board.secret(self.world, &key) {
            // Not read yet, which is no reason to give up an order.
            None => self.record.order.is_some(),
            Some(None) => true,
            Some(Some(secret)) if foreign_secret(&secret, target).is_some() => false,
            Some(Some(secret)) => {
                self.found.extend(secret.certificate.clone().map(|certificate| (key, certificate)));
                true
            }
        };
        usable || want.delivery == Delivery::Inline
    }

    pub fn readable(&self) -> Flow {
        if !self.world.records_readable {
            return Err(wording::forbidden("list", "secrets", &self.world.config.install).into());
        }
        if let Some(Err(why)) = self.world.stored_record(self.key).map(|stored| &stored.content) {
            let cause = format!("Its record, Secret {}, is left alone: {why}", self.world.record_key(self.key));
            let fix = "Run the release of route-acme that wrote it, or delete that Secret to start afresh";
            return Err(Problem::new(Reason::Conflict, cause, fix).into());
        }
        if self.key.names.len() > MAX_NAMES {
            let cause = format!("The hosts that share its Secret come to more than the limit of {MAX_NAMES} names");
            return Err(Problem::new(Reason::InvalidHost, cause, "Split the hosts among several Secrets").into());
        }
        Ok(())
    }

    /// Where targets disagree, the oldest decides.
    pub fn settings(&self) -> Arc<Settings> {
        self.targets.first().map(|target| target.settings.clone()).unwrap_or_default()
    }

    /// Why the oldest target's settings are unknown. Going by another's could mean another CA.
    pub fn self_check_failure(&self) -> Option<Problem> {
        let oldest = self.targets.first()?;
        Some(oldest.fault.as_ref()?.within(&format!("It shares its certificate with the older {}", oldest.key.name)))
    }

    /// The latest `renew` annotation whose time has come.
    pub fn renew_request(&self, now: Time) -> Option<Time> {
        self.targets.iter().filter_map(|target| target.settings.renew).filter(|time| *time <= now).max()
    }

    pub fn choose_issuer(&self) -> Result<Chosen, Problem> {
        let hint = self.targets.iter().find_map(|target| target.status.order_url.as_deref());
        // A hint matters only for a certificate that we are about to adopt.
        let hint = hint.filter(|_| self.record.current.is_some());
        choose(self.world, &self.key.namespace, self.settings().issuer.as_deref(), self.record.choice.as_deref(), hint)
    }

    pub fn request(&self) -> Result<Request, Problem> {
        self.self_check_failure().map_or(Ok(()), Err)?;
        let chosen = self.choose_issuer()?;
        let (issuer, settings) = (chosen.issuer.clone(), self.settings());
        let spec =
            issuer.spec.as_ref().map_err(|problem| problem.within(&format!("Issuer {} is broken", issuer.key)))?;
        let inherited = self.record.current.as_ref().and_then(|current| current.certificate.key_algorithm);
        let key_algorithm = settings.key_algorithm.or(inherited).unwrap_or(self.world.config.default_key);
        let profile = settings.profile.clone().or_else(|| spec.profile.clone());
        let asked = format!("{} {key_algorithm} {profile:?} {:?}", issuer.key, settings.self_check);
        let digest = short_digest(&[&issuer.revision, &asked]);
        Ok(Request { issuer, chosen, key_algorithm, profile, digest })
    }

    /// An issuer for the CA that the current certificate came from.
    pub fn issuer_of_current(&self) -> Result<Arc<Issuer>, Problem> {
        let directory = self.record.current.as_ref().and_then(|current| current.directory.as_deref());
        let remembered = self.record.choice.as_ref().and_then(|choice| self.world.issuer(&choice.issuer));
        let mut issuers = remembered.into_iter().chain(self.world.issuers_for(&self.key.namespace));
        match issuers.find(|issuer| directory.is_some() && issuer.directory() == directory) {
            Some(issuer) => Ok(issuer.clone()),
            None if directory.is_none() => Ok(self.request()?.issuer),
            None => Err(Problem::new(
                Reason::NoIssuer,
                "No issuer is left for the CA that issued the certificate",
                "Create it again",
            )),
        }
    }

    pub fn stored(&self) -> Option<Stored> {
        let fingerprint = self.record.current.as_ref()?.certificate.fingerprint.clone();
        Some(Stored {
            record: self.world.record_key(self.key),
            preconditions: self.preconditions.clone()?,
            fingerprint,
        })
    }

    /// Stores the working copy.
    pub fn write(&self, step: &mut Step<'_>, keys: KeyChange) -> Pause {
        let (key, preconditions) = (self.world.record_key(self.key), self.preconditions.clone());
        step.cluster(
            Lane::Write,
            ClusterEffect::WriteRecord { key, preconditions, record: Box::new(self.record.clone()), keys },
        )
    }
}

/// Appends, and keeps the last `most`.
pub fn push_recent<T>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>, most: usize) {
    list.extend(items);
    list.drain(..list.len().saturating_sub(most));
}

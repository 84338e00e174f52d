//! What `io` would do, done to the model.

mod ca;
mod cluster;

use route_acme::model::*;

use super::cas::{is_trusted, issuer_of};
use super::objects::RecordSecret;
use super::world::World;

pub fn unavailable(reason: Reason) -> Failure {
    Failure::unavailable(Diagnostic::new(reason, "It does not answer", "Wait"))
}

impl World {
    pub(super) fn perform(&mut self, replica: usize, namespace: &str, effect: Effect) -> Outcome {
        match effect {
            Effect::Cluster(_) | Effect::VerifyChain(_) if self.cluster.down => Err(unavailable(Reason::ClusterError)),
            Effect::Cluster(effect) => self.through_webhook(replica, effect),
            Effect::Ca { issuer, request } => self.on_ca(namespace, &issuer, request),
            Effect::ProbeServed(probe) => Ok(Reply::Served(self.probe_served(&probe))),
            Effect::ProbeDefault(router) if router != "default" => {
                self.network.probes_of_unknown_routers += 1;
                Ok(Reply::DefaultCertificate(DefaultCertificate::Unreachable))
            }
            Effect::ProbeDefault(_) => Ok(Reply::DefaultCertificate(
                self.cluster.router.default_certificate.clone().unwrap_or(DefaultCertificate::Untrusted),
            )),
            Effect::VerifyChain(wanted) => self.verify_chain(&wanted),
            Effect::Dns(effect) => self.on_dns(*effect),
            Effect::Probe(probe) => Ok(Reply::ProbeResult(self.probe(&probe))),
        }
    }

    fn verify_chain(&self, wanted: &VerifyChain) -> Outcome {
        let held = self.cluster.held_by(&wanted.place).filter(|held| held.fingerprint == wanted.fingerprint);
        let held = held.ok_or_else(|| self.stale(&wanted.place))?;
        let issued_by = issuer_of(held);
        let trust = if is_trusted(held) { Trust::OurRoots } else { Trust::Untrusted };
        Ok(Reply::Verified(ChainVerification { issued_by: format!("CN={issued_by}"), trust }))
    }

    /// `io` passes on no Secret that the watch would not show.
    fn stale(&self, key: &ObjectKey) -> Failure {
        let is_unwatched = self.cluster.secret(key).is_some_and(|secret| !secret.is_watched());
        Failure::Stale(if is_unwatched {
            Change { key: key.clone(), version: 0, object: None }
        } else {
            self.cluster.view(key)
        })
    }

    fn check_preconditions(&self, key: &ObjectKey, preconditions: Option<&Preconditions>) -> Result<(), Failure> {
        let holds = self.cluster.objects.get(key).map(|entry| &entry.preconditions) == preconditions;
        if holds { Ok(()) } else { Err(self.stale(key)) }
    }

    fn record_secret(&self, key: &ObjectKey, preconditions: &Preconditions) -> Result<RecordSecret, Failure> {
        self.check_preconditions(key, Some(preconditions))?;
        Ok(self.cluster.record(key).unwrap().clone())
    }

    fn stored(&self, from: &Stored) -> Result<Certificate, Failure> {
        let secret = self.record_secret(&from.record, &from.preconditions)?;
        let certificate = secret.certificate.expect("a record holds what it describes");
        assert_eq!(certificate.fingerprint, from.fingerprint);
        Ok(certificate)
    }
}

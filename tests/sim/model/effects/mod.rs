//! What `io` would do, done to the model.

mod ca;
mod cluster;

use route_acme::model::*;

use super::objects::RecordSecret;
use super::world::World;

pub fn unavailable(reason: Reason) -> Failure {
    Failure::unavailable(Problem::new(reason, "It does not answer", "Wait"))
}

impl World {
    pub(super) fn perform(&mut self, replica: usize, namespace: &str, effect: Effect) -> Outcome {
        match effect {
            Effect::Cluster(_) if self.cluster.down => Err(unavailable(Reason::ClusterError)),
            Effect::Cluster(effect) => self.on_cluster(replica, effect),
            Effect::Ca { issuer, request } => self.on_ca(namespace, &issuer, request),
            Effect::Dns(effect) => self.on_dns(*effect),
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
        let secret = self.record_secret(&from.record, &from.preconditions)?;
        let certificate = secret.certificate.expect("a record holds what it describes");
        assert_eq!(certificate.fingerprint, from.fingerprint);
        Ok(certificate)
    }
}

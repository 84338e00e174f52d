//! One request of a `renew` or `revoke` for many certificates.

use super::client::Subject;
use super::following::{self, Ask, Unfinished};
use crate::api::{Manifest, Resource, targets};
use crate::io::cluster::Cluster;
use crate::model::{CertificateKey, Duration, Names};

pub struct Job {
    pub to: Addressee,
    pub ask: Ask,
}

pub enum Addressee {
    Object(Box<Subject>),
    /// The Secret of a record, for a certificate that no object names.
    Record(Box<Manifest>, CertificateKey),
}

impl Job {
    pub fn subject(&self) -> Option<&Subject> {
        if let Addressee::Object(subject) = &self.to { Some(subject) } else { None }
    }

    pub fn title(&self) -> String {
        match &self.to {
            Addressee::Object(subject) => subject.title(),
            Addressee::Record(_, key) => format!("Serial {} of {}", self.ask.revoke.join(", "), key.names),
        }
    }

    /// Its namespace, name, hosts and issuer.
    pub fn cells(&self) -> [String; 4] {
        match &self.to {
            Addressee::Object(it) => {
                let issuer = it.status.as_ref().and_then(|status| status.issuer.clone()).unwrap_or("-".into());
                [it.manifest.metadata.namespace.clone(), it.name(), Names::new(it.hosts()).to_string(), issuer]
            }
            Addressee::Record(_, key) => {
                [key.namespace.to_string(), "(record)".into(), key.names.to_string(), "-".into()]
            }
        }
    }

    pub async fn run(&self, cluster: &Cluster, timeout: Duration) -> Result<(), Unfinished> {
        match &self.to {
            Addressee::Object(subject) => {
                self.ask.send(cluster, targets::adapter(subject.kind).resource(), &subject.manifest).await?;
                following::wait(cluster, subject, &self.ask, None, timeout).await.map(drop)
            }
            Addressee::Record(secret, _) => {
                self.ask.send(cluster, Resource::SECRET, secret).await?;
                following::wait_for_record(cluster, secret, &self.ask, timeout).await
            }
        }
    }
}

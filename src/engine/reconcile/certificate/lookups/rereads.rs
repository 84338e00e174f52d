//! Reading a target and its issuer again before a sound certificate is replaced because of their settings.
//!
//! Each kind has its own watch, so a new leader may see the record that resulted from an edit before it sees the edit.
//! Without these reads it would order a certificate for the old settings.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};

use crate::engine::reconcile::certificate::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{ClusterEffect, ObjectKey};

#[derive(Default)]
pub struct Rereads {
    /// The fingerprint of the record's certificate when the objects in `done` were read.
    certificate: Option<String>,
    done: BTreeSet<ObjectKey>,
}

impl Rereads {
    /// Continues once the oldest target and the issuer have been read since the record's certificate was seen.
    pub fn require(&mut self, ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, issuer: &ObjectKey) -> Flow {
        ctx.wait_until_idle(&Operation::Reread)?;
        let certificate = cert.record.current.as_ref().map(|current| current.certificate.fingerprint.clone());
        if self.certificate != certificate {
            *self = Self { certificate, done: BTreeSet::new() };
        }
        let deciding = cert.targets.first().map(|target| &target.key);
        match deciding.into_iter().chain([issuer]).find(|key| !self.done.contains(key)) {
            Some(key) => Break(ctx.start_on_cluster(Operation::Reread, ClusterEffect::Reread(key.clone()))),
            None => Continue(()),
        }
    }

    pub fn store(&mut self, key: ObjectKey) {
        self.done.insert(key);
    }
}

//! Copying a key that we did not make, before it is overwritten.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use crate::engine::policy::adoption;
use crate::engine::reconcile::pairs::Place;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    Certificate, ClusterEffect, Diagnostic, KeyVisibility, Names, ObjectKey, Preconditions, Reason, Record, Target,
    wording,
};

/// The backups whose originals have not been overwritten yet.
#[derive(Default, PartialEq)]
pub struct Backups(Vec<Backup>);

#[derive(PartialEq)]
struct Backup {
    from: ObjectKey,
    version: u64,
    certificate: Option<Arc<Certificate>>,
    /// The backup Secret. None until it is written.
    secret: Option<ObjectKey>,
}

impl Backups {
    /// Continues once the key may be overwritten.
    pub fn ensure(
        &mut self,
        ctx: &mut Context<'_>,
        target: &Target,
        record: &Record,
        old: &Place,
        preconditions: &Preconditions,
    ) -> Flow {
        // A key with no certificate to identify it counts as backed up only while the object's version is unchanged.
        let is_it = |backup: &Backup| {
            backup.from == old.key
                && backup.certificate == old.certificate
                && (old.certificate.is_some() || backup.version == preconditions.version)
        };
        if self.0.iter().any(|backup| is_it(backup) && backup.secret.is_some()) {
            return Continue(());
        }

        let name = old.key.name.to_string();
        let (beside, at_home) = (Operation::BackUp(name.clone()), Operation::BackUpBesideRecord(name));
        let has_failed = ctx.operations.wait_of(&beside).problem().is_some();
        let is_useful =
            |old: &&Arc<Certificate>| old.is_good_for(&record.names, ctx.now) && !target.admission.refused_for_tls();
        let is_urgent =
            old.certificate.as_ref().filter(is_useful).is_none_or(|old| ctx.due_or_requeue(old.expiring_from()));
        // Another namespace's key is never copied out of it.
        let is_elsewhere = old.visibility == KeyVisibility::OtherNamespace;
        let is_busy = [&beside, &at_home].iter().any(|operation| ctx.operations.is_in_flight(operation));
        let (operation, into) = if has_failed && is_urgent && !is_elsewhere {
            (at_home, &ctx.cache.config.install)
        } else {
            (beside, &old.key.namespace)
        };
        if !is_busy && ctx.can_start_or_requeue(&operation) {
            let (from, preconditions) = (old.key.clone(), preconditions.clone());
            self.0.retain(|backup| backup.from != from);
            self.0.push(Backup {
                from: from.clone(),
                version: preconditions.version,
                certificate: old.certificate.clone(),
                secret: None,
            });
            let effect = ClusterEffect::BackUp { from, preconditions, into: into.clone(), target: target.key.clone() };
            ctx.start_on_cluster(operation.clone(), effect);
        }
        Break(match ctx.operations.wait_of(&operation) {
            Wait::Blocked { problem, next_try } => {
                let problem =
                    problem.within("The present certificate is not replaced until a Secret keeps a copy of its key");
                Wait::Blocked { problem, next_try }
            }
            wait => wait,
        })
    }

    pub fn written(&mut self, from: &ObjectKey, secret: &ObjectKey) {
        self.0.iter_mut().filter(|backup| backup.from == *from).for_each(|backup| backup.secret = Some(secret.clone()));
    }

    /// Ends the backup's tracking once `place` is overwritten. Returns the event to send, and the old certificate.
    pub fn replaced(&mut self, target: &Target, place: &ObjectKey) -> Option<(Diagnostic, Option<Arc<Certificate>>)> {
        let Backup { certificate, secret, .. } = self.0.extract_if(.., |backup| backup.from == *place).last()?;
        let what = certificate.as_ref().map_or_else(
            || "a certificate and key that could not be used".to_owned(),
            |old| {
                format!("the certificate with serial {} for {}, valid until {}", old.serial, old.names, old.not_after)
            },
        );
        let wanted = Names::new(target.wants.iter().flat_map(|want| want.names.iter().cloned()));
        let dropped =
            certificate.as_ref().map(|old| adoption::dropped_names(old, &wanted)).filter(|names| !names.is_empty());
        let without = dropped.map(|names| format!(". The new one was not asked for {names}")).unwrap_or_default();
        let secret = secret?;
        tracing::info!(
            audit = "replaced",
            object = %place,
            serial = certificate.as_ref().map(|old| &old.serial),
            backup = %secret,
            "someone else's pair replaced"
        );
        let text = format!("Replaced {what}. Secret {secret} keeps that pair{without}");
        Some((wording::notice(Reason::Replaced, text), certificate))
    }
}

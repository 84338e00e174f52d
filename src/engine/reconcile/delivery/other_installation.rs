//! Leaving a target to another installation that serves it, and taking it over once that one has stopped.

use arcstr::ArcStr;

use crate::engine::policy::health;
use crate::engine::runtime::{Context, Operation};
use crate::model::{ClusterEffect, Diagnostic, Duration, Reason, Target, Time, minutes, seconds};

const RECHECK: Duration = seconds(30);
/// How long a target may go neglected by an installation that seems alive, or that we cannot see.
const GRACE: Duration = minutes(10);

#[derive(PartialEq)]
pub struct OtherInstallation {
    namespace: ArcStr,
    since: Time,
    /// Whether the other installation's Lease is held (None if we may not read it), and when we last tried to read it.
    lease: Option<(Option<bool>, Time)>,
}

impl OtherInstallation {
    pub fn note_lease(&mut self, held: Option<bool>, now: Time) {
        self.lease = Some((held, now));
    }
}

pub enum ServedBy {
    Us,
    /// The next reconcile will know.
    Unsettled,
    Other(Diagnostic),
}

pub fn served_by(ctx: &mut Context<'_>, target: &Target, other: &mut Option<OtherInstallation>) -> ServedBy {
    let own = &ctx.cache.config.install;
    let Some(install) = target.status.install.as_ref().filter(|install| *install != own) else {
        *other = None;
        ctx.shared.installations.forget(&target.key);
        return ServedBy::Us;
    };
    if ctx.shared.installations.has_taken_over(&target.key) {
        return ServedBy::Us;
    }
    other.take_if(|other| other.namespace != *install);
    let other =
        other.get_or_insert_with(|| OtherInstallation { namespace: install.clone(), since: ctx.now, lease: None });
    if other.lease.is_none_or(|(_, at)| ctx.due_or_requeue(at + RECHECK)) {
        ctx.start_on_cluster(Operation::ReadInstall, ClusterEffect::ReadInstall(install.clone()));
    }
    let Some((alive, _)) = other.lease else { return ServedBy::Unsettled };
    if alive == Some(false) || (ctx.now >= other.since + GRACE && is_neglected(ctx, target, alive)) {
        ctx.shared.installations.take_over(&target.key);
        ctx.enqueue_certificates_of(&target.key);
        ctx.requeue();
        return ServedBy::Unsettled;
    }
    let cause = format!("The route-acme install in namespace {install} serves it, so the one in {own} stands back");
    let fix = "Split the namespaces with --namespace or --exclude-namespace. To hand it over, remove the annotation acme.openshift.io/status";
    ServedBy::Other(Diagnostic::new(Reason::Conflict, cause, fix))
}

/// Whether the target needs a certificate, and the other installation plans no attempt.
/// One that is known to be alive keeps the target as long as it reports a problem.
fn is_neglected(ctx: &Context<'_>, target: &Target, alive: Option<bool>) -> bool {
    let in_need = target.wants.iter().any(|want| {
        match health::held(target, want, ctx.shared.secrets.certificate_for(ctx.cache, want)) {
            Some(certificate) => ctx.now >= certificate.expiring_from(),
            None => want.secret.is_none(),
        }
    });
    let will_try = target.status.next_attempt_at.is_some_and(|time| ctx.now < time + GRACE);
    let reports_a_problem = alive == Some(true) && target.status.reason.is_some_and(Reason::is_warning);
    in_need && !will_try && !reports_a_problem
}

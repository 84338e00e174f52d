//! Revoking the record's certificate. It never goes by what a Route holds, which could be anyone's certificate.

use std::ops::ControlFlow::{Break, Continue};

use super::Snapshot;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait};
use crate::model::{CaRequest, Duration, KeyChange, Stored};

const REVOKED_KEPT: usize = 8;

/// The certificate that a target asks to have revoked, if we ordered it and it is not revoked yet.
fn wanted(snapshot: &Snapshot<'_>) -> Option<Stored> {
    let current = snapshot.record.current.as_ref().filter(|current| !current.revoked && current.account.is_some())?;
    let asked =
        snapshot.targets.iter().any(|target| target.settings.revoke.as_ref() == Some(&current.certificate.serial));
    asked.then(|| snapshot.stored())?
}

/// Writes a revocation to the record. `revoked` is the fingerprint of what the CA has revoked.
pub fn store(ctx: &mut Context<'_>, snapshot: &mut Snapshot<'_>, revoked: Option<&str>) -> Flow {
    let is_done = wanted(snapshot).is_some_and(|stored| revoked == Some(&stored.fingerprint));
    let record = &mut snapshot.record;
    let Some(current) = record.current.as_mut().filter(|_| is_done) else { return Continue(()) };
    current.revoked = true;
    record.revoked.remember(&current.certificate.serial, REVOKED_KEPT);
    Break(snapshot.write_record(ctx, KeyChange::Keep))
}

/// Asks the CA. None if there is nothing to revoke.
pub fn request(ctx: &mut Context<'_>, snapshot: &Snapshot<'_>) -> Option<Wait> {
    let stored = wanted(snapshot)?;
    Some(match snapshot.issuer_of_current() {
        Ok(issuer) => match ctx.require_account(&issuer, Duration::MAX) {
            Continue(_) => ctx.start_at_ca(&issuer, Operation::Revoke, CaRequest::Revoke(stored)),
            Break(wait) => wait,
        },
        Err(problem) => problem.into(),
    })
}

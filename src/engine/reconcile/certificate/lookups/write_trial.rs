//! A certificate that no target has taken is renewed only once a dry run shows that its successor could be written.
//! Otherwise a policy that refuses the write, or a lost keystore password, would cost a certificate in every cycle.

use std::ops::ControlFlow::{Break, Continue};

use crate::engine::reconcile::certificate::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{ClusterEffect, Delivery, Stored};

#[derive(Default)]
pub struct WriteTrial {
    pub has_passed: bool,
}

impl WriteTrial {
    pub fn require(&self, ctx: &mut Context<'_>, cert: &WorkingCopy<'_>) -> Flow {
        let untaken =
            cert.record.current.as_ref().filter(|it| it.is_made_by_us() && !cert.may_hold(&it.certificate.serial));
        let (Some(current), Some(preconditions), Some(target), false) =
            (untaken, &cert.preconditions, cert.orderable.first(), self.has_passed)
        else {
            return Continue(());
        };
        let want =
            cert.cache.wants_of(target).find(|(want, key)| *key == cert.key && want.delivery != Delivery::Inline);
        let effect = ClusterEffect::TryWrite {
            place: want.and_then(|(want, _)| want.secret.clone()).unwrap_or_else(|| target.key.clone()),
            from: Stored {
                record: cert.cache.record_key(cert.key),
                preconditions: preconditions.clone(),
                fingerprint: current.certificate.fingerprint.clone(),
            },
            options: Box::new(cert.settings().secret_options.clone()),
        };
        Break(ctx.start_on_cluster(Operation::TryWrite, effect))
    }
}

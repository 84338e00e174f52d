//! Looking for the objects that route a certificate's other names. They need not be annotated, so no watch shows them.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use crate::engine::reconcile::certificate::working_copy::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{ClusterEffect, Duration, HostRouting, Time, doubling, minutes, seconds};

#[derive(Default)]
pub struct HostLookup {
    last: Option<(Arc<[HostRouting]>, Time)>,
    /// Lookups in a row that found nothing new.
    repeats: u32,
}

impl HostLookup {
    pub fn found(&self) -> Option<Arc<[HostRouting]>> {
        self.last.as_ref().map(|(found, _)| found.clone())
    }

    pub fn store(&mut self, found: Vec<HostRouting>, now: Time) {
        let is_same = self.last.as_ref().is_some_and(|(before, _)| **before == *found);
        (self.last, self.repeats) = (Some((found.into(), now)), if is_same { self.repeats + 1 } else { 0 });
    }

    /// Continues once the hosts have been looked up within `max_age`.
    pub fn require(&self, ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, max_age: Duration) -> Flow {
        let hosts = cert.names_to_look_up();
        if hosts.is_empty() || self.last.as_ref().is_some_and(|(_, at)| ctx.now.since(*at) < max_age) {
            return Continue(());
        }
        Break(ctx.start_on_cluster(
            Operation::FindHosts,
            ClusterEffect::FindHosts { namespace: cert.key.namespace.clone(), hosts },
        ))
    }

    /// Repeats the lookup at growing intervals. Call it while a new or changed object could unblock the certificate.
    pub fn poll(&self, ctx: &mut Context<'_>, cert: &WorkingCopy<'_>) {
        let interval = doubling(seconds(2), self.repeats / 8, minutes(1));
        if self.require(ctx, cert, interval).is_continue()
            && let Some((_, at)) = self.last
        {
            ctx.requeue_at(at + interval);
        }
    }
}

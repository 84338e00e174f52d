//! Following one router's default certificate, for `--use-default-certificate`.

use arcstr::ArcStr;

use crate::engine::key::ReconcileKey;
use crate::engine::policy::default_certificate::routers_to_ask;
use crate::engine::runtime::{Context, Operation};
use crate::model::{DefaultCertificate, Duration, Effect, Reply, Target, Time, seconds};

/// How often a router is probed.
/// This is less than `served::patience`, so that a renewed wildcard is known before it is reported as a mismatch.
const INTERVAL: Duration = seconds(10);

pub fn reconcile(ctx: &mut Context<'_>, name: &ArcStr, next_probe: &mut Time) {
    let is_behind = |target: &&Target| routers_to_ask(target).iter().any(|router| **router == **name);
    for finished in ctx.operations.take_finished() {
        *next_probe = ctx.now + INTERVAL;
        let seen = if let Ok(Reply::DefaultCertificate(seen)) = finished.outcome {
            seen
        } else {
            DefaultCertificate::Unreachable
        };
        if ctx.shared.default_certificates.note(name, seen, ctx.now) {
            for target in ctx.cache.managed_targets().filter(is_behind) {
                ctx.enqueue_certificates_of(&target.key);
                ctx.queue.push(ReconcileKey::Target(target.key.clone()));
            }
        }
        let is_named = ctx.cache.managed_targets().any(|target| is_behind(&target));
        if !ctx.shared.default_certificates.keep_following(name, is_named, ctx.now) {
            *next_probe = Time::default();
            return;
        }
    }
    if ctx.due_or_requeue(*next_probe) {
        ctx.start(Operation::ProbeServed, Effect::ProbeDefault(name.clone()));
    }
}

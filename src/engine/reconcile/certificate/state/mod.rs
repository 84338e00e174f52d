//! What a certificate remembers while it is not at rest.

pub mod live_order;
pub mod phase;

use std::collections::BTreeSet;

use self::phase::{Failed, Phase};
use crate::engine::policy::backoff::OrderFailure;
use crate::engine::reconcile::certificate::challenge::Checks;
use crate::engine::reconcile::certificate::challenge::dns01::{TxtPlaces, TxtRemovals};
use crate::engine::reconcile::certificate::fallback::Failing;
use crate::engine::reconcile::certificate::lookups::caa::CaaChecks;
use crate::engine::reconcile::certificate::lookups::namespace::NamespaceLookup;
use crate::engine::reconcile::certificate::lookups::preflight::Preflight;
use crate::engine::reconcile::certificate::lookups::rereads::Rereads;
use crate::engine::reconcile::certificate::lookups::still_served::StillServed;
use crate::engine::reconcile::certificate::lookups::write_trial::WriteTrial;
use crate::engine::runtime::Context;
use crate::engine::shared::NameReports;
use crate::model::{AriAdvice, ChainVerification, Diagnostic, Issuer, ObjectKey, Time, VerifyChain};

#[derive(Default)]
pub struct State {
    pub phase: Phase,
    pub failure: Option<Box<Failed>>,
    pub attempt: Attempt,
    pub namespace: NamespaceLookup,
    pub hosts: crate::engine::reconcile::certificate::lookups::hosts::HostLookup,
    pub txt_removals: TxtRemovals,
    pub verified: Option<(VerifyChain, ChainVerification)>,
    pub revoked: Option<RevocationAnswer>,
    pub still_served: StillServed,
    /// What the CA last advised for this ARI id.
    pub window: Option<(String, AriAdvice)>,
    pub held: Held,
    pub failing: Failing,
    pub has_had_targets: bool,
    /// The start of the last order that was dropped because another had come first.
    pub came_second: Option<Time>,
    pub report: Report,
    /// The issuer that was last used, and its revision.
    issuer: Option<(ObjectKey, String)>,
}

/// What a CA has said to a revocation.
pub struct RevocationAnswer {
    pub serial: String,
    pub directory: String,
    pub refusal: Option<Diagnostic>,
}

/// What one try at a certificate has found out. It is forgotten once a failure is on record.
#[derive(Default)]
pub struct Attempt {
    pub preparation: Preparation,
    pub txt_places: TxtPlaces,
    pub checks: Checks,
}

/// The part of an attempt that is of no use once the order is on record.
#[derive(Default)]
pub struct Preparation {
    pub preflight: Preflight,
    pub caa: CaaChecks,
    pub rereads: Rereads,
    pub write_trial: WriteTrial,
    /// Since when another certificate has had one of the names locked.
    pub locked_out_since: Option<Time>,
    /// The CA has refused an order that named the certificate that it replaces.
    pub without_replaces: bool,
    /// The names whose authorizations are being deactivated, since another namespace has validated them.
    pub deactivating: Vec<String>,
    /// The names whose authorizations have been deactivated.
    pub deactivated: BTreeSet<String>,
}

/// What the certificate has registered in the shared state.
#[derive(Default)]
pub struct Held {
    pub exposers: BTreeSet<ObjectKey>,
    pub backend: Option<ObjectKey>,
}

/// Worked out anew in each reconcile.
#[derive(Default)]
pub struct Report {
    pub issuer: Option<ObjectKey>,
    pub names: NameReports,
    /// Whether the certificate has asked the order limit to admit it.
    pub wants_turn: bool,
    /// Whether the certificate is waiting for a problem to be fixed.
    pub is_blocked: bool,
}

impl State {
    pub fn begin_reconcile(&mut self) {
        self.report = Report::default();
        self.attempt.preparation.preflight.begin_reconcile();
    }

    /// Lets go of what this reconcile had no use for.
    pub fn end_reconcile(&mut self, settled: bool) {
        if settled {
            self.phase.drop_unrecorded();
        }
        self.attempt.preparation.preflight.end_reconcile();
    }

    /// Keeps a failure until it is stored in the record. It replaces any earlier one that is not stored yet.
    pub fn fail(&mut self, failure: OrderFailure, order: Option<String>, keeps_order: bool) {
        self.failure = Some(Box::new(Failed { failure, order, keeps_order }));
    }

    /// Notes the issuer in use. If it has changed, the order's back-offs end, since they applied to the previous one.
    pub fn use_issuer(&mut self, ctx: &mut Context<'_>, issuer: &Issuer) {
        if !self.uses_issuer(issuer) {
            self.issuer = Some((issuer.key.clone(), issuer.revision.clone()));
            ctx.operations.clear_order_backoffs();
        }
    }

    pub fn uses_issuer(&self, issuer: &Issuer) -> bool {
        self.issuer.as_ref().is_some_and(|(key, revision)| *key == issuer.key && *revision == issuer.revision)
    }
}

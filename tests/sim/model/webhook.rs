//! An admission webhook, a policy or another tool that interferes with one kind of our writes.

use route_acme::model::ClusterEffect::*;
use route_acme::model::*;

use super::world::World;

type Matcher = fn(&ClusterEffect) -> bool;

#[derive(Clone, Copy)]
pub struct Webhook {
    pub matches: Matcher,
    pub action: Interference,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interference {
    Refuses,
    /// It cannot be reached, and the API server answers 500.
    Fails,
    Conflicts,
    /// The write goes through, and the object is at once put back as it was.
    Undoes,
}

/// Every kind of write that an issuance makes.
pub const WRITES: [(&str, Matcher); 12] = [
    ("a new record", |effect| matches!(effect, WriteRecord { preconditions: None, .. })),
    ("a record's update", |effect| matches!(effect, WriteRecord { preconditions: Some(_), .. })),
    ("a backend", |effect| matches!(effect, EnsureBackend { .. })),
    ("an exposer", |effect| matches!(effect, CreateExposer { .. })),
    ("an exposer with TLS", |effect| matches!(effect, CreateExposer { plan } if !plan.style.plain_http)),
    ("a TLS Secret", |effect| {
        matches!(
            effect,
            WriteSecret { .. }
                | CreatePlaceholder { .. }
                | TryWrite { place: ObjectKey { kind: Kind::TlsSecret, .. }, .. }
        )
    }),
    ("the routers' grant", |effect| matches!(effect, GrantRouter { .. })),
    ("any patch of a target", |effect| {
        matches!(effect, PatchTarget { .. } | TryWrite { place: ObjectKey { kind: Kind::Target(_), .. }, .. })
    }),
    ("a status", |effect| matches!(effect, PatchTarget { tls: TlsChange::Keep, .. })),
    ("a change of annotations", |effect| matches!(effect, PatchTarget { status, .. } if *status != StatusChange::Keep)),
    ("an event", |effect| matches!(effect, WriteEvent(_))),
    ("a deletion", |effect| matches!(effect, Delete { .. })),
];

fn written_object(effect: &ClusterEffect) -> Option<ObjectKey> {
    match effect {
        WriteRecord { key, .. } | EnsureBackend { key, .. } | WriteSecret { key, .. } | PatchTarget { key, .. } => {
            Some(key.clone())
        }
        CreateExposer { plan } => Some(plan.key.clone()),
        _ => None,
    }
}

impl World {
    pub(super) fn through_webhook(&mut self, replica: usize, effect: ClusterEffect) -> Outcome {
        let is_read = matches!(
            effect,
            ReadNamespace(_) | ReadInstall(_) | ReadSecret(_) | Reread(_) | FindSibling { .. } | CheckKeystore { .. }
        );
        self.attempted_writes += usize::from(!is_read);
        let Some(webhook) = self.cluster.webhook.filter(|webhook| (webhook.matches)(&effect)) else {
            return self.on_cluster(replica, effect);
        };
        let is_exposing = matches!(effect, CreateExposer { .. } | EnsureBackend { .. });
        match webhook.action {
            Interference::Refuses => {
                let reason = if is_exposing { Reason::ExposerRejected } else { Reason::ClusterError };
                Err(Diagnostic::new(reason, "A policy denies the request", "Fix what it names").into())
            }
            Interference::Fails => {
                Err(Failure::unavailable(Diagnostic::new(Reason::ClusterError, "Failed calling webhook", "Wait")))
            }
            Interference::Conflicts => Err(Failure::Blocked(wording::write_keeps_conflicting())),
            Interference::Undoes => {
                let Some(key) = written_object(&effect) else { return self.on_cluster(replica, effect) };
                let before = self.cluster.objects.get(&key).map(|entry| entry.body.clone());
                let outcome = self.on_cluster(replica, effect);
                match before {
                    Some(body) if key.kind != Kind::Backend => self.put(&key, body),
                    _ => self.delete(&key),
                }
                outcome
            }
        }
    }
}

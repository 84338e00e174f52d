//! List, then watch, for ever. Objects go straight to the engine, in the server's order; nothing is cached here.
//!
//! kube's watcher is not used because the engine needs each list's version, and because an absent
//! CRD or a missing right must be told apart from a failure and waited for quietly.

mod scope;

use std::collections::BTreeSet;
use std::convert::Infallible;

use http_body_util::BodyExt;
use kube::api::{ListParams, WatchParams};
use serde::Deserialize;
use tokio::sync::{mpsc, watch};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, timeout_at};

pub use self::scope::{Scope, all};
use super::pages::{Manner, Pages};
use super::with_causes;
use super::{ApiResult, Cluster, Collection, DEADLINE, Restores, SharedReader};
use crate::api::cluster_facts::{self, ClusterFacts};
use crate::api::pem::KeyCheck;
use crate::api::{Manifest, Reader, resource_of};
use crate::model::{Change, Duration, Input, Role, Source, TargetKind, doubling, millis, seconds};

const WATCH_SECONDS: u32 = 290;
const WHILE_UNAVAILABLE: Duration = seconds(10);
/// OpenShift serves Routes from a server of its own, and answers 404 for moments while that is replaced.
const NOT_FOUND_BELIEVED: Duration = seconds(120);

pub struct Watch {
    pub source: Source,
    parameters: ListParams,
    cluster: Cluster,
    reader: SharedReader,
    first_lists: FirstLists,
}

/// The roles that must be listed before any target is, and have not been yet.
#[derive(Clone, Default)]
struct FirstLists(watch::Sender<BTreeSet<Role>>);

impl FirstLists {
    fn expect(&self, watched: impl Iterator<Item = Role>) {
        let comes_first = |role: &Role| matches!(role, Role::Record | Role::Namespace | Role::Infrastructure);
        self.0.send_replace(watched.filter(comes_first).collect());
    }
}

/// Where a watch goes on from.
struct Position {
    version: String,
    /// Those that its objects were read with.
    facts: ClusterFacts,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    object: Manifest,
}

impl Watch {
    fn collection(&self) -> Collection<'_> {
        self.cluster.at(resource_of(self.source.role), self.source.namespace.as_deref().unwrap_or_default())
    }

    fn metadata_only(&self) -> bool {
        matches!(self.source.role, Role::Record | Role::Backend | Role::Namespace)
    }

    pub async fn run(self, inputs: mpsc::Sender<Input>, restores: Restores) -> Infallible {
        let (mut position, mut versions) = (None::<Position>, restores.observer());
        let (mut failures, mut last_worked, mut unavailable) = (0, None, false);
        if self.source.role.target_kind().is_some() {
            _ = self.first_lists.0.subscribe().wait_for(BTreeSet::is_empty).await;
        }
        loop {
            let began = Instant::now();
            let result = match &mut position {
                // Asking by a watch keeps an idle controller to watches and its Lease.
                None if unavailable => self.open("", 1).await.map(|_| unavailable = false),
                None => self.list_from_start(&inputs).await.map(|listed| position = Some(listed)),
                Some(reached) => {
                    self.follow(reached, &inputs).await.map(|may_go_on| _ = position.take_if(|_| !may_go_on))
                }
            };
            position.iter().filter_map(|it| it.version.parse().ok()).for_each(|version| versions.observe(version));
            if !result.as_ref().is_err_and(|error| error.is_not_found()) && position.is_some() {
                last_worked = Some(Instant::now());
            }
            let is_passing = |error: &super::ApiError| {
                error.is_not_found() && last_worked.is_some_and(|time| time.elapsed() < NOT_FOUND_BELIEVED)
            };
            if began.elapsed() > seconds(5) {
                failures = 0;
            }
            let has_answered = || self.first_lists.0.send_if_modified(|roles| roles.remove(&self.source.role));
            match result {
                Ok(()) => _ = has_answered(),
                Err(error) if (error.is_not_found() || error.is_forbidden()) && !is_passing(&error) => {
                    if !std::mem::replace(&mut unavailable, true) {
                        self.report_unavailable(&error);
                        let (source, api_missing) = (self.source.clone(), error.is_not_found());
                        _ = inputs.send(Input::Unavailable { source, api_missing }).await;
                    }
                    has_answered();
                    position = None;
                    sleep(WHILE_UNAVAILABLE).await;
                }
                Err(error) => {
                    tracing::warn!(%error, "watch interrupted");
                    position.take_if(|_| error.code == 410);
                    let pause = doubling(millis(200), failures, seconds(10));
                    failures += 1;
                    sleep(pause.max(error.retry_after.unwrap_or_default().min(seconds(60)))).await;
                }
            }
        }
    }

    fn report_unavailable(&self, error: &super::ApiError) {
        let namespace = self.source.namespace.as_deref().unwrap_or("(all)");
        let resource = error.resource;
        let is_optional = matches!(
            self.source.role,
            Role::ACME_ISSUER
                | Role::CLUSTER_ISSUER
                | Role::IngressClass
                | Role::Namespace
                | Role::RouterDomain
                | Role::Target(TargetKind::AcmeCertificate)
        );
        if error.is_not_found() {
            tracing::info!(namespace, "the cluster has no {resource} API; going on without it until it appears");
        } else if is_optional {
            tracing::info!(namespace, "the controller may not list {resource}; going on without them until it may");
        } else {
            tracing::warn!(namespace, %error, "the controller may not list {resource}; going on without them until it may");
        }
    }

    /// For a command, which lists once and follows nothing.
    pub async fn list(&self, inputs: &mpsc::Sender<Input>) -> ApiResult<()> {
        self.list_from_start(inputs).await.map(drop)
    }

    async fn list_from_start(&self, inputs: &mpsc::Sender<Input>) -> ApiResult<Position> {
        let manner = Manner { metadata_only: self.metadata_only(), close_connections: true };
        let mut pages = Pages::new(self.collection(), self.parameters.clone(), manner);
        let reader = Reader { key_check: KeyCheck::PublicKeysOnly, ..Reader::clone(&self.reader.get()) };
        let (role, mut has_begun, mut listed) = (self.source.role, false, ClusterFacts::default());
        while let Some(objects) = pages.next().await? {
            if !std::mem::replace(&mut has_begun, true) {
                _ = inputs.send(Input::Listing(self.source.clone())).await;
            }
            for object in objects {
                let object = object?;
                listed.note(role, &object, true);
                _ = inputs.send(Input::Changed(reader.read(role, &object))).await;
            }
            yield_now().await;
        }
        self.reader.edit_facts(|facts| *facts = facts.with_part_of(role, &listed));
        let (source, version) = (self.source.clone(), pages.into_version());
        _ = inputs.send(Input::Listed { source, version: version.parse().unwrap_or(0) }).await;
        Ok(Position { version, facts: reader.facts })
    }

    /// Passes events on until the watch ends. Returns false if the objects must be listed again.
    async fn follow(&self, position: &mut Position, inputs: &mpsc::Sender<Input>) -> ApiResult<bool> {
        let (role, began) = (self.source.role, Instant::now());
        let broken = |code: u16, why: String| self.collection().error("watch", code, why);
        let mut body = self.open(&position.version, WATCH_SECONDS).await?;
        let silent_after = began + seconds(WATCH_SECONDS.into()) + DEADLINE;
        let (mut buffer, mut has_shown_anything) = (Vec::new(), false);
        loop {
            let frame = tokio::select! {
                frame = timeout_at(silent_after, body.frame()) => frame,
                () = self.reader.facts_differ(cluster_facts::needed_by(role), &position.facts) => return Ok(false),
            };
            let Ok(Some(frame)) = frame else { break };
            let frame = frame.map_err(|error| broken(0, with_causes(&error)))?;
            let Some(data) = frame.data_ref() else { continue };
            buffer.extend_from_slice(data);
            let Some(last) = data.iter().rposition(|byte| *byte == b'\n') else { continue };
            let rest = buffer.split_off(buffer.len() - data.len() + last + 1);
            let lines = std::mem::replace(&mut buffer, rest);
            for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                // Whatever the error, and whatever cannot be read, a new list sets it right.
                let event = serde_json::from_slice::<Event>(line).ok().filter(|event| event.kind != "ERROR");
                let Event { kind, object } = event.ok_or_else(|| broken(410, "the watch has expired".to_owned()))?;
                if kind != "BOOKMARK" {
                    _ = inputs.send(Input::Changed(self.read_event(&object, kind != "DELETED"))).await;
                }
                (position.version, has_shown_anything) = (object.metadata.resource_version, true);
            }
        }
        if began.elapsed() < seconds(1) {
            return Err(broken(0, "the watch ended at once".to_owned()));
        }
        // A server that etcd's restore has put behind our version waits for that version in silence.
        Ok(has_shown_anything)
    }

    fn read_event(&self, object: &Manifest, exists: bool) -> Change {
        let role = self.source.role;
        if matches!(role, Role::Namespace | Role::Infrastructure) {
            self.reader.edit_facts(|facts| facts.note(role, object, exists));
        }
        if exists {
            self.reader.get().read(role, object)
        } else {
            Change { key: object.key(role), version: object.version(), object: None }
        }
    }

    async fn open(&self, version: &str, for_seconds: u32) -> ApiResult<kube::client::Body> {
        let ListParams { label_selector, field_selector, .. } = self.parameters.clone();
        let parameters =
            WatchParams { label_selector, field_selector, timeout: Some(for_seconds), ..WatchParams::default() };
        let collection = self.collection();
        let requests = collection.requests();
        let request = if self.metadata_only() {
            requests.watch_metadata(&parameters, version)
        } else {
            requests.watch(&parameters, version)
        };
        collection.in_time("watch", collection.open("watch", request)).await
    }
}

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
use super::pages::{PageOptions, Pages};
use super::{ApiResult, Cluster, Collection, DEADLINE, Restores, SharedDecoder, with_causes};
use crate::api::cluster_facts::{self, ClusterFacts};
use crate::api::pem::KeyCheck;
use crate::api::{Decoder, Manifest, resource_of};
use crate::model::{Change, Duration, Input, Kind, Source, TargetKind, doubling, millis, seconds};

const WATCH_SECONDS: u32 = 290;
const WHILE_UNAVAILABLE: Duration = seconds(10);
/// How long a 404 is treated as temporary after a watch has worked.
/// OpenShift serves Routes from a separate API server, and answers 404 for moments while that is replaced.
const NOT_FOUND_BELIEVED: Duration = seconds(120);

pub struct Watch {
    pub source: Source,
    parameters: ListParams,
    cluster: Cluster,
    decoder: SharedDecoder,
    first_lists: FirstLists,
}

/// The kinds that must be listed before any target is, and have not been yet.
#[derive(Clone, Default)]
struct FirstLists(watch::Sender<BTreeSet<Kind>>);

impl FirstLists {
    fn expect(&self, watched: impl Iterator<Item = Kind>) {
        let comes_first = |kind: &Kind| *kind == Kind::Record || cluster_facts::SOURCES.contains(kind);
        self.0.send_replace(watched.filter(comes_first).collect());
    }
}

/// Where a watch resumes.
struct Position {
    version: String,
    /// The facts with which the watch's objects were decoded. When they change, the objects are listed again.
    facts: ClusterFacts,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    change: String,
    object: Manifest,
}

impl Watch {
    fn collection(&self) -> Collection<'_> {
        self.cluster.at(resource_of(self.source.kind), self.source.namespace.as_deref().unwrap_or_default())
    }

    fn metadata_only(&self) -> bool {
        matches!(
            self.source.kind,
            Kind::Record | Kind::Backend | Kind::Namespace | Kind::RouterRole | Kind::RouterRoleBinding
        )
    }

    pub async fn run(self, inputs: mpsc::Sender<Input>, restores: Restores) -> Infallible {
        let (mut position, mut versions) = (None::<Position>, restores.observer());
        let (mut failures, mut last_worked, mut unavailable) = (0, None, false);
        if self.source.kind.target_kind().is_some() {
            _ = self.first_lists.0.subscribe().wait_for(BTreeSet::is_empty).await;
        }
        loop {
            let began = Instant::now();
            let result = match &mut position {
                // Test for the API with a short watch, so that an idle controller sends only watches and Lease
                // requests.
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
            let has_answered = || self.first_lists.0.send_if_modified(|kinds| kinds.remove(&self.source.kind));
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
                    // Most installs lack the right to list Roles for good, and each refusal is in the audit log.
                    let is_usual = Kind::ROUTER_GRANT.contains(&self.source.kind);
                    sleep(if is_usual { WHILE_UNAVAILABLE * 30 } else { WHILE_UNAVAILABLE }).await;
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
            self.source.kind,
            Kind::ACME_ISSUER
                | Kind::CLUSTER_ISSUER
                | Kind::IngressClass
                | Kind::Namespace
                | Kind::RouterDomain
                | Kind::RouterRole
                | Kind::RouterRoleBinding
                | Kind::Target(TargetKind::AcmeCertificate)
        );
        if error.is_not_found() {
            tracing::info!(namespace, "the cluster has no {resource} API; going on without it until it appears");
        } else if is_optional {
            tracing::info!(namespace, "the controller may not list {resource}; going on without them until it may");
        } else {
            tracing::warn!(namespace, %error, "the controller may not list {resource}; going on without them until it may");
        }
    }

    /// Lists the objects once and does not watch them, as commands need.
    pub async fn list(&self, inputs: &mpsc::Sender<Input>) -> ApiResult<()> {
        self.list_from_start(inputs).await.map(drop)
    }

    async fn list_from_start(&self, inputs: &mpsc::Sender<Input>) -> ApiResult<Position> {
        let options = PageOptions { metadata_only: self.metadata_only(), close_connections: true };
        let mut pages = Pages::new(self.collection(), self.parameters.clone(), options);
        let decoder = Decoder { key_check: KeyCheck::PublicKeysOnly, ..Decoder::clone(&self.decoder.get()) };
        let (kind, mut has_begun, mut listed) = (self.source.kind, false, ClusterFacts::default());
        while let Some(objects) = pages.next().await? {
            if !std::mem::replace(&mut has_begun, true) {
                _ = inputs.send(Input::Listing(self.source.clone())).await;
            }
            for object in objects {
                let object = object?;
                listed.note(kind, &object, true);
                _ = inputs.send(Input::Changed(decoder.read(kind, &object))).await;
            }
            yield_now().await;
        }
        self.decoder.edit_facts(|facts| *facts = facts.with_part_of(kind, &listed));
        let (source, version) = (self.source.clone(), pages.into_version());
        _ = inputs.send(Input::Listed { source, version: version.parse().unwrap_or(0) }).await;
        Ok(Position { version, facts: decoder.facts })
    }

    /// Passes events on until the watch ends. Returns false if the objects must be listed again.
    async fn follow(&self, position: &mut Position, inputs: &mpsc::Sender<Input>) -> ApiResult<bool> {
        let (kind, began) = (self.source.kind, Instant::now());
        let broken = |code: u16, why: String| self.collection().error("watch", code, why);
        let mut body = self.open(&position.version, WATCH_SECONDS).await?;
        let silent_after = began + seconds(WATCH_SECONDS.into()) + DEADLINE;
        let (mut buffer, mut has_shown_anything) = (Vec::new(), false);
        loop {
            let frame = tokio::select! {
                frame = timeout_at(silent_after, body.frame()) => frame,
                () = self.decoder.facts_differ(cluster_facts::needed_by(kind), &position.facts) => return Ok(false),
            };
            let Ok(Some(frame)) = frame else { break };
            let frame = frame.map_err(|error| broken(0, with_causes(&error)))?;
            let Some(data) = frame.data_ref() else { continue };
            buffer.extend_from_slice(data);
            let Some(last) = data.iter().rposition(|byte| *byte == b'\n') else { continue };
            let rest = buffer.split_off(buffer.len() - data.len() + last + 1);
            let lines = std::mem::replace(&mut buffer, rest);
            for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                // Treat an ERROR event or an unreadable one as an expired watch, since a new list repairs either.
                let event = serde_json::from_slice::<Event>(line).ok().filter(|event| event.change != "ERROR");
                let Event { change, object } = event.ok_or_else(|| broken(410, "the watch has expired".to_owned()))?;
                if change != "BOOKMARK" {
                    _ = inputs.send(Input::Changed(self.read_event(&object, change != "DELETED"))).await;
                }
                (position.version, has_shown_anything) = (object.metadata.resource_version, true);
            }
        }
        if began.elapsed() < seconds(1) {
            return Err(broken(0, "the watch ended at once".to_owned()));
        }
        // List again if the watch showed nothing, not even a bookmark.
        // After an etcd restore, the server waits in silence for a version that it has not reached.
        Ok(has_shown_anything)
    }

    fn read_event(&self, object: &Manifest, exists: bool) -> Change {
        let kind = self.source.kind;
        if cluster_facts::SOURCES.contains(&kind) {
            self.decoder.edit_facts(|facts| facts.note(kind, object, exists));
        }
        if exists {
            self.decoder.get().read(kind, object)
        } else {
            Change { key: object.key(kind), version: object.version(), object: None }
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

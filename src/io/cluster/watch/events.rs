//! Reading one watch's objects, from its lists and its events, with namespaces taking turns.

use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Watch;
use super::outdated::Outdated;
use super::quota::{ObjectVersion, ReadQuota, ReadingTime, timed};
use crate::api::{Manifest, Reader, related, resource_of};
use crate::io::cluster::{ApiError, ApiResult, DEADLINE};
use crate::model::text::with_causes;
use crate::model::{Change, Duration, Input, seconds};

const WATCH_SECONDS: u32 = 290;
/// For a postponed object. Every other event waits meanwhile.
const FETCH_DEADLINE: Duration = seconds(2);

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    object: Manifest,
}

pub struct Events<'a> {
    watch: &'a Watch,
    inputs: &'a mpsc::Sender<Input>,
    quota: ReadQuota,
    outdated: Outdated<'a>,
    /// Whether the engine was last told `Unavailable`. The next list may then postpone nothing.
    pub was_unavailable: bool,
}

impl<'a> Events<'a> {
    pub fn new(watch: &'a Watch, inputs: &'a mpsc::Sender<Input>) -> Self {
        Self { watch, inputs, quota: ReadQuota::default(), outdated: Outdated::new(watch), was_unavailable: false }
    }

    /// Returns the version from which to follow.
    pub async fn list(&mut self, from_cache: bool) -> ApiResult<String> {
        let (watch, inputs) = (self.watch, self.inputs);
        watch.dependencies.clear_outdated(&watch.source);
        self.outdated = Outdated::new(watch);
        self.quota.begin_list();
        let version = watch.list_by(from_cache, inputs, |reader, object| self.read_listed(reader, object)).await?;
        self.quota.end_list();
        self.was_unavailable = false;
        Ok(version)
    }

    /// None if the object must wait for its namespace's turn.
    fn read_listed(&mut self, reader: &Reader, object: &Manifest) -> Option<Change> {
        let (namespace, role) = (&object.metadata.namespace, self.watch.source.role);
        let was_behind = self.quota.is_behind(namespace);
        let may_wait = !self.was_unavailable && self.watch.may_postpone_in_list(object);
        if !(may_wait && self.quota.postpone(object, Instant::now())) {
            let (change, took) = self.read(reader, object);
            self.quota.charge_reading_in_list(namespace, took, Instant::now());
            return Some(change);
        }
        if !was_behind {
            tracing::warn!(namespace, "this namespace's {role} objects are slow to read; its certificates may be late");
        }
        None
    }

    fn read(&mut self, reader: &Reader, object: &Manifest) -> (Change, ReadingTime) {
        timed(|| {
            self.outdated.note(object, true);
            reader.read(self.watch.source.role, object)
        })
    }

    /// Passes events on until the server ends the watch, keeping `version` at the last one.
    pub async fn follow(&mut self, version: &mut Option<String>) -> ApiResult<()> {
        let (watch, began) = (self.watch, Instant::now());
        let broken = |code: u16, why: String| watch.collection().error("watch", code, why);
        let mut body = watch.open(version.as_deref().unwrap_or_default(), WATCH_SECONDS).await?;
        let silent_after = began + seconds(WATCH_SECONDS.into()) + DEADLINE;
        let mut buffer = Vec::new();
        loop {
            let frame = tokio::select! {
                frame = tokio::time::timeout_at(silent_after, body.frame()) => frame,
                object = next_postponed(&self.quota) => {
                    self.read_postponed(&object).await;
                    continue;
                }
                outdated = self.outdated.next() => {
                    // If they cannot be found, a new list reads them with all others.
                    let outdated = outdated.map_err(|error| ApiError { code: 410, ..error })?;
                    let reached = version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0);
                    self.read_again(outdated, reached).await;
                    continue;
                }
            };
            let Ok(Some(frame)) = frame else { break };
            let frame = frame.map_err(|error| broken(0, with_causes(&error)))?;
            let Some(data) = frame.data_ref() else { continue };
            buffer.extend_from_slice(data);
            let Some(last) = data.iter().rposition(|byte| *byte == b'\n') else { continue };
            let rest = buffer.split_off(buffer.len() - data.len() + last + 1);
            for line in
                std::mem::replace(&mut buffer, rest).split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
            {
                // Whatever the error, and whatever cannot be read, a new list sets it right.
                let event = serde_json::from_slice::<Event>(line).ok().filter(|event| event.kind != "ERROR");
                let Event { kind, object } = event.ok_or_else(|| broken(410, "the watch has expired".to_owned()))?;
                let was_behind = self.quota.is_behind(&object.metadata.namespace);
                match kind.as_str() {
                    "BOOKMARK" => {}
                    "DELETED" => self.pass_on(&object, false).await,
                    _ if watch.may_postpone(&object) && self.quota.postpone(&object, Instant::now()) => {}
                    _ => self.pass_on(&object, true).await,
                }
                self.report_postponing(&object.metadata.namespace, was_behind).await;
                *version = Some(object.metadata.resource_version);
            }
        }
        if began.elapsed() < seconds(1) { Err(broken(0, "the watch ended at once".to_owned())) } else { Ok(()) }
    }

    async fn pass_on(&mut self, object: &Manifest, exists: bool) {
        let Watch { source, reader, dependencies, .. } = self.watch;
        let (role, metadata) = (source.role, &object.metadata);
        let change = if exists {
            let (change, took) = self.read(reader, object);
            self.quota.charge_reading(&metadata.namespace, took.elapsed, Instant::now());
            change
        } else {
            self.outdated.note(object, false);
            Change { key: object.key(role), version: object.version(), object: None }
        };
        self.quota.forget(&metadata.namespace, &metadata.name);
        if related::is_related(role) {
            let concerned = reader.related.write().set(change.key.clone(), exists.then_some(object));
            dependencies.note_change(role, &concerned);
        }
        _ = self.inputs.send(Input::Changed(change)).await;
    }

    /// A version beyond `reached` is left out, since the watch has yet to show it.
    async fn read_again(&mut self, outdated: Vec<ObjectVersion>, reached: u64) {
        for object in outdated.into_iter().filter(|object| object.version <= reached) {
            let (namespace, was_behind) = (object.namespace.clone(), self.quota.is_behind(&object.namespace));
            self.quota.read_again(object, Instant::now());
            self.report_postponing(&namespace, was_behind).await;
        }
    }

    /// By a list, since we may not `get` issuers.
    async fn read_postponed(&mut self, ObjectVersion { namespace, name, version }: &ObjectVersion) {
        let (watch, began) = (self.watch, Instant::now());
        let collection = watch.cluster.at(resource_of(watch.source.role), namespace);
        let fetch = collection.find_by_list(name, watch.parameters.label_selector.as_deref());
        let fetched = collection.within(FETCH_DEADLINE, "list", fetch).await;
        self.quota.charge(namespace, if fetched.is_ok() { began.elapsed() } else { FETCH_DEADLINE }, Instant::now());
        match fetched {
            Ok(Some(object)) if object.version() == *version => self.pass_on(&object, true).await,
            Ok(Some(_)) => self.quota.note_overtaken(namespace, name),
            // The watch shows the deletion by itself.
            Ok(None) => self.quota.forget(namespace, name),
            Err(error) => {
                tracing::warn!(namespace, name, %error, "cannot fetch an object whose reading was postponed; trying again");
                self.quota.note_failed(namespace, name);
            }
        }
        self.report_postponing(namespace, true).await;
    }

    async fn report_postponing(&mut self, namespace: &str, was_behind: bool) {
        let (role, is_behind) = (self.watch.source.role, self.quota.is_behind(namespace));
        if is_behind != was_behind {
            _ = self.inputs.send(Input::Postponing { role, namespace: namespace.into(), is_behind }).await;
        }
    }
}

async fn next_postponed(quota: &ReadQuota) -> ObjectVersion {
    let Some((due, object)) = quota.next(Instant::now()) else { return std::future::pending().await };
    // A timer takes at least a millisecond, and each event would start it afresh.
    if Instant::now() < due {
        sleep_until(due).await;
    }
    object
}

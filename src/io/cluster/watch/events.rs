//! Following one watch's events.

use http_body_util::BodyExt;
use kube::api::ListParams;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Watch;
use super::quota::{Postponed, ReadQuota};
use crate::api::{Manifest, TEMPORARY_LABEL, related, resource_of};
use crate::io::cluster::{ApiResult, DEADLINE};
use crate::model::text::with_causes;
use crate::model::{Change, Duration, Input, Role, seconds};

const WATCH_SECONDS: u32 = 290;
/// For a postponed object. Every other event waits meanwhile.
const FETCH_DEADLINE: Duration = seconds(2);

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    object: Manifest,
}

impl Watch {
    /// Passes events on until the server ends the watch, keeping `version` at the last one.
    pub(super) async fn follow(
        &self,
        version: &mut Option<String>,
        quota: &mut ReadQuota,
        inputs: &mpsc::Sender<Input>,
    ) -> ApiResult<()> {
        let broken = |code: u16, why: String| self.collection().error("watch", code, why);
        let began = Instant::now();
        let mut body = self.open(version.as_deref().unwrap_or_default(), WATCH_SECONDS).await?;
        let silent_after = began + seconds(WATCH_SECONDS.into()) + DEADLINE;
        let mut buffer = Vec::new();
        loop {
            let frame = tokio::select! {
                frame = tokio::time::timeout_at(silent_after, body.frame()) => frame,
                object = next_postponed(quota) => {
                    self.read_postponed(&object, quota, inputs).await;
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
                let was_behind = quota.is_behind(&object.metadata.namespace);
                match kind.as_str() {
                    "BOOKMARK" => {}
                    "DELETED" => self.pass_on(&object, false, quota, inputs).await,
                    _ if self.may_wait(&object) && quota.postpone(&object.metadata, Instant::now()) => {}
                    _ => self.pass_on(&object, true, quota, inputs).await,
                }
                if quota.is_behind(&object.metadata.namespace) != was_behind {
                    self.report_postponing(&object.metadata.namespace, !was_behind, inputs).await;
                }
                *version = Some(object.metadata.resource_version);
            }
        }
        if began.elapsed() < seconds(1) { Err(broken(0, "the watch ended at once".to_owned())) } else { Ok(()) }
    }

    /// The engine relies on the order of events for records, exposers and objects that are gone.
    fn may_wait(&self, object: &Manifest) -> bool {
        matches!(self.source.role, Role::Target(_) | Role::Issuer(_) | Role::TlsSecret)
            && object.label(TEMPORARY_LABEL) != Some("true")
    }

    async fn pass_on(&self, object: &Manifest, exists: bool, quota: &mut ReadQuota, inputs: &mpsc::Sender<Input>) {
        let (role, metadata, began) = (self.source.role, &object.metadata, Instant::now());
        let change = if exists {
            self.reader.read(role, object)
        } else {
            Change { key: object.key(role), version: object.version(), object: None }
        };
        quota.forget(&metadata.namespace, &metadata.name);
        quota.charge(&metadata.namespace, began.elapsed(), Instant::now());
        if related::is_related(role) && self.reader.related.write().set(change.key.clone(), exists.then_some(object)) {
            self.dependencies.note_change(role);
        }
        _ = inputs.send(Input::Changed(change)).await;
    }

    /// By a list, since we may not `get` issuers.
    async fn read_postponed(&self, wanted: &Postponed, quota: &mut ReadQuota, inputs: &mpsc::Sender<Input>) {
        let Postponed { namespace, name, version } = wanted;
        let by_name = ListParams { field_selector: Some(format!("metadata.name={name}")), ..self.parameters.clone() };
        let collection = self.cluster.at(resource_of(self.source.role), namespace);
        let late = |_| Err(collection.error("list", 0, "no answer in time".to_owned()));
        let fetched = tokio::time::timeout(FETCH_DEADLINE, collection.list::<Manifest>(&by_name)).await;
        match fetched.unwrap_or_else(late).as_deref() {
            Ok([object]) if object.metadata.resource_version == *version => {
                self.pass_on(object, true, quota, inputs).await
            }
            // It has changed again, and the watch has yet to show that.
            Ok(_) => quota.forget(namespace, name),
            Err(error) => {
                tracing::warn!(%error, "cannot fetch an object whose reading was postponed; trying again");
                quota.charge(namespace, FETCH_DEADLINE, Instant::now());
            }
        }
        if !quota.is_behind(namespace) {
            self.report_postponing(namespace, false, inputs).await;
        }
    }

    async fn report_postponing(&self, namespace: &str, is_behind: bool, inputs: &mpsc::Sender<Input>) {
        _ = inputs.send(Input::Postponing { role: self.source.role, namespace: namespace.into(), is_behind }).await;
    }
}

async fn next_postponed(quota: &ReadQuota) -> Postponed {
    let Some((due, object)) = quota.next(Instant::now()) else { return std::future::pending().await };
    sleep_until(due).await;
    object
}

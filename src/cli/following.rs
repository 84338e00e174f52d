//! Asking the controller for something through an annotation, and watching it act.

use anyhow::Context;
use serde_json::{Value, json};

use super::client::{Event, Subject};
use super::output::{self, safe, say};
use crate::api::{Manifest, Resource, record, status, targets};
use crate::io::cluster::{ApiResult, Cluster};
use crate::io::now;
use crate::model::{Duration, Reason, State, Status, Time, millis, roughly, seconds, wording};

/// How long a request is repeated while the API server restarts or sheds load.
pub const PATIENCE: Duration = seconds(60);

/// Repeats a request that is safe to repeat, while it fails in a way that passes.
/// `longest` counts from the first failure, which may have been a timeout.
pub async fn patiently<T, F: Future<Output = ApiResult<T>>>(
    longest: Duration,
    request: impl Fn() -> F,
) -> ApiResult<T> {
    let mut failing_since = None;
    loop {
        match request().await {
            Err(error) if error.is_passing() && now() < *failing_since.get_or_insert_with(now) + longest => {
                match error.retry_after {
                    Some(asked) => tokio::time::sleep(asked.clamp(millis(200), seconds(30))).await,
                    None => pause(failing_since.unwrap_or_default(), millis(200)).await,
                }
            }
            result => return result,
        }
    }
}

/// Sleeps between two tries, and longer as they go on.
pub async fn pause(began: Time, shortest: Duration) {
    tokio::time::sleep((now().since(began) / 10).clamp(shortest, seconds(2))).await;
}

#[derive(Default)]
pub struct Ask {
    pub annotations: Value,
    /// In words.
    pub what: String,
    /// The serial numbers that the object is to stop holding.
    pub replace: Vec<String>,
    pub revoke: Vec<String>,
}

impl Ask {
    pub async fn send(&self, cluster: &Cluster, resource: Resource, to: &Manifest) -> ApiResult<()> {
        let patch = json!({"metadata": {"uid": to.metadata.uid, "annotations": self.annotations}});
        let objects = cluster.at(resource, &to.metadata.namespace);
        patiently(PATIENCE, || objects.patch_as("route-acme-cli", &to.metadata.name, &patch, false)).await.map(drop)
    }
}

/// Why a request has not been met.
pub struct Unfinished {
    pub why: String,
    pub is_rate_limited: bool,
}

impl<E: std::fmt::Display> From<E> for Unfinished {
    fn from(error: E) -> Self {
        Self { why: format!("{error:#}"), is_rate_limited: false }
    }
}

/// Returns the status once all that was asked is done. If `shown` is given, it prints each event that is not in it.
pub async fn wait(
    cluster: &Cluster,
    before: &Subject,
    ask: &Ask,
    mut shown: Option<Vec<Event>>,
    timeout: Duration,
) -> Result<Status, Unfinished> {
    let (began, earlier) = (now(), before.status.clone().unwrap_or_default());
    let objects = cluster.at(targets::adapter(before.kind).resource(), &before.manifest.metadata.namespace);
    loop {
        pause(began, millis(if shown.is_some() { 200 } else { 500 })).await;
        let found = patiently((began + timeout).since(now()), || objects.find(&before.manifest.metadata.name)).await?;
        let found = found.with_context(|| format!("{} has been deleted", before.title()))?;
        let status = status::read(&found).filter(|status| status.install.is_some()).unwrap_or_default();
        if let Some(shown) = &mut shown {
            print_new(before.events(cluster).await, shown, began)?;
        }
        let held = status.all_serials();
        let is_revoking = ask.revoke.iter().any(|it| status.revoking.contains(it) || status.replaced.contains(it));
        // Of several certificates, one that was missing before does not hold up the rest.
        let is_ready =
            status.state == Some(State::Ready) || (!earlier.serials.is_empty() && earlier.state != Some(State::Ready));
        let holds_new =
            held.len() >= earlier.all_serials().len().max(1) && ask.replace.iter().all(|serial| !held.contains(serial));
        let is_replaced = (ask.replace.is_empty() && !ask.revoke.is_empty()) || (is_ready && holds_new);
        let refusals: Vec<_> = ask.revoke.iter().filter_map(|serial| status.refusal_to_revoke(serial)).collect();
        let is_late = now() >= began + timeout;
        let why = if is_replaced && !is_revoking {
            if refusals.is_empty() {
                return Ok(status);
            }
            format!("it no longer holds the certificate, but that is not revoked. {}", refusals.join(" "))
        } else if let Some(time) = status
            .next_attempt_at
            .filter(|time| *time > began + timeout && status != earlier && status.reason != Some(Reason::Paused))
        {
            format!("{} The next try is at {time}.", status.message)
        } else if status.reason == Some(Reason::Paused) && status.next_attempt_at.is_none() && !is_replaced {
            format!("{} The request stands.", status.message)
        } else if holds_new && status.reason == Some(Reason::NotServed) && (is_late || earlier.reason != status.reason)
        {
            format!("it has a new certificate, which clients do not get. {}", status.message)
        } else if is_late && is_replaced {
            let late = roughly(timeout);
            format!("the certificate is replaced, but not revoked after {late}; the request stands. {}", status.message)
        } else if is_late {
            let last = status.reason.filter(|reason| reason.is_warning()).map(|reason| format!(" ({reason})"));
            format!(
                "no new certificate after {}{}; the request stands, and `route-acme explain` shows its progress",
                roughly(timeout),
                last.unwrap_or_default()
            )
        } else {
            continue;
        };
        let is_rate_limited = status.reason == Some(Reason::RateLimited)
            || status.warnings.iter().any(|it| it.reason == Some(Reason::RateLimited));
        return Err(Unfinished { why, is_rate_limited });
    }
}

/// Waits until the record says that each certificate is revoked.
pub async fn wait_for_record(
    cluster: &Cluster,
    secret: &Manifest,
    ask: &Ask,
    timeout: Duration,
) -> Result<(), Unfinished> {
    let (began, secrets) = (now(), cluster.at(Resource::SECRET, &secret.metadata.namespace));
    while now() < began + timeout {
        pause(began, millis(500)).await;
        let found =
            patiently((began + timeout).since(now()), || secrets.get::<Manifest>(&secret.metadata.name)).await?;
        let record = record::read(&found).content?;
        if let Some(refused) = ask.revoke.iter().find_map(|it| Some((it, record.revocation_of(it)?.refusal.as_ref()?)))
        {
            return Err(wording::not_revoked(refused.0, refused.1).cause.into());
        } else if ask.revoke.iter().all(|serial| record.revoked.contains(serial)) {
            return Ok(());
        }
    }
    Err(format!("it is not revoked after {}; the request stands, and the controller's log says why", roughly(timeout))
        .into())
}

fn print_new(events: Vec<Event>, shown: &mut Vec<Event>, began: Time) -> anyhow::Result<()> {
    for event in events {
        if shown.iter().all(|old| old.metadata.resource_version != event.metadata.resource_version) {
            let paint = if event.kind == "Warning" { output::pending } else { output::good };
            let start = format!("{:>6.1}s  {}  ", now().since(began).as_secs_f64(), paint(&event.reason));
            say(&output::wrapped(&start, &safe(&event.message), 9))?;
            shown.push(event);
        }
    }
    Ok(())
}

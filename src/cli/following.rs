//! Asking the controller for something through an annotation, and watching it act.

use serde_json::{Value, json};

use super::client::{Event, Subject};
use super::output::{self, safe, say};
use crate::api::targets;
use crate::io::cluster::{ApiResult, Cluster};
use crate::io::now;
use crate::model::{Duration, Reason, State, Status, Time, Warning, millis, roughly, seconds};

pub struct Ask {
    pub annotations: Value,
    /// In words.
    pub what: String,
}

impl Ask {
    pub async fn send(&self, cluster: &Cluster, subject: &Subject) -> ApiResult<()> {
        let metadata = &subject.manifest.metadata;
        let patch = json!({"metadata": {"uid": metadata.uid, "annotations": self.annotations}});
        let objects = cluster.at(targets::adapter(subject.kind).resource(), &metadata.namespace);
        objects.patch_as("route-acme-cli", &metadata.name, &patch, false).await.map(drop)
    }
}

/// Why there is no new certificate yet.
pub struct Unfinished {
    pub why: String,
    pub is_rate_limited: bool,
}

impl<E: std::fmt::Display> From<E> for Unfinished {
    fn from(error: E) -> Self {
        Self { why: format!("{error:#}"), is_rate_limited: false }
    }
}

/// Returns the status once the object has none of the certificates that it had `before`.
/// If `shown` is given, it prints each event that is not in it.
pub async fn wait(
    cluster: &Cluster,
    before: &Subject,
    mut shown: Option<Vec<Event>>,
    timeout: Duration,
) -> Result<Status, Unfinished> {
    let (began, earlier) = (now(), before.status.clone().unwrap_or_default());
    loop {
        let status: Status = before.refreshed(cluster).await?.status.unwrap_or_default();
        if let Some(shown) = &mut shown {
            *shown = print_new(before.events(cluster).await, shown, began)?;
        }
        let (old, new) = (earlier.all_serials(), status.all_serials());
        let is_revoking = old.iter().any(|serial| status.revoking.contains(serial));
        let is_replaced = new.len() >= old.len().max(1) && old.iter().all(|serial| !new.contains(serial));
        // Of several certificates, one that was missing before does not hold up the rest.
        let was_incomplete = !earlier.serials.is_empty() && earlier.state != Some(State::Ready);
        if (status.state == Some(State::Ready) || was_incomplete) && is_replaced && !is_revoking {
            return Ok(status);
        }
        let is_new = |warning: &&Warning| !earlier.warnings.contains(warning);
        let refused = status.warnings.iter().filter(is_new).find(|warning| warning.reason == Some(Reason::NotAllowed));
        let is_late = now() >= began + timeout;
        let why = if let Some(warning) = refused {
            warning.to_string()
        } else if let Some(time) = status
            .next_attempt_at
            .filter(|time| *time > began + timeout && status != earlier && status.reason != Some(Reason::Paused))
        {
            format!("{} The next try is at {time}.", status.message)
        } else if status.reason == Some(Reason::Paused) && status.next_attempt_at.is_none() {
            format!("{} The request stands.", status.message)
        } else if is_late && is_revoking && is_replaced {
            format!(
                "the certificate is replaced, but not revoked after {}; the request stands. {}",
                roughly(timeout),
                status.message
            )
        } else if is_late {
            let last = status
                .reason
                .filter(|reason| reason.is_warning())
                .map(|reason| format!(" ({reason})"))
                .unwrap_or_default();
            format!(
                "no new certificate after {}{last}; the request stands, and `route-acme explain` shows its progress",
                roughly(timeout)
            )
        } else {
            tokio::time::sleep((now().since(began) / 10).clamp(millis(200), seconds(2))).await;
            continue;
        };
        let is_rate_limited = status.reason == Some(Reason::RateLimited)
            || status.warnings.iter().any(|it| it.reason == Some(Reason::RateLimited));
        return Err(Unfinished { why, is_rate_limited });
    }
}

fn print_new(events: Vec<Event>, shown: &[Event], began: Time) -> anyhow::Result<Vec<Event>> {
    for event in events
        .iter()
        .filter(|event| shown.iter().all(|old| old.metadata.resource_version != event.metadata.resource_version))
    {
        let paint = if event.kind == "Warning" { output::pending } else { output::good };
        let start = format!("{:>6.1}s  {}  ", now().since(began).as_secs_f64(), paint(&event.reason));
        say(&output::wrapped(&start, &safe(&event.message), 9))?;
    }
    Ok(events)
}

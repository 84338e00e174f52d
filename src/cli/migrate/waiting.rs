//! Waiting until our controller says that it has taken an issuer or an object over.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ListParams;
use tokio::time::{Instant, sleep};

use super::write::title;
use crate::api::{Manifest, condition, resource_of, status, text};
use crate::cli::progress::Progress;
use crate::io::cluster::Cluster;
use crate::model::{Duration, Kind, ObjectKey, State, millis, roughly, seconds};

/// Waits for as long as one more is reported within each `patience`. Returns the others, each with what it last said.
pub async fn until_reported(
    cluster: &Cluster,
    namespace: &str,
    keys: &BTreeSet<ObjectKey>,
    patience: Duration,
) -> anyhow::Result<BTreeMap<ObjectKey, String>> {
    let mut progress = Progress::new("Waiting for the controller", Some(keys.len()));
    let (mut pending, mut last_news) = (keys.clone(), Instant::now());
    loop {
        let (began, mut still) = (Instant::now(), BTreeMap::new());
        for kind in pending.iter().map(|key| key.kind).collect::<BTreeSet<_>>() {
            let keep = |object: Manifest| {
                let key = pending.get(&object.key(kind))?;
                Some((key.clone(), unreported(kind, &object)?))
            };
            still.extend(cluster.at(resource_of(kind), namespace).list_with(&ListParams::default(), keep).await?);
        }
        if still.len() < pending.len() {
            (still.len()..pending.len()).for_each(|_| progress.step());
            (pending, last_news) = (still.keys().cloned().collect(), Instant::now());
        }
        if pending.is_empty() || last_news.elapsed() > patience {
            for (key, why) in &mut still {
                let title = title(resource_of(key.kind).kind, &key.namespace, &key.name);
                *why = format!("{title} is not ready after {}: {why}", roughly(patience));
            }
            return Ok(still);
        }
        // A long list is repeated less often, so that it does not slow the controller down.
        sleep((began.elapsed() * 2).clamp(millis(100), seconds(5))).await;
    }
}

/// Why the object does not count as taken over. None if it does.
fn unreported(kind: Kind, object: &Manifest) -> Option<String> {
    let unseen = || Some("The controller has not reported on it; `route-acme doctor` checks its rights.".to_owned());
    if let Kind::Issuer(_) = kind {
        let current =
            condition(&object.status, "Ready").filter(|it| it["observedGeneration"] == object.metadata.generation);
        return current.map_or_else(unseen, |it| (it["status"] != "True").then(|| text(&it["message"]).to_owned()));
    }
    let Some(status) = status::read(object).filter(|status| status.install.is_some()) else { return unseen() };
    if let Some(warning) = status.warnings.iter().find(|warning| warning.text.contains("cert-manager manages it")) {
        return Some(warning.text.clone());
    }
    let is_sound = status.state == Some(State::Ready) && !status.reason.is_some_and(|reason| reason.is_warning());
    (!is_sound).then_some(status.message)
}

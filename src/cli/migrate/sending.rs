//! Making writes. Each is safe to repeat, so one whose reply is lost is simply sent again.

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::write::{Change, Write};
use crate::cli::following::patiently;
use crate::cli::progress::Progress;
use crate::io::cluster::{ApiResult, Cluster};
use crate::model::{Duration, seconds};

const AT_ONCE: usize = 16;
/// Short, since every write spends it anew while the API server is down, and a stopped run can be repeated.
const PATIENCE: Duration = seconds(5);

/// Sends each write once its time has come. Returns when each ended, or its error, in the same order.
pub async fn send_all(
    cluster: &Cluster,
    what: &'static str,
    writes: &[(&Write, Instant)],
) -> Vec<Result<Instant, String>> {
    let mut progress = Progress::new(what, Some(writes.len()));
    let one = async |(write, not_before): &(&Write, Instant)| {
        if *not_before > Instant::now() {
            sleep_until(*not_before).await;
        }
        patiently(PATIENCE, || send(cluster, write))
            .await
            .map(|()| Instant::now())
            .map_err(|error| format!("{}: {error}", write.title()))
    };
    stream::iter(writes).map(one).buffered(AT_ONCE).inspect(|_| progress.step()).collect().await
}

async fn send(cluster: &Cluster, write: &Write) -> ApiResult<()> {
    let objects = cluster.at(write.resource, &write.namespace);
    let result = match &write.change {
        Change::Create(object) => match objects.create(object).await {
            Err(error) if error.is_conflict() => Ok(()),
            created => created.map(drop),
        },
        Change::Patch(patch) => objects.patch_as("route-acme-cli", &write.name, patch, false).await.map(drop),
        Change::Delete { uid: Some(uid) } => objects.delete_version(&write.name, uid, None).await,
        Change::Delete { uid: None } => match objects.find(&write.name).await? {
            Some(found) => objects.delete_version(&write.name, &found.metadata.uid, None).await,
            None => Ok(()),
        },
    };
    // An object that has been deleted, alone or with its namespace, needs no controller.
    result.or_else(|error| if error.is_gone() { Ok(()) } else { Err(error) })
}

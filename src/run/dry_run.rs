//! Showing the engine a cluster once, read-only, to hear what it would do.

use std::sync::Arc;

use anyhow::Context;
use tokio::sync::mpsc;

use crate::api::{Reader, Resource};
use crate::engine::{Config, Engine, PlannedAction};
use crate::io::cluster::Cluster;
use crate::io::cluster::watch::{self, Scope};
use crate::io::now;
use crate::model::{Input, Role};

/// The planned actions, and what could not be read for them.
pub async fn dry_run(
    cluster: &Cluster,
    config: Config,
    reader: Reader,
    scope: &Scope,
) -> anyhow::Result<(Vec<PlannedAction>, Vec<String>)> {
    let reader = Arc::new(reader);
    let watches = watch::all(cluster, &reader, scope, &config.service);
    let mut engine = Engine::new(config, []);
    let mut unread = Vec::new();
    for watch in watches {
        let (role, (sender, mut inputs)) = (watch.source.role, mpsc::channel(256));
        let listing = tokio::spawn(async move { watch.list(false, &sender).await });
        while let Some(input) = inputs.recv().await {
            engine.handle(input, now());
        }
        match listing.await? {
            Err(error) if error.is_not_found() => {}
            Err(error) if error.is_forbidden() && matches!(role, Role::Target(_)) => {
                return Err(error).context("cannot plan");
            }
            Err(error)
                if error.is_forbidden() && matches!(role, Role::Record | Role::CONFIG_MAP_ISSUER | Role::TlsSecret) =>
            {
                unread.push(error.to_string())
            }
            Err(error) if !error.is_forbidden() => return Err(error.into()),
            _ => {}
        }
    }
    for key in engine.wanted_secrets() {
        match cluster.at(Resource::SECRET, &key.namespace).find(&key.name).await {
            Ok(Some(secret)) => engine.handle(Input::Changed(reader.read(Role::TlsSecret, &secret)), now()),
            Ok(None) => {}
            Err(error) => unread.push(error.to_string()),
        }
    }
    Ok((engine.dry_run(now()), unread))
}

//! Feeds the engine one read-only listing of a cluster, and returns what it would do.

use anyhow::Context;
use tokio::sync::mpsc;

use crate::api::{Decoder, Manifest, Resource, issuer, resource_of, targets};
use crate::engine::{Config, Engine, Lookups, PlannedAction};
use crate::io::acme::stored_account;
use crate::io::cluster::watch::{self, Scope};
use crate::io::cluster::{Cluster, SharedDecoder, pair_in};
use crate::io::net::ChainVerifier;
use crate::io::now;
use crate::model::{Change, Input, IssuerKind, Kind, TargetKind};

/// Returns the planned actions, and the errors of reads that failed. The objects in `applied` count as in the cluster.
pub async fn dry_run(
    cluster: &Cluster,
    config: Config,
    decoder: Decoder,
    scope: &Scope,
    applied: &[(Kind, Manifest)],
    chains: &ChainVerifier,
) -> anyhow::Result<(Vec<PlannedAction>, Vec<String>)> {
    let shared = SharedDecoder::new(decoder);
    let watches = watch::all(cluster, &shared, scope, &config.service);
    let mut engine = Engine::new(config, []);
    let mut unread = Vec::new();
    for watch in watches {
        let (kind, (sender, mut inputs)) = (watch.source.kind, mpsc::channel(256));
        let listing = tokio::spawn(async move { watch.list(&sender).await });
        while let Some(input) = inputs.recv().await {
            engine.handle(input, now());
        }
        let listed = listing.await?;
        shared.edit_facts(|facts| applied.iter().for_each(|(kind, manifest)| facts.note(*kind, manifest, true)));
        match listed {
            Err(error) if error.is_not_found() => {}
            Err(error)
                if error.is_forbidden()
                    && kind.target_kind().is_some_and(|kind| kind != TargetKind::AcmeCertificate) =>
            {
                return Err(error).context("cannot plan");
            }
            Err(error)
                if error.is_forbidden() && matches!(kind, Kind::Record | Kind::CONFIG_MAP_ISSUER | Kind::TlsSecret) =>
            {
                unread.push(error.to_string())
            }
            Err(error) if !error.is_forbidden() => return Err(error.into()),
            _ => {}
        }
    }
    let decoder = shared.get();
    if decoder.kinds.contains(&TargetKind::Gateway) && !scope.namespaces.is_empty() {
        // A Gateway's grants may be in namespaces that the plan is not about.
        for grant in cluster.at(Resource::REFERENCE_GRANT, "").labelled("").await.unwrap_or_default() {
            engine.handle(Input::Changed(decoder.read(Kind::ReferenceGrant, &grant)), now());
        }
    }
    for (kind, manifest) in applied {
        let is_watched = match kind {
            Kind::Target(kind) => {
                decoder.kinds.contains(kind) && !scope.excluded.iter().any(|name| **name == manifest.metadata.namespace)
            }
            Kind::Issuer(IssuerKind::ConfigMap) => issuer::missing_labels(manifest).is_empty(),
            _ => true,
        };
        let change = decoder.read(*kind, manifest);
        engine.handle(Input::Changed(Change { object: change.object.filter(|_| is_watched), ..change }), now());
    }
    engine.link_all();
    for key in engine.wanted_secrets() {
        match cluster.at(Resource::SECRET, &key.namespace).find(&key.name).await {
            Ok(Some(secret)) => engine.handle(Input::Changed(decoder.read(Kind::TlsSecret, &secret)), now()),
            Ok(None) => {}
            Err(error) => unread.push(error.to_string()),
        }
    }
    let lookups = look_up(cluster, &decoder, &engine, applied, chains, &mut unread).await;
    Ok((engine.dry_run(&lookups, now()), unread))
}

/// Makes the reads that the controller would make. `unread` gets each one that fails.
async fn look_up(
    cluster: &Cluster,
    decoder: &Decoder,
    engine: &Engine,
    applied: &[(Kind, Manifest)],
    chains: &ChainVerifier,
    unread: &mut Vec<String>,
) -> Lookups {
    let mut lookups = Lookups::default();
    for wanted in engine.wanted_chains(now()) {
        let place = &wanted.place;
        let held = match applied.iter().find(|(kind, manifest)| manifest.key(*kind) == *place) {
            Some((_, manifest)) => Ok(Some(manifest.clone())),
            None => cluster.at(resource_of(place.kind), &place.namespace).find(&place.name).await,
        };
        let pair = held
            .inspect_err(|error| unread.push(error.to_string()))
            .ok()
            .flatten()
            .and_then(|held| pair_in(place.kind, &held));
        let verified = pair.and_then(|pair| chains.verify(&pair.chain, wanted.ca_bundle.as_deref(), now()));
        lookups.chains.extend(verified.map(|verified| (wanted, verified)));
    }
    for namespace in engine.wanted_namespaces() {
        match cluster.at(Resource::NAMESPACE, "").find(&namespace).await {
            Ok(found) => _ = lookups.labels.insert(namespace, found.unwrap_or_default().metadata.labels),
            Err(error) => unread.push(error.to_string()),
        }
    }
    for (key, hosts) in engine.wanted_hosts(now()) {
        let in_files = applied.iter().filter(|(_, manifest)| *manifest.metadata.namespace == *key.namespace);
        let planned = in_files
            .filter_map(|(kind, manifest)| {
                Some(targets::adapter(kind.target_kind()?).routings(decoder, manifest, &hosts))
            })
            .flatten();
        match cluster.find_hosts(decoder, &key.namespace, &hosts).await {
            Ok(found) => _ = lookups.hosts.insert(key.clone(), planned.chain(found).collect()),
            Err(error) => unread.push(error.to_string()),
        }
    }
    for issuer in engine.issuers() {
        match stored_account(cluster, issuer).await {
            Ok(stored) => lookups.accounts.extend(stored.map(|stored| (issuer.key.clone(), stored.id))),
            Err(error) => unread.push(error.to_string()),
        }
    }
    lookups
}

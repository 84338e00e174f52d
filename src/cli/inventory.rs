//! `status --all`: every certificate that Routes, Ingresses and Gateways serve, read from the objects themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::process::ExitCode;

use futures::{StreamExt, stream};
use kube::api::ListParams;
use serde::Serialize;

use super::client;
use super::output::{self, Format, relative, safe};
use crate::api::inventory::{self, Held, TlsFault, TlsPlace, TlsUse};
use crate::api::{Manifest, Resource, TEMPORARY_LABEL, annotations, secret, targets};
use crate::io::cluster::Cluster;
use crate::io::now;
use crate::model::{Duration, Kind, Names, ObjectKey, TargetKind, Time};

/// With more Secrets than this, one list costs less than reading each.
const READ_SINGLY: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    kind: TargetKind,
    namespace: String,
    name: String,
    hosts: Names,
    managed: bool,
    /// `inline`, `secret`, `routerDefault` or `pod`.
    source: &'static str,
    secret: Option<String>,
    /// The X.509 issuer. None where there is no certificate to read.
    issuer: Option<String>,
    expires_at: Option<Time>,
    faults: Vec<TlsFault>,
    #[serde(skip)]
    unread_secret: Option<ObjectKey>,
}

impl Row {
    fn new(kind: TargetKind, manifest: &Manifest, tls: TlsUse) -> Self {
        let mut row = Self {
            kind,
            namespace: manifest.metadata.namespace.clone(),
            name: manifest.metadata.name.clone(),
            hosts: tls.hosts,
            managed: (annotations::is_true(manifest, annotations::TLS_ACME)
                && targets::left_to_cert_manager(kind, manifest).is_none())
                || manifest.annotation(annotations::STATUS).is_some(),
            source: "inline",
            secret: None,
            issuer: None,
            expires_at: None,
            faults: tls.is_refused.then_some(TlsFault::RefusedByRouter).into_iter().collect(),
            unread_secret: None,
        };
        match tls.source {
            TlsPlace::Inline(held) => row.describe(&held),
            TlsPlace::Secret(key) => {
                (row.source, row.secret, row.unread_secret) = ("secret", Some(key.name.to_string()), Some(key))
            }
            TlsPlace::RouterDefault => row.source = "routerDefault",
            TlsPlace::Pod => row.source = "pod",
        }
        row
    }

    fn describe(&mut self, held: &Held) {
        self.faults.splice(..0, held.faults(&self.hosts, now()));
        (self.issuer, self.expires_at) =
            held.leaf.as_ref().map(|leaf| (leaf.issued_by.clone(), leaf.certificate.not_after)).unzip();
    }

    fn cells(&self) -> Vec<String> {
        let elsewhere = match self.source {
            _ if self.unread_secret.is_some() => "(you may not read its Secret)",
            "routerDefault" => "(the router's default)",
            "pod" => "(the pod's own)",
            _ => "-",
        };
        // The common name is enough for a table.
        let issuer = self
            .issuer
            .as_deref()
            .map(|full| full.split(", ").find_map(|part| part.strip_prefix("CN=")).unwrap_or(full));
        let faults: Vec<_> = self.faults.iter().map(ToString::to_string).collect();
        vec![
            safe(&self.namespace),
            safe(&client::typed_name(self.kind, &self.name)),
            safe(&self.hosts.to_string()),
            if self.managed { "yes" } else { "no" }.to_owned(),
            safe(issuer.unwrap_or(elsewhere)),
            self.expires_at.map_or_else(|| "-".to_owned(), |time| relative(time, now())),
            if faults.is_empty() { "-".to_owned() } else { output::bad(&faults.join(", ")) },
        ]
    }
}

/// Counts objects on a terminal, and leaves the line empty at the end.
struct Progress(usize);

impl Progress {
    fn count(&mut self) {
        self.0 += 1;
        if self.0.is_multiple_of(250) && std::io::stderr().is_terminal() {
            eprint!("\rRead {} objects", self.0);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.0 >= 250 && std::io::stderr().is_terminal() {
            eprint!("\r{:30}\r", "");
        }
    }
}

pub async fn run(
    cluster: &Cluster,
    namespace: &str,
    expiring: Option<Duration>,
    format: Option<Format>,
) -> anyhow::Result<ExitCode> {
    let mut progress = Progress(0);
    let mut rows = list(cluster, namespace, &mut progress).await?;
    read_secrets(cluster, namespace, &mut rows, &mut progress).await?;
    drop(progress);
    if rows.is_empty() {
        client::ensure_namespace_exists(cluster, namespace).await?;
    }
    let unread = rows.iter().filter(|row| row.unread_secret.is_some()).count();
    if unread > 0 {
        anstream::eprintln!(
            "{} you may not read the Secrets of {unread} of these, so their expiry is not known",
            output::pending("warning:")
        );
    }
    if let Some(span) = expiring {
        rows.retain(|row| row.expires_at.is_some_and(|time| time <= now() + span));
        rows.sort_by_key(|row| row.expires_at);
    }
    match (format, expiring) {
        (Some(format), _) => format.print(&rows)?,
        // Silence suits cron.
        (None, Some(_)) if rows.is_empty() => {}
        (None, None) if rows.is_empty() => eprintln!("No Route, Ingress or Gateway here has TLS."),
        (None, _) => {
            let heading = output::heading(&["NAMESPACE", "NAME", "HOST", "MANAGED", "ISSUER", "EXPIRES", "FAULTS"]);
            let lines = [heading].into_iter().chain(rows.iter().map(Row::cells));
            output::listing(lines.map(|mut line| line.split_off(usize::from(!namespace.is_empty()))))?;
        }
    }
    Ok(if expiring.is_some() && !rows.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn list(cluster: &Cluster, namespace: &str, progress: &mut Progress) -> anyhow::Result<Vec<Row>> {
    let (mut rows, mut has_listed) = (Vec::new(), false);
    for kind in [TargetKind::Route, TargetKind::Ingress, TargetKind::Gateway] {
        let adapter = targets::adapter(kind);
        let keep = |manifest: Manifest| {
            progress.count();
            if manifest.label(TEMPORARY_LABEL) != Some("true") && adapter.generated_from(&manifest).is_none() {
                rows.extend(inventory::uses(kind, &manifest).into_iter().map(|tls| Row::new(kind, &manifest, tls)));
            }
            None::<()>
        };
        match cluster.at(adapter.resource(), namespace).list_with(&ListParams::default(), keep).await {
            Err(error) if error.is_not_found() || (error.is_forbidden() && has_listed) => {}
            listed => has_listed = listed.map(|_| true)?,
        }
    }
    Ok(rows)
}

async fn read_secrets(
    cluster: &Cluster,
    namespace: &str,
    rows: &mut [Row],
    progress: &mut Progress,
) -> anyhow::Result<()> {
    let mut wanted: BTreeSet<_> = rows.iter().filter_map(|row| row.unread_secret.clone()).collect();
    let mut found = BTreeMap::new();
    if wanted.len() > READ_SINGLY {
        let keep = |secret: Manifest| {
            progress.count();
            wanted.take(&secret.key(Kind::TlsSecret)).map(|key| (key, Some(Held::in_secret(&secret))))
        };
        let of_type = ListParams::default().fields(&format!("type={}", secret::TLS_TYPE));
        match cluster.at(Resource::SECRET, namespace).list_with(&of_type, keep).await {
            Err(error) if error.is_forbidden() => {}
            listed => found.extend(listed?),
        }
    }
    let reads = stream::iter(wanted)
        .map(|key| async move { (cluster.at(Resource::SECRET, &key.namespace).find(&key.name).await, key) });
    let mut reads = reads.buffer_unordered(16);
    while let Some((result, key)) = reads.next().await {
        progress.count();
        match result {
            Err(error) if error.is_forbidden() => {}
            result => _ = found.insert(key, result?.as_ref().map(Held::in_secret)),
        }
    }
    for row in rows {
        match row.unread_secret.as_ref().and_then(|key| found.get(key)) {
            None => continue,
            Some(None) => row.faults.push(TlsFault::SecretMissing),
            Some(Some(held)) => row.describe(held),
        }
        row.unread_secret = None;
    }
    Ok(())
}

//! `status --all`: every certificate that an object serves, managed or not, read from the objects themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use arcstr::ArcStr;
use futures::{StreamExt, stream};
use kube::api::ListParams;
use serde::Serialize;

use super::client;
use super::output::{self, Format, relative, safe};
use super::progress::Progress;
use crate::api::inventory::{self, Held, TlsFault, TlsPlace, TlsUse};
use crate::api::{Manifest, Resource, secret, status};
use crate::engine::policy::health::judge;
use crate::io::cluster::Cluster;
use crate::io::net::ChainVerifier;
use crate::io::now;
use crate::model::{Duration, Kind, Names, ObjectKey, Reason, Status, TargetKind, Time, Trust};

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
    managed_by: Option<String>,
    /// `inline`, `secret`, `routerDefault` or `pod`.
    source: &'static str,
    secret: Option<String>,
    /// The X.509 issuer. None where there is no certificate to read.
    issuer: Option<String>,
    serial: Option<String>,
    /// When the first certificate of its chain expires.
    expires_at: Option<Time>,
    faults: Vec<TlsFault>,
    /// What stands in the way of serving or renewing it.
    problem: Option<Reason>,
    #[serde(skip)]
    unread_secret: Option<ObjectKey>,
    /// Kept until the certificate has been read, and only if a controller wrote it.
    #[serde(skip)]
    status: Option<Box<Status>>,
    #[serde(skip)]
    install: Option<ArcStr>,
    #[serde(skip)]
    is_on_course: bool,
}

pub struct Query<'a> {
    /// Empty for all.
    pub namespace: &'a str,
    pub selector: Option<&'a str>,
    pub name: Option<(Option<TargetKind>, String)>,
    pub expiring: Option<Duration>,
    pub only_problems: bool,
    pub chains: &'a ChainVerifier,
}

impl Row {
    fn new(kind: TargetKind, manifest: &Manifest, tls: TlsUse, query: &Query<'_>) -> Self {
        let manager = inventory::manager_of(kind, manifest);
        let status = status::read(manifest).filter(|it| it.install.is_some());
        let mut row = Self {
            kind,
            namespace: manifest.metadata.namespace.clone(),
            name: manifest.metadata.name.clone(),
            hosts: tls.hosts,
            managed: manager.is_some_and(|it| it != "cert-manager"),
            managed_by: manager.map(str::to_owned),
            serial: None,
            problem: status.as_ref().and_then(|it| it.reason).filter(|reason| reason.is_warning()),
            install: status.as_ref().and_then(|it| it.install.clone()),
            status: status.map(Box::new),
            is_on_course: false,
            source: "inline",
            secret: None,
            issuer: None,
            expires_at: None,
            faults: tls.is_refused.then_some(TlsFault::RefusedByRouter).into_iter().collect(),
            unread_secret: None,
        };
        match tls.source {
            TlsPlace::Inline(held) => row.describe(&verified(*held, query.chains)),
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
        let certificate = held.leaf.as_ref().map(|leaf| &leaf.certificate).filter(|_| held.key_matches);
        self.serial = certificate.map(|it| it.serial.clone());
        let Some(status) = self.status.take() else { return };
        let health = judge(super::health::facts(Some(&status), &self.hosts, certificate), now());
        let is_reported = status.all_serials().iter().any(|serial| Some(serial) == self.serial.as_ref());
        (self.is_on_course, self.problem) =
            (is_reported && health.is_on_course(now()), self.problem.or(health.problem));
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
        let held_up = self.problem.map(|reason| format!("{reason}: see explain"));
        let faults: Vec<_> = self.faults.iter().map(ToString::to_string).chain(held_up).collect();
        vec![
            safe(&self.namespace),
            safe(&client::typed_name(self.kind, &self.name)),
            safe(&self.hosts.to_string()),
            output::or_dash(self.managed_by.as_deref()),
            safe(issuer.unwrap_or(elsewhere)),
            self.expires_at.map_or_else(|| "-".to_owned(), |time| relative(time, now())),
            if faults.is_empty() { "-".to_owned() } else { output::bad(&faults.join(", ")) },
        ]
    }
}

/// Checks the chain against this machine's roots, and lets go of its text.
fn verified(mut held: Held, chains: &ChainVerifier) -> Held {
    let verified = chains.verify(&std::mem::take(&mut held.chain), None, now());
    Held { is_trusted: verified.map(|it| it.trust != Trust::Untrusted), ..held }
}

pub async fn run(cluster: &Cluster, query: &Query<'_>, format: Option<Format>) -> anyhow::Result<ExitCode> {
    let (mut progress, &Query { namespace, expiring, .. }) = (Progress::new("Objects read", None), query);
    let mut rows = list(cluster, query, &mut progress).await?;
    read_secrets(cluster, query, &mut rows, &mut progress).await?;
    drop(progress);
    if rows.is_empty() {
        client::ensure_namespace_exists(cluster, namespace).await?;
    }
    if query.name.is_none() && query.selector.is_none() {
        for problem in super::unserved::find(cluster, namespace).await? {
            output::warn(&problem.to_string());
        }
    }
    let unread = rows.iter().filter(|row| row.unread_secret.is_some()).count();
    if unread > 0 {
        output::warn(&format!("you may not read the Secrets of {unread} of these, so their expiry is not known"));
    }
    let is_filtered = expiring.is_some() || query.only_problems;
    let mut stopped = BTreeSet::new();
    for install in BTreeSet::from_iter(rows.iter().filter_map(|row| row.install.clone()).filter(|_| is_filtered)) {
        if matches!(client::leader(cluster, &install).await, Ok(None)) {
            output::warn(&format!("no controller is running in namespace {install}, so nothing is renewed"));
            stopped.insert(Some(install));
        }
    }
    if let Some(span) = expiring {
        let is_renewed = |row: &Row| row.is_on_course && !stopped.contains(&row.install);
        rows.retain(|row| row.expires_at.is_some_and(|time| time <= now() + span) && !is_renewed(row));
        rows.sort_by_key(|row| row.expires_at);
    }
    let has_problem = |row: &Row| !row.faults.is_empty() || row.problem.is_some() || stopped.contains(&row.install);
    rows.retain(|row| !query.only_problems || has_problem(row));
    match (format, is_filtered) {
        (Some(format), _) => format.print(&rows)?,
        // Silence suits cron.
        (None, true) if rows.is_empty() => {}
        (None, false) if rows.is_empty() => eprintln!("Nothing here has TLS."),
        (None, _) => {
            let heading = output::heading(&["NAMESPACE", "NAME", "HOST", "MANAGED BY", "ISSUER", "EXPIRES", "FAULTS"]);
            let lines = [heading].into_iter().chain(rows.iter().map(Row::cells));
            output::listing(lines.map(|mut line| line.split_off(usize::from(!namespace.is_empty()))))?;
        }
    }
    Ok(if is_filtered && !rows.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn list(cluster: &Cluster, query: &Query<'_>, progress: &mut Progress) -> anyhow::Result<Vec<Row>> {
    let mut rows = Vec::new();
    let take = |kind, manifest: Manifest| {
        progress.step();
        if query
            .name
            .as_ref()
            .is_none_or(|(only, name)| *name == manifest.metadata.name && only.is_none_or(|it| it == kind))
        {
            rows.extend(inventory::uses(kind, &manifest).into_iter().map(|tls| Row::new(kind, &manifest, tls, query)));
        }
    };
    let forbidden = client::list_each_kind(cluster, query.namespace, query.selector, take).await?;
    // An IngressController matters only to whoever looks at the whole cluster.
    let matters = |kind: &&TargetKind| query.namespace.is_empty() || **kind != TargetKind::IngressController;
    let kinds: Vec<_> = forbidden.iter().filter(matters).map(ToString::to_string).collect();
    if !kinds.is_empty() {
        output::warn(&format!("not checked, since you may not list them: {}", kinds.join(", ")));
    }
    Ok(rows)
}

async fn read_secrets(
    cluster: &Cluster,
    query: &Query<'_>,
    rows: &mut [Row],
    progress: &mut Progress,
) -> anyhow::Result<()> {
    let mut wanted: BTreeSet<_> = rows.iter().filter_map(|row| row.unread_secret.clone()).collect();
    let (mut found, namespace) = (BTreeMap::new(), query.namespace);
    let read =
        |secret: &Manifest| (verified(Held::in_secret(secret), query.chains), inventory::manager_of_secret(secret));
    if wanted.len() > READ_SINGLY {
        let keep = |secret: Manifest| {
            progress.step();
            wanted.take(&secret.key(Kind::TlsSecret)).map(|key| (key, Some(read(&secret))))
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
        progress.step();
        match result {
            Err(error) if error.is_forbidden() => {}
            result => _ = found.insert(key, result?.as_ref().map(read)),
        }
    }
    for row in rows {
        match row.unread_secret.as_ref().and_then(|key| found.get(key)) {
            None => continue,
            Some(None) => row.faults.push(TlsFault::SecretMissing),
            Some(Some((held, manager))) => {
                row.managed_by = row.managed_by.take().or(manager.clone());
                row.describe(held);
            }
        }
        row.unread_secret = None;
    }
    Ok(())
}

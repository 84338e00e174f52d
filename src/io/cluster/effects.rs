//! Performs the effects on the cluster.

use std::sync::Arc;

use arcstr::ArcStr;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{ApiResult, Cluster, Collection, SharedDecoder};
use crate::api::pem::KeyPairPem;
use crate::api::targets::TlsSource;
use crate::api::{
    LEASE_NAME, Manifest, Resource, TLS_LABEL, backup, event, issuer, lock, resource_of, secret, secret_formats,
    secret_options, targets,
};
use crate::io::cluster::targets::MAX_KEPT;
use crate::io::now;
use crate::io::recent::Recent;
use crate::model::{
    Change, ClusterEffect, Diagnostic, Event, Failure, KeystoreCheck, Kind, NamespaceView, ObjectKey, Outcome,
    Preconditions, Reason, Reply, SecretOptions, SecretPermission, Stored, TargetKind, VerifyChain, wording,
};

pub struct ClusterIo {
    pub(super) cluster: Cluster,
    pub(super) decoder: SharedDecoder,
    /// The records that were written last, by UID. An order in flight reads its own several times.
    pub(super) recent_records: Recent<ArcStr, Arc<Manifest>, 128>,
    /// What the latest Routes had in `spec.tls` before we wrote to it, by UID. A router objects within seconds.
    pub(super) earlier_tls: Recent<ArcStr, Value, 1000>,
    /// The latest Secrets as they were before we wrote to them, by UID.
    earlier_secrets: Recent<ArcStr, Arc<Manifest>, 256>,
    pub(super) holders: Recent<ArcStr, super::held::Holders, 16>,
    /// The image for responder pods, and the pod to learn it from if it was not given.
    pub(super) image: OnceCell<String>,
    pub(super) pod_name: Option<String>,
    still_leading: Box<dyn Fn() -> bool + Send + Sync>,
}

impl ClusterIo {
    pub fn new(
        cluster: Cluster,
        decoder: SharedDecoder,
        image: Option<String>,
        pod_name: Option<String>,
        still_leading: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            cluster,
            decoder,
            recent_records: Recent::default(),
            earlier_tls: Recent::default(),
            earlier_secrets: Recent::default(),
            holders: Recent::default(),
            image: OnceCell::new_with(image),
            pod_name,
            still_leading: Box::new(still_leading),
        }
    }

    pub(super) fn at<'a>(&'a self, key: &'a ObjectKey) -> Collection<'a> {
        self.cluster.at(resource_of(key.kind), &key.namespace)
    }

    /// The chain that a target or a Secret holds.
    pub async fn held_chain(&self, wanted: &VerifyChain) -> Result<String, Failure> {
        Ok(self.held_pair(&wanted.place, &wanted.fingerprint).await?.chain)
    }

    pub async fn perform(&self, effect: ClusterEffect) -> Outcome {
        // Check the Lease again, since the process may have been paused after the effect was planned.
        if !(self.still_leading)() {
            return Err(Failure::Blocked(wording::not_leading()));
        }
        match effect {
            ClusterEffect::ReadNamespace(name) => self.read_namespace(&name).await,
            ClusterEffect::ReadInstall(namespace) => self.read_install(&namespace).await,
            ClusterEffect::Reread(key) => Box::pin(self.reread(&key)).await,
            ClusterEffect::ReadSecret(key) => {
                let found = self.at(&key).find(&key.name).await?;
                Ok(Reply::Secret(found.map(|manifest| Arc::new(secret::read(&manifest, self.decoder.get().key_check)))))
            }
            ClusterEffect::WriteRecord { key, preconditions, record, keys } => {
                Box::pin(self.write_record(&key, preconditions.as_ref(), &record, keys)).await
            }
            ClusterEffect::CreateExposer { plan } => Box::pin(self.create_exposer(&plan)).await,
            ClusterEffect::EnsureBackend { key, form, style, exists } => {
                Box::pin(self.ensure_backend(&key, &form, &style, exists)).await
            }
            ClusterEffect::WriteSecret { key, preconditions, from, target, owner, taken, options, formats } => {
                let (pair, taken) = (self.key_pair(&from).await?, taken.then_some(&*from.fingerprint));
                let mut body = secret::write(&key, preconditions.as_ref(), &pair, owner.as_ref(), taken);
                secret_formats::add_to_write(&mut body, &formats, &pair, None);
                let before = if preconditions.is_some() { self.at(&key).find(&key.name).await? } else { None };
                if let Some(options) = options {
                    let pair = (&pair, &*from.fingerprint);
                    Box::pin(self.add_options(&mut body, &key, before.as_ref(), &options, pair)).await?;
                }
                // Keep the old Secret for an undo, unless it is huge or already has the new key, as when a write is
                // repeated.
                let is_worth_keeping = |it: &Manifest| {
                    it.data.values().map(String::len).sum::<usize>() <= MAX_KEPT
                        && body["data"][secret::KEY] != json!(it.data.get(secret::KEY))
                };
                if let Some(before) = before.filter(is_worth_keeping) {
                    self.earlier_secrets.keep(before.preconditions().uid, Arc::new(before));
                }
                Box::pin(self.check_exists(&target.0, &target.1)).await?;
                Box::pin(self.check_grant(&target.0, &key)).await?;
                let written = self.create_or_patch(&key, preconditions.as_ref(), &body).await;
                self.wrote(&key, written, Reason::ClusterError).await
            }
            ClusterEffect::CheckKeystore { key, preconditions, options, last } => {
                Box::pin(self.check_keystore((&key, &preconditions), &options, last)).await
            }
            ClusterEffect::CreatePlaceholder { key, target } => {
                Box::pin(self.check_exists(&target.0, &target.1)).await?;
                let written = self.at(&key).create(&secret::placeholder(&key)).await;
                self.wrote(&key, written, Reason::ClusterError).await
            }
            ClusterEffect::UndoSecret { key, preconditions } => {
                let Some(earlier) = self.earlier_secrets.find(&preconditions.uid) else {
                    let cause = format!("What Secret {} held before is no longer known", key.name);
                    return Err(
                        Diagnostic::new(Reason::CertificateRejected, cause, "A new certificate is ordered").into()
                    );
                };
                let patch = secret::put_back(&earlier, &self.unchanged(&key, &preconditions).await?);
                self.wrote(&key, self.at(&key).patch(&key.name, &patch).await, Reason::ClusterError).await
            }
            ClusterEffect::FindHosts { namespace, hosts } => {
                Ok(Reply::Hosts(Box::pin(self.cluster.find_hosts(&self.decoder.get(), &namespace, &hosts)).await?))
            }
            ClusterEffect::BackUp { from, preconditions, into, target } => {
                Box::pin(self.check_grant(&target, &from)).await?;
                Box::pin(self.back_up(&from, &preconditions, &into)).await
            }
            ClusterEffect::EmptyBackup { key, preconditions } => {
                let written = self.at(&key).patch(&key.name, &backup::emptied(&preconditions)).await;
                self.wrote(&key, written, Reason::ClusterError).await
            }
            ClusterEffect::FindSibling { target, host, fingerprint } => {
                Box::pin(self.find_sibling(&target, &host, &fingerprint)).await
            }
            ClusterEffect::FindHolder { namespace, serial } => Box::pin(self.find_holder(namespace, &serial)).await,
            ClusterEffect::GrantRouter { secret, uid } => self.grant_router(&secret, &uid).await,
            ClusterEffect::PatchTarget { key, preconditions, tls, status } => {
                Box::pin(self.patch_target(&key, &preconditions, tls, &status)).await
            }
            ClusterEffect::TryWrite { place, from, options } => Box::pin(self.try_write(&place, &from, &options)).await,
            ClusterEffect::WriteIssuerStatus { key, preconditions, condition } => {
                let written =
                    self.at(&key).patch_status(&key.name, &issuer::status_patch(&preconditions, &condition)).await;
                self.wrote(&key, written, Reason::ClusterError).await
            }
            ClusterEffect::WriteEvent(event) => Box::pin(self.write_event(&event)).await,
            ClusterEffect::Delete { key, preconditions } => self.delete(&key, &preconditions).await,
        }
    }

    /// Fails unless the object with this UID exists. It reads live, since the watch may still show a deleted object.
    async fn check_exists(&self, key: &ObjectKey, uid: &str) -> Result<(), Failure> {
        let found = self.at(key).find(&key.name).await?;
        let exists = found.is_some_and(|manifest| *manifest.metadata.uid == *uid);
        if exists { Ok(()) } else { Err(Failure::Blocked(wording::deletion_not_watched(key))) }
    }

    /// Fails unless the target may write the Secret. It lists grants live, since the watch may show a withdrawn one.
    async fn check_grant(&self, target: &ObjectKey, secret: &ObjectKey) -> Result<(), Failure> {
        let lacks_grant = target.kind == Kind::Target(TargetKind::Gateway)
            && target.namespace != secret.namespace
            && SecretPermission::by(&self.cluster.grants(&secret.namespace).await?, target, secret)
                < SecretPermission::Write;
        if lacks_grant { Err(self.stale(target).await) } else { Ok(()) }
    }

    async fn try_write(&self, place: &ObjectKey, from: &Stored, options: &SecretOptions) -> Outcome {
        let (pair, there) = (self.key_pair(from).await?, self.at(place).find(&place.name).await?);
        let body = match place.kind.target_kind().map(targets::adapter).zip(there.as_ref()) {
            Some((adapter, target)) => adapter.tls_patch(&adapter.tls(target), TlsSource::Inline(&pair)),
            None if place.kind != Kind::TlsSecret => {
                return Err(Failure::Blocked(wording::deletion_not_watched(place)));
            }
            None => {
                let mut body =
                    secret::write(place, there.as_ref().map(Manifest::preconditions).as_ref(), &pair, None, None);
                self.add_options(&mut body, place, there.as_ref(), options, (&pair, &from.fingerprint)).await?;
                body
            }
        };
        self.at(place).dry_run(there.is_some().then_some(&place.name), &body).await?;
        Ok(Reply::Done)
    }

    async fn add_options(
        &self,
        write: &mut Value,
        key: &ObjectKey,
        before: Option<&Manifest>,
        options: &SecretOptions,
        pair: (&KeyPairPem, &str),
    ) -> Result<(), Failure> {
        let password = match &options.keystore_password_secret {
            Some(name) => {
                Some(secret_options::password(options, &key.namespace, self.at(key).find(name).await?.as_ref())?)
            }
            None => None,
        };
        Ok(secret_options::add_to_write(write, before, options, pair, password.as_deref())?)
    }

    async fn check_keystore(
        &self,
        (key, preconditions): (&ObjectKey, &Preconditions),
        options: &SecretOptions,
        last: Option<Box<KeystoreCheck>>,
    ) -> Outcome {
        let Some(name) = &options.keystore_password_secret else { return Ok(Reply::Done) };
        let password = self.at(key).find(name).await?;
        Ok(Reply::Keystore(match last {
            Some(last) if last.password_version == password.as_ref().map_or(0, Manifest::version) => *last,
            _ => secret_options::check_keystore(&self.unchanged(key, preconditions).await?, options, password.as_ref()),
        }))
    }

    pub(super) async fn create_or_patch(
        &self,
        key: &ObjectKey,
        preconditions: Option<&Preconditions>,
        body: &Value,
    ) -> ApiResult {
        if preconditions.is_some() {
            self.at(key).patch(&key.name, body).await
        } else {
            self.at(key).create(body).await
        }
    }

    /// Turns a write's result into an outcome. After a conflict it reads the object live, since the watch may lag.
    pub(super) async fn wrote(&self, key: &ObjectKey, result: ApiResult, if_refused: Reason) -> Outcome {
        match result {
            Ok(manifest) => Ok(Reply::Wrote(self.decoder.get().read(key.kind, &manifest))),
            Err(error) if error.is_conflict() || (error.is_gone() && error.verb != "create") => {
                Err(self.stale(key).await)
            }
            Err(error) => Err(error.into_failure(if_refused)),
        }
    }

    pub(super) async fn stale(&self, key: &ObjectKey) -> Failure {
        match self.at(key).find(&key.name).await {
            Ok(found) => self.stale_from(key, found.as_ref()),
            Err(error) => error.into(),
        }
    }

    pub(super) fn stale_from(&self, key: &ObjectKey, found: Option<&Manifest>) -> Failure {
        // Report a Secret without our label as gone, since the watch would never update it in the cache.
        let watched = |manifest: &&Manifest| key.kind != Kind::TlsSecret || manifest.label(TLS_LABEL).is_some();
        Failure::Stale(
            found.filter(watched).map_or_else(|| gone(key), |manifest| self.decoder.get().read(key.kind, manifest)),
        )
    }

    async fn delete(&self, key: &ObjectKey, preconditions: &Preconditions) -> Outcome {
        match self.at(key).delete(&key.name, preconditions).await {
            Err(error) if error.is_conflict() => Err(self.stale(key).await),
            Err(error) if !error.is_gone() => Err(error.into()),
            _ => Ok(Reply::Wrote(gone(key))),
        }
    }

    /// Reads an object again. It uses a list, since we may not `get` issuers.
    async fn reread(&self, key: &ObjectKey) -> Outcome {
        // Use the watch's selector, since the watch would never update a cached ConfigMap that has lost its labels.
        let selector = (key.kind == Kind::CONFIG_MAP_ISSUER).then_some(issuer::CONFIG_MAP_SELECTOR);
        let found = self.at(key).find_by_list(&key.name, selector).await?;
        let found = found.ok_or_else(|| Failure::Blocked(wording::deletion_not_watched(key)))?;
        Ok(Reply::Wrote(self.decoder.get().read(key.kind, &found)))
    }

    async fn read_namespace(&self, name: &str) -> Outcome {
        match self.cluster.at(Resource::NAMESPACE, "").get::<Manifest>(name).await {
            Ok(manifest) => Ok(Reply::Namespace(Some(NamespaceView {
                uid: manifest.preconditions().uid,
                labels: manifest.metadata.labels,
            }))),
            Err(error) if error.is_forbidden() => Ok(Reply::Namespace(None)),
            Err(error) => Err(error.into()),
        }
    }

    async fn read_install(&self, namespace: &str) -> Outcome {
        match self.cluster.at(Resource::LEASE, namespace).find(LEASE_NAME).await {
            Ok(lease) => Ok(Reply::InstallAlive(Some(lease.is_some_and(|lease| lock::is_renewed(&lease, now()))))),
            Err(error) if error.is_forbidden() => Ok(Reply::InstallAlive(None)),
            Err(error) => Err(error.into()),
        }
    }

    async fn grant_router(&self, secret: &ObjectKey, uid: &ArcStr) -> Outcome {
        for (resource, object) in secret::router_grant(secret, uid) {
            match self.cluster.at(resource, &secret.namespace).create(&object).await {
                Err(error) if error.is_forbidden() => {
                    let cause = format!(
                        "The controller may not create {} in namespace {}, so it cannot give the routers access to the Secret",
                        resource.plural, secret.namespace
                    );
                    return Err(
                        Diagnostic::new(Reason::Forbidden, cause, "Install deploy/components/secret-delivery").into()
                    );
                }
                Err(error) if !error.is_conflict() => return Err(error.into()),
                _ => {}
            }
        }
        Ok(Reply::Done)
    }

    async fn write_event(&self, event: &Event) -> Outcome {
        let (object, reason, message) = (event.subject.to_string(), event.problem.reason, event::message(event));
        if reason.is_warning() {
            tracing::warn!(kind = %event.subject.kind, object, %reason, "{message}");
        } else {
            tracing::info!(kind = %event.subject.kind, object, %reason, "{message}");
        }
        let events = self.cluster.at(Resource::EVENT, event::namespace(event));
        let result = match events.create(&event::first(event, now())).await {
            Err(error) if error.is_conflict() => {
                let name = event::name(event);
                let earlier: Value = events.get(&name).await?;
                let mut patch = event::occurrence(event, earlier["count"].as_u64().unwrap_or(1) + 1, now());
                patch["metadata"] = json!({"uid": earlier["metadata"]["uid"], "resourceVersion": earlier["metadata"]["resourceVersion"]});
                events.patch(&name, &patch).await
            }
            result => result,
        };
        match result {
            // Ignore a 403, since openshift-acme's Role may not write events.
            // The status and the log have the same message.
            Err(error) if !error.is_forbidden() => Err(error.into()),
            _ => Ok(Reply::Done),
        }
    }
}

fn gone(key: &ObjectKey) -> Change {
    Change { key: key.clone(), version: 0, object: None }
}

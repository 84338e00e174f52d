//! Talking to the CA.
//! instant-acme drives orders through our transport, and we send the requests that it lacks ourselves.

mod account;
mod chain;
mod directory;
pub mod key_change;
mod pace;
mod revocation;
mod session;
mod signer;
mod transport;
pub mod view;

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use instant_acme::{CertificateIdentifier, Identifier, NewOrder, Order};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::account::Opener;
pub use self::account::{secret_name as account_secret_name, stored_account};
pub use self::directory::{AccountState, Directory, read_directory};
use self::pace::Paces;
use self::session::{Session, Signed};
use self::transport::Transport;
use self::view::MAX_URL;
use super::cluster::{Cluster, ClusterIo};
use super::keys;
use super::metrics::Metrics;
use super::net::Net;
use super::recent::Recent;
use crate::api::json;
use crate::model::text::suggestion;
use crate::model::{
    AcmeError, Authorization, CaError, CaRequest, Diagnostic, Duration, Failure, Issuer, IssuerSpec, MAX_NAMES, Names,
    ObjectKey, OrderStatus, Outcome, Preconditions, Reason, Reply, hours, minutes, origin, wording,
};

/// A directory and the trusted roots are read again after this.
const TRANSPORT_LIFE: Duration = hours(1);
/// The most connections that are kept for one namespace's own issuers.
/// A quota on objects would not bound them, since a connection outlives its deleted issuer.
const CONNECTIONS_OF_A_TENANT: usize = 64;
const AUTHORIZATIONS_AT_ONCE: usize = 4;

pub struct Acme {
    net: Net,
    cluster: Cluster,
    records: Arc<ClusterIo>,
    metrics: Arc<Metrics>,
    connections: Mutex<HashMap<ObjectKey, Connection>>,
    /// Orders as last read, by issuer and URL, so that finalizing and downloading need not read them again.
    live: Recent<(ObjectKey, String), Order, 128>,
    paces: Paces,
    /// A lock for each directory or account that is being opened, so that one request opens it and the others wait.
    opening: Mutex<HashMap<String, std::sync::Weak<tokio::sync::Mutex<()>>>>,
}

struct Connection {
    revision: String,
    transport: Arc<Transport>,
    session: Option<Arc<Session>>,
}

impl Acme {
    pub fn new(net: Net, cluster: Cluster, records: Arc<ClusterIo>, metrics: Arc<Metrics>) -> Self {
        Self {
            net,
            cluster,
            records,
            metrics,
            connections: Mutex::default(),
            live: Recent::default(),
            paces: Paces::default(),
            opening: Mutex::default(),
        }
    }

    pub async fn perform(&self, issuer: &Issuer, request: CaRequest) -> Outcome {
        let spec = issuer.spec.as_ref().map_err(Clone::clone)?;
        let is_about_no_order = matches!(request, CaRequest::OpenAccount { .. } | CaRequest::ReadAri { .. });
        let result = match self.dispatch(issuer, spec, request).await {
            // Some CAs answer 500 to refuse a single order. To any other request it means an outage.
            Err(Failure::ServerError(problem)) if is_about_no_order => Err(Failure::unavailable(problem)),
            Err(failure @ Failure::Ca { status: 400..=403, .. }) if !is_about_no_order => {
                Err(Box::pin(self.blame_account(issuer, &failure)).await.unwrap_or(failure))
            }
            result => result,
        };
        // Drop the connection to an unreachable CA, so that the next try reads its directory and our roots again.
        if let Err(Failure::Unavailable { .. }) = &result {
            let mut connections = self.connections.lock();
            if connections.get(&issuer.key).is_some_and(|known| known.transport.opened.elapsed() > minutes(1)) {
                connections.remove(&issuer.key);
            }
        }
        result
    }

    /// A better failure, if the cause is the account itself. A CA refuses a deactivated account as it does a forbidden
    /// name, and an outdated key as it does a bad request, so only a look-up of the key tells.
    async fn blame_account(&self, issuer: &Issuer, failure: &Failure) -> Option<Failure> {
        let is_unclear = [AcmeError::Unauthorized, AcmeError::Malformed].iter().any(|kind| failure.is_ca_error(kind));
        let session = self.known(issuer, |known| known.session.clone()).filter(|_| is_unclear)?;
        let Signed { transport, key, .. } = &*session.signed;
        match account::ask_for(transport, key, &json!({"onlyReturnExisting": true})).await.err()? {
            // The engine then opens the account again, which fails with the reason.
            Failure::Refused(problem) if problem.reason == Reason::InvalidIssuer => {
                let error = CaError::new(AcmeError::AccountDoesNotExist, problem.cause).into();
                Some(Failure::Ca { status: 403, error, retry_after: None })
            }
            unknown if unknown.is_ca_error(&AcmeError::AccountDoesNotExist) => {
                Some(wording::account_closed("it has another key than the one in its Secret").into())
            }
            _ => None,
        }
    }

    async fn dispatch(&self, issuer: &Issuer, spec: &IssuerSpec, request: CaRequest) -> Outcome {
        let call = async || self.session(issuer, spec).await.map(|session| Call { acme: self, issuer, spec, session });
        match request {
            CaRequest::OpenAccount { forgotten } => {
                Ok(Reply::Account(self.open(issuer, spec, forgotten).await?.signed.account.clone()))
            }
            CaRequest::ReadAri { ari_id } => {
                Ok(Reply::AriWindow(chain::window(&*self.transport(issuer, spec).await?, &ari_id).await?))
            }
            CaRequest::PlaceOrder { names, profile, replaces } => {
                call().await?.place(&names, profile.as_deref(), replaces.as_deref()).await
            }
            CaRequest::ReadOrder { url, authorizations, recorded } => {
                call().await?.read(url, authorizations, recorded).await
            }
            CaRequest::Accept { challenge } => call().await?.post_each([challenge], json!({})).await,
            CaRequest::Deactivate { authorizations } => {
                call().await?.post_each(authorizations, json!({"status": "deactivated"})).await
            }
            CaRequest::Finalize { url, record, preconditions } => {
                call().await?.finalize(url, &record, &preconditions).await
            }
            CaRequest::Download { url, record, preconditions } => {
                call().await?.download(url, &record, &preconditions).await
            }
            CaRequest::Revoke { serial, record, preconditions, by_account, reason } => {
                let pair = self.records.pair_to_revoke(&record, &preconditions, &serial).await?;
                let session = if by_account { Some(self.session(issuer, spec).await?) } else { None };
                let account = session.as_ref().map(|session| &*session.signed);
                let result = revocation::revoke(&*self.transport(issuer, spec).await?, account, &pair, reason).await;
                let is_revoked = result.as_ref().err().is_none_or(|it| it.is_ca_error(&AcmeError::AlreadyRevoked));
                self.metrics.count_revocation(&issuer.key.to_string(), is_revoked);
                result.map(|()| Reply::Done)
            }
        }
    }

    async fn turn_to_open(&self, what: String) -> tokio::sync::OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.opening.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&what).and_then(std::sync::Weak::upgrade).unwrap_or_default();
            locks.insert(what, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    fn known<T>(&self, issuer: &Issuer, pick: impl FnOnce(&Connection) -> Option<T>) -> Option<T> {
        let connections = self.connections.lock();
        let current = |known: &&Connection| {
            known.revision == issuer.revision && known.transport.opened.elapsed() < TRANSPORT_LIFE
        };
        connections.get(&issuer.key).filter(current).and_then(pick)
    }

    fn remember(&self, issuer: &Issuer, transport: Arc<Transport>, session: Option<Arc<Session>>) {
        let mut connections = self.connections.lock();
        connections.retain(|_, known| known.transport.opened.elapsed() < TRANSPORT_LIFE);
        connections.remove(&issuer.key);
        let own = || connections.iter().filter(|(key, _)| key.namespace == issuer.key.namespace);
        if !issuer.is_shared()
            && own().count() >= CONNECTIONS_OF_A_TENANT
            && let Some(oldest) = own().min_by_key(|(_, known)| known.transport.opened).map(|(key, _)| key.clone())
        {
            connections.remove(&oldest);
        }
        connections.insert(issuer.key.clone(), Connection { revision: issuer.revision.clone(), transport, session });
    }

    async fn transport(&self, issuer: &Issuer, spec: &IssuerSpec) -> Result<Arc<Transport>, Failure> {
        let known = || self.known(issuer, |known| Some(known.transport.clone()));
        if let Some(transport) = known() {
            return Ok(transport);
        }
        let _turn = self.turn_to_open(format!("directory {}", issuer.key)).await;
        if let Some(transport) = known() {
            return Ok(transport);
        }
        let pace = self.paces.at(origin(&spec.directory_url));
        let transport = match Transport::open(&self.net, issuer, spec, pace, self.metrics.clone()).await {
            // The URL was right when the account was registered, so this is the CA's own trouble, such as a maintenance page.
            Err(Failure::Refused(Diagnostic { reason: Reason::InvalidIssuer, .. }))
                if stored_account(&self.cluster, issuer).await?.is_some_and(|account| account.url.is_some()) =>
            {
                return Err(Failure::unavailable(wording::ca_failed("it no longer serves its ACME directory")));
            }
            opened => Arc::new(opened?),
        };
        self.remember(issuer, transport.clone(), None);
        Ok(transport)
    }

    async fn session(&self, issuer: &Issuer, spec: &IssuerSpec) -> Result<Arc<Session>, Failure> {
        let _turn = self.turn_to_open(format!("account {}", issuer.key)).await;
        match self.known(issuer, |known| known.session.clone()) {
            Some(session) => Ok(session),
            None => self.open(issuer, spec, false).await,
        }
    }

    async fn open(&self, issuer: &Issuer, spec: &IssuerSpec, forgotten: bool) -> Result<Arc<Session>, Failure> {
        let transport = self.transport(issuer, spec).await?;
        let opener = Opener { cluster: &self.cluster, transport: &transport, issuer, spec };
        let (key, account) = match Box::pin(opener.open(forgotten)).await {
            Err(failure) if failure.is_ca_error(&AcmeError::AccountDoesNotExist) => opener.open(true).await?,
            opened => opened?,
        };
        let session = Arc::new(
            Session::new(Signed { transport: transport.clone(), key, account, finalize_urls: Recent::default() })
                .await?,
        );
        self.remember(issuer, transport, Some(session.clone()));
        Ok(session)
    }
}

/// One request by an open account.
struct Call<'a> {
    acme: &'a Acme,
    issuer: &'a Issuer,
    spec: &'a IssuerSpec,
    session: Arc<Session>,
}

impl Call<'_> {
    async fn place(&self, names: &Names, profile: Option<&str>, replaces: Option<&str>) -> Outcome {
        let transport = &self.session.signed.transport;
        let identifiers: Vec<_> = names.iter().cloned().map(Identifier::Dns).collect();
        let mut new = NewOrder::new(&identifiers);
        if let Some(profile) = profile {
            new = new.profile(offered_profile(transport, profile)?);
        }
        if let Some((authority, serial)) =
            replaces.and_then(|id| id.split_once('.')).filter(|_| !transport.endpoint("renewalInfo").is_empty())
        {
            new = new
                .replaces(CertificateIdentifier { authority_key_identifier: authority.into(), serial: serial.into() });
        }
        let (mut order, _) = self.session.call(self.session.library.new_order(&new)).await?;
        if order.url().len() > MAX_URL || !order.url().starts_with("https://") {
            return Err(transport.odd("gave the order a URL that is not https"));
        }
        // If the authorizations cannot be read, return the order without them. The engine asks for them again.
        let bare = view::order(&mut order, None);
        self.describe(order, true, Vec::new(), None).await.or(Ok(Reply::Order(bare)))
    }

    async fn read(&self, url: String, with_authorizations: bool, recorded: Vec<String>) -> Outcome {
        let (order, retry_after) = self.session.call(self.session.library.order(url)).await?;
        self.describe(order, with_authorizations, recorded, retry_after).await
    }

    async fn post_each(&self, urls: impl IntoIterator<Item = String>, payload: Value) -> Outcome {
        for url in urls {
            self.session.signed.post(&url, Some(&payload)).await?;
        }
        Ok(Reply::Done)
    }

    async fn describe(
        &self,
        mut order: Order,
        with_authorizations: bool,
        recorded: Vec<String>,
        retry_after: Option<Duration>,
    ) -> Outcome {
        let mut view = view::order(&mut order, retry_after);
        let mut urls: Vec<String> =
            order.state().authorizations.iter().map(|authorization| authorization.url.clone()).collect();
        if urls.len() > MAX_NAMES || urls.iter().any(|url| url.len() > MAX_URL) {
            return Err(self.session.signed.transport.odd("made an order with too many authorizations"));
        }
        if with_authorizations || view.status == OrderStatus::Invalid {
            let unlisted: Vec<_> = recorded.into_iter().filter(|url| !urls.contains(url)).collect();
            urls.extend(unlisted);
            view.authorizations = Some(self.authorizations(urls, view.status == OrderStatus::Invalid).await?);
        }
        if view.error.as_ref().is_some_and(|error| error.kind == AcmeError::Caa) {
            self.give_up_authorizations(&mut order).await;
        }
        if matches!(view.status, OrderStatus::Ready | OrderStatus::Valid) {
            self.acme.live.keep((self.issuer.key.clone(), view.url.clone()), order);
        }
        Ok(Reply::Order(view))
    }

    async fn authorizations(&self, urls: Vec<String>, ended: bool) -> Result<Vec<Authorization>, Failure> {
        let signed = &self.session.signed;
        let read = |url: String| async move {
            let document: Value = match signed.post(&url, None).await {
                Ok(answer) => json::parse(answer.body()).ok_or_else(|| signed.transport.garbled())?,
                // For an expired authorization, Let's Encrypt answers 404 and Dogtag 500.
                Err(Failure::Ca { status: 404, .. } | Failure::ServerError(_)) if ended => Value::Null,
                Err(failure) => return Err(failure),
            };
            Ok(view::authorization(&url, &document))
        };
        stream::iter(urls).map(read).buffered(AUTHORIZATIONS_AT_ONCE).try_collect().await
    }

    async fn live_order(&self, url: String) -> Result<Order, Failure> {
        match self.acme.live.take(&(self.issuer.key.clone(), url.clone())) {
            Some(order) => Ok(order),
            None => Ok(self.session.call(self.session.library.order(url)).await?.0),
        }
    }

    async fn finalize(&self, url: String, record: &ObjectKey, preconditions: &Preconditions) -> Outcome {
        let (content, key) = self.acme.records.next_key(record, preconditions).await?;
        let request = keys::request(&key, &content.names, self.spec.common_name == Some(true))?;
        let mut order = self.live_order(url).await?;
        let finalized = self.session.call(order.finalize_csr(&request)).await;
        if finalized.as_ref().is_err_and(|failure| failure.is_ca_error(&AcmeError::Caa)) {
            self.give_up_authorizations(&mut order).await;
        }
        self.describe(order, false, Vec::new(), finalized?.1).await
    }

    /// Deactivates the authorizations of an order that CAA forbids. The CA judges by the challenge type that each was
    /// validated with, and would reuse them for weeks. If this fails, the next refusal tries again.
    async fn give_up_authorizations(&self, order: &mut Order) {
        let urls: Vec<_> = order.state().authorizations.iter().take(MAX_NAMES).map(|it| it.url.clone()).collect();
        for url in urls {
            _ = self.post_each([url], json!({"status": "deactivated"})).await;
        }
    }

    async fn download(&self, url: String, record: &ObjectKey, preconditions: &Preconditions) -> Outcome {
        let (_, key) = self.acme.records.next_key(record, preconditions).await?;
        let signed = &self.session.signed;
        let (_, state) = self.live_order(url).await?.into_parts();
        let url =
            state.certificate.ok_or_else(|| signed.transport.odd("calls the order valid, but names no certificate"))?;
        chain::download(signed, &url, self.spec.preferred_chain.as_deref(), &key)
            .await
            .map(|chain| Reply::Chain(Box::new(chain)))
    }
}

/// Finds the profile in the CA's directory, in the CA's spelling.
/// An unlisted one is an error, since a CA without profiles would ignore it and issue something else.
fn offered_profile<'a>(transport: &'a Transport, wanted: &str) -> Result<&'a str, Diagnostic> {
    let profiles = transport.directory["meta"]["profiles"].as_object();
    let offered: Vec<&str> = profiles.into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    offered.iter().copied().find(|name| name.eq_ignore_ascii_case(wanted)).ok_or_else(|| {
        Diagnostic::new(
            Reason::OrderRejected,
            format!("The CA offers no profile \"{wanted}\", which the profile annotation or else the issuer names"),
            suggestion(wanted, &offered),
        )
    })
}

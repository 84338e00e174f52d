//! The CA: Pebble or step-ca behind a proxy that tests can watch and bend.

mod account;
mod boulder;
mod exchange;
mod extras;
mod pebble;
mod personality;
mod proxy;
mod step_ca;
mod upstream;

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use account::RsaAccount;
pub use exchange::{CaRequest, Exchange, Step};
pub use extras::serial_in;
use jiff::{SignedDuration, Timestamp};
pub use pebble::CaOptions;
pub use personality::{CAA_IDENTITY, Personality};
use proxy::Proxy;
use serde_json::json;
use upstream::Upstream;

use crate::base::addresses::unprivileged;
use crate::base::json::Json;
use crate::base::pki::{Authority, Certificate};
use crate::base::process::Scratch;
use crate::base::runtime::lock;
use crate::base::server::{self, Reply, Server};
use crate::faults::{Fault, Rule, Rules};

pub struct Ca {
    pub directory_url: String,
    /// The root of its HTTPS certificate, for an issuer's `caBundle`.
    pub bundle: String,
    pub options: CaOptions,
    proxy: Arc<Proxy>,
    server: Server,
    upstream: Upstream,
}

impl Ca {
    pub(crate) fn start(
        options: CaOptions,
        address: Ipv4Addr,
        nameserver: SocketAddr,
        authority: &Authority,
        scratch: &Scratch,
    ) -> Self {
        let upstream = pebble::start(&options, address, nameserver, authority, scratch);
        Self::in_front_of(upstream, options, address, authority)
    }

    /// It validates through `proxy`.
    pub(crate) fn start_step_ca(
        address: Ipv4Addr,
        nameserver: SocketAddr,
        proxy: &str,
        authority: &Authority,
        scratch: &Scratch,
    ) -> Self {
        let options = CaOptions { lifetime: step_ca::LIFETIME, ..CaOptions::default() };
        Self::in_front_of(step_ca::start(address, nameserver, proxy, scratch), options, address, authority)
    }

    fn in_front_of(upstream: Upstream, options: CaOptions, address: Ipv4Addr, authority: &Authority) -> Self {
        let stranger = options.untrusted.then(|| Authority::new("A private CA"));
        let serving = stranger.as_ref().unwrap_or(authority);
        let listen = SocketAddr::from((address, unprivileged(8443)));
        let proxy = Arc::new(Proxy {
            client: server::client(&authority.root()).user_agent("lab").build().expect("an HTTP client"),
            origin: format!("https://{listen}"),
            upstream: upstream.origin.clone(),
            nonce_path: upstream.nonce_path,
            rules: Rules::default(),
            rewrites: Mutex::default(),
            extras: Mutex::default(),
            log: Mutex::default(),
            authorizations: Mutex::default(),
            inside: Default::default(),
        });
        let (tls, for_server) = (serving.issue_to_server(&address.to_string()).acceptor(), proxy.clone());
        let server = Server::http(listen, Some(tls), move |request| for_server.clone().handle(request));
        Self {
            directory_url: format!("{}{}", proxy.origin, upstream.directory_path),
            bundle: serving.root(),
            options,
            proxy,
            server,
            upstream,
        }
    }

    /// The roots that its certificates chain to, in PEM: the default one, then the alternates.
    pub fn roots(&self) -> &[String] {
        &self.upstream.roots
    }

    pub fn log(&self) -> Vec<Exchange> {
        lock(&self.proxy.log).clone()
    }

    /// The requests of one kind that succeeded.
    pub fn accepted(&self, step: Step) -> Vec<Exchange> {
        lock(&self.proxy.log).iter().filter(|exchange| exchange.succeeded(step)).cloned().collect()
    }

    /// How many different orders it has made.
    pub fn orders(&self) -> usize {
        self.accepted(Step::NewOrder).iter().filter_map(Exchange::order_url).collect::<BTreeSet<_>>().len()
    }

    /// How many certificates it has issued, fetched or not.
    pub fn issued(&self) -> usize {
        self.accepted(Step::Finalize).len()
    }

    /// The certificates that were fetched, oldest first.
    pub fn certificates(&self) -> Vec<Certificate> {
        extras::certificates(&lock(&self.proxy.log))
    }

    /// How many orders a client has seen fail validation.
    pub fn failed_validations(&self) -> usize {
        let log = self.log();
        let invalid: BTreeSet<&str> =
            log.iter().filter(|seen| seen.json["status"] == "invalid").map(|seen| seen.request.url.as_str()).collect();
        let placed = log.iter().filter(|exchange| exchange.succeeded(Step::NewOrder));
        let failed = placed.filter_map(|order| {
            let url = order.order_url()?;
            let has_failed_part = order.json["authorizations"].items().iter().any(|part| invalid.contains(part.text()));
            (has_failed_part || invalid.contains(url.as_str())).then_some(url)
        });
        failed.collect::<BTreeSet<_>>().len()
    }

    /// Asks `choose` about each request.
    pub fn hook(&self, choose: impl FnMut(&CaRequest) -> Option<Fault> + Send + 'static) -> Rule {
        self.proxy.rules.add(choose)
    }

    pub fn always(&self, step: Step, fault: Fault) -> Rule {
        self.hook(move |request| (request.step == step).then(|| fault.clone()))
    }

    pub fn once(&self, step: Step, fault: Fault) -> Rule {
        let mut fault = Some(fault);
        self.hook(move |request| fault.take_if(|_| request.step == step))
    }

    /// Lets `edit` change each reply.
    pub fn rewrite(&self, edit: impl FnMut(&CaRequest, &mut Reply) + Send + 'static) -> Rule {
        let rule = Rule::default();
        lock(&self.proxy.rewrites).push((rule.clone(), Box::new(edit)));
        rule
    }

    /// Reports every validation that passes as failed with this problem, as a CAA record would make it.
    pub fn fail_validations(&self, kind: &str, detail: &str) -> Rule {
        let error = crate::faults::problem(403, kind, detail).to_json();
        self.rewrite(move |request, reply| {
            reply.edit_json(|object| match (request.step, object["status"].text()) {
                (Step::Order, "ready") => object["status"] = json!("invalid"),
                (Step::Authorization, "valid") => {
                    object["status"] = json!("invalid");
                    object["challenges"][0]["status"] = json!("invalid");
                    object["challenges"][0]["error"] = error.clone();
                }
                _ => {}
            });
        })
    }

    pub fn down(&self) {
        self.server.down();
    }

    /// Brings the CA back and lifts every rule.
    pub fn heal(&self) {
        self.proxy.rules.lift_all();
        lock(&self.proxy.rewrites).clear();
        self.server.up();
    }

    /// Offers ARI, with a window around two thirds of the lifetime. Call it before the first order.
    pub fn offer_renewal_info(&self, retry_after: Duration) {
        lock(&self.proxy.extras).renewal_info = Some(retry_after);
    }

    /// Moves a certificate's renewal window into the past, as a CA does before it revokes.
    pub fn pull_renewal_forward(&self, certificate: &Certificate) {
        lock(&self.proxy.extras).pulled_forward.insert(certificate.serial.clone(), Timestamp::now());
    }

    /// Lists these profiles, and refuses others. Call it before the first order.
    pub fn offer_profiles(&self, profiles: &[&str]) {
        lock(&self.proxy.extras).profiles = profiles.iter().map(|profile| (*profile).into()).collect();
    }

    /// Answers a new order with the account's open one for the same names, if there is one.
    pub fn reuse_orders(&self) {
        lock(&self.proxy.extras).reuse_orders = true;
    }

    /// Call it before the first order. Dogtag also has one token for all names, which takes `Lab::share_token`.
    pub fn imitate(&self, personality: Personality) {
        lock(&self.proxy.extras).personality = Some(personality);
        if personality == Personality::Boulder {
            self.reuse_orders();
            self.offer_renewal_info(Duration::from_hours(6));
        }
    }

    /// Puts the `Date` header this many seconds ahead, or behind if negative.
    pub fn skew_clock(&self, seconds: i64) {
        lock(&self.proxy.extras).clock_skew = SignedDuration::from_secs(seconds);
    }

    pub(crate) fn show_only_token(&self, token: &str) {
        lock(&self.proxy.extras).shared_token = Some(token.into());
    }

    pub(crate) fn authorization_of(&self, challenge: &str) -> Option<String> {
        lock(&self.proxy.authorizations).get(challenge).cloned()
    }

    pub(crate) fn windows_pulled_at(&self) -> Vec<(String, Timestamp)> {
        lock(&self.proxy.extras).pulled_forward.clone().into_iter().collect()
    }
}

//! What the controller would do first, for `route-acme plan`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arcstr::ArcStr;

use crate::engine::cache::Cache;
use crate::engine::policy::default_certificate::routers_to_ask;
use crate::engine::policy::rate_limit_usage::{self, Limit};
use crate::engine::policy::renewal::Need;
use crate::engine::policy::request::Request;
use crate::engine::policy::schedule::Pause;
use crate::engine::policy::{adoption, gates, solver};
use crate::engine::reconcile::{Adoption, WorkingCopy};
use crate::engine::shared::{Shared, rate_limits};
use crate::model::{
    CertificateKey, ChainVerification, Delivery, Diagnostic, ExposerManager, HostRouting, Kind, Labels, Names,
    ObjectKey, Reason, Target, Time, VerifyChain, Want, roughly, wildcard_over, wording,
};

/// What the controller would do for some objects.
#[derive(Debug)]
pub struct PlannedAction {
    pub intent: Intent,
    pub objects: Vec<ObjectKey>,
    pub names: Names,
    pub issuer: Option<ObjectKey>,
    pub why: String,
    /// Whether the issuer's CA would count an order as a new certificate, and not as a renewal.
    pub is_new_to_ca: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Intent {
    Keep,
    Adopt,
    Order,
    Delete,
    Wait,
}

pub fn wanted_secrets(cache: &Cache) -> impl Iterator<Item = &ObjectKey> {
    cache.managed_targets().flat_map(|target| &target.wants).filter_map(|want| want.secret.as_ref())
}

/// What the controller would find out with requests of its own.
#[derive(Default)]
pub struct Lookups {
    pub chains: BTreeMap<VerifyChain, ChainVerification>,
    /// Each namespace's labels.
    pub labels: BTreeMap<ArcStr, Labels>,
    pub hosts: BTreeMap<CertificateKey, Arc<[HostRouting]>>,
    /// Each issuer's [`Account::id`](crate::model::Account::id).
    pub accounts: BTreeMap<ObjectKey, String>,
}

fn as_after_a_start(cache: &Cache, now: Time) -> Shared {
    let mut shared = Shared::new(cache, now);
    wanted_secrets(cache).for_each(|key| shared.secrets.remember(key.clone(), None, now));
    shared
}

pub fn wanted_chains(cache: &Cache, now: Time) -> Vec<VerifyChain> {
    let shared = as_after_a_start(cache, now);
    let adoptions =
        cache.index.certificates(None).map(|key| WorkingCopy::take(cache, &shared, key, now).adopt(|_| None));
    adoptions
        .filter_map(|adoption| if let Adoption::NeedsChain(chain) = adoption { Some(chain) } else { None })
        .collect()
}

pub fn wanted_hosts(cache: &Cache, now: Time) -> Vec<(CertificateKey, Vec<String>)> {
    let shared = as_after_a_start(cache, now);
    let all = cache
        .index
        .certificates(None)
        .map(|key| (key.clone(), WorkingCopy::take(cache, &shared, key, now).names_to_look_up()));
    all.filter(|(_, hosts)| !hosts.is_empty()).collect()
}

pub fn wanted_namespaces(cache: &Cache) -> BTreeSet<ArcStr> {
    let mut namespaces: BTreeSet<_> = cache
        .index
        .certificates(None)
        .filter(|key| !cache.index.targets_of(key).is_empty())
        .map(|key| key.namespace.clone())
        .collect();
    namespaces.retain(|namespace| cache.issuers_for(namespace).iter().any(|issuer| solver::needs_labels(issuer)));
    namespaces
}

pub fn plan(cache: &Cache, lookups: &Lookups, now: Time) -> Vec<PlannedAction> {
    let shared = as_after_a_start(cache, now);
    let certs = cache.index.certificates(None).map(|key| WorkingCopy::take(cache, &shared, key, now));
    let wanted = certs.filter(|cert| !cert.targets.is_empty());
    let covered = CoveredDomains::new(cache);
    let mut actions: Vec<_> = wanted.flat_map(|cert| for_certificate(cert, &shared, lookups, &covered, now)).collect();
    hold_past_limit(cache, &mut actions, now);

    let lone = |intent, key: &ObjectKey, names, why| PlannedAction {
        intent,
        objects: vec![key.clone()],
        names,
        issuer: None,
        is_new_to_ca: false,
        why,
    };
    for target in cache.managed_targets() {
        let why = match &target.status.install {
            Some(install) if !shared.installations.is_ours(cache, target) => {
                format!("The install in namespace {install} serves it.")
            }
            _ if target.wants.is_empty() => obstacle(target, None).to_string(),
            _ => continue,
        };
        actions.push(lone(Intent::Wait, &target.key, Names::default(), why));
    }
    // Ignore an openshift-acme in the controller's own namespace: the controller does nothing until that has stopped.
    let is_running_elsewhere = cache.store.range(Kind::PredecessorLock, None).any(|(lock, _)| {
        lock.namespace != cache.config.install && cache.predecessor_leads_until(Some(&lock.namespace), now).is_some()
    });
    for (key, exposer) in cache.exposers(None).filter(|(_, exposer)| exposer.manager == ExposerManager::Predecessor) {
        let (intent, why) = if is_running_elsewhere {
            (Intent::Keep, "an openshift-acme in another namespace is running, and may need this exposer")
        } else {
            (Intent::Delete, "openshift-acme left this exposer; its Service, Secret and pods go with it")
        };
        actions.push(lone(intent, key, Names::new([exposer.host.clone()]), why.to_owned()));
    }
    actions
}

/// Turns the orders that Let's Encrypt's limit on new certificates would refuse into waits.
fn hold_past_limit(cache: &Cache, actions: &mut [PlannedAction], now: Time) {
    let limit = Limit::NewCertificates;
    let usage = rate_limit_usage::usage(cache.index.certificates(None).filter_map(|key| cache.record(key)), now);
    let mut used: BTreeMap<_, _> =
        usage.into_iter().filter(|it| it.limit == limit).map(|it| (it.domain, it.used)).collect();
    for action in actions.iter_mut().filter(|action| action.intent == Intent::Order && action.is_new_to_ca) {
        let issuer = action.issuer.as_ref().and_then(|key| cache.issuer(key));
        if !issuer.and_then(|issuer| issuer.directory()).is_some_and(rate_limit_usage::has_limits) {
            continue;
        }
        for domain in rate_limit_usage::domains(&action.names) {
            let (count, most) = (used.entry(domain.to_owned()).or_default(), limit.allows().0);
            *count += 1;
            if *count > most {
                let wait = roughly(limit.refill() * (*count - most) as u32);
                action.intent = Intent::Wait;
                action.why = format!(
                    "Let's Encrypt's limit is {most} new certificates a week for {domain}, so this one waits about {wait}. A wildcard would need only one."
                );
            }
        }
    }
}

/// Each wildcard and router for which the controller has reported a Route as covered by the default certificate.
/// `plan` goes by these reports, since it usually runs outside the cluster and cannot reach the routers.
struct CoveredDomains<'a>(BTreeSet<(String, &'a str)>);

impl<'a> CoveredDomains<'a> {
    fn new(cache: &'a Cache) -> Self {
        let covered = cache.managed_targets().filter(|target| target.status.reason == Some(Reason::CoveredByDefault));
        let covered = covered.filter(|_| cache.config.use_default_certificate != Some(false));
        Self(covered.flat_map(Self::of).collect())
    }

    fn of(target: &'a Target) -> impl Iterator<Item = (String, &'a str)> {
        let wildcard = target.wants.first().and_then(|want| wildcard_over(want.names.first()?));
        routers_to_ask(target).iter().filter_map(move |router| Some((wildcard.clone()?, router.as_str())))
    }

    fn covers(&self, target: &'a Target) -> bool {
        !routers_to_ask(target).is_empty() && Self::of(target).all(|domain| self.0.contains(&domain))
    }
}

fn for_certificate<'a>(
    mut cert: WorkingCopy<'a>,
    shared: &Shared,
    lookups: &Lookups,
    covered: &CoveredDomains<'a>,
    now: Time,
) -> Vec<PlannedAction> {
    let mut steps = Vec::new();
    cert.found_hosts = lookups.hosts.get(cert.key).cloned();
    let adoption = cert.adopt(|chain| lookups.chains.get(chain).cloned());
    if let Adoption::Adopted(found) = &adoption {
        steps.push((Intent::Adopt, format!("its certificate is valid until {}", found.certificate.not_after)));
    }
    let (request, foreseen) = (cert.request(), cert.foreseen_obstacle(shared, lookups.labels.get(&cert.key.namespace)));
    match (cert.need(request.as_ref().ok()), cert.check_usable().and(request.as_ref().map_err(Clone::clone))) {
        _ if matches!(adoption, Adoption::NeedsChain(_)) => {
            steps.push((
                Intent::Wait,
                "Its certificate could not be read, so what happens to it is not known.".to_owned(),
            ));
        }
        (None, _) if !steps.is_empty() && foreseen.is_none() => {}
        (None, Ok(_)) if let Some(problem) = &foreseen => {
            steps.push((Intent::Keep, format!("nothing is due, but it could not be renewed: {problem}")))
        }
        (None, Err(problem)) => {
            // Prefer a lone target's own fault, since `problem` is worded for targets that share a
            // faulty one's certificate.
            let own_fault = if let [only] = &cert.targets[..] { only.fault.as_deref() } else { None };
            let problem = own_fault.unwrap_or(&problem);
            steps.push((Intent::Keep, format!("nothing is due, but it could not be renewed: {problem}")))
        }
        (None, Ok(request)) => {
            let earlier = cert.record.choice.as_ref().filter(|choice| choice.issuer != request.issuer.key);
            let moves = earlier.map(|choice| format!("; it leaves issuer {}", choice.issuer)).unwrap_or_default();
            steps.push((Intent::Keep, format!("nothing is due{moves}")));
        }
        (Some(_), _) if cert.targets.iter().all(|target| covered.covers(target)) => {
            steps.push((Intent::Keep, "the routers' default certificate covers it".to_owned()));
        }
        (Some(_), _) if cert.orderable.is_empty() => {
            steps.push((
                Intent::Wait,
                obstacle(cert.targets[0], cert.targets[0].fault.as_deref().or(cert.conflict.as_ref())).to_string(),
            ));
        }
        (Some(_), Err(problem)) => steps.push((Intent::Wait, problem.to_string())),
        (Some(need), Ok(request)) => steps.push(order_or_wait(&cert, shared, lookups, need, request, now)),
    }
    let may_be_covered = cert.cache.config.use_default_certificate == Some(true)
        && cert.targets.iter().all(|target| !routers_to_ask(target).is_empty());
    if let Some((Intent::Order, why)) = steps.last_mut().filter(|_| may_be_covered) {
        why.push_str("; nothing is ordered if the routers' default certificate covers it");
    }
    let wants = || {
        cert.targets.iter().flat_map(|target| {
            cert.cache.wants_of(target).filter(|(_, key)| *key == cert.key).map(move |(want, _)| (target, want))
        })
    };
    // `plan` tries no write, so only the status can show that a policy refuses the switch.
    let is_switch_refused = |(target, want): (&&Arc<Target>, &Want)| {
        want.delivery == Delivery::Cluster { linked: false } && target.status.reason == Some(Reason::Conflict)
    };
    if let Some(step @ (Intent::Keep, _)) = steps.last_mut().filter(|_| wants().any(is_switch_refused)) {
        *step = (Intent::Wait, "The switch to its certificate is refused; `route-acme explain` says why.".to_owned());
    }
    let switches = wants().filter_map(|(target, want)| target.switch_to(want.secret.as_ref()?));
    let mut notes: Vec<_> = switches.map(|switch| switch.consequences.to_owned()).collect();
    if wants().any(|(_, want)| want.delivery.is_for_cluster())
        && request.as_ref().is_ok_and(|it| it.profile.as_deref() == Some("shortlived"))
    {
        notes.push(wording::short_lived_for_cluster().to_string());
    }
    let lost = cert.record.current.iter().map(|it| adoption::dropped_names(&it.certificate, &cert.key.names));
    notes.extend(
        lost.filter(|names| !names.is_empty())
            .map(|names| format!("Its renewal will not be valid for {}", names.join(", "))),
    );
    if let Some((_, why)) = steps.last_mut().filter(|(intent, _)| *intent != Intent::Wait) {
        notes.iter().for_each(|note| *why = format!("{why}. {note}"));
    }
    let objects: Vec<_> = cert.targets.iter().map(|target| target.key.clone()).collect();
    let is_new_to_ca = request.as_ref().is_ok_and(|request| !cert.renews_at(request.issuer.directory()));
    let issuer = request.ok().map(|request| request.issuer.key.clone());
    let action = |(intent, why)| PlannedAction {
        intent,
        objects: objects.clone(),
        names: cert.key.names.clone(),
        issuer: issuer.clone(),
        is_new_to_ca,
        why,
    };
    steps.into_iter().map(action).collect()
}

fn order_or_wait(
    cert: &WorkingCopy<'_>,
    shared: &Shared,
    lookups: &Lookups,
    need: Need,
    request: &Request,
    now: Time,
) -> (Intent, String) {
    let (cache, key) = (cert.cache, cert.key);
    let (solvers, unsolved) =
        solver::choose_all(&request.issuer, key, lookups.labels.get(&key.namespace), |name| cert.reach(name));
    let obstacles = solver::http01_names(&solvers).filter_map(|name| cert.exposer_place(name)?.routing.obstacle);
    let paused = cert.pause(Some(&request.issuer.key)).map(Pause::notice);
    if let Some(problem) =
        paused.into_iter().chain(unsolved.into_iter().map(|(_, problem)| problem)).chain(obstacles).next()
    {
        return (Intent::Wait, problem.to_string());
    }
    let held_back = if cert.record.order.as_ref().is_some_and(|order| request.digest().matches(&order.request)) {
        rate_limits::on_recorded_order(cache, key, now).map(|limit| (limit.problem_for(key), limit.backoff.until))
    } else {
        let account = lookups.accounts.get(&request.issuer.key).map_or("", String::as_str);
        let candidate = cert.candidate(need, request, account, shared);
        gates::first_closed(&candidate, rate_limits::in_force(cache, account, now), now)
            .map(|closed| (closed.problem, closed.until))
    };
    match (held_back, need) {
        (Some((problem, until)), _) => (Intent::Wait, format!("{problem} Next try at {}.", until.whole_seconds())),
        (None, Need::OtherCa) => (Intent::Order, format!("{need}: {}", request.why_issuer)),
        (None, _) => (Intent::Order, need.to_string()),
    }
}

/// Why nothing can be ordered for the target. `conflict` is why its Secret may not be written.
fn obstacle(target: &Target, conflict: Option<&Diagnostic>) -> Diagnostic {
    target.fault.as_deref().or(conflict).cloned().unwrap_or_else(|| wording::not_admitted(&target.admission))
}

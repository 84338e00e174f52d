//! What the engine shows of itself: the challenges to answer, the gauges, and the forecast for `plan`.

use std::sync::Arc;

use super::plan::certificate::job::Job;
use super::plan::certificate::{membership, renewal};
use super::plan::target::delivery::serving;
use super::world::{ISSUER_KINDS, TARGET_KINDS, secret_key};
use super::{Engine, budget};
use crate::model::{Admission, ExposerManager, Names, Object, ObjectKey, Problem, Reason, Target, Time, wording};

#[derive(Debug, Default)]
pub struct Gauges {
    pub hosts: Vec<HostGauge>,
    pub issuers: Vec<IssuerGauge>,
    pub exposers: usize,
    pub queue_depth: usize,
    pub leader: bool,
}

#[derive(Debug)]
pub struct HostGauge {
    pub namespace: Arc<str>,
    pub host: String,
    pub ready: bool,
    pub expiry: Option<Time>,
    pub renewal: Option<Time>,
}

#[derive(Debug)]
pub struct IssuerGauge {
    pub issuer: ObjectKey,
    pub ready: bool,
    pub held_until: Option<Time>,
}

/// What the controller would do for some objects.
#[derive(Debug)]
pub struct PlannedAction {
    pub intent: Intent,
    pub objects: Vec<ObjectKey>,
    pub names: Names,
    pub issuer: Option<ObjectKey>,
    pub why: String,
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

impl Engine {
    /// Changes whenever [`Self::answers`] may have.
    pub fn answers_revision(&self) -> u64 {
        self.world.index.orders_revision
    }

    /// The host, token and answer of every recorded HTTP-01 proof. Followers know them too.
    pub fn answers(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let records = self.world.index.ordering.iter().filter_map(|key| self.world.record(key));
        let challenges = records.flat_map(|record| record.challenges());
        challenges.filter_map(|proof| proof.http().map(|http| (&*proof.name, &*http.token, &*http.answer)))
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        let objects = TARGET_KINDS.into_iter().flat_map(|role| self.world.store.range(role, None));
        objects.filter_map(|(_, object)| match object {
            Object::Target(target) if target.managed => Some(&**target),
            _ => None,
        })
    }

    /// Only the leader reports on certificates and issuers, so that nothing is counted twice.
    pub fn gauges(&self, now: Time) -> Gauges {
        let (world, board) = (&self.world, &self.board);
        let mut gauges = Gauges { leader: self.working, ..Gauges::default() };
        if !self.working {
            return gauges;
        }
        gauges.exposers =
            world.exposers(None).filter(|(_, exposer)| exposer.manager == ExposerManager::ThisInstall).count();
        gauges.queue_depth = board.slots.waiting();
        gauges.hosts.reserve(world.index.count());
        for target in self.targets().filter(|target| board.serves(world, target)) {
            for (want, key) in target.wants.iter().zip(world.index.wanted_by(&target.key)) {
                let served = serving(world, board, target, want).filter(|served| served.names.cover(&want.names));
                let current = world.record(key).and_then(|record| record.current.as_ref());
                for name in want.names.iter() {
                    gauges.hosts.push(HostGauge {
                        namespace: key.namespace.clone(),
                        host: name.clone(),
                        ready: served.as_ref().is_some_and(|served| served.is_good_for(&want.names, now)),
                        expiry: served.as_ref().map(|served| served.not_after),
                        renewal: current.map(|current| renewal::renew_at(key, current, target.settings.renew_before)),
                    });
                }
            }
        }
        // Of several Routes on one host, the worst counts.
        let health = |gauge: &HostGauge| (gauge.ready, gauge.expiry, gauge.renewal.is_none(), gauge.renewal);
        gauges
            .hosts
            .sort_unstable_by(|a, b| (&a.namespace, &a.host, health(a)).cmp(&(&b.namespace, &b.host, health(b))));
        gauges.hosts.dedup_by(|a, b| (&a.namespace, &a.host) == (&b.namespace, &b.host));
        for (key, _) in ISSUER_KINDS.into_iter().flat_map(|role| world.store.range(role, None)) {
            let state = board.accounts.get(key);
            let account = state.and_then(|state| state.account.as_ref());
            gauges.issuers.push(IssuerGauge {
                issuer: key.clone(),
                ready: world.issuer(key).is_some_and(|issuer| issuer.spec.is_ok())
                    && state.is_none_or(|state| state.trouble.is_none() && state.outage(now).is_none()),
                held_until: account.and_then(|(account, _)| {
                    budget::limits(world, &account.id, now).map(|(_, backoff, _)| backoff.until).max()
                }),
            });
        }
        gauges
    }

    /// The Secrets that [`Self::forecast`] needs to have been shown.
    pub fn wanted_secrets(&self) -> Vec<ObjectKey> {
        self.targets().flat_map(|target| target.wants.iter().filter_map(|want| secret_key(target, want))).collect()
    }

    /// What would be done first, by the same decisions. A Secret that was not shown is taken as missing.
    pub fn dry_run(&mut self, now: Time) -> Vec<PlannedAction> {
        self.board.secrets = self.wanted_secrets().into_iter().map(|key| (key, (None, now))).collect();
        let mut forecasts = Vec::new();
        for key in self.world.index.certificates(None) {
            let job = Job::gather(&self.world, &self.board, key);
            if !job.targets.is_empty() {
                forecasts.extend(forecast_for(job, now));
            }
        }
        let lone = |intent, key: &ObjectKey, names, why| PlannedAction {
            intent,
            objects: vec![key.clone()],
            names,
            issuer: None,
            why,
        };
        for target in self.targets() {
            if let Some(install) = target.status.install.as_ref().filter(|_| !self.board.serves(&self.world, target)) {
                forecasts.push(lone(
                    Intent::Wait,
                    &target.key,
                    Names::default(),
                    format!("The install in namespace {install} serves it."),
                ));
            } else if target.wants.is_empty() {
                forecasts.push(lone(Intent::Wait, &target.key, Names::default(), obstacle(target).to_string()));
            }
        }
        for (key, exposer) in
            self.world.exposers(None).filter(|(_, exposer)| exposer.manager == ExposerManager::Predecessor)
        {
            let why = "openshift-acme left this exposer; its Service, Secret and pods go with it".to_owned();
            forecasts.push(lone(Intent::Delete, key, Names::new([exposer.host.clone()]), why));
        }
        forecasts
    }
}

fn forecast_for(mut job: Job<'_>, now: Time) -> Vec<PlannedAction> {
    let mut steps = Vec::new();
    if let Some((_, certificate)) = membership::adoptable(&job, now) {
        steps.push((Intent::Adopt, format!("its certificate is valid until {}", certificate.not_after)));
        membership::take_as_adopted(&mut job, certificate, now);
    }
    let request = job.request();
    let unreadable = job.readable().err().and_then(|pause| pause.problem().cloned());
    match (renewal::need(&job, request.as_ref().ok(), now), unreadable.as_ref().or(request.as_ref().err())) {
        (None, _) if !steps.is_empty() => {}
        (None, _) => steps.push((Intent::Keep, "nothing is due".to_owned())),
        (Some(_), _) if job.orderable.is_empty() => steps.push((Intent::Wait, obstacle(job.targets[0]).to_string())),
        (Some(_), Some(problem)) => steps.push((Intent::Wait, problem.to_string())),
        (Some(need), None) => steps.push((Intent::Order, need.to_string())),
    }
    let objects: Vec<_> = job.targets.iter().map(|target| target.key.clone()).collect();
    let issuer = request.ok().map(|request| request.issuer.key.clone());
    let forecast = |(intent, why)| PlannedAction {
        intent,
        objects: objects.clone(),
        names: job.key.names.clone(),
        issuer: issuer.clone(),
        why,
    };
    steps.into_iter().map(forecast).collect()
}

fn obstacle(target: &Target) -> Problem {
    match (&target.fault, &target.admission) {
        (Some(fault), _) => (**fault).clone(),
        (None, Admission::Admitted(_)) => {
            Problem::new(Reason::Conflict, "Its Secret is not ours to write", "Name another Secret")
        }
        (None, admission) => wording::not_admitted(admission),
    }
}

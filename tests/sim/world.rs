//! The clock, the replicas and the wires between them and the model, with all that can go wrong on those.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use lab::promises::{Actor, Checker, Violation};
use route_acme::engine::{Config, Engine};
use route_acme::model::*;

use crate::ca::Ca;
use crate::cluster::{Body, Cluster, Site};
use crate::effects::unavailable;
use crate::trace::{describe, summary};

pub const INSTALL: &str = "acme";
const WATCHED: [Role; 6] =
    [Role::ROUTE, Role::INGRESS, Role::CONFIG_MAP_ISSUER, Role::Record, Role::TlsSecret, Role::Backend];
/// More than this at one instant is a loop that would pin a core.
const MOST_AT_ONE_INSTANT: u32 = 100_000;

pub enum Happening {
    /// `life` tells a process from the one that replaced it.
    Request {
        replica: usize,
        life: u32,
        task: Task,
        cleared: bool,
    },
    Reply {
        replica: usize,
        life: u32,
        task: u64,
        outcome: Outcome,
    },
    /// `watch` tells a watch from the one that replaced it.
    Watched {
        replica: usize,
        watch: u32,
        change: Change,
    },
    Validation(usize),
}

/// Chances in a hundred, for each effect.
#[derive(Clone, Default)]
pub struct Weather {
    pub lost_requests: u8,
    pub lost_replies: u8,
    /// The caller gives up, and the write lands seconds later.
    pub late_writes: u8,
    pub crashes: u8,
    pub watch_lag: Duration,
}

pub struct Replica {
    pub engine: Engine,
    pub leading: bool,
    /// How far its clock is ahead.
    pub skew: Duration,
    life: u32,
    /// Each watch's number, and when its last event arrives.
    watches: BTreeMap<Role, (u32, Time)>,
}

pub struct World {
    pub now: Time,
    pub rng: Rng,
    pub cluster: Cluster,
    pub ca: Ca,
    pub replicas: Vec<Replica>,
    pub weather: Weather,
    pub api_down: bool,
    /// Nothing can be reached from inside the cluster.
    pub unreachable: bool,
    /// Nothing can be reached from outside it.
    pub firewalled: bool,
    /// Plain Kubernetes: every site and exposer is an Ingress.
    pub without_routes: bool,
    /// TXT values are stored but never show.
    pub dns_lags: bool,
    pub dns_refuses: bool,
    pub reload: Duration,
    pub unresolvable: BTreeSet<String>,
    pub txt: BTreeSet<String>,
    pub key_holders: BTreeMap<String, Arc<str>>,
    pub events: Vec<(ObjectKey, Reason)>,
    pub writes: usize,
    pub live_lists: usize,
    /// None for runs so long that checking every fact would take too long.
    pub checker: Option<Checker>,
    pub violation: Option<String>,
    pub trace: Option<Vec<String>>,
    agenda: BTreeMap<(Time, u64), Happening>,
    counter: u64,
    /// By order, the records that have held it, and the process that first wrote it into each.
    recorders: BTreeMap<String, BTreeMap<ObjectKey, (usize, u32)>>,
}

fn new_engine() -> Engine {
    let own_pod = Some(Replicas { addresses: vec![[192, 0, 2, 1].into()], port: 8080 });
    Engine::new(Config { own_pod, ..Config::new(INSTALL) }, WATCHED.map(|role| Source { role, namespace: None }))
}

/// HTTP-01 for all, and DNS-01 for the zone `dns.shop.test` in namespace `shop`.
fn issuer() -> Issuer {
    let by_dns = Solver {
        dns_zones: vec!["dns.shop.test".into()],
        namespaces: vec!["shop".into()],
        dns01: Some(Dns01::default()),
        ..Solver::default()
    };
    let solvers = vec![Solver { http01: Some(Empty {}), ..Solver::default() }, by_dns];
    Issuer {
        key: ObjectKey::new(Role::CONFIG_MAP_ISSUER, INSTALL, "ca"),
        preconditions: Preconditions { uid: "issuer".into(), version: 1 },
        rank: Rank { tenant_owned: false, priority: 0, created: Time::default() },
        secret_namespace: INSTALL.into(),
        spec: Ok(IssuerSpec { directory_url: "https://ca/directory".into(), solvers, ..IssuerSpec::default() }),
        revision: "1".into(),
        generation: 1,
        condition: None,
    }
}

impl World {
    /// The first replica leads.
    pub fn new(seed: u64, replicas: usize) -> Self {
        let replica = |index| Replica {
            engine: new_engine(),
            leading: index == 0,
            skew: Duration::ZERO,
            life: 0,
            watches: BTreeMap::new(),
        };
        let mut world = Self {
            now: Time::from_unix_seconds(1_800_000_000),
            rng: Rng::with_seed(seed),
            cluster: Cluster::default(),
            ca: Ca::default(),
            replicas: (0..replicas).map(replica).collect(),
            weather: Weather::default(),
            api_down: false,
            unreachable: false,
            firewalled: false,
            without_routes: false,
            dns_lags: false,
            dns_refuses: false,
            reload: Duration::ZERO,
            unresolvable: BTreeSet::new(),
            txt: BTreeSet::new(),
            key_holders: BTreeMap::new(),
            events: Vec::new(),
            writes: 0,
            live_lists: 0,
            checker: Some(Checker::default()),
            violation: None,
            trace: None,
            agenda: BTreeMap::new(),
            counter: 0,
            recorders: BTreeMap::new(),
        };
        let issuer = issuer();
        world.cluster.put(Actor::Other, &issuer.key.clone(), Body::Issuer(Arc::new(issuer)), world.now);
        world.cluster.changes.clear();
        (0..replicas).for_each(|index| world.restart(index));
        world
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        if let (Some(trace), None) = (&mut self.trace, &self.violation) {
            trace.push(format!("{} {}", self.now, text::printable(&line(), 260)));
        }
    }

    pub fn violate(&mut self, what: String) {
        self.note(|| what.clone());
        self.violation.get_or_insert(what);
    }

    pub fn add_site(&mut self, role: Role, namespace: &str, name: &str, hosts: &[&str]) -> ObjectKey {
        let role = if self.without_routes { Role::INGRESS } else { role };
        let (key, hosts) = (ObjectKey::new(role, namespace, name), hosts.iter().map(ToString::to_string).collect());
        let site = Site {
            hosts,
            managed: true,
            settings: Settings::default(),
            certificate: None,
            has_tls: false,
            status: None,
            created: self.now,
        };
        self.put_site(&key, site);
        key
    }

    pub fn put_site(&mut self, key: &ObjectKey, site: Site) {
        self.cluster.put(Actor::Other, key, Body::Site(Box::new(site)), self.now);
    }

    pub fn has_good_certificate(&self, key: &ObjectKey) -> bool {
        let names = Names::new(self.cluster.site(key).map(|site| site.hosts).unwrap_or_default());
        self.cluster.served(key).is_some_and(|certificate| certificate.is_good_for(&names, self.now))
    }

    /// What a replica picked at random by the Service would answer; all must know the token.
    pub fn answer(&self, token: &str) -> Option<String> {
        let known = |replica: &Replica| {
            replica.engine.answers().find(|(_, own, _)| *own == token).map(|(.., answer)| answer.to_owned())
        };
        self.replicas.iter().map(known).collect::<Option<Vec<_>>>()?.pop()
    }

    pub fn schedule(&mut self, delay: Duration, happening: Happening) {
        self.counter += 1;
        self.agenda.insert((self.now + delay, self.counter), happening);
    }

    pub fn up_to(&mut self, most: Duration) -> Duration {
        millis(self.rng.u64(0..=most.as_millis() as u64))
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        percent > 0 && self.rng.u8(0..100) < percent
    }

    pub fn tell(&mut self, index: usize, input: Input) {
        let replica = &mut self.replicas[index];
        replica.engine.handle(input, self.now + replica.skew);
    }

    pub fn set_leading(&mut self, index: usize, leading: bool) {
        self.note(|| format!("replica {index} leading: {leading}"));
        self.replicas[index].leading = leading;
        self.tell(index, Input::Leading(leading));
    }

    /// All that it knew is lost, but requests that it has sent still arrive.
    pub fn restart(&mut self, index: usize) {
        self.note(|| format!("replica {index} crashes"));
        self.replicas[index].engine = new_engine();
        self.replicas[index].life += 1;
        WATCHED.into_iter().for_each(|role| self.relist(index, role));
        self.tell(index, Input::Leading(self.replicas[index].leading));
    }

    /// The events that were on their way are missed.
    pub fn relist(&mut self, index: usize, role: Role) {
        self.publish();
        let watch = self.replicas[index].watches.entry(role).or_default();
        *watch = (watch.0 + 1, self.now);
        let source = Source { role, namespace: None };
        if role == Role::ROUTE && self.without_routes {
            return self.tell(index, Input::Unavailable { source, api_missing: true });
        }
        self.tell(index, Input::Listing { source: source.clone(), version: self.cluster.version });
        for change in self.cluster.with_role(role).map(|(key, _)| self.cluster.view(key)).collect::<Vec<_>>() {
            self.tell(index, Input::Changed(change));
        }
        self.tell(index, Input::Listed(source));
    }

    /// Passes on what has changed, to the watches and to the checker.
    fn publish(&mut self) {
        for change in std::mem::take(&mut self.cluster.changes) {
            for replica in 0..self.replicas.len() {
                let arrival = self.now + self.up_to(self.weather.watch_lag);
                let (watch, last) = self.replicas[replica].watches.entry(change.key.role).or_default();
                *last = arrival.max(*last);
                let (watch, delay) = (*watch, last.since(self.now));
                self.schedule(delay, Happening::Watched { replica, watch, change: change.clone() });
            }
        }
        self.check_facts(|_| false);
    }

    fn check_facts(&mut self, is_allowed: impl Fn(&Violation) -> bool) {
        let (mut facts, now) = (std::mem::take(&mut self.cluster.facts), self.now.unix_seconds());
        facts.append(&mut self.ca.facts);
        for fact in facts {
            let violation = self.checker.as_mut().and_then(|checker| checker.observe(now, &fact).err());
            if let Some(violation) = violation.filter(|violation| !is_allowed(violation)) {
                self.violate(violation.to_string());
            }
        }
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Returns whether `done` came true in time. Stops at the first broken promise.
    pub fn run_until(&mut self, span: Duration, mut done: impl FnMut(&Self) -> bool) -> bool {
        let (end, mut at_this_instant) = (self.now + span, 0);
        loop {
            self.publish();
            for index in 0..self.replicas.len() {
                let (life, clock) = (self.replicas[index].life, self.now + self.replicas[index].skew);
                for task in self.replicas[index].engine.poll(clock) {
                    let delay = millis(self.rng.u64(1..20));
                    self.schedule(delay, Happening::Request { replica: index, life, task, cleared: false });
                }
                self.replicas[index].engine.take_metrics();
            }
            if self.violation.is_some() || done(self) {
                return self.violation.is_none();
            }
            let timers = self.replicas.iter().filter_map(|replica| Some(replica.engine.next_wake()? - replica.skew));
            let next = timers.chain(self.agenda.keys().next().map(|(time, _)| *time)).min().filter(|next| *next <= end);
            at_this_instant = if next.is_some_and(|next| next <= self.now) { at_this_instant + 1 } else { 0 };
            if at_this_instant > MOST_AT_ONE_INSTANT {
                self.violate("the engine spins without time passing".into());
            }
            self.now = self.now.max(next.unwrap_or(end));
            if next.is_none() {
                return false;
            }
            if let Some(due) = self.agenda.first_entry().filter(|due| due.key().0 <= self.now) {
                let happening = due.remove();
                self.happen(happening);
            }
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Validation(index) => self.validate(index),
            Happening::Watched { replica, watch, change }
                if self.replicas[replica].watches[&change.key.role].0 == watch =>
            {
                self.tell(replica, Input::Changed(change));
            }
            Happening::Reply { replica, life, task, outcome } if self.replicas[replica].life == life => {
                self.tell(replica, Input::Finished { task, outcome });
            }
            Happening::Request { replica, life, task, cleared } => self.request(replica, life, task, cleared),
            _ => {}
        }
    }

    /// Two processes can each record one order, for no write spans two records. The later record may
    /// hold it until the watch shows the earlier, but may do nothing with it.
    fn is_second_to_record(&mut self, effect: &Effect, process: (usize, u32)) -> bool {
        let Effect::Cluster(ClusterEffect::WriteRecord { key, record, .. }) = effect else { return false };
        let Some(order) = &record.order else { return false };
        let holds = |key: &ObjectKey| {
            let held = self.cluster.record(key).and_then(|held| held.record.order.as_ref());
            held.is_some_and(|held| held.url == order.url)
        };
        let recorders = self.recorders.entry(order.url.clone()).or_default();
        recorders.retain(|other, _| holds(other));
        let own = *recorders.entry(key.clone()).or_insert(process);
        !order.challenges.iter().any(|challenge| challenge.accepted) && recorders.values().any(|other| *other != own)
    }

    fn request(&mut self, replica: usize, life: u32, task: Task, cleared: bool) {
        let (id, fallible) = (task.id, !matches!(task.effect, Effect::Probe(_)));
        let failed = unavailable(if matches!(task.effect, Effect::Cluster(_)) {
            Reason::ClusterError
        } else {
            Reason::CAUnavailable
        });
        let reply = |outcome| Happening::Reply { replica, life, task: id, outcome };
        if let (Effect::Cluster(ClusterEffect::CreateExposer { plan, path_is_clear }), false, false) =
            (&task.effect, cleared, self.api_down)
        {
            if !path_is_clear {
                self.clear_path(plan);
            }
            let late = self.chance(self.weather.late_writes);
            if late {
                self.schedule(millis(1), reply(Err(failed)));
            }
            let delay = self.up_to(if late { seconds(5) } else { millis(20) });
            return self.schedule(
                delay,
                Happening::Request { replica, life: if late { 0 } else { life }, task, cleared: true },
            );
        }
        if fallible && self.chance(self.weather.lost_requests) {
            return self.schedule(millis(1), reply(Err(failed)));
        }
        let described = self.trace.is_some().then(|| describe(&task.effect));
        let is_second = self.is_second_to_record(&task.effect, (replica, life));
        let outcome = self.perform(&task.namespace, task.effect);
        self.check_facts(|violation| is_second && violation.detail.contains("hold the order"));
        self.note(|| {
            format!(
                "replica {replica} for {}: {} -> {}",
                task.namespace,
                described.unwrap_or_default(),
                summary(&outcome)
            )
        });
        // A dead process's requests still arrive, but do not kill its successor.
        if self.chance(self.weather.crashes) && self.replicas[replica].life == life {
            return self.restart(replica);
        }
        let outcome = if fallible && self.chance(self.weather.lost_replies) { Err(failed) } else { outcome };
        let delay = millis(self.rng.u64(1..20));
        self.schedule(delay, reply(outcome));
    }
}

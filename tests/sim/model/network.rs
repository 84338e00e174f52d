//! DNS and the way to a host, as the self check and the CAs find them.

use std::collections::BTreeSet;

use lab::promises::Fact;
use route_acme::model::*;

use super::world::{Replica, World};

#[derive(Default)]
pub struct Network {
    /// Nothing can be reached from inside the cluster.
    pub unreachable: bool,
    /// Nothing can be reached from outside it.
    pub firewalled: bool,
    pub unresolvable: BTreeSet<String>,
    /// These resolve for a CA, but not inside the cluster.
    pub unresolvable_inside: BTreeSet<String>,
    /// The CA that a CAA record above every host names.
    pub caa: Option<&'static str>,
    /// A TXT record below one of these hosts would take it out of DNS.
    pub only_by_wildcard: BTreeSet<String>,
    pub txt: BTreeSet<String>,
    /// TXT values are stored but never show.
    pub dns_lags: bool,
    pub dns_refuses_updates: bool,
    pub probes: usize,
    pub probes_of_unknown_routers: usize,
    pub served_checks: usize,
    /// What the public address presents, if that is not the router.
    pub cdn: Option<Certificate>,
}

impl World {
    pub(super) fn on_dns(&mut self, effect: DnsEffect) -> Outcome {
        let (network, facts) = (&mut self.network, &mut self.cluster.facts);
        if network.dns_refuses_updates && !matches!(effect, DnsEffect::ReadCaa(_)) {
            return Err(Diagnostic::new(Reason::DNSUpdateFailed, "It refuses", "").into());
        }
        match effect {
            DnsEffect::Locate { name, .. } => {
                let hides_host = network.only_by_wildcard.contains(&name);
                return Ok(Reply::Located(TxtPlace { name, zone: "test".into(), servers: Vec::new(), hides_host }));
            }
            DnsEffect::Confirm { place, .. } => return Ok(Reply::Located(place)),
            DnsEffect::AskAbout(..) => return Ok(Reply::TxtMissingOn(Vec::new())),
            DnsEffect::ReadCaa(_) => {
                let records =
                    network.caa.iter().map(|ca| CaaRecord { tag: "issue".into(), value: (*ca).into() }).collect();
                return Ok(Reply::Caa(CaaSet { at: "test".into(), records }));
            }
            DnsEffect::Check(txt) => {
                let shows = network.txt.contains(&txt.value) && !network.dns_lags;
                return Ok(Reply::TxtMissingOn(if shows { Vec::new() } else { vec!["ns".into()] }));
            }
            DnsEffect::Add(txt) => {
                if network.txt.insert(txt.value.clone()) {
                    facts.push(Fact::TxtAdded { host: txt.place.name, value: txt.value });
                }
                return Ok(Reply::TxtAdded(Some("change".into())));
            }
            DnsEffect::Remove(txt) if network.txt.remove(&txt.value) => {
                facts.push(Fact::TxtRemoved { host: txt.place.name, value: txt.value })
            }
            DnsEffect::Remove(_) => {}
        }
        Ok(Reply::Done)
    }

    /// The Service picks a replica at random, so all of an install's must know the token.
    fn answer(&self, token: &str) -> Option<String> {
        let known_to = |replica: &Replica| {
            replica.engine.answers().find(|(_, own, _)| *own == token).map(|(.., answer)| answer.to_owned())
        };
        let mut installs = self.replicas.chunk_by(|one, other| one.config.install == other.config.install);
        installs.find_map(|replicas| replicas.iter().map(known_to).collect::<Option<Vec<_>>>()?.pop())
    }

    /// What a request from outside for this token gets.
    fn fetch(&self, host: &str, token: &str) -> Result<String, Observation> {
        let exists = |backend: &ObjectKey| self.cluster.objects.contains_key(backend);
        if self.network.unresolvable.contains(host) {
            return Err(Observation::NoSuchName);
        } else if !self.cluster.router.serves(host, &challenge_path(token), exists, self.now) {
            return Err(Observation::Status(503));
        }
        made_up_answer(token).or_else(|| self.answer(token)).ok_or(Observation::Status(404))
    }

    pub(super) fn probe(&mut self, probe: &Probe) -> ProbeResult {
        self.network.probes += 1;
        let public = match self.fetch(&probe.host, probe.path.rsplit('/').next().unwrap()) {
            Err(Observation::NoSuchName) => Observation::NoSuchName,
            _ if self.network.unresolvable_inside.contains(&probe.host) => Observation::NoSuchName,
            _ if self.network.unreachable => Observation::Unreachable("timed out".into()),
            Ok(answer) if answer == probe.answer => Observation::Pass,
            other => other.err().unwrap_or(Observation::WrongBody),
        };
        ProbeResult::at(Vec::new(), public)
    }

    pub(super) fn validate(&mut self, ca: &str, index: usize) {
        let authorization = &self.cas[ca].authorizations[index];
        let answer = format!("{}.{}", authorization.token, authorization.account);
        let answered = if authorization.by_dns {
            self.network.txt.contains(&txt_value(&answer))
        } else {
            !self.network.firewalled && self.fetch(&authorization.name, &authorization.token) == Ok(answer)
        };
        self.cas[ca].end_validation(index, answered, self.now);
    }
}

//! Issuers as their owners write them.

use std::sync::Arc;

use lab::promises::Actor;
use route_acme::api::{Decoder, Manifest};
use route_acme::model::*;
use serde_json::json;

use super::cas::{LIVE, STAGING, directory_of};
use super::objects::Body;
use super::world::{INSTALL, World};

#[derive(Clone)]
pub struct NewIssuer {
    pub key: ObjectKey,
    ca: String,
    priority: i64,
    profile: Option<String>,
    is_broken: bool,
    contacts: Vec<String>,
    fallback: Option<FallbackSpec>,
}

impl NewIssuer {
    /// A shared ConfigMap issuer for the live CA, with an account of its own.
    pub fn named(name: &str) -> Self {
        let key = ObjectKey::new(Kind::CONFIG_MAP_ISSUER, INSTALL, name);
        Self {
            key,
            ca: LIVE.to_owned(),
            priority: 0,
            profile: None,
            is_broken: false,
            contacts: Vec::new(),
            fallback: None,
        }
    }

    pub fn ca(self, name: &str) -> Self {
        Self { ca: name.to_owned(), ..self }
    }

    pub fn priority(self, priority: i64) -> Self {
        Self { priority, ..self }
    }

    pub fn profile(self, profile: &str) -> Self {
        Self { profile: Some(profile.to_owned()), ..self }
    }

    pub fn contact(self, number: u64) -> Self {
        Self { contacts: vec![format!("mailto:{number}@shop.test")], ..self }
    }

    pub fn fallback(self, issuer: &str) -> Self {
        Self { fallback: Some(FallbackSpec { issuer: issuer.into(), after: None }), ..self }
    }

    /// It has `directoryURI` for `directoryURL`.
    pub fn broken(self) -> Self {
        Self { is_broken: true, ..self }
    }

    /// Outside an install's namespace it is that tenant's own.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { key: ObjectKey { namespace: namespace.into(), ..self.key }, ..self }
    }

    pub fn kind(self, kind: IssuerKind) -> Self {
        let namespace = if kind == IssuerKind::ClusterAcmeIssuer { "".into() } else { self.key.namespace };
        Self { key: ObjectKey::new(kind.into(), namespace, self.key.name), ..self }
    }

    /// HTTP-01 for all, and DNS-01 for the zone `dns.shop.test` in namespace `shop`.
    fn spec(&self) -> Result<IssuerSpec, Diagnostic> {
        if self.is_broken {
            let manifest = Manifest { spec: json!({"directoryURI": directory_of(&self.ca)}), ..Manifest::default() };
            let read = Decoder::new(INSTALL).read(Kind::CLUSTER_ISSUER, &manifest).object;
            let Some(Object::Issuer(issuer)) = read else { panic!("it is read as {read:?}") };
            return issuer.spec.clone();
        }
        let by_dns = Solver {
            dns_zones: vec!["dns.shop.test".into()],
            namespaces: vec!["shop".into()],
            dns01: Some(Dns01::default()),
            ..Solver::default()
        };
        let solvers = vec![Solver { http01: Some(Empty {}), ..Solver::default() }, by_dns];
        let (directory_url, profile) = (directory_of(&self.ca), self.profile.clone());
        Ok(IssuerSpec {
            directory_url,
            profile,
            solvers,
            contacts: self.contacts.clone(),
            fallback: self.fallback.clone(),
            ..IssuerSpec::default()
        })
    }
}

impl World {
    /// Creates or edits the issuer, and adds its CA if that is new.
    pub fn apply_issuer(&mut self, new: &NewIssuer) {
        self.cas.add_if_missing(&new.ca);
        let (key, spec, before) = (new.key.clone(), new.spec(), self.cluster.issuer(&new.key));
        let in_install = self.replicas.iter().any(|replica| replica.config.install == key.namespace);
        let created = before.map_or(self.now.whole_seconds(), |before| before.rank.created);
        let rank = Rank { tenant_owned: !in_install && !key.namespace.is_empty(), priority: new.priority, created };
        if before.is_some_and(|before| before.spec == spec && before.rank == rank) {
            return;
        }
        let preconditions = self.cluster.next_preconditions(&key);
        self.trust.note_issuer(&key, &new.ca, self.now);
        let issuer = Issuer {
            by_name_only: false,
            rank,
            staging: new.ca == STAGING && spec.is_ok(),
            schedule: Schedule::default(),
            secret_namespace: if key.namespace.is_empty() { INSTALL.into() } else { key.namespace.clone() },
            rotate_key: None,
            revision: short_digest(&[&*preconditions.uid, &format!("{spec:?}")]),
            spec,
            generation: before.map_or(1, |before| before.generation + 1),
            condition: before.and_then(|before| before.condition.clone()),
            preconditions,
            key,
        };
        self.cluster.put(Actor::Other, &new.key, Body::Issuer(Arc::new(issuer)), self.now);
    }

    pub fn orders_at_all_cas(&self) -> usize {
        self.cas.iter().map(|ca| ca.orders.len()).sum()
    }
}

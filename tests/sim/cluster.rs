//! A model of the API server, its garbage collector and the router.

use std::collections::BTreeMap;
use std::sync::Arc;

use lab::promises::{self, Actor, Fact, KeyPair, ObjectId, Temporary, Tls};
use route_acme::api::resource_of;
use route_acme::model::*;

/// A user's Route or Ingress.
#[derive(Clone)]
pub struct Site {
    pub hosts: Vec<String>,
    pub managed: bool,
    pub settings: Settings,
    pub certificate: Option<Certificate>,
    pub has_tls: bool,
    pub status: Option<Status>,
    pub created: Time,
}

#[derive(Clone)]
pub enum Body {
    Site(Box<Site>),
    Exposer(Box<ExposerPlan>),
    Record(Box<RecordSecret>),
    Secret(Certificate),
    Backend,
    Issuer(Arc<Issuer>),
}

#[derive(Clone, Default)]
pub struct RecordSecret {
    pub record: Record,
    /// Keys are numbers here.
    pub next_key: Option<u64>,
    pub certificate: Option<Certificate>,
}

#[derive(Clone)]
pub struct Entry {
    pub preconditions: Preconditions,
    pub body: Body,
}

#[derive(Default)]
pub struct Cluster {
    pub objects: BTreeMap<ObjectKey, Entry>,
    pub version: u64,
    pub namespace_births: BTreeMap<Arc<str>, u32>,
    /// What the watches and the checker have yet to be told.
    pub changes: Vec<Change>,
    pub facts: Vec<Fact>,
    /// By host and path: each exposer's namespace and Service, when it came and when it went.
    routes: BTreeMap<(String, String), Vec<Routed>>,
}

struct Routed {
    exposer: ObjectKey,
    service: Arc<str>,
    from: Time,
    until: Option<Time>,
}

/// The namespace whose Routes the router serves on a host: the one named in it. Any other forges its admission.
pub fn rightful_namespace(host: &str) -> &str {
    host.split('.').nth_back(1).unwrap_or_default()
}

pub fn key_pair(certificate: &Certificate) -> KeyPair {
    let (serial, names, not_after) =
        (certificate.serial.clone(), certificate.names.to_vec(), certificate.not_after.unix_seconds());
    KeyPair { serial, names, not_after, chain_parses: true, key_matches: true }
}

fn id(key: &ObjectKey) -> ObjectId {
    ObjectId::new(resource_of(key.role).plural, &key.namespace, &key.name)
}

impl Cluster {
    pub fn namespace_uid(&self, namespace: &str) -> Arc<str> {
        format!("{namespace}#{}", self.namespace_births.get(namespace).unwrap_or(&0)).into()
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        self.objects.range(ObjectKey::new(role, "", "")..).take_while(move |(key, _)| key.role == role)
    }

    pub fn sites(&self) -> impl Iterator<Item = (&ObjectKey, &Site)> {
        self.with_role(Role::ROUTE).chain(self.with_role(Role::INGRESS)).filter_map(|(key, entry)| match &entry.body {
            Body::Site(site) => Some((key, &**site)),
            _ => None,
        })
    }

    pub fn site(&self, key: &ObjectKey) -> Option<Site> {
        match &self.objects.get(key)?.body {
            Body::Site(site) => Some((**site).clone()),
            _ => None,
        }
    }

    pub fn record(&self, key: &ObjectKey) -> Option<&RecordSecret> {
        match &self.objects.get(key)?.body {
            Body::Record(record) => Some(record),
            _ => None,
        }
    }

    /// What clients get from a site, or from a Secret.
    pub fn served(&self, key: &ObjectKey) -> Option<&Certificate> {
        match &self.objects.get(key)?.body {
            Body::Site(_) if key.role == Role::INGRESS => {
                self.served(&ObjectKey { role: Role::TlsSecret, ..key.clone() })
            }
            Body::Site(site) => site.certificate.as_ref(),
            Body::Secret(certificate) => Some(certificate),
            _ => None,
        }
    }

    pub fn exposers_on(&self, namespace: &str, host: &str, path: &str) -> Vec<ObjectKey> {
        let routed = self.routes.get(&(host.to_owned(), path.to_owned())).into_iter().flatten();
        routed
            .filter(|routed| routed.until.is_none() && *routed.exposer.namespace == *namespace)
            .map(|routed| routed.exposer.clone())
            .collect()
    }

    /// Whether a router that is `reload` behind leads this path to the controller.
    pub fn routes_to_controller(&self, host: &str, path: &str, reload: Duration, now: Time) -> bool {
        self.routes.get(&(host.to_owned(), path.to_owned())).into_iter().flatten().any(|routed| {
            let backend = ObjectKey::new(Role::Backend, routed.exposer.namespace.clone(), routed.service.clone());
            *routed.exposer.namespace == *rightful_namespace(host)
                && routed.from + reload <= now
                && routed.until.map_or(self.objects.contains_key(&backend), |until| now < until + reload)
        })
    }

    pub fn put(&mut self, by: Actor, key: &ObjectKey, body: Body, now: Time) -> Change {
        self.version += 1;
        let uid = self
            .objects
            .get(key)
            .map_or_else(|| format!("uid-{}", self.version).into(), |entry| entry.preconditions.uid.clone());
        if let Body::Exposer(plan) = &body {
            let routed = Routed { exposer: key.clone(), service: plan.service.clone(), from: now, until: None };
            self.routes.entry((plan.host.clone(), plan.path.clone())).or_default().push(routed);
        }
        self.facts.extend(fact(by, key, &body));
        self.objects.insert(key.clone(), Entry { preconditions: Preconditions { uid, version: self.version }, body });
        let change = self.view(key);
        self.changes.push(change.clone());
        change
    }

    pub fn delete(&mut self, by: Actor, key: &ObjectKey, now: Time) {
        let Some(entry) = self.objects.remove(key) else { return };
        self.version += 1;
        self.changes.push(Change { key: key.clone(), version: self.version, object: None });
        self.facts.push(Fact::Deleted { by, id: id(key) });
        self.routes.retain(|_, routes| {
            routes
                .iter_mut()
                .filter(|routed| routed.exposer == *key)
                .for_each(|routed| _ = routed.until.get_or_insert(now));
            routes.retain(|routed| routed.until.is_none_or(|until| now < until + minutes(1)));
            !routes.is_empty()
        });
        if matches!(entry.body, Body::Site(_)) {
            let owned =
                |other: &Entry| matches!(&other.body, Body::Exposer(plan) if plan.owner_uid == entry.preconditions.uid);
            let orphans: Vec<_> = self
                .with_role(Role::ROUTE)
                .chain(self.with_role(Role::INGRESS))
                .filter(|(_, other)| owned(other))
                .map(|(key, _)| key.clone())
                .collect();
            orphans.iter().for_each(|orphan| self.delete(Actor::Other, orphan, now));
        }
    }

    /// The object as a watch or a read would show it.
    pub fn view(&self, key: &ObjectKey) -> Change {
        let Some(Entry { preconditions, body }) = self.objects.get(key) else {
            return Change { key: key.clone(), version: 0, object: None };
        };
        let preconditions = preconditions.clone();
        let version = preconditions.version;
        let object = match body {
            Body::Site(site) if !site.managed && site.status.is_none() => None,
            Body::Site(site) => Some(Object::Target(Arc::new(target(key, preconditions, site)))),
            Body::Exposer(plan) => Some(Object::Exposer(Arc::new(Exposer {
                preconditions,
                manager: ExposerManager::ThisInstall,
                host: plan.host.clone(),
                path: plan.path.clone(),
                service: plan.service.to_string(),
                admission: Admission::Admitted(["default".into()].into()),
                revision: plan.revision(),
            }))),
            Body::Record(secret) => {
                Some(Object::Record(Arc::new(StoredRecord { preconditions, content: Ok(secret.record.clone()) })))
            }
            Body::Secret(certificate) => Some(Object::TlsSecret(Arc::new(TlsSecret {
                preconditions,
                manager: SecretManager::Us,
                owner: None,
                certificate: Some(certificate.clone().into()),
            }))),
            Body::Backend => Some(Object::Backend(preconditions.into())),
            Body::Issuer(issuer) => Some(Object::Issuer(issuer.clone())),
        };
        Change { key: key.clone(), version, object }
    }
}

fn target(key: &ObjectKey, preconditions: Preconditions, site: &Site) -> Target {
    let (secret, delivery, exposer_kinds): (_, _, &[_]) = if key.role == Role::INGRESS {
        (Some(key.secret_beside(&key.name)), Delivery::SharedSecret, &[ExposerKind::Route, ExposerKind::Ingress])
    } else {
        (None, Delivery::Inline, &[ExposerKind::Route])
    };
    Target {
        key: key.clone(),
        preconditions,
        created: site.created,
        managed: site.managed,
        wants: site
            .managed
            .then(|| Want { names: Names::new(site.hosts.clone()), secret, delivery })
            .into_iter()
            .collect(),
        settings: Arc::new(site.settings.clone()),
        fault: None,
        warnings: Vec::new(),
        admission: Admission::Admitted(["default".into()].into()),
        tls: RouteTls { present: site.has_tls, certificate: site.certificate.clone().map(Arc::new), external: None },
        exposer_kinds,
        exposer_style: ExposerStyle::default(),
        status: site.status.as_ref().map(Status::hint).unwrap_or_default(),
        last_editors: None,
    }
}

fn fact(by: Actor, key: &ObjectKey, body: &Body) -> Option<Fact> {
    let id = id(key);
    Some(match body {
        Body::Site(site) => {
            let target = promises::Target {
                managed: site.managed,
                hosts: site.hosts.clone(),
                tls: site
                    .has_tls
                    .then(|| Tls { inline: site.certificate.as_ref().map(key_pair), ..Tls::edge_redirect() }),
                status: site.status.as_ref().map(|status| status.essence().to_string()),
                settings: format!("{:?}", site.settings),
                ..promises::Target::default()
            };
            Fact::TargetWritten { by, id, target }
        }
        Body::Exposer(plan) => Fact::TemporaryWritten {
            by,
            id,
            temporary: Temporary::Exposer { host: plan.host.clone(), path: plan.path.clone(), has_key: false },
        },
        Body::Backend => Fact::TemporaryWritten { by, id, temporary: Temporary::Backend },
        Body::Secret(certificate) => Fact::SecretWritten { by, id, key_pair: key_pair(certificate) },
        Body::Record(secret) => {
            let record = promises::Record {
                namespace: secret.record.namespace.to_string(),
                names: secret.record.names.to_vec(),
                order: secret.record.order.as_ref().map(|order| order.url.clone()),
                next_key: secret.next_key.map(|key| key.to_string()),
            };
            Fact::RecordWritten { by, id, record }
        }
        Body::Issuer(_) => return None,
    })
}

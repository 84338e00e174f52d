//! What users do to their objects.

use lab::promises::{Actor, Fact};
use route_acme::model::*;

use super::cas::THROW_AWAY;
use super::objects::{Body, SecretObject, TargetObject, TargetTls};
use super::router::admitted;
use super::world::World;

impl World {
    pub fn add_route(&mut self, namespace: &str, name: &str, host: &str) -> ObjectKey {
        self.add_route_with(namespace, name, host, |_| {})
    }

    /// The Route is created as `prepare` leaves it, in one write.
    pub fn add_route_with(
        &mut self,
        namespace: &str,
        name: &str,
        host: &str,
        prepare: impl FnOnce(&mut TargetObject),
    ) -> ObjectKey {
        let (key, mut route) =
            (ObjectKey::new(Kind::ROUTE, namespace, name), self.new_target(&[host], Delivery::Inline));
        prepare(&mut route);
        self.put(&key, Body::Target(Box::new(route)));
        key
    }

    /// Routes on the hosts `0.NAMESPACE.test`, `1.NAMESPACE.test` and so on.
    pub fn add_routes(&mut self, namespace: &str, count: usize) -> Vec<ObjectKey> {
        let add = |number| self.add_route(namespace, &format!("route{number}"), &format!("{number}.{namespace}.test"));
        (0..count).map(add).collect()
    }

    pub fn add_ingress(&mut self, namespace: &str, name: &str, hosts: &[&str]) -> ObjectKey {
        let key = ObjectKey::new(Kind::INGRESS, namespace, name);
        self.put(&key, Body::Target(Box::new(self.new_target(hosts, Delivery::SharedSecret))));
        key
    }

    /// A target of a kind whose certificate goes to a Secret.
    pub fn add_target(&mut self, kind: TargetKind, name: &str, hosts: &[&str]) -> ObjectKey {
        let (key, mut target) =
            (ObjectKey::new(Kind::Target(kind), "shop", name), self.new_target(hosts, Delivery::SharedSecret));
        match kind {
            TargetKind::AcmeCertificate => target.other_names.clone_from(&target.hosts),
            TargetKind::IngressController | TargetKind::APIServer | TargetKind::IngressConfig => {
                target.delivery = Delivery::Cluster { linked: false }
            }
            _ => {}
        }
        self.put(&key, Body::Target(Box::new(target)));
        key
    }

    fn new_target(&self, hosts: &[&str], delivery: Delivery) -> TargetObject {
        TargetObject {
            hosts: hosts.iter().map(ToString::to_string).collect(),
            managed: true,
            settings: Settings::default(),
            delivery,
            wants_copy: false,
            other_names: Vec::new(),
            class: None,
            labels: TextList::default(),
            secret_name: None,
            secret_namespace: None,
            tls: TargetTls::Absent,
            admission: admitted(),
            status: None,
            last_editor: None,
            created: self.now,
        }
    }

    pub fn put_secret(&mut self, key: &ObjectKey, manager: SecretManager, certificate: &Certificate) {
        self.put(key, Body::Secret(Box::new(SecretObject::of(manager, Some(certificate.clone())))));
    }

    pub fn put(&mut self, key: &ObjectKey, body: Body) {
        if let Body::Target(target) = &body {
            self.trust.note_target(key, Some(target), self.now);
        }
        self.cluster.put(Actor::Other, key, body, self.now);
    }

    pub fn edit(&mut self, key: &ObjectKey, change: impl FnOnce(&mut TargetObject)) {
        let mut target = self.cluster.target(key).expect("the target exists").clone();
        change(&mut target);
        self.put(key, Body::Target(Box::new(target)));
    }

    /// As `route-acme renew` does.
    pub fn ask_for_renewal(&mut self, key: &ObjectKey) {
        let now = self.now;
        self.edit(key, |target| target.settings.renew = Some(now));
    }

    /// As `route-acme revoke` does.
    pub fn ask_for_revocation(&mut self, key: &ObjectKey, certificate: &Certificate) {
        self.edit(key, |target| target.settings.revoke = vec![certificate.serial.clone()]);
    }

    pub fn delete(&mut self, key: &ObjectKey) {
        self.trust.note_target(key, None, self.now);
        self.cluster.delete(Actor::Other, key, self.now);
    }

    /// The next object that is put there is in a new namespace of the same name.
    pub fn delete_namespace(&mut self, namespace: &str) {
        self.cluster.keys(|key, _| *key.namespace == *namespace).iter().for_each(|key| self.delete(key));
        *self.cluster.namespace_deletions.entry(namespace.into()).or_default() += 1;
        self.cluster.facts.push(Fact::NamespaceMadeAgain { namespace: namespace.to_owned() });
    }

    /// A 90-day certificate that none of the model's CAs issued, with a trusted chain.
    pub fn foreign_certificate(&self, host: &str, age: Duration) -> Certificate {
        let (serial, not_before) =
            (format!("foreign-{host}-{}", self.cluster.version), (self.now - age).whole_seconds());
        let (fingerprint, names, not_after) = (serial.clone(), Names::new([host.to_owned()]), not_before + days(90));
        Certificate { fingerprint, serial, names, not_before, not_after, ..Certificate::default() }
    }

    /// A fresh pair from a CA that nobody trusts, as Helm's `genSignedCert` makes.
    pub fn throw_away_certificate(&self, host: &str) -> Certificate {
        Certificate { ari_id: Some(format!("{THROW_AWAY}.1")), ..self.foreign_certificate(host, Duration::ZERO) }
    }
}

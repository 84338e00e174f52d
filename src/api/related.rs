//! The objects that change how a target is read: its Namespace, the Infrastructure and ReferenceGrants.

use std::collections::BTreeMap;

use serde_json::Value;

use super::annotations::{ALLOW_WRITE, MANAGE_ROUTES, is_true};
use super::manifest::{Manifest, items, text};
use crate::model::text::bounded;
use crate::model::{ObjectKey, Role, Source, TargetKind, normal_host};

const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// Holds only the objects that say something.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Related(BTreeMap<ObjectKey, Fact>);

#[derive(Clone, Debug, PartialEq)]
enum Fact {
    ManagesRoutes,
    Infrastructure(Infrastructure),
    Grant(Grant),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Infrastructure {
    pub api_server: Option<(String, u16)>,
    /// The host by which the nodes reach the API server.
    pub internal_host: Option<String>,
    pub has_hosted_control_plane: bool,
    pub is_managed_by_red_hat: bool,
}

/// A ReferenceGrant from Gateways to Secrets.
#[derive(Clone, Debug, PartialEq)]
struct Grant {
    from_namespaces: Vec<String>,
    /// An empty name stands for every Secret.
    secrets: Vec<String>,
    allows_write: bool,
}

/// What a Gateway may do with a Secret in another namespace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Nothing,
    Use,
    Write,
}

/// The role whose objects must be known before a target of this role can be read.
pub fn needed_by(role: Role) -> Option<Role> {
    match role.target_kind()? {
        TargetKind::Route => Some(Role::Namespace),
        TargetKind::Gateway => Some(Role::ReferenceGrant),
        TargetKind::IngressController | TargetKind::APIServer | TargetKind::IngressConfig => Some(Role::Infrastructure),
        TargetKind::Ingress | TargetKind::AcmeCertificate => None,
    }
}

pub fn is_related(role: Role) -> bool {
    Role::targets().any(|target| needed_by(target) == Some(role))
}

impl Related {
    /// Takes in an object or, with no manifest, its deletion. Returns whether that changes anything.
    pub fn set(&mut self, key: ObjectKey, manifest: Option<&Manifest>) -> bool {
        match manifest.and_then(|manifest| fact(key.role, manifest)) {
            Some(fact) => self.0.insert(key, fact.clone()) != Some(fact),
            None => self.0.remove(&key).is_some(),
        }
    }

    /// Takes in a whole list, in place of all that its watch had shown. Returns whether that changes anything.
    pub fn replace(&mut self, source: &Source, listed: Self) -> bool {
        let is_shown = |key: &ObjectKey| {
            key.role == source.role && source.namespace.as_ref().is_none_or(|only| *only == key.namespace)
        };
        let before: BTreeMap<_, _> = self.0.extract_if(.., |key, _| is_shown(key)).collect();
        let has_changed = before != listed.0;
        self.0.extend(listed.0);
        has_changed
    }

    pub fn manages_routes(&self, namespace: &str) -> bool {
        !self.0.is_empty() && self.0.contains_key(&ObjectKey::new(Role::Namespace, "", namespace))
    }

    pub fn infrastructure(&self) -> Option<&Infrastructure> {
        match self.0.get(&ObjectKey::new(Role::Infrastructure, "", "cluster"))? {
            Fact::Infrastructure(infrastructure) => Some(infrastructure),
            _ => None,
        }
    }

    pub fn permission(&self, gateway_namespace: &str, secret: &ObjectKey) -> Permission {
        let from = self.0.range(ObjectKey::new(Role::ReferenceGrant, secret.namespace.clone(), "")..);
        let beside = from.take_while(|(key, _)| key.role == Role::ReferenceGrant && key.namespace == secret.namespace);
        let permissions = beside.filter_map(|(_, fact)| {
            let Fact::Grant(grant) = fact else { return None };
            let has = |list: &[String], name: &str| list.iter().any(|listed| listed == name);
            let (is_named, is_for_all) = (has(&grant.secrets, &secret.name), has(&grant.secrets, ""));
            let permission = if is_named && grant.allows_write { Permission::Write } else { Permission::Use };
            (has(&grant.from_namespaces, gateway_namespace) && (is_named || is_for_all)).then_some(permission)
        });
        permissions.max().unwrap_or(Permission::Nothing)
    }
}

fn fact(role: Role, manifest: &Manifest) -> Option<Fact> {
    match role {
        Role::Namespace => is_true(manifest, MANAGE_ROUTES).then_some(Fact::ManagesRoutes),
        Role::Infrastructure => Some(Fact::Infrastructure(infrastructure(&manifest.status))),
        Role::ReferenceGrant => grant(manifest).map(Fact::Grant),
        _ => None,
    }
}

fn infrastructure(status: &Value) -> Infrastructure {
    let place = |field: &str| {
        let url = url::Url::parse(text(&status[field])).ok()?;
        Some((normal_host(url.host_str()?).ok()?, url.port_or_known_default()?))
    };
    let mut tags = items(&status["platformStatus"]["aws"]["resourceTags"]).iter();
    Infrastructure {
        api_server: place("apiServerURL"),
        internal_host: place("apiServerInternalURI").map(|(host, _)| host),
        has_hosted_control_plane: status["controlPlaneTopology"] == "External",
        is_managed_by_red_hat: tags.any(|tag| tag["key"] == "red-hat-managed" && tag["value"] == "true"),
    }
}

/// The API allows 16 entries in each list.
fn grant(manifest: &Manifest) -> Option<Grant> {
    let values = |list: &str, group: &str, kind: &str, field: &str| -> Vec<String> {
        let entries = items(&manifest.spec[list]).iter().take(16);
        entries
            .filter(|it| text(&it["group"]) == group && it["kind"] == kind)
            .map(|it| bounded(text(&it[field])))
            .collect()
    };
    let grant = Grant {
        from_namespaces: values("from", GATEWAY_GROUP, "Gateway", "namespace"),
        secrets: values("to", "", "Secret", "name"),
        allows_write: is_true(manifest, ALLOW_WRITE),
    };
    (!grant.from_namespaces.is_empty() && !grant.secrets.is_empty()).then_some(grant)
}

//! The objects that change how a target is read: its Namespace, the Infrastructure and ReferenceGrants.

use std::collections::{BTreeMap, BTreeSet};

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

/// What a Gateway may do with a Secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Nothing,
    Use,
    Write,
}

/// The targets that must be read again, since a related object has changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependents {
    /// Empty for the whole cluster.
    pub namespace: String,
    /// If set, only those that name a Secret in this other namespace.
    pub with_secret_in: Option<String>,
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
    /// Takes in an object or, with no manifest, its deletion.
    pub fn set(&mut self, key: ObjectKey, manifest: Option<&Manifest>) -> BTreeSet<Dependents> {
        let before = self.0.remove(&key);
        self.0.extend(manifest.and_then(|manifest| fact(key.role, manifest)).map(|fact| (key.clone(), fact)));
        dependents(&key, before.as_ref(), self.0.get(&key))
    }

    /// Takes in a whole list, in place of all that its watch had shown.
    pub fn replace(&mut self, source: &Source, listed: Self) -> BTreeSet<Dependents> {
        let before: BTreeMap<_, _> = self.0.extract_if(.., |key, _| source.shows(key)).collect();
        let keys = before.keys().chain(listed.0.keys());
        let all = keys.flat_map(|key| dependents(key, before.get(key), listed.0.get(key))).collect();
        self.0.extend(listed.0);
        all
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
        if *secret.namespace == *gateway_namespace {
            return Permission::Write;
        }
        let permissions = self.grants_in(&secret.namespace).filter_map(|grant| {
            let has = |list: &[String], name: &str| list.iter().any(|listed| listed == name);
            let (is_named, is_for_all) = (has(&grant.secrets, &secret.name), has(&grant.secrets, ""));
            let permission = if is_named && grant.allows_write { Permission::Write } else { Permission::Use };
            (has(&grant.from_namespaces, gateway_namespace) && (is_named || is_for_all)).then_some(permission)
        });
        permissions.max().unwrap_or(Permission::Nothing)
    }

    /// Whether Gateways in the first namespace may use any Secret in the second.
    pub fn has_grant(&self, gateway_namespace: &str, secret_namespace: &str) -> bool {
        self.grants_in(secret_namespace).any(|grant| grant.from_namespaces.iter().any(|from| from == gateway_namespace))
    }

    fn grants_in(&self, namespace: &str) -> impl Iterator<Item = &Grant> {
        let from = self.0.range(ObjectKey::new(Role::ReferenceGrant, namespace, "")..);
        let beside = from.take_while(move |(key, _)| key.role == Role::ReferenceGrant && *key.namespace == *namespace);
        beside.filter_map(|(_, fact)| if let Fact::Grant(grant) = fact { Some(grant) } else { None })
    }
}

fn dependents(key: &ObjectKey, before: Option<&Fact>, after: Option<&Fact>) -> BTreeSet<Dependents> {
    let all_in = |namespace: &str| Dependents { namespace: namespace.to_owned(), with_secret_in: None };
    let granted_to = |from: &String| Dependents { with_secret_in: Some(key.namespace.to_string()), ..all_in(from) };
    let of_fact = |fact: &Fact| match fact {
        Fact::ManagesRoutes => vec![all_in(&key.name)],
        Fact::Infrastructure(_) => vec![all_in("")],
        Fact::Grant(grant) => grant.from_namespaces.iter().map(granted_to).collect(),
    };
    if before == after { BTreeSet::new() } else { before.into_iter().chain(after).flat_map(of_fact).collect() }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn grant_to(from: &[&str], allows_write: &str) -> Manifest {
        let entry = |namespace| json!({"group": GATEWAY_GROUP, "kind": "Gateway", "namespace": namespace});
        let spec =
            json!({"from": from.iter().map(entry).collect::<Vec<_>>(), "to": [{"kind": "Secret", "name": "tls"}]});
        serde_json::from_value(json!({"metadata": {"annotations": {ALLOW_WRITE: allows_write}}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_changed_grant_concerns_the_namespaces_that_it_names_or_named() {
        let key = ObjectKey::new(Role::ReferenceGrant, "vault", "grant");
        let holding = |manifest: Option<&Manifest>| {
            let mut related = Related::default();
            related.set(key.clone(), manifest);
            related
        };
        let shop = || Some(grant_to(&["shop"], "true"));
        for (case, before, after, want) in [
            ("new", None, shop(), vec!["shop"]),
            ("deleted", shop(), None, vec!["shop"]),
            ("unchanged", shop(), Some(grant_to(&["shop"], "True")), vec![]),
            ("no longer for writing", shop(), Some(grant_to(&["shop"], "false")), vec!["shop"]),
            ("given to others", shop(), Some(grant_to(&["blog", "wiki"], "true")), vec!["blog", "shop", "wiki"]),
        ] {
            let in_vault = |from: &str| Dependents { namespace: from.into(), with_secret_in: Some("vault".into()) };
            let want: BTreeSet<_> = want.into_iter().map(in_vault).collect();
            let source = Source { role: key.role, namespace: None };

            assert_eq!(holding(before.as_ref()).set(key.clone(), after.as_ref()), want, "{case}");
            assert_eq!(holding(before.as_ref()).replace(&source, holding(after.as_ref())), want, "{case}, in a list");
        }
    }
}

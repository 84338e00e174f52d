//! The flags that a running controller has, as its Deployment shows them.

use kube::api::ListParams;

use super::flags;
use crate::api::{Manifest, Resource, items, text};
use crate::io::cluster::{ApiResult, Cluster};

pub struct Deployment(pub Manifest);

impl Deployment {
    pub async fn find(cluster: &Cluster, install: &str) -> ApiResult<Option<Self>> {
        Ok(cluster.at(Resource::DEPLOYMENT, install).find("openshift-acme").await?.map(Self))
    }

    /// Those in one namespace or, if that is empty, in all.
    pub async fn all(cluster: &Cluster, namespace: &str) -> ApiResult<Vec<Self>> {
        let named = ListParams::default().fields("metadata.name=openshift-acme");
        cluster.at(Resource::DEPLOYMENT, namespace).list_with(&named, |found| Some(Self(found))).await
    }

    /// The values of a flag, in lower case.
    pub fn flag(&self, name: &str) -> Vec<String> {
        self.as_typed(name).iter().flat_map(|list| list.split(',')).map(|value| value.trim().to_lowercase()).collect()
    }

    /// The flag's arguments, or else its variable.
    pub fn as_typed(&self, name: &str) -> Vec<String> {
        let container = &self.0.spec["template"]["spec"]["containers"][0];
        let words: Vec<_> = items(&container["args"]).iter().map(text).collect();
        let in_args =
            words.iter().enumerate().filter_map(|(at, word)| match word.strip_prefix("--")?.strip_prefix(name)? {
                "" => Some(words.get(at + 1).copied().filter(|next| !next.starts_with('-')).unwrap_or("true")),
                rest => rest.strip_prefix('='),
            });
        let mut values: Vec<_> = in_args.collect();
        if values.is_empty() {
            let variable = |name: &String| items(&container["env"]).iter().find(|it| it["name"] == **name);
            let found = flags::variable_names(name).iter().find_map(variable);
            // A value from a ConfigMap or a Secret is not known, and counts as left out.
            values.extend(found.map(|it| match text(&it["valueFrom"]["fieldRef"]["fieldPath"]) {
                "metadata.namespace" => "$(POD_NAMESPACE)",
                _ => text(&it["value"]),
            }));
        }
        values.retain(|value| !value.trim().is_empty());
        let own = &self.0.metadata.namespace;
        values.iter().map(|value| value.replace("$(POD_NAMESPACE)", own).replace("$(CURRENT_NAMESPACE)", own)).collect()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.flag(name).last().is_some_and(|value| flags::boolean(value) == Ok(true))
    }

    pub fn serves(&self, namespace: &str) -> bool {
        let has = |list: &[String]| list.iter().any(|name| name == namespace);
        (self.flag("namespace").is_empty() || has(&self.flag("namespace"))) && !has(&self.flag("exclude-namespace"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_flag_is_read_as_the_controller_reads_it() {
        let variable = |name: &str, value: &str| json!({"name": name, "value": value});
        let (ours, theirs) = ("ROUTE_ACME_ROUTER_NAME", "OPENSHIFT_ACME_CONTROLLER_ROUTER_NAME");
        for (case, args, env, want) in [
            ("arguments add up", json!(["--router-name=A, b", "--router-name", "c"]), json!([]), "a b c"),
            ("an argument wins over a variable", json!(["--router-name=a"]), json!([variable(ours, "b")]), "a"),
            ("openshift-acme's variable counts", json!([]), json!([variable(theirs, "b")]), "b"),
            ("ours wins over it", json!([]), json!([variable(theirs, "b"), variable(ours, "a")]), "a"),
            (
                "a ConfigMap's value is not known",
                json!([]),
                json!([{"name": ours, "valueFrom": {"configMapKeyRef": {}}}]),
                "",
            ),
            ("a longer flag is another flag", json!(["--router-names=a"]), json!([]), ""),
        ] {
            let spec = json!({"template": {"spec": {"containers": [{"args": args, "env": env}]}}});
            let deployment = Deployment(Manifest { spec, ..Manifest::default() });
            assert_eq!(deployment.flag("router-name").join(" "), want, "{case}");
        }
    }
}

//! The flags that a running controller has, as its Deployment shows them.

use super::flags;
use crate::api::{Manifest, Resource, items, text};
use crate::io::cluster::{ApiResult, Cluster};

pub struct Deployment(pub Manifest);

impl Deployment {
    pub async fn find(cluster: &Cluster, install: &str) -> ApiResult<Option<Self>> {
        Ok(cluster.at(Resource::DEPLOYMENT, install).find("openshift-acme").await?.map(Self))
    }

    /// The values of a flag, whether it is an argument or a variable.
    pub fn flag(&self, name: &str) -> Vec<String> {
        let container = &self.0.spec["template"]["spec"]["containers"][0];
        let words: Vec<_> = items(&container["args"]).iter().map(text).collect();
        let in_args =
            words.iter().enumerate().filter_map(|(at, word)| match word.strip_prefix("--")?.strip_prefix(name)? {
                "" => Some(words.get(at + 1).copied().filter(|next| !next.starts_with('-')).unwrap_or("true")),
                rest => rest.strip_prefix('='),
            });
        let variable = format!("ROUTE_ACME_{}", name.to_uppercase().replace('-', "_"));
        let in_variables = items(&container["env"])
            .iter()
            .filter(|it| it["name"] == *variable)
            .map(|it| it["value"].as_str().unwrap_or("$(POD_NAMESPACE)"));
        let values = in_args.chain(in_variables).flat_map(|list| list.split(','));
        values
            .map(|value| value.trim().replace("$(POD_NAMESPACE)", &self.0.metadata.namespace).to_lowercase())
            .collect()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.flag(name).iter().any(|value| flags::boolean(value) == Ok(true))
    }

    pub fn serves(&self, namespace: &str) -> bool {
        let has = |list: &[String]| list.iter().any(|name| name == namespace);
        (self.flag("namespace").is_empty() || has(&self.flag("namespace"))) && !has(&self.flag("exclude-namespace"))
    }
}

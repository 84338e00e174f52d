//! A router's configuration as of one reload.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;

use rustls::sign::CertifiedKey;
use serde_json::Value;

use super::Watched;
use super::admission::Decision;
use crate::base::addresses::Block;
use crate::base::json::Json;

/// Admitted Routes by host, longest path first. A wildcard Route is also under `*.` and its parent.
#[derive(Default, PartialEq)]
pub(super) struct Table(BTreeMap<String, Vec<Entry>>);

#[derive(Clone)]
pub(super) struct Entry {
    pub route: Arc<Value>,
    pub key: Option<Arc<CertifiedKey>>,
    pub endpoints: Vec<SocketAddr>,
}

/// Two entries differ if the change from one to the other makes a router reload.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        let same_route = Arc::ptr_eq(&self.route, &other.route)
            || (self.route["spec"] == other.route["spec"]
                && self.route["metadata"]["annotations"] == other.route["metadata"]["annotations"]);
        same_route
            && self.key.as_ref().map(|key| &key.cert) == other.key.as_ref().map(|key| &key.cert)
            && self.endpoints == other.endpoints
    }
}

impl Entry {
    pub fn path(&self) -> &str {
        self.route["spec"]["path"].text()
    }

    pub fn tls(&self, field: &str) -> &str {
        self.route["spec"]["tls"][field].text()
    }

    fn matches(&self, path: &str) -> bool {
        path.strip_prefix(self.path().trim_end_matches('/'))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl Table {
    pub fn new(decisions: &[Decision], watched: &Watched, block: &Block) -> Self {
        let all_slices = watched.slices.all();
        let mut slices: HashMap<_, Vec<&Value>> = HashMap::new();
        for slice in all_slices.iter().filter(|slice| slice["addressType"] == "IPv4") {
            slices.entry((slice.namespace(), slice.label("kubernetes.io/service-name"))).or_default().push(slice);
        }

        let mut hosts: BTreeMap<String, Vec<Entry>> = BTreeMap::new();
        for Decision { route, host, outcome } in decisions {
            let Ok(key) = outcome else { continue };
            let (namespace, service) = (route.namespace(), route["spec"]["to"]["name"].text());
            let is_routable = watched
                .services
                .get(namespace, service)
                .is_some_and(|service| service["spec"]["type"] != "ExternalName");
            let slices = slices.get(&(namespace, service)).filter(|_| is_routable).into_iter().flatten();
            let endpoints =
                slices.flat_map(|slice| ready_endpoints(slice, &route["spec"]["port"]["targetPort"], block)).collect();
            let entry = Entry { route: route.clone(), key: key.clone(), endpoints };
            if route["spec"]["wildcardPolicy"] == "Subdomain" {
                hosts.entry(wildcard_of(&host.to_lowercase())).or_default().push(entry.clone());
            }
            hosts.entry(host.to_lowercase()).or_default().push(entry);
        }
        hosts.values_mut().for_each(|entries| entries.sort_by_key(|entry| std::cmp::Reverse(entry.path().len())));
        Self(hosts)
    }

    pub fn of_host(&self, host: &str) -> impl Iterator<Item = &Entry> {
        [self.0.get(host), self.0.get(&wildcard_of(host))].into_iter().flatten().flatten()
    }

    /// A Route takes part on a port only if its TLS settings open that port.
    pub fn find(&self, host: &str, path: &str, over_tls: bool) -> Option<&Entry> {
        self.of_host(host).filter(|entry| entry.matches(path)).find(|entry| match entry.tls("termination") {
            "" => !over_tls,
            termination if over_tls => termination != "passthrough",
            _ => matches!(entry.tls("insecureEdgeTerminationPolicy"), "Allow" | "Redirect"),
        })
    }
}

fn wildcard_of(host: &str) -> String {
    format!("*.{}", host.split_once('.').unwrap_or_default().1)
}

fn ready_endpoints(slice: &Value, target_port: &Value, block: &Block) -> Vec<SocketAddr> {
    let is_target =
        |port: &&Value| target_port.is_null() || port["name"] == *target_port || port["port"] == *target_port;
    let ports =
        slice["ports"].items().iter().filter(is_target).filter_map(|port| u16::try_from(port["port"].as_u64()?).ok());
    let ready = || slice["endpoints"].items().iter().filter(|endpoint| endpoint["conditions"]["ready"] != false);
    ports
        .flat_map(|port| {
            ready().filter_map(move |endpoint| block.real(endpoint["addresses"][0].text().parse().ok()?, port))
        })
        .collect()
}

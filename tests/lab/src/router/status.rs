//! Writing a router's decisions into `status.ingress`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use super::RouterOptions;
use super::admission::Decision;
use crate::base::json::Json;
use crate::cluster::{Kube, path};

/// Writes the entries that differ. A write that loses a race is made again when the watch catches up.
/// `replaced` holds the versions that it has written over, which the watch may still be showing.
pub(super) async fn publish(
    kube: &Kube,
    options: &RouterOptions,
    routes: &[Arc<Value>],
    decisions: &[Decision],
    replaced: &mut HashSet<String>,
) {
    let decisions: HashMap<&str, &Decision> =
        decisions.iter().map(|decision| (decision.route["metadata"]["uid"].text(), decision)).collect();
    let patches: Vec<(String, Value)> = routes
        .iter()
        .filter_map(|route| {
            let wanted = decisions.get(route["metadata"]["uid"].text()).map(|decision| entry(options, decision));
            let (ours, mut ingress): (Vec<&Value>, Vec<&Value>) =
                route["status"]["ingress"].items().iter().partition(|entry| entry["routerName"] == options.name);
            if ours.first().copied() == wanted.as_ref() || replaced.contains(version(route)) {
                return None;
            }
            ingress.extend(&wanted);
            let patch = json!({"metadata": {"resourceVersion": version(route)}, "status": {"ingress": ingress}});
            Some((format!("{}/status", path("routes", route.namespace(), route.name())), patch))
        })
        .collect();
    let send = |(path, patch): (String, Value)| async move {
        kube.send(Method::PATCH, &path, Some(&patch)).await.ok().map(|_| version(&patch).to_owned())
    };
    let written: Vec<_> = stream::iter(patches).map(send).buffer_unordered(8).collect().await;
    replaced.extend(written.into_iter().flatten());
}

fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].text()
}

fn entry(options: &RouterOptions, decision: &Decision) -> Value {
    let condition = match &decision.outcome {
        Ok(_) => json!({"type": "Admitted", "status": "True"}),
        Err(rejection) => {
            json!({"type": "Admitted", "status": "False", "reason": rejection.reason, "message": rejection.message})
        }
    };
    json!({
        "routerName": options.name,
        "routerCanonicalHostname": format!("router-{}.{}", options.name, options.domain),
        "host": decision.host,
        "wildcardPolicy": decision.route["spec"]["wildcardPolicy"],
        "conditions": [condition],
    })
}

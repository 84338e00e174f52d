//! A tenant whose own CA sends replies that take far more room decoded than as text.

use std::sync::Arc;

use bytes::Bytes;
use lab::{Ca, CaOptions, Lab, Step};
use serde_json::{Value, json};

use crate::neighbour::time_beside;

const ISSUERS: usize = 500;

pub fn run(lab: &Lab) {
    let what = "500 issuers whose CA sends intricate replies, and a Route for each";
    let ca = add(lab);
    time_beside(lab, what, "account-url", |namespace| issuers_and_routes(lab, &ca, namespace, ISSUERS));
}

pub fn add(lab: &Lab) -> Arc<Ca> {
    let ca = lab.add_ca(CaOptions::default());
    let nested = |depth: usize, count: usize| vec![(0..depth).fold(json!(0), |inner, _| json!({"": inner})); count];
    let authorization = Bytes::from(json!({"challenges": [{"error": {"filler": nested(90, 2000)}}]}).to_string());
    ca.rewrite(move |request, reply| match request.step {
        // Just within its limits.
        Step::Directory => reply.edit_json(|directory| directory["filler"] = nested(9, 10).into()),
        Step::Authorization => reply.body = authorization.clone(),
        _ => {}
    });
    ca
}

pub fn issuers_and_routes(lab: &Lab, ca: &Ca, namespace: &str, pairs: usize) -> Vec<(&'static str, Value)> {
    let pair = |number| {
        let name = format!("own{number}");
        let route = lab.route(&name).namespace(namespace).annotation("cert-issuer-name", &name);
        [("configmaps", lab.issuer(&name).namespace(namespace).ca(ca).manifest()), ("routes", route.manifest)]
    };
    (0..pairs).flat_map(pair).collect()
}

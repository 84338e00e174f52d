//! A tenant whose own CA sends replies that take far more room decoded than as text.

use lab::{CaOptions, Lab, Step};
use serde_json::{Value, json};

use crate::neighbour::time_beside;

const ISSUERS: usize = 500;

pub fn run(lab: &Lab) {
    let ca = lab.add_ca(CaOptions::default());
    // As text, so that the lab does not spend the processor on them. The directory is just within its limits.
    let fillers = [(Step::Directory, 9, 10), (Step::Authorization, 90, 2000)].map(|(step, depth, count)| {
        let nested = (0..depth).fold(json!(0), |inner, _| json!({"": inner}));
        (step, format!("{{\"filler\":{},", Value::from(vec![nested; count])))
    });
    ca.rewrite(move |request, reply| {
        if let Some((_, filler)) = fillers.iter().find(|(step, _)| *step == request.step) {
            reply.body = reply.text().replacen('{', filler, 1).into();
        }
    });
    time_beside(
        lab,
        "500 issuers whose CA sends intricate replies, and a Route for each",
        "account-url",
        |namespace| {
            let pair = |number| {
                let name = format!("i{number}");
                let route = lab.route(&name).namespace(namespace).annotation("cert-issuer-name", &name);
                [("configmaps", lab.issuer(&name).namespace(namespace).ca(&ca).manifest()), ("routes", route.manifest)]
            };
            (0..ISSUERS).flat_map(pair).collect()
        },
    );
}

//! Webhooks that refuse or change one kind of the controller's writes. The proxy stands in for them.

use std::time::Duration;

use serde_json::Value;

use crate::{Fault, Lab};

pub struct Webhook {
    pub name: String,
    verb: &'static str,
    resource: &'static str,
    fault: Fault,
}

/// What became of a new Route.
pub struct Trial {
    pub writes: usize,
    pub has_certificate: bool,
    pub warnings: Vec<String>,
}

fn remove(body: &mut Value, parent: &str, field: &str) {
    if let Some(fields) = body.pointer_mut(parent).and_then(Value::as_object_mut) {
        fields.remove(field);
    }
}

impl Webhook {
    /// An empty verb or resource stands for all.
    pub fn new(what: &str, verb: &'static str, resource: &'static str, fault: Fault) -> Self {
        Self {
            name: format!("{what} {verb} {resource}").split_whitespace().collect::<Vec<_>>().join(" "),
            verb,
            resource,
            fault,
        }
    }

    pub fn drops_labels() -> Fault {
        Fault::Mutate(|body| remove(body, "/metadata", "labels"))
    }

    pub fn drops_annotations() -> Fault {
        Fault::Mutate(|body| remove(body, "/metadata", "annotations"))
    }

    pub fn all() -> Vec<Self> {
        let written = [
            ("create", "secrets"),
            ("patch", "secrets"),
            ("create", "services"),
            ("create", "endpointslices"),
            ("create", "routes"),
            ("patch", "routes"),
            ("", "routes"),
            ("", ""),
        ];
        let others = [("create", "events"), ("delete", "routes"), ("delete", "services")];
        let mut all = Vec::new();
        for (verb, resource) in written.into_iter().chain(others) {
            all.push(Self::new("refuses", verb, resource, Fault::denied("no")));
        }
        for (verb, resource) in written {
            all.push(Self::new("fails", verb, resource, Fault::api_status(500)));
            all.push(Self::new("drops labels in", verb, resource, Self::drops_labels()));
            all.push(Self::new("drops annotations in", verb, resource, Self::drops_annotations()));
        }
        all.push(Self::new("drops data in", "", "secrets", Fault::Mutate(|body| remove(body, "", "data"))));
        all.push(Self::new(
            "drops the path in",
            "create",
            "routes",
            Fault::Mutate(|body| remove(body, "/spec", "path")),
        ));
        all.push(Self::new("drops TLS in", "", "routes", Fault::Mutate(|body| remove(body, "/spec", "tls"))));
        all
    }

    /// For a lab with a running controller. The webhook stays in force.
    pub fn try_a_route(self, lab: &Lab, lasts: Duration) -> Trial {
        let Self { verb, resource, fault, .. } = self;
        lab.api.hook(move |request| {
            let matches = ["", request.verb].contains(&verb) && ["", &request.resource].contains(&resource);
            (request.is_write() && matches).then(|| fault.clone())
        });
        let route = lab.route("shop").create();
        std::thread::sleep(lasts);
        // Where events are refused too, only the log is left.
        let logged: String = lab.kubelet.pods().iter().map(|pod| pod.log()).collect();
        let mut warnings: Vec<_> = route.warnings().iter().map(ToString::to_string).collect();
        warnings.extend(logged.lines().filter(|line| resource.is_empty() && line.contains("WARN")).map(str::to_owned));
        Trial { writes: lab.api.writes().len(), has_certificate: route.certificate().is_some(), warnings }
    }
}

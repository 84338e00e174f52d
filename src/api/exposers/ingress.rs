//! An Ingress as an exposer.

use serde_json::{Value, json};

use super::adapter::{ExposerAdapter, PORT, Routing};
use crate::api::{Manifest, text};
use crate::model::{Admission, ExposerPlan};

pub struct Ingress;

impl ExposerAdapter for Ingress {
    fn read<'a>(&self, manifest: &'a Manifest) -> Routing<'a> {
        let rule = &manifest.spec["rules"][0];
        let path = &rule["http"]["paths"][0];
        Routing {
            host: text(&rule["host"]),
            path: text(&path["path"]),
            service: text(&path["backend"]["service"]["name"]),
            admission: Admission::Admitted(Default::default()),
        }
    }

    fn spec(&self, plan: &ExposerPlan) -> Value {
        let backend = json!({"service": {"name": plan.service, "port": {"name": PORT}}});
        // With the other path types, ingress-nginx refuses the dot in the path.
        let path = json!({"path": plan.path, "pathType": "ImplementationSpecific", "backend": backend});
        json!({"ingressClassName": plan.style.ingress_class, "rules": [{"host": plan.host, "http": {"paths": [path]}}]})
    }

    /// Turns off ingress-nginx's redirect to HTTPS, which applies as soon as any Ingress on the host has TLS.
    fn default_annotations(&self) -> &'static [(&'static str, &'static str)] {
        &[("nginx.ingress.kubernetes.io/ssl-redirect", "false")]
    }
}

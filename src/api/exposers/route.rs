//! A Route as an exposer.

use serde_json::{Value, json};

use super::adapter::{ExposerAdapter, PORT, Routing};
use crate::api::admission::Routers;
use crate::api::{Manifest, admission, text};
use crate::model::ExposerPlan;

pub struct Route;

impl ExposerAdapter for Route {
    fn read<'a>(&self, manifest: &'a Manifest) -> Routing<'a> {
        let spec = &manifest.spec;
        Routing {
            host: text(&spec["host"]),
            path: text(&spec["path"]),
            service: text(&spec["to"]["name"]),
            admission: admission::read(manifest, &Routers::default()),
        }
    }

    fn spec(&self, plan: &ExposerPlan) -> Value {
        let mut spec = json!({
            "host": plan.host,
            "path": plan.path,
            "to": {"kind": "Service", "name": plan.service},
            "port": {"targetPort": PORT},
        });
        if !plan.style.plain_http {
            // Serve both HTTP and HTTPS, in case something in front of the router redirects to HTTPS.
            spec["tls"] = json!({"termination": "edge", "insecureEdgeTerminationPolicy": "Allow"});
        }
        spec
    }
}

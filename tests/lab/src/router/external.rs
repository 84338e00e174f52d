//! Whether a router may read the Secret that a Route's `externalCertificate` names.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Watched;
use super::admission::Rejection;
use crate::base::json::Json;

/// By UID, each Route that it has refused, as that Route was then. It looks again only when the Route changes.
#[derive(Default)]
pub(super) struct SecretAccess(HashMap<String, Value>);

impl SecretAccess {
    /// The chain and the key.
    pub fn read(&mut self, route: &Value, name: &str, watched: &Watched) -> Result<(String, String), Rejection> {
        let secret = watched.secrets.get(route.namespace(), name).ok_or_else(|| Rejection {
            reason: "ExternalCertificateSecretDeleted",
            message: format!("there is no TLS secret {name}"),
        })?;
        let (uid, state) = (route["metadata"]["uid"].text(), json!([route["spec"], route["metadata"]["annotations"]]));
        if self.0.get(uid) == Some(&state) || !is_granted(route.namespace(), name, watched) {
            self.0.insert(uid.to_owned(), state);
            let message = format!("router serviceaccount does not have permission to get secret {name}");
            return Err(Rejection { reason: "ExternalCertificateValidationFailed", message });
        }
        self.0.remove(uid);
        Ok((secret.secret_value("tls.crt"), secret.secret_value("tls.key")))
    }
}

fn is_granted(namespace: &str, secret: &str, watched: &Watched) -> bool {
    watched.bindings.all().iter().any(|binding| {
        let role = watched.roles.get(namespace, binding["roleRef"]["name"].text());
        binding.namespace() == namespace
            && binding["subjects"].items().iter().any(|subject| subject["name"] == "router")
            && role.is_some_and(|role| {
                role["rules"].items().iter().any(|rule| rule["resourceNames"].items().contains(&json!(secret)))
            })
    })
}

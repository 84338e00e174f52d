//! Where one of cert-manager's HTTP-01 solvers sends its challenges. Ours go where the object that routes the host goes.

use serde::Deserialize;
use serde_json::Value;

use super::moves::Stays;
use crate::api::annotations::EXPOSER_LABELS;
use crate::api::{Manifest, items, text};
use crate::model::text::quoted;
use crate::model::{HostRouting, Labels};

#[derive(Clone)]
pub struct Exposure {
    class: Option<String>,
    labels: Labels,
    gateways: Vec<String>,
}

impl Exposure {
    pub fn of(http01: &Value) -> Self {
        let (ingress, route) = (&http01["ingress"], &http01["gatewayHTTPRoute"]);
        Self {
            class: ingress["ingressClassName"].as_str().or(ingress["class"].as_str()).map(str::to_owned),
            labels: Labels::deserialize(&ingress["ingressTemplate"]["metadata"]["labels"]).unwrap_or_default(),
            gateways: items(&route["parentRefs"]).iter().map(|parent| text(&parent["name"]).to_owned()).collect(),
        }
    }

    /// The same for a Certificate that overrides the class, as `http01-ingress-class` on its Ingress has it do.
    pub fn for_certificate(&self, certificate: &Manifest) -> Self {
        let overrides = ["http01-override-ingress-ingressclassname", "http01-override-ingress-class"];
        let class = overrides.iter().find_map(|key| certificate.annotation(&format!("acme.cert-manager.io/{key}")));
        Self { class: class.map(str::to_owned).or(self.class.clone()), ..self.clone() }
    }

    /// Fails if our exposer might not be where the CA finds cert-manager's.
    pub fn check(&self, ours: &HostRouting) -> Result<(), Stays> {
        let (style, host) = (&ours.style, &ours.host);
        // OpenShift's routers choose by labels, whichever of its classes an Ingress has.
        let is_same = |a: &str, b: &str| a == b || [a, b].iter().all(|class| class.starts_with("openshift-"));
        let lacks = |label: &String| !style.copied_labels.contains(label) && !style.added_labels.contains(label);
        if let Some((class, own)) = self.class.as_deref().zip(ours.class.as_deref()).filter(|(a, b)| !is_same(a, b)) {
            Err(format!(
                "its HTTP-01 solver uses the class {}, and route-acme would use {} for {host}",
                quoted(class),
                quoted(own)
            ))
        } else if let Some(label) = self.labels.iter().map(|(key, value)| format!("{key}={value}")).find(lacks) {
            Err(format!(
                "its HTTP-01 solver adds the label {}; put that in {EXPOSER_LABELS} on the object for {host}",
                quoted(&label)
            ))
        } else if let Some(own) =
            style.listener.as_ref().filter(|it| !self.gateways.is_empty() && !self.gateways.contains(&it.gateway))
        {
            Err(format!(
                "its HTTP-01 solver uses another Gateway than {}, which route-acme would use for {host}",
                own.gateway
            ))
        } else {
            Ok(())
        }
    }
}

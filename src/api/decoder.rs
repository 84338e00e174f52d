//! The operator's settings, as far as reading objects depends on them.

use arcstr::ArcStr;

use super::annotations::TLS_ACME;
use super::cluster_facts::ClusterFacts;
use super::pem::KeyCheck;
use crate::model::{AskedDelivery, Labels, TargetKind};

#[derive(Clone, Debug)]
pub struct Decoder {
    pub install: ArcStr,
    /// The annotation that asks for a certificate.
    pub annotation: String,
    /// The routers whose admission counts. Empty means all.
    pub routers: Vec<String>,
    /// The kinds of target that are managed.
    pub kinds: Vec<TargetKind>,
    pub exposer_labels: Labels,
    pub exposer_annotations: Labels,
    pub key_check: KeyCheck,
    pub shared_issuers_only: bool,
    /// For Routes that do not say, in Namespaces that do not either.
    pub default_delivery: AskedDelivery,
    pub facts: ClusterFacts,
}

impl Decoder {
    pub fn new(install: &str) -> Self {
        Self {
            install: install.into(),
            annotation: TLS_ACME.to_owned(),
            routers: Vec::new(),
            kinds: vec![TargetKind::Route, TargetKind::AcmeCertificate],
            exposer_labels: Labels::new(),
            exposer_annotations: Labels::new(),
            key_check: KeyCheck::Full,
            shared_issuers_only: false,
            default_delivery: AskedDelivery::default(),
            facts: ClusterFacts::default(),
        }
    }
}

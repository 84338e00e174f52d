//! The kinds of object that can ask for a certificate, with one adapter for each.

mod adapter;
mod api_server;
mod certificate;
mod cluster;
mod common;
mod component_routes;
pub mod exposer_style;
mod gateway;
mod ingress;
mod ingress_controller;
mod route;
pub mod settings;

pub use self::adapter::{TargetAdapter, TlsSource};
pub use self::common::{asks, cert_manager_annotation};
pub use self::route::{key_text, routers_that_count};
use crate::api::{Decoder, Manifest};
use crate::model::TargetKind;

/// Why the Namespace's `manage-routes`, if that is set, leaves out an object that does not ask by itself.
pub fn left_out_by_namespace(decoder: &Decoder, kind: TargetKind, manifest: &Manifest) -> Option<&'static str> {
    let is_set = kind == TargetKind::Route && decoder.facts.managed_namespaces.contains(&manifest.metadata.namespace);
    common::exemption(decoder, manifest).filter(|_| is_set && asks(decoder, manifest) == Ok(false))
}

pub fn adapter(kind: TargetKind) -> &'static dyn TargetAdapter {
    match kind {
        TargetKind::Route => &route::Route,
        TargetKind::Ingress => &ingress::Ingress,
        TargetKind::Gateway => &gateway::Gateway,
        TargetKind::AcmeCertificate => &certificate::Certificate,
        TargetKind::IngressController => &ingress_controller::IngressController,
        TargetKind::APIServer => &api_server::ApiServer,
        TargetKind::IngressConfig => &component_routes::IngressConfig,
    }
}
pub use self::cluster::{switch, undo_commands};

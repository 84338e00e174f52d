//! What one reconcile is about.

use arcstr::ArcStr;

use crate::model::{CertificateKey, ObjectKey};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ReconcileKey {
    Certificate(CertificateKey),
    Target(ObjectKey),
    Issuer(ObjectKey),
    Backend(ObjectKey),
    /// Removes an exposer that no certificate wants, or empties a surplus backup.
    Sweep(ObjectKey),
    /// Follows the default certificate of the router with this name.
    Router(ArcStr),
}

impl ReconcileKey {
    pub fn namespace(&self) -> ArcStr {
        match self {
            Self::Certificate(key) => key.namespace.clone(),
            Self::Target(key) | Self::Issuer(key) | Self::Backend(key) | Self::Sweep(key) => key.namespace.clone(),
            Self::Router(_) => ArcStr::new(),
        }
    }
}

impl std::fmt::Display for ReconcileKey {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Certificate(key) => write!(out, "{}/{}", key.namespace, key.names),
            Self::Target(key) | Self::Issuer(key) | Self::Backend(key) | Self::Sweep(key) => key.fmt(out),
            Self::Router(name) => write!(out, "router {name}"),
        }
    }
}

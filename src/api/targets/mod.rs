//! The kinds of object that can ask for a certificate, with one adapter for each.

mod adapter;
mod common;
mod exposer_style;
mod ingress;
mod route;

pub use self::adapter::{TargetAdapter, TlsSource};
pub use self::common::asks;
use crate::model::TargetKind;

pub fn adapter(kind: TargetKind) -> &'static dyn TargetAdapter {
    match kind {
        TargetKind::Route => &route::Route,
        TargetKind::Ingress => &ingress::Ingress,
    }
}

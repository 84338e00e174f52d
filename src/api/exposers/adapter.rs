//! All that the rest of the program needs to know about one kind of exposer.

use serde_json::Value;

use crate::api::Manifest;
use crate::model::{Admission, ExposerPlan};

/// The name of the backend Service's port.
pub const PORT: &str = "http";

/// Which requests an exposer takes, and where it sends them.
pub struct Routing<'a> {
    pub host: &'a str,
    pub path: &'a str,
    pub service: &'a str,
    pub admission: Admission,
}

pub trait ExposerAdapter: Sync {
    fn read<'a>(&self, manifest: &'a Manifest) -> Routing<'a>;

    fn spec(&self, plan: &ExposerPlan) -> Value;

    /// Annotations that every exposer of this kind gets, unless the user sets the same keys.
    fn default_annotations(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }
}

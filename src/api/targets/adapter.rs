//! All that the rest of the program needs to know about one kind of target.

use arcstr::ArcStr;
use serde_json::{Value, json};

use crate::api::pem::KeyPairPem;
use crate::api::{Decoder, Manifest, Resource};
use crate::model::{Diagnostic, HostRouting, Status, Target, TargetKind, Time};

/// What an object's TLS fields should hold.
pub enum TlsSource<'a> {
    Inline(&'a KeyPairPem),
    /// The name of a Secret.
    External(&'a str),
    /// What [`TargetAdapter::tls`] returned earlier.
    Earlier(&'a Value),
}

/// Makes a merge patch from the object as it is, its new status and the time.
pub type StatusPatch = fn(&Manifest, Option<&Status>, Time) -> Value;

/// The default methods suit a kind whose certificate goes to a Secret that the user has named.
pub trait TargetAdapter: Sync {
    fn resource(&self) -> Resource;

    /// The kind's name in `oc` commands.
    fn command_name(&self) -> &'static str;

    /// Decodes the object.
    /// None if it asks for no certificate, relies on no Secret, and needs no warning or status removed.
    fn read(&self, decoder: &Decoder, manifest: &Manifest) -> Option<Target>;

    /// The hosts as the user wrote them, whether or not the object is managed.
    fn hosts<'a>(&self, manifest: &'a Manifest) -> Vec<&'a str>;

    /// Warnings about settings that work in a live object, but do harm in a file that is applied repeatedly.
    fn warnings_for_file(&self, _manifest: &Manifest) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// The routing of each of `hosts` that the object has, whether or not the object is managed.
    fn routings(&self, _decoder: &Decoder, _manifest: &Manifest, _hosts: &[String]) -> Vec<HostRouting> {
        Vec::new()
    }

    /// How to patch the status subresource, if the kind has one for us. Other kinds keep our status in an annotation.
    fn own_status(&self) -> Option<StatusPatch> {
        None
    }

    /// For one of the cluster's own objects, a merge patch that points it at these Secrets.
    fn switch_patch(&self, _decoder: &Decoder, _manifest: &Manifest, _secrets: &[ArcStr]) -> Value {
        json!({})
    }

    /// The target that another controller generated this object from.
    fn generated_from<'a>(&self, _manifest: &'a Manifest) -> Option<(TargetKind, &'a str)> {
        None
    }

    /// The certificate and key that the object holds itself.
    fn key_pair(&self, _manifest: &Manifest) -> Option<KeyPairPem> {
        None
    }

    /// Like [`Self::key_pair`], but as the user wrote them, whether or not they parse.
    fn raw_pair(&self, _manifest: &Manifest) -> Option<KeyPairPem> {
        None
    }

    /// The TLS fields that we may write, or null if the object has no TLS section.
    fn tls(&self, _manifest: &Manifest) -> Value {
        Value::Null
    }

    /// A merge patch that sets those fields. `had` is what [`Self::tls`] returns now.
    fn tls_patch(&self, _had: &Value, _source: TlsSource<'_>) -> Value {
        json!({})
    }
}

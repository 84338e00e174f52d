//! Reads a target together with the hosts that a fault leaves out of its certificates.

use std::sync::Arc;

use super::inventory::{self, TlsPlace};
use super::targets::{adapter, asks};
use super::{Decoder, Manifest};
use crate::model::{Delivery, Names, Target, TargetKind, Want};

/// The object as a target. If a fault keeps some of its hosts from a certificate, it still has those in `left_out`, so
/// that they stay in the metrics and their expiry is announced.
pub fn read_target(decoder: &Decoder, kind: TargetKind, manifest: &Manifest) -> Option<Target> {
    let mut target = adapter(kind).read(decoder, manifest)?;
    let asks =
        target.managed || (manifest.annotation(&decoder.annotation).is_some() && asks(decoder, manifest) != Ok(false));
    // The API server's other entries are for other names, which nobody has asked us for.
    let has_all = kind == TargetKind::APIServer && !target.wants.is_empty();
    if !asks || has_all || (target.fault.is_none() && target.warnings.is_empty()) {
        return Some(target);
    }
    let mut left_out = Vec::new();
    for used in inventory::uses(kind, manifest) {
        let is_skipped = |host: &String| {
            target.managed && kind == TargetKind::Gateway && target.relies_on.iter().any(|(_, hosts)| hosts.has(host))
        };
        let is_wanted = |host: &String| is_skipped(host) || target.wants.iter().any(|want| want.names.cover_name(host));
        let names = Names::new(used.hosts.iter().filter(|host| !is_wanted(host)).cloned());
        let (secret, delivery) = match used.source {
            // What a Secret in another namespace holds is not the target's to know.
            TlsPlace::Secret(key) => (
                Some(key).filter(|key| key.namespace == target.key.namespace || kind != TargetKind::Gateway),
                Delivery::SharedSecret,
            ),
            TlsPlace::Inline(held) => {
                let mut certificate = held.leaf.map(|leaf| leaf.certificate).filter(|_| held.key_matches);
                certificate.iter_mut().for_each(|it| _ = it.drop_excess_names(&names));
                target.tls.certificate = target.tls.certificate.take().or(certificate.map(Arc::new));
                (None, Delivery::Inline)
            }
            TlsPlace::RouterDefault | TlsPlace::Pod => (None, Delivery::SharedSecret),
        };
        left_out.extend((!names.is_empty()).then_some(Want { names, secret, delivery }));
    }
    if !left_out.is_empty() {
        target.extras.get_or_insert_default().left_out = left_out;
    }
    Some(target)
}

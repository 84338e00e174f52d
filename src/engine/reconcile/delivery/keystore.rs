//! Keeping a keystore in step with its password. Nothing watches the password's Secret, so it is read now and then.

use std::collections::BTreeMap;

use crate::engine::runtime::{Context, Operation};
use crate::model::{ClusterEffect, Duration, KeystoreCheck, ObjectKey, SecretOptions, Time, TlsSecret, minutes};

const INTERVAL: Duration = minutes(1);

#[derive(PartialEq)]
pub struct CheckedKeystore {
    /// The version of the TLS Secret that was checked.
    pub version: u64,
    pub at: Time,
    pub found: KeystoreCheck,
}

/// Starts a check if one is due, and returns the last result. None if there is no keystore, or no result yet.
pub fn check(
    ctx: &mut Context<'_>,
    checked: &mut BTreeMap<ObjectKey, CheckedKeystore>,
    (key, secret): (&ObjectKey, &TlsSecret),
    options: &SecretOptions,
) -> Option<KeystoreCheck> {
    if options.keystore_password_secret.is_none() {
        checked.remove(key);
        return None;
    }
    let last = checked.get(key);
    let current = last.filter(|last| last.version == secret.preconditions.version);
    if current.is_none_or(|last| ctx.due_or_requeue(last.at + INTERVAL)) {
        let (preconditions, options) = (secret.preconditions.clone(), Box::new(options.clone()));
        let last = current.map(|last| Box::new(last.found.clone()));
        let effect = ClusterEffect::CheckKeystore { key: key.clone(), preconditions, options, last };
        ctx.start_on_cluster(Operation::CheckKeystore(key.name.to_string()), effect);
    }
    // A warning stays until the next result, so that the status does not flicker with each write of the Secret.
    last.map(|last| KeystoreCheck { is_outdated: current.is_some() && last.found.is_outdated, ..last.found.clone() })
}

//! The annotations `paused` and `renew-window`, on a target, a Namespace or an issuer.

use super::annotations::{PAUSED, RENEW_WINDOW, parsed};
use super::manifest::Manifest;
use crate::model::{PauseEnd, Schedule};

/// Reads both annotations. An unreadable `paused` counts as paused, since its author wanted nothing to change.
/// An unreadable `renew-window` is ignored, so that it cannot let a certificate expire.
pub fn read(manifest: &Manifest) -> Schedule {
    let fix = "It counts as paused. Set it to \"true\", \"false\" or a time such as 2030-01-31T12:00:00Z";
    let pause = parsed(manifest, PAUSED, fix, |typed| match typed.to_lowercase().as_str() {
        "true" => Some(Some(PauseEnd::Never)),
        "false" => Some(None),
        _ => typed.parse().ok().map(|time| Some(PauseEnd::At(time))),
    });
    let fix = "It is ignored. Give days and hours in UTC, such as Sat,Sun 02:00-05:00";
    let window = parsed(manifest, RENEW_WINDOW, fix, |typed| typed.parse().ok());
    Schedule {
        faults: [pause.as_ref().err(), window.as_ref().err()].into_iter().flatten().cloned().collect(),
        pause: pause.map_or(Some(PauseEnd::Never), Option::flatten),
        window: window.unwrap_or_default(),
    }
}

//! The status annotation as YAML.

use serde_json::Value;

use super::annotations::STATUS;
use super::pool::shared;
use super::{Manifest, precondition_fields, yaml};
use crate::model::text::{bounded, printable};
use crate::model::{MAX_SERVED_ROWS, Preconditions, Status, StatusHint, is_dns_label};

/// None if there is none, or it cannot be read.
pub fn read(manifest: &Manifest) -> Option<Status> {
    // An AcmeCertificate has a status of its own.
    let written = manifest.status["report"].as_str().or(manifest.annotation(STATUS))?;
    let mut status = yaml::parse::<Status>(written).ok().or_else(|| {
        // A later release may have words that this one lacks. Whose it is still matters.
        let loose: Value = yaml::parse(written).ok()?;
        let mut status = Status { install: loose["install"].as_str().map(Into::into), ..Status::default() };
        status.provisioning_status.order_uri = loose["provisioningStatus"]["orderURI"].as_str().map(Into::into);
        Some(status)
    })?;
    status.install.take_if(|install| !is_dns_label(install));
    status.install = status.install.as_deref().map(shared);
    let is_url =
        |url: &str| url.starts_with("http") && url.len() <= 2048 && url.bytes().all(|byte| byte.is_ascii_graphic());
    status.provisioning_status.order_uri.take_if(|url| !is_url(url));
    status.served.truncate(MAX_SERVED_ROWS);
    for row in &mut status.served {
        (row.host, row.endpoint, row.presents) =
            (bounded(&row.host), printable(&row.endpoint, 80), bounded(&row.presents));
    }
    status.serial.take_if(|serial| serial.len() > 128);
    Some(status)
}

pub fn hint(manifest: &Manifest) -> StatusHint {
    let hint = read(manifest).map(|status| status.hint()).unwrap_or_default();
    // The record has the same URL.
    StatusHint { order_url: hint.order_url.as_deref().map(shared), ..hint }
}

pub fn write(status: &Status) -> String {
    serde_yaml::to_string(status).unwrap_or_default()
}

/// Adds the status and the preconditions to a merge patch for a target. With no status, it removes ours.
pub fn add_to_patch(patch: &mut Value, preconditions: &Preconditions, status: Option<&Status>) {
    let annotations = patch["metadata"]["annotations"].take();
    patch["metadata"] = precondition_fields(preconditions);
    patch["metadata"]["annotations"] = annotations;
    patch["metadata"]["annotations"][STATUS] = status.map(write).into();
}

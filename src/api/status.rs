//! The status annotation as YAML.

use serde_json::Value;

use super::annotations::STATUS;
use super::pool::shared;
use super::{Manifest, precondition_fields, yaml};
use crate::model::text::{bounded, printable};
use crate::model::{MAX_SERVED_ROWS, Preconditions, Status, StatusChange, StatusHint, is_dns_label};

/// The most YAML nodes that the controller parses in a status, since it does so on every change and a tenant can write
/// anything there. Our own statuses fit: see [`crate::model::MAX_NAMES_IN_STATUS`].
const MAX_NODES: usize = 4000;

/// Our status on the object. None if there is none, or it cannot be read.
pub fn read(manifest: &Manifest) -> Option<Status> {
    yaml::parse(text_of(manifest)?).ok().map(tidy)
}

/// Like [`read`], but limited to `MAX_NODES`. The controller overwrites a status that it cannot read.
pub fn read_small(manifest: &Manifest) -> Option<Status> {
    yaml::parse_small(text_of(manifest)?, MAX_NODES).map(tidy)
}

/// The status text: `status.report` in an AcmeCertificate, and our annotation in other kinds.
fn text_of(manifest: &Manifest) -> Option<&str> {
    manifest.status["report"].as_str().or(manifest.annotation(STATUS))
}

fn tidy(mut status: Status) -> Status {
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
    status
}

pub fn hint(manifest: &Manifest) -> StatusHint {
    let hint = read_small(manifest).map(|status| status.hint()).unwrap_or_default();
    // Pool the order URL, since the record holds the same one.
    StatusHint { order_url: hint.order_url.as_deref().map(shared), ..hint }
}

pub fn write(status: &Status) -> String {
    serde_yaml::to_string(status).unwrap_or_default()
}

/// Adds the status and the preconditions to a merge patch for a target. With no status, it removes ours.
pub fn add_to_patch(patch: &mut Value, preconditions: &Preconditions, status: &StatusChange) {
    let annotations = patch["metadata"]["annotations"].take();
    patch["metadata"] = precondition_fields(preconditions);
    if !annotations.is_null() {
        patch["metadata"]["annotations"] = annotations;
    }
    if *status != StatusChange::Keep {
        patch["metadata"]["annotations"][STATUS] = status.new_status().map(write).into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        CertificateMeta, EndpointResult, EndpointStatus, MAX_NAMES_IN_STATUS, NameStatus, Reason, State,
    };

    fn with_status(text: String) -> Manifest {
        let mut manifest = Manifest::default();
        manifest.metadata.annotations.insert(STATUS.to_owned(), text);
        manifest
    }

    #[test]
    fn the_largest_status_that_we_write_fits_the_budget_and_only_commands_read_a_larger_one() {
        let texts = |count| vec!["text".to_owned(); count];
        let name =
            NameStatus { name: "a".into(), state: State::Waiting, reason: Some(Reason::Conflict), message: "b".into() };
        let row = EndpointStatus {
            host: "a".into(),
            endpoint: "b".into(),
            result: EndpointResult::NotServed,
            presents: "c".into(),
        };
        let mut status = Status {
            names: vec![name.clone(); MAX_NAMES_IN_STATUS],
            served: vec![row; MAX_SERVED_ROWS],
            warnings: texts(200).into_iter().map(Into::into).collect(),
            serials: texts(64),
            revoking: texts(256),
            certificate_meta: Some(CertificateMeta { domains: texts(500), ..CertificateMeta::default() }),
            ..Status::default()
        };
        assert_eq!(read_small(&with_status(write(&status))), Some(status.clone()));

        status.names = vec![name; 900];
        let larger = with_status(write(&status));
        assert_eq!((read_small(&larger), read(&larger)), (None, Some(status)));
    }

    #[test]
    fn a_later_releases_words_do_not_hide_whose_status_it_is() {
        let later =
            "{state: Dreaming, reason: Moonlight, install: acme, names: [{name: a, state: Dreaming, reason: Tide}]}";
        assert_eq!(hint(&with_status(later.to_owned())).install.as_deref(), Some("acme"));
    }
}

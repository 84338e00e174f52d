//! `--serial` and `--serials-from`: finding the objects and the records that have these certificates.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use kube::api::ListParams;

use super::action::Action;
use super::client::{self, Subject};
use super::job::{Addressee, Job};
use super::output::{safe, say};
use super::{check, flags};
use crate::api::{Manifest, Resource, offline, record};
use crate::io::cluster::Cluster;
use crate::model::normal_serial;
use crate::model::text::{quoted, trimmed};

const NARROWING: [&str; 3] = ["all", "selector", "issuer"];

#[derive(Args)]
pub struct Serials {
    /// The certificates with these serial numbers, in any namespace that you may see
    #[arg(long, value_name = "SERIAL", num_args = 1.., value_delimiter = ',', value_parser = serial, conflicts_with_all = NARROWING)]
    serial: Vec<String>,
    /// The same from a file, with one on each line; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = NARROWING)]
    serials_from: Option<PathBuf>,
    /// Where an admin's --serial finds the certificates of deleted objects [default: where the controller's Deployment is]
    #[arg(long, value_name = "NAME", value_parser = flags::namespace)]
    controller_namespace: Option<String>,
}

fn serial(typed: &str) -> Result<String, String> {
    normal_serial(typed).ok_or_else(|| format!("{} is no serial number; give it in hexadecimal", quoted(typed)))
}

fn parse(text: &str) -> Result<Vec<String>, String> {
    let lines = (1..).zip(text.lines().map(trimmed)).filter(|(_, line)| !line.starts_with('#'));
    let words =
        lines.flat_map(|(number, line)| line.split(',').map(move |word| (number, word.trim().trim_matches('"'))));
    let words = words.filter(|(_, word)| !word.is_empty());
    words.map(|(number, word)| serial(word).map_err(|why| format!("line {number}: {why}"))).collect()
}

impl Serials {
    /// None if neither flag was given.
    pub fn read(&self) -> anyhow::Result<Option<BTreeSet<String>>> {
        let mut serials = BTreeSet::from_iter(self.serial.iter().cloned());
        if let Some(path) = &self.serials_from {
            let cannot = |why| anyhow!("{} cannot be read: {why}", path.display());
            let bytes = check::read(path).map_err(cannot)?;
            ensure!(bytes.len() <= offline::MAX_FILE, "{} is larger than 16 MiB; split it", path.display());
            serials.extend(offline::decode(&bytes).and_then(|text| parse(&text)).map_err(cannot)?);
            ensure!(!serials.is_empty(), "{} lists no serial number", path.display());
        }
        Ok(Some(serials).filter(|serials| !serials.is_empty()))
    }

    /// Takes what it finds out of `wanted`. An object is asked where there is one, since a tenant may do that too.
    /// `namespace` is empty for all.
    pub async fn find(
        &self,
        cluster: &Cluster,
        (namespace, subjects): (&str, Vec<Subject>),
        action: Action,
        wanted: &mut BTreeSet<String>,
    ) -> anyhow::Result<Vec<Job>> {
        let (mut jobs, mut found) = (Vec::new(), BTreeSet::new());
        let needs_nothing = |serial: &str, why: &str| say(&safe(&format!("Serial {serial} {why}.")));
        for subject in subjects.into_iter().filter(|subject| !subject.is_covered_by_default()) {
            let Some(status) = &subject.status else { continue };
            let mut own: Vec<_> = status.all_serials().iter().filter(|it| wanted.contains(*it)).cloned().collect();
            let earlier = status.replaced.iter().chain(&status.revoking).chain(&status.revoked);
            for serial in earlier.filter(|it| wanted.contains(*it) && !status.all_serials().contains(it)) {
                match action {
                    _ if !found.insert(serial.clone()) => {}
                    Action::Renew => needs_nothing(serial, "has been replaced already")?,
                    _ if status.revoked.contains(serial) => needs_nothing(serial, "has been revoked already")?,
                    Action::Revoke { .. } => own.push(serial.clone()),
                }
            }
            if !own.is_empty() {
                found.extend(own.iter().cloned());
                jobs.push(Job { ask: action.ask(&subject, Some(own))?, to: Addressee::Object(subject.into()) });
            }
        }
        wanted.retain(|serial| !found.contains(serial));
        for secret in self.records(cluster, wanted).await? {
            let Ok(record) = record::read(&secret).content else { continue };
            let is_known = |it: &String| {
                (namespace.is_empty() || *record.namespace == *namespace)
                    && (record.can_revoke(it) || record.revocation_of(it).is_some())
            };
            let mut own = Vec::new();
            for serial in wanted.extract_if(.., is_known) {
                match action {
                    Action::Renew => needs_nothing(&serial, "is no longer in use")?,
                    _ if record.revoked.contains(&serial) => needs_nothing(&serial, "has been revoked already")?,
                    Action::Revoke { .. } => own.push(serial),
                }
            }
            if !own.is_empty() {
                jobs.push(Job { ask: action.revocation(own), to: Addressee::Record(secret.into(), record.key()) });
            }
        }
        Ok(jobs)
    }

    /// The records, without their keys. None for a user who may not read them.
    async fn records(&self, cluster: &Cluster, wanted: &BTreeSet<String>) -> anyhow::Result<Vec<Manifest>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let install = client::find_install(cluster, self.controller_namespace.as_deref(), None).await;
        let Some(install) = install else { return Ok(Vec::new()) };
        let labelled = ListParams::default().labels(record::SELECTOR);
        let bare = |secret: Manifest| Some(Manifest { metadata: secret.metadata, ..Manifest::default() });
        match cluster.at(Resource::SECRET, &install).list_with(&labelled, bare).await {
            Err(error) if error.is_forbidden() => Ok(Vec::new()),
            records => records.context("cannot list the records"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_serial_numbers_reads_as_tools_and_editors_write_it() {
        for typed in ["3af1\nb2\n", "\u{feff}03:AF:1\r\n\r\n  0xB2 ", "# affected\nserial=3AF1\n\"b2\"", "3af1, b2,"] {
            assert_eq!(parse(typed).unwrap(), ["3af1", "b2"], "{typed:?}");
        }
        assert!(parse("3af1\nshop.example.com").unwrap_err().starts_with("line 2: \"shop.example.com\" is no serial"));
    }
}

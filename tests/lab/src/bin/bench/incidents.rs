//! The bad day at scale: many leaked keys, and a backup and restore of many records.

use std::collections::BTreeSet;

use http::Method;
use lab::cluster::path;
use lab::{Json, Lab, Step, User, secs};
use serde_json::{Value, json};

use crate::burst::{add_namespaces, burst};
use crate::measure::{install, poll, ratio, row, timed, write_all};
use crate::population::{Form, Population};
use crate::shares::Shares;

const LEAKED: usize = 1000;
const RECORDS: usize = 10_000;

/// Runs a command as the cluster's admin, with no limit on its time.
fn run(lab: &Lab, arguments: &str) {
    let (process, output) = lab.cli().user(User::ClusterAdmin).words(arguments).start();
    poll(secs(900), arguments, || !process.is_running());
    assert!(
        process.exit_status().is_some_and(|it| it.success()),
        "{}",
        std::fs::read_to_string(output).expect("its output")
    );
}

pub fn leaked_keys(lab: &Lab) {
    let namespaces = add_namespaces(lab);
    install(lab, 2);
    let (issuing, _) = burst(lab, &namespaces, 0..LEAKED);
    std::thread::sleep(secs(15));
    let to_issue = lab.api.writes().len();
    let (revoking, shares) = Shares::timed(|| run(lab, "revoke -A --reason keyCompromise --yes"));
    let serials: BTreeSet<_> = lab.ca.blocked().into_iter().map(|it| it.serial).collect();
    assert_eq!((serials.len(), lab.ca.accepted(Step::Finalize).len()), (LEAKED, 2 * LEAKED));
    let measured = format!("{revoking:.1?}; their first issuance {issuing:.1?}: {:.2}×", ratio(revoking, issuing));
    row("1,000 leaked keys, revoked and replaced", measured, "at most 1.5×");
    let writes = lab.api.writes().len() - to_issue;
    row(
        "the controller's writes, and processor seconds, in that",
        format!("{writes}, against {to_issue} to issue; {shares}"),
        "",
    );
}

pub fn backup_and_restore(lab: &Lab) {
    let population = Population::new(lab, Form::Inline);
    let controller = install(lab, 1);
    population.grow(&controller, 0..RECORDS);
    controller.stop();
    let mut records = Vec::new();
    let listing = timed(|| records = controller.records());
    let backing_up = timed(|| run(lab, &format!("backup all.json -n {}", lab.home)));
    let measured = format!("{backing_up:.1?}; a bare list {listing:.1?}: {:.2}×", ratio(backing_up, listing));
    row("`backup` of 10,000 records", measured, "at most 2×");

    let (bare, restored) = (lab.namespace("bare"), lab.namespace("restored"));
    let create = |record: &Value| {
        let metadata = json!({"name": record.name(), "labels": record["metadata"]["labels"], "annotations": record["metadata"]["annotations"]});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": record["data"]});
        vec![(Method::POST, path("secrets", &bare, ""), Some(secret))]
    };
    let writing = timed(|| assert_eq!(write_all(&lab.kube, records.iter().map(create)), 0));
    let restoring = timed(|| run(lab, &format!("restore all.json --yes -n {restored}")));
    assert_eq!(lab.kube.list("secrets", &restored, "acme.openshift.io/record=true").len(), RECORDS);
    let measured = format!("{restoring:.1?}; bare writes {writing:.1?}: {:.2}×", ratio(restoring, writing));
    row("`restore` of 10,000 records", measured, "at most 2×");
}

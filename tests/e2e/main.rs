//! End-to-end tests: the real binary, installed from `deploy/`, in the lab of `tests/lab`.
//!
//! Each file is one topic and lists its tests in `tests()`. A new file is named twice below.

#[macro_use]
mod harness;

mod beside_cert_manager;
mod ca_suite;
mod checking;
mod cluster_certificates;
mod commands;
mod delivery;
mod diagnoses;
mod dns01;
mod dns_contract;
mod dns_limits;
mod dns_providers;
mod doctor;
mod endurance;
mod existing;
mod expiry;
mod exposers;
mod gateways;
mod half_down;
mod incidents;
mod ingresses;
mod issuance;
mod issuer_choice;
mod issuer_crds;
mod kill_points;
mod leadership;
mod lists;
mod lost_records;
mod migration;
mod monitoring;
mod more_names;
mod never_worse;
mod noisy_neighbour;
mod other_cas;
mod outages;
mod packaging;
mod plain_kubernetes;
mod plan;
mod predecessor;
mod rate_limits;
mod recipes;
mod renewal;
mod responder_pods;
mod route_kinds;
mod secrecy;
mod self_check;
mod served;
mod size_limits;
mod stand_ins;
mod switching;
mod teams;
mod tenants;
mod two_installs;
mod unkind_cluster;
mod upgrade;
mod webhooks;

fn main() -> std::process::ExitCode {
    let topics = [
        beside_cert_manager::tests,
        ca_suite::tests,
        checking::tests,
        cluster_certificates::tests,
        commands::tests,
        delivery::tests,
        diagnoses::tests,
        dns01::tests,
        dns_contract::tests,
        dns_limits::tests,
        dns_providers::tests,
        doctor::tests,
        existing::tests,
        expiry::tests,
        exposers::tests,
        gateways::tests,
        half_down::tests,
        incidents::tests,
        ingresses::tests,
        issuance::tests,
        issuer_choice::tests,
        issuer_crds::tests,
        kill_points::tests,
        leadership::tests,
        lists::tests,
        lost_records::tests,
        migration::tests,
        monitoring::tests,
        more_names::tests,
        never_worse::tests,
        noisy_neighbour::tests,
        other_cas::tests,
        outages::tests,
        packaging::tests,
        plain_kubernetes::tests,
        plan::tests,
        rate_limits::tests,
        recipes::tests,
        renewal::tests,
        responder_pods::tests,
        route_kinds::tests,
        secrecy::tests,
        self_check::tests,
        served::tests,
        size_limits::tests,
        stand_ins::tests,
        switching::tests,
        teams::tests,
        tenants::tests,
        two_installs::tests,
        unkind_cluster::tests,
        upgrade::tests,
        webhooks::tests,
    ];
    harness::run(topics.iter().flat_map(|tests| tests()).collect())
}

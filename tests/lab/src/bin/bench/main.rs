//! `make bench`: the release binary in the lab, beside the least that the same work could take.

mod burst;
mod cryptography;
mod first_start;
mod floor;
mod grants;
mod large;
mod measure;
mod neighbour;
mod own_ca;
mod plot;
mod population;
mod scale;
mod shares;
mod single;
mod webhooks;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use lab::{Cluster, Lab};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let product: PathBuf = arguments.next().context("usage: bench PATH-TO-ROUTE-ACME [PART]…")?.into();
    let chosen: Vec<String> = arguments.collect();
    // On a shared machine one round can take twice as long as the next.
    let parts = [
        ("single", single::run as fn(&Lab), 5),
        ("burst", burst::run, 9),
        ("boulder", burst::at_boulder, 1),
        ("neighbour", neighbour::run, 1),
        ("scale", scale::run, 1),
        ("first-start", first_start::inline, 1),
        ("passthrough", first_start::passthrough, 1),
        ("large-routes", large::start_among_large_routes, 1),
        ("many-names", large::many_names, 1),
        ("many-certificates", large::many_certificates, 1),
        ("large-metadata", large::large_metadata, 1),
        ("slow-to-read", large::slow_to_read, 1),
        ("small-parts", large::many_small_parts, 1),
        ("shared-names", large::shared_names, 1),
        ("shared-secrets", large::shared_secrets, 1),
        ("grants", grants::run, 1),
        ("certificate-keys", cryptography::certificate_keys, 1),
        ("account-keys", cryptography::account_keys, 1),
        ("keystores", cryptography::keystores, 1),
        ("own-ca", own_ca::run, 1),
        ("webhooks", webhooks::run, 1),
    ];
    let names = parts.map(|(name, ..)| name);
    ensure!(chosen.iter().all(|word| names.contains(&word.as_str())), "the parts are {}", names.join(", "));
    println!("| work | measured | goal |\n|---|---|---|");
    for (name, run, rounds) in
        parts.iter().filter(|(name, ..)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        // A lab that shares its cluster has a router that serves only the lab's own namespaces. But it may not add CRDs.
        let lab = || {
            if *name == "grants" { Lab::alone(&product) } else { Lab::sharing(&Arc::new(Cluster::start()), &product) }
        };
        (0..*rounds).for_each(|_| run(&lab()));
    }
    Ok(())
}

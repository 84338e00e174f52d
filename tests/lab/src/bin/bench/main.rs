//! `make bench`: the release binary in the lab, beside the least that the same work could take.

mod burst;
mod cryptography;
mod first_start;
mod floor;
mod grants;
mod large;
mod measure;
mod mixture;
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
        ("single", single::run as fn(&Lab), 5, own_namespaces as fn(PathBuf) -> Lab),
        ("burst", burst::run, 9, own_namespaces),
        ("boulder", burst::at_boulder, 1, own_namespaces),
        ("neighbour", neighbour::run, 1, own_namespaces),
        ("scale", scale::run, 1, own_namespaces),
        ("first-start", first_start::inline, 1, own_namespaces),
        ("passthrough", first_start::passthrough, 1, own_namespaces),
        ("large-routes", large::start_among_large_routes, 1, own_namespaces),
        ("many-names", large::many_names, 1, own_namespaces),
        ("many-certificates", large::many_certificates, 1, own_namespaces),
        ("large-metadata", large::large_metadata, 1, own_namespaces),
        ("slow-to-read", large::slow_to_read, 1, own_namespaces),
        ("small-parts", large::many_small_parts, 1, own_namespaces),
        ("shared-names", large::shared_names, 1, own_namespaces),
        ("shared-secrets", large::shared_secrets, 1, own_namespaces),
        ("grants", grants::run, 1, |product| Lab::alone(&product)),
        ("certificate-keys", cryptography::certificate_keys, 1, own_namespaces),
        ("account-keys", cryptography::account_keys, 1, own_namespaces),
        ("keystores", cryptography::keystores, 1, own_namespaces),
        ("own-ca", own_ca::run, 1, own_namespaces),
        ("mixture", mixture::run, 1, own_namespaces),
        ("webhooks", webhooks::run, 1, own_namespaces),
    ];
    let names = parts.map(|(name, ..)| name);
    ensure!(chosen.iter().all(|word| names.contains(&word.as_str())), "the parts are {}", names.join(", "));
    println!("| work | measured | goal |\n|---|---|---|");
    for (_, run, rounds, lab) in
        parts.iter().filter(|(name, ..)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        (0..*rounds).for_each(|_| run(&lab(product.clone())));
    }
    Ok(())
}

/// A lab whose router serves only its own namespaces. Unlike one that is alone, it may not add CRDs.
fn own_namespaces(product: PathBuf) -> Lab {
    Lab::sharing(&Arc::new(Cluster::start()), &product)
}

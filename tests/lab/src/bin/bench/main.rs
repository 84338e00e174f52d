//! `make bench`: the release binary in the lab, beside the least that the same work could take.

mod burst;
mod floor;
mod measure;
mod neighbour;
mod plot;
mod population;
mod scale;
mod shares;
mod single;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use lab::{Cluster, Lab};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let product: PathBuf =
        arguments.next().context("usage: bench PATH-TO-ROUTE-ACME [single|burst|neighbour|scale]…")?.into();
    let chosen: Vec<String> = arguments.collect();
    // On a shared machine one burst can differ from the next by a fifth.
    let parts = [
        ("single", single::run as fn(&Lab), 1),
        ("burst", burst::run, 3),
        ("neighbour", neighbour::run, 1),
        ("scale", scale::run, 1),
    ];
    println!("| work | measured | goal |\n|---|---|---|");
    for (_, run, rounds) in
        parts.iter().filter(|(name, ..)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        // A lab that shares its cluster has a router that serves only the lab's own namespaces.
        (0..*rounds).for_each(|_| run(&Lab::sharing(&Arc::new(Cluster::start()), &product)));
    }
    Ok(())
}

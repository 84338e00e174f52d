//! `make bench`: the release binary in the lab, beside a bare ACME client and the binary in `BASELINE`.

mod burst;
mod first_start;
mod floor;
mod incidents;
mod large;
mod measure;
mod migration;
mod neighbour;
mod plot;
mod population;
mod scale;
mod shares;
mod single;
mod webhooks;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use lab::{Cluster, Lab};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let product: PathBuf = arguments.next().context("usage: bench PATH-TO-ROUTE-ACME [PART]…")?.into();
    let chosen: Vec<String> = arguments.collect();
    let baseline = std::env::var_os("BASELINE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let once = |run: fn(&Lab)| run(&lab(&product));
    // On a shared machine one round can take twice as long as the next.
    let parts: [(&str, &dyn Fn()); _] = [
        ("single", &|| (0..3).for_each(|_| once(single::run))),
        ("burst", &|| burst::compare(|| lab(&product), || baseline.as_deref().map(lab))),
        ("boulder", &|| once(burst::at_boulder)),
        ("neighbour", &|| once(neighbour::run)),
        ("scale", &|| once(scale::run)),
        ("first-start", &|| once(first_start::inline)),
        ("migration", &|| migration::run(&Lab::alone(&product))),
        ("passthrough", &|| once(first_start::passthrough)),
        ("many-names", &|| once(large::many_names)),
        ("large-metadata", &|| once(large::large_metadata)),
        ("slow-to-read", &|| once(large::slow_to_read)),
        ("leaked-keys", &|| once(incidents::leaked_keys)),
        ("backup", &|| once(incidents::backup_and_restore)),
        ("webhooks", &|| once(webhooks::run)),
    ];
    let names = parts.map(|(name, ..)| name);
    ensure!(chosen.iter().all(|word| names.contains(&word.as_str())), "the parts are {}", names.join(", "));
    println!("| work | measured | goal |\n|---|---|---|");
    for (_, run) in parts.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name)) {
        run();
    }
    Ok(())
}

/// A lab whose router serves only its own namespaces. Unlike one that is alone, it may not add CRDs.
fn lab(product: &Path) -> Lab {
    Lab::sharing(&Arc::new(Cluster::start()), product)
}

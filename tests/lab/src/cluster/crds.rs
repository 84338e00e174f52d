//! The APIs that a plain API server lacks: the lab's small schemas, or the upstream ones in `LAB_CRDS`.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::base::process::repository;

/// Each CRD's file under `LAB_CRDS`, and the schema that stands in for it.
const CRDS: &[(&str, &str)] = &[("openshift/routes.crd.yaml", include_str!("../../fixtures/routes.crd.yaml"))];

/// The YAML of each CRD.
pub(super) fn load() -> Vec<String> {
    let folder = env::var_os("LAB_CRDS").filter(|folder| !folder.is_empty());
    read(folder.as_deref().map(Path::new)).unwrap_or_else(|error| panic!("{error:#}"))
}

fn read(upstream: Option<&Path>) -> Result<Vec<String>> {
    let read_one = |(file, own): &(&str, &str)| {
        let Some(folder) = upstream else { return Ok((*own).to_owned()) };
        // Cargo runs each package's tests in its own folder, so a relative path starts at the checkout's root.
        let path = repository().join(folder).join(file);
        fs::read_to_string(&path).with_context(|| {
            format!("LAB_CRDS must name a folder that holds {file}, or be unset; cannot read {}", path.display())
        })
    };
    CRDS.iter().map(read_one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::process::Scratch;

    #[test]
    fn a_folder_replaces_the_labs_own_schemas() {
        let folder = Scratch::new("crds");
        for (file, _) in CRDS {
            folder.write(file, "upstream");
        }
        assert_eq!(read(Some(folder.path())).unwrap(), vec!["upstream"; CRDS.len()]);
    }

    #[test]
    fn a_missing_file_is_named_from_the_root_of_the_checkout() {
        let error = read(Some(Path::new("nowhere"))).unwrap_err().to_string();
        let path = repository().join("nowhere/openshift/routes.crd.yaml");
        crate::assert_says(&error, &["LAB_CRDS", &path.display().to_string()]);
    }
}

//! `check`: issuers and annotated Routes, read offline as the controller would read them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;

use super::output::{self, safe, say};
use crate::api::offline::{self, MAX_FILE};

/// Validate issuers, AcmeCertificates and annotated objects, offline. Exits with 1 on a fault
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme check issuer.yaml route.json\n  kustomize build overlay | route-acme check -"
)]
pub struct Check {
    /// YAML or JSON; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut sound = true;
        for path in &self.files {
            let file = safe(&path.to_string_lossy());
            let findings = read(path).and_then(|bytes| offline::check(&bytes));
            match &findings {
                Err(why) => say(&format!("{file}: {} {}", output::bad("cannot be read:"), safe(why)))?,
                Ok(findings) if findings.is_empty() => {
                    say(&format!("{file}: holds no issuer, and nothing that asks for a certificate"))?
                }
                Ok(findings) => findings.iter().try_for_each(|finding| print(&file, finding))?,
            }
            sound &= findings.is_ok_and(|findings| findings.iter().all(|finding| finding.problems.is_empty()));
        }
        Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(path).map_err(|error| error.to_string())?)
    };
    let mut bytes = Vec::new();
    source.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

fn print(file: &str, finding: &offline::Finding) -> anyhow::Result<()> {
    let object = safe(&finding.object);
    if finding.problems.is_empty() {
        say(&format!("{file}: {object}: {} ({})", output::good("ok"), safe(&finding.summary)))?;
    }
    for warning in &finding.warnings {
        say(&format!("{file}: {object}: {}: {warning}", output::pending("warning")))?;
    }
    finding.problems.iter().try_for_each(|problem| {
        say(&format!("{file}: {object}: {}: {problem}", output::bad(&problem.reason.to_string())))
    })
}

//! What `doctor` has found, printed as it goes.

use std::net::SocketAddr;
use std::process::ExitCode;

use serde::Serialize;

use crate::cli::output::{self, Format, safe, say};
use crate::io::cluster::ApiError;
use crate::model::Diagnostic;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Level {
    Ok,
    /// Worth knowing, and no fault by itself.
    Warning,
    Fault,
    NotChecked,
}

#[derive(Serialize)]
struct Check {
    check: &'static str,
    result: Level,
    message: String,
    fix: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    looked_from: String,
    nameservers: Vec<SocketAddr>,
    checks: Vec<Check>,
    #[serde(skip)]
    pub prints: bool,
}

impl Report {
    pub fn new(from: &str, nameservers: &[SocketAddr], prints: bool) -> anyhow::Result<Self> {
        if prints {
            let servers: Vec<_> = nameservers.iter().map(ToString::to_string).collect();
            say(&output::wrapped(
                "",
                &format!("Looking from {}, with the name server {}.\n", safe(from), servers.join(", ")),
                0,
            ))?;
        }
        Ok(Self { looked_from: from.to_owned(), nameservers: nameservers.to_vec(), checks: Vec::new(), prints })
    }

    pub fn ok(&mut self, check: &'static str, message: String) -> anyhow::Result<()> {
        self.add(Check { check, result: Level::Ok, message, fix: None })
    }

    pub fn not_checked(&mut self, check: &'static str, why: impl std::fmt::Display) -> anyhow::Result<()> {
        self.add(Check { check, result: Level::NotChecked, message: format!("Not checked: {why}"), fix: None })
    }

    pub fn warning(&mut self, check: &'static str, message: String, fix: &str) -> anyhow::Result<()> {
        self.add(Check { check, result: Level::Warning, message, fix: Some(fix.to_owned()) })
    }

    pub fn fault(&mut self, check: &'static str, message: String, fix: &str) -> anyhow::Result<()> {
        self.add(Check { check, result: Level::Fault, message, fix: Some(fix.to_owned()) })
    }

    pub fn problem(&mut self, check: &'static str, problem: &Diagnostic) -> anyhow::Result<()> {
        self.fault(check, problem.cause.clone(), &problem.fix)
    }

    /// A read that is forbidden is no fault of the installation.
    pub fn unreadable(&mut self, check: &'static str, error: &ApiError) -> anyhow::Result<()> {
        if error.is_forbidden() {
            let why = format!("you may not {} {} in namespace {}.", error.verb, error.resource, error.namespace);
            return self.not_checked(check, why);
        }
        self.fault(check, error.to_string(), "Try again, and check the API server")
    }

    fn add(&mut self, check: Check) -> anyhow::Result<()> {
        const INDENT: usize = 13;
        if self.prints {
            let mark = match check.result {
                Level::Ok => output::good("✓"),
                Level::Warning => output::pending("!"),
                Level::Fault => output::bad("✗"),
                Level::NotChecked => "·".to_owned(),
            };
            say(&output::wrapped(&format!("{mark} {:<11}", check.check), &safe(&check.message), INDENT))?;
            if let Some(fix) = check.fix.as_ref().filter(|fix| !fix.is_empty()) {
                say(&output::wrapped(&format!("{:INDENT$}Fix: ", ""), &safe(fix), INDENT))?;
            }
        }
        self.checks.push(check);
        Ok(())
    }

    /// With `install`, it says how to get the controller's view.
    pub fn finish(self, format: Option<Format>, install: Option<&str>) -> anyhow::Result<ExitCode> {
        let count = |result| self.checks.iter().filter(|check| check.result == result).count();
        match format {
            Some(format) => format.print(&self)?,
            None => {
                say(&format!("\nFaults: {}. Not checked: {}.", count(Level::Fault), count(Level::NotChecked)))?;
                if let Some(install) = install {
                    say(&format!(
                        "For the controller's view of a host, run:\n  oc exec -n {} deploy/openshift-acme -- route-acme doctor HOST",
                        safe(install)
                    ))?;
                }
            }
        }
        Ok(if count(Level::Fault) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

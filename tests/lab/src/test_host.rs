//! A host of a test's own: a network namespace with nothing but loopback.
//!
//! A real ingress controller dials the pods' paper addresses. Only here can that lead nowhere else.

use std::env;
use std::process::Command;

use crate::base::process::{Process, Scratch, command, find_tool, tail};
use crate::base::wait::{secs, within};

const INSIDE: &str = "LAB_TEST_HOST";

pub struct TestHost {
    name: String,
}

impl TestHost {
    /// Whether this process was started by `run_test`.
    pub fn is_inside() -> bool {
        env::var_os(INSIDE).is_some()
    }

    /// The error says why there can be none, which is mostly that it takes root.
    pub fn create() -> Result<Self, String> {
        let name = format!("route-acme-{:08x}", fastrand::u32(..));
        ip(&format!("netns add {name}"))?;
        let host = Self { name };
        ip(&format!("-n {} link set lo up", host.name))?;
        // On loopback, this makes the whole range local.
        ip(&format!("-n {} address add 192.0.2.1/24 dev lo", host.name))?;
        Ok(host)
    }

    /// Runs one test of this same program on the host, and panics with its output if it fails.
    pub fn run_test(&self, name: &str) {
        let scratch = Scratch::new("host");
        let mut test = with_path(command(find_tool("nsenter")));
        test.arg(format!("--net=/run/netns/{}", self.name))
            .arg(env::current_exe().expect("the test program's path"))
            .args(["--exact", name])
            .env(INSIDE, &self.name)
            .envs(env::vars_os().filter(|(key, _)| key == "LAB_KEEP" || key == "TMPDIR" || key == "LAB_CRDS"));
        let log = scratch.path().join("test.log");
        let process = Process::spawn(test, &log);
        let status = within(secs(600), "the test on its own host", || process.exit_status());
        let output = tail(&log, 300);
        assert!(status.success() && output.contains(" 1 passed"), "{output}");
    }
}

impl Drop for TestHost {
    fn drop(&mut self) {
        if let Err(why) = ip(&format!("netns delete {}", self.name)) {
            eprintln!("{why}");
        }
    }
}

fn with_path(mut command: Command) -> Command {
    command.env("PATH", env::var_os("PATH").unwrap_or_default());
    command
}

fn ip(arguments: &str) -> Result<(), String> {
    let failed = |why: &str| format!("`ip {arguments}` failed: {}", why.trim());
    let output = with_path(command("ip")).args(arguments.split(' ')).output();
    let output = output.map_err(|error| failed(&error.to_string()))?;
    output.status.success().then_some(()).ok_or_else(|| failed(&String::from_utf8_lossy(&output.stderr)))
}

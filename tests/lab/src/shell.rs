//! Running `oc`, the product's own commands and other tools, as a user at a terminal would.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::base::process::{Process, command, find_tool};
use crate::base::wait::{PATIENCE, within};
use crate::{Lab, User};

impl Lab {
    /// The product, run by the admin of `lab.shop`. `arguments` is split at spaces.
    #[track_caller]
    pub fn route_acme(&self, arguments: &str) -> Output {
        self.cli().words(arguments).run()
    }

    /// Likewise `oc`, with the product installed as its plugin.
    #[track_caller]
    pub fn oc(&self, arguments: &str) -> Output {
        self.tool("oc").words(arguments).run()
    }

    /// The product, for a run that needs more set-up.
    pub fn cli(&self) -> Shell<'_> {
        self.shell(&self.product)
    }

    pub fn tool(&self, name: &str) -> Shell<'_> {
        self.shell(&find_tool(name))
    }

    /// A kubeconfig file whose namespace is `lab.shop`.
    pub fn kubeconfig(&self, user: User) -> PathBuf {
        let path = self.scratch.path().join(format!("{}.kubeconfig", user.name()));
        if !path.exists() {
            let content = self.cluster.kubeconfig(&self.cluster.origin, &self.cluster.token(user), &self.shop);
            fs::write(&path, content).expect("write a kubeconfig");
        }
        path
    }

    /// A folder for PATH, with `oc`, `route-acme` and `oc-acme` in it.
    pub fn programs(&self) -> PathBuf {
        let folder = self.scratch.path().join("bin");
        if fs::create_dir(&folder).is_ok() {
            for (name, program) in [("oc", &find_tool("oc")), ("route-acme", &self.product), ("oc-acme", &self.product)]
            {
                std::os::unix::fs::symlink(program, folder.join(name)).expect("link a program");
            }
        }
        folder
    }

    fn shell(&self, program: &Path) -> Shell<'_> {
        let mut command = command(program);
        command
            .envs(self.confinement())
            .env("HOME", self.scratch.path())
            .env("PATH", self.programs())
            .current_dir(self.scratch.path());
        Shell { lab: self, command }.user(User::Developer)
    }
}

#[must_use]
pub struct Shell<'lab> {
    lab: &'lab Lab,
    command: Command,
}

impl Shell<'_> {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn words(self, arguments: &str) -> Self {
        arguments.split_whitespace().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn user(self, user: User) -> Self {
        let kubeconfig = self.lab.kubeconfig(user);
        self.env("KUBECONFIG", kubeconfig)
    }

    pub fn stdin(mut self, input: &str) -> Self {
        self.command.stdin(File::open(self.file(input)).expect("open the input"));
        self
    }

    /// Starts it, with both streams going to the file that is returned.
    pub fn start(mut self) -> (Process, PathBuf) {
        let path = self.file("");
        let file = File::create(&path).expect("open a file for output");
        self.command.stdout(file.try_clone().expect("open it twice")).stderr(file);
        (Process::spawn_as_set_up(self.command, &path), path)
    }

    /// Runs it to its end, and panics if that does not come.
    #[track_caller]
    pub fn run(mut self) -> Output {
        let (stdout, stderr) = (self.file(""), self.file(""));
        let open = |path| File::create(path).expect("open a file for output");
        self.command.stdout(open(&stdout)).stderr(open(&stderr));
        let process = Process::spawn_as_set_up(self.command, &stderr);
        let status = within(2 * PATIENCE, "a command to end", || process.exit_status());
        let read = |path| fs::read_to_string(path).expect("read the output");
        Output { code: status.code().unwrap_or(-1), stdout: read(&stdout), stderr: read(&stderr) }
    }

    /// Its exit code when nothing reads its output any more, as after `| head`.
    #[track_caller]
    pub fn run_cut_off(mut self) -> Option<i32> {
        let (_, unread) = std::io::pipe().expect("a pipe");
        let stderr = self.file("");
        self.command.stdout(unread).stderr(File::create(&stderr).expect("open a file for output"));
        let process = Process::spawn_as_set_up(self.command, &stderr);
        within(2 * PATIENCE, "a command to end", || process.exit_status()).code()
    }

    fn file(&self, content: &str) -> PathBuf {
        self.lab.scratch.write(&format!("shell/{:016x}", fastrand::u64(..)), content)
    }
}

#[derive(Debug)]
pub struct Output {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, after checking that the exit code is 0.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "the command failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Both streams, after checking that the exit code is 1.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, 1, "the command should have failed:\n{}{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success()).expect("the output is JSON")
    }
}

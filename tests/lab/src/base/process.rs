//! Child processes and scratch folders that go away with the lab: on drop, on a signal, or if it is killed.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, Mutex, Once, Weak, mpsc};
use std::{env, io, thread};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
pub use nix::sys::signal::Signal;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};

use super::runtime::{block_on, detach, lock};

static CHILDREN: Mutex<Vec<Weak<Mutex<Child>>>> = Mutex::new(Vec::new());
static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// The root of the checkout.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("tests/lab is two deep").into()
}

/// Finds a program that `make tools` installed, or else one on PATH.
pub fn find_tool(name: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [repository().join("target/tools/bin")].into_iter().chain(env::split_paths(&path));
    let found = folders.map(|folder| folder.join(name)).find(|program| program.is_file());
    found.unwrap_or_else(|| panic!("{name} is not installed: run `make tools`"))
}

/// A command with an empty environment, so that it finds no real cluster, proxy or credential.
pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().stdin(Stdio::null());
    command
}

/// Lifts the usual limit of 1,024 open files, for this process and those that it starts afterwards.
pub fn allow_many_open_files() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).expect("read the limit on open files");
    setrlimit(Resource::RLIMIT_NOFILE, most, most).expect("raise the limit on open files");
}

pub struct Process {
    child: Arc<Mutex<Child>>,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with its output appended to `log`.
    pub fn spawn(mut command: Command, log: &Path) -> Self {
        let output = File::options().create(true).append(true).open(log).expect("open a log");
        command.stdout(output.try_clone().expect("share a log")).stderr(output);
        Self::spawn_as_set_up(command, log)
    }

    /// Starts a command whose output is directed already. `log` is where to look if it fails.
    pub fn spawn_as_set_up(mut command: Command, log: &Path) -> Self {
        // A group of its own keeps Ctrl-C from it, so that it ends when the lab says.
        command.process_group(0);
        // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
        unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) };

        let program = command.get_program().to_owned();
        let child = spawn_from_lasting_thread(command).unwrap_or_else(|error| panic!("start {program:?}: {error}"));
        let child = Arc::new(Mutex::new(child));
        let mut children = lock(&CHILDREN);
        children.retain(|child| child.strong_count() > 0);
        children.push(Arc::downgrade(&child));
        Self { child, log: log.into() }
    }

    pub fn id(&self) -> u32 {
        lock(&self.child).id()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.child).try_wait().expect("ask about our own child")
    }

    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// Panics with the end of the log if the process has ended.
    pub fn assert_running(&self) {
        assert!(self.is_running(), "a process ended early. {}:\n{}", self.log.display(), tail(&self.log, 20));
    }

    pub fn signal(&self, signal: Signal) {
        let mut child = lock(&self.child);
        // Until it is reaped, the id cannot have passed to another process.
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(child.id().cast_signed()), signal);
        }
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        end(&self.child);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn end(child: &Mutex<Child>) {
    let mut child = lock(child);
    let _ = child.kill();
    let _ = child.wait();
}

/// The kernel sends the parent-death signal when the *thread* that forked ends.
fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    type Job = (Command, mpsc::Sender<io::Result<Child>>);
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (jobs, queue) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, reply) in queue {
                let _ = reply.send(command.spawn());
            }
        });
        jobs
    });
    let (reply, result) = mpsc::channel();
    JOBS.send((command, reply)).expect("the spawning thread lives");
    result.recv().expect("the spawning thread answers")
}

/// The last lines of a file.
pub fn tail(path: &Path, count: usize) -> String {
    let text = fs::read_to_string(path).unwrap_or_default();
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A temporary folder. With `LAB_KEEP` set it stays, for a look at the logs.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new(purpose: &str) -> Self {
        clean_up_on_signals();
        let path = env::temp_dir().join(format!("route-acme-{purpose}-{:08x}", fastrand::u32(..)));
        DirBuilder::new().mode(0o700).create(&path).expect("make a temporary folder");
        if env::var_os("LAB_KEEP").is_none() {
            lock(&FOLDERS).push(path.clone());
        }
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes a file, with any folders above it, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().expect("a parent")).expect("make a folder");
        fs::write(&path, content).expect("write a file");
        path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for folder in lock(&FOLDERS).extract_if(.., |folder| *folder == self.0) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

fn clean_up_on_signals() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let mut signals = block_on(async { signal(kind) }).expect("handle a signal");
            detach(async move {
                signals.recv().await;
                // Both locks stay held, so that nothing new starts before the exit.
                let (children, folders) = (lock(&CHILDREN), lock(&FOLDERS));
                children.iter().rev().filter_map(Weak::upgrade).for_each(|child| end(&child));
                for folder in folders.iter() {
                    let _ = fs::remove_dir_all(folder);
                }
                std::process::exit(128 + kind.as_raw_value());
            });
        }
    });
}

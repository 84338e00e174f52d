//! A running Pod, as tests see it.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Mutex;

use nix::sys::signal::Signal;

use crate::base::addresses::unprivileged;
use crate::base::process::Process;
use crate::base::runtime::{block_on, lock};
use crate::base::server::{self, Reply};
use crate::base::wait::PATIENCE;

pub const LISTEN_PORT: u16 = 8080;
pub const METRICS_PORT: u16 = 9090;

/// Its process is started again whenever it ends, until the Pod is deleted.
pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// A replica of the controller, and not a responder.
    pub is_controller: bool,
    pub(super) address: Ipv4Addr,
    pub(crate) log: PathBuf,
    pub(super) process: Mutex<Option<Process>>,
}

impl Pod {
    /// Where the container's `port` really is.
    pub fn socket(&self, port: u16) -> SocketAddr {
        (self.address, unprivileged(port)).into()
    }

    pub fn process_id(&self) -> Option<u32> {
        lock(&self.process).as_ref().filter(|process| process.is_running()).map(Process::id)
    }

    pub fn is_running(&self) -> bool {
        self.process_id().is_some()
    }

    /// SIGKILL.
    pub fn kill(&self) {
        lock(&self.process).iter().for_each(Process::kill);
    }

    /// SIGTERM.
    pub fn terminate(&self) {
        self.signal(Signal::SIGTERM);
    }

    /// SIGSTOP.
    pub fn pause(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// All that it has written, across restarts.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// `None` if nothing answers.
    pub fn get(&self, port: u16, path: &str) -> Option<Reply> {
        let request =
            server::client("").timeout(PATIENCE).build().ok()?.get(format!("http://{}{path}", self.socket(port)));
        block_on(async { Reply::read(request.send().await.ok()?).await })
    }

    pub fn metrics(&self) -> String {
        self.get(METRICS_PORT, "/metrics").map(|reply| reply.text()).unwrap_or_default()
    }

    fn signal(&self, signal: Signal) {
        lock(&self.process).iter().for_each(|process| process.signal(signal));
    }
}

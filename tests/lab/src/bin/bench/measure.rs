//! What the parts share: the table's rows, bulk writes, and a process's memory and time.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use http::Method;
use lab::base::runtime::block_on;
use lab::{Controller, Kube, Lab, TLS_ACME};
use serde_json::Value;

/// As many as the controller has in flight.
const WRITES_AT_ONCE: usize = 24;

pub type Write = (Method, String, Option<Value>);

pub fn row(work: &str, measured: String, goal: &str) {
    println!("| {work} | {measured} | {goal} |");
}

pub fn install(lab: &Lab, replicas: usize) -> Controller<'_> {
    lab.install().serving(&[]).default_lease().replicas(replicas).start()
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

pub fn ratio(measured: Duration, baseline: Duration) -> f64 {
    measured.as_secs_f64() / baseline.as_secs_f64()
}

/// Looks every 2 ms, for the lab's own waits are too coarse to time anything with.
pub fn poll(limit: Duration, what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < limit, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The writes of one chain go in order, and the chains side by side. Returns how many were refused.
pub fn write_all(kube: &Kube, chains: impl Iterator<Item = Vec<Write>>) -> usize {
    let send = |chain: Vec<Write>| async move {
        let mut refused = 0;
        for (method, path, body) in chain {
            refused += usize::from(kube.send(method, &path, body.as_ref()).await.is_err());
        }
        refused
    };
    block_on(
        stream::iter(chains).map(send).buffer_unordered(WRITES_AT_ONCE).fold(0, async |sum, refused| sum + refused),
    )
}

pub fn annotation() -> Value {
    serde_json::json!({"metadata": {"annotations": {TLS_ACME: "true"}}})
}

/// What a router writes to the status of a Route that it admits.
pub fn admitted(host: &str) -> Value {
    let conditions = serde_json::json!([{"type": "Admitted", "status": "True"}]);
    serde_json::json!({"status": {"ingress": [{"host": host, "routerName": "default", "conditions": conditions}]}})
}

/// A line of /proc/PID/status, in MiB: VmRSS is what is resident now, and VmHWM its peak.
pub fn memory(process: u32, field: &str) -> f64 {
    memory_while_running(process, field).expect("a running process")
}

pub fn memory_while_running(process: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

pub fn processor_time(process: u32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).expect("a running process").flatten();
    let nanoseconds = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    Duration::from_nanos(threads.filter_map(nanoseconds).sum())
}

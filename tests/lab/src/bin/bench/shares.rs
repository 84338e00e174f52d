//! Where the processor's time goes: to the lab itself, or to which of the programs that it started.

use std::collections::BTreeMap;
use std::fs::{read_dir, read_to_string};
use std::time::Duration;

use crate::measure::{processor_time, timed};

pub struct Shares(BTreeMap<String, Duration>);

impl Shares {
    /// How long `work` takes, and what each program spends meanwhile.
    pub fn timed(work: impl FnOnce()) -> (Duration, Self) {
        let before = Self::so_far();
        let took = timed(work);
        let mut spent = Self::so_far();
        for (program, time) in &mut spent.0 {
            *time = time.saturating_sub(before.0.get(program).copied().unwrap_or_default());
        }
        (took, spent)
    }

    fn so_far() -> Self {
        let (mut times, mut processes) = (BTreeMap::<String, Duration>::new(), vec![std::process::id()]);
        while let Some(process) = processes.pop() {
            let Ok(program) = read_to_string(format!("/proc/{process}/comm")) else { continue };
            *times.entry(program.trim().to_owned()).or_default() += processor_time(process);
            for thread in read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten() {
                let children = read_to_string(thread.path().join("children")).unwrap_or_default();
                processes.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
            }
        }
        Self(times)
    }
}

impl std::fmt::Display for Shares {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut busy: Vec<_> = self.0.iter().filter(|(_, time)| **time >= Duration::from_millis(50)).collect();
        busy.sort_by_key(|(_, time)| std::cmp::Reverse(**time));
        let parts: Vec<_> = busy.iter().map(|(program, time)| format!("{program} {:.1}", time.as_secs_f64())).collect();
        write!(out, "{}", parts.join(", "))
    }
}

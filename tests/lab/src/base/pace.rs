//! Runs more tests at once while the processor has time to spare, and no more on a slow or busy machine.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use super::runtime::lock;

/// Long enough for the start of the last test that was let in to show.
const SAMPLE: Duration = Duration::from_millis(300);
const SPARE_PERCENT: u64 = 15;

pub struct Pace {
    at_least: usize,
    running: AtomicUsize,
    door: Mutex<()>,
}

/// A test counts as running until this is dropped.
pub struct Place<'pace>(&'pace Pace);

impl Pace {
    /// So many may run at once whatever the load.
    pub fn new(at_least: usize) -> Self {
        Self { at_least, running: AtomicUsize::new(0), door: Mutex::new(()) }
    }

    /// Waits until there is room for one more.
    pub fn enter(&self) -> Place<'_> {
        let _one_at_a_time = lock(&self.door);
        while self.running.load(Ordering::SeqCst) >= self.at_least && !has_time_to_spare() {}
        self.running.fetch_add(1, Ordering::SeqCst);
        Place(self)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Watches the processor for one [`SAMPLE`].
fn has_time_to_spare() -> bool {
    let read = || Ticks::parse(&fs::read_to_string("/proc/stat").ok()?, thread::available_parallelism().ok()?.get());
    let before = read();
    thread::sleep(SAMPLE);
    before.zip(read()).is_some_and(|(before, after)| {
        after.idle.saturating_sub(before.idle) * 100 > after.all.saturating_sub(before.all) * SPARE_PERCENT
    })
}

#[derive(Debug, PartialEq)]
struct Ticks {
    idle: u64,
    all: u64,
}

impl Ticks {
    /// None if we may use only some of the machine's cores, since the idle ones may not be ours.
    fn parse(stat: &str, our_cores: usize) -> Option<Self> {
        let mut lines = stat.lines().filter(|line| line.starts_with("cpu"));
        // The columns after the eighth repeat time that the first two include.
        let columns = lines.next()?.split_whitespace().skip(1).take(8);
        let ticks: Vec<u64> = columns.map(|column| column.parse().ok()).collect::<Option<_>>()?;
        (lines.count() == our_cores).then_some(Self { idle: *ticks.get(3)?, all: ticks.iter().sum() })
    }
}

#[cfg(test)]
mod tests {
    use super::Ticks;

    #[test]
    fn idle_time_counts_only_if_every_core_is_ours() {
        let stat = "cpu  50 0 10 30 4 0 5 1 7 0\ncpu0 25 0 5 15 2 0 3 1 7 0\ncpu1 25 0 5 15 2 0 2 0 0 0\nctxt 99\n";
        assert_eq!(Ticks::parse(stat, 2), Some(Ticks { idle: 30, all: 100 }));
        assert_eq!(Ticks::parse(stat, 1), None);
    }
}

//! Waiting for what should happen, and watching for what should not.

use std::fmt::Display;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Generous, since a loaded machine must not fail a test.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// What a polled closure returns: `bool`, `Option` or `Result`.
pub trait Progress {
    type Output;
    /// The error says what was seen instead, if the type can tell.
    fn reached(self) -> Result<Self::Output, String>;
}

impl Progress for bool {
    type Output = ();
    fn reached(self) -> Result<(), String> {
        self.then_some(()).reached()
    }
}

impl<T> Progress for Option<T> {
    type Output = T;
    fn reached(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Display> Progress for Result<T, E> {
    type Output = T;
    fn reached(self) -> Result<T, String> {
        self.map_err(|error| format!(": {error:#}"))
    }
}

/// Polls until `look` succeeds, and panics after [`PATIENCE`].
#[track_caller]
pub fn eventually<P: Progress>(what: &str, look: impl FnMut() -> P) -> P::Output {
    within(PATIENCE, what, look)
}

#[track_caller]
pub fn within<P: Progress>(limit: Duration, what: &str, mut look: impl FnMut() -> P) -> P::Output {
    let start = Instant::now();
    loop {
        match look().reached() {
            Ok(output) => return output,
            Err(seen) if start.elapsed() > limit => {
                panic!("waited {limit:?} in vain for {what}{seen}")
            }
            // A tenth of the time so far keeps short waits exact and long ones cheap.
            Err(_) => sleep((start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250))),
        }
    }
}

/// Times `action` against a goal. A loaded machine gets three times as long; with `LAB_STRICT` set,
/// the goal itself counts and the time is printed.
#[track_caller]
pub fn promptly<T>(goal: Duration, what: &str, action: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let output = action();
    let (taken, is_strict) = (start.elapsed(), std::env::var_os("LAB_STRICT").is_some());
    if is_strict {
        println!("{what}: {taken:.1?}");
    }
    assert!(taken < if is_strict { goal } else { 3 * goal }, "{what} took {taken:.1?}, and the goal is {goal:?}");
    output
}

/// Panics unless `holds` stays true for the whole period.
#[track_caller]
pub fn throughout(period: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < period {
        sleep(Duration::from_millis(100));
        assert!(holds(), "after {:.1?} it is no longer so that {what}", start.elapsed());
    }
}

/// Creation times are whole seconds: of two Routes made within one, a router may take either for the older.
pub fn let_a_second_pass() {
    sleep(secs(1));
}

/// Panics unless `text` contains every one of `parts`.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// The time in RFC 3339, in whole seconds.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

//! Counting a long job's steps on a terminal.

use std::io::IsTerminal;

const SHOWN_EVERY: usize = 50;

/// Leaves its line empty when it is dropped.
pub struct Progress {
    what: &'static str,
    total: Option<usize>,
    done: usize,
}

impl Progress {
    pub fn new(what: &'static str, total: Option<usize>) -> Self {
        Self { what, total, done: 0 }
    }

    pub fn step(&mut self) {
        self.done += 1;
        if self.done.is_multiple_of(SHOWN_EVERY) && std::io::stderr().is_terminal() {
            let of = self.total.map(|total| format!(" of {total}")).unwrap_or_default();
            eprint!("\r{}: {}{of}", self.what, self.done);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.done >= SHOWN_EVERY && std::io::stderr().is_terminal() {
            eprint!("\r\x1b[K");
        }
    }
}

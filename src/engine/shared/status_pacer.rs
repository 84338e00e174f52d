//! Paces the status writes that can wait. They go in waves with pauses between, since each one reloads the routers.

use crate::model::{Duration, Time, seconds};

const WAVE: usize = 200;
const PERIOD: Duration = seconds(30);

#[derive(Default)]
pub struct StatusPacer {
    wave_began: Time,
    written: usize,
}

impl StatusPacer {
    /// When the next wave begins, if this one is full.
    pub fn full_until(&mut self, now: Time) -> Option<Time> {
        if now >= self.wave_began + PERIOD || now < self.wave_began {
            (self.wave_began, self.written) = (now, 0);
        }
        (self.written >= WAVE).then_some(self.wave_began + PERIOD)
    }

    pub fn count_write(&mut self) {
        self.written += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_go_in_waves() {
        let (mut pacer, start) = (StatusPacer::default(), Time::from_unix_seconds(1000));
        for _ in 0..WAVE {
            assert_eq!(pacer.full_until(start), None);
            pacer.count_write();
        }
        assert_eq!(pacer.full_until(start + seconds(29)), Some(start + seconds(30)));
        assert_eq!(pacer.full_until(start + seconds(30)), None);
    }
}

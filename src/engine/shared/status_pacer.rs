//! Each status written reloads the routers. Those that can wait go in waves, with quiet between.

use crate::model::{Duration, Time, seconds};

const WAVE: usize = 200;
const PERIOD: Duration = seconds(30);

#[derive(Default)]
pub struct StatusPacer {
    wave_began: Time,
    written: usize,
}

impl StatusPacer {
    /// Counts one write, or fails with the time of the next wave.
    pub fn try_write(&mut self, now: Time) -> Result<(), Time> {
        if now >= self.wave_began + PERIOD || now < self.wave_began {
            (self.wave_began, self.written) = (now, 0);
        }
        if self.written == WAVE {
            return Err(self.wave_began + PERIOD);
        }
        self.written += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_go_in_waves() {
        let (mut pacer, start) = (StatusPacer::default(), Time::from_unix_seconds(1000));
        assert_eq!((0..500).filter(|_| pacer.try_write(start).is_ok()).count(), 200);
        assert_eq!(pacer.try_write(start + seconds(29)), Err(start + seconds(30)));
        assert_eq!(pacer.try_write(start + seconds(30)), Ok(()));
    }
}

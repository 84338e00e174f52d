//! Noticing that the wall clock has jumped, by comparing it with the monotonic clock.

use tokio::time::Instant;

use crate::model::{Duration, Time, seconds};

const TOLERANCE: Duration = seconds(2);

/// The last readings of both clocks.
pub struct Clocks {
    wall: Time,
    steady: Instant,
}

impl Clocks {
    pub fn new(wall: Time, steady: Instant) -> Self {
        Self { wall, steady }
    }

    /// Stores new readings. If the wall clock has jumped, returns what it should have shown.
    pub fn jumped_from(&mut self, wall: Time, steady: Instant) -> Option<Time> {
        let expected = self.wall + (steady - self.steady);
        *self = Self { wall, steady };
        (wall.since(expected).max(expected.since(wall)) > TOLERANCE).then_some(expected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_either_way_is_told_once_and_drift_never() {
        let (start, at) = (Instant::now(), Time::from_unix_seconds);
        let mut clocks = Clocks::new(at(1000), start);
        for (what, steady, wall, expected) in [
            ("a long sleep", 600, 1600, None),
            ("drift", 660, 1662, None),
            ("more drift, which does not add up", 720, 1724, None),
            ("a jump ahead", 721, 1728, Some(1725)),
            ("the look after it", 722, 1729, None),
            ("a jump back", 723, 900, Some(1730)),
        ] {
            assert_eq!(clocks.jumped_from(at(wall), start + seconds(steady)), expected.map(at), "{what}");
        }
    }
}

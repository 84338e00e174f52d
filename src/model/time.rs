//! Points in time, and the schedules built from them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
pub use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    seconds(count * 60)
}

pub const fn hours(count: u64) -> Duration {
    minutes(count * 60)
}

pub const fn days(count: u64) -> Duration {
    hours(count * 24)
}

/// `first`, doubled `times` times, and at most `most`.
pub fn doubling(first: Duration, times: u32, most: Duration) -> Duration {
    first.saturating_mul(1 << times.min(31)).min(most)
}

/// Milliseconds since 1970. Arithmetic saturates, since CAs and tenants supply the operands.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    pub const END: Self = Self(i64::MAX);

    pub const fn from_unix_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub const fn unix_seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    pub const fn whole_seconds(self) -> Self {
        Self::from_unix_seconds(self.unix_seconds())
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn timestamp(self) -> Timestamp {
        let nearest_end = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_millisecond(self.0).unwrap_or(nearest_end)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        // Clamp to jiff's last whole second: it parses a fraction beyond that, but cannot convert one back.
        Self(timestamp.as_millisecond()).min(Self::from_unix_seconds(Timestamp::MAX.as_second()))
    }
}

fn saturating_millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(saturating_millis(span)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_millis(span)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(out)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl FromStr for Time {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse::<Timestamp>().map(Self::from)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// Reads Go's form (`1h30m`, `500ms`), and days and weeks as well (`30d`, `2 weeks`).
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let clean = text.trim().to_ascii_lowercase();
    if clean == "0" {
        return Ok(Duration::ZERO);
    }
    let relative = jiff::SpanRelativeTo::days_are_24_hours();
    clean
        .parse::<jiff::Span>()
        .and_then(|span| span.to_duration(relative))
        .ok()
        .and_then(|signed| signed.try_into().ok())
        .ok_or_else(|| "expected a duration with its unit, such as 90s, 1h30m or 30d".to_owned())
}

/// A duration in the largest unit of which it has at least two: `45s`, `12m`, `30h`, `89d`.
pub fn roughly(span: Duration) -> String {
    match span.as_secs() {
        count @ ..120 => format!("{count}s"),
        count @ ..7200 => format!("{}m", count / 60),
        count @ ..172_800 => format!("{}h", count / 3600),
        count => format!("{}d", count / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        for (text, want) in [
            ("1h30m", minutes(90)),
            ("1.5h", minutes(90)),
            ("5m0s", minutes(5)),
            ("500ms", millis(500)),
            (" 30D\r\n", days(30)),
            ("2 weeks", days(14)),
            ("0", Duration::ZERO),
        ] {
            assert_eq!(parse_duration(text), Ok(want), "{text}");
        }
        for text in ["", "30", "-1h", "soon", "1 month"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_that_was_read_is_stored_and_read_back_the_same() {
        for text in ["2030-01-31T12:00:00.123456Z", "9999-12-30T22:00:00.5Z", "-009999-01-02T01:59:59Z"] {
            let time: Time = text.parse().unwrap();
            assert_eq!(time.to_string().parse::<Time>().unwrap(), time, "{text}");
        }
    }

    #[test]
    fn an_absurd_span_neither_panics_nor_wraps() {
        let far = Time::from_unix_seconds(1) + Duration::MAX;
        assert!(far.to_string().starts_with("9999-"));
        assert_eq!(doubling(seconds(1), u32::MAX, hours(1)), hours(1));
        assert_eq!(doubling(seconds(1), 3, hours(1)), seconds(8));
    }
}

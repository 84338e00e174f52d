//! When certificates may change: the annotations `paused` and `renew-window`.

use std::str::FromStr;

use super::diagnostic::Diagnostic;
use super::time::{Time, days, minutes};

const DAY_NAMES: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MINUTES_A_DAY: u16 = 24 * 60;

/// The pause and the renew window that a target, a Namespace or an issuer sets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    pub pause: Option<PauseEnd>,
    pub window: Option<RenewWindow>,
    /// The annotations that could not be read.
    pub faults: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PauseEnd {
    At(Time),
    Never,
}

impl PauseEnd {
    pub fn time(self) -> Option<Time> {
        match self {
            Self::At(time) => Some(time),
            Self::Never => None,
        }
    }
}

/// Some hours on some days of the week, in UTC. It may run past midnight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RenewWindow {
    /// The days on which it opens, from Monday.
    days: [bool; 7],
    start_minute: u16,
    minutes: u16,
}

impl RenewWindow {
    /// The first moment from `time` on at which the window is open.
    pub fn next_open(self, time: Time) -> Time {
        let today = time.unix_seconds().div_euclid(86_400);
        // The first day of 1970 was a Thursday.
        let open_days = (today - 1..=today + 7).filter(|day| self.days[(day + 3).rem_euclid(7) as usize]);
        let mut starts = open_days.map(|day| Time::from_unix_seconds(day * 86_400) + minutes(self.start_minute.into()));
        starts
            .find(|start| time < *start + minutes(self.minutes.into()))
            .map_or(time + days(7), |start| start.max(time))
    }
}

impl FromStr for RenewWindow {
    type Err = ();

    /// Parses `Sat,Sun 02:00-05:00` or `Mon-Fri 22:00-04:00`. Either the days or the hours may be left out.
    fn from_str(typed: &str) -> Result<Self, ()> {
        let typed = typed.trim().to_lowercase().replace('–', "-");
        let typed = typed.trim_end_matches("utc");
        let (day_list, hours) = typed.split_at(typed.find(|c: char| c.is_ascii_digit()).unwrap_or(typed.len()));
        let (start, end) = match hours.split_once('-') {
            Some((start, end)) => minute_of_day(start).zip(minute_of_day(end)).ok_or(())?,
            None if hours.is_empty() && !day_list.is_empty() => (0, MINUTES_A_DAY),
            None => return Err(()),
        };
        if start == end || start == MINUTES_A_DAY {
            return Err(());
        }
        let minutes = if start < end { end - start } else { end + MINUTES_A_DAY - start };
        Ok(Self { days: days_in(day_list).ok_or(())?, start_minute: start, minutes })
    }
}

fn minute_of_day(typed: &str) -> Option<u16> {
    let (hour, minute) = typed.trim().split_once(':')?;
    let (hour, minute) = (u16::from(hour.parse::<u8>().ok()?), u16::from(minute.parse::<u8>().ok()?));
    Some(hour * 60 + minute).filter(|total| minute < 60 && *total <= MINUTES_A_DAY)
}

fn days_in(list: &str) -> Option<[bool; 7]> {
    let number = |typed: &str| DAY_NAMES.iter().position(|name| typed.len() >= 3 && name.starts_with(typed));
    let list = list.split('-').map(str::trim).collect::<Vec<_>>().join("-");
    let mut days = [list.is_empty(); 7];
    for range in list.split([',', ' ', '\t']).filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (number(first)?, number(last)?);
        (0..=(last + 7 - first) % 7).for_each(|offset| days[(first + offset) % 7] = true);
    }
    days.contains(&true).then_some(days)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_opens_on_its_days_and_hours() {
        // 2027-01-04 is a Monday.
        for (case, window, from, want) in [
            ("a weekday waits for Saturday", "Sat,Sun 02:00-05:00", "04T12:00", "09T02:00"),
            ("inside it, now will do", "Sat,Sun 02:00-05:00", "09T04:59", "09T04:59"),
            ("its end is outside it", "Sat,Sun 02:00-05:00", "09T05:00", "10T02:00"),
            ("case and spaces do not matter", " SATURDAY , sun  2:00 - 5:00 UTC ", "04T12:00", "09T02:00"),
            ("it runs past midnight into another day", "Sun 22:00-04:00", "04T03:00", "04T03:00"),
            ("a range of days wraps around the week", "Fri - Mon 01:00-02:00", "04T00:00", "04T01:00"),
            ("with no days it opens daily", "02:00-03:00", "04T12:00", "05T02:00"),
            ("with no hours it lasts all day", "Tue", "04T12:00", "05T00:00"),
            ("just missed, it is a week away", "Mon 01:00-02:00", "04T02:00", "11T01:00"),
        ] {
            let time = |text: &str| format!("2027-01-{text}:00Z").parse::<Time>().unwrap();
            assert_eq!(window.parse::<RenewWindow>().unwrap().next_open(time(from)), time(want), "{case}");
        }
    }

    #[test]
    fn a_window_that_is_unclear_is_refused() {
        for typed in [
            "",
            ",",
            "weekend",
            "S 02:00-03:00",
            "Sat 2-5",
            "Sat 02:00",
            "25:00-26:00",
            "02:00-02:00",
            "02:00-05:00 CET",
        ] {
            assert_eq!(typed.parse::<RenewWindow>(), Err(()), "{typed}");
        }
    }
}

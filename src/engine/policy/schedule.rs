//! Combines the `paused` and `renew-window` annotations of a target, its Namespace and its issuer.

use crate::model::{AriWindow, Current, Diagnostic, PauseEnd, Reason, RenewWindow, Schedule, Time};

#[derive(Clone, Copy, Default)]
pub struct Schedules<'a> {
    pub target: Option<&'a Schedule>,
    pub namespace: Option<&'a Schedule>,
    pub issuer: Option<&'a Schedule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pause {
    pub end: PauseEnd,
    /// Where the annotation is, in words.
    place: &'static str,
}

impl Pause {
    pub fn notice(self) -> Diagnostic {
        let until = self.end.time().map(|time| format!(" until {time}")).unwrap_or_default();
        let cause = format!("No certificate is ordered or written{until}, since {} is paused", self.place);
        Diagnostic::new(Reason::Paused, cause, "To go on, remove its annotation acme.openshift.io/paused")
    }
}

impl<'a> Schedules<'a> {
    fn all(self) -> impl Iterator<Item = (&'static str, &'a Schedule)> {
        let all = [("this object", self.target), ("the Namespace", self.namespace), ("the issuer", self.issuer)];
        all.into_iter().filter_map(|(place, schedule)| Some((place, schedule?)))
    }

    /// The pause in force that ends last. A pause on any of the three counts, so that a tenant cannot lift an admin's.
    pub fn pause(self, now: Time) -> Option<Pause> {
        let pauses = self.all().filter_map(|(place, schedule)| Some(Pause { end: schedule.pause?, place }));
        pauses.filter(|pause| PauseEnd::At(now) < pause.end).max()
    }

    /// The target's renew window, or else the Namespace's, or else the issuer's.
    pub fn renew_window(self) -> Option<RenewWindow> {
        self.all().find_map(|(_, schedule)| schedule.window)
    }

    pub fn faults(self) -> impl Iterator<Item = Diagnostic> {
        self.all()
            .flat_map(|(place, schedule)| schedule.faults.iter().map(move |fault| fault.within(&format!("On {place}"))))
    }
}

/// When a renewal that is wanted from `time` on may start.
pub fn within_window(window: Option<RenewWindow>, current: &Current, time: Time) -> Time {
    let window = window.filter(|_| !current.ari_is_urgent);
    window.map_or(time, |window| window.next_open(time).min(current.certificate.expiring_from()).max(time))
}

/// Whether the CA's new renewal window (ARI) says that the certificate must be replaced early.
pub fn is_urgent(current: &Current, new: AriWindow, now: Time) -> bool {
    let certificate = &current.certificate;
    match current.ari_window {
        Some(earlier) => new.end <= now || new.end < earlier.start,
        None => new.end < certificate.not_before + certificate.lifetime() * 2 / 5,
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;

    #[test]
    fn any_pause_holds_and_the_last_to_end_is_named() {
        let paused = |pause| Schedule { pause, ..Schedule::default() };
        let (until, ever) = (|time| Some(PauseEnd::At(day(time))), Some(PauseEnd::Never));
        for (case, [target, namespace, issuer], want) in [
            ("nothing is paused", [None, None, None], None),
            ("a pause that has ended is none", [until(10.), None, None], None),
            ("the Namespace's holds for its objects", [None, ever, None], Some("the Namespace")),
            ("the longer of two is named", [until(11.), None, until(12.)], Some("the issuer")),
        ] {
            let [target, namespace, issuer] = [target, namespace, issuer].map(paused);
            let schedules = Schedules { target: Some(&target), namespace: Some(&namespace), issuer: Some(&issuer) };
            assert_eq!(schedules.pause(day(10.)).map(|pause| pause.place), want, "{case}");
        }
    }

    #[test]
    fn a_renewal_waits_for_its_window_unless_that_is_too_late() {
        // Days 65, 72 and 79 are Saturdays, and the last sixth begins on day 75.
        for (case, is_urgent, wanted, want) in [
            ("it waits for Saturday", false, 60., 65.),
            ("on Saturday it starts at once", false, 65.5, 65.5),
            ("the last sixth overrules the window", false, 73., 75.),
            ("in the last sixth nothing waits", false, 76., 76.),
            ("the CA's urgency overrules it", true, 60., 60.),
        ] {
            let current = with(record().current.unwrap(), |it| it.ari_is_urgent = is_urgent);
            assert_eq!(within_window("Sat".parse().ok(), &current, day(wanted)), day(want), "{case}");
        }
    }

    #[test]
    fn only_a_window_that_the_ca_has_brought_forward_is_urgent() {
        let window = |(start, end)| AriWindow { start: day(start), end: day(end) };
        for (case, earlier, new, today, want) in [
            ("the usual first window", None, (59., 61.), 1., false),
            ("the usual first window, read late", None, (59., 61.), 70., false),
            ("a first window early in its life", None, (9., 10.), 9., true),
            ("one that has moved a little", Some((59., 61.)), (58., 60.), 30., false),
            ("one that has moved before the old one", Some((59., 61.)), (40., 41.), 30., true),
            ("a new one that is over already", Some((59., 61.)), (63., 63.5), 64., true),
        ] {
            let current = with(record().current.unwrap(), |it| it.ari_window = earlier.map(window));
            assert_eq!(is_urgent(&current, window(new), day(today)), want, "{case}");
        }
    }
}

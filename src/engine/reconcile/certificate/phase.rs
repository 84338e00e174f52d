//! An order's progress. docs/architecture.md has the diagram.
//!
//! Only the order itself is on record. After a restart, [`Phase::resume`] starts from there and asks the CA.

use strum::IntoStaticStr;

use super::live_order::LiveOrder;
use crate::engine::policy::backoff::OrderFailure;
use crate::model::{Chain, Duration, OrderStatus, OrderView, RequestDigest, Time};

#[derive(Default, IntoStaticStr)]
pub enum Phase {
    /// There is no order. The gates and the preflight come here.
    #[default]
    Idle,
    /// The CA has been asked for an order.
    Placing(Placement),
    /// The CA has made an order that is not on record yet.
    Placed(Unrecorded),
    /// It came with authorizations for these names that another namespace validated, or that its exposer answers.
    Deactivating(Unrecorded, Vec<String>),
    /// The record is being written.
    Recording(Unrecorded, Box<LiveOrder>),
    /// It is on record, but this process has not heard from the CA about it.
    Reading(LiveOrder),
    /// Nothing is published until the watch has shown the record: see `shared::name_locks`.
    AwaitingWatch(LiveOrder),
    Validating(LiveOrder),
    Finalizing(LiveOrder),
    /// The CA is issuing the certificate.
    Processing(LiveOrder),
    Downloading(LiveOrder),
    /// The chain is being written to the record.
    Storing(LiveOrder, Box<Chain>),
    /// The CA calls the order invalid.
    Invalid(LiveOrder),
    /// A failure is being written to the record.
    Failed(Box<Failed>),
}

/// What an order is placed for.
#[derive(Clone)]
pub struct Placement {
    /// The request's digest.
    pub request: RequestDigest,
    pub account: String,
}

#[derive(Clone)]
pub struct Unrecorded {
    pub placement: Placement,
    pub view: OrderView,
}

pub struct Failed {
    pub failure: OrderFailure,
    /// The URL of the recorded order that it is about. None if placing one failed.
    pub order: Option<String>,
    /// Whether the order, recorded or not, only has to wait.
    pub keeps_order: bool,
    /// Replies that arrive meanwhile still apply to this.
    interrupted: Phase,
}

impl Phase {
    fn change(&mut self, next: impl FnOnce(Self) -> Self) {
        let from: &str = (&*self).into();
        *self = next(std::mem::take(self));
        let to: &str = (&*self).into();
        if from != to {
            tracing::debug!(from, to, "the order changes its phase");
        }
    }

    /// The phase that the order itself is in, whether or not a failure has interrupted it.
    fn order(&self) -> &Self {
        if let Self::Failed(failed) = self { &failed.interrupted } else { self }
    }

    fn order_mut(&mut self) -> &mut Self {
        if let Self::Failed(failed) = self { &mut failed.interrupted } else { self }
    }

    /// Some from the moment an order is asked for until it is on record.
    pub fn placement(&self) -> Option<&Placement> {
        match self.order() {
            Self::Placing(placement) => Some(placement),
            _ => self.unrecorded().map(|unrecorded| &unrecorded.placement),
        }
    }

    pub fn unrecorded(&self) -> Option<&Unrecorded> {
        match self.order() {
            Self::Placed(unrecorded) | Self::Deactivating(unrecorded, _) | Self::Recording(unrecorded, _) => {
                Some(unrecorded)
            }
            _ => None,
        }
    }

    pub fn live(&self) -> Option<&LiveOrder> {
        use Phase::*;
        match self.order() {
            Recording(_, live) => Some(live),
            Reading(live)
            | AwaitingWatch(live)
            | Validating(live)
            | Finalizing(live)
            | Processing(live)
            | Downloading(live)
            | Storing(live, _)
            | Invalid(live) => Some(live),
            Idle | Placing(_) | Placed(_) | Deactivating(..) | Failed(_) => None,
        }
    }

    pub fn live_mut(&mut self) -> Option<&mut LiveOrder> {
        use Phase::*;
        match self.order_mut() {
            Recording(_, live) => Some(live),
            Reading(live)
            | AwaitingWatch(live)
            | Validating(live)
            | Finalizing(live)
            | Processing(live)
            | Downloading(live)
            | Storing(live, _)
            | Invalid(live) => Some(live),
            Idle | Placing(_) | Placed(_) | Deactivating(..) | Failed(_) => None,
        }
    }

    /// What this process knows of the order with this URL.
    pub fn live_for(&self, url: &str) -> Option<&LiveOrder> {
        self.live().filter(|live| live.url == url)
    }

    /// The phase of a recorded order, by what the CA last said of it.
    fn of_recorded(live: LiveOrder, watch_has_shown_it: bool) -> Self {
        match live.view.as_ref().map(|view| view.status) {
            None => Self::Reading(live),
            Some(OrderStatus::Pending | OrderStatus::Ready) if !watch_has_shown_it => Self::AwaitingWatch(live),
            Some(OrderStatus::Pending) => Self::Validating(live),
            Some(OrderStatus::Ready) => Self::Finalizing(live),
            Some(OrderStatus::Processing) => Self::Processing(live),
            Some(OrderStatus::Valid) => Self::Downloading(live),
            Some(OrderStatus::Invalid) => Self::Invalid(live),
        }
    }

    pub fn begin_placing(&mut self, placement: Placement) {
        self.change(|_| Self::Placing(placement));
    }

    pub fn placed(&mut self, view: OrderView) {
        self.order_mut().change(|phase| match phase {
            Self::Placing(placement) => Self::Placed(Unrecorded { placement, view }),
            other => other,
        });
    }

    /// For when the CA has made no order. After a failure, the names stay locked until that is on record.
    pub fn not_placed(&mut self) {
        self.change(|phase| if matches!(phase, Self::Placing(_)) { Self::Idle } else { phase });
    }

    pub fn begin_deactivating(&mut self, unrecorded: Unrecorded, names: Vec<String>) {
        self.change(|_| Self::Deactivating(unrecorded, names));
    }

    /// The order is useless now, so another must be placed. Returns the names that were deactivated.
    pub fn deactivated(&mut self) -> Vec<String> {
        let Self::Deactivating(_, names) = self.order_mut() else { return Vec::new() };
        let names = std::mem::take(names);
        self.drop_unrecorded();
        names
    }

    pub fn begin_recording(&mut self, unrecorded: Unrecorded, now: Time) {
        let mut live = LiveOrder::new(&unrecorded.view.url);
        live.update(unrecorded.view.clone(), Duration::ZERO, now);
        self.change(|_| Self::Recording(unrecorded, live.into()));
    }

    /// Gives up an order that is not on record.
    pub fn drop_unrecorded(&mut self) {
        if self.unrecorded().is_some() {
            self.order_mut().change(|_| Self::Idle);
        }
    }

    /// For when the record holds the order with this URL, whoever wrote it there.
    pub fn resume(&mut self, url: &str) {
        let is_known = self.live_for(url).is_some();
        self.change(|phase| match phase {
            Self::Recording(_, live) if is_known => Self::of_recorded(*live, false),
            known if is_known => known,
            _ => Self::Reading(LiveOrder::new(url)),
        });
    }

    /// For when the record holds no order: it has ended, or could not be written.
    pub fn forget_recorded(&mut self) {
        self.change(|phase| match phase {
            Self::Recording(unrecorded, _) => Self::Placed(unrecorded),
            ended if ended.live().is_some() => Self::Idle,
            other => other,
        });
    }

    pub fn watch_has_shown_record(&mut self) {
        self.change(|phase| if let Self::AwaitingWatch(live) = phase { Self::of_recorded(live, true) } else { phase });
    }

    /// Takes in what the CA says of an order. `took` is how long it needed to answer.
    pub fn update(&mut self, view: OrderView, took: Duration, now: Time) {
        use Phase::*;
        match self.order_mut() {
            Placed(unrecorded) | Deactivating(unrecorded, _) | Recording(unrecorded, _)
                if unrecorded.view.url == view.url =>
            {
                unrecorded.view = view;
            }
            phase => {
                if let Some(live) = phase.live_mut() {
                    live.update(view, took, now);
                }
                phase.change(|phase| match phase {
                    Reading(live) | AwaitingWatch(live) => Self::of_recorded(live, false),
                    Validating(live) | Finalizing(live) | Processing(live) | Downloading(live) | Invalid(live) => {
                        Self::of_recorded(live, true)
                    }
                    other => other,
                });
            }
        }
    }

    /// Has a recorded order read again before anything more is done about it.
    pub fn mark_stale(&mut self) {
        if let Some(live) = self.live_mut() {
            live.stale = true;
        }
    }

    pub fn downloaded(&mut self, url: &str, chain: Box<Chain>) {
        self.order_mut().change(|phase| match phase {
            Self::Downloading(live) if live.url == url => Self::Storing(live, chain),
            other => other,
        });
    }

    /// It takes the place of an earlier failure that is not on record yet.
    pub fn fail(&mut self, failure: OrderFailure, order: Option<String>, keeps_order: bool) {
        self.change(|phase| {
            let interrupted = if let Self::Failed(earlier) = phase { earlier.interrupted } else { phase };
            Self::Failed(Box::new(Failed { failure, order, keeps_order, interrupted }))
        });
    }

    /// For when the failure has been dealt with. The order goes on only if `resume` is true.
    pub fn end_failure(&mut self, resume: bool) {
        self.change(|phase| match phase {
            Self::Failed(failed) if resume => failed.interrupted,
            _ => Self::Idle,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::policy::backoff::Cost;
    use crate::model::{Problem, Reason};

    const URL: &str = "https://ca/order/1";

    fn view(status: OrderStatus) -> OrderView {
        OrderView { url: URL.into(), status, authorizations: None, error: None, retry_after: None }
    }

    #[test]
    fn each_event_leads_to_one_next_phase() {
        use OrderStatus::{Pending, Processing, Ready, Valid};
        fn says(phase: &mut Phase, status: OrderStatus) {
            phase.update(view(status), Duration::ZERO, Time::default());
        }
        fn record(phase: &mut Phase) {
            phase.begin_recording(phase.unrecorded().unwrap().clone(), Time::default());
        }
        fn limit(phase: &mut Phase) {
            let problem = Problem::new(Reason::RateLimited, "", "");
            phase.fail(OrderFailure::new(problem, Cost::Order, Time::default()), Some(URL.into()), true);
        }
        let events: [(_, fn(&mut Phase), _); _] = [
            (
                "an order is asked for",
                |it| it.begin_placing(Placement { request: RequestDigest::default(), account: "".into() }),
                "Placing",
            ),
            ("the CA makes it", |it| it.placed(view(Pending)), "Placed"),
            ("the record is written", record, "Recording"),
            ("that write fails", Phase::forget_recorded, "Placed"),
            ("the record is written again", record, "Recording"),
            ("the record holds the order", |it| it.resume(URL), "AwaitingWatch"),
            ("the CA's answer does not end that wait", |it| says(it, Ready), "AwaitingWatch"),
            ("the process restarts", |it| *it = Phase::default(), "Idle"),
            ("it finds the order on record", |it| it.resume(URL), "Reading"),
            ("the CA calls it pending", |it| says(it, Pending), "AwaitingWatch"),
            ("the watch shows the record", Phase::watch_has_shown_record, "Validating"),
            ("a rate limit interrupts it", limit, "Failed"),
            ("a reply arrives meanwhile", |it| says(it, Ready), "Failed"),
            ("the limit is on record", |it| it.end_failure(true), "Finalizing"),
            ("the CA is issuing", |it| says(it, Processing), "Processing"),
            ("the CA has issued", |it| says(it, Valid), "Downloading"),
            ("the record no longer holds the order", Phase::forget_recorded, "Idle"),
            ("a late reply changes nothing", |it| says(it, Valid), "Idle"),
        ];
        let mut phase = Phase::default();
        for (event, apply, next) in events {
            apply(&mut phase);
            assert_eq!(<&str>::from(&phase), next, "{event}");
        }
    }
}

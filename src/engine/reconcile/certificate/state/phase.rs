//! Where a certificate's order stands. What the CA says of a recorded order is in its [`LiveOrder`].
//!
//! Only the order itself is on record. After a restart, [`Phase::resume`] starts from there and asks the CA.

use super::live_order::LiveOrder;
use crate::engine::policy::backoff::OrderFailure;
use crate::model::{Duration, OrderView, RequestDigest, Time};

#[derive(Default, strum::IntoStaticStr)]
pub enum Phase {
    /// There is no order. The gates and the preflight run in this phase.
    #[default]
    Idle,
    /// The CA has been asked for an order.
    Placing(Placement),
    /// The CA has made an order that is not on record yet.
    Placed(Unrecorded),
    Recorded(Box<LiveOrder>),
}

/// What an order is placed for.
#[derive(Clone)]
pub struct Placement {
    pub request: RequestDigest,
    pub account: String,
}

#[derive(Clone)]
pub struct Unrecorded {
    pub placement: Placement,
    pub view: OrderView,
}

/// A failure that is not on record yet. The phase stays as it is meanwhile, and replies still apply to it.
pub struct Failed {
    pub failure: OrderFailure,
    /// The URL of the recorded order that it is about. None if placing one failed.
    pub order: Option<String>,
    /// Whether the order, recorded or not, only has to wait.
    pub keeps_order: bool,
}

impl Phase {
    /// What the order is placed for, from when the CA is asked until the order is on record.
    pub fn placement(&self) -> Option<&Placement> {
        match self {
            Self::Placing(placement) | Self::Placed(Unrecorded { placement, .. }) => Some(placement),
            Self::Idle | Self::Recorded(_) => None,
        }
    }

    pub fn unrecorded(&self) -> Option<&Unrecorded> {
        if let Self::Placed(unrecorded) = self { Some(unrecorded) } else { None }
    }

    pub fn live(&self) -> Option<&LiveOrder> {
        if let Self::Recorded(live) = self { Some(live) } else { None }
    }

    pub fn live_mut(&mut self) -> Option<&mut LiveOrder> {
        if let Self::Recorded(live) = self { Some(live) } else { None }
    }

    /// What this process knows of the order with this URL.
    pub fn live_for(&self, url: &str) -> Option<&LiveOrder> {
        self.live().filter(|live| live.url == url)
    }

    pub fn placed(&mut self, view: OrderView) {
        if let Self::Placing(placement) = self {
            *self = Self::Placed(Unrecorded { placement: placement.clone(), view });
        }
    }

    /// Returns to `Idle` after the CA has failed to create the order.
    pub fn not_placed(&mut self) {
        if let Self::Placing(_) = self {
            *self = Self::Idle;
        }
    }

    /// Gives up an order that is not on record.
    pub fn drop_unrecorded(&mut self) {
        if let Self::Placed(_) = self {
            *self = Self::Idle;
        }
    }

    /// Moves to `Recorded` for the order that the record holds, whichever process wrote it there.
    pub fn resume(&mut self, url: &str, now: Time) {
        if self.live_for(url).is_none() {
            let mut live = LiveOrder::new(url);
            if let Some(placed) = self.unrecorded() {
                live.update(placed.view.clone(), Duration::ZERO, now);
            }
            *self = Self::Recorded(live.into());
        }
    }

    /// Returns from `Recorded` to `Idle`. Call it when the record holds no order.
    pub fn forget_recorded(&mut self) {
        if let Self::Recorded(_) = self {
            *self = Self::Idle;
        }
    }

    /// Takes in what the CA says of an order. `took` is how long it needed to answer.
    pub fn update(&mut self, view: OrderView, took: Duration, now: Time) {
        match self {
            Self::Placed(unrecorded) if unrecorded.view.url == view.url => unrecorded.view = view,
            Self::Recorded(live) => live.update(view, took, now),
            Self::Idle | Self::Placing(_) | Self::Placed(_) => {}
        }
    }

    /// Marks a recorded order to be read again before anything more is done with it.
    pub fn mark_stale(&mut self) {
        if let Some(live) = self.live_mut() {
            live.stale = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::OrderStatus::{self, Pending, Ready, Valid};

    const URL: &str = "https://ca/order/1";

    fn view(status: OrderStatus) -> OrderView {
        OrderView { url: URL.into(), status, authorizations: None, error: None, retry_after: None }
    }

    #[test]
    fn each_event_leads_to_one_next_phase() {
        fn says(phase: &mut Phase, status: OrderStatus) {
            phase.update(view(status), Duration::ZERO, Time::default());
        }
        fn ask(phase: &mut Phase) {
            *phase = Phase::Placing(Placement { request: RequestDigest::default(), account: "".into() });
        }
        let events: [(_, fn(&mut Phase), _, _); _] = [
            ("an order is asked for", ask, "Placing", None),
            ("the CA makes it", |it| it.placed(view(Pending)), "Placed", None),
            ("the record does not hold it yet", Phase::forget_recorded, "Placed", None),
            ("the record holds it", |it| it.resume(URL, Time::default()), "Recorded", Some(Pending)),
            ("the process restarts", |it| *it = Phase::default(), "Idle", None),
            ("it finds the order on record", |it| it.resume(URL, Time::default()), "Recorded", None),
            ("the CA calls it ready", |it| says(it, Ready), "Recorded", Some(Ready)),
            ("the record holds another order", |it| it.resume("other", Time::default()), "Recorded", None),
            ("a reply about the first changes nothing", |it| says(it, Valid), "Recorded", None),
            ("the record holds no order", Phase::forget_recorded, "Idle", None),
        ];
        let mut phase = Phase::default();
        for (event, apply, next, status) in events {
            apply(&mut phase);
            assert_eq!((<&str>::from(&phase), phase.live().and_then(LiveOrder::status)), (next, status), "{event}");
        }
    }
}

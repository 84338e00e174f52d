//! Why a certificate may be issued while the last one for the same names is fresh.
//!
//! Each excuse names one event and is used once. An order uses up all that were open when it was recorded.

use std::collections::{BTreeMap, BTreeSet};

use super::Record;
use super::pairs::WATCH_LAG;

/// No schedule renews before half of the lifetime, nor `renew-before` before a quarter. The margin is for the spread.
const DUE_AT_PERCENT: i64 = 40;
const DUE_AT_PERCENT_IF_ASKED: i64 = 20;

/// The issuances for one namespace and set of names.
#[derive(Clone, Debug, Default)]
pub(super) struct Issuances {
    last: Option<Issuance>,
    /// When the order that the record holds, or last held, was recorded.
    recorded_at: i64,
    /// When something that can end an order in flight last happened before the last finalized order had ended.
    interrupted_at: Option<i64>,
    /// When the record, or the right to its keys, was last lost.
    lost_at: Option<i64>,
    /// Each request for a renewal, with the time from which it counts.
    asked: BTreeMap<String, i64>,
    used: BTreeSet<String>,
}

#[derive(Clone, Debug)]
struct Issuance {
    order: String,
    /// The CA, the key type and the profile.
    kind: String,
    at: i64,
    lifetime: i64,
    recorded_at: i64,
    is_in_flight: bool,
    was_stored: bool,
}

/// An order that the CA has finalized.
pub(super) struct Finalized<'a> {
    pub order: &'a str,
    /// As it was when it last held the order.
    pub record: &'a Record,
    pub lifetime: i64,
    pub renews_early: bool,
    /// What is wrong with the certificate that the record holds, if anything.
    pub fault: Option<&'static str>,
}

impl Issuances {
    pub fn note_record(&mut self, now: i64, record: &Record, has_new_order: bool) {
        if has_new_order {
            self.recorded_at = now;
        }
        if let Some(last) = &mut self.last {
            last.was_stored |= holds(record, &last.order);
            last.is_in_flight &= record.order.as_ref() == Some(&last.order);
        }
    }

    pub fn note_interruption(&mut self, now: i64) {
        if self.last.as_ref().is_none_or(|last| last.is_in_flight || last.was_stored) {
            self.interrupted_at = Some(now);
        }
    }

    pub fn note_loss(&mut self, now: i64) {
        self.lost_at = Some(now);
    }

    pub fn note_request(&mut self, request: String, from: i64) {
        self.asked.entry(request).or_insert(from);
    }

    /// Returns whether the certificate is the first, is due or has an excuse.
    pub fn note_finalized(&mut self, now: i64, new: &Finalized<'_>) -> bool {
        let ca = new.order.split('/').nth(2).unwrap_or_default();
        let issuance = Issuance {
            order: new.order.to_owned(),
            kind: format!("{ca} {}", new.record.kind),
            at: now,
            lifetime: new.lifetime,
            recorded_at: self.recorded_at,
            is_in_flight: true,
            was_stored: false,
        };
        let last = self.last.replace(issuance.clone());
        let mut open = Vec::new();
        if let Some(last) = last.as_ref().filter(|last| !holds(new.record, &last.order)) {
            let concerns_it = |at: &i64| *at >= last.recorded_at - WATCH_LAG;
            open.extend(self.lost_at.filter(concerns_it).map(|at| format!("the record was lost at {at}")));
            let interrupted_at = self.interrupted_at.filter(|at| concerns_it(at) && !last.was_stored);
            open.extend(interrupted_at.map(|at| format!("{} was interrupted at {at}", last.order)));
        }
        let held = new.record.current.as_ref().map(|current| &current.key_pair.serial);
        open.extend(held.zip(new.fault).map(|(serial, fault)| format!("{serial} {fault}")));
        // A request that came after this order was recorded may get an order of its own.
        let (served, later): (Vec<_>, Vec<_>) = self.asked.iter().partition(|(_, from)| **from < self.recorded_at);
        open.extend(served.into_iter().map(|(request, _)| request.clone()));
        let mut later = later.into_iter().filter(|(_, from)| **from <= now).map(|(request, _)| request.clone());

        let has_excuse = open.iter().any(|excuse| !self.used.contains(excuse));
        self.used.extend(open);
        let percent = if new.renews_early { DUE_AT_PERCENT_IF_ASKED } else { DUE_AT_PERCENT };
        last.is_none_or(|last| last.kind != issuance.kind || now >= last.at + last.lifetime * percent / 100)
            || has_excuse
            || later.any(|request| self.used.insert(request))
    }
}

fn holds(record: &Record, order: &str) -> bool {
    record.current.as_ref().is_some_and(|current| current.order.as_deref() == Some(order))
}

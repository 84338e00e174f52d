//! When a status is written. Each write reloads the routers, so as few are made as the user can bear.

use super::writes::{Delivered, MEMORY, RecentWrites, patch};
use crate::engine::runtime::{Context, Operation};
use crate::model::{Reason, State, Status, StatusChange, Target, TlsChange, doubling, millis, minutes};

/// Writes the status if it has changed and a write is due. `adoption` is reported once it is written.
pub fn write(
    ctx: &mut Context<'_>,
    target: &Target,
    writes: &mut RecentWrites,
    status: Status,
    adoption: Option<Delivered>,
) {
    let hint = &target.status;
    let changed = status.digest() != hint.digest;
    let reworded =
        (status.state, status.reason, status.serial.as_deref()) == (hint.state, hint.reason, hint.serial.as_deref());
    let rescheduled = status.next_attempt_at != hint.next_attempt_at;
    // New words or a new time for the same state are written ever more rarely.
    if reworded && (changed || rescheduled) {
        let delay = doubling(if changed { millis(500) } else { minutes(1) }, writes.rewordings, MEMORY - minutes(1));
        let since = writes.last.or((!changed).then_some(ctx.shared.started));
        if since.is_some_and(|since| !ctx.due_or_requeue(since + delay)) {
            return;
        }
    }
    let busy = ctx.operations.is_in_flight(&Operation::Deliver) || !ctx.can_start_or_requeue(&Operation::Write);

    if !(changed || rescheduled) || busy {
        return;
    }
    let is_served_check = [status.reason, hint.reason].contains(&Some(Reason::NotServed));
    // `migrate` waits for this status. It has just written the object itself, so the routers are reloading anyway.
    let ends_a_move = !target.settings.issued_by.is_empty()
        && hint.reason.is_none_or(|reason| reason == Reason::Conflict)
        && status.reason != Some(Reason::Conflict);
    let can_wait = !changed
        || is_served_check
        || (!ends_a_move && status.state == Some(State::Ready) && hint.state.is_none_or(|state| state == State::Ready));
    if can_wait && let Some(next_wave) = ctx.shared.status_pacer.full_until(ctx.now) {
        return ctx.requeue_at(next_wave);
    }
    if patch(ctx, target, TlsChange::Keep, StatusChange::Set(status.into())) {
        if can_wait {
            ctx.shared.status_pacer.count_write();
        }
        writes.rewordings = if reworded { writes.rewordings + 1 } else { 0 };
        writes.begin(&target.key, adoption);
    }
}

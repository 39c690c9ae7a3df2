//! Making each rule's charge match what a take really cost.

use super::bookings::{has_later_turns, has_turns, turn_of};
use super::limiter::Limiter;
use crate::rules::{Charge, PoolKind};
use crate::state::{Record, Status, Usage};
use crate::time::{NS_PER_MS, Time};

impl Limiter<'_> {
    /// Ends a hold, live or expired, at its `actual` cost. `None` releases it.
    pub(super) fn close_hold(&mut self, record: &Record, actual: Option<u64>) {
        let (now, has_bookings) = (self.now(), self.has_bookings());
        let state = self.state.edit();
        for usage in &mut state.usages {
            let Some(mut charged) = record.cost_under(usage) else { continue };
            let kind = usage.count.pool_kind();
            if record.status == Status::Held {
                usage.held = usage.held.saturating_sub(record.held_in(usage));
            } else if kind.is_some() && record.is_in(usage) {
                // A pool took the units back when the hold expired.
                charged = 0;
            }
            let owed = if kind == Some(PoolKind::Concurrent) { 0 } else { actual.unwrap_or(0) };
            if owed < charged {
                refund_take(usage, record, charged, owed, has_bookings, now);
            } else if owed > charged && !kind.is_some_and(PoolKind::is_strict) {
                usage.charge(owed.saturating_sub(charged), now);
                state.last_grant = now;
            }
        }
        self.follow_lower_cost(record, record.charged, actual.unwrap_or(0));
    }

    /// Lowers the cost of a settled take from `from` to `to`.
    pub(super) fn refund(&mut self, record: &Record, from: u64, to: u64) {
        debug_assert!(to < from);
        let (now, has_bookings) = (self.now(), self.has_bookings());
        let settled_at = Time(record.ends_ms.saturating_mul(NS_PER_MS));
        for usage in &mut self.state.edit().usages {
            let Some(charged) = record.cost_under(usage) else { continue };
            if !record.is_in(usage) || usage.count.pool_kind() == Some(PoolKind::Concurrent) {
                continue;
            }
            // What a higher settle added has the settle's date, and goes back first.
            let added = from.saturating_sub(charged.max(record.granted));
            if !(has_bookings && has_turns(usage)) {
                let units = added.min(from.saturating_sub(to));
                usage.refund(units, Charge { units: added, at: settled_at }, now);
            }
            refund_take(usage, record, charged.min(from), to, has_bookings, now);
        }
        self.follow_lower_cost(record, from, to);
    }

    fn follow_lower_cost(&mut self, record: &Record, from: u64, to: u64) {
        if to < from {
            self.lift_lock_of(record, to);
        }
        if to == 0 && from == record.charged {
            self.cancel_booking(record);
        }
    }
}

/// Lowers what the take itself charged to `usage`, from `charged` to `to`.
fn refund_take(
    usage: &mut Usage,
    record: &Record,
    charged: u64,
    to: u64,
    has_bookings: bool,
    now: Time,
) {
    let at = match has_turns(usage) {
        true if has_bookings || has_later_turns(usage, record, now) => return,
        true => turn_of(record),
        false if usage.is_in_force() && usage.count.rule().is_gcra() => turn_of(record),
        false => record.charged_at,
    };
    if record.is_in(usage) {
        usage.refund(charged.saturating_sub(to), Charge { units: charged, at }, now);
    }
}

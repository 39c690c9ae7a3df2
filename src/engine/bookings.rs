//! The turns that MAXWAIT books on a `gcra`.
//!
//! A booking is charged at once, and its turn is the moment at which the bucket has paid that off.
//! The next turn is worked out from the debt, so any refund would put it beside one that somebody
//! already has. While turns are booked, units therefore go back only from the end of the line.

use super::limiter::Limiter;
use crate::rules::{Charge, Count};
use crate::state::{Record, Usage};
use crate::time::{NS_PER_MS, Time};

/// Separate runs of released turns that a key keeps track of. Any more stay charged.
const MOST_GAPS: usize = 64;

/// Whether this is a bucket with turns still to come: one that is overdrawn, in force or not.
pub(super) fn has_turns(usage: &Usage) -> bool {
    matches!(usage.count, Count::Gcra(..)) && usage.count.used() > usage.capacity()
}

/// When a charge counts as made: a booking's, at its turn. Its wait was rounded up.
pub(super) fn turn_of(record: &Record) -> Time {
    let wait_ms = record.wait_ms.saturating_sub(1);
    Time(record.charged_at.ns().saturating_add(wait_ms.saturating_mul(NS_PER_MS)))
}

/// Format 1 kept no places. For a booking from then, the debt shows whether later ones follow it.
pub(super) fn has_later_turns(usage: &Usage, record: &Record, now: Time) -> bool {
    let last_turn_ms = usage.count.wait_until_used(usage.capacity(), now).ends_ms(now);
    let own_turn_ms = record.charged_at.ms().saturating_add(record.wait_ms).max(now.ms());
    record.wait_ms > 0 && last_turn_ms > own_turn_ms.saturating_add(1)
}

impl Limiter<'_> {
    pub(super) fn has_bookings(&self) -> bool {
        self.extras().is_some_and(|extras| extras.bookings.is_some())
    }

    /// Returns the booking's place. Without an id it can't be released, so it is noted only if
    /// the key has ids that can.
    pub(super) fn book(&mut self, units: u64, has_id: bool) -> u64 {
        if !has_id && self.ids.summary().ids == 0 {
            return 0;
        }
        let bookings = self.state.edit().extras_mut().bookings.get_or_insert_default();
        bookings.last_place = bookings.last_place.saturating_add(units);
        bookings.last_place
    }

    /// A bucket that is no longer overdrawn has had its last turn.
    pub(super) fn close_served_bookings(&mut self) {
        if self.has_bookings() && !self.state.usages.iter().any(has_turns) {
            self.state.refresh().extras_mut().bookings = None;
        }
    }

    /// Gives up a turn that has not come yet. If later ones are booked, it stays empty until they
    /// are given up too.
    pub(super) fn cancel_booking(&mut self, record: &Record) {
        let (now, turn) = (self.now(), turn_of(record));
        let state = self.state.edit();
        let bookings = state.extras.as_mut().and_then(|extras| extras.bookings.as_mut());
        let Some(bookings) = bookings.filter(|_| record.booked_place != 0 && now <= turn) else {
            return;
        };
        let (mut before, mut last) =
            (record.booked_place.saturating_sub(record.granted), record.booked_place);
        bookings.gaps.retain(|gap| {
            let touches = gap.1 == before || gap.0 == last;
            if touches {
                (before, last) = (before.min(gap.0), last.max(gap.1));
            }
            !touches
        });
        if last != bookings.last_place {
            bookings.gaps.push((before, last));
            bookings.gaps.sort_unstable();
            bookings.gaps.drain(..bookings.gaps.len().saturating_sub(MOST_GAPS));
            return;
        }
        bookings.last_place = before;
        for usage in state.usages.iter_mut().filter(|usage| has_turns(usage) && record.is_in(usage))
        {
            let units = record.held_in(usage);
            usage.refund(units, Charge { units, at: turn }, now);
            // The turns in the gap may have passed meanwhile, and their units with them.
            if let Count::Gcra(rule, debt) = &mut usage.count {
                rule.clear_overdraft(
                    debt,
                    last.saturating_sub(before).saturating_sub(record.granted),
                );
            }
        }
        self.close_served_bookings();
    }
}

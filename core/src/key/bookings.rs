//! The turns that MAXWAIT books on a `gcra`.
//!
//! A booking is charged at once, and its turn is the moment at which the bucket has paid that off.
//! The next turn is worked out from the debt, so any refund would put it beside one that somebody
//! already has. While turns are booked, units therefore go back only from the end of the line.

use super::{Counts, Record, Usage};
use crate::Time;
use crate::limit::{Charge, Count};

/// Separate runs of released turns that a key keeps track of. Any more stay charged.
const MOST_GAPS: usize = 64;

/// It has turns for as long as the bucket is overdrawn by them.
#[derive(Clone, Debug, Default)]
pub struct Bookings {
    pub turns: Option<Box<Turns>>,
}

/// A booking's place is the number of units booked up to and with it.
#[derive(Clone, Debug, Default)]
pub struct Turns {
    pub last_place: u64,
    /// Runs of places that were given back while later ones were still booked, in order. Each is
    /// the place before the run and the run's last.
    pub gaps: Vec<(u64, u64)>,
}

impl Bookings {
    /// A bucket that is no longer overdrawn has had its last turn.
    pub(super) fn advance(&mut self, counts: &Counts) {
        self.turns.take_if(|_| !counts.iter().any(Usage::has_turns));
    }

    /// Returns the booking's place.
    pub fn book(&mut self, units: u64) -> u64 {
        let turns = self.turns.get_or_insert_default();
        turns.last_place = turns.last_place.saturating_add(units);
        turns.last_place
    }

    /// Whether a refund to `usage` would move turns that are booked.
    pub(super) fn withhold_from(&self, usage: &Usage) -> bool {
        self.turns.is_some() && usage.has_turns()
    }

    /// Gives up a turn that has not come yet. If later ones are booked, it stays empty until they
    /// are given up too.
    pub(super) fn cancel(&mut self, record: &Record, counts: &mut Counts, now: Time) {
        let is_to_come = record.booked_place != 0 && now <= record.turn();
        let Some(turns) = self.turns.as_mut().filter(|_| is_to_come) else { return };
        let mut last = record.booked_place;
        let mut before = last.saturating_sub(record.granted);
        turns.gaps.retain(|gap| {
            let touches = gap.1 == before || gap.0 == last;
            if touches {
                before = before.min(gap.0);
                last = last.max(gap.1);
            }
            !touches
        });
        if last != turns.last_place {
            turns.gaps.push((before, last));
            turns.gaps.sort_unstable();
            turns.gaps.drain(..turns.gaps.len().saturating_sub(MOST_GAPS));
            return;
        }
        turns.last_place = before;
        for usage in counts.change().iter_mut().filter(|own| own.has_turns() && record.is_in(own)) {
            let units = record.held_in(usage);
            usage.refund(units, Charge { units, at: record.turn() }, now);
            usage.lows.forget_before(now);
            // The turns in the gap may have passed meanwhile, and their units with them.
            if let Count::Gcra(rule, debt) = &mut usage.count {
                rule.clear_overdraft(debt, (last - before).saturating_sub(record.granted));
            }
        }
        self.advance(counts);
    }
}

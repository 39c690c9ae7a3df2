//! `warmup`: capacity that ramps up after the server starts.

use super::Count;
use crate::{Time, Wait};

/// A rule's capacity from now on. Without a warm-up, or after it, that is the full one.
#[derive(Clone, Copy)]
pub struct Ramp {
    full: u64,
    length_ms: u64,
    left_ms: u64,
}

impl Ramp {
    /// `uptime_ms` is asked only if there is a warm-up.
    pub fn new(full: u64, warmup_ms: Option<u64>, uptime_ms: &dyn Fn() -> u64) -> Self {
        let left_ms = warmup_ms.map_or(0, |ms| ms.saturating_sub(uptime_ms()));
        Self { full, length_ms: warmup_ms.unwrap_or(0), left_ms }
    }

    pub fn capacity(&self) -> u64 {
        self.capacity_in(0)
    }

    fn capacity_in(&self, ms: u64) -> u64 {
        let Some(left_ms @ 1..) = self.left_ms.checked_sub(ms) else { return self.full };
        let share = u128::from(self.full) * u128::from(self.length_ms - left_ms);
        ((share / u128::from(self.length_ms)) as u64).max(1).min(self.full)
    }

    /// How long until the capacity is at least `units`.
    pub fn wait_for_capacity(&self, units: u64) -> Wait {
        let fits_in = |ms| self.capacity_in(ms) >= units;
        if units > self.full { Wait::Never } else { Wait::Ms(self.first_ms(fits_in)) }
    }

    /// How long until `cost` fits beside what `count` has in use.
    pub fn wait(&self, count: &Count, cost: u64, now: Time) -> Wait {
        match self.full.checked_sub(cost) {
            None => Wait::Never,
            Some(room) if self.left_ms == 0 => count.wait_until_used(room, now),
            Some(room) => self.wait_while_rising(count, cost, room, now),
        }
    }

    #[cold]
    fn wait_while_rising(&self, count: &Count, cost: u64, full_room: u64, now: Time) -> Wait {
        // Asking a log at each step of a bisection would walk it forty times, so this walks it once.
        if let Count::Sliding(rule, log) = count {
            let needed_without = |units: u64| log.used.saturating_add(cost).saturating_sub(units);
            let last_to_go = log.last_where(|instant| {
                let needed = needed_without(instant.units_before);
                let gone = rule.wait_until_gone(instant.at_ms, now);
                !matches!(gone, Wait::Ms(ms) if self.capacity_in(ms) >= needed)
            });
            let Some(last) = last_to_go else { return self.wait_for_capacity(needed_without(0)) };
            let needed = needed_without(last.units_before.saturating_add(log.units_at(last)));
            return rule.wait_until_gone(last.at_ms, now).max(self.wait_for_capacity(needed));
        }
        let fits_in = |ms| {
            let room = self.capacity_in(ms).checked_sub(cost);
            room.is_some_and(|room| count.wait_until_used(room, now) <= Wait::Ms(ms))
        };
        count.wait_until_used(full_room, now).max(Wait::Ms(self.first_ms(fits_in)))
    }

    /// The first millisecond from which `is_so` holds, or the end of the warm-up. Capacity only
    /// rises and usage only falls, so it can be bisected.
    fn first_ms(&self, is_so: impl Fn(u64) -> bool) -> u64 {
        let mut low_ms = 0;
        let mut high_ms = self.left_ms;
        while low_ms < high_ms {
            let middle_ms = low_ms.midpoint(high_ms);
            if is_so(middle_ms) { high_ms = middle_ms } else { low_ms = middle_ms + 1 }
        }
        low_ms
    }
}

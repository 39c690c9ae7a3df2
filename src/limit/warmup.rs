//! `warmup`: capacity that ramps up after the server starts.

use super::rule::Rule;
use crate::time::{Time, Wait};

/// A rule's capacity from now on. Without a warm-up, or after it, that is the full one.
#[derive(Clone, Copy)]
pub struct Ramp {
    full: u64,
    length_ms: u64,
    left_ms: u64,
}

impl Ramp {
    pub const NONE: Self = Self { full: 0, length_ms: 0, left_ms: 0 };

    #[inline]
    pub fn new(full: u64, warmup_ms: Option<u64>, uptime_ms: u64) -> Self {
        let left_ms = warmup_ms.map_or(0, |ms| ms.saturating_sub(uptime_ms));
        Self { full, length_ms: warmup_ms.unwrap_or(0), left_ms }
    }

    #[inline]
    pub fn capacity(&self) -> u64 {
        self.capacity_in(0)
    }

    #[inline]
    fn capacity_in(&self, ms: u64) -> u64 {
        let Some(left_ms @ 1..) = self.left_ms.checked_sub(ms) else {
            return self.full;
        };
        let elapsed_ms = self.length_ms.saturating_sub(left_ms);
        let share = u128::from(self.full).saturating_mul(elapsed_ms.into());
        (share.checked_div(self.length_ms.into()).unwrap_or(0) as u64).max(1).min(self.full)
    }

    /// How long until `cost` fits in `rule`.
    pub fn wait(&self, rule: &dyn Rule, cost: u64, now: Time) -> Wait {
        let wait_at = |capacity: u64| {
            capacity.checked_sub(cost).map_or(Wait::Never, |room| rule.wait_until_used(room, now))
        };
        // Capacity only rises and usage only falls, so the first moment that fits can be bisected.
        let (mut low_ms, mut high_ms) = (0, self.left_ms);
        while low_ms < high_ms {
            let middle_ms = low_ms.midpoint(high_ms);
            if wait_at(self.capacity_in(middle_ms)) <= Wait::Ms(middle_ms) {
                high_ms = middle_ms;
            } else {
                low_ms = middle_ms.saturating_add(1);
            }
        }
        wait_at(self.full).max(Wait::Ms(low_ms))
    }
}

//! The count of `fixed` and `calendar`, which differ only in when a window ends.

use super::{Charge, add_used};
use crate::time::{Time, Wait};

/// All 0 while no window is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub used: u64,
    pub opened_ms: u64,
    pub ends_ms: u64,
}

impl Window {
    pub fn is_open(&self) -> bool {
        self.ends_ms != 0
    }

    pub(super) fn advance(&mut self, now: Time) {
        if now.ms() >= self.ends_ms {
            *self = Self::default();
        }
    }

    pub(super) fn wait_until_used(&self, units: u64, now: Time) -> Wait {
        if self.used <= units { Wait::NONE } else { Wait::until(self.ends_ms, now) }
    }

    /// `ends_ms` is asked only if this charge opens the window.
    pub(super) fn charge(&mut self, units: u64, now: Time, ends_ms: impl FnOnce() -> u64) {
        if !self.is_open() {
            (self.opened_ms, self.ends_ms) = (now.ms(), ends_ms());
            debug_assert!(self.opened_ms < self.ends_ms);
        }
        self.used = add_used(self.used, units);
    }

    pub(super) fn refund(&mut self, units: u64, charge: Charge) {
        if charge.at.ms() >= self.opened_ms {
            self.used = self.used.saturating_sub(units);
        }
    }
}

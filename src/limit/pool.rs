//! `total`, `concurrent` and `stock`: units that time never gives back. The three differ only in
//! what becomes of a hold, and in where the count comes from.

use super::rule::{Charge, MAX_USED, Rule, add_used};
use crate::time::{Time, Wait};
use crate::wire::{Reader, Writer};
use std::fmt;

/// For `stock`, `count` is available + held + sold, and `used` is held + sold. A shortfall is
/// `used` above `count`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    count: u64,
    used: u64,
}

impl Pool {
    /// `off` is a pool that is never charged, and a `stock` limit has no count of its own.
    pub const EMPTY: Self = Self::new(0);

    pub const fn new(count: u64) -> Self {
        Self { count, used: 0 }
    }

    #[inline]
    pub fn decode(input: &mut Reader) -> Option<Self> {
        Some(Self { count: input.varint_in(0..=MAX_USED)?, used: input.fixed()? })
    }
}

impl Rule for Pool {
    fn capacity(&self) -> u64 {
        self.count
    }

    fn resize(&mut self, capacity: u64) {
        self.count = capacity;
    }

    fn used(&self) -> u64 {
        self.used
    }

    fn advance(&mut self, _from: Time, _now: Time) {}

    fn wait_until_used(&self, units: u64, _now: Time) -> Wait {
        if self.used <= units { Wait::NONE } else { Wait::Never }
    }

    fn charge(&mut self, units: u64, _now: Time) {
        self.used = add_used(self.used, units);
    }

    fn refund(&mut self, units: u64, _charge: Charge, _now: Time) {
        self.used = self.used.saturating_sub(units);
    }

    fn encode(&self, out: &mut Writer) {
        out.varint(self.count).raw(&self.used.to_be_bytes());
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, " {}", self.count)
    }
}

//! `gcra`: a token bucket that refills smoothly.

use super::bucket::{Bucket, quotient};
use super::{Charge, MAX_USED, Meter, Spelled};
use crate::{NS_PER_MS, Time, Wait};

/// Its count is a debt in ticks. A unit is as many ticks as the period has nanoseconds, and `count`
/// ticks refill each nanosecond. The largest debt, 10^18 units of a ten-year period, takes 119 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gcra {
    pub count: u64,
    pub period_ms: u64,
    pub burst: u64,
}

impl Gcra {
    fn bucket(&self, debt: u128) -> Bucket {
        Bucket { unit: self.period_ms.wrapping_mul(NS_PER_MS).into(), debt }
    }

    /// No product of two 64-bit numbers overflows here, and a period is at most ten years.
    fn refill_in(&self, ns: u64) -> u128 {
        u128::from(self.count).wrapping_mul(ns.into())
    }

    /// Takes the part of a unit that is left in a bucket with no whole one.
    pub fn empty(&self, debt: &mut u128) {
        *debt = self.bucket(*debt).ticks(self.burst).max(*debt);
    }

    /// Refills up to `units`, but no more than clears the debt beyond an empty bucket.
    pub fn clear_overdraft(&self, debt: &mut u128, units: u64) {
        let bucket = self.bucket(*debt);
        *debt = debt.saturating_sub(bucket.ticks(units).min(bucket.excess_over(self.burst)));
    }

    /// The part of a unit that `old` has refilled, in this rule's ticks. A new bucket keeps it, or
    /// limits that follow one another quickly would never finish a unit.
    pub fn fraction_from(&self, old: &Self, old_debt: u128) -> u128 {
        let old = old.bucket(old_debt);
        let part = old.ticks(old.used()).saturating_sub(old.debt);
        part.saturating_mul(self.bucket(0).unit).checked_div(old.unit).unwrap_or(0)
    }
}

impl Meter for Gcra {
    type Used = u128;

    fn name(&self) -> &'static str {
        "gcra"
    }

    fn figures(&self) -> String {
        let rate = format!("{}/{}", self.count, Spelled(self.period_ms));
        if self.burst == self.count { rate } else { format!("{rate} burst={}", self.burst) }
    }

    fn capacity_mut(&mut self) -> &mut u64 {
        &mut self.burst
    }

    fn period_ms(&self) -> Option<u64> {
        Some(self.period_ms)
    }

    fn used(&self, debt: &u128) -> u64 {
        self.bucket(*debt).used()
    }

    fn advance(&self, debt: &mut u128, from: Time, now: Time) {
        *debt = debt.saturating_sub(self.refill_in(now.ns_since(from)));
    }

    fn wait_until_used(&self, debt: &u128, units: u64, _now: Time) -> Wait {
        match (self.bucket(*debt).excess_over(units), self.refill_in(NS_PER_MS)) {
            (0, _) => Wait::NONE,
            (_, 0) => Wait::Never,
            (excess, each_ms) => Wait::Ms(quotient(excess, each_ms)),
        }
    }

    fn charge(&self, debt: &mut u128, units: u64, _now: Time) {
        let bucket = self.bucket(*debt).charged(units);
        *debt = bucket.debt.min(bucket.ticks(MAX_USED));
    }

    fn refund(&self, debt: &mut u128, units: u64, charge: Charge, now: Time) {
        let (bucket, refilled) = (self.bucket(*debt), self.refill_in(now.ns_since(charge.at)));
        let outstanding = bucket.ticks(charge.units).saturating_sub(refilled);
        *debt = debt.saturating_sub(bucket.ticks(units).min(outstanding));
    }
}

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

    /// How long until the bucket has `units`, or `None` if it never will.
    pub fn ns_until_it_has(&self, units: u64, debt: u128) -> Option<u64> {
        let excess = self.bucket(debt).excess_over(self.burst.checked_sub(units)?);
        (self.count > 0).then(|| quotient(excess, self.count.into()))
    }

    /// The low bits of a debt that [`Gcra::coarse`] drops, so that an empty bucket's fits with room.
    fn fine_bits(&self) -> u32 {
        (self.bucket(0).ticks(self.burst) >> 62).checked_ilog2().map_or(0, |bit| bit + 1)
    }

    /// A debt in 64 bits, rounded down. It is exact unless the bucket holds over 2^62 ticks.
    pub fn coarse(&self, debt: u128) -> u64 {
        (debt >> self.fine_bits()).try_into().unwrap_or(u64::MAX)
    }

    /// Gives back `units` of `charge`, but no more than the `lowest` coarse debt since it, if other
    /// charges have come since. It returns what it gave, as a coarse debt that is rounded up.
    pub fn refund_down_to_low(
        &self,
        debt: &mut u128,
        units: u64,
        charge: Charge,
        lowest: Option<u64>,
        now: Time,
    ) -> u64 {
        let fine_bits = self.fine_bits();
        let lowest = lowest.map_or(*debt, |coarse| u128::from(coarse) << fine_bits);
        // The lows may be known only roughly, but the charge itself was in the debt all along.
        let most = lowest.max(self.unrefilled(charge, now)).min(*debt);
        let refund = self.bucket(0).ticks(units).min(most);
        *debt -= refund;
        self.coarse(refund + ((1 << fine_bits) - 1))
    }

    /// What would be left of `charge` if all refill since had gone to it.
    fn unrefilled(&self, charge: Charge, now: Time) -> u128 {
        self.bucket(0).ticks(charge.units).saturating_sub(self.refill_in(now.ns_since(charge.at)))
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
        *debt = debt.saturating_sub(self.bucket(0).ticks(units).min(self.unrefilled(charge, now)));
    }
}

//! `gcra`: a token bucket that refills smoothly.

use super::duration::{MAX_MS, Spelled};
use super::rule::{Charge, MAX_COUNT, MAX_USED, Rule};
use crate::bucket::{Bucket, quotient};
use crate::time::{NS_PER_MS, Time, Wait};
use crate::wire::{Reader, Writer};
use std::fmt;

/// A unit is as many ticks as the period has nanoseconds, and `count` ticks refill each
/// nanosecond. The largest debt, 10^18 units of a ten-year period, takes 119 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gcra {
    count: u64,
    period_ms: u64,
    burst: u64,
    debt: u128,
}

impl Gcra {
    pub fn new(count: u64, period_ms: u64) -> Self {
        Self { count, period_ms, burst: count, debt: 0 }
    }

    #[inline]
    pub fn decode(input: &mut Reader) -> Option<Self> {
        Some(Self {
            count: input.varint_in(0..=MAX_COUNT)?,
            period_ms: input.varint_in(1..=MAX_MS)?,
            burst: input.varint_in(0..=MAX_COUNT)?,
            debt: u128::from_be_bytes(input.array()?),
        })
    }

    pub fn has_rate_of(&self, other: &Self) -> bool {
        (self.count, self.period_ms) == (other.count, other.period_ms)
    }

    /// Gives this bucket, which lacks as many whole units as `old` does, the part of a unit that
    /// `old` has refilled. Without it, two limits that alternate would never finish a unit.
    pub fn keep_fraction_of(&mut self, old: &Self) {
        let old = old.bucket();
        let part = old.ticks(old.used()).saturating_sub(old.debt);
        let scaled = part.saturating_mul(self.bucket().unit).checked_div(old.unit);
        self.update(|bucket| bucket.refill(scaled.unwrap_or(0)));
    }

    fn bucket(&self) -> Bucket {
        Bucket { unit: self.period_ms.saturating_mul(NS_PER_MS).into(), debt: self.debt }
    }

    fn update(&mut self, change: impl FnOnce(&mut Bucket)) {
        let mut bucket = self.bucket();
        change(&mut bucket);
        self.debt = bucket.debt.min(bucket.ticks(MAX_USED));
    }

    fn refill_in(&self, ns: u64) -> u128 {
        u128::from(self.count).saturating_mul(ns.into())
    }
}

impl Rule for Gcra {
    fn capacity(&self) -> u64 {
        self.burst
    }

    fn resize(&mut self, capacity: u64) {
        self.burst = capacity;
    }

    fn used(&self) -> u64 {
        self.bucket().used()
    }

    fn advance(&mut self, from: Time, now: Time) {
        let refilled = self.refill_in(now.ns_since(from));
        self.update(|bucket| bucket.refill(refilled));
    }

    fn wait_until_used(&self, units: u64, _now: Time) -> Wait {
        match (self.bucket().excess_over(units), self.refill_in(NS_PER_MS)) {
            (0, _) => Wait::NONE,
            (_, 0) => Wait::Never,
            (excess, each_ms) => Wait::Ms(quotient(excess, each_ms)),
        }
    }

    fn charge(&mut self, units: u64, _now: Time) {
        self.update(|bucket| bucket.charge(units));
    }

    fn refund(&mut self, units: u64, charge: Charge, now: Time) {
        let refilled = self.refill_in(now.ns_since(charge.at));
        self.update(|bucket| {
            let outstanding = bucket.ticks(charge.units).saturating_sub(refilled);
            bucket.refill(bucket.ticks(units).min(outstanding));
        });
    }

    fn encode(&self, out: &mut Writer) {
        out.varint(self.count).varint(self.period_ms).varint(self.burst);
        out.raw(&self.debt.to_be_bytes());
    }
}

impl fmt::Display for Gcra {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, " {}/{}", self.count, Spelled(self.period_ms))?;
        if self.burst != self.count {
            write!(out, " burst={}", self.burst)?;
        }
        Ok(())
    }
}

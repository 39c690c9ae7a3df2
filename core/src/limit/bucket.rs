//! The one GCRA, which serves both `CL.THROTTLE` and the `gcra` rule.
//!
//! It counts in ticks: a unit is a whole number of them and so is a nanosecond's refill, so
//! nothing is ever rounded. Products stop at the top of 128 bits, far above any debt, which
//! leaves every comparison exact.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    /// Ticks in one unit. At least 1.
    pub unit: u128,
    /// Ticks missing from a full bucket.
    pub debt: u128,
}

/// Rounded up, and at most `u64::MAX`. Most figures fit 64 bits, where this is one instruction.
#[inline]
pub fn quotient(ticks: u128, each: u128) -> u64 {
    match (u64::try_from(ticks), u64::try_from(each)) {
        (Ok(ticks), Ok(each @ 1..)) => ticks.div_ceil(each),
        _ => ticks.div_ceil(each.max(1)).try_into().unwrap_or(u64::MAX),
    }
}

impl Bucket {
    pub fn ticks(&self, units: u64) -> u128 {
        match u64::try_from(self.unit) {
            Ok(unit) => u128::from(unit).wrapping_mul(units.into()),
            Err(_) => self.unit.saturating_mul(units.into()),
        }
    }

    /// Whole units that are not there yet.
    #[inline]
    pub fn used(&self) -> u64 {
        quotient(self.debt, self.unit)
    }

    /// Ticks that must refill before at most `units` are used.
    pub fn excess_over(&self, units: u64) -> u128 {
        self.debt.saturating_sub(self.ticks(units))
    }

    pub fn charged(self, units: u64) -> Self {
        Self { debt: self.debt.saturating_add(self.ticks(units)), ..self }
    }
}

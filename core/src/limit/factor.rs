//! `x2`: an override that scales every rule.

use super::text::read_factor;
use super::{Gcra, Limit, MAX_COUNT, MAX_MS, Rule};
use crate::{Quoted, Result, invalid};
use std::fmt;

const ONE: u64 = 1_000;

/// In thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factor(u64);

impl Factor {
    /// From `x2` or `x0.5`. `None` if the text doesn't start as a factor does.
    pub fn parse(text: &[u8]) -> Option<Result<Self>> {
        let number = str::from_utf8(text).ok()?.trim().strip_prefix(['x', 'X', '\u{d7}'])?;
        let text = Quoted(text);
        let fault =
            || invalid!("a factor is from x0.001 to x1000, with up to 3 decimals, not {text}");
        Some(read_factor(number, ONE).and_then(Self::of_thousandths).ok_or_else(fault))
    }

    pub fn of_thousandths(thousandths: u64) -> Option<Self> {
        (1..=1_000 * ONE).contains(&thousandths).then_some(Self(thousandths))
    }

    pub fn thousandths(self) -> u64 {
        self.0
    }

    /// The product, as near as a factor can be to it.
    pub fn and(self, other: Self) -> Self {
        Self((self.0 * other.0 / ONE).clamp(1, 1_000 * ONE))
    }

    pub fn applied_to(self, limit: &Limit) -> Limit {
        let mut limit = limit.clone();
        for clause in limit.clauses.iter_mut().filter(|clause| !clause.rule.is_unlimited()) {
            clause.rule = match clause.rule.with_capacity(self.times(clause.rule.capacity())) {
                Rule::Gcra(bucket) => Rule::Gcra(self.with_its_rate(bucket)),
                other => other,
            };
        }
        limit
    }

    /// A limit that this factor makes into `scaled`. Rounding may hide which of several it was.
    pub fn taken_out_of(self, scaled: &Limit) -> Limit {
        let before = |count: u64| (count * ONE).div_ceil(self.0).min(MAX_COUNT);
        let mut limit = scaled.clone();
        for clause in limit.clauses.iter_mut().filter(|clause| !clause.rule.is_unlimited()) {
            clause.rule = match clause.rule.with_capacity(before(clause.rule.capacity())) {
                Rule::Gcra(bucket) => Rule::Gcra(Gcra { count: before(bucket.count), ..bucket }),
                other => other,
            };
        }
        limit
    }

    /// Rounded down, but never from something to nothing.
    fn times(self, count: u64) -> u64 {
        let product = u128::from(count) * u128::from(self.0) / u128::from(ONE);
        product.clamp(count.min(1).into(), MAX_COUNT.into()) as u64
    }

    /// Where the count would have to be rounded, a longer period keeps the rate exact.
    fn with_its_rate(self, bucket: Gcra) -> Gcra {
        let remainder = bucket.count % ONE * self.0 % ONE;
        let periods = ONE / num_integer::gcd(remainder, ONE);
        let periods = if bucket.period_ms * periods <= MAX_MS { periods } else { 1 };
        Gcra {
            count: self.times(bucket.count * periods),
            period_ms: bucket.period_ms * periods,
            ..bucket
        }
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "x{}", self.0 as f64 / ONE as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::Factor;
    use crate::simulation::auditor::limit;

    #[test]
    fn a_factor_that_is_taken_out_and_applied_again_changes_nothing() {
        let limits = ["5/m", "7/s burst=3", "sliding 3/h and calendar 101/month", "total 0"];
        for text in limits.into_iter().chain(["concurrent 9", "calendar unlimited/day"]) {
            for thousandths in [1, 333, 500, 1_000, 1_500, 2_000, 1_000_000] {
                let factor = Factor(thousandths);
                let scaled = factor.applied_to(&limit(text));
                let again = factor.applied_to(&factor.taken_out_of(&scaled));
                assert_eq!(again, scaled, "{text} {factor}");
            }
        }
    }
}

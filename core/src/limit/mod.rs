//! Limits: their text, and the arithmetic of each rule.

mod bucket;
mod calendar;
mod clause;
mod factor;
mod fixed;
mod gcra;
mod lockout;
mod period;
mod pool;
mod replacement;
mod rule;
mod sliding;
mod text;
mod warmup;
mod window;
mod zone;

pub(crate) use bucket::Bucket;
pub use calendar::Calendar;
pub use clause::{Clause, Limit, MAX_HISTORY, MAX_RULES};
pub use factor::Factor;
pub use fixed::Fixed;
pub use gcra::Gcra;
pub use lockout::Lockout;
pub(crate) use lockout::{Doubling, Lock};
pub use period::{MAX_MS, Spelled, Unit};
pub use pool::{Pool, PoolKind};
pub use rule::Rule;
pub(crate) use rule::{Charge, Count, Meter};
pub use sliding::Sliding;
pub(crate) use sliding::{Instant, Log};
pub use text::{Name, Named, duration, parse};
pub(crate) use warmup::Ramp;
pub(crate) use window::{Window, Windowed};
pub use zone::Zone;

/// The largest count or cost.
pub const MAX_COUNT: u64 = 1_000_000_000_000_000;
/// Where forced debt stops growing, so that it always fits a reply.
pub const MAX_USED: u64 = 1_000 * MAX_COUNT;

/// `used + units`, up to [`MAX_USED`].
pub(crate) fn add_used(used: u64, units: u64) -> u64 {
    used.saturating_add(units).min(MAX_USED)
}

/// Of a key's enforced rules, its quota is the one that ranks highest: that with the longest period,
/// and of two such the smaller. A rule with no period is the longest.
pub fn quota_rank(period_ms: Option<u64>, capacity: u64) -> impl Ord {
    (period_ms.unwrap_or(u64::MAX), std::cmp::Reverse(capacity))
}

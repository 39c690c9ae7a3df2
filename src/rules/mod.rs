//! The rules. A [`Rule`] is what a limit asks for, and a [`Count`] is what has been taken under one.

mod calendar;
mod count;
mod fixed;
mod gcra;
mod limit;
mod lockout;
mod period;
mod pool;
mod sliding;
mod warmup;
mod window;
mod zone;

pub use calendar::Calendar;
pub use count::{Charge, Count};
pub use fixed::Fixed;
pub use gcra::Gcra;
pub use limit::{Clause, Limit, MAX_RULES};
pub use lockout::{Doubling, Lock, Lockout};
pub use period::{MAX_MS, Spelled, Unit};
pub use pool::{Pool, PoolKind};
pub use sliding::{Instant, Log, Sliding};
pub use warmup::Ramp;
pub use window::Window;
pub use zone::Zone;

use std::fmt;

/// The largest count or cost.
pub const MAX_COUNT: u64 = 1_000_000_000_000_000;
/// Where forced debt stops growing, so that it always fits a reply.
pub const MAX_USED: u64 = 1_000 * MAX_COUNT;

/// `used + units`, up to [`MAX_USED`].
pub fn add_used(used: u64, units: u64) -> u64 {
    used.saturating_add(units).min(MAX_USED)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Gcra(Gcra),
    Fixed(Fixed),
    Sliding(Sliding),
    Calendar(Calendar),
    Pool(Pool),
}

impl Rule {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Gcra(_) => "gcra",
            Self::Fixed(_) => "fixed",
            Self::Sliding(_) => "sliding",
            Self::Calendar(_) => "calendar",
            Self::Pool(pool) => pool.kind.name(),
        }
    }

    /// The most units that can be in use without debt.
    pub fn capacity(&self) -> u64 {
        match self {
            Self::Gcra(rule) => rule.burst,
            Self::Fixed(rule) => rule.count,
            Self::Sliding(rule) => rule.count,
            Self::Calendar(rule) => rule.count,
            Self::Pool(rule) => rule.count,
        }
    }

    pub fn with_capacity(self, count: u64) -> Self {
        match self {
            Self::Gcra(rule) => Self::Gcra(Gcra { burst: count, ..rule }),
            Self::Fixed(rule) => Self::Fixed(Fixed { count, ..rule }),
            Self::Sliding(rule) => Self::Sliding(Sliding { count, ..rule }),
            Self::Calendar(rule) => Self::Calendar(Calendar { count, ..rule }),
            Self::Pool(rule) => Self::Pool(Pool { count, ..rule }),
        }
    }

    /// For `calendar`, about the longest that a window gets. A pool has none.
    pub fn period_ms(&self) -> Option<u64> {
        match self {
            Self::Gcra(rule) => Some(rule.period_ms),
            Self::Fixed(rule) => Some(rule.period_ms),
            Self::Sliding(rule) => Some(rule.period_ms),
            Self::Calendar(rule) => Some(rule.unit.longest_ms()),
            Self::Pool(_) => None,
        }
    }

    /// Whether the two have one kind and one period, as `10/1m` and `99/1m burst=5` do.
    pub fn is_akin_to(&self, other: &Self) -> bool {
        self.name() == other.name() && self.period_ms() == other.period_ms()
    }

    /// Whether the two differ in nothing but their capacity.
    pub fn has_timing_of(&self, other: &Self) -> bool {
        self.with_capacity(0) == other.with_capacity(0)
    }

    /// A bucket carries the units available through a change of limit, and can book turns.
    pub fn is_gcra(&self) -> bool {
        match self {
            Self::Gcra(_) => true,
            Self::Fixed(_) | Self::Sliding(_) | Self::Calendar(_) | Self::Pool(_) => false,
        }
    }

    pub fn pool_kind(&self) -> Option<PoolKind> {
        if let Self::Pool(pool) = self { Some(pool.kind) } else { None }
    }
}

/// The rule's one canonical spelling.
impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())?;
        match self {
            Self::Gcra(rule) => write!(out, " {rule}"),
            Self::Fixed(rule) => write!(out, " {rule}"),
            Self::Sliding(rule) => write!(out, " {rule}"),
            Self::Calendar(rule) => write!(out, " {rule}"),
            Self::Pool(Pool { kind: PoolKind::Stock, .. }) => Ok(()),
            Self::Pool(rule) => write!(out, " {}", rule.count),
        }
    }
}

//! What has been taken under a rule, and how time gives it back.

use super::{Calendar, Fixed, Gcra, Log, Pool, PoolKind, Rule, Sliding, Window, add_used};
use crate::time::{Time, Wait};

/// Units that one take was charged, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    pub units: u64,
    pub at: Time,
}

/// Each rule beside the kind of count that it keeps.
///
/// Time only moves forward here. Each method after `advance` is given the time that it advanced to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Count {
    /// With the ticks that are missing from a full bucket.
    Gcra(Gcra, u128),
    Fixed(Fixed, Window),
    Sliding(Sliding, Log),
    Calendar(Calendar, Window),
    /// With the units in use.
    Pool(Pool, u64),
}

impl Count {
    /// With nothing used.
    pub fn new(rule: &Rule) -> Self {
        match *rule {
            Rule::Gcra(rule) => Self::Gcra(rule, 0),
            Rule::Fixed(rule) => Self::Fixed(rule, Window::default()),
            Rule::Sliding(rule) => Self::Sliding(rule, Log::default()),
            Rule::Calendar(rule) => Self::Calendar(rule, Window::default()),
            Rule::Pool(rule) => Self::Pool(rule, 0),
        }
    }

    pub fn rule(&self) -> Rule {
        match *self {
            Self::Gcra(rule, _) => Rule::Gcra(rule),
            Self::Fixed(rule, _) => Rule::Fixed(rule),
            Self::Sliding(rule, _) => Rule::Sliding(rule),
            Self::Calendar(rule, _) => Rule::Calendar(rule),
            Self::Pool(rule, _) => Rule::Pool(rule),
        }
    }

    /// Whether `asked` is this count's rule. A `stock` limit names no count, so any stock is it.
    #[inline]
    pub fn is_under(&self, asked: &Rule) -> bool {
        match self {
            Self::Gcra(own, _) => matches!(asked, Rule::Gcra(asked) if own == asked),
            Self::Fixed(own, _) => matches!(asked, Rule::Fixed(asked) if own == asked),
            Self::Sliding(own, _) => matches!(asked, Rule::Sliding(asked) if own == asked),
            Self::Calendar(own, _) => matches!(asked, Rule::Calendar(asked) if own == asked),
            Self::Pool(own, _) if own.kind == PoolKind::Stock => {
                asked.pool_kind() == Some(PoolKind::Stock)
            }
            Self::Pool(own, _) => matches!(asked, Rule::Pool(asked) if own == asked),
        }
    }

    #[inline]
    pub fn pool_kind(&self) -> Option<PoolKind> {
        if let Self::Pool(pool, _) = self { Some(pool.kind) } else { None }
    }

    #[inline]
    pub fn capacity(&self) -> u64 {
        match self {
            Self::Gcra(rule, _) => rule.burst,
            Self::Fixed(rule, _) => rule.count,
            Self::Sliding(rule, _) => rule.count,
            Self::Calendar(rule, _) => rule.count,
            Self::Pool(rule, _) => rule.count,
        }
    }

    /// Changes the capacity and keeps what is used.
    pub fn resize(&mut self, capacity: u64) {
        match self {
            Self::Gcra(rule, _) => rule.burst = capacity,
            Self::Fixed(rule, _) => rule.count = capacity,
            Self::Sliding(rule, _) => rule.count = capacity,
            Self::Calendar(rule, _) => rule.count = capacity,
            Self::Pool(rule, _) => rule.count = capacity,
        }
    }

    /// Units in use, rounded up. Forced charges can take it past the capacity.
    #[inline]
    pub fn used(&self) -> u64 {
        match self {
            Self::Gcra(rule, debt) => rule.used(*debt),
            Self::Fixed(_, window) | Self::Calendar(_, window) => window.used,
            Self::Sliding(_, log) => log.used,
            Self::Pool(_, used) => *used,
        }
    }

    /// Lets time give back what it does between `from` and `now`.
    #[inline]
    pub fn advance(&mut self, from: Time, now: Time) {
        debug_assert!(from <= now);
        match self {
            Self::Gcra(rule, debt) => rule.refill(debt, now.ns_since(from)),
            Self::Fixed(_, window) | Self::Calendar(_, window) => window.advance(now),
            Self::Sliding(rule, log) => rule.advance(log, now),
            Self::Pool(..) => {}
        }
    }

    /// How long until time alone brings `used` down to `units`, rounded up.
    #[inline]
    pub fn wait_until_used(&self, units: u64, now: Time) -> Wait {
        match self {
            Self::Gcra(rule, debt) => rule.wait_until_used(*debt, units),
            Self::Fixed(_, window) | Self::Calendar(_, window) => {
                window.wait_until_used(units, now)
            }
            Self::Sliding(rule, log) => rule.wait_until_used(log, units, now),
            Self::Pool(_, used) if *used <= units => Wait::NONE,
            Self::Pool(..) => Wait::Never,
        }
    }

    /// Charges `units` whether or not they fit. A charge of none still opens a window.
    #[inline]
    pub fn charge(&mut self, units: u64, now: Time) {
        match self {
            Self::Gcra(rule, debt) => rule.charge(debt, units),
            Self::Fixed(rule, window) => window.charge(units, now, || rule.window_ends_ms(now)),
            Self::Calendar(rule, window) => window.charge(units, now, || rule.window_ends_ms(now)),
            Self::Sliding(rule, log) => rule.charge(log, units, now),
            Self::Pool(_, used) => *used = add_used(*used, units),
        }
    }

    /// Gives back up to `units` of `charge`, but none that time has given back already.
    pub fn refund(&mut self, units: u64, charge: Charge, now: Time) {
        match self {
            Self::Gcra(rule, debt) => rule.refund(debt, units, charge, now),
            Self::Fixed(_, window) | Self::Calendar(_, window) => window.refund(units, charge),
            Self::Sliding(rule, log) => rule.refund(log, units, charge, now),
            Self::Pool(_, used) => *used = used.saturating_sub(units),
        }
    }

    pub fn window_mut(&mut self) -> Option<&mut Window> {
        match self {
            Self::Fixed(_, window) | Self::Calendar(_, window) => Some(window),
            Self::Gcra(..) | Self::Sliding(..) | Self::Pool(..) => None,
        }
    }

    /// The log of a `sliding` rule. Each of its units leaves by itself, so it is never in debt.
    #[inline]
    pub fn log(&self) -> Option<&Log> {
        match self {
            Self::Sliding(_, log) => Some(log),
            Self::Gcra(..) | Self::Fixed(..) | Self::Calendar(..) | Self::Pool(..) => None,
        }
    }

    /// The window of a `fixed` or `calendar` rule, open or not.
    pub fn window(&self) -> Option<&Window> {
        match self {
            Self::Fixed(_, window) | Self::Calendar(_, window) => Some(window),
            Self::Gcra(..) | Self::Sliding(..) | Self::Pool(..) => None,
        }
    }
}

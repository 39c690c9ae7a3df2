//! Every kind of rule. A [`Rule`] is what a limit asks for, and a [`Count`] is what has been taken
//! under one. Each kind has a file that implements [`Meter`], and a line in each of the lists here.

use super::{Calendar, Fixed, Gcra, Log, MAX_COUNT, Pool, PoolKind, Sliding, Unit, Window};
use crate::{Time, Wait};
use std::fmt;

/// Units that one take was charged, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    pub units: u64,
    pub at: Time,
}

/// The arithmetic of one kind of rule.
///
/// Time only moves forward here. Each method after `advance` is given the time that it advanced to.
pub trait Meter: Copy {
    /// What has been taken. The default is nothing.
    type Used: Default;

    /// The word that a limit's text starts it with.
    fn name(&self) -> &'static str;
    /// What follows that word in its one spelling: its figures and options.
    fn figures(&self) -> String;
    /// The field that has the most units that can be in use without debt, to read or to resize.
    fn capacity_mut(&mut self) -> &mut u64;
    /// The period as it was written, or `None` if time never refills the rule. DETAIL reports it,
    /// and a change of limit carries a count over to a rule of the same kind and period.
    fn period_ms(&self) -> Option<u64>;
    /// Units in use, rounded up. Forced charges can take it past the capacity.
    fn used(&self, used: &Self::Used) -> u64;
    /// Lets time give back what it does between `from` and `now`.
    fn advance(&self, used: &mut Self::Used, from: Time, now: Time);
    /// How long until time alone leaves at most `units` in use, rounded up. The wait for 0 also
    /// sets the key's expiry, so no state outlives a count of nothing.
    fn wait_until_used(&self, used: &Self::Used, units: u64, now: Time) -> Wait;
    /// Charges `units` whether or not they fit. A charge of none only opens a window.
    fn charge(&self, used: &mut Self::Used, units: u64, now: Time);
    /// Gives back up to `units` of `charge`, but none that time has given back already. If time
    /// can't be traced to one charge, count all that came back since `charge.at` as this one's.
    fn refund(&self, used: &mut Self::Used, units: u64, charge: Charge, now: Time);

    /// Only for a rule whose count drops to zero when a window ends: the present window, open or
    /// not. CL.CREDIT then works on the rule, and the credit ends with the window.
    fn window<'a>(&self, _used: &'a Self::Used) -> Option<&'a Window> {
        None
    }

    /// For the same rules: the end and the length of the window that a take at `at` would open,
    /// both in milliseconds.
    fn window_at(&self, _at: Time) -> Option<(u64, u64)> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Gcra(Gcra),
    Fixed(Fixed),
    Sliding(Sliding),
    Calendar(Calendar),
    Pool(Pool),
}

/// Each rule beside its [`Meter::Used`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Count {
    Gcra(Gcra, u128),
    Fixed(Fixed, Window),
    Sliding(Sliding, Log),
    Calendar(Calendar, Window),
    Pool(Pool, u64),
}

/// A `match` with the same arm for every kind of rule. In the arm, `RuleOfKind` and `CountOfKind`
/// are that kind's variants.
macro_rules! for_each_kind {
    ($value:expr, $enum:ident $fields:tt => $arm:expr) => {
        for_each_kind!($value, $enum $fields => $arm, [Gcra, Fixed, Sliding, Calendar, Pool])
    };
    ($value:expr, $enum:ident $fields:tt => $arm:expr, [$($kind:ident),+]) => {
        match $value {
            $($enum::$kind $fields => {
                #[allow(unused_imports)]
                use {Count::$kind as CountOfKind, Rule::$kind as RuleOfKind};
                $arm
            })+
        }
    };
}

impl Rule {
    pub fn name(&self) -> &'static str {
        for_each_kind!(self, Rule(rule) => rule.name())
    }

    pub fn capacity(&self) -> u64 {
        for_each_kind!(*self, Rule(mut rule) => *rule.capacity_mut())
    }

    pub fn with_capacity(mut self, capacity: u64) -> Self {
        for_each_kind!(&mut self, Rule(rule) => *rule.capacity_mut() = capacity);
        self
    }

    pub fn period_ms(&self) -> Option<u64> {
        for_each_kind!(self, Rule(rule) => rule.period_ms())
    }

    pub fn window_at(&self, at: Time) -> Option<(u64, u64)> {
        for_each_kind!(self, Rule(rule) => rule.window_at(at))
    }

    /// The period, or the true length of the window that `at` falls in, such as a short month.
    pub fn period_ms_at(&self, at: Time) -> Option<u64> {
        self.window_at(at).map(|(_, length_ms)| length_ms).or(self.period_ms())
    }

    /// True of `10/1m` and `99/1m burst=5`.
    pub fn has_kind_and_period_of(&self, other: &Self) -> bool {
        self.name() == other.name() && self.period_ms() == other.period_ms()
    }

    /// Whether the two differ in nothing but their capacity, and how much of that rolls over.
    pub fn has_timing_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Calendar(own), Self::Calendar(other)) => own.boundaries() == other.boundaries(),
            _ => self.with_capacity(0) == other.with_capacity(0),
        }
    }

    /// Whether it is a `calendar` that only counts.
    pub fn is_unlimited(&self) -> bool {
        matches!(self, Self::Calendar(Calendar { count: MAX_COUNT, .. }))
    }

    /// Whether it has a period of a day or more.
    pub fn is_quota(&self) -> bool {
        self.period_ms().is_some_and(|ms| ms >= Unit::Day.longest_ms())
    }

    /// Whether it has a shorter period than a quota.
    pub fn is_rate(&self) -> bool {
        self.period_ms().is_some() && !self.is_quota()
    }

    /// Whether its count drops to zero when a window ends.
    pub fn has_windows(&self) -> bool {
        Count::new(self).window().is_some()
    }

    pub fn is_total_of_nothing(&self) -> bool {
        matches!(self, Self::Pool(Pool::TOTAL_OF_NOTHING))
    }

    /// A bucket carries the units available through a change of limit, and can book turns.
    pub fn is_gcra(&self) -> bool {
        matches!(self, Self::Gcra(_))
    }

    pub fn pool_kind(&self) -> Option<PoolKind> {
        if let Self::Pool(pool) = self { Some(pool.kind) } else { None }
    }
}

/// The rule's one canonical spelling.
impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.name();
        let figures = for_each_kind!(self, Rule(rule) => rule.figures());
        out.write_str(format!("{name} {figures}").trim_end())
    }
}

/// A placeholder that counts nothing.
impl Default for Count {
    fn default() -> Self {
        Self::Pool(Pool::STOCK, 0)
    }
}

impl Count {
    /// With nothing used.
    pub fn new(rule: &Rule) -> Self {
        for_each_kind!(*rule, Rule(rule) => CountOfKind(rule, Default::default()))
    }

    pub fn rule(&self) -> Rule {
        for_each_kind!(*self, Count(rule, _) => RuleOfKind(rule))
    }

    /// Whether `asked` is this count's rule.
    pub fn is_under(&self, asked: &Rule) -> bool {
        for_each_kind!(self, Count(own, _) => matches!(asked, RuleOfKind(asked) if own == asked))
            || matches!((self, asked), (Self::Pool(own, _), Rule::Pool(asked)) if own.also_answers_to(asked))
    }

    pub fn pool_kind(&self) -> Option<PoolKind> {
        if let Self::Pool(pool, _) = self { Some(pool.kind) } else { None }
    }

    /// The rule's own, with what has rolled over.
    pub fn capacity(&self) -> u64 {
        for_each_kind!(*self, Count(mut rule, _) => *rule.capacity_mut()) + self.carried()
    }

    /// The capacity after the present window, if nothing more is taken in that.
    pub fn capacity_of_next_window(&self) -> u64 {
        match self {
            Self::Calendar(rule, window) => rule.count + rule.rolled_over_from(window, 0),
            _ => self.capacity(),
        }
    }

    /// The units that have rolled over into the present window.
    pub fn carried(&self) -> u64 {
        if let Self::Calendar(_, window) = self { window.carried } else { 0 }
    }

    /// Whether what a window leaves unused goes to the next.
    pub fn rolls_over(&self) -> bool {
        matches!(self, Self::Calendar(rule, _) if rule.rolls_over())
    }

    /// Whether its window matters even with nothing used: units roll out of it, or have rolled in.
    pub fn has_rollover(&self) -> bool {
        self.rolls_over() || self.carried() > 0
    }

    /// Changes the capacity and keeps what is used.
    pub fn resize(&mut self, capacity: u64) {
        for_each_kind!(self, Count(rule, _) => *rule.capacity_mut() = capacity)
    }

    #[inline]
    pub fn used(&self) -> u64 {
        for_each_kind!(self, Count(rule, used) => rule.used(used))
    }

    #[inline]
    pub fn advance(&mut self, from: Time, now: Time) {
        debug_assert!(from <= now);
        for_each_kind!(self, Count(rule, used) => rule.advance(used, from, now))
    }

    pub fn wait_until_used(&self, units: u64, now: Time) -> Wait {
        for_each_kind!(self, Count(rule, used) => rule.wait_until_used(used, units, now))
    }

    pub fn charge(&mut self, units: u64, now: Time) {
        for_each_kind!(self, Count(rule, used) => rule.charge(used, units, now))
    }

    pub fn refund(&mut self, units: u64, charge: Charge, now: Time) {
        for_each_kind!(self, Count(rule, used) => rule.refund(used, units, charge, now))
    }

    pub fn window(&self) -> Option<&Window> {
        for_each_kind!(self, Count(rule, used) => rule.window(used))
    }

    /// The log of a `sliding` rule. Each of its units leaves by itself, so it is never in debt.
    pub fn log(&self) -> Option<&Log> {
        if let Self::Sliding(_, log) = self { Some(log) } else { None }
    }
}

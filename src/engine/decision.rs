//! One key's reply to a take or a peek.

use super::change::role_of;
use super::limiter::Limiter;
use super::request::Source;
use super::take::KeyTake;
use super::verdict::shown_limit;
use crate::error::Result;
use crate::reason::Reason;
use crate::rules::{Clause, Rule};
use crate::state::{Role, Usage};
use crate::time::Wait;
use std::cmp::Reverse;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub reason: Reason,
    /// Whether a reason of `suspended` would otherwise be `never`.
    pub hides_never: bool,
    /// The capacity and the units that remain; `None` for `off`.
    pub units: Option<(u64, u64)>,
    pub wait: Wait,
    pub reset: Wait,
    pub granted: u64,
    /// The units for the statistics: what was really charged or, under `off`, granted.
    pub counted: u64,
    pub detail: Option<Box<Detail>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detail {
    pub source: Source,
    /// In the order written.
    pub rules: Vec<RuleDetail>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleDetail {
    pub text: String,
    pub limit: u64,
    pub period_ms: Option<u64>,
    pub remaining: u64,
    /// Until `remaining` next grows.
    pub next: Wait,
    pub reset: Wait,
}

/// Where one rule stands. The least is the one that a reply speaks for: the fewest units left, and
/// of those the longest to refill.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Figures {
    pub remaining: u64,
    pub reset: Reverse<Wait>,
    pub limit: u64,
}

impl Figures {
    /// Greater than those of any rule.
    pub const UNLIMITED: Self =
        Self { remaining: u64::MAX, reset: Reverse(Wait::NONE), limit: u64::MAX };

    /// `capacity` allows for a warm-up. `shut` is how long a lock or a suspension lasts.
    #[inline]
    pub fn of(key: &Limiter, usage: &Usage, capacity: u64, shut: Wait) -> Self {
        Self {
            remaining: if shut.is_none() { capacity.saturating_sub(usage.count.used()) } else { 0 },
            reset: Reverse(key.refill_wait(usage).max(shut)),
            limit: if usage.count.pool_kind().is_some() { shown_limit(usage) } else { capacity },
        }
    }
}

impl KeyTake<'_> {
    #[inline]
    pub(super) fn decision(
        &self,
        key: &Limiter,
        counted: u64,
        wants_detail: bool,
    ) -> Result<Decision> {
        let side = self.side(if self.limit.is_enforced() { Role::Enforced } else { Role::Trial });
        let tightest = side.rules(key).map(|(clause, usage)| self.figures(key, clause, usage));
        let (units, reset) = match self.is_adopted {
            true => tightest.min().map_or((None, key.suspension_wait()), |least| {
                (Some((least.limit, least.remaining)), least.reset.0)
            }),
            false => (Some((self.capacity_as_written(), 0)), Wait::Never),
        };
        Ok(Decision {
            reason: self.verdict.reason,
            hides_never: self.hides_never,
            units,
            wait: key.for_caller(self.verdict.wait),
            reset: key.for_caller(reset),
            granted: self.verdict.granted,
            counted,
            detail: if wants_detail { Some(Box::new(self.detail(key)?)) } else { None },
        })
    }

    fn capacity_as_written(&self) -> u64 {
        self.limit.clauses.iter().map(|clause| clause.rule.capacity()).min().unwrap_or(0)
    }

    /// How long a suspension or its own lock keeps the rule of `clause` shut.
    #[inline]
    fn shut_wait(&self, key: &Limiter, clause: &Clause) -> Wait {
        match key.extras() {
            None => Wait::NONE,
            Some(_) if clause.lockout.is_none() => key.suspension_wait(),
            Some(_) => key.suspension_wait().max(key.lock_wait(role_of(clause))),
        }
    }

    #[inline]
    fn figures(&self, key: &Limiter, clause: &Clause, usage: &Usage) -> Figures {
        let capacity = self.side(usage.role).ramp(clause, usage).capacity();
        Figures::of(key, usage, capacity, self.shut_wait(key, clause))
    }

    #[cold]
    fn detail(&self, key: &Limiter) -> Result<Detail> {
        let rules = self.limit.clauses.iter().enumerate().map(|(place, clause)| {
            let period_ms = match clause.rule {
                Rule::Calendar(calendar) => Some(calendar.window_ms(key.now())),
                rule => rule.period_ms(),
            };
            let (text, limit) = (clause.to_string(), clause.rule.capacity());
            let Some(usage) = key.state.usages.get(place).filter(|_| self.is_adopted) else {
                let (next, reset) = (Wait::Never, Wait::Never);
                return Ok(RuleDetail { text, limit, period_ms, remaining: 0, next, reset });
            };
            let Figures { remaining, reset, limit } = self.figures(key, clause, usage);
            let next = self.next_unit(key, clause, usage, remaining)?;
            let (next, reset) = (key.for_caller(next), key.for_caller(reset.0));
            Ok(RuleDetail { text, limit, period_ms, remaining, next, reset })
        });
        Ok(Detail { source: self.source, rules: rules.collect::<Result<_>>()? })
    }

    /// How long until more than `remaining` units are there.
    fn next_unit(
        &self,
        key: &Limiter,
        clause: &Clause,
        usage: &Usage,
        remaining: u64,
    ) -> Result<Wait> {
        let (shut, used) = (self.shut_wait(key, clause), usage.count.used());
        let refill = match usage.count.pool_kind() {
            _ if used == 0 && remaining == usage.capacity() => Wait::NONE,
            Some(_) if remaining < usage.available() => Wait::NONE,
            Some(_) if usage.held > 0 && used.saturating_sub(usage.held) < usage.capacity() => {
                key.next_expiry()?
            }
            Some(_) => Wait::Never,
            None => {
                let ramp = self.side(usage.role).ramp(clause, usage);
                ramp.wait(&usage.count, remaining.saturating_add(1), key.now())
            }
        };
        let wait = refill.max(shut);
        let grows = usage.credit == 0
            || wait.is_none()
            || usage.has_capacity_after(wait, remaining.saturating_add(1), key.now());
        Ok(if grows { wait } else { Wait::Never })
    }
}

//! The question that a take puts to one key.

use super::request::{KeyRequest, Mode, TakeOptions};
use crate::error::NEEDS_HOLD;
use crate::key::{Keep, Key, Link, Role, Usage, limit_in_force};
use crate::limit::{Clause, Limit, PoolKind, Ramp};
use crate::policy::Source;
use crate::{Result, ensure, invalid};
use std::sync::Arc;

/// What one key is asked, and under which limit.
#[derive(Clone)]
pub struct Ask<'a> {
    /// The key's override, or else the call's.
    pub limit: Arc<Limit>,
    pub source: Source,
    /// Its cost is as the call gave it: that of a whole chain, or of a whole amended hold.
    pub request: &'a KeyRequest,
    /// What is to be charged to this key now.
    pub cost: u64,
    /// Whether a key whose cost is `rest` follows, so that this one gives only what it has.
    pub may_fall_short: bool,
    /// Where the key stands in a chain, if the take has an id.
    pub link: Link,
    /// How long the key is to remember the id.
    pub keep: Keep,
    pub options: &'a TakeOptions<'a>,
    pub uptime_ms: &'a dyn Fn() -> u64,
}

impl<'a> Ask<'a> {
    /// Finds the limit in force. It charges nothing, but a call that means a wallet makes the key one.
    #[inline(always)]
    pub fn new(
        key: &mut Key,
        request: &'a KeyRequest,
        options: &'a TakeOptions,
        uptime_ms: &'a dyn Fn() -> u64,
    ) -> Result<Self> {
        let (limit, source) = limit_in_force(key, &request.asked)?;
        let keep = match options.id.and_then(|id| id.keep) {
            Some(keep) => keep,
            None if limit.is_stock() => Keep::ORDER,
            None => Keep::DEFAULT,
        };
        Ok(Self {
            limit,
            source,
            request,
            cost: request.cost,
            may_fall_short: false,
            link: Link::default(),
            keep,
            options,
            uptime_ms,
        })
    }

    /// Whether the key is under the very limit that the call's text resolved to.
    pub fn is_under_the_calls_limit(&self) -> bool {
        self.request.asked.limit.as_ref().is_some_and(|limit| Arc::ptr_eq(limit, &self.limit))
    }

    /// The rule's capacity from now on, with any warm-up.
    pub fn ramp(&self, clause: &Clause, usage: &Usage) -> Ramp {
        Ramp::new(usage.capacity(), clause.warmup_ms, self.uptime_ms)
    }

    /// The units that the take must leave of `usage`. Rules on trial keep no reserve.
    pub fn reserve(&self, usage: &Usage) -> u64 {
        let reserve = self.options.leave.filter(|_| usage.role == Role::Enforced);
        reserve.map_or(0, |reserve| reserve.units_of(usage.capacity()))
    }

    /// The fewest units that would satisfy the caller.
    pub fn least(&self) -> u64 {
        if self.options.mode == Mode::Partial { 1 } else { self.cost }
    }

    /// The mode to judge by, or an error if the limit can't honour the options.
    pub fn mode(&self) -> Result<Mode> {
        let is_held = || self.options.id.is_some_and(|id| id.hold_ms.is_some());
        let mode = match self.options.mode {
            Mode::MaxWaitMs(_) if !self.limit.can_book() => self.mode_without_booking()?,
            mode => mode,
        };
        if let Some(kind) = self.limit.pool_kind().filter(|_| mode != Mode::Peek) {
            let is_forced = mode == Mode::Force && !self.may_fall_short;
            let is_allowed = !(is_forced && kind.counts_real_things());
            ensure!(is_allowed, "FORCE is not for {}, which can't go into debt", kind.name());
            let has_hold = kind != PoolKind::Concurrent || is_held();
            ensure!(has_hold, "{NEEDS_HOLD}");
        }
        Ok(mode)
    }

    #[cold]
    fn mode_without_booking(&self) -> Result<Mode> {
        match &self.limit.clauses[..] {
            // The caller who asked for a booking can't know that an operator has changed the rule.
            _ if self.source != Source::Inline => Ok(Mode::Refuse),
            [] => Err(invalid!("MAXWAIT is for gcra, not for off")),
            [only] => Err(invalid!("MAXWAIT is for gcra, not for {}", only.rule.name())),
            _ => Err(invalid!("MAXWAIT is for a single gcra, not for several rules; use BLOCK")),
        }
    }
}

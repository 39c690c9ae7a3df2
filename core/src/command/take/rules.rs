//! What a limit's rules say to a cost. Nothing is charged here. The key is mutable because a pool
//! that is short first gets back the units of its expired holds.

use super::ask::Ask;
use super::request::{Ahead, Mode};
use super::verdict::Verdict;
use crate::key::{BUSY_WAIT, Key, Role, Usage};
use crate::limit::{Clause, Ramp};
use crate::{Reason, Result, Wait};

/// The enforced rules of the limit in force, or those on trial. Each side is judged by itself.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    ask: &'a Ask<'a>,
    role: Role,
}

impl<'a> Rules<'a> {
    pub fn enforced(ask: &'a Ask<'a>) -> Self {
        Self { ask, role: Role::Enforced }
    }

    pub fn on_trial(ask: &'a Ask<'a>) -> Self {
        Self { ask, role: Role::Trial }
    }

    /// The key must be under the limit.
    fn each<'k>(&'k self, key: &'k Key) -> impl Iterator<Item = (&'k Clause, &'k Usage)> {
        let rules = self.ask.limit.clauses.iter().zip(key.counts.iter());
        rules.filter(|(clause, _)| Role::of(clause) == self.role)
    }

    fn ramps<'k>(&'k self, key: &'k Key) -> impl Iterator<Item = (Ramp, &'k Usage)> {
        self.each(key).map(|(clause, usage)| (self.ask.ramp(clause, usage), usage))
    }

    /// What `usage` must have for a take of `units`: those, and any reserve.
    fn needed(&self, usage: &Usage, units: u64) -> u64 {
        units.saturating_add(self.ask.reserve(usage))
    }

    /// A call whose rules have no `lockout` ignores the lock.
    fn lock_wait(&self, key: &Key) -> Wait {
        let has_lockout = || self.each(key).any(|(clause, _)| clause.lockout.is_some());
        if !key.locks.is_empty() && has_lockout() { key.lock_wait(self.role) } else { Wait::NONE }
    }

    fn available(&self, key: &Key) -> u64 {
        let each = self.ramps(key).map(|(ramp, usage)| {
            ramp.capacity().saturating_sub(self.needed(usage, usage.count.used()))
        });
        each.fold(u64::MAX, u64::min)
    }

    /// The units that a caller may have who comes after those that wait.
    fn available_behind(&self, key: &Key, ahead: Option<Ahead>) -> u64 {
        match (self.available(key), ahead) {
            (available, None) => available,
            (available, Some(ahead)) if available < self.largest_cost(key, ahead) => 0,
            (available, Some(ahead)) => available.saturating_sub(ahead.units),
        }
    }

    /// A cost that these rules could never grant is under another limit, and holds nobody up.
    #[cold]
    fn largest_cost(&self, key: &Key, ahead: Ahead) -> u64 {
        let can_fit = self.each(key).all(|(_, usage)| ahead.largest_cost <= usage.shown_limit());
        if can_fit { ahead.largest_cost } else { 0 }
    }

    /// The verdict on `cost`. `mode` says what becomes of a cost that doesn't fit.
    #[inline(always)]
    pub fn judge(&self, key: &mut Key, cost: u64, mode: Mode) -> Result<Verdict> {
        let heeds_line = self.role == Role::Enforced && mode != Mode::Force;
        let ahead = self.ask.request.ahead.filter(|_| heeds_line);
        if self.lock_wait(key).is_none() && cost <= self.available_behind(key, ahead) {
            return Ok(Verdict::grant(Reason::Ok, cost));
        }
        let verdict = self.judge_shortage(key, cost, mode)?;
        if ahead.is_some() { self.behind(key, verdict, cost, mode) } else { Ok(verdict) }
    }

    /// For a cost that doesn't fit as the key stands.
    fn judge_shortage(&self, key: &mut Key, cost: u64, mode: Mode) -> Result<Verdict> {
        let locked = self.lock_wait(key);
        // The least that would satisfy the caller.
        let least = if mode == Mode::Partial { cost.min(1) } else { cost };
        let wait = match self.wait_for(key, least)? {
            Some(wait) => wait.max(locked),
            None if mode == Mode::Force => BUSY_WAIT,
            None => return Ok(Verdict::refusal(Reason::Busy, BUSY_WAIT)),
        };
        let refusal = if locked.is_none() { Reason::Limited } else { Reason::Locked };
        Ok(match (mode, wait) {
            (Mode::Partial, Wait::NONE) => {
                let room = key.counts.pool().map(|pool| self.room_in(pool, cost).unwrap_or(0));
                if !room.map_or(Ok(true), |room| key.holds().reclaim_down_to(room))? {
                    return Ok(Verdict::refusal(Reason::Busy, BUSY_WAIT));
                }
                let units = self.available(key).min(cost);
                Verdict::grant(if units < cost { Reason::Partial } else { Reason::Ok }, units)
            }
            (_, Wait::NONE) => Verdict::grant(Reason::Ok, cost),
            (Mode::Force, _) => Verdict::grant(Reason::Forced, cost),
            (_, Wait::Never) if self.is_over_capacity(key, least) => {
                Verdict::refusal(Reason::Never, Wait::Never)
            }
            (Mode::MaxWaitMs(most_ms), Wait::Ms(turn_ms)) => {
                // A booking is charged at once, which holds its place only if the bucket can't
                // fill up before its turn. So the cost must be within the warm-up's capacity.
                let opens = self.ramps(key).map(|(ramp, _)| ramp.wait_for_capacity(cost));
                let opens = opens.fold(locked, Wait::max);
                if opens.is_none() && key.clock.for_caller(wait) <= Wait::Ms(most_ms) {
                    return Ok(Verdict { wait, ..Verdict::grant(Reason::Booked, cost) });
                }
                let near_enough = Wait::Ms(turn_ms.saturating_sub(most_ms).max(1));
                Verdict::refusal(refusal, opens.max(near_enough))
            }
            _ => Verdict::refusal(refusal, wait),
        })
    }

    fn is_over_capacity(&self, key: &Key, units: u64) -> bool {
        self.each(key).any(|(_, usage)| self.needed(usage, units) > usage.shown_limit())
    }

    /// The most that `pool` may have in use if `units` are to fit. `None` if they never do.
    fn room_in(&self, pool: &Usage, units: u64) -> Option<u64> {
        pool.capacity().checked_sub(self.needed(pool, units))
    }

    /// How long until every rule has `units`. `None` if that can't be told within the bound.
    fn wait_for(&self, key: &mut Key, units: u64) -> Result<Option<Wait>> {
        if units == 0 {
            return Ok(Some(Wait::NONE));
        }
        if let Some(room) = key.counts.pool().and_then(|pool| self.room_in(pool, units)) {
            return key.holds().wait_for_pool(room);
        }
        Ok(Some(self.wait_for_time(key, units)))
    }

    /// How long until time alone gives every rule `units`.
    pub fn wait_for_time(&self, key: &Key, units: u64) -> Wait {
        let waits = self
            .ramps(key)
            .map(|(ramp, usage)| ramp.wait(&usage.count, self.needed(usage, units), key.now()));
        waits.fold(Wait::NONE, Wait::max)
    }

    /// What becomes of `verdict` when other callers wait for the key's units.
    #[cold]
    fn behind(&self, key: &mut Key, verdict: Verdict, cost: u64, mode: Mode) -> Result<Verdict> {
        let is_about_units = !verdict.reason.refuses() || verdict.reason == Reason::Limited;
        let Some(ahead) = self.ask.request.ahead.filter(|_| is_about_units) else {
            return Ok(verdict);
        };
        let least = if mode == Mode::Partial { 1 } else { cost };
        let needed = least.saturating_add(ahead.units).max(self.largest_cost(key, ahead));
        let for_all = self.wait_for(key, needed)?;
        let spare = self.available_behind(key, Some(ahead));
        Ok(match for_all.filter(|wait| *wait != Wait::Never) {
            _ if cost <= spare => Verdict::grant(Reason::Ok, cost),
            _ if least <= spare => Verdict::grant(Reason::Partial, spare),
            wait => {
                let hint = wait.unwrap_or(Wait::Ms(ahead.wait_ms)).max(Wait::Ms(1));
                Verdict::refusal(Reason::Limited, verdict.wait.max(hint))
            }
        })
    }
}

//! What an operator does to one key: suspend, override, credit and reset.

use super::limiter::Limiter;
use super::request::{Asked, DEFAULT_KEEP_MS};
use crate::error::{Quoted, Result, invalid};
use crate::reason::Reason;
use crate::rules::{Count, Limit, MAX_COUNT, PoolKind, Rule};
use crate::state::{Override, Record, Role, Status, Usage};
use crate::time::Wait;
use std::sync::Arc;

/// The rule that got credit, as it stands afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credited {
    pub reason: Reason,
    pub limit: u64,
    pub remaining: u64,
}

impl Limiter<'_> {
    #[inline]
    pub(super) fn suspension_wait(&self) -> Wait {
        match self.extras().and_then(|extras| extras.controls.suspended_until_ms) {
            None => Wait::NONE,
            Some(until_ms) => Wait::until_deadline(until_ms, self.now()),
        }
    }

    /// Suspensions don't add up: the later deadline stands. Returns how long is left.
    pub fn suspend(&mut self, length: Wait) -> Wait {
        if length > self.suspension_wait() {
            let until_ms = length.ends_ms(self.now());
            self.state.edit().extras_mut().controls.suspended_until_ms = Some(until_ms);
        }
        self.for_caller(self.suspension_wait())
    }

    /// Says whether the key was suspended.
    pub fn resume(&mut self) -> bool {
        let was_suspended = !self.suspension_wait().is_none();
        if was_suspended {
            self.state.edit().extras_mut().controls.suspended_until_ms = None;
        }
        was_suspended
    }

    /// The key's override, unless the call is for stock.
    #[inline]
    pub(super) fn own_limit(&self, asked: &Asked) -> Option<Arc<Limit>> {
        let own = self.extras()?.controls.own_limit.as_ref()?;
        (!asked.limit.as_ref().is_some_and(Limit::is_stock)).then(|| own.limit.clone())
    }

    pub fn set_override(&mut self, limit: Limit, length: Wait) -> Result<()> {
        if limit.is_stock() || self.pool_kind() == Some(PoolKind::Stock) {
            return Err(invalid!("an override neither supplies nor replaces stock; use CL.STOCK"));
        }
        // An override that the key can't change to would make every take an error.
        self.adopt(&limit)?;
        let own = Override { limit: limit.into(), until_ms: length.ends_ms(self.now()) };
        self.state.edit().extras_mut().controls.own_limit = Some(own);
        Ok(())
    }

    /// Says whether the key had one.
    pub fn delete_override(&mut self) -> bool {
        let had_one = self.extras().is_some_and(|extras| extras.controls.own_limit.is_some());
        if had_one {
            self.state.edit().extras_mut().controls.own_limit = None;
        }
        had_one
    }

    pub fn credit(&mut self, asked: &Asked, delta: i64, id: Option<&[u8]>) -> Result<Credited> {
        let own_limit = self.own_limit(asked);
        let limit =
            own_limit.as_deref().or(asked.limit.as_ref()).ok_or_else(|| asked.no_policy())?;
        let place = creditable_rule(limit)?;
        if !self.adopt(limit)? {
            return Ok(Credited { reason: Reason::Busy, limit: 0, remaining: 0 });
        }
        let is_exact = self.count_out_expired()?;
        let status = if delta < 0 { Status::CreditRemoved } else { Status::CreditAdded };
        let adjustment = Record::new(status, delta.unsigned_abs(), DEFAULT_KEEP_MS, self.now());
        let reason = match self.check_adjustment(id, &adjustment)? {
            Some(reason) => reason,
            None => match self.add_credit(place, delta)? {
                true => {
                    id.map_or(Ok(()), |id| self.add_id(id, &adjustment))?;
                    Reason::Ok
                }
                false if is_exact => Reason::Limited,
                false => Reason::Busy,
            },
        };
        let usage = self.state.usages.get(place);
        let (limit, remaining) = usage.map_or((0, 0), |own| (own.capacity(), own.available()));
        Ok(Credited { reason, limit, remaining })
    }

    /// Returns false, with nothing changed, if less credit is unspent than `delta` takes back.
    fn add_credit(&mut self, place: usize, delta: i64) -> Result<bool> {
        let (now, usage) = (self.now(), self.state.usages.get(place));
        let (credit, unspent) = usage.map_or((0, 0), |own| (own.credit, unspent_credit(own)));
        if delta < 0 && delta.unsigned_abs() > unspent {
            return Ok(false);
        }
        if unspent.saturating_add_signed(delta) > MAX_COUNT || credit > 100 * MAX_COUNT {
            return Err(invalid!("a rule has at most {MAX_COUNT} units of unspent credit"));
        }
        if delta != 0
            && let Some(usage) = self.state.edit().usages.get_mut(place)
        {
            usage.credit = credit.saturating_add_signed(delta);
            // Credit ends with its window, so there has to be one.
            usage.count.charge(0, now);
            usage.close_empty_window();
        }
        Ok(true)
    }

    /// The answer to a CL.CREDIT or CL.STOCK ADD that is a repeat, or has no room for its id.
    pub(super) fn check_adjustment(
        &mut self,
        id: Option<&[u8]>,
        new: &Record,
    ) -> Result<Option<Reason>> {
        let Some(id) = id else { return Ok(None) };
        match self.recall(id)? {
            Some(first) if (first.status, first.cost) == (new.status, new.cost) => {
                Ok(Some(Reason::Replayed))
            }
            Some(_) => Err(invalid!(
                "id {} was used for something else; give each call its own id",
                Quoted(id)
            )),
            None => Ok((!self.wait_for_room()?.is_none()).then_some(Reason::Busy)),
        }
    }

    /// Forgets the counts and the locks. Says whether the key existed.
    pub fn reset(&mut self) -> Result<bool> {
        if let Some(kind) = self.pool_kind().filter(|kind| kind.is_strict()) {
            let name = kind.name();
            return Err(invalid!(
                "{name} counts real things and can't be reset; release its holds, or DEL the key"
            ));
        }
        if self.stored_version.is_none() {
            return Ok(false);
        }
        let state = self.state.edit();
        state.era = state.era.saturating_add(1);
        for usage in &mut state.usages {
            // Credit that was spent stays spent. What is left keeps its window.
            let credit = unspent_credit(usage);
            let mut count = Count::new(&usage.count.rule());
            if let (Count::Fixed(_, new) | Count::Calendar(_, new), Some(old), 1..) =
                (&mut count, usage.count.window(), credit)
            {
                (new.opened_ms, new.ends_ms) = (old.opened_ms, old.ends_ms);
            }
            *usage =
                Usage { credit, since_era: state.era, ..Usage::new(count, usage.role, usage.mark) };
        }
        state.usages.retain(|usage| usage.is_in_force() || usage.credit > 0);
        let extras = state.extras_mut();
        (extras.lock, extras.trial_lock, extras.bookings, extras.earlier) =
            (None, None, None, None);
        Ok(true)
    }
}

/// A rule's own count is spent first.
fn unspent_credit(usage: &Usage) -> u64 {
    usage.credit.min(usage.available())
}

/// The place of the longest `fixed` or `calendar` rule that decides, or of a `total`.
fn creditable_rule(limit: &Limit) -> Result<usize> {
    let role = if limit.is_enforced() { Role::Enforced } else { Role::Trial };
    let creditable = limit.clauses.iter().enumerate().filter(|(_, clause)| {
        super::change::role_of(clause) == role
            && match clause.rule {
                Rule::Fixed(_) | Rule::Calendar(_) => true,
                Rule::Pool(pool) => pool.kind == PoolKind::Total,
                Rule::Gcra(_) | Rule::Sliding(_) => false,
            }
    });
    let longest =
        creditable.max_by_key(|(_, clause)| (clause.rule.period_ms(), clause.rule.name()));
    longest.map(|(place, _)| place).ok_or_else(|| {
        let instead = if limit.is_stock() { "CL.STOCK ADD" } else { "CL.OVERRIDE" };
        invalid!(
            "credit is for a fixed, calendar or total rule, and '{limit}' has none; use {instead}"
        )
    })
}

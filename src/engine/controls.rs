//! What an operator does to one key: suspend, override and reset.

use super::credit::unspent_credit;
use super::limiter::Limiter;
use super::request::CallLimit;
use crate::error::{Result, invalid};
use crate::rules::{Count, Limit, PoolKind};
use crate::state::{Override, Usage};
use crate::time::Wait;
use std::sync::Arc;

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
    pub(super) fn override_limit(&self, asked: &CallLimit) -> Option<Arc<Limit>> {
        let own = self.extras()?.controls.override_limit.as_ref()?;
        (!asked.limit.as_ref().is_some_and(Limit::is_stock)).then(|| own.limit.clone())
    }

    /// How long the override lasts.
    pub(super) fn override_wait(&self) -> Wait {
        let own = self.extras().and_then(|extras| extras.controls.override_limit.as_ref());
        own.map_or(Wait::NONE, |own| Wait::until_deadline(own.until_ms, self.now()))
    }

    pub fn set_override(&mut self, limit: Limit, length: Wait) -> Result<()> {
        if limit.is_stock() || self.pool_kind() == Some(PoolKind::Stock) {
            return Err(invalid!("an override neither supplies nor replaces stock; use CL.STOCK"));
        }
        // An override that the key can't change to would make every take an error.
        self.ensure_can_become(&limit)?;
        let own = Override { limit: limit.into(), until_ms: length.ends_ms(self.now()) };
        self.state.edit().extras_mut().controls.override_limit = Some(own);
        Ok(())
    }

    /// Says whether the key had one.
    pub fn delete_override(&mut self) -> bool {
        let had_one = self.extras().is_some_and(|extras| extras.controls.override_limit.is_some());
        if had_one {
            self.state.edit().extras_mut().controls.override_limit = None;
        }
        had_one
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
            if let (Some(new), Some(old), 1..) = (count.window_mut(), usage.count.window(), credit)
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

//! The end of a command's work on a key, and how long the key must then stay.

use super::limiter::Limiter;
use crate::error::Result;
use crate::ids::Ids;
use crate::rules::PoolKind;
use crate::state::{Role, Usage, UsersExpiry};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Over,
    /// At least until this Unix millisecond.
    UntilMs(u64),
    Endless,
    /// The key keeps the TTL that the user gave it, if any.
    Users,
    /// The key gets back the TTL that the user had given it.
    UsersMs(u64),
}

/// Rounding and MIGRATE move a key's expiry by less than this. A greater change is the user's.
const EXPIRY_DRIFT_MS: u64 = 5_000;

fn is_lasting(usage: &Usage) -> bool {
    usage.count.pool_kind().is_some_and(PoolKind::is_lasting)
}

impl Limiter<'_> {
    /// Ends the command's work. `None` means that there is nothing to write. It is inlined for the
    /// same reason as the rest of `transact`.
    #[inline(always)]
    pub fn finish(&mut self, expires_ms: &dyn Fn() -> Option<u64>) -> Result<Option<Lifetime>> {
        if !self.state.is_edited() && !self.ids.is_edited() {
            return Ok(None);
        }
        if self.ids.summary().ids > 0 {
            self.tidy_ids()?;
        }
        if self.state.era != 0 && self.ids.summary().ids == 0 {
            self.restart_eras();
        }
        debug_assert!(self.state.is_sound(), "{:?}", *self.state);
        let is_lasting_now = self.pool_kind().is_some_and(PoolKind::is_lasting);
        if self.extras().is_none() && is_lasting_now == self.was_lasting {
            return Ok(Some(match is_lasting_now {
                true => Lifetime::Users,
                false => self.lifetime_until(self.counts_end_ms()),
            }));
        }
        self.shorten_locks();
        Ok(Some(self.lifetime_with_extras(is_lasting_now, expires_ms)))
    }

    /// Eras and marks only serve records, and take no bytes at their defaults.
    fn restart_eras(&mut self) {
        let state = self.state.refresh();
        state.era = 0;
        for (place, usage) in (0..=u8::MAX).zip(&mut state.usages) {
            (usage.since_era, usage.mark, usage.copied) = (0, place, None);
        }
    }

    #[inline]
    fn lifetime_until(&self, ends_ms: u64) -> Lifetime {
        match ends_ms {
            u64::MAX => Lifetime::Endless,
            _ if ends_ms <= self.now().ms() => Lifetime::Over,
            _ => Lifetime::UntilMs(ends_ms),
        }
    }

    /// When the last count or id ceases to matter.
    #[inline]
    fn counts_end_ms(&self) -> u64 {
        let ends_ms = self.state.usages.iter().map(|usage| {
            let mut ends_ms = self.refill_wait(usage).ends_ms(self.now());
            if usage.forgiven.units > 0 {
                ends_ms = ends_ms.max(usage.forgiven.until_ms);
            }
            if usage.credit > 0 {
                ends_ms = ends_ms.max(usage.count.window().map_or(u64::MAX, |open| open.ends_ms));
            }
            match usage.role {
                Role::RememberedUntil(until_ms) => ends_ms.min(until_ms),
                Role::Enforced | Role::Trial => ends_ms,
            }
        });
        ends_ms.fold(self.ids.summary().forgotten_ms(), u64::max)
    }

    #[cold]
    fn lifetime_with_extras(
        &mut self,
        is_lasting_now: bool,
        expires_ms: &dyn Fn() -> Option<u64>,
    ) -> Lifetime {
        let (counts_end_ms, was_lasting) = (self.counts_end_ms(), self.was_lasting);
        let has_lasting = self.state.usages.iter().any(is_lasting);
        let extras = self.state.refresh().extras_mut();
        let kept_ms = extras.users_expiry.take().map(|kept| kept.at_ms);
        let users_ms = kept_ms.or_else(|| expires_ms().filter(|_| was_lasting));
        let controls_ms = extras.controls.ends_ms();
        let ends_ms = match users_ms {
            None if is_lasting_now => return Lifetime::Endless,
            Some(at_ms) if is_lasting_now && controls_ms <= at_ms => {
                return Lifetime::UsersMs(at_ms);
            }
            _ if is_lasting_now => controls_ms,
            _ => [extras.lock, extras.trial_lock]
                .map(|lock| lock.map_or(0, |lock| lock.doubling.forgotten_ms))
                .into_iter()
                .chain(extras.earlier.map(|earlier| earlier.ends_ms))
                .fold(counts_end_ms.max(controls_ms), u64::max),
        };
        let replaced_by_ms = (ends_ms != u64::MAX).then_some(ends_ms);
        extras.users_expiry =
            users_ms.filter(|_| has_lasting).map(|at_ms| UsersExpiry { at_ms, replaced_by_ms });
        self.lifetime_until(ends_ms)
    }

    /// Ends a `total` or `stock` when the user's TTL would have, had the key not been kept longer.
    pub(super) fn follow_users_expiry(&mut self, expires_ms: &dyn Fn() -> Option<u64>) {
        let Some(kept) = self.extras().and_then(|extras| extras.users_expiry) else { return };
        let is_untouched = match (kept.replaced_by_ms, expires_ms()) {
            (Some(set_ms), Some(found_ms)) => set_ms.abs_diff(found_ms) < EXPIRY_DRIFT_MS,
            (set_ms, found_ms) => set_ms == found_ms,
        };
        let is_over = kept.at_ms < self.now().ms();
        if is_untouched && is_over {
            if self.state.pool().is_some_and(is_lasting) {
                // The background must get to unlink a sorted set, which is slow to expire.
                let ids = if self.ids.is_inline() { self.ids.refresh() } else { self.ids.edit() };
                *ids = Ids::default();
            }
            self.state.refresh().usages.retain(|usage| !is_lasting(usage));
        }
        if is_over || !is_untouched {
            self.state.refresh().extras_mut().users_expiry = None;
        }
    }
}

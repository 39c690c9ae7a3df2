//! A key's state while one command works on it.

use super::tracked::Tracked;
use crate::error::Result;
use crate::ids::{Bounds, Ids};
use crate::rules::{Count, PoolKind};
use crate::state::{Extras, Role, State, Usage};
use crate::time::{NS_PER_MS, Time, Wait};

pub struct Limiter<'a> {
    pub state: Tracked<State>,
    pub ids: Tracked<Ids<'a>>,
    pub(super) bounds: Bounds,
    /// The format version that the key was stored in; `None` for a missing key.
    pub stored_version: Option<u8>,
    /// Whether the command gave the key a new id.
    pub has_new_id: bool,
    /// How far the wall clock is behind the key's.
    lag_ms: u64,
    /// Whether the key's TTL was the user's as the command began.
    pub(super) was_lasting: bool,
}

impl Limiter<'_> {
    /// The limiter of a missing key, for the store to fill.
    #[inline]
    pub fn new(bounds: Bounds) -> Self {
        Self {
            state: Tracked::default(),
            ids: Tracked::default(),
            bounds,
            stored_version: None,
            has_new_id: false,
            lag_ms: 0,
            was_lasting: false,
        }
    }

    /// Brings the stored state up to `now`. It comes before anything else. `expires_ms` reads the
    /// key's TTL.
    #[inline(always)]
    pub fn advance(&mut self, now: Time, expires_ms: &dyn Fn() -> Option<u64>) -> Result<()> {
        let state = self.state.refresh();
        if now < state.clock {
            self.lag_ms = state.clock.ns_since(now).div_ceil(NS_PER_MS);
        } else {
            state.usages.iter_mut().for_each(|usage| usage.advance(state.clock, now));
            state.clock = now;
        }
        if state.usages.last().is_some_and(|usage| !usage.is_in_force()) {
            let now_ms = state.clock.ms();
            state
                .usages
                .retain(|usage| !matches!(usage.role, Role::RememberedUntil(ms) if ms <= now_ms));
        }
        if state.extras.is_some() {
            self.advance_extras();
            self.follow_users_expiry(expires_ms);
        }
        self.was_lasting = self.pool_kind().is_some_and(PoolKind::is_lasting);
        if self.ids.summary().ids > 0 {
            self.advance_ids()?;
        }
        Ok(())
    }

    fn advance_extras(&mut self) {
        let now_ms = self.now().ms();
        let extras = self.state.refresh().extras_mut();
        for lock in [&mut extras.lock, &mut extras.trial_lock] {
            lock.take_if(|lock| lock.doubling.forgotten_ms <= now_ms);
        }
        extras.controls.suspended_until_ms.take_if(|until_ms| *until_ms <= now_ms);
        extras.controls.override_limit.take_if(|own| own.until_ms <= now_ms);
        extras.earlier.take_if(|earlier| earlier.ends_ms <= now_ms);
        self.close_served_bookings();
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.state.clock
    }

    #[inline]
    pub(super) fn extras(&self) -> Option<&Extras> {
        self.state.extras.as_deref()
    }

    /// The kind of the pool in force, if that is what the key is under.
    #[inline]
    pub fn pool_kind(&self) -> Option<PoolKind> {
        self.state.pool()?.count.pool_kind()
    }

    /// The instants in all of the key's `sliding` logs, which a call may have to walk.
    pub fn instants(&self) -> u64 {
        self.state.usages.iter().filter_map(|usage| usage.count.log()).map(|log| log.len).sum()
    }

    /// Whether only time gives units back: the key has no pool, and no id that could be refunded.
    pub fn waits_only_for_time(&self) -> bool {
        self.state.pool().is_none() && self.ids.summary().ids == 0
    }

    /// A wait on the key's clock, as one on the caller's.
    #[inline]
    pub fn for_caller(&self, wait: Wait) -> Wait {
        match wait {
            Wait::Ms(ms @ 1..) => Wait::Ms(ms.saturating_add(self.lag_ms)),
            _ => wait,
        }
    }

    /// How long until `usage` has nothing in use.
    #[inline]
    pub(super) fn refill_wait(&self, usage: &Usage) -> Wait {
        match usage.count {
            Count::Pool(_, used @ 1..) if used <= usage.held => {
                Wait::until(self.ids.summary().last_deadline_ms, self.now())
            }
            _ => usage.count.wait_until_used(0, self.now()),
        }
    }
}

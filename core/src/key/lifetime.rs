//! How long a key must stay.
//!
//! Most keys expire when their state ceases to matter. The TTL of a `total`, `wallet` or `stock` key
//! is the user's. Weir replaces it if a control or another rule needs the key for longer, or if the
//! user gave none and the key has nothing to lose. It then notes what it replaced, so that the count
//! still ends when the user meant it to, or never.

use super::{Backlog, Key, Role, Usage};
use crate::{Expiry, Time};

/// Rounding and MIGRATE move a key's expiry by less than this. A greater change is the user's.
const DRIFT_MS: u64 = 5_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct UsersTtl {
    pub replaced: Option<ReplacedTtl>,
    /// Whether the key's TTL was the user's as the command began.
    pub(super) was_keys_ttl: bool,
}

/// In Unix milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct ReplacedTtl {
    /// `None` if the user gave the key no TTL.
    pub users_ms: Option<u64>,
    /// What Weir set in its place. If the key has any other, the user has changed it since.
    pub by_ms: Option<u64>,
}

impl UsersTtl {
    /// Whether a TTL that Weir replaced would have ended the key by now.
    pub(super) fn has_run_out(&mut self, now: Time, expires_ms: &dyn Fn() -> Option<u64>) -> bool {
        let Some(replaced) = self.replaced else { return false };
        let is_untouched = match (replaced.by_ms, expires_ms()) {
            (Some(set_ms), Some(found_ms)) => set_ms.abs_diff(found_ms) < DRIFT_MS,
            (set_ms, found_ms) => set_ms == found_ms,
        };
        let is_over = replaced.users_ms.is_some_and(|users_ms| users_ms < now.ms());
        self.replaced.take_if(|_| is_over || !is_untouched);
        is_untouched && is_over
    }
}

/// The expiry to write the key with, or `None` if it is to be deleted.
#[inline(always)]
pub fn expiry(key: &mut Key, expires_ms: &dyn Fn() -> Option<u64>) -> Option<Expiry> {
    let has_users_ttl = key.counts.has_users_ttl();
    let controls_ms = key.controls.ends_ms();
    let UsersTtl { replaced, was_keys_ttl } = key.users_ttl;
    let is_untouched = has_users_ttl && was_keys_ttl && replaced.is_none() && controls_ms == 0;
    if is_untouched && key.counts.iter().any(Usage::must_last) {
        return Some(Expiry::Keep);
    }
    key.users_ttl.replaced = None;
    let users_ms = replaced.map_or_else(|| was_keys_ttl.then(expires_ms)?, |ttl| ttl.users_ms);
    let ends_ms = match users_ms.filter(|_| has_users_ttl) {
        None => state_ends_ms(key).max(controls_ms),
        Some(users_ms) if controls_ms <= users_ms => return Some(Expiry::AtMs(users_ms)),
        Some(_) => controls_ms,
    };
    let by_ms = (ends_ms != u64::MAX).then_some(ends_ms);
    let must_note = match users_ms {
        Some(_) => key.counts.iter().any(Usage::has_users_ttl),
        None => has_users_ttl && by_ms.is_some(),
    };
    if must_note {
        key.users_ttl.replaced = Some(ReplacedTtl { users_ms, by_ms });
    }
    let grace_ms = if key.ids.is_large() { Backlog::GRACE_MS } else { 0 };
    match by_ms {
        None => Some(Expiry::Never),
        Some(ends_ms) if ends_ms <= key.now().ms() => None,
        Some(ends_ms) => Some(key.ids.bounds.expiry_after(ends_ms.saturating_add(grace_ms))),
    }
}

/// When the last count, lock, id, idle plan or window of the history ceases to matter.
#[inline(always)]
fn state_ends_ms(key: &Key) -> u64 {
    let ends_ms = key.counts.iter().map(|usage| {
        if usage.must_last() {
            return u64::MAX;
        }
        let mut ends_ms = key.refill_wait(usage).ends_ms(key.now());
        if usage.forgiven.units > 0 {
            ends_ms = ends_ms.max(usage.forgiven.until_ms);
        }
        if usage.has_more_for_now() {
            ends_ms = ends_ms.max(usage.count.window().map_or(u64::MAX, |open| open.ends_ms));
        }
        if ends_ms == u64::MAX && usage.has_users_ttl() {
            // What is left of a total here is a trial's count, or units that it was only told of.
            ends_ms = usage.memory_ends_ms(key.counts.last_grant, key.counts.last_grant);
        }
        match usage.role {
            Role::RememberedUntil(until_ms) => ends_ms.min(until_ms),
            Role::Enforced | Role::Trial => ends_ms,
        }
    });
    let earlier_ms = key.counts.earlier.map_or(0, |earlier| earlier.ends_ms);
    let others_ms = key.ids.summary().forgotten_ms().max(key.locks.forgotten_ms()).max(earlier_ms);
    let history_ms = key.history.as_ref().map_or(0, |history| history.forgotten_ms());
    let plans_ms = key.idle_plans.forgotten_ms(key.controls.ends_ms());
    ends_ms.fold(others_ms.max(history_ms).max(plans_ms), u64::max)
}

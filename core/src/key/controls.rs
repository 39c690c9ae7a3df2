//! What an operator has set on one key. Credit is kept with the usage that it belongs to.

use crate::limit::Limit;
use crate::{Time, Wait};
use std::sync::Arc;

/// Each time here is a Unix millisecond, or `u64::MAX` for "until it is taken away".
#[derive(Clone, Debug, Default)]
pub struct Controls {
    pub suspended_until_ms: Option<u64>,
    pub override_limit: Option<Override>,
    /// Whether an override brought the rules that are in force. It may have ended since.
    pub has_rules_of_override: bool,
    pub(super) is_changed: bool,
}

#[derive(Clone, Debug)]
pub struct Override {
    pub limit: Arc<Limit>,
    pub until_ms: u64,
}

impl Controls {
    pub(super) fn advance(&mut self, now: Time) {
        self.suspended_until_ms.take_if(|until_ms| *until_ms <= now.ms());
        self.override_limit.take_if(|own| own.until_ms <= now.ms());
    }

    /// When the last of them is over; 0 if there is none.
    pub fn ends_ms(&self) -> u64 {
        let override_ms = self.override_limit.as_ref().map_or(0, |own| own.until_ms);
        self.suspended_until_ms.unwrap_or(0).max(override_ms)
    }

    pub fn suspension_wait(&self, now: Time) -> Wait {
        self.suspended_until_ms.map_or(Wait::NONE, |until_ms| Wait::until_deadline(until_ms, now))
    }

    /// How long the override lasts.
    pub fn override_wait(&self, now: Time) -> Wait {
        Wait::until_deadline(self.override_limit.as_ref().map_or(0, |own| own.until_ms), now)
    }

    /// The limit that takes the place of a call's. None takes that of `stock`.
    pub fn override_for(&self, asked: Option<&Limit>) -> Option<&Arc<Limit>> {
        let own = self.override_limit.as_ref()?;
        (!asked.is_some_and(Limit::is_stock)).then_some(&own.limit)
    }

    /// Suspensions don't add up: the later deadline stands.
    pub fn suspend(&mut self, length: Wait, now: Time) {
        if length > self.suspension_wait(now) {
            self.suspended_until_ms = Some(length.ends_ms(now));
            self.is_changed = true;
        }
    }

    /// Says whether the key was suspended.
    pub fn resume(&mut self) -> bool {
        self.suspended_until_ms.take().inspect(|_| self.is_changed = true).is_some()
    }

    pub fn set_override(&mut self, limit: Arc<Limit>, length: Wait, now: Time) {
        self.override_limit = Some(Override { limit, until_ms: length.ends_ms(now) });
        self.is_changed = true;
    }

    /// Says whether the key had one.
    pub fn delete_override(&mut self) -> bool {
        self.override_limit.take().inspect(|_| self.is_changed = true).is_some()
    }

    pub(super) fn note_rules_in_force(&mut self, limit: &Limit) {
        let own = self.override_limit.as_ref();
        self.has_rules_of_override = own.is_some_and(|own| *own.limit == *limit);
    }
}

//! What an operator has set on one key. Credit is kept with the usage that it belongs to.

use crate::limit::{Factor, Limit, Name};
use crate::{Time, Wait};
use std::fmt;
use std::sync::Arc;

/// Each time here is a Unix millisecond, or `u64::MAX` for "until it is taken away".
#[derive(Clone, Debug, Default)]
pub struct Controls {
    pub suspended_until_ms: Option<u64>,
    /// In the order of [`Replacement`]: of each kind at most one that lasts, and then one that has an
    /// end. Each applies to what those before it have made, so a customer's plan is still there when a
    /// boost has ended.
    pub overrides: Vec<Override>,
    /// Whether an override brought the rules that are in force. It may have ended since.
    pub has_rules_of_override: bool,
    /// The factor by which those rules were scaled. It too may have ended or changed since.
    pub factor_in_rules: Option<Factor>,
    pub(super) is_changed: bool,
}

#[derive(Clone, Debug)]
pub struct Override {
    pub replacement: Replacement,
    pub until_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// Whatever the policy of that name is at the time of each call.
    Plan(Name),
    Limit(Arc<Limit>),
    Factor(Factor),
}

impl Override {
    fn is_lasting(&self) -> bool {
        self.until_ms == u64::MAX
    }

    /// A lasting override takes the place of all those of its kind. One that has an end leaves the
    /// lasting one, unless it repeats that plan or limit, and so gives it that end.
    fn displaces(&self, old: &Self) -> bool {
        // A lasting limit is meant as it is written.
        if let (Replacement::Limit(_), Replacement::Factor(_)) =
            (&self.replacement, &old.replacement)
        {
            return self.is_lasting();
        }
        let is_repeat = self.replacement == old.replacement && self.replacement.factor().is_none();
        self.replacement.layer() == old.replacement.layer()
            && (self.is_lasting() || !old.is_lasting() || is_repeat)
    }

    /// The product of the factors among `overrides`, if there are any.
    pub(super) fn factor_of(overrides: &[Self]) -> Option<Factor> {
        overrides.iter().filter_map(|own| own.replacement.factor()).reduce(Factor::and)
    }
}

impl Replacement {
    pub(super) fn factor(&self) -> Option<Factor> {
        match self {
            Self::Factor(factor) => Some(*factor),
            _ => None,
        }
    }

    fn layer(&self) -> u8 {
        match self {
            Self::Plan(_) => 0,
            Self::Limit(_) => 1,
            Self::Factor(_) => 2,
        }
    }
}

impl fmt::Display for Replacement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plan(name) => write!(out, "@{name}"),
            Self::Limit(limit) => limit.fmt(out),
            Self::Factor(factor) => factor.fmt(out),
        }
    }
}

impl Controls {
    pub(super) fn advance(&mut self, now: Time) {
        self.suspended_until_ms.take_if(|until_ms| *until_ms <= now.ms());
        if !self.overrides.is_empty() {
            self.overrides.retain(|own| own.until_ms > now.ms());
        }
    }

    /// When the last of them is over; 0 if there is none.
    pub fn ends_ms(&self) -> u64 {
        let overrides_ms = self.overrides.iter().map(|own| own.until_ms);
        overrides_ms.fold(self.suspended_until_ms.unwrap_or(0), u64::max)
    }

    pub fn suspension_wait(&self, now: Time) -> Wait {
        self.suspended_until_ms.map_or(Wait::NONE, |until_ms| Wait::until_deadline(until_ms, now))
    }

    /// How long until one of the overrides ends.
    pub fn override_wait(&self, now: Time) -> Wait {
        Wait::until_deadline(self.overrides.iter().map(|own| own.until_ms).min().unwrap_or(0), now)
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

    pub fn set_override(&mut self, replacement: Replacement, length: Wait, now: Time) {
        let new = Override { replacement, until_ms: length.ends_ms(now) };
        self.overrides.retain(|old| !new.displaces(old));
        self.overrides.push(new);
        self.overrides.sort_by_key(|own| own.replacement.layer());
        self.is_changed = true;
    }

    /// Deletes the override that would end first, and of several such the last. Says whether the key
    /// had one.
    pub fn delete_override(&mut self) -> bool {
        let last_first = self.overrides.iter().enumerate().rev();
        let Some((place, _)) = last_first.min_by_key(|(_, own)| own.until_ms) else {
            return false;
        };
        self.overrides.remove(place);
        self.is_changed = true;
        true
    }

    pub(super) fn note_rules_in_force(&mut self, limit: &Limit) {
        self.factor_in_rules = Override::factor_of(&self.overrides);
        let top = self.overrides.last().map(|top| &top.replacement);
        self.has_rules_of_override = match top {
            // An override inherits `rollover`, so its rules may then differ from its text.
            Some(Replacement::Limit(own)) => **own == *limit || limit.rolls_over(),
            other => other.is_some(),
        };
    }
}

//! The plans that a key has had before its first call.
//!
//! Idle windows roll over too, but only a call says on which day the key's windows begin. So until
//! then the key notes what each plan allowed and since when, and the first call works out the rest.

use super::Override;
use crate::Time;
use crate::limit::{Calendar, Limit, Meter, Rule, Window, Windowed};

/// With more changes than this, the earliest plan is forgotten.
pub const MOST_IDLE_PLANS: usize = 8;

/// The earliest first. It is empty unless one of them rolls over.
#[derive(Clone, Debug, Default)]
pub struct IdlePlans(pub Vec<IdlePlan>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdlePlan {
    pub since: Time,
    pub terms: Terms,
}

/// Those of a plan's `calendar` that rolls over. The default is for a plan that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    pub longest_window_ms: u64,
    pub count: u64,
    pub rollover: u64,
}

impl Terms {
    fn of(plan: &Limit) -> Option<Self> {
        plan.clauses.iter().find_map(|clause| match clause.rule {
            Rule::Calendar(own) if own.rolls_over() => Some(Self {
                longest_window_ms: own.longest_window_ms(),
                count: own.count,
                rollover: own.rollover?,
            }),
            _ => None,
        })
    }

    /// These terms, with the boundaries of `calendar`.
    fn on(self, calendar: &Calendar) -> Calendar {
        let has_same_unit = self.longest_window_ms == calendar.longest_window_ms();
        Calendar {
            count: self.count,
            rollover: has_same_unit.then_some(self.rollover),
            ..*calendar
        }
    }
}

impl IdlePlans {
    /// The key has `plan` from `now` on. `None` leaves the limit to the calls.
    pub fn note(&mut self, plan: Option<&Limit>, now: Time) {
        let terms = plan.and_then(Terms::of).unwrap_or_default();
        if terms == self.0.last().map(|latest| latest.terms).unwrap_or_default() {
            return;
        }
        if self.0.len() == MOST_IDLE_PLANS {
            self.0.remove(0);
        }
        self.0.push(IdlePlan { since: now, terms });
    }

    /// Notes it if the last of the key's `overrides` has ended since the key was `written`.
    pub(super) fn advance(&mut self, overrides: &[Override], written: Time, now: Time) {
        let ends_ms = overrides.iter().map(|own| own.until_ms).max();
        if let Some(ends_ms) = ends_ms.filter(|ends_ms| *ends_ms <= now.ms()) {
            self.note(None, Time::from_ms(ends_ms).max(written));
        }
    }

    pub(super) fn last_change(&self) -> Option<Time> {
        self.0.last().map(|latest| latest.since)
    }

    /// When what they have rolled over is surely gone, if the key's overrides last until `ends_ms`.
    pub(super) fn forgotten_ms(&self, ends_ms: u64) -> u64 {
        let Some(changed) = self.last_change() else { return 0 };
        let longest_ms = self.0.iter().map(|plan| plan.terms.longest_window_ms).max().unwrap_or(0);
        ends_ms.max(changed.ms()).saturating_add(longest_ms)
    }

    /// The window of `calendar` as these plans had left it at `until`.
    pub(super) fn window_at(&self, calendar: &Calendar, until: Time) -> Window {
        let mut window = Window::default();
        let ends = self.0.iter().skip(1).map(|next| next.since).chain([until]);
        for (plan, ended) in self.0.iter().zip(ends) {
            let calendar = plan.terms.on(calendar);
            calendar.charge(&mut window, 0, plan.since);
            calendar.advance(&mut window, plan.since, ended);
        }
        window
    }
}

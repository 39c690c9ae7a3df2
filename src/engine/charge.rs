//! Charging a granted take to a key's usages, and recording it under its id.

use super::limiter::Limiter;
use super::request::IdOptions;
use super::take::KeyTake;
use super::verdict::Verdict;
use crate::error::Result;
use crate::reason::Reason;
use crate::state::{Record, Role, Status, Trial};

impl KeyTake<'_> {
    #[inline]
    pub(super) fn charge(&self, key: &mut Limiter, has_id: bool) -> SideEffects {
        let (units, now) = (self.verdict.granted, key.now());
        let trial_units = self.trial.map_or(units, |trial| trial.granted);
        let has_others = || key.state.usages.iter().any(|usage| usage.role != Role::Trial);
        if units == 0 || self.limit.is_off() || (trial_units == 0 && !has_others()) {
            return SideEffects::default();
        }
        if key.extras().is_some() {
            key.shorten_locks();
        }
        let locking = self.locking_rule(key, trial_units);
        let state = key.state.edit();
        for usage in &mut state.usages {
            if usage.role != Role::Trial || trial_units == units {
                usage.charge(units, now);
                continue;
            }
            if trial_units > 0 {
                usage.charge(trial_units, now);
            }
            if self.limit.is_enforced() {
                usage.incomplete_until_ms = usage.memory_ends_ms(now, now);
            }
        }
        state.last_grant = now;
        let mut effects = SideEffects::default();
        if let Some((place, units_before)) = locking
            && let (Some(clause), Some(usage)) =
                (self.limit.clauses.get(place), state.usages.get(place))
            && let Some(lockout) = clause.lockout
        {
            let (role, refill) = (usage.role, usage.unit_wait(now));
            key.start_lock(lockout, role, refill, has_id);
            effects.units_before_lock = units_before;
        }
        if self.booking().is_some() {
            effects.booked_place = key.book(units, has_id);
        }
        effects
    }

    /// The place of the rule with `lockout` whose last unit this take spends, and the units that
    /// it has left. A warm-up is the server's doing, so its smaller capacity locks nobody out.
    #[inline]
    fn locking_rule(&self, key: &Limiter, trial_units: u64) -> Option<(usize, u64)> {
        let place = self.limit.clauses.iter().position(|clause| clause.lockout.is_some())?;
        let usage = key.state.usages.get(place)?;
        let units = if usage.role == Role::Trial { trial_units } else { self.verdict.granted };
        let left = usage.available();
        ((1..=units).contains(&left) && key.lock_wait(usage.role).is_none())
            .then_some((place, left))
    }

    /// The verdict that booked a turn, really or on trial.
    #[inline]
    fn booking(&self) -> Option<Verdict> {
        [Some(self.verdict), self.trial]
            .into_iter()
            .flatten()
            .find(|any| any.reason == Reason::Booked)
    }

    pub(super) fn remember(
        &self,
        key: &mut Limiter,
        options: &IdOptions,
        effects: SideEffects,
    ) -> Result<()> {
        let (granted, now) = (self.verdict.granted, key.now());
        let status =
            if options.hold_ms.is_some() { Status::Held } else { Status::Settled(granted) };
        let trial = self.trial.filter(|trial| trial.granted != granted || trial.reason.refuses());
        let on_trial = key.state.usages.iter().filter(|usage| usage.role == Role::Trial);
        let is_metered = !self.limit.is_off();
        let record = Record {
            era: is_metered.then_some(key.state.era),
            granted,
            charged: if is_metered { granted } else { 0 },
            wait_ms: self.verdict.wait.as_reply().unsigned_abs(),
            ends_ms: now.ms().saturating_add(options.hold_ms.unwrap_or(0)),
            trial: trial.map(|trial| Trial {
                marks: on_trial.fold(0, |marks, usage| marks | 1 << usage.mark),
                units: (!trial.reason.refuses()).then_some(trial.granted),
            }),
            booked_place: effects.booked_place,
            units_before_lock: effects.units_before_lock,
            ..Record::new(status, self.request.cost, options.keep_ms, now)
        };
        key.add_id(options.id, &record)
    }
}

/// What a charge did besides charging, which its record needs for a refund.
#[derive(Clone, Copy, Default)]
pub(super) struct SideEffects {
    booked_place: u64,
    units_before_lock: u64,
}

//! Putting a live key under another limit.
//!
//! Each rule has a usage of its own, every grant is charged to all of them, and a rule that leaves
//! the limit is remembered for a while. So a change mostly says which usages are in force. Only a
//! rule that is new to the key is seeded from the others, in `new_rule.rs`.

use super::credit::unspent_credit;
use super::limiter::Limiter;
use super::new_rule::{self, Shift};
use crate::error::{Result, invalid};
use crate::rules::{Clause, Count, Limit, PoolKind};
use crate::state::{MAX_USAGES, Role, State, Usage};
use std::cmp::Reverse;

pub(super) fn role_of(clause: &Clause) -> Role {
    if clause.shadow { Role::Trial } else { Role::Enforced }
}

impl Limiter<'_> {
    /// Makes the first usages those of the clauses of `limit`, in its order. `off` leaves the usages
    /// alone. `stock` is only checked; CL.STOCK creates it.
    ///
    /// A pool with a backlog of expired holds has no exact count to start a new rule from. If the
    /// caller `can_wait` for the clean-up, this then changes nothing and returns false.
    #[inline]
    pub(super) fn adopt(&mut self, limit: &Limit, can_wait: bool) -> Result<bool> {
        let mut usages = self.state.usages.iter();
        let is_in_force = limit.clauses.iter().all(|clause| {
            usages
                .next()
                .is_some_and(|own| own.role == role_of(clause) && own.count.is_under(&clause.rule))
        });
        if is_in_force && usages.next().is_none_or(|next| !next.is_in_force()) {
            return Ok(true);
        }
        self.change(limit, can_wait)
    }

    #[inline(never)]
    fn change(&mut self, limit: &Limit, can_wait: bool) -> Result<bool> {
        if !self.returns_to_slots(limit) {
            self.ensure_can_become(limit)?;
        }
        if limit.is_off() || limit.is_stock() {
            return Ok(true);
        }
        if self.state.usages.is_empty() && self.extras().is_none() && self.ids.summary().ids == 0 {
            let fresh = (0..=u8::MAX).zip(&limit.clauses);
            let fresh =
                fresh.map(|(mark, own)| Usage::new(Count::new(&own.rule), role_of(own), mark));
            self.state.refresh().usages.extend(fresh);
            return Ok(true);
        }
        // A new rule must not start from the units of holds that have expired.
        let leaves_pool = self.pool_kind().is_some_and(|kind| Some(kind) != limit.pool_kind());
        if leaves_pool && !self.count_out_expired()? && can_wait {
            return Ok(false);
        }
        // A change of order or role, or one on an idle key, is stored with the next write.
        let state = &*self.state;
        let is_listed =
            |usage: &Usage| limit.clauses.iter().any(|own| usage.count.is_under(&own.rule));
        let has_same_rules =
            state.in_force().count() == limit.clauses.len() && state.in_force().all(is_listed);
        let needs_no_write = has_same_rules || is_idle(state);
        rearrange(if needs_no_write { self.state.refresh() } else { self.state.edit() }, limit);
        if let Some(extras) = &mut self.state.refresh().extras {
            let own = extras.controls.override_limit.as_ref();
            extras.controls.has_rules_of_override = own.is_some_and(|own| *own.limit == *limit);
        }
        self.close_served_bookings();
        Ok(true)
    }

    /// What was taken under an override must not keep the calls from their own `concurrent` limit.
    fn returns_to_slots(&self, limit: &Limit) -> bool {
        limit.pool_kind() == Some(PoolKind::Concurrent)
            && self.pool_kind() != Some(PoolKind::Stock)
            && self.extras().is_some_and(|extras| extras.controls.has_rules_of_override)
    }

    /// `stock` and `concurrent` count real things, so no count passes between them and other rules.
    pub(super) fn ensure_can_become(&mut self, limit: &Limit) -> Result<()> {
        let (stored, wanted) = (self.pool_kind(), limit.pool_kind());
        let is_strict = stored.into_iter().chain(wanted).any(PoolKind::is_strict);
        let is_barred = match stored {
            _ if stored == wanted => false,
            Some(PoolKind::Stock) => true,
            _ => is_strict && !limit.is_off() && self.is_in_use()?,
        };
        if !is_barred {
            return Ok(());
        }
        let stored = self.state.usages.first().map_or("off", |usage| usage.count.rule().name());
        let wanted = limit.clauses.first().map_or("off", |clause| clause.rule.name());
        Err(invalid!(
            "the key is in use as {stored} and can't change to {wanted}; use another key, or DEL this one"
        ))
    }

    fn is_in_use(&mut self) -> Result<bool> {
        self.count_out_expired()?;
        Ok(self.state.in_force().any(|usage| {
            usage.count.used() > 0 || usage.credit > 0 || !self.lock_wait(usage.role).is_none()
        }))
    }
}

/// Whether the key counts nothing, so that it might as well be missing.
fn is_idle(state: &State) -> bool {
    state.usages.iter().all(Usage::is_idle)
        && state.extras.as_ref().is_none_or(|extras| extras.earlier.is_none())
}

fn rearrange(state: &mut State, limit: &Limit) {
    let owners = find_own_usages(state, limit);
    let leaving: Vec<&Usage> = (state.usages.iter().enumerate())
        .filter_map(|(index, usage)| (!owners.contains(&Some(index))).then_some(usage))
        .collect();
    // A rule goes on if it stays enforced, as it is or with other figures.
    let others_go_on = limit.clauses.iter().zip(&owners).any(|(clause, own)| {
        let was_enforced = |usage: &Usage| usage.role == Role::Enforced && !clause.shadow;
        match own {
            Some(index) => state.usages.get(*index).is_some_and(was_enforced),
            None => leaving
                .iter()
                .any(|old| was_enforced(old) && old.count.rule().is_akin_to(&clause.rule)),
        }
    });

    let has_no_heir = |old: &&Usage| {
        let is_heir = |clause: &Clause| !clause.shadow && old.count.rule().is_akin_to(&clause.rule);
        old.role == Role::Enforced && !limit.clauses.iter().any(is_heir)
    };
    let dropped = leaving.iter().copied().filter(has_no_heir).max_by_key(|old| old.real_count());
    let shift = Shift { leaving: &leaving, others_go_on, dropped };

    let mut usages = Vec::<Usage>::new();
    for (clause, own) in limit.clauses.iter().zip(&owners) {
        let is_used = |mark: &u8| state.usages.iter().chain(&usages).any(|any| any.mark == *mark);
        let mark = (0..16).find(|mark| !is_used(mark)).unwrap_or(0);
        usages.push(match own.and_then(|index| state.usages.get(index)) {
            Some(own) => Usage { role: role_of(clause), was_trial: false, ..own.clone() },
            None => new_rule::start(state, clause, shift, mark),
        });
    }
    new_rule::complete_counts(&mut usages, state);

    let worth_keeping =
        leaving.into_iter().filter(|old| !is_idle(state) && is_worth_keeping(old, state, &usages));
    let mut remembered: Vec<_> = worth_keeping.map(|old| remember(old, state)).collect();
    // Where there is no room for all, the smallest count goes first.
    remembered.sort_by_key(|old| Reverse((old.credit > 0, old.real_count(), !old.is_incomplete())));
    state.usages = usages.into_iter().chain(remembered).take(MAX_USAGES).collect();
    let eras =
        state.usages.iter().map(|usage| usage.copied.map_or(usage.since_era, |(era, _)| era));
    state.era = eras.fold(state.era, u64::max);
}

/// Not if an enforced usage has all that `old` knows: it is for the same rule, or the same log.
/// Nor if `old` is a trial's copy of a count that the key still has.
fn is_worth_keeping(old: &Usage, state: &State, in_force: &[Usage]) -> bool {
    let rule = old.count.rule();
    let has_it_all = |new: &Usage| {
        let is_same_log = old.count.log().is_some() && old.count.log() == new.count.log();
        let is_same = new.count.is_under(&rule) || is_same_log && old.forgiven.units == 0;
        new.role == Role::Enforced && new.count.rule().has_timing_of(&rule) && is_same
    };
    let is_original = |other: &Usage| other.role != Role::Trial && other.count.is_under(&rule);
    let is_copy = old.role == Role::Trial && state.usages.iter().any(is_original);
    !is_copy
        && !rule.pool_kind().is_some_and(PoolKind::is_strict)
        && !in_force.iter().any(has_it_all)
}

fn remember(old: &Usage, state: &State) -> Usage {
    let has_credit_for_good = unspent_credit(old) > 0 && old.count.window().is_none();
    let role = match old.role {
        Role::RememberedUntil(_) => old.role,
        _ if has_credit_for_good => Role::RememberedUntil(u64::MAX),
        _ => Role::RememberedUntil(old.memory_ends_ms(state.clock, state.clock)),
    };
    Usage { role, was_trial: state.is_mere_trial(old), ..old.clone() }
}

/// For each clause, the index of the usage that goes on as its own, if the key has one.
fn find_own_usages(state: &State, limit: &Limit) -> Vec<Option<usize>> {
    let is_still_enforced = |usage: &Usage| {
        limit.clauses.iter().any(|clause| !clause.shadow && usage.count.is_under(&clause.rule))
    };
    let can_go_on = |clause: &Clause, usage: &Usage| match clause.shadow {
        _ if clause.rule.pool_kind() == Some(PoolKind::Concurrent) => true,
        // A trial misses grants, so it works on a copy of a count that may be enforced again.
        true => usage.role == Role::Trial,
        // A trial that joined late has missed grants. If it now replaces an enforced rule of its
        // kind and period, it starts from that rule's count instead.
        false => {
            let is_replaced = |old: &Usage| {
                old.role == Role::Enforced
                    && old.count.rule().is_akin_to(&clause.rule)
                    && !is_still_enforced(old)
            };
            !(usage.is_incomplete() && state.usages.iter().any(is_replaced))
        }
    };
    let mut owners = vec![None; limit.clauses.len()];
    // The same rule may be there both enforced and on trial. The trial keeps its own.
    for is_trial in [true, false] {
        for (index, clause) in
            limit.clauses.iter().enumerate().filter(|(_, own)| own.shadow == is_trial)
        {
            let own = (state.usages.iter().enumerate())
                .filter(|(_, usage)| usage.count.is_under(&clause.rule) && can_go_on(clause, usage))
                .filter(|(index, _)| !owners.contains(&Some(*index)))
                .max_by_key(|(_, usage)| {
                    (usage.role == Role::Enforced, usage.real_count(), !usage.is_in_force())
                });
            if let Some(owner) = owners.get_mut(index) {
                *owner = own.map(|(index, _)| index);
            }
        }
    }
    owners
}

//! Putting a live key under another limit.
//!
//! Each rule has a usage of its own, every grant is charged to all of them, and a rule that leaves
//! the limit is remembered for a while. So a change mostly says which usages are in force. Only a
//! rule that is new to the key starts from the others, as `start.rs` describes.

use super::rollover::{self, PendingChange};
use super::start::{self, Shift, Start};
use super::{Counts, Key, Lows, Role, Usage, credit};
use crate::limit::{Clause, Count, Limit, PoolKind};
use crate::{Result, Time, ensure};
use std::cmp::Reverse;

/// Makes the first usages those of the clauses of `limit`, in its order. `off` leaves the usages
/// alone. `stock` and `wallet` are only checked: CL.STOCK and `wallet.rs` create them.
///
/// A pool with a backlog of expired holds has no exact count to start a new rule from. If the
/// caller `can_wait` for the clean-up, this then changes nothing and returns false.
#[inline(always)]
pub fn adopt(key: &mut Key, limit: &Limit, can_wait: bool) -> Result<bool> {
    let mut usages = key.counts.iter();
    let is_of =
        |own: &Usage, clause| own.role == Role::of(clause) && own.count.is_under(&clause.rule);
    let is_in_force =
        limit.clauses.iter().all(|clause| usages.next().is_some_and(|own| is_of(own, clause)));
    if is_in_force && usages.next().is_none_or(|next| !next.is_in_force()) {
        return Ok(true);
    }
    change(key, limit, can_wait)
}

#[inline(never)]
fn change(key: &mut Key, limit: &Limit, can_wait: bool) -> Result<bool> {
    // What was taken under an override must not keep the calls from their own `concurrent` limit.
    let returns_to_slots = limit.pool_kind() == Some(PoolKind::Concurrent)
        && key.counts.stock().is_none()
        && !key.counts.is_wallet()
        && key.controls.has_rules_of_override;
    if !returns_to_slots {
        ensure_can_become(key, limit)?;
    }
    if limit.is_off() || limit.is_stock() {
        return Ok(true);
    }
    if key.counts.is_empty() && key.ids.is_empty() && key.stored_version.is_none() {
        for clause in &limit.clauses {
            key.counts.restore(Count::new(&clause.rule), Role::of(clause));
        }
        return Ok(true);
    }
    // A new rule must not start from the units of holds that have expired.
    // Where they are too many to count, a new pool gets them back later, but a timed rule wouldn't.
    let old_pool = key.counts.pool_kind();
    let is_exact = old_pool == limit.pool_kind() || key.holds().count_out_expired()?;
    if !is_exact && old_pool.is_some() && can_wait {
        return Ok(false);
    }
    let is_listed = |usage: &Usage| limit.clauses.iter().any(|own| usage.count.is_under(&own.rule));
    let in_force = || key.counts.in_force();
    let has_same_rules = in_force().count() == limit.clauses.len() && in_force().all(is_listed);
    let pending = key.pending_change.take();
    key.idle_plans.0.clear();
    let usages = usages_under(limit, &key.counts, pending.as_deref(), key.now());
    key.counts.replace(usages, has_same_rules);
    key.controls.note_rules_in_force(limit);
    key.bookings.advance(&key.counts);
    Ok(true)
}

/// `stock`, `wallet` and `concurrent` count money or real things, so no count passes between them and
/// other rules. A key that has stock or a wallet has it for good.
pub fn ensure_can_become(key: &mut Key, limit: &Limit) -> Result<()> {
    let stored = key.counts.pool_kind();
    let wanted = limit.pool_kind();
    let stands_apart = stored.into_iter().chain(wanted).any(|kind| kind != PoolKind::Total);
    let is_barred = match stored {
        _ if stored == wanted => false,
        Some(PoolKind::Stock | PoolKind::Wallet) => true,
        _ => stands_apart && !limit.is_off() && is_in_use(key)?,
    };
    let stored = key.counts.first().map_or("off", |usage| usage.count.rule().name());
    let wanted = limit.clauses.first().map_or("off", |clause| clause.rule.name());
    let advice = "use another key, or DEL this one";
    ensure!(!is_barred, "the key is in use as {stored} and can't change to {wanted}; {advice}");
    Ok(())
}

fn is_in_use(key: &mut Key) -> Result<bool> {
    key.holds().count_out_expired()?;
    let is_locked = |usage: &Usage| !key.lock_wait(usage.role).is_none();
    Ok(key
        .counts
        .in_force()
        .any(|usage| usage.count.used() > 0 || usage.credit > 0 || is_locked(usage)))
}

/// A usage for each clause of `limit`, and then those to remember, the most valuable first.
fn usages_under(
    limit: &Limit,
    old: &Counts,
    pending: Option<&PendingChange>,
    now: Time,
) -> Vec<Usage> {
    let own_usages = find_own_usages(old, limit);
    let shift = Shift::new(old, limit, &own_usages);
    let mut usages = Vec::<Usage>::new();
    for (clause, own) in limit.clauses.iter().zip(own_usages) {
        let is_used = |mark: &u8| old.iter().chain(&usages).any(|any| any.mark == *mark);
        let mark = (0..16).find(|mark| !is_used(mark)).unwrap_or(0);
        let start = own.map_or_else(|| shift.start_of(clause), Start::Own);
        usages.push(start.apply(clause, mark, old, now));
    }
    start::complete_counts(&mut usages, old, now);
    rollover::follow(&mut usages, old, pending, now);
    credit::follow(&mut usages, old, now);
    for bucket in usages.iter_mut().filter(|usage| usage.count.rule().is_gcra()) {
        let goes_on = |own: &Usage| own.mark == bucket.mark && own.count == bucket.count;
        if !old.in_force().any(goes_on) {
            bucket.lows.forget_before(now);
        }
    }

    let is_kept = |usage: &&Usage| !old.is_idle() && is_worth_remembering(usage, old, &usages);
    let leaving = shift.leaving.into_iter().filter(is_kept);
    let mut remembered: Vec<_> = leaving.map(|usage| remember(usage, old, now)).collect();
    remembered.sort_by_key(|old| Reverse((old.credit > 0, old.real_count(), !old.is_incomplete())));
    usages.append(&mut remembered);
    usages
}

/// Not if an enforced usage has all that `usage` knows: it is for the same rule, or the same log.
/// Nor if `usage` is a trial's copy of a count that the key still has.
fn is_worth_remembering(usage: &Usage, old: &Counts, in_force: &[Usage]) -> bool {
    let rule = usage.count.rule();
    let has_it_all = |new: &Usage| {
        let is_same_log = usage.count.log().is_some() && usage.count.log() == new.count.log();
        let is_same = new.count.is_under(&rule) || is_same_log && usage.forgiven.units == 0;
        new.role == Role::Enforced && new.count.rule().has_timing_of(&rule) && is_same
    };
    let is_original = |other: &Usage| other.role != Role::Trial && other.count.is_under(&rule);
    let is_copy = usage.role == Role::Trial && old.iter().any(is_original);
    let counts_real_things = rule.pool_kind().is_some_and(PoolKind::counts_real_things);
    !is_copy && !counts_real_things && !in_force.iter().any(has_it_all)
}

fn remember(usage: &Usage, old: &Counts, now: Time) -> Usage {
    // A `total 0` with nothing in it has only shut the key for a while.
    let is_for_good = usage.count.pool_kind().is_some()
        && (usage.credit > 0
            || usage.role == Role::Enforced && (usage.capacity() > 0 || usage.count.used() > 0));
    let role = match usage.role {
        Role::RememberedUntil(_) => usage.role,
        _ if is_for_good => Role::RememberedUntil(u64::MAX),
        _ => Role::RememberedUntil(usage.memory_ends_ms(now, now)),
    };
    Usage { role, was_trial: old.is_mere_trial(usage), lows: Lows::default(), ..usage.clone() }
}

/// For each clause, the usage of that very rule that goes on as its own, if the key has one.
fn find_own_usages<'a>(old: &'a Counts, limit: &Limit) -> Vec<Option<&'a Usage>> {
    let is_still_enforced = |usage: &Usage| {
        limit.clauses.iter().any(|clause| !clause.shadow && usage.count.is_under(&clause.rule))
    };
    let can_go_on = |clause: &Clause, usage: &Usage| match clause.shadow {
        _ if clause.rule.pool_kind() == Some(PoolKind::Concurrent) => true,
        // A rule on trial doesn't count what it would refuse. It gets a copy, so that the real count
        // is still right if the rule is enforced again.
        true => usage.role == Role::Trial,
        // A trial that joined late has missed grants. If it now replaces an enforced rule of its
        // kind and period, it starts from that rule's count instead.
        false => {
            let is_replaced = |other: &Usage| {
                other.count.rule().has_kind_and_period_of(&clause.rule) && !is_still_enforced(other)
            };
            !(usage.is_incomplete() && old.in_role(Role::Enforced).any(is_replaced))
        }
    };
    let mut found: Vec<Option<&Usage>> = vec![None; limit.clauses.len()];
    // The same rule may be there both enforced and on trial. The trial chooses first.
    let mut clauses: Vec<_> = limit.clauses.iter().enumerate().collect();
    clauses.sort_by_key(|(_, clause)| !clause.shadow);
    for (place, clause) in clauses {
        let is_free = |usage: &&Usage| !found.iter().flatten().any(|own| own.mark == usage.mark);
        let fits = |usage: &&Usage| usage.count.is_under(&clause.rule) && can_go_on(clause, usage);
        let rank = |usage: &&Usage| {
            (usage.role == Role::Enforced, usage.real_count(), !usage.is_in_force())
        };
        let own = old.iter().filter(is_free).filter(fits).max_by_key(rank);
        found.iter_mut().skip(place).take(1).for_each(|slot| *slot = own);
    }
    found
}

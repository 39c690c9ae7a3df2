//! Where a rule starts that is new to the key.
//!
//! It starts from the units that were really taken. Where that would leave the caller with less
//! than a change has always kept, the difference is forgiven: it doesn't count against this rule,
//! but the next new rule starts from it too. So with the clock stopped, what any rule has available
//! and all the grants so far never add up to more than the largest capacity.

use super::change::role_of;
use crate::rules::{Clause, Count, PoolKind, Rule};
use crate::state::{Role, State, Usage};
use crate::time::Time;

pub struct Started {
    pub usage: Usage,
    /// The place of a usage that need not be remembered, since this one is it with another COUNT.
    pub supersedes: Option<usize>,
}

/// `is_unclaimed` says of an old usage's place that no clause of the new limit has just its rule.
/// `others_go_on` says that some enforced rule of the old limit is still there in the new one.
pub fn start(
    old: &State,
    clause: &Clause,
    is_unclaimed: &dyn Fn(usize) -> bool,
    others_go_on: bool,
    mark: u8,
) -> Started {
    let (rule, now) = (&clause.rule, old.clock);
    let fresh = Usage::new(Count::new(rule), role_of(clause), mark);
    let mut usage = Usage { since_era: old.era.saturating_add(1), ..fresh };
    // A window or a pool loses nothing when its COUNT changes. A bucket's debt depends on its size.
    let is_resizable = |kin: &Usage| !rule.is_gcra() && kin.count.rule().has_timing_of(rule);
    let kin = (old.usages.iter().enumerate())
        .filter(|(_, kin)| kin.count.rule().is_akin_to(rule))
        .filter(|(place, kin)| {
            !others_go_on || (is_unclaimed(*place) && (kin.is_in_force() || is_resizable(kin)))
        })
        .max_by_key(|(place, kin)| {
            let rank = (is_unclaimed(*place), is_resizable(kin), !kin.is_partial());
            (rank, kin.real_count(), kin.is_in_force())
        });
    match kin {
        Some((place, kin)) if is_resizable(kin) => {
            // A trial misses grants, so it must not stand in for a count that may be enforced again.
            let is_concurrent = rule.pool_kind() == Some(PoolKind::Concurrent);
            let keeps_counting = !clause.shadow || kin.role == Role::Trial || is_concurrent;
            let is_lossless = kin.forgiven.units == 0 && keeps_counting && is_unclaimed(place);
            let usage = Usage { role: role_of(clause), ..resized(old, kin, rule.capacity()) };
            return Started { usage, supersedes: is_lossless.then_some(place) };
        }
        None if others_go_on => usage.partial_until_ms = usage.memory_ends_ms(now, now),
        _ if rule.pool_kind() == Some(PoolKind::Concurrent) => {}
        _ => carry_over(old, kin.map(|(_, kin)| kin), &mut usage),
    }
    Started { usage, supersedes: None }
}

/// The most that any rule with a whole count has available. Giving a new rule as much mints nothing.
fn best_available(old: &State) -> u64 {
    let whole = old.usages.iter().filter(|usage| !usage.is_partial());
    whole.map(Usage::available).max().unwrap_or(0)
}

/// `kin` with another COUNT: everything stays, with its dates. What was forgiven counts again,
/// except so far as that would take away units that the key has available.
fn resized(old: &State, kin: &Usage, count: u64) -> Usage {
    let mut usage = kin.clone();
    usage.count.resize(count);
    let kept = if kin.forgiven.is_overflow { 0 } else { best_available(old).max(kin.available()) };
    let counted = match kept {
        0 => usage.forgiven.units,
        _ => usage.forgiven.units.min(usage.available().saturating_sub(kept)),
    };
    if counted > 0 {
        usage.count.charge(counted, old.clock);
        usage.forgiven.units = usage.forgiven.units.saturating_sub(counted);
    }
    usage
}

/// Starts `usage` from the real count of `kin` or, without one, from the largest that bears on it.
fn carry_over(old: &State, kin: Option<&Usage>, usage: &mut Usage) {
    let (rule, now) = (usage.count.rule(), old.clock);
    let period = |rule: Rule| rule.period_ms().unwrap_or(u64::MAX);
    // A remembered month says nothing about a new minute, but a remembered minute lies within a month.
    let bears_on_it =
        |other: &&Usage| other.is_in_force() || period(other.count.rule()) <= period(rule);
    let largest =
        || old.usages.iter().filter(bears_on_it).map(Usage::real_count).max().unwrap_or(0);
    let real = kin.map_or_else(largest, Usage::real_count);
    let tightest = || old.deciding().min_by_key(|other| other.available());
    let before = kin.filter(|kin| kin.is_in_force()).or_else(tightest);
    let used = real.min(before.and_then(|before| most_used(old, before, &rule)).unwrap_or(real));

    usage.count = match rule {
        Rule::Gcra(_) => bucket_with(old, &rule, used, before),
        _ => window_with(old, &rule, used),
    };
    let dated = if rule.is_gcra() { now } else { old.last_grant };
    usage.forgive(real.saturating_sub(used), dated, now);
    if kin.is_some_and(Usage::is_partial)
        || before.is_some() && old.deciding().all(Usage::is_partial)
    {
        usage.partial_until_ms = usage.memory_ends_ms(now, now);
    }
    // A refund crosses a change of `burst` alone.
    if let Some(kin) = kin.filter(|kin| kin.count.rule().has_timing_of(&rule)) {
        (usage.since_era, usage.mark, usage.held) = (kin.since_era, kin.mark, kin.held);
    }
}

/// The most that `rule` may start with, so that it has no less available than a change keeps.
fn most_used(old: &State, before: &Usage, rule: &Rule) -> Option<u64> {
    let (capacity, used) = (rule.capacity(), before.count.used());
    if let Count::Gcra(..) = before.count {
        // The units available carry over, and so does any debt.
        Some(used.saturating_add(capacity).saturating_sub(before.capacity()))
    } else if rule.is_gcra() {
        Some(capacity.saturating_sub(before.available()))
    } else {
        let was_forgiven = before.forgiven.units > 0 && !before.forgiven.is_overflow;
        was_forgiven.then(|| used.max(capacity.saturating_sub(best_available(old))))
    }
}

/// A count of `rule` that was charged `units` at `dated`, as it stands `now`.
fn charged_at(rule: &Rule, units: u64, dated: Time, now: Time) -> Count {
    let mut count = Count::new(rule);
    if units > 0 {
        count.charge(units, dated);
        count.advance(dated, now);
    }
    count
}

/// A bucket that lacks `used` units, but has at least what an empty one would have gained since the
/// last grant. Without that, a run of new buckets would each start the wait anew.
fn bucket_with(old: &State, rule: &Rule, used: u64, before: Option<&Usage>) -> Count {
    let mut count = charged_at(rule, used, old.clock, old.clock);
    let refilled = charged_at(rule, used.max(rule.capacity()), old.last_grant, old.clock);
    if let (Count::Gcra(new, debt), Count::Gcra(_, most_debt)) = (&mut count, refilled) {
        if let Some(Count::Gcra(rule, old_debt)) = before.map(|before| &before.count) {
            *debt = debt.saturating_sub(new.fraction_from(rule, *old_debt));
        }
        if used <= new.burst {
            *debt = most_debt.min(*debt);
        }
    }
    count
}

/// Units dated from the last grant. Dated from now, a window would start anew with each refused call.
fn window_with(old: &State, rule: &Rule, used: u64) -> Count {
    let count = charged_at(rule, used, old.last_grant, old.clock);
    let follows_bucket = old.deciding().any(|before| before.count.rule().is_gcra());
    let earlier = old.extras.as_ref().and_then(|extras| extras.earlier).filter(|_| !follows_bucket);
    let restored = earlier.map(|earlier| charged_at(rule, earlier.used, earlier.dated, old.clock));
    restored.filter(|restored| restored.used() > count.used()).unwrap_or(count)
}

/// A rule that joined with nothing used was safe beside the rules that had the whole count. If the
/// new limit leaves the decision to such rules, they get no more than a new rule would.
pub fn complete_partial_counts(usages: &mut [Usage], old: &State) {
    let has_enforced = usages.iter().any(|usage| usage.role == Role::Enforced);
    let decides = |usage: &Usage| usage.role == Role::Enforced || !has_enforced;
    if usages.iter().any(|usage| decides(usage) && !usage.is_partial()) {
        return;
    }
    let whole = old.usages.iter().filter(|usage| !usage.is_partial());
    let real = whole.map(Usage::real_count).max().unwrap_or(0);
    for usage in usages.iter_mut().filter(|usage| decides(usage)) {
        let allowed = usage.capacity().saturating_sub(real).max(best_available(old));
        let excess = usage.available().saturating_sub(allowed);
        if excess > 0 {
            usage.count.charge(excess, old.clock);
        }
        usage.forgive(real.saturating_sub(usage.real_count()), old.clock, old.clock);
        usage.partial_until_ms = 0;
    }
}

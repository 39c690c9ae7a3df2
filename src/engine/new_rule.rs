//! Where a rule starts that is new to the key. With 60 units taken under the limit on the left:
//!
//! | Before | After | The new rule | It has available |
//! | --- | --- | --- | --- |
//! | `fixed 100/1h` | `fixed 80/1h` | is a copy with another capacity | 20 |
//! | `100/1h` | `100/1h and 70/1d` | joins a rule that goes on, with nothing used | 70 |
//! | `100/1h` | `1000/1d` | replaces it, and starts from the units taken | 940 |
//! | `100/1h and 99/1m` | `1000/1d and 99/1m` | replaces one of several, likewise | 940 |
//! | `100/1h` | `10/1h` | the same, but a bucket keeps what was available | 10 |
//!
//! In the last row the 60 units are *forgiven*: they don't count against `10/1h`, but the next new
//! rule starts from them too. So with the clock stopped, what any rule has available and all the
//! grants so far never add up to more than the largest capacity. Only a rule that joined can break
//! that, which is why its count is marked as incomplete, and completed if it is ever left alone.

use super::change::role_of;
use crate::rules::{Clause, Count, PoolKind, Rule};
use crate::state::{Role, State, Usage};
use crate::time::Time;

/// What becomes of the old limit's rules.
#[derive(Clone, Copy)]
pub struct Shift<'a> {
    /// The usages that no clause of the new limit goes on with.
    pub leaving: &'a [&'a Usage],
    /// Whether some enforced rule of the old limit is still enforced in the new one.
    pub others_go_on: bool,
    /// The fullest enforced rule that leaves with no rule of its kind and period in its place.
    pub dropped: Option<&'a Usage>,
}

pub fn start(old: &State, clause: &Clause, shift: Shift, mark: u8) -> Usage {
    let Shift { leaving, others_go_on, dropped } = shift;
    let (rule, role, era) = (&clause.rule, role_of(clause), old.era.saturating_add(1));
    // A window or a pool loses nothing when its capacity changes. A bucket's debt depends on its size.
    let can_be_copied = |other: &Usage| match rule.is_gcra() {
        true => clause.shadow && other.count.is_under(rule),
        false => other.count.rule().has_timing_of(rule),
    };
    let is_leaving = |other: &Usage| leaving.iter().any(|gone| gone.mark == other.mark);
    // Its predecessor has the same kind and period. Beside rules that go on, only one that it
    // replaces counts as that.
    let predecessor = (old.usages.iter())
        .filter(|other| other.count.rule().is_akin_to(rule))
        .filter(|other| {
            !others_go_on || is_leaving(other) && (other.is_in_force() || can_be_copied(other))
        })
        .max_by_key(|other| {
            let is_closest = (is_leaving(other), can_be_copied(other), !other.is_incomplete());
            (is_closest, other.real_count(), other.count.is_under(rule), other.is_in_force())
        });
    let mut usage = Usage { since_era: era, ..Usage::new(Count::new(rule), role, mark) };
    match predecessor {
        Some(same) if can_be_copied(same) => usage = resized(old, same.copy(role, mark, era), rule),
        None if others_go_on && dropped.is_some() && !clause.shadow => {
            carry_over(old, dropped, &mut usage);
        }
        None if others_go_on => {
            usage.incomplete_until_ms = usage.memory_ends_ms(old.clock, old.clock)
        }
        _ if rule.pool_kind() == Some(PoolKind::Concurrent) => {}
        _ => carry_over(old, predecessor, &mut usage),
    }
    usage
}

/// The most that any rule has available that has a complete count and is no mere trial. Giving a new
/// rule as much mints nothing.
fn best_available(old: &State) -> u64 {
    let complete = old.usages.iter().filter(|usage| !usage.is_incomplete());
    complete.filter(|usage| !old.is_mere_trial(usage)).map(Usage::available).max().unwrap_or(0)
}

/// Gives a copied usage the capacity of `rule`. Everything stays, with its dates. Units that were
/// forgiven use up what a higher capacity adds.
fn resized(old: &State, mut usage: Usage, rule: &Rule) -> Usage {
    let kept =
        usage.available().max(if usage.forgiven.is_overflow { 0 } else { best_available(old) });
    let is_raised = rule.capacity() > usage.count.capacity();
    usage.count.resize(rule.capacity());
    let counted = usage.forgiven.units.min(usage.available().saturating_sub(kept));
    if is_raised && counted > 0 {
        usage.count.charge(counted, old.clock);
        usage.forgiven.units = usage.forgiven.units.saturating_sub(counted);
    }
    usage
}

/// Starts `usage` from the real count of `predecessor`. Without one, it starts from the largest
/// among the rules in force and the remembered ones whose period is no longer than its own.
fn carry_over(old: &State, predecessor: Option<&Usage>, usage: &mut Usage) {
    let (rule, now) = (usage.count.rule(), old.clock);
    let period = |rule: Rule| rule.period_ms().unwrap_or(u64::MAX);
    // A remembered month says nothing about a new minute, but a remembered minute lies within a month.
    let is_relevant =
        |other: &&Usage| other.is_in_force() || period(other.count.rule()) <= period(rule);
    let largest =
        || old.usages.iter().filter(is_relevant).map(Usage::real_count).max().unwrap_or(0);
    let real = predecessor.map_or_else(largest, Usage::real_count);
    // The rule whose units available carry over. That is no trial, unless only trials were in force.
    let tightest = || old.deciding().min_by_key(|other| other.available());
    let before = predecessor
        .filter(|predecessor| predecessor.role == Role::Enforced || predecessor.role == usage.role)
        .or_else(tightest);
    let used = real.min(before.and_then(|before| most_used(old, before, &rule)).unwrap_or(real));

    usage.count = match rule {
        Rule::Gcra(_) => bucket_with(old, &rule, used, before),
        _ => window_with(old, &rule, used),
    };
    let dated = if rule.is_gcra() { now } else { old.last_grant };
    usage.forgive(real.saturating_sub(used), dated, now);
    if predecessor.is_some_and(Usage::is_incomplete)
        || before.is_some() && old.deciding().all(Usage::is_incomplete)
    {
        usage.incomplete_until_ms = usage.memory_ends_ms(now, now);
    }
    // A refund crosses a change of `burst` alone.
    if let Some(predecessor) =
        predecessor.filter(|predecessor| predecessor.count.rule().has_timing_of(&rule))
    {
        let copy = predecessor.copy(usage.role, usage.mark, usage.since_era);
        (usage.since_era, usage.copied, usage.held) = (copy.since_era, copy.copied, copy.held);
    }
}

/// The most that `rule` may start with, if it is to keep the units that `before` has available.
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
pub fn complete_counts(usages: &mut [Usage], old: &State) {
    let has_enforced = usages.iter().any(|usage| usage.role == Role::Enforced);
    let decides = |usage: &Usage| usage.role == Role::Enforced || !has_enforced;
    if usages.iter().any(|usage| decides(usage) && !usage.is_incomplete()) {
        return;
    }
    let complete = old.usages.iter().filter(|usage| !usage.is_incomplete());
    let real = complete.map(Usage::real_count).max().unwrap_or(0);
    for usage in usages.iter_mut().filter(|usage| decides(usage)) {
        let allowed = usage.capacity().saturating_sub(real).max(best_available(old));
        let excess = usage.available().saturating_sub(allowed);
        if excess > 0 {
            usage.count.charge(excess, old.clock);
        }
        usage.forgive(real.saturating_sub(usage.real_count()), old.clock, old.clock);
        usage.incomplete_until_ms = 0;
    }
}

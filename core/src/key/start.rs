//! Where each rule of a new limit starts. With 60 units taken under the limit on the left:
//!
//! | Before | After | The new rule's [`Start`] | It has available |
//! | --- | --- | --- | --- |
//! | `100/1h` | `100/1h lockout=1m` | `Own`: it is the same rule | 40 |
//! | `fixed 100/1h` | `fixed 80/1h` | `CopyOf`: only its capacity differs | 20 |
//! | `100/1h` | `100/1h and 70/1d` | `Joining` a rule that goes on | 70 |
//! | `100/1h` | `1000/1d` | `FromUnitsTaken`: it replaces the limit | 940 |
//! | `100/1h and 99/1m` | `1000/1d and 99/1m` | `FromUnitsTaken` under the rule it replaces | 940 |
//! | `100/1h` | `10/1h` | `FromUnitsTaken`, but a bucket keeps what was available | 10 |
//! | any, with nothing in use | `concurrent 5` | `Empty` | 5 |
//!
//! In the last row but one, the 60 units are *forgiven*: they don't count against `10/1h`, but the
//! next new rule starts from them too. So with the clock stopped, what any rule has available and
//! all the grants so far never add up to more than the largest capacity. Only a rule that joined
//! can break that. So its count is marked as incomplete, and completed if it is ever left alone.

use super::{Counts, Role, Usage};
use crate::Time;
use crate::limit::{Clause, Count, Limit, PoolKind, Rule};

#[derive(Clone, Copy)]
pub enum Start<'a> {
    Own(&'a Usage),
    CopyOf(&'a Usage),
    /// With nothing used, beside enforced rules that have the whole count.
    Joining,
    /// Those under one old rule, or else the most under any that matters.
    FromUnitsTaken(Option<&'a Usage>),
    Empty,
}

/// What becomes of the old limit's rules.
pub struct Shift<'a> {
    old: &'a Counts,
    /// The usages that no clause of the new limit goes on with.
    pub leaving: Vec<&'a Usage>,
    /// Whether some enforced rule stays enforced, as it is or with other figures.
    others_go_on: bool,
    /// The fullest enforced rule that leaves with no rule of its kind and period in its place.
    dropped: Option<&'a Usage>,
}

/// How well an old rule of the same kind and period suits as a start. Each field comes before those
/// below it, and more is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Suitability {
    is_leaving: bool,
    can_be_copied: bool,
    has_every_grant: bool,
    real_count: u64,
    is_same_rule: bool,
    is_in_force: bool,
}

impl<'a> Shift<'a> {
    /// `own` has the usage that each clause of `limit` goes on with.
    pub fn new(old: &'a Counts, limit: &Limit, own: &[Option<&Usage>]) -> Self {
        let goes_on = |usage: &Usage| own.iter().flatten().any(|own| own.mark == usage.mark);
        let leaving: Vec<_> = old.iter().filter(|usage| !goes_on(usage)).collect();
        let enforced_leaving = || leaving.iter().copied().filter(|old| old.role == Role::Enforced);
        let enforced = || limit.clauses.iter().zip(own).filter(|(clause, _)| !clause.shadow);
        let succeeds =
            |clause: &Clause, old: &Usage| old.count.rule().has_kind_and_period_of(&clause.rule);
        let others_go_on = enforced().any(|(clause, own)| match own {
            Some(own) => own.role == Role::Enforced,
            None => enforced_leaving().any(|old| succeeds(clause, old)),
        });
        let dropped = enforced_leaving()
            .filter(|old| !enforced().any(|(clause, _)| succeeds(clause, old)))
            .max_by_key(|old| old.real_count());
        Self { old, leaving, others_go_on, dropped }
    }

    /// For a clause that has no usage of its own.
    pub fn start_of(&self, clause: &Clause) -> Start<'a> {
        match self.predecessor(clause) {
            Some((same, Suitability { can_be_copied: true, .. })) => Start::CopyOf(same),
            None if self.others_go_on => match self.dropped {
                Some(replaced) if !clause.shadow => Start::FromUnitsTaken(Some(replaced)),
                _ => Start::Joining,
            },
            _ if clause.rule.pool_kind() == Some(PoolKind::Concurrent) => Start::Empty,
            predecessor => Start::FromUnitsTaken(predecessor.map(|(usage, _)| usage)),
        }
    }

    /// The old rule of the same kind and period that suits best. Beside rules that go on, only one
    /// that the clause replaces counts.
    fn predecessor(&self, clause: &Clause) -> Option<(&'a Usage, Suitability)> {
        let rule = &clause.rule;
        let suitability = |usage: &Usage| Suitability {
            is_leaving: self.leaving.iter().any(|gone| gone.mark == usage.mark),
            // A window or a pool loses nothing with its capacity. A bucket's debt depends on its size.
            can_be_copied: match rule.is_gcra() {
                true => clause.shadow && usage.count.is_under(rule),
                false => usage.count.rule().has_timing_of(rule),
            },
            has_every_grant: !usage.is_incomplete(),
            real_count: usage.real_count(),
            is_same_rule: usage.count.is_under(rule),
            is_in_force: usage.is_in_force(),
        };
        let alike = self.old.iter().filter(|usage| usage.count.rule().has_kind_and_period_of(rule));
        let is_replaced = |rating: &Suitability| {
            rating.is_leaving && (rating.is_in_force || rating.can_be_copied)
        };
        let rated = alike.map(|usage| (usage, suitability(usage)));
        rated
            .filter(|(_, rating)| !self.others_go_on || is_replaced(rating))
            .max_by_key(|(_, rating)| *rating)
    }
}

impl Start<'_> {
    /// The usage of `clause`. A new one gets `mark`.
    pub fn apply(self, clause: &Clause, mark: u8, old: &Counts, now: Time) -> Usage {
        let rule = &clause.rule;
        let role = Role::of(clause);
        let era = old.era.saturating_add(1);
        let empty = Usage { since_era: era, ..Usage::new(Count::new(rule), role, mark) };
        match self {
            Self::Own(own) => Usage { role, was_trial: false, ..own.clone() },
            Self::CopyOf(same) => resized(same.copy(role, mark, era), rule, old, now),
            Self::Joining => Usage { incomplete_until_ms: empty.memory_ends_ms(now, now), ..empty },
            Self::FromUnitsTaken(predecessor) => carry_over(empty, predecessor, old, now),
            Self::Empty => empty,
        }
    }
}

/// The most that any rule has available that has a complete count and is no mere trial. Giving a new
/// rule as much mints nothing.
fn best_available(old: &Counts) -> u64 {
    let complete = old.iter().filter(|usage| !usage.is_incomplete());
    complete.filter(|usage| !old.is_mere_trial(usage)).map(Usage::available).max().unwrap_or(0)
}

/// Gives a copied usage the capacity of `rule`. Everything stays, with its dates. Units that were
/// forgiven use up what a higher capacity adds.
fn resized(mut usage: Usage, rule: &Rule, old: &Counts, now: Time) -> Usage {
    let kept =
        usage.available().max(if usage.forgiven.is_overflow { 0 } else { best_available(old) });
    let is_raised = rule.capacity() > usage.count.rule().capacity();
    usage.count.resize(rule.capacity());
    if let (Count::Calendar(own, _), Rule::Calendar(new)) = (&mut usage.count, rule) {
        own.rollover = new.rollover;
    }
    let counted = usage.forgiven.units.min(usage.available().saturating_sub(kept));
    if is_raised && counted > 0 {
        usage.count.charge(counted, now);
        usage.forgiven.units -= counted;
    }
    usage
}

/// Starts `usage` from the real count of `predecessor`. Without one, it starts from the largest
/// among the rules in force and the remembered ones whose period is no longer than its own.
fn carry_over(mut usage: Usage, predecessor: Option<&Usage>, old: &Counts, now: Time) -> Usage {
    let rule = usage.count.rule();
    let period = |rule: Rule| rule.period_ms().unwrap_or(u64::MAX);
    // A remembered month says nothing about a new minute, but a remembered minute lies within a month.
    let matters =
        |usage: &&Usage| usage.is_in_force() || period(usage.count.rule()) <= period(rule);
    let largest = || old.iter().filter(matters).map(Usage::real_count).max().unwrap_or(0);
    let real = predecessor.map_or_else(largest, Usage::real_count);
    // The rule whose units available carry over. That is no trial, unless only trials were in force.
    let before = predecessor
        .filter(|predecessor| predecessor.role == Role::Enforced || predecessor.role == usage.role)
        .or_else(|| old.deciding().min_by_key(|other| other.available()));
    let used = real.min(before.and_then(|before| most_used(old, before, &rule)).unwrap_or(real));

    let dated;
    (usage.count, dated) = match rule {
        Rule::Gcra(_) => (bucket_with(used, &rule, before, old, now), now),
        _ => (window_from_last_grant(used, &rule, old, now), old.last_grant),
    };
    usage.forgive(real - used, dated, now);
    let are_all_incomplete = before.is_some() && old.deciding().all(Usage::is_incomplete);
    if predecessor.is_some_and(Usage::is_incomplete) || are_all_incomplete {
        usage.incomplete_until_ms = usage.memory_ends_ms(now, now);
    }
    // A refund crosses a change of `burst` alone.
    if let Some(same) = predecessor.filter(|usage| usage.count.rule().has_timing_of(&rule)) {
        let copy = same.copy(usage.role, usage.mark, usage.since_era);
        usage.since_era = copy.since_era;
        usage.copied = copy.copied;
        usage.held = copy.held;
    }
    usage
}

/// The most that `rule` may start with, if it is to keep the units that `before` has available.
fn most_used(old: &Counts, before: &Usage, rule: &Rule) -> Option<u64> {
    let capacity = rule.capacity();
    let used = before.count.used();
    if before.count.rule().is_gcra() {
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
fn bucket_with(used: u64, rule: &Rule, before: Option<&Usage>, old: &Counts, now: Time) -> Count {
    let mut count = charged_at(rule, used, now, now);
    let refilled = charged_at(rule, used.max(rule.capacity()), old.last_grant, now);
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
fn window_from_last_grant(used: u64, rule: &Rule, old: &Counts, now: Time) -> Count {
    let count = charged_at(rule, used, old.last_grant, now);
    let follows_bucket = old.deciding().any(|before| before.count.rule().is_gcra());
    let earlier = old.earlier.filter(|_| !follows_bucket);
    let restored = earlier.map(|earlier| charged_at(rule, earlier.used, earlier.dated, now));
    restored.filter(|restored| restored.used() > count.used()).unwrap_or(count)
}

/// A rule that joined with nothing used was safe beside the rules that had the whole count. If the
/// new limit leaves the decision to such rules, they get no more than a new rule would.
pub fn complete_counts(usages: &mut [Usage], old: &Counts, now: Time) {
    let deciding = Role::deciding(usages.iter().any(|usage| usage.role == Role::Enforced));
    if usages.iter().any(|usage| usage.role == deciding && !usage.is_incomplete()) {
        return;
    }
    let complete = old.iter().filter(|usage| !usage.is_incomplete());
    let real = complete.map(Usage::real_count).max().unwrap_or(0);
    for usage in usages.iter_mut().filter(|usage| usage.role == deciding) {
        let allowed = usage.capacity().saturating_sub(real).max(best_available(old));
        if let excess @ 1.. = usage.available().saturating_sub(allowed) {
            usage.count.charge(excess, now);
        }
        usage.forgive(real.saturating_sub(usage.real_count()), now, now);
        usage.incomplete_until_ms = 0;
    }
}

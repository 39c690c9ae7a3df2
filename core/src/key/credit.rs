//! Which rule a credit belongs to, and how it follows that rule through a change of limit.

use super::{Counts, Role, Usage};
use crate::Time;
use crate::limit::{PoolKind, Rule};

/// The place of the rule among `candidates` that takes the place of `rule`. A quota's credit goes to
/// no rate, where it would end within the hour, and a total's to no window.
pub fn successor(rule: &Rule, candidates: impl Iterator<Item = (usize, Rule)>) -> Option<usize> {
    let can_follow = |(_, other): &(usize, Rule)| match rule.pool_kind() {
        _ if other == rule => true,
        // With credit, `total 0` would be a wallet.
        Some(_) => other.pool_kind() == Some(PoolKind::Total) && !other.is_total_of_nothing(),
        None => other.has_windows() && other.is_quota() == rule.is_quota(),
    };
    let likeness = |(_, other): &(usize, Rule)| {
        (other.has_kind_and_period_of(rule), other.period_ms(), other.name())
    };
    candidates.filter(can_follow).max_by_key(likeness).map(|(place, _)| place)
}

/// Hands the credit of each window that decided in `old` to its successor among the `new` usages.
/// The old usage keeps it too. Both are charged every grant, so it is still spent only once.
pub(super) fn follow(new: &mut [Usage], old: &Counts, now: Time) {
    let deciding = Role::deciding(new.iter().any(|usage| usage.role == Role::Enforced));
    for giver in old.deciding().filter(|usage| usage.credit > 0 && usage.count.window().is_some()) {
        let was_beside_it = |usage: &Usage| {
            let mut others = old.deciding().filter(|other| other.mark != giver.mark);
            others.any(|other| other.count.rule().has_kind_and_period_of(&usage.count.rule()))
        };
        let candidates = (new.iter().enumerate())
            .filter(|(_, usage)| usage.role == deciding && !was_beside_it(usage))
            .map(|(place, usage)| (place, usage.count.rule()));
        let place = successor(&giver.count.rule(), candidates);
        if let Some(heir) = place.and_then(|place| new.get_mut(place)) {
            let is_new = old.iter().all(|usage| usage.mark != heir.mark);
            inherit(heir, is_new, giver, now);
        }
    }
}

/// The heir gets what is unspent, and also what is spent as far as its own count has those units.
fn inherit(heir: &mut Usage, is_new: bool, giver: &Usage, now: Time) {
    let unspent = giver.unspent_credit();
    let counted = match is_new {
        true => heir.count.used(),
        false => heir.count.used().saturating_sub(heir.count.capacity()),
    };
    let credit = unspent + (giver.credit - unspent).min(counted);
    if credit > heir.credit {
        heir.add_credit((credit - heir.credit).cast_signed(), now);
    }
}

/// Adds `delta` to the credit of `rule`, under each capacity that the key has it with. What is taken
/// back also leaves the rules that the credit has followed.
pub fn add(counts: &mut Counts, rule: &Rule, delta: i64, now: Time) {
    for usage in counts.change() {
        let own = usage.count.rule();
        let has_had_it = !usage.is_in_force() && successor(rule, [(0, own)].into_iter()).is_some();
        if own.has_timing_of(rule) || delta < 0 && usage.credit > 0 && has_had_it {
            usage.add_credit(delta, now);
        }
    }
}

//! Making each rule's charge match what a take really cost. It touches the counts, and the lock or
//! the booking that came of the take.

use super::{Bookings, Key, Record, Role, Status, Usage};
use crate::limit::{Charge, PoolKind};
use crate::{Exact, Time};

/// What a take stood at, and what it is lowered to.
type Costs = (u64, u64);

/// What a refund to one rule must know of the rest of its key.
struct Surroundings<'k> {
    turns: &'k Bookings,
    last_grant: Time,
    /// From when the key's history has every take.
    history_began: Option<Time>,
    now: Time,
}

impl Surroundings<'_> {
    /// Whether the history alone counts what a settle `at` some time adds to `record`. It counts that
    /// in the take's own window, so a rule that is only a meter must not show it in a later one too.
    fn leaves_to_history(&self, usage: &Usage, record: &Record, at: Time) -> bool {
        let rule = usage.count.rule();
        self.history_began.is_some_and(|began| began <= record.charged_at)
            && rule.is_unlimited()
            && rule.window_at(record.charged_at).is_some_and(|(ends_ms, _)| ends_ms <= at.ms())
    }
}

/// Runs `work` on each of the key's usages.
fn for_each_usage(key: &mut Key, mut work: impl FnMut(&mut Usage, &Surroundings)) {
    let last_grant = key.counts.last_grant;
    let now = key.now();
    let history_began = key.history.as_ref().map(|history| history.began);
    let around = Surroundings { turns: &key.bookings, last_grant, history_began, now };
    key.counts.change().iter_mut().for_each(|usage| work(usage, &around));
}

/// Returns up to `units` to each rule, and leaves what live holds have to them. It says how many the
/// rules that decide got, at most.
pub fn give_back(key: &mut Key, units: u64) -> u64 {
    let due = |usage: &Usage, turns: &Bookings| match turns.withhold_from(usage) {
        true => 0,
        false => units.min(usage.used_for_good()),
    };
    let deciding = key.counts.in_role(Role::deciding(key.counts.is_enforced()));
    let returned = deciding.map(|usage| due(usage, &key.bookings)).max().unwrap_or(0);
    if returned > 0 {
        for_each_usage(key, |usage, around| {
            let units = due(usage, around.turns).min(returned);
            let at = usage.count.log().map_or(around.now, |log| Time::from_ms(log.oldest_ms));
            usage.refund(units, Charge { units, at }, around.now);
        });
    }
    returned
}

/// Ends a hold, live or expired, at its `actual` cost. A release is a cost of 0.
pub fn close_hold(key: &mut Key, record: &Record, actual: u64) {
    let Some(top_up) = record.top_up_part() else { return close_part(key, record, actual) };
    let first = record.first_part();
    close_part(key, &top_up, actual.saturating_sub(first.granted));
    close_part(key, &first, actual.min(first.granted));
}

fn close_part(key: &mut Key, record: &Record, actual: u64) {
    let now = key.now();
    // A settle that may charge more counts as a grant.
    let may_charge = actual > record.charged || record.trial.is_some();
    let mut has_charged = false;
    if may_charge {
        key.counts.note_lows(true, now);
    }
    for_each_usage(key, |usage, around| {
        let Some(mut charged) = record.cost_under(usage) else { return };
        let kind = usage.count.pool_kind();
        if record.status == Status::Held {
            usage.held = usage.held.minus(record.held_in(usage));
        } else if kind.is_some() && record.is_in(usage) {
            // A pool took the units back when the hold expired.
            charged = 0;
        }
        let owed = if kind == Some(PoolKind::Concurrent) { 0 } else { actual };
        if owed < charged {
            refund_take(usage, record, (charged, owed), around);
        } else if owed > charged
            && !kind.is_some_and(PoolKind::counts_real_things)
            && !around.leaves_to_history(usage, record, now)
        {
            usage.charge(owed - charged, now);
            has_charged = true;
        }
    });
    if has_charged {
        key.counts.last_grant = now;
    }
    follow_lower_cost(key, record, record.charged, actual);
}

/// Lowers the cost of a settled take from `from` to `to`.
pub fn refund(key: &mut Key, record: &Record, from: u64, to: u64) {
    let Some(top_up) = record.top_up_part() else { return refund_part(key, record, from, to) };
    let first = record.first_part();
    refund_part(key, &top_up, from.saturating_sub(first.granted), to.saturating_sub(first.granted));
    refund_part(key, &first, from.min(first.granted), to.min(first.granted));
}

/// Lowers a live hold to `units`, the latest first, and returns what is left of its record.
pub fn shrink_hold(key: &mut Key, hold: &Record, units: u64) -> Record {
    let first = hold.first_part();
    let beyond_first = units.saturating_sub(first.granted);
    let top_up = hold.top_up_part().map(|part| shrink_part(key, &part, beyond_first));
    shrink_part(key, &first, units).with_top_up(top_up)
}

fn shrink_part(key: &mut Key, part: &Record, units: u64) -> Record {
    let left = part.cut_to(units);
    if left.granted < part.granted {
        for_each_usage(key, |usage, around| {
            if let Some(costs) = part.cost_under(usage).zip(left.cost_under(usage)) {
                usage.held = usage.held.minus(part.held_in(usage) - left.held_in(usage));
                refund_take(usage, part, costs, around);
            }
        });
        follow_lower_cost(key, part, part.charged, units);
    }
    left
}

fn refund_part(key: &mut Key, record: &Record, from: u64, to: u64) {
    let settled_at = Time::from_ms(record.ends_ms);
    for_each_usage(key, |usage, around| {
        let Some(charged) = record.cost_under(usage) else { return };
        if !record.is_in(usage) || usage.count.pool_kind() == Some(PoolKind::Concurrent) {
            return;
        }
        // What a higher settle added has the settle's date, and goes back first.
        let added = from.saturating_sub(charged.max(record.granted));
        if !around.turns.withhold_from(usage)
            && !around.leaves_to_history(usage, record, settled_at)
        {
            let charge = Charge { units: added, at: settled_at };
            usage.refund_in_hindsight(added.min(from - to), charge, around.last_grant, around.now);
        }
        refund_take(usage, record, (charged.min(from), to), around);
    });
    follow_lower_cost(key, record, from, to);
}

fn follow_lower_cost(key: &mut Key, record: &Record, from: u64, to: u64) {
    if to < from {
        key.locks.lift_that_of(record, to, &key.counts);
    }
    if to == 0 && from == record.charged {
        key.bookings.cancel(record, &mut key.counts, key.clock.now());
    }
}

/// Lowers what the take itself charged to `usage`.
fn refund_take(usage: &mut Usage, record: &Record, (from, to): Costs, around: &Surroundings) {
    let Surroundings { turns, last_grant, now, .. } = *around;
    let at = match usage.has_turns() {
        true if turns.withhold_from(usage) || has_later_turns(usage, record, now) => return,
        true => record.turn(),
        false if usage.is_in_force() && usage.count.rule().is_gcra() => record.turn(),
        false => record.charged_at,
    };
    if record.is_in(usage) {
        let (units, charge) = (from.saturating_sub(to), Charge { units: from, at });
        usage.refund_in_hindsight(units, charge, last_grant, now);
        // A booking was in the debt before its turn, and that part of the history is now wrong.
        if at != record.charged_at {
            usage.lows.forget_before(now);
        }
    }
}

/// Format 1 kept no places. For a booking from then, the debt shows whether later ones follow it.
fn has_later_turns(usage: &Usage, record: &Record, now: Time) -> bool {
    let last_turn_ms = usage.count.wait_until_used(usage.capacity(), now).ends_ms(now);
    let own_turn_ms = record.charged_at.ms().saturating_add(record.wait_ms).max(now.ms());
    record.wait_ms > 0 && last_turn_ms > own_turn_ms.saturating_add(1)
}

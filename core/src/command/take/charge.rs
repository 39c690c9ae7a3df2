//! Charging a granted take to a key, and recording it under its id.

use super::{Ask, IdOptions, Judgement, amend, trial};
use crate::key::{Key, Record, Role, Status};
use crate::limit::Lockout;
use crate::{Reason, Result, Time, Wait};

/// Returns the units for the statistics: what was really charged or, under `off`, granted.
#[inline(always)]
pub fn charge(key: &mut Key, ask: &Ask, judgement: &Judgement) -> Result<u64> {
    let (units, trial_units, now) = (judgement.verdict.granted, trial::units(judgement), key.now());
    // A record needs these two for a refund.
    let (mut booked_place, mut units_before_lock) = (0, 0);
    let is_counted =
        trial_units > 0 || units > 0 && key.counts.iter().any(|usage| usage.role != Role::Trial);
    if is_counted && !ask.limit.is_off() {
        key.locks.shorten(&key.counts, now);
        let has_id = ask.options.id.is_some();
        let locking = locking_rule(key, ask, judgement);
        key.counts.note_lows(!key.ids.is_empty(), now);
        key.counts.charge(units, trial_units, now);
        if let Some((lockout, place, units_left)) = locking {
            key.locks.start(lockout, &key.counts, place, has_id, now);
            units_before_lock = units_left;
        }
        let is_booked = judgement.verdict.reason == Reason::Booked
            || judgement.trial.is_some_and(|trial| trial.reason == Reason::Booked);
        // A booking without an id can't be released, so it is noted only if the key has some that can.
        if is_booked && (has_id || !key.ids.is_empty()) {
            booked_place = key.bookings.book(units);
            let wait = judgement.trial.map_or(Wait::NONE, |it| it.wait).max(judgement.verdict.wait);
            key.counts.note_turn(Time::from_ms(wait.ends_ms(now).saturating_add(1)));
        }
    }
    if let Some(options) = &ask.options.id {
        let record =
            Record { booked_place, units_before_lock, ..record(key, ask, judgement, options) };
        match judgement.is_amendment {
            true => amend::apply(key, options, &record)?,
            false => key.holds().add_id(options.id, &record)?,
        }
    }
    Ok(if ask.limit.is_enforced() { units } else { trial_units })
}

/// The `lockout` of a rule whose last unit this take spends, with the rule's place and the units
/// that it has left. A warm-up is the server's doing, so its smaller capacity locks nobody out.
#[inline(always)]
fn locking_rule(key: &Key, ask: &Ask, judgement: &Judgement) -> Option<(Lockout, usize, u64)> {
    let mut clauses = ask.limit.clauses.iter().enumerate();
    let (place, lockout) = clauses.find_map(|(place, clause)| Some((place, clause.lockout?)))?;
    let usage = key.counts.get(place)?;
    let units =
        if usage.role == Role::Trial { trial::units(judgement) } else { judgement.verdict.granted };
    let left = usage.available();
    ((1..=units).contains(&left) && key.lock_wait(usage.role).is_none())
        .then_some((lockout, place, left))
}

fn record(key: &Key, ask: &Ask, judgement: &Judgement, options: &IdOptions) -> Record {
    let (granted, now, is_metered) = (judgement.verdict.granted, key.now(), !ask.limit.is_off());
    let status = if options.hold_ms.is_some() { Status::Held } else { Status::Settled(granted) };
    Record {
        era: is_metered.then_some(key.counts.era),
        granted,
        charged: if is_metered { granted } else { 0 },
        wait_ms: judgement.verdict.wait.as_reply().unsigned_abs(),
        ends_ms: now.ms() + options.hold_ms.unwrap_or(0),
        trial: trial::for_record(judgement, &key.counts),
        link: ask.link,
        ..Record::new(status, ask.request.cost, ask.keep, now)
    }
}

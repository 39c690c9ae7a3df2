//! Charging a granted take to a key, and recording it under its id.

use super::ask::Ask;
use super::request::IdOptions;
use super::verdict::{Judgement, Kind};
use super::{amend, trial};
use crate::key::{Key, Paid, Record, Role, Status, billing};
use crate::limit::Lockout;
use crate::policy::Source;
use crate::{Reason, Result, Time, Wait};

/// Returns the units for the statistics: what was really charged or, under `off`, granted.
#[inline(always)]
pub fn charge(key: &mut Key, ask: &Ask, judgement: &Judgement) -> Result<u64> {
    let units = judgement.verdict.granted;
    let trial_units = trial::units(judgement);
    let has_real_rule = || key.counts.iter().any(|usage| usage.role != Role::Trial);
    let is_counted = (trial_units > 0 || units > 0 && has_real_rule()) && !ask.limit.is_off();
    let traces = if is_counted { count(key, ask, judgement) } else { Traces::default() };
    let paid = bill(key, ask, judgement);
    if let Some(options) = &ask.options.id {
        let record = Record { paid, ..record(key, ask, judgement, options, traces) };
        match judgement.kind {
            Kind::Amendment => amend::apply(key, options, &record)?,
            _ => key.holds().add_id(options.id, &record)?,
        }
    }
    Ok(if ask.limit.is_enforced() { units } else { trial_units })
}

/// Adds the take to the key's history, and pays for it from credits that expire. An amendment does
/// both for its whole hold, later.
#[inline(always)]
fn bill(key: &mut Key, ask: &Ask, judgement: &Judgement) -> Paid {
    let of_override = || (ask.source == Source::Override).then(|| ask.limit.history())?;
    if let Some(history) = of_override().or(ask.request.asked.history) {
        billing::keep_history(key, history);
    }
    let is_held = ask.options.id.is_some_and(|options| options.hold_ms.is_some());
    match judgement.kind {
        Kind::Amendment => Paid::default(),
        _ => billing::note_take(key, judgement.verdict.granted, is_held),
    }
}

/// What a charge has done beside counting, which a refund must know to undo it. 0 means none.
#[derive(Default)]
struct Traces {
    /// The place of the turn that it booked.
    booked_place: u64,
    /// The units that the key had left, if the charge locked it.
    units_before_lock: u64,
}

/// Adds the units to the key's counts, and starts any lock or booking.
#[inline(always)]
fn count(key: &mut Key, ask: &Ask, judgement: &Judgement) -> Traces {
    let now = key.now();
    let has_id = ask.options.id.is_some();
    let mut traces = Traces::default();
    key.locks.shorten(&key.counts, now);
    let locking = locking_rule(key, ask, judgement);
    key.counts.note_lows(!key.ids.is_empty(), now);
    key.counts.charge(judgement.verdict.granted, trial::units(judgement), now);
    if let Some((lockout, place, units_left)) = locking {
        key.locks.start(lockout, &key.counts, place, has_id, now);
        traces.units_before_lock = units_left;
    }
    let is_booked = judgement.verdict.reason == Reason::Booked
        || judgement.trial.is_some_and(|trial| trial.reason == Reason::Booked);
    // A booking without an id can't be released, so it is noted only if the key has some that can.
    if is_booked && (has_id || !key.ids.is_empty()) {
        traces.booked_place = key.bookings.book(judgement.verdict.granted);
        let trial_wait = judgement.trial.map_or(Wait::NONE, |trial| trial.wait);
        let turn_ms = trial_wait.max(judgement.verdict.wait).ends_ms(now);
        key.counts.note_turn(Time::from_ms(turn_ms.saturating_add(1)));
    }
    traces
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

/// What the key is to remember under the id.
fn record(
    key: &Key,
    ask: &Ask,
    judgement: &Judgement,
    options: &IdOptions,
    traces: Traces,
) -> Record {
    let granted = judgement.verdict.granted;
    let now = key.now();
    let is_metered = !ask.limit.is_off();
    let status = if options.hold_ms.is_some() { Status::Held } else { Status::Settled(granted) };
    Record {
        era: is_metered.then_some(key.counts.era),
        granted,
        charged: if is_metered { granted } else { 0 },
        wait_ms: judgement.verdict.wait.as_reply().unsigned_abs(),
        ends_ms: now.ms() + options.hold_ms.unwrap_or(0),
        trial: trial::for_record(judgement, &key.counts),
        link: ask.link,
        booked_place: traces.booked_place,
        units_before_lock: traces.units_before_lock,
        ..Record::new(status, ask.request.cost, ask.keep, now)
    }
}

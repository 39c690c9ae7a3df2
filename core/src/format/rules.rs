//! Rules and their counts, as version 2 stores them. A rule's tag is a lower-case letter.
//! Version 1 has the same bounds, calendar units and packed log, and borrows those from here.

use super::wire::{Part, Reader, Sink, Writer};
use crate::limit::{
    Calendar, Clause, Count, Fixed, Gcra, Instant, Limit, Lockout, Log, MAX_COUNT, MAX_MS,
    MAX_RULES, MAX_USED, Pool, PoolKind, Sliding, Unit, Window, Zone,
};

// A new tag need only differ from these. It goes into `is_rule` and `read_count` too, which the
// compiler can't ask for.
const GCRA: u8 = b'g';
/// A `gcra` whose debt needs more than seven bytes.
const WIDE_GCRA: u8 = b'w';
const FIXED: u8 = b'f';
const SLIDING: u8 = b's';
const CALENDAR: u8 = b'c';
const TOTAL: u8 = b't';
const CONCURRENT: u8 = b'n';
const STOCK: u8 = b'k';

/// A unit's place here is its stored number.
pub const CALENDAR_UNITS: [Unit; 7] =
    [Unit::Minute, Unit::Hour, Unit::Day, Unit::Week, Unit::Month, Unit::Year, Unit::Quarter];

#[inline]
pub fn is_rule(tag: u8) -> bool {
    matches!(tag, GCRA | WIDE_GCRA | FIXED | SLIDING | CALENDAR | TOTAL | CONCURRENT | STOCK)
}

#[inline]
pub fn count(value: u64) -> Option<u64> {
    (value <= MAX_COUNT).then_some(value)
}

#[inline]
pub fn period(ms: u64) -> Option<u64> {
    (1..=MAX_MS).contains(&ms).then_some(ms)
}

/// The tag, the rule, and then what is used.
#[inline]
pub fn write_count(count: &Count, whole: &mut Writer) {
    let out = &mut Part::new();
    match count {
        Count::Gcra(rule, debt) => {
            let is_wide = debt >> 56 != 0;
            out.byte(if is_wide { WIDE_GCRA } else { GCRA });
            out.round(rule.count).round(rule.period_ms).round(rule.burst);
            let bytes @ [_, _, _, _, _, _, _, _, _, low @ ..] = debt.to_be_bytes();
            _ = if is_wide { out.raw(&bytes) } else { out.raw(&low) };
        }
        Count::Fixed(rule, window) => {
            write_window(window, out.byte(FIXED).round(rule.count).round(rule.period_ms));
        }
        Count::Calendar(rule, window) => {
            let unit = CALENDAR_UNITS.iter().take_while(|unit| **unit != rule.unit).count();
            let zone = rule.zone.as_bytes();
            out.byte(CALENDAR).round(rule.count).byte(unit as u8).byte(rule.day);
            out.varint(rule.at_minute.into()).byte(zone.len() as u8).raw(zone);
            write_window(window, out);
        }
        Count::Sliding(rule, log) => {
            out.byte(SLIDING).round(rule.count).round(rule.period_ms).varint(rule.slots);
            out.fixed(log.used).varint(log.len).instant(log.oldest_ms);
            out.instant(log.newest.at_ms).varint(log.newest.units);
            out.varint(log.packed.len() as u64);
            // With room for whatever follows the log.
            whole.0.reserve(log.packed.len().saturating_add(80));
            whole.raw(out).raw(&log.packed);
            return;
        }
        Count::Pool(rule, used) => {
            let tag = match rule.kind {
                PoolKind::Total => TOTAL,
                PoolKind::Concurrent => CONCURRENT,
                PoolKind::Stock => STOCK,
            };
            out.byte(tag).round(rule.count).fixed(*used);
        }
    }
    whole.raw(out);
}

#[inline(always)]
fn write_window(window: &Window, out: &mut Part) {
    let ends_ms = window.ends_ms.min(Reader::LAST_INSTANT);
    let [_, _, _, length @ ..] = ends_ms.saturating_sub(window.opened_ms).to_be_bytes();
    out.fixed(window.used).instant(ends_ms).raw(&length);
}

/// What follows a tag that [`is_rule`].
#[inline(always)]
pub fn read_count(tag: u8, input: &mut Reader) -> Option<Count> {
    let first = input.round()?;
    let pool = |kind, used| {
        (first.max(used) <= MAX_USED).then_some(Count::Pool(Pool { kind, count: first }, used))
    };
    Some(match tag {
        GCRA | WIDE_GCRA => {
            let (period_ms, burst) = (period(input.round()?)?, count(input.round()?)?);
            let debt = if tag == WIDE_GCRA {
                u128::from_be_bytes(input.array()?)
            } else {
                let [a, b, c, d, e, f, g] = input.array()?;
                u64::from_be_bytes([0, a, b, c, d, e, f, g]).into()
            };
            Count::Gcra(Gcra { count: count(first)?, period_ms, burst }, debt)
        }
        FIXED => {
            let rule = Fixed { count: count(first)?, period_ms: period(input.round()?)? };
            Count::Fixed(rule, read_window(input)?)
        }
        CALENDAR => {
            let unit = *CALENDAR_UNITS.get(usize::from(input.byte()?))?;
            let day = input.byte().filter(|day| (1..=31).contains(day))?;
            let at_minute = input.varint().filter(|minute| *minute < 24 * 60)? as u16;
            let zone = Zone::from_stored(input.counted()?)?;
            let rule = Calendar { count: count(first)?, unit, day, at_minute, zone };
            Count::Calendar(rule, read_window(input)?)
        }
        SLIDING => {
            let period_ms = period(input.round()?)?;
            let slots = input.varint().filter(|slots| Sliding::SLOTS.contains(slots))?;
            let (used, len) = (input.fixed()?, input.varint().filter(|len| *len <= slots)?);
            let oldest_ms = input.instant()?;
            let newest = Instant { at_ms: input.instant()?, units: input.varint()? };
            let log = Log { used, len, newest, oldest_ms, packed: read_packed(input)? };
            Count::Sliding(Sliding { count: count(first)?, period_ms, slots }, log)
        }
        TOTAL => pool(PoolKind::Total, input.fixed()?)?,
        CONCURRENT => pool(PoolKind::Concurrent, input.fixed()?)?,
        STOCK => pool(PoolKind::Stock, input.fixed()?)?,
        _ => return None,
    })
}

#[inline(always)]
fn read_window(input: &mut Reader) -> Option<Window> {
    let (used, ends_ms) = (input.fixed()?, input.instant()?);
    let [a, b, c, d, e] = input.array()?;
    let length_ms = u64::from_be_bytes([0, 0, 0, a, b, c, d, e]);
    Some(Window { used, ends_ms, opened_ms: ends_ms.checked_sub(length_ms)? })
}

/// A log's older instants, with room for the one that a take adds.
#[inline]
pub fn read_packed(input: &mut Reader) -> Option<Vec<u8>> {
    let stored = input.counted()?;
    let mut packed = Vec::with_capacity(stored.len().saturating_add(20));
    packed.extend_from_slice(stored);
    Some(packed)
}

/// An override's limit. Each rule is stored as a count with nothing used, then its options.
pub fn write_limit(limit: &Limit, out: &mut Writer) {
    out.byte(limit.clauses.len() as u8);
    for clause in &limit.clauses {
        write_count(&Count::new(&clause.rule), out);
        let (min_ms, max_ms) = clause.lockout.map_or((0, 0), |lock| (lock.min_ms, lock.max_ms));
        out.byte(clause.shadow.into()).round(min_ms).round(max_ms);
        out.round(clause.warmup_ms.unwrap_or(0));
    }
}

pub fn read_limit(input: &mut Reader) -> Option<Limit> {
    let len = input.byte().filter(|len| usize::from(*len) <= MAX_RULES)?;
    let clauses = (0..len).map(|_| {
        let rule = read_count(input.byte().filter(|tag| *tag != STOCK)?, input)?.rule();
        let (shadow, min_ms, max_ms) = (input.byte()? != 0, input.round()?, input.round()?);
        let lockout = period(min_ms).zip(period(max_ms));
        let lockout = lockout.map(|(min_ms, max_ms)| Lockout { min_ms, max_ms });
        let clause = Clause { rule, shadow, lockout, warmup_ms: period(input.round()?) };
        (len == 1 || rule.pool_kind().is_none()).then_some(clause)
    });
    Some(Limit { clauses: clauses.collect::<Option<_>>()?, is_off_on_trial: false })
}

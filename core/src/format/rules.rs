//! Rules and their counts, as version 2 stores them. A rule's tag is a lower-case letter.
//! Version 1 has the same bounds, calendars, logs and pools, and borrows those from here.

use super::wire::{Reader, Sink, with_room};
use crate::Time;
use crate::key::EarlierCount;
use crate::limit::{
    Calendar, Clause, Count, Fixed, Gcra, Instant, Limit, Lockout, Log, MAX_COUNT, MAX_MS,
    MAX_RULES, MAX_USED, Pool, PoolKind, Sliding, Unit, Window, Zone,
};

/// A new tag need only differ from these.
#[derive(Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum RuleTag {
    Gcra = b'g',
    /// A `gcra` whose debt needs more than seven bytes.
    WideGcra = b'w',
    Fixed = b'f',
    Sliding = b's',
    Calendar = b'c',
    /// A `calendar` with `from` or with a roll-over.
    BillingCalendar = b'b',
    Total = b't',
    Wallet = b'm',
    Concurrent = b'n',
    Stock = b'k',
}

/// A unit's place here is its stored number.
const CALENDAR_UNITS: [Unit; 7] =
    [Unit::Minute, Unit::Hour, Unit::Day, Unit::Week, Unit::Month, Unit::Year, Unit::Quarter];

pub fn as_count(value: u64) -> Option<u64> {
    (value <= MAX_COUNT).then_some(value)
}

pub fn as_period(ms: u64) -> Option<u64> {
    (1..=MAX_MS).contains(&ms).then_some(ms)
}

/// The tag, the rule, and then what is used.
pub fn write_count(count: &Count, out: &mut Vec<u8>) {
    match count {
        Count::Gcra(rule, debt) => {
            let is_wide = debt >> 56 != 0;
            out.byte(if is_wide { RuleTag::WideGcra } else { RuleTag::Gcra } as u8);
            out.round(rule.count).round(rule.period_ms).round(rule.burst);
            let bytes @ [_, _, _, _, _, _, _, _, _, low @ ..] = debt.to_be_bytes();
            _ = if is_wide { out.raw(&bytes) } else { out.raw(&low) };
        }
        Count::Fixed(rule, window) => {
            out.byte(RuleTag::Fixed as u8).round(rule.count).round(rule.period_ms);
            write_window(window, out);
        }
        Count::Calendar(rule, window) => {
            let has_start = rule.months_later > 0 || rule.day > 1 && rule.unit != Unit::Month;
            if has_start || rule.rollover.is_some() || window.carried > 0 {
                write_boundaries(rule, out.byte(RuleTag::BillingCalendar as u8).round(rule.count));
                out.varint(rule.rollover.map_or(0, |most| most + 1)).varint(window.carried);
            } else {
                write_calendar(rule, out.byte(RuleTag::Calendar as u8).round(rule.count));
            }
            write_window(window, out);
        }
        Count::Sliding(rule, log) => {
            out.byte(RuleTag::Sliding as u8)
                .round(rule.count)
                .round(rule.period_ms)
                .varint(rule.slots);
            out.fixed(log.used).varint(log.len).instant(log.oldest_ms);
            out.instant(log.newest.at_ms).varint(log.newest.units);
            // With room for whatever follows the log.
            out.reserve(log.packed.len() + 80);
            out.varint(log.packed.len() as u64).raw(&log.packed);
        }
        Count::Pool(rule, used) => {
            let tag = match rule.kind {
                PoolKind::Total => RuleTag::Total,
                PoolKind::Wallet => RuleTag::Wallet,
                PoolKind::Concurrent => RuleTag::Concurrent,
                PoolKind::Stock => RuleTag::Stock,
            };
            out.byte(tag as u8).round(rule.count).fixed(*used);
        }
    }
}

#[inline(always)]
fn write_calendar(rule: &Calendar, out: &mut Vec<u8>) {
    let unit = CALENDAR_UNITS.iter().take_while(|unit| **unit != rule.unit).count();
    let zone = rule.zone.as_bytes();
    out.byte(unit as u8).byte(rule.day).varint(rule.at_minute.into());
    out.byte(zone.len() as u8).raw(zone);
}

/// All that says where a calendar's windows begin.
pub fn write_boundaries(rule: &Calendar, out: &mut Vec<u8>) {
    write_calendar(rule, out);
    out.byte(rule.months_later);
}

pub fn read_boundaries(input: &mut Reader) -> Option<Calendar> {
    let rule = Calendar { months_later: 0, ..read_calendar(0, true, input)? };
    let months_later = input.byte().filter(|months| *months < rule.months() as u8)?;
    Some(Calendar { months_later, ..rule })
}

#[inline(always)]
fn write_window(window: &Window, out: &mut Vec<u8>) {
    let ends_ms = window.ends_ms.min(Reader::LAST_INSTANT);
    let [_, _, _, length @ ..] = ends_ms.saturating_sub(window.opened_ms).to_be_bytes();
    out.fixed(window.used).instant(ends_ms).raw(&length);
}

/// What follows a rule's tag.
#[inline(always)]
pub fn read_count(tag: RuleTag, input: &mut Reader) -> Option<Count> {
    let first = input.round()?;
    Some(match tag {
        RuleTag::Gcra | RuleTag::WideGcra => {
            let period_ms = as_period(input.round()?)?;
            let burst = as_count(input.round()?)?;
            let debt = if tag == RuleTag::Gcra {
                input.short::<7>()?.into()
            } else {
                u128::from_be_bytes(input.array()?)
            };
            Count::Gcra(Gcra { count: as_count(first)?, period_ms, burst }, debt)
        }
        RuleTag::Fixed => {
            let rule = Fixed { count: as_count(first)?, period_ms: as_period(input.round()?)? };
            Count::Fixed(rule, read_window(input)?)
        }
        RuleTag::Calendar => {
            Count::Calendar(read_calendar(first, true, input)?, read_window(input)?)
        }
        RuleTag::BillingCalendar => {
            let boundaries = read_boundaries(input)?;
            let rollover = input.varint().filter(|stored| *stored <= MAX_COUNT + 1)?.checked_sub(1);
            let carried = as_count(input.varint()?)?;
            let rule = Calendar { count: as_count(first)?, rollover, ..boundaries };
            Count::Calendar(rule, Window { carried, ..read_window(input)? })
        }
        RuleTag::Sliding => read_sliding(first, input.round()?, input)?,
        RuleTag::Total => read_pool(PoolKind::Total, first, input)?,
        RuleTag::Wallet => read_pool(PoolKind::Wallet, first, input)?,
        RuleTag::Concurrent => read_pool(PoolKind::Concurrent, first, input)?,
        RuleTag::Stock => read_pool(PoolKind::Stock, first, input)?,
    })
}

#[inline(always)]
pub fn read_calendar(units: u64, has_minute: bool, input: &mut Reader) -> Option<Calendar> {
    let unit = *CALENDAR_UNITS.get(usize::from(input.byte()?))?;
    let last_day = if unit == Unit::Week { 7 } else { 31 };
    let day = input.byte().filter(|day| (1..=last_day).contains(day))?;
    let at_minute =
        if has_minute { input.varint().filter(|minute| *minute < 24 * 60)? as u16 } else { 0 };
    let zone = Zone::from_stored(input.counted()?)?;
    Some(Calendar { day, at_minute, zone, ..Calendar::plain(as_count(units)?, unit) })
}

#[inline(always)]
pub fn read_sliding(units: u64, period_ms: u64, input: &mut Reader) -> Option<Count> {
    let slots = input.varint().filter(|slots| Sliding::SLOTS.contains(slots))?;
    let used = input.fixed()?;
    let len = input.varint().filter(|len| *len <= slots)?;
    let oldest_ms = input.instant()?;
    let newest = Instant { at_ms: input.instant()?, units: input.varint()? };
    // With room for the instant that a take adds.
    let log = Log { used, len, newest, oldest_ms, packed: with_room(input.counted()?, 20) };
    let rule = Sliding { count: as_count(units)?, period_ms: as_period(period_ms)?, slots };
    Some(Count::Sliding(rule, log))
}

#[inline(always)]
pub fn read_pool(kind: PoolKind, count: u64, input: &mut Reader) -> Option<Count> {
    let used = input.fixed().filter(|used| count.max(*used) <= MAX_USED)?;
    Some(Count::Pool(Pool { kind, count }, used))
}

pub fn read_earlier(input: &mut Reader, now: Time) -> Option<EarlierCount> {
    let used = input.varint()?;
    let dated = Time(input.fixed()?).min(now);
    Some(EarlierCount { used, dated, ends_ms: input.instant()? })
}

#[inline(always)]
fn read_window(input: &mut Reader) -> Option<Window> {
    let used = input.fixed()?;
    let ends_ms = input.instant()?;
    Some(Window { used, ends_ms, opened_ms: ends_ms.checked_sub(input.short::<5>()?)?, carried: 0 })
}

/// An override's limit. Each rule is stored as a count with nothing used, then its options.
pub fn write_limit(limit: &Limit, out: &mut Vec<u8>) {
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
        let tag = RuleTag::from_repr(input.byte()?);
        let tag = tag.filter(|tag| ![RuleTag::Stock, RuleTag::Wallet].contains(tag))?;
        let rule = read_count(tag, input)?.rule();
        let shadow = input.byte()? != 0;
        let min_ms = input.round()?;
        let max_ms = input.round()?;
        let lockout = as_period(min_ms).and(as_period(max_ms)).map(|_| Lockout { min_ms, max_ms });
        let warmup_ms = as_period(input.round()?);
        let clause = Clause { shadow, lockout, warmup_ms, ..Clause::plain(rule) };
        (len == 1 || rule.pool_kind().is_none()).then_some(clause)
    });
    Some(Limit { clauses: clauses.collect::<Option<_>>()?, is_off_on_trial: false })
}

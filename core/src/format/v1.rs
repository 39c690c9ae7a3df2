//! Version 1, which had one rule in a key and every id in a sorted set.

use super::rules::{CALENDAR_UNITS, count, period, read_packed};
use super::{Reader, Unreadable};
use crate::key::{EarlierCount, Key, Role, Summary};
use crate::limit::{
    Calendar, Count, Doubling, Fixed, Gcra, Instant, Lock, Log, MAX_USED, Pool, PoolKind, Sliding,
    Window, Zone,
};
use crate::{Clock, Time};

const HAS_LOCK: u8 = 1;
const HAS_EARLIER_COUNT: u8 = 2;
const HAS_IDS: u8 = 4;

#[cold]
pub fn decode(
    mut input: Reader,
    key: &mut Key,
    summary: &mut Option<Summary>,
) -> Result<(), Unreadable> {
    let (flags, rule) = read_head(&mut input, key).ok_or(Unreadable::Damaged)?;
    if !b"ogfsctnk".contains(&rule) {
        return Err(Unreadable::Newer);
    }
    read_rest(input, flags, rule, key, summary).ok_or(Unreadable::Damaged)
}

/// Returns the flags and the rule's tag.
fn read_head(input: &mut Reader, key: &mut Key) -> Option<(u8, u8)> {
    let flags = input.byte().filter(|flags| *flags <= HAS_LOCK | HAS_EARLIER_COUNT | HAS_IDS)?;
    key.clock = Clock::at(Time(input.fixed()?));
    key.counts.last_grant = Time(key.now().ns().checked_sub(input.varint()?)?);
    Some((flags, input.byte()?))
}

fn read_rest(
    mut input: Reader,
    flags: u8,
    rule: u8,
    key: &mut Key,
    summary: &mut Option<Summary>,
) -> Option<()> {
    let count = read_count(&mut input, rule)?;
    // `off` was stored as an empty pool.
    if rule != b'o' {
        key.counts.restore(count, Role::Enforced);
    }
    if flags & HAS_LOCK != 0 {
        let (ends_ms, forgotten_ms) = (input.instant()?, input.instant()?);
        let doubling = Doubling { length_ms: input.varint()?, forgotten_ms };
        let served_ms = input.instant()?;
        key.locks.enforced = Some(Lock { ends_ms, served_ms, doubling, previous: None });
    }
    if flags & HAS_EARLIER_COUNT != 0 {
        let (used, dated) = (input.varint()?, Time(input.fixed()?).min(key.now()));
        key.counts.earlier = Some(EarlierCount { used, dated, ends_ms: input.instant()? });
    }
    if flags & HAS_IDS != 0 {
        let ids = summary.insert(Summary::default());
        (ids.ids, ids.holds) =
            (u32::from_be_bytes(input.array()?), u32::from_be_bytes(input.array()?));
        let held = input.fixed()?;
        let era = input.varint()?;
        key.counts.era = era;
        if let Some(usage) = key.counts.last_restored() {
            (usage.held, usage.since_era) = (held, era);
        }
        (ids.last_deadline_ms, ids.holds_due_ms) = (input.instant()?, input.instant()?);
        (ids.kept_due_ms, ids.longest_keep_ms) = (input.instant()?, input.varint()?);
        (ids.holds_forgotten_ms, ids.kept_forgotten_ms) = (input.instant()?, input.instant()?);
    }
    input.finish(())
}

fn read_count(input: &mut Reader, tag: u8) -> Option<Count> {
    let first = input.varint()?;
    Some(match tag {
        b'g' => {
            let (period_ms, burst) = (period(input.varint()?)?, count(input.varint()?)?);
            let rule = Gcra { count: count(first)?, period_ms, burst };
            Count::Gcra(rule, u128::from_be_bytes(input.array()?))
        }
        b'f' => {
            let rule = Fixed { count: count(first)?, period_ms: period(input.varint()?)? };
            Count::Fixed(rule, read_window(input)?)
        }
        b'c' => {
            let unit = *CALENDAR_UNITS.get(usize::from(input.byte()?))?;
            let day = input.byte().filter(|day| (1..=31).contains(day))?;
            let zone = Zone::from_stored(input.counted()?)?;
            let rule = Calendar { count: count(first)?, unit, day, at_minute: 0, zone };
            Count::Calendar(rule, read_window(input)?)
        }
        b's' => {
            let period_ms = period(input.varint()?)?;
            let slots = input.varint().filter(|slots| Sliding::SLOTS.contains(slots))?;
            let (used, len) = (input.fixed()?, input.varint().filter(|len| *len <= slots)?);
            let oldest_ms = input.instant()?;
            let newest = Instant { at_ms: input.instant()?, units: input.varint()? };
            let log = Log { used, len, newest, oldest_ms, packed: read_packed(input)? };
            Count::Sliding(Sliding { count: count(first)?, period_ms, slots }, log)
        }
        _ => {
            let kind = match tag {
                b'n' => PoolKind::Concurrent,
                b'k' => PoolKind::Stock,
                _ => PoolKind::Total,
            };
            let used = input.fixed().filter(|used| first.max(*used) <= MAX_USED)?;
            Count::Pool(Pool { kind, count: first }, used)
        }
    })
}

/// A window with nothing used was closed, whatever its times said.
fn read_window(input: &mut Reader) -> Option<Window> {
    let (used, opened_ms, ends_ms) = (input.fixed()?, input.instant()?, input.instant()?);
    Some(if used == 0 { Window::default() } else { Window { used, opened_ms, ends_ms } })
}

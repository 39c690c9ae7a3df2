//! Version 1, which had one rule in a key and every id in a sorted set.

use super::rules::{self, as_count, as_period};
use super::{IdsAt, Reader};
use crate::key::{Key, Role, Summary};
use crate::limit::{Count, Doubling, Fixed, Gcra, Lock, PoolKind, Window};
use crate::{Clock, Error, Result, Time};

const HAS_LOCK: u8 = 1;
const HAS_EARLIER_COUNT: u8 = 2;
const HAS_IDS: u8 = 4;

#[cold]
pub fn decode(mut input: Reader, key: &mut Key, ids: &mut IdsAt) -> Result<()> {
    match read(&mut input, key, ids) {
        Some(true) if input.0.is_empty() => Ok(()),
        Some(false) => Err(Error::Newer),
        _ => Err(Error::Damaged),
    }
}

/// Says whether this build knows the key's rule. `None` if the bytes are damaged.
fn read(input: &mut Reader, key: &mut Key, ids: &mut IdsAt) -> Option<bool> {
    let flags = input.byte().filter(|flags| *flags <= HAS_LOCK | HAS_EARLIER_COUNT | HAS_IDS)?;
    key.clock = Clock::at(Time(input.fixed()?));
    key.counts.last_grant = Time(key.now().ns().checked_sub(input.varint()?)?);
    let rule = input.byte()?;
    if !b"ogfsctnk".contains(&rule) {
        return Some(false);
    }
    let count = read_count(input, rule)?;
    // `off` was stored as an empty pool.
    if rule != b'o' {
        key.counts.restore(count, Role::Enforced);
    }
    if flags & HAS_LOCK != 0 {
        let ends_ms = input.instant()?;
        let forgotten_ms = input.instant()?;
        let doubling = Doubling { length_ms: input.varint()?, forgotten_ms };
        let served_ms = input.instant()?;
        key.locks.enforced = Some(Lock { ends_ms, served_ms, doubling, previous: None });
    }
    if flags & HAS_EARLIER_COUNT != 0 {
        key.counts.earlier = Some(rules::read_earlier(input, key.now())?);
    }
    if flags & HAS_IDS != 0 {
        let ids = ids.in_set.insert(Summary::default());
        ids.ids = u32::from_be_bytes(input.array()?);
        ids.holds = u32::from_be_bytes(input.array()?);
        let held = input.fixed()?;
        let era = input.varint()?;
        key.counts.era = era;
        if let Some(usage) = key.counts.last_restored() {
            usage.held = held;
            usage.since_era = era;
        }
        ids.last_deadline_ms = input.instant()?;
        ids.holds_due_ms = input.instant()?;
        ids.kept_due_ms = input.instant()?;
        ids.longest_keep_ms = input.varint()?;
        ids.holds_forgotten_ms = input.instant()?;
        ids.kept_forgotten_ms = input.instant()?;
    }
    Some(true)
}

fn read_count(input: &mut Reader, tag: u8) -> Option<Count> {
    let first = input.varint()?;
    Some(match tag {
        b'g' => {
            let period_ms = as_period(input.varint()?)?;
            let burst = as_count(input.varint()?)?;
            let rule = Gcra { count: as_count(first)?, period_ms, burst };
            Count::Gcra(rule, u128::from_be_bytes(input.array()?))
        }
        b'f' => {
            let rule = Fixed { count: as_count(first)?, period_ms: as_period(input.varint()?)? };
            Count::Fixed(rule, read_window(input)?)
        }
        b'c' => Count::Calendar(rules::read_calendar(first, false, input)?, read_window(input)?),
        b's' => rules::read_sliding(first, input.varint()?, input)?,
        b'n' => rules::read_pool(PoolKind::Concurrent, first, input)?,
        b'k' => rules::read_pool(PoolKind::Stock, first, input)?,
        _ => rules::read_pool(PoolKind::Total, first, input)?,
    })
}

/// A window with nothing used was closed, whatever its times said.
fn read_window(input: &mut Reader) -> Option<Window> {
    let used = input.fixed()?;
    let opened_ms = input.instant()?;
    let ends_ms = input.instant()?;
    Some(if used == 0 {
        Window::default()
    } else {
        Window { used, opened_ms, ends_ms, carried: 0 }
    })
}

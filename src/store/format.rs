//! The stored form of limit state. It is frozen: docs/format.md describes every byte.

use crate::error::{Error, Result};
use crate::ledger::Summary;
use crate::limit::{Lock, Meter};
use crate::limiter::{Residue, State};
use crate::time::Time;
use crate::wire::{Reader, Writer};

pub const TAG: &[u8] = b"WEIR";
pub const VERSION: u8 = 1;

const HAS_LOCK: u8 = 1;
const HAS_RESIDUE: u8 = 2;
const HAS_IDS: u8 = 4;

#[inline]
pub fn encode(state: &State, ids: &Summary, out: &mut Writer) {
    let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
    let flags = flag(state.lock.is_some(), HAS_LOCK)
        | flag(state.residue.is_some(), HAS_RESIDUE)
        | flag(ids.ids > 0, HAS_IDS);
    out.raw(TAG).raw(&[VERSION, flags]).raw(&state.clock.ns().to_be_bytes());
    state.meter.encode(out.varint(state.clock.ns_since(state.last_grant)));
    if let Some(lock) = &state.lock {
        lock.encode(out);
    }
    if let Some(residue) = &state.residue {
        out.varint(residue.used).raw(&residue.dated.ns().to_be_bytes()).instant(residue.ends_ms);
    }
    if ids.ids > 0 {
        ids.encode(out);
    }
    out.seal();
}

/// Reads a string key's value, or the first member of a sorted set that has `other_members` more.
#[inline]
pub fn decode(
    header: &[u8],
    other_members: usize,
    state: &mut State,
    ids: &mut Summary,
) -> Result<()> {
    match header.strip_prefix(TAG) {
        None => Err(Error::Foreign("a limit's state")),
        Some([version, ..]) if *version != VERSION => Err(Error::UnknownVersion(*version)),
        Some(_) => {
            let is_whole = read(header, state, ids).is_some()
                && (ids.ids as usize).checked_mul(2) == Some(other_members)
                && ids.holds <= ids.ids;
            match is_whole {
                true => Ok(()),
                false if has_unknown_rule(header) == Some(true) => Err(Error::Newer),
                false => Err(Error::Damaged),
            }
        }
    }
}

#[inline]
fn read(header: &[u8], state: &mut State, ids: &mut Summary) -> Option<()> {
    let mut input = Reader::unseal(header)?;
    let [.., flags] = input.array::<6>()?;
    state.clock = Time(input.fixed()?);
    state.last_grant = Time(state.clock.ns().checked_sub(input.varint()?)?);
    state.meter = Meter::decode(&mut input)?;
    if flags & HAS_LOCK != 0 {
        state.lock = Some(Lock::decode(&mut input)?);
    }
    if flags & HAS_RESIDUE != 0 {
        let (used, dated) = (input.varint()?, Time(input.fixed()?).min(state.clock));
        state.residue = Some(Residue { used, dated, ends_ms: input.instant()? });
    }
    if flags & HAS_IDS != 0 {
        *ids = Summary::decode(&mut input)?;
    }
    input.finish(()).filter(|()| flags <= HAS_LOCK | HAS_RESIDUE | HAS_IDS)
}

#[cold]
fn has_unknown_rule(header: &[u8]) -> Option<bool> {
    let mut input = Reader::unseal(header)?;
    input.array::<14>().and_then(|_| input.varint())?;
    Some(!b"ogfsctnk".contains(&input.byte()?))
}

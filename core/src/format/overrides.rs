//! The sections of version 2 that hold a key's overrides.

use super::rules::{read_limit, write_limit};
use super::wire::{Reader, Sink};
use crate::Time;
use crate::key::{IdlePlan, Override, Replacement, Terms};
use crate::limit::{Clause, Factor, MAX_COUNT, MAX_HISTORY, MAX_MS, Name};
use std::sync::Arc;

const PLAN: u8 = b'P';
pub const LIMIT: u8 = b'O';
const FACTOR: u8 = b'F';
// These describe one clause of the limit that comes before them.
const IN_UTC: u8 = b'U';
const WITH_HISTORY: u8 = b'W';

pub fn write(own: &Override, out: &mut Vec<u8>) {
    match &own.replacement {
        Replacement::Plan(name) => {
            let name = name.as_str().as_bytes();
            out.byte(PLAN).instant(own.until_ms).varint(name.len() as u64).raw(name);
        }
        Replacement::Factor(factor) => {
            out.byte(FACTOR).instant(own.until_ms).varint(factor.thousandths());
        }
        Replacement::Limit(limit) => {
            write_limit(limit, out.byte(LIMIT).instant(own.until_ms));
            for (clause, place) in limit.clauses.iter().zip(0..) {
                if clause.insists_on_utc {
                    out.byte(IN_UTC).byte(place);
                }
                if let Some(windows) = clause.history {
                    out.byte(WITH_HISTORY).byte(place).varint(windows.into());
                }
            }
        }
    }
}

/// Reads what follows `tag`, and says whether it is one of these. `None` if it is damaged.
#[cold]
pub fn read(tag: u8, input: &mut Reader, overrides: &mut Vec<Override>) -> Option<bool> {
    match tag {
        PLAN | LIMIT | FACTOR => {
            let until_ms = input.deadline()?;
            let replacement = match tag {
                PLAN => Replacement::Plan(Name::parse(input.counted()?).ok()?),
                LIMIT => Replacement::Limit(read_limit(input)?.into()),
                _ => Replacement::Factor(Factor::of_thousandths(input.varint()?)?),
            };
            overrides.push(Override { replacement, until_ms });
        }
        IN_UTC => clause_at(input.byte()?, overrides)?.insists_on_utc = true,
        WITH_HISTORY => {
            let clause = clause_at(input.byte()?, overrides)?;
            let windows = input.varint()?.try_into().ok();
            clause.history = Some(windows.filter(|count| (1..=MAX_HISTORY).contains(count))?);
        }
        _ => return Some(false),
    }
    Some(true)
}

pub fn write_idle_plan(IdlePlan { since, terms }: &IdlePlan, out: &mut Vec<u8>) {
    out.fixed(since.ns())
        .varint(terms.longest_window_ms)
        .varint(terms.count)
        .varint(terms.rollover);
}

#[cold]
pub fn read_idle_plan(input: &mut Reader, now: Time) -> Option<IdlePlan> {
    let since = input.fixed().map(Time).filter(|since| *since <= now)?;
    let mut up_to = |most: u64| input.varint().filter(|number| *number <= most);
    let terms = Terms {
        longest_window_ms: up_to(MAX_MS)?,
        count: up_to(MAX_COUNT)?,
        rollover: up_to(MAX_COUNT)?,
    };
    Some(IdlePlan { since, terms })
}

fn clause_at(place: u8, overrides: &mut [Override]) -> Option<&mut Clause> {
    let Replacement::Limit(limit) = &mut overrides.last_mut()?.replacement else { return None };
    Arc::get_mut(limit)?.clauses.get_mut(usize::from(place))
}

//! `CL.THROTTLE`, with redis-cell's arguments, replies, error texts and stored form.

use crate::decimal;
use crate::error::{Error, Escaped, Result};
use crate::host::{Access, Call, Command, DeclaredKeys, Keys};
use crate::node;
use crate::stats::{Outcome, Row};
use crate::store::{self, Change};
use crate::syntax::{KEY, integer};
use crate::throttle::Throttle;
use crate::time::Time;

pub const THROTTLE: Command = Command {
    name: c"cl.throttle",
    summary: "Rate-limits a key, as redis-cell does.",
    complexity: "O(1)",
    access: Access::Write,
    keys: Keys::First,
    // As in redis-cell, a wrong count is reported when the command runs, not when it is queued.
    arity: -1,
    params: &[
        KEY,
        integer("max_burst"),
        integer("count"),
        integer("period_seconds"),
        integer("quantity").optional(),
    ],
    tips: "",
    actions: &[],
    run,
};

const USAGE: &str = "Usage: cl.throttle <key> <max_burst> <count per period> <period> [<quantity>]";

/// The throttle and the quantity.
#[inline]
pub fn parse(args: &[&[u8]]) -> Result<(Throttle, i64)> {
    let number = |text: &[u8]| {
        decimal::signed(text)
            .ok_or_else(|| Error::Cell(format!("Couldn't parse as integer: {}", Escaped(text))))
    };
    let (max_burst, count, period, quantity) = match args {
        [max_burst, count, period] => (number(max_burst)?, number(count)?, number(period)?, 1),
        [max_burst, count, period, quantity] => {
            (number(max_burst)?, number(count)?, number(period)?, number(quantity)?)
        }
        _ => return Err(Error::Cell(USAGE.into())),
    };
    Ok((Throttle::new(max_burst, count, period)?, quantity))
}

fn run(call: &Call, keys: DeclaredKeys) -> Result<()> {
    let (throttle, quantity) = parse(call.args)?;
    let (mut keys, now) = (keys.open_one()?, call.scope.now);
    let stored = match keys[0].string()? {
        Some(digits) => match decimal::unsigned(digits) {
            Some(arrival_ns) => Time(arrival_ns),
            None => return Err(Error::Foreign("CL.THROTTLE's arrival time")),
        },
        None => now,
    };
    let decision = throttle.decide(stored, now, quantity)?;
    match decision.arrival {
        Some(arrival) if arrival > now => {
            let mut digits = itoa::Buffer::new();
            let value = digits.format(arrival.ns()).as_bytes();
            store::commit_string(&call.scope, &mut keys, value, store::expiry_after(arrival.ms()))?;
        }
        Some(_) => store::commit(&call.scope, &mut keys, &[Change::Delete])?,
        None => {}
    }
    if let (Some(key), true) = (call.keys.first(), quantity != 0) {
        let outcome = if decision.limited {
            Outcome::Refused
        } else {
            Outcome::Allowed(quantity.try_into().unwrap_or(0))
        };
        node::with(|node| node.stats.count(Row::THROTTLE, outcome, key, now))?;
    }
    let reply = call
        .reply()
        .array(5)
        .flag(decision.limited)
        .count(decision.limit)
        .count(decision.remaining);
    reply
        .integer(decision.retry_after_s.map_or(-1, u64::cast_signed))
        .count(decision.reset_after_s);
    Ok(())
}

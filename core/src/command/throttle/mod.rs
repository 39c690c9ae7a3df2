//! `CL.THROTTLE`, with redis-cell's arguments, replies, error texts and stored form.
//!
//! It is the one GCRA, where a tick is a nanosecond. The state is the arrival time: the instant at
//! which the bucket is full again.

use super::arguments::Arguments;
use super::syntax::{KEY, Syntax, integer};
use super::{Action, Command, Outcome, Reply, ReplyWriter};
use crate::decimal;
use crate::error::{Error, Escaped, Result, invalid};
use crate::format::wire::Sink;
use crate::key::{Change, Snapshot, Transaction};
use crate::limit::Bucket;
use crate::reason::Reason;
use crate::time::{NS_PER_MS, NS_PER_S, Time};

pub const THROTTLE: Command = Command {
    // As in redis-cell, a wrong count is reported when the command runs, not when it is queued.
    syntax: Syntax::new(
        c"cl.throttle",
        -1,
        &[
            KEY,
            integer("max_burst"),
            integer("count"),
            integer("period_seconds"),
            integer("quantity").optional(),
        ],
    )
    .about("Rate-limits a key, as redis-cell does.")
    .costing("O(1)"),
    parse: |given, _| parse(given).map(|(throttle, quantity)| Action::Throttle(throttle, quantity)),
};

const USAGE: &str = "Usage: cl.throttle <key> <max_burst> <count per period> <period> [<quantity>]";

/// The limit and the quantity.
#[inline(always)]
pub fn parse(given: &Arguments) -> Result<(Throttle, i64)> {
    let number = |text: &[u8]| {
        decimal::signed(text)
            .ok_or_else(|| Error::Cell(format!("Couldn't parse as integer: {}", Escaped(text))))
    };
    let (max_burst, count, period, quantity) = match given.rest {
        [max_burst, count, period] => (number(max_burst)?, number(count)?, number(period)?, 1),
        [max_burst, count, period, quantity] => {
            (number(max_burst)?, number(count)?, number(period)?, number(quantity)?)
        }
        _ => return Err(Error::Cell(USAGE.into())),
    };
    Ok((Throttle::new(max_burst, count, period)?, quantity))
}

pub struct Throttle {
    limit: u64,
    interval_ns: u128,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub limited: bool,
    pub limit: u64,
    pub remaining: u64,
    /// `None` if the call is allowed, or never will be.
    pub retry_after_s: Option<u64>,
    pub reset_after_s: u64,
    /// The arrival time to store, if it moved.
    pub arrival: Option<Time>,
    /// `None` for a call that only looks.
    pub outcome: Option<Outcome>,
}

impl Decision {
    #[inline(always)]
    pub fn write(&self, out: &mut impl ReplyWriter) {
        out.list(5).flag(self.limited).count(self.limit).count(self.remaining);
        out.integer(self.retry_after_s.map_or(-1, u64::cast_signed)).count(self.reset_after_s);
    }
}

impl Throttle {
    /// `value` is the key's, or `None` if it is missing.
    #[inline(always)]
    pub fn decide_on_value(
        &self,
        value: Option<&[u8]>,
        now: Time,
        quantity: i64,
    ) -> Result<Decision> {
        let Some(digits) = value else { return self.decide(now, now, quantity) };
        match decimal::unsigned(digits) {
            Some(stored_ns) => self.decide(Time(stored_ns), now, quantity),
            None => Err(Error::Foreign("CL.THROTTLE's arrival time")),
        }
    }

    pub(super) fn decide_on(
        &self,
        on: &mut Transaction<impl Snapshot>,
        quantity: i64,
    ) -> Result<Reply> {
        let value = on.stored.first().map_or(Ok(None), Snapshot::string)?;
        let decision = self.decide_on_value(value, on.now, quantity)?;
        match decision.arrival {
            Some(arrival) if arrival > on.now => {
                if let Some(value) = on.writes.add_string(0, on.bounds.expiry_after(arrival.ms())) {
                    value.raw(itoa::Buffer::new().format(arrival.ns()).as_bytes());
                }
            }
            Some(_) => on.writes.changes.push((0, Change::Delete)),
            None => {}
        }
        Ok(Reply::Throttle(decision))
    }

    #[inline(always)]
    pub fn new(max_burst: i64, count: i64, period_s: i64) -> Result<Self> {
        let natural = |name, value: i64| {
            u64::try_from(value).map_err(|_| invalid!("{name} must be at least 1, not {value}"))
        };
        let limit = 1u64
            .checked_add_signed(max_burst)
            .ok_or_else(|| invalid!("max_burst must be at least -1, not {max_burst}"))?;
        let (count, period_s) = (natural("count", count)?, natural("period", period_s)?);
        match u128::from(period_s).saturating_mul(NS_PER_S.into()).checked_div(count.into()) {
            Some(interval_ns @ 1..) => Ok(Self { limit, interval_ns }),
            _ => Err(Error::Cell("Zero rates are not supported".into())),
        }
    }

    /// `stored` is `now` for a missing key. A negative quantity refunds.
    #[inline(always)]
    pub fn decide(&self, stored: Time, now: Time, quantity: i64) -> Result<Decision> {
        let before = Bucket { unit: self.interval_ns, debt: stored.ns_since(now).into() };
        let mut bucket = before;
        let units = quantity.unsigned_abs();
        let (mut limited, mut retry_after_s) = (false, None);
        match self.limit.checked_sub(units).map(|room| bucket.excess_over(room)) {
            _ if quantity < 0 => bucket.refill(bucket.ticks(units)),
            Some(0) => bucket.charge(units),
            // An excess is at most the debt, which came from 64 bits.
            excess_ns => {
                limited = true;
                retry_after_s = excess_ns.map(|ns| (ns as u64).div_ceil(NS_PER_S));
            }
        }
        let arrival = u64::try_from(bucket.debt.saturating_add(now.ns().into())).map(Time);
        let arrival = arrival.map_err(|_| {
            invalid!("the key's next arrival time would be past the year 2554; use a shorter period or a smaller quantity")
        })?;
        Ok(Decision {
            limited,
            limit: self.limit,
            remaining: self.limit.saturating_sub(bucket.used()),
            retry_after_s,
            // As in redis-cell, a fraction under 1 ms is dropped before rounding up.
            reset_after_s: (arrival.ns_since(now) / NS_PER_MS).div_ceil(1_000),
            arrival: (bucket != before).then_some(arrival),
            outcome: (quantity != 0).then_some(match limited {
                true => Outcome::Refused(Reason::Limited),
                false => Outcome::Allowed(quantity.try_into().unwrap_or(0)),
            }),
        })
    }
}

#[cfg(test)]
mod tests;

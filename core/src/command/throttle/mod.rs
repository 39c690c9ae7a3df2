//! `CL.THROTTLE`, with redis-cell's arguments, replies, error texts and stored form.
//!
//! It is the one GCRA, where a tick is a nanosecond. The state is the arrival time: the instant at
//! which the bucket is full again.

use super::syntax::{KEY, Param, Syntax, integer};
use super::{Action, Arguments, Command, Outcome, Reply, ReplyWriter};
use crate::key::{Change, Snapshot, Transaction};
use crate::limit::Bucket;
use crate::{Error, Escaped, NS_PER_MS, NS_PER_S, Reason, Result, Time, decimal, ensure, invalid};

const BURST: Param = integer("max_burst");
const PERIOD: Param = integer("period_seconds");
const QUANTITY: Param = integer("quantity").optional();

pub const THROTTLE: Command = Command {
    // As in redis-cell, a wrong count is reported when the command runs, not when it is queued.
    syntax: Syntax::new(c"cl.throttle", -1, &[KEY, BURST, integer("count"), PERIOD, QUANTITY])
        .about("Rate-limits a key, as redis-cell does.")
        .costing("O(1)"),
    parse: |given, _| parse(given).map(Action::Throttle),
};

const USAGE: &str = "Usage: cl.throttle <key> <max_burst> <count per period> <period> [<quantity>]";

#[inline(always)]
pub fn parse(given: &Arguments) -> Result<Throttle> {
    let number = |text: &[u8]| {
        decimal::signed(text)
            .ok_or_else(|| Error::Cell(format!("Couldn't parse as integer: {}", Escaped(text))))
    };
    let ([max_burst, count, period] | [max_burst, count, period, _]) = given.rest else {
        return Err(Error::Cell(USAGE.into()));
    };
    let quantity = given.rest.get(3).map_or(Ok(1), |text| number(text));
    Throttle::new(number(max_burst)?, number(count)?, number(period)?, quantity?)
}

pub struct Throttle {
    limit: u64,
    interval_ns: u128,
    /// A negative one refunds.
    pub quantity: i64,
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
    /// What the calls under one limit have in common.
    pub(super) fn rate(&self) -> (u64, u128) {
        (self.limit, self.interval_ns)
    }

    #[inline(always)]
    pub fn decide_on_key(&self, key: &impl Snapshot, now: Time) -> Result<Decision> {
        let Some(digits) = key.string()? else { return self.decide(now, now) };
        let foreign = || Error::Foreign("CL.THROTTLE's arrival time");
        self.decide(Time(decimal::unsigned(digits).ok_or_else(foreign)?), now)
    }

    pub(super) fn decide_on(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
        let decision = self.decide_on_key(on.first()?, on.now)?;
        if let Some(arrival) = decision.arrival {
            let expiry = on.bounds.expiry_after(arrival.ms());
            let change = Change::String { value: arrival.ns().to_string().into(), expiry };
            on.writes.changes.push((0, if arrival > on.now { change } else { Change::Delete }));
        }
        Ok(Reply::Throttle(decision))
    }

    #[inline(always)]
    pub fn new(max_burst: i64, count: i64, period_s: i64, quantity: i64) -> Result<Self> {
        ensure!(max_burst >= -1, "max_burst must be at least -1, not {max_burst}");
        ensure!(count >= 0, "count must be at least 1, not {count}");
        ensure!(period_s >= 0, "period must be at least 1, not {period_s}");
        let limit = max_burst.cast_unsigned().wrapping_add(1);
        match (period_s as u128 * u128::from(NS_PER_S)).checked_div(count as u128) {
            Some(interval_ns @ 1..) => Ok(Self { limit, interval_ns, quantity }),
            _ => Err(Error::Cell("Zero rates are not supported".into())),
        }
    }

    /// `stored` is `now` for a missing key.
    #[inline(always)]
    pub fn decide(&self, stored: Time, now: Time) -> Result<Decision> {
        let before = Bucket { unit: self.interval_ns, debt: stored.ns_since(now).into() };
        let mut bucket = before;
        let units = self.quantity.unsigned_abs();
        let (mut limited, mut retry_ns) = (false, None);
        match self.limit.checked_sub(units).map(|room| bucket.excess_over(room)) {
            // A refund leaves whatever debt is over the refunded units.
            _ if self.quantity < 0 => bucket.debt = bucket.excess_over(units),
            Some(0) => bucket = bucket.charged(units),
            // An excess is at most the debt, which came from 64 bits.
            excess_ns => (limited, retry_ns) = (true, excess_ns.map(|ns| ns as u64)),
        }
        let arrival = u64::try_from(bucket.debt.saturating_add(now.ns().into())).map(Time);
        let arrival = arrival.map_err(|_| {
            invalid!("the key's next arrival time would be past the year 2554; use a shorter period or a smaller quantity")
        })?;
        Ok(Decision {
            limited,
            limit: self.limit,
            remaining: self.limit.saturating_sub(bucket.used()),
            retry_after_s: retry_ns.map(|ns| ns.div_ceil(NS_PER_S)),
            // As in redis-cell, a fraction under 1 ms is dropped before rounding up.
            reset_after_s: (arrival.ns_since(now) / NS_PER_MS).div_ceil(1_000),
            arrival: (bucket != before).then_some(arrival),
            outcome: (units != 0).then_some(match limited {
                true => Outcome::Refused(Reason::Limited),
                false => Outcome::Allowed(self.quantity.try_into().unwrap_or(0)),
            }),
        })
    }
}

#[cfg(test)]
mod tests;

//! redis-cell's arithmetic on the one GCRA. A tick is a nanosecond, and the state is the arrival
//! time: the instant at which the bucket is full again.

use crate::bucket::Bucket;
use crate::error::{Error, Result, invalid};
use crate::time::{NS_PER_MS, NS_PER_S, Time};

pub struct Throttle {
    limit: u64,
    interval_ns: u128,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Decision {
    pub limited: bool,
    pub limit: u64,
    pub remaining: u64,
    /// `None` if the call is allowed, or never will be.
    pub retry_after_s: Option<u64>,
    pub reset_after_s: u64,
    /// The arrival time to store, if it moved.
    pub arrival: Option<Time>,
}

impl Throttle {
    #[inline]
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
    #[inline]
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
        })
    }
}

#[cfg(test)]
mod tests;

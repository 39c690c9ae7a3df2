//! What every rule can do.

use crate::time::{Time, Wait};
use crate::wire::Writer;
use std::fmt::Display;

/// The largest count or cost.
pub const MAX_COUNT: u64 = 1_000_000_000_000_000;
/// Where forced debt stops growing, so that it always fits a reply.
pub const MAX_USED: u64 = 1_000 * MAX_COUNT;

/// Units that one take was charged, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    pub units: u64,
    pub at: Time,
}

/// A rule's figures together with what has been used under it.
///
/// Time only moves forward here, and each method after `advance` is given the time that it
/// advanced to. `Display` gives the figures as they follow the rule's name in a limit.
pub trait Rule: Display {
    fn capacity(&self) -> u64;

    /// Changes the capacity and keeps what is used.
    fn resize(&mut self, capacity: u64);

    /// Units in use, rounded up. Forced charges can take it past the capacity.
    fn used(&self) -> u64;

    /// Lets time give back what it does between `from` and `now`.
    fn advance(&mut self, from: Time, now: Time);

    /// How long until time alone brings `used` down to `units`, rounded up.
    fn wait_until_used(&self, units: u64, now: Time) -> Wait;

    /// Charges at least 1 unit, whether or not it fits.
    fn charge(&mut self, units: u64, now: Time);

    /// Gives back up to `units` of `charge`, but none that time has given back already.
    fn refund(&mut self, units: u64, charge: Charge, now: Time);

    fn encode(&self, out: &mut Writer);
}

/// `used + units`, up to [`MAX_USED`].
pub fn add_used(used: u64, units: u64) -> u64 {
    used.saturating_add(units).min(MAX_USED)
}

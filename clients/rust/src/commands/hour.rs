//! `CL.STATS HOUR` and `CL.TOP HOUR`.

use crate::wire::reply::{self, Elements};
use crate::{Node, Reason, RefusalTally, Result, Tally, Time};
use redis::cmd;

/// What a [`Node`] decided under one name in one minute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MinuteOfName {
    /// When the minute began.
    pub began: Time,
    /// The limit's `@name`.
    pub name: String,
    /// Its decisions.
    pub tally: Tally,
    /// Its refusals, by reason.
    pub refusals: RefusalTally,
}

/// A key that was among the most refused of one minute, on one [`Node`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MinuteOfKey {
    /// When the minute began.
    pub began: Time,
    /// The key, or its first 256 bytes.
    pub key: Vec<u8>,
    /// How often it was refused, at least.
    pub refusals: u64,
    /// The `@name` of the first of those calls.
    pub name: String,
    /// Why that call was refused.
    pub reason: Reason,
    /// The rule that had the fewest units left then. `None` under an override, and for a counter or
    /// `CL.THROTTLE`.
    pub rule: Option<String>,
}

impl Node {
    /// Each name's decisions in each minute of the last hour, the oldest first.
    ///
    /// ```
    /// # async fn example(node: weir_client::Node) -> weir_client::Result<()> {
    /// let refused: u64 = node.names_of_the_hour().await?.iter().map(|row| row.tally.refused).sum();
    /// let first = node.keys_of_the_hour().await?.into_iter().find(|row| row.key == b"user:1");
    /// # Ok(()) }
    /// ```
    pub async fn names_of_the_hour(&self) -> Result<Vec<MinuteOfName>> {
        reply::list(self.query(cmd("CL.STATS").arg("HOUR")).await?, |row| {
            let mut row = Elements::of(row)?;
            let began = Time::from_ms(row.read()?);
            let name = row.read()?;
            let tally = Tally {
                allowed: row.read()?,
                shadowed: row.read()?,
                units: row.read()?,
                refused: 0,
            };
            let refusals = RefusalTally {
                limited: row.read()?,
                locked: row.read()?,
                suspended: row.read()?,
                other: row.read()?,
            };
            let refused = refusals.limited + refusals.locked + refusals.suspended + refusals.other;
            Ok(MinuteOfName { began, name, tally: Tally { refused, ..tally }, refusals })
        })
    }

    /// The keys that were refused most in each minute of the last hour, the oldest first.
    pub async fn keys_of_the_hour(&self) -> Result<Vec<MinuteOfKey>> {
        reply::list(self.query(cmd("CL.TOP").arg("HOUR")).await?, |row| {
            let mut row = Elements::of(row)?;
            Ok(MinuteOfKey {
                began: Time::from_ms(row.read()?),
                key: row.read()?,
                refusals: row.read()?,
                name: row.read()?,
                reason: row.read()?,
                rule: row.read()?,
            })
        })
    }
}

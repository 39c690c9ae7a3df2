//! `CL.STATS REASONS`.

use crate::wire::reply::Fields;
use crate::{Node, Result};
use redis::{Value, cmd};
use std::collections::BTreeMap;

/// The refusals of a [`Node`] under one name, by their reason.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RefusalTally {
    /// Those whose cost didn't fit at the time.
    pub limited: u64,
    /// Those during a lockout.
    pub locked: u64,
    /// Those of a suspended key.
    pub suspended: u64,
    /// Those for any other reason.
    pub other: u64,
}

impl Node {
    /// Why the calls were refused that [`stats`](Self::stats) counts, by name.
    ///
    /// ```
    /// # async fn example(node: weir_client::Node) -> weir_client::Result<()> {
    /// let banned = node.refusal_stats().await?.get("api").map(|refusals| refusals.suspended);
    /// # Ok(()) }
    /// ```
    pub async fn refusal_stats(&self) -> Result<BTreeMap<String, RefusalTally>> {
        let rows: BTreeMap<String, Value> = self.query(cmd("CL.STATS").arg("REASONS")).await?;
        rows.into_iter().map(|(name, row)| Ok((name, RefusalTally::read(row)?))).collect()
    }
}

impl RefusalTally {
    fn read(row: Value) -> Result<Self> {
        let row = Fields::of(row)?;
        Ok(Self {
            limited: row.read("limited")?,
            locked: row.read("locked")?,
            suspended: row.read("suspended")?,
            other: row.read("other")?,
        })
    }
}

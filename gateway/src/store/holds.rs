//! Holds that one call begins and another ends, perhaps on another gateway.
//!
//! The client refuses every hold in an outage, as a sale needs. A proxy's request must get what
//! `--on-error` says instead, so under `local` the gateway keeps such holds in its own memory.

use super::Store;
use crate::arguments::{Counting, OnError};
use std::time::Duration;
use weir_client::{Decision, Result, Weir};
use weir_core::limit::MAX_COUNT;

#[derive(Clone, Copy)]
pub struct Hold<'a> {
    pub key: &'a str,
    pub id: &'a [u8],
    pub limit: &'a str,
    pub units: u64,
    pub lasts: Duration,
}

pub enum HoldsInOutage {
    Allowed,
    Refused,
    Local { memory: Weir, share: f64 },
}

impl HoldsInOutage {
    pub fn new(options: &Counting) -> Result<Self> {
        Ok(match options.on_error {
            OnError::Allow => Self::Allowed,
            OnError::Refuse | OnError::Raise => Self::Refused,
            OnError::Local => {
                let memory = Weir::builder("memory://").max_keys(options.max_keys.get() as usize);
                Self::Local { memory: memory.build()?, share: options.local_share }
            }
        })
    }
}

impl Hold<'_> {
    async fn begin_in(self, weir: &Weir, for_headers: bool) -> Result<Decision> {
        let take = weir.take(self.key, self.limit).cost(self.units).id(self.id).hold(self.lasts);
        if for_headers { take.detail().await } else { take.await }
    }

    /// The units that fill the whole limit as fast as the real ones would fill `share` of it.
    fn units_under(self, share: f64) -> u64 {
        ((self.units as f64 / share).ceil() as u64).min(MAX_COUNT)
    }
}

impl Store {
    pub async fn hold(&self, hold: Hold<'_>, for_headers: bool) -> Result<Decision> {
        let mut decision = self.observe(hold.begin_in(&self.weir, for_headers).await)?;
        match &self.holds_in_outage {
            _ if !decision.degraded => {}
            HoldsInOutage::Refused => {}
            HoldsInOutage::Allowed => decision.allowed = true,
            HoldsInOutage::Local { memory, share } => {
                // However small the share is, it has room for one hold.
                let capacity = memory.peek(hold.key, hold.limit).await?.limit.unwrap_or(MAX_COUNT);
                let units = hold.units_under(*share).min(capacity.max(hold.units));
                decision = Hold { units, ..hold }.begin_in(memory, false).await?;
                decision.degraded = true;
            }
        }
        Ok(decision)
    }

    /// Ends the hold at its `units`. If there is no such hold, nothing is charged. In an outage
    /// the hold runs to its deadline.
    pub async fn settle(&self, hold: Hold<'_>) -> Result<()> {
        if let HoldsInOutage::Local { memory, share } = &self.holds_in_outage
            && memory.settle(&[hold.key], hold.id, &[hold.units_under(*share)]).await?.allowed
        {
            return Ok(());
        }
        self.unless_away(self.weir.settle(&[hold.key], hold.id, &[hold.units]).await).map(drop)
    }

    pub async fn release(&self, hold: Hold<'_>) -> Result<()> {
        if let HoldsInOutage::Local { memory, .. } = &self.holds_in_outage
            && memory.release(&[hold.key], hold.id).await?.allowed
        {
            return Ok(());
        }
        self.unless_away(self.weir.release(&[hold.key], hold.id).await).map(drop)
    }

    pub async fn knows_id(&self, hold: Hold<'_>) -> Result<bool> {
        if let HoldsInOutage::Local { memory, .. } = &self.holds_in_outage
            && memory.id_status(hold.key, hold.id).await?.is_some()
        {
            return Ok(true);
        }
        Ok(self.unless_away(self.weir.id_status(hold.key, hold.id).await)?.flatten().is_some())
    }
}

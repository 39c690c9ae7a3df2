//! A hold that grows or shrinks.

use super::Hold;
use crate::commands::options::Options;
use crate::{Charge, Error, Reason, Result};
use tokio::time::Instant;

impl Hold {
    /// Makes the hold `cost` units on each key, which may be more or fewer than it has.
    ///
    /// If more don't fit, the result is [`Error::Refused`] and the hold stays as it was. After an
    /// outage it may have either size, and the call is safe to repeat. In a cluster the keys must
    /// share a slot.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let mut hold = weir.hold("tokens:1", "90k/m").cost(1000).await?;
    /// hold.amend(3000).await?;
    /// hold.settle(2410).await
    /// # }
    /// ```
    pub async fn amend(&mut self, cost: u64) -> Result<()> {
        self.amend_each(&self.holding.for_each_own_cost(cost)).await
    }

    /// As [`amend`](Self::amend), with a cost for each key.
    pub async fn amend_each(&mut self, costs: &[u64]) -> Result<()> {
        let costs = self.holding.with_chains(costs)?;
        if self.holding.leases.len() > 1 {
            return Err(Options::amend_across_slots());
        }
        // The server may have forgotten the id, and would then make a hold that nothing renews.
        if self.is_lost() {
            return Err(Error::HoldLost { reason: Reason::Expired, settled: false });
        }
        let charges = self.holding.keys.iter().zip(&self.limits).zip(costs);
        let charges: Vec<_> =
            charges.map(|((key, limit), cost)| Charge { key, limit, cost }).collect();
        let Options { force, detail, hold, keep, .. } = self.options;
        let id = Some(self.id.as_bytes());
        let options = Options { amend: true, id, force, detail, hold, keep, ..Options::default() };
        let decision = self.weir.ask(&charges, &options, Instant::now()).await?;
        match decision.reason {
            _ if decision.allowed => self.decision = decision.amending(&self.decision),
            reason @ (Reason::Expired | Reason::Released | Reason::Settled) => {
                return Err(Error::HoldLost { reason, settled: false });
            }
            _ => return Err(Error::Refused(Box::new(decision))),
        }
        Ok(())
    }
}

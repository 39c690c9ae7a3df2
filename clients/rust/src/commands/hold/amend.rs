//! A hold that grows or shrinks.

use super::Hold;
use crate::commands::options::Options;
use crate::{Charge, Cost, Decision, Error, Reason, Result};
use tokio::time::Instant;

impl Hold {
    /// Makes the hold `cost` units, which may be more or fewer than it has. With several keys, the
    /// cost is [spread](Self::spread) over them.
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
        self.amend_each(&self.spread(cost)?).await
    }

    /// As [`amend`](Self::amend), with a cost for each key.
    pub async fn amend_each(&mut self, costs: &[u64]) -> Result<()> {
        let costs = self.holding.with_chains(costs)?.into_iter().map(Cost::units).enumerate();
        let costs: Vec<_> = costs.map(|(place, cost)| (place, cost.unwrap_or(0))).collect();
        let decision = self.amend_some(&costs, self.options.force).await?;
        if decision.allowed { Ok(()) } else { Err(Error::Refused(Box::new(decision))) }
    }

    /// Amends only some keys, given by their places in the call, and returns the decision on those.
    /// With `force`, their costs are held even if they don't fit.
    pub async fn amend_some(&mut self, costs: &[(usize, u64)], force: bool) -> Result<Decision> {
        self.check_amendment(costs)?;
        // The server may have forgotten the id, and would then make a hold that nothing renews.
        if self.is_lost() {
            return Err(Error::HoldLost { reason: Reason::Expired, settled: false });
        }
        let charge = |&(at, cost): &(usize, u64)| {
            Charge::new(&self.holding.keys[at], &self.limits[at]).cost(cost)
        };
        let charges: Vec<_> = costs.iter().map(charge).collect();
        let id = Some(&self.holding.id[..]);
        let leave = self.options.leave.filter(|_| !force);
        let options = Options { amend: true, id, force, leave, ..self.options };
        let decision = self.weir.ask(&charges, &options, Instant::now()).await?;
        if let Reason::Expired | Reason::Released | Reason::Settled = decision.reason {
            self.holding.is_lost.send_replace(true);
            return Err(Error::HoldLost { reason: decision.reason, settled: false });
        }
        if !decision.allowed {
            return Ok(decision);
        }
        let mut all = self.decision.parts().to_vec();
        let mut amended = Vec::new();
        for (&(at, cost), part) in costs.iter().zip(decision.parts()) {
            self.holding.asked[at] = Cost::Units(cost);
            all[at] = part.amending(&all[at]);
            amended.push(all[at].clone());
        }
        self.decision = Decision::of_all(all);
        Ok(Decision::of_all(amended))
    }

    fn check_amendment(&self, costs: &[(usize, u64)]) -> Result<()> {
        let asked = &self.holding.asked;
        let mut places = costs.iter().map(|(place, _)| *place);
        if costs.is_empty() || places.clone().any(|place| place >= asked.len()) {
            return Err(Error::Invalid("an amendment must name some keys of the hold".into()));
        }
        if places.any(|place| asked[place..].iter().take(2).any(|cost| *cost == Cost::Rest)) {
            let fault = "keys that share a cost by `rest` can't be amended; make another hold";
            return Err(Error::Invalid(fault.into()));
        }
        let has_all = |group: &Vec<usize>| costs.iter().all(|(place, _)| group.contains(place));
        match self.holding.leases.iter().any(|lease| has_all(&lease.group)) {
            true => Ok(()),
            false => Err(Options::amend_across_slots()),
        }
    }
}

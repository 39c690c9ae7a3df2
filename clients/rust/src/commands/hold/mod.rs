//! Holds that keep themselves alive, and that end when they are dropped.

mod acquire;
mod amend;
mod lease;
mod request;

pub(crate) use acquire::take_by_holding;
pub use request::HoldRequest;

use crate::commands::ids::Action;
use crate::commands::options::Options;
use crate::commands::parting;
use crate::commands::summary::chains;
use crate::{Charge, Cost, Decision, Error, Reason, Result, Weir};
use futures_util::future::join_all;
use itertools::Itertools;
use lease::Lease;
use std::sync::Mutex;
use tokio::sync::watch;

/// Units that are held. The client renews the hold while this guard lives.
///
/// Settling it charges the real cost, and releasing it gives the units back. A guard that is dropped
/// can't tell whether its work failed or its caller hung up, so it ends as an expired hold does: a
/// pool gets the units back, and under a rate or a quota they stay charged. [`run`](Self::run) can
/// tell. Once a guard has been told its [running cost](Self::set_cost), dropping it charges that.
///
/// A [chain](Charge::rest) of keys has one cost, so its further keys are left out of any list of costs.
///
/// ```
/// # use std::time::Duration;
/// # async fn call_the_model() -> u64 { 0 }
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// let hold = weir.hold("tokens:1", "90k/m").cost(4000).block(Duration::from_secs(10)).await?;
/// tokio::select! {
///     tokens = call_the_model() => hold.settle(tokens).await?,
///     () = hold.lost() => println!("stopped, since the units are no longer ours"),
/// }
/// # Ok(()) }
/// ```
#[must_use = "dropping a hold ends it"]
pub struct Hold {
    holding: Holding,
    id: String,
    decision: Decision,
    /// With the limits and the options, what an amend needs to ask again.
    weir: Weir,
    limits: Vec<String>,
    options: Options<'static>,
}

impl Hold {
    /// Its id, by which a settled hold can be [refunded](crate::Weir::refund).
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The decision that granted the hold, or its last [amend](Self::amend).
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// Whether a renewal was refused, or none got through before the deadline.
    pub fn is_lost(&self) -> bool {
        *self.holding.is_lost.borrow() || self.holding.leases.iter().any(Lease::is_overdue)
    }

    /// Waits until the hold [is lost](Self::is_lost).
    pub async fn lost(&self) {
        // This can't fail, since `self` has the sender.
        let _ = self.holding.is_lost.subscribe().wait_for(|is_lost| *is_lost).await;
    }

    /// What it would settle at now, for each key: its running cost, or else what it holds.
    pub fn costs(&self) -> Vec<u64> {
        let running = self.holding.running_costs.lock().unwrap().clone();
        running.map_or_else(
            || self.held_costs(),
            |costs| costs.into_iter().filter_map(Cost::units).collect(),
        )
    }

    fn held_costs(&self) -> Vec<u64> {
        let whole_cost = |chain: &[Decision]| chain.iter().map(|part| part.granted).sum();
        chains(self.decision.parts()).map(whole_cost).collect()
    }

    /// One cost as a cost for each key. A `concurrent` key keeps its slots. It is an error if the other
    /// keys hold different costs, as requests and tokens do, unless the cost is 0.
    pub fn spread(&self, cost: u64) -> Result<Vec<u64>> {
        let keys = self.holding.asked.iter().zip(&self.limits);
        let keys = keys.filter_map(|(asked, limit)| {
            Some((asked.units()?, Charge::new("", limit).has_word("concurrent")))
        });
        let others = keys.clone().filter(|(_, has_slots)| !has_slots);
        let has_only_slots = others.clone().next().is_none();
        if cost > 0 && !others.map(|(held, _)| held).all_equal() {
            let fault = "the keys of this hold have different costs, so give a cost for each key";
            return Err(Error::Invalid(fault.into()));
        }
        Ok(keys
            .map(|(held, has_slots)| if has_slots && !has_only_slots { held } else { cost })
            .collect())
    }

    /// Runs `work` under the hold, and ends that by what becomes of the work. Work that succeeds is
    /// [finished](Self::finish). Work that fails gets its units back, unless it has set a running cost.
    /// Work that is cancelled, or that panics, is [abandoned](Self::abandon).
    ///
    /// ```
    /// # async fn call_the_model() -> Result<u64, weir_client::Error> { Ok(0) }
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let hold = weir.hold("tokens:1", "90k/m").cost(4000).await?;
    /// hold.run(async |hold| hold.set_cost(call_the_model().await?)).await
    /// # }
    /// ```
    pub async fn run<T, E: From<Error>>(
        mut self,
        work: impl AsyncFnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let held = Holding::granted_by(&self.decision);
        self.holding.end_with(if self.is_order() {
            Action::Release
        } else {
            Action::Settle(&held)
        });
        let result = work(&self).await;
        if result.is_ok() {
            self.finish().await?;
        } else if let Err(error) = self.fail().await {
            // The work's own error matters more.
            parting::warn(&error);
        }
        result
    }

    /// Ends the hold of work that has failed: at its running cost if it was told one, and otherwise by
    /// giving the units back.
    pub async fn fail(mut self) -> Result<()> {
        match self.holding.take_running_costs() {
            Some(costs) => self.holding.settle(&costs).await,
            None => self.holding.release().await,
        }
    }

    /// Ends the hold of work that was cancelled. The work stays charged, so that hanging up beats no
    /// limit. But an order, which has stock among its keys, ends as [failed work](Self::fail) does.
    pub async fn abandon(self) -> Result<()> {
        if self.is_order() { self.fail().await } else { self.finish().await }
    }

    fn is_order(&self) -> bool {
        !self.holding.stock.is_empty()
    }

    /// Tells the hold what the work has cost so far, to be [spread](Self::spread) over its keys. It
    /// sends nothing. If the guard is then dropped or [finished](Self::finish), the hold settles at that cost.
    ///
    /// ```
    /// # async fn example(hold: weir_client::Hold, chunks: Vec<u64>) -> weir_client::Result<()> {
    /// let mut tokens = 0;
    /// for chunk in chunks {
    ///     tokens += chunk;
    ///     hold.set_cost(tokens)?;
    /// }
    /// hold.finish().await
    /// # }
    /// ```
    pub fn set_cost(&self, cost: u64) -> Result<()> {
        self.set_cost_each(&self.spread(cost)?)
    }

    /// As [`set_cost`](Self::set_cost), with a cost for each key.
    pub fn set_cost_each(&self, costs: &[u64]) -> Result<()> {
        let costs = self.holding.with_chains(costs)?;
        *self.holding.running_costs.lock().unwrap() = Some(costs);
        Ok(())
    }

    /// Ends the hold at its running cost if it was told one, or else at the cost that it was taken at.
    pub async fn finish(mut self) -> Result<()> {
        let running = self.holding.take_running_costs();
        let costs = running.unwrap_or_else(|| Holding::granted_by(&self.decision));
        self.settle_at(&costs).await
    }

    /// Ends the hold at its real cost, which is [spread](Self::spread) over its keys.
    ///
    /// It is [`Error::HoldLost`] if the hold had ended already. After
    /// [`Error::Unavailable`], the client goes on trying in the background for the hold's `ttl`.
    pub async fn settle(self, actual: u64) -> Result<()> {
        let actuals = self.spread(actual)?;
        self.settle_each(&actuals).await
    }

    /// As [`settle`](Self::settle), with a real cost for each key.
    pub async fn settle_each(self, actuals: &[u64]) -> Result<()> {
        let actuals = self.holding.with_chains(actuals)?;
        self.settle_at(&actuals).await
    }

    async fn settle_at(mut self, actuals: &[Cost]) -> Result<()> {
        let was_lost = self.is_lost();
        self.holding.settle(actuals).await?;
        if was_lost {
            Err(Error::HoldLost { reason: Reason::Expired, settled: true })
        } else {
            Ok(())
        }
    }

    /// Gives all the units back, whatever the running cost, and waits until the server has them.
    pub async fn release(mut self) -> Result<()> {
        self.holding.release().await
    }
}

impl std::fmt::Debug for Hold {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Hold").field("id", &self.id).finish_non_exhaustive()
    }
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Who made an id. A caller that made one may repeat the call after an error, and would find a
/// released id refused for good. So an error releases only the client's own.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Client,
    Caller,
}

/// One id's holds on all its keys.
struct Holding {
    keys: Vec<Vec<u8>>,
    /// What each key was last asked for, which tells where the chains are.
    asked: Vec<Cost>,
    /// The positions of the keys that are stock.
    stock: Vec<usize>,
    id: Vec<u8>,
    owner: Owner,
    /// One for each group of keys that a single command can serve.
    leases: Vec<Lease>,
    is_lost: watch::Sender<bool>,
    /// What a drop settles at, in place of a release.
    running_costs: Mutex<Option<Vec<Cost>>>,
}

impl Drop for Holding {
    fn drop(&mut self) {
        if let Some(costs) = self.take_running_costs() {
            self.end_with(Action::Settle(&costs));
        }
    }
}

impl Holding {
    fn new(charges: &[Charge], id: &[u8], owner: Owner) -> Self {
        let keys = charges.iter().map(|charge| charge.key.to_vec()).collect();
        Self {
            keys,
            asked: charges.iter().map(|charge| charge.cost).collect(),
            stock: (0..charges.len()).filter(|&at| charges[at].is_on_stock()).collect(),
            id: id.to_vec(),
            owner,
            leases: Vec::new(),
            is_lost: watch::Sender::new(false),
            running_costs: Mutex::default(),
        }
    }

    /// A cost for every key, given one for each key that doesn't pay the rest.
    fn with_chains(&self, own_costs: &[u64]) -> Result<Vec<Cost>> {
        let mut costs = self.asked.clone();
        let own: Vec<_> = costs.iter_mut().filter(|cost| **cost != Cost::Rest).collect();
        let needed = own.len();
        let given = own_costs.len();
        if needed != given {
            let what = if needed == self.keys.len() { "keys" } else { "keys and chains" };
            let fault = format!("{needed} {what} need as many real costs, and {given} were given");
            return Err(Error::Invalid(fault));
        }
        own.into_iter().zip(own_costs).for_each(|(cost, units)| *cost = Cost::Units(*units));
        Ok(costs)
    }

    /// Each key's own share of a grant.
    fn granted_by(decision: &Decision) -> Vec<Cost> {
        decision.parts().iter().map(|part| Cost::Units(part.granted)).collect()
    }

    fn take_running_costs(&mut self) -> Option<Vec<Cost>> {
        self.running_costs.get_mut().unwrap().take()
    }

    /// Sets what ends each lease: when it is told to end, or on drop.
    fn end_with(&mut self, action: Action) {
        let keys: Vec<_> = self.keys.iter().map(Vec::as_slice).collect();
        for lease in &mut self.leases {
            lease.end_with(Some(action.call(&keys, &lease.group, &self.id)));
        }
    }

    /// A lease that is refused or fails leaves the later ones to be released.
    async fn settle(&mut self, actuals: &[Cost]) -> Result<()> {
        // From here on the work is done, so a cancellation or an outage must not release.
        self.take_running_costs();
        self.end_with(Action::Settle(actuals));
        // Only stock refuses a late settle, so it goes first, while nothing else is charged yet.
        let has_stock = |lease: &Lease| lease.group.iter().any(|at| self.stock.contains(at));
        self.leases.sort_by_key(|lease| (!has_stock(lease), lease.renewed_at()));
        let slots = self.leases.len();
        while let Some(lease) = self.leases.first_mut() {
            let error = match lease.end().await {
                Ok(outcome) if outcome.allowed => {
                    self.leases.remove(0);
                    continue;
                }
                Ok(outcome) => {
                    Error::HoldLost { reason: outcome.reason, settled: self.leases.len() < slots }
                }
                Err(error) if error.may_have_charged() => return Err(error),
                Err(mistake) => mistake,
            };
            if let Err(error) = self.release().await {
                parting::warn(&error);
            }
            return Err(error);
        }
        Ok(())
    }

    /// A hold that has ended already needs no release, so the outcome doesn't matter.
    async fn release(&mut self) -> Result<()> {
        self.take_running_costs();
        self.end_with(Action::Release);
        let mut leases = std::mem::take(&mut self.leases);
        join_all(leases.iter_mut().map(Lease::end))
            .await
            .into_iter()
            .try_for_each(|ended| ended.map(drop))
    }
}

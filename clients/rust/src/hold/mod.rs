//! Holds that keep themselves alive, and that are given back when they are dropped.

mod lease;
mod slots;

use crate::commands::ids::Action;
use crate::commands::take::Options;
use crate::outage::Purpose;
use crate::{Charge, Decision, Error, Pending, Reason, Result, Weir};
use lease::Lease;
use std::sync::Mutex;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::Instant;

impl Weir {
    /// Holds one unit of `key`, or more with [`cost`](HoldRequest::cost), until the [`Hold`] is
    /// settled or dropped. A refusal is [`Error::Refused`]. [`Hold`] has an example.
    pub fn hold<'a>(
        &'a self,
        key: &'a (impl AsRef<[u8]> + ?Sized),
        limit: &'a str,
    ) -> HoldRequest<'a> {
        self.hold_all(&[Charge::new(key, limit)])
    }

    /// Holds units of every key or of none, as [`take_all`](Self::take_all) takes them.
    ///
    /// ```
    /// # use weir_client::{Charge, Weir};
    /// # async fn example(weir: Weir) -> weir_client::Result<()> {
    /// let charges = [Charge::new("gpus", "concurrent 8"), Charge::new("tokens", "90k/m").cost(4000)];
    /// let hold = weir.hold_all(&charges).await?;
    /// hold.settle_each(&[1, 3127]).await?;
    /// # Ok(()) }
    /// ```
    pub fn hold_all<'a>(&'a self, charges: &[Charge<'a>]) -> HoldRequest<'a> {
        let options = Options { hold: Some(Duration::from_secs(60)), ..Options::default() };
        HoldRequest {
            weir: self,
            charges: charges.to_vec(),
            options,
            id: None,
            purpose: Purpose::Hold,
        }
    }
}

/// A hold that is asked for when it is awaited. [`Hold`] has an example.
#[derive(Debug)]
#[must_use = "a hold is not asked for until it is awaited"]
pub struct HoldRequest<'a> {
    weir: &'a Weir,
    charges: Vec<Charge<'a>>,
    options: Options<'a>,
    id: Option<&'a str>,
    purpose: Purpose,
}

impl<'a> HoldRequest<'a> {
    /// The units to hold on each key.
    pub fn cost(mut self, cost: u64) -> Self {
        for charge in &mut self.charges {
            charge.cost = cost;
        }
        self
    }

    /// How long the hold outlives a process that dies. The default is a minute.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { options: Options { hold: Some(ttl), ..self.options }, ..self }
    }

    /// Waits in line for up to `time`, as [`Take::block`](crate::Take::block) does.
    pub fn block(self, time: Duration) -> Self {
        Self { options: Options { block: Some(time), ..self.options }, ..self }
    }

    /// How long the server remembers the id once the hold has ended.
    pub fn keep(self, time: Duration) -> Self {
        Self { options: Options { keep: Some(time), ..self.options }, ..self }
    }

    /// Fills in the decision's `source` and `rules`.
    pub fn detail(self) -> Self {
        Self { options: Options { detail: true, ..self.options }, ..self }
    }

    /// Your own id in place of one that the client makes, so that the call can be repeated after an
    /// error. As with [`Take::id`](crate::Take::id), the party being limited must not choose it.
    pub fn id(self, id: &'a str) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Accepts fewer units than the cost, if there is at least one. For a single key.
    pub fn partial(self) -> Self {
        Self { options: Options { partial: true, ..self.options }, ..self }
    }

    /// Holds the cost even if it doesn't fit.
    pub fn force(self) -> Self {
        Self { options: Options { force: true, ..self.options }, ..self }
    }

    /// Books a turn that is at most `wait` away, as [`Take::book`](crate::Take::book) does.
    pub fn book(self, wait: Duration) -> Self {
        Self { options: Options { max_wait: Some(wait), ..self.options }, ..self }
    }

    /// Lets `on_error` decide in an outage as it does for a take. Such a grant holds nothing.
    #[cfg(feature = "tower")]
    pub(crate) fn may_fail_open(self) -> Self {
        Self { purpose: Purpose::Take, ..self }
    }

    async fn acquire(self) -> Result<Hold> {
        let Self { weir, charges, options, id, purpose } = self;
        let (id, owner) = match id {
            Some(id) => (id.to_owned(), Owner::Caller),
            None => (new_id(), Owner::Client),
        };
        let options = Options { id: Some(id.as_bytes()), ..options };
        let mut holding = Holding::new(&charges, id.as_bytes(), owner);
        let result = holding.acquire(weir, &charges, &options, purpose, Instant::now()).await;
        let decision = weir.cover(result, &charges, purpose)?;
        if !decision.allowed {
            return Err(Error::Refused(Box::new(decision)));
        }
        // Whoever made the id, the guard gives the units back.
        holding.end_with(Action::Release);
        Ok(Hold { holding, id, decision })
    }
}

impl<'a> IntoFuture for HoldRequest<'a> {
    type Output = Result<Hold>;
    type IntoFuture = Pending<'a, Hold>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.acquire())
    }
}

/// Units that are held. The client renews the hold while this guard lives.
///
/// Settling it charges the real cost. Dropping it releases the units in the background, so an early
/// return, a panic or a cancelled task gives them back. Once it has been told its
/// [running cost](Self::set_cost), dropping it charges that.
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
#[must_use = "dropping a hold releases it"]
pub struct Hold {
    holding: Holding,
    id: String,
    decision: Decision,
}

impl Hold {
    /// Its id, by which a settled hold can be [refunded](Weir::refund).
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The decision that granted the hold.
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

    /// Tells the hold what the work has cost so far, which is the same on each key. It sends
    /// nothing. If the guard is then dropped or [finished](Self::finish), the hold settles at that cost.
    ///
    /// ```
    /// # async fn example(hold: weir_client::Hold, chunks: Vec<u64>) -> weir_client::Result<()> {
    /// let mut tokens = 0;
    /// for chunk in chunks {
    ///     tokens += chunk;
    ///     hold.set_cost(tokens);
    /// }
    /// hold.finish().await
    /// # }
    /// ```
    pub fn set_cost(&self, cost: u64) {
        *self.holding.running_costs.lock().unwrap() = Some(vec![cost; self.holding.keys.len()]);
    }

    /// As [`set_cost`](Self::set_cost), with a cost for each key.
    pub fn set_cost_each(&self, costs: &[u64]) -> Result<()> {
        Action::Settle(costs).check(self.holding.keys.len())?;
        *self.holding.running_costs.lock().unwrap() = Some(costs.to_vec());
        Ok(())
    }

    /// Ends the hold at its running cost if it was told one, or else at the cost that it was taken at.
    pub async fn finish(mut self) -> Result<()> {
        let held = || self.decision.parts().iter().map(|part| part.granted).collect();
        let costs = self.holding.take_running_costs().unwrap_or_else(held);
        self.settle_each(&costs).await
    }

    /// Ends the hold at its real cost, which is the same on each key.
    ///
    /// It is [`Error::HoldLost`] if the hold had ended already. After
    /// [`Error::Unavailable`], the client goes on trying in the background for the hold's `ttl`.
    pub async fn settle(self, actual: u64) -> Result<()> {
        let actuals = vec![actual; self.holding.keys.len()];
        self.settle_each(&actuals).await
    }

    /// As [`settle`](Self::settle), with a real cost for each key.
    pub async fn settle_each(mut self, actuals: &[u64]) -> Result<()> {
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
    id: Vec<u8>,
    owner: Owner,
    /// One for each group of keys that a single command can serve.
    leases: Vec<Lease>,
    is_lost: watch::Sender<bool>,
    /// What a drop settles at, in place of a release.
    running_costs: Mutex<Option<Vec<u64>>>,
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
            id: id.to_vec(),
            owner,
            leases: Vec::new(),
            is_lost: watch::Sender::new(false),
            running_costs: Mutex::default(),
        }
    }

    fn take_running_costs(&mut self) -> Option<Vec<u64>> {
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
    async fn settle(&mut self, actuals: &[u64]) -> Result<()> {
        let action = Action::Settle(actuals);
        action.check(self.keys.len())?;
        // From here on the work is done, so a cancellation or an outage must not release.
        self.take_running_costs();
        self.end_with(action);
        while let Some(lease) = self.leases.first_mut() {
            let error = match lease.end().await {
                Ok(outcome) if outcome.allowed => {
                    self.leases.remove(0);
                    continue;
                }
                Ok(outcome) => Error::HoldLost { reason: outcome.reason, settled: false },
                Err(error) if error.may_have_charged() || error.is_passing() => return Err(error),
                Err(mistake) => mistake,
            };
            self.end_with(Action::Release);
            return Err(error);
        }
        Ok(())
    }

    /// A hold that has ended already needs no release, so the outcome doesn't matter.
    async fn release(&mut self) -> Result<()> {
        self.take_running_costs();
        self.end_with(Action::Release);
        while let Some(mut lease) = self.leases.pop() {
            let _ = lease.end().await?;
        }
        Ok(())
    }
}

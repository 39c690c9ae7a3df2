//! Fetches batches from the server, and gives back what is left of them.
//!
//! A batch is a take with an id, and `CL.REFUND` lowers its cost to what was spent. A hold would
//! not do: when a process died, `total` and `stock` would get back units that it had spent.

use super::demand::Demand;
use super::units::{MOST_UNITS, Units, after};
use crate::commands::hold::new_id;
use crate::commands::ids::Action;
use crate::commands::options::{Options, Purpose};
use crate::commands::parting::PartingCall;
use crate::{Charge, Cost, Decision, Error, Reason, Result, Weir};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

/// How long a refund is tried through an outage. The id is kept for that long after the batch.
const REFUND_PATIENCE: Duration = Duration::from_secs(2);

pub struct Supply {
    pub units: Units,
    weir: Weir,
    key: Vec<u8>,
    limit: String,
    max_age: Duration,

    /// The units that callers are waiting for.
    wanted: AtomicU64,
    /// Until when batches stay small, by the clock of [`Units`], and the rate of the window that ran dry.
    scarcity: std::sync::Mutex<Option<(u64, f64)>>,
    /// Whoever holds the lock may fetch, and end a batch.
    last_batch: Mutex<Option<Batch>>,
    /// Tells the waiting callers that a fetch has ended, and its outage if it met one.
    fetched: watch::Sender<Option<Error>>,
}

struct Batch {
    /// When it was asked for, by the clock of [`Units`].
    asked: u64,
    /// The units granted, less those that have gone back.
    charged: u64,
    round_trip: Duration,
    /// What the server had left after the grant.
    remaining: Option<u64>,
    /// What to refund it by, until it has ended.
    id: Option<String>,
    /// The task that ends the batch when it is too old. It stops when the set is dropped.
    timer: JoinSet<()>,
}

/// The refusal that the server would give next, if `grant` has spent a rule. Without it, a fast
/// caller would ask again as soon as its batch is spent, and get a few units for each round trip.
/// The wait counts from the question, so `round_trip` is added, or a short one would be over already.
fn refusal_after(grant: &Decision, round_trip: Duration) -> Option<Decision> {
    let spent = grant.rules().iter().filter(|rule| rule.is_enforced() && rule.remaining == Some(0));
    let longest =
        spent.map(|rule| rule.next_after).max_by_key(|wait| wait.unwrap_or(Duration::MAX))?;
    let retry_after = longest.map(|wait| wait + round_trip);
    Some(Decision { allowed: false, reason: Reason::Limited, retry_after, ..grant.clone() })
}

/// The caller that fetches gets the details, so it is the one for whom a quota is `crossed`.
fn with_detail() -> Options<'static> {
    Options { detail: true, ..Options::default() }
}

/// Counts a caller's cost as wanted, until the caller is served or cancelled.
struct Waiting<'a>(&'a AtomicU64, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

/// Ends the batch that was asked for at `asked`: when it is too old, or when its runtime shuts down.
struct Expiry {
    supply: Arc<Supply>,
    asked: u64,
}

impl Expiry {
    async fn wait(self) {
        sleep(self.supply.max_age.saturating_sub(self.supply.units.since(self.asked))).await;
        self.end(&mut *self.supply.last_batch.lock().await);
    }

    fn end(&self, last: &mut Option<Batch>) {
        if let Some(batch) = last.as_mut().filter(|batch| batch.asked == self.asked) {
            // Dropping the refund sends it.
            drop(self.supply.end(batch));
        }
    }
}

impl Drop for Expiry {
    fn drop(&mut self) {
        // Whoever has the lock ends the batch before it fetches another.
        if let Ok(mut last) = self.supply.last_batch.try_lock() {
            self.end(&mut last);
        }
    }
}

impl Supply {
    pub fn new(weir: Weir, key: Vec<u8>, limit: String, max_age: Duration) -> Self {
        let (wanted, scarcity, last_batch, fetched) = Default::default();
        Self {
            units: Units::new(),
            weir,
            key,
            limit,
            max_age,
            wanted,
            scarcity,
            last_batch,
            fetched,
        }
    }

    fn charge(&self, cost: u64) -> [Charge<'_>; 1] {
        [Charge::new(&self.key, &self.limit).cost(cost)]
    }

    fn refund(&self, id: &str, spent: u64) -> PartingCall {
        let call = Action::Refund(&[Cost::Units(spent)]).call(&[&self.key], &[0], id.as_bytes());
        PartingCall::new(&self.weir, Some(call), REFUND_PATIENCE)
    }

    /// Decides on a take that the batch could not serve. Callers take turns, so one fetch serves all.
    pub async fn fetch(self: &Arc<Self>, cost: u64) -> Result<Decision> {
        let started = Instant::now();
        let came = self.units.now();
        let waiting = Waiting(&self.wanted, cost.min(MOST_UNITS));
        self.wanted.fetch_add(waiting.1, Relaxed);
        let mut turn = pin!(self.last_batch.lock());
        let mut fetched = self.fetched.subscribe();
        let result = loop {
            let batch = tokio::select! {
                biased;
                _ = fetched.changed() => None,
                batch = &mut turn => Some(batch),
            };
            if let Some(decision) = self.units.decide_for(cost, came, self.units.now()) {
                return Ok(decision);
            }
            if let Some(mut batch) = batch {
                let result = self.replace_batch(&mut batch, cost, started).await;
                let outage = result.as_ref().err().filter(|error| error.is_passing());
                self.fetched.send_replace(outage.cloned());
                break result;
            }
            if let Some(outage) = fetched.borrow().clone() {
                break Err(outage);
            }
        };
        self.weir.cover(result, &self.charge(cost), &with_detail(), Purpose::Take)
    }

    async fn replace_batch(
        self: &Arc<Self>,
        last: &mut Option<Batch>,
        cost: u64,
        started: Instant,
    ) -> Result<Decision> {
        let mut size = self.wanted.load(Relaxed);
        if let Some(batch) = last {
            // The leftovers may be what the server needs to grant this cost.
            if let Some(mut refund) = self.end(batch) {
                refund.send_since(started).await?;
            }
            let Batch { charged: spent, round_trip, remaining, .. } = *batch;
            let in_time = self.units.since(batch.asked);
            let scarcity =
                self.scarcity.lock().unwrap().filter(|(until, _)| self.units.now() < *until);
            let scarce_rate = scarcity.map(|(_, rate)| rate);
            let demand = Demand { spent, in_time, round_trip, remaining, scarce_rate };
            size = size.max(demand.next_batch(self.max_age));
        }
        let size = size.min(MOST_UNITS);
        if size > cost
            && let Some(decision) = self.take_batch(last, size, cost, started).await?
        {
            return Ok(decision);
        }
        // Nothing can be left of a take of just the cost, so it needs no id.
        let asked = self.units.now();
        let decision = self.weir.ask(&self.charge(cost), &with_detail(), started).await?;
        self.note_scarcity(&decision);
        self.units.note(cost, &decision, asked);
        if decision.allowed {
            *last = Some(self.batch(&decision, asked));
        }
        Ok(decision)
    }

    /// A window that has run dry is scarce until it has refilled, and has then lasted a whole period.
    fn note_scarcity(&self, reply: &Decision) {
        for rule in
            reply.rules().iter().filter(|rule| rule.remaining == Some(0) && rule.is_enforced())
        {
            let is_window = rule.clause().is_some_and(|clause| !clause.rule.is_gcra());
            if let (true, Some(limit), Some(period)) = (is_window, rule.limit, rule.period) {
                let until = after(self.units.now(), rule.reset_after.unwrap_or_default() + period);
                *self.scarcity.lock().unwrap() = Some((until, limit as f64 / period.as_secs_f64()));
            }
        }
    }

    /// The record of a grant that has just come.
    fn batch(&self, grant: &Decision, asked: u64) -> Batch {
        Batch {
            asked,
            charged: grant.granted,
            round_trip: self.units.since(asked),
            // A rule on trial refuses nobody, so it needs no sharing.
            remaining: grant.remaining.filter(|_| grant.reason != Reason::Shadow),
            id: None,
            timer: JoinSet::new(),
        }
    }

    /// Asks for up to `size` units, and serves `cost` from them. `None` means that there were too
    /// few, and that only a take of `cost` can tell how long to wait for it.
    async fn take_batch(
        self: &Arc<Self>,
        last: &mut Option<Batch>,
        size: u64,
        cost: u64,
        started: Instant,
    ) -> Result<Option<Decision>> {
        let id = new_id();
        let mut refund = self.refund(&id, 0);
        let keep = self.max_age.saturating_add(self.weir.timeout * 2 + REFUND_PATIENCE);
        let options = Options {
            partial: true,
            detail: true,
            id: Some(id.as_bytes()),
            keep: Some(keep),
            ..Options::default()
        };
        // The age counts from the question, since the server charged at some time after it.
        let asked = self.units.now();
        let result = self.weir.ask(&self.charge(size), &options, started).await;
        if !result.as_ref().map_or_else(Error::may_have_charged, |decision| decision.allowed) {
            refund.set(None);
        }
        let grant = result?;
        self.note_scarcity(&grant);
        if !grant.allowed {
            self.units.note(1, &grant, asked);
            return Ok((cost == 1).then_some(grant));
        }
        let Some(spare) = grant.granted.checked_sub(cost) else {
            refund.send_since(started).await?;
            return Ok(None);
        };
        // From here on units are spent, and the end of the batch refunds the rest.
        refund.set(None);
        self.units.note(1, &grant, asked);
        self.units.fill(spare, asked, self.max_age);
        if let Some(refusal) = refusal_after(&grant, self.units.since(asked)) {
            self.units.note(1, &refusal, asked);
        }
        let mut timer = JoinSet::new();
        timer.spawn(Expiry { supply: self.clone(), asked }.wait());
        *last = Some(Batch { id: Some(id), timer, ..self.batch(&grant, asked) });
        let remaining = grant.remaining.map(|remaining| remaining + spare);
        let reason = if grant.reason == Reason::Shadow { Reason::Shadow } else { Reason::Ok };
        Ok(Some(Decision { reason, granted: cost, remaining, ..grant }))
    }

    /// Stops the spending of a batch. If units are left, it returns the call that refunds them.
    fn end(&self, batch: &mut Batch) -> Option<PartingCall> {
        batch.timer.abort_all();
        let id = batch.id.take()?;
        let left = self.units.drain();
        batch.charged -= left;
        (left > 0).then(|| self.refund(&id, batch.charged))
    }

    pub async fn close(&self) -> Result<()> {
        let refund = self.last_batch.lock().await.as_mut().and_then(|batch| self.end(batch));
        if let Some(mut refund) = refund {
            refund.send_since(Instant::now()).await?;
        }
        Ok(())
    }
}

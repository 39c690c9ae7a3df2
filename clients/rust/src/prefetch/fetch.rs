//! Fetches batches from the server, and gives back what is left of them.
//!
//! A batch is a take with an id, and `CL.REFUND` lowers its cost to what was spent. A hold would
//! not do: when a process died, `total` and `stock` would get back units that it had spent.

use super::demand::next_batch;
use super::units::{MOST_UNITS, Units};
use crate::commands::ids::Action;
use crate::commands::take::Options;
use crate::hold::new_id;
use crate::outage::Purpose;
use crate::parting::PartingCall;
use crate::{Charge, Decision, Error, Reason, Result, Weir};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::Mutex;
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
    /// Whoever holds the lock may fetch, and end a batch.
    last_batch: Mutex<Option<Batch>>,
}

struct Batch {
    /// When it was asked for, by the clock of [`Units`].
    asked: u64,
    /// The units granted, less those that have gone back.
    charged: u64,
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

/// Counts a caller's cost as wanted, until the caller is served or cancelled.
struct Waiting<'a>(&'a AtomicU64, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

impl Supply {
    pub fn new(weir: Weir, key: Vec<u8>, limit: String, max_age: Duration) -> Self {
        let (wanted, last_batch) = Default::default();
        Self { units: Units::new(), weir, key, limit, max_age, wanted, last_batch }
    }

    fn charge(&self, cost: u64) -> [Charge<'_>; 1] {
        [Charge { key: &self.key, limit: &self.limit, cost }]
    }

    fn refund(&self, id: &str, spent: u64) -> PartingCall {
        let call = Action::Refund(&[spent]).call(&[&self.key], &[0], id.as_bytes());
        PartingCall::new(&self.weir, Some(call), REFUND_PATIENCE)
    }

    /// Decides on a take that the batch could not serve. Callers take turns, so one fetch serves all.
    pub async fn fetch(self: &Arc<Self>, cost: u64) -> Result<Decision> {
        let (started, timeout) = (Instant::now(), self.weir.transport.timeout);
        let waiting = Waiting(&self.wanted, cost.min(MOST_UNITS));
        self.wanted.fetch_add(waiting.1, Relaxed);
        let result = match self
            .weir
            .transport
            .finish_by(started + timeout, pin!(self.last_batch.lock()))
            .await
        {
            Some(mut batch) => match self.units.decide(cost) {
                Some(decision) => return Ok(decision),
                None => self.replace_batch(&mut batch, cost, started).await,
            },
            None => Err(Error::Unavailable(format!("no batch came within {timeout:?}"))),
        };
        let decision = self.weir.cover(result, &self.charge(cost), Purpose::Take)?;
        // A take from the batch has no detail, so this one has none either.
        Ok(Decision { source: None, lists: None, ..decision })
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
            size = size.max(next_batch(batch.charged, self.units.since(batch.asked), self.max_age));
        }
        let size = size.min(MOST_UNITS);
        if size > cost
            && let Some(decision) = self.take_batch(last, size, cost, started).await?
        {
            return Ok(decision);
        }
        // Nothing can be left of a take of just the cost, so it needs no id.
        let asked = self.units.now();
        let decision = self.weir.ask(&self.charge(cost), &Options::default(), started).await?;
        self.units.note(cost, &decision, asked);
        if decision.allowed {
            *last = Some(Batch { asked, charged: cost, id: None, timer: JoinSet::new() });
        }
        Ok(decision)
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
        let keep = self.max_age.saturating_add(self.weir.transport.timeout * 2 + REFUND_PATIENCE);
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
        timer.spawn(self.clone().end_when_old(asked));
        *last = Some(Batch { asked, charged: grant.granted, id: Some(id), timer });
        let remaining = grant.remaining.map(|remaining| remaining + spare);
        let reason = if grant.reason == Reason::Shadow { Reason::Shadow } else { Reason::Ok };
        Ok(Some(Decision { reason, granted: cost, remaining, ..grant }))
    }

    /// Stops the spending of a batch. If units are left, it returns the call that refunds them.
    fn end(&self, batch: &mut Batch) -> Option<PartingCall> {
        batch.timer.abort_all();
        let (id, left) = (batch.id.take()?, self.units.drain());
        batch.charged -= left;
        (left > 0).then(|| self.refund(&id, batch.charged))
    }

    async fn end_when_old(self: Arc<Self>, asked: u64) {
        sleep(self.max_age.saturating_sub(self.units.since(asked))).await;
        if let Some(batch) =
            self.last_batch.lock().await.as_mut().filter(|batch| batch.asked == asked)
        {
            // Dropping the refund sends it.
            drop(self.end(batch));
        }
    }

    pub async fn close(&self) -> Result<()> {
        let refund = self.last_batch.lock().await.as_mut().and_then(|batch| self.end(batch));
        if let Some(mut refund) = refund {
            refund.send_since(Instant::now()).await?;
        }
        Ok(())
    }
}

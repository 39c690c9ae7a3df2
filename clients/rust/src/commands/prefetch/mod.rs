//! Takes that seldom leave the process, from units that the server has charged already.

mod demand;
mod fetch;
mod units;

use crate::{Decision, Pending, Result, Weir};
use fetch::Supply;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

impl Weir {
    /// Prefetches units of one hot key, each to be spent within 100 ms. [`Prefetch`] has an example.
    pub fn prefetch(&self, key: impl AsRef<[u8]>, limit: impl Into<String>) -> Prefetch {
        self.prefetch_with_max_age(key, limit, Duration::from_millis(100))
    }

    /// As [`prefetch`](Self::prefetch), with each unit spent at most `max_age` after it was charged.
    /// It should be well above the time of a round trip.
    ///
    /// ```
    /// # fn example(weir: weir_client::Weir) {
    /// let site = weir.prefetch_with_max_age("site", "100000/s", std::time::Duration::from_millis(20));
    /// # }
    /// ```
    pub fn prefetch_with_max_age(
        &self,
        key: impl AsRef<[u8]>,
        limit: impl Into<String>,
        max_age: Duration,
    ) -> Prefetch {
        Prefetch(Arc::new(Supply::new(self.clone(), key.as_ref().to_vec(), limit.into(), max_age)))
    }
}

/// One key's units, fetched in batches. Make one and clone it: clones share the batch.
///
/// Units are charged on the server before they are spent, so all processes together never get more
/// than the limit. Batches follow demand, starting at one, and unspent units go back. A refusal is
/// remembered until its wait is over, for a second at most.
///
/// ```
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// let site = weir.prefetch("site", "100000/s");
/// if site.take().await?.allowed && site.take_cost(20).await?.allowed {
///     println!("go ahead");
/// }
/// site.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Prefetch(Arc<Supply>);

impl Prefetch {
    /// Takes one unit. While the batch has one, this neither waits nor allocates.
    ///
    /// The decision's figures are the server's when it granted the batch, with the units that the
    /// batch still has counted as remaining.
    #[inline]
    pub fn take(&self) -> impl Future<Output = Result<Decision>> + Send {
        self.take_cost(1)
    }

    /// Takes `cost` units, or none. A remembered refusal of a lower cost stands for this one too,
    /// with the wait of that cost.
    #[inline]
    pub fn take_cost(&self, cost: u64) -> impl Future<Output = Result<Decision>> + Send {
        Spend { supply: &self.0, cost, fetch: None }
    }

    /// As [`take_cost`](Self::take_cost), if that would not have to ask the server.
    #[inline]
    pub fn try_take(&self, cost: u64) -> Option<Decision> {
        self.0.units.decide(cost)
    }

    /// Gives back the unspent units now. Otherwise they go back when they are too old to spend, or
    /// when the runtime shuts down.
    pub async fn close(&self) -> Result<()> {
        let closing: Pending<()> = Box::pin(self.0.close());
        closing.await
    }
}

/// The compiler doesn't inline an `async fn` here, and [`Units::decide`](units::Units::decide) says
/// what that would cost.
struct Spend<'a> {
    supply: &'a Arc<Supply>,
    cost: u64,
    fetch: Option<Pending<'a, Box<Decision>>>,
}

impl Future for Spend<'_> {
    type Output = Result<Decision>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        if self.fetch.is_none()
            && let Some(decision) = self.supply.units.decide(self.cost)
        {
            return Poll::Ready(Ok(decision));
        }
        self.poll_fetch(context).map_ok(|decision| *decision)
    }
}

impl Spend<'_> {
    /// Returning a box keeps the decision of the fast path in registers.
    #[cold]
    fn poll_fetch(&mut self, context: &mut Context) -> Poll<Result<Box<Decision>>> {
        let supply = self.supply;
        let cost = self.cost;
        let fetch = async move { supply.fetch(cost).await.map(Box::new) };
        self.fetch.get_or_insert_with(|| Box::pin(fetch)).as_mut().poll(context)
    }
}

impl std::fmt::Debug for Prefetch {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Prefetch").finish_non_exhaustive()
    }
}

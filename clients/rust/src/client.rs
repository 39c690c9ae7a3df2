//! The handle that every call starts from.

use crate::commands::options::{Options, Purpose};
use crate::outage::Outages;
use crate::outage::refusals::Refusals;
use crate::store::Store;
use crate::wire::call::Call;
use crate::{Builder, Charge, Decision, Pending, Result};
use redis::{FromRedisValue, Value};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::Instant;

/// A client of one deployment: a lone server, a cluster, or a group that Sentinel watches.
///
/// Make one and clone it. Clones share connections, and concurrent calls share writes to them.
///
/// ```
/// # async fn example() -> weir_client::Result<()> {
/// let weir = weir_client::Weir::from_url("redis://localhost")?;
/// let decision = weir.take("user:1", "100/m").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Weir {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) timeout: Duration,
    pub(crate) outages: Arc<Outages>,
    pub(crate) refusals: Option<Arc<Refusals>>,
    /// How many calls that were sent by a drop have yet to have their first try.
    pub(crate) errands: watch::Sender<usize>,
    /// Each call that may wait in line has a receiver.
    pub(crate) callers_in_line: watch::Sender<()>,
    replicas: u32,
}

impl Weir {
    /// A client with the default settings. In a cluster, `url` is that of any node.
    pub fn from_url(url: impl Into<String>) -> Result<Self> {
        Self::builder(url).build()
    }

    /// Starts from `url`, to give further settings. [`Builder`] has an example.
    pub fn builder(url: impl Into<String>) -> Builder {
        Builder::new(url.into())
    }

    pub(crate) fn new(
        store: Arc<dyn Store>,
        timeout: Duration,
        outages: Outages,
        refusals: Option<Refusals>,
    ) -> Self {
        Self {
            store,
            timeout,
            outages: Arc::new(outages),
            refusals: refusals.map(Arc::new),
            errands: watch::Sender::default(),
            callers_in_line: watch::Sender::default(),
            replicas: 0,
        }
    }

    /// A clone whose writes return only once `count` replicas have them, so that a failover can't
    /// lose them. If that takes longer than the timeout, the result is
    /// [`Error::NotReplicated`](crate::Error::NotReplicated). An outage is always an error here, since
    /// no replica has a decision that the client made up.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let sales = weir.wait_for_replicas(1);
    /// let sold = sales.take("seats", "stock").id("order-17").await?.allowed;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn wait_for_replicas(&self, count: u32) -> Self {
        Self { replicas: count, ..self.clone() }
    }

    /// Waits until the server has been told of each [`Hold`](crate::Hold) that has been dropped, or
    /// has failed to answer once. A runtime that shuts down does that by itself, but
    /// `std::process::exit` doesn't.
    pub async fn flush(&self) {
        // This can't fail, since `self` has the sender.
        let _ = self.errands.subscribe().wait_for(|count| *count == 0).await;
    }

    /// False for `memory://`, and for a client [without the module](Builder::without_module).
    pub fn uses_module(&self) -> bool {
        self.store.uses_module()
    }

    /// How many keys this process has dropped before their time, for lack of room: those of
    /// `memory://`, and those that it limits by itself while a server is away or full.
    pub fn dropped_keys(&self) -> u64 {
        self.store.dropped_keys() + self.outages.dropped_keys()
    }

    pub(crate) fn send_since<'a>(&'a self, call: &'a Call, started: Instant) -> Pending<'a, Value> {
        self.store.send(call, self.replicas, started)
    }

    pub(crate) fn send<'a>(&'a self, call: &'a Call) -> Pending<'a, Value> {
        self.send_since(call, Instant::now())
    }

    /// Lets `on_error` decide if the server has not.
    pub(crate) fn cover(
        &self,
        result: Result<Decision>,
        charges: &[Charge],
        options: &Options,
        purpose: Purpose,
    ) -> Result<Decision> {
        if self.replicas > 0 {
            result
        } else {
            self.outages.cover(result, charges, options, purpose)
        }
    }

    /// For a reply of one plain value.
    pub(crate) async fn query<T: FromRedisValue>(&self, call: Call) -> Result<T> {
        Ok(T::from_redis_value(self.send(&call).await?)?)
    }
}

impl std::fmt::Debug for Weir {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Weir").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

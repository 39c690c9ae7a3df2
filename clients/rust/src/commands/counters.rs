//! `CL.INCR`, `CL.DECR` and `CL.MINCR`.

use crate::wire::call::{Call, Effect, millis};
use crate::wire::reply::Elements;
use crate::{Error, Pending, Reason, Result, Weir};
use redis::{FromRedisValue, ToRedisArgs, Value};
use std::fmt::Display;
use std::marker::PhantomData;
use std::time::Duration;

/// A counter after a step. Its numbers are `i64`, or decimal text for a big counter.
///
/// ```
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// let count = weir.incr("downloads", 1).bound(3).await?;
/// println!("allowed: {}, so far: {}", count.allowed, count.value);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use = "a step may be refused: look at `allowed`"]
#[non_exhaustive]
pub struct Count<N = i64> {
    /// Whether the step fits.
    pub allowed: bool,
    /// The counter's value.
    pub value: N,
    /// How far it moved.
    pub applied: N,
    /// The key's time to live, if it has one.
    pub ttl: Option<Duration>,
    /// Why.
    pub reason: Reason,
}

impl<N: FromRedisValue> Count<N> {
    fn read(reply: Value) -> Result<Self> {
        let mut reply = Elements::of(reply)?;
        Ok(Self {
            allowed: reply.allowed()?,
            value: reply.read()?,
            applied: reply.read()?,
            ttl: reply.duration()?,
            reason: reply.read()?,
        })
    }
}

/// A step of a counter that is sent when it is awaited. It gives a [`Count`].
///
/// ```
/// # use std::time::Duration;
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// let credit = weir.decr("credit", 30).init(100).ttl(Duration::from_secs(60)).await?;
/// let wei = weir.incr_big("wei", "25000000000000000000").await?;
/// # Ok(()) }
/// ```
#[must_use = "a step does nothing until it is awaited"]
pub struct Step<'a, N = i64> {
    weir: &'a Weir,
    call: Call,
    /// `MAX` or `MIN`.
    bound: &'static str,
    number: PhantomData<fn() -> N>,
}

impl Weir {
    /// Adds `n` to a counter. [`Count`] has an example.
    pub fn incr(&self, key: impl AsRef<[u8]>, n: u64) -> Step<'_> {
        self.step(("CL.INCR", "MAX"), key.as_ref(), n)
    }

    /// Subtracts `n` from a counter, which by default doesn't go below 0. [`Step`] has an example.
    pub fn decr(&self, key: impl AsRef<[u8]>, n: u64) -> Step<'_> {
        self.step(("CL.DECR", "MIN"), key.as_ref(), n)
    }

    /// As [`incr`](Self::incr), for numbers of up to 4,000 digits.
    pub fn incr_big(&self, key: impl AsRef<[u8]>, n: impl Display) -> Step<'_, String> {
        self.step(("CL.INCR", "MAX"), key.as_ref(), (n.to_string(), "BIG"))
    }

    /// As [`decr`](Self::decr), for numbers of up to 4,000 digits.
    pub fn decr_big(&self, key: impl AsRef<[u8]>, n: impl Display) -> Step<'_, String> {
        self.step(("CL.DECR", "MIN"), key.as_ref(), (n.to_string(), "BIG"))
    }

    fn step<N>(
        &self,
        (name, bound): (&str, &'static str),
        key: &[u8],
        n: impl ToRedisArgs,
    ) -> Step<'_, N> {
        let call = Call::on_key(name, key, Effect::Once).arg(n);
        Step { weir: self, call, bound, number: PhantomData }
    }

    /// Applies every step or none, which it does if every [`Count`] is `allowed`.
    ///
    /// A step is a key, a signed delta, and the ceiling or floor for it. `must_exist` refuses a
    /// missing key, and `ttl` is for keys that have none. In a cluster the keys must share a slot.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let steps = [("{1}:credit", -80, Some(0)), ("{1}:savings", 80, None)];
    /// let is_moved = weir.incr_all(&steps, false, None).await?.iter().all(|count| count.allowed);
    /// # Ok(()) }
    /// ```
    pub async fn incr_all(
        &self,
        steps: &[(impl AsRef<[u8]>, i64, Option<i64>)],
        must_exist: bool,
        ttl: Option<Duration>,
    ) -> Result<Vec<Count>> {
        if steps.is_empty() {
            return Err(Error::Invalid("a call needs at least one key".into()));
        }
        let mut call =
            Call::on_keys("CL.MINCR", steps.iter().map(|step| step.0.as_ref()), Effect::Once);
        for (_, delta, bound) in steps {
            call = call.arg(delta).arg(bound).flag("none", bound.is_none());
        }
        let call = call.flag("XX", must_exist).option("PX", ttl.map(millis));
        let mut reply = Elements::of(self.send(&call).await?)?;
        reply.allowed()?;
        reply.list(Count::read)
    }
}

impl<N: ToRedisArgs> Step<'_, N> {
    fn with(self, words: impl ToRedisArgs) -> Self {
        Self { call: self.call.arg(words), ..self }
    }

    /// Refuses a step that would pass `bound`: the ceiling going up, or the floor going down.
    pub fn bound(self, bound: impl Into<N>) -> Self {
        let keyword = self.bound;
        self.with((keyword, bound.into()))
    }

    /// Moves as far as the bound lets.
    pub fn saturate(self) -> Self {
        self.with("SATURATE")
    }

    /// Where a missing key starts.
    pub fn init(self, value: impl Into<N>) -> Self {
        self.with(("INIT", value.into()))
    }

    /// Refuses a missing key.
    pub fn must_exist(self) -> Self {
        self.with("XX")
    }

    /// Refuses unless the counter has this value.
    pub fn if_equal(self, value: impl Into<N>) -> Self {
        self.with(("IFEQ", value.into()))
    }

    /// Gives the key this time to live, if it has none.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.with(("PX", millis(ttl)))
    }
}

impl<'a, N: FromRedisValue + 'a> IntoFuture for Step<'a, N> {
    type Output = Result<Count<N>>;
    type IntoFuture = Pending<'a, Count<N>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { Count::read(self.weir.send(&self.call).await?) })
    }
}

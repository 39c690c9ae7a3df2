//! `CL.TAKE`, `CL.PEEK` and their forms for several keys.

use super::options::Options;
use crate::wire::call::{Call, Effect};
use crate::{Charge, Cost, Decision, Error, Pending, Result, Weir};
use futures_util::future::try_join_all;
use std::time::Duration;
use tokio::time::Instant;

impl Weir {
    /// Takes one unit from `key` under `limit`, or more with [`cost`](Take::cost).
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let decision = weir.take("upload:1", "1000/h").cost(25).await?;
    /// # Ok(()) }
    /// ```
    pub fn take<'a>(&'a self, key: &'a (impl AsRef<[u8]> + ?Sized), limit: &'a str) -> Take<'a> {
        self.take_all(&[Charge::new(key, limit)])
    }

    /// Takes from every key or from none.
    ///
    /// In a cluster, that is one atomic call if the keys share a slot. Otherwise the client looks at
    /// all slots at once, and takes from them only if none would refuse.
    ///
    /// ```
    /// # use weir_client::{Charge, Weir};
    /// # async fn example(weir: Weir) -> weir_client::Result<()> {
    /// let charges = [Charge::new("user:1", "100/m"), Charge::new("site", "5000/s")];
    /// let decision = weir.take_all(&charges).await?;
    /// # Ok(()) }
    /// ```
    pub fn take_all<'a>(&'a self, charges: &[Charge<'a>]) -> Take<'a> {
        Take { weir: self, charges: charges.to_vec(), options: Options::default() }
    }

    /// Gives the verdict on a take, and charges nothing.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let left = weir.peek("user:1", "100/m").await?.remaining;
    /// # Ok(()) }
    /// ```
    pub fn peek<'a>(&'a self, key: &'a (impl AsRef<[u8]> + ?Sized), limit: &'a str) -> Peek<'a> {
        self.peek_all(&[Charge::new(key, limit)])
    }

    /// Gives the verdict on [`take_all`](Self::take_all), and charges nothing.
    pub fn peek_all<'a>(&'a self, charges: &[Charge<'a>]) -> Peek<'a> {
        Peek(Take {
            options: Options { is_peek: true, ..Options::default() },
            ..self.take_all(charges)
        })
    }

    /// Returns up to `units` of what `key` has in use, for a caller that has no id to refund. The
    /// decision has the key's rules as they stand afterwards, and in `granted` the units that went back.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let returned = weir.give_back("upload:1", "1000/h", 25).await?.granted;
    /// # Ok(()) }
    /// ```
    pub async fn give_back(
        &self,
        key: impl AsRef<[u8]>,
        limit: &str,
        units: u64,
    ) -> Result<Decision> {
        let call = Call::on_key("CL.GIVEBACK", key.as_ref(), Effect::Once);
        let reply = self.send(&call.arg((limit, units, "PACKED"))).await?;
        let options = Options { detail: true, ..Options::default() };
        let mut decision = options.read(&reply, &[Charge::new(&key, limit)])?;
        decision.lists_mut().charged = 0;
        Ok(decision)
    }

    /// One command, for charges that one server can decide together.
    pub(crate) async fn ask(
        &self,
        charges: &[Charge<'_>],
        options: &Options<'_>,
        started: Instant,
    ) -> Result<Decision> {
        let options =
            &Options { detail: options.detail || self.outages.need_rules_of(charges), ..*options };
        let mut call = options.call(charges)?;
        if options.may_be_forgotten_within(self.timeout * 2) {
            call.effect = Effect::Once;
        }
        let _in_line = call.block.is_some().then(|| self.callers_in_line.subscribe());
        if call.block.is_some() && self.is_repeat_behind_others(charges, options).await {
            call.block = None;
        }
        match self.send_since(&call, started).await {
            Err(full @ Error::Full(_)) if !options.is_peek => {
                Box::pin(self.ask_full_server(charges, options, started)).await?.ok_or(full)
            }
            result => options.read(&result?, charges),
        }
    }

    /// A server answers a repeat at once. In this process's queue it would wait for its own units.
    async fn is_repeat_behind_others(&self, charges: &[Charge<'_>], options: &Options<'_>) -> bool {
        let are_others_in_line = self.callers_in_line.receiver_count() > 1;
        match options.id {
            Some(id) if options.may_be_a_repeat && !options.amend && are_others_in_line => {
                matches!(Box::pin(self.id_status(charges[0].key, id)).await, Ok(Some(_)))
            }
            _ => false,
        }
    }

    /// A full server can't store the take, but still knows the rules in force and any reason to
    /// refuse. This returns that refusal, if there is one.
    async fn ask_full_server(
        &self,
        charges: &[Charge<'_>],
        options: &Options<'_>,
        started: Instant,
    ) -> Result<Option<Decision>> {
        let peek = Options { detail: true, ..options.as_peek() };
        let verdict = peek.read(&self.send_since(&peek.call(charges)?, started).await?, charges)?;
        self.outages.learn(charges, &verdict);
        let may_still_fit = options.force
            || options.max_wait.is_some()
            || options.partial && verdict.remaining != Some(0);
        Ok((!verdict.allowed && !may_still_fit).then_some(verdict))
    }
}

/// A take that is sent when it is awaited. It gives a [`Decision`].
///
/// ```
/// # use std::time::Duration;
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// let some = weir.take("mail", "1000/h").cost(50).partial().await?.granted;
/// let turn = weir.take("crawl", "2/s").block(Duration::from_secs(30)).await?;
/// let cart = weir.take("seats", "stock").id("cart-1").hold(Duration::from_secs(600)).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a take does nothing until it is awaited"]
pub struct Take<'a> {
    weir: &'a Weir,
    charges: Vec<Charge<'a>>,
    options: Options<'a>,
}

impl<'a> Take<'a> {
    /// The units to take from each key, or from each chain of keys.
    pub fn cost(mut self, cost: u64) -> Self {
        Charge::set_costs(&mut self.charges, cost);
        self
    }

    /// Accepts fewer units than the cost, if there is at least one. For a single key.
    pub fn partial(mut self) -> Self {
        self.options.partial = true;
        self
    }

    /// Charges the cost even if it doesn't fit.
    pub fn force(mut self) -> Self {
        self.options.force = true;
        self
    }

    /// Books a turn that is at most `wait` away: sleep for `retry_after`, then go. For a single key.
    pub fn book(mut self, wait: Duration) -> Self {
        self.options.max_wait = Some(wait);
        self
    }

    /// Waits in line for up to `time`, on top of the timeout. It holds up no other call. With the
    /// module, a few callers for one key wait on the server. All others wait in the process, in
    /// order. Zero doesn't wait.
    pub fn block(mut self, time: Duration) -> Self {
        self.options.block = Some(time);
        self
    }

    /// Makes the take safe to repeat, and lets the client resend it. Whoever repeats an id is let
    /// through for free, so the party being limited must not choose it.
    pub fn id(mut self, id: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.options.id = Some(id.as_ref());
        self.options.may_be_a_repeat = true;
        self
    }

    /// Makes the take provisional for `ttl`, to be ended by its [`id`](Self::id), perhaps by another
    /// process. Within one task, [`Weir::hold`] does the work.
    pub fn hold(mut self, ttl: Duration) -> Self {
        self.options.hold = Some(ttl);
        self
    }

    /// With [`id`](Self::id) and [`hold`](Self::hold): if the id is held already, its cost becomes
    /// this call's, on every key or none. A key that is given no cost keeps what it holds. A refusal
    /// leaves the hold as it was. In a cluster the keys must share a slot.
    pub fn amend(mut self) -> Self {
        self.options.amend = true;
        self
    }

    /// How long the server remembers the [`id`](Self::id).
    pub fn keep(mut self, time: Duration) -> Self {
        self.options.keep = Some(time);
        self
    }

    /// Fills in the decision's `source` and `rules`.
    pub fn detail(mut self) -> Self {
        self.options.detail = true;
        self
    }

    pub(super) fn options_mut(&mut self) -> &mut Options<'a> {
        &mut self.options
    }

    /// Gives each key of an amendment that has no cost the one that it holds.
    async fn keep_held_costs(&mut self, id: &[u8]) -> Result<()> {
        let weir = self.weir;
        let lookups =
            self.charges.iter_mut().filter(|charge| !charge.has_cost).map(async |charge| {
                let held = weir.id_status(charge.key, id).await?;
                *charge = charge.cost(held.map_or(1, |held| held.units));
                Ok(())
            });
        try_join_all(Vec::from_iter(lookups)).await.map(drop)
    }

    async fn decide(mut self) -> Result<Decision> {
        if let Some(id) = self.options.id.filter(|_| self.options.amend) {
            let lookups: Pending<()> = Box::pin(self.keep_held_costs(id));
            lookups.await?;
        }
        let Self { weir, charges, options } = &self;
        let started = Instant::now();
        let refusals = weir.refusals.as_ref().filter(|_| options.are_plain());
        let call = (charges, options.detail, options.leave);
        if let Some(refusal) = refusals.and_then(|refusals| refusals.recall(call)) {
            return Ok(refusal);
        }
        let result = match charges[..] {
            [] => return Err(Error::Invalid("a call needs at least one key".into())),
            [Charge { cost: Cost::Units(_), .. }] => weir.ask(charges, options, started).await,
            _ => Box::pin(weir.ask_each_slot(charges, options, started)).await,
        };
        let decision = weir.cover(result, charges, options, options.purpose())?;
        if let Some(refusals) = refusals {
            refusals.remember(call, &decision, started);
        }
        Ok(decision)
    }
}

impl<'a> IntoFuture for Take<'a> {
    type Output = Result<Decision>;
    type IntoFuture = Pending<'a, Decision>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.decide())
    }
}

/// A peek that is sent when it is awaited. It gives a [`Decision`].
///
/// ```
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// let would_fit = weir.peek("upload:1", "1000/h").cost(25).await?.allowed;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a peek does nothing until it is awaited"]
pub struct Peek<'a>(Take<'a>);

impl<'a> Peek<'a> {
    pub(super) fn options_mut(&mut self) -> &mut Options<'a> {
        &mut self.0.options
    }

    /// The units to ask about, on each key.
    pub fn cost(self, cost: u64) -> Self {
        Self(self.0.cost(cost))
    }

    /// Fills in the decision's `source` and `rules`.
    pub fn detail(self) -> Self {
        Self(self.0.detail())
    }
}

impl<'a> IntoFuture for Peek<'a> {
    type Output = Result<Decision>;
    type IntoFuture = Pending<'a, Decision>;

    fn into_future(self) -> Self::IntoFuture {
        self.0.into_future()
    }
}

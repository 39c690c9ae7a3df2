//! Asking for a hold.

use super::{Hold, Holding, Owner, new_id};
use crate::commands::ids::Action;
use crate::commands::options::{Options, Purpose};
use crate::commands::slots::Split;
use crate::{Charge, Error, Pending, Result, Weir};
use std::time::Duration;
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
    /// Without the id, which may not be made yet.
    options: Options<'a>,
    id: Option<&'a [u8]>,
    purpose: Purpose,
}

impl<'a> HoldRequest<'a> {
    /// The units to hold on each key, or on each chain of keys.
    pub fn cost(mut self, cost: u64) -> Self {
        Charge::set_costs(&mut self.charges, cost);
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
    pub fn id(self, id: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { id: Some(id.as_ref()), ..self }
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
    pub(crate) fn may_fail_open(self) -> Self {
        Self { purpose: Purpose::Request, ..self }
    }

    pub(crate) fn options_mut(&mut self) -> &mut Options<'a> {
        &mut self.options
    }

    async fn acquire(self) -> Result<Hold> {
        let Self { weir, charges, options, id, purpose } = self;
        let (id, owner) = match id {
            Some(id) => (id.to_vec(), Owner::Caller),
            None => (new_id().into(), Owner::Client),
        };
        let Options { force, detail, hold, keep, leave, .. } = options;
        let kept_options = Options { force, detail, hold, keep, leave, ..Options::default() };
        let options = Options { id: Some(&id), may_be_a_repeat: owner == Owner::Caller, ..options };
        let mut holding = Holding::new(&charges, &id, owner);
        let result = match Split::new(weir, &charges, &options, purpose, Instant::now()).await {
            Ok(split) => Box::pin(holding.acquire(split, &options)).await,
            Err(error) => Err(error),
        };
        let decision = weir.cover(result, &charges, &options, purpose)?;
        if !decision.allowed {
            return Err(Error::Refused(Box::new(decision)));
        }
        // Whoever made the id, dropping the guard ends the hold.
        holding.end_with(Action::Renew(Duration::from_millis(1)));
        let id = String::from_utf8_lossy(&id).into();
        let limits = charges.iter().map(|charge| charge.limit.to_owned()).collect();
        Ok(Hold { holding, id, decision, weir: weir.clone(), limits, options: kept_options })
    }
}

impl<'a> IntoFuture for HoldRequest<'a> {
    type Output = Result<Hold>;
    type IntoFuture = Pending<'a, Hold>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.acquire())
    }
}

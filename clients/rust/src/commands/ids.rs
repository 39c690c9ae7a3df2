//! `CL.SETTLE`, `CL.RELEASE`, `CL.RENEW`, `CL.REFUND` and `CL.HOLDS`.

use crate::wire::call::{Call, Effect, millis};
use crate::wire::reply::{self, Elements, words};
use crate::{Cost, Error, Info, Reason, Result, Weir};
use futures_util::future::{join_all, try_join_all};
use itertools::Itertools;
use redis::Value;
use std::time::Duration;
use tokio::time::Instant;

/// Whether an id could be settled, released, renewed or refunded.
///
/// ```
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// let outcome = weir.settle(&["seats"], "cart-1", &[2]).await?;
/// if !outcome.allowed {
///     println!("the cart is {}", outcome.reason);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use = "the call may have been refused: look at `allowed`"]
#[non_exhaustive]
pub struct Outcome {
    /// Whether it was done, now or before.
    pub allowed: bool,
    /// Why.
    pub reason: Reason,
    /// Whether it was refused in one slot of a cluster after it had taken effect in another.
    /// [`Weir::id_status`] then tells for each key.
    pub is_partial: bool,
}

/// What a key remembers about an id. [`Weir::holds`] has an example.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IdStatus {
    /// The id.
    pub id: Vec<u8>,
    /// What became of it.
    pub status: Status,
    /// Its units.
    pub units: u64,
    /// The time until the hold's deadline, or else until the id is forgotten.
    pub time_left: Option<Duration>,
}

words! {
    /// What became of an id. [`Weir::id_status`] has an example.
    Status {
        /// Its hold is running.
        Held = "held",
        /// It is charged for good.
        Settled = "settled",
        /// It was given back.
        Released = "released",
        /// Its hold ran out.
        Expired = "expired",
    }
}

/// Some of a key's live holds. [`Weir::holds`] has an example.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HoldPage {
    /// The holds, the earliest deadline first.
    pub holds: Vec<IdStatus>,
    /// The cursor for the next page, unless this is the last.
    pub next: Option<Vec<u8>>,
}

/// The commands that act on an id, with what follows the id.
#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    /// The real cost on each key, or one for them all.
    Settle(&'a [Cost]),
    Refund(&'a [Cost]),
    Release,
    Renew(Duration),
}

impl Action<'_> {
    /// The command for those of `keys` whose positions are in `group`.
    pub fn call(self, keys: &[&[u8]], group: &[usize], id: &[u8]) -> Call {
        let of_group = |actuals: &[Cost]| match actuals {
            [Cost::Units(0)] => vec![Cost::Units(0); group.len()],
            [for_all] => vec![*for_all],
            _ => group.iter().map(|&at| actuals[at]).collect(),
        };
        let (name, costs, ttl): (_, Vec<Cost>, _) = match self {
            Self::Settle(actuals) => ("CL.SETTLE", of_group(actuals), None),
            Self::Refund(actuals) => ("CL.REFUND", of_group(actuals), None),
            Self::Release => ("CL.RELEASE", Vec::new(), None),
            Self::Renew(ttl) => ("CL.RENEW", Vec::new(), Some(millis(ttl))),
        };
        Call::on_keys(name, group.iter().map(|&at| keys[at]), Effect::Repeatable)
            .arg(id)
            .arg(costs)
            .arg(ttl)
    }

    fn check(self, keys: usize) -> Result<()> {
        match self {
            Self::Settle(actuals) | Self::Refund(actuals)
                if ![1, keys].contains(&actuals.len()) =>
            {
                Err(Error::Invalid(format!(
                    "{keys} keys need as many real costs, and {} were given",
                    actuals.len()
                )))
            }
            _ => Ok(()),
        }
    }
}

/// In a cluster, each of these sends one command for each slot among its keys.
impl Weir {
    /// Ends the hold `id` at its real cost on each key. One cost is enough if the keys are one chain,
    /// whose whole cost it then is, or if they all held the same. [`Outcome`] has an example.
    pub async fn settle(
        &self,
        keys: &[impl AsRef<[u8]>],
        id: impl AsRef<[u8]>,
        actuals: &[u64],
    ) -> Result<Outcome> {
        self.settle_with(keys, id, &Cost::each(actuals)).await
    }

    /// As [`settle`](Self::settle), for a hold with a [chain](crate::Charge::rest). A lower cost goes
    /// back to the last key first. A higher one goes down the chain, and is forced on the last key.
    ///
    /// ```
    /// # use weir_client::{Cost, Weir};
    /// # async fn example(weir: Weir) -> weir_client::Result<()> {
    /// let outcome = weir.settle_with(&["plan", "wallet"], "job-1", &[Cost::Units(25), Cost::Rest]).await?;
    /// # Ok(()) }
    /// ```
    pub async fn settle_with(
        &self,
        keys: &[impl AsRef<[u8]>],
        id: impl AsRef<[u8]>,
        actuals: &[Cost],
    ) -> Result<Outcome> {
        self.act(&as_bytes(keys), id.as_ref(), Action::Settle(actuals)).await
    }

    /// Gives back the hold `id`.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let was_held = weir.release(&["seats"], "cart-1").await?.allowed;
    /// # Ok(()) }
    /// ```
    pub async fn release(
        &self,
        keys: &[impl AsRef<[u8]>],
        id: impl AsRef<[u8]>,
    ) -> Result<Outcome> {
        self.act(&as_bytes(keys), id.as_ref(), Action::Release).await
    }

    /// Moves the deadline of the hold `id` to `ttl` from now.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let outcome = weir.renew(&["seats"], "cart-1", std::time::Duration::from_secs(600)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn renew(
        &self,
        keys: &[impl AsRef<[u8]>],
        id: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<Outcome> {
        self.act(&as_bytes(keys), id.as_ref(), Action::Renew(ttl)).await
    }

    /// Lowers the real cost of the settled `id` on each key, so 0 refunds all of it.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let outcome = weir.refund(&["seats"], "cart-1", &[0]).await?;
    /// # Ok(()) }
    /// ```
    pub async fn refund(
        &self,
        keys: &[impl AsRef<[u8]>],
        id: impl AsRef<[u8]>,
        actuals: &[u64],
    ) -> Result<Outcome> {
        self.refund_with(keys, id, &Cost::each(actuals)).await
    }

    /// As [`refund`](Self::refund), with costs as for [`settle_with`](Self::settle_with).
    pub async fn refund_with(
        &self,
        keys: &[impl AsRef<[u8]>],
        id: impl AsRef<[u8]>,
        actuals: &[Cost],
    ) -> Result<Outcome> {
        self.act(&as_bytes(keys), id.as_ref(), Action::Refund(actuals)).await
    }

    /// A release goes on after a refusal, as the command does. The others stop there.
    pub(crate) async fn act(
        &self,
        keys: &[&[u8]],
        id: &[u8],
        action: Action<'_>,
    ) -> Result<Outcome> {
        action.check(keys.len())?;
        let mut outcomes = Vec::new();
        let started = Instant::now();
        let groups = self.store.groups(keys, started).await?;
        match action {
            Action::Settle([for_all]) | Action::Refund([for_all]) if keys.len() > 1 => {
                if groups.len() > 1 && *for_all != Cost::Units(0) {
                    Box::pin(self.ensure_all_held_the_same(keys, id, *for_all)).await?;
                }
            }
            Action::Settle(actuals) | Action::Refund(actuals) => {
                Cost::check_chains(actuals, &groups)?
            }
            Action::Release | Action::Renew(_) => {}
        }
        let has_one_slot = groups.len() == 1;
        let stages = match action {
            Action::Settle(_) | Action::Refund(_) if groups.len() > 1 => {
                Box::pin(self.doubtful_slots_first(keys, id, action, groups)).await?
            }
            _ => vec![groups],
        };
        for stage in stages {
            let calls: Vec<_> = stage.iter().map(|group| action.call(keys, group, id)).collect();
            for reply in join_all(calls.iter().map(|call| self.send_since(call, started))).await {
                let reply =
                    if has_one_slot { reply } else { reply.map_err(Error::among_other_commands) };
                outcomes.push(Outcome::read(reply?)?);
            }
            let refusal = outcomes.iter().find(|outcome| !outcome.allowed);
            if let Some(refusal) = refusal.filter(|_| !matches!(action, Action::Release)) {
                let is_partial = outcomes.iter().any(|outcome| outcome.allowed);
                return Ok(Outcome { is_partial, ..*refusal });
            }
        }
        Ok(*outcomes.iter().find(|outcome| outcome.reason == Reason::Ok).unwrap_or(&outcomes[0]))
    }

    /// The server of one slot can't tell. A key that stands at `actual` already is part of a repeat.
    async fn ensure_all_held_the_same(
        &self,
        keys: &[&[u8]],
        id: &[u8],
        actual: Cost,
    ) -> Result<()> {
        let statuses = try_join_all(keys.iter().map(|key| self.id_status(key, id))).await?;
        let is_repeat = |known: &IdStatus| {
            known.status == Status::Settled && Cost::Units(known.units) == actual
        };
        let mut costs = statuses
            .into_iter()
            .flatten()
            .filter(|known| !is_repeat(known))
            .map(|known| known.units);
        let fault = "the keys didn't all hold the same; give an actual cost for each key";
        if costs.all_equal() { Ok(()) } else { Err(Error::Invalid(fault.into())) }
    }

    /// Looks at the id in every slot. Those that may refuse then go one by one, the likeliest first,
    /// and all others together after them. So a refusal mostly comes before anything is changed.
    async fn doubtful_slots_first(
        &self,
        keys: &[&[u8]],
        id: &[u8],
        action: Action<'_>,
        groups: Vec<Vec<usize>>,
    ) -> Result<Vec<Vec<Vec<usize>>>> {
        let doubts = try_join_all(keys.iter().map(|key| self.doubt_about(key, id, action))).await?;
        let doubt_of = |group: &Vec<usize>| group.iter().map(|&at| doubts[at]).max();
        let (sure, mut doubtful): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|group| doubt_of(group) == Some(Doubt::None));
        doubtful.sort_by_key(|group| std::cmp::Reverse(doubt_of(group)));
        Ok(doubtful.into_iter().map(|group| vec![group]).chain([sure]).collect())
    }

    async fn doubt_about(&self, key: &[u8], id: &[u8], action: Action<'_>) -> Result<Doubt> {
        let Some(IdStatus { status, time_left, .. }) = self.id_status(key, id).await? else {
            return Ok(Doubt::WillRefuse);
        };
        Ok(match (status, action) {
            (Status::Settled, _) => Doubt::None,
            (Status::Held, Action::Settle(_))
                if time_left.is_none_or(|left| left > self.timeout) =>
            {
                Doubt::None
            }
            (Status::Held, Action::Settle(_)) => Doubt::AboutToExpire,
            // Only stock refuses a late settle.
            (Status::Expired, Action::Settle(_)) => match self.info(key).await? {
                Some(Info::Limit(limit)) if limit.kind == "stock" => Doubt::WillRefuse,
                _ => Doubt::None,
            },
            _ => Doubt::WillRefuse,
        })
    }

    /// What `key` remembers about `id`.
    ///
    /// ```
    /// # use weir_client::{Status, Weir};
    /// # async fn example(weir: Weir) -> weir_client::Result<()> {
    /// let record = weir.id_status("seats", "cart-1").await?;
    /// let is_paid = record.is_some_and(|record| record.status == Status::Settled);
    /// # Ok(()) }
    /// ```
    pub async fn id_status(
        &self,
        key: impl AsRef<[u8]>,
        id: impl AsRef<[u8]>,
    ) -> Result<Option<IdStatus>> {
        let call = Call::on_key("CL.HOLDS", key.as_ref(), Effect::Read).arg("ID").arg(id.as_ref());
        reply::optional(self.send(&call).await?, IdStatus::read)
    }

    /// Up to `count` of the live holds on `key`, from the start or after a cursor.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let page = weir.holds("seats", None, 100).await?;
    /// let units: u64 = page.holds.iter().map(|hold| hold.units).sum();
    /// if let Some(cursor) = page.next {
    ///     let more = weir.holds("seats", Some(&cursor), 100).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn holds(
        &self,
        key: impl AsRef<[u8]>,
        after: Option<&[u8]>,
        count: u32,
    ) -> Result<HoldPage> {
        let call = Call::on_key("CL.HOLDS", key.as_ref(), Effect::Read).option("AFTER", after);
        let mut reply = Elements::of(self.send(&call.arg("COUNT").arg(count)).await?)?;
        let cursor: Vec<u8> = reply.read()?;
        Ok(HoldPage {
            holds: reply.list(IdStatus::read)?,
            next: (cursor != b"0").then_some(cursor),
        })
    }
}

/// Whether a key will refuse a settle or a refund.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    None,
    AboutToExpire,
    WillRefuse,
}

fn as_bytes(keys: &[impl AsRef<[u8]>]) -> Vec<&[u8]> {
    keys.iter().map(AsRef::as_ref).collect()
}

impl Outcome {
    pub(crate) fn read(reply: Value) -> Result<Self> {
        let mut reply = Elements::of(reply)?;
        Ok(Self { allowed: reply.allowed()?, reason: reply.read()?, is_partial: false })
    }
}

impl IdStatus {
    fn read(reply: Value) -> Result<Self> {
        let mut reply = Elements::of(reply)?;
        Ok(Self {
            id: reply.read()?,
            status: reply.read()?,
            units: reply.read()?,
            time_left: reply.duration()?,
        })
    }
}

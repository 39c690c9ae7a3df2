//! `CL.SUSPEND`, `CL.RESUME`, `CL.OVERRIDE`, `CL.CREDIT`, `CL.RESET` and `CL.SHARE`.

use crate::wire::call::{Call, Effect, millis};
use crate::wire::reply::{self, Elements};
use crate::{Error, Reason, Result, Weir};
use std::time::Duration;

const POLICIES: &[u8] = b"weir:policies";

/// A key's capacity after a credit. [`Weir::credit`] has an example.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Credit {
    /// Whether the credit was given or taken back.
    pub allowed: bool,
    /// The capacity, with the credit.
    pub limit: Option<u64>,
    /// The units left.
    pub remaining: Option<u64>,
    /// Why.
    pub reason: Reason,
}

/// What [`Weir::credit_with`] takes beside the units.
#[derive(Clone, Copy, Debug, Default)]
pub struct CreditOptions<'a> {
    /// Makes the credit safe to repeat.
    pub id: Option<&'a [u8]>,
    /// How long the id is remembered. The default is 30 days.
    pub keep: Option<Duration>,
    /// For a wallet: what is left of the credit is gone after this time.
    pub expires: Option<Duration>,
}

impl Weir {
    /// Refuses every take on `key` for `time`. It returns the time left, which is longer if an earlier
    /// suspension ends later, and `None` if that is for ever.
    ///
    /// `time` may be a decision's `retry_after`. Zero does nothing, and `None` is an error.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// weir.suspend("ip:192.0.2.1", Some(std::time::Duration::from_secs(600))).await?;
    /// assert!(weir.resume("ip:192.0.2.1").await?);
    /// # Ok(()) }
    /// ```
    pub async fn suspend(
        &self,
        key: impl AsRef<[u8]>,
        time: Option<Duration>,
    ) -> Result<Option<Duration>> {
        let fault = "a suspension needs a time; for one that never ends, use `suspend_forever`";
        let time = time.ok_or_else(|| Error::Invalid(fault.into()))?;
        if time.is_zero() {
            return Ok(Some(time));
        }
        let call = Call::on_key("CL.SUSPEND", key.as_ref(), Effect::Repeatable);
        self.query(call.arg(millis(time))).await.map(reply::duration)
    }

    /// Refuses every take on `key` until it is [resumed](Self::resume).
    pub async fn suspend_forever(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.query(Call::on_key("CL.SUSPEND", key.as_ref(), Effect::Repeatable).arg("FOREVER"))
            .await
    }

    /// Ends a suspension, and says whether there was one.
    pub async fn resume(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.query(Call::on_key("CL.RESUME", key.as_ref(), Effect::Once)).await
    }

    /// Gives `key` a limit of its own, for `time` or until it is deleted. `limit` may also be a
    /// policy's `@name`, which the key then follows, or a factor such as `x2`.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// weir.set_override("user:1", "5000/m", None).await?;
    /// assert!(weir.delete_override("user:1").await?);
    /// # Ok(()) }
    /// ```
    pub async fn set_override(
        &self,
        key: impl AsRef<[u8]>,
        limit: &str,
        time: Option<Duration>,
    ) -> Result<()> {
        let call = Call::on_key("CL.OVERRIDE", key.as_ref(), Effect::Repeatable);
        self.query(call.arg("SET").arg(limit).option("FOR", time.map(millis))).await
    }

    /// Deletes the override that would end first, and says whether there was one. Of those that last,
    /// that is the key's factor, or else its limit, or else its plan.
    pub async fn delete_override(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.query(Call::on_key("CL.OVERRIDE", key.as_ref(), Effect::Once).arg("DEL")).await
    }

    /// Adds `units` to the key's capacity under `limit`, or takes some back. An id makes it safe
    /// to repeat for 30 days.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let wallet = weir.credit("wallet:1", "wallet", 500, Some(b"payment-9")).await?;
    /// println!("{:?} to spend", wallet.remaining);
    /// # Ok(()) }
    /// ```
    pub async fn credit(
        &self,
        key: impl AsRef<[u8]>,
        limit: &str,
        units: i64,
        id: Option<&[u8]>,
    ) -> Result<Credit> {
        self.credit_with(key, limit, units, CreditOptions { id, ..CreditOptions::default() }).await
    }

    /// As [`credit`](Self::credit), with the id remembered for `keep`. That must outlast every
    /// repeat, such as a payment provider's.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let a_year = std::time::Duration::from_secs(365 * 86_400);
    /// weir.credit_with_keep("wallet:1", "wallet", 500, "payment-9", a_year).await?;
    /// # Ok(()) }
    /// ```
    pub async fn credit_with_keep(
        &self,
        key: impl AsRef<[u8]>,
        limit: &str,
        units: i64,
        id: impl AsRef<[u8]>,
        keep: Duration,
    ) -> Result<Credit> {
        let options = CreditOptions { id: Some(id.as_ref()), keep: Some(keep), expires: None };
        self.credit_with(key, limit, units, options).await
    }

    /// As [`credit`](Self::credit), with any of its options.
    ///
    /// ```
    /// # use {std::time::Duration, weir_client::CreditOptions};
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let for_a_week = CreditOptions { expires: Some(Duration::from_secs(7 * 86_400)), ..Default::default() };
    /// weir.credit_with("wallet:1", "wallet", 500, for_a_week).await?;
    /// # Ok(()) }
    /// ```
    pub async fn credit_with(
        &self,
        key: impl AsRef<[u8]>,
        limit: &str,
        units: i64,
        options: CreditOptions<'_>,
    ) -> Result<Credit> {
        let call = Call::on_key("CL.CREDIT", key.as_ref(), Effect::Once).arg((limit, units));
        let call = call.option("EXPIRES", options.expires.map(millis));
        let call = match (options.id, options.keep) {
            (Some(id), Some(keep)) => self.with_kept_id(call, id, keep),
            (id, keep) => call.id(id).option("KEEP", keep.map(millis)),
        };
        let mut reply = Elements::of(self.send(&call).await?)?;
        Ok(Credit {
            allowed: reply.allowed()?,
            limit: reply.count()?,
            remaining: reply.count()?,
            reason: reply.read()?,
        })
    }

    pub(super) fn with_kept_id(&self, call: Call, id: &[u8], keep: Duration) -> Call {
        let mut call = call.id(Some(id)).arg(("KEEP", millis(keep)));
        // A resend that came after the id was forgotten would count again.
        if keep < self.timeout * 2 {
            call.effect = Effect::Once;
        }
        call
    }

    /// Forgets the key's counts and its lock, and says whether the key exists.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// weir.reset("login:1").await?;
    /// # Ok(()) }
    /// ```
    pub async fn reset(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.query(Call::on_key("CL.RESET", key.as_ref(), Effect::Once)).await
    }

    /// Deletes the key with its controls and ids, and says whether it existed.
    pub async fn delete(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.query(Call::on_key("DEL", key.as_ref(), Effect::Once)).await
    }

    /// Sets the policy `name` on every node.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// weir.share("api", "100/m").await?;
    /// assert!(weir.unshare("api").await?);
    /// # Ok(()) }
    /// ```
    pub async fn share(&self, name: &str, limit: &str) -> Result<()> {
        self.query(sharing(Effect::Repeatable).arg(("SET", name, limit))).await
    }

    /// Deletes a shared policy, and says whether there was one.
    pub async fn unshare(&self, name: &str) -> Result<bool> {
        self.query(sharing(Effect::Once).arg(("DEL", name))).await
    }
}

fn sharing(effect: Effect) -> Call {
    let mut call = Call::on_key("CL.SHARE", POLICIES, effect);
    call.needs_database_0 = true;
    call
}

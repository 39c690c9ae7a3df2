//! `CL.THROTTLE`.

use super::decision::Lists;
use super::options::{Options, Purpose};
use crate::wire::call::{Call, Effect};
use crate::wire::reply::Elements;
use crate::{Charge, Decision, Reason, Result, Rule, Source, Weir};
use redis::Value;
use std::time::Duration;

impl Weir {
    /// redis-cell's limiter: `count` calls every `period_seconds`, and `max_burst + 1` at once. A
    /// negative `quantity` refunds. The waits are whole seconds.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let allowed = weir.throttle("user:1", 15, 30, 60, 1).await?.allowed;
    /// # Ok(()) }
    /// ```
    pub async fn throttle(
        &self,
        key: impl AsRef<[u8]>,
        max_burst: u64,
        count: u64,
        period_seconds: u64,
        quantity: i64,
    ) -> Result<Decision> {
        let key = key.as_ref();
        let cost = quantity.try_into().unwrap_or(0);
        let call = Call::on_key("CL.THROTTLE", key, Effect::Once);
        let call = call.arg((max_burst, count, period_seconds, quantity));
        let result = self.send(&call).await.and_then(|reply| read(reply, cost));
        let limit = format!("gcra {count}/{period_seconds}s burst={}", max_burst.saturating_add(1));
        if let Ok(decision) = result {
            return Ok(with_rule(decision, &limit, period_seconds));
        }
        let charges = [Charge::new(key, &limit).cost(cost)];
        self.cover(result, &charges, &Options { detail: true, ..Options::default() }, Purpose::Take)
    }
}

/// The reply has no details, but its one rule is known.
fn with_rule(mut decision: Decision, text: &str, period_seconds: u64) -> Decision {
    let rule = Rule {
        text: text.into(),
        limit: decision.limit,
        period: Some(Duration::from_secs(period_seconds)),
        remaining: decision.remaining,
        next_after: None,
        reset_after: decision.reset_after,
        reserve: 0,
    };
    let needed = decision.remaining.map_or(0, |remaining| remaining + 1);
    let charged = decision.granted;
    decision.source = Some(Source::Inline);
    *decision.lists_mut() = Lists { rules: vec![rule], needed, charged, ..Lists::default() };
    decision
}

fn read(reply: Value, cost: u64) -> Result<Decision> {
    let mut reply = Elements::of(reply)?;
    let allowed = reply.allowed()?;
    let limit = reply.count()?;
    let remaining = reply.count()?;
    let verdict = match (allowed, reply.count()?.map(Duration::from_secs)) {
        (true, _) => Decision::grant(cost),
        (false, None) => Decision::refusal(Reason::Never, None),
        (false, wait) => Decision::refusal(Reason::Limited, wait),
    };
    let reset_after = reply.count()?.map(Duration::from_secs);
    Ok(Decision { limit, remaining, reset_after, ..verdict })
}

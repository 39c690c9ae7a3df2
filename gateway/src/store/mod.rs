//! The gateway's one way to its counts. No other module makes a client or calls one.

mod connect;
mod holds;
mod marks;

pub use holds::Hold;
pub use marks::Mark;

use crate::arguments::Counting;
use crate::metrics::Metrics;
use crate::warnings::Warnings;
use futures_util::future::try_join_all;
use holds::HoldsInOutage;
use std::sync::Arc;
use std::time::Duration;
use weir_client::redis::Value;
use weir_client::{Charge, Command, Decision, Error, Result, Rule, Weir};
use weir_core::limit::{self, MAX_COUNT};

pub struct Store {
    weir: Weir,
    holds_in_outage: HoldsInOutage,
    metrics: Arc<Metrics>,
    warnings: Warnings,
}

/// What to do with a call's charges.
#[derive(Clone, Copy)]
pub enum Action {
    /// Charge all of them, or none.
    Take,
    /// Charge them even if they don't fit.
    Force,
    /// Only say whether they would fit.
    Peek,
}

impl Store {
    pub async fn open(options: Counting, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        connect::try_out(&options).await?;
        let holds_in_outage = HoldsInOutage::new(&options)?;
        let weir = connect::client(options)?;
        Ok(Self { weir, holds_in_outage, metrics, warnings: Warnings::default() })
    }

    /// `for_headers` asks for each rule's figures, which costs the server half as much again.
    pub async fn decide(
        &self,
        action: Action,
        charges: &[Charge<'_>],
        for_headers: bool,
    ) -> Result<Decision> {
        // Across the slots of a cluster the client takes under an id, which nobody will repeat.
        let take = || self.weir.take_all(charges).keep(Duration::ZERO);
        let call = match (action, for_headers) {
            (Action::Take, false) => take().into_future(),
            (Action::Take, true) => take().detail().into_future(),
            (Action::Force, false) => take().force().into_future(),
            (Action::Force, true) => take().force().detail().into_future(),
            (Action::Peek, false) => self.weir.peek_all(charges).into_future(),
            (Action::Peek, true) => self.weir.peek_all(charges).detail().into_future(),
        };
        self.observe(call.await)
    }

    /// Counts and logs a failure or an outage.
    fn observe(&self, result: Result<Decision>) -> Result<Decision> {
        let decision = result.inspect_err(|error| self.report(error))?;
        if decision.degraded {
            self.report(&Error::Unavailable("no server answers, so --on-error decides".into()));
        }
        Ok(decision)
    }

    /// Gives up to `units` back to the key's window, but never more than has been used. Weir refunds
    /// only by id, so this is a credit: it raises the window's capacity until the window ends.
    pub async fn give_back(&self, key: &str, limit: &str, units: u64) -> Result<Decision> {
        let look = [Charge::new(key, limit).cost(0)];
        let before = self.decide(Action::Peek, &look, true).await?;
        let Some((count, remaining)) = creditable(before.rules()) else { return Ok(before) };
        // With nothing left, the key may be overdrawn by any amount.
        let used = if remaining == 0 { MAX_COUNT / 2 } else { count.saturating_sub(remaining) };
        let units = units.min(used);
        if units == 0 {
            return Ok(before);
        }
        let credited = async {
            let credit = self.weir.credit(key, limit, units.cast_signed(), None).await?;
            let excess = credit.remaining.unwrap_or(0).saturating_sub(count).min(units);
            if excess > 0 {
                self.weir.credit(key, limit, -excess.cast_signed(), None).await?;
            }
            Ok(())
        };
        match credited.await.inspect_err(|error| self.report(error)) {
            // The last look gives what --on-error says.
            Ok(()) | Err(Error::Unavailable(_)) => self.decide(Action::Peek, &look, true).await,
            Err(error) => Err(error),
        }
    }

    /// A Redis client's command. In an outage that client decides what to do, and not `--on-error`.
    pub async fn run(&self, command: &Command) -> Result<Value> {
        let result = self.weir.run(command).await;
        let is_refusal =
            matches!(&result, Ok(Value::Array(reply)) if reply.first() == Some(&Value::Int(1)));
        self.note(command.name(), is_refusal, result.as_ref().err());
        result
    }

    /// Each key is deleted on its own, so they need no common slot. It gives how many existed.
    pub async fn delete(&self, keys: &[Vec<u8>]) -> Result<i64> {
        let result = try_join_all(keys.iter().map(|key| self.weir.delete(key))).await;
        self.note("del", false, result.as_ref().err());
        Ok(result?.into_iter().map(i64::from).sum())
    }

    fn note(&self, command: &'static str, is_refusal: bool, error: Option<&Error>) {
        let result = match error {
            None if is_refusal => "refused",
            None => "ok",
            Some(_) => "error",
        };
        self.metrics.count_command(command, result);
        // A client's own mistake is for that client to see, and not for the gateway's operator.
        if let Some(error) = error.filter(|it| !matches!(it, Error::Command(_) | Error::Invalid(_)))
        {
            self.report(error);
        }
    }

    fn report(&self, error: &Error) {
        self.metrics.count_store_error(match error {
            Error::Unavailable(_) => "unavailable",
            Error::Overloaded(_) => "overloaded",
            Error::Denied(_) => "denied",
            Error::ModuleMissing { .. } => "module_missing",
            _ => "other",
        });
        self.warnings.warn(describe(error));
    }
}

fn describe(error: &Error) -> String {
    match error {
        Error::ModuleMissing { .. } => format!("{error}; if you can't, give --no-module"),
        _ => error.to_string(),
    }
}

/// The written count and the units left of the rule that a credit goes to, which is the longest
/// window. Among rules with no window it picks any, so that the server's error says what is wrong.
fn creditable(rules: &[Rule]) -> Option<(u64, u64)> {
    let clauses = rules.iter().filter_map(|rule| {
        let clause = limit::parse(rule.text.as_bytes()).ok()?.limit?.clauses.pop()?;
        Some((clause, rule))
    });
    let (clause, rule) = clauses.max_by_key(|(clause, rule)| {
        let has_window = matches!(clause.rule.name(), "fixed" | "calendar");
        (has_window, !clause.shadow, rule.period)
    })?;
    Some((clause.rule.capacity(), rule.remaining?))
}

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
use weir_client::redis::Value;
use weir_client::{Charge, Command, Decision, Error, Result, Weir};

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
        let take = || self.weir.take_all(charges);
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
            self.metrics.count_store_error("unavailable");
            self.warnings.warn("the server is unavailable or full, so this process decides");
        }
        Ok(decision)
    }

    /// The keys that this process has dropped before their time, for lack of room.
    pub fn dropped_keys(&self) -> u64 {
        self.weir.dropped_keys()
    }

    /// An outage gives `None`, and so does a server that has no room for the call.
    fn unless_away<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result.inspect_err(|error| self.report(error)) {
            Err(Error::Unavailable(_) | Error::Full(_)) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Gives up to `units` back, but never more than the key has in use.
    pub async fn give_back(&self, key: &str, limit: &str, units: u64) -> Result<Decision> {
        match self.unless_away(self.weir.give_back(key, limit, units).await)? {
            Some(decision) => Ok(decision),
            // A look gives what --on-error says.
            None => self.decide(Action::Peek, &[Charge::new(key, limit).cost(0)], true).await,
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
            Error::Full(_) => "full",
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

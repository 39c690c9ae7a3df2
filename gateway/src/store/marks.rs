//! A fact that one gateway has learnt and the others need. It is a key whose one unit is in use.

use super::{Action, Store};
use std::time::Duration;
use weir_client::{Charge, Reason, Result};

pub struct Mark<'a> {
    pub key: &'a str,
    /// From the last time that it was set.
    pub lasts: Duration,
}

impl Mark<'_> {
    fn limit(&self) -> String {
        format!("sliding 1/{}ms", self.lasts.as_millis())
    }
}

impl Store {
    /// Gives false if an outage kept the mark from the other gateways.
    pub async fn set(&self, mark: Mark<'_>) -> Result<bool> {
        let decision =
            self.decide(Action::Force, &[Charge::new(mark.key, &mark.limit())], false).await?;
        Ok(!decision.degraded)
    }

    pub async fn has(&self, mark: Mark<'_>) -> Result<bool> {
        let decision =
            self.decide(Action::Peek, &[Charge::new(mark.key, &mark.limit())], false).await?;
        Ok(decision.reason == Reason::Limited)
    }
}

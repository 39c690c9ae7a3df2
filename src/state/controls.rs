//! What an operator has set on one key. Credit is kept with the usage that it belongs to.

use crate::rules::Limit;
use std::sync::Arc;

/// Each time here is a Unix millisecond, or `u64::MAX` for "until it is taken away".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    pub suspended_until_ms: Option<u64>,
    pub override_limit: Option<Override>,
    /// Whether an override brought the rules that are in force. It may have ended since.
    pub has_rules_of_override: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Override {
    pub limit: Arc<Limit>,
    pub until_ms: u64,
}

impl Controls {
    /// When the last of them is over; 0 if there is none.
    pub fn ends_ms(&self) -> u64 {
        let own_limit_ms = self.override_limit.as_ref().map(|own| own.until_ms);
        self.suspended_until_ms.max(own_limit_ms).unwrap_or(0)
    }
}

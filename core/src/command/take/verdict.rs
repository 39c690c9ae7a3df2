//! What one key answers to a take, before anything is charged.

use crate::{Reason, Wait};

/// Whether a cost is granted, how much of it, or how long it must wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub reason: Reason,
    /// On the key's clock, which may be ahead of the caller's.
    pub wait: Wait,
    pub granted: u64,
}

impl Verdict {
    pub const fn refusal(reason: Reason, wait: Wait) -> Self {
        Self { reason, wait, granted: 0 }
    }

    pub const fn grant(reason: Reason, granted: u64) -> Self {
        Self { reason, wait: Wait::NONE, granted }
    }
}

/// What a take is to a key, going by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It has no id, or one that the key doesn't know.
    New,
    /// The key knows the id, so nothing is charged.
    Repeat,
    /// It changes the cost of a hold that the key has under the id.
    Amendment,
    /// It would do that, but what the key has under the id is no longer a hold.
    LateAmendment,
}

pub struct Judgement {
    pub kind: Kind,
    pub verdict: Verdict,
    /// What the rules on trial say to the units that are granted.
    pub trial: Option<Verdict>,
    /// Whether the key is under the limit. It isn't if it has no stock, or can't change yet.
    pub is_adopted: bool,
    /// Whether the cost is over the capacity. A suspension hides that from the reason.
    pub is_over_capacity: bool,
    /// Whether it is a refusal under an override that ends before the wait does.
    pub outlasts_override: bool,
}

impl Judgement {
    pub fn new(kind: Kind, verdict: Verdict, is_adopted: bool) -> Self {
        Self {
            kind,
            verdict,
            trial: None,
            is_adopted,
            is_over_capacity: false,
            outlasts_override: false,
        }
    }

    pub fn refuses(&self) -> bool {
        self.verdict.reason.refuses()
    }
}

//! Whether a caller who may wait should do so, after one try.

use super::Shortage;
use crate::engine::{Decision, Limiter};
use crate::reason::Reason;
use crate::time::Wait;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Reply,
    /// With what the try found on each key.
    Wait(Vec<Shortage>),
}

/// `left_ms` is how much longer the caller will wait.
pub fn next_step(keys: &[Limiter], decisions: &[Decision], left_ms: u64) -> Next {
    let is_hopeless = |(key, decision): (&Limiter, &Decision)| match decision.reason {
        Reason::Suspended if decision.hides_never => true,
        Reason::Limited | Reason::Locked | Reason::Suspended | Reason::Busy | Reason::Missing => {
            key.waits_only_for_time() && matches!(decision.wait, Wait::Ms(ms) if ms > left_ms)
        }
        reason => reason.refuses(),
    };
    let shortages: Vec<_> =
        decisions.iter().map(|one| one.reason.refuses().then_some(one.wait)).collect();
    let is_granted = shortages.iter().all(Option::is_none);
    if is_granted || left_ms == 0 || keys.iter().zip(decisions).any(is_hopeless) {
        return Next::Reply;
    }
    Next::Wait(shortages)
}

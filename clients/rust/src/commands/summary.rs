//! One decision for a call on several keys.

use crate::{Decision, Rule};
use std::time::Duration;

impl Decision {
    /// The decision on a call, given those on its keys. It is that of the refusal with the longest
    /// wait, or else of the grant with the fewest units left. A chain counts as one key.
    pub(crate) fn of_all(mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let chains = chains(&parts).map(Self::of_chain);
        let mut summary = chains.min_by_key(Self::weight).expect("a call has a key");
        summary.degraded = parts.iter().any(|part| part.degraded);
        summary.lists_mut().parts = parts;
        summary
    }

    /// The least matters most. A key that is only on trial may have the fewest units left, but it
    /// won't stop the caller.
    fn weight(&self) -> impl Ord + use<> {
        let wait = self.retry_after.unwrap_or(Duration::MAX);
        let longest_first = (!self.allowed).then(|| Duration::MAX - wait);
        (self.allowed, longest_first, self.is_harmless(), self.remaining.unwrap_or(u64::MAX))
    }

    /// Whether it is known that no rule of the key can refuse.
    pub(crate) fn is_harmless(&self) -> bool {
        self.source.is_some() && !self.rules().iter().any(Rule::is_enforced)
    }

    /// A chain has what its keys have together.
    fn of_chain(chain: &[Self]) -> Self {
        let [first, .., last] = chain else { return chain[0].clone() };
        let refusal = chain.iter().filter(|part| !part.allowed).min_by_key(|part| part.weight());
        let sum = |figure: fn(&Self) -> Option<u64>| {
            chain.iter().try_fold(0, |sum: u64, part| Some(sum.saturating_add(figure(part)?)))
        };
        Self {
            limit: sum(|part| part.limit),
            remaining: sum(|part| part.remaining),
            granted: sum(|part| Some(part.granted)).unwrap_or(0),
            reset_after: first.reset_after,
            is_rest: false,
            ..refusal.cloned().unwrap_or_else(|| Self { reason: last.reason, ..first.clone() })
        }
    }
}

/// Each key of a call together with those that pay its rest.
pub fn chains(parts: &[Decision]) -> impl Iterator<Item = &[Decision]> {
    parts.chunk_by(|_, next| next.is_rest)
}

//! The wait of a call that is refused until its key's override has ended, when the call's own limit
//! decides again.

use super::decision::Decision;
use super::limiter::Limiter;
use super::request::{KeyRequest, Mode, TakeOptions};
use super::take::take;
use crate::error::Result;
use crate::reason::Reason;
use crate::time::{NS_PER_MS, Time, Wait};

/// A rule that is new to the key starts when it is first used, so its wait may grow on the way.
const MOST_PEEKS: usize = 4;

impl Limiter<'_> {
    /// The wait of `request`, which can't pass for `shut_ms`. By then the override must be over.
    #[cold]
    pub(super) fn wait_after_override(&self, request: &KeyRequest, shut_ms: u64) -> Wait {
        let mut wait_ms = shut_ms;
        for _ in 0..MOST_PEEKS {
            match self.peek_after(request, wait_ms) {
                Ok(Decision { wait: Wait::Ms(more_ms @ 1..), .. }) => {
                    wait_ms = wait_ms.saturating_add(more_ms)
                }
                Ok(Decision { reason: Reason::Never, .. } | Decision { hides_never: true, .. }) => {
                    return Wait::Never;
                }
                // Holds may yet come back, which the peek doesn't know of.
                Ok(Decision { wait: Wait::Never, .. }) if self.ids.summary().open_holds() == 0 => {
                    return Wait::Never;
                }
                _ => break,
            }
        }
        Wait::Ms(wait_ms)
    }

    /// What a peek would be told after `ms`, on a copy of the key without its ids
    /// and its override.
    fn peek_after(&self, request: &KeyRequest, ms: u64) -> Result<Decision> {
        let mut copy = Limiter::new(self.bounds);
        let state = copy.state.refresh();
        state.clone_from(&self.state);
        state.extras_mut().controls.override_limit = None;
        state.usages.iter_mut().for_each(|usage| usage.held = 0);
        let then = Time(self.now().ns().saturating_add(ms.saturating_mul(NS_PER_MS)));
        copy.advance(then, &|| self.extras()?.users_expiry?.replaced_by_ms)?;
        let uptime_ms = &|| (request.uptime_ms)().saturating_add(ms);
        let request = KeyRequest { ahead: None, uptime_ms, ..*request };
        take(&mut copy, &request, &TakeOptions::of(Mode::Peek))
    }
}

//! Decides on a request: by a take, or by a hold where the charge depends on how the request ends.

use crate::{Charge, Decision, Error, Hold, Result, Weir};
use arc_swap::ArcSwap;
use std::collections::HashSet;
use std::time::Duration;
use weir_core::limit::PoolKind;

/// Nobody repeats a request's id, so it is kept only for the client's own resends.
const KEEP: Duration = Duration::from_secs(10);
/// The most limits that are known to be `concurrent`. Any further ones cost a second call.
const MOST_REMEMBERED: usize = 1_024;

pub struct Admitter {
    weir: Weir,
    /// The limit texts that a policy or an override made `concurrent` when they were last used.
    concurrent: ArcSwap<HashSet<String>>,
}

/// A request's hold. Dropping it frees a `concurrent` slot. Under other rules the request stays
/// counted, so a caller gains nothing by hanging up before the answer.
pub struct Ticket {
    hold: Hold,
    /// Whether it has a slot, which it must keep until the response has been sent.
    pub has_slot: bool,
    is_forgiven: bool,
    /// The key to give the units back to, if a limit within the process granted them in an outage.
    local: Option<(Weir, String)>,
}

impl Admitter {
    pub fn new(weir: Weir) -> Self {
        Self { weir, concurrent: ArcSwap::default() }
    }

    /// With `may_forgive`, a grant has a ticket by which it can be undone.
    pub async fn admit(
        &self,
        (key, limit, cost): (&str, &str, u64),
        may_forgive: bool,
    ) -> Result<(Decision, Option<Ticket>)> {
        let charge = Charge::new(key, limit).cost(cost);
        let is_written = charge.has_word("concurrent");
        let is_remembered = self.concurrent.load().contains(limit);
        if !(may_forgive || is_written || is_remembered) {
            match self.weir.take_all(&[charge]).detail().await {
                Err(error) if error.needs_hold() => self.remember(limit, true),
                result => return Ok((result?, None)),
            }
        }
        let hold = match self.weir.hold_all(&[charge]).keep(KEEP).detail().may_fail_open().await {
            Err(Error::Refused(refusal)) => return Ok((*refusal, None)),
            result => result?,
        };
        hold.set_cost(cost);
        let decision = hold.decision().clone();
        let has_slot = match decision.degraded {
            true => is_written || is_remembered,
            false => decision.rules().iter().any(|rule| {
                rule.clause()
                    .is_some_and(|clause| clause.rule.pool_kind() == Some(PoolKind::Concurrent))
            }),
        };
        if is_remembered && !has_slot {
            self.remember(limit, false);
        }
        let local = decision.degraded.then(|| (self.weir.clone(), key.into()));
        Ok((decision, Some(Ticket { hold, has_slot, is_forgiven: false, local })))
    }

    fn remember(&self, limit: &str, is_concurrent: bool) {
        let mut limits = HashSet::clone(&self.concurrent.load());
        if is_concurrent && limits.len() < MOST_REMEMBERED {
            limits.insert(limit.into());
        } else {
            limits.remove(limit);
        }
        self.concurrent.store(limits.into());
    }
}

impl Ticket {
    /// Makes the request not count.
    pub fn forgive(&mut self) {
        self.hold.set_cost(0);
        self.is_forgiven = true;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some((weir, key)) = &self.local
            && (self.has_slot || self.is_forgiven)
        {
            weir.outages.give_back_by_id(key.as_bytes(), self.hold.id().as_bytes());
        }
    }
}

//! Decides on a request: by a take, or by a hold where the charge depends on how the request ends.

use super::periods::{ScaledCallers, key_for_period};
use crate::{Charge, Decision, Error, Hold, Result, Rule, Source, Weir};
use arc_swap::ArcSwap;
use std::collections::HashSet;
use std::time::Duration;

/// How long a process that dies keeps a request's slot.
const TTL: Duration = Duration::from_secs(30);
/// Nobody repeats a request's id, so it is kept only for the client's own resends.
const KEEP: Duration = Duration::from_secs(10);
/// The most limits that are known to be `concurrent`. Any further ones cost a second call.
const MOST_REMEMBERED: usize = 1_024;

/// What middleware does with each request, for a framework that has no tower.
///
/// ```
/// # use weir_client::{Admitter, Charge, Visit, Weir};
/// # async fn example(weir: Weir) -> weir_client::Result<()> {
/// let admitter = Admitter::new(weir);
/// let (decision, ticket) = admitter.admit(&Visit::new(Charge::new("http:ann", "concurrent 5"))).await?;
/// if decision.allowed { /* Answer the request, and then drop the ticket. */ }
/// # Ok(()) }
/// ```
pub struct Admitter {
    weir: Weir,
    /// The limit texts that a policy or an override made `concurrent` when they were last used.
    concurrent: ArcSwap<HashSet<String>>,
    scaled_callers: ScaledCallers,
}

/// What one request is to be charged. [`Admitter`] has an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Visit<'a> {
    /// For the caller.
    pub charge: Charge<'a>,
    /// Further keys, such as that of the caller's organisation. All are charged, or none. One that is
    /// the caller's own key is left out, as the address is for a caller who is not signed in.
    pub also: Vec<Charge<'a>>,
    /// Whether the caller's other requests may come with other limits. A limit that has an `@name`
    /// and only rates then counts apart from those with another period.
    pub limit_varies: bool,
    /// Whether a grant must have a ticket by which it can be undone.
    pub may_be_forgiven: bool,
}

impl<'a> Visit<'a> {
    /// With nothing but its charge.
    pub fn new(charge: Charge<'a>) -> Self {
        Self { charge, also: Vec::new(), limit_varies: false, may_be_forgiven: false }
    }
}

/// A request's hold. Ending or dropping it frees a `concurrent` slot. Under other rules the request
/// stays counted, so a caller gains nothing by hanging up before the answer.
#[derive(Debug)]
pub struct Ticket {
    hold: Hold,
    /// For each key, whether it has a slot.
    slots: Vec<bool>,
    is_forgiven: bool,
    within_process: WithinProcess,
}

/// Gives back, when it is dropped, what limits within the process have granted in an outage.
#[derive(Debug)]
struct WithinProcess {
    weir: Weir,
    id: String,
    /// Each with whether it is to get its units back.
    keys: Vec<(Vec<u8>, bool)>,
}

impl Admitter {
    /// Make one for each middleware, and keep it.
    pub fn new(weir: Weir) -> Self {
        Self { weir, concurrent: ArcSwap::default(), scaled_callers: ScaledCallers::default() }
    }

    /// The decision has its details. A grant has a ticket if how the request ends matters.
    pub async fn admit(&self, visit: &Visit<'_>) -> Result<(Decision, Option<Ticket>)> {
        let others = visit.also.iter().filter(|other| other.key != visit.charge.key);
        let charges: Vec<_> = [visit.charge].into_iter().chain(others.copied()).collect();
        match visit.limit_varies.then(|| key_for_period(&visit.charge)).flatten() {
            Some(key) => self.admit_apart(&key, &charges, visit.may_be_forgiven).await,
            None => self.admit_all(&charges, visit.may_be_forgiven).await,
        }
    }

    /// The first of the `charges` is the caller's, and counts under `key` instead.
    async fn admit_apart(
        &self,
        key: &[u8],
        charges: &[Charge<'_>],
        may_be_forgiven: bool,
    ) -> Result<(Decision, Option<Ticket>)> {
        let own = charges[0];
        let mut is_first_try = true;
        loop {
            let scaled = self.scaled_callers.limit_of(&own, &self.weir).await?;
            let apart = Charge { key, limit: scaled.as_deref().unwrap_or(own.limit), ..own };
            let all = [&[apart, Charge { limit: "off", ..own }], &charges[1..]].concat();
            let (decision, ticket) = self.admit_all(&all, may_be_forgiven).await?;
            let mut parts = decision.parts().to_vec();
            let is_overridden = parts[1].source == Some(Source::Override);
            let is_replaced = is_overridden && !parts[1].rules().is_empty();
            let is_scaled = is_overridden && !is_replaced;
            self.scaled_callers.note(own.key, is_scaled);
            if is_replaced && !parts[0].allowed {
                return self.admit_all(charges, may_be_forgiven).await;
            }
            if is_scaled && scaled.is_none() && !parts[0].allowed && is_first_try {
                is_first_try = false;
                continue;
            }
            let _ = parts.remove(if is_replaced || !parts[1].allowed { 0 } else { 1 });
            return Ok((Decision::of_all(parts), ticket));
        }
    }

    async fn admit_all(
        &self,
        charges: &[Charge<'_>],
        may_be_forgiven: bool,
    ) -> Result<(Decision, Option<Ticket>)> {
        let is_remembered = |charge: &Charge| self.concurrent.load().contains(charge.limit);
        let wants_slot = |charge: &Charge| charge.has_word("concurrent") || is_remembered(charge);
        if !may_be_forgiven && !charges.iter().any(wants_slot) {
            match self.weir.take_all(charges).detail().await {
                Err(error) if error.needs_hold() => {}
                result => return Ok((result?, None)),
            }
        }
        let request = self.weir.hold_all(charges).ttl(TTL).keep(KEEP).detail().may_fail_open();
        let hold = match request.await {
            Err(Error::Refused(refusal)) => return Ok((*refusal, None)),
            result => result?,
        };
        hold.set_cost_each(&hold.costs())?;
        let decision = hold.decision().clone();
        let mut slots = Vec::new();
        let mut keys = Vec::new();
        for (charge, part) in charges.iter().zip(decision.parts()) {
            let has_slot = match part.degraded {
                true => wants_slot(charge),
                false => part.rules().iter().any(Rule::is_concurrent),
            };
            if has_slot != is_remembered(charge) && part.source != Some(Source::Override) {
                self.remember(charge.limit, has_slot);
            }
            slots.push(has_slot);
            keys.extend(part.degraded.then(|| (charge.key.to_vec(), has_slot)));
        }
        let within_process = WithinProcess { weir: self.weir.clone(), id: hold.id().into(), keys };
        Ok((decision, Some(Ticket { hold, slots, is_forgiven: false, within_process })))
    }

    fn remember(&self, limit: &str, is_concurrent: bool) {
        let known = self.concurrent.load();
        if is_concurrent && known.len() >= MOST_REMEMBERED {
            return;
        }
        let mut limits = HashSet::clone(&known);
        _ = if is_concurrent { limits.insert(limit.into()) } else { limits.remove(limit) };
        self.concurrent.store(limits.into());
    }
}

impl Ticket {
    /// Whether it has a slot, which it must keep until the response has been sent.
    pub fn has_slot(&self) -> bool {
        self.slots.contains(&true)
    }

    /// Makes the request not count.
    pub fn forgive(&mut self) {
        self.hold.set_cost_each(&vec![0; self.slots.len()]).expect("there is a cost for each key");
        self.is_forgiven = true;
        self.within_process.keys.iter_mut().for_each(|(_, is_due)| *is_due = true);
    }

    /// As dropping it does, but the server has been told when this returns.
    pub async fn end(self) -> Result<()> {
        let owes_nothing = self.is_forgiven || !self.slots.contains(&false);
        if owes_nothing { self.hold.release().await } else { self.hold.finish().await }
    }
}

impl Drop for WithinProcess {
    fn drop(&mut self) {
        for (key, _) in self.keys.iter().filter(|(_, is_due)| *is_due) {
            self.weir.outages.give_back_by_id(key, self.id.as_bytes());
        }
    }
}

impl std::fmt::Debug for Admitter {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Admitter").finish_non_exhaustive()
    }
}

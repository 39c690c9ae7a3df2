//! Takes on keys in several slots of a cluster, which no one command can serve.
//!
//! The first round of trips only looks, at all slots at once. So a caller whom one key refuses takes
//! nothing from the others, however often it calls. The second round takes. If somebody else was
//! quicker in between, the slots that were granted get their units back.

use crate::commands::hold::new_id;
use crate::commands::ids::Action;
use crate::commands::options::{Options, Purpose};
use crate::commands::parting::{self, PartingCall};
use crate::{Charge, Cost, Decision, Error, Outcome, Reason, Result, Status, Weir};
use futures_util::future::{join, join_all, try_join_all};
use std::time::Duration;
use tokio::time::Instant;

/// How long the server keeps an id that the client makes for one call, or a hold under it.
pub const OWN_ID_LASTS: Duration = Duration::from_secs(10);

/// A call, split by slot.
pub struct Split<'a> {
    pub weir: &'a Weir,
    charges: &'a [Charge<'a>],
    purpose: Purpose,
    started: Instant,
    pub slots: Vec<Slot<'a>>,
}

/// The keys of a call that one command can serve.
pub struct Slot<'a> {
    /// Their positions in the call.
    pub group: Vec<usize>,
    charges: Vec<Charge<'a>>,
    /// What the first round found. An error is an outage, which needn't be waited for again.
    seen: Option<Result<Decision>>,
    pub taken: Option<Decision>,
}

impl Slot<'_> {
    /// False if its server was away in the first round, so that it gets no take.
    pub fn was_asked(&self) -> bool {
        !matches!(self.seen, Some(Err(_)))
    }

    fn would_refuse(&self) -> bool {
        self.seen.as_ref().is_some_and(|seen| !seen.as_ref().is_ok_and(|verdict| verdict.allowed))
    }

    /// Whether it has no units that another caller could be holding while it waits for ours.
    fn has_only_timed_rules(&self) -> bool {
        let Some(Ok(verdict)) = &self.seen else { return true };
        verdict.parts().iter().flat_map(Decision::rules).all(|rule| rule.period.is_some())
    }
}

impl<'a> Split<'a> {
    pub async fn new(
        weir: &'a Weir,
        charges: &'a [Charge<'a>],
        options: &Options<'_>,
        purpose: Purpose,
        started: Instant,
    ) -> Result<Self> {
        options.check(charges.len())?;
        let keys: Vec<_> = charges.iter().map(|charge| charge.key).collect();
        let groups = weir.store.groups(&keys, started).await?;
        Cost::check_chains(&charges.iter().map(|charge| charge.cost).collect::<Vec<_>>(), &groups)?;
        if options.amend && groups.len() > 1 {
            return Err(Options::amend_across_slots());
        }
        let slots = groups.into_iter().map(|group| {
            let charges = group.iter().map(|&position| charges[position]).collect();
            Slot { group, charges, seen: None, taken: None }
        });
        Ok(Self { weir, charges, purpose, started, slots: slots.collect() })
    }

    pub fn keys(&self) -> Vec<&'a [u8]> {
        self.charges.iter().map(|charge| charge.key).collect()
    }

    fn has_stock(&self) -> bool {
        self.charges.iter().any(Charge::is_on_stock)
    }

    /// The first round.
    pub async fn look(&mut self, options: &Options<'_>) -> Result<()> {
        if self.slots.len() == 1 || options.force {
            return Ok(());
        }
        let detail = options.detail || options.block.is_some();
        let peek = Options { detail, ..options.as_peek() };
        let peeks = self.slots.iter().map(|slot| self.weir.ask(&slot.charges, &peek, self.started));
        let results = join_all(peeks).await;
        for (slot, result) in self.slots.iter_mut().zip(results) {
            slot.seen = Some(match result {
                Ok(_) | Err(Error::Unavailable(_)) => result,
                Err(mistake) => return Err(mistake),
            });
        }
        Ok(())
    }

    /// The slots to take at the same time, and then those to take if all of them were granted.
    ///
    /// Those that would refuse come first. They get the real take, since only that is counted in the
    /// statistics, and only that can tell a repeat. A caller who may wait takes one slot at a time.
    pub fn stages(&self, options: &Options) -> Vec<Vec<usize>> {
        let is_first = |slot: &Slot| {
            slot.would_refuse() && (options.block.is_none() || slot.has_only_timed_rules())
        };
        let (first, rest): (Vec<_>, Vec<_>) =
            (0..self.slots.len()).partition(|&at| is_first(&self.slots[at]));
        match options.block {
            Some(_) => first.into_iter().chain(rest).map(|at| vec![at]).collect(),
            None => vec![first, rest],
        }
    }

    /// The server's answer to the take of one slot.
    pub async fn ask(&self, at: usize, options: &Options<'_>) -> Result<Decision> {
        let is_order = self.slots.len() > 1 && self.has_stock();
        match &self.slots[at] {
            Slot { seen: Some(Err(outage)), .. } => Err(outage.clone()),
            slot => {
                self.weir.ask(&slot.charges, &Options { is_order, ..*options }, self.started).await
            }
        }
    }

    /// Notes the `results` of a stage, with what `on_error` makes of an outage. Says whether all slots
    /// were granted. A refusal stands even if another slot has failed.
    pub fn note(
        &mut self,
        stage: &[usize],
        results: Vec<Result<Decision>>,
        options: &Options,
    ) -> Result<bool> {
        let mut first_error = None;
        for (&at, result) in stage.iter().zip(results) {
            match self.weir.cover(result, &self.slots[at].charges, options, self.purpose) {
                Ok(decision) => self.slots[at].taken = Some(decision),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        if self.slots.iter().flat_map(|slot| &slot.taken).any(|decision| !decision.allowed) {
            return Ok(false);
        }
        first_error.map_or(Ok(true), Err)
    }

    /// Each key that was granted, by the server or else `within_process`, with its units.
    fn grants(&self, within_process: bool) -> impl Iterator<Item = (&Charge<'a>, u64)> {
        let taken = self.slots.iter().filter_map(|slot| Some((slot, slot.taken.as_ref()?)));
        let granted =
            taken.filter(move |(_, taken)| taken.allowed && taken.degraded == within_process);
        let parts = granted.flat_map(|(slot, decision)| slot.charges.iter().zip(decision.parts()));
        parts.map(|(charge, part)| (charge, part.granted))
    }

    /// Undoes what `on_error` has granted for slots whose server is away.
    pub fn give_back_within_process(&self, id: Option<&[u8]>) {
        for (charge, units) in self.grants(true) {
            match id {
                Some(id) => self.weir.outages.give_back_by_id(charge.key, id),
                None => self.weir.outages.give_back(charge, units),
            }
        }
    }

    /// Undoes every grant. The call's result stands, even if a slot can't be reached by now.
    async fn give_back(&self, id: Option<&[u8]>) {
        self.give_back_within_process(id);
        let Some(id) = id else {
            let grants = self.grants(false).filter(|(_, units)| *units > 0);
            let calls =
                grants.map(|(charge, units)| self.weir.give_back(charge.key, charge.limit, units));
            return join_all(calls)
                .await
                .iter()
                .filter_map(|result| result.as_ref().err())
                .for_each(parting::warn);
        };
        let (keys, nothing) = (self.keys(), vec![Cost::Units(0); self.charges.len()]);
        let is_granted = |slot: &&Slot| {
            slot.taken.as_ref().is_some_and(|taken| taken.allowed && !taken.degraded)
        };
        let refunds = self.slots.iter().filter(is_granted).map(|slot| async {
            let refund = Action::Refund(&nothing).call(&keys, &slot.group, id);
            let mut refund = PartingCall::new(self.weir, Some(refund), OWN_ID_LASTS);
            refund.send_since(Instant::now()).await.and_then(Outcome::read)
        });
        join_all(refunds).await;
    }

    /// Whether an earlier call with this id was refused in one slot, and given back in another. That
    /// slot would take this call for a repeat, and grant it without a charge.
    async fn was_given_back(weir: &Weir, slots: &[Vec<Charge<'_>>], id: &[u8]) -> bool {
        let of_slot = |charges: &Vec<Charge>| {
            let statuses = charges.iter().map(|charge| weir.id_status(charge.key.to_vec(), id));
            try_join_all(statuses.collect::<Vec<_>>())
        };
        let (mut is_unknown, mut is_refunded) = (false, false);
        for (charges, statuses) in slots.iter().zip(join_all(slots.iter().map(of_slot)).await) {
            let Ok(statuses) = statuses else { continue };
            let has_cost = charges.iter().any(|charge| matches!(charge.cost, Cost::Units(1..)));
            is_unknown |= statuses.iter().all(Option::is_none);
            is_refunded |= has_cost
                && statuses.iter().all(|known| {
                    known.as_ref().is_some_and(|id| id.status == Status::Settled && id.units == 0)
                });
        }
        is_unknown && is_refunded
    }

    /// Takes every slot for good, or none.
    async fn take(mut self, options: &Options<'_>) -> Result<Decision> {
        if let Some(id) = options.id {
            let slots: Vec<_> = self.slots.iter().map(|slot| slot.charges.clone()).collect();
            let check = Self::was_given_back(self.weir, &slots, id);
            let (looked, was_given_back) = join(self.look(options), check).await;
            looked?;
            if was_given_back {
                let refusal = Decision::refusal(Reason::Released, None);
                return Ok(Decision::of_all(vec![refusal; self.charges.len()]));
            }
        } else {
            self.look(options).await?;
        }
        // Stock goes back only by an id, and a wallet needs one to know which credits have paid.
        let needs_id = self.charges.iter().any(Charge::can_grow);
        let own_id = (options.id.is_none() && needs_id).then(new_id);
        let own = match &own_id {
            Some(id) => Options { id: Some(id.as_bytes()), keep: Some(OWN_ID_LASTS), ..*options },
            None => *options,
        };
        for stage in self.stages(&own) {
            let results = join_all(stage.iter().map(|&at| self.ask(at, &own))).await;
            match self.note(&stage, results, &own) {
                Ok(true) => {}
                // The caller can repeat the call with its id, which then completes it.
                Err(error) if options.id.is_some() && error.may_have_charged() => {
                    return Err(error);
                }
                failure => {
                    self.give_back(own.id).await;
                    return failure.map(|_| self.into_decision());
                }
            }
        }
        Ok(self.into_decision())
    }

    /// After a refusal, the keys that didn't refuse have their verdict from the first round.
    pub fn into_decision(self) -> Decision {
        let is_refused = self.slots.iter().flat_map(|slot| &slot.taken).any(|taken| !taken.allowed);
        let mut parts = vec![Decision::grant(0); self.charges.len()];
        for Slot { group, seen, taken, .. } in self.slots {
            let seen = seen.and_then(Result::ok);
            let decision = match taken {
                Some(taken) if !is_refused || !taken.allowed => Some(taken),
                taken => seen.filter(|seen| seen.allowed || taken.is_none()).or(taken),
            };
            for (position, part) in group.into_iter().zip(decision.iter().flat_map(Decision::parts))
            {
                parts[position] = part.clone();
                parts[position].granted *= u64::from(!is_refused);
            }
        }
        for (part, charge) in parts.iter_mut().zip(self.charges) {
            part.is_rest = charge.cost == Cost::Rest;
        }
        Decision::of_all(parts)
    }
}

impl Weir {
    /// A take or a peek on several keys.
    pub(crate) async fn ask_each_slot(
        &self,
        charges: &[Charge<'_>],
        options: &Options<'_>,
        started: Instant,
    ) -> Result<Decision> {
        let mut split = Split::new(self, charges, options, options.purpose(), started).await?;
        if split.slots.len() == 1 {
            return self.ask(charges, options, started).await;
        }
        if options.is_peek {
            split.look(options).await?;
            for slot in &mut split.slots {
                let seen = slot
                    .seen
                    .take()
                    .map(|seen| self.cover(seen, &slot.charges, options, Purpose::Peek));
                slot.taken = seen.transpose()?;
            }
            return Ok(split.into_decision());
        }
        let result = if options.hold.is_none() && options.block.is_none() {
            Box::pin(split.take(options)).await
        } else {
            Box::pin(crate::commands::hold::take_by_holding(split, charges, options)).await
        };
        result.map_err(Error::among_other_commands)
    }
}

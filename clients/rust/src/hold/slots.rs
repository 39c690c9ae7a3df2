//! Calls on keys in several slots of a cluster: each slot is held in turn, and a refusal gives back
//! those before it. That is not atomic, but no refused call stays charged.

use super::lease::Lease;
use super::{Holding, Owner, new_id};
use crate::commands::ids::Action;
use crate::commands::take::Options;
use crate::outage::Purpose;
use crate::{Charge, Cost, Decision, Error, Result, Weir};
use std::time::Duration;
use tokio::time::Instant;

/// How long a take's earlier slots stay held if the process dies before it reaches the last.
const TTL_IN_TURN: Duration = Duration::from_secs(10);

/// The decisions on a call's keys, in their order, as the groups answer.
struct Parts(Vec<Option<Decision>>);

impl Parts {
    fn fill(&mut self, group: &[usize], decision: &Decision) {
        for (&position, part) in group.iter().zip(decision.parts()) {
            self.0[position] = Some(part.clone());
        }
    }

    fn has_outage(&self) -> bool {
        self.0.iter().flatten().any(|part| part.degraded)
    }

    /// After a refusal no key has a grant, and a local limit gets its units back.
    fn withdraw_grants(&mut self, weir: &Weir, charges: &[Charge], id: &[u8]) {
        for (part, charge) in self.0.iter_mut().zip(charges) {
            let part = part.get_or_insert(Decision::grant(0));
            if part.degraded && part.granted > 0 {
                weir.outages.give_back(charge.key, id);
            }
            part.granted = 0;
        }
    }

    fn into_decision(self) -> Decision {
        Decision::of_all(self.0.into_iter().flatten().collect())
    }
}

fn of_group<'a>(charges: &[Charge<'a>], group: &[usize]) -> Vec<Charge<'a>> {
    group.iter().map(|&position| charges[position]).collect()
}

fn keys_of<'a>(charges: &[Charge<'a>]) -> Vec<&'a [u8]> {
    charges.iter().map(|charge| charge.key).collect()
}

impl Weir {
    /// The positions of the keys that each command of the call serves, if the call can be split so.
    async fn groups_for(
        &self,
        charges: &[Charge<'_>],
        options: &Options<'_>,
        started: Instant,
    ) -> Result<Vec<Vec<usize>>> {
        options.check(charges.len())?;
        let groups = self.store.groups(&keys_of(charges), started).await?;
        Cost::check_chains(&charges.iter().map(|charge| charge.cost).collect::<Vec<_>>(), &groups)?;
        if options.amend && groups.len() > 1 {
            Err(Options::amend_across_slots())
        } else {
            Ok(groups)
        }
    }

    /// A take or a peek on several keys.
    pub(crate) async fn ask_each_slot(
        &self,
        charges: &[Charge<'_>],
        options: &Options<'_>,
        started: Instant,
    ) -> Result<Decision> {
        let groups = self.groups_for(charges, options, started).await?;
        if groups.len() == 1 {
            return self.ask(charges, options, started).await;
        }
        if options.is_peek {
            let mut parts = Parts(vec![None; charges.len()]);
            for group in &groups {
                let charges = of_group(charges, group);
                let result = self.ask(&charges, options, started).await;
                parts.fill(group, &self.cover(result, &charges, options, Purpose::Peek)?);
            }
            return Ok(parts.into_decision());
        }
        let own_id = new_id();
        let (id, owner) = match options.id {
            Some(id) => (id, Owner::Caller),
            None if options.hold.is_none() => (own_id.as_bytes(), Owner::Client),
            None => return Err(Error::Invalid("`hold` needs an `id` to end it by".into())),
        };
        let in_turn = Options {
            id: Some(id),
            hold: options.hold.or(Some(TTL_IN_TURN)),
            // Nobody can repeat the client's id once the call is over.
            keep: options.keep.or((owner == Owner::Client).then_some(TTL_IN_TURN)),
            ..*options
        };
        let mut holding = Holding::new(charges, id, owner);
        let decision = holding.acquire(self, charges, &in_turn, options.purpose(), started).await?;
        if decision.allowed && options.hold.is_none() {
            holding.settle(&Holding::granted_by(&decision)).await?;
        }
        Ok(decision)
    }
}

impl Holding {
    /// Holds every group of keys, or none. `options` has the id and the hold's ttl. For a group
    /// whose server is away, `on_error` decides as it does for `purpose`.
    pub(super) async fn acquire(
        &mut self,
        weir: &Weir,
        charges: &[Charge<'_>],
        options: &Options<'_>,
        purpose: Purpose,
        started: Instant,
    ) -> Result<Decision> {
        let (keys, ttl) = (keys_of(charges), options.hold.expect("a hold has a ttl"));
        let groups = weir.groups_for(charges, options, started).await?;
        let mut parts = Parts(vec![None; charges.len()]);
        for group in &groups {
            let release =
                (self.owner == Owner::Client).then(|| Action::Release.call(&keys, group, &self.id));
            let mut lease = Lease::new(weir, group.clone(), ttl, release);
            let own = of_group(charges, group);
            let is_order = groups.len() > 1 && charges.iter().any(Charge::is_on_stock);
            let result = weir.ask(&own, &Options { is_order, ..*options }, started).await;
            if !result.as_ref().map_or_else(Error::may_have_charged, |decision| decision.allowed) {
                lease.end_with(None);
            }
            let decision = weir.cover(result, &own, options, purpose)?;
            parts.fill(group, &decision);
            if !decision.allowed {
                parts.withdraw_grants(weir, charges, &self.id);
                // The refusal stands, even if the other slots can't be reached by now.
                let _ = self.release().await;
                if parts.has_outage() {
                    return Ok(parts.into_decision());
                }
                let peek = Options { is_peek: true, detail: options.detail, ..Options::default() };
                for other in groups.iter().filter(|other| *other != group) {
                    let (charges, unknown) = (of_group(charges, other), Decision::grant(0));
                    let verdict = weir.ask(&charges, &peek, Instant::now()).await;
                    parts.fill(
                        other,
                        &verdict.unwrap_or_else(|_| Decision::of_all(vec![unknown; other.len()])),
                    );
                }
                return Ok(parts.into_decision());
            }
            if decision.degraded {
                continue;
            }
            if options.block.is_some() {
                lease.start_now();
            }
            let renew = Action::Renew(ttl).call(&keys, group, &self.id);
            lease.keep_alive(weir, renew, self.is_lost.clone());
            self.leases.push(lease);
        }
        Ok(parts.into_decision())
    }
}
